//! Puts the user's example in the one form that the generator and the scenario writer work with.

use super::holds::require_input;
use crate::provider::schema::PropertyType;
use crate::testing::planning::shape::{Place, Shape};
use crate::value::{PathStep, PropertyPath};
use crate::{Error, Host, Map, Result, Value};

/// Returns the example with each block as a list, each number as a number, and a mark on each scalar that is secret.
///
/// A scalar is secret if the user or the schema says so, or if it holds a copy of another secret. The provider has to
/// have been configured, so that the host knows the secrets of its configuration.
pub(super) fn normalize(host: &Host, shape: &Shape, token: &str, example: &Map) -> Result<Map> {
    if example.values().any(Value::contains_unknown) {
        return Err(Error::Invalid("the example holds an unknown; give the value that it would have".into()));
    }
    if example.is_empty() && shape.inputs == PropertyType::Any {
        return Err(Error::Invalid(format!(
            "the provider has no schema for {token}, so give an example of its inputs"
        )));
    }
    for key in example.keys() {
        require_input(shape, example, &PropertyPath::key(key))?;
    }
    let mut normalized = normalize_value(host, shape, Place::root(&shape.inputs), &example.clone().into());
    normalized.mark_copies();
    // That may have marked a whole map, for a secret in one of its keys.
    let normalized = normalize_value(host, shape, Place::root(&shape.inputs), &normalized);
    Ok(normalized.as_map().cloned().unwrap_or_default())
}

fn normalize_value(host: &Host, shape: &Shape, mut place: Place<'_>, value: &Value) -> Value {
    place.is_secret |= value.is_secret();
    let inner = |step: PathStep, value: &Value| normalize_value(host, shape, shape.step(place, &step), value);
    let scalar = match (value.expose(), place.kind) {
        (Value::Null, _) => return Value::Null,
        (Value::Map(_), PropertyType::List(_) | PropertyType::Set(_)) if place.is_block() => {
            return [inner(PathStep::Index(0), value)].into();
        }
        (Value::Map(map), _) => {
            let entries = map.iter().map(|(key, entry)| (key.clone(), inner(PathStep::Key(key.clone()), entry)));
            return Value::Map(entries.collect());
        }
        (Value::List(items), _) => {
            return items.iter().enumerate().map(|(index, item)| inner(PathStep::Index(index), item)).collect();
        }
        // An item such as `length=16` is a string.
        (Value::String(text), PropertyType::Number | PropertyType::Integer) => {
            text.parse::<i64>().map_or_else(|_| text.into(), Value::from)
        }
        (Value::String(text), PropertyType::Bool) => text.parse::<bool>().map_or_else(|_| text.into(), Value::from),
        (other, _) => other.clone(),
    };
    if place.is_secret || scalar.as_str().is_some_and(|text| holds_secret(host, text)) {
        return Value::secret(scalar);
    }
    scalar
}

/// Whether the host would mask a part of this text.
pub(super) fn holds_secret(host: &Host, text: &str) -> bool {
    // Masking also removes control characters, so a mere change proves nothing.
    host.mask(text).matches("[secret]").count() > text.matches("[secret]").count()
}
