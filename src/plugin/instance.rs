//! One plugin, which its callers, its supervisor and a stopping run all share.
//!
//! One mutex holds its [`PluginState`], which makes every decision. The [`Signals`] only mirror that state, so that
//! threads can wait for it to change.

use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::phase::{Phase, PluginState, Urgency};
use super::table::Id;
use crate::discovery::PluginInfo;
use crate::error::{Error, Origin, Result, catch_panic, ignore_panic};
use crate::event::{Event, Events};
use crate::rpc::CallControl;
use crate::run::{Cancellable, Context, HostId, ReentrancyGuard};
use crate::secrets::{ProcessSecrets, SecretScope};
use crate::sync::Signal;

/// How long to wait for a plugin's exit after its connection broke. The broken connection is noticed first.
const EXIT_FOLLOWS_WITHIN: Duration = Duration::from_secs(2);

/// The calls that stop and close a plugin, which every kind of plugin has.
pub(crate) trait Service: Send + Sync + 'static {
    /// Asks the plugin to wind down its calls.
    fn stop(&self, cx: &Context) -> Result<()>;

    /// The name that its protocol has for [`stop`](Service::stop), for errors.
    fn stop_method(&self) -> &'static str {
        "Cancel"
    }

    /// Asks its process to exit, if the protocol has a call for that. Returns whether the process is exiting.
    fn shut_down(&self, _: &Context) -> bool {
        false
    }
}

/// One plugin, from the beginning of its start-up until the last handle on it is dropped.
pub(crate) struct Plugin {
    pub(super) id: Id,
    pub(super) host: HostId,
    pub(super) name: String,
    pub(super) events: Arc<Events>,
    pub(crate) secrets: ProcessSecrets,
    pub(super) signals: Signals,
    /// Called once, when it stops taking calls, so that the loader hands it to nobody else.
    on_closing: Box<dyn Fn() + Send + Sync>,
    info: OnceLock<PluginInfo>,
    locked: Mutex<Locked>,
}

/// The fields of a [`Plugin`] that its mutex guards.
#[derive(Default)]
struct Locked {
    state: PluginState,
    /// Set from the moment the plugin is ready until it is gone. Handles have only a weak reference, so that a handle
    /// which outlives the plugin keeps no connection open.
    service: Option<Arc<dyn Service>>,
    crash: Option<Crash>,
}

/// Each fires when the plugin has reached, or passed, the phase or urgency of that name.
#[derive(Default)]
pub(super) struct Signals {
    pub(super) draining: Signal,
    pub(super) drained: Signal,
    pub(super) exiting: Signal,
    pub(super) gone: Signal,
    /// For code in this process, this is [`Context::stopped`].
    pub(super) cancelled: Signal,
    pub(super) killed: Signal,
}

/// The exit status and last lines of a process that exited without being asked to.
#[derive(Clone)]
pub(super) struct Crash {
    pub(super) status: Option<ExitStatus>,
    pub(super) stderr: Vec<String>,
}

impl Signals {
    /// Fires the signal of each phase and urgency that the plugin has reached.
    fn mirror(&self, state: &PluginState) {
        let thresholds = [
            (&self.cancelled, state.urgency() >= Urgency::Cancelled),
            (&self.killed, state.urgency() >= Urgency::Killed),
            (&self.draining, state.phase() >= Phase::Draining),
            (&self.drained, state.phase() >= Phase::Drained),
            (&self.exiting, state.phase() >= Phase::Exiting),
            (&self.gone, state.phase() >= Phase::Gone),
        ];
        for (signal, is_reached) in thresholds {
            if is_reached && !signal.is_fired() {
                signal.fire();
            }
        }
    }
}

impl Plugin {
    pub(super) fn new(
        id: Id,
        host: HostId,
        name: &str,
        events: Arc<Events>,
        on_closing: impl Fn() + Send + Sync + 'static,
    ) -> Plugin {
        Plugin {
            id,
            host,
            name: name.into(),
            secrets: events.secrets.begin_process(),
            events,
            signals: Signals::default(),
            on_closing: Box::new(on_closing),
            info: OnceLock::new(),
            locked: Mutex::default(),
        }
    }

    pub(crate) fn info(&self) -> &PluginInfo {
        self.info.get().expect("the loader hands out only plugins that are ready")
    }

    /// Whether it takes calls.
    pub(crate) fn is_open(&self) -> bool {
        self.locked.lock().state.phase() == Phase::Open
    }

    /// Whether we started a process for it, ourselves or through a language runtime.
    fn has_process(&self) -> bool {
        self.info().path.is_some()
    }

