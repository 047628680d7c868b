//! A plan as a value.

use std::fmt;
use std::sync::Arc;

use super::changes::{self, PathChange};
use super::machine::Desired;
use super::model::State;
use super::notice::Notice;
use super::rules::{Decision, Order};
use crate::error::{Error, ReplaceReason, Result};
use crate::host::ProviderHandle;
use crate::provider::{Conventions, CreateRequest, Diff, PlanToken, UpdateRequest, restore_marks};
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::value::{Map, Value};

/// What it would take to bring one resource to some inputs, or to delete it. Nothing has been changed yet.
///
/// It comes from [`ProviderHandle::plan`] or [`Record::plan`](crate::record::Record::plan), and goes to the `apply`
/// beside those, which does just this or refuses. `Display` and `Debug` show no secret.
///
/// ```
/// use provhost::{Action, Config, Host, props};
///
/// # let folder = tempfile::tempdir().unwrap();
/// let host = Host::builder().working_dir(folder.path()).build()?;
/// let run = host.begin()?;
/// let fs = host.provider(&run, "fs", Config::default())?;
/// let note = fs.create(&run, "fs:index:File", props! { "path": "note", "content": "one" })?;
///
/// let plan = fs.plan(&run, "fs:index:File", Some(&note), props! { "path": "note", "content": "two" })?;
/// assert_eq!(plan.action(), Action::Update);
/// assert_eq!(plan.to_string(), "~ update fs:index:File \"resource\"\n  ~ content: \"one\" -> \"two\"");
///
/// let note = fs.apply(&run, plan)?.expect("only a delete leaves no resource");
/// assert_eq!(note.outputs["content"], "two".into());
/// # Ok::<(), provhost::Error>(())
/// ```
#[must_use = "a plan does nothing until it is applied"]
pub struct Plan {
    /// What it was made from.
    pub(super) stored: Arc<State>,
    /// Whether that is in a file, so that only a record may apply it.
    pub(super) is_for_record: bool,
    /// The stored state after the refresh.
    pub(super) start: State,
    pub(super) decision: Decision,
    pub(super) desired: Desired,
    pub(super) requests: Requests,
    pub(super) conventions: Conventions,
    pub(super) diff: Diff,
    /// The resource as it will be, if its provider says.
    pub(super) after: Option<Resource>,
    pub(super) drift: Vec<PathChange>,
    pub(super) objection: Option<Error>,
    /// What to say when it is applied.
    pub(super) notices: Vec<Notice>,
}

/// What goes into the calls that carry out a plan.
#[derive(Default)]
pub(super) struct Requests {
    /// The checked inputs, with the write-only ones.
    pub(super) inputs: Map,
    /// For the create or update.
    pub(super) change: PlanToken,
    pub(super) delete: PlanToken,
}

/// What a [`Plan`] does to its resource. It displays as its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Nothing: it matches the inputs, or was to be deleted and is gone.
    None,
    /// Makes it, for the first time or because it is gone.
    Create,
    /// Changes it in place.
    Update,
    /// Deletes it and makes another.
    Replace,
    /// Deletes it.
    Delete,
}

impl Plan {
    /// The resource's type and name.
    pub fn urn(&self) -> &Urn {
        &self.start.urn
    }

    /// What it does to the resource.
    pub fn action(&self) -> Action {
        match self.decision {
            Decision::Keep => Action::None,
            Decision::Create => Action::Create,
            Decision::Update => Action::Update,
            Decision::Replace(..) => Action::Replace,
            Decision::Delete if self.start.existing().is_some() => Action::Delete,
            Decision::Delete => Action::None,
        }
    }

    /// Whether applying it changes anything, be it only by deleting what is [left](Plan::leftovers) of a replacement.
    pub fn has_changes(&self) -> bool {
        self.action() != Action::None || !self.start.replaced.is_empty()
    }

    /// Each leaf that it changes, with its old and new value.
    ///
    /// A Terraform provider plans a whole state, so its leaves include outputs. A Pulumi provider's are inputs.
    pub fn changes(&self) -> Vec<PathChange> {
        let empty = Map::new();
        let inputs = &self.desired.checked_inputs;
        match (&self.decision, self.start.existing(), &self.after) {
            (Decision::Keep, ..) | (Decision::Delete, None, _) => Vec::new(),
            (Decision::Delete, Some(old), _) => changes::afresh(&old.outputs, &empty, &Diff::default()),
            (Decision::Replace(..), Some(old), Some(after)) => {
                changes::afresh(&old.outputs, &after.outputs, &self.diff)
            }
            (_, old, Some(after)) => {
                changes::between(old.map_or(&empty, |old| &old.outputs), &after.outputs, &self.diff)
            }
            (Decision::Update, Some(old), None) => changes::reported(old, inputs, &self.diff),
            (_, old, None) => changes::between(old.map_or(&empty, |old| &old.inputs), inputs, &self.diff),
        }
    }

