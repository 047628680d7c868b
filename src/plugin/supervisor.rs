//! The thread that looks after one plugin: it starts it, waits, closes it and reaps it.
//!
//! All waiting for a plugin's process happens here, which is why the loader never has to wait.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::select;

use super::child::Child;
use super::instance::{Crash, Plugin, Service};
use super::phase::Phase;
use super::startup::Startup;
use crate::discovery::PluginInfo;
use crate::error::{Exit, Result, catch_panic};
use crate::event::{Event, Severity};
use crate::process::memory_of;
use crate::rpc::CallControl;
use crate::run::{Cancellable, ReentrancyGuard};
use crate::sync::{self, Signal};

/// The time that a plugin has to exit after its launcher script has. Such a script dies of SIGINT at once.
const WRAPPED_EXIT_GRACE: Duration = Duration::from_millis(250);
/// How often a closing plugin is sent Cancel again while it has a mutation in flight.
pub(super) const CANCEL_INTERVAL: Duration = Duration::from_secs(1);
/// How long a closing plugin waits for a Cancel that another thread is sending.
const CANCEL_ARRIVAL: Duration = Duration::from_millis(250);

/// How often the memory of a process that has a limit is measured.
const MEMORY_INTERVAL: Duration = Duration::from_millis(250);

/// How long a supervisor waits.
#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    /// The time that a plugin has to start and to answer its first calls.
    pub(crate) start: Duration,
    /// The time that a closing plugin has to answer Cancel. It then has the same time again to exit.
    pub(crate) close: Duration,
}

