//! Runs, and how they stop.
//!
//! One mutex, in [`gate`], holds a run's phase and the plugins that it has used. Stopping, finishing and
//! admitting a call all take it, so they have one order. Channels only wake threads; they decide nothing.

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
/// A stop reaches a whole plugin process, so a host has one run at a time, and threads share it by
/// reference. Dropping a run finishes it.
pub struct Run {
    gate: Arc<Gate>,
    /// The value from [`Host::begin`](crate::Host::begin) has this. Those that are [lent](Run::lend) do not.
    owner: Option<RunOwner>,
    /// Present in a [part](Run::part) of a run.
    given_up: Option<Arc<Signal>>,
    /// The secrets that have crossed to a plugin or back in this run. They are forgotten with it.
    secrets: Arc<Secrets>,
}

/// What it takes to finish a run.
struct RunOwner {
    slot: Arc<RunSlot>,
    /// Returns an error for each plugin that did not answer its Cancel.
    watcher: JoinHandle<Vec<Error>>,
}

/// How a run ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// Nobody stopped it. No plugin was cancelled, and all stay loaded.
    Completed,
    /// It was stopped. Every living plugin that it used was sent Cancel or Stop, and takes no more calls.
    Stopped {
        /// An error for each plugin that did not answer that.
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

    /// The same run, for another thread or a callback. Dropping it does not finish the run.
    pub(crate) fn lend(&self) -> Run {
        Run { gate: self.gate.clone(), owner: None, given_up: self.given_up.clone(), secrets: self.secrets.clone() }
    }

    /// A part of this run, for work that changes nothing and can be stopped by itself. Firing the signal ends that
    /// work's loads and calls at once, and cancels no plugin. A stop fires it too.
    pub(crate) fn part(&self) -> (Run, Arc<Signal>) {
        let given_up = self.gate.new_part();
        let mut part = self.lend();
        part.given_up = Some(given_up.clone());
        (part, given_up)
    }

    /// Fires when nothing new is to start.
    pub(crate) fn stopped(&self) -> &Signal {
        self.given_up.as_deref().unwrap_or(&self.gate.stopped)
    }

    /// Fires when the calls that change nothing are to be cut off.
    pub(crate) fn cut_off(&self) -> &Signal {
        self.given_up.as_deref().unwrap_or(&self.gate.grace_over)
    }

    /// Fires when every call is to be cut off, also a create, update or delete.
    pub(crate) fn killed(&self) -> &Signal {
        &self.gate.killed
    }

    /// Asks for permission to call this plugin, or with `None` to load one.
    pub(crate) fn admit(&self, host: HostId, plugin: Option<&Arc<dyn Cancellable>>) -> Result<Admission<'_>> {
        let admission = self.gate.admit(host, plugin)?;
        if self.given_up.as_deref().is_some_and(Signal::is_fired) { Err(Error::Stopped) } else { Ok(admission) }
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
