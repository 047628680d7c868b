//! One loaded plugin, as its callers, its supervisor and a stopping run see it.

use std::any::Any;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use parking_lot::Mutex;

use super::loader::LoaderMessage;
use super::operation::{Effect, Operation};
use super::startup::{Launch, Launched};
use super::table::{Id, Message};
use crate::discovery::PluginInfo;
use crate::error::{Error, Origin, Result, catch_panic, ignore_panic};
use crate::event::{Event, Events};
use crate::provider::{Adapter, Provider};
use crate::rpc::CallControl;
use crate::run::{Cancellable, Context, HostId, ReentrancyGuard, Run};
use crate::secrets::{ProcessSecrets, SecretScope};
use crate::sync::{self, FireOnDrop, Signal};

/// What a plugin offers. Callers get it back as its own type.
pub(crate) trait Service: Any + Send + Sync {
    /// Asks the plugin to wind down its calls.
    fn stop(&self, cx: &Context) -> Result<()>;

    /// Asks its process to exit, where the protocol has a way. Returns whether it has.
    fn shut_down(&self, _: &Context) -> bool {
        false
    }
}

impl Service for Adapter {
    fn stop(&self, cx: &Context) -> Result<()> {
        self.cancel(cx)
    }

    fn shut_down(&self, cx: &Context) -> bool {
        self.exit(cx)
    }
}

pub(crate) struct Plugin {
    pub(super) id: Id,
    pub(super) host: HostId,
    pub(super) name: String,
    pub(crate) events: Arc<Events>,
    pub(crate) secrets: ProcessSecrets,
    loader: Sender<LoaderMessage>,
    info: OnceLock<PluginInfo>,
    state: Mutex<State>,
    /// It was asked to wind down. Code in this process sees this as its stop.
    pub(super) told: Signal,
    /// Its supervisor is to close it.
    pub(super) retired: Signal,
    /// It takes no more calls, and has neither a guest nor a create, update or delete in flight.
    pub(super) settled: Signal,
    /// Its supervisor is to skip the polite steps.
    pub(super) killed: Signal,
    /// We have begun to end its process. What it prints now is about that.
    pub(super) dismissed: Signal,
    /// Its process is reaped, or its connection dropped.
    gone: Signal,
}

#[derive(Default)]
struct State {
    service: Option<Arc<dyn Service>>,
    refusing: bool,
    calls: usize,
    /// The creates, updates and deletes in flight.
    mutations: Vec<Origin>,
    /// The plugins that are running inside this one.
    guests: usize,
    crash: Option<Crash>,
}

impl State {
    fn end_mutation(&mut self, mutation: &Origin) {
        if let Some(index) = self.mutations.iter().position(|each| each == mutation) {
            self.mutations.swap_remove(index);
        }
    }
}

/// The error of a mutation that was told to stop or ran out of time. If it comes with no state, the provider may just
/// have given up waiting for a request that had already arrived, so nobody knows what became of it.
fn interrupted(mut error: Error) -> Error {
    if let Error::Failed(failure) = &mut error
        && failure.partial.is_none()
    {
        failure.uncertain = true;
        failure.unclassified = false;
    }
    error
}

/// A plugin that one request has to itself. Dropping this retires it.
pub(crate) struct Lease(pub(crate) Arc<Plugin>);

impl std::ops::Deref for Lease {
    type Target = Arc<Plugin>;

    fn deref(&self) -> &Arc<Plugin> {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.retire();
    }
}

/// A guest's stay in another plugin.
pub(crate) struct RuntimeRef(Arc<Plugin>);

impl Drop for RuntimeRef {
    fn drop(&mut self) {
        self.0.leave(|state| state.guests -= 1);
    }
}

/// How a process ended that we did not end.
#[derive(Clone)]
pub(super) struct Crash {
    pub(super) status: Option<ExitStatus>,
    pub(super) stderr: Vec<String>,
}

/// A broken connection is noticed a little before the exit that caused it.
const EXIT_FOLLOWS_WITHIN: Duration = Duration::from_secs(2);

impl Plugin {
    pub(super) fn new(id: Id, host: HostId, name: &str, events: Arc<Events>, loader: Sender<LoaderMessage>) -> Plugin {
        let [told, retired, settled, killed, dismissed, gone] = Default::default();
        let (name, info, state) = (name.into(), OnceLock::new(), Mutex::default());
        let secrets = events.secrets.begin_process();
        Plugin { id, host, name, events, secrets, loader, info, state, told, retired, settled, killed, dismissed, gone }
    }

    pub(crate) fn info(&self) -> &PluginInfo {
        self.info.get().expect("the loader hands out only plugins that are ready")
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.state.lock().refusing
    }

    /// Whether we started a process for it, ourselves or through a language runtime.
    fn has_process(&self) -> bool {
        self.info().path.is_some()
    }

