//! Decodes the entries of a Pulumi package's schema.
//!
//! A part that has an unexpected shape counts as absent.

use percent_encoding::percent_decode_str;
use serde_json::Value as Json;

use super::definition::{Definition, Properties, Property, PropertyType};
use super::document::{members, text};
use crate::value::Value;

pub(super) fn resource(json: &Json) -> Definition {
    let mut inputs = properties(&json["inputProperties"], &json["requiredInputs"]);
    let mut outputs = properties(&json["properties"], &json["required"]);
    mark_computed(&mut inputs, &mut outputs);
    for (name, input) in &mut inputs {
        // Pulumi's SDKs read these two from the output, so a schema need not repeat them for the input.
        if let Some(output) = outputs.get(name) {
            input.secret |= output.secret;
            input.forces_replacement |= output.forces_replacement;
        }
    }
    Definition { inputs, outputs, ..documented(json) }
}

/// Decodes the configuration, which a schema may declare as the provider's inputs, as variables, or as both.
pub(super) fn config(provider: &Json, config: &Json) -> Definition {
    // The list of the variables that are required is called `defaults`.
    let mut inputs = properties(&config["variables"], &config["defaults"]);
    inputs.extend(properties(&provider["inputProperties"], &provider["requiredInputs"]));
    Definition { inputs, ..documented(provider) }
}

pub(super) fn function(json: &Json) -> Definition {
    let mut inputs = object_properties(&json["inputs"]);
    let returned = json.get("outputs").unwrap_or(&json["returnType"]);
    let mut outputs = object_properties(returned);
    if returned.get("properties").is_none() && value_type(returned) != PropertyType::Any {
        outputs.insert("result".into(), property(returned));
    }
    mark_computed(&mut inputs, &mut outputs);
    let parameters = json["multiArgumentInputs"].as_array().into_iter().flatten().map(text).collect();
    Definition { inputs, outputs, parameters, ..documented(json) }
}

/// Decodes an entry of `types`, which is an enum or an object.
pub(super) fn named_type(json: &Json) -> PropertyType {
    match json["enum"].as_array() {
        Some(cases) => PropertyType::Enum(cases.iter().filter_map(|case| literal(&case["value"])).collect()),
        None => PropertyType::Object(object_properties(json)),
    }
}

/// Returns the token in a `$ref`: `aws:s3/Rule:Rule` for `#/types/aws:s3%2FRule:Rule`.
pub(crate) fn referenced_type(reference: &str) -> Option<String> {
    referenced_token(reference, "#/types/")
}

fn referenced_token(reference: &str, section: &str) -> Option<String> {
    let (_, token) = reference.split_once(section)?;
    Some(percent_decode_str(token).decode_utf8_lossy().into_owned())
}

/// Returns a definition that has only an entry's description and deprecation.
fn documented(json: &Json) -> Definition {
    Definition { description: text(&json["description"]), deprecation: deprecation(json), ..Definition::default() }
}

/// Works out what the provider fills in, which Pulumi's schemas do not state. That is each output with no input of its
/// name, and each optional input whose output is always returned.
fn mark_computed(inputs: &mut Properties, outputs: &mut Properties) {
    for (name, output) in outputs {
        match inputs.get_mut(name) {
            Some(input) => {
                input.computed = output.required && !input.required;
                output.computed = input.computed;
            }
            None => {
                output.computed = true;
                output.read_only = true;
            }
        }
    }
}

fn object_properties(json: &Json) -> Properties {
    properties(&json["properties"], &json["required"])
}

fn properties(declared: &Json, required_names: &Json) -> Properties {
    let mut properties: Properties = members(declared).map(|(name, json)| (name.clone(), property(json))).collect();
    for name in required_names.as_array().into_iter().flatten().filter_map(Json::as_str) {
        if let Some(property) = properties.get_mut(name) {
            property.required = true;
        }
    }
    properties
}

fn property(json: &Json) -> Property {
    Property {
        kind: value_type(json),
        secret: json["secret"] == true,
        forces_replacement: json["willReplaceOnChanges"] == true || json["replaceOnChanges"] == true,
        default: literal(&json["default"]),
        description: text(&json["description"]),
        deprecation: deprecation(json),
        ..Property::default()
    }
}

fn value_type(json: &Json) -> PropertyType {
    if let Some(constant) = literal(&json["const"]) {
        return PropertyType::Enum(vec![constant]);
    }
    if let Some(reference) = json["$ref"].as_str() {
        return reference_type(reference);
    }
    if let Some(alternatives) = json["oneOf"].as_array() {
        return PropertyType::OneOf(alternatives.iter().map(value_type).collect());
    }
    match json["type"].as_str() {
        Some("boolean") => PropertyType::Bool,
        Some("integer") => PropertyType::Integer,
        Some("number") => PropertyType::Number,
        Some("string") => PropertyType::String,
        Some("array") => PropertyType::List(value_type(&json["items"]).into()),
        // A map's values are strings unless the schema says otherwise.
        Some("object") => {
            PropertyType::Map(json.get("additionalProperties").map_or(PropertyType::String, value_type).into())
        }
        _ => PropertyType::Any,
    }
}

fn reference_type(reference: &str) -> PropertyType {
    if let Some(token) = referenced_token(reference, "#/resources/") {
        return PropertyType::Resource(token);
    }
    match (reference, referenced_type(reference)) {
        ("pulumi.json#/Asset", _) => PropertyType::Asset,
        ("pulumi.json#/Archive", _) => PropertyType::Archive,
        (_, Some(token)) if reference.starts_with('#') => PropertyType::Named(token),
        _ => PropertyType::Any,
    }
}

/// Converts a default, a constant or a case of an enum. Returns `None` for null.
fn literal(json: &Json) -> Option<Value> {
    if json.is_null() { None } else { Value::from_serde(json).ok() }
}

fn deprecation(json: &Json) -> Option<String> {
    json["deprecationMessage"].as_str().map(String::from)
}
