//! Runs, and how they stop.
//!
//! One mutex, in [`gate`], holds a run's phase and the plugins that it has used. Stopping the run, finishing it and
//! admitting a call all take that mutex, so every thread sees them in the same order. Channels only wake threads; they
//! decide nothing.

mod context;
mod gate;
mod reentrancy;
mod slot;
mod watcher;

use std::fmt;
use std::sync::Arc;
use std::thread::JoinHandle;

pub use context::Context;
pub(crate) use gate::Cancellable;
use gate::{Admission, Gate};
pub(crate) use reentrancy::{HostId, ReentrancyGuard};
pub(crate) use slot::RunSlot;
pub(crate) use watcher::StopTimeouts;

use crate::error::{Error, Origin, Result};
use crate::secrets::Secrets;
use crate::sync::Signal;

/// A group of loads and calls that can be stopped as a whole. Every load and call belongs to one.
///
/// A host has one run at a time, because a stop affects every call in a plugin's process. Threads share the run by
/// reference. Dropping a run finishes it.
pub struct Run {
    gate: Arc<Gate>,
    /// `Some` in the value that [`Host::begin`](crate::Host::begin) returns, and `None` in the copies from
    /// [`lend`](Run::non_owning).
    owner: Option<RunOwner>,
    /// In a [part](Run::part) of a run, the signal that stops only that part.
    part_stopped: Option<Arc<Signal>>,
    /// The secrets that were sent to a plugin, or returned by one, in this run. They are forgotten when it ends.
    secrets: Arc<Secrets>,
}

/// The state that only the owner of a run has, and that finishing the run consumes.
struct RunOwner {
    slot: Arc<RunSlot>,
    /// The watcher thread. It returns an error for each plugin that did not answer its Cancel.
    watcher: JoinHandle<Vec<Error>>,
}

/// How a run ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// Nobody stopped it. No plugin was cancelled, and all stay loaded.
    Completed,
    /// It was stopped. Every living plugin that it used was sent Cancel or Stop, and takes no more calls.
    Stopped {
        /// An error for each plugin that did not answer its Cancel or Stop.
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
    /// A handle that stops this run.
    pub fn stopper(&self) -> Stopper {
        Stopper(self.gate.clone())
    }

    /// Whether the run has been stopped.
    pub fn is_stopped(&self) -> bool {
        self.gate.stopped.is_fired()
    }

    /// Ends the run. If it was stopped, this blocks until its plugins have answered or the grace period is over.
    pub fn finish(mut self) -> Outcome {
        self.end()
    }

    /// Finishes the run, if this value owns it and has not finished it yet.
    fn end(&mut self) -> Outcome {
        let Some(RunOwner { slot, watcher }) = self.owner.take() else { return Outcome::Completed };
        let stopped = self.gate.finish();
        let unanswered = watcher.join().unwrap_or_default();
        slot.release();
        if stopped { Outcome::Stopped { unanswered } } else { Outcome::Completed }
    }

    pub(crate) fn secrets(&self) -> &Arc<Secrets> {
        &self.secrets
    }

    /// Returns another handle on this run, for another thread or a callback. Dropping it does not finish the run.
    pub(crate) fn non_owning(&self) -> Run {
        Run {
            gate: self.gate.clone(),
            owner: None,
            part_stopped: self.part_stopped.clone(),
            secrets: self.secrets.clone(),
        }
    }

    /// Returns a part of this run, and the signal that stops only that part. It is for read-only work, such as a query.
    ///
    /// Firing the signal aborts the part's loads and calls at once, and cancels no plugin. Stopping the whole run also
    /// fires it.
    pub(crate) fn part(&self) -> (Run, Arc<Signal>) {
        let part_stopped = self.gate.new_part();
        let mut part = self.non_owning();
        part.part_stopped = Some(part_stopped.clone());
        (part, part_stopped)
    }

    /// The signal that fires when the run, or this part of it, is stopped. No load or call starts after that.
    pub(crate) fn stopped(&self) -> &Signal {
        self.part_stopped.as_deref().unwrap_or(&self.gate.stopped)
    }

    /// The signal that aborts every call except a create, update or delete. A part of a run has no grace period.
    pub(crate) fn grace_over(&self) -> &Signal {
        self.part_stopped.as_deref().unwrap_or(&self.gate.grace_over)
    }

    /// The signal that aborts every call, even a create, update or delete.
    pub(crate) fn killed(&self) -> &Signal {
        &self.gate.killed
    }

    /// Asks for permission to call `plugin`, or to load a plugin if that is `None`.
    pub(crate) fn admit(&self, host: HostId, plugin: Option<&Arc<dyn Cancellable>>) -> Result<Admission<'_>> {
        let admission = self.gate.admit(host, plugin)?;
        if self.part_stopped.as_deref().is_some_and(Signal::is_fired) { Err(Error::Stopped) } else { Ok(admission) }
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
    /// Stops the run: nothing new starts, and its plugins are sent Cancel or Stop. Never blocks.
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

    /// The creates, updates and deletes that a stopped run is still waiting for. Never blocks.
    pub fn awaited(&self) -> Vec<Origin> {
        self.0.plugins_to_cancel().unwrap_or_default().iter().flat_map(|plugin| plugin.mutations()).collect()
    }

    /// Stops the run, cuts off every call and kills the plugins that it used. Never blocks.
    ///
    /// A resource that was being created may be lost. An attached plugin is only disconnected, and code in
    /// this process only signalled. Returns what [`stop`](Stopper::stop) does.
    pub fn kill(&self) -> bool {
        let stopped = self.stop();
        if stopped {
            self.0.killed.fire();
        }
        stopped
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("stopped", &self.is_stopped()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Stopper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stopper").finish_non_exhaustive()
    }
}
