//! The gate that every load and call of a run passes: it holds the run's phase, and admits or refuses them.
//!
//! ```text
//! Running --finish--> Completed
//! Running --stop----> Stopping --plugins cancelled, calls returned, children over--> Stopped
//! ```
//!
//! Locks are taken in this order: [`StopLock`], a gate, the gate of its child, a plugin.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::{Condvar, Mutex};

use super::reentrancy::{HostId, ReentrancyGuard};
use super::usage::{Affected, CallSignals, Cancellable, Treatment};
use crate::error::{Error, Origin, Result};
use crate::event::RunId;
use crate::resource::Urn;
use crate::sync::Signal;

/// One lock for all of a host's runs. It is held while runs are being marked as stopped, and while a watcher decides
/// what to do with its plugins. So a watcher never sees a run as live when the same stop is about to mark it.
pub(super) type StopLock = Arc<Mutex<()>>;

/// The state of one run, shared by its callers, its stoppers and its watcher.
pub(crate) struct Gate {
    pub(super) host: HostId,
    pub(super) id: RunId,
    stop_lock: StopLock,
    state: Mutex<GateState>,
    /// Notified when the phase changes, and when the last call in flight returns.
    changed: Condvar,
    /// Fires when the run is stopped.
    pub(super) stopped: Arc<Signal>,
    /// Fires when the run is finished.
    pub(super) finished: Signal,
    /// Fires when the last call of a stopped run has returned.
    pub(super) drained: Signal,
    /// Fires when the run is killed. It aborts every call.
    pub(super) killed: Signal,
    /// Fires when the run has finished, or has been stopped and has wound down together with its children.
    pub(super) over: Signal,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Running,
    Completed,
    Stopping,
    Stopped,
}

#[derive(Default)]
struct GateState {
    phase: Phase,
    /// The loads and calls in flight.
    calls: usize,
    /// The resource of each call in flight that is about one.
    urns: Vec<Urn>,
    /// The plugins that the run has called, by id.
    used: HashMap<u64, UsedPlugin>,
    /// The child runs that their owners have not finished.
    children: BTreeMap<RunId, Arc<Gate>>,
    /// The signal of each [clean-up](super::Run::add_cleanup), oldest first.
    cleanups: Vec<Weak<Signal>>,
    /// An error for each plugin that did not answer its Cancel. It is set when the phase becomes `Stopped`.
    unanswered: Vec<Error>,
}

/// A plugin that the run has called.
struct UsedPlugin {
    plugin: Weak<dyn Cancellable>,
    signals: Arc<CallSignals>,
    /// The run's calls to it that are in flight.
    calls: usize,
    /// Whether the run's watcher has decided to [leave it alone](Treatment::LeaveAlone).
    is_left_alone: bool,
}

/// Permission to make one call or load. The run cannot finish while this is held.
pub(crate) struct Admission<'a> {
    gate: &'a Gate,
    plugin: Option<u64>,
    urn: Option<&'a Urn>,
    _guard: ReentrancyGuard,
}

/// Calls and loads.
impl Gate {
    pub(super) fn new(host: HostId, stop_lock: StopLock) -> Gate {
        Gate {
            host,
            id: RunId::unique(),
            stop_lock,
            state: Mutex::default(),
            changed: Condvar::new(),
            stopped: Arc::default(),
            finished: Signal::default(),
            drained: Signal::default(),
            killed: Signal::default(),
            over: Signal::default(),
        }
    }

