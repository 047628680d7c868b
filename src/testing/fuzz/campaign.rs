//! Runs the cases in batches, until one shows a defect, and then shrinks that one.
//!
//! Several threads plan the cases of a batch, and their results are then taken in order. A defect counts only once its
//! case has shown it again, alone and in a new process. So the outcome does not depend on the threads: not even after a
//! crash, which fails every call that is in flight.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use super::example;
use super::generator::{FuzzCase, Generator};
use super::judge::{Judge, Judgement};
use super::report::{FuzzFinding, FuzzReport};
use super::scenario_text::{ScenarioWriter, Step};
use super::settings::Fuzz;
use super::shrink::{Attempt, shrink};
use crate::provider::restore_marks;
use crate::testing::Driver;
use crate::testing::planning::{
    ANSWERS_IN_TIME, DOES_NOT_CRASH, Defect, PLAN_IS_REPEATABLE, THOROUGH_REPEATS, is_from_validation,
};
use crate::{Error, Event, Map, Result, Severity, sync};

/// The most cases in a batch. The generator learns only between batches, so the first ones are smaller.
const MAX_BATCH: usize = 256;
/// One case in this many is planned twice. A plan that differs when repeated mostly does so for many inputs.
const REPEAT_EVERY: usize = 4;
/// How many smaller cases are planned for one finding. Those that cost more count for more.
const SHRINK_BUDGET: usize = 1000;
const COST_OF_VERIFY: usize = 40;
const COST_OF_CRASH: usize = 20;
const COST_OF_TIMEOUT: usize = 250;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Campaign<'a> {
    driver: &'a Driver<'a>,
    fuzz: &'a Fuzz,
    judge: Judge<'a>,
    generator: Generator,
    report: FuzzReport,
}

/// A case that has shown a defect.
struct Failing {
    number: usize,
    case: FuzzCase,
    defect: Defect,
    /// The step that shows the defect again, unless the case did not do that by itself.
    step: Option<Step>,
}

