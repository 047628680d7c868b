//! A stop that outlasts any one run.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::{Origin, Result};
use crate::host::Host;
use crate::run::{Run, Stopper};

/// Ends a [`Driver`](super::Driver)'s work early, and for good.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    stopped: bool,
    killed: bool,
    current: Option<(Stopper, Purpose)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Purpose {
    Work,
    CleanUp,
}

impl Interrupt {
    /// Stops the step that is running and skips the rest. What was created is still deleted. Never blocks.
    pub fn stop(&self) {
        self.change(|state| state.stopped = true);
    }

    /// Kills the plugins and gives up cleaning up, which leaves a record for each resource. Never blocks.
    pub fn kill(&self) {
        self.change(|state| (state.stopped, state.killed) = (true, true));
    }

    /// Whether either has been called.
    pub fn is_stopped(&self) -> bool {
        self.0.lock().stopped
    }

    /// The creates, updates and deletes that a stop is still waiting for. Never blocks.
    pub fn awaited(&self) -> Vec<Origin> {
        self.0.lock().current.as_ref().map(|(stopper, _)| stopper.awaited()).unwrap_or_default()
    }

    pub(super) fn begin(&self, host: &Host, purpose: Purpose) -> Result<Run> {
        host.begin().inspect(|run| self.change(|state| state.current = Some((run.stopper(), purpose))))
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.0.lock();
        change(&mut state);
        match &state.current {
            Some((stopper, _)) if state.killed => stopper.kill(),
            Some((stopper, Purpose::Work)) if state.stopped => stopper.stop(),
            _ => false,
        };
    }
}
