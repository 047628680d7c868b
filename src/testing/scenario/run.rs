//! Runs a scenario's steps in order, and decides whether each has passed.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use super::executor::Executor;
use super::expectations::expand_references;
use super::warnings::Warnings;
use super::{Action, Scenario, Step};
use crate::formats::error_at_line;
use crate::formats::references::Scope;
use crate::testing::Driver;
use crate::testing::fixture::{CreatedResource, Fixture, Sharing};
use crate::testing::pattern::{Mask, Pattern};
use crate::testing::report::{INTERRUPTED, Report, ReportBuilder, Verdict};
use crate::testing::timeout::{TimeLimits, Timed, with_time_limits};
use crate::{Error, Map, PluginSpec, Project, Result, Value, props};

/// A scenario whose steps have run, and whose resources still exist. It comes from [`Driver::run_steps`].
///
/// Its providers are still running. Dropping it [cleans up](ScenarioRun::clean_up), and blocks until that is done.
///
/// ```
/// use provhost::Host;
/// use provhost::record::Record;
/// use provhost::testing::{Driver, Scenario};
///
/// let yaml = "steps: [{create: 'fs:index:File', inputs: {path: note, content: Hello}}]";
/// let scenario = Scenario::from_yaml("note.yaml", yaml)?;
/// let host = Host::from_env()?;
/// let driver = Driver::new(&host);
///
/// let ran = driver.run_steps(&scenario)?;
/// let note = &ran.resources()[0];
/// assert_eq!(Record::open(&host, &note.record)?.resource().unwrap().outputs["size"], 5.into());
/// ran.clean_up().assert_passed();
/// # Ok::<(), provhost::Error>(())
/// ```
#[must_use = "only the report of clean_up or keep says whether the scenario passed"]
pub struct ScenarioRun<'a> {
    /// This is `None` only once the resources have been cleaned up or kept.
    unfinished: Option<(Executor<'a>, ReportBuilder<'a>)>,
    timeout: Duration,
}

impl<'a> ScenarioRun<'a> {
    /// Returns the results of the steps.
    pub fn report(&self) -> &Report {
        &self.parts().1.report
    }

    /// Returns the resources that the steps have created and not deleted, oldest first.
    pub fn resources(&self) -> Vec<CreatedResource> {
        let executor = &self.parts().0;
        let inputs: HashMap<_, _> =
            executor.resources.values().map(|tracked| (tracked.index, &tracked.inputs)).collect();
        let mut resources = Vec::new();
        for (index, name, record) in executor.fixture.created() {
            if let Some(&inputs) = inputs.get(&index) {
                resources.push(CreatedResource { name: name.into(), record, inputs: inputs.clone() });
            }
        }
        resources
    }

    /// Deletes the resources, newest first, and returns the whole report. Blocks until that is done.
    pub fn clean_up(mut self) -> Report {
        self.finish_with_clean_up().unwrap_or_default()
    }

    /// Leaves the resources, their records and the temporary directory in place. [`Report::kept`] lists the records.
    pub fn keep(mut self) -> Report {
        let Some((executor, mut builder)) = self.unfinished.take() else { return Report::default() };
        executor.fixture.keep(&mut builder);
        builder.finish()
    }

    fn finish_with_clean_up(&mut self) -> Option<Report> {
        let (executor, mut builder) = self.unfinished.take()?;
        executor.fixture.clean_up(&mut builder, self.timeout);
        Some(builder.finish())
    }

    fn parts(&self) -> &(Executor<'a>, ReportBuilder<'a>) {
        self.unfinished.as_ref().expect("only the methods that consume the value finish it")
    }
}

impl Drop for ScenarioRun<'_> {
    fn drop(&mut self) {
        let _ = self.finish_with_clean_up();
    }
}

impl fmt::Debug for ScenarioRun<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScenarioRun").field("report", self.report()).finish_non_exhaustive()
    }
}

