//! A plugin's phase, and the work that it has in flight. There are no threads, clocks or I/O here.
//!
//! ```text
//! Starting -> Open -> Refusing -> Draining -> Drained -> Exiting -> Gone
//! ```
//!
//! A phase may be skipped, but a plugin never goes back to an earlier one.

use crate::error::Origin;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Phase {
    /// It is being started and greeted.
    #[default]
    Starting,
    /// It takes calls. This is the only phase in which it does.
    Open,
    /// It takes no more calls, but nobody has asked to close it yet.
    Refusing,
    /// It is to be closed, and still has a create, update or delete in flight, or a plugin running inside it.
    Draining,
    /// It is to be closed, and ending its process can no longer lose a resource.
    Drained,
    /// Its process has been asked to exit.
    Exiting,
    /// Its process has been reaped, or its connection dropped.
    Gone,
}

/// How forcefully a plugin has been told to stop. Like the phase, it never goes back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Urgency {
    #[default]
    None,
    /// It has been sent Cancel (Pulumi) or Stop (Terraform).
    Cancelled,
    /// Its process is to be killed, whatever it has in flight.
    Killed,
}

/// A plugin's phase and urgency, and counts of the work that it has in flight.
#[derive(Clone, Debug, Default)]
pub(super) struct PluginState {
    phase: Phase,
    urgency: Urgency,
    calls: usize,
    /// The creates, updates and deletes among those calls.
    mutations: Vec<Origin>,
    /// How many plugins are running inside this one, which is then a language runtime.
    hosted_plugins: usize,
}

impl PluginState {
    pub(super) fn phase(&self) -> Phase {
        self.phase
    }

    pub(super) fn urgency(&self) -> Urgency {
        self.urgency
    }

    pub(super) fn mutations(&self) -> &[Origin] {
        &self.mutations
    }

    pub(super) fn has_calls(&self) -> bool {
        self.calls > 0
    }

    pub(super) fn hosts_plugins(&self) -> bool {
        self.hosted_plugins > 0
    }

    /// Moves on to a phase, unless the plugin is there or past it already.
    ///
    /// [`Phase::Drained`] cannot be asked for. Ask for [`Phase::Draining`], which turns into `Drained` once
    /// no mutation or hosted plugin is left.
    pub(super) fn advance_to(&mut self, phase: Phase) {
        debug_assert_ne!(phase, Phase::Drained);
        self.phase = self.phase.max(phase);
        self.finish_draining();
    }

    /// Begins to close the plugin, unless someone is using it. Returns whether nobody was.
    pub(super) fn close_if_idle(&mut self) -> bool {
        let is_idle = !self.has_calls() && !self.hosts_plugins();
        if is_idle {
            self.advance_to(Phase::Draining);
        }
        is_idle
    }

    pub(super) fn raise_urgency(&mut self, urgency: Urgency) {
        self.urgency = self.urgency.max(urgency);
        if urgency == Urgency::Killed {
            self.advance_to(Phase::Draining);
        }
    }

    /// Returns whether the call is accepted. If it is, [`end_call`](Self::end_call) has to follow.
    pub(super) fn begin_call(&mut self, mutation: Option<&Origin>) -> bool {
        if self.phase != Phase::Open {
            return false;
        }
        self.calls += 1;
        self.mutations.extend(mutation.cloned());
        true
    }

    /// Records that a mutation's answer has arrived. Its call may end some time later.
    pub(super) fn end_mutation(&mut self, mutation: &Origin) {
        if let Some(index) = self.mutations.iter().position(|each| each == mutation) {
            self.mutations.swap_remove(index);
        }
        self.finish_draining();
    }

    pub(super) fn end_call(&mut self) {
        self.calls -= 1;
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
        self.finish_draining();
    }

    /// Moves from `Draining` to `Drained` if nothing is left to wait for.
    fn finish_draining(&mut self) {
        if self.phase == Phase::Draining && self.mutations.is_empty() && !self.hosts_plugins() {
            self.phase = Phase::Drained;
        }
    }
}

#[cfg(test)]
#[path = "phase_tests.rs"]
mod tests;
