//! When two states of a resource count as the same.

use crate::testing::pattern::{Pattern, Rest};
use crate::value::{Map, Value};

/// What a provider keeps for itself starts with two underscores.
fn is_public(key: &str) -> bool {
    !key.starts_with("__")
}

/// A state without its null and empty values, which providers do not tell apart.
pub(super) fn essence(state: &Map) -> Value {
    fn of(value: &Value) -> Value {
        match value {
            Value::Map(map) => essence(map),
            Value::List(items) => Value::List(items.iter().map(of).collect()),
            Value::Secret(inner) => Value::secret(of(inner)),
            other => other.clone(),
        }
    }
    let is_blank = |value: &Value| match value.expose() {
        Value::Map(map) => map.is_empty(),
        Value::List(items) => items.is_empty(),
        other => *other == Value::Null,
    };
    let kept = state.iter().filter(|(key, _)| is_public(key)).map(|(key, value)| (key.clone(), of(value)));
    Value::Map(kept.filter(|(_, value)| !is_blank(value)).collect())
}

/// Exactly this, in a form that can say where another value differs. It hides what is secret here.
pub(super) fn same_as(value: &Value) -> Pattern {
    match value {
        Value::Map(map) => {
            Pattern::Map(map.iter().map(|(key, each)| (key.clone(), same_as(each))).collect(), Rest::Refused)
        }
        Value::List(items) => Pattern::List(items.iter().map(same_as).collect()),
        other => Pattern::Equal(other.clone()),
    }
}

/// What a preview promises. It may leave anything out.
pub(super) fn promised_by(preview: &Value) -> Pattern {
    match preview.expose() {
        Value::Unknown => Pattern::All(Vec::new()),
        Value::Map(map) if !preview.is_secret() || preview.contains_unknown() => {
            // Bridged providers spell an unknown id as an empty one.
            let claims = map.iter().filter(|(key, each)| !(*key == "id" && each.as_str() == Some("")));
            Pattern::subset(claims.map(|(key, each)| (key.clone(), promised_by(each))))
        }
        // It may be a set, whose order depends on what is not known yet.
        Value::List(items) if preview.contains_unknown() => Pattern::Set(items.iter().map(promised_by).collect()),
        Value::List(items) if !preview.is_secret() => Pattern::List(items.iter().map(promised_by).collect()),
        _ => Pattern::Equal(preview.clone()),
    }
}
