//! Converts properties to and from the user's own types, for typed and dynamic providers alike.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::formats::check_depth;
use crate::value::{Map, Value, dynamic_code, unmarked};

/// Converts properties to one of the user's types, which never see `__provider`.
pub(crate) fn from_map<T: DeserializeOwned>(map: &Map) -> Result<T> {
    let visible = map.iter().filter(|(key, _)| !dynamic_code::is_key(key));
    let visible: Map = visible.map(|(key, value)| (key.clone(), value.clone())).collect();
    match visible.to_serde() {
        // `()` has no properties, but deserializes only from null.
        Err(error) if visible.is_empty() => Value::Null.to_serde().map_err(|_| error),
        // A plain field of a flattened struct or a tagged enum cannot take a marked value. Only the first error is
        // reported, since the second may quote a secret.
        Err(error) if visible.values().any(Value::contains_secret) => {
            unmarked(&Value::Map(visible)).to_serde().map_err(|_| error)
        }
        result => result,
    }
}

/// Converts one of the user's types to properties.
pub(crate) fn to_map(source: &impl Serialize) -> Result<Map> {
    let value = Value::from_serde(source)?;
    if value.expose().is_null() {
        return Ok(Map::new());
    }
    let not_a_map = |_| Error::Invalid("a resource's properties have to be a struct or a map".into());
    let map = Map::try_from(value).map_err(not_a_map)?;
    check_depth(&map)?;
    Ok(map)
}

/// Converts new inputs to the user's type. If they do not fit, the error refuses them as invalid inputs.
pub(super) fn parse_inputs<T: DeserializeOwned>(news: &Map) -> Result<T> {
    from_map(news).map_err(|error| Error::property("", error.to_string()))
}

/// Like [`parse_inputs`], but returns `None` if the inputs contain an unknown and do not fit the type.
pub(super) fn parse_preview_inputs<T: DeserializeOwned>(news: &Map) -> Result<Option<T>> {
    match parse_inputs(news) {
        Ok(inputs) => Ok(Some(inputs)),
        Err(_) if news.values().any(Value::contains_unknown) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Parses a string value as JSON. The result is secret if the string was.
pub(crate) fn parse_as_json(value: &Value) -> Option<Value> {
    let parsed = Value::from_json(value.expose().as_str()?).ok()?;
    Some(if value.is_secret() { Value::secret(parsed) } else { parsed })
}
