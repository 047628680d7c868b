//! The warnings that the lifecycle gives, and their wording.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::model::{Pending, State};
use crate::error::Commas;
use crate::resource::Health;
use crate::value::PropertyPath;

/// A warning about one resource. Its `Display` text explains each variant. Sealed plans hold variants by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Notice {
    CreateUnfinished,
    ReplacementUnfinished,
    CreateRefused,
    UpdateUnfinished,
    DeleteUnfinished,
    Tainted,
    Incomplete,
    ReplacedRemains,
    Unverified,
    /// An import read `false` at these paths, which may also mean that they are not set.
    FalseOrUnset(Vec<PropertyPath>),
    /// An import read bytes that are not UTF-8 at these paths.
    InvalidUtf8(Vec<PropertyPath>),
    /// The provider rejected the inputs of an import, with this error.
    ImportNotPlanned(String),
    /// A Read failed with this error, but returned the resource.
    Unhealthy(String),
    AlreadyGone,
    NewHasOldId,
    NewDeletedWithOld,
    ReplacedGone,
    /// The Read that follows the delete of a replaced resource failed with this error.
    NewNotChecked(String),
    OldDeletedNewNotMade,
    /// A plan changes nothing, although these write-only inputs may have new values.
    OnlyWriteOnly(Vec<PropertyPath>),
    AutonamingUnsupported,
    /// A call failed with this error, but another error is about to be returned instead.
    AlsoFailed(String),
}

/// Returns a warning for each thing that earlier commands left unfinished.
pub(super) fn unfinished(state: &State) -> Vec<Notice> {
    let mut notices = Vec::new();
    match &state.pending {
        Some(Pending::Create { refused: true, .. }) => notices.push(Notice::CreateRefused),
        Some(Pending::Create { .. }) if state.existing().is_some() => notices.push(Notice::ReplacementUnfinished),
        Some(Pending::Create { .. }) => notices.push(Notice::CreateUnfinished),
        Some(Pending::Update { .. }) => notices.push(Notice::UpdateUnfinished),
        Some(Pending::Delete) => notices.push(Notice::DeleteUnfinished),
        None => {}
    }
    match state.health() {
        Some(Health::Tainted) => notices.push(Notice::Tainted),
        Some(Health::Incomplete) if state.pending.is_none() => notices.push(Notice::Incomplete),
        _ => {}
    }
    if !state.replaced.is_empty() {
        notices.push(Notice::ReplacedRemains);
    }
    notices
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Notice::CreateUnfinished => f.write_str(
                "a create did not finish, so its resource may exist. If it does, import it; if not, forget the \
                 pending create",
            ),
            Notice::ReplacementUnfinished => f.write_str(
                "a replacement did not finish, so a second resource may exist. If it does, import it; if not, \
                 forget the pending create",
            ),
            Notice::CreateRefused => f.write_str(
                "a create failed with an error that does not say whether anything was made. If its resource may exist, \
                 look for it and import it; another create, update or delete goes ahead as if it did not",
            ),
            Notice::UpdateUnfinished => f.write_str(
                "an update did not finish, so the resource may differ from this record. Run the same update again to \
                 finish it; one without its new inputs goes back to the stored ones",
            ),
            Notice::DeleteUnfinished => {
                f.write_str("a delete did not finish, so the resource may be gone; the next command refreshes it")
            }
            Notice::Tainted => f.write_str("its resource was only partly created, and is tainted; replace or delete it"),
            Notice::Incomplete => {
                f.write_str("its resource was only partly created or changed; the next update brings it to its inputs in place")
            }
            Notice::ReplacedRemains => {
                f.write_str("it still holds a resource that was replaced; the next update or delete tries again")
            }
            Notice::Unverified => f.write_str(
                "the inputs may not describe the resource exactly, so an update is refused until they are corrected or \
                 accepted",
            ),
            Notice::FalseOrUnset(paths) => f.write_str(&false_or_unset_warning(paths)),
            Notice::InvalidUtf8(paths) => {
                write!(f, "the provider returned bytes that are not text in {}, which an update would corrupt", Commas(paths))
            }
            Notice::ImportNotPlanned(error) => write!(f, "the inputs could not be compared with the resource: {error}"),
            Notice::Unhealthy(error) => write!(f, "the resource exists, but is not healthy: {error}"),
            Notice::AlreadyGone => f.write_str("the resource is gone, so no delete was sent for it"),
            Notice::NewHasOldId => {
                f.write_str("the new resource has the old one's id, so it has taken its place and nothing is deleted")
            }
            Notice::NewDeletedWithOld => f.write_str(
                "deleting the old resource removed the new one too, as they were the same; the next update makes it again",
            ),
            Notice::ReplacedGone => f.write_str("the old resource is gone or was overwritten, so no delete was sent for it"),
            Notice::NewNotChecked(error) => {
                write!(f, "the old resource is deleted, but whether the new one still exists could not be checked: {error}")
            }
            Notice::OldDeletedNewNotMade => {
                f.write_str("the old resource is deleted and the new one was not made; run the same update again to make it")
            }
            Notice::OnlyWriteOnly(paths) => f.write_str(&write_only_warning(paths)),
            Notice::AutonamingUnsupported => {
                f.write_str("its provider does not support autonaming, so it chooses the name itself, as it does under Pulumi")
            }
            Notice::AlsoFailed(error) => f.write_str(error),
        }
    }
}

fn false_or_unset_warning(paths: &[PropertyPath]) -> String {
    format!(
        "the provider reads false for {}, as it also does when the server has no value and so uses the default, true. \
         Give the value that you want",
        Commas(paths)
    )
}

fn write_only_warning(paths: &[PropertyPath]) -> String {
    format!(
        "nothing was sent, because only write-only inputs could differ ({}), and those are never compared. To send a \
         new value, also change the input that the provider has for that, often one ending in _version or _revision",
        Commas(paths)
    )
}
