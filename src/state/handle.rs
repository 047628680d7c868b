//! The resource methods of [`ProviderHandle`]. They run the lifecycle for a caller who keeps the [`Resource`] itself.

use std::sync::Arc;

use super::import::{self, Import};
use super::model::{Pending, ProviderSetup, State};
use super::notice::Notice;
use super::plan::{Action, Plan};
use super::planner::{self, PlanParams};
use super::rules::{self, Goal, Refresh};
use super::steps::When;
use super::{Options, Owner, apply, ephemeral, refresh, restored};
use crate::error::{Error, Result};
use crate::event::{Event, Severity};
use crate::host::ProviderHandle;
use crate::provider::Diff;
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::value::Map;

impl ProviderHandle {
    /// Returns a handle to the same provider whose plans do not read the real resource first, and so do not see drift.
    /// A resource whose last change is [incomplete](crate::Health::Incomplete) is still refreshed.
    #[must_use]
    pub fn without_refresh(&self) -> ProviderHandle {
        let mut handle = self.clone();
        handle.refreshes = false;
        handle
    }

    /// Refreshes a resource, and plans the change that brings it to these inputs. Nothing is changed. Blocks until the
    /// provider has answered.
    ///
    /// `inputs` are all of the new inputs, not only the changed ones. If `resource` is `None` or is gone, the plan is a
    /// create. `urn` can be just a type token; an existing resource keeps its own URN.
    ///
    /// # Errors
    ///
    /// - [`Error::Invalid`] if `resource` is not of the type that `urn` names.
    /// - [`Error::Failed`] if the provider rejects the inputs or any call that the change needs. That is
    ///   [`Error::MissingWriteOnly`] instead if a write-only input that was given before is missing.
    /// - The error of any call that does not complete, such as [`Error::Stopped`] or [`Error::Timeout`].
    pub fn plan(&self, run: &Run, urn: impl Into<Urn>, resource: Option<&Resource>, inputs: Map) -> Result<Plan> {
        let urn = urn.into();
        match resource {
            Some(resource) if !resource.urn.has_type_of(&urn) => Err(Error::Invalid(format!(
                "the resource is a {}, not a {}",
                resource.urn.type_token(),
                urn.type_token()
            ))),
            Some(resource) => self.plan_existing(run, resource, Goal::Match, inputs),
            None => self.plan_create_with(run, &urn, inputs, &Options::default()),
        }
    }

    /// Like [`plan`](Self::plan), but plans to replace the resource even if the inputs do not require it.
    ///
    /// # Errors
    ///
    /// Fails as [`plan`](Self::plan) does.
    pub fn plan_replace(&self, run: &Run, resource: &Resource, inputs: Map) -> Result<Plan> {
        self.plan_existing(run, resource, Goal::Replace, inputs)
    }

    /// Plans to delete a resource. A Terraform provider is first asked whether it still exists. Blocks until the
    /// provider has answered.
    ///
    /// # Errors
    ///
    /// Fails if the refresh fails, or if the provider rejects the delete.
    pub fn plan_delete(&self, run: &Run, resource: &Resource) -> Result<Plan> {
        self.plan_existing(run, resource, Goal::Delete, Map::new())
    }

    /// Like [`plan`](Self::plan), for the resource in a record's state and with that record's options. It shows what
    /// this provider would do in place of the recorded one, and the record is neither locked nor written.
    ///
    /// The plan is only for looking at. To change the resource, use [`Record::plan`](crate::record::Record::plan).
    ///
    /// # Errors
    ///
    /// Fails as [`plan`](Self::plan) does, and with [`Error::Pending`] if the record has an interrupted create. It is an
    /// [`Error::Invalid`] if this provider's configuration was read from a record that left out an ephemeral value.
    pub fn plan_for_record(&self, run: &Run, state: &State, inputs: Map) -> Result<Plan> {
        rules::require_no_pending_create(state)?;
        ephemeral::require_no_placeholder(&self.given_config().values)?;
        let state = State { setup: self.setup(run)?, ..state.clone() };
        Ok(Plan { is_for_record: true, ..self.plan_from_state(run, state, Goal::Match, inputs)? })
    }

