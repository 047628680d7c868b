//! Encodes a Rust dynamic provider as the string in `__provider`: `{"name":NAME,"state":STATE,"version":1}`.
//!
//! A resource stores this string for as long as it exists, so every version that was ever written has to stay readable.
//! The string is secret, so no error here quotes any of it.

use serde::Serialize;

use crate::error::{Error, Result};
use crate::props;
use crate::value::{Value, dynamic_code};

const VERSION: i64 = 1;

/// Returns the string, marked as secret.
///
/// Equal providers produce equal strings, even with a `HashMap` in them, because a `Value` sorts its keys.
pub(super) fn encode(name: &str, state: &impl Serialize) -> Result<Value> {
    let envelope = props! { "version": VERSION, "name": name, "state": Value::from_serde(state)? };
    crate::formats::check_depth(&envelope)?;
    serde_json::to_string(&envelope).map(Value::secret).map_err(|error| Error::Invalid(error.to_string()))
}

/// Returns the provider's registered name and its serialized state.
pub(super) fn decode(text: &str) -> Result<(String, Value)> {
    let damaged = || invalid_provider("is damaged, or was not made for a provider written in Rust");
    let Ok(Value::Map(mut envelope)) = Value::from_json(text) else { return Err(damaged()) };
    match (envelope.get("version").and_then(Value::as_i64), envelope.remove("name"), envelope.remove("state")) {
        (Some(VERSION), Some(Value::String(name)), Some(state)) => Ok((name, state)),
        (Some(newer), ..) if newer > VERSION => {
            Err(invalid_provider("has a format version that needs a newer provhost"))
        }
        _ => Err(damaged()),
    }
}

/// Returns an error about the property `__provider`.
pub(super) fn invalid_provider(reason: impl Into<String>) -> Error {
    Error::property(dynamic_code::key(), reason)
}
