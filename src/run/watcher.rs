//! The thread that waits for a run to be stopped or finished, and winds down a stopped one.
//!
//! It cancels each plugin on a thread of its own, so neither the loader nor a plugin that does not answer can delay
//! the others.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, after, never, select};

use super::gate::{Cancellable, Gate};
use crate::error::Error;
use crate::rpc::CallControl;
use crate::sync::{self, Signal};

/// How long a stop waits.
#[derive(Clone, Copy)]
pub(crate) struct StopTimeouts {
    /// The time that plugins have to answer their Cancel, and that calls other than mutations have to return.
    pub(crate) grace: Duration,
    /// The time that creates, updates and deletes have to return, before the run is killed.
    pub(crate) mutations: Duration,
}

/// The least time that a plugin has to answer its Cancel. It applies even with no grace period, and after a kill to a
/// plugin that outlives the run.
const SHORTEST_CANCEL_TIMEOUT: Duration = Duration::from_millis(250);
/// The longest pause between cancelling a plugin and closing it. Closing takes CPU time, which would delay the Cancel
/// of the other plugins.
const CANCEL_HEAD_START: Duration = Duration::from_millis(50);
/// How often the watcher looks for a mutation that began late, once [`StopTimeouts::mutations`] has passed.
const MUTATION_POLL: Duration = Duration::from_millis(10);

/// The body of the watcher thread. Returns an error for each plugin that did not answer its Cancel.
pub(super) fn watch(gate: &Gate, timeouts: StopTimeouts) -> Vec<Error> {
    select! {
        recv(gate.stopped.channel()) -> _ => {}
        recv(gate.finished.channel()) -> _ => {}
    }
    // If both were ready, `select!` chose at random. Only the phase says whether the run was stopped.
    let Some(plugins) = gate.plugins_to_cancel() else { return Vec::new() };
    let unanswered = wind_down(gate, &plugins, timeouts);
    gate.mark_stopped();
    unanswered
}

/// Cancels the plugins and begins to close them. Blocks until the run's calls have returned, and then returns an error
/// for each plugin that did not answer.
pub(super) fn wind_down(gate: &Gate, plugins: &[Arc<dyn Cancellable>], timeouts: StopTimeouts) -> Vec<Error> {
    let wind_down = &WindDown { gate, plugins, timeouts, abort_cancels: Signal::default() };
    let (sender, answers) = crossbeam_channel::unbounded();
    thread::scope(|scope| {
        let mut without_thread = Vec::new();
        for plugin in plugins {
            let sender = sender.clone();
            let cancel = move || drop(sender.send(wind_down.cancel_until_idle(&**plugin)));
            if sync::thread_builder("stop").spawn_scoped(scope, cancel).is_err() {
                without_thread.push(plugin);
            }
        }
        for plugin in without_thread {
            let _ = sender.send(wind_down.cancel(&**plugin, SHORTEST_CANCEL_TIMEOUT));
            plugin.begin_close();
        }
        wind_down.enforce_timeouts(&answers)
    })
}

/// The state that the threads of one [`wind_down`] share.
struct WindDown<'a> {
    gate: &'a Gate,
    plugins: &'a [Arc<dyn Cancellable>],
    timeouts: StopTimeouts,
    /// Aborts the Cancel calls that are still waiting for their answers.
    abort_cancels: Signal,
}

