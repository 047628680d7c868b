//! Turns a preview into a pattern for the outputs that it predicts.

use crate::testing::pattern::Pattern;
use crate::{Map, Value};

/// Returns whether a key holds a provider's private data, as those that start with two underscores do.
pub(super) fn is_private(key: &str) -> bool {
    key.starts_with("__")
}

/// Returns a map without private keys, and without null or empty values, which providers treat as absent.
pub(super) fn normalize(map: &Map) -> Value {
    let mut normalized = Map::new();
    for (key, value) in map.iter().filter(|(key, _)| !is_private(key)) {
        let value = normalize_value(value);
        if !is_null_or_empty(&value) {
            normalized.insert(key.clone(), value);
        }
    }
    Value::Map(normalized)
}

fn normalize_value(value: &Value) -> Value {
    match value {
        Value::Map(map) => normalize(map),
        Value::List(items) => Value::List(items.iter().map(normalize_value).collect()),
        Value::Secret(inner) => Value::secret(normalize_value(inner)),
        other => other.clone(),
    }
}

fn is_null_or_empty(value: &Value) -> bool {
    match value.expose() {
        Value::Map(map) => map.is_empty(),
        Value::List(items) => items.is_empty(),
        other => other.is_null(),
    }
}

/// Returns a pattern for the outputs that a preview predicts. What it leaves out or marks as unknown may be anything.
pub(super) fn preview_pattern(preview: &Value) -> Pattern {
    match preview.expose() {
        // Unlike `Pattern::Any`, an empty `All` matches even an absent key.
        Value::Unknown => Pattern::All(Vec::new()),
        Value::Map(map) if !preview.is_secret() || preview.contains_unknown() => {
            // Providers that are bridged from Terraform write an unknown id as an empty string.
            let is_unknown_id = |key: &str, value: &Value| key == "id" && value.as_str() == Some("");
            let known = map.iter().filter(|(key, value)| !is_unknown_id(key, value));
            Pattern::subset(known.map(|(key, value)| (key.clone(), preview_pattern(value))))
        }
        // The list may be a set, whose order depends on the values that are not known yet.
        Value::List(items) if preview.contains_unknown() => {
            Pattern::Unordered(items.iter().map(preview_pattern).collect())
        }
        Value::List(items) if !preview.is_secret() => Pattern::List(items.iter().map(preview_pattern).collect()),
        _ => Pattern::Equal(preview.clone()),
    }
}
