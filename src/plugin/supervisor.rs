//! The thread that sees one plugin through: it starts it, waits, closes it and reaps it.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::select;

use super::child::Child;
use super::instance::{Crash, Plugin};
use super::loader::Timeouts;
use super::startup::{Launch, Startup};
use super::table::Message;
use crate::error::{Exit, catch_panic};
use crate::event::{Event, Severity};
use crate::rpc::CallControl;
use crate::run::ReentrancyGuard;
use crate::sync::{self, Signal};

/// A launcher script dies of SIGINT at once. The real plugin behind it has this long to follow.
const STRAGGLERS: Duration = Duration::from_millis(250);
const REMINDERS: Duration = Duration::from_secs(1);

pub(super) fn supervise(plugin: &Arc<Plugin>, launch: Launch, timeouts: Timeouts) {
    let _inside = ReentrancyGuard::start_up(plugin.host, plugin.id);
    let mut startup = Startup::new(plugin, timeouts.start);
    match catch_panic(|| launch(&mut startup)) {
        Ok(launched) => plugin.become_ready(launched),
        Err(error) => {
            let error = startup.abort(error);
            plugin.become_gone(None);
            return plugin.report(Message::Ended(plugin.id, Some(error)));
        }
    }

    let Startup { child, tail, .. } = startup;
    let crash = match child {
        Some(child) => {
            let crashed = run_to_end(plugin, &*child, timeouts.close);
            let status = child.end();
            crashed.then(|| Crash { status, stderr: tail.stderr() })
        }
        None => {
            plugin.retired.wait();
            if !plugin.info().via.is_attached() && !plugin.told.is_fired() {
                ask_to_stop(
                    plugin,
                    CallControl { deadline: sync::deadline_in(timeouts.close), ..CallControl::default() },
                );
            }
            plugin.settled.wait();
            None
        }
    };
    let unexpected = crash.as_ref().filter(|_| !plugin.told.is_fired()).map(|crash| Exit(crash.status));
    let reported = plugin.become_gone(crash);
    if let Some(exit) = unexpected.filter(|_| !reported) {
        plugin.emit(Event::new(Severity::Warning, format!("the plugin {exit} unexpectedly")));
    }
    plugin.report(Message::Ended(plugin.id, None));
}

/// Waits until the plugin is retired, then ends it as politely as time allows. Returns whether the
/// process ended by itself first.
fn run_to_end(plugin: &Plugin, child: &dyn Child, patience: Duration) -> bool {
    let (exited, killed) = (child.exited(), &plugin.killed);
    let over = || exited.is_fired() || killed.is_fired();
    let wait = |first: &Signal, second: &Signal, timeout: Duration| {
        select! {
            recv(first.channel()) -> _ => {}
            recv(second.channel()) -> _ => {}
            recv(killed.channel()) -> _ => {}
            recv(sync::timer(sync::deadline_in(timeout))) -> _ => {}
        }
    };
    let limits = |timeout| CallControl { deadline: sync::deadline_in(timeout), cut: Some(killed), gone: Some(exited) };
    wait(&plugin.retired, exited, Duration::MAX);
    plugin.refuse_calls();
    if !over() && !plugin.told.is_fired() {
        ask_to_stop(plugin, limits(patience));
    }
    // Ending it in the middle of a create, update or delete could lose a resource. One that reached it
    // just after the news needs telling again.
    while !over() && !plugin.settled.is_fired() {
        wait(&plugin.settled, exited, REMINDERS);
        if !over() && !plugin.settled.is_fired() {
            ask_to_stop(plugin, limits(REMINDERS));
        }
    }
    // What it printed before its last answer is no part of its shutdown, however far behind the reader is.
    child.wait_for_output(killed);
    if over() {
        return exited.is_fired();
    }
    plugin.dismissed.fire();
    if !plugin.ask_to_exit(limits(patience)) {
        child.interrupt();
    }
    wait(exited, exited, patience);
    if exited.is_fired() {
        wait(child.output_ended(), killed, STRAGGLERS.min(patience));
    }
    false
}

fn ask_to_stop(plugin: &Plugin, limits: CallControl<'_>) {
    if let Err(error) = plugin.ask_to_stop(limits) {
        log::debug!("{error}");
    }
}
