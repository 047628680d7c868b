//! Blocking gRPC calls that another thread can cancel.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{never, select_biased};
use futures_core::Stream;
use grpcio::{CallOption, ClientUnaryReceiver, ConnectivityState, Method};
use protobuf::Message;

use super::connection::{Connection, is_broken};
use super::runtime::Wakeups;
use super::{Answer, CallControl, Code, Status, check_size};
use crate::error::{Error, Origin, Result, catch_panic};
use crate::sync::{self, Signal};

/// How long a reply may still take to arrive after the peer has exited.
const REPLY_GRACE: Duration = Duration::from_millis(500);
/// How long a call waits for its reply alone, before it also watches its signals. Most replies come within this time.
/// They then need no `select!`, which would lock the signals that every call shares.
const QUICK_REPLY: Duration = Duration::from_millis(5);
/// How much earlier than ours the peer's clock may reach the same deadline.
const CLOCK_TOLERANCE: Duration = Duration::from_millis(5);

/// A gRPC client. It connects on first use, and disconnects when its last clone is dropped.
#[derive(Clone)]
pub(crate) struct Client(Arc<Connection>);

impl Client {
    pub(crate) fn new(address: &str) -> Client {
        Client(Arc::new(Connection::new(address)))
    }

    /// Blocks until the client has connected or failed to, or until `control` ends the wait. Returns whether it is
    /// connected.
    pub(crate) fn connect(&self, control: CallControl<'_>) -> bool {
        self.0.open(control).channel().check_connectivity_state(false) == ConnectivityState::GRPC_CHANNEL_READY
    }

    /// Makes a call, and blocks until its reply arrives or `control` ends it.
    pub(crate) fn unary<Request: Message, Response: Unpin>(
        &self,
        method: &Method<Request, Response>,
        request: &Request,
        control: CallControl<'_>,
    ) -> Result<Answer<Response>> {
        check_size(request.compute_size())?;
        self.unary_with_any_marshaller(method, request, control)
    }

    /// Like [`unary`](Self::unary), but the request may be of any type that `method` can marshal, such as bytes that
    /// are already encoded. Only a protobuf `Message` can report its size, so the size is not checked here.
    pub(crate) fn unary_with_any_marshaller<Request, Response: Unpin>(
        &self,
        method: &Method<Request, Response>,
        request: &Request,
        control: CallControl<'_>,
    ) -> Result<Answer<Response>> {
        let client = self.0.open(control);
        let mut waiter = Waiter::new(control);
        let mut call = client.unary_call_async(method, request, waiter.options()).map_err(send_error)?;
        // grpcio panics when it polls a reply that has the status OK and no message. Cancelling can produce such a
        // reply, so the call is polled one last time, then cancelled, and never polled again.
        let should_cancel = Cell::new(false);
        let poll = |call: &mut ClientUnaryReceiver<Response>, cx: &mut Context<'_>| {
            let polled = Pin::new(&mut *call).poll(cx);
            if polled.is_pending() && should_cancel.get() {
                call.cancel();
                return Poll::Ready(Err(grpcio::Error::RpcFailure(Status::new(Code::CANCELLED))));
            }
            polled
        };
        // The peer can send such a reply too, so the panic is also caught.
        let Ok(reply) = catch_panic(|| Ok(waiter.wait(&mut call, poll, |_| should_cancel.set(true)))) else {
            return Err(Error::uncertain("its reply had no message"));
        };
        match reply {
            Ok(message) => Ok(Ok(message)),
            Err(error) => classify_failure(&client, error, &waiter),
        }
    }

    /// Makes a server-streaming call, and passes each message to `on_message`. Blocks until the stream ends,
    /// `on_message` fails or `control` ends the call.
    pub(crate) fn stream<Request: Message, Response>(
        &self,
        method: &Method<Request, Response>,
        request: &Request,
        control: CallControl<'_>,
        mut on_message: impl FnMut(Response) -> Result<()>,
    ) -> Result<Answer<()>> {
        check_size(request.compute_size())?;
        let client = self.0.open(control);
        let mut waiter = Waiter::new(control);
        let mut call = client.server_streaming(method, request, waiter.options()).map_err(send_error)?;
        let mut failure = None;
        while let Some(item) = waiter.wait(&mut call, |call, cx| Pin::new(call).poll_next(cx), |call| call.cancel()) {
            match item {
                Ok(message) => on_message(message)?,
                // The status can overtake the last messages, so keep reading.
                Err(status @ grpcio::Error::RpcFailure(_)) if failure.is_none() => failure = Some(status),
                Err(error) => return classify_failure(&client, failure.unwrap_or(error), &waiter),
            }
        }
        match failure {
            Some(error) => classify_failure(&client, error, &waiter),
            None => Ok(Ok(())),
        }
    }
}

