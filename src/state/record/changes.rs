//! What can be done to a record's resource: refreshing, planning, applying and forgetting it.

use std::sync::Arc;

use super::{Record, State};
use crate::error::{Error, Result};
use crate::provider::Diff;
use crate::resource::Resource;
use crate::run::Run;
use crate::state::notice::Notice;
use crate::state::planner::{self, Wanted};
use crate::state::rules::{self, Goal};
use crate::state::{Action, Owner, PathChange, Plan, apply, changes, refresh, steps};
use crate::value::Map;

/// Whether an update may delete the resource and make another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replace {
    /// Such a change fails with [`Error::NeedsReplacement`].
    Refuse,
    /// It may.
    Allow,
}

impl Record<'_> {
    /// Refreshes the resource, and plans what it takes to bring it to these inputs. They are the whole of the new inputs:
    /// start from [`inputs`](Record::inputs) to change only some. Nothing is changed or written.
    pub fn plan(&mut self, run: &Run, inputs: Map) -> Result<Plan> {
        self.plan_for(run, Goal::Match, inputs)
    }

    /// Like [`plan`](Record::plan), but replaces the resource even if it could stay.
    pub fn plan_replace(&mut self, run: &Run, inputs: Map) -> Result<Plan> {
        self.plan_for(run, Goal::Replace, inputs)
    }

    /// Plans deleting the resource, any that it replaced, and then the file.
    pub fn plan_delete(&mut self, run: &Run) -> Result<Plan> {
        self.plan_for(run, Goal::Delete, Map::new())
    }

    /// Does what a plan shows, and writes what comes of each step.
    ///
    /// The record may have been closed and opened since the plan was made. If it has changed, or its provider or an asset
    /// has, the error is [`Error::StalePlan`].
    pub fn apply(&mut self, run: &Run, plan: Plan) -> Result<()> {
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
        apply::require_same_assets(self, run, &plan)?;
        self.apply_now(run, plan)
    }

    /// The resource as it would be after a plan, as far as can be known. Changes nothing.
    ///
    /// If that shows an input to be secret, the plan hides it from then on.
    pub fn preview(&mut self, run: &Run, plan: &mut Plan) -> Result<Resource> {
        plan.preview(&self.connect(run)?, run)
    }

    /// The [outline](Plan::diff) of the plan for these inputs.
    pub fn diff(&mut self, run: &Run, inputs: Map) -> Result<Diff> {
        Ok(self.plan(run, inputs)?.diff())
    }

    /// What [`update`](Record::update) would give, as far as can be known. Changes nothing.
    pub fn preview_update(&mut self, run: &Run, inputs: Map, replace: Replace) -> Result<Resource> {
        let mut plan = self.plan_update(run, inputs, replace)?;
        self.preview(run, &mut plan)
    }

    /// Plans and applies in one step. A resource that is gone is made again, which destroys nothing and so is no
    /// replacement.
    pub fn update(&mut self, run: &Run, inputs: Map, replace: Replace) -> Result<()> {
        let plan = self.plan_update(run, inputs, replace)?;
        self.apply_now(run, plan)
    }

    /// Deletes the resource, and any that it replaced, and then the file.
    pub fn delete(mut self, run: &Run) -> Result<()> {
        let plan = self.plan_delete(run)?;
        self.apply_now(run, plan)
    }

    /// Refreshes the record from the real resource, which settles a pending update or delete. Returns the outputs that
    /// have drifted.
    ///
    /// If the resource is gone, the record notes that, and the error is [`Error::Gone`].
    pub fn refresh(&mut self, run: &Run) -> Result<Vec<PathChange>> {
        let mut state = State::clone(&self.state);
        let id = state.resource.as_ref().map(Resource::id_value).unwrap_or_default();
        let gone = Error::Gone { urn: state.urn.clone(), id };
        let Some(old) = state.existing().cloned() else {
            if state.pending.is_some() {
                return Err(Error::Pending { urn: state.urn });
            }
            self.warn_of_unfinished();
            return Err(gone);
        };
        self.warn_of_unfinished();
        let provider = self.connect(run)?;
        let setup = self.binding.setup.clone();
        let keys = self.moved_keys(run, &state.setup.config.values, &setup.config.values)?;
        if !keys.is_empty() {
            return Err(Error::Unreachable { urn: state.urn, keys });
        }
        let Some(mut found) = refresh::read(self, &provider, run, &old)? else {
            rules::require_same_place(&state, &setup)?;
            state.note_refresh(None, provider.conventions());
            self.store(state)?;
            return Err(gone);
        };
        state.options.mark(&mut found);
        let drift = changes::drift(&old.outputs, &found.outputs);
        state.note_refresh(Some(found), provider.conventions());
        // Credentials that were given for one read are not kept.
        let config = if self.accepts_config { setup.config.clone() } else { state.setup.config };
        state.setup = super::ProviderSetup { config, ..setup };
        self.store(state)?;
        Ok(drift)
    }

    /// Like [`refresh`](Record::refresh), but returns the resource, or `None` if it is gone.
    pub fn read(&mut self, run: &Run) -> Result<Option<&Resource>> {
        match self.refresh(run) {
            Ok(_) => Ok(self.resource()),
            Err(Error::Gone { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Removes the file, and leaves the resource as it is.
    pub fn forget(mut self) -> Result<()> {
        self.remove()
    }

    /// Drops the mark of a pending create, once you have made sure that it made nothing. The rest of the record stays.
    pub fn forget_pending_create(&mut self) -> Result<()> {
        if !matches!(self.state.pending, Some(super::Pending::Create { .. })) {
            return Err(Error::file(&self.file.path, "it has no pending create"));
        }
        self.store(State { pending: None, ..State::clone(&self.state) })
    }

    fn plan_for(&mut self, run: &Run, goal: Goal, inputs: Map) -> Result<Plan> {
        rules::require_no_pending_create(&self.state)?;
        self.warn_of_unfinished();
        self.connect(run)?;
        let wanted = Wanted {
            goal,
            inputs,
            setup: self.binding.setup.clone(),
            options: self.options.clone(),
            refresh: self.refresh,
            accepts_inputs: self.accepts_inputs,
        };
        let stored = self.state.clone();
        Ok(Plan { is_for_record: true, ..planner::plan(self, run, stored, wanted)? })
    }

    fn plan_update(&mut self, run: &Run, inputs: Map, replace: Replace) -> Result<Plan> {
        let plan = self.plan(run, inputs)?;
        if replace == Replace::Refuse {
            plan.require_applicable()?;
            plan.require_no_replacement()?;
        }
        Ok(plan)
    }

    /// Applies a plan that this record has just made.
    pub(crate) fn apply_now(&mut self, run: &Run, plan: Plan) -> Result<()> {
        self.file.vault.require_key()?;
        if matches!(plan.action(), Action::Create | Action::Replace) {
            steps::validate(self.host, run, &self.steps)?;
        }
        let is_new = self.is_new;
        let (state, result) = apply::apply(self, run, plan, is_new);
        if let Some(state) = state {
            self.state = Arc::new(state);
            // A warning about the last change may be due again for this one.
            self.warned.lock().retain(|notice| !matches!(notice, Notice::OnlyWriteOnly(_) | Notice::CreateRefused));
            self.warn_of_unfinished();
        }
        result
    }
}
