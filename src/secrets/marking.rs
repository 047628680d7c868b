//! Marks the values that hold a copy of a secret.

use std::borrow::Cow;

use super::Secrets;
use super::fragments::SHORTEST;
use crate::value::{ArchiveSource, AssetSource, Map, Value, dynamic_code};

impl Value {
    /// Marks whatever in this value holds a copy of one of its secrets, as a provider may have left in a stack's state.
    pub fn mark_copies(&mut self) {
        let mut whole = crate::props! { "": std::mem::take(self) };
        Secrets::of([&whole]).mark_copies(&mut whole);
        *self = whole.remove("").unwrap_or_default();
    }
}

/// Marks each value whose text `is_copy`. A key cannot be marked, so a map with such a key is marked as a whole.
pub(super) fn mark_where(map: &mut Map, is_copy: &dyn Fn(&str) -> bool) {
    for value in map.values_mut() {
        mark(value, is_copy);
    }
}

fn mark(value: &mut Value, is_copy: &dyn Fn(&str) -> bool) {
    let has_copied_text = |value: &Value| text_of(value).is_some_and(|text| is_copy(&text));
    let is_copied = match &*value {
        Value::Secret(_) => return,
        // A count that happens to equal a one-digit secret is no copy of it.
        Value::Number(number) => number.to_string().len() >= SHORTEST && has_copied_text(value),
        Value::Map(map) => map.keys().any(|key| is_copy(key)),
        Value::Reference(reference) => is_copy(reference.urn.name()),
        // An archive's members cannot be secret by themselves.
        Value::Archive(_) => value.any(&has_copied_text),
        other => has_copied_text(other),
    };
    if is_copied {
        return value.mark_secret();
    }
    for child in value.children_mut() {
        mark(child, is_copy);
    }
}

/// The text that a value has itself, apart from the values inside it.
pub(super) fn text_of(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(number) => Some(number.to_string().into()),
        Value::Asset(asset) => {
            let (AssetSource::Text(text) | AssetSource::Path(text) | AssetSource::Uri(text)) = asset.source.as_ref()?;
            Some(text.into())
        }
        Value::Archive(archive) => match archive.source.as_ref()? {
            ArchiveSource::Path(text) | ArchiveSource::Uri(text) => Some(text.into()),
            ArchiveSource::Assets(_) => None,
        },
        _ => None,
    }
}

/// Takes off the marks that the host put on a provider's own data, before that goes back to the provider.
///
/// A provider keeps such data under keys that start with `__`, and may read it without expecting a mark. If a
/// Kubernetes Secret holds `v1`, for example, the host marks `__initialApiVersion` as a copy. The host's marks are those
/// on text that holds a secret of the ordinary properties or of the `config`. They come back with the provider's answer.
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
        let has_one = |map: &Map| map.iter().any(|(key, value)| is_internal(key) && value.contains_secret());
        has_one(self) || self.values().any(|value| value.any(&|inner| inner.as_map().is_some_and(has_one)))
    }
}

fn is_internal(key: &str) -> bool {
    key.starts_with("__") && !dynamic_code::is_key(key)
}

fn without_internal_keys(map: &Map) -> Map {
    fn remove_from(value: &mut Value) {
        if let Value::Map(map) = value {
            map.retain(|key, _| !is_internal(key));
        }
        value.children_mut().for_each(remove_from);
    }
    let mut copy = Value::Map(map.clone());
    remove_from(&mut copy);
    crate::props! { "": copy }
}

fn unmark_in_map(map: &mut Map, is_copy: &dyn Fn(&str) -> bool) {
    for (key, value) in map {
        if is_internal(key) {
            unmark(value, is_copy);
        } else {
            unmark_inside(value, is_copy);
        }
    }
}

fn unmark_inside(value: &mut Value, is_copy: &dyn Fn(&str) -> bool) {
    if let Value::Map(map) = value {
        return unmark_in_map(map, is_copy);
    }
    for child in value.children_mut() {
        unmark_inside(child, is_copy);
    }
}

/// A map in a provider's own data is left alone: it is a copy of the inputs, with the marks that those have.
fn unmark(value: &mut Value, is_copy: &dyn Fn(&str) -> bool) {
    match value {
        Value::Secret(inner) if text_of(inner).is_some_and(|text| is_copy(&text)) => *value = std::mem::take(inner),
        Value::List(items) => {
            for item in items {
                unmark(item, is_copy);
            }
        }
        _ => {}
    }
}