    /// Changes the plugin's state. Every change goes through here, so that the signals and the loader learn of it.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut PluginState) -> T) -> T {
        let state = &mut self.locked.lock().state;
        let was_closing = state.phase() > Phase::Open;
        let result = change(state);
        if !was_closing && state.phase() > Phase::Open {
            (self.on_closing)();
        }
        self.signals.mirror(state);
        result
    }

    /// Makes it take no more calls, without closing it yet.
    pub(crate) fn refuse_calls(&self) {
        self.update(|state| state.advance_to(Phase::Refusing));
    }

    /// Closes it, and blocks until it is gone. Inside a call or callback it does not wait, since the plugin may be
    /// waiting for this very thread.
    pub(crate) fn close(&self) {
        self.begin_close();
        if ReentrancyGuard::find(self.host).is_none() {
            self.signals.gone.wait();
        }
    }

    /// Closes a shared plugin, unless someone else is using it.
    pub(crate) fn close_if_idle(&self) {
        if self.update(PluginState::close_if_idle) {
            self.close();
        }
    }

    pub(crate) fn emit(&self, event: Event) {
        self.events.emit(event.with_plugin(&self.name), &self.secrets.of_output());
    }

    pub(crate) fn closed_error(&self) -> Error {
        Error::Closed(format!("the plugin {}", self.name))
    }

    /// Adds this plugin's name and the `operation` to an error, and masks its text.
    pub(crate) fn attribute_error(&self, operation: &'static str, error: Error) -> Error {
        error.scrubbed_with_origin(&self.name, operation, &self.secrets.of_output())
    }

    /// Returns the error for a call that the plugin did not accept: `Exited` if it crashed, and otherwise `Closed`.
    pub(super) fn refusal(&self) -> Error {
        if self.signals.cancelled.is_fired() {
            return self.closed_error();
        }
        if !self.signals.draining.is_fired() {
            // Nobody has closed the plugin, so it is crashing. Wait for its supervisor to record the exit status.
            self.signals.gone.wait_for(EXIT_FOLLOWS_WITHIN);
        }
        match self.crash() {
            Some(Crash { status, stderr }) if !self.signals.cancelled.is_fired() => {
                Error::Exited { origin: Origin::default(), status, stderr, mid_call: false }
            }
            _ => self.closed_error(),
        }
    }

    /// Replaces the error of a call whose connection broke with the reason for that: a crash, or our own close.
    pub(super) fn explain_disconnection(&self, error: Error) -> Error {
        match error {
            Error::Disconnected { .. } if self.has_process() => {
                self.signals.gone.wait_for(EXIT_FOLLOWS_WITHIN);
            }
            Error::Disconnected { .. } | Error::Aborted { .. } => {}
            _ => return error,
        }
        match self.crash() {
            Some(Crash { status, stderr }) => {
                Error::Exited { origin: Origin::default(), status, stderr, mid_call: true }
            }
            None if self.signals.draining.is_fired() => Error::Aborted { origin: Origin::default() },
            None => error,
        }
    }

    fn crash(&self) -> Option<Crash> {
        self.locked.lock().crash.clone()
    }

    /// Makes a call that belongs to no run, such as a greeting or a Cancel.
    pub(super) fn call_outside_run<T>(
        &self,
        control: CallControl<'_>,
        call: impl FnOnce(&Context) -> Result<T>,
    ) -> Result<T> {
        self.with_context(&self.secrets.of_output(), control, call)
    }

    /// Runs a call with a context whose log is this plugin's, and turns its panic into an error.
    pub(super) fn with_context<T>(
        &self,
        secrets: &SecretScope,
        control: CallControl<'_>,
        call: impl FnOnce(&Context) -> Result<T>,
    ) -> Result<T> {
        let log = |event: Event| self.events.emit(event.with_plugin(&self.name), secrets);
        catch_panic(|| call(&Context::new(&self.signals.cancelled, control, secrets, &log)))
    }

    /// Sends it Cancel or Stop.
    pub(super) fn send_cancel(&self, control: CallControl<'_>) -> Result<()> {
        let _guard = ReentrancyGuard::call(self.host);
        let hosts_plugins = self.update(|state| {
            state.raise_urgency(Urgency::Cancelled);
            state.hosts_plugins()
        });
        // A language runtime that got Cancel would end the plugins inside it, perhaps in the middle of a create.
        if hosts_plugins {
            return Ok(());
        }
        let Some(service) = self.service() else { return Ok(()) };
        let answer = self.call_outside_run(control, |cx| service.stop(cx));
        answer.map_err(|error| self.attribute_error(service.stop_method(), error))
    }

    /// Asks its process to exit through its protocol. Returns whether it is exiting.
    pub(super) fn send_shutdown(&self, control: CallControl<'_>) -> bool {
        let Some(service) = self.service() else { return false };
        self.call_outside_run(control, |cx| Ok(service.shut_down(cx))).unwrap_or(false)
    }

    fn service(&self) -> Option<Arc<dyn Service>> {
        self.locked.lock().service.clone()
    }

    /// Opens the plugin for calls, once it has started.
    pub(super) fn become_ready(&self, info: PluginInfo, service: Arc<dyn Service>) {
        let info = self.info.get_or_init(|| info);
        if !self.has_process() && !info.via.is_attached() {
            self.secrets.forget_sent();
        }
        self.locked.lock().service = Some(service);
        self.update(|state| state.advance_to(Phase::Open));
    }

    /// Records that the plugin has ended, and drops its service. Returns whether a call was in flight, in which case
    /// that call's error reports the crash.
    pub(super) fn become_gone(&self, crash: Option<Crash>) -> bool {
        self.refuse_calls();
        let mut locked = self.locked.lock();
        locked.crash = crash;
        let service = locked.service.take();
        let had_calls = locked.state.has_calls();
        drop(locked);
        // This may run an embedder's `Drop`.
        ignore_panic(|| drop(service));
        self.secrets.forget_sent();
        self.update(|state| state.advance_to(Phase::Gone));
        had_calls
    }
}

impl Cancellable for Plugin {
    fn id(&self) -> u64 {
        self.id
    }

    fn cancel(&self, control: CallControl<'_>) -> Result<()> {
        let gone = &self.signals.gone;
        match self.send_cancel(CallControl { peer_exited: Some(gone), ..control }) {
            Err(Error::Disconnected { .. }) if self.has_process() && gone.wait_for(EXIT_FOLLOWS_WITHIN) => Ok(()),
            Err(_) if gone.is_fired() => Ok(()),
            answer => answer,
        }
    }

    fn mutations(&self) -> Vec<Origin> {
        self.locked.lock().state.mutations().to_vec()
    }

    fn begin_close(&self) {
        self.update(|state| state.advance_to(Phase::Draining));
    }

    fn kill(&self) {
        if self.has_process() {
            self.update(|state| state.raise_urgency(Urgency::Killed));
        }
    }
}
