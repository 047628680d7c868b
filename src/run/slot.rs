//! A host's one run at a time.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use parking_lot::{Condvar, Mutex};

use super::Run;
use super::gate::{Cancellable, Gate};
use super::reentrancy::{HostId, ReentrancyGuard};
use super::watcher::{self, StopTimeouts};
use crate::error::{Error, Result};
use crate::secrets::LiveSecrets;
use crate::sync;

pub(crate) struct Slot {
    pub(crate) host: HostId,
    patience: StopTimeouts,
    secrets: Arc<LiveSecrets>,
    state: Mutex<State>,
    freed: Condvar,
}

#[derive(Default)]
struct State {
    /// The run, lent, and the thread that began it.
    current: Option<(Run, ThreadId)>,
    closed: bool,
}

impl Slot {
    pub(crate) fn new(patience: StopTimeouts, secrets: Arc<LiveSecrets>) -> Slot {
        Slot { host: HostId::unique(), patience, secrets, state: Mutex::default(), freed: Condvar::new() }
    }

    pub(crate) fn begin(self: &Arc<Self>) -> Result<Run> {
        let (mut state, me) = (self.state.lock(), thread::current().id());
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
        let (watched, patience) = (gate.clone(), self.patience);
        let watcher = sync::spawn("watcher", move || watcher::watch(&watched, patience))?;
        let run = Run { gate, owner: Some((self.clone(), watcher)), given_up: None, secrets: self.secrets.begin_run() };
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

    /// Stops the current run, and tells the `loaded` plugins that it will not. Returns those of them that
    /// failed to answer. `loaded` must also refuse further calls to each plugin that it lists.
    pub(crate) fn cancel_all(&self, loaded: impl FnOnce() -> Vec<Arc<dyn Cancellable>>) -> Vec<Error> {
        // Under the lock, so that no new run can use a plugin that is about to be told.
        let state = self.state.lock();
        let current = state.current.as_ref().filter(|(run, _)| run.gate.stop());
        let in_run = current.and_then(|(run, _)| run.gate.to_tell()).unwrap_or_default();
        let in_run: HashSet<u64> = in_run.iter().map(|member| member.id()).collect();
        let mut others = loaded();
        drop(state);

        others.retain(|member| !in_run.contains(&member.id()));
        let idle = Gate::new(self.host);
        idle.stop();
        watcher::wind_down(&idle, &others, self.patience)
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