    /// Applies a plan, and returns the resource to keep instead of the old one, or `None` after a delete. Blocks until
    /// the change has finished.
    ///
    /// # Errors
    ///
    /// Nothing has been changed after these:
    ///
    /// - [`Error::Invalid`] if a record made the plan, or if it was deserialized and so needs
    ///   [`apply_to`](Self::apply_to).
    /// - [`Error::StalePlan`] if the plan was made with another version or configuration of the provider, or if an
    ///   asset has changed since.
    /// - The errors of [`Plan::require_applicable`].
    ///
    /// If a provider call fails, check [`Error::partial`] and [`Error::is_uncertain`], since the resource may have
    /// changed. A replacement that stopped half-way is [`Error::PartlyReplaced`].
    pub fn apply(&self, run: &Run, plan: Plan) -> Result<Option<Resource>> {
        if plan.is_restored && !plan.is_for_record {
            return Err(Error::Invalid(
                "a plan that was stored may have been applied already; use apply_to, which checks that".into(),
            ));
        }
        let stored = plan.stored.clone();
        self.apply_to(run, stored.resource.as_ref(), plan)
    }

    /// Like [`apply`](Self::apply), but refuses unless the plan was made from `resource`. That is the resource as you
    /// have it stored now, or `None` if you have none. Use this for a plan that was [sealed](crate::Host::seal).
    ///
    /// # Errors
    ///
    /// Returns [`Error::StalePlan`] if the resource has changed since the plan was made. Otherwise it fails as
    /// [`apply`](Self::apply) does.
    pub fn apply_to(&self, run: &Run, resource: Option<&Resource>, mut plan: Plan) -> Result<Option<Resource>> {
        if plan.is_for_record {
            return Err(Error::Invalid("a record's plan has to be applied by that record".into()));
        }
        if plan.stored.resource.as_ref() != resource {
            return Err(Error::StalePlan { urn: plan.urn().clone(), reason: "its resource has changed" });
        }
        let planned_with = &plan.desired.setup;
        let setup = self.setup(run)?;
        if planned_with.version != setup.version || !planned_with.changed_place(&setup).is_empty() {
            let reason = "it was made with another provider or configuration";
            return Err(Error::StalePlan { urn: plan.urn().clone(), reason });
        }
        let mut owner = self.owner(plan.urn());
        restored::plan_with_write_only(&mut owner, run, &mut plan)?;
        apply::require_same_assets(&mut owner, run, &plan)?;
        self.apply_now(run, plan)
    }

    /// Checks the inputs and creates a resource. `urn` can be just a type token. Blocks until the resource is created.
    ///
    /// # Errors
    ///
    /// Fails as [`plan`](Self::plan) and [`apply`](Self::apply) do. Check [`Error::partial`], since the resource may
    /// exist despite the error.
    pub fn create(&self, run: &Run, urn: impl Into<Urn>, inputs: Map) -> Result<Resource> {
        self.apply_without_replacing(run, self.plan(run, urn, None, inputs)?)
    }

    /// Returns what [`create`](Self::create) would, as far as that can be known. Creates nothing. Blocks until the
    /// provider has answered.
    ///
    /// # Errors
    ///
    /// Fails as [`plan`](Self::plan) does, or if the provider rejects the preview.
    pub fn preview_create(&self, run: &Run, urn: impl Into<Urn>, inputs: Map) -> Result<Resource> {
        self.plan(run, urn, None, inputs)?.preview(self, run)
    }

    /// Plans a change to these inputs, and returns [`Plan::diff`]. Its verdict is never
    /// [unknown](crate::provider::Changes::Unknown). Blocks until the provider has answered.
    ///
    /// # Errors
    ///
    /// Fails as [`plan`](Self::plan) does.
    pub fn diff(&self, run: &Run, resource: &Resource, inputs: Map) -> Result<Diff> {
        Ok(self.plan(run, &resource.urn, Some(resource), inputs)?.diff())
    }

