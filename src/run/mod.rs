//! Runs, and how they stop.
//!
//! One mutex, in [`gate`], holds a run's phase and the plugins that it has used. Stopping the run, finishing it and
//! admitting a call all take that mutex, so every thread sees them in the same order. Channels only wake threads; they
//! decide nothing.

mod context;
mod gate;
mod live;
mod reentrancy;
mod usage;
mod watcher;

use std::fmt;
use std::sync::Arc;
use std::thread::JoinHandle;

pub use context::Context;
use gate::{Admission, Gate};
pub(crate) use live::{ChildKind, LiveRuns};
pub(crate) use reentrancy::{HostId, ReentrancyGuard};
pub(crate) use usage::{CallSignals, Cancellable, Treatment};
pub(crate) use watcher::StopTimeouts;

use crate::error::{Error, Origin, Result};
use crate::event::RunId;
use crate::resource::Urn;
use crate::secrets::Secrets;
use crate::sync::Signal;
use crate::value::Value;

/// A group of loads and calls that can be stopped as a whole. Every load and call belongs to one.
///
/// A host can have any number of runs at once, and stopping one disturbs no other. Threads share a run by reference.
/// Dropping a run finishes it.
pub struct Run {
    gate: Arc<Gate>,
    /// The id that its events carry. For a [part](ChildKind::Part) of a run, that is the parent's.
    public_id: RunId,
    /// The secrets that were sent to a plugin, or returned by one: first those of this run, and then those of each of
    /// its ancestors. A set is forgotten when its run ends.
    secrets: Arc<[Arc<Secrets>]>,
    runs: Arc<LiveRuns>,
    /// `Some` in the value that [`Host::begin`](crate::Host::begin) or [`child`](Run::child) returns, and `None` in the
    /// copies from [`non_owning`](Run::non_owning).
    owner: Option<RunOwner>,
}

/// The state that only the owner of a run has, and that finishing the run consumes.
struct RunOwner {
    parent: Option<Arc<Gate>>,
    watcher: JoinHandle<()>,
}

/// How a run ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// Nobody stopped it. No plugin was cancelled, and all stay loaded.
    Completed,
    /// It was stopped. Every living plugin that no other run was using has been sent Cancel or Stop, and takes no more
    /// calls.
    Stopped {
        /// An error for each plugin that did not answer the Cancel or Stop of this run, or of a child run.
        unanswered: Vec<Error>,
    },
}

/// Stops a run from any thread.
///
/// ```
/// use provhost::{Error, Host, props};
///
/// let host = Host::from_env()?;
/// let run = host.begin()?;
/// let (shell, stopper) = (host.provisioner(&run, "local-exec")?, run.stopper());
///
/// std::thread::spawn(move || stopper.stop());
/// let ended = shell.apply(&run, props! { "command": "sleep 3600" }, |_| Ok(()));
/// assert!(matches!(ended, Err(Error::Stopped)));
/// assert!(run.finish().is_stopped());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Stopper(Arc<Gate>);

impl Run {
    /// The id that this run's [events](crate::Event::run) carry.
    pub fn id(&self) -> RunId {
        self.public_id
    }

    /// Begins a run for one part of this run's work. Stopping the child leaves this run going, while stopping or
    /// killing this run does the same to the child. Never blocks.
    ///
    /// ```
    /// let host = provhost::Host::from_env()?;
    /// let service = host.begin()?;
    /// let (first, second) = (service.child()?, service.child()?);
    ///
    /// first.stopper().stop();
    /// assert!(!service.is_stopped() && !second.is_stopped());
    /// service.stopper().stop();
    /// assert!(second.finish().is_stopped());
    /// # Ok::<(), provhost::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if a thread cannot be started. The child of a stopped run is no error, but is stopped from the start.
    pub fn child(&self) -> Result<Run> {
        self.child_of_kind(ChildKind::Public)
    }

    pub(crate) fn child_of_kind(&self, kind: ChildKind) -> Result<Run> {
        self.runs.begin_child(self, kind)
    }

    /// A handle that stops this run.
    pub fn stopper(&self) -> Stopper {
        Stopper(self.gate.clone())
    }

    /// Whether the run has been stopped.
    pub fn is_stopped(&self) -> bool {
        self.gate.stopped.is_fired()
    }

    /// Ends the run and its child runs, and blocks until their calls have returned. If it was stopped, this also waits
    /// until its plugins have answered or the grace period is over.
    pub fn finish(mut self) -> Outcome {
        self.end()
    }

    /// Finishes the run, if this value owns it and has not finished it yet.
    fn end(&mut self) -> Outcome {
        let Some(RunOwner { parent, watcher }) = self.owner.take() else { return Outcome::Completed };
        let stopped = self.gate.finish();
        let _ = watcher.join();
        self.runs.remove(self.gate.id);
        if let Some(parent) = parent {
            parent.remove_child(self.gate.id);
        }
        if stopped { Outcome::Stopped { unanswered: self.gate.wait_until_over() } } else { Outcome::Completed }
    }

