//! What a launcher may do on the supervisor's thread: start a process, wait for it to announce itself,
//! and greet it, all within the start timeout and until the load is given up.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, never, select_biased};
use parking_lot::Mutex;
use semver::Version;

use super::child::{Child, OnLine, Spawned};
use super::instance::{Plugin, Service};
use crate::discovery::PluginInfo;
use crate::error::{Error, Exit, Result};
use crate::event::{Event, Severity, Source};
use crate::process::{Backlog, Command, Line, Scope, Scratch, Stream};
use crate::rpc::CallControl;
use crate::run::{Context, ReentrancyGuard};
use crate::secrets::SecretScope;
use crate::sync::{self, Signal};

const NO_INTERPRETER: &str = ". The file is there, so its #! line names a missing program or ends in CRLF";
const NO_FORMAT: &str = ". It is built for another machine, or is a script whose very first bytes are not #!";

/// Finds, starts and greets one plugin.
pub(crate) type Launch = Box<dyn FnOnce(&mut Startup<'_>) -> Result<Launched> + Send>;

/// A plugin that is ready for calls, and the version that it reports.
pub(crate) type Greeted = (Arc<dyn Service>, Option<Version>);

pub(crate) struct Launched {
    pub(crate) info: PluginInfo,
    pub(crate) service: Arc<dyn Service>,
}

pub(crate) struct Startup<'a> {
    plugin: &'a Arc<Plugin>,
    timeout: Duration,
    deadline: Option<Instant>,
    pub(super) child: Option<Box<dyn Child>>,
    /// The lines that were shown, to quote after a crash.
    pub(super) tail: Arc<Tail>,
    /// The same with those that the dialect hides, which may be all that tells why a start failed.
    start_tail: Arc<Tail>,
}

/// How one family of plugins talks on its standard streams.
pub(crate) struct Dialect<T> {
    /// What the line that a plugin announces itself with is called.
    pub(crate) announcement: &'static str,
    /// Reads that line, and passes over any other.
    pub(crate) recognize: fn(&str) -> Option<Result<T, String>>,
    /// Finds the severity and the message in any other line.
    pub(crate) classify: fn(&str) -> (Severity, Cow<'_, str>),
    /// Lines of this severity or a lower one are debug events.
    pub(crate) hidden_up_to: Severity,
    /// Whether a line on stderr begins the report of a crash. Ordinary lines on stderr are shown from there on.
    pub(crate) begins_crash: fn(&str) -> bool,
}

impl<'a> Startup<'a> {
    pub(super) fn new(plugin: &'a Arc<Plugin>, timeout: Duration) -> Startup<'a> {
        let deadline = sync::deadline_in(timeout);
        Startup { plugin, timeout, deadline, child: None, tail: Arc::default(), start_tail: Arc::default() }
    }

    /// Starts the process, and waits as [`adopt`](Startup::adopt) does. `scratch` lasts as long as the process.
    pub(crate) fn spawn<T: Send + 'static>(
        &mut self,
        command: Command,
        scope: Scope,
        dialect: &Dialect<T>,
        scratch: Option<Scratch>,
    ) -> Result<T> {
        let (program, secrets) = (&command.program, self.secrets());
        self.adopt(dialect, |on_line| {
            Spawned::start(&command, scope, scratch, &secrets, on_line).map_err(|error| {
                let hint = match error.raw_os_error() {
                    Some(libc::ENOENT) if program.exists() => NO_INTERPRETER,
                    Some(libc::ENOEXEC) => NO_FORMAT,
                    _ => "",
                };
                format!("cannot run {}: {error}{hint}", program.display())
            })
        })
    }

    /// Takes charge of what `start` starts, and waits until that announces itself on stdout. Every other line,
    /// then and later, is an event.
    pub(crate) fn adopt<T: Send + 'static, C: Child + 'static>(
        &mut self,
        dialect: &Dialect<T>,
        start: impl FnOnce(OnLine) -> Result<C, String>,
    ) -> Result<T> {
        let (announce, announced) = crossbeam_channel::bounded(1);
        let (mut relay, recognize, mut announce) = (self.relay(dialect), dialect.recognize, Some(announce));
        let on_line = move |line: Line<'_>| {
            if line.stream == Stream::Stdout
                && announce.is_some()
                && let Some(announcement) = recognize(line.text)
            {
                announce.take().map(|announce| announce.send(announcement));
            } else {
                relay(line);
            }
        };
        self.child = Some(Box::new(start(Box::new(on_line)).map_err(|reason| self.failure(reason))?));
        let late = format!("it printed no {} within {:?}", dialect.announcement, self.timeout);
        self.wait(&announced, &late)?.map_err(|reason| self.failure(reason))
    }