impl WindDown<'_> {
    /// Fires the gate's signals as their timeouts pass, until each plugin's thread has sent its answer and the run's
    /// last call has returned. Returns the errors among the answers.
    fn enforce_timeouts(&self, answers: &Receiver<Option<Error>>) -> Vec<Error> {
        let gate = self.gate;
        // Each of these is replaced with `never()` once it has been dealt with.
        let mut grace_over = sync::timer(sync::deadline_in(self.timeouts.grace));
        let mut mutations_overdue = sync::timer(sync::deadline_in(self.timeouts.mutations));
        let mut killed = gate.killed.channel().clone();
        let mut drained = gate.drained.channel().clone();
        let mut cancels_overdue = never();

        let mut is_drained = false;
        let mut received = Vec::new();
        while received.len() < self.plugins.len() || !is_drained {
            select! {
                recv(answers) -> answer => received.extend(answer),
                recv(drained) -> _ => {
                    drained = never();
                    is_drained = true;
                }
                recv(grace_over) -> _ => {
                    grace_over = never();
                    gate.grace_over.fire();
                }
                recv(mutations_overdue) -> _ => {
                    if self.plugins.iter().any(|plugin| !plugin.mutations().is_empty()) {
                        mutations_overdue = never();
                        gate.killed.fire();
                    } else {
                        // A create that was admitted before the stop may have yet to reach its plugin.
                        mutations_overdue = after(MUTATION_POLL);
                    }
                }
                recv(killed) -> _ => {
                    killed = never();
                    gate.grace_over.fire();
                    self.kill_plugins();
                    cancels_overdue = after(SHORTEST_CANCEL_TIMEOUT);
                }
                recv(cancels_overdue) -> _ => self.abort_cancels.fire(),
            }
        }
        if gate.killed.is_fired() {
            // The calls that a kill cut off can return before the loop has seen the kill.
            self.kill_plugins();
        }
        received.into_iter().flatten().collect()
    }

    fn kill_plugins(&self) {
        for plugin in self.plugins {
            plugin.kill();
        }
    }

    /// Cancels a plugin, waits for the run's calls to it, and begins to close it.
    ///
    /// A call that was admitted just before the stop can reach the plugin just after the Cancel did. So a plugin that
    /// stays busy is cancelled again.
    fn cancel_until_idle(&self, plugin: &dyn Cancellable) -> Option<Error> {
        let mut unanswered = self.cancel(plugin, self.timeouts.grace.max(SHORTEST_CANCEL_TIMEOUT));
        let mut pause = Duration::from_millis(10);
        while !self.gate.wait_idle(plugin.id(), pause) {
            if self.cancel(plugin, SHORTEST_CANCEL_TIMEOUT).is_none() {
                unanswered = None;
            }
            pause = (pause * 2).min(Duration::from_secs(1));
        }
        self.gate.drained.wait_for(CANCEL_HEAD_START);
        plugin.begin_close();
        unanswered
    }

    /// Sends one Cancel. Returns the error if the plugin does not answer.
    fn cancel(&self, plugin: &dyn Cancellable, timeout: Duration) -> Option<Error> {
        let control =
            CallControl { deadline: sync::deadline_in(timeout), abort: Some(&self.abort_cancels), peer_exited: None };
        plugin.cancel(control).err()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;
    use crate::error::{Origin, Result};
    use crate::run::HostId;

    /// A plugin that a create reaches only after the watcher has first looked for one.
    #[derive(Default)]
    struct ReachedLate {
        looks: AtomicUsize,
    }

    impl Cancellable for ReachedLate {
        fn id(&self) -> u64 {
            0
        }

        fn cancel(&self, _: CallControl<'_>) -> Result<()> {
            Ok(())
        }

        fn mutations(&self) -> Vec<Origin> {
            if self.looks.fetch_add(1, SeqCst) == 0 { Vec::new() } else { vec![Origin::default()] }
        }

        fn begin_close(&self) {}

        fn kill(&self) {}
    }

    #[test]
    fn a_create_that_reaches_its_plugin_after_the_time_is_up_is_still_killed() {
        let gate = Gate::new(HostId::unique());
        let plugin: Arc<dyn Cancellable> = Arc::new(ReachedLate::default());
        let admission = gate.admit(gate.host, Some(&plugin)).unwrap();
        gate.stop();
        let was_killed = thread::scope(|scope| {
            scope.spawn(|| watch(&gate, StopTimeouts { grace: Duration::MAX, mutations: Duration::ZERO }));
            let was_killed = gate.killed.wait_for(Duration::from_secs(60));
            drop(admission);
            was_killed
        });
        assert!(was_killed);
    }
}
