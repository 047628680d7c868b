//! What an apply tells its caller: its progress, and its result.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::props;
use crate::state::Action;
use crate::value::Map;

/// Something that has happened during a plan or an apply. See [`Deployment::on_progress`](super::Deployment::on_progress).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// A resource has been planned.
    #[non_exhaustive]
    Planned {
        /// The resource.
        name: &'a str,
        /// What the plan does to it.
        action: Action,
        /// How many resources the plan covers.
        total: usize,
    },
    /// A change has begun. If a replacement's delete is a separate step, it is reported as an [`Action::Delete`].
    #[non_exhaustive]
    Started {
        /// The resource.
        name: &'a str,
        /// The change.
        action: Action,
    },
    /// A change that had begun has ended.
    #[non_exhaustive]
    Finished {
        /// The resource.
        name: &'a str,
        /// The change, as it was in [`Started`](Progress::Started).
        action: Action,
        /// How long it took.
        time: Duration,
        /// Why it failed, if it did.
        error: Option<&'a Error>,
    },
}

/// What an apply has done.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// Each resource of the plan, by name.
    pub resources: BTreeMap<String, ResourceReport>,
    /// The outputs. One that depends on something which failed or was skipped keeps its stored value, if it has one.
    pub outputs: Map,
    /// Every failure. Those of a resource, data or a provider are each an [`Error::Step`] that names it.
    pub errors: Vec<Error>,
    /// Whether a stop kept the apply from finishing.
    pub was_stopped: bool,
}

/// What an apply has done to one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResourceReport {
    /// The change. It is the planned one, or a lesser one if that was enough once the inputs were known.
    pub action: Action,
    /// How it ended.
    pub status: Status,
    /// Whether the plan imports it before that change.
    pub is_import: bool,
    /// Whether the plan renames it, or moves it to another type, before that change.
    pub is_move: bool,
}

/// How the change to one resource ended. It displays as its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// The resource is as it was declared.
    Done,
    /// The change failed, or was stopped part-way. The store has what is known of the resource.
    Failed,
    /// The change was not made, or only half of a replacement was, because something else failed or the run was stopped.
    Skipped,
}

impl Report {
    /// Whether everything that was planned has been done.
    pub fn is_success(&self) -> bool {
        self.errors.is_empty() && !self.was_stopped
    }

    /// Returns the report if it [is a success](Report::is_success).
    ///
    /// # Errors
    ///
    /// Returns the one failure, or [`Error::Several`]. If there was none but a stop, that is [`Error::Stopped`].
    pub fn into_result(self) -> Result<Report> {
        Error::from_all(self.errors.clone())?;
        if self.was_stopped { Err(Error::Stopped) } else { Ok(self) }
    }

    /// Returns what `provhost apply` prints: `resources`, with the `action` and `status` of each, and `outputs`.
    pub fn summary(&self) -> Map {
        let entry = |(name, ResourceReport { action, status, .. }): (&String, &ResourceReport)| {
            (name.clone(), props! { "action": action.to_string(), "status": status.to_string() }.into())
        };
        props! { "resources": self.resources.iter().map(entry).collect::<Map>(), "outputs": self.outputs.clone() }
    }
}

/// One line, such as `2 created, 1 updated, 1 failed`.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |test: &dyn Fn(&ResourceReport) -> bool| self.resources.values().filter(|each| test(each)).count();
        let done = |action| count(&|each| each.status == Status::Done && each.action == action);
        let is_unchanged = |each: &ResourceReport| {
            each.status == Status::Done && each.action == Action::None && !each.is_import && !each.is_move
        };
        let counts = [
            (count(&|each| each.status == Status::Done && each.is_import), "imported"),
            (count(&|each| each.status == Status::Done && each.is_move), "moved"),
            (done(Action::Create), "created"),
            (done(Action::Update), "updated"),
            (done(Action::Replace), "replaced"),
            (done(Action::Delete), "deleted"),
            (count(&is_unchanged), "unchanged"),
            (count(&|each| each.status == Status::Failed), "failed"),
            (count(&|each| each.status == Status::Skipped), "skipped"),
        ];
        f.write_str(&list_counts(&counts).unwrap_or_else(|| "no resources".into()))
    }
}

/// Lists the counts that are not zero, each with its words. Returns `None` if all are zero.
pub(super) fn list_counts(counts: &[(usize, &str)]) -> Option<String> {
    let parts: Vec<String> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, words)| format!("{count} {words}")).collect();
    if parts.is_empty() { None } else { Some(parts.join(", ")) }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Status::Done => "done",
            Status::Failed => "failed",
            Status::Skipped => "skipped",
        })
    }
}
