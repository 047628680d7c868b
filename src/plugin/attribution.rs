//! Decides which run a line that a plugin prints belongs to.
//!
//! A line does not say which call caused it. A service may show each run's events to another customer, so a line is
//! given no run rather than one that may be wrong.

use crate::event::RunId;

pub(super) struct Attribution {
    /// The run that last called the plugin, or else the one that loaded it. It is `None` for good once the lines of two
    /// runs may have been mixed.
    run: Option<RunId>,
}

impl Attribution {
    pub(super) fn new(loaded_by: RunId) -> Attribution {
        Attribution { run: Some(loaded_by) }
    }

    pub(super) fn run(&self) -> Option<RunId> {
        self.run
    }

    /// Notes a new call. `may_overlap` says whether lines of earlier calls may still be on their way.
    pub(super) fn note_call(&mut self, run: RunId, may_overlap: bool) {
        if self.run.is_some_and(|last| last != run) {
            self.run = if may_overlap { None } else { Some(run) };
        }
    }
}
