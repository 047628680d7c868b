//! Runs many scenarios, several at once if asked to.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use super::Scenario;
use crate::testing::report::ReportBuilder;
use crate::testing::{Driver, Report, Verdict};
use crate::{Error, Result, sync};

/// The most scenarios that run at once.
const MAX_JOBS: usize = 256;

/// Scenarios that are run together. [`Driver::test_suite`] runs it.
///
/// ```
/// use provhost::Host;
/// use provhost::testing::{Driver, Scenario, Suite};
///
/// let yaml = "steps: [{create: 'fs:index:File', inputs: {path: note, content: Hello}}]";
/// let scenarios = [Scenario::from_yaml("a.yaml", yaml)?, Scenario::from_yaml("b.yaml", yaml)?];
/// for report in Driver::new(&Host::from_env()?).test_suite(&Suite::new(scenarios).jobs(2))? {
///     report.assert_passed();
/// }
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Suite {
    scenarios: Vec<Scenario>,
    jobs: usize,
    keep: bool,
    isolate: bool,
}

impl Suite {
    /// Returns a suite that runs these scenarios one after another, and cleans up after each.
    ///
    /// If scenarios have the same name, their reports add their paths, as in `basic (a/basic.yaml)`.
    pub fn new(scenarios: impl IntoIterator<Item = Scenario>) -> Suite {
        let mut scenarios = Vec::from_iter(scenarios);
        let mut counts: HashMap<String, usize> = HashMap::new();
        for scenario in &scenarios {
            *counts.entry(scenario.name.clone()).or_default() += 1;
        }
        for scenario in &mut scenarios {
            if counts[&scenario.name] > 1 {
                scenario.name = format!("{} ({})", scenario.name, scenario.path.display());
            }
        }
        Suite { scenarios, jobs: 1, keep: false, isolate: false }
    }

    /// Sets how many scenarios run at once, from 1 to 256. Those that do share no process and no directory.
    pub fn jobs(self, jobs: usize) -> Suite {
        Suite { jobs, ..self }
    }

    /// Sets whether to [keep](super::ScenarioRun::keep) what each scenario has created, instead of deleting it.
    pub fn keep(self, keep: bool) -> Suite {
        Suite { keep, ..self }
    }

    /// Sets whether each scenario starts its own providers. By default, a scenario that has passed and left nothing
    /// behind hands its installed providers to the next.
    pub fn isolate(self, isolate: bool) -> Suite {
        Suite { isolate, ..self }
    }
}

impl Driver<'_> {
    /// [Checks](Driver::check) every scenario of a suite, without starting anything.
    ///
    /// # Errors
    ///
    /// Fails as [`Driver::check`] does, and with [`Error::Invalid`] if the number of jobs is out of range.
    pub fn check_suite(&self, suite: &Suite) -> Result<()> {
        if !(1..=MAX_JOBS).contains(&suite.jobs) {
            return Err(Error::Invalid(format!("a suite needs from 1 to {MAX_JOBS} jobs")));
        }
        let mut found_plugins = HashSet::new();
        for scenario in &suite.scenarios {
            self.check_with(scenario, &mut found_plugins)?;
        }
        Ok(())
    }

    /// Runs every scenario of a suite, and returns their reports in the suite's order. Blocks until all have ended and
    /// been cleaned up. The callback of [`on_case`](Driver::on_case) runs on the calling thread.
    ///
    /// # Errors
    ///
    /// An error means that nothing was run: [`Driver::check_suite`] failed, or no thread could be started.
    pub fn test_suite(&self, suite: &Suite) -> Result<Vec<Report>> {
        self.check_suite(suite)?;
        let next_scenario = &AtomicUsize::new(0);
        let host = self.host;
        thread::scope(|scope| {
            let (case_sender, cases) = crossbeam_channel::unbounded();
            let mut jobs = Vec::new();
            for _ in 0..suite.jobs.min(suite.scenarios.len()) {
                let interrupt = self.interrupt();
                let case_sender = case_sender.clone();
                let job = move || {
                    let driver = Driver::new(host).on_case(move |case| drop(case_sender.send(case.clone())));
                    run_job(Driver { interrupt, reuses_workspace: !suite.isolate, ..driver }, suite, next_scenario)
                };
                match sync::thread_builder("scenario").spawn_scoped(scope, job) {
                    Ok(job) => jobs.push(job),
                    Err(error) if jobs.is_empty() => return Err(Error::io("start a thread", &error)),
                    // The jobs that did start take all the scenarios.
                    Err(_) => break,
                }
            }
            drop(case_sender);
            for case in cases {
                (self.listener)(&case);
            }
            let mut reports = Vec::new();
            for job in jobs {
                reports.extend(job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            reports.sort_by_key(|(position, _)| *position);
            Ok(reports.into_iter().map(|(_, report)| report).collect())
        })
    }
}

/// Runs scenarios until none is left, and returns the report of each with its position in the suite.
fn run_job(driver: Driver<'_>, suite: &Suite, next_scenario: &AtomicUsize) -> Vec<(usize, Report)> {
    let mut reports = Vec::new();
    loop {
        let position = next_scenario.fetch_add(1, Ordering::Relaxed);
        let Some(scenario) = suite.scenarios.get(position) else { break };
        let report = match driver.run_checked_steps(scenario, |_| {}) {
            Ok(ran) if suite.keep => ran.keep(),
            Ok(ran) => ran.clean_up(),
            // This cannot be the suite's error, since the other reports may name resources that were left behind.
            Err(error) => {
                let mut builder = ReportBuilder::new(&driver, &scenario.name);
                builder.add_case("set up", Verdict::Failed(error.to_string()));
                builder.finish()
            }
        };
        reports.push((position, report));
    }
    // Closing the providers that were handed on is part of the last scenario's clean-up.
    drop(driver);
    if let Some((_, Report { period: Some(period), .. })) = reports.last_mut() {
        period.end = Instant::now();
    }
    reports
}
