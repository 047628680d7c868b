//! Decides which action a change needs, and whether it may go ahead. Nothing here makes a call or touches a file.

use serde::{Deserialize, Serialize};

use super::model::{Pending, ProviderSetup, State};
use crate::error::{Error, ReplaceReason, Result};
use crate::provider::{Changes, Conventions, Diff};
use crate::resource::{Health, Urn};
use crate::value::PropertyPath;

/// What the caller wants to happen to a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Goal {
    /// Make it match the inputs.
    Match,
    /// Replace it with a new one that matches the inputs.
    Replace,
    /// Delete it.
    Delete,
}

/// When a plan starts by reading the real resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refresh {
    /// Always, so that drift is found.
    #[default]
    Always,
    /// Only if a change is pending or the resource is incomplete. Otherwise the stored state is trusted.
    WhenInDoubt,
}

/// The action that reaches a [`Goal`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Decision {
    /// The resource stays as it is, and only the new inputs are stored.
    Keep,
    Create,
    Update,
    Replace(ReplaceReason, Order),
    /// If the resource is gone, no call is made, and only its state is removed.
    Delete,
}

/// Whether a replacement starts with its create or its delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Order {
    CreateFirst,
    DeleteFirst,
}

/// Whether the new resource of a requested replacement would get the old one's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NewName {
    /// Its checked inputs equal those of the old resource, so the two would collide.
    Same,
    /// The provider has generated another name, or was not asked.
    MayDiffer,
}

/// Why a plan must not be applied. Each variant stands for the [`Error`] of the same name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Refusal {
    Protected,
    UnverifiedInputs(Vec<PropertyPath>),
    MissingWriteOnly(Vec<PropertyPath>),
}

impl Refusal {
    pub(super) fn into_error(self, urn: Urn) -> Error {
        match self {
            Refusal::Protected => Error::Protected { urn },
            Refusal::UnverifiedInputs(paths) => Error::UnverifiedInputs { urn, paths },
            Refusal::MissingWriteOnly(paths) => Error::MissingWriteOnly { urn, paths, source: None },
        }
    }
}

/// Fails while a create is pending, since going on would erase the only evidence of what it may have created.
pub(super) fn require_no_pending_create(state: &State) -> Result<()> {
    match state.pending {
        Some(Pending::Create { refused: false, .. }) => Err(Error::Pending { urn: state.urn.clone() }),
        _ => Ok(()),
    }
}

/// Fails if `looked_with` may lead to another place than the one where the resource was created.
///
/// Call this when a refresh finds nothing. A resource that was looked for in the wrong place must not count as gone.
pub(super) fn require_same_place(state: &State, looked_with: &ProviderSetup) -> Result<()> {
    let keys = state.setup.changed_place(looked_with);
    if keys.is_empty() { Ok(()) } else { Err(Error::Unreachable { urn: state.urn.clone(), keys }) }
}

/// Whether a plan has to read the real resource first.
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

/// Returns the decision if the refreshed state settles it, whatever the inputs are. Otherwise a diff is needed.
///
/// `relocating_keys` are the changed keys of the provider's configuration that lead to another place.
pub(super) fn decide_by_state(state: &State, goal: Goal, relocating_keys: &[String]) -> Option<Decision> {
    if goal == Goal::Delete {
        return Some(Decision::Delete);
    }
    match state.health() {
        None => Some(Decision::Create),
        // Delete first, because the replacement is likely to want the same name.
        Some(Health::Tainted) => Some(Decision::Replace(ReplaceReason::Tainted, order(state, Order::DeleteFirst))),
        Some(_) if !relocating_keys.is_empty() => {
            let reason = ReplaceReason::ConfigChanged(relocating_keys.to_vec());
            Some(Decision::Replace(reason, order(state, Order::CreateFirst)))
        }
        Some(_) => None,
    }
}

/// Returns the decision for a resource that exists and has been compared with the inputs.
pub(super) fn decide_by_diff(state: &State, goal: Goal, diff: &Diff, new_name: NewName) -> Decision {
    if diff.needs_replacement() {
        let preferred = if diff.delete_before_replace { Order::DeleteFirst } else { Order::CreateFirst };
        Decision::Replace(ReplaceReason::Changed(diff.replaces.clone()), order(state, preferred))
    } else if goal == Goal::Replace {
        let preferred = if new_name == NewName::Same { Order::DeleteFirst } else { Order::CreateFirst };
        Decision::Replace(ReplaceReason::Requested, order(state, preferred))
    } else if diff.changes == Changes::Some || state.health() == Some(Health::Incomplete) {
        Decision::Update
    } else {
        Decision::Keep
    }
}

/// Returns the order of a replacement: the one that the resource's options ask for, or else the `preferred` one.
fn order(state: &State, preferred: Order) -> Order {
    if state.options.create_before_destroy {
        Order::CreateFirst
    } else if state.options.deletes_first() {
        Order::DeleteFirst
    } else if state.options.retain_on_delete {
        // Forgetting the old resource frees no name, and would lose it if the create then failed.
        Order::CreateFirst
    } else {
        preferred
    }
}

/// Returns the reason why a decision must not be applied, if there is one. Such a plan can still be shown.
///
/// `unverified` is `Some` if the plan would send inputs that an import only guessed, and has their paths.
/// `missing_write_only` has the write-only inputs that were given before and are not now.
pub(super) fn refusal(
    state: &State,
    decision: &Decision,
    unverified: Option<Vec<PropertyPath>>,
    missing_write_only: &[PropertyPath],
) -> Option<Refusal> {
    let destroys = matches!(decision, Decision::Replace(..) | Decision::Delete) && state.existing().is_some();
    if destroys && state.options.protect {
        return Some(Refusal::Protected);
    }
    if matches!(decision, Decision::Keep | Decision::Delete) {
        return None;
    }
    if let Some(paths) = unverified {
        return Some(Refusal::UnverifiedInputs(paths));
    }
    if !missing_write_only.is_empty() {
        return Some(Refusal::MissingWriteOnly(missing_write_only.to_vec()));
    }
    None
}
