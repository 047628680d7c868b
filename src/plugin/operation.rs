//! The description of one call to a plugin, which stops, deadlines and error messages use.

use std::time::Duration;

use crate::error::Origin;
use crate::resource::Urn;

#[derive(Clone, Copy)]
pub(crate) struct Operation<'a> {
    /// The name of the call in error messages, such as `Create`.
    pub(crate) name: &'static str,
    pub(crate) effect: Effect,
    /// The resource that the call is about.
    pub(crate) urn: Option<&'a Urn>,
    /// The time after which the call is aborted.
    pub(crate) timeout: Duration,
    /// The time after which the plugin is sent Stop. It is set for a protocol that cannot pass a timeout in the
    /// request.
    pub(crate) stop_after: Option<Duration>,
    /// Whether a shared provider may make the call again, if its process crashes.
    pub(crate) is_repeatable: bool,
}

/// The side effects that a call may have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// It has none, so its failure is never uncertain.
    ReadOnly,
    /// It may have any, as a function may. A stop still aborts it.
    Arbitrary,
    /// Like `Arbitrary`, but aborting the call does not end its work. Only a Stop to the whole plugin does.
    Command,
    /// It creates, updates or deletes a resource. Aborting it could lose that resource, so a stop waits for it.
    Mutation,
}

impl Operation<'_> {
    pub(crate) fn new(name: &'static str, effect: Effect, timeout: Duration) -> Self {
        Operation { name, effect, urn: None, timeout, stop_after: None, is_repeatable: false }
    }

    pub(crate) fn origin(&self, plugin: &str) -> Origin {
        let read_only = self.effect == Effect::ReadOnly;
        Origin { plugin: plugin.into(), operation: self.name, urn: self.urn.cloned(), read_only }
    }
}
