//! A plugin with the type of its service, and the path that every call takes to it.
//!
//! A call is admitted by its run, then accepted by its plugin, and then made on the caller's own thread. Neither the
//! loader nor the supervisor takes part.

use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::select;

use super::instance::Plugin;
use super::operation::{Effect, Operation};
use super::phase::{PluginState, Work};
use super::supervisor::CANCEL_INTERVAL;
use crate::error::{Error, Result, catch_panic};
use crate::event::Event;
use crate::rpc::CallControl;
use crate::run::{CallSignals, Cancellable, Context, Run};
use crate::secrets::SecretScope;
use crate::sync::{self, FireOnDrop, Signal};

/// A plugin that serves calls through an `S`.
pub(crate) struct Loaded<S> {
    plugin: Arc<Plugin>,
    service: Weak<S>,
}

impl<S> Loaded<S> {
    /// `service` is the one that the plugin was launched with.
    pub(crate) fn new(plugin: Arc<Plugin>, service: Weak<S>) -> Loaded<S> {
        Loaded { plugin, service }
    }

    /// Returns the service, for methods that make no call to the plugin. Fails once the plugin is gone.
    pub(crate) fn service(&self) -> Result<Arc<S>> {
        self.service.upgrade().ok_or_else(|| self.closed_error())
    }

    /// Lets another plugin run inside this language runtime, for as long as the [`RuntimeRef`] is kept.
    pub(crate) fn host_plugin(&self) -> Result<(RuntimeRef, Arc<S>)> {
        let service = self.service()?;
        if !self.update(PluginState::begin_hosting) {
            return Err(self.closed_error());
        }
        Ok((RuntimeRef(self.plugin.clone()), service))
    }

    /// Makes one call as part of a run, and blocks until it returns. Its error names the call, and is masked.
    pub(crate) fn call<T>(
        &self,
        run: &Run,
        operation: Operation<'_>,
        call: impl FnOnce(&S, &Context) -> Result<T>,
    ) -> Result<T> {
        let (_admission, signals) =
            run.admit_call(self.host, &(self.plugin.clone() as Arc<dyn Cancellable>), operation.urn)?;
        let secrets = self.secrets.of_call(run.secret_sets());
        match self.call_admitted(run, &signals, operation, &secrets, call) {
            Err(Error::Closed(_)) if run.is_stopped() => Err(Error::Stopped),
            Err(error) => Err(error.with_origin(&operation.origin(&self.name)).scrubbed(&secrets)),
            answer => answer,
        }
    }

    /// Runs a method of the service that needs a context, but sends nothing to the plugin. It does not count as a call.
    pub(crate) fn call_locally<T>(&self, run: &Run, call: impl FnOnce(&S, &Context) -> Result<T>) -> Result<T> {
        let secrets = self.secrets.of_call(run.secret_sets());
        let log = self.logger(run, &secrets);
        call(&*self.service()?, &Context::new(run.stopped(), CallControl::default(), &secrets, &log))
    }

    /// Logs an event of a run, masked as the errors of its calls are.
    pub(crate) fn log(&self, run: &Run, event: Event) {
        self.logger(run, &self.secrets.of_call(run.secret_sets()))(event);
    }

    /// Returns a function that emits an event as coming from this plugin, in this run.
    fn logger<'a>(&'a self, run: &Run, secrets: &'a SecretScope) -> impl Fn(Event) + Sync + use<'a, S> {
        let plugin = &self.plugin;
        let run = Some(run.id());
        move |event| plugin.events.emit(Event { run, ..event.with_plugin(&plugin.name) }, secrets)
    }

