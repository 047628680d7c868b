//! The context that a provider's or provisioner's code gets with each call.

use std::convert::Infallible;
use std::fmt;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use crate::error::{Error, Origin, Result};
use crate::event::{Event, Severity, Source};
use crate::resource::Urn;
use crate::rpc::CallControl;
use crate::secrets::SecretScope;
use crate::sync::Signal;

/// One call's stop signal, deadline and log. In a unit test, a [`TestContext`](crate::testing::TestContext) makes one.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// Fires when the call's run is stopped, or its plugin is cancelled.
    pub(crate) stop: &'a Signal,
    /// The call's deadline, and the signals that abort it.
    pub(crate) control: CallControl<'a>,
    pub(crate) secrets: &'a SecretScope,
    /// The resource that log messages are attributed to.
    pub(crate) urn: Option<&'a Urn>,
    pub(crate) log: &'a (dyn Fn(Event) + Sync),
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        stop: &'a Signal,
        control: CallControl<'a>,
        secrets: &'a SecretScope,
        log: &'a (dyn Fn(Event) + Sync),
    ) -> Self {
        Context { stop, control, secrets, urn: None, log }
    }

    /// Whether the call has been asked to wind down.
    pub fn is_stopped(&self) -> bool {
        self.stop.is_fired()
    }

    /// A channel for crossbeam's `select!`. It carries nothing, and closes when the call is asked to wind down.
    pub fn stopped(&self) -> &'a Receiver<Infallible> {
        self.stop.channel()
    }

    /// The moment at which the caller stops waiting for the answer, if there is one.
    pub fn deadline(&self) -> Option<Instant> {
        self.control.deadline
    }

    /// Checks whether the call should end. Use it only where nothing has been changed yet. After that, return the
    /// resource, or [`Error::with_partial`].
    ///
    /// # Errors
    ///
    /// [`Error::Stopped`] if the call has been asked to wind down, and [`Error::Timeout`] if its deadline has passed.
    pub fn check(&self) -> Result<()> {
        if self.is_stopped() {
            Err(Error::Stopped)
        } else if self.deadline().is_some_and(|deadline| deadline <= Instant::now()) {
            Err(Error::Timeout { origin: Origin::default() })
        } else {
            Ok(())
        }
    }

    /// Sleeps for `duration`, but wakes early if the call is stopped or its deadline passes.
    ///
    /// # Errors
    ///
    /// As for [`check`](Context::check), which it calls when it wakes.
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let left = self.deadline().map_or(duration, |deadline| deadline.saturating_duration_since(Instant::now()));
        self.stop.wait_for(duration.min(left));
        self.check()
    }

    /// Sends a message, or a warning, to whoever hosts this code.
    pub fn log(&self, severity: Severity, message: impl Into<String>) {
        self.emit(Event::new(severity, message));
    }

    /// Sends a status line, which the next one replaces.
    pub fn status(&self, message: impl Into<String>) {
        self.emit(Event { ephemeral: true, ..Event::new(Severity::Info, message) });
    }

    fn emit(&self, event: Event) {
        (self.log)(Event { source: Source::Log, urn: self.urn.cloned(), ..event });
    }

    /// The same context, whose log messages name this resource.
    pub(crate) fn for_resource(&self, urn: &'a Urn) -> Context<'a> {
        Context { urn: Some(urn), ..*self }
    }
}

impl fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("stopped", &self.is_stopped()).finish_non_exhaustive()
    }
}
