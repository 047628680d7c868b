//! A [`Context`] for a unit test that calls a provider's or provisioner's methods directly.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::rpc::CallControl;
use crate::secrets::SecretScope;
use crate::sync::{self, Signal};
use crate::{Context, Event};

/// Makes a [`Context`] with no host, keeps what is logged to it, and can stop it.
///
/// ```
/// use std::time::Duration;
/// use provhost::testing::TestContext;
/// use provhost::{Context, Error, Severity};
///
/// fn wait_until_ready(cx: &Context) -> provhost::Result<()> {
///     cx.log(Severity::Info, "waiting");
///     cx.sleep(Duration::from_secs(3600))
/// }
///
/// let test = TestContext::new();
/// test.stop();
/// assert!(matches!(wait_until_ready(&test.context()), Err(Error::Stopped)));
/// assert_eq!(test.events()[0].message, "waiting");
/// ```
pub struct TestContext {
    stop: Signal,
    timeout: Duration,
    secrets: SecretScope,
    events: Arc<Mutex<Vec<Event>>>,
    log: Box<dyn Fn(Event) + Send + Sync>,
}

impl TestContext {
    /// Returns one that is not stopped, and has no timeout.
    pub fn new() -> TestContext {
        let events = Arc::new(Mutex::new(Vec::new()));
        let logged = events.clone();
        TestContext {
            stop: Signal::default(),
            timeout: Duration::MAX,
            secrets: SecretScope::of_served_call(Arc::default()),
            events,
            log: Box::new(move |event| logged.lock().push(event)),
        }
    }

    /// Gives each context a deadline, this long after [`context`](Self::context) was called.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> TestContext {
        TestContext { timeout, ..self }
    }

    /// Returns the context to pass to the code under test.
    pub fn context(&self) -> Context<'_> {
        let control = CallControl { deadline: sync::deadline_in(self.timeout), ..CallControl::default() };
        Context::new(&self.stop, control, &self.secrets, &self.log)
    }

    /// Asks every context to wind down, as the stop of a run does. Any thread may call this.
    pub fn stop(&self) {
        self.stop.fire();
    }

    /// Returns what has been logged so far. Nothing in it is masked.
    pub fn events(&self) -> Vec<Event> {
        self.events.lock().clone()
    }
}

impl Default for TestContext {
    fn default() -> TestContext {
        TestContext::new()
    }
}

impl fmt::Debug for TestContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestContext").field("stopped", &self.stop.is_fired()).finish_non_exhaustive()
    }
}
