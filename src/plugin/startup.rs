//! The steps of starting a plugin: running its process, waiting for it to say where it listens, and making its first
//! calls.
//!
//! All of this happens on the supervisor's thread. Every wait ends at the start timeout, when the process exits, or
//! when nobody wants the plugin any more.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, never, select_biased};

use super::child::{Child, OnLine, Spawned};
use super::instance::Plugin;
use super::output::{self, OutputFormat, Tails};
use crate::error::{Error, Exit, Result};
use crate::event::{Event, Severity};
use crate::process::{Backlog, Command, GuardedTempDir, Line, Scope, Stream};
use crate::rpc::CallControl;
use crate::run::Context;
use crate::secrets::SecretScope;
use crate::sync::{self, Signal};

/// A plugin that is being started. A [`Launch`](super::supervisor::Launch) function drives it.
pub(crate) struct Startup<'a> {
    plugin: &'a Arc<Plugin>,
    timeout: Duration,
    deadline: Option<Instant>,
    pub(super) child: Option<Box<dyn Child>>,
    /// The last lines that the plugin printed, to quote in errors.
    pub(super) tails: Arc<Tails>,
}

impl<'a> Startup<'a> {
    pub(super) fn new(plugin: &'a Arc<Plugin>, timeout: Duration) -> Startup<'a> {
        Startup { plugin, timeout, deadline: sync::deadline_in(timeout), child: None, tails: Arc::default() }
    }

    /// Does slow work before there is a process, and then starts the start timeout anew. `work` gets a function that
    /// fails once the plugin is to be closed.
    pub(crate) fn prepare(&mut self, work: impl FnOnce(&dyn Fn() -> Result<()>) -> Result<()>) -> Result<()> {
        work(&|| if self.plugin.signals.draining.is_fired() { Err(Error::Stopped) } else { Ok(()) })?;
        self.deadline = sync::deadline_in(self.timeout);
        Ok(())
    }

    /// Starts the process, and waits as [`adopt`](Startup::adopt) does. `temp_dir` lasts as long as the process.
    pub(crate) fn spawn<T: Send + 'static>(
        &mut self,
        command: Command,
        scope: Scope,
        format: &OutputFormat<T>,
        temp_dir: Option<GuardedTempDir>,
    ) -> Result<T> {
        let secrets = self.secrets();
        self.adopt(format, |on_line| {
            let spawned = Spawned::start(&command, scope, temp_dir, &secrets, on_line);
            spawned.map_err(|error| explain_spawn_failure(&command.program, &error))
        })
    }

