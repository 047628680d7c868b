//! Marks the values that hold a copy of a secret.

use std::borrow::Cow;

use super::fragments::MIN_SECRET_LEN;
use crate::value::{ArchiveSource, AssetSource, Map, Value};

/// Marks each value for whose text `is_copy` is true. A key cannot be marked, so a nested map with such a key is marked
/// as a whole.
pub(super) fn mark_where(map: &mut Map, is_copy: &dyn Fn(&str) -> bool) {
    for value in map.values_mut() {
        mark(value, is_copy);
    }
}

fn mark(value: &mut Value, is_copy: &dyn Fn(&str) -> bool) {
    let has_copied_text = |value: &Value| own_text(value).is_some_and(|text| is_copy(&text));
    let is_copied = match &*value {
        Value::Secret(_) => return,
        // A count that happens to equal a one-digit secret is no copy of it.
        Value::Number(number) => number.to_string().len() >= MIN_SECRET_LEN && has_copied_text(value),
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
pub(super) fn own_text(value: &Value) -> Option<Cow<'_, str>> {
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
