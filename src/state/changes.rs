//! Lists the values that a plan changes, or that have drifted.
//!
//! The values are *leaves*: a change deep inside a map or list is reported at its own path.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::props;
use crate::provider::{Change, Diff, restore_marks};
use crate::resource::Resource;
use crate::value::{Difference, Map, PropertyPath, Value, compare_maps, compare_values, dynamic_code, unmarked};

/// One value that changes. A secret counts as one value, whatever it contains.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PathChange {
    /// The value's path. An item that is removed from a list has its old index, and any other item its new one.
    pub path: PropertyPath,
    /// Whether the value is added, updated or deleted.
    pub change: Change,
    /// The value before, or null. If either value is secret, both are.
    pub old: Value,
    /// The value after, or null. It is unknown if only the apply can tell.
    pub new: Value,
    /// Whether this change forces a replacement.
    pub replace: bool,
}

impl From<Difference> for PathChange {
    fn from(Difference { path, old, new }: Difference) -> PathChange {
        let change = match (&old, &new) {
            (Value::Null, Value::Null) => Change::Update,
            (Value::Null, _) => Change::Add,
            (_, Value::Null) => Change::Delete,
            _ => Change::Update,
        };
        PathChange { path, change, old, new, replace: false }
    }
}

/// Converts to the form that the command line prints: `{path, change, old, new, replace}`.
impl From<PathChange> for Value {
    fn from(PathChange { path, change, old, new, replace }: PathChange) -> Value {
        let path = path.to_string();
        props! { "path": path, "change": change.as_str(), "old": old, "new": new, "replace": replace }.into()
    }
}

/// Returns the changes that were made to a resource outside provhost.
///
/// A change between null and an empty or zero value is not drift, since many providers turn one into the other at the
/// first Read. If such a difference does matter, the plan shows it.
pub(super) fn drift(before: &Map, after: &Map) -> Vec<PathChange> {
    let mut differences = compare_maps(before, after);
    differences.retain(|difference| !difference.is_null_versus_zero() && !difference.path.is_internal());
    differences.into_iter().map(PathChange::from).collect()
}

/// Whether two states are equal, apart from their secret marks and from what would not count as [`drift`].
pub(super) fn are_alike(first: &Map, second: &Map) -> bool {
    let plain = |state: &Map| -> Map { state.iter().map(|(key, value)| (key.clone(), unmarked(value))).collect() };
    drift(&plain(first), &plain(second)).is_empty()
}

/// Like [`drift`], for showing in a plan that has these new inputs.
///
/// If the resource has drifted to a value that is secret in the inputs, every value is hidden. Any of the others could
/// be derived from that secret, as a hash is.
pub(super) fn drift_for_plan(inputs: &Map, before: &Map, mut after: Map) -> Vec<PathChange> {
    let unmarked = drift(before, &after);
    restore_marks(inputs, &mut after);
    let has_secret_drift = drift(before, &after) != unmarked;
    if !has_secret_drift {
        return unmarked;
    }
    for value in after.values_mut() {
        value.mark_secret();
    }
    drift(before, &after)
}

/// Returns the changes between two whole states, or between two whole sets of inputs.
pub(super) fn between(old: &Map, new: &Map, diff: &Diff) -> Vec<PathChange> {
    into_changes(compare_maps(old, new), old, new, diff)
}

/// Like [`between`], for a replacement or a delete, where the new state is not derived from the old one.
///
/// A change from a zero value to null is left out. SDKv2 plans one wherever the old state had a zero that nobody set.
pub(super) fn between_unrelated(old: &Map, new: &Map, diff: &Diff) -> Vec<PathChange> {
    let mut changes = between(old, new, diff);
    changes.retain(|change| change.replace || !change.new.is_null() || !change.old.expose().is_zero());
    changes
}

