//! What a record tells its user about unfinished business, and what it refuses because of it.

use std::fmt;

use super::{Pending, Record};
use crate::error::{Error, Result};
use crate::event::{Event, Severity};
use crate::run::Run;

impl Record<'_> {
    fn pending_text(&self) -> Option<&'static str> {
        Some(match (self.state.pending.as_ref()?, &self.state.resource) {
            (Pending::Create { .. }, None) => {
                "a create did not finish, so its resource may exist. If it does, import it into this record; \
                 if not, remove this file"
            }
            (Pending::Create { .. }, Some(_)) => {
                "a replacement did not finish, so a second resource may exist. If it does, import it into this record; \
                 reading the record forgets it"
            }
            (Pending::Update { .. }, _) => {
                "an update did not finish, so the resource may differ from this record; read it, or update it again"
            }
            (Pending::Delete, _) => "a delete did not finish, so the resource may be gone; read it, or delete it again",
        })
    }

    /// Warns, once, of each thing that is unfinished.
    pub(super) fn explain(&self) {
        let tainted = "its resource was only partly created, and is tainted; replace or delete it";
        let leftover = "it still holds a resource that was replaced; the next update or delete tries again";
        let texts =
            [self.pending_text(), self.state.tainted.then_some(tainted), self.replaced().next().map(|_| leftover)];
        texts.into_iter().flatten().filter(|text| self.explained.lock().insert(*text)).for_each(|text| self.warn(text));
    }

    /// Going on would overwrite the only evidence of a resource.
    pub(super) fn require_no_pending_create(&self) -> Result<()> {
        let text = self.pending_text().filter(|_| matches!(self.state.pending, Some(Pending::Create { .. })));
        text.map_or(Ok(()), |text| Err(self.refusal(text)))
    }

    /// Under a configuration that leads elsewhere, the resource would seem to be gone when it is not.
    pub(super) fn require_same_place(&mut self, run: &Run) -> Result<()> {
        let moved = self.reach.moved_from(run, &self.state.config.values)?.join(", ");
        if moved.is_empty() {
            return Ok(());
        }
        Err(self.refusal(format_args!(
            "with another {moved}, the provider would not reach this resource. If it would, import the resource into a new record"
        )))
    }

    pub(super) fn refusal(&self, reason: impl fmt::Display) -> Error {
        Error::file(&self.path, self.host.mask(&reason.to_string()))
    }

    pub(super) fn warn(&self, message: impl fmt::Display) {
        self.host.log(Event::new(Severity::Warning, format!("{}: {message}", self.path.display())));
    }
}
