//! Decides which of the inputs that an import guessed are still unverified.
//!
//! `inferred` is the inputs that the import stored, and `given` the inputs of the change that is being planned.

use super::changes::PathChange;
use crate::value::{Map, PropertyPath, Value};

/// Returns the properties in which a provider returned bytes that are not UTF-8. Those bytes are lost.
pub(super) fn with_invalid_utf8(inputs: &Map) -> Vec<PropertyPath> {
    inputs.iter().filter(|(_, value)| has_invalid_utf8(value)).map(|(key, _)| PropertyPath::key(key)).collect()
}

/// Whether a string in the value has U+FFFD, which stands in for bytes that were not UTF-8.
fn has_invalid_utf8(value: &Value) -> bool {
    value.any(&|part| part.as_str().is_some_and(|text| text.contains(char::REPLACEMENT_CHARACTER)))
}

/// Returns the `guessed` paths at which `given` still has a value that the import may have misread: invalid UTF-8, or a
/// `false` that may stand for "not set". A plan cannot show these, since the state has the same mistake.
pub(super) fn possibly_misread(guessed: &[PropertyPath], inferred: &Map, given: &Map) -> Vec<PropertyPath> {
    let is_false = |value: &Value| value.expose().as_bool() == Some(false);
    let mut paths = Vec::new();
    for path in guessed {
        let old_input = path.get(inferred).unwrap_or_default();
        let new_input = path.get(given).unwrap_or_default();
        if has_invalid_utf8(&new_input) || (is_false(&old_input) && is_false(&new_input)) {
            paths.push(path.clone());
        }
    }
    paths
}

/// Returns the paths of the changes, under the `guessed` paths, that the caller did not ask for.
pub(super) fn unrequested_changes(
    guessed: &[PropertyPath],
    changes: Vec<PathChange>,
    inferred: &Map,
    given: &Map,
) -> Vec<PropertyPath> {
    let mut paths = Vec::new();
    for PathChange { path, new, replace, .. } in changes {
        let old_input = path.get(inferred).unwrap_or_default();
        let new_input = path.get(given).unwrap_or_default();
        // A changed map or list does not count as asked for. A secret map is reported as one change, and giving one new
        // key in it does not confirm the others.
        let is_scalar = !matches!(new_input.expose(), Value::Null | Value::Map(_) | Value::List(_));
        let is_asked_for = (is_scalar || has_invalid_utf8(&old_input)) && !new_input.same_content(&old_input);
        let is_side_effect = new == Value::Unknown && !replace;
        if !is_asked_for && !is_side_effect && guessed.iter().any(|prefix| path.starts_with(prefix)) {
            paths.push(path);
        }
    }
    paths
}
