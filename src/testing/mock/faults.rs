//! The calls that a mock receives, and the failures and stalls that a test has prepared for them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, select};
use parking_lot::Mutex;

use crate::error::{Error, Failure, Result};
use crate::resource::Resource;
use crate::run::Context;
use crate::sync::{Signal, timer};
use crate::value::Map;

/// How long [`Stall::wait`] waits, so that a test whose call never comes fails and does not hang.
const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(60);

/// A kind of call to a [`MockProvider`](super::MockProvider).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// An instance of the provider is given its configuration.
    Configure,
    /// A create, update or delete is planned or previewed. A replacement takes several of these.
    Plan,
    /// A resource is created.
    Create,
    /// A resource is refreshed.
    Read,
    /// A resource is updated.
    Update,
    /// A resource is deleted.
    Delete,
    /// A resource is imported.
    Import,
    /// A function or data source is invoked.
    Invoke,
}

/// One call that a [`MockProvider`](super::MockProvider) has received.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MockCall {
    /// The kind of call.
    pub operation: Operation,
    /// The full token of the resource's type or of the function. It is empty for a configuration.
    pub token: String,
    /// The resource's id. It is empty if there is none yet.
    pub id: String,
    /// The new inputs, the arguments or the configuration. A read or a delete has the resource's last inputs.
    pub inputs: Map,
}

/// Chooses the calls in which something goes wrong. Finish it by saying what does.
///
/// If several triggers match a call, the oldest is used.
#[must_use = "a trigger does nothing until it is told to fail or to stall"]
pub struct Trigger<'a> {
    faults: &'a Faults,
    operation: Operation,
    condition: Condition,
    /// How many calls it applies to, or `None` for all.
    times: Option<usize>,
}

/// Holds calls back until it is released or dropped. A call also ends if it is stopped or reaches its deadline, and has
/// then changed nothing.
#[must_use = "dropping a stall releases it"]
pub struct Stall {
    arrivals: Receiver<MockCall>,
    released: Arc<Signal>,
}

type Condition = Box<dyn Fn(&MockCall) -> bool + Send + Sync>;

/// The faults that a test has prepared, oldest first, and the log of the calls that have arrived.
#[derive(Default)]
pub(super) struct Faults {
    rules: Mutex<Vec<Arc<Rule>>>,
    calls: Mutex<Vec<MockCall>>,
}

/// A finished [`Trigger`]: the calls that it applies to, and what goes wrong in them.
struct Rule {
    operation: Operation,
    condition: Condition,
    /// How many more calls it applies to, or `None` for all.
    remaining: Mutex<Option<usize>>,
    fault: Fault,
}

enum Fault {
    Fail(Error),
    FailPartly(String),
    LoseAnswer,
    Stall { arrivals: Sender<MockCall>, released: Arc<Signal> },
}

/// How a call ends once it has done its work.
pub(super) enum Ending {
    Normal,
    /// It fails with this message, and with the resource as partial state.
    Partial(String),
    AnswerLost,
}

impl Trigger<'_> {
    /// Applies only to the calls for which `condition` returns true.
    pub fn when(self, condition: impl Fn(&MockCall) -> bool + Send + Sync + 'static) -> Self {
        let earlier = self.condition;
        Trigger { condition: Box::new(move |call| earlier(call) && condition(call)), ..self }
    }

    /// Applies to this many calls.
    pub fn times(self, times: usize) -> Self {
        Trigger { times: Some(times), ..self }
    }

    /// The call fails with this message, and changes nothing.
    pub fn fail(self, message: impl fmt::Display) {
        self.fail_with(Error::failed(message));
    }

    /// The call fails with this error, and changes nothing.
    pub fn fail_with(self, error: Error) {
        self.add(Fault::Fail(error));
    }

    /// A create or update makes its change, and then fails with this message and with the resource as
    /// [partial state](Error::partial). Any other call just fails.
    pub fn fail_partly(self, message: impl fmt::Display) {
        self.add(Fault::FailPartly(message.to_string()));
    }

    /// The call does its work, and then fails with an error that does not say so. For a create, update or delete, that
    /// error is [uncertain](Error::is_uncertain).
    pub fn lose_answer(self) {
        self.add(Fault::LoseAnswer);
    }

    /// The call waits, before it does anything, until the stall is released.
    pub fn stall(self) -> Stall {
        let (sender, arrivals) = crossbeam_channel::unbounded();
        let released = Arc::new(Signal::default());
        self.add(Fault::Stall { arrivals: sender, released: released.clone() });
        Stall { arrivals, released }
    }

    fn add(self, fault: Fault) {
        let Trigger { faults, operation, condition, times } = self;
        faults.rules.lock().push(Arc::new(Rule { operation, condition, remaining: Mutex::new(times), fault }));
    }
}

