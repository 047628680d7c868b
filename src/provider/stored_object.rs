//! A resource as Terraform's state file holds it, on its way to the provider that wrote it.

use std::fmt;

use crate::value::{Map, PathStep, PropertyPath, Value};

/// One object of a `terraform.tfstate`, which has not been upgraded to its provider's current schema.
#[derive(Clone, PartialEq)]
pub(crate) struct StoredObject {
    pub(crate) schema_version: i64,
    /// The state, with no secret marked. A value whose schema is dynamic is still `{"type": …, "value": …}`.
    pub(crate) attributes: Map,
    /// The provider's own private bytes.
    pub(crate) private: Vec<u8>,
    /// Its identity, with the version of that identity's schema.
    pub(crate) identity: Option<(i64, Value)>,
    /// The paths that Terraform marked as sensitive.
    pub(crate) sensitive: Vec<PropertyPath>,
}

impl StoredObject {
    /// Returns the sensitive values as a list of secrets, so that they can be masked before any is sent.
    pub(crate) fn secrets(&self) -> Value {
        let attributes = Value::from(self.attributes.clone());
        let values = self.sensitive.iter().filter_map(|path| stored_value_at(&attributes, path.steps()));
        Value::List(values.filter(|value| !value.is_null()).cloned().map(Value::secret).collect())
    }

    /// Marks the sensitive paths in the state that the provider has upgraded these attributes to.
    pub(crate) fn mark_sensitive(&self, state: &mut Map) {
        for path in &self.sensitive {
            if let [PathStep::Key(name), rest @ ..] = path.steps()
                && let Some(value) = state.get_mut(name)
            {
                mark_at(value, rest);
            }
        }
    }
}

/// Follows a path, looking through the wrapper of each dynamic value. The names of types in it are no secrets.
fn stored_value_at<'a>(value: &'a Value, steps: &[PathStep]) -> Option<&'a Value> {
    let is_wrapper = value.as_map().is_some_and(|map| map.keys().map(String::as_str).eq(["type", "value"]));
    if is_wrapper && let Some(found) = stored_value_at(&value["value"], steps) {
        return Some(found);
    }
    match steps {
        [] => Some(value),
        [PathStep::Key(key), rest @ ..] => stored_value_at(value.as_map()?.get(key)?, rest),
        [PathStep::Index(index), rest @ ..] => stored_value_at(value.as_list()?.get(*index)?, rest),
    }
}

/// Marks the value at a path. If an upgrade has changed the shape so that the path leads nowhere, the last value on
/// the way is marked as a whole.
fn mark_at(value: &mut Value, steps: &[PathStep]) {
    let child = match (&mut *value, steps.first()) {
        (Value::Null | Value::Secret(_), _) => return,
        (Value::Map(map), Some(PathStep::Key(key))) => map.get_mut(key),
        (Value::List(items), Some(PathStep::Index(index))) => items.get_mut(*index),
        _ => None,
    };
    match child {
        Some(child) => mark_at(child, &steps[1..]),
        None => value.mark_secret(),
    }
}

/// Leaves out the attributes, since their secrets are not marked.
impl fmt::Debug for StoredObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredObject").field("schema_version", &self.schema_version).finish_non_exhaustive()
    }
}
