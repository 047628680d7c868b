//! The conditions that end a call before its reply arrives.

use std::time::Instant;

use crate::sync::Signal;

/// The conditions that end a call before its reply arrives. The default has none.
#[derive(Clone, Copy, Default)]
pub(crate) struct CallControl<'a> {
    pub(crate) deadline: Option<Instant>,
    /// When this fires, the call is cancelled at once.
    pub(crate) abort: Option<&'a Signal>,
    /// Fires when the peer has exited. The call is cancelled a moment later, so that a reply which was already sent
    /// still arrives.
    pub(crate) peer_exited: Option<&'a Signal>,
}

impl CallControl<'_> {
    /// Whether the deadline has passed or either signal has fired.
    pub(super) fn has_ended(&self) -> bool {
        self.abort.is_some_and(Signal::is_fired)
            || self.peer_exited.is_some_and(Signal::is_fired)
            || self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }
}
