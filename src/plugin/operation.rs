//! What is being asked of a plugin in one call, as far as stops, deadlines and errors need to know.

use std::time::Duration;

use crate::error::Origin;
use crate::resource::Urn;

#[derive(Clone, Copy)]
pub(crate) struct Operation<'a> {
    pub(crate) name: &'static str,
    pub(crate) effect: Effect,
    /// The resource that the call is about.
    pub(crate) urn: Option<&'a Urn>,
    /// When the call is cut off.
    pub(crate) timeout: Duration,
    /// When the plugin is told to stop, for a protocol that has no other way to pass on a timeout.
    pub(crate) stop_after: Option<Duration>,
}

/// What a call may do to the world.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Nothing, so no failure of it leaves any doubt.
    ReadOnly,
    /// Anything, as a provisioner's command may. A stop still cuts it off.
    Arbitrary,
    /// It creates, updates or deletes a resource. Cutting it off could lose that resource, so a stop waits for it.
    Mutation,
}

impl Operation<'_> {
    pub(crate) fn new(name: &'static str, effect: Effect, timeout: Duration) -> Self {
        Operation { name, effect, urn: None, timeout, stop_after: None }
    }

    pub(super) fn origin(&self, plugin: &str) -> Origin {
        let read_only = self.effect == Effect::ReadOnly;
        Origin { plugin: plugin.into(), operation: self.name, urn: self.urn.cloned(), read_only }
    }
}