    /// Turns a line of the plugin's output into an event, and keeps it to quote in errors.
    pub(crate) fn relay<T>(&self, dialect: &Dialect<T>) -> impl FnMut(Line<'_>) + Send + use<T> {
        let Dialect { classify, hidden_up_to, begins_crash, .. } = *dialect;
        let plugin = self.plugin.clone();
        let tail = self.tail.clone();
        let start_tail = self.start_tail.clone();
        let secrets = self.secrets();
        let mut is_crashing = false;
        move |line| {
            let (severity, text) = classify(line.text);
            let text = secrets.scrub(&text);
            if text.trim().is_empty() {
                return;
            }
            let is_ordinary_stderr = line.stream == Stream::Stderr && severity == Severity::Info;
            is_crashing |= is_ordinary_stderr && begins_crash(line.text);
            let is_shown = severity > hidden_up_to || (is_crashing && is_ordinary_stderr);
            if is_shown {
                tail.push(line.stream, &text);
            }
            if severity > Severity::Debug {
                start_tail.push(line.stream, &text);
            }
            let source = if line.stream == Stream::Stdout { Source::Stdout } else { Source::Stderr };
            let severity = if is_shown && !plugin.dismissed.is_fired() { severity } else { Severity::Debug };
            let _inside = ReentrancyGuard::start_up(plugin.host, plugin.id);
            plugin.events.emit_scrubbed(&Event { source, ..Event::new(severity, text).with_plugin(&plugin.name) });
        }
    }

    pub(crate) fn secrets(&self) -> SecretScope {
        self.plugin.secrets.of_output()
    }

    fn exited(&self) -> Option<&Signal> {
        self.child.as_ref().map(|child| child.exited())
    }

    /// Waits a little before another try. `late` is the reason to give if the time is up.
    pub(crate) fn pause(&self, duration: Duration, late: &str) -> Result<()> {
        self.wait(&crossbeam_channel::after(duration), late).map(drop)
    }

    fn wait<T>(&self, wanted: &Receiver<T>, late: &str) -> Result<T> {
        let (unset, closed) = (never(), never());
        let exited = self.exited().map_or(&unset, Signal::channel);
        let mut wanted = wanted;
        loop {
            select_biased! {
                recv(self.plugin.retired.channel()) -> _ => return Err(Error::Stopped),
                recv(wanted) -> message => match message {
                    Ok(message) => return Ok(message),
                    // It closed its output. It will exit, or run out of time.
                    Err(_) => wanted = &closed,
                },
                recv(exited) -> _ => return Err(self.failure("it exited")),
                recv(sync::timer(self.deadline)) -> _ => return Err(self.failure(late)),
            }
        }
    }

    /// Makes a call before the plugin is ready.
    pub(crate) fn call<T>(&self, operation: &'static str, call: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        let gone = self.exited();
        let limits = CallControl { deadline: self.deadline, cut: Some(&self.plugin.retired), gone };
        let answer = self.plugin.with_context(limits, call);
        answer.map_err(|error| self.plugin.blame(operation, error))
    }

    pub(crate) fn pid(&self) -> Option<u32> {
        self.child.as_ref()?.pid()
    }

    /// A way to wait for what its process has printed, if the process is our own child.
    pub(crate) fn backlog(&self) -> Option<Backlog> {
        self.child.as_ref()?.backlog()
    }

    pub(crate) fn warn(&self, message: String) {
        self.plugin.emit(Event::new(Severity::Warning, message));
    }

    pub(crate) fn failure(&self, reason: impl Into<String>) -> Error {
        Error::Start { plugin: self.plugin.name.clone(), reason: reason.into(), output: Vec::new() }
    }

    /// Ends the process of a load that failed, and adds what it left behind to the error.
    pub(super) fn abort(mut self, error: Error) -> Error {
        let exited = self.exited().is_some_and(Signal::is_fired);
        let status = self.child.take().and_then(|child| child.end());
        let reason = match error {
            Error::Stopped | Error::NotFound { .. } | Error::Refused { .. } => None,
            _ if exited => Some(format!("it {}", Exit(status))),
            Error::Start { ref reason, .. } => Some(reason.clone()),
            Error::Timeout { ref origin } => {
                Some(format!("it did not answer {} within {:?}", origin.operation, self.timeout))
            }
            ref other => Some(other.to_string()),
        };
        let plugin = self.plugin.name.clone();
        let error = reason.map_or(error, |reason| Error::Start { plugin, reason, output: self.start_tail.both() });
        self.plugin.blame("start", error)
    }
}

/// A plugin's last lines on each stream, to quote in errors.
#[derive(Default)]
pub(super) struct Tail(Mutex<[VecDeque<String>; 2]>);

impl Tail {
    const LINES: usize = 20;
    const LETTERS: usize = 500;

    fn push(&self, stream: Stream, text: &str) {
        let lines = &mut self.0.lock()[stream as usize];
        if lines.len() == Tail::LINES {
            lines.pop_front();
        }
        lines.push_back(
            text.char_indices().nth(Tail::LETTERS).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end])),
        );
    }

    pub(super) fn stderr(&self) -> Vec<String> {
        self.0.lock()[Stream::Stderr as usize].clone().into()
    }

    fn both(&self) -> Vec<String> {
        self.0.lock().iter().flatten().cloned().collect()
    }
}