impl<'a> Campaign<'a> {
    pub(super) fn start(driver: &'a Driver<'a>, fuzz: &'a Fuzz) -> Result<Campaign<'a>> {
        let judge = Judge::start(driver, fuzz)?;
        let shape = judge.shape();
        let example = example::normalize(driver.host, &shape, fuzz.target.urn.type_token(), &fuzz.example)?;
        let generator = Generator::new(fuzz, shape, example)?;
        let mut held = generator.holds.list(&generator.shape, &generator.example);
        held.retain(|path| path.steps().len() == 1 || !example::holds_secret(driver.host, &path.to_string()));
        let report = FuzzReport {
            token: fuzz.target.urn.type_token().into(),
            seed: fuzz.seed,
            created: if fuzz.allow_mutations { Some(0) } else { None },
            held,
            ..FuzzReport::default()
        };
        Ok(Campaign { driver, fuzz, judge, generator, report })
    }

    pub(super) fn run(mut self) -> Result<FuzzReport> {
        let started = Instant::now();
        let searched = self.search();
        self.report.time = started.elapsed();
        let result = searched.map(|failing| failing.map(|failing| self.conclude(failing)));
        self.judge.close();
        self.report.was_stopped = self.driver.interrupt.is_stopped();
        self.report.leftovers = self.judge.leftovers;
        match result {
            Ok(finding) => self.report.finding = finding,
            Err(_) if self.report.was_stopped => {}
            Err(error) => return Err(error),
        }
        Ok(self.report)
    }

    /// Tries cases until one fails, a resource is left, or there are no more.
    fn search(&mut self) -> Result<Option<Failing>> {
        let mut last_progress = Instant::now();
        while self.report.cases < self.fuzz.case_count() && self.judge.leftovers.is_empty() {
            let done = self.report.cases;
            let size = if self.fuzz.allow_mutations { 1 } else { done.clamp(1, MAX_BATCH) };
            if let Some(failing) = self.try_batch(done + 1..(done + size).min(self.fuzz.case_count()) + 1)? {
                return Ok(Some(failing));
            }
            if last_progress.elapsed() > PROGRESS_INTERVAL {
                self.show_progress(format!("{} of {} cases", self.report.cases, self.fuzz.case_count()));
                last_progress = Instant::now();
            }
        }
        Ok(None)
    }

    fn try_batch(&mut self, numbers: Range<usize>) -> Result<Option<Failing>> {
        let mut planned = self.plan_in_parallel(numbers.clone())?;
        let mut lessons = Vec::new();
        // A crash that none of the cases causes by itself, such as a data race does.
        let mut unexplained = None;
        for number in numbers {
            let (mut case, mut judgement) = match planned.remove(&number) {
                Some(planned) => planned,
                None => plan_case(&self.generator, &self.judge.planning(), number)?,
            };
            if let Judgement::Defective(defect, _) = judgement {
                self.judge.restart()?;
                judgement = self.judge.planning()(&case, THOROUGH_REPEATS)?;
                if defect.check == DOES_NOT_CRASH {
                    unexplained.get_or_insert(Failing { number, case: case.clone(), defect, step: None });
                }
            }
            if self.fuzz.allow_mutations && matches!(judgement, Judgement::Planned) {
                judgement = self.verify(&mut case)?;
            }
            self.count(&judgement);
            if let Judgement::Defective(defect, step) = judgement {
                return Ok(Some(Failing { number, case, defect, step: Some(step) }));
            }
            lessons.push((number, case, judgement));
        }
        for (number, case, judgement) in lessons {
            match judgement {
                Judgement::Planned | Judgement::Verified => self.generator.learn_accepted(number, case.inputs),
                Judgement::Refused(refusal) => self.generator.learn_refusal(&refusal),
                Judgement::NotCreated(_) | Judgement::Defective(..) => {}
            }
        }
        Ok(unexplained)
    }

    /// Takes a case that has been planned through `verify`. Its update is dropped if the provider would not plan that.
    fn verify(&mut self, case: &mut FuzzCase) -> Result<Judgement> {
        if !case.update.is_empty() && self.judge.accepts(&case.updated_inputs())? {
            match self.judge.verify(case) {
                // `verify` has its own rules for an update, and applies them before it creates anything.
                Err(Error::Invalid(_)) => {}
                judged => return judged,
            }
        }
        case.update = Map::new();
        self.judge.verify(case)
    }

    /// Plans the cases with these numbers. It takes no new one after a defect, so the result may lack the later ones.
    fn plan_in_parallel(&self, numbers: Range<usize>) -> Result<BTreeMap<usize, (FuzzCase, Judgement)>> {
        let next = AtomicUsize::new(numbers.start);
        let has_failed = AtomicBool::new(false);
        let generator = &self.generator;
        let plan = self.judge.planning();
        let work = || {
            let mut results = Vec::new();
            while !has_failed.load(SeqCst) {
                let number = next.fetch_add(1, SeqCst);
                if number >= numbers.end {
                    break;
                }
                let result = plan_case(generator, &plan, number);
                has_failed.fetch_or(matches!(result, Err(_) | Ok((_, Judgement::Defective(..)))), SeqCst);
                results.push(result.map(|planned| (number, planned)));
            }
            results
        };
        thread::scope(|scope| {
            let mut workers = Vec::new();
            for _ in 1..self.fuzz.jobs.min(numbers.len()) {
                let worker = sync::thread_builder("fuzz").spawn_scoped(scope, work);
                workers.push(worker.map_err(|error| Error::io("start a thread", &error))?);
            }
            let mut results = work();
            for worker in workers {
                results.extend(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            results.into_iter().collect()
        })
    }

    fn count(&mut self, judgement: &Judgement) {
        let report = &mut self.report;
        report.cases += 1;
        let (is_valid, is_planned) = match judgement {
            Judgement::Refused(refusal) => (!is_from_validation(refusal), false),
            Judgement::Defective(_, Step::Plan) => (false, false),
            _ => (true, true),
        };
        report.valid += usize::from(is_valid);
        report.planned += usize::from(is_planned);
        if let Some(created) = &mut report.created {
            *created += usize::from(matches!(judgement, Judgement::Verified | Judgement::Defective(_, Step::Verify)));
        }
        match judgement {
            Judgement::Refused(refusal) if report.cases == 1 => report.first_refusal = Some(refusal.to_string()),
            Judgement::NotCreated(reason) if report.cases == 1 => report.first_refusal = Some(reason.clone()),
            _ => {}
        }
    }

    /// Shrinks a failing case, and writes its scenario.
    fn conclude(&mut self, Failing { number, mut case, mut defect, step }: Failing) -> FuzzFinding {
        let mut scenario = None;
        let mut variables = BTreeMap::new();
        match step {
            Some(step) => {
                self.show_progress(format!("case {number} fails {}; shrinking it", defect.check));
                case = self.shrink(case, &mut defect, step);
                let mut writer = ScenarioWriter::new(self.driver.host, self.fuzz, &self.generator.example);
                scenario = Some(writer.write(&case, &defect.check, step, self.judge.working_dir()));
                variables = writer.variables;
            }
            None => defect.reason += "\nNo case does this alone. It may take calls in parallel, or many in a row",
        }
        let FuzzCase { mut inputs, unknown, mut update } = case;
        // A map that the user marked as a whole has had only its values marked.
        restore_marks(&self.fuzz.example, &mut inputs);
        restore_marks(&self.fuzz.example, &mut update);
        let Defect { check, reason } = defect;
        FuzzFinding { check, reason, case: number, inputs, unknown, update, scenario, variables }
    }

    /// Returns the smallest case found that fails the same check, and puts its reason in `defect`. An interrupt or an
    /// error only ends the shrinking.
    fn shrink(&mut self, case: FuzzCase, defect: &mut Defect, step: Step) -> FuzzCase {
        let judge = &mut self.judge;
        let repeats = if defect.check == PLAN_IS_REPEATABLE { THOROUGH_REPEATS } else { 0 };
        let mut spent = 0;
        let mut needs_restart = defect.is_fatal();
        shrink(&self.generator, case, |candidate| {
            if spent >= SHRINK_BUDGET || !judge.leftovers.is_empty() || (needs_restart && judge.restart().is_err()) {
                return Attempt::GiveUp;
            }
            let mut judged = judge.planning()(candidate, repeats);
            if step == Step::Verify && matches!(judged, Ok(Judgement::Planned)) {
                judged = judge.verify(candidate);
            }
            let judgement = match judged {
                Ok(judgement) => judgement,
                // The update no longer suits the smaller inputs.
                Err(Error::Invalid(_)) => return Attempt::Passes,
                Err(_) => return Attempt::GiveUp,
            };
            spent += cost(&judgement);
            needs_restart = matches!(&judgement, Judgement::Defective(found, _) if found.is_fatal());
            match judgement {
                Judgement::Defective(found, found_by) if found.check == defect.check && found_by == step => {
                    *defect = found;
                    Attempt::Fails
                }
                _ => Attempt::Passes,
            }
        })
    }

    fn show_progress(&self, message: String) {
        self.driver.host.log(Event { ephemeral: true, ..Event::new(Severity::Info, message) });
    }
}

fn plan_case(
    generator: &Generator,
    plan: &impl Fn(&FuzzCase, usize) -> Result<Judgement>,
    number: usize,
) -> Result<(FuzzCase, Judgement)> {
    let case = generator.case(number);
    let judgement = plan(&case, usize::from(number % REPEAT_EVERY == 1))?;
    Ok((case, judgement))
}

/// Returns how much of [`SHRINK_BUDGET`] it took to reach a judgement.
fn cost(judgement: &Judgement) -> usize {
    match judgement {
        Judgement::Defective(defect, _) if defect.check == ANSWERS_IN_TIME => COST_OF_TIMEOUT,
        Judgement::Defective(defect, _) if defect.check == DOES_NOT_CRASH => COST_OF_CRASH,
        Judgement::Defective(_, Step::Verify) | Judgement::Verified | Judgement::NotCreated(_) => COST_OF_VERIFY,
        _ => 1,
    }
}
