//! The lifecycle for a caller who keeps the [`Resource`] itself: the resource methods of [`ProviderHandle`].

use std::sync::Arc;

use super::import::{self, Import};
use super::model::{ProviderSetup, State};
use super::notice::Notice;
use super::plan::{Action, Plan};
use super::planner::{self, Wanted};
use super::rules::{Goal, Refresh};
use super::steps::When;
use super::{Options, Owner, apply, refresh};
use crate::error::{Error, Result};
use crate::event::{Event, Severity};
use crate::host::ProviderHandle;
use crate::provider::Diff;
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::value::Map;

impl ProviderHandle {
    /// The same provider, whose plans trust the resource that they are given, and so do not see drift. One whose last
    /// change is [incomplete](crate::Health::Incomplete) is refreshed all the same.
    #[must_use]
    pub fn without_refresh(&self) -> ProviderHandle {
        let mut handle = self.clone();
        handle.refreshes = false;
        handle
    }

    /// Refreshes a resource, and plans what it takes to bring it to these inputs, which are the whole of them. With no
    /// resource, or one that is gone, that is a create. `urn` can be just a type token; a resource keeps its own.
    ///
    /// It fails if the provider refuses the inputs, or any call that the change would take. Nothing is changed.
    pub fn plan(&self, run: &Run, urn: impl Into<Urn>, resource: Option<&Resource>, inputs: Map) -> Result<Plan> {
        let urn = urn.into();
        match resource {
            Some(resource) if !resource.urn.has_type_of(&urn) => Err(Error::Invalid(format!(
                "the resource is a {}, not a {}",
                resource.urn.type_token(),
                urn.type_token()
            ))),
            Some(resource) => self.plan_for(run, resource, Goal::Match, inputs),
            None => self.plan_create_with(run, &urn, inputs, &Options::default()),
        }
    }

    /// Like [`plan`](Self::plan), but replaces the resource even if it could stay.
    pub fn plan_replace(&self, run: &Run, resource: &Resource, inputs: Map) -> Result<Plan> {
        self.plan_for(run, resource, Goal::Replace, inputs)
    }

    /// Plans a delete. A Terraform provider is first asked whether the resource is still there.
    pub fn plan_delete(&self, run: &Run, resource: &Resource) -> Result<Plan> {
        self.plan_for(run, resource, Goal::Delete, Map::new())
    }

    /// Does what a plan shows, and returns the resource to keep in place of the old one. After a delete there is none.
    ///
    /// A plan from a provider with another version or configuration is refused. When it fails, look at
    /// [`Error::partial`] and [`Error::is_uncertain`]; a replacement that stopped half-way is [`Error::PartlyReplaced`].
    pub fn apply(&self, run: &Run, plan: Plan) -> Result<Option<Resource>> {
        if plan.is_for_record {
            return Err(Error::Invalid("a record's plan has to be applied by that record".into()));
        }
        let planned_with = &plan.desired.setup;
        let setup = self.setup();
        if planned_with.version != setup.version || !planned_with.changed_place(&setup).is_empty() {
            let reason = "it was made with another provider or configuration";
            return Err(Error::StalePlan { urn: plan.urn().clone(), reason });
        }
        apply::require_same_assets(&mut self.owner(plan.urn()), run, &plan)?;
        self.apply_now(run, plan)
    }

    /// Checks the inputs, and makes a resource. `urn` can be just a type token.
    ///
    /// Look at [`Error::partial`] when it fails: the resource may exist all the same.
    pub fn create(&self, run: &Run, urn: impl Into<Urn>, inputs: Map) -> Result<Resource> {
        self.apply_in_place(run, self.plan(run, urn, None, inputs)?)
    }

    /// What [`create`](Self::create) would give, as far as can be known. Makes nothing.
    pub fn preview_create(&self, run: &Run, urn: impl Into<Urn>, inputs: Map) -> Result<Resource> {
        self.plan(run, urn, None, inputs)?.preview(self, run)
    }

    /// The [outline](Plan::diff) of the plan for these inputs. It is never [unknown](crate::provider::Changes::Unknown).
    pub fn diff(&self, run: &Run, resource: &Resource, inputs: Map) -> Result<Diff> {
        Ok(self.plan(run, &resource.urn, Some(resource), inputs)?.diff())
    }

    /// Plans and applies in one step: corrects drift, makes the changes, or makes the resource again if it is gone.
    /// A change that needs a replacement fails with [`Error::NeedsReplacement`]; [`plan`](Self::plan) and
    /// [`apply`](Self::apply) carry one out.
    pub fn update(&self, run: &Run, resource: &Resource, inputs: Map) -> Result<Resource> {
        self.apply_in_place(run, self.plan(run, &resource.urn, Some(resource), inputs)?)
    }

    /// What [`update`](Self::update) would give, as far as can be known. Changes nothing.
    pub fn preview_update(&self, run: &Run, resource: &Resource, inputs: Map) -> Result<Resource> {
        let mut plan = self.plan(run, &resource.urn, Some(resource), inputs)?;
        plan.require_no_replacement()?;
        plan.preview(self, run)
    }