    /// Plans and applies in one step: corrects drift, makes the changes, or creates the resource again if it is gone.
    /// Blocks until the change has finished.
    ///
    /// # Errors
    ///
    /// Returns [`Error::NeedsReplacement`] if the change needs a replacement; use [`plan`](Self::plan) and
    /// [`apply`](Self::apply) for that. Otherwise it fails as those two do.
    pub fn update(&self, run: &Run, resource: &Resource, inputs: Map) -> Result<Resource> {
        self.apply_without_replacing(run, self.plan(run, &resource.urn, Some(resource), inputs)?)
    }

    /// Returns what [`update`](Self::update) would, as far as that can be known. Changes nothing. Blocks until the
    /// provider has answered.
    ///
    /// # Errors
    ///
    /// Returns [`Error::NeedsReplacement`] if the change needs a replacement. It also fails as [`plan`](Self::plan)
    /// does, or if the provider rejects the preview.
    pub fn preview_update(&self, run: &Run, resource: &Resource, inputs: Map) -> Result<Resource> {
        let mut plan = self.plan(run, &resource.urn, Some(resource), inputs)?;
        plan.require_no_replacement()?;
        plan.preview(self, run)
    }

    /// Returns the resource as it is now, or `None` if it is gone. Blocks until the provider has answered.
    ///
    /// # Errors
    ///
    /// Fails if the provider's Read fails or the run is stopped. A resource that exists but is unhealthy is only a
    /// warning.
    pub fn read(&self, run: &Run, resource: &Resource) -> Result<Option<Resource>> {
        refresh::read(&self.owner(&resource.urn), self, run, resource)
    }

    /// Returns the existing resource that has this id, or `None` if there is none. Blocks until the provider has
    /// answered.
    ///
    /// Its inputs are inferred from what the provider reads, and an update with them is then planned. If that would
    /// change the resource, it is marked [unverified](Resource::unverified), and any update that would still make those
    /// changes is refused.
    ///
    /// # Errors
    ///
    /// Fails if the provider cannot import this type or id, or if a call does not complete. If the provider only
    /// rejects the inferred inputs, that is a warning, and the resource is unverified.
    pub fn import(&self, run: &Run, urn: impl Into<Urn>, id: &str) -> Result<Option<Resource>> {
        let urn = urn.into();
        let imported = import::import(&mut self.owner(&urn), run, &urn, Import::new(id), &Options::default())?;
        Ok(imported.map(|imported| imported.resource))
    }

    /// Deletes a resource, and blocks until that has finished. No delete is sent if a Terraform provider finds that it
    /// is already gone.
    ///
    /// # Errors
    ///
    /// Fails as [`plan_delete`](Self::plan_delete) and [`apply`](Self::apply) do.
    pub fn delete(&self, run: &Run, resource: &Resource) -> Result<()> {
        self.apply_now(run, self.plan_delete(run, resource)?).map(drop)
    }

    /// Plans to create a resource that has these options.
    pub(super) fn plan_create_with(&self, run: &Run, urn: &Urn, inputs: Map, options: &Options) -> Result<Plan> {
        self.plan_from_state(run, State::empty(urn.clone(), self.setup(run)?, options.clone()), Goal::Match, inputs)
    }

    /// Plans a change to a resource that the caller keeps.
    fn plan_existing(&self, run: &Run, resource: &Resource, goal: Goal, inputs: Map) -> Result<Plan> {
        let mut state = State::empty(resource.urn.clone(), self.setup(run)?, Options::default());
        state.resource = Some(resource.clone());
        state.set_inputs(resource.inputs.clone(), resource.write_only.clone());
        self.plan_from_state(run, state, goal, inputs)
    }

