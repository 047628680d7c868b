//! Runs a scenario's steps, and judges each.

use std::collections::HashMap;
use std::time::Duration;

use super::source::fault;
use super::{Action, Provider, Provisioner, Scenario, Step, expectations};
use crate::driver::record::{Options, Target};
use crate::driver::steps;
use crate::driver::testing::pattern::Pattern;
use crate::driver::testing::references::Scope;
use crate::driver::testing::report::{INTERRUPTED, Tally};
use crate::driver::testing::rig::{Rig, watched};
use crate::driver::testing::{Driver, Report, Verdict};
use crate::error::{Error, Result};
use crate::host::{Config, Host};
use crate::plugin::PluginSpec;
use crate::props;
use crate::provider::{Parameters, restore_marks};
use crate::provisioner::ApplyRequest;
use crate::pulumi::Project;
use crate::query::Query;
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::value::{Map, Value};

/// A provisioner that prints more than this fails its step.
const LONGEST_OUTPUT: usize = 16 << 20;

impl Driver<'_> {
    /// Finds what a scenario lacks on this host: a variable, a plugin or a project. Starts nothing.
    pub fn check(&self, scenario: &Scenario) -> Result<()> {
        let mistake = |line, error: Error| fault(&scenario.path, line, error);
        self.environment(scenario)?;
        let locate = |line, spec: &PluginSpec| self.host.locate(spec).map(drop).map_err(|error| mistake(line, error));
        scenario.steps.iter().try_for_each(|step| match &step.action {
            Action::Create { provider, provisioners, .. } => locate(provider.line, &provider.spec)
                .and(provisioners.iter().try_for_each(|it| locate(it.line, &it.spec))),
            Action::Invoke { provider, .. } => locate(provider.line, &provider.spec),
            Action::Provision(provisioner) => locate(provisioner.line, &provisioner.spec),
            Action::Query { folder, .. } => Project::open(folder).map(drop).map_err(|error| mistake(step.line, error)),
            _ => Ok(()),
        })
    }

    /// Runs a scenario until a step fails, and then deletes what it created. An error means that nothing was run.
    pub fn test(&self, scenario: &Scenario) -> Result<Report> {
        self.check(scenario)?;
        let (env, rig, mut tally) = (self.environment(scenario)?, Rig::new(self)?, Tally::new(self, &scenario.name));
        let [tmp, dir] = [&rig.working_dir(), &scenario.folder].map(|folder| folder.display().to_string());
        let scope = Scope(props! { "env": env, "tmp": tmp, "dir": dir });
        let (mut stage, mut failed) = (Stage { host: self.host, rig, scope, resources: HashMap::new() }, false);
        for step in &scenario.steps {
            let verdict = match () {
                () if self.interrupt.is_stopped() => Verdict::Skipped(INTERRUPTED.into()),
                () if failed => Verdict::Skipped("an earlier step failed".into()),
                () => {
                    let faults = stage.play(step, scenario.timeout).unwrap_or_else(|error| vec![error.to_string()]);
                    failed = !faults.is_empty();
                    let place = failed.then(|| format!("at {}:{}", scenario.path.display(), step.line));
                    Verdict::of(faults.into_iter().chain(place).collect())
                }
            };
            tally.add(&step.title, verdict);
        }
        stage.rig.clean_up(&mut tally, scenario.timeout);
        Ok(tally.finish())
    }

    fn environment(&self, scenario: &Scenario) -> Result<Map> {
        let value = |(name, line): (&String, &usize)| match self.host.variable(name).and_then(|value| value.to_str()) {
            Some(value) => Ok((name.clone(), value.into())),
            None => Err(fault(&scenario.path, *line, format!("the variable {name} is not set, or not UTF-8"))),
        };
        scenario.variables.iter().map(value).collect()
    }
}

struct Stage<'a> {
    host: &'a Host,
    rig: Rig<'a>,
    scope: Scope,
    resources: HashMap<String, Known>,
}

/// What a record does not keep.
#[derive(Default)]
struct Known {
    number: usize,
    /// With those that are write-only.
    inputs: Map,
    /// Even once it is deleted.
    last: Option<Resource>,
}

/// A step whose plugin is running and whose references are filled in, so that a stop's clock measures the call alone.
type Work<'w> = Box<dyn FnOnce(&Run) -> Result<Map> + 'w>;

