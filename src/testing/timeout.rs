//! Time limits for a test's calls.

use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::RecvTimeoutError::Timeout;

use crate::{Error, Result, Run, sync};

/// How long a step, a replayed call or a delete may take, unless a scenario sets `timeout`.
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// How long work may go on after its stop, unless a step sets `within`.
pub(super) const DEFAULT_KILL_AFTER: Duration = Duration::from_secs(5);

/// When to stop a run, and when to kill it.
#[derive(Clone, Copy)]
pub(super) struct TimeLimits {
    /// Counted from the start of the work.
    pub(super) stop_after: Duration,
    /// Counted from the stop.
    pub(super) kill_after: Duration,
}

/// The result of [`with_time_limits`].
pub(super) struct Timed<T> {
    pub(super) result: T,
    /// How long the work went on after the stop. `None` if it ended before the stop was due.
    pub(super) time_after_stop: Option<Duration>,
}

/// Does `work` on this thread, while a timer thread stops and then kills the run at the given limits.
pub(super) fn with_time_limits<T>(run: &Run, limits: TimeLimits, work: impl FnOnce() -> T) -> Result<Timed<T>> {
    thread::scope(|scope| {
        // Nothing is sent. Dropping the sender tells the timer that the work has ended.
        let (working, work_ended) = crossbeam_channel::bounded::<()>(0);
        let enforce_limits = move || {
            if work_ended.recv_timeout(limits.stop_after) != Err(Timeout) {
                return None;
            }
            let stopped_at = Instant::now();
            run.stopper().stop();
            if work_ended.recv_timeout(limits.kill_after) == Err(Timeout) {
                run.stopper().kill();
            }
            Some(stopped_at.elapsed())
        };
        let timer = sync::thread_builder("timer")
            .spawn_scoped(scope, enforce_limits)
            .map_err(|error| Error::io("start a thread", &error))?;
        let result = work();
        drop(working);
        Ok(Timed { result, time_after_stop: timer.join().unwrap_or_default() })
    })
}