    pub(super) fn admit_load(&self, host: HostId) -> Result<Admission<'_>> {
        self.count_call(host, &mut self.state.lock())?;
        Ok(Admission { gate: self, plugin: None, urn: None, _guard: ReentrancyGuard::call(self.host) })
    }

    /// Admits a call to a plugin.
    ///
    /// The plugin is recorded under the lock that a stop takes. So either the stop reaches it, or the call is refused.
    pub(super) fn admit_call<'a>(
        &'a self,
        host: HostId,
        plugin: &Arc<dyn Cancellable>,
        urn: Option<&'a Urn>,
    ) -> Result<(Admission<'a>, Arc<CallSignals>)> {
        let id = plugin.id();
        let mut state = self.state.lock();
        self.count_call(host, &mut state)?;
        state.urns.extend(urn.cloned());
        // Remove the plugins that are gone before the map grows, so that a long run does not leak memory.
        if state.used.len() == state.used.capacity() && !state.used.contains_key(&id) {
            state.used.retain(|_, used| used.plugin.strong_count() > 0);
        }
        let first_use =
            || UsedPlugin { plugin: Arc::downgrade(plugin), signals: Arc::default(), calls: 0, is_left_alone: false };
        let used = state.used.entry(id).or_insert_with(first_use);
        used.calls += 1;
        let admission = Admission { gate: self, plugin: Some(id), urn, _guard: ReentrancyGuard::call(self.host) };
        Ok((admission, used.signals.clone()))
    }

    /// Counts one more call or load in flight, unless the run has to refuse it.
    fn count_call(&self, host: HostId, state: &mut GateState) -> Result<()> {
        if host != self.host {
            return Err(Error::Invalid("the run belongs to another host".into()));
        }
        match state.phase {
            Phase::Running => state.calls += 1,
            Phase::Completed => return Err(run_closed()),
            Phase::Stopping | Phase::Stopped => return Err(Error::Stopped),
        }
        Ok(())
    }

    pub(super) fn has_call_about(&self, urn: &Urn) -> bool {
        self.state.lock().urns.contains(urn)
    }

    /// The creates, updates and deletes that this run has in flight, without those of its children.
    pub(super) fn mutations(&self) -> Vec<Origin> {
        let plugins = self.state.lock().plugins();
        plugins.iter().flat_map(|plugin| plugin.mutations(self.id)).collect()
    }

    /// The creates, updates and deletes that a stop of this run, or of its children, is waiting for.
    pub(super) fn awaited(&self) -> Vec<Origin> {
        let mut awaited = if self.stopped.is_fired() { self.mutations() } else { Vec::new() };
        for child in self.children() {
            awaited.extend(child.awaited());
        }
        awaited
    }
}

/// Child runs.
impl Gate {
    /// Returns the gate of a new child run. If this run has been stopped, so is the child.
    pub(super) fn new_child(&self) -> Result<Arc<Gate>> {
        let child = Arc::new(Gate::new(self.host, self.stop_lock.clone()));
        let mut state = self.state.lock();
        match state.phase {
            Phase::Running => drop(state.children.insert(child.id, child.clone())),
            Phase::Completed => return Err(run_closed()),
            Phase::Stopping | Phase::Stopped => drop(child.mark_stopping()),
        }
        Ok(child)
    }

    pub(super) fn remove_child(&self, child: RunId) {
        self.state.lock().children.remove(&child);
    }

    pub(super) fn children(&self) -> Vec<Arc<Gate>> {
        self.state.lock().children.values().cloned().collect()
    }

    pub(super) fn add_cleanup(&self, done: &Arc<Signal>) {
        let cleanups = &mut self.state.lock().cleanups;
        cleanups.retain(|cleanup| cleanup.strong_count() > 0);
        cleanups.push(Arc::downgrade(done));
    }

    /// Returns the clean-ups of this run, oldest first, and then those of its descendants.
    pub(super) fn cleanups(&self) -> Vec<Arc<Signal>> {
        let mut cleanups: Vec<_> = self.state.lock().cleanups.iter().filter_map(Weak::upgrade).collect();
        for child in self.children() {
            cleanups.extend(child.cleanups());
        }
        cleanups
    }
}

/// Stopping and finishing.
impl Gate {
    /// Stops the run and its children. Returns false if it had already completed.
    pub(super) fn stop(&self) -> bool {
        let _stopping = self.stop_lock.lock();
        self.mark_stopping()
    }

    /// Like [`stop`](Gate::stop), for a caller who holds the [`StopLock`].
    pub(super) fn mark_stopping(&self) -> bool {
        let mut state = self.state.lock();
        if state.phase != Phase::Running {
            return state.phase != Phase::Completed;
        }
        state.phase = Phase::Stopping;
        self.stopped.fire();
        for used in state.used.values() {
            if let Some(plugin) = used.plugin.upgrade() {
                plugin.note_stopped(self.id);
            }
            used.signals.stop.fire();
            if used.calls == 0 {
                used.signals.idle.fire();
            }
        }
        for child in state.children.values() {
            child.mark_stopping();
        }
        if state.calls == 0 {
            self.drained.fire();
        }
        self.changed.notify_all();
        true
    }

