//! The thread that waits for a run to be stopped or finished, and winds down a stopped one.
//!
//! It cancels each plugin on a thread of its own, so neither the loader nor a plugin that does not answer can delay
//! the others.

use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, after, never, select, select_biased};

use super::gate::Gate;
use super::usage::{Affected, Cancellable, Treatment};
use crate::error::Error;
use crate::rpc::CallControl;
use crate::sync::{self, FireOnDrop, Signal};

/// How long a stop waits.
#[derive(Clone, Copy)]
pub(crate) struct StopTimeouts {
    /// The time that plugins have to answer their Cancel.
    pub(crate) cancel: Duration,
    /// The time that calls other than mutations have to return.
    pub(crate) grace: Duration,
    /// The time that creates, updates and deletes have to return, before the run is killed.
    pub(crate) mutations: Duration,
}

/// The least time that a plugin has to answer its Cancel. It applies even with no grace period. A plugin that outlives
/// a kill of the run also gets this long after the kill.
const SHORTEST_CANCEL_TIMEOUT: Duration = Duration::from_millis(250);
/// The longest pause between cancelling a plugin and closing it. Closing takes CPU time, which would delay the Cancel
/// of the other plugins.
const CANCEL_HEAD_START: Duration = Duration::from_millis(50);

/// The body of the watcher thread.
pub(super) fn watch(gate: &Gate, timeouts: StopTimeouts) {
    let _over = FireOnDrop(&gate.over);
    select! {
        recv(gate.stopped.channel()) -> _ => {}
        recv(gate.finished.channel()) -> _ => {}
    }
    // If both were ready, `select!` chose at random. Only the gate knows whether the run was stopped.
    let Some(affected) = gate.choose_treatments() else { return };
    let children = gate.children();
    let mut unanswered = wind_down(gate, affected, timeouts);
    for child in children {
        unanswered.extend(child.wait_until_over());
    }
    gate.mark_stopped(unanswered);
}

/// Gives each plugin its treatment. Blocks until the run's calls have returned, and then returns an error for each
/// plugin that did not answer its Cancel.
pub(super) fn wind_down(gate: &Gate, mut affected: Vec<Affected>, timeouts: StopTimeouts) -> Vec<Error> {
    // A read is only waited for if its plugin is cancelled now, since nothing else would make it return early.
    for each in affected.iter().filter(|each| each.treatment != Treatment::Cancel) {
        each.signals.cut_off.fire();
    }
    affected.retain(|each| each.treatment != Treatment::LeaveAlone);

    let wind_down = &WindDown { gate, affected: &affected, timeouts, abort_cancels: Signal::default() };
    let (sender, answers) = crossbeam_channel::unbounded();
    thread::scope(|scope| {
        let mut without_thread = Vec::new();
        for each in &affected {
            let sender = sender.clone();
            let cancel = move || drop(sender.send(wind_down.cancel_until_idle(each)));
            if sync::thread_builder("stop").spawn_scoped(scope, cancel).is_err() {
                without_thread.push(&*each.plugin);
            }
        }
        for plugin in without_thread {
            let is_safe = plugin.safe_to_cancel().is_fired();
            let _ = sender.send(if is_safe { wind_down.cancel(plugin, SHORTEST_CANCEL_TIMEOUT) } else { None });
            plugin.retire();
        }
        wind_down.enforce_timeouts(&answers)
    })
}

/// The state that the threads of one [`wind_down`] share.
struct WindDown<'a> {
    gate: &'a Gate,
    /// The plugins to cancel, now or after a drain.
    affected: &'a [Affected],
    timeouts: StopTimeouts,
    /// Aborts the Cancel calls that are still waiting for their answers.
    abort_cancels: Signal,
}

impl WindDown<'_> {
    /// Cuts off calls as their timeouts pass, until each plugin's thread has sent its answer and the run's last call
    /// has returned. Returns the errors among the answers.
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
        while received.len() < self.affected.len() || !is_drained {
            select! {
                recv(answers) -> answer => received.extend(answer),
                recv(drained) -> _ => {
                    drained = never();
                    is_drained = true;
                }
                recv(grace_over) -> _ => {
                    grace_over = never();
                    self.cut_off_reads();
                }
                recv(mutations_overdue) -> _ => {
                    mutations_overdue = never();
                    if !gate.mutations().is_empty() {
                        gate.killed.fire();
                    }
                }
                recv(killed) -> _ => {
                    killed = never();
                    self.cut_off_reads();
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

    fn cut_off_reads(&self) {
        for each in self.affected {
            each.signals.cut_off.fire();
        }
    }

    fn kill_plugins(&self) {
        for each in self.affected {
            each.plugin.kill(self.gate.id);
        }
    }

    /// Cancels a plugin once that is safe, waits for the run's calls to it, and retires it.
    ///
    /// A call that was accepted just before the stop can reach the plugin's process just after the Cancel did. So a
    /// plugin that stays busy is cancelled again.
    fn cancel_until_idle(&self, Affected { plugin, signals, .. }: &Affected) -> Option<Error> {
        select_biased! {
            recv(plugin.safe_to_cancel().channel()) -> _ => {}
            // The run's own calls returned before those of the others. The plugin closes by itself when those have too.
            recv(signals.idle.channel()) -> _ => return None,
        }
        let mut unanswered = self.cancel(&**plugin, self.timeouts.cancel.max(SHORTEST_CANCEL_TIMEOUT));
        let mut pause = Duration::from_millis(10);
        while !signals.idle.wait_for(pause) {
            if self.cancel(&**plugin, SHORTEST_CANCEL_TIMEOUT).is_none() {
                unanswered = None;
            }
            pause = (pause * 2).min(Duration::from_secs(1));
        }
        self.gate.drained.wait_for(CANCEL_HEAD_START);
        plugin.retire();
        unanswered
    }

    /// Sends one Cancel. Returns the error if the plugin does not answer.
    fn cancel(&self, plugin: &dyn Cancellable, timeout: Duration) -> Option<Error> {
        let control =
            CallControl { deadline: sync::deadline_in(timeout), abort: Some(&self.abort_cancels), peer_exited: None };
        plugin.cancel(control).err()
    }
}
