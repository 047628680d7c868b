//! Secret marks on a provider's own data, which it keeps under keys that start with `__`.

use super::Secrets;
use super::marking::own_text;
use crate::value::{Map, Value, dynamic_code};

/// Removes the secret marks that the host put on a provider's own data, before that data goes back to the provider.
///
/// A provider may read such data without expecting a mark. If a Kubernetes Secret holds `v1`, for example, the host
/// marks `__initialApiVersion` as a copy of it.
///
/// A mark counts as the host's if its text contains a secret of the ordinary properties or of the `config`. The host
/// puts those marks back in the provider's answer.
pub(crate) fn unmark_internal_copies(maps: &mut [&mut Map], config: &Secrets) {
    let mut ordinary = Vec::new();
    for map in maps.iter() {
        ordinary.push(without_internal_keys(map));
    }
    let secrets = Secrets::of(&ordinary);
    for map in maps {
        unmark_in_map(map, &|text| secrets.is_in(text) || config.is_in(text));
    }
}

impl Map {
    /// Whether a provider's own data in this map, at any depth, has a secret in it.
    pub(crate) fn has_internal_secret(&self) -> bool {
        let has_one_at_top = |map: &Map| map.iter().any(|(key, value)| is_internal(key) && value.contains_secret());
        has_one_at_top(self)
            || self.values().any(|value| value.any(&|inner| inner.as_map().is_some_and(has_one_at_top)))
    }
}

fn is_internal(key: &str) -> bool {
    key.starts_with("__") && !dynamic_code::is_key(key)
}

/// Returns a copy of `map` with no internal keys at any depth, nested under one empty key.
fn without_internal_keys(map: &Map) -> Map {
    fn remove_from(value: &mut Value) {
        if let Value::Map(map) = value {
            map.retain(|key, _| !is_internal(key));
        }
        for child in value.children_mut() {
            remove_from(child);
        }
    }
    let mut copy = Value::Map(map.clone());
    remove_from(&mut copy);
    crate::props! { "": copy }
}

/// Unmarks the copies under each internal key of a map, at any depth.
fn unmark_in_map(map: &mut Map, is_copy: &dyn Fn(&str) -> bool) {
    for (key, value) in map {
        if is_internal(key) {
            unmark_internal_value(value, is_copy);
        } else {
            unmark_in_nested_maps(value, is_copy);
        }
    }
}

fn unmark_in_nested_maps(value: &mut Value, is_copy: &dyn Fn(&str) -> bool) {
    if let Value::Map(map) = value {
        return unmark_in_map(map, is_copy);
    }
    for child in value.children_mut() {
        unmark_in_nested_maps(child, is_copy);
    }
}

/// Unmarks the copies in the value of an internal key. A map is left alone: it is a copy of the inputs, with the marks
/// that those have.
fn unmark_internal_value(value: &mut Value, is_copy: &dyn Fn(&str) -> bool) {
    match value {
        Value::Secret(inner) if own_text(inner).is_some_and(|text| is_copy(&text)) => *value = std::mem::take(inner),
        Value::List(items) => {
            for item in items {
                unmark_internal_value(item, is_copy);
            }
        }
        _ => {}
    }
}
