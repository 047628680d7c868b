//! Decides what a change needs, and whether it may go ahead. Nothing here makes a call or touches a file.

use super::model::{Pending, ProviderSetup, State};
use crate::error::{Error, ReplaceReason, Result};
use crate::provider::{Changes, Conventions, Diff};
use crate::resource::Health;
use crate::value::PropertyPath;

/// What the caller wants of a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Goal {
    /// That it matches some inputs.
    Match,
    /// That a new one, which matches them, takes its place.
    Replace,
    /// That it no longer exists.
    Delete,
}

/// Whether a plan starts from a Read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refresh {
    /// It does, so that drift is found.
    #[default]
    Always,
    /// Only while a change is pending or incomplete. Otherwise the stored state is trusted.
    WhenInDoubt,
}

/// What it takes to reach a goal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Decision {
    /// Only the new inputs are stored.
    Keep,
    Create,
    Update,
    Replace(ReplaceReason, Order),
    /// If the resource is gone, only its state is dropped.
    Delete,
}

/// The order of a replacement's two halves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    CreateFirst,
    DeleteFirst,
}

/// Refuses to plan anything while a create is pending, since going on would erase the only evidence of what it made.
pub(super) fn require_no_pending_create(state: &State) -> Result<()> {
    match state.pending {
        Some(Pending::Create { refused: false, .. }) => Err(Error::Pending { urn: state.urn.clone() }),
        _ => Ok(()),
    }
}

/// Refuses to take a resource for gone that was looked for in another place than where it was made.
pub(super) fn require_same_place(state: &State, looked_with: &ProviderSetup) -> Result<()> {
    let keys = state.setup.changed_place(looked_with);
    if keys.is_empty() { Ok(()) } else { Err(Error::Unreachable { urn: state.urn.clone(), keys }) }
}

pub(super) fn needs_refresh(state: &State, goal: Goal, refresh: Refresh, conventions: Conventions) -> bool {
    let Some(health) = state.health() else { return false };
    if goal == Goal::Delete && state.options.retain_on_delete {
        return false;
    }
    if state.pending.is_some() {
        return true;
    }
    match (goal, refresh) {
        (Goal::Delete, Refresh::Always) => {
            conventions.refreshes_before_delete() || state.options.deleted_with.is_some()
        }
        (Goal::Delete, Refresh::WhenInDoubt) => false,
        (_, Refresh::Always) => true,
        (_, Refresh::WhenInDoubt) => health == Health::Incomplete,
    }
}

/// The decision, if the refreshed state settles it whatever the inputs are. `moved` has the keys of the provider's
/// configuration whose change leaves the resource behind.
pub(super) fn decide_by_state(state: &State, goal: Goal, moved: &[String]) -> Option<Decision> {
    match state.health() {
        _ if goal == Goal::Delete => Some(Decision::Delete),
        None => Some(Decision::Create),
        // Its replacement is likely to want the same name.
        Some(Health::Tainted) => Some(Decision::Replace(ReplaceReason::Tainted, Order::DeleteFirst)),
        Some(_) if !moved.is_empty() => Some(replacement(state, ReplaceReason::ConfigChanged(moved.to_vec()), false)),
        Some(_) => None,
    }
}

/// The decision for a resource that exists and has been compared with the inputs. `name_is_fixed` is whether a new
/// resource would have the same checked inputs, and so no fresh name.
pub(super) fn decide_by_diff(state: &State, goal: Goal, diff: &Diff, name_is_fixed: bool) -> Decision {
    if diff.needs_replacement() {
        replacement(state, ReplaceReason::Changed(diff.replaces.clone()), diff.delete_before_replace)
    } else if goal == Goal::Replace {
        replacement(state, ReplaceReason::Requested, name_is_fixed)
    } else if diff.changes == Changes::Some || state.health() == Some(Health::Incomplete) {
        Decision::Update
    } else {
        Decision::Keep
    }
}

fn replacement(state: &State, reason: ReplaceReason, would_collide: bool) -> Decision {
    let deletes_first = would_collide || state.options.deletes_first();
    Decision::Replace(reason, if deletes_first { Order::DeleteFirst } else { Order::CreateFirst })
}

/// Why a decision must not be carried out, if there is a reason. It can still be shown.
///
/// `doubts` has the paths at which it would send a guess of an import's, if it would. `missing` has the write-only
/// inputs that were not given again.
pub(super) fn objection(
    state: &State,
    decision: &Decision,
    doubts: Option<Vec<PropertyPath>>,
    missing: &[PropertyPath],
) -> Option<Error> {
    let urn = state.urn.clone();
    let destroys = matches!(decision, Decision::Replace(..) | Decision::Delete) && state.existing().is_some();
    if destroys && state.options.protect {
        return Some(Error::Protected { urn });
    }
    if matches!(decision, Decision::Keep | Decision::Delete) {
        return None;
    }
    if let Some(paths) = doubts {
        return Some(Error::UnverifiedInputs { urn, paths });
    }
    if !missing.is_empty() {
        return Some(Error::MissingWriteOnly { urn, paths: missing.to_vec(), source: None });
    }
    None
}