/// Sorts out why a call failed. A status that the peer sent becomes its [`Answer`]. A status that gRPC generated on our
/// side becomes an [`Error`].
fn classify_failure<T>(client: &grpcio::Client, error: grpcio::Error, waiter: &Waiter<'_>) -> Result<Answer<T>> {
    let origin = Origin::default();
    let grpcio::Error::RpcFailure(status) = error else {
        return Err(Error::uncertain(format_args!("its reply could not be read: {error}")));
    };
    let message = status.message();
    let is_overdue = waiter.control.deadline.is_some_and(|deadline| deadline <= Instant::now() + CLOCK_TOLERANCE);
    match status.code() {
        Code::CANCELLED if waiter.is_cancelled => Err(Error::Aborted { origin }),
        Code::DEADLINE_EXCEEDED | Code::CANCELLED if is_overdue => Err(Error::Timeout { origin }),
        Code::UNAVAILABLE if is_broken(client) => Err(Error::Disconnected { origin, reason: message.into() }),
        Code::RESOURCE_EXHAUSTED if message.contains("larger than max") || message.contains("metadata size") => {
            Err(Error::uncertain(format_args!("a message is past a size limit (ours is 400 MiB): {message}")))
        }
        _ => Ok(Err(status)),
    }
}

fn send_error(error: grpcio::Error) -> Error {
    Error::Invalid(format!("the request could not be sent: {error}"))
}

/// Blocks on one call, and cancels it when its [`CallControl`] says so.
struct Waiter<'a> {
    control: CallControl<'a>,
    wakeups: Wakeups,
    /// When the [`REPLY_GRACE`] ends. It is set once the peer has exited.
    grace_deadline: Option<Instant>,
    is_cancelled: bool,
}

impl<'a> Waiter<'a> {
    fn new(control: CallControl<'a>) -> Waiter<'a> {
        Waiter { control, wakeups: Wakeups::new(), grace_deadline: None, is_cancelled: false }
    }

    /// Returns the options that pass the deadline on to gRPC.
    fn options(&self) -> CallOption {
        match self.control.deadline {
            Some(deadline) => CallOption::default().timeout(deadline.saturating_duration_since(Instant::now())),
            None => CallOption::default(),
        }
    }

    /// Blocks until `poll` is ready. The call is still polled after `cancel`, so a reply that came first is kept.
    fn wait<Call, T>(
        &mut self,
        call: &mut Call,
        poll: impl Fn(&mut Call, &mut Context<'_>) -> Poll<T>,
        cancel: impl Fn(&mut Call),
    ) -> T {
        let mut has_parked = false;
        loop {
            let grace_is_over = self.grace_deadline.is_some_and(|deadline| deadline <= Instant::now());
            if !self.is_cancelled && (grace_is_over || self.control.abort.is_some_and(Signal::is_fired)) {
                self.is_cancelled = true;
                cancel(call);
            }
            if let Poll::Ready(value) = poll(call, &mut self.wakeups.context()) {
                return value;
            }
            if has_parked {
                self.wait_for_event();
            } else {
                thread::park_timeout(QUICK_REPLY);
                has_parked = true;
            }
        }
    }

    /// Blocks until the call makes progress, a signal fires or the grace period ends.
    fn wait_for_event(&mut self) {
        // A signal stays fired, so one that has been acted on is no longer watched.
        let unwatched = never();
        let abort = match self.control.abort {
            Some(signal) if !self.is_cancelled => signal.channel(),
            _ => &unwatched,
        };
        let peer_exited = match self.control.peer_exited {
            Some(signal) if self.grace_deadline.is_none() => signal.channel(),
            _ => &unwatched,
        };
        let grace_timer = sync::timer(if self.is_cancelled { None } else { self.grace_deadline });
        select_biased! {
            recv(self.wakeups.woken) -> _ => {}
            recv(abort) -> _ => {}
            recv(peer_exited) -> _ => self.grace_deadline = Some(Instant::now() + REPLY_GRACE),
            recv(grace_timer) -> _ => {}
        }
    }
}
