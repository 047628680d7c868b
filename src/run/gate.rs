//! The gate that every load and call of a run passes: it holds the run's phase, and admits or refuses them.
//!
//! ```text
//! Running --finish--> Completed
//! Running --stop----> Stopping --plugins cancelled, calls returned--> Stopped
//! ```

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::reentrancy::{HostId, ReentrancyGuard};
use crate::error::{Error, Origin, Result};
use crate::rpc::CallControl;
use crate::sync::Signal;

/// A plugin, as seen by a run that has to stop it.
pub(crate) trait Cancellable: Send + Sync {
    /// The plugin's id, which is unique within a host.
    fn id(&self) -> u64;
    /// Sends it Cancel or Stop, and blocks until it answers. A plugin that has ended counts as having answered.
    fn cancel(&self, control: CallControl<'_>) -> Result<()>;
    /// The creates, updates and deletes that it has in flight.
    fn mutations(&self) -> Vec<Origin>;
    /// Makes it refuse further calls, and begins to close it. Never blocks.
    fn begin_close(&self);
    /// Ends its process, if we started one. Never blocks.
    fn kill(&self);
}

/// The state of one run, shared by its callers, its stoppers and its watcher.
pub(crate) struct Gate {
    pub(crate) host: HostId,
    state: Mutex<GateState>,
    /// Notified when the phase changes, and when a call returns while someone may be waiting for that.
    changed: Condvar,
    /// Fires when the run is stopped.
    pub(crate) stopped: Signal,
    /// Fires when the run's owner finishes it.
    pub(super) finished: Signal,
    /// Fires when the last call of a stopped run has returned.
    pub(super) drained: Signal,
    /// Fires when the grace period ends. It aborts every call except a create, update or delete.
    pub(crate) grace_over: Signal,
    /// Fires when the run is killed. It aborts every call.
    pub(crate) killed: Signal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    Completed,
    Stopping,
    Stopped,
}

struct GateState {
    phase: Phase,
    /// The loads and calls in flight.
    calls: usize,
    /// The plugins that the run has called, by id.
    used: HashMap<u64, UsedPlugin>,
    /// The signals of its [parts](super::Run::part).
    parts: Vec<Weak<Signal>>,
}

/// A plugin that the run has called, and the number of the run's calls to it that are in flight.
struct UsedPlugin {
    plugin: Weak<dyn Cancellable>,
    calls: usize,
}

/// Permission to make one call or load. The run cannot finish while this is held.
pub(crate) struct Admission<'a> {
    gate: &'a Gate,
    plugin: Option<u64>,
    _guard: ReentrancyGuard,
}

impl Gate {
    pub(super) fn new(host: HostId) -> Gate {
        Gate {
            host,
            state: Mutex::new(GateState { phase: Phase::Running, calls: 0, used: HashMap::new(), parts: Vec::new() }),
            changed: Condvar::new(),
            stopped: Signal::default(),
            finished: Signal::default(),
            drained: Signal::default(),
            grace_over: Signal::default(),
            killed: Signal::default(),
        }
    }

    /// Admits a call to `plugin`, or a load if that is `None`.
    ///
    /// The plugin is recorded under the lock that a stop takes. So either the stop cancels it, or the call is refused.
    pub(super) fn admit(&self, host: HostId, plugin: Option<&Arc<dyn Cancellable>>) -> Result<Admission<'_>> {
        if host != self.host {
            return Err(Error::Invalid("the run belongs to another host".into()));
        }
        let mut state = self.state.lock();
        match state.phase {
            Phase::Running => {}
            Phase::Completed => return Err(Error::Closed("the run".into())),
            Phase::Stopping | Phase::Stopped => return Err(Error::Stopped),
        }
        state.calls += 1;
        if let Some(plugin) = plugin {
            // Remove the plugins that are gone before the map grows, so that a long run does not leak memory.
            if state.used.len() == state.used.capacity() && !state.used.contains_key(&plugin.id()) {
                state.used.retain(|_, used| used.plugin.strong_count() > 0);
            }
            let first_use = || UsedPlugin { plugin: Arc::downgrade(plugin), calls: 0 };
            state.used.entry(plugin.id()).or_insert_with(first_use).calls += 1;
        }
        Ok(Admission { gate: self, plugin: plugin.map(|plugin| plugin.id()), _guard: ReentrancyGuard::call(self.host) })
    }

    /// Returns the stop signal for a new [part](super::Run::part) of the run. Stopping the run fires it too.
    pub(super) fn new_part(&self) -> Arc<Signal> {
        let part = Arc::new(Signal::default());
        let mut state = self.state.lock();
        state.parts.retain(|part| part.strong_count() > 0);
        state.parts.push(Arc::downgrade(&part));
        if self.stopped.is_fired() {
            part.fire();
        }
        part
    }

    /// Stops the run. Returns false if it had already completed.
    pub(super) fn stop(&self) -> bool {
        let mut state = self.state.lock();
        if state.phase == Phase::Running {
            state.phase = Phase::Stopping;
            self.stopped.fire();
            for part in state.parts.drain(..).filter_map(|part| part.upgrade()) {
                part.fire();
            }
            if state.calls == 0 {
                self.drained.fire();
            }
            self.changed.notify_all();
        }
        state.phase != Phase::Completed
    }

    /// Finishes the run, and returns whether it was stopped.
    ///
    /// A callback may still be making a call. This waits for that call first, and the run can be stopped meanwhile.
    pub(super) fn finish(&self) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.phase == Phase::Running && state.calls > 0);
        if state.phase == Phase::Running {
            state.phase = Phase::Completed;
        }
        self.finished.fire();
        state.phase != Phase::Completed
    }

    /// The living plugins that the run has called, or `None` unless the run was stopped.
    pub(super) fn plugins_to_cancel(&self) -> Option<Vec<Arc<dyn Cancellable>>> {
        let state = self.state.lock();
        if matches!(state.phase, Phase::Running | Phase::Completed) {
            return None;
        }
        Some(state.used.values().filter_map(|used| used.plugin.upgrade()).collect())
    }

    /// Blocks until the run's calls to a plugin have returned. Returns whether they did in time.
    pub(super) fn wait_idle(&self, plugin: u64, timeout: Duration) -> bool {
        let busy = |state: &mut GateState| state.used.get(&plugin).is_some_and(|used| used.calls > 0);
        !self.changed.wait_while_for(&mut self.state.lock(), busy, timeout).timed_out()
    }

    /// Ends the `Stopping` phase. The watcher calls this once the plugins are cancelled and the calls have returned.
    pub(super) fn mark_stopped(&self) {
        self.state.lock().phase = Phase::Stopped;
        self.changed.notify_all();
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.state.lock().phase, Phase::Completed | Phase::Stopped)
    }

    /// Blocks while the run is stopping.
    pub(super) fn wait_until_over(&self) {
        self.changed.wait_while(&mut self.state.lock(), |state| state.phase == Phase::Stopping);
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        let mut state = self.gate.state.lock();
        state.calls -= 1;
        if let Some(used) = self.plugin.and_then(|plugin| state.used.get_mut(&plugin)) {
            used.calls -= 1;
        }
        if state.calls == 0 && state.phase == Phase::Stopping {
            self.gate.drained.fire();
        }
        self.gate.changed.notify_all();
    }
}
