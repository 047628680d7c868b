//! A [`Plan`]: the change that was decided on, with everything that is needed to show it and apply it.

use std::fmt;
use std::sync::Arc;

use super::changes::{self, PathChange};
use super::machine::DesiredState;
use super::model::State;
use super::notice::Notice;
use super::rules::{Decision, Order, Refusal};
use crate::error::{Error, ReplaceReason, Result};
use crate::host::ProviderHandle;
use crate::provider::{Conventions, CreateRequest, Diff, PlanToken, UpdateRequest, restore_marks};
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::value::{Map, PropertyPath, Value};

/// A planned change to one resource. Making a plan changes nothing.
///
/// Get one from [`ProviderHandle::plan`] or [`Record::plan`](crate::record::Record::plan), and pass it to the same
/// type's `apply`, which either does exactly what the plan shows or refuses. `Display` and `Debug` show no secret.
/// To apply it later or in another process, [seal](crate::Host::seal) it.
///
/// ```
/// use provhost::{Action, Config, Host, props};
///
/// # let directory = tempfile::tempdir().unwrap();
/// let host = Host::builder().working_dir(directory.path()).build()?;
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
    /// The stored state that the plan was made from.
    pub(super) stored: Arc<State>,
    /// Whether a record made the plan. If so, only a record may apply it.
    pub(super) is_for_record: bool,
    /// Whether the plan was deserialized. If so, it may have been applied already, and it has no write-only inputs.
    pub(super) is_restored: bool,
    /// Whether its provider's configuration holds an ephemeral value, so that it must not be serialized.
    pub(super) has_ephemeral_config: bool,
    /// The inputs of a restored plan, once it has been given the write-only ones again.
    pub(super) resupplied_inputs: Option<Map>,
    /// The state that the apply starts from: the stored one, updated by the refresh.
    pub(super) start: State,
    pub(super) decision: Decision,
    pub(super) desired: DesiredState,
    pub(super) requests: Requests,
    pub(super) conventions: Conventions,
    pub(super) diff: Diff,
    /// The resource as it will be after the change. Only a Terraform provider reports this.
    pub(super) after: Option<Resource>,
    pub(super) drift: Vec<PathChange>,
    /// The reason why the plan must not be applied, if there is one.
    pub(super) refusal: Option<Refusal>,
    /// Warnings to give when the plan is applied.
    pub(super) notices: Vec<Notice>,
}

/// The arguments for the provider calls that apply a plan.
#[derive(Default)]
pub(super) struct Requests {
    /// The checked inputs, including the write-only ones.
    pub(super) inputs: Map,
    /// The provider's plan for the create or update.
    pub(super) change: PlanToken,
    /// The provider's plan for the delete.
    pub(super) delete: PlanToken,
}

/// What a [`Plan`] does to its resource. It displays as its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Nothing. The resource already matches the inputs, or was to be deleted and is already gone.
    None,
    /// Creates the resource, for the first time or because it is gone.
    Create,
    /// Changes the resource in place.
    Update,
    /// Deletes the resource and creates another, in either order.
    Replace,
    /// Deletes the resource.
    Delete,
}

impl Plan {
    /// The paths of the write-only inputs that it was given.
    pub(crate) fn write_only(&self) -> &[PropertyPath] {
        &self.desired.write_only
    }

    /// Returns the resource's type and name.
    pub fn urn(&self) -> &Urn {
        &self.start.urn
    }

    /// Returns what the plan does to the resource.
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

    /// Whether applying the plan changes anything, even if it only deletes the [leftovers](Plan::leftovers) of an
    /// earlier replacement.
    pub fn has_changes(&self) -> bool {
        self.action() != Action::None || !self.start.replaced.is_empty()
    }

    /// Returns each value that the plan changes, with its old and new contents.
    ///
    /// A Terraform provider plans the whole state, so its changes include outputs. A Pulumi provider's changes are to
    /// inputs.
    pub fn changes(&self) -> Vec<PathChange> {
        let empty = Map::new();
        let inputs = &self.desired.checked_inputs;
        match (&self.decision, self.start.existing(), &self.after) {
            (Decision::Keep, ..) | (Decision::Delete, None, _) => Vec::new(),
            (Decision::Delete, Some(old), _) => changes::between_unrelated(&old.outputs, &empty, &Diff::default()),
            (Decision::Replace(..), Some(old), Some(after)) => {
                changes::between_unrelated(&old.outputs, &after.outputs, &self.diff)
            }
            (_, Some(old), Some(after)) => changes::between(&old.outputs, &after.outputs, &self.diff),
            (_, None, Some(after)) => changes::between(&empty, &after.outputs, &self.diff),
            // A Pulumi provider does not report the state after the change, so the inputs are compared instead.
            (Decision::Update, Some(old), None) => changes::from_provider_diff(old, inputs, &self.diff),
            (_, Some(old), None) => changes::between(&old.inputs, inputs, &self.diff),
            (_, None, None) => changes::between(&empty, inputs, &self.diff),
        }
    }

