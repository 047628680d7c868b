//! The operations on a record's resource: plan, apply, refresh and forget.

use std::sync::Arc;

use super::{Pending, ProviderSetup, Record, Refresh, State};
use crate::error::{Error, Result};
use crate::provider::Diff;
use crate::resource::Resource;
use crate::run::Run;
use crate::state::notice::Notice;
use crate::state::planner::{self, PlanParams};
use crate::state::rules::{self, Goal};
use crate::state::{Action, Owner, PathChange, Plan, apply, changes, refresh, restored, steps};
use crate::value::Map;

/// Whether an update may replace the resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replace {
    /// A change that needs a replacement fails with [`Error::NeedsReplacement`].
    Refuse,
    /// The resource is replaced if the change needs that.
    Allow,
}

impl Record<'_> {
    /// Refreshes the resource, and plans the change that brings it to these inputs. Nothing is changed or written.
    /// Blocks until the provider has answered.
    ///
    /// `inputs` are all of the new inputs. To change only some, start from [`inputs`](Record::inputs).
    ///
    /// # Errors
    ///
    /// - [`Error::Pending`] if an interrupted create may have left a resource.
    /// - [`Error::ConfigChanged`] or [`Error::Unreachable`] if the provider's configuration has changed; see
    ///   [`set_config`](Record::set_config).
    /// - [`Error::ProviderChanged`] or [`Error::WorkingDirGone`] if the recorded version or working directory of the
    ///   provider is not there, or any other error from starting it.
    /// - The errors of the provider's calls, as in [`ProviderHandle::plan`](crate::ProviderHandle::plan).
    pub fn plan(&mut self, run: &Run, inputs: Map) -> Result<Plan> {
        self.plan_for(run, Goal::Match, inputs)
    }

    /// Like [`plan`](Record::plan), but plans to replace the resource even if the inputs do not require it.
    ///
    /// # Errors
    ///
    /// Fails as [`plan`](Record::plan) does.
    pub fn plan_replace(&mut self, run: &Run, inputs: Map) -> Result<Plan> {
        self.plan_for(run, Goal::Replace, inputs)
    }

    /// Plans to delete the resource, any resources that it replaced, and then the file. Blocks until the provider has
    /// answered.
    ///
    /// # Errors
    ///
    /// Fails as [`plan`](Record::plan) does.
    pub fn plan_delete(&mut self, run: &Run) -> Result<Plan> {
        self.plan_for(run, Goal::Delete, Map::new())
    }

    /// Applies a plan, and writes the outcome of each step to the file. Blocks until the change has finished.
    ///
    /// The record may have been closed and opened again since the plan was made, and the plan may have been
    /// [sealed](crate::Host::seal) and opened in another process.
    ///
    /// # Errors
    ///
    /// - [`Error::StalePlan`] if a record did not make the plan, or if the record, its provider or an asset has changed
    ///   since.
    /// - The errors of [`Plan::require_applicable`], and those of [`steps::validate`] for a create or a replacement.
    /// - The error of a provider call or a provisioner. The file then holds what is known about the resource.
    /// - The error from writing the record, such as [`Error::Conflict`]. If the resource may already have changed,
    ///   that is [`Error::Unsaved`].
    pub fn apply(&mut self, run: &Run, mut plan: Plan) -> Result<()> {
        let stale = |reason| Err(Error::StalePlan { urn: plan.urn().clone(), reason });
        if !plan.is_for_record {
            return stale("it was not made by a record");
        }
        if !Arc::ptr_eq(&plan.stored, &self.state) && plan.stored != self.state {
            return stale("its record has changed");
        }
        self.connect(run)?;
        if plan.desired.setup != self.binding.setup {
            return stale("it was made with another provider or configuration");
        }
        restored::plan_with_write_only(self, run, &mut plan)?;
        apply::require_same_assets(self, run, &plan)?;
        self.apply_now(run, plan)
    }

    /// Returns the resource as it would be after a plan, as far as that can be known. Changes nothing. Blocks until the
    /// provider has answered.
    ///
    /// If the preview shows an input to be secret, the plan hides it from then on.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if the plan is a delete. It also fails if the provider cannot be started or rejects
    /// the preview.
    pub fn preview(&mut self, run: &Run, plan: &mut Plan) -> Result<Resource> {
        plan.preview(&self.connect(run)?, run)
    }

    /// Plans a change to these inputs, and returns [`Plan::diff`]. Blocks until the provider has answered.
    ///
    /// # Errors
    ///
    /// Fails as [`plan`](Record::plan) does.
    pub fn diff(&mut self, run: &Run, inputs: Map) -> Result<Diff> {
        Ok(self.plan(run, inputs)?.diff())
    }

    /// Returns the resource as [`update`](Record::update) would leave it, as far as that can be known. Changes nothing.
    /// Blocks until the provider has answered.
    ///
    /// # Errors
    ///
    /// Fails as [`plan`](Record::plan) and [`preview`](Record::preview) do. With [`Replace::Refuse`], it also fails if
    /// the plan needs a replacement or is not [applicable](Plan::require_applicable).
    pub fn preview_update(&mut self, run: &Run, inputs: Map, replace: Replace) -> Result<Resource> {
        let mut plan = self.plan_update(run, inputs, replace)?;
        self.preview(run, &mut plan)
    }

    /// Plans and applies in one step, and blocks until the change has finished.
    ///
    /// A resource that is gone is created again. That destroys nothing, so it does not count as a replacement.
    ///
    /// # Errors
    ///
    /// Returns [`Error::NeedsReplacement`] if the change needs a replacement and `replace` refuses that. Otherwise it
    /// fails as [`plan`](Record::plan) and [`apply`](Record::apply) do.
    pub fn update(&mut self, run: &Run, inputs: Map, replace: Replace) -> Result<()> {
        let plan = self.plan_update(run, inputs, replace)?;
        self.apply_now(run, plan)
    }

    /// Deletes the resource, any resources that it replaced, and then the file. Blocks until that has finished.
    ///
    /// # Errors
    ///
    /// Fails as [`plan_delete`](Record::plan_delete) and [`apply`](Record::apply) do. The file is kept while any of its
    /// resources may exist.
    pub fn delete(mut self, run: &Run) -> Result<()> {
        let plan = self.plan_delete(run)?;
        self.apply_now(run, plan)
    }

    /// Reads the real resource, stores what was found, and returns the outputs that have drifted. This settles a
    /// pending update or delete. Blocks until the provider has answered.
    ///
    /// # Errors
    ///
    /// - [`Error::Gone`] if the resource is gone. The record then notes that.
    /// - [`Error::Pending`] if the record has only a pending create.
    /// - [`Error::ConfigChanged`] or [`Error::Unreachable`] if the provider's configuration has changed; see
    ///   [`set_config`](Record::set_config).
    /// - The error from starting the provider, from its Read, or from writing the file.
    pub fn refresh(&mut self, run: &Run) -> Result<Vec<PathChange>> {
        let mut state = State::clone(&self.state);
        let id = state.resource.as_ref().map(Resource::id_value).unwrap_or_default();
        let gone_error = Error::Gone { urn: state.urn.clone(), id };
        let Some(old) = state.existing().cloned() else {
            if state.pending.is_some() {
                return Err(Error::Pending { urn: state.urn });
            }
            self.warn_of_unfinished(run);
            return Err(gone_error);
        };
        self.warn_of_unfinished(run);
        let provider = self.connect(run)?;
        let setup = self.binding.setup.clone();
        let keys = self.relocating_keys(run, &state.setup.config.values, &setup.config.values)?;
        if !keys.is_empty() {
            return Err(Error::Unreachable { urn: state.urn, keys });
        }
        let Some(mut found) = refresh::read(self, &provider, run, &old)? else {
            rules::require_same_place(&state, &setup)?;
            state.note_refresh(None, provider.conventions());
            self.store(state)?;
            return Err(gone_error);
        };
        state.options.mark_secret_outputs(&mut found);
        let drift = changes::drift(&old.outputs, &found.outputs);
        state.note_refresh(Some(found), provider.conventions());
        // The provider's spec and version are always stored. Its configuration is stored only if the caller accepted
        // it, so that credentials which were given for one read are not kept.
        let config = if self.accepts_config { setup.config.clone() } else { state.setup.config };
        state.setup = ProviderSetup { config, ..setup };
        self.store(state)?;
        Ok(drift)
    }

    /// Like [`refresh`](Record::refresh), but returns the resource, or `None` if it is gone.
    ///
    /// # Errors
    ///
    /// Fails as [`refresh`](Record::refresh) does, but never with [`Error::Gone`].
    pub fn read(&mut self, run: &Run) -> Result<Option<&Resource>> {
        match self.refresh(run) {
            Ok(_) => Ok(self.resource()),
            Err(Error::Gone { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Removes the file, and leaves the real resource as it is.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Io`] if the file cannot be removed.
    pub fn forget(mut self) -> Result<()> {
        self.remove()
    }

    /// Clears a pending create, and keeps the rest of the record. Call it once you have made sure that the create left
    /// no resource.
    ///
    /// # Errors
    ///
    /// Returns [`Error::File`] if no create is pending. It also fails if the file cannot be written.
    pub fn forget_pending_create(&mut self) -> Result<()> {
        if !matches!(self.state.pending, Some(Pending::Create { .. })) {
            return Err(Error::file(&self.storage.path, "it has no pending create"));
        }
        self.store(State { pending: None, ..State::clone(&self.state) })
    }

    /// Tries again to write what an apply could not, after it returned [`Error::Unsaved`]. It does nothing at any other
    /// time. Blocks until the write is durable.
    ///
    /// # Errors
    ///
    /// Returns the error from writing the record. Trying again does not help with an [`Error::Conflict`].
    pub fn retry_save(&mut self) -> Result<()> {
        if !self.is_unsaved {
            return Ok(());
        }
        self.storage.catch_up()?;
        if self.storage.has_failed_to_remove() { self.remove() } else { self.store(State::clone(&self.state)) }
    }

    pub(super) fn plan_for(&mut self, run: &Run, goal: Goal, inputs: Map) -> Result<Plan> {
        rules::require_no_pending_create(&self.state)?;
        self.warn_of_unfinished(run);
        self.plan_from(run, self.state.clone(), self.refresh, goal, inputs)
    }

    /// Plans a change from `start`, which is the stored state or a refreshed copy of it.
    pub(super) fn plan_from(
        &mut self,
        run: &Run,
        start: Arc<State>,
        refresh: Refresh,
        goal: Goal,
        inputs: Map,
    ) -> Result<Plan> {
        self.connect(run)?;
        let params = PlanParams {
            goal,
            inputs,
            setup: self.binding.setup.clone(),
            options: self.options.clone(),
            refresh,
            accepts_inputs: self.accepts_inputs,
        };
        let plan = planner::plan(self, run, start, params)?;
        Ok(Plan { is_for_record: true, stored: self.state.clone(), ..plan })
    }

    /// Plans a change to these inputs. With [`Replace::Refuse`], fails for a replacement or an inapplicable plan.
    fn plan_update(&mut self, run: &Run, inputs: Map, replace: Replace) -> Result<Plan> {
        let plan = self.plan(run, inputs)?;
        if replace == Replace::Refuse {
            plan.require_applicable()?;
            plan.require_no_replacement()?;
        }
        Ok(plan)
    }

    /// Applies a plan that this record has just made, without checking whether it is stale.
    pub(crate) fn apply_now(&mut self, run: &Run, plan: Plan) -> Result<()> {
        self.storage.vault.require_key()?;
        if matches!(plan.action(), Action::Create | Action::Replace) {
            steps::validate(self.host, run, &self.steps)?;
        }
        let outcome = apply::apply(self, run, plan);
        self.take_outcome(run, outcome)
    }

    /// Takes over the state that an apply has left, if it changed or wrote anything. Returns the apply's result.
    pub(super) fn take_outcome(&mut self, run: &Run, (state, result): (Option<State>, Result<()>)) -> Result<()> {
        if let Some(state) = state {
            self.state = Arc::new(state);
            // These warnings are about one change, so the next change may have to give them again.
            self.warned.lock().retain(|notice| !matches!(notice, Notice::OnlyWriteOnly(_) | Notice::CreateRefused));
            if result.is_err() || !self.keeps_replaced {
                self.warn_of_unfinished(run);
            }
        }
        result
    }
}
