//! One plugin, which its callers, its supervisor and a stopping run all share.
//!
//! One mutex holds its [`PluginState`], which makes every decision. The [`Signals`] only mirror that state, so that
//! threads can wait for it to change.

use std::collections::HashMap;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::attribution::Attribution;
use super::phase::{Phase, PluginState, Urgency, Work};
use super::pool::PoolKey;
use super::table::Id;
use crate::discovery::PluginInfo;
use crate::error::{Error, Origin, Result, catch_panic, ignore_panic};
use crate::event::{Event, Events, RunId};
use crate::rpc::CallControl;
use crate::run::{CallSignals, Cancellable, Context, HostId, ReentrancyGuard, Run, Treatment};
use crate::secrets::ProcessSecrets;
use crate::sync::{FireOnDrop, Signal};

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
    notify_loader: Box<dyn Fn(Notice) + Send + Sync>,
    started_at: Instant,
    /// Set once it has been handed out as the process of a shared provider.
    pub(super) pool_key: OnceLock<PoolKey>,
    info: OnceLock<PluginInfo>,
    locked: Mutex<Locked>,
}

/// What a plugin tells the loader.
pub(super) enum Notice {
    /// It has stopped taking calls, so the loader must hand it to nobody else. This is sent once.
    Closing,
    /// It has crashed, or could not be configured.
    Failed,
}

/// How busy a plugin is.
pub(crate) struct Activity {
    pub(crate) is_closing: bool,
    pub(crate) calls_in_flight: usize,
    pub(super) is_held: bool,
    pub(crate) calls_accepted: u64,
    pub(crate) age: Duration,
    /// The time since its last call returned, or since it became ready.
    pub(super) since_last_call: Duration,
}

