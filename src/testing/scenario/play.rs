//! Runs a scenario's steps, and judges each.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use super::actions::describe;
use super::{Action, Scenario, Step, expectations};
use crate::discovery::PluginSpec;
use crate::error::{Error, Result};
use crate::formats::error_at_line;
use crate::host::Host;
use crate::props;
use crate::pulumi::Project;
use crate::resource::Resource;
use crate::testing::pattern::Pattern;
use crate::testing::references::Scope;
use crate::testing::report::{INTERRUPTED, Tally};
use crate::testing::rig::{Rig, watched};
use crate::testing::{Driver, Report, Verdict};
use crate::value::Map;

impl Driver<'_> {
    /// Finds what a scenario lacks on this host: a variable, a plugin or a project. Starts nothing.
    pub fn check(&self, scenario: &Scenario) -> Result<()> {
        let mistake = |line, error: Error| error_at_line(&scenario.path, line, error);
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
        let (mut stage, mut failed) =
            (Stage { host: self.host, path: &scenario.path, rig, scope, resources: HashMap::new() }, false);
        for step in &scenario.steps {
            let verdict = match () {
                () if self.interrupt.is_stopped() => Verdict::Skipped(INTERRUPTED.into()),
                () if failed => Verdict::Skipped("an earlier step failed".into()),
                () => {
                    let mut faults = stage.play(step, scenario.timeout).unwrap_or_else(|error| vec![error.to_string()]);
                    // Whatever it gave then is no result to go by.
                    faults.extend((self.interrupt.is_stopped() && faults.is_empty()).then(|| INTERRUPTED.into()));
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
            None => Err(error_at_line(&scenario.path, *line, format!("the variable {name} is not set, or not UTF-8"))),
        };
        scenario.variables.iter().map(value).collect()
    }
}

pub(super) struct Stage<'a> {
    pub(super) host: &'a Host,
    pub(super) path: &'a Path,
    pub(super) rig: Rig<'a>,
    pub(super) scope: Scope,
    pub(super) resources: HashMap<String, Known>,
}

/// What a record does not keep.
#[derive(Default)]
pub(super) struct Known {
    pub(super) number: usize,
    /// With those that are write-only.
    pub(super) inputs: Map,
    /// Even once it is deleted.
    pub(super) last: Option<Resource>,
}

impl Stage<'_> {
    /// Gives what is wrong. An error is a failure that the step could not have expected.
    fn play(&mut self, step: &Step, timeout: Duration) -> Result<Vec<String>> {
        let fill =
            |pattern: &Option<Pattern>| pattern.as_ref().map(|it| expectations::fill(it, &self.scope)).transpose();
        let (expect, error, inputs) = (fill(&step.expect)?, fill(&step.error)?, self.filled(&step.inputs)?);
        let (host, run, (after, within)) = (self.host, self.rig.run()?, step.stop.unwrap_or((timeout, Duration::MAX)));
        let (answer, stopped) = match self.prepare(step, inputs) {
            Ok(work) => watched(&run, after, within, || work(&run))?,
            Err(mistake @ Error::Invalid(_)) => return Err(mistake),
            // A configuration that is refused may be just what is expected.
            Err(error) => (Err(error), None),
        };
        self.keep(step, answer.as_ref().ok());
        if let Err(mistake @ Error::File { path, .. }) = &answer
            && path == self.path
        {
            return Err(mistake.clone());
        }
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
                let minded = matches!(&expect, Some(Pattern::Map(fields, _)) if fields.contains_key("exists"));
                let is_gone = result.get("exists") == Some(&false.into()) && !minded;
                let mut faults = expect.map(|expect| compare(&expect, result)).unwrap_or_default();
                faults.extend(is_gone.then(|| "the resource is gone".into()));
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
        self.scope.0.extend(step.name.clone().and_then(|name| Some((name, result?.clone().into()))));
    }

    pub(super) fn filled(&self, map: &Map) -> Result<Map> {
        self.scope.fill_map(map)
    }
}