/// Returns the changes under the paths that a Pulumi provider's diff names. Such a diff has no values, and often only
/// top-level keys.
pub(super) fn from_provider_diff(old: &Resource, news: &Map, diff: &Diff) -> Vec<PathChange> {
    // Each path, with whether the provider compared the new value with the old input instead of the old output.
    let named_paths: Vec<(&String, bool)> = match &diff.detailed {
        Some(detailed) if !detailed.is_empty() => {
            detailed.iter().map(|(path, detail)| (path, detail.against_inputs)).collect()
        }
        _ => diff.changed.iter().map(|path| (path, true)).collect(),
    };
    let mut differences = Vec::new();
    let mut seen = HashSet::new();
    for (text, against_inputs) in named_paths {
        let path = parse_diff_path(text, &[news, &old.inputs, &old.outputs]);
        if !seen.insert(path.clone()) {
            continue;
        }
        let new = path.get(news).unwrap_or_default();
        let input = path.get(&old.inputs).unwrap_or_default();
        let output = path.get(&old.outputs).unwrap_or_default();
        // The old value comes from the outputs only for a leaf. A map or list there may hold more than was ever given,
        // and the extra items would look as if they were about to be removed.
        let is_leaf = new.expose().children().next().is_none() && output.expose().children().next().is_none();
        let (preferred, fallback) = if is_leaf && !against_inputs { (output, input) } else { (input, output) };
        // If the preferred value shows no change, the provider probably means the other one.
        let old_value = if preferred.same_content(&new) { fallback } else { preferred };
        let count_before = differences.len();
        compare_values(path.clone(), &old_value, &new, &mut differences);
        if differences.len() == count_before {
            // The provider says that it changes, so it is listed even though the values look equal.
            differences.push(Difference::new(path, old_value, new));
        }
    }
    into_changes(differences, &old.inputs, news, diff)
}

/// Turns differences into changes, and marks those that force a replacement. Internal properties are left out, except
/// a dynamic provider's code.
fn into_changes(mut differences: Vec<Difference>, old: &Map, new: &Map, diff: &Diff) -> Vec<PathChange> {
    let replacing_paths: HashSet<PropertyPath> =
        diff.replaces.iter().map(|text| parse_diff_path(text, &[new, old])).collect();
    let forces_replacement =
        |path: &PropertyPath| (1..=path.steps().len()).any(|length| replacing_paths.contains(&path.prefix(length)));

    differences.retain(|difference| !difference.path.is_internal() || dynamic_code::is_path(&difference.path));

    let mut changes = Vec::new();
    // The path of each change, and those of the maps and lists around it.
    let mut shown = HashSet::new();
    for difference in differences {
        let path = &difference.path;
        shown.extend((1..=path.steps().len()).map(|length| path.prefix(length)));
        changes.push(PathChange { replace: forces_replacement(path), ..difference.into() });
    }
    // A path can force a replacement without a visible difference. A write-only value is null on both sides, for example.
    let mut unshown: Vec<&PropertyPath> = replacing_paths.difference(&shown).collect();
    unshown.sort();
    for path in unshown {
        let before = path.get(old).unwrap_or_default();
        let after = path.get(new).unwrap_or_default();
        changes.push(PathChange { replace: true, ..Difference::new(path.clone(), before, after).into() });
    }
    changes
}

/// Parses a path from a provider's diff, which may also be a top-level key with dots in it. The result stops at the
/// first secret, since even the keys inside one are secret.
fn parse_diff_path(text: &str, maps: &[&Map]) -> PropertyPath {
    if maps.iter().any(|map| map.contains_key(text)) {
        return PropertyPath::key(text);
    }
    let path = match text.parse::<PropertyPath>() {
        Ok(path) => path,
        Err(_) => {
            let first_key = text.split(['.', '[']).find(|part| !part.is_empty());
            PropertyPath::key(first_key.unwrap_or(text))
        }
    };
    let steps_to_secret = maps.iter().filter_map(|map| path.steps_to_secret(map)).min();
    path.prefix(steps_to_secret.unwrap_or(usize::MAX))
}
