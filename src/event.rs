//! [`Event`]: the log messages and output of plugins and of the host.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::RwLock;

use crate::resource::Urn;
use crate::secrets::{LiveSecrets, SecretScope};

/// One log message or line of output. Before it is delivered, known secrets are masked and terminal control sequences
/// are removed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Event {
    /// How serious it is.
    pub severity: Severity,
    /// The text, which may span lines.
    pub message: String,
    /// How it reached the host.
    pub source: Source,
    /// The plugin that it is from or about. This is `None` for a message to Pulumi's Engine service, since those do not
    /// say who sent them.
    pub plugin: Option<String>,
    /// The resource that it is about.
    pub urn: Option<Urn>,
    /// The run that it belongs to. This is `None` where that cannot be known, as for a line that is printed by a process
    /// which several runs share.
    pub run: Option<RunId>,
    /// Messages that share a stream id other than 0 are parts of one text.
    pub stream_id: i32,
    /// Whether it is a status line, which the next one replaces.
    pub ephemeral: bool,
}

/// Identifies a [`Run`](crate::Run). No two runs in a program have the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(u64);

impl RunId {
    pub(crate) fn unique() -> RunId {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        RunId(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How serious an [`Event`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Detail for debugging.
    Debug,
    /// Ordinary progress.
    Info,
    /// Something may be wrong.
    Warning,
    /// Something failed.
    Error,
}

/// How an [`Event`] reached the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// It came from the host, or from the program that embeds the host.
    Host,
    /// A plugin logged it.
    Log,
    /// A line on a plugin's standard output.
    Stdout,
    /// A line on a plugin's standard error.
    Stderr,
}

impl Event {
    /// Creates an event whose source is the host, to pass to [`Host::log`](crate::Host::log).
    pub fn new(severity: Severity, message: impl Into<String>) -> Event {
        let message = message.into();
        Event {
            severity,
            message,
            source: Source::Host,
            plugin: None,
            urn: None,
            run: None,
            stream_id: 0,
            ephemeral: false,
        }
    }

    /// Returns this event with its plugin set.
    pub(crate) fn with_plugin(self, plugin: &str) -> Event {
        Event { plugin: Some(plugin.into()), ..self }
    }
}

/// Delivers every event of a host: scrubs it, writes it to the `log` crate, and then passes it to the listener.
pub(crate) struct Events {
    pub(crate) secrets: Arc<LiveSecrets>,
    listener: Box<Observer>,
    observers: RwLock<Vec<Weak<Observer>>>,
}

/// A function that is shown events.
pub(crate) type Observer = dyn Fn(&Event) + Send + Sync;

impl Events {
    pub(crate) fn new(secrets: Arc<LiveSecrets>, listener: impl Fn(&Event) + Send + Sync + 'static) -> Events {
        Events { secrets, listener: Box::new(listener), observers: RwLock::default() }
    }

    /// Shows every event to `observer` too, until the caller drops it. It must not block or log.
    pub(crate) fn observe(&self, observer: &Arc<Observer>) {
        let mut observers = self.observers.write();
        observers.retain(|earlier| earlier.strong_count() > 0);
        observers.push(Arc::downgrade(observer));
    }

    /// Masks the secrets in an event, removes its terminal control sequences, and delivers it.
    pub(crate) fn emit(&self, mut event: Event, secrets: &SecretScope) {
        event.message = secrets.scrub(&event.message);
        event.urn = event.urn.map(|urn| Urn::verbatim(secrets.scrub(&urn.to_string())));
        self.emit_scrubbed(&event);
    }

    /// Delivers an event whose text has been scrubbed already.
    pub(crate) fn emit_scrubbed(&self, event: &Event) {
        let level = match event.severity {
            Severity::Debug => log::Level::Debug,
            Severity::Info => log::Level::Info,
            Severity::Warning => log::Level::Warn,
            Severity::Error => log::Level::Error,
        };
        match event.plugin.as_deref().or(event.urn.as_ref().map(Urn::as_str)) {
            Some(subject) => log::log!(level, "{subject}: {}", event.message),
            None => log::log!(level, "{}", event.message),
        }
        for observer in self.observers.read().iter().filter_map(Weak::upgrade) {
            observer(event);
        }
        (self.listener)(event);
    }
}
