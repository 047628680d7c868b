//! Collects what a provider says during a call, beside the call's result.
//!
//! The host reports both a diagnostic and an answer on the thread that made the call. So many threads can share one
//! [`Witness`], and each gets only what belongs to its own calls.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

use crate::event::Observer;
use crate::{Event, Host, Map, ProviderHandle, Severity, Source};

/// How many lines of a crash report are kept. That is enough for the message and the innermost frames.
const CRASH_REPORT_LINES: usize = 10;

/// What a provider said during some calls.
#[derive(Default)]
pub(super) struct Heard {
    /// Its warnings, masked.
    pub(super) warnings: Vec<String>,
    /// Its answers with their own secret marks, before the host added any. Each has the name of its call.
    pub(super) answers: Vec<(&'static str, Map)>,
}

pub(super) struct Witness {
    listeners: Arc<Mutex<HashMap<ThreadId, Heard>>>,
    /// The first lines of the latest report of a Go panic.
    crash_report: Arc<Mutex<Vec<String>>>,
    /// The host holds this only weakly.
    _observer: Arc<Observer>,
}

impl Witness {
    pub(super) fn new(host: &Host) -> Witness {
        let listeners: Arc<Mutex<HashMap<ThreadId, Heard>>> = Arc::default();
        let shared = listeners.clone();
        let crash_report: Arc<Mutex<Vec<String>>> = Arc::default();
        let report = crash_report.clone();
        let observer: Arc<Observer> = Arc::new(move |event: &Event| {
            if event.source == Source::Stderr {
                add_to_crash_report(&mut report.lock(), &event.message);
            } else if event.severity == Severity::Warning
                && let Some(heard) = shared.lock().get_mut(&thread::current().id())
            {
                heard.warnings.push(event.message.clone());
            }
        });
        host.events().observe(&observer);
        Witness { listeners, crash_report, _observer: observer }
    }

    /// Returns the beginning of the provider's panic, if it has had one. An error has only the end of its output.
    pub(super) fn crash_report(&self) -> Vec<String> {
        self.crash_report.lock().clone()
    }

    /// Also collects the answers of this provider.
    pub(super) fn watch_answers(&self, provider: &ProviderHandle) {
        let listeners = self.listeners.clone();
        provider.observe_answers(move |call, answer| {
            if let Some(heard) = listeners.lock().get_mut(&thread::current().id()) {
                heard.answers.push((call, answer.clone()));
            }
        });
    }

    /// Returns the result of `calls`, and what was said during them.
    pub(super) fn listen<T>(&self, calls: impl FnOnce() -> T) -> (T, Heard) {
        let thread = thread::current().id();
        self.listeners.lock().insert(thread, Heard::default());
        let result = calls();
        (result, self.listeners.lock().remove(&thread).unwrap_or_default())
    }
}

fn add_to_crash_report(report: &mut Vec<String>, line: &str) {
    if line.starts_with("panic: ") || line.starts_with("fatal error: ") {
        *report = vec![line.into()];
    } else if (1..CRASH_REPORT_LINES).contains(&report.len()) && !line.is_empty() {
        report.push(line.into());
    }
}