    /// Makes a call that the run has admitted, if the plugin accepts it too.
    fn call_admitted<T>(
        &self,
        run: &Run,
        signals: &Arc<CallSignals>,
        operation: Operation<'_>,
        secrets: &SecretScope,
        call: impl FnOnce(&S, &Context) -> Result<T>,
    ) -> Result<T> {
        let (work, abort) = match operation.effect {
            Effect::Mutation => (Work::Mutation(operation.origin(&self.name)), run.killed()),
            Effect::Command => (Work::Command, &signals.cut_off),
            Effect::ReadOnly | Effect::Arbitrary => (Work::Read, &signals.cut_off),
        };
        let deadline = sync::deadline_in(operation.timeout);
        let control = CallControl { deadline, abort: Some(abort), peer_exited: Some(&self.signals.gone) };
        // Take hold of the service first, so that it cannot be dropped once the call has been accepted.
        let Some(service) = self.service.upgrade() else { return Err(self.refusal()) };
        if !self.begin_call(run, signals, &work) {
            return Err(self.refusal());
        }

        let log = self.logger(run, secrets);
        let cx = Context::new(&signals.stop, control, secrets, &log);
        let mut answer = self.cancelling_after(run, operation.stop_after, || catch_panic(|| call(&service, &cx)));
        let is_overdue = || deadline.is_some_and(|deadline| deadline <= Instant::now());
        if operation.effect == Effect::Mutation && (is_overdue() || cx.is_stopped()) {
            answer = answer.map_err(as_interrupted);
        }
        if work != Work::Read {
            // The supervisor may be waiting for this answer, and `explain_disconnection` waits for the supervisor.
            self.update(|state| state.note_answer(run.user_id(), &work));
        }
        let answer = answer.map_err(|error| self.explain_disconnection(error));
        self.end_call(run);
        answer
    }

    /// Makes a call. If it takes longer than `limit`, the plugin retires, and is sent Stop as soon as no other run has
    /// a call there.
    fn cancelling_after<T>(&self, run: &Run, limit: Option<Duration>, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(limit) = limit else { return call() };
        let plugin = &self.plugin;
        let returned = Signal::default();
        let timer = || {
            if returned.wait_for(limit) {
                return;
            }
            plugin.retire();
            plugin.note_stopped(run.user_id());
            select! {
                recv(returned.channel()) -> _ => return,
                recv(plugin.safe_to_cancel().channel()) -> _ => {}
            }
            let control =
                CallControl { deadline: None, abort: Some(&returned), peer_exited: Some(&plugin.signals.gone) };
            // Stop is repeated, because a call that reached the process just after a Stop has missed it.
            while !returned.is_fired() {
                if let Err(error) = plugin.send_cancel(control) {
                    log::debug!("{error}");
                }
                returned.wait_for(CANCEL_INTERVAL);
            }
        };
        thread::scope(|scope| {
            let _returned = FireOnDrop(&returned);
            let started = sync::thread_builder("timer").spawn_scoped(scope, timer);
            started.map_err(|error| Error::io("start the timer thread", &error))?;
            call()
        })
    }
}

/// Marks the error of a mutation as uncertain, unless it carries a partial state. This is for a mutation that was
/// cancelled or timed out: the provider may have stopped waiting for a request that its server still carried out.
fn as_interrupted(mut error: Error) -> Error {
    if let Error::Failed(failure) = &mut error
        && failure.partial.is_none()
    {
        failure.uncertain = true;
        failure.unclassified = false;
    }
    error
}

impl<S> Clone for Loaded<S> {
    fn clone(&self) -> Loaded<S> {
        Loaded::new(self.plugin.clone(), self.service.clone())
    }
}

impl<S> Deref for Loaded<S> {
    type Target = Arc<Plugin>;

    fn deref(&self) -> &Arc<Plugin> {
        &self.plugin
    }
}

/// A plugin that one requester has to itself. Dropping this begins to close the plugin.
pub(crate) struct Lease<S>(pub(crate) Loaded<S>);

impl<S> Deref for Lease<S> {
    type Target = Loaded<S>;

    fn deref(&self) -> &Loaded<S> {
        &self.0
    }
}

impl<S> Drop for Lease<S> {
    fn drop(&mut self) {
        self.0.begin_close();
    }
}

/// Keeps a language runtime alive for a plugin that runs inside it.
///
/// While this is held, the runtime is neither cancelled nor closed, unless it is killed.
pub(crate) struct RuntimeRef(Arc<Plugin>);

impl Drop for RuntimeRef {
    fn drop(&mut self) {
        self.0.update(PluginState::end_hosting);
    }
}
