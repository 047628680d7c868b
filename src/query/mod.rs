//! Runs a real Pulumi program read-only, and reads the stacks that Pulumi has deployed.
//!
//! A query's program can call functions and methods, build components, and read resources and other stacks. Any
//! resource that would have to be created is refused. This is not a sandbox: the program and a provider's
//! functions can still do anything that their process is allowed to.
//!
//! ```no_run
//! use provhost::query::Query;
//! use provhost::{Host, Project};
//!
//! let host = Host::from_env()?;
//! let run = host.begin()?;
//! let project = Project::open("infra")?;
//! let stack = host.stack(&project, Some("dev"))?;
//! let exports = Query::new(project, stack).start(&host, &run)?.wait()?;
//! println!("{}", exports["url"]);
//! # Ok::<(), provhost::Error>(())
//! ```

mod builtin;
mod capture;
mod monitor;
mod providers;
mod registry;
mod undecrypted;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::thread::JoinHandle;

pub use capture::Capture;
use monitor::{Mode, ReadOnlyMonitor};

use crate::error::{Error, Result, catch_panic};
use crate::host::Host;
use crate::pulumi::{self, Project, RunRequest, Stack};
pub use crate::pulumi::{Backend, FileBackend, StackResource};
use crate::run::{ChildKind, Run, Stopper};
pub use crate::state::Captured;
use crate::sync::{self, FireOnDrop};
use crate::value::Map;

/// A program to run read-only.
#[derive(Clone)]
#[must_use]
pub struct Query {
    project: Project,
    stack: Stack,
    args: Vec<String>,
    backend: Option<Arc<dyn Backend>>,
    mode: Mode,
}

/// A query that has started. Dropping it stops it, and blocks until it has ended.
#[must_use]
pub struct Running<'a, T = Map> {
    /// Stops the query's own run.
    stopper: Stopper,
    /// The query's thread. It is `None` once it has been joined.
    thread: Option<JoinHandle<Result<T>>>,
    run: PhantomData<&'a Run>,
}

impl Query {
    /// Creates a query that runs the project's program against a stack. [`Host::stack`] reads a stack from the
    /// project's files.
    pub fn new(project: Project, stack: Stack) -> Query {
        Query { project, stack, args: Vec::new(), backend: None, mode: Mode::Query }
    }

