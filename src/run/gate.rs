//! A run's phase, and the calls and plugins that it has admitted.
//!
//! ```text
//! Running --finish--> Completed
//! Running --stop----> Stopping --plugins told, calls returned--> Stopped
//! ```

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::reentrancy::{HostId, ReentrancyGuard};
use crate::error::{Error, Origin, Result};
use crate::rpc::CallControl;
use crate::sync::Signal;

/// What a run needs of a plugin in order to stop it.
pub(crate) trait Cancellable: Send + Sync {
    /// Unique within a host.
    fn id(&self) -> u64;
    /// Asks it to wind down its calls. A plugin that has ended counts as having answered.
    fn tell(&self, limits: CallControl<'_>) -> Result<()>;
    /// The creates, updates and deletes that it has in flight.
    fn mutations(&self) -> Vec<Origin>;
    /// Refuses further calls and begins to close it. Never blocks.
    fn retire(&self);
    /// Ends its process, if we started one. Never blocks.
    fn kill(&self);
}

pub(crate) struct Gate {
    pub(crate) host: HostId,
    state: Mutex<State>,
    /// Notified when the phase changes, and when a call returns while someone may be waiting for that.
    changed: Condvar,
    pub(crate) stopped: Signal,
    pub(super) done: Signal,
    /// The run is stopping and its last call has returned.
    pub(super) drained: Signal,
    /// Cuts off the calls that change nothing.
    pub(crate) grace_over: Signal,
    /// Cuts off every call.
    pub(crate) killed: Signal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    Completed,
    Stopping,
    Stopped,
}

struct State {
    phase: Phase,
    calls: usize,
    enrolled: HashMap<u64, Enrolled>,
    parts: Vec<Weak<Signal>>,
}

struct Enrolled {
    member: Weak<dyn Cancellable>,
    calls: usize,
}

/// Leave to make one call or load. The run does not end while it is held.
pub(crate) struct Admission<'a> {
    gate: &'a Gate,
    member: Option<u64>,
    _inside: ReentrancyGuard,
}

impl Gate {
    pub(super) fn new(host: HostId) -> Gate {
        Gate {
            host,
            state: Mutex::new(State { phase: Phase::Running, calls: 0, enrolled: HashMap::new(), parts: Vec::new() }),
            changed: Condvar::new(),
            stopped: Signal::default(),
            done: Signal::default(),
            drained: Signal::default(),
            grace_over: Signal::default(),
            killed: Signal::default(),
        }
    }

    /// Admits a call to a plugin, or with `None` a load. Either it is enrolled before the stop, or refused.
    pub(super) fn admit(&self, host: HostId, member: Option<&Arc<dyn Cancellable>>) -> Result<Admission<'_>> {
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
        if let Some(member) = member {
            // Forgetting the dead before the table grows keeps a long run's memory flat.
            if state.enrolled.len() == state.enrolled.capacity() && !state.enrolled.contains_key(&member.id()) {
                state.enrolled.retain(|_, enrolled| enrolled.member.strong_count() > 0);
            }
            let fresh = || Enrolled { member: Arc::downgrade(member), calls: 0 };
            state.enrolled.entry(member.id()).or_insert_with(fresh).calls += 1;
        }
        Ok(Admission {
            gate: self,
            member: member.map(|member| member.id()),
            _inside: ReentrancyGuard::call(self.host),
        })
    }

    /// A signal that a stop fires, and that may also be fired by itself.
    pub(super) fn new_part(&self) -> Arc<Signal> {
        let (mut state, part) = (self.state.lock(), Arc::new(Signal::default()));
        state.parts.retain(|part| part.strong_count() > 0);
        state.parts.push(Arc::downgrade(&part));
        if self.stopped.is_fired() {
            part.fire();
        }
        part
    }

    pub(super) fn stop(&self) -> bool {
        let mut state = self.state.lock();
        if state.phase == Phase::Running {
            state.phase = Phase::Stopping;
            self.stopped.fire();
            state.parts.drain(..).filter_map(|part| part.upgrade()).for_each(|part| part.fire());
            if state.calls == 0 {
                self.drained.fire();
            }
            self.changed.notify_all();
        }
        state.phase != Phase::Completed
    }

    /// Returns whether the run was stopped. A call that a callback is still making is waited for first,
    /// and stays stoppable meanwhile.
    pub(super) fn finish(&self) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.phase == Phase::Running && state.calls > 0);
        if state.phase == Phase::Running {
            state.phase = Phase::Completed;
        }
        self.done.fire();
        state.phase != Phase::Completed
    }

    /// The plugins to tell, or `None` unless the run was stopped.
    pub(super) fn to_tell(&self) -> Option<Vec<Arc<dyn Cancellable>>> {
        let state = self.state.lock();
        let members = || state.enrolled.values().filter_map(|enrolled| enrolled.member.upgrade()).collect();
        matches!(state.phase, Phase::Stopping | Phase::Stopped).then(members)
    }

    /// Whether the member's calls all returned in time.
    pub(super) fn wait_idle(&self, member: u64, timeout: Duration) -> bool {
        let busy = |state: &mut State| state.enrolled.get(&member).is_some_and(|enrolled| enrolled.calls > 0);
        !self.changed.wait_while_for(&mut self.state.lock(), busy, timeout).timed_out()
    }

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
        if let Some(enrolled) = self.member.and_then(|member| state.enrolled.get_mut(&member)) {
            enrolled.calls -= 1;
        }
        if state.calls == 0 && state.phase == Phase::Stopping {
            self.gate.drained.fire();
        }
        self.gate.changed.notify_all();
    }
}
