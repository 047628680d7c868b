//! A plugin's phase, and the work that each run has in flight there. There are no threads, clocks or I/O here.
//!
//! ```text
//! Starting -> Open -> Refusing -> Retiring -> Draining -> Drained -> Exiting -> Gone
//! ```
//!
//! A phase may be skipped, but a plugin never goes back to an earlier one.

use std::collections::BTreeMap;

use crate::error::Origin;
use crate::event::RunId;
use crate::run::Treatment;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Phase {
    /// It is being started, and gets its first calls.
    #[default]
    Starting,
    /// It takes calls. This is the only phase in which it does.
    Open,
    /// It takes no more calls, but nobody has asked to close it yet.
    Refusing,
    /// It is to be closed once all of its calls have returned, no plugin runs inside it, and nothing holds it.
    Retiring,
    /// It is to be closed now, and still has a create, update or delete in flight, a plugin running inside it, or a hold.
    Draining,
    /// It is to be closed, and ending its process can no longer lose a resource.
    Drained,
    /// Its process has been asked to exit.
    Exiting,
    /// Its process has been reaped, or its connection dropped.
    Gone,
}

/// How forcefully a plugin, or one run's use of it, has been told to stop. Like the phase, it never goes back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Urgency {
    #[default]
    None,
    /// A plugin has been sent Cancel (Pulumi) or Stop (Terraform), or is about to be. A run wants that to happen.
    Cancelled,
    /// A plugin's process is to be killed. A run wants that to happen.
    Killed,
}

/// The kind of a call, as far as stopping it is concerned.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Work {
    /// A call that can simply be cut off.
    Read,
    /// A provisioner's step, which goes on inside the plugin until that is sent Stop.
    Command,
    /// A create, update or delete.
    Mutation(Origin),
}

/// A plugin's phase and urgency, and the runs that use it.
#[derive(Clone, Debug, Default)]
pub(super) struct PluginState {
    phase: Phase,
    urgency: Urgency,
    /// The runs that have called it and have not ended.
    users: BTreeMap<RunId, User>,
    /// The calls in flight, of all runs.
    calls: usize,
    /// The calls that it has ever accepted.
    accepted: u64,
    /// It retires when it has accepted this many.
    retire_at: Option<u64>,
    /// Whether a killed run is waiting for the calls of others to return.
    is_to_be_killed: bool,
    /// How many plugins are running inside this one, which is then a language runtime.
    hosted_plugins: usize,
    /// The run of each [hold](super::hold) on it.
    holds: Vec<RunId>,
}

/// One run's use of a plugin.
#[derive(Clone, Debug, Default)]
struct User {
    urgency: Urgency,
    calls: usize,
    /// Those of the calls that only Cancel or Stop can end early, and whose answer has not arrived.
    unanswered: Vec<Work>,
    /// Whether it had such a call when it was stopped. A kill may abort that call before the run's watcher has looked.
    needs_cancel: bool,
}

/// What the state is.
impl PluginState {
    pub(super) fn phase(&self) -> Phase {
        self.phase
    }

    pub(super) fn urgency(&self) -> Urgency {
        self.urgency
    }

    pub(super) fn calls_in_flight(&self) -> usize {
        self.calls
    }

    pub(super) fn calls_accepted(&self) -> u64 {
        self.accepted
    }

    pub(super) fn hosts_plugins(&self) -> bool {
        self.hosted_plugins > 0
    }

    pub(super) fn is_held(&self) -> bool {
        !self.holds.is_empty()
    }

    /// Whether a run that has not been killed holds it.
    fn is_held_against_kill(&self) -> bool {
        self.holds.iter().any(|run| self.users.get(run).is_none_or(|user| user.urgency < Urgency::Killed))
    }

    fn is_idle(&self) -> bool {
        self.calls == 0 && !self.hosts_plugins() && !self.is_held()
    }

    /// The creates, updates and deletes that one run has in flight.
    pub(super) fn mutations(&self, run: RunId) -> Vec<Origin> {
        let mut mutations = Vec::new();
        for work in self.users.get(&run).into_iter().flat_map(|user| &user.unanswered) {
            if let Work::Mutation(origin) = work {
                mutations.push(origin.clone());
            }
        }
        mutations
    }

    fn has_mutations(&self) -> bool {
        self.users.values().flat_map(|user| &user.unanswered).any(|work| matches!(work, Work::Mutation(_)))
    }

    /// Whether Cancel or Stop can no longer hit a call of a run that has not asked for it.
    pub(super) fn is_safe_to_cancel(&self) -> bool {
        self.phase > Phase::Open && self.all_calls_want(Urgency::Cancelled)
    }

    fn all_calls_want(&self, urgency: Urgency) -> bool {
        self.users.values().all(|user| user.calls == 0 || user.urgency >= urgency)
    }
}

/// What its supervisor and its owner do.
impl PluginState {
    /// Moves on to a phase, unless the plugin is there or past it already.
    ///
    /// [`Phase::Drained`] cannot be asked for. Ask for [`Phase::Draining`], which turns into `Drained` once
    /// no mutation, hosted plugin or hold is left.
    pub(super) fn advance_to(&mut self, phase: Phase) {
        debug_assert_ne!(phase, Phase::Drained);
        self.phase = self.phase.max(phase);
        self.settle();
    }