    /// Each output that the refresh found to differ from the stored state.
    pub fn drift(&self) -> &[PathChange] {
        &self.drift
    }

    /// Whether the resource was found gone, by this plan's refresh or an earlier one.
    pub fn is_gone(&self) -> bool {
        self.start.gone
    }

    /// Why it replaces the resource, if it does.
    pub fn replace_reason(&self) -> Option<&ReplaceReason> {
        if let Decision::Replace(reason, _) = &self.decision { Some(reason) } else { None }
    }

    /// Whether it is a replacement that deletes the old resource before it makes the new one.
    pub fn deletes_first(&self) -> bool {
        matches!(self.decision, Decision::Replace(_, Order::DeleteFirst))
    }

    /// The resources that earlier replacements failed to delete, and that it deletes as well.
    pub fn leftovers(&self) -> impl Iterator<Item = &Resource> {
        self.start.replaced.iter().map(|replaced| &replaced.resource)
    }

    /// Its outline in the form of a provider's diff. A replacement that no property forces shows as a change of `id`.
    pub fn diff(&self) -> Diff {
        let mut diff = self.diff.clone();
        if self.action() == Action::Replace && diff.replaces.is_empty() {
            diff.replaces.push("id".into());
        }
        diff.delete_before_replace = self.deletes_first();
        diff
    }

    /// As `provhost diff` prints it: the fields of [`Diff::summary`], and `action`, `paths` and `drift`.
    pub fn summary(&self) -> Map {
        let mut summary = self.diff().summary();
        summary.set("action", self.action().to_string());
        summary.set("paths", self.changes());
        summary.set("drift", self.drift.clone());
        summary
    }

    /// Fails as `apply` would before it changes anything: with [`Error::Protected`], [`Error::UnverifiedInputs`] or
    /// [`Error::MissingWriteOnly`], or if an input is unknown.
    pub fn require_applicable(&self) -> Result<()> {
        if let Some(objection) = &self.objection {
            return Err(objection.clone());
        }
        match self.requests.inputs.iter().find(|(_, value)| value.contains_unknown()) {
            Some((key, _)) => Err(Error::Invalid(format!("\"{key}\" holds an unknown, which only a preview can take"))),
            None => Ok(()),
        }
    }

    /// Fails with [`Error::NeedsReplacement`] if it replaces the resource.
    pub fn require_no_replacement(&self) -> Result<()> {
        match self.replace_reason() {
            Some(reason) => Err(Error::NeedsReplacement { urn: self.urn().clone(), reason: reason.clone() }),
            None => Ok(()),
        }
    }

    /// The resource as it would be afterwards, as far as can be known. A Pulumi provider has to be asked for that,
    /// and the plan then hides what its answer shows to be secret.
    pub(super) fn preview(&mut self, provider: &ProviderHandle, run: &Run) -> Result<Resource> {
        let inputs = self.requests.inputs.clone();
        let mut preview = match (&self.decision, self.start.existing(), &self.after) {
            (Decision::Delete, ..) => return Err(Error::Invalid("a delete leaves no resource to preview".into())),
            (_, _, Some(after)) => after.clone(),
            (Decision::Keep, Some(old), None) => old.clone().with_inputs(self.desired.checked_inputs.clone()),
            (Decision::Update, Some(old), None) => {
                let mut request = UpdateRequest::new(old.clone(), inputs).into_preview();
                request.ignore_changes = self.start.options.ignored_paths();
                provider.protocol(run).update(&request)?
            }
            _ => provider.protocol(run).create(&CreateRequest::new(self.urn(), inputs).into_preview())?,
        };
        restore_marks(&self.desired.checked_inputs, &mut preview.outputs);
        self.start.options.mark(&mut preview);
        restore_marks(&preview.outputs, &mut self.desired.checked_inputs);
        Ok(preview)
    }

    /// The id of the resource that it starts from.
    pub(super) fn id(&self) -> Option<Value> {
        self.start.resource.as_ref().map(Resource::id_value)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Action::None => "none",
            Action::Create => "create",
            Action::Update => "update",
            Action::Replace => "replace",
            Action::Delete => "delete",
        })
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("urn", self.urn())
            .field("action", &self.action())
            .field("changes", &self.changes())
            .field("drift", &self.drift)
            .finish_non_exhaustive()
    }
}
