//! What plugins and the host have to say while they work.

use std::sync::Arc;

use crate::resource::Urn;
use crate::secrets::{LiveSecrets, SecretScope};

/// One message. By the time that anyone sees it, known secrets are masked and terminal controls are gone.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Event {
    /// How much it matters.
    pub severity: Severity,
    /// The text, which may span lines.
    pub message: String,
    /// How it reached the host.
    pub source: Source,
    /// The plugin that it is from or about. Messages to the engine server do not tell.
    pub plugin: Option<String>,
    /// The resource that it is about.
    pub urn: Option<Urn>,
    /// Messages that share a stream id other than 0 are parts of one text.
    pub stream_id: i32,
    /// Whether it is a status line, which the next one replaces.
    pub ephemeral: bool,
}

/// How much an [`Event`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Detail for whoever is debugging.
    Debug,
    /// Ordinary progress.
    Info,
    /// Something to look at.
    Warning,
    /// Something failed.
    Error,
}

/// How an [`Event`] reached the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// The host or its embedder said it.
    Host,
    /// A plugin logged it.
    Log,
    /// A line on a plugin's standard output.
    Stdout,
    /// A line on a plugin's standard error.
    Stderr,
}

impl Event {
    /// A message from the host's side, for [`Host::log`](crate::Host::log).
    pub fn new(severity: Severity, message: impl Into<String>) -> Event {
        let message = message.into();
        Event { severity, message, source: Source::Host, plugin: None, urn: None, stream_id: 0, ephemeral: false }
    }

    pub(crate) fn about(self, plugin: &str) -> Event {
        Event { plugin: Some(plugin.into()), ..self }
    }
}

/// The one path that events take: scrubbed, written to `log`, then handed to the listener.
pub(crate) struct Events {
    pub(crate) secrets: Arc<LiveSecrets>,
    listener: Box<dyn Fn(&Event) + Send + Sync>,
}

impl Events {
    pub(crate) fn new(secrets: Arc<LiveSecrets>, listener: impl Fn(&Event) + Send + Sync + 'static) -> Events {
        Events { secrets, listener: Box::new(listener) }
    }

    pub(crate) fn emit(&self, mut event: Event, secrets: &SecretScope) {
        event.message = secrets.scrub(&event.message);
        event.urn = event.urn.map(|urn| Urn::verbatim(secrets.scrub(&urn.to_string())));
        self.emit_scrubbed(&event);
    }

    /// For an event whose text has been scrubbed already.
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
        (self.listener)(event);
    }
}
