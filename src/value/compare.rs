//! Finds the innermost places, or leaves, at which two values differ.
//!
//! A secret is one leaf, whatever it holds, so that a difference reveals neither its keys nor its shape. Values that
//! differ only in being marked secret count as equal, and so do a missing key and null.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use super::{Map, PathStep, PropertyPath, Value};

/// One place at which two values differ. If either side is secret, both are.
#[derive(Debug, PartialEq)]
pub(crate) struct Difference {
    pub(crate) path: PropertyPath,
    pub(crate) old: Value,
    pub(crate) new: Value,
}

impl Difference {
    pub(crate) fn new(path: PropertyPath, mut old: Value, mut new: Value) -> Difference {
        if old.contains_secret() || new.contains_secret() {
            for side in [&mut old, &mut new] {
                if !matches!(side, Value::Null | Value::Unknown) {
                    side.mark_secret();
                }
            }
        }
        Difference { path, old, new }
    }

    /// Whether one side is null and the other is an empty or zero value. Many providers do not tell those apart.
    pub(crate) fn is_null_versus_zero(&self) -> bool {
        let old = self.old.expose();
        let new = self.new.expose();
        (old.is_null() && new.is_zero()) || (new.is_null() && old.is_zero())
    }
}

/// Returns the leaves at which two maps differ, in the order of their keys.
pub(crate) fn compare_maps(old: &Map, new: &Map) -> Vec<Difference> {
    let mut differences = Vec::new();
    compare_entries(&PropertyPath::default(), old, new, &mut differences);
    differences
}

/// Adds the leaves at which two values differ to `differences`. `path` is the path of both values.
pub(crate) fn compare_values(path: PropertyPath, old: &Value, new: &Value, differences: &mut Vec<Difference>) {
    if old == new {
        return;
    }
    match (old, new) {
        (Value::Map(old), Value::Map(new)) => compare_entries(&path, old, new, differences),
        (Value::Null, Value::Map(new)) if has_values(new) => compare_entries(&path, &Map::new(), new, differences),
        (Value::Map(old), Value::Null) if has_values(old) => compare_entries(&path, old, &Map::new(), differences),
        (Value::List(old), Value::List(new)) => compare_items(&path, old, new, differences),
        (Value::Null, Value::List(new)) if !new.is_empty() => compare_items(&path, &[], new, differences),
        (Value::List(old), Value::Null) if !old.is_empty() => compare_items(&path, old, &[], differences),
        _ if old.same_content(new) => {}
        _ => differences.push(Difference::new(path, old.clone(), new.clone())),
    }
}

fn has_values(map: &Map) -> bool {
    map.values().any(|value| !value.is_null())
}

fn compare_entries(path: &PropertyPath, old: &Map, new: &Map, differences: &mut Vec<Difference>) {
    let keys: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    for key in keys {
        if old[key] != new[key] {
            compare_values(path.join(PathStep::Key(key.clone())), &old[key], &new[key], differences);
        }
    }
}

/// Compares two lists. A removed item is reported at its old index, and any other at its new one.
fn compare_items(path: &PropertyPath, old: &[Value], new: &[Value], differences: &mut Vec<Difference>) {
    let json_texts = |items: &[Value]| -> Vec<String> {
        items.iter().map(|item| item.json().show_secrets(true).to_string()).collect()
    };
    let item_path = |index: usize| path.join(PathStep::Index(index));
    for pairing in align(&json_texts(old), &json_texts(new)) {
        match pairing {
            Pairing::Changed { from, to } => compare_values(item_path(to), &old[from], &new[to], differences),
            Pairing::Removed { from } => compare_values(item_path(from), &old[from], &Value::Null, differences),
            Pairing::Added { to } => compare_values(item_path(to), &Value::Null, &new[to], differences),
        }
    }
}

/// What happened to one item of a sequence. `from` is its old index, and `to` its new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pairing {
    Changed { from: usize, to: usize },
    Removed { from: usize },
    Added { to: usize },
}

