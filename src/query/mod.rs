//! Runs a real Pulumi program read-only, and reads the stacks that Pulumi has deployed.
//!
//! A query's program can call functions and methods, build components, and read resources and other stacks. Any
//! resource that would have to be created is refused. The program, and a provider's functions, are still code:
//! they can do whatever their process may.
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
mod locked;
mod monitor;
mod providers;
mod registry;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::thread::JoinHandle;

pub use capture::Capture;
use monitor::ReadOnlyMonitor;

use crate::error::{Error, Result, contain};
use crate::host::Host;
use crate::pulumi::{self, Project, RunRequest, Stack};
pub use crate::pulumi::{Backend, FileBackend, StackResource};
use crate::run::Run;
pub use crate::state::Captured;
use crate::sync::{self, FireOnDrop, Signal};
use crate::value::Map;

/// A program to run read-only.
#[derive(Clone)]
#[must_use]
pub struct Query {
    project: Project,
    stack: Stack,
    args: Vec<String>,
    backend: Option<Arc<dyn Backend>>,
    captures: bool,
}

/// A query that has started. Dropping it stops it, and waits until it is gone.
#[must_use]
pub struct Running<'a, T = Map> {
    given_up: Arc<Signal>,
    thread: Option<JoinHandle<Result<T>>>,
    run: PhantomData<&'a Run>,
}

impl Query {
    /// The project's program, as this stack. [`Host::stack`] reads one from the project's files.
    pub fn new(project: Project, stack: Stack) -> Query {
        Query { project, stack, args: Vec::new(), backend: None, captures: false }
    }

    /// The program's arguments.
    pub fn args(self, args: impl IntoIterator<Item: Into<String>>) -> Query {
        Query { args: args.into_iter().map(Into::into).collect(), ..self }
    }

    /// Where other stacks are read from. By default that is [`Host::backend`], looked for when the first is needed.
    pub fn backend(self, backend: impl Backend) -> Query {
        Query { backend: Some(Arc::new(backend)), ..self }
    }

    /// Starts it on a thread of its own. Queries can run side by side, and beside the run's other work.
    pub fn start<'a>(self, host: &'a Host, run: &'a Run) -> Result<Running<'a>> {
        self.spawn(host, run, |monitor| Ok(monitor.exports()))
    }

    /// Starts it as a capture, which notes each resource that a query would refuse, and tells the program that its
    /// outputs are unknown. Nothing is created, and such a resource's provider need not be installed.
    pub fn capture<'a>(self, host: &'a Host, run: &'a Run) -> Result<Running<'a, Capture>> {
        Query { captures: true, ..self }.spawn(host, run, ReadOnlyMonitor::capture)
    }

    fn spawn<'a, T: Send + 'static>(
        self,
        host: &'a Host,
        run: &'a Run,
        result: fn(&ReadOnlyMonitor) -> Result<T>,
    ) -> Result<Running<'a, T>> {
        if host.is_starting_a_plugin() {
            return Err(Error::WouldDeadlock("a query that holds up a plugin's start"));
        }
        let (host, (run, given_up)) = (host.lend(), run.part());
        let signal = given_up.clone();
        let thread = sync::spawn("query", move || contain(|| result(&*self.execute(&host, &run, &signal)?)))?;
        Ok(Running { given_up, thread: Some(thread), run: PhantomData })
    }

    fn execute(self, host: &Host, run: &Run, given_up: &Arc<Signal>) -> Result<Arc<ReadOnlyMonitor>> {
        let required = host.required_packages(run, &self.project)?;
        let monitor = Arc::new(ReadOnlyMonitor::new(host, run, given_up, &self, required)?);
        let server = pulumi::serve_monitor(monitor.clone(), host.events().clone(), given_up.clone())?;
        let _handlers_end = (FireOnDrop(given_up), FireOnDrop(&monitor.program_gone));
        let address = monitor.address.get_or_init(|| format!("127.0.0.1:{}", server.port()));
        let request =
            RunRequest { args: &self.args, deployment: self.stack.deployment(address), query_mode: !self.captures };
        let (language, ended) = host.run_program(run, &self.project, &request)?;
        // The runtime stays loaded, and so may whatever the program has left running in it.
        language.secrets.of_output().learn_all(&monitor.secrets);

        let cut_short = given_up.is_fired();
        given_up.fire();
        if !cut_short {
            monitor.program_gone.fire();
        }
        // First, because some may be running inside the language runtime.
        monitor.providers.close();
        if cut_short {
            // Some run the program themselves, and one may have been about to start it.
            language.close_if_idle();
        }
        match (monitor.providers.failure(), ended) {
            (Some(failure), _) => Err(failure),
            _ if cut_short || run.is_stopped() => Err(Error::Stopped),
            (_, Err(Error::Program { reason, .. })) => Err(Error::Program { reason, refused: monitor.refused() }),
            (_, ended) => ended.map(|()| monitor.clone()),
        }
    }
}

impl<T> Running<'_, T> {
    /// Blocks until the query has ended, and its program, monitor, providers and threads are gone.
    ///
    /// | It ends because | And gives |
    /// |---|---|
    /// | the program succeeds | its exports or its capture, marked wherever they hold a secret that the query saw |
    /// | the program fails | [`Error::Program`] |
    /// | a provider fails to load or to be configured | that provider's error |
    /// | the program uses another stack's secret that cannot be decrypted | [`Error::Invalid`], which names the output |
    /// | the query or its run is stopped | [`Error::Stopped`] |
    pub fn wait(mut self) -> Result<T> {
        match self.thread.take().and_then(|thread| thread.join().ok()) {
            // Whatever was cut off on its way to the program.
            Some(Err(Error::Aborted { .. })) | None => Err(Error::Stopped),
            Some(result) => result,
        }
    }

    /// Stops this query alone, and leaves the run going. Never blocks.
    pub fn stop(&self) {
        self.given_up.fire();
    }

    /// Whether [`wait`](Running::wait) would return at once.
    pub fn is_finished(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }
}

impl<T> Drop for Running<'_, T> {
    fn drop(&mut self) {
        self.stop();
        self.thread.take().map(JoinHandle::join);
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
