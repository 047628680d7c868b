//! Finds which members of one set may match which members of another, without comparing each with each.
//!
//! A *pattern* is a member with *open* places, at which anything matches: the computed fields that a configuration
//! leaves null, or the unknowns of a plan. Patterns and members are grouped by a hash of all the rest. Whatever matches
//! is in one group, but not everything in a group matches, so the caller still compares them.
//!
//! A place that is open in one item of a list is open in all. Members that differ only there, or only in the order of a
//! list, share a group, and are compared each with each.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::value::{Places, Value};

/// Some patterns, and the only members that they may match. Both are indexes, in ascending order.
#[derive(Default)]
pub(super) struct Group {
    pub(super) patterns: Vec<usize>,
    pub(super) members: Vec<usize>,
}

/// Puts each pattern in exactly one group. A member may be in several. `open` has the open places of each pattern.
pub(super) fn group_candidates(patterns: &[Value], open: &[Places], members: &[Value]) -> Vec<Group> {
    let split = |pattern_indexes: &[usize], member_indexes: &[usize], open: &Places| {
        let mut groups: HashMap<u64, Group> = HashMap::new();
        for &index in pattern_indexes {
            groups.entry(hash_without(&patterns[index], open)).or_default().patterns.push(index);
        }
        for &index in member_indexes {
            if let Some(group) = groups.get_mut(&hash_without(&members[index], open)) {
                group.members.push(index);
            }
        }
        groups.into_values()
    };

    // The first split is by what no pattern leaves open, such as a required name. It is usually enough.
    let mut open_in_any = Places::default();
    for places in open {
        open_in_any.add_all(places);
    }
    let mut groups = Vec::new();
    for group in split(&Vec::from_iter(0..patterns.len()), &Vec::from_iter(0..members.len()), &open_in_any) {
        if group.members.len() <= 1 {
            groups.push(group);
            continue;
        }
        // Split again, by each pattern's own open places. Each combination of those takes a pass over the group.
        let mut patterns_by_open: HashMap<&Places, Vec<usize>> = HashMap::new();
        for index in group.patterns {
            patterns_by_open.entry(&open[index]).or_default().push(index);
        }
        for (places, pattern_indexes) in patterns_by_open {
            groups.extend(split(&pattern_indexes, &group.members, places));
        }
    }
    groups
}

/// Hashes a value without its open places.
///
/// A null entry counts as a missing one. Any list may be a set, so the order and the repeats of its items do not count.
fn hash_without(value: &Value, open: &Places) -> u64 {
    if open.is_whole {
        return 0;
    }
    let nowhere = Places::default();
    let mut hasher = DefaultHasher::new();
    match value {
        Value::Map(map) => {
            for (key, entry) in map {
                let open = open.entries.get(key).unwrap_or(&nowhere);
                if !open.is_whole && !entry.is_null() {
                    (key, hash_without(entry, open)).hash(&mut hasher);
                }
            }
        }
        Value::List(items) => {
            let open = open.items.as_deref().unwrap_or(&nowhere);
            BTreeSet::from_iter(items.iter().map(|item| hash_without(item, open))).hash(&mut hasher);
        }
        Value::String(text) => text.hash(&mut hasher),
        other => other.to_string().hash(&mut hasher),
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::props;

    #[test]
    fn members_that_share_every_single_value_still_get_a_group_each() {
        let member = |number: usize, id: Value, zone: Value| -> Value {
            let target = props! { "host": number / 30, "id": id };
            props! { "port": number % 30, "targets": [target], "zone": zone }.into()
        };
        let members = Vec::from_iter((0..900).map(|number| member(number, number.into(), "a".into())));
        // Every other pattern leaves its zone open too, and one leaves its port open.
        let zone = |number: usize| if number.is_multiple_of(2) { Value::Unknown } else { "a".into() };
        let mut patterns = Vec::from_iter((0..900).map(|number| member(number, Value::Unknown, zone(number))));
        patterns
            .push(props! { "port": Value::Unknown, "targets": [props! { "host": 0, "id": 7 }], "zone": "a" }.into());
        let open = Vec::from_iter(patterns.iter().map(Places::of_unknowns));

        let groups = group_candidates(&patterns, &open, &members);
        assert_eq!(groups.len(), 901);
        for Group { patterns, members } in groups {
            assert_eq!(members, if patterns == [900] { vec![7] } else { patterns });
        }
    }
}