/// A function that finds one plugin, starts it and makes its first calls.
pub(crate) type Launch<T> = Box<dyn FnOnce(&mut Startup<'_>) -> Result<Launched<T>> + Send>;

/// A plugin that is ready for calls.
pub(crate) struct Launched<T> {
    pub(crate) info: PluginInfo,
    pub(crate) service: Arc<dyn Service>,
    /// The same service with its own type. The loader hands this to whoever gets the plugin.
    pub(crate) typed: T,
}

/// The body of a supervisor thread. It returns once the plugin is gone. An error says why the plugin never became
/// ready. A shared provider is retired if its process grows past `max_memory` bytes.
pub(super) fn supervise<T>(
    plugin: &Arc<Plugin>,
    launch: Launch<T>,
    timeouts: Timeouts,
    max_memory: Option<u64>,
    on_ready: impl FnOnce(T),
) -> Result<()> {
    let _guard = ReentrancyGuard::start_up(plugin.host, plugin.id);
    let mut startup = Startup::new(plugin, timeouts.start);
    match catch_panic(|| launch(&mut startup)) {
        Ok(Launched { info, service, typed }) => {
            plugin.become_ready(info, service);
            on_ready(typed);
        }
        Err(error) => {
            let error = startup.abort(error);
            plugin.become_gone(None);
            return Err(error);
        }
    }

    let mut crash = None;
    if let Some(child) = startup.child.take() {
        if let Some(limit) = max_memory {
            watch_memory(plugin, &*child, limit);
        }
        let has_crashed = watch_process(plugin, &*child, timeouts.close);
        let status = child.end();
        if has_crashed {
            crash = Some(Crash { status, stderr: startup.tails.shown_stderr() });
        }
    } else {
        watch_without_process(plugin, timeouts.close);
    }
    let was_cancelled = plugin.signals.cancelled.is_fired();
    let status = crash.as_ref().map(|crash| crash.status);
    let is_reported_by_a_call = plugin.become_gone(crash);
    if let Some(status) = status
        && !was_cancelled
        && !is_reported_by_a_call
    {
        plugin.emit(Event::new(Severity::Warning, format!("the plugin {} unexpectedly", Exit(status))));
    }
    Ok(())
}

/// Waits until a plugin that runs in this process, or that we attached to, has been closed and has drained.
fn watch_without_process(plugin: &Plugin, timeout: Duration) {
    plugin.signals.holds_ended.wait();
    // An attached provider goes on to serve other hosts.
    if !plugin.info().via.is_attached() && !plugin.signals.cancelled.is_fired() {
        cancel(plugin, CallControl { deadline: sync::deadline_in(timeout), ..CallControl::default() });
    }
    plugin.signals.drained.wait();
}

/// Retires a shared provider's process if it grows past `limit` bytes. Returns then, or once it is closed or has exited.
fn watch_memory(plugin: &Plugin, child: &dyn Child, limit: u64) {
    loop {
        select! {
            recv(plugin.signals.draining.channel()) -> _ => return,
            recv(child.exited().channel()) -> _ => return,
            default(MEMORY_INTERVAL) => {}
        }
        let is_limited = plugin.pool_key.get().is_some_and(|key| key.group.is_none());
        if is_limited && child.pid().and_then(memory_of).is_some_and(|memory| memory.current > limit) {
            return plugin.retire();
        }
    }
}

/// Waits until the plugin is closed, and then asks its process to exit. Returns whether the process exited before
/// that. A kill ends every wait.
fn watch_process(plugin: &Plugin, child: &dyn Child, timeout: Duration) -> bool {
    let signals = &plugin.signals;
    let exited = child.exited();
    let has_exited_or_is_killed = || exited.is_fired() || signals.killed.is_fired();
    let wait_while_running = |awaited: &Signal, timeout: Duration| {
        select! {
            recv(awaited.channel()) -> _ => {}
            recv(exited.channel()) -> _ => {}
            recv(signals.killed.channel()) -> _ => {}
            recv(sync::timer(sync::deadline_in(timeout))) -> _ => {}
        }
    };
    let control_with_timeout = |timeout| CallControl {
        deadline: sync::deadline_in(timeout),
        abort: Some(&signals.killed),
        peer_exited: Some(exited),
    };

    // A Cancel would also hit the call that closes an ephemeral resource, so those are closed first.
    wait_while_running(&signals.holds_ended, Duration::MAX);
    if exited.is_fired() && !signals.cancelled.is_fired() {
        plugin.report_failure();
    }
    plugin.refuse_calls();
    if !has_exited_or_is_killed() && !signals.cancelled.is_fired() {
        cancel(plugin, control_with_timeout(timeout));
    }
    // A stopped run's Cancel may still be on its way, and would be lost if the process exited first.
    wait_while_running(&signals.cancel_ended, CANCEL_ARRIVAL.min(timeout));
    // Wait for its creates, updates and deletes, since ending the process during one could lose a resource. Cancel is
    // repeated, because a call that reached the plugin just after a Cancel has missed it.
    while !has_exited_or_is_killed() && !signals.drained.is_fired() {
        wait_while_running(&signals.drained, CANCEL_INTERVAL);
        if !has_exited_or_is_killed() && !signals.drained.is_fired() {
            cancel(plugin, control_with_timeout(CANCEL_INTERVAL));
        }
    }
    // Lines that are read in the `Exiting` phase become debug events, so deliver the earlier lines first.
    child.wait_for_output(&signals.killed);
    if has_exited_or_is_killed() {
        return exited.is_fired();
    }

    plugin.update(|state| state.advance_to(Phase::Exiting));
    if !plugin.send_shutdown(control_with_timeout(timeout)) {
        child.interrupt();
    }
    wait_unless_killed(plugin, exited, timeout);
    if exited.is_fired() {
        wait_unless_killed(plugin, child.output_ended(), WRAPPED_EXIT_GRACE.min(timeout));
    }
    false
}

fn wait_unless_killed(plugin: &Plugin, awaited: &Signal, timeout: Duration) {
    select! {
        recv(awaited.channel()) -> _ => {}
        recv(plugin.signals.killed.channel()) -> _ => {}
        recv(sync::timer(sync::deadline_in(timeout))) -> _ => {}
    }
}

/// Sends Cancel, and only logs a failure: a plugin that does not answer is closed all the same.
fn cancel(plugin: &Plugin, control: CallControl<'_>) {
    if let Err(error) = plugin.send_cancel(control) {
        log::debug!("{error}");
    }
}
