//! Blocking calls that another thread can cut off.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{never, select_biased};
use futures_core::Stream;
use grpcio::{CallOption, ClientUnaryReceiver, Method};
use protobuf::Message;

use super::connection::{Connection, is_broken};
use super::runtime::Wakeups;
use super::{Code, Status, check_size};
use crate::error::{Error, Origin, Result, contain};
use crate::sync::Signal;

/// What the peer said: a message or a failure. Errors of our own, or of the connection, lie outside it.
pub(crate) type Answer<T> = Result<T, Status>;

/// What ends a call besides its answer.
#[derive(Clone, Copy, Default)]
pub(crate) struct CallControl<'a> {
    pub(crate) deadline: Option<Instant>,
    /// Ends the call at once.
    pub(crate) cut: Option<&'a Signal>,
    /// The peer is gone. Ends the call a moment later, so that an answer already sent still arrives.
    pub(crate) gone: Option<&'a Signal>,
}

const REPLY_GRACE: Duration = Duration::from_millis(500);
/// Most answers come within this, and are spared the locks of a `select!` on signals that every call shares.
const QUICK_ANSWER: Duration = Duration::from_millis(5);

/// A connection, made on first use. Dropping its last clone disconnects.
#[derive(Clone)]
pub(crate) struct Client(Arc<Connection>);

impl Client {
    pub(crate) fn new(address: &str) -> Client {
        Client(Arc::new(Connection::new(address)))
    }

    pub(crate) fn unary<Q: Message, R: Unpin>(
        &self,
        method: &Method<Q, R>,
        request: &Q,
        limits: CallControl<'_>,
    ) -> Result<Answer<R>> {
        check_size(request.compute_size())?;
        self.unary_of_any(method, request, limits)
    }

    pub(crate) fn unary_of_any<Q, R: Unpin>(
        &self,
        method: &Method<Q, R>,
        request: &Q,
        limits: CallControl<'_>,
    ) -> Result<Answer<R>> {
        let client = self.0.open(limits);
        let mut waiter = Waiter::new(limits);
        let mut call = client.unary_call_async(method, request, waiter.options()).map_err(unsent)?;
        // grpcio panics on a reply that says OK and has no message. Cancelling can make one, so it is the last thing done.
        let given_up = Cell::new(false);
        let poll = |call: &mut ClientUnaryReceiver<R>, cx: &mut Context<'_>| match Pin::new(&mut *call).poll(cx) {
            Poll::Pending if given_up.get() => {
                call.cancel();
                Poll::Ready(Err(grpcio::Error::RpcFailure(Status::new(Code::CANCELLED))))
            }
            polled => polled,
        };
        let reply = contain(|| Ok(waiter.wait(&mut call, poll, |_| given_up.set(true))))
            .map_err(|_| Error::uncertain("its reply had no message"))?;
        reply.map_or_else(|error| explain(&client, error, &waiter).map(Err), |message| Ok(Ok(message)))
    }

    /// Hands each message to `each`, whose error ends the call.
    pub(crate) fn stream<Q: Message, R>(
        &self,
        method: &Method<Q, R>,
        request: &Q,
        limits: CallControl<'_>,
        mut each: impl FnMut(R) -> Result<()>,
    ) -> Result<Answer<()>> {
        check_size(request.compute_size())?;
        let client = self.0.open(limits);
        let mut waiter = Waiter::new(limits);
        let mut call = client.server_streaming(method, request, waiter.options()).map_err(unsent)?;
        let mut failure = None;
        loop {
            match waiter.wait(&mut call, |call, cx| Pin::new(call).poll_next(cx), |call| call.cancel()) {
                Some(Ok(message)) => each(message)?,
                // The status can overtake the last messages, so read on.
                Some(Err(status @ grpcio::Error::RpcFailure(_))) if failure.is_none() => failure = Some(status),
                Some(Err(error)) => return explain(&client, failure.unwrap_or(error), &waiter).map(Err),
                None => return failure.map_or(Ok(Ok(())), |error| explain(&client, error, &waiter).map(Err)),
            }
        }
    }
}

/// Tells the peer's own failures from those that gRPC made up on our side.
fn explain(client: &grpcio::Client, error: grpcio::Error, waiter: &Waiter<'_>) -> Result<Status> {
    let origin = Origin::default();
    let grpcio::Error::RpcFailure(status) = error else {
        return Err(Error::uncertain(format_args!("its reply could not be read: {error}")));
    };
    // The peer's clock for the same deadline may run out a little before ours.
    let overdue = waiter.limits.deadline.is_some_and(|deadline| deadline <= Instant::now() + Duration::from_millis(5));
    match status.code() {
        Code::CANCELLED if waiter.cancelled => Err(Error::Aborted { origin }),
        Code::DEADLINE_EXCEEDED | Code::CANCELLED if overdue => Err(Error::Timeout { origin }),
        Code::UNAVAILABLE if is_broken(client) => Err(Error::Disconnected { origin, reason: status.message().into() }),
        Code::RESOURCE_EXHAUSTED
            if ["larger than max", "metadata size"].iter().any(|cause| status.message().contains(cause)) =>
        {
            Err(Error::uncertain(format_args!(
                "a message is past a size limit (ours is 400 MiB): {}",
                status.message()
            )))
        }
        _ => Ok(status),
    }
}

fn unsent(error: grpcio::Error) -> Error {
    Error::Invalid(format!("the request could not be sent: {error}"))
}

struct Waiter<'a> {
    limits: CallControl<'a>,
    wakeups: Wakeups,
    give_up: Option<Instant>,
    cancelled: bool,
}

impl<'a> Waiter<'a> {
    fn new(limits: CallControl<'a>) -> Waiter<'a> {
        Waiter { limits, wakeups: Wakeups::new(), give_up: None, cancelled: false }
    }

    fn options(&self) -> CallOption {
        match self.limits.deadline {
            Some(deadline) => CallOption::default().timeout(deadline.saturating_duration_since(Instant::now())),
            None => CallOption::default(),
        }
    }

    /// A call is still polled after `cancel`, so an answer that beat the cancellation is kept.
    fn wait<C, T>(
        &mut self,
        call: &mut C,
        poll: impl Fn(&mut C, &mut Context<'_>) -> Poll<T>,
        cancel: impl Fn(&mut C),
    ) -> T {
        let (unset, mut is_first) = (never(), true);
        loop {
            let overdue = self.give_up.is_some_and(|moment| moment <= Instant::now());
            if !self.cancelled && (overdue || self.limits.cut.is_some_and(Signal::is_fired)) {
                self.cancelled = true;
                cancel(call);
            }
            if let Poll::Ready(value) = poll(call, &mut self.wakeups.context()) {
                return value;
            }
            if std::mem::take(&mut is_first) {
                thread::park_timeout(QUICK_ANSWER);
                continue;
            }
            let cut = self.limits.cut.filter(|_| !self.cancelled).map_or(&unset, Signal::channel);
            let gone = self.limits.gone.filter(|_| self.give_up.is_none()).map_or(&unset, Signal::channel);
            let give_up = crate::sync::timer(self.give_up.filter(|_| !self.cancelled));
            select_biased! {
                recv(self.wakeups.woken) -> _ => {}
                recv(cut) -> _ => {}
                recv(gone) -> _ => self.give_up = Some(Instant::now() + REPLY_GRACE),
                recv(give_up) -> _ => {}
            }
        }
    }
}
