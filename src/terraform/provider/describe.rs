//! A provider's schemas as JSON, in the shape that `terraform providers schema -json` gives each provider.

use std::collections::HashMap;

use serde_json::{Value as Json, json};

use super::schema::is_write_only;
use crate::rpc::pb::tfplugin5 as pb;

pub(super) fn describe(all: &pb::ProviderSchemas) -> String {
    let section = |schemas: &HashMap<String, pb::Schema>| {
        Json::from_iter(schemas.iter().map(|(name, each)| (name.clone(), schema(each))))
    };
    let functions = Json::from_iter(all.functions.iter().map(|(name, each)| (name.clone(), function(each))));
    let (resources, data_sources) = (section(&all.resources), section(&all.data_sources));
    brief([
        ("provider", schema(&all.provider)),
        ("resource_schemas", resources),
        ("data_source_schemas", data_sources),
        ("functions", functions),
    ])
    .to_string()
}

/// Leaves out what is empty or false.
fn brief<const N: usize>(entries: [(&str, Json); N]) -> Json {
    let says = |value: &Json| {
        !(value.is_null()
            || *value == false
            || *value == ""
            || *value == 0
            || *value == json!({})
            || *value == json!([]))
    };
    entries.into_iter().filter(|(_, value)| says(value)).collect()
}

fn kind(bytes: &[u8]) -> Json {
    serde_json::from_slice(bytes).unwrap_or_default()
}

fn nesting(mode: protobuf::EnumOrUnknown<pb::Nesting>) -> Json {
    format!("{:?}", mode.enum_value_or_default()).to_lowercase().into()
}

fn schema(schema: &pb::Schema) -> Json {
    Json::from_iter([("version", schema.version.into()), ("block", block(&schema.block))])
}

fn block(wire: &pb::Block) -> Json {
    let nested = |each: &pb::NestedBlock| {
        let mut entry = brief([
            ("nesting_mode", nesting(each.nesting)),
            ("min_items", each.min_items.into()),
            ("max_items", each.max_items.into()),
        ]);
        entry["block"] = block(&each.block);
        (each.type_name.clone(), entry)
    };
    brief([
        ("attributes", attributes(&wire.attributes)),
        ("block_types", wire.block_types.iter().map(nested).collect()),
        ("description", wire.description.as_str().into()),
        ("deprecated", wire.deprecated.into()),
    ])
}

fn attributes(all: &[pb::Attribute]) -> Json {
    let attribute = |wire: &pb::Attribute| {
        let nested = wire.nested_type.as_ref().map(|inner| {
            brief([("attributes", attributes(&inner.attributes)), ("nesting_mode", nesting(inner.nesting))])
        });
        let entry = brief([
            ("type", kind(&wire.type_)),
            ("nested_type", nested.into()),
            ("description", wire.description.as_str().into()),
            ("required", wire.required.into()),
            ("optional", wire.optional.into()),
            ("computed", wire.computed.into()),
            ("sensitive", wire.sensitive.into()),
            ("write_only", is_write_only(wire).into()),
            ("deprecated", wire.deprecated.into()),
        ]);
        (wire.name.clone(), entry)
    };
    all.iter().map(attribute).collect()
}

fn function(wire: &pb::Function) -> Json {
    let parameter = |each: &pb::function::Parameter| {
        brief([
            ("name", each.name.as_str().into()),
            ("type", kind(&each.type_)),
            ("is_nullable", each.allow_null_value.into()),
            ("description", each.description.as_str().into()),
        ])
    };
    brief([
        ("summary", wire.summary.as_str().into()),
        ("description", wire.description.as_str().into()),
        ("parameters", wire.parameters.iter().map(parameter).collect()),
        ("variadic_parameter", wire.variadic_parameter.as_ref().map(parameter).into()),
        ("return_type", kind(&wire.result.type_)),
    ])
}
