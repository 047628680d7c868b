//! What each kind of step does.

use super::play::{Known, Stage};
use super::{Action, Provider, Provisioner, Step};
use crate::discovery::PluginSpec;
use crate::error::{Error, Result};
use crate::formats::error_at_line;
use crate::host::Config;
use crate::props;
use crate::provider::{Parameters, restore_marks};
use crate::provisioner::ApplyRequest;
use crate::pulumi::Project;
use crate::query::Query;
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::state::record::{Record, Replace, Target};
use crate::state::steps;
use crate::value::{Map, PropertyPath, Value};

/// A provisioner that prints more than this fails its step.
const LONGEST_OUTPUT: usize = 16 << 20;
const MOST_LINES: usize = 1_000_000;

/// A step whose plugin is running and whose references are filled in, so that a stop's clock measures the call alone.
type Work<'w> = Box<dyn FnOnce(&Run) -> Result<Map> + 'w>;

impl Stage<'_> {
    pub(super) fn prepare<'w>(&'w mut self, step: &'w Step, inputs: Map) -> Result<Work<'w>> {
        let host = self.host;
        Ok(match &step.action {
            Action::Create { token, provider, provisioners } => {
                let ((provider, config), name) = (self.setup(provider)?, step.name.as_deref().unwrap_or("resource"));
                let steps = provisioners.iter().map(|each| self.attached(each)).collect::<Result<_>>()?;
                let urn = Urn::from(token.as_str()).with_name(name);
                let number = self.rig.enlist(Target::new(urn, provider).with_config(config).with_steps(steps));
                let known = self.resources.entry(step.name.clone().unwrap_or_default()).or_default();
                *known = Known { number, inputs: inputs.clone(), last: None };
                let mut record = self.rig.blank(number)?;
                Box::new(move |run| {
                    record.update(run, inputs, Replace::Refuse)?;
                    known.last = record.resource().cloned();
                    Ok(known.last.as_ref().map(describe).unwrap_or_default())
                })
            }
            Action::Diff { resource, unset } => {
                let known = &self.resources[resource];
                let mut record = self.rig.open(known.number)?;
                let inputs = next_inputs(&record, &known.inputs, inputs, unset)?;
                Box::new(move |run| Ok(record.plan(run, inputs)?.summary()))
            }
            Action::Update { resource, unset, replace } => {
                let known = self.resources.entry(resource.clone()).or_default();
                let mut record = self.rig.open(known.number)?;
                let inputs = next_inputs(&record, &known.inputs, inputs, unset)?;
                Box::new(move |run| {
                    let plan = record.plan(run, inputs.clone())?;
                    if *replace == Replace::Refuse {
                        plan.require_no_replacement()?;
                    }
                    let action = plan.action();
                    let applied = record.apply_now(run, plan);
                    known.last = record.resource().cloned();
                    applied?;
                    known.inputs = inputs;
                    let mut result = record.resource().map(describe).unwrap_or_default();
                    result.set("action", action.to_string());
                    Ok(result)
                })
            }
            Action::Read { resource } => {
                let known = self.resources.entry(resource.clone()).or_default();
                let provider = self.rig.provider_of(known.number)?;
                let record = self.rig.exists(known.number).then(|| self.rig.open(known.number)).transpose()?;
                Box::new(move |run| {
                    let found = match (record, &known.last) {
                        (Some(mut record), _) => record.read(run)?.cloned(),
                        (None, Some(deleted)) => provider.read(run, deleted)?,
                        (None, None) => None,
                    };
                    let mut result = found.as_ref().map(describe).unwrap_or_default();
                    result.insert("exists".into(), found.is_some().into());
                    known.last = found.or(known.last.take());
                    Ok(result)
                })
            }
            Action::Delete { resource } => {
                let record = self.rig.open(self.resources[resource].number)?;
                Box::new(|run| record.delete(run).map(|()| Map::new()))
            }
            Action::Invoke { token, provider } => {
                let (spec, config) = self.setup(provider)?;
                let provider = self.rig.provider(&spec, &config)?;
                Box::new(move |run| Ok(props! { "outputs": provider.invoke(run, token, inputs)? }))
            }
            Action::Provision(Provisioner { spec, connection, .. }) => {
                let request = ApplyRequest { config: inputs, connection: self.filled(connection)?, resource: None };
                let provisioner = host.provisioner(&self.rig.run()?, self.in_working_dir(spec))?;
                Box::new(move |run| {
                    let (mut output, mut lines, mut echoes) = (String::new(), 0, spec.name == "local-exec");
                    provisioner.apply(run, request, |line| {
                        // It first repeats its command, which would meet any expectation of that command's output.
                        if std::mem::take(&mut echoes) && line.contains("Executing: ") {
                            return Ok(());
                        }
                        output.extend([line, "\n"]);
                        lines += 1;
                        let too_long =
                            || Error::Invalid("its output is past the limit of 16 MiB in a million lines".into());
                        (output.len() <= LONGEST_OUTPUT && lines <= MOST_LINES).then_some(()).ok_or_else(too_long)
                    })?;
                    Ok(props! { "lines": output.lines().collect::<Vec<_>>(), "output": output.trim_end_matches('\n') })
                })
            }
            Action::Query { folder, stack, config, args } => {
                let project = Project::open(folder)?;
                let stack = host.stack_with_config(&project, stack.as_deref(), self.filled(config)?)?;
                Box::new(move |run| {
                    Ok(props! { "outputs": Query::new(project, stack).args(args).start(host, run)?.wait()? })
                })
            }
        })
    }

    fn in_working_dir(&self, spec: &PluginSpec) -> PluginSpec {
        PluginSpec { working_dir: spec.working_dir.clone().or_else(|| Some(self.rig.working_dir())), ..spec.clone() }
    }

    fn setup(&self, Provider { spec, config, parameters, .. }: &Provider) -> Result<(PluginSpec, Config)> {
        let parameters = (!parameters.is_empty()).then(|| Parameters::Args(parameters.clone()));
        Ok((self.in_working_dir(spec), Config { values: self.filled(config)?, parameters }))
    }

    /// `${self}` is unknown while the step is validated, and filled in when it runs.
    fn attached(&self, provisioner: &Provisioner) -> Result<steps::Step> {
        let (scope, Provisioner { spec, inputs, connection, when, on_failure, .. }) =
            (self.scope.clone(), provisioner.clone());
        let fill = move |resource: Value| {
            let mut scope = scope.clone();
            scope.0.insert("self".into(), resource);
            Ok((scope.fill_map(&inputs)?, scope.fill_map(&connection)?))
        };
        let (config, connection) = fill(Value::Unknown)?;
        let step = steps::Step::new(self.in_working_dir(&spec), config)?
            .connection(connection)
            .when(when)
            .on_failure(on_failure);
        let (path, line) = (self.path.to_owned(), provisioner.line);
        Ok(step.try_prepare(move |resource, request| {
            let filled = fill(describe(resource).into()).map_err(|error: Error| error_at_line(&path, line, error));
            filled.map(|filled| (request.config, request.connection) = filled)
        }))
    }
}

pub(super) fn describe(resource: &Resource) -> Map {
    props! { "id": resource.id_value(), "outputs": resource.outputs.clone() }
}

fn next_inputs(record: &Record<'_>, earlier: &Map, given: Map, unset: &[PropertyPath]) -> Result<Map> {
    let mut inputs = over(earlier, given);
    record.state().unset(&mut inputs, unset)?;
    Ok(inputs)
}

/// What was secret stays so.
fn over(earlier: &Map, given: Map) -> Map {
    let mut all = earlier.clone();
    all.extend(given);
    restore_marks(earlier, &mut all);
    all
}