    /// Calls `start` to get the plugin's process, and waits for the line on stdout with which the plugin announces
    /// itself. Every other line that it prints, then and later, becomes an event.
    pub(crate) fn adopt<T: Send + 'static, C: Child + 'static>(
        &mut self,
        format: &OutputFormat<T>,
        start: impl FnOnce(OnLine) -> Result<C, String>,
    ) -> Result<T> {
        let (sender, announcements) = crossbeam_channel::bounded(1);
        let recognize = format.recognize;
        let mut relay = self.relay(format);
        let mut has_announced = false;
        let on_line = move |line: Line<'_>| {
            if line.stream == Stream::Stdout
                && !has_announced
                && let Some(announcement) = recognize(line.text)
            {
                has_announced = true;
                let _ = sender.send(announcement);
            } else {
                relay(line);
            }
        };
        let child = start(Box::new(on_line)).map_err(|reason| self.failure(reason))?;
        self.child = Some(Box::new(child));
        let timeout_reason = format!("it printed no {} within {:?}", format.announcement, self.timeout);
        self.wait(&announcements, &timeout_reason)?.map_err(|reason| self.failure(reason))
    }

    /// Returns a function that turns a line of the plugin's output into an event.
    pub(crate) fn relay<T>(&self, format: &OutputFormat<T>) -> impl FnMut(Line<'_>) + Send + use<T> {
        output::relay(self.plugin.clone(), self.tails.clone(), format)
    }

    /// The secrets that the plugin's output is masked with.
    pub(crate) fn secrets(&self) -> SecretScope {
        self.plugin.secrets.of_output()
    }

    /// Waits a little before another try. If the start timeout passes meanwhile, it fails with `timeout_reason`.
    pub(crate) fn pause(&self, duration: Duration, timeout_reason: &str) -> Result<()> {
        self.wait(&crossbeam_channel::after(duration), timeout_reason)?;
        Ok(())
    }

    /// Waits for a message on `wanted`. Fails if the plugin is closed, its process exits or the start timeout passes.
    fn wait<T>(&self, wanted: &Receiver<T>, timeout_reason: &str) -> Result<T> {
        let no_process = never();
        let exited = self.exited().map_or(&no_process, Signal::channel);
        let no_message = never();
        let mut wanted = wanted;
        loop {
            select_biased! {
                recv(self.plugin.signals.draining.channel()) -> _ => return Err(Error::Stopped),
                recv(wanted) -> message => match message {
                    Ok(message) => return Ok(message),
                    // It closed its output. It will exit, or run out of time.
                    Err(_) => wanted = &no_message,
                },
                recv(exited) -> _ => return Err(self.failure("it exited")),
                recv(sync::timer(self.deadline)) -> _ => return Err(self.failure(timeout_reason)),
            }
        }
    }

    fn exited(&self) -> Option<&Signal> {
        self.child.as_ref().map(|child| child.exited())
    }

    /// What ends a call before the plugin is ready.
    pub(crate) fn control(&self) -> CallControl<'_> {
        let abort = Some(&self.plugin.signals.draining);
        CallControl { deadline: self.deadline, abort, peer_exited: self.exited() }
    }

    /// Makes a call before the plugin is ready.
    pub(crate) fn call<T>(&self, operation: &'static str, call: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        let answer = self.plugin.call_outside_run(self.control(), call);
        answer.map_err(|error| self.plugin.attribute_error(operation, error))
    }

    /// The id of its process, if that is our own child.
    pub(crate) fn pid(&self) -> Option<u32> {
        self.child.as_ref()?.pid()
    }

    /// A way to wait for what its process has printed, if that is our own child.
    pub(crate) fn backlog(&self) -> Option<Backlog> {
        self.child.as_ref()?.backlog()
    }

    pub(crate) fn warn(&self, message: String) {
        self.plugin.emit(Event::new(Severity::Warning, message));
    }

    /// The error for a start that failed for this reason.
    pub(crate) fn failure(&self, reason: impl Into<String>) -> Error {
        Error::Start { plugin: self.plugin.name.clone(), reason: reason.into(), output: Vec::new() }
    }

    /// Ends the process of a start that failed, and adds its exit status and last lines to the error.
    pub(super) fn abort(mut self, error: Error) -> Error {
        let had_exited = self.exited().is_some_and(Signal::is_fired);
        let status = self.child.take().and_then(|child| child.end());
        let reason = match error {
            Error::Stopped | Error::NotFound { .. } | Error::Refused { .. } => {
                return self.plugin.attribute_error("start", error);
            }
            _ if had_exited => format!("it {}", Exit(status)),
            Error::Start { reason, .. } => reason,
            Error::Timeout { origin } => format!("it did not answer {} within {:?}", origin.operation, self.timeout),
            other => other.to_string(),
        };
        let error = Error::Start { plugin: self.plugin.name.clone(), reason, output: self.tails.all() };
        self.plugin.attribute_error("start", error)
    }
}

/// Describes a failure to run a program. `ENOENT` and `ENOEXEC` get a hint, because the system's own message for them
/// is misleading.
fn explain_spawn_failure(program: &Path, error: &io::Error) -> String {
    let hint = match error.raw_os_error() {
        Some(libc::ENOENT) if program.exists() => {
            ". The file is there, so its #! line names a missing program or ends in CRLF"
        }
        Some(libc::ENOEXEC) => ". It is built for another machine, or is a script whose very first bytes are not #!",
        _ => "",
    };
    format!("cannot run {}: {error}{hint}", program.display())
}
