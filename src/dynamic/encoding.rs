//! The text of a Rust provider's `__provider`: `{"name":NAME,"state":STATE,"version":1}`.
//!
//! Resources keep it for life, so every version that was ever written has to stay readable. It is secret, so no
//! message here quotes any of it.

use serde::Serialize;

use crate::error::{Error, Result};
use crate::props;
use crate::value::{Value, dynamic_code};

const VERSION: i64 = 1;

/// Equal values give equal text: a `Value` has its keys in order, whatever order a `HashMap` gave them in.
pub(super) fn encode(name: &str, state: &impl Serialize) -> Result<Value> {
    let whole = props! { "version": VERSION, "name": name, "state": Value::from_serde(state)? };
    crate::formats::check_depth(&whole)?;
    serde_json::to_string(&whole).map(Value::secret).map_err(|error| Error::Invalid(error.to_string()))
}

/// The name and the state.
pub(super) fn decode(text: &str) -> Result<(String, Value)> {
    let damaged = || refusal("is damaged, or was not made for a provider written in Rust");
    let Ok(Value::Map(mut whole)) = Value::from_json(text) else { return Err(damaged()) };
    match (whole.get("version").and_then(Value::as_i64), whole.remove("name"), whole.remove("state")) {
        (Some(VERSION), Some(Value::String(name)), Some(state)) => Ok((name, state)),
        (Some(newer), ..) if newer > VERSION => Err(refusal("has a format version that needs a newer provhost")),
        _ => Err(damaged()),
    }
}

pub(super) fn refusal(reason: impl Into<String>) -> Error {
    Error::property(dynamic_code::key(), reason)
}
