//! Runs a scenario's steps in order, and decides whether each has passed.

use std::time::Duration;

use super::actions::Executor;
use super::expectations::expand_references;
use super::{Action, Scenario, Step};
use crate::formats::error_at_line;
use crate::formats::references::Scope;
use crate::testing::Driver;
use crate::testing::fixture::Fixture;
use crate::testing::pattern::{Mask, Pattern};
use crate::testing::report::{INTERRUPTED, Report, ReportBuilder, Verdict};
use crate::testing::timeout::{TimeLimits, Timed, with_time_limits};
use crate::{Error, Map, PluginSpec, Project, Result, Value, props};

impl Driver<'_> {
    /// Checks that this host has all that a scenario needs, without starting anything.
    ///
    /// # Errors
    ///
    /// Returns [`Error::File`], with the scenario's line, if an environment variable is not set, a plugin is not found
    /// or a Pulumi project cannot be opened.
    pub fn check(&self, scenario: &Scenario) -> Result<()> {
        self.read_variables(scenario)?;
        let require_plugin = |spec: &PluginSpec, line| {
            self.host.locate(spec).map(drop).map_err(|error| error_at_line(&scenario.path, line, error))
        };
        for step in &scenario.steps {
            match &step.action {
                Action::Create { provider, provisioners, .. } => {
                    require_plugin(&provider.spec, provider.line)?;
                    for provisioner in provisioners {
                        require_plugin(&provisioner.spec, provisioner.line)?;
                    }
                }
                Action::Invoke { provider, .. } => require_plugin(&provider.spec, provider.line)?,
                Action::Provision(provisioner) => require_plugin(&provisioner.spec, provisioner.line)?,
                Action::Query(query) => {
                    Project::open(&query.directory).map_err(|error| error_at_line(&scenario.path, step.line, error))?;
                }
                Action::Diff { .. } | Action::Update { .. } | Action::Read { .. } | Action::Delete { .. } => {}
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
        self.check(scenario)?;
        let variables = self.read_variables(scenario)?;
        let fixture = Fixture::new(self)?;
        let mut builder = ReportBuilder::new(self, &scenario.name);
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
            builder.add_case(&step.title, verdict);
        }
        executor.fixture.clean_up(&mut builder, scenario.timeout);
        Ok(builder.finish())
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

/// Runs a step, and returns a message for each way in which it was not as expected.
///
/// An `Err` is a problem that `expect_error` must not match, such as a mistake in the scenario itself.
fn run_step(executor: &mut Executor<'_>, step: &Step, timeout: Duration) -> Result<Vec<String>> {
    let expand = |pattern| expand_references(pattern, &executor.scope);
    let expect = step.expect.as_ref().map(expand).transpose()?;
    let expect_error = step.expect_error.as_ref().map(expand).transpose()?;
    let inputs = executor.scope.expand_map(&step.inputs)?;

    let run = executor.fixture.run()?;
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
    Ok(match (timed.result, expect_error) {
        (Err(error), Some(pattern)) => {
            let actual = props! { "error": error.to_string() };
            Pattern::subset([("error".into(), pattern)]).mismatches(&actual.into(), &mask)
        }
        (Ok(_), Some(_)) => vec!["expected an error, but it succeeded".into()],
        // Failing is the normal answer to a planned stop.
        (Err(Error::Stopped | Error::Failed(_)), None) if was_stopped && expect.is_none() => Vec::new(),
        (Err(error), None) => vec![error.to_string()],
        (Ok(result), None) => check_result(result, expect.as_ref(), &mask),
    })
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
