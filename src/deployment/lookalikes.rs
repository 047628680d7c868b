//! Finds two names in a plan that stand for one real resource, as after a rename without `moved_from`.

use std::collections::HashMap;

use super::plan::PlannedResource;
use super::setup::in_step;
use crate::error::Error;
use crate::state::record::{Record, State};
use crate::state::{Action, Plan};
use crate::value::{Map, Value};

/// Returns an error for each import of a real resource that the deployment also has under another name. Deleting either
/// name would destroy the resource of both.
///
/// Each item of `resources` is a planned resource, and its record if the plan holds no change or removal for it.
pub(super) fn duplicate_imports(resources: &[(PlannedResource<'_>, Option<Record<'_>>)]) -> Vec<Error> {
    // For each id, the resources that have it, with their states.
    let mut holders: HashMap<&str, Vec<(&PlannedResource<'_>, &State)>> = HashMap::new();
    for (planned, unplanned) in resources {
        let changed = planned.change.as_ref().map(|change| &change.record);
        let removed = planned.removal.as_ref().map(|removal| &removal.0);
        if let Some(state) = changed.or(removed).or(unplanned.as_ref()).map(Record::state)
            && let Some(resource) = &state.resource
        {
            holders.entry(&resource.id).or_default().push((planned, state));
        }
    }

    let mut errors = Vec::new();
    for (planned, _) in resources.iter().filter(|(planned, _)| planned.is_import()) {
        let Some(state) = planned.change.as_ref().map(|change| change.record.state()) else { continue };
        let Some(resource) = &state.resource else { continue };
        let is_rival = |(other, other_state): &&(&PlannedResource<'_>, &State)| {
            other.name != planned.name && state.has_same_resource(other_state)
        };
        if let Some((other, _)) = holders[resource.id.as_str()].iter().find(is_rival) {
            let name = &other.name;
            let reason = if other.is_import() {
                format!("it imports the same resource as {name}")
            } else {
                format!("it imports the resource that the state has as {name}. To rename that, use moved_from: {name}")
            };
            errors.push(in_step(&planned.name, Error::Invalid(reason)));
        }
    }
    errors
}

/// Marks each new resource that has the type and the inputs of one that the plan deletes for good.
pub(super) fn mark_likely_renames(resources: &mut [PlannedResource<'_>]) {
    // The text of the inputs hides their secrets, so it only narrows the search.
    let key = |plan: &Plan, inputs: &Map| {
        (plan.urn().type_token().to_owned(), Value::from(inputs.clone()).json().to_string())
    };
    let mut removed = HashMap::new();
    for planned in resources.iter().filter(|planned| planned.action == Action::Delete) {
        if let Some((record, plan)) = planned.removal.as_deref() {
            removed.insert(key(plan, record.inputs()), (planned.name.clone(), record.inputs().clone()));
        }
    }
    if removed.is_empty() {
        return;
    }
    for planned in resources.iter_mut().filter(|planned| planned.action == Action::Create) {
        if let Some(change) = &planned.change
            && let Some(plan) = &change.plan
            && let Some((name, inputs)) = removed.get(&key(plan, &change.inputs))
            && *inputs == change.inputs
        {
            planned.likely_old_name = Some(name.clone());
        }
    }
}