    /// The resource as it is now, or `None` if it is gone.
    pub fn read(&self, run: &Run, resource: &Resource) -> Result<Option<Resource>> {
        refresh::read(&self.owner(&resource.urn), self, run, resource)
    }

    /// The existing resource with this id, or `None` if there is none.
    ///
    /// Its inputs are inferred and then planned. If they would change it, it is [unverified](Resource::unverified), and
    /// an update that would still make those changes is refused.
    pub fn import(&self, run: &Run, urn: impl Into<Urn>, id: &str) -> Result<Option<Resource>> {
        let urn = urn.into();
        let imported = import::import(&mut self.owner(&urn), run, &urn, Import::new(id), &Options::default())?;
        Ok(imported.map(|imported| imported.resource))
    }

    /// Removes the resource. Nothing is sent if a Terraform provider finds it gone.
    pub fn delete(&self, run: &Run, resource: &Resource) -> Result<()> {
        self.apply_now(run, self.plan_delete(run, resource)?).map(drop)
    }

    pub(super) fn plan_create_with(&self, run: &Run, urn: &Urn, inputs: Map, options: &Options) -> Result<Plan> {
        self.plan_from(run, State::blank(urn.clone(), self.setup(), options.clone()), Goal::Match, inputs)
    }

    fn plan_for(&self, run: &Run, resource: &Resource, goal: Goal, inputs: Map) -> Result<Plan> {
        let mut state = State::blank(resource.urn.clone(), self.setup(), Options::default());
        state.resource = Some(resource.clone());
        state.set_inputs(resource.inputs.clone(), resource.write_only.clone());
        self.plan_from(run, state, goal, inputs)
    }

    fn plan_from(&self, run: &Run, state: State, goal: Goal, inputs: Map) -> Result<Plan> {
        let wanted = Wanted {
            goal,
            inputs,
            setup: state.setup.clone(),
            options: state.options.clone(),
            refresh: if self.refreshes { Refresh::Always } else { Refresh::WhenInDoubt },
            accepts_inputs: false,
        };
        planner::plan(&mut self.owner(&state.urn), run, Arc::new(state), wanted)
    }

    fn apply_in_place(&self, run: &Run, plan: Plan) -> Result<Resource> {
        plan.require_no_replacement()?;
        Ok(self.apply_now(run, plan)?.expect("only a delete leaves no resource"))
    }

    fn apply_now(&self, run: &Run, plan: Plan) -> Result<Option<Resource>> {
        let is_replacement = plan.action() == Action::Replace;
        let old = if is_replacement { plan.start.resource.clone() } else { None };
        let mut owner = self.owner(plan.urn());
        match apply::apply(&mut owner, run, plan, false) {
            (state, Ok(())) => Ok(state.and_then(|state| state.resource)),
            (Some(state), Err(error)) if is_replacement => Err(failed_replacement(old, state, error)),
            (_, Err(error)) => Err(error),
        }
    }

    fn setup(&self) -> ProviderSetup {
        let mut spec = self.spec().clone();
        spec.working_dir = Some(self.working_dir().into());
        ProviderSetup { spec, version: self.info().version.clone(), config: self.checked_config().into() }
    }

    fn owner(&self, urn: &Urn) -> Caller<'_> {
        Caller { provider: self, urn: urn.clone() }
    }
}

/// The error of a replacement, with every resource that exists after it.
fn failed_replacement(old: Option<Resource>, mut state: State, error: Error) -> Error {
    let is_old = |resource: &Resource| old.as_ref().is_some_and(|old| old == resource);
    let was_deleting = matches!(state.pending, Some(super::model::Pending::Delete));
    if state.replaced.is_empty() && (was_deleting || state.existing().is_some_and(is_old)) {
        // Its first half failed, as a create or a delete of its own might have.
        return error;
    }
    let new = state.existing().cloned().map(Box::new);
    let old = state.replaced.pop().map(|replaced| Box::new(replaced.resource));
    Error::PartlyReplaced { urn: state.urn, old, new, source: error.into() }
}

/// An owner with one provider, no storage and no provisioners.
struct Caller<'a> {
    provider: &'a ProviderHandle,
    urn: Urn,
}

impl Owner for Caller<'_> {
    fn provider(&mut self, _: &Run) -> Result<ProviderHandle> {
        Ok(self.provider.clone())
    }

    fn provider_under(&mut self, run: &Run, _: &Map) -> Result<ProviderHandle> {
        self.provider(run)
    }

    fn moved_keys(&mut self, _: &Run, _: &Map, _: &Map) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn has_steps(&self, _: When) -> bool {
        false
    }

    fn run_steps(&self, _: &Run, _: When, _: &Resource) -> Result<()> {
        Ok(())
    }

    fn save(&mut self, _: &mut State) -> Result<()> {
        Ok(())
    }

    fn remove(&mut self) -> Result<()> {
        Ok(())
    }

    fn unsaved(&mut self, _: &State, error: Error) -> Error {
        error
    }

    fn warn(&self, notice: &Notice) {
        let event = Event { urn: Some(self.urn.clone()), ..Event::new(Severity::Warning, notice.to_string()) };
        self.provider.plugin().emit(event);
    }
}