impl Driver<'_> {
    /// Checks that this host has all that a scenario needs, without starting anything.
    ///
    /// # Errors
    ///
    /// Returns [`Error::File`], with the scenario's line, if an environment variable is not set, a plugin is not found
    /// or a Pulumi project cannot be opened.
    pub fn check(&self, scenario: &Scenario) -> Result<()> {
        self.check_with(scenario, &mut HashSet::new())
    }

    /// Like [`check`](Driver::check), but does not look again for the plugins in `found`, and adds to those.
    pub(super) fn check_with(&self, scenario: &Scenario, found: &mut HashSet<PluginSpec>) -> Result<()> {
        self.read_variables(scenario)?;
        let mut require_plugin = |spec: &PluginSpec, line| {
            if !found.contains(spec) {
                self.host.locate(spec).map_err(|error| error_at_line(&scenario.path, line, error))?;
                found.insert(spec.clone());
            }
            Ok::<(), Error>(())
        };
        for step in &scenario.steps {
            if let Some(provider) = &step.provider {
                require_plugin(&provider.spec, provider.line)?;
            }
            match &step.action {
                Action::Create { provisioners, .. } => {
                    for provisioner in provisioners {
                        require_plugin(&provisioner.spec, provisioner.line)?;
                    }
                }
                Action::Provision(provisioner) => require_plugin(&provisioner.spec, provisioner.line)?,
                Action::Query(query) => {
                    Project::open(&query.directory).map_err(|error| error_at_line(&scenario.path, step.line, error))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Runs a scenario's steps until one fails, and then deletes what they created. Blocks until all that is done.
    ///
    /// # Errors
    ///
    /// A step that fails is in the report, and is not an error. An error means that nothing was run: [`Driver::check`]
    /// failed, or a run or the temporary directory could not be set up.
    pub fn test(&self, scenario: &Scenario) -> Result<Report> {
        Ok(self.run_steps(scenario)?.clean_up())
    }

    /// Like [`test`](Driver::test), but returns before the clean-up, so that you can look at the resources or keep them.
    ///
    /// # Errors
    ///
    /// Fails as [`test`](Driver::test) does.
    pub fn run_steps<'a>(&'a self, scenario: &'a Scenario) -> Result<ScenarioRun<'a>> {
        self.run_steps_watching(scenario, |_| {})
    }

    /// Like [`run_steps`](Driver::run_steps), but calls `watch` after each step that creates, imports or updates a
    /// resource. So it also sees the states that later steps change or delete.
    ///
    /// # Errors
    ///
    /// Fails as [`test`](Driver::test) does.
    pub(in crate::testing) fn run_steps_watching<'a>(
        &'a self,
        scenario: &'a Scenario,
        watch: impl FnMut(CreatedResource),
    ) -> Result<ScenarioRun<'a>> {
        self.check(scenario)?;
        self.run_checked_steps(scenario, watch)
    }

    pub(super) fn run_checked_steps<'a>(
        &'a self,
        scenario: &'a Scenario,
        mut watch: impl FnMut(CreatedResource),
    ) -> Result<ScenarioRun<'a>> {
        let mut builder = ReportBuilder::new(self, &scenario.name);
        let variables = self.read_variables(scenario)?;
        let needs_new_providers = scenario.steps.iter().any(needs_new_providers);
        let fixture = Fixture::new(self, if needs_new_providers { Sharing::Refused } else { Sharing::Allowed })?;
        let scope = Scope::new(props! {
            "env": variables,
            "tmp": fixture.working_dir().display().to_string(),
            "dir": scenario.directory.display().to_string(),
        });
        let mut executor = Executor::new(self.host, &scenario.path, fixture, scope);
        let mut has_failed = false;
        for step in &scenario.steps {
            let verdict = if self.interrupt.is_stopped() {
                Verdict::Skipped(INTERRUPTED.into())
            } else if has_failed {
                Verdict::Skipped("an earlier step failed".into())
            } else {
                self.test_step(&mut executor, scenario, step)
            };
            has_failed |= matches!(verdict, Verdict::Failed(_));
            let written = if verdict == Verdict::Passed { executor.resource_written_by(step) } else { None };
            builder.add_case(&step.title, verdict);
            if let Some(resource) = written {
                watch(resource);
            }
        }
        executor.fixture.finish_run();
        Ok(ScenarioRun { unfinished: Some((executor, builder)), timeout: scenario.timeout })
    }

    /// Runs a step, and returns its verdict. A failure ends with the step's file and line.
    fn test_step(&self, executor: &mut Executor<'_>, scenario: &Scenario, step: &Step) -> Verdict {
        let mut failures = run_step(executor, step, scenario.timeout).unwrap_or_else(|error| vec![error.to_string()]);
        // The result of a step that was interrupted proves nothing, even if it is the expected one.
        if failures.is_empty() && self.interrupt.is_stopped() {
            failures.push(INTERRUPTED.into());
        }
        if !failures.is_empty() {
            failures.push(format!("at {}:{}", scenario.path.display(), step.line));
        }
        Verdict::from_failures(failures)
    }

    /// Returns the values of the environment variables that a scenario refers to.
    fn read_variables(&self, scenario: &Scenario) -> Result<Map> {
        let mut values = Map::new();
        for (name, line) in &scenario.variables {
            let Some(value) = self.host.variable(name).and_then(|value| value.to_str()) else {
                let reason = format!("the variable {name} is not set, or not UTF-8");
                return Err(error_at_line(&scenario.path, *line, reason));
            };
            values.insert(name.clone(), value.into());
        }
        Ok(values)
    }
}

