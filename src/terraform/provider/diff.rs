//! Works out what a plan changes, and whether that needs a replacement.
//!
//! Every value here is [canonical](Schema::canonical).

use std::collections::BTreeMap;

use crate::provider::{Change, Changes, Diff, PropertyDiff};
use crate::rpc::pb::tfplugin6::AttributePath;
use crate::rpc::pb::tfplugin6::attribute_path::step::Selector;
use crate::schema::Schema;
use crate::terraform::wire::diagnostics::path_text;
use crate::value::Value;

/// Compares a prior state with a planned one.
///
/// `requires_replace` has the paths at which the provider says that a change would need a new resource. It may
/// include paths that do not change.
pub(super) fn diff(
    schema: &Schema,
    prior: &Value,
    config: &Value,
    planned: &Value,
    requires_replace: &[AttributePath],
) -> Diff {
    let mut replaces = Vec::new();
    for path in requires_replace {
        // A write-only value is null in both states, so only the provider can tell that it changed.
        if value_at(prior, path) != value_at(planned, path) || is_write_only(schema, path) {
            replaces.push(path_text(path));
        }
    }
    replaces.sort();
    replaces.dedup();

    let mut changed: Vec<&String> = schema.fields().map(|(name, _)| name).collect();
    changed.retain(|name| prior[name] != planned[name]);
    let changes = if changed.is_empty() && replaces.is_empty() { Changes::None } else { Changes::Some };
    // Some fields are unknown merely because the provider will compute them again. Leave those out, unless nothing else
    // changes.
    let is_only_recomputed = |name: &String| planned[name] == Value::Unknown && config[name].is_null();
    if !changed.iter().all(|name| is_only_recomputed(name)) {
        changed.retain(|name| !is_only_recomputed(name));
    }

    let mut detailed = BTreeMap::new();
    for name in changed {
        let change = match (&prior[name], &planned[name]) {
            (Value::Null, _) => Change::Add,
            (_, Value::Null) => Change::Delete,
            _ => Change::Update,
        };
        let is_in_this_field = |path: &String| path.split(['.', '[']).next() == Some(name);
        let replace = replaces.iter().any(is_in_this_field);
        detailed.insert(name.clone(), PropertyDiff { change, replace, against_inputs: false });
    }
    Diff {
        changes,
        changed: detailed.keys().cloned().collect(),
        // A Terraform provider does not generate a fresh name, so the old resource and the new one would collide.
        delete_before_replace: !replaces.is_empty(),
        replaces,
        stables: Vec::new(),
        detailed: Some(detailed),
    }
}

/// Returns whether a path leads to a write-only field, or through one.
fn is_write_only(mut schema: &Schema, path: &AttributePath) -> bool {
    for step in &path.steps {
        let Some(Selector::AttributeName(name)) = &step.selector else { continue };
        let Some(field) = schema.field(name) else { return false };
        if field.write_only {
            return true;
        }
        let Some(nested) = &field.nested else { return false };
        schema = &nested.schema;
    }
    false
}

/// Returns the value at a path. Whatever is inside an unknown is unknown, and whatever is missing is null.
fn value_at<'a>(mut value: &'a Value, path: &AttributePath) -> &'a Value {
    for step in &path.steps {
        value = match (value, &step.selector) {
            (Value::Map(_), Some(Selector::AttributeName(key) | Selector::ElementKeyString(key))) => &value[key],
            (Value::List(items), Some(Selector::ElementKeyInt(index))) => {
                usize::try_from(*index).ok().and_then(|index| items.get(index)).unwrap_or(&Value::Null)
            }
            _ => value,
        };
    }
    value
}
