//! Tries one case on a provider, and replaces the provider's process when a case has crashed or hung it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::generator::FuzzCase;
use super::scenario_text::Step;
use super::settings::Fuzz;
use crate::testing::interrupt::RunPurpose;
use crate::testing::planning::shape::Shape;
use crate::testing::planning::{Defect, Examined, Planner, admitted_defect};
use crate::testing::{Driver, Report, Verdict};
use crate::{Error, Map, Result, Run};

/// The checks of `verify` that also fail when the provider or its server merely refuses the inputs.
const CHECKS_THAT_SEND_INPUTS: [&str; 2] = ["create_succeeds", "update_converges"];

/// What came of a case.
pub(super) enum Judgement {
    Planned,
    /// Validation or the plan turned it down.
    Refused(Error),
    /// It was planned, and then its create was turned down, with this message.
    NotCreated(String),
    /// It was created, and passed every check.
    Verified,
    Defective(Defect, Step),
}

/// One process of the provider, and the run that its calls are in.
pub(super) struct Judge<'a> {
    driver: &'a Driver<'a>,
    fuzz: &'a Fuzz,
    planner: Planner<'a>,
    run: Run,
    /// The record files of resources that could not be deleted.
    pub(super) leftovers: Vec<PathBuf>,
}

impl<'a> Judge<'a> {
    /// Starts and configures the provider. It gets a process of its own, since the pool would hide a crash by retrying.
    pub(super) fn start(driver: &'a Driver<'a>, fuzz: &'a Fuzz) -> Result<Judge<'a>> {
        let run = driver.interrupt.begin_run(driver.host, RunPurpose::Test)?;
        let provider = driver.host.provider(&run, &fuzz.target.provider, fuzz.target.config.clone())?;
        let planner = Planner::new(driver.host, &run, provider, &fuzz.target.urn)?
            .with_timeout(fuzz.call_timeout)
            .skipping(&fuzz.skipped_in_plans);
        Ok(Judge { driver, fuzz, planner, run, leftovers: Vec::new() })
    }

    /// Goes on with a new process and a new run, in which nothing of the earlier cases is left.
    pub(super) fn restart(&mut self) -> Result<()> {
        self.close();
        let Judge { planner, run, .. } = Judge::start(self.driver, self.fuzz)?;
        self.planner = planner;
        self.run = run;
        Ok(())
    }

    /// Blocks until the provider's process is gone.
    pub(super) fn close(&self) {
        self.planner.provider().close();
    }

    pub(super) fn shape(&self) -> Arc<Shape> {
        self.planner.shape.clone()
    }

    pub(super) fn working_dir(&self) -> &Path {
        self.planner.provider().working_dir()
    }

    /// Returns a function that validates and plans a case, and that many threads can call at once. Its second argument
    /// says how often to repeat the plan.
    pub(super) fn planning(&self) -> impl Fn(&FuzzCase, usize) -> Result<Judgement> + Sync {
        let Judge { planner, run, .. } = self;
        move |case, repeats| {
            Ok(match planner.examine(run, &case.inputs, &case.unknown, repeats)? {
                Examined::Planned(_) => Judgement::Planned,
                Examined::Refused(error) => Judgement::Refused(error),
                Examined::Defective(defect) => Judgement::Defective(defect, Step::Plan),
            })
        }
    }

    /// Takes a case that has been planned through `verify`, which creates the resource and deletes it again.
    pub(super) fn verify(&mut self, case: &FuzzCase) -> Result<Judgement> {
        let driver = Driver { interrupt: self.driver.interrupt(), ..Driver::new(self.driver.host) };
        let report = driver.verify(&self.fuzz.verification(case.inputs.clone(), case.update.clone())?)?;
        self.leftovers.extend(report.leftovers.iter().cloned());
        if driver.interrupt.is_stopped() {
            return Err(Error::Stopped);
        }
        let mut judgement = judge_report(&report);
        if let Judgement::Defective(defect, _) = &mut judgement {
            defect.reason = self.planner.explain(&defect.reason);
        }
        Ok(judgement)
    }

    /// Whether the provider plans these inputs without fault.
    pub(super) fn accepts(&mut self, inputs: &Map) -> Result<bool> {
        match self.planner.examine(&self.run, inputs, &[], 0)? {
            Examined::Planned(_) => return Ok(true),
            Examined::Defective(defect) if defect.is_fatal() => self.restart()?,
            Examined::Defective(_) | Examined::Refused(_) => {}
        }
        Ok(false)
    }
}

/// Returns the first failure in a report that is the provider's fault.
fn judge_report(report: &Report) -> Judgement {
    let mut judgement = Judgement::Verified;
    for case in &report.cases {
        let Verdict::Failed(reason) = &case.verdict else { continue };
        if !CHECKS_THAT_SEND_INPUTS.contains(&case.name.as_str()) || !is_refusal(reason) {
            return Judgement::Defective(Defect { check: case.name.clone(), reason: reason.clone() }, Step::Verify);
        }
        if case.name == "create_succeeds" {
            judgement = Judgement::NotCreated(reason.clone());
        }
    }
    judgement
}

/// Whether a create or an update failed only because of inputs that were made up.
fn is_refusal(reason: &str) -> bool {
    let is_error_of_call = ["Check", "Plan", "Diff", "Create", "Update"].iter().any(|call| {
        reason.strip_prefix(call).is_some_and(|rest| rest.starts_with(" on ") && !rest.contains("lost its connection"))
    });
    // Two values that differ may mean the same to the provider, as null and an empty list often do.
    let is_same_value = reason.starts_with("Diff sees no change");
    (is_error_of_call && admitted_defect(reason).is_none()) || is_same_value
}
