//! Decides which run a line that a plugin prints belongs to.
//!
//! A line does not say which call caused it. A service may show each run's events to another customer, so a line is
//! given no run rather than one that may be wrong.

use crate::event::RunId;

pub(super) struct Attribution {
    /// The run that last called the plugin, or else the one that loaded it. `None` once that says nothing.
    run: Option<RunId>,
    is_pooled: bool,
}

impl Attribution {
    pub(super) fn new(loaded_by: RunId, is_pooled: bool) -> Attribution {
        Attribution { run: Some(loaded_by), is_pooled }
    }

    pub(super) fn run(&self) -> Option<RunId> {
        self.run
    }

    /// Notes a new call. `has_other_calls` says whether any was in flight already.
    pub(super) fn note_call(&mut self, run: RunId, has_other_calls: bool) {
        if self.run.is_some_and(|last| last != run) {
            // A pooled process goes from one run to the next so quickly that a line may be late.
            self.run = if has_other_calls || self.is_pooled { None } else { Some(run) };
        }
    }
}