    /// The set that this run's secrets are added to.
    pub(crate) fn secrets(&self) -> &Arc<Secrets> {
        &self.secrets[0]
    }

    /// The sets that this run's texts are masked with: its own, and then those of its ancestors.
    pub(crate) fn secret_sets(&self) -> &[Arc<Secrets>] {
        &self.secrets
    }

    /// Returns another handle on this run, for another thread or a callback. Dropping it does not finish the run.
    pub(crate) fn non_owning(&self) -> Run {
        Run {
            gate: self.gate.clone(),
            public_id: self.public_id,
            secrets: self.secrets.clone(),
            runs: self.runs.clone(),
            owner: None,
        }
    }

    /// The id by which plugins tell their users apart. Unlike [`id`](Run::id), it differs for each part of a run.
    pub(crate) fn user_id(&self) -> RunId {
        self.gate.id
    }

    /// The signal that fires when the run is stopped. No load or call starts after that.
    pub(crate) fn stopped(&self) -> &Arc<Signal> {
        &self.gate.stopped
    }

    /// The signal that aborts every call, even a create, update or delete.
    pub(crate) fn killed(&self) -> &Signal {
        &self.gate.killed
    }

    /// Fires once the run has ended, and so has no call in flight.
    pub(crate) fn over(&self) -> &Signal {
        &self.gate.over
    }

    /// Registers something that another thread cleans up when the run is over, and for which it then fires `done`.
    pub(crate) fn add_cleanup(&self, done: &Arc<Signal>) {
        self.gate.add_cleanup(done);
    }

    /// Returns the signals of the clean-ups that have to come before this one: the newer ones, and those of child runs.
    pub(crate) fn cleanups_after(&self, done: &Arc<Signal>) -> Vec<Arc<Signal>> {
        self.gate.cleanups().into_iter().skip_while(|cleanup| !Arc::ptr_eq(cleanup, done)).skip(1).collect()
    }

    /// Whether a value is a secret that holds a value of an ephemeral resource of this run or of an ancestor.
    pub(crate) fn is_ephemeral(&self, value: &Value) -> bool {
        value.is_secret() && self.secrets.iter().any(|set| set.has_ephemeral_in(value))
    }

    /// Asks for permission to load a plugin.
    pub(crate) fn admit_load(&self, host: HostId) -> Result<Admission<'_>> {
        self.gate.admit_load(host)
    }

    /// Asks for permission to call a plugin. Also returns the signals that end the call early.
    pub(crate) fn admit_call<'a>(
        &'a self,
        host: HostId,
        plugin: &Arc<dyn Cancellable>,
        urn: Option<&'a Urn>,
    ) -> Result<(Admission<'a>, Arc<CallSignals>)> {
        self.gate.admit_call(host, plugin, urn)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.end();
    }
}

impl Outcome {
    /// Whether the run was stopped.
    pub fn is_stopped(&self) -> bool {
        matches!(self, Outcome::Stopped { .. })
    }
}

impl Stopper {
    /// Stops the run and its child runs: nothing new starts, and their plugins are sent Cancel or Stop, as soon as that
    /// disturbs no other run. Never blocks.
    ///
    /// Returns true exactly when [`Run::finish`] returns [`Outcome::Stopped`], however often it is called.
    pub fn stop(&self) -> bool {
        self.0.stop()
    }

    /// Stops the run, and blocks until its plugins have been cancelled and its calls have returned. Returns what
    /// [`stop`](Stopper::stop) does.
    ///
    /// # Errors
    ///
    /// Inside a call or callback of the same host it would wait for itself. It then still stops the run, and returns
    /// [`Error::WouldDeadlock`].
    pub fn stop_and_wait(&self) -> Result<bool> {
        let stopped = self.stop();
        if stopped && !self.0.is_over() && ReentrancyGuard::find(self.0.host).is_some() {
            return Err(Error::WouldDeadlock("stop_and_wait"));
        }
        self.0.wait_until_over();
        Ok(stopped)
    }

    /// Whether the run has completed, or has been stopped and has wound down.
    pub(crate) fn is_over(&self) -> bool {
        self.0.is_over()
    }

    /// The creates, updates and deletes that a stopped run is still waiting for. Never blocks.
    pub fn awaited(&self) -> Vec<Origin> {
        self.0.awaited()
    }

    /// Stops the run, cuts off every call and kills the plugins that it used. Never blocks.
    ///
    /// A resource that was being created may be lost. A process that other runs use is not killed before their calls
    /// have returned, and not at all if this run had only reads there. An attached plugin is only disconnected, and code in
    /// this process only signalled. Returns what [`stop`](Stopper::stop) does.
    pub fn kill(&self) -> bool {
        let stopped = self.stop();
        if stopped {
            self.0.kill();
        }
        stopped
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("id", &self.id()).field("stopped", &self.is_stopped()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Stopper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stopper").finish_non_exhaustive()
    }
}
