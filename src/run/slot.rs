//! Holds a host's current run. A host has one at a time, because a stop reaches a whole plugin process.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use parking_lot::{Condvar, Mutex};

use super::gate::{Cancellable, Gate};
use super::reentrancy::{HostId, ReentrancyGuard};
use super::watcher::{self, StopTimeouts};
use super::{Run, RunOwner};
use crate::error::{Error, Result};
use crate::secrets::LiveSecrets;
use crate::sync;

pub(crate) struct RunSlot {
    pub(crate) host: HostId,
    timeouts: StopTimeouts,
    secrets: Arc<LiveSecrets>,
    state: Mutex<SlotState>,
    freed: Condvar,
}

#[derive(Default)]
struct SlotState {
    /// The run, lent, and the thread that began it.
    current: Option<(Run, ThreadId)>,
    closed: bool,
}

impl RunSlot {
    pub(crate) fn new(timeouts: StopTimeouts, secrets: Arc<LiveSecrets>) -> RunSlot {
        RunSlot { host: HostId::unique(), timeouts, secrets, state: Mutex::default(), freed: Condvar::new() }
    }

    pub(crate) fn begin(self: &Arc<Self>) -> Result<Run> {
        let me = thread::current().id();
        let mut state = self.state.lock();
        loop {
            match &state.current {
                _ if state.closed => return Err(Error::Closed("the host".into())),
                None => break,
                Some((_, beginner)) if *beginner == me || ReentrancyGuard::find(self.host).is_some() => {
                    return Err(Error::WouldDeadlock("beginning a second run"));
                }
                Some(_) => self.freed.wait(&mut state),
            }
        }
        let gate = Arc::new(Gate::new(self.host));
        let watched = gate.clone();
        let timeouts = self.timeouts;
        let watcher = sync::spawn("watcher", move || watcher::watch(&watched, timeouts))?;
        let run = Run {
            gate,
            owner: Some(RunOwner { slot: self.clone(), watcher }),
            given_up: None,
            secrets: self.secrets.begin_run(),
        };
        state.current = Some((run.lend(), me));
        Ok(run)
    }

    pub(super) fn release(&self) {
        self.state.lock().current = None;
        self.freed.notify_all();
    }

    /// The current run, to be lent to a callback.
    pub(crate) fn lend(&self) -> Option<Run> {
        self.state.lock().current.as_ref().map(|(run, _)| run.lend())
    }

    /// Stops the current run, and cancels those of the `loaded` plugins that its watcher will not. Returns an error for
    /// each of those that did not answer. `loaded` must also make each plugin that it lists refuse further calls.
    pub(crate) fn cancel_all(&self, loaded: impl FnOnce() -> Vec<Arc<dyn Cancellable>>) -> Vec<Error> {
        // Under the lock, so that no new run can use a plugin that is about to be cancelled.
        let state = self.state.lock();
        let mut in_run = HashSet::new();
        if let Some((run, _)) = &state.current {
            run.gate.stop();
            in_run.extend(run.gate.plugins_to_cancel().unwrap_or_default().iter().map(|plugin| plugin.id()));
        }
        let mut others = loaded();
        drop(state);

        others.retain(|plugin| !in_run.contains(&plugin.id()));
        let idle = Gate::new(self.host);
        idle.stop();
        watcher::wind_down(&idle, &others, self.timeouts)
    }

    /// Refuses new runs, stops the current one, and blocks until its calls have returned.
    pub(crate) fn close(&self) {
        let current = {
            let mut state = self.state.lock();
            state.closed = true;
            state.current.as_ref().map(|(run, _)| run.gate.clone())
        };
        self.freed.notify_all();
        if let Some(gate) = current {
            gate.stop();
            gate.wait_until_over();
        }
    }
}
