//! Finds the resources that a delete may take with it, so that an apply can check that they still exist.
//!
//! That happens in two ways. Many providers create over a resource that has the same real name, so the later delete of
//! the old resource removes the new one. And deleting a container, such as a namespace, deletes what is in it.

use std::collections::HashMap;

use super::order::{Entry, Timing};

/// Returns the indexes of the declared resources that a delete of another resource puts at risk.
pub(super) fn at_risk(entries: &[Entry<'_>], timings: &[Timing]) -> Vec<usize> {
    // For each type, the number of resources whose delete may come after the create of another.
    let mut late_deletes: HashMap<&str, usize> = HashMap::new();
    for (entry, timing) in entries.iter().zip(timings) {
        let deleted_type = match (timing, entry.removed_type) {
            (Timing::Never, _) | (Timing::Early, Some(_)) => None,
            (_, removed_type) => removed_type.or(entry.created_type),
        };
        if let Some(deleted_type) = deleted_type {
            *late_deletes.entry(deleted_type).or_default() += 1;
        }
    }

    let mut at_risk = Vec::new();
    for (entry, timing) in entries.iter().zip(timings) {
        let Some(index) = entry.up else { continue };
        let is_at_risk = match entry.created_type {
            // A new resource is at risk from a late delete of its type, other than that of its own old resource.
            Some(created_type) => {
                let own_deletes = usize::from(*timing != Timing::Never && entry.removed_type.is_none());
                late_deletes.get(created_type).is_some_and(|count| *count > own_deletes)
            }
            // Any other is at risk if one of its old dependencies is deleted, since that may be its container.
            None => entry.old_dependencies.iter().any(|dependency| timings[*dependency] != Timing::Never),
        };
        if is_at_risk {
            at_risk.push(index);
        }
    }
    at_risk
}