impl Stage<'_> {
    /// Gives what is wrong. An error is a failure that the step could not have expected.
    fn play(&mut self, step: &Step, timeout: Duration) -> Result<Vec<String>> {
        let fill =
            |pattern: &Option<Pattern>| pattern.as_ref().map(|it| expectations::fill(it, &self.scope)).transpose();
        let (expect, error, inputs) = (fill(&step.expect)?, fill(&step.error)?, self.filled(&step.inputs)?);
        let (host, run, (after, within)) = (self.host, self.rig.run()?, step.stop.unwrap_or((timeout, Duration::MAX)));
        let (answer, stopped) = match self.prepare(step, inputs) {
            Ok(work) => watched(&run, after, within, || work(&run))?,
            // A configuration that is refused may be just what is expected.
            Err(error) => (Err(error), None),
        };
        self.keep(step, answer.as_ref().ok());
        let compare = |pattern: &Pattern, actual: Map| pattern.mismatches(&actual.into(), &|text| host.mask(text));
        Ok(match (answer, stopped, step.stop, error) {
            (_, Some(_), None, _) => vec![format!("it was stopped, since it took longer than {timeout:?}")],
            (_, Some(took), ..) if took >= within => {
                vec![format!("it did not end within {within:?} of its stop, and was killed")]
            }
            (Err(error @ Error::Aborted { .. }), Some(_), ..) => vec![format!("it did not heed its stop: {error}")],
            (Ok(_), None, Some(_), _) => vec![format!("it had ended before its stop, which was due after {after:?}")],
            (Err(error), None, Some(_), _) => vec![format!("it had failed before its stop: {error}")],
            (Err(error), .., Some(expected)) => {
                compare(&Pattern::subset([("error".into(), expected)]), props! { "error": error.to_string() })
            }
            (Ok(_), .., Some(_)) => vec!["expected an error, but it succeeded".into()],
            (Err(Error::Stopped | Error::Failed(_)), Some(_), ..) if expect.is_none() => Vec::new(),
            (Err(error), ..) => vec![error.to_string()],
            (Ok(result), ..) => {
                let mut faults = expect.as_ref().map(|expect| compare(expect, result.clone())).unwrap_or_default();
                let minded = matches!(&expect, Some(Pattern::Map(fields, _)) if fields.contains_key("exists"));
                faults.extend(
                    (result.get("exists") == Some(&false.into()) && !minded).then(|| "the resource is gone".into()),
                );
                faults
            }
        })
    }

    /// A resource's name always stands for its latest state.
    fn keep(&mut self, step: &Step, result: Option<&Map>) {
        let resource = match &step.action {
            Action::Create { .. } => step.name.as_ref(),
            Action::Update { resource, .. } | Action::Read { resource } => Some(resource),
            _ => None,
        };
        if let Some((name, known)) = resource.and_then(|name| Some((name, self.resources.get_mut(name)?))) {
            // A create that failed may have left one all the same.
            known.last = known.last.take().or_else(|| self.rig.stored(known.number));
            self.scope.0.extend(known.last.as_ref().map(|last| (name.clone(), describe(last).into())));
        }
        self.scope.0.extend(step.name.clone().zip(result.cloned().map(Value::from)));
    }

    fn filled(&self, map: &Map) -> Result<Map> {
        self.scope.fill_map(map).inspect(|filled| self.host.events().secrets.learn(filled))
    }

    fn prepare<'w>(&'w mut self, step: &'w Step, inputs: Map) -> Result<Work<'w>> {
        let host = self.host;
        Ok(match &step.action {
            Action::Create { token, provider, provisioners } => {
                let ((provider, config), name) = (self.setup(provider)?, step.name.as_deref().unwrap_or("resource"));
                let steps = provisioners.iter().map(|each| self.attached(each)).collect::<Result<_>>()?;
                let urn = Urn::from(token.as_str()).with_name(name);
                let number = self.rig.enlist(Target { urn, provider, config, steps, options: Options::default() });
                let known = self.resources.entry(step.name.clone().unwrap_or_default()).or_default();
                *known = Known { number, inputs: inputs.clone(), last: None };
                let rig = &mut self.rig;
                rig.provider_of(number)?;
                Box::new(move |run| {
                    known.last = rig.create(run, number, inputs, None)?.resource().cloned();
                    Ok(known.last.as_ref().map(describe).unwrap_or_default())
                })
            }
            Action::Diff { resource, unset } => {
                let known = &self.resources[resource];
                let (mut record, inputs) = (self.rig.open(known.number)?, over(&known.inputs, inputs, unset)?);
                Box::new(move |run| Ok(record.diff(run, inputs)?.summary()))
            }
            Action::Update { resource, unset, replace } => {
                let known = self.resources.entry(resource.clone()).or_default();
                let (mut record, inputs) = (self.rig.open(known.number)?, over(&known.inputs, inputs, unset)?);
                Box::new(move |run| {
                    let updated = record.update(run, inputs.clone(), *replace).map(|()| known.inputs = inputs);
                    known.last = record.resource().cloned();
                    updated.map(|()| record.resource().map(describe).unwrap_or_default())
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
                    let mut output = String::new();
                    provisioner.apply(run, request, |line| {
                        output.extend([line, "\n"]);
                        let too_long =
                            || Error::Invalid(format!("its output is past the limit of {} MiB", LONGEST_OUTPUT >> 20));
                        (output.len() <= LONGEST_OUTPUT).then_some(()).ok_or_else(too_long)
                    })?;
                    Ok(props! { "lines": output.lines().collect::<Vec<_>>(), "output": output.trim_end_matches('\n') })
                })
            }
            Action::Query { folder, stack, config, args } => {
                let project = Project::open(folder)?;
                let mut stack = host.stack(&project, stack.as_deref())?;
                let full = |key: String| if key.contains(':') { key } else { format!("{}:{key}", project.name()) };
                let config = self.filled(config)?.into_iter().map(|(key, value)| (full(key), value));
                stack.config = over(&stack.config, config.collect(), &[])?;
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
        Ok(step.try_prepare(move |resource, request| {
            fill(describe(resource).into()).map(|filled| (request.config, request.connection) = filled)
        }))
    }
}

fn describe(resource: &Resource) -> Map {
    props! { "id": resource.id_value(), "outputs": resource.outputs.clone() }
}

/// What was secret stays so.
fn over(earlier: &Map, given: Map, unset: &[String]) -> Result<Map> {
    let mut all = earlier.clone();
    all.extend(given);
    for key in unset {
        all.remove(key).ok_or_else(|| Error::Invalid(format!("there is no input {key:?} to unset")))?;
    }
    restore_marks(earlier, &mut all);
    Ok(all)
}
