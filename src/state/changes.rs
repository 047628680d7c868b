//! The leaves that a plan changes, or that have drifted.

use std::collections::HashSet;

use crate::props;
use crate::provider::{Change, Diff, restore_marks};
use crate::resource::Resource;
use crate::value::{Difference, Map, PropertyPath, Value, compare_maps, compare_values, dynamic_code};

/// One leaf that changes. A secret is one leaf, whatever it holds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PathChange {
    /// Where it is. An item that leaves a list has its old index, and any other its new one.
    pub path: PropertyPath,
    /// What happens to it.
    pub change: Change,
    /// Its value before, or null. If either value is secret, both are.
    pub old: Value,
    /// Its value after, or null. It is unknown if only the apply can tell.
    pub new: Value,
    /// Whether this change needs a new resource.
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

/// As the command line prints it: `{path, change, old, new, replace}`.
impl From<PathChange> for Value {
    fn from(PathChange { path, change, old, new, replace }: PathChange) -> Value {
        let path = path.to_string();
        props! { "path": path, "change": change.as_str(), "old": old, "new": new, "replace": replace }.into()
    }
}

/// How a resource has changed behind our back.
///
/// Between null and an empty or zero value there is no drift, since many providers turn one into the other at the first
/// Read. If such a difference does matter, the plan shows it.
pub(super) fn drift(before: &Map, after: &Map) -> Vec<PathChange> {
    let mut differences = compare_maps(before, after);
    differences.retain(|difference| !difference.is_null_versus_zero() && !difference.path.is_internal());
    differences.into_iter().map(PathChange::from).collect()
}

/// The same, to be shown beside new inputs. If the resource has drifted to one of their secrets, no value is shown,
/// since any other may have been derived from that, as a hash is.
pub(super) fn drift_beside(inputs: &Map, before: &Map, mut after: Map) -> Vec<PathChange> {
    let plain = drift(before, &after);
    restore_marks(inputs, &mut after);
    if drift(before, &after) == plain {
        return plain;
    }
    after.values_mut().for_each(Value::mark_secret);
    drift(before, &after)
}

/// The leaves at which two whole states, or two whole sets of inputs, differ.
pub(super) fn between(old: &Map, new: &Map, diff: &Diff) -> Vec<PathChange> {
    finish(compare_maps(old, new), old, new, diff)
}

/// The same for a state that owes nothing to the old one. SDKv2 plans null in it wherever the old one had a zero that
/// nobody set, which is not worth showing.
pub(super) fn afresh(old: &Map, new: &Map, diff: &Diff) -> Vec<PathChange> {
    let mut changes = between(old, new, diff);
    changes.retain(|change| change.replace || !change.new.is_null() || !change.old.expose().is_zero());
    changes
}

/// The leaves under the paths that a Pulumi provider's diff names. It gives no values, and often only top-level keys.
pub(super) fn reported(old: &Resource, news: &Map, diff: &Diff) -> Vec<PathChange> {
    let named: Vec<(&String, bool)> = match &diff.detailed {
        Some(detailed) if !detailed.is_empty() => {
            detailed.iter().map(|(path, each)| (path, each.against_inputs)).collect()
        }
        _ => diff.changed.iter().map(|path| (path, true)).collect(),
    };
    let mut differences = Vec::new();
    let mut seen = HashSet::new();
    for (text, against_inputs) in named {
        let path = locate(text, &[news, &old.inputs, &old.outputs]);
        if !seen.insert(path.clone()) {
            continue;
        }
        let new = path.get(news).unwrap_or_default();
        let [input, output] = [&old.inputs, &old.outputs].map(|map| path.get(map).unwrap_or_default());
        // Outputs may hold more than was ever given, which would look as if it were about to be removed.
        let is_leaf = new.expose().children().next().is_none() && output.expose().children().next().is_none();
        let [likely, other] = if is_leaf && !against_inputs { [output, input] } else { [input, output] };
        let old = if likely.same_content(&new) { other } else { likely };
        let count = differences.len();
        compare_values(path.clone(), &old, &new, &mut differences);
        if differences.len() == count {
            differences.push(Difference::new(path, old, new));
        }
    }
    finish(differences, &old.inputs, news, diff)
}

/// Leaves out the noise, and marks what forces a replacement.
fn finish(mut differences: Vec<Difference>, old: &Map, new: &Map, diff: &Diff) -> Vec<PathChange> {
    let forcing: HashSet<PropertyPath> = diff.replaces.iter().map(|text| locate(text, &[new, old])).collect();
    let forces = |path: &PropertyPath| (1..=path.steps().len()).any(|length| forcing.contains(&path.prefix(length)));

    differences.retain(|difference| !difference.path.is_internal() || dynamic_code::is_path(&difference.path));

    let mut changes = Vec::new();
    let mut shown = HashSet::new();
    for difference in differences {
        let path = &difference.path;
        shown.extend((1..=path.steps().len()).map(|length| path.prefix(length)));
        changes.push(PathChange { replace: forces(path), ..difference.into() });
    }
    // A write-only value forces a replacement while it is null on both sides, for example.
    let mut unshown: Vec<&PropertyPath> = forcing.difference(&shown).collect();
    unshown.sort();
    for path in unshown {
        let [before, after] = [old, new].map(|map| path.get(map).unwrap_or_default());
        changes.push(PathChange { replace: true, ..Difference::new(path.clone(), before, after).into() });
    }
    changes
}

/// The path that a provider means by `text`, which may be a top-level key with dots in it. It ends at the first secret,
/// since even the keys inside one are secret.
fn locate(text: &str, maps: &[&Map]) -> PropertyPath {
    if maps.iter().any(|map| map.contains_key(text)) {
        return PropertyPath::key(text);
    }
    let path = match text.parse::<PropertyPath>() {
        Ok(path) => path,
        Err(_) => PropertyPath::key(text.split(['.', '[']).find(|part| !part.is_empty()).unwrap_or(text)),
    };
    let length = maps.iter().filter_map(|map| path.steps_to_secret(map)).min();
    path.prefix(length.unwrap_or(usize::MAX))
}
