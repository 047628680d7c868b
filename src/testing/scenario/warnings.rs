//! Collects the warnings that plugins give during a step, and checks them against its `expect_warning`.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::event::Observer;
use crate::testing::comparison::shorten;
use crate::testing::pattern::Pattern;
use crate::{Event, Host, Run, Severity, Source};

/// The most warnings of one step that are kept. A plugin may log without end.
const MAX_WARNINGS: usize = 10_000;

/// The warnings of one step. They are collected until this is dropped.
pub(super) struct Warnings {
    events: Arc<Mutex<Vec<Event>>>,
    /// The host holds this only weakly.
    _observer: Arc<Observer>,
}

impl Warnings {
    /// Starts to collect the warnings that plugins log in a run.
    pub(super) fn collect(host: &Host, run: &Run) -> Warnings {
        let events = Arc::new(Mutex::new(Vec::new()));
        let collected = events.clone();
        let run = run.id();
        let observer: Arc<Observer> = Arc::new(move |event: &Event| {
            let is_plugins_warning = event.severity == Severity::Warning && event.source == Source::Log;
            // A message to Pulumi's Engine service does not say who sent it, so its run may not be known.
            if is_plugins_warning && event.run.is_none_or(|id| id == run) {
                let mut collected = collected.lock();
                if collected.len() < MAX_WARNINGS {
                    collected.push(event.clone());
                }
            }
        });
        host.events().observe(&observer);
        Warnings { events, _observer: observer }
    }

    /// Returns a failure for each pattern that matches no warning. With no pattern, any warning is a failure.
    pub(super) fn check(self, expected: &[Pattern]) -> Vec<String> {
        let events = self.events.lock();
        let mut messages: Vec<&str> = events.iter().map(|event| event.message.as_str()).collect();
        // A provider repeats a warning in each call that a step makes.
        messages.sort_unstable();
        messages.dedup();
        let got = if messages.is_empty() { "none".into() } else { shorten(format!("{messages:?}")) };
        if expected.is_empty() && !messages.is_empty() {
            return vec![format!("expected no warning, got {got}")];
        }
        let mut failures = Vec::new();
        for pattern in expected {
            if !messages.iter().any(|message| pattern.matches(&(*message).into())) {
                failures.push(format!("warnings: expected {pattern}, got {got}"));
            }
        }
        failures
    }
}
