//! Writes the entries of a provider's schema as JSON, in the shape that `terraform providers schema -json` has.

use std::fmt::Debug;

use serde_json::Value as Json;

use crate::rpc::pb::tfplugin6 as pb;

/// Returns an object of these entries, without those that are null, false, zero or empty.
fn object_without_empty<const N: usize>(entries: [(&str, Json); N]) -> Json {
    let is_empty = |value: &Json| match value {
        Json::Null => true,
        Json::Bool(flag) => !flag,
        Json::Number(_) => *value == 0,
        Json::String(text) => text.is_empty(),
        Json::Array(items) => items.is_empty(),
        Json::Object(entries) => entries.is_empty(),
    };
    entries.into_iter().filter(|(_, value)| !is_empty(value)).collect()
}

/// Parses the `type` field of a message, whose bytes are JSON already.
fn type_json(bytes: &[u8]) -> Json {
    serde_json::from_slice(bytes).unwrap_or_default()
}

/// Returns the name of a `NestingMode`, in lower case.
fn nesting_mode(mode: impl Debug) -> Json {
    format!("{mode:?}").to_lowercase().into()
}

pub(super) fn schema(message: &pb::Schema) -> Json {
    Json::from_iter([("version", message.version.into()), ("block", block(&message.block))])
}

fn block(message: &pb::schema::Block) -> Json {
    let block_types = message.block_types.iter().map(|nested| (nested.type_name.clone(), nested_block(nested)));
    object_without_empty([
        ("attributes", attributes(&message.attributes)),
        ("block_types", block_types.collect()),
        ("description", message.description.as_str().into()),
        ("deprecated", message.deprecated.into()),
    ])
}

fn nested_block(message: &pb::schema::NestedBlock) -> Json {
    let mut json = object_without_empty([
        ("nesting_mode", nesting_mode(message.nesting.enum_value_or_default())),
        ("min_items", message.min_items.into()),
        ("max_items", message.max_items.into()),
    ]);
    // Unlike the other entries, `block` is written even if it is empty.
    json["block"] = block(&message.block);
    json
}

fn attributes(messages: &[pb::schema::Attribute]) -> Json {
    messages.iter().map(|message| (message.name.clone(), attribute(message))).collect()
}

fn attribute(message: &pb::schema::Attribute) -> Json {
    object_without_empty([
        ("type", type_json(&message.type_)),
        ("nested_type", message.nested_type.as_ref().map(nested_type).into()),
        ("description", message.description.as_str().into()),
        ("required", message.required.into()),
        ("optional", message.optional.into()),
        ("computed", message.computed.into()),
        ("sensitive", message.sensitive.into()),
        ("write_only", message.write_only.into()),
        ("deprecated", message.deprecated.into()),
    ])
}

fn nested_type(message: &pb::schema::Object) -> Json {
    object_without_empty([
        ("attributes", attributes(&message.attributes)),
        ("nesting_mode", nesting_mode(message.nesting.enum_value_or_default())),
    ])
}

pub(super) fn identity(message: &pb::ResourceIdentitySchema) -> Json {
    let attributes = message.identity_attributes.iter().map(|attribute| {
        let json = object_without_empty([
            ("type", type_json(&attribute.type_)),
            ("description", attribute.description.as_str().into()),
            ("required_for_import", attribute.required_for_import.into()),
            ("optional_for_import", attribute.optional_for_import.into()),
        ]);
        (attribute.name.clone(), json)
    });
    Json::from_iter([("version", Json::from(message.version)), ("attributes", attributes.collect())])
}

pub(super) fn function(message: &pb::Function) -> Json {
    object_without_empty([
        ("summary", message.summary.as_str().into()),
        ("description", message.description.as_str().into()),
        ("parameters", message.parameters.iter().map(parameter).collect()),
        ("variadic_parameter", message.variadic_parameter.as_ref().map(parameter).into()),
        ("return_type", type_json(&message.return_.type_)),
    ])
}

fn parameter(message: &pb::function::Parameter) -> Json {
    object_without_empty([
        ("name", message.name.as_str().into()),
        ("type", type_json(&message.type_)),
        ("is_nullable", message.allow_null_value.into()),
        ("description", message.description.as_str().into()),
    ])
}
