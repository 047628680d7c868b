//! The methods of a record that a deployment uses. They split a change into steps, so that other resources can change
//! in between: for example, after a replacement is created and before the old resource is deleted.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Record, Refresh, State};
use crate::error::Result;
use crate::run::Run;
use crate::state::rules::Goal;
use crate::state::{Plan, apply, refresh};
use crate::value::Map;

impl Record<'_> {
    /// Plans again with inputs that have become known. It starts from what the refresh of the `earlier` plan found.
    pub(crate) fn plan_again(&mut self, run: &Run, earlier: Plan, inputs: Map) -> Result<Plan> {
        self.plan_from(run, Arc::new(earlier.start), Refresh::WhenInDoubt, self.declared_goal(), inputs)
    }

    /// Plans the change to the declared inputs, which is a replacement after [`force_replace`](Self::force_replace).
    pub(crate) fn plan_declared(&mut self, run: &Run, inputs: Map) -> Result<Plan> {
        self.plan_for(run, self.declared_goal(), inputs)
    }

    /// Has the plans above replace the resource even if its inputs do not require it.
    pub(crate) fn force_replace(&mut self) {
        self.is_replacement_forced = true;
    }

    fn declared_goal(&self) -> Goal {
        if self.is_replacement_forced { Goal::Replace } else { Goal::Match }
    }

    /// Switches to the plugin and the version of another record. This record keeps its own configuration.
    pub(crate) fn use_plugin_of(&mut self, other: &Record<'_>) {
        let setup = self.binding.setup_mut();
        setup.spec.clone_from(&other.binding.setup.spec);
        setup.version.clone_from(&other.binding.setup.version);
    }

    /// Sets whether an apply leaves the resources that it replaces for [`delete_replaced`](Self::delete_replaced).
    pub(crate) fn keep_replaced(&mut self, keeps_replaced: bool) {
        self.keeps_replaced = keeps_replaced;
    }

    /// Makes this the record of a deployment's resource. Its warnings then have that name, and not its key in the store.
    ///
    /// Its inputs are also not searched for ephemeral values. A deployment follows its references instead, which cannot
    /// mistake an equal secret for one.
    pub(crate) fn declare_as(&mut self, name: &str) {
        self.declared_name = Some(name.into());
    }

    /// Returns the inputs without the write-only ones. It starts the provider, whose schema says which those are.
    pub(crate) fn storable(&mut self, run: &Run, inputs: &Map) -> Result<Map> {
        self.connect(run)?.storable(run, self.urn(), inputs)
    }

    /// Deletes the resources that this one has replaced, and leaves the present one as it is.
    pub(crate) fn delete_replaced(&mut self, run: &Run) -> Result<()> {
        let conventions = self.connect(run)?.conventions();
        let state = State::clone(&self.state);
        let outcome = apply::delete_replaced(self, run, state, conventions);
        self.take_outcome(run, outcome)
    }

    /// Reads the resource, and returns whether it is gone. It stores nothing, since a resource that was only just
    /// created may not be visible yet.
    pub(crate) fn is_gone_now(&mut self, run: &Run) -> Result<bool> {
        let Some(resource) = self.state.existing().cloned() else { return Ok(false) };
        let provider = self.connect(run)?;
        Ok(refresh::read(self, &provider, run, &resource)?.is_none())
    }

    /// Stores the names of the resources that this one depends on, unless they are stored already.
    pub(crate) fn store_dependencies(&mut self, names: BTreeSet<String>) -> Result<()> {
        if self.state.options.dependencies == names {
            return Ok(());
        }
        let mut state = State::clone(&self.state);
        state.options.dependencies = names;
        self.store(state)
    }
}
