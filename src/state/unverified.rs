//! Decides which of the inputs that an import inferred are still in doubt.

use super::changes::PathChange;
use crate::value::{Map, PropertyPath, Value};

/// The properties in which a provider has returned bytes that are not UTF-8, and so were lost.
pub(super) fn garbled(inputs: &Map) -> Vec<PropertyPath> {
    inputs.iter().filter(|(_, value)| is_garbled(value)).map(|(key, _)| PropertyPath::key(key)).collect()
}

fn is_garbled(value: &Value) -> bool {
    value.any(&|part| part.as_str().is_some_and(|text| text.contains(char::REPLACEMENT_CHARACTER)))
}

/// Those of the `doubted` paths where `given` still has a value that may have been misread: garbled text, or a false that
/// may stand for "not set". A plan cannot show these, since the state has the same fault.
pub(super) fn misread(doubted: &[PropertyPath], inferred: &Map, given: &Map) -> Vec<PropertyPath> {
    let is_misread = |path: &&PropertyPath| {
        let [old, new] = [inferred, given].map(|inputs| path.get(inputs).unwrap_or_default());
        is_garbled(&new) || [old, new].iter().all(|value| value.expose().as_bool() == Some(false))
    };
    doubted.iter().filter(is_misread).cloned().collect()
}

/// The changes under the `doubted` paths that the caller has not asked for.
pub(super) fn unasked(
    doubted: &[PropertyPath],
    changes: Vec<PathChange>,
    inferred: &Map,
    given: &Map,
) -> Vec<PropertyPath> {
    let mut paths = Vec::new();
    for PathChange { path, new, replace, .. } in changes {
        let [old_input, new_input] = [inferred, given].map(|inputs| path.get(inputs).unwrap_or_default());
        // A secret map is one leaf, and a new key in it vouches for none of the others.
        let is_plain = !matches!(new_input.expose(), Value::Null | Value::Map(_) | Value::List(_));
        let is_asked_for = (is_plain || is_garbled(&old_input)) && !new_input.same_content(&old_input);
        let is_side_effect = new == Value::Unknown && !replace;
        if !is_asked_for && !is_side_effect && doubted.iter().any(|doubted| path.starts_with(doubted)) {
            paths.push(path);
        }
    }
    paths
}
