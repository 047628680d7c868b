//! Decodes the entries of a Terraform provider's schema, from the JSON that `terraform providers schema -json` prints.
//!
//! A part that has an unexpected shape counts as absent.

use serde_json::Value as Json;

use super::definition::{Block, Definition, Properties, Property, PropertyType, parameter_name};
use super::document::{members, text};

/// Decodes a resource, a data source or the provider's configuration.
pub(super) fn resource(json: &Json) -> Definition {
    let block = &json["block"];
    let outputs = block_properties(block);
    let mut inputs = outputs.clone();
    inputs.retain(|_, property| !property.read_only);
    Definition {
        description: text(&block["description"]),
        deprecation: deprecation(block),
        version: json["version"].as_i64().unwrap_or(0),
        inputs,
        outputs,
        ..Definition::default()
    }
}

/// Decodes the attributes of a resource's identity.
pub(super) fn identity(json: &Json) -> Properties {
    let property =
        |json: &Json| Property { required: json["required_for_import"] == true, read_only: false, ..attribute(json) };
    members(&json["attributes"]).map(|(name, json)| (name.clone(), property(json))).collect()
}

pub(super) fn function(json: &Json) -> Definition {
    let description = if json["description"].is_string() { &json["description"] } else { &json["summary"] };
    let result =
        Property { kind: value_type(&json["return_type"]), computed: true, read_only: true, ..Property::default() };
    let mut definition = Definition {
        description: text(description),
        outputs: Properties::from([("result".into(), result)]),
        ..Definition::default()
    };
    let fixed = json["parameters"].as_array().map_or(&[][..], Vec::as_slice);
    for (index, parameter) in fixed.iter().chain(json.get("variadic_parameter")).enumerate() {
        let is_variadic = index == fixed.len();
        let kind = value_type(&parameter["type"]);
        let property = Property {
            kind: if is_variadic { PropertyType::List(kind.into()) } else { kind },
            required: !is_variadic && parameter["is_nullable"] != true,
            description: text(&parameter["description"]),
            ..Property::default()
        };
        let name = parameter_name(parameter["name"].as_str().unwrap_or_default(), index);
        definition.inputs.insert(name.clone(), property);
        definition.parameters.push(name);
    }
    definition
}

/// Returns the attributes and nested blocks of a block, or the attributes of a nested attribute.
fn block_properties(json: &Json) -> Properties {
    let attributes = members(&json["attributes"]).map(|(name, json)| (name.clone(), attribute(json)));
    let blocks = members(&json["block_types"]).map(|(name, json)| (name.clone(), nested_block(json)));
    attributes.chain(blocks).collect()
}

fn attribute(json: &Json) -> Property {
    let kind = match json.get("nested_type") {
        Some(nested) => nested_type(&nested["nesting_mode"], block_properties(nested)),
        None => value_type(&json["type"]),
    };
    Property {
        kind,
        required: json["required"] == true,
        computed: json["computed"] == true,
        read_only: json["required"] != true && json["optional"] != true,
        secret: json["sensitive"] == true,
        write_only: json["write_only"] == true,
        description: text(&json["description"]),
        deprecation: deprecation(json),
        ..Property::default()
    }
}

fn nested_block(json: &Json) -> Property {
    let count = |key: &str| usize::try_from(json[key].as_u64()?).ok();
    let kind = nested_type(&json["nesting_mode"], block_properties(&json["block"]));
    let max_items = if matches!(kind, PropertyType::Object(_)) { Some(1) } else { count("max_items") };
    let min_items = count("min_items").unwrap_or(0);
    Property {
        kind,
        required: min_items > 0,
        description: text(&json["block"]["description"]),
        deprecation: deprecation(&json["block"]),
        block: Some(Block { min_items, max_items }),
        ..Property::default()
    }
}

/// Returns the type of a nested block or nested attribute whose members have these properties.
fn nested_type(nesting_mode: &Json, properties: Properties) -> PropertyType {
    let member = PropertyType::Object(properties);
    match nesting_mode.as_str() {
        Some("list") => PropertyType::List(member.into()),
        Some("set") => PropertyType::Set(member.into()),
        Some("map") => PropertyType::Map(member.into()),
        _ => member,
    }
}

/// Decodes a type such as `"string"` or `["list", "number"]`.
fn value_type(json: &Json) -> PropertyType {
    let argument = &json[1];
    match json.as_str().or(json[0].as_str()) {
        Some("string") => PropertyType::String,
        Some("number") => PropertyType::Number,
        Some("bool") => PropertyType::Bool,
        Some("list") => PropertyType::List(value_type(argument).into()),
        Some("set") => PropertyType::Set(value_type(argument).into()),
        Some("map") => PropertyType::Map(value_type(argument).into()),
        Some("tuple") => PropertyType::Tuple(argument.as_array().into_iter().flatten().map(value_type).collect()),
        Some("object") => {
            // None of the members is required, since provhost sends null for any that is left out.
            let property = |json| Property { kind: value_type(json), ..Property::default() };
            PropertyType::Object(members(argument).map(|(name, json)| (name.clone(), property(json))).collect())
        }
        _ => PropertyType::Any,
    }
}

fn deprecation(json: &Json) -> Option<String> {
    if json["deprecated"] == true { Some(text(&json["deprecation_message"])) } else { None }
}
