//! Delays the stop of a benchmark that creates resources.
//!
//! Such a benchmark is nearly always in the middle of a create, and a provider that is told to cancel one often cannot
//! say whether it made the resource. So the calls in flight first get some time to finish.

use std::thread;
use std::time::Duration;

use crate::sync::{self, FireOnDrop, Signal};
use crate::testing::Interrupt;
use crate::{Error, Result, Run};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const TIME_TO_FINISH: Duration = Duration::from_secs(2);

/// Does `work` on this thread, and stops `run` if that is still going on some time after an interrupt.
pub(super) fn with_delayed_stop(interrupt: &Interrupt, run: &Run, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let work_ended = Signal::default();
    let stop_when_due = || {
        while !work_ended.wait_for(POLL_INTERVAL) {
            if interrupt.is_stopped() && !work_ended.wait_for(TIME_TO_FINISH) {
                run.stopper().stop();
                return;
            }
        }
    };
    thread::scope(|scope| {
        let _ending = FireOnDrop(&work_ended);
        let timer = sync::thread_builder("timer").spawn_scoped(scope, stop_when_due);
        timer.map_err(|error| Error::io("start a thread", &error))?;
        work()
    })
}

pub(super) fn require_not_stopped(interrupt: &Interrupt) -> Result<()> {
    if interrupt.is_stopped() { Err(Error::Stopped) } else { Ok(()) }
}
