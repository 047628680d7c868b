//! Decodes a `DynamicValue`, which a provider may send in either of two encodings.

use super::msgpack::{self, DynamicTypes};
use crate::error::{Error, Result};
use crate::rpc::pb::tfplugin6 as pb;
use crate::value::{BorrowedPath, Type, Value};

/// Decodes a value that a provider sent, in MessagePack or JSON. An absent value is null.
pub(crate) fn decode_value(message: &pb::DynamicValue, kind: &Type) -> Result<(Value, DynamicTypes)> {
    // JSON is read only if there is no MessagePack, and only for a type with nothing dynamic in it.
    let decoded = match (&message.msgpack[..], str::from_utf8(&message.json)) {
        ([], Ok("")) => Ok((Value::Null, DynamicTypes::new())),
        ([], Ok(json)) if !kind.has_dynamic() => decode_json(json, kind).map(|value| (value, DynamicTypes::new())),
        (bytes, _) => msgpack::decode_with_types(bytes, kind),
    };
    decoded.map_err(|error| Error::failed(format_args!("its answer cannot be read: {error}")))
}

fn decode_json(json: &str, kind: &Type) -> Result<Value> {
    let mut problems = Vec::new();
    let value = kind.convert(&Value::from_json(json)?, &BorrowedPath::ROOT, &mut problems);
    match problems.first() {
        Some(problem) => Err(Error::Invalid(problem.to_string())),
        None => Ok(value),
    }
}
