//! What each kind of step does, and what a running scenario remembers between its steps.

use std::collections::HashMap;
use std::path::Path;

use super::{Action, QuerySettings, Step};
use crate::formats::error_at_line;
use crate::formats::references::Scope;
use crate::provider::restore_marks;
use crate::provisioner::ApplyRequest;
use crate::query::Query;
use crate::record::{Record, Replace, Target};
use crate::state::plugin_settings::{ProviderSettings, ProvisionerSettings};
use crate::testing::fixture::{Fixture, ResourceIndex};
use crate::value::PropertyPath;
use crate::{Config, Error, Host, Map, PluginSpec, Project, Resource, Result, Run, Urn, Value, props, steps};

// A provisioner that prints more than either of these fails its step.
const MAX_OUTPUT_BYTES: usize = 16 << 20;
const MAX_OUTPUT_LINES: usize = 1_000_000;

/// A step whose plugin is running and whose references are expanded. Calling it returns the step's result.
///
/// Preparing is separate from calling so that `stop_after` and the timeout measure only the call.
type PreparedStep<'a> = Box<dyn FnOnce(&Run) -> Result<Map> + 'a>;

/// Carries out the steps of one scenario.
pub(super) struct Executor<'a> {
    pub(super) host: &'a Host,
    pub(super) scenario_path: &'a Path,
    pub(super) fixture: Fixture<'a>,
    /// What references can name, including the results so far.
    pub(super) scope: Scope,
    /// The resources that steps have created, by the `as` name of their create.
    resources: HashMap<String, TrackedResource>,
}

/// What a scenario knows about a resource beyond its record.
#[derive(Default)]
struct TrackedResource {
    index: ResourceIndex,
    /// Its inputs, including the write-only ones, which a record does not store.
    inputs: Map,
    /// Its latest state. This outlives a delete, so that a later step can check that it is gone.
    latest: Option<Resource>,
}

impl<'a> Executor<'a> {
    pub(super) fn new(host: &'a Host, scenario_path: &'a Path, fixture: Fixture<'a>, scope: Scope) -> Executor<'a> {
        Executor { host, scenario_path, fixture, scope, resources: HashMap::new() }
    }
}

impl Executor<'_> {
    /// Starts a step's plugin, and returns the call to make. `inputs` are the step's own, already expanded.
    pub(super) fn prepare<'s>(&'s mut self, step: &'s Step, inputs: Map) -> Result<PreparedStep<'s>> {
        match &step.action {
            Action::Create { token, provider, provisioners } => {
                let urn = Urn::from(token.as_str()).with_name(step.result_name.as_deref().unwrap_or("resource"));
                let target = self.target(urn, provider, provisioners)?;
                self.prepare_create(step.result_name.as_deref().unwrap_or_default(), target, inputs)
            }
            Action::Diff { resource, unset } => {
                let tracked = &self.resources[resource];
                let mut record = self.fixture.open_record(tracked.index)?;
                let inputs = merge_inputs(&record, &tracked.inputs, inputs, unset)?;
                Ok(Box::new(move |run| Ok(record.plan(run, inputs)?.summary())))
            }
            Action::Update { resource, unset, replace } => self.prepare_update(resource, inputs, unset, *replace),
            Action::Read { resource } => self.prepare_read(resource),
            Action::Delete { resource } => {
                let record = self.fixture.open_record(self.resources[resource].index)?;
                Ok(Box::new(|run| {
                    record.delete(run)?;
                    Ok(Map::new())
                }))
            }
            Action::Invoke { token, provider } => {
                let config = self.config(provider)?;
                let provider = self.fixture.provider(&self.with_working_dir(&provider.spec), &config)?;
                Ok(Box::new(move |run| Ok(props! { "outputs": provider.invoke(run, token, inputs)? })))
            }
            Action::Provision(settings) => self.prepare_provision(settings, inputs),
            Action::Query(settings) => self.prepare_query(settings),
        }
    }

