//! One round of a benchmark: threads that call one provider until a limit is reached, and the tally of their calls.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use crossbeam_channel::RecvTimeoutError::Timeout;
use parking_lot::Mutex;

use super::settings::Bench;
use super::statistics::MemorySample;
use super::stopping::require_not_stopped;
use super::subject::{Call, Subject};
use crate::sync::{self, Signal};
use crate::testing::Interrupt;
use crate::timings::{Spread, Timings};
use crate::{Error, Result, Run};

/// The least time that a provider gets, after the last call was due, to catch up with a fixed rate.
const MIN_TIME_TO_CATCH_UP: Duration = Duration::from_secs(1);
/// The time between two looks at the provider's memory, and for a stop. It starts short so that a short benchmark has
/// samples too, and grows so that a long one is not disturbed.
const MIN_WATCH_INTERVAL: Duration = Duration::from_millis(10);
const MAX_WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// A round ends at whichever of these comes first. It always makes one call.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) calls: usize,
    pub(super) duration: Duration,
}

/// What has been measured of one provider's calls, over all rounds so far.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) latency: Timings,
    pub(super) steps: Vec<(&'static str, Timings)>,
    pub(super) errors: usize,
    pub(super) first_error: Option<Error>,
    pub(super) unsent: usize,
    pub(super) elapsed: Duration,
    pub(super) memory: Vec<MemorySample>,
    /// The result of each round. It is `None` if no call succeeded in it.
    pub(super) rounds: Vec<Option<RoundResult>>,
    latency_in_round: Timings,
}

#[derive(Clone, Copy)]
pub(super) struct RoundResult {
    pub(super) latency: Spread,
    pub(super) calls_per_second: f64,
}

impl Tally {
    fn add_success(&mut self, latency: Duration, steps: &[(&'static str, Duration)]) {
        self.latency.record(latency);
        self.latency_in_round.record(latency);
        for (index, (name, time)) in steps.iter().enumerate() {
            if index == self.steps.len() {
                self.steps.push((name, Timings::default()));
            }
            self.steps[index].1.record(*time);
        }
    }

    fn end_round(&mut self, elapsed: Duration) {
        let latency = std::mem::take(&mut self.latency_in_round).spread();
        let calls_per_second = latency.count as f64 / elapsed.as_secs_f64();
        self.rounds.push(if latency.count > 0 { Some(RoundResult { latency, calls_per_second }) } else { None });
        self.elapsed += elapsed;
    }
}

/// What every round of a benchmark is run with.
#[derive(Clone, Copy)]
pub(super) struct Caller<'a> {
    pub(super) bench: &'a Bench,
    pub(super) run: &'a Run,
    pub(super) interrupt: &'a Interrupt,
}

impl Caller<'_> {
    /// Returns the error of a call that only counts towards the error rate, and fails with one that ends the benchmark.
    pub(super) fn counted_error(self, call: &Call) -> Result<Option<Error>> {
        let Caller { bench, run, .. } = self;
        match &call.result {
            Ok(()) => Ok(None),
            // A provider answers a stop with an error of its own.
            Err(_) if run.is_stopped() => Err(Error::Stopped),
            Err(error @ (Error::Failed(_) | Error::Gone { .. }))
                if bench.counts_errors() && !call.has_left_a_resource =>
            {
                Ok(Some(error.clone()))
            }
            Err(error) => Err(error.clone()),
        }
    }

    /// Runs one round, and adds it to the tally. Blocks until each of its calls has returned.
    pub(super) fn run_round(self, subject: &Subject<'_>, mut limits: Limits, tally: &mut Tally) -> Result<()> {
        require_not_stopped(self.interrupt)?;
        if let Some(rate) = self.bench.rate {
            let calls_due = (limits.duration.as_secs_f64() * rate).ceil() as usize;
            limits.calls = limits.calls.min(calls_due).max(1);
            limits.duration = Duration::from_secs_f64((limits.calls as f64 / rate).min(u32::MAX.into()));
        }
        let round = Round {
            caller: self,
            subject,
            limits,
            tally: Mutex::new(tally),
            started: Mutex::new(Instant::now()),
            calls_claimed: AtomicUsize::new(0),
            calls_made: AtomicUsize::new(0),
            is_abandoned: Signal::default(),
        };
        round.sample_memory();
        round.call_from_threads()?;
        let mut elapsed = round.started.lock().elapsed();
        round.sample_memory();
        require_not_stopped(self.interrupt)?;
        let tally = round.tally.into_inner();
        if self.bench.rate.is_some() {
            tally.unsent += limits.calls - round.calls_made.into_inner();
            // The last call has its share of the time too, even if it was answered sooner.
            elapsed = elapsed.max(limits.duration);
        }
        tally.end_round(elapsed);
        Ok(())
    }
}

