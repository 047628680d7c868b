//! Stops a test driver. A `Stopper` is not enough for that, because a driver goes through several runs.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Host, Origin, Result, Run, Stopper};

/// A handle that ends a [`Driver`](super::Driver)'s work early. It also applies to any work that the driver is given later.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<Mutex<InterruptState>>);

#[derive(Debug, Default)]
struct InterruptState {
    is_stopped: bool,
    is_killed: bool,
    /// The runs that may still be going. Drivers on several threads can share one handle.
    runs: Vec<(Stopper, RunPurpose)>,
}

/// What a driver's run is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RunPurpose {
    /// Running tests. Both a stop and a kill end it.
    Test,
    /// Deleting what the tests created. Only a kill ends it.
    CleanUp,
}

impl Interrupt {
    /// Stops the step that is running and skips the rest. What was created is still deleted. Never blocks.
    pub fn stop(&self) {
        let mut state = self.0.lock();
        state.is_stopped = true;
        state.apply_to_runs();
    }

    /// Kills the plugins and abandons the clean-up, which leaves a record file for each resource. Never blocks.
    pub fn kill(&self) {
        let mut state = self.0.lock();
        state.is_stopped = true;
        state.is_killed = true;
        state.apply_to_runs();
    }

    /// Returns whether [`stop`](Interrupt::stop) or [`kill`](Interrupt::kill) has been called.
    pub fn is_stopped(&self) -> bool {
        self.0.lock().is_stopped
    }

    /// Returns the creates, updates and deletes that a stop is still waiting for. Never blocks.
    pub fn awaited(&self) -> Vec<Origin> {
        self.0.lock().runs.iter().flat_map(|(stopper, _)| stopper.awaited()).collect()
    }

    /// Begins a run that this handle can end. An earlier `stop` or `kill` applies to the new run at once.
    pub(super) fn begin_run(&self, host: &Host, purpose: RunPurpose) -> Result<Run> {
        let run = host.begin()?;
        let mut state = self.0.lock();
        state.runs.retain(|(stopper, _)| !stopper.is_over());
        state.runs.push((run.stopper(), purpose));
        state.apply_to_runs();
        Ok(run)
    }
}

impl InterruptState {
    /// Kills or stops the runs, if that has been asked for. A stop does not end a clean-up.
    fn apply_to_runs(&self) {
        for (stopper, purpose) in &self.runs {
            if self.is_killed {
                stopper.kill();
            } else if self.is_stopped && *purpose == RunPurpose::Test {
                stopper.stop();
            }
        }
    }
}