    /// Begins to close the plugin, unless someone is using it. Returns whether nobody was.
    pub(super) fn close_if_idle(&mut self) -> bool {
        let is_idle = self.is_idle();
        if is_idle {
            self.advance_to(Phase::Draining);
        }
        is_idle
    }

    pub(super) fn note_cancelled(&mut self) {
        self.urgency = self.urgency.max(Urgency::Cancelled);
    }

    /// Makes it retire once it has accepted this many more calls.
    pub(super) fn retire_after(&mut self, calls: u64) {
        self.retire_at = Some(self.accepted.saturating_add(calls));
    }

    /// Returns whether another plugin may run inside this one. If so, [`end_hosting`](Self::end_hosting) has to follow.
    pub(super) fn begin_hosting(&mut self) -> bool {
        if self.phase != Phase::Open {
            return false;
        }
        self.hosted_plugins += 1;
        true
    }

    pub(super) fn end_hosting(&mut self) {
        self.hosted_plugins -= 1;
        self.settle();
    }

    /// Is called during a mutation of the run, so the plugin has not drained. [`end_hold`](Self::end_hold) has to follow.
    pub(super) fn begin_hold(&mut self, run: RunId) {
        self.holds.push(run);
    }

    pub(super) fn end_hold(&mut self, run: RunId) {
        if let Some(index) = self.holds.iter().position(|holder| *holder == run) {
            self.holds.swap_remove(index);
        }
        self.settle();
    }

    /// Takes each step that was only waiting for work to end.
    fn settle(&mut self) {
        if self.is_to_be_killed
            && self.all_calls_want(Urgency::Killed)
            && !self.hosts_plugins()
            && !self.is_held_against_kill()
        {
            self.urgency = Urgency::Killed;
            self.phase = self.phase.max(Phase::Draining);
        }
        if self.phase == Phase::Retiring && self.is_idle() {
            self.phase = Phase::Draining;
        }
        if self.phase == Phase::Draining && !self.has_mutations() && !self.hosts_plugins() && !self.is_held() {
            self.phase = Phase::Drained;
        }
    }
}

/// What runs do.
impl PluginState {
    /// Returns whether the call is accepted. If it is, [`note_answer`](Self::note_answer) and
    /// [`end_call`](Self::end_call) have to follow.
    pub(super) fn begin_call(&mut self, run: RunId, work: &Work) -> bool {
        if self.phase != Phase::Open {
            return false;
        }
        let user = self.users.entry(run).or_default();
        if user.urgency != Urgency::None {
            return false;
        }
        user.calls += 1;
        if *work != Work::Read {
            user.unanswered.push(work.clone());
        }
        self.calls += 1;
        self.accepted += 1;
        if self.retire_at.is_some_and(|limit| self.accepted >= limit) {
            self.advance_to(Phase::Retiring);
        }
        true
    }

    /// Records that a call's answer has arrived. The call may end some time later.
    pub(super) fn note_answer(&mut self, run: RunId, work: &Work) {
        if let Some(user) = self.users.get_mut(&run)
            && let Some(index) = user.unanswered.iter().position(|each| each == work)
        {
            user.unanswered.swap_remove(index);
        }
        self.settle();
    }

    pub(super) fn end_call(&mut self, run: RunId) {
        if let Some(user) = self.users.get_mut(&run) {
            user.calls -= 1;
        }
        self.calls -= 1;
        self.settle();
    }

    /// Records that a run makes no more calls, and would have the plugin cancelled.
    pub(super) fn note_stopped(&mut self, run: RunId) {
        self.raise_user_urgency(run, Urgency::Cancelled);
    }

    /// Decides what the stop of a run does to the plugin, and takes the first step.
    pub(super) fn choose_treatment(&mut self, run: RunId) -> Treatment {
        if self.users.values().all(|user| user.urgency != Urgency::None) {
            self.note_cancelled();
            self.advance_to(Phase::Refusing);
            Treatment::Cancel
        } else if self.users.get(&run).is_some_and(|user| user.needs_cancel) {
            self.advance_to(Phase::Retiring);
            Treatment::Drain
        } else {
            Treatment::LeaveAlone
        }
    }

    /// Has the process killed, as soon as every call in flight belongs to a killed run.
    pub(super) fn request_kill(&mut self, run: RunId) {
        self.raise_user_urgency(run, Urgency::Killed);
        self.is_to_be_killed = true;
        self.advance_to(Phase::Retiring);
    }

    /// Forgets a run that has ended, and so has no call in flight.
    pub(super) fn release(&mut self, run: RunId) {
        self.users.remove(&run);
    }

    fn raise_user_urgency(&mut self, run: RunId, urgency: Urgency) {
        let user = self.users.entry(run).or_default();
        user.urgency = user.urgency.max(urgency);
        user.needs_cancel |= !user.unanswered.is_empty();
    }
}

#[cfg(test)]
#[path = "phase_tests.rs"]
mod tests;