    /// Returns each output that the refresh found to differ from the stored state.
    pub fn drift(&self) -> &[PathChange] {
        &self.drift
    }

    /// Whether the resource was found to be gone, by this plan's refresh or an earlier one.
    pub fn is_gone(&self) -> bool {
        self.start.gone
    }

    /// Returns why the plan replaces the resource, or `None` if it does not.
    pub fn replace_reason(&self) -> Option<&ReplaceReason> {
        if let Decision::Replace(reason, _) = &self.decision { Some(reason) } else { None }
    }

    /// Whether the plan is a replacement that deletes the old resource before it creates the new one.
    pub fn deletes_first(&self) -> bool {
        matches!(self.decision, Decision::Replace(_, Order::DeleteFirst))
    }

    /// Returns the resources that earlier replacements failed to delete. The plan deletes them too.
    pub fn leftovers(&self) -> impl Iterator<Item = &Resource> {
        self.start.replaced.iter().map(|replaced| &replaced.resource)
    }

    /// Returns the plan in the form of a provider's [`Diff`]. A replacement that no property forces shows as a change
    /// of `id`.
    pub fn diff(&self) -> Diff {
        let mut diff = self.diff.clone();
        if self.action() == Action::Replace && diff.replaces.is_empty() {
            diff.replaces.push("id".into());
        }
        diff.delete_before_replace = self.deletes_first();
        diff
    }

    /// Returns what `provhost diff` prints: the fields of [`Diff::summary`], plus `action`, `paths` and `drift`.
    pub fn summary(&self) -> Map {
        let mut summary = self.diff().summary();
        summary.set("action", self.action().to_string());
        summary.set("paths", self.changes());
        summary.set("drift", self.drift.clone());
        summary
    }

    /// Checks that nothing in the plan itself forbids applying it. `apply` does this too, before it changes anything.
    ///
    /// # Errors
    ///
    /// - [`Error::Protected`] if the plan deletes or replaces a protected resource.
    /// - [`Error::UnverifiedInputs`] if it would send inputs that an import only guessed.
    /// - [`Error::MissingWriteOnly`] if a write-only input that was given before is missing, or has yet to be
    ///   [given again](Plan::set_write_only).
    /// - [`Error::Invalid`] if an input is unknown.
    pub fn require_applicable(&self) -> Result<()> {
        self.require_allowed()?;
        if !self.missing_write_only().is_empty() {
            return Err(Refusal::MissingWriteOnly(self.missing_write_only().to_vec()).into_error(self.urn().clone()));
        }
        match self.requests.inputs.iter().find(|(_, value)| value.contains_unknown()) {
            Some((key, _)) => Err(Error::Invalid(format!("\"{key}\" holds an unknown, which only a preview can take"))),
            None => Ok(()),
        }
    }

    /// Fails if the plan would be refused even once all of its inputs are known.
    pub(crate) fn require_allowed(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), |refusal| Err(refusal.into_error(self.urn().clone())))
    }

    pub(crate) fn conventions(&self) -> Conventions {
        self.conventions
    }

    /// Makes a replacement show as deleting first. The caller has to do that delete, and then plan the create anew.
    pub(crate) fn delete_first(&mut self) {
        if let Decision::Replace(_, order) = &mut self.decision {
            *order = Order::DeleteFirst;
        }
    }

    /// Whether applying it would make no call, and would store what is stored already.
    pub(crate) fn leaves_record_as_it_is(&self) -> bool {
        let (stored, desired) = (&*self.stored, &self.desired);
        let is_same_resource =
            |resource: &Resource| resource.inputs == desired.checked_inputs && resource.unverified.is_none();
        !self.has_changes()
            && self.start == *stored
            && stored.resource.as_ref().is_some_and(is_same_resource)
            && (&desired.setup, &desired.inputs, &desired.write_only)
                == (&stored.setup, &stored.inputs, &stored.write_only)
    }

    /// Checks that the plan does not replace the resource.
    ///
    /// # Errors
    ///
    /// Returns [`Error::NeedsReplacement`] if it does.
    pub fn require_no_replacement(&self) -> Result<()> {
        match self.replace_reason() {
            Some(reason) => Err(Error::NeedsReplacement { urn: self.urn().clone(), reason: reason.clone() }),
            None => Ok(()),
        }
    }

    /// Returns the resource as it would be after the plan, as far as that can be known.
    ///
    /// A Pulumi provider has to be asked for a preview. If that shows an input to be secret, the plan hides it from
    /// then on.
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
        self.start.options.mark_secret_outputs(&mut preview);
        restore_marks(&preview.outputs, &mut self.desired.checked_inputs);
        Ok(preview)
    }

    /// Returns the id of the resource that the plan starts from.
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
