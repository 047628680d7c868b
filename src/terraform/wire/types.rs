//! Types as Terraform writes them: `"string"`, `["list", T]`, `["object", {"name": T}]`, `["tuple", [T]]`.

use serde_json::{Value as Json, json};

use crate::error::{Error, Result};
use crate::value::{Type, Value};

pub(crate) fn read(bytes: &[u8]) -> Result<Type> {
    let json = serde_json::from_slice(bytes).ok();
    json.as_ref().and_then(from_json).ok_or_else(|| Error::Invalid("a type is not one of Terraform's".into()))
}

fn from_json(json: &Json) -> Option<Type> {
    let (name, inside) = match json {
        Json::Array(parts) => (parts.first()?.as_str()?, parts.get(1)),
        other => (other.as_str()?, None),
    };
    Some(match (name, inside) {
        ("string", None) => Type::String,
        ("number", None) => Type::Number,
        ("bool", None) => Type::Bool,
        ("dynamic", None) => Type::Dynamic,
        ("list", Some(item)) => from_json(item)?.list(),
        ("set", Some(item)) => from_json(item)?.set(),
        ("map", Some(item)) => from_json(item)?.map(),
        // A third part lists the attributes that may be left out, which for us is all of them.
        ("object", Some(Json::Object(all))) => {
            Type::Object(all.iter().map(|(name, kind)| Some((name.clone(), from_json(kind)?))).collect::<Option<_>>()?)
        }
        ("tuple", Some(Json::Array(all))) => Type::Tuple(all.iter().map(from_json).collect::<Option<_>>()?),
        _ => return None,
    })
}

pub(crate) fn write(kind: &Type) -> Vec<u8> {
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
        Type::Object(all) => {
            Json::Array(vec!["object".into(), all.iter().map(|(name, kind)| (name.clone(), to_json(kind))).collect()])
        }
        Type::Tuple(all) => Json::Array(vec!["tuple".into(), all.iter().map(to_json).collect()]),
    }
}

/// The type that a value has by itself, as a literal does in Terraform's language.
pub(crate) fn of(value: &Value) -> Type {
    match value {
        Value::String(_) => Type::String,
        Value::Number(_) => Type::Number,
        Value::Bool(_) => Type::Bool,
        Value::List(items) => Type::Tuple(items.iter().map(of).collect()),
        Value::Map(map) => Type::Object(map.iter().map(|(name, value)| (name.clone(), of(value))).collect()),
        _ => Type::Dynamic,
    }
}
