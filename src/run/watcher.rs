//! The thread that waits for a run to stop or finish, and winds down a stopped one.
//!
//! It talks to plugins directly, each on a thread of its own, so neither the loader nor a deaf plugin
//! can delay the news for the rest.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{never, select};

use super::gate::{Cancellable, Gate};
use crate::error::Error;
use crate::rpc::CallControl;
use crate::sync::{self, Signal};

/// How long a stop waits.
#[derive(Clone, Copy)]
pub(crate) struct StopTimeouts {
    /// For plugins to answer, and for calls that change nothing.
    pub(crate) grace: Duration,
    /// For creates, updates and deletes.
    pub(crate) mutations: Duration,
}

/// Even with no grace at all, and even after a kill, a plugin that survives us has this long to hear the news.
const LEAST_TO_ANSWER: Duration = Duration::from_millis(250);

/// Ending a process takes the processor from the plugins that have yet to hear of the stop, so they get this long first.
const HEAD_START: Duration = Duration::from_millis(50);

/// Returns an error for each plugin that failed to answer.
pub(super) fn watch(gate: &Gate, patience: StopTimeouts) -> Vec<Error> {
    select! {
        recv(gate.stopped.channel()) -> _ => {}
        recv(gate.done.channel()) -> _ => {}
    }
    // Which of the two woke us is chance when both are ready. Only the phase counts.
    let Some(members) = gate.to_tell() else { return Vec::new() };
    let unanswered = wind_down(gate, &members, patience);
    gate.mark_stopped();
    unanswered
}

/// Tells and retires the members, and returns when their calls have.
pub(super) fn wind_down(gate: &Gate, members: &[Arc<dyn Cancellable>], patience: StopTimeouts) -> Vec<Error> {
    let hang_up = &Signal::default();
    let (telling, reports) = crossbeam_channel::unbounded();
    thread::scope(|scope| {
        let mut threadless = Vec::new();
        for member in members {
            let telling = telling.clone();
            let tell = move || drop(telling.send(tell_until_idle(gate, &**member, patience, hang_up)));
            if sync::thread_builder("stop").spawn_scoped(scope, tell).is_err() {
                threadless.push(member);
            }
        }
        for member in threadless {
            let _ = telling.send(tell(&**member, LEAST_TO_ANSWER, hang_up));
            member.retire();
        }

        let mut grace = sync::timer(sync::deadline_in(patience.grace));
        let mut mutations = sync::timer(sync::deadline_in(patience.mutations));
        let (mut killed, mut drained) = (gate.killed.channel().clone(), Some(gate.drained.channel()));
        let (mut last_call, mut answers) = (never(), Vec::new());
        while answers.len() < members.len() || drained.is_some() {
            select! {
                recv(reports) -> answer => answers.extend(answer),
                recv(drained.unwrap_or(&never())) -> _ => drained = None,
                recv(grace) -> _ => {
                    grace = never();
                    gate.grace_over.fire();
                }
                recv(mutations) -> _ => {
                    mutations = never();
                    if members.iter().any(|member| !member.mutations().is_empty()) {
                        gate.killed.fire();
                    }
                }
                recv(killed) -> _ => {
                    killed = never();
                    gate.grace_over.fire();
                    members.iter().for_each(|member| member.kill());
                    last_call = crossbeam_channel::after(LEAST_TO_ANSWER);
                }
                recv(last_call) -> _ => hang_up.fire(),
            }
        }
        if gate.killed.is_fired() {
            // The calls that a kill cut off can return before the loop has seen the kill.
            members.iter().for_each(|member| member.kill());
        }
        answers.into_iter().flatten().collect()
    })
}

/// A call that was admitted just before the stop can reach its plugin just after the news did, so a
/// plugin that stays busy is told again.
fn tell_until_idle(gate: &Gate, member: &dyn Cancellable, patience: StopTimeouts, hang_up: &Signal) -> Option<Error> {
    let mut unanswered = tell(member, patience.grace.max(LEAST_TO_ANSWER), hang_up);
    let mut pause = Duration::from_millis(10);
    while !gate.wait_idle(member.id(), pause) {
        if tell(member, LEAST_TO_ANSWER, hang_up).is_none() {
            unanswered = None;
        }
        pause = (pause * 2).min(Duration::from_secs(1));
    }
    gate.drained.wait_for(HEAD_START);
    member.retire();
    unanswered
}

fn tell(member: &dyn Cancellable, timeout: Duration, hang_up: &Signal) -> Option<Error> {
    member.tell(CallControl { deadline: sync::deadline_in(timeout), cut: Some(hang_up), gone: None }).err()
}