    /// Cuts off every call of a stopped run and of its children, and has their watchers kill their plugins.
    pub(super) fn kill(&self) {
        self.killed.fire();
        for child in self.children() {
            child.kill();
        }
    }

    /// Finishes the run, and returns whether it was stopped.
    ///
    /// A callback or a child run may still be making a call. This waits for those first, and the run can be stopped
    /// meanwhile.
    pub(super) fn finish(&self) -> bool {
        let mut state = self.state.lock();
        loop {
            self.changed.wait_while(&mut state, |state| state.phase == Phase::Running && state.calls > 0);
            let child = state.children.values().next().cloned();
            let (Phase::Running, Some(child)) = (state.phase, child) else { break };
            drop(state);
            child.finish();
            child.wait_until_over();
            state = self.state.lock();
            state.children.remove(&child.id);
        }
        if state.phase == Phase::Running {
            self.end(&mut state, Phase::Completed);
        }
        self.finished.fire();
        state.phase != Phase::Completed
    }

    /// Decides what the stop does to each living plugin that the run has called. Returns `None` unless the run was
    /// stopped.
    pub(super) fn choose_treatments(&self) -> Option<Vec<Affected>> {
        if !self.stopped.is_fired() {
            return None;
        }
        let _stopping = self.stop_lock.lock();
        let mut affected = Vec::new();
        for used in self.state.lock().used.values_mut() {
            if let Some(plugin) = used.plugin.upgrade() {
                let treatment = plugin.choose_treatment(self.id);
                used.is_left_alone = treatment == Treatment::LeaveAlone;
                affected.push(Affected { plugin, signals: used.signals.clone(), treatment });
            }
        }
        Some(affected)
    }

    /// The ids of the plugins that the watcher of this stopped run cancels, or may yet.
    pub(super) fn plugins_to_cancel(&self) -> Vec<u64> {
        self.state.lock().used.iter().filter(|(_, used)| !used.is_left_alone).map(|(id, _)| *id).collect()
    }

    /// Ends the `Stopping` phase. The watcher calls this once the plugins are cancelled and the calls have returned.
    pub(super) fn mark_stopped(&self, unanswered: Vec<Error>) {
        let mut state = self.state.lock();
        state.unanswered = unanswered;
        self.end(&mut state, Phase::Stopped);
    }

    /// Moves to one of the two last phases, in which the run uses no plugin.
    fn end(&self, state: &mut GateState, phase: Phase) {
        for plugin in state.plugins() {
            plugin.release(self.id);
        }
        state.used.clear();
        state.phase = phase;
        self.changed.notify_all();
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.state.lock().phase, Phase::Completed | Phase::Stopped)
    }

    /// Blocks while the run is stopping. Returns an error for each plugin that did not answer its Cancel.
    pub(super) fn wait_until_over(&self) -> Vec<Error> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.phase == Phase::Stopping);
        state.unanswered.clone()
    }
}

impl GateState {
    /// The living plugins that the run has called.
    fn plugins(&self) -> Vec<Arc<dyn Cancellable>> {
        self.used.values().filter_map(|used| used.plugin.upgrade()).collect()
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        let mut state = self.gate.state.lock();
        let is_stopping = state.phase == Phase::Stopping;
        if let Some(used) = self.plugin.and_then(|plugin| state.used.get_mut(&plugin)) {
            used.calls -= 1;
            if is_stopping && used.calls == 0 {
                used.signals.idle.fire();
            }
        }
        if let Some(index) = state.urns.iter().position(|each| Some(each) == self.urn) {
            state.urns.swap_remove(index);
        }
        state.calls -= 1;
        if state.calls == 0 {
            if is_stopping {
                self.gate.drained.fire();
            }
            self.gate.changed.notify_all();
        }
    }
}

fn run_closed() -> Error {
    Error::Closed("the run".into())
}