/// What the threads of a round share.
struct Round<'a> {
    caller: Caller<'a>,
    subject: &'a Subject<'a>,
    /// At a fixed rate, these are exactly the calls that are due, and the time in which they are.
    limits: Limits,
    tally: Mutex<&'a mut Tally>,
    /// It is locked until every thread has been started, so that starting them is not counted as latency.
    started: Mutex<Instant>,
    calls_claimed: AtomicUsize,
    calls_made: AtomicUsize,
    /// Fired after a stop, or an error that ends the benchmark.
    is_abandoned: Signal,
}

impl Round<'_> {
    fn call_from_threads(&self) -> Result<()> {
        thread::scope(|scope| {
            // Nothing is sent. The channel closes when the last thread has ended.
            let (calling, threads_ended) = crossbeam_channel::bounded::<Infallible>(0);
            let mut started = self.started.lock();
            let mut threads = Vec::new();
            for _ in 0..self.caller.bench.concurrency {
                let calling = calling.clone();
                let spawned = sync::thread_builder("bench").spawn_scoped(scope, move || {
                    let _calling = calling;
                    self.keep_calling()
                });
                match spawned {
                    Ok(thread) => threads.push(thread),
                    Err(error) => {
                        self.is_abandoned.fire();
                        return Err(Error::io("start a thread", &error));
                    }
                }
            }
            *started = Instant::now();
            drop((started, calling));
            self.watch(&threads_ended);
            for thread in threads {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            }
            Ok(())
        })
    }

    /// Samples the provider's memory until the threads have ended. After a stop, it wakes those that are waiting.
    fn watch(&self, threads_ended: &Receiver<Infallible>) {
        let mut watched = self.tally.lock().elapsed;
        loop {
            let interval = (watched / 10).clamp(MIN_WATCH_INTERVAL, MAX_WATCH_INTERVAL);
            if threads_ended.recv_timeout(interval) != Err(Timeout) {
                return;
            }
            watched += interval;
            if self.caller.interrupt.is_stopped() {
                self.is_abandoned.fire();
            }
            self.sample_memory();
        }
    }

    fn sample_memory(&self) {
        if let Some(bytes) = self.subject.current_memory() {
            let mut tally = self.tally.lock();
            let calls = tally.latency.count() + tally.errors;
            tally.memory.push(MemorySample { calls, bytes });
        }
    }

    fn keep_calling(&self) -> Result<()> {
        let started = *self.started.lock();
        loop {
            let earlier_calls = self.calls_claimed.fetch_add(1, Relaxed);
            if earlier_calls > 0 && (earlier_calls >= self.limits.calls || started.elapsed() >= self.time_to_send()) {
                return Ok(());
            }
            let due = self.caller.bench.rate.map(|rate| started + Duration::from_secs_f64(earlier_calls as f64 / rate));
            if let Some(due) = due {
                self.is_abandoned.wait_for(due.saturating_duration_since(Instant::now()));
            }
            if self.is_abandoned.is_fired() {
                return Ok(());
            }
            if let Err(error) = self.add_to_tally(&self.subject.call(self.caller.run), due) {
                self.is_abandoned.fire();
                return Err(error);
            }
        }
    }

    /// Returns for how long calls may be sent.
    ///
    /// At a fixed rate, overdue calls are still sent after the round's time. Dropping them would hide the very calls
    /// that had to wait longest. That has a limit too, since a provider may be far slower than the rate.
    fn time_to_send(&self) -> Duration {
        let duration = self.limits.duration;
        if self.caller.bench.rate.is_some() { duration + duration.max(MIN_TIME_TO_CATCH_UP) } else { duration }
    }

    fn add_to_tally(&self, call: &Call, due: Option<Instant>) -> Result<()> {
        self.calls_made.fetch_add(1, Relaxed);
        let error = self.caller.counted_error(call)?;
        let mut tally = self.tally.lock();
        match error {
            None => tally.add_success(call.ended.saturating_duration_since(due.unwrap_or(call.started)), &call.steps),
            Some(error) => {
                tally.errors += 1;
                tally.first_error.get_or_insert(error);
            }
        }
        Ok(())
    }
}