/// Returns the changes, removals and additions that turn `old` into `new`, in linear time.
///
/// An insertion does not make every later item look changed. That matters for Terraform's sets, which are held in
/// sorted order. If items are reordered, the result may not be the shortest possible.
pub(crate) fn align<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<Pairing> {
    // For each item: how many more copies of it remain in the old sequence than in the new.
    let mut surplus: HashMap<&T, isize> = HashMap::new();
    for item in old {
        *surplus.entry(item).or_default() += 1;
    }
    for item in new {
        *surplus.entry(item).or_default() -= 1;
    }

    let mut pairings = Vec::new();
    let mut from = 0;
    let mut to = 0;
    while from < old.len() || to < new.len() {
        let pairing = match (old.get(from), new.get(to)) {
            (Some(before), Some(after)) if before == after => {
                from += 1;
                to += 1;
                continue;
            }
            // An old item that the new sequence has too few of was removed. A new item that the old one has too few of
            // was added. If both or neither is so, the one item changed into the other.
            (Some(before), Some(after)) => {
                let was_removed = surplus[before] > 0;
                let was_added = surplus[after] < 0;
                match (was_removed, was_added) {
                    (true, false) => Pairing::Removed { from },
                    (false, true) => Pairing::Added { to },
                    _ => Pairing::Changed { from, to },
                }
            }
            (Some(_), None) => Pairing::Removed { from },
            (None, _) => Pairing::Added { to },
        };
        if !matches!(pairing, Pairing::Added { .. }) {
            *surplus.entry(&old[from]).or_default() -= 1;
            from += 1;
        }
        if !matches!(pairing, Pairing::Removed { .. }) {
            *surplus.entry(&new[to]).or_default() += 1;
            to += 1;
        }
        pairings.push(pairing);
    }
    pairings
}

impl Value {
    /// Whether two values are equal when their secret marks are ignored.
    pub(crate) fn same_content(&self, other: &Value) -> bool {
        match (self.expose(), other.expose()) {
            (Value::Map(own), Value::Map(other)) => {
                own.keys().eq(other.keys()) && own.values().zip(other.values()).all(|(a, b)| a.same_content(b))
            }
            (Value::List(own), Value::List(other)) => {
                own.len() == other.len() && own.iter().zip(other).all(|(a, b)| a.same_content(b))
            }
            (own, other) => own == other,
        }
    }

    /// Whether this is what Go calls a zero value: false, 0, or an empty string, list or map.
    pub(crate) fn is_zero(&self) -> bool {
        match self {
            Value::Bool(flag) => !flag,
            Value::Number(number) => number.as_i64() == Some(0),
            Value::String(text) => text.is_empty(),
            Value::List(items) => items.is_empty(),
            Value::Map(map) => map.is_empty(),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differences(old: &str, new: &str) -> Vec<String> {
        let map = |json| Map::try_from(Value::from_json(json).unwrap().with_secret_marks()).unwrap();
        let differences = compare_maps(&map(old), &map(new));
        differences.iter().map(|each| format!("{}: {} -> {}", each.path, each.old, each.new)).collect()
    }

    #[test]
    fn only_the_leaves_that_differ_are_found() {
        let cases: [(&str, &str, &[&str]); 9] = [
            (r#"{"a":{"b":1,"c":2},"n":null}"#, r#"{"a":{"b":1,"c":3}}"#, &["a.c: 2 -> 3"]),
            ("{}", r#"{"a":[{"b.c":1}],"e":{}}"#, &[r#"a[0]["b.c"]: null -> 1"#, "e: null -> {}"]),
            (r#"{"a":[2,3,4]}"#, r#"{"a":[1,2,3]}"#, &["a[0]: null -> 1", "a[2]: 4 -> null"]),
            (r#"{"a":[1,2]}"#, r#"{"a":[2,1]}"#, &["a[0]: 1 -> 2", "a[1]: 2 -> 1"]),
            (r#"{"a":[0,0,0]}"#, r#"{"a":[0,1,0]}"#, &["a[1]: 0 -> 1"]),
            (r#"{"a":[{"p":1},{"p":2}]}"#, r#"{"a":[{"p":1},{"p":5}]}"#, &["a[1].p: 2 -> 5"]),
            (r#"{"a":{"k":1}}"#, r#"{"a":{"fn::secret":{"k":1}}}"#, &[]),
            (r#"{"a":{"k":1}}"#, r#"{"a":{"fn::secret":{"k":2}}}"#, &["a: [secret] -> [secret]"]),
            (r#"{"a":[{"fn::secret":1}]}"#, r#"{"a":"1"}"#, &["a: [secret] -> [secret]"]),
        ];
        for (old, new, expected) in cases {
            assert_eq!(differences(old, new), expected, "{old} and {new}");
        }
    }

    #[test]
    fn an_alignment_turns_the_old_sequence_into_the_new() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut sequence = || -> Vec<u8> { (0..random.usize(0..7)).map(|_| random.u8(0..4)).collect() };
            let old = sequence();
            let new = sequence();
            let mut old_rest: Vec<_> = old.iter().map(Some).collect();
            let mut new_rest: Vec<_> = new.iter().map(Some).collect();
            for pairing in align(&old, &new) {
                if let Pairing::Changed { from, .. } | Pairing::Removed { from } = pairing {
                    old_rest[from] = None;
                }
                if let Pairing::Changed { to, .. } | Pairing::Added { to } = pairing {
                    new_rest[to] = None;
                }
            }
            assert!(old_rest.iter().flatten().eq(new_rest.iter().flatten()), "{old:?} and {new:?}");
        }
    }
}
