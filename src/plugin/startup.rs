//! What a launcher may do on the supervisor's thread: start a process, wait for it to announce itself,
//! and greet it, all within the start timeout and until the load is given up.

use std::collections::VecDeque;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, never, select_biased};
use parking_lot::Mutex;

use super::instance::{Plugin, Service};
use super::spec::PluginInfo;
use crate::error::{Error, Exit, Result};
use crate::event::{Event, Severity, Source};
use crate::process::{Line, Process, Stream};
use crate::rpc::Limits;
use crate::run::{Context, Inside};
use crate::sync;

/// Finds, starts and greets one plugin.
pub(crate) type Launch = Box<dyn FnOnce(&mut Startup<'_>) -> Result<Launched> + Send>;

pub(crate) struct Launched {
    pub(crate) info: PluginInfo,
    pub(crate) service: Arc<dyn Service>,
}

pub(crate) struct Startup<'a> {
    plugin: &'a Arc<Plugin>,
    timeout: Duration,
    deadline: Option<Instant>,
    pub(super) process: Option<Process>,
    pub(super) tail: Arc<Tail>,
}

impl<'a> Startup<'a> {
    pub(super) fn new(plugin: &'a Arc<Plugin>, timeout: Duration) -> Startup<'a> {
        Startup { plugin, timeout, deadline: sync::deadline_in(timeout), process: None, tail: Arc::default() }
    }

    /// Starts the process, and waits for the first line of its stdout that `recognize` takes for `wanted`.
    /// Every other line, then and later, is an event.
    pub(crate) fn spawn<T: Send + 'static>(
        &mut self,
        mut command: Command,
        wanted: &str,
        recognize: fn(&str) -> Option<Result<T, String>>,
    ) -> Result<T> {
        let (announce, announced) = crossbeam_channel::bounded(1);
        let (plugin, tail, mut announce) = (self.plugin.clone(), self.tail.clone(), Some(announce));
        let on_line = move |line: Line<'_>| {
            if line.stream == Stream::Stdout
                && announce.is_some()
                && let Some(announcement) = recognize(line.text)
            {
                announce.take().map(|announce| announce.send(announcement));
            } else {
                relay(&plugin, &tail, &line);
            }
        };
        let program = command.get_program().to_string_lossy().into_owned();
        command.stdin(Stdio::piped());
        let spawned = Process::spawn(command, self.plugin.events.secrets.clone(), on_line);
        self.process = Some(spawned.map_err(|error| self.failure(format!("cannot run {program}: {error}")))?);
        let late = format!("it printed no {wanted} within {:?}", self.timeout);
        self.wait(&announced, &late)?.map_err(|reason| self.failure(reason))
    }

    /// Waits a little before another try. `late` is the reason to give if the time is up.
    pub(crate) fn pause(&self, duration: Duration, late: &str) -> Result<()> {
        self.wait(&crossbeam_channel::after(duration), late).map(drop)
    }

    fn wait<T>(&self, wanted: &Receiver<T>, late: &str) -> Result<T> {
        let (unset, closed) = (never(), never());
        let exited = self.process.as_ref().map_or(&unset, |process| process.exited().channel());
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
        let gone = self.process.as_ref().map(Process::exited);
        let limits = Limits { deadline: self.deadline, cut: Some(&self.plugin.retired), gone };
        let answer = self.plugin.with_context(limits, call);
        answer.map_err(|error| self.plugin.blame(operation, error))
    }

    pub(crate) fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Process::id)
    }

    pub(crate) fn warn(&self, message: String) {
        self.plugin.emit(Event::new(Severity::Warning, message));
    }

    pub(crate) fn failure(&self, reason: impl Into<String>) -> Error {
        Error::Start { plugin: self.plugin.name.clone(), reason: reason.into(), output: Vec::new() }
    }

    /// Ends the process of a load that failed, and adds what it left behind to the error.
    pub(super) fn abort(mut self, error: Error) -> Error {
        let exited = self.process.as_ref().is_some_and(|process| process.exited().is_fired());
        let status = self.process.take().and_then(|mut process| process.end());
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
        let error = reason.map_or(error, |reason| Error::Start { plugin, reason, output: self.tail.both() });
        self.plugin.blame("start", error)
    }
}

fn relay(plugin: &Plugin, tail: &Tail, line: &Line<'_>) {
    let text = plugin.events.secrets.scrub(line.text);
    if !text.trim().is_empty() {
        tail.push(line.stream, &text);
        let source = if line.stream == Stream::Stdout { Source::Stdout } else { Source::Stderr };
        let _inside = Inside::start_up(plugin.host, plugin.id);
        plugin.emit(Event { source, ..Event::new(Severity::Info, text) });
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
