//! JSON to and from `Struct` bytes, by way of protobuf's own types.

use protobuf::Message;
use protobuf::well_known_types::struct_::{self, ListValue, Struct, value::Kind};
use serde_json::Value;

/// Null if the bytes are absent, or nested too deeply for protobuf.
pub fn read(bytes: &Option<Vec<u8>>) -> Value {
    bytes
        .as_ref()
        .and_then(|bytes| Struct::parse_from_bytes(bytes).ok())
        .map_or(Value::Null, |map| from_kind(Some(Kind::StructValue(map))))
}

pub fn write(json: &Value) -> Option<Vec<u8>> {
    to_value(json).struct_value().write_to_bytes().ok()
}

fn from_kind(kind: Option<Kind>) -> Value {
    match kind {
        Some(Kind::BoolValue(flag)) => flag.into(),
        Some(Kind::NumberValue(number)) => number.into(),
        Some(Kind::StringValue(text)) => text.into(),
        Some(Kind::ListValue(list)) => list.values.into_iter().map(|item| from_kind(item.kind)).collect(),
        Some(Kind::StructValue(map)) => {
            map.fields.into_iter().map(|(key, value)| (key, from_kind(value.kind))).collect()
        }
        _ => Value::Null,
    }
}

fn to_value(json: &Value) -> struct_::Value {
    let kind = match json {
        Value::Null => Kind::NullValue(Default::default()),
        Value::Bool(flag) => Kind::BoolValue(*flag),
        Value::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Value::String(text) => Kind::StringValue(text.clone()),
        Value::Array(items) => {
            Kind::ListValue(ListValue { values: items.iter().map(to_value).collect(), ..Default::default() })
        }
        Value::Object(map) => {
            let fields = map.iter().map(|(key, value)| (key.clone(), to_value(value))).collect();
            Kind::StructValue(Struct { fields, ..Default::default() })
        }
    };
    struct_::Value { kind: Some(kind), ..Default::default() }
}
