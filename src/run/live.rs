//! The runs of one host that have begun and have not been finished.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::gate::{Gate, StopLock};
use super::reentrancy::HostId;
use super::usage::{Affected, CallSignals, Cancellable, Treatment};
use super::watcher::{self, StopTimeouts};
use super::{Run, RunOwner};
use crate::error::{Error, Result};
use crate::event::RunId;
use crate::resource::Urn;
use crate::secrets::LiveSecrets;
use crate::sync;

/// A host's runs.
pub(crate) struct LiveRuns {
    pub(crate) host: HostId,
    timeouts: StopTimeouts,
    secrets: Arc<LiveSecrets>,
    stop_lock: StopLock,
    state: Mutex<LiveState>,
}

#[derive(Default)]
struct LiveState {
    /// A [non-owning handle](Run::non_owning) on each run.
    runs: BTreeMap<RunId, Run>,
    /// The runs that are not children.
    roots: HashSet<RunId>,
    is_closed: bool,
}

/// Who a child run is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ChildKind {
    /// The embedder. It has an id and secrets of its own.
    Public,
    /// One part of the work that provhost does in the parent. Its events and secrets are the parent's.
    Part,
    /// Like `Part`, but it changes no resource, so a stop cuts its calls off with no grace period.
    ReadOnlyPart,
}

impl LiveRuns {
    pub(crate) fn new(timeouts: StopTimeouts, secrets: Arc<LiveSecrets>) -> LiveRuns {
        LiveRuns { host: HostId::unique(), timeouts, secrets, stop_lock: StopLock::default(), state: Mutex::default() }
    }

    pub(crate) fn begin(self: &Arc<Self>) -> Result<Run> {
        let gate = Arc::new(Gate::new(self.host, self.stop_lock.clone()));
        let secrets = Arc::new([self.secrets.begin_run()]);
        self.start(Run { public_id: gate.id, gate, secrets, runs: self.clone(), owner: None }, None, self.timeouts)
    }

    pub(super) fn begin_child(&self, parent: &Run, kind: ChildKind) -> Result<Run> {
        let mut child = parent.non_owning();
        child.gate = parent.gate.new_child()?;
        let mut timeouts = self.timeouts;
        match kind {
            ChildKind::Public => {
                child.public_id = child.gate.id;
                child.secrets = [&[self.secrets.begin_run()], &parent.secrets[..]].concat().into();
            }
            ChildKind::Part => {}
            ChildKind::ReadOnlyPart => timeouts.grace = Duration::ZERO,
        }
        self.start(child, Some(parent.gate.clone()), timeouts)
    }

    /// Starts a run's watcher, lists the run, and returns the value that owns it.
    fn start(&self, mut run: Run, parent: Option<Arc<Gate>>, timeouts: StopTimeouts) -> Result<Run> {
        let gate = run.gate.clone();
        let watcher = match sync::spawn("watcher", move || watcher::watch(&gate, timeouts)) {
            Ok(watcher) => watcher,
            Err(error) => {
                // The parent may be waiting for this run already, and no watcher is there to end it.
                run.gate.mark_stopped(Vec::new());
                return Err(error);
            }
        };
        let is_root = parent.is_none();
        run.owner = Some(RunOwner { parent, watcher });

        let mut state = self.state.lock();
        if state.is_closed && is_root {
            drop(state);
            return Err(Error::Closed("the host".into()));
        }
        state.runs.insert(run.gate.id, run.non_owning());
        if is_root {
            state.roots.insert(run.gate.id);
        }
        Ok(run)
    }

    pub(super) fn remove(&self, id: RunId) {
        let mut state = self.state.lock();
        state.runs.remove(&id);
        state.roots.remove(&id);
    }

    /// Returns a non-owning handle on a run, for a callback.
    pub(crate) fn find(&self, id: RunId) -> Option<Run> {
        self.state.lock().runs.get(&id).map(Run::non_owning)
    }

    /// Returns the run that a message of unknown origin belongs to, if only one can be meant: the one that has a
    /// call about the resource `urn`, or else the host's only run apart from children.
    pub(crate) fn guess_run(&self, urn: Option<&Urn>) -> Option<RunId> {
        let state = self.state.lock();
        let mut candidates = HashSet::new();
        if let Some(urn) = urn {
            for run in state.runs.values() {
                if run.gate.has_call_about(urn) {
                    candidates.insert(run.public_id);
                }
            }
        }
        let candidates = if candidates.is_empty() { &state.roots } else { &candidates };
        if candidates.len() == 1 { candidates.iter().next().copied() } else { None }
    }

    /// Whether there is a run, and every run has been stopped.
    pub(crate) fn are_all_stopped(&self) -> bool {
        let state = self.state.lock();
        !state.runs.is_empty() && state.runs.values().all(Run::is_stopped)
    }

    /// Stops every run, and cancels every other loaded plugin. Returns an error for each of those other plugins that
    /// did not answer. A run's watcher cancels the plugins that the run has used.
    ///
    /// `loaded` lists the host's plugins, and must also make each of them refuse further calls.
    pub(crate) fn cancel_all(&self, loaded: impl FnOnce() -> Vec<Arc<dyn Cancellable>>) -> Vec<Error> {
        // Under the locks, so that no new run can use a plugin that is about to be cancelled.
        let state = self.state.lock();
        let stopping = self.stop_lock.lock();
        let mut in_runs = HashSet::new();
        for run in state.runs.values() {
            run.gate.mark_stopping();
            in_runs.extend(run.gate.plugins_to_cancel());
        }
        let loaded = loaded();
        drop((stopping, state));

        let mut others = Vec::new();
        for plugin in loaded.into_iter().filter(|plugin| !in_runs.contains(&plugin.id())) {
            let signals = Arc::new(CallSignals::default());
            signals.idle.fire();
            others.push(Affected { plugin, signals, treatment: Treatment::Cancel });
        }
        // These plugins belong to no run, so an empty, stopped run stands in for one.
        let empty_run = Gate::new(self.host, StopLock::default());
        empty_run.stop();
        watcher::wind_down(&empty_run, others, self.timeouts)
    }

    /// Refuses new runs, stops every run, and blocks until their calls have returned.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        let gates: Vec<Arc<Gate>> = state.runs.values().map(|run| run.gate.clone()).collect();
        drop(state);

        let stopping = self.stop_lock.lock();
        for gate in &gates {
            gate.mark_stopping();
        }
        drop(stopping);
        for gate in &gates {
            gate.wait_until_over();
        }
    }
}
