//! Turns the lines that a plugin prints into events, and keeps the last of them to quote in errors.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::instance::Plugin;
use crate::event::{Event, Severity, Source};
use crate::process::{Line, Stream};
use crate::run::ReentrancyGuard;

/// The conventions that one family of plugins has for stdout and stderr. `T` is what a plugin announces when it has
/// started, such as a port.
pub(crate) struct OutputFormat<T> {
    /// The name, for error messages, of the line in which a plugin says where it listens.
    pub(crate) announcement: &'static str,
    /// Parses the announcement. Returns `None` for any other line.
    pub(crate) recognize: fn(&str) -> Option<Result<T, String>>,
    /// Finds the severity and the message in any other line.
    pub(crate) classify: fn(&str) -> (Severity, Cow<'_, str>),
    /// Lines of this severity or a lower one are debug events.
    pub(crate) hidden_up_to: Severity,
    /// Whether a line on stderr begins the report of a crash. Ordinary lines on stderr are shown from there on.
    pub(crate) begins_crash: fn(&str) -> bool,
}

/// Returns a function that masks a line of the plugin's output, adds it to `tails`, and emits it as an event.
pub(super) fn relay<T>(
    plugin: Arc<Plugin>,
    tails: Arc<Tails>,
    format: &OutputFormat<T>,
) -> impl FnMut(Line<'_>) + Send + use<T> {
    let OutputFormat { classify, hidden_up_to, begins_crash, .. } = *format;
    let secrets = plugin.secrets.of_output();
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
            tails.shown.push(line.stream, &text);
        }
        if severity > Severity::Debug {
            tails.with_hidden.push(line.stream, &text);
        }
        let source = if line.stream == Stream::Stdout { Source::Stdout } else { Source::Stderr };
        let severity = if is_shown && !plugin.signals.exiting.is_fired() { severity } else { Severity::Debug };
        // The plugin's start may be waiting for this thread, so the event callback must not wait for that start.
        let _guard = ReentrancyGuard::start_up(plugin.host, plugin.id);
        let run = plugin.current_run();
        plugin.events.emit_scrubbed(&Event { source, run, ..Event::new(severity, text).with_plugin(&plugin.name) });
    }
}

/// A plugin's last lines.
#[derive(Default)]
pub(super) struct Tails {
    /// The lines that were shown to the user.
    shown: Tail,
    /// Those lines, and the ones above debug level that the format hides. They are quoted only for a failed start,
    /// when the plugin has not yet been sent anything that they could reveal.
    with_hidden: Tail,
}

impl Tails {
    /// The lines to quote when the plugin crashes.
    pub(super) fn shown_stderr(&self) -> Vec<String> {
        self.shown.0.lock()[Stream::Stderr as usize].clone().into()
    }

    /// The lines to quote when the plugin fails to start: stdout, and then stderr.
    pub(super) fn all(&self) -> Vec<String> {
        self.with_hidden.0.lock().iter().flatten().cloned().collect()
    }
}

/// The last lines of stdout and of stderr.
#[derive(Default)]
struct Tail(Mutex<[VecDeque<String>; 2]>);

impl Tail {
    const LINES: usize = 20;
    const CHARS_PER_LINE: usize = 500;

    fn push(&self, stream: Stream, text: &str) {
        let line = match text.char_indices().nth(Tail::CHARS_PER_LINE) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text.into(),
        };
        let lines = &mut self.0.lock()[stream as usize];
        if lines.len() == Tail::LINES {
            lines.pop_front();
        }
        lines.push_back(line);
    }
}
