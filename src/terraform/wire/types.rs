//! Converts a [`Type`] to and from Terraform's JSON for it.
//!
//! Examples are `"string"`, `["list", T]`, `["object", {"name": T}]` and `["tuple", [T]]`.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use crate::error::{Error, Result};
use crate::value::{Type, Value};

pub(crate) fn decode(bytes: &[u8]) -> Result<Type> {
    let json = serde_json::from_slice(bytes).ok();
    json.as_ref().and_then(from_json).ok_or_else(|| Error::Invalid("a type is not one of Terraform's".into()))
}

fn from_json(json: &Json) -> Option<Type> {
    let (name, argument) = match json {
        Json::Array(parts) => (parts.first()?.as_str()?, parts.get(1)),
        other => (other.as_str()?, None),
    };
    Some(match (name, argument) {
        ("string", None) => Type::String,
        ("number", None) => Type::Number,
        ("bool", None) => Type::Bool,
        ("dynamic", None) => Type::Dynamic,
        ("list", Some(item)) => from_json(item)?.list(),
        ("set", Some(item)) => from_json(item)?.set(),
        ("map", Some(item)) => from_json(item)?.map(),
        // A third part may list the optional attributes. It is ignored, since we let any attribute be left out.
        ("object", Some(Json::Object(attributes))) => {
            let mut types = BTreeMap::new();
            for (name, attribute) in attributes {
                types.insert(name.clone(), from_json(attribute)?);
            }
            Type::Object(types)
        }
        ("tuple", Some(Json::Array(items))) => Type::Tuple(items.iter().map(from_json).collect::<Option<_>>()?),
        _ => return None,
    })
}

pub(crate) fn encode(kind: &Type) -> Vec<u8> {
    to_json(kind).to_string().into()
}

pub(crate) fn to_json(kind: &Type) -> Json {
    match kind {
        Type::String => "string".into(),
        Type::Number => "number".into(),
        Type::Bool => "bool".into(),
        Type::Dynamic => "dynamic".into(),
        Type::List(item) => json!(["list", to_json(item)]),
        Type::Set(item) => json!(["set", to_json(item)]),
        Type::Map(item) => json!(["map", to_json(item)]),
        Type::Object(attributes) => {
            let attributes = attributes.iter().map(|(name, kind)| (name.clone(), to_json(kind)));
            Json::Array(vec!["object".into(), attributes.collect()])
        }
        Type::Tuple(items) => Json::Array(vec!["tuple".into(), items.iter().map(to_json).collect()]),
    }
}

/// Returns the type that a value would have as a literal in Terraform's language. Null and unknown are dynamic.
pub(super) fn of_literal(value: &Value) -> Type {
    match value {
        Value::String(_) => Type::String,
        Value::Number(_) => Type::Number,
        Value::Bool(_) => Type::Bool,
        Value::List(items) => Type::Tuple(items.iter().map(of_literal).collect()),
        Value::Map(map) => Type::Object(map.iter().map(|(name, value)| (name.clone(), of_literal(value))).collect()),
        _ => Type::Dynamic,
    }
}