/// Returns whether a step might go differently with providers that other scenarios use before or after it.
///
/// A command can change anything, such as the server that a provider is connected to. Some warnings come only when a
/// provider is configured.
fn needs_new_providers(step: &Step) -> bool {
    match &step.action {
        Action::Provision(_) => true,
        Action::Create { provisioners, .. } if !provisioners.is_empty() => true,
        _ => step.expect_warnings.is_some(),
    }
}

/// Runs a step, and returns a message for each way in which it was not as expected.
///
/// An `Err` is a problem that `expect_error` must not match, such as a mistake in the scenario itself.
fn run_step(executor: &mut Executor<'_>, step: &Step, timeout: Duration) -> Result<Vec<String>> {
    let expand = |pattern| expand_references(pattern, &executor.scope);
    let expect = step.expect.as_ref().map(expand).transpose()?;
    let expect_error = step.expect_error.as_ref().map(expand).transpose()?;
    let expand_all = |patterns: &[Pattern]| -> Result<Vec<Pattern>> {
        patterns.iter().map(|pattern| expand_references(pattern, &executor.scope)).collect()
    };
    let expect_warnings = step.expect_warnings.as_deref().map(expand_all).transpose()?;
    let inputs = executor.scope.expand_map(&step.inputs)?;

    let run = executor.fixture.run()?;
    let warnings = expect_warnings.map(|expected| (Warnings::collect(executor.host, &run), expected));
    let limits = step.planned_stop.unwrap_or(TimeLimits { stop_after: timeout, kill_after: Duration::MAX });
    let timed = match executor.prepare(step, inputs) {
        Ok(call) => with_time_limits(&run, limits, || call(&run))?,
        Err(mistake @ Error::Invalid(_)) => return Err(mistake),
        // The step may expect this error, for example when the provider refuses its configuration.
        Err(error) => Timed { result: Err(error), time_after_stop: None },
    };
    executor.remember(step, timed.result.as_ref().ok());
    // A bad `${self…}` in an attached provisioner is found only now.
    if let Err(mistake @ Error::File { path, .. }) = &timed.result
        && path == executor.scenario_path
    {
        return Err(mistake.clone());
    }

    if let Some(failure) = check_timing(&timed, step.planned_stop, timeout) {
        return Ok(vec![failure]);
    }
    let mask = |text: &str| executor.host.mask(text);
    let was_stopped = timed.time_after_stop.is_some();
    let mut failures = match (timed.result, expect_error) {
        (Err(error), Some(Pattern::Any)) if error.is_plugin_dead() || matches!(error, Error::Invalid(_)) => {
            vec![format!("expected the plugin to refuse, but {error}")]
        }
        (Err(error), Some(pattern)) => {
            let actual = props! { "error": error.to_string() };
            Pattern::subset([("error".into(), pattern)]).mismatches(&actual.into(), &mask)
        }
        (Ok(_), Some(_)) => vec!["expected an error, but it succeeded".into()],
        // Failing is the normal answer to a planned stop.
        (Err(Error::Stopped | Error::Failed(_)), None) if was_stopped && expect.is_none() => Vec::new(),
        (Err(error), None) => vec![error.to_string()],
        (Ok(result), None) => check_result(result, expect.as_ref(), &mask),
    };
    if let Some((warnings, expected)) = warnings {
        failures.extend(warnings.check(&expected));
    }
    Ok(failures)
}

/// Returns a failure if a step timed out, or if its planned stop did not go as planned.
fn check_timing(timed: &Timed<Result<Map>>, planned_stop: Option<TimeLimits>, timeout: Duration) -> Option<String> {
    let Some(TimeLimits { stop_after, kill_after }) = planned_stop else {
        if timed.time_after_stop.is_some() {
            return Some(format!("it was stopped, since it took longer than {timeout:?}"));
        }
        return None;
    };
    match (timed.time_after_stop, &timed.result) {
        (None, Ok(_)) => Some(format!("it had ended before its stop, which was due after {stop_after:?}")),
        (None, Err(error)) => Some(format!("it had failed before its stop: {error}")),
        (Some(time), _) if time >= kill_after => {
            Some(format!("it did not end within {kill_after:?} of its stop, and was killed"))
        }
        (Some(_), Err(error @ Error::Aborted { .. })) => Some(format!("it ignored its stop: {error}")),
        (Some(_), _) => None,
    }
}

/// Compares a step's result with its `expect`. A read that finds nothing fails, unless `expect` mentions `exists`.
fn check_result(result: Map, expect: Option<&Pattern>, mask: Mask<'_>) -> Vec<String> {
    let is_gone = result.get("exists") == Some(&Value::from(false));
    let mentions_exists = matches!(expect, Some(Pattern::Map(fields, _)) if fields.contains_key("exists"));
    let mut failures = match expect {
        Some(pattern) => pattern.mismatches(&result.into(), mask),
        None => Vec::new(),
    };
    if is_gone && !mentions_exists {
        failures.push("the resource is gone".into());
    }
    failures
}