impl Stall {
    /// Blocks until a call has arrived, and returns it. Each call is returned once.
    ///
    /// # Panics
    ///
    /// Panics if none arrives within a minute, or if none can arrive any more.
    #[track_caller]
    pub fn wait(&self) -> MockCall {
        self.arrivals.recv_timeout(ARRIVAL_TIMEOUT).expect("no call has reached the stall")
    }

    /// Lets the calls go on, and holds no later one back.
    pub fn release(self) {}
}

impl Drop for Stall {
    fn drop(&mut self) {
        self.released.fire();
    }
}

impl Faults {
    pub(super) fn trigger(&self, operation: Operation, times: Option<usize>) -> Trigger<'_> {
        Trigger { faults: self, operation, condition: Box::new(|_| true), times }
    }

    pub(super) fn clear(&self) {
        self.rules.lock().clear();
    }

    pub(super) fn take_calls(&self) -> Vec<MockCall> {
        std::mem::take(&mut self.calls.lock())
    }

    /// Logs a call, and fails or blocks if the test has asked for that. Otherwise it returns how the call is to end.
    pub(super) fn enter(&self, cx: &Context, call: MockCall) -> Result<Ending> {
        self.calls.lock().push(call.clone());
        let rules = {
            let mut rules = self.rules.lock();
            rules.retain(|rule| !rule.is_spent());
            rules.clone()
        };
        let Some(rule) = rules.iter().find(|rule| rule.claim(&call)) else { return Ok(Ending::Normal) };
        match &rule.fault {
            Fault::Fail(error) => Err(error.clone()),
            Fault::FailPartly(message) if matches!(call.operation, Operation::Create | Operation::Update) => {
                Ok(Ending::Partial(message.clone()))
            }
            Fault::FailPartly(message) => Err(Error::failed(message)),
            Fault::LoseAnswer => Ok(Ending::AnswerLost),
            Fault::Stall { arrivals, released } => {
                let _ = arrivals.send(call);
                select! {
                    recv(released.channel()) -> _ => {}
                    recv(cx.stopped()) -> _ => {}
                    recv(timer(cx.deadline())) -> _ => {}
                }
                cx.check().map(|()| Ending::Normal)
            }
        }
    }
}

impl Rule {
    fn is_spent(&self) -> bool {
        matches!(&self.fault, Fault::Stall { released, .. } if released.is_fired()) || *self.remaining.lock() == Some(0)
    }

    /// Whether the rule applies to this call. If so, that uses up one of its times.
    fn claim(&self, call: &MockCall) -> bool {
        if self.operation != call.operation || !(self.condition)(call) {
            return false;
        }
        match &mut *self.remaining.lock() {
            Some(0) => false,
            Some(remaining) => {
                *remaining -= 1;
                true
            }
            None => true,
        }
    }
}

impl Ending {
    /// Returns the result of a call that has done its work.
    pub(super) fn answer<T>(self, answer: T) -> Result<T> {
        match self {
            Ending::Normal => Ok(answer),
            Ending::Partial(message) => Err(Error::failed(message)),
            Ending::AnswerLost => Err(Failure::new("the mock lost its answer").with_uncertain_effect().into()),
        }
    }

    /// Like [`answer`](Ending::answer), for a create or an update.
    pub(super) fn answer_change(self, resource: Resource) -> Result<Resource> {
        match self {
            Ending::Partial(message) => Err(Error::with_partial(message, resource)),
            other => other.answer(resource),
        }
    }
}

impl fmt::Debug for Trigger<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trigger")
            .field("operation", &self.operation)
            .field("times", &self.times)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stall").finish_non_exhaustive()
    }
}