    /// Sets the program's arguments.
    pub fn args(self, args: impl IntoIterator<Item: Into<String>>) -> Query {
        Query { args: args.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets where other stacks are read from. The default is [`Host::backend`], which is opened when it is first
    /// needed.
    pub fn backend(self, backend: impl Backend) -> Query {
        Query { backend: Some(Arc::new(backend)), ..self }
    }

    /// Starts the query on its own thread, and returns without waiting for it.
    ///
    /// Several queries can run at the same time, and alongside the run's other work.
    ///
    /// # Errors
    ///
    /// Fails if the thread cannot be started. Returns [`Error::WouldDeadlock`] if it is called from a callback, such
    /// as `on_load`, that has to return before a plugin can finish starting. The query's own failures come from
    /// [`Running::wait`].
    pub fn start<'a>(self, host: &'a Host, run: &'a Run) -> Result<Running<'a>> {
        self.spawn(host, run, |monitor| Ok(monitor.exports()))
    }

    /// Like [`start`](Query::start), but records each resource that a query would refuse.
    ///
    /// The program is told that the resource's outputs are unknown. Nothing is created, and the resource's provider
    /// need not be installed.
    ///
    /// # Errors
    ///
    /// Fails in the same cases as [`start`](Query::start).
    pub fn capture<'a>(self, host: &'a Host, run: &'a Run) -> Result<Running<'a, Capture>> {
        Query { mode: Mode::Capture, ..self }.spawn(host, run, ReadOnlyMonitor::capture)
    }

    /// Runs the query on a new thread. Once the program has ended, `take_result` gets the result from the monitor.
    fn spawn<'a, T: Send + 'static>(
        self,
        host: &'a Host,
        run: &'a Run,
        take_result: fn(&ReadOnlyMonitor) -> Result<T>,
    ) -> Result<Running<'a, T>> {
        if host.is_starting_a_plugin() {
            return Err(Error::WouldDeadlock("a query that holds up a plugin's start"));
        }
        let host = host.non_owning();
        let run = run.child_of_kind(ChildKind::ReadOnlyPart)?;
        let stopper = run.stopper();
        let thread = sync::spawn("query", move || catch_panic(|| take_result(&*self.execute(&host, &run)?)))?;
        Ok(Running { stopper, thread: Some(thread), run: PhantomData })
    }

    /// Runs the program to its end, closes its providers, and returns the monitor that holds its results.
    ///
    /// `run` is the query's own. The calls to providers belong to a child of it, so that they can be ended while the
    /// language runtime stays loaded.
    fn execute(self, host: &Host, run: &Run) -> Result<Arc<ReadOnlyMonitor>> {
        let required = host.required_packages(run, &self.project)?;
        let provider_run = run.child_of_kind(ChildKind::ReadOnlyPart)?;
        let monitor = Arc::new(ReadOnlyMonitor::new(host, &provider_run, run.stopper(), &self, required)?);
        let server = pulumi::serve_monitor(monitor.clone(), host.events().clone(), &provider_run)?;
        // Dropping `server` waits for its handlers, and a handler may be waiting for the program's end or for a
        // provider. So the guards must stay below `server`: locals are dropped in reverse order.
        let _fire_program_ended = FireOnDrop(&monitor.program_ended);
        let _stop_provider_calls = StopOnDrop(provider_run.stopper());
        let address = monitor.address.get_or_init(|| format!("127.0.0.1:{}", server.port()));
        let request = RunRequest {
            args: &self.args,
            deployment: self.stack.deployment(address),
            query_mode: self.mode == Mode::Query,
        };
        let (language, outcome) = host.run_program(run, &self.project, &request)?;
        // The runtime's output has to mask the query's secrets from now on. The runtime stays loaded, and a process
        // that the program left behind may still print them through it.
        monitor.share_secrets_with(&language);

        let was_stopped = run.is_stopped();
        provider_run.stopper().stop();
        // A stopped program may still be running. Its `program_ended` is left to the guard, which fires it after the
        // call to `close_if_idle` below.
        if !was_stopped {
            monitor.program_ended.fire();
        }
        // The providers are closed before the language runtime, because some may be running inside it.
        monitor.providers.close();
        if was_stopped {
            // Only closing the runtime is sure to end the program. Some runtimes run it inside the runtime's own
            // process, and any runtime may have been about to start it.
            language.close_if_idle();
        }
        if let Some(failure) = monitor.providers.failure() {
            return Err(failure);
        }
        if run.is_stopped() {
            return Err(Error::Stopped);
        }
        match outcome {
            Ok(()) => Ok(monitor.clone()),
            Err(Error::Program { reason, .. }) => Err(Error::Program { reason, refused: monitor.refused() }),
            Err(error) => Err(error),
        }
    }
}

/// Stops a run when it is dropped, so on an early return or a panic too.
struct StopOnDrop(Stopper);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl<T> Running<'_, T> {
    /// Blocks until the query has ended, and its program, monitor, providers and threads are gone.
    ///
    /// Returns the program's exports, or for a capture its resources. Any copy of a secret that the query saw is
    /// marked.
    ///
    /// # Errors
    ///
    /// | Cause | Error |
    /// |---|---|
    /// | the program fails | [`Error::Program`] |
    /// | a provider fails to load or to be configured | that provider's error |
    /// | the program uses another stack's secret that cannot be decrypted | [`Error::Invalid`], which names the output |
    /// | the query or its run is stopped | [`Error::Stopped`] |
    pub fn wait(mut self) -> Result<T> {
        let Some(thread) = self.thread.take() else { return Err(Error::Stopped) };
        match thread.join() {
            // An aborted call means that the query was stopped before or while its program ran.
            Ok(Err(Error::Aborted { .. })) | Err(_) => Err(Error::Stopped),
            Ok(result) => result,
        }
    }

    /// Stops this query alone, and leaves the run going. Never blocks.
    pub fn stop(&self) {
        self.stopper.stop();
    }

    /// Returns whether [`wait`](Running::wait) would return at once.
    pub fn is_finished(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }
}

impl<T> Drop for Running<'_, T> {
    fn drop(&mut self) {
        self.stop();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Query")
            .field("project", &self.project.root())
            .field("stack", &self.stack)
            .finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Running<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Running").field("finished", &self.is_finished()).finish_non_exhaustive()
    }
}
