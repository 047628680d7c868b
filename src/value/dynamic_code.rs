//! The `__provider` property, in which the resource of a dynamic provider carries that provider's serialized code.
//!
//! This module alone knows the key. The property differs from the others whose keys start with `__`: it is the user's
//! input, so a plan shows that it changed, and it counts as secret even where an SDK has not marked it.

use super::{Map, PathStep, PropertyPath, Value};

const KEY: &str = "__provider";

/// Returns the property's key, for a message or a diff that names it.
pub(crate) const fn key() -> &'static str {
    KEY
}

/// Whether this is the key of the code.
pub(crate) fn is_key(key: &str) -> bool {
    key == KEY
}

/// Whether this is the path of the code.
pub(crate) fn is_path(path: &PropertyPath) -> bool {
    matches!(path.steps(), [PathStep::Key(key)] if is_key(key))
}

/// Returns the code in a resource's inputs or outputs, or `None` if its provider is not dynamic.
pub(crate) fn get(properties: &Map) -> Option<&Value> {
    properties.get(KEY)
}

/// Puts the code into a resource's inputs or outputs.
pub(crate) fn set(properties: &mut Map, code: Value) {
    properties.insert(KEY.into(), code);
}

/// Whether a preview cannot tell which code a resource will have.
pub(crate) fn is_unknown(inputs: &Map) -> bool {
    get(inputs).is_some_and(Value::contains_unknown)
}

/// Returns `news` with the code from the first of `olds` that has any, or `None` if that is absent or unknown.
pub(crate) fn with_old(news: &Map, olds: &[&Map]) -> Option<Map> {
    let old_code = olds.iter().find_map(|old| get(old))?;
    if old_code.contains_unknown() {
        return None;
    }
    let mut inputs = news.clone();
    set(&mut inputs, old_code.clone());
    Some(inputs)
}

/// Replaces the code in `outputs` with that in `inputs`, if both have some.
pub(crate) fn update_outputs(outputs: &mut Map, inputs: &Map) {
    if let Some(stored) = outputs.get_mut(KEY)
        && let Some(code) = get(inputs)
    {
        stored.clone_from(code);
    }
}

/// Marks the code as secret, if it is a plain string.
pub(crate) fn mark_secret(properties: &mut Map) {
    if let Some(code @ Value::String(_)) = properties.get_mut(KEY) {
        code.mark_secret();
    }
}

/// Copies a resource's dynamic provider from its `stored` inputs into new `inputs` that have none.
///
/// The provider's serialized code is in the `__provider` property, which inputs from a person or a file lack. Call this
/// on such inputs. It does nothing for a resource whose provider is not dynamic.
///
/// ```
/// use provhost::{Value, props};
///
/// let stored = props! { "size": 1, "__provider": Value::secret("…") };
/// let mut inputs = props! { "size": 2 };
/// provhost::dynamic::keep_provider(&stored, &mut inputs);
/// assert_eq!(inputs, props! { "size": 2, "__provider": Value::secret("…") });
/// ```
pub fn keep_provider(stored: &Map, inputs: &mut Map) {
    if let Some(code) = get(stored)
        && get(inputs).is_none()
    {
        set(inputs, code.clone());
    }
}