    fn plan_from_state(&self, run: &Run, state: State, goal: Goal, inputs: Map) -> Result<Plan> {
        let params = PlanParams {
            goal,
            inputs,
            setup: state.setup.clone(),
            options: state.options.clone(),
            refresh: if self.refreshes { Refresh::Always } else { Refresh::WhenInDoubt },
            accepts_inputs: false,
        };
        planner::plan(&mut self.owner(&state.urn), run, Arc::new(state), params)
    }

    fn apply_without_replacing(&self, run: &Run, plan: Plan) -> Result<Resource> {
        plan.require_no_replacement()?;
        Ok(self.apply_now(run, plan)?.expect("only a delete leaves no resource"))
    }

    /// Applies a plan without checking whether it is stale.
    fn apply_now(&self, run: &Run, plan: Plan) -> Result<Option<Resource>> {
        let is_replacement = plan.action() == Action::Replace;
        let old = if is_replacement { plan.start.resource.clone() } else { None };
        let mut owner = self.owner(plan.urn());
        match apply::apply(&mut owner, run, plan) {
            (state, Ok(())) => Ok(state.and_then(|state| state.resource)),
            (Some(state), Err(error)) if is_replacement => Err(failed_replacement(old, state, error)),
            (_, Err(error)) => Err(error),
        }
    }

    /// Returns this provider's spec, version and configuration, in the form that a state holds them.
    fn setup(&self, run: &Run) -> Result<ProviderSetup> {
        self.start(run)?;
        let mut spec = self.spec().clone();
        spec.working_dir = Some(self.working_dir().into());
        Ok(ProviderSetup { spec, version: self.info().version.clone(), config: self.checked_config().into() })
    }

    fn owner(&self, urn: &Urn) -> HandleOwner<'_> {
        HandleOwner { provider: self, urn: urn.clone() }
    }
}

/// Returns the error for a failed replacement, which lists every resource that still exists.
fn failed_replacement(old: Option<Resource>, mut state: State, error: Error) -> Error {
    let is_old = |resource: &Resource| old.as_ref().is_some_and(|old| old == resource);
    let was_deleting = matches!(state.pending, Some(Pending::Delete));
    let still_has_old = state.existing().is_some_and(is_old);
    if state.replaced.is_empty() && (was_deleting || still_has_old) {
        // The first half failed, so this is an ordinary failed create or delete.
        return error;
    }
    let new = state.existing().cloned().map(Box::new);
    let old = state.replaced.pop().map(|replaced| Box::new(replaced.resource));
    Error::PartlyReplaced { urn: state.urn, old, new, source: error.into() }
}

/// The [`Owner`] behind a provider handle. It has one provider, no storage and no provisioners.
struct HandleOwner<'a> {
    provider: &'a ProviderHandle,
    urn: Urn,
}

impl Owner for HandleOwner<'_> {
    fn provider(&mut self, run: &Run) -> Result<ProviderHandle> {
        self.provider.start(run)?;
        Ok(self.provider.clone())
    }

    fn provider_for_config(&mut self, run: &Run, _: &Map) -> Result<ProviderHandle> {
        self.provider(run)
    }

    fn relocating_keys(&mut self, _: &Run, _: &Map, _: &Map) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn has_steps(&self, _: When) -> bool {
        false
    }

    fn run_steps(&self, _: &Run, _: When, _: &Resource) -> Result<()> {
        Ok(())
    }

    fn is_new(&self) -> bool {
        false
    }

    fn save(&mut self, _: &mut State) -> Result<()> {
        Ok(())
    }

    fn remove(&mut self) -> Result<()> {
        Ok(())
    }

    fn unsaved_error(&mut self, _: &State, error: Error) -> Error {
        error
    }

    fn warn(&self, run: &Run, notice: &Notice) {
        let event = Event { urn: Some(self.urn.clone()), ..Event::new(Severity::Warning, notice.to_string()) };
        self.provider.log(run, event);
    }
}
