//! The thread that sees one plugin through: it starts it, waits, closes it and reaps it.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{never, select};

use super::instance::{Crash, Plugin};
use super::loader::Timeouts;
use super::spec::Via;
use super::startup::{Launch, Startup};
use super::table::Message;
use crate::error::{Exit, contain};
use crate::event::{Event, Severity};
use crate::process::Process;
use crate::rpc::Limits;
use crate::run::Inside;
use crate::sync::{self, Signal};

/// A launcher script dies of SIGINT at once. The real plugin behind it has this long to follow.
const STRAGGLERS: Duration = Duration::from_millis(250);

pub(super) fn supervise(plugin: &Arc<Plugin>, launch: Launch, timeouts: Timeouts) {
    let _inside = Inside::start_up(plugin.host, plugin.id);
    let mut startup = Startup::new(plugin, timeouts.start);
    match contain(|| launch(&mut startup)) {
        Ok(launched) => plugin.become_ready(launched),
        Err(error) => {
            let error = startup.abort(error);
            plugin.become_gone(None);
            return plugin.report(Message::Ended(plugin.id, Some(error)));
        }
    }

    let Startup { process, tail, .. } = startup;
    let crash = match process {
        Some(mut process) => {
            let crashed = run_to_end(plugin, &process, timeouts.close);
            let status = process.end();
            crashed.then(|| Crash { status, stderr: tail.stderr() })
        }
        None => {
            plugin.retired.wait();
            if !matches!(plugin.info().via, Via::Attached(_)) {
                ask_to_stop(plugin, None, timeouts.close);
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
fn run_to_end(plugin: &Plugin, process: &Process, patience: Duration) -> bool {
    let wait = |signal: &Signal, timeout: Duration, exited: bool| {
        let unset = never();
        select! {
            recv(signal.channel()) -> _ => {}
            recv(plugin.killed.channel()) -> _ => {}
            recv(if exited { &unset } else { process.exited().channel() }) -> _ => {}
            recv(sync::timer(sync::deadline_in(timeout))) -> _ => {}
        }
    };
    wait(&plugin.retired, Duration::MAX, false);
    plugin.refuse_calls();
    if !process.exited().is_fired() && !plugin.killed.is_fired() {
        ask_to_stop(plugin, Some(process), patience);
        // Ending it in the middle of a create, update or delete could lose a resource.
        wait(&plugin.settled, Duration::MAX, false);
    }
    if process.exited().is_fired() || plugin.killed.is_fired() {
        return process.exited().is_fired();
    }
    process.interrupt();
    wait(process.exited(), patience, false);
    if process.exited().is_fired() {
        wait(process.silent(), STRAGGLERS.min(patience), true);
    }
    false
}

fn ask_to_stop(plugin: &Plugin, process: Option<&Process>, patience: Duration) {
    if !plugin.told.is_fired() {
        let limits = Limits {
            deadline: sync::deadline_in(patience),
            cut: Some(&plugin.killed),
            gone: process.map(Process::exited),
        };
        if let Err(error) = plugin.ask_to_stop(limits) {
            log::debug!("{error}");
        }
    }
}