/// The fields of a [`Plugin`] that its mutex guards.
struct Locked {
    state: PluginState,
    /// The signals of each run that has called it and has not ended.
    users: HashMap<RunId, Arc<CallSignals>>,
    attribution: Attribution,
    last_call_ended: Instant,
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
    pub(super) cancelled: Signal,
    /// Fires once the first Cancel has been answered or given up. `cancelled` fires before it is sent.
    pub(super) cancel_ended: Signal,
    pub(super) killed: Signal,
    /// Fires when the plugin [is safe to cancel](PluginState::is_safe_to_cancel).
    safe_to_cancel: Signal,
    /// Fires when the plugin is draining, or someone waits for it to be gone. Each hold on it then has to end.
    pub(super) holds_recalled: Signal,
    /// Fires when the plugin is draining, and has no hold.
    pub(super) holds_ended: Signal,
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
            (&self.safe_to_cancel, state.is_safe_to_cancel()),
            (&self.holds_recalled, state.phase() >= Phase::Draining),
            (&self.holds_ended, state.phase() >= Phase::Draining && !state.is_held()),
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
        loaded_by: RunId,
        notify_loader: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Plugin {
        let now = Instant::now();
        let locked = Locked {
            state: PluginState::default(),
            users: HashMap::new(),
            attribution: Attribution::new(loaded_by),
            last_call_ended: now,
            service: None,
            crash: None,
        };
        Plugin {
            id,
            host,
            name: name.into(),
            secrets: events.secrets.begin_process(),
            events,
            signals: Signals::default(),
            notify_loader: Box::new(notify_loader),
            started_at: now,
            pool_key: OnceLock::new(),
            info: OnceLock::new(),
            locked: Mutex::new(locked),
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

    /// The id of its process, if that is our child and has become ready.
    pub(crate) fn pid(&self) -> Option<u32> {
        self.info.get()?.pid
    }

    pub(crate) fn activity(&self) -> Activity {
        let locked = self.locked.lock();
        Activity {
            is_closing: locked.state.phase() > Phase::Open,
            calls_in_flight: locked.state.calls_in_flight(),
            is_held: locked.state.is_held(),
            calls_accepted: locked.state.calls_accepted(),
            age: self.started_at.elapsed(),
            since_last_call: locked.last_call_ended.elapsed(),
        }
    }

    /// The run that the lines which it prints now belong to, if that is known.
    pub(super) fn current_run(&self) -> Option<RunId> {
        self.locked.lock().attribution.run()
    }

    /// Changes the plugin's state.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut PluginState) -> T) -> T {
        self.update_locked(&mut self.locked.lock(), change)
    }

    /// Every change of state goes through here, so that the signals and the loader learn of it.
    fn update_locked<T>(&self, locked: &mut Locked, change: impl FnOnce(&mut PluginState) -> T) -> T {
        let was_closing = locked.state.phase() > Phase::Open;
        let was_cancelled = locked.state.urgency() != Urgency::None;
        let result = change(&mut locked.state);
        if !was_closing && locked.state.phase() > Phase::Open {
            (self.notify_loader)(Notice::Closing);
        }
        self.signals.mirror(&locked.state);
        if !was_cancelled && locked.state.urgency() != Urgency::None {
            for user in locked.users.values() {
                user.stop.fire();
            }
        }
        result
    }

    /// Returns whether it accepts a call of a run. If it does, [`end_call`](Self::end_call) has to follow.
    pub(super) fn begin_call(&self, run: &Run, signals: &Arc<CallSignals>, work: &Work) -> bool {
        let mut locked = self.locked.lock();
        // A pooled process goes from one run to the next so quickly that a line may be late.
        let may_overlap = locked.state.calls_in_flight() > 0 || self.pool_key.get().is_some();
        if !self.update_locked(&mut locked, |state| state.begin_call(run.user_id(), work)) {
            return false;
        }
        locked.users.entry(run.user_id()).or_insert_with(|| signals.clone());
        locked.attribution.note_call(run.id(), may_overlap);
        true
    }

    pub(super) fn end_call(&self, run: &Run) {
        let mut locked = self.locked.lock();
        locked.last_call_ended = Instant::now();
        self.update_locked(&mut locked, |state| state.end_call(run.user_id()));
    }

    /// Makes it [retire](Cancellable::retire) once it has accepted this many more calls.
    pub(crate) fn retire_after(&self, calls: u64) {
        self.update(|state| state.retire_after(calls));
    }

    /// Tells the loader that it has crashed or could not be configured, so that its successor is not started too soon.
    pub(crate) fn report_failure(&self) {
        (self.notify_loader)(Notice::Failed);
    }

    /// Makes it take no more calls, without closing it yet.
    pub(crate) fn refuse_calls(&self) {
        self.update(|state| state.advance_to(Phase::Refusing));
    }

    /// Makes it refuse further calls, and begins to close it. Only mutations are waited for. Never blocks.
    pub(crate) fn begin_close(&self) {
        self.update(|state| state.advance_to(Phase::Draining));
    }

    /// Closes it, and [waits](Self::wait_until_gone).
    pub(crate) fn close(&self) {
        self.begin_close();
        self.wait_until_gone();
    }

    /// Blocks until it is gone. Inside a call or callback it does not wait, since the plugin may be waiting for this
    /// very thread.
    pub(crate) fn wait_until_gone(&self) {
        // This very thread may own a hold, which would keep a retiring plugin alive for ever.
        self.signals.holds_recalled.fire();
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
        self.events.emit(Event { run: self.current_run(), ..event.with_plugin(&self.name) }, &self.secrets.of_output());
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
        if self.locked.lock().state.phase() == Phase::Refusing {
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

    /// Makes a call that belongs to no run, such as a Handshake or a Cancel. A panic in it becomes an error.
    pub(super) fn call_outside_run<T>(
        &self,
        control: CallControl<'_>,
        call: impl FnOnce(&Context) -> Result<T>,
    ) -> Result<T> {
        let log = |event: Event| self.emit(event);
        catch_panic(|| call(&Context::new(&self.signals.cancelled, control, &self.secrets.of_output(), &log)))
    }

    /// Sends it Cancel or Stop.
    pub(super) fn send_cancel(&self, control: CallControl<'_>) -> Result<()> {
        let _guard = ReentrancyGuard::call(self.host);
        let _ended = FireOnDrop(&self.signals.cancel_ended);
        let hosts_plugins = self.update(|state| {
            state.note_cancelled();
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
        let mut locked = self.locked.lock();
        locked.service = Some(service);
        locked.last_call_ended = Instant::now();
        self.update_locked(&mut locked, |state| state.advance_to(Phase::Open));
    }

    /// Records that the plugin has ended, and drops its service. Returns whether a call was in flight, in which case
    /// that call's error reports the crash.
    pub(super) fn become_gone(&self, crash: Option<Crash>) -> bool {
        self.refuse_calls();
        let mut locked = self.locked.lock();
        locked.crash = crash;
        let service = locked.service.take();
        let had_calls = locked.state.calls_in_flight() > 0;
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

    fn note_stopped(&self, run: RunId) {
        self.update(|state| state.note_stopped(run));
    }

    fn choose_treatment(&self, run: RunId) -> Treatment {
        self.update(|state| state.choose_treatment(run))
    }

    fn safe_to_cancel(&self) -> &Signal {
        &self.signals.safe_to_cancel
    }

    fn cancel(&self, control: CallControl<'_>) -> Result<()> {
        let gone = &self.signals.gone;
        match self.send_cancel(CallControl { peer_exited: Some(gone), ..control }) {
            Err(Error::Disconnected { .. }) if self.has_process() && gone.wait_for(EXIT_FOLLOWS_WITHIN) => Ok(()),
            Err(_) if gone.is_fired() => Ok(()),
            answer => answer,
        }
    }

    fn mutations(&self, run: RunId) -> Vec<Origin> {
        self.locked.lock().state.mutations(run)
    }

    fn retire(&self) {
        self.update(|state| state.advance_to(Phase::Retiring));
    }

    fn kill(&self, run: RunId) {
        if self.has_process() {
            self.update(|state| state.request_kill(run));
        }
    }

    fn release(&self, run: RunId) {
        let mut locked = self.locked.lock();
        locked.users.remove(&run);
        locked.state.release(run);
    }
}