    /// Makes a step's result available to later references, if it has an `as` name.
    ///
    /// The name of a resource that the step worked on is updated too, so that it always refers to the latest state.
    pub(super) fn remember(&mut self, step: &Step, result: Option<&Map>) {
        let resource_name = match &step.action {
            Action::Create { .. } => step.result_name.as_ref(),
            Action::Update { resource, .. } | Action::Read { resource } => Some(resource),
            _ => None,
        };
        if let Some(name) = resource_name
            && let Some(tracked) = self.resources.get_mut(name)
        {
            if tracked.latest.is_none() {
                // A create that failed may still have left a resource in its record.
                tracked.latest = self.fixture.stored_resource(tracked.index);
            }
            if let Some(latest) = &tracked.latest {
                self.scope.set(name, id_and_outputs(latest));
            }
        }
        if let Some(name) = &step.result_name
            && let Some(result) = result
        {
            self.scope.set(name, result.clone());
        }
    }

    fn prepare_create(&mut self, name: &str, target: Target, inputs: Map) -> Result<PreparedStep<'_>> {
        let index = self.fixture.add_resource(target);
        let tracked = self.resources.entry(name.into()).or_default();
        *tracked = TrackedResource { index, inputs: inputs.clone(), latest: None };
        let mut record = self.fixture.new_record(index)?;
        Ok(Box::new(move |run| {
            // Updating an empty record creates its resource.
            record.update(run, inputs, Replace::Refuse)?;
            tracked.latest = record.resource().cloned();
            Ok(record.resource().map(id_and_outputs).unwrap_or_default())
        }))
    }

    fn prepare_update(
        &mut self,
        name: &str,
        changed_inputs: Map,
        unset: &[PropertyPath],
        replace: Replace,
    ) -> Result<PreparedStep<'_>> {
        let tracked = self.resources.entry(name.into()).or_default();
        let mut record = self.fixture.open_record(tracked.index)?;
        let inputs = merge_inputs(&record, &tracked.inputs, changed_inputs, unset)?;
        Ok(Box::new(move |run| {
            let plan = record.plan(run, inputs.clone())?;
            if replace == Replace::Refuse {
                plan.require_no_replacement()?;
            }
            let action = plan.action();
            let applied = record.apply_now(run, plan);
            // Even an update that failed may have changed the resource.
            tracked.latest = record.resource().cloned();
            applied?;
            tracked.inputs = inputs;
            let mut result = record.resource().map(id_and_outputs).unwrap_or_default();
            result.set("action", action.to_string());
            Ok(result)
        }))
    }

    fn prepare_read(&mut self, name: &str) -> Result<PreparedStep<'_>> {
        let tracked = self.resources.entry(name.into()).or_default();
        let provider = self.fixture.provider_of(tracked.index)?;
        let record =
            if self.fixture.has_record(tracked.index) { Some(self.fixture.open_record(tracked.index)?) } else { None };
        Ok(Box::new(move |run| {
            let found = match (record, &tracked.latest) {
                (Some(mut record), _) => record.read(run)?.cloned(),
                // A delete has removed the record, so read with the last state that it had.
                (None, Some(deleted)) => provider.read(run, deleted)?,
                (None, None) => None,
            };
            let mut result = found.as_ref().map(id_and_outputs).unwrap_or_default();
            result.set("exists", found.is_some());
            if found.is_some() {
                tracked.latest = found;
            }
            Ok(result)
        }))
    }

    fn prepare_provision(&mut self, settings: &ProvisionerSettings, inputs: Map) -> Result<PreparedStep<'_>> {
        let request = ApplyRequest::new(inputs, self.scope.expand_map(&settings.connection)?);
        let provisioner = self.host.provisioner(&self.fixture.run()?, self.with_working_dir(&settings.spec))?;
        let is_local_exec = settings.spec.name == "local-exec";
        Ok(Box::new(move |run| {
            let mut output = String::new();
            let mut line_count = 0;
            let mut is_first_line = true;
            provisioner.apply(run, request, |line| {
                // local-exec first prints the command itself. Leave that line out, or `expect` could find its text
                // in the command instead of in the command's output.
                let repeats_command = is_local_exec && is_first_line && line.contains("Executing: ");
                is_first_line = false;
                if repeats_command {
                    return Ok(());
                }
                output.extend([line, "\n"]);
                line_count += 1;
                if output.len() > MAX_OUTPUT_BYTES || line_count > MAX_OUTPUT_LINES {
                    return Err(Error::Invalid("its output is past the limit of 16 MiB or a million lines".into()));
                }
                Ok(())
            })?;
            Ok(props! { "lines": output.lines().collect::<Vec<_>>(), "output": output.trim_end_matches('\n') })
        }))
    }

    fn prepare_query(&self, settings: &QuerySettings) -> Result<PreparedStep<'_>> {
        let host = self.host;
        let project = Project::open(&settings.directory)?;
        let config = self.scope.expand_map(&settings.config)?;
        let stack = host.stack_with_config(&project, settings.stack.as_deref(), config)?;
        let query = Query::new(project, stack).args(&settings.args);
        Ok(Box::new(move |run| Ok(props! { "outputs": query.start(host, run)?.wait()? })))
    }

    /// Returns the target for a create step's record.
    fn target(&self, urn: Urn, provider: &ProviderSettings, provisioners: &[ProvisionerSettings]) -> Result<Target> {
        let config = self.config(provider)?;
        let steps = provisioners.iter().map(|settings| self.provisioner_step(settings)).collect::<Result<_>>()?;
        Ok(Target::new(urn, self.with_working_dir(&provider.spec)).with_config(config).with_steps(steps))
    }

    /// Returns a provider's configuration, with its references expanded.
    fn config(&self, provider: &ProviderSettings) -> Result<Config> {
        Ok(provider.config_with(self.scope.expand_map(&provider.config)?))
    }

    /// Returns the spec with the scenario's temporary directory as its working directory, unless it has its own.
    fn with_working_dir(&self, spec: &PluginSpec) -> PluginSpec {
        let mut spec = spec.clone();
        spec.working_dir.get_or_insert_with(|| self.fixture.working_dir());
        spec
    }

    /// Returns a provisioner to attach to a resource.
    ///
    /// Its references are expanded twice: with `${self}` unknown to validate it, and with the resource to run it.
    fn provisioner_step(&self, settings: &ProvisionerSettings) -> Result<steps::Step> {
        let (config, connection) = expand_provisioner(settings, &self.scope, Value::Unknown)?;
        let step = steps::Step::new(self.with_working_dir(&settings.spec), config)?
            .connection(connection)
            .when(settings.when)
            .on_failure(settings.on_failure);

        let settings = settings.clone();
        let scope = self.scope.clone();
        let scenario_path = self.scenario_path.to_owned();
        Ok(step.try_prepare(move |resource, request| {
            let (config, connection) = expand_provisioner(&settings, &scope, id_and_outputs(resource).into())
                .map_err(|error| error_at_line(&scenario_path, settings.line, error))?;
            request.config = config;
            request.connection = connection;
            Ok(())
        }))
    }
}

/// Returns a provisioner's inputs and connection, expanded with `resource` as `${self}`.
fn expand_provisioner(settings: &ProvisionerSettings, scope: &Scope, resource: Value) -> Result<(Map, Map)> {
    let mut scope = scope.clone();
    scope.set("self", resource);
    Ok((scope.expand_map(&settings.inputs)?, scope.expand_map(&settings.connection)?))
}

fn id_and_outputs(resource: &Resource) -> Map {
    props! { "id": resource.id_value(), "outputs": resource.outputs.clone() }
}

/// Returns the old inputs with `changed` laid over them and `unset` removed. What was secret stays secret.
fn merge_inputs(record: &Record<'_>, old: &Map, changed: Map, unset: &[PropertyPath]) -> Result<Map> {
    let mut inputs = old.clone();
    inputs.extend(changed);
    restore_marks(old, &mut inputs);
    record.state().unset(&mut inputs, unset)?;
    Ok(inputs)
}
