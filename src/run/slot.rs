//! Holds a host's current run. A host has one at a time, because a stop affects every call in a plugin's process.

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

/// The place for a host's one run. Beginning a run waits until the slot is free.
pub(crate) struct RunSlot {
    pub(crate) host: HostId,
    timeouts: StopTimeouts,
    secrets: Arc<LiveSecrets>,
    state: Mutex<SlotState>,
    /// Notified when the current run is finished, and when the host closes.
    freed: Condvar,
}

#[derive(Default)]
struct SlotState {
    /// A [non-owning handle](Run::non_owning) on the run, and the thread that began it.
    current: Option<(Run, ThreadId)>,
    closed: bool,
}

impl RunSlot {
    pub(crate) fn new(timeouts: StopTimeouts, secrets: Arc<LiveSecrets>) -> RunSlot {
        RunSlot { host: HostId::unique(), timeouts, secrets, state: Mutex::default(), freed: Condvar::new() }
    }

    pub(crate) fn begin(self: &Arc<Self>) -> Result<Run> {
        let this_thread = thread::current().id();
        let mut state = self.state.lock();
        loop {
            match &state.current {
                _ if state.closed => return Err(Error::Closed("the host".into())),
                None => break,
                Some((_, began_on)) if *began_on == this_thread || ReentrancyGuard::find(self.host).is_some() => {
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
            part_stopped: None,
            secrets: self.secrets.begin_run(),
        };
        state.current = Some((run.non_owning(), this_thread));
        Ok(run)
    }

    pub(super) fn release(&self) {
        self.state.lock().current = None;
        self.freed.notify_all();
    }

    /// Returns a non-owning handle on the current run, for a callback.
    pub(crate) fn non_owning(&self) -> Option<Run> {
        self.state.lock().current.as_ref().map(|(run, _)| run.non_owning())
    }

    /// Stops the current run, and cancels every other loaded plugin. Returns an error for each of those other plugins
    /// that did not answer. The run's watcher cancels the plugins that the run has used.
    ///
    /// `loaded` lists the host's plugins, and must also make each of them refuse further calls.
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
        // These plugins belong to no run, so an empty, stopped run stands in for one.
        let empty_run = Gate::new(self.host);
        empty_run.stop();
        watcher::wind_down(&empty_run, &others, self.timeouts)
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