    pub(crate) fn closed(&self) -> Error {
        Error::Closed(format!("the plugin {}", self.name))
    }

    /// Lets another plugin run inside this one. Until that has left, this one is neither told to stop nor
    /// closed, short of a kill: its guest may be in the middle of a create.
    pub(crate) fn lodge<S: Service>(self: &Arc<Self>) -> Result<(RuntimeRef, Arc<S>)> {
        let service = self.service().ok_or_else(|| self.closed())?;
        let mut state = self.state.lock();
        if state.refusing {
            return Err(self.closed());
        }
        state.guests += 1;
        Ok((RuntimeRef(self.clone()), service))
    }

    /// The service, for what takes no call. `None` once the plugin is gone.
    pub(crate) fn service<S: Service>(&self) -> Option<Arc<S>> {
        (self.state.lock().service.clone()? as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// Makes one call as part of a run.
    pub(crate) fn call<S: Service, T>(
        self: &Arc<Self>,
        run: &Run,
        operation: Operation<'_>,
        call: impl FnOnce(&S, &Context) -> Result<T>,
    ) -> Result<T> {
        let _admission = run.admit(self.host, Some(&(self.clone() as Arc<dyn Cancellable>)))?;
        let origin = || operation.origin(&self.name);
        let mutation = if operation.effect == Effect::Mutation { Some(origin()) } else { None };
        let cut = if mutation.is_some() { &run.gate().killed } else { run.cut() };
        let limits =
            CallControl { deadline: sync::deadline_in(operation.timeout), cut: Some(cut), gone: Some(&self.gone) };
        let secrets = self.secrets.of_call(run.secrets());
        let answer = self.enter(mutation.as_ref()).and_then(|service| {
            let mut answer = self.stopping_after(operation.stop_after, || {
                let service = (&*service as &dyn Any).downcast_ref().ok_or_else(Error::unimplemented)?;
                self.with_secrets(&secrets, limits, |cx| {
                    call(service, &Context { run_stopped: Some(run.stopped()), ..*cx })
                })
            });
            if let Some(mutation) = &mutation {
                let is_overdue = limits.deadline.is_some_and(|deadline| deadline <= Instant::now());
                if is_overdue || self.told.is_fired() || run.is_stopped() {
                    answer = answer.map_err(interrupted);
                }
                // The supervisor may be waiting for this mutation, and `explain` waits for the supervisor.
                self.leave(|state| state.end_mutation(mutation));
            }
            let answer = answer.map_err(|error| self.explain(error));
            self.leave(|state| state.calls -= 1);
            answer
        });
        answer.map_err(|error| match error {
            Error::Closed(_) if run.is_stopped() => Error::Stopped,
            error => error.with_origin(&origin()).scrubbed(&secrets),
        })
    }

    /// Makes a call. If it takes longer than `limit`, the plugin is told to stop, and is closed once the call is over.
    fn stopping_after<T>(&self, limit: Option<Duration>, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(limit) = limit else { return call() };
        let returned = Signal::default();
        let timer = || {
            if !returned.wait_for(limit) {
                let limits = CallControl { deadline: None, cut: Some(&returned), gone: Some(&self.gone) };
                if let Err(error) = self.ask_to_stop(limits) {
                    log::debug!("{error}");
                }
                self.retire();
            }
        };
        thread::scope(|scope| {
            let _returned = FireOnDrop(&returned);
            let started = sync::thread_builder("timer").spawn_scoped(scope, timer);
            started.map_err(|error| Error::io("start the timer thread", &error))?;
            call()
        })
    }

    /// Readies an error to leave the host as this plugin's.
    pub(crate) fn blame(&self, operation: &'static str, error: Error) -> Error {
        error.scrubbed_with_origin(&self.name, operation, &self.secrets.of_output())
    }

    /// Makes a call that belongs to no run.
    pub(super) fn with_context<T>(
        &self,
        limits: CallControl<'_>,
        call: impl FnOnce(&Context) -> Result<T>,
    ) -> Result<T> {
        self.with_secrets(&self.secrets.of_output(), limits, call)
    }

    fn with_secrets<T>(
        &self,
        secrets: &SecretScope,
        limits: CallControl<'_>,
        call: impl FnOnce(&Context) -> Result<T>,
    ) -> Result<T> {
        let log = |event: Event| self.events.emit(event.with_plugin(&self.name), secrets);
        catch_panic(|| call(&Context::new(&self.told, limits, secrets, &log)))
    }

    pub(super) fn ask_to_stop(&self, limits: CallControl<'_>) -> Result<()> {
        let _inside = ReentrancyGuard::call(self.host);
        self.told.fire();
        let service = Some(self.state.lock()).filter(|state| state.guests == 0).and_then(|state| state.service.clone());
        let Some(service) = service else { return Ok(()) };
        let answer = self.with_context(limits, |cx| service.stop(cx));
        answer.map_err(|error| self.blame(if self.info().kind.is_terraforms() { "Stop" } else { "Cancel" }, error))
    }

    pub(super) fn ask_to_exit(&self, limits: CallControl<'_>) -> bool {
        let service = self.state.lock().service.clone();
        self.with_context(limits, |cx| Ok(service.is_some_and(|service| service.shut_down(cx)))).unwrap_or(false)
    }

    pub(crate) fn emit(&self, event: Event) {
        self.events.emit(event.with_plugin(&self.name), &self.secrets.of_output());
    }

    fn enter(&self, mutation: Option<&Origin>) -> Result<Arc<dyn Service>> {
        let mut state = self.state.lock();
        let Some(service) = state.service.clone().filter(|_| !state.refusing) else {
            drop(state);
            if !self.retired.is_fired() && !self.told.is_fired() {
                // It is crashing, and its supervisor is about to say how.
                self.gone.wait_for(EXIT_FOLLOWS_WITHIN);
            }
            return Err(self.crash(false).filter(|_| !self.told.is_fired()).unwrap_or_else(|| self.closed()));
        };
        state.calls += 1;
        state.mutations.extend(mutation.cloned());
        Ok(service)
    }

    fn leave(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        if state.refusing && state.mutations.is_empty() && state.guests == 0 {
            self.settled.fire();
        }
    }

    /// Finds out why a connection broke.
    fn explain(&self, error: Error) -> Error {
        if !matches!(error, Error::Disconnected { .. } | Error::Aborted { .. }) {
            return error;
        }
        if matches!(error, Error::Disconnected { .. }) && self.has_process() {
            self.gone.wait_for(EXIT_FOLLOWS_WITHIN);
        }
        let ours = || if self.retired.is_fired() { Error::Aborted { origin: Origin::default() } } else { error };
        self.crash(true).unwrap_or_else(ours)
    }

    fn crash(&self, mid_call: bool) -> Option<Error> {
        let Crash { status, stderr } = self.state.lock().crash.clone()?;
        Some(Error::Exited { origin: Origin::default(), status, stderr, mid_call })
    }

    /// Takes no more calls, and has the loader hand it to nobody else.
    pub(crate) fn refuse_calls(&self) {
        self.leave(|state| self.refuse(state));
    }

    fn refuse(&self, state: &mut State) {
        if !std::mem::replace(&mut state.refusing, true) {
            self.report(Message::Closing(self.id));
        }
    }

    /// Retires the plugin, and blocks until it is gone, unless that could be waiting for this very thread.
    pub(crate) fn close(&self) {
        self.retire();
        if ReentrancyGuard::find(self.host).is_none() {
            self.gone.wait();
        }
    }

    /// Closes a shared plugin, unless someone else is using it.
    pub(crate) fn close_if_idle(&self) {
        let mut state = self.state.lock();
        if state.calls == 0 && state.guests == 0 {
            self.retired.fire();
            self.refuse(&mut state);
            drop(state);
            self.close();
        }
    }

    pub(super) fn report(&self, message: Message<Launch>) {
        let _ = self.loader.send(LoaderMessage::Table(message));
    }

    pub(super) fn become_ready(&self, launched: Launched) {
        let info = self.info.get_or_init(|| launched.info);
        if !self.has_process() && !info.via.is_attached() {
            self.secrets.forget_sent();
        }
        self.state.lock().service = Some(launched.service);
        self.report(Message::Ready(self.id));
    }

    /// Returns whether a call was in flight, which will tell its caller of a crash.
    pub(super) fn become_gone(&self, crash: Option<Crash>) -> bool {
        self.refuse_calls();
        let mut state = self.state.lock();
        state.crash = crash;
        let (service, busy) = (state.service.take(), state.calls > 0);
        drop(state);
        // This may run an embedder's `Drop`.
        ignore_panic(|| drop(service));
        self.secrets.forget_sent();
        self.gone.fire();
        busy
    }
}

impl Cancellable for Plugin {
    fn id(&self) -> u64 {
        self.id
    }

    fn tell(&self, limits: CallControl<'_>) -> Result<()> {
        match self.ask_to_stop(CallControl { gone: Some(&self.gone), ..limits }) {
            Err(Error::Disconnected { .. }) if self.has_process() && self.gone.wait_for(EXIT_FOLLOWS_WITHIN) => Ok(()),
            Err(_) if self.gone.is_fired() => Ok(()),
            answer => answer,
        }
    }

    fn mutations(&self) -> Vec<Origin> {
        self.state.lock().mutations.clone()
    }

    fn retire(&self) {
        // Fired first, so that a call which is refused does not take this for a crash.
        self.retired.fire();
        self.refuse_calls();
    }

    fn kill(&self) {
        if self.has_process() {
            self.killed.fire();
            self.retire();
        }
    }
}
