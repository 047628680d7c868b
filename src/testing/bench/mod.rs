//! Measures a provider's start-up time, latency, throughput and memory, alone or against another provider.
//!
//! | Module | Job |
//! |---|---|
//! | this one | Takes the providers through their starts, their warm-up and their rounds |
//! | [`settings`], [`measurements`] | What to measure, and the results |
//! | [`subject`], [`resources`] | What one call does, and the records of the real resources that it makes |
//! | [`round`], [`stopping`] | Calls from many threads, freely or at a fixed rate, and ends that early |
//! | [`statistics`], [`threshold`] | Estimates ratios and growth, and judges the results. They make no call |

mod measurements;
mod resources;
mod round;
mod settings;
mod statistics;
mod stopping;
mod subject;
mod threshold;

use std::sync::atomic::AtomicUsize;
use std::time::Duration;

pub use measurements::{Comparison, Measurements};
use round::{Caller, Limits, RoundResult, Tally};
pub use settings::{Bench, Workload};
pub use statistics::Ratio;
use stopping::{require_not_stopped, with_delayed_stop};
use subject::Subject;
pub use threshold::Threshold;

use super::Driver;
use super::interrupt::RunPurpose;
use crate::timings::Timings;
use crate::{Error, Result};

/// One of the providers, with all that has been measured of it.
struct Side<'a> {
    subject: Subject<'a>,
    startups: Vec<Duration>,
    first_call: Duration,
    tally: Tally,
}

impl Driver<'_> {
    /// Runs a benchmark, and blocks until it ends. It starts the provider [`Bench::starts`] times, and calls the last
    /// of those processes. The resources that it created are then deleted, even after an error or a stop.
    ///
    /// # Errors
    ///
    /// A missed threshold is in the results, and is not an error.
    ///
    /// - The error of [`Bench::validate`], before anything has been started.
    /// - The error of a start or a call that fails, which is [`Error::Stopped`] after an interrupt. With
    ///   [`Bench::keep_going`], a call that the provider refuses is an error only if it refuses every call.
    /// - [`Error::Invalid`] instead of any other, if a resource may be left. It names the record file of each one.
    pub fn bench(&self, bench: &Bench) -> Result<Measurements> {
        bench.validate()?;
        let last_number = AtomicUsize::new(0);
        let mut sides = Vec::new();
        for spec in std::iter::once(&bench.provider).chain(&bench.against) {
            let subject = Subject::new(self.host, bench, spec, &last_number);
            sides.push(Side { subject, startups: Vec::new(), first_call: Duration::ZERO, tally: Tally::default() });
        }
        let result = self.measure_in_a_run(bench, &mut sides).and_then(|()| summarize(bench, &sides));

        let mut problems = Vec::new();
        for side in sides {
            problems.extend(side.subject.clean_up(|| self.interrupt.begin_run(self.host, RunPurpose::CleanUp)));
        }
        if problems.is_empty() {
            return result;
        }
        if let Err(error) = result {
            problems.insert(0, error.to_string());
        }
        Err(Error::Invalid(problems.join("\n")))
    }

    fn measure_in_a_run(&self, bench: &Bench, sides: &mut [Side<'_>]) -> Result<()> {
        let interrupt = &self.interrupt;
        if bench.workload.creates_resources() {
            // An interrupt does not stop this kind of run by itself.
            let run = interrupt.begin_run(self.host, RunPurpose::CleanUp)?;
            with_delayed_stop(interrupt, &run, || measure(Caller { bench, run: &run, interrupt }, sides))
        } else {
            let run = interrupt.begin_run(self.host, RunPurpose::Test)?;
            measure(Caller { bench, run: &run, interrupt }, sides)
        }
    }
}

fn measure(caller: Caller<'_>, sides: &mut [Side<'_>]) -> Result<()> {
    let Caller { bench, run, interrupt } = caller;
    for start in 0..bench.starts {
        for side in in_turn(sides, start) {
            require_not_stopped(interrupt)?;
            side.startups.push(side.subject.restart(run)?);
        }
    }
    for side in sides.iter_mut() {
        require_not_stopped(interrupt)?;
        side.subject.prepare(run)?;
        let first_call = side.subject.call(run);
        caller.counted_error(&first_call)?;
        side.first_call = first_call.ended - first_call.started;
        if !bench.warm_up.is_zero() {
            let limits = Limits { calls: usize::MAX, duration: bench.warm_up };
            caller.run_round(&side.subject, limits, &mut Tally::default())?;
        }
    }
    let rounds = if bench.against.is_some() { bench.rounds.min(bench.calls) } else { 1 };
    for round in 0..rounds {
        let calls = bench.calls / rounds + usize::from(round < bench.calls % rounds);
        let limits = Limits { calls, duration: bench.duration / rounds as u32 };
        for side in in_turn(sides, round) {
            caller.run_round(&side.subject, limits, &mut side.tally)?;
        }
    }
    Ok(())
}

/// Returns the sides in their order for one round. That alternates, so that neither gains by always going first.
fn in_turn<'s, 'a>(sides: &'s mut [Side<'a>], round: usize) -> Vec<&'s mut Side<'a>> {
    if round.is_multiple_of(2) { sides.iter_mut().collect() } else { sides.iter_mut().rev().collect() }
}

fn summarize(bench: &Bench, sides: &[Side<'_>]) -> Result<Measurements> {
    let mut measured = sides[0].measurements()?;
    if let [ours, theirs] = sides {
        measured.comparison = Some(Box::new(compare(ours, theirs)?));
    }
    measured.missed_thresholds = bench.thresholds.iter().filter_map(|limit| limit.missed_by(&measured)).collect();
    Ok(measured)
}

fn compare(ours: &Side<'_>, theirs: &Side<'_>) -> Result<Comparison> {
    let ratio_of = |figure: fn(RoundResult) -> f64| {
        let rounds = ours.tally.rounds.iter().zip(&theirs.tally.rounds);
        Ratio::of_pairs(rounds.filter_map(|(ours, theirs)| Some((figure((*ours)?), figure((*theirs)?)))))
    };
    let startups = ours.startups.iter().zip(&theirs.startups);
    Ok(Comparison {
        against: theirs.measurements()?,
        p50: ratio_of(|round| round.latency.p50.as_secs_f64()),
        p99: ratio_of(|round| round.latency.p99.as_secs_f64()),
        calls_per_second: ratio_of(|round| round.calls_per_second),
        startup: Ratio::of_pairs(startups.map(|(ours, theirs)| (ours.as_secs_f64(), theirs.as_secs_f64()))),
    })
}

impl Side<'_> {
    /// Fails with the first error if no call succeeded, since there is then nothing to report.
    fn measurements(&self) -> Result<Measurements> {
        let tally = &self.tally;
        if let (0, Some(error)) = (tally.latency.count(), &tally.first_error) {
            return Err(error.clone());
        }
        let mut startup = Timings::default();
        for time in &self.startups {
            startup.record(*time);
        }
        Ok(Measurements {
            startup: startup.spread(),
            first_call: self.first_call,
            latency: tally.latency.spread(),
            steps: tally.steps.iter().map(|(name, timings)| (*name, timings.spread())).collect(),
            calls_per_second: tally.latency.count() as f64 / tally.elapsed.as_secs_f64(),
            errors: tally.errors,
            first_error: tally.first_error.clone(),
            unsent: tally.unsent,
            peak_memory: self.subject.peak_memory(),
            memory_growth: statistics::growth_per_thousand_calls(&tally.memory),
            comparison: None,
            missed_thresholds: Vec::new(),
        })
    }
}
