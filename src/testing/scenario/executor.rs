//! What a running scenario remembers between its steps, and the steps that run a provisioner or a program.

use std::collections::HashMap;
use std::path::Path;

use super::{Action, QuerySettings, Step};
use crate::formats::error_at_line;
use crate::formats::references::Scope;
use crate::provisioner::ApplyRequest;
use crate::query::Query;
use crate::record::Target;
use crate::state::plugin_settings::ProvisionerSettings;
use crate::testing::fixture::{Fixture, ResourceIndex};
use crate::{
    Config, Error, Host, Map, PluginSpec, Project, ProviderHandle, Resource, Result, Run, Urn, Value, props, steps,
};

// A provisioner that prints more than either of these fails its step.
const MAX_OUTPUT_BYTES: usize = 16 << 20;
const MAX_OUTPUT_LINES: usize = 1_000_000;

/// A step whose plugin is running and whose references are expanded. Calling it returns the step's result.
///
/// Preparing is separate from calling so that `stop_after` and the timeout measure only the call.
pub(super) type PreparedStep<'a> = Box<dyn FnOnce(&Run) -> Result<Map> + 'a>;

/// Carries out the steps of one scenario.
pub(super) struct Executor<'a> {
    pub(super) host: &'a Host,
    pub(super) scenario_path: &'a Path,
    pub(super) fixture: Fixture<'a>,
    /// What references can name, including the results so far.
    pub(super) scope: Scope,
    /// The resources that steps have created or imported, by their `as` name or else the number of their step.
    pub(super) resources: HashMap<String, TrackedResource>,
}

/// What a scenario knows about a resource beyond its record.
#[derive(Default)]
pub(super) struct TrackedResource {
    pub(super) index: ResourceIndex,
    /// Its inputs, including the write-only ones, which a record does not store.
    pub(super) inputs: Map,
    /// Its latest state. This outlives a delete, so that a later step can check that it is gone.
    pub(super) latest: Option<Resource>,
}

impl<'a> Executor<'a> {
    pub(super) fn new(host: &'a Host, scenario_path: &'a Path, fixture: Fixture<'a>, scope: Scope) -> Executor<'a> {
        Executor { host, scenario_path, fixture, scope, resources: HashMap::new() }
    }
}

impl Executor<'_> {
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
                self.scope.set(name, latest.id_and_outputs());
            }
        }
        if let Some(name) = &step.result_name
            && let Some(result) = result
        {
            self.scope.set(name, result.clone());
        }
    }

    pub(super) fn prepare_provision(
        &mut self,
        settings: &ProvisionerSettings,
        inputs: Map,
    ) -> Result<PreparedStep<'_>> {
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

    pub(super) fn prepare_query(&self, settings: &QuerySettings) -> Result<PreparedStep<'_>> {
        let host = self.host;
        let project = Project::open(&settings.directory)?;
        let config = self.scope.expand_map(&settings.config)?;
        let stack = host.stack_with_config(&project, settings.stack.as_deref(), config)?;
        let query = Query::new(project, stack).args(&settings.args);
        Ok(Box::new(move |run| Ok(props! { "outputs": query.start(host, run)?.wait()? })))
    }

    /// Returns the target for a resource that a step creates or imports.
    pub(super) fn target(&self, urn: &Urn, step: &Step) -> Result<Target> {
        let (spec, config) = self.provider_setup(step)?.expect("a step that names a type has a provider");
        Ok(Target::new(urn, spec).with_config(config))
    }

    pub(super) fn start_provider(&mut self, step: &Step) -> Result<ProviderHandle> {
        let (spec, config) = self.provider_setup(step)?.expect("a step that names a token has a provider");
        self.fixture.provider(&spec, &config)
    }

    /// Returns the spec of a step's provider, if it has one, and its configuration with the references expanded.
    pub(super) fn provider_setup(&self, step: &Step) -> Result<Option<(PluginSpec, Config)>> {
        let Some(provider) = &step.provider else { return Ok(None) };
        let config = provider.config_with(self.scope.expand_map(&provider.config)?);
        Ok(Some((self.with_working_dir(&provider.spec), config)))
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
    pub(super) fn provisioner_step(&self, settings: &ProvisionerSettings) -> Result<steps::Step> {
        let (config, connection) = expand_provisioner(settings, &self.scope, Value::Unknown)?;
        let step = steps::Step::new(self.with_working_dir(&settings.spec), config)?
            .connection(connection)
            .when(settings.when)
            .on_failure(settings.on_failure);

        let settings = settings.clone();
        let scope = self.scope.clone();
        let scenario_path = self.scenario_path.to_owned();
        Ok(step.try_prepare(move |resource, request| {
            let (config, connection) = expand_provisioner(&settings, &scope, resource.id_and_outputs().into())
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
