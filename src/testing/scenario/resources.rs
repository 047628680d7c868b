//! The steps that work on a resource's record: `create`, `import`, `diff`, `update`, `read` and `delete`.
//!
//! A step on an existing resource may name another provider, such as a newer version. Once that provider has written the
//! record, only it is sure to understand the state, so later steps and the clean-up use it too.

use super::executor::{Executor, PreparedStep, TrackedResource};
use super::{ImportSource, Step};
use crate::provider::restore_marks;
use crate::record::{Import, Record, Replace, Target};
use crate::testing::fixture::{CreatedResource, ResourceIndex};
use crate::value::PropertyPath;
use crate::{Action, Config, Error, Map, PluginSpec, Resource, Result};

impl<'a> Executor<'a> {
    pub(super) fn prepare_create(&mut self, step: &Step, target: Target, inputs: Map) -> Result<PreparedStep<'_>> {
        let index = self.fixture.add_resource(target);
        let tracked = self.resources.entry(resource_key(step)).or_default();
        *tracked = TrackedResource { index, inputs: inputs.clone(), latest: None };
        let mut record = self.fixture.new_record(index)?;
        Ok(Box::new(move |run| {
            // Updating an empty record creates its resource.
            record.update(run, inputs, Replace::Refuse)?;
            tracked.latest = record.resource().cloned();
            Ok(record.resource().map(Resource::id_and_outputs).unwrap_or_default())
        }))
    }

    /// `inputs` are all of the resource's inputs. If there are none, they are inferred.
    pub(super) fn prepare_import(
        &mut self,
        step: &Step,
        target: Target,
        source: &ImportSource,
        inputs: Map,
    ) -> Result<PreparedStep<'_>> {
        let mut import = match source {
            ImportSource::Id(id) => {
                let id = self.scope.expand(id)?;
                Import::new(id.expose().to_string()).with_secrets_of(id)
            }
            ImportSource::Identity(identity) => Import::by_identity(self.scope.expand_map(identity)?),
        };
        if !inputs.is_empty() {
            import = import.inputs(inputs.clone());
        }
        let index = self.fixture.add_foreign_resource(target);
        let tracked = self.resources.entry(resource_key(step)).or_default();
        *tracked = TrackedResource { index, inputs, latest: None };
        let mut record = self.fixture.new_record(index)?;
        Ok(Box::new(move |run| {
            let changes = record.import_resource(run, import)?;
            if tracked.inputs.is_empty() {
                tracked.inputs = record.inputs().clone();
            }
            tracked.latest = record.resource().cloned();
            let mut result = record.resource().map(Resource::id_and_outputs).unwrap_or_default();
            result.set("inputs", record.inputs().clone());
            result.set("paths", changes);
            Ok(result)
        }))
    }

    pub(super) fn prepare_diff(
        &mut self,
        step: &Step,
        name: &str,
        changed_inputs: Map,
        unset: &[PropertyPath],
    ) -> Result<PreparedStep<'_>> {
        let mut record = self.open_record(step, name)?;
        let inputs = merge_inputs(&record, &self.resources[name].inputs, changed_inputs, unset)?;
        Ok(Box::new(move |run| Ok(record.plan(run, inputs)?.summary())))
    }

    pub(super) fn prepare_update<'s>(
        &'s mut self,
        step: &'s Step,
        name: &'s str,
        changed_inputs: Map,
        unset: &[PropertyPath],
        replace: Replace,
    ) -> Result<PreparedStep<'s>> {
        let mut record = self.open_record(step, name)?;
        let inputs = merge_inputs(&record, &self.resources[name].inputs, changed_inputs, unset)?;
        let new_provider = self.provider_setup(step)?;
        Ok(Box::new(move |run| {
            let plan = record.plan(run, inputs.clone())?;
            if replace == Replace::Refuse {
                plan.require_no_replacement()?;
            }
            let action = plan.action();
            let old_setup = record.state().setup.clone();
            let old_resource = record.resource().cloned();
            let applied = record.apply_now(run, plan);

            // Even an update that failed may have changed the resource.
            let index = self.resources[name].index;
            if applied.is_ok() || record.state().setup != old_setup {
                self.switch_provider(index, new_provider);
            }
            let is_another_resource = record.resource().map(|new| &new.id) != old_resource.as_ref().map(|old| &old.id);
            if matches!(action, Action::Create | Action::Replace) && (applied.is_ok() || is_another_resource) {
                self.fixture.take_ownership(index);
            }
            let tracked = self.resources.entry(name.into()).or_default();
            tracked.latest = record.resource().cloned();
            applied?;
            tracked.inputs = inputs;
            let mut result = record.resource().map(Resource::id_and_outputs).unwrap_or_default();
            result.set("action", action.to_string());
            Ok(result)
        }))
    }

    pub(super) fn prepare_read<'s>(&'s mut self, step: &Step, name: &'s str) -> Result<PreparedStep<'s>> {
        let index = self.tracked(name)?.index;
        let new_provider = self.provider_setup(step)?;
        let provider = match &new_provider {
            Some((spec, config)) => self.fixture.provider(spec, config)?,
            None => self.fixture.provider_of(index)?,
        };
        let record = if self.fixture.has_record(index) { Some(self.open_record(step, name)?) } else { None };
        Ok(Box::new(move |run| {
            let found = match (record, &self.resources[name].latest) {
                (Some(mut record), _) => record.read(run)?.cloned(),
                // A delete has removed the record, so read with the last state that it had.
                (None, Some(deleted)) => provider.read(run, deleted)?,
                (None, None) => None,
            };
            let mut result = found.as_ref().map(Resource::id_and_outputs).unwrap_or_default();
            result.set("exists", found.is_some());
            if found.is_some() {
                self.switch_provider(index, new_provider);
                self.resources.entry(name.into()).or_default().latest = found;
            }
            Ok(result)
        }))
    }

    pub(super) fn prepare_delete(&mut self, step: &Step, name: &str) -> Result<PreparedStep<'_>> {
        let record = self.open_record(step, name)?;
        Ok(Box::new(|run| {
            record.delete(run)?;
            Ok(Map::new())
        }))
    }

    /// Returns the resource that a step has created, imported or updated, unless the step was meant not to finish.
    pub(super) fn resource_written_by(&self, step: &Step) -> Option<CreatedResource> {
        let name = match &step.action {
            _ if step.expect_error.is_some() || step.planned_stop.is_some() => return None,
            super::Action::Create { .. } | super::Action::Import { .. } => resource_key(step),
            super::Action::Update { resource, .. } => resource.clone(),
            _ => return None,
        };
        let tracked = self.resources.get(&name)?;
        Some(CreatedResource { name, record: self.fixture.record_path(tracked.index), inputs: tracked.inputs.clone() })
    }

    fn tracked(&self, name: &str) -> Result<&TrackedResource> {
        self.resources.get(name).ok_or_else(|| Error::Invalid(format!("{name} was never created")))
    }

    /// Opens a resource's record, with the provider that the step names or else with its own.
    fn open_record(&mut self, step: &Step, name: &str) -> Result<Record<'a>> {
        let index = self.tracked(name)?.index;
        match self.provider_setup(step)? {
            Some((spec, config)) => self.fixture.open_record_with(index, &spec, &config),
            None => self.fixture.open_record(index),
        }
    }

    fn switch_provider(&mut self, index: ResourceIndex, new_provider: Option<(PluginSpec, Config)>) {
        if let Some((spec, config)) = new_provider {
            self.fixture.set_provider(index, spec, config);
        }
    }
}

/// Returns the key in [`Executor::resources`] of the resource that a step makes. No `as` name has a space.
fn resource_key(step: &Step) -> String {
    step.result_name.clone().unwrap_or_else(|| format!("step {}", step.number))
}

/// Returns the old inputs with `changed` laid over them and `unset` removed. What was secret stays secret.
fn merge_inputs(record: &Record<'_>, old: &Map, changed: Map, unset: &[PropertyPath]) -> Result<Map> {
    let mut inputs = old.clone();
    inputs.extend(changed);
    restore_marks(old, &mut inputs);
    record.state().unset(&mut inputs, unset)?;
    Ok(inputs)
}
