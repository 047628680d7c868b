//! A local gRPC server whose handlers may block. A method that has no handler answers UNIMPLEMENTED.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use futures_sink::Sink;
use grpcio::{Method, ServerBuilder, ServerCredentials, ServerStreamingSink, ServiceBuilder, WriteFlags};
use parking_lot::Mutex;
use protobuf::Message;

use super::pool::Pool;
use super::runtime::{self, Wakeups};
use super::{Answer, Code, Status, check_size};
use crate::error::{Error, Result};
use crate::sync;

/// The function with which a server-streaming handler sends one message.
type SendMessage<'a, Response> = &'a mut (dyn FnMut(Response) -> Result<()> + Send);

/// Builds a [`Server`] from handlers. `S` is the state that they share, which each gets as its first argument.
pub(crate) struct Routes<S> {
    state: Arc<S>,
    service: ServiceBuilder,
    pool: Arc<Pool>,
}

impl<S: Send + Sync + 'static> Routes<S> {
    pub(crate) fn new(state: Arc<S>) -> Routes<S> {
        Routes { state, service: ServiceBuilder::new(), pool: Arc::default() }
    }

    /// Adds the handler of a unary method.
    pub(crate) fn unary<Request: Message, Response: Message>(
        self,
        method: &Method<Request, Response>,
        handler: impl Fn(&S, Request) -> Answer<Response> + Copy + Send + 'static,
    ) -> Self {
        self.unary_in_lane(|_| None, method, handler)
    }

    /// Like [`unary`](Self::unary), but each call runs in the [lane](super::pool) that `lane` names for it, if any.
    /// `lane` runs on the poller thread, so it must not block.
    pub(crate) fn unary_in_lane<Request: Message, Response: Message>(
        self,
        lane: impl Fn(&Request) -> Option<String> + Clone + Send + 'static,
        method: &Method<Request, Response>,
        handler: impl Fn(&S, Request) -> Answer<Response> + Copy + Send + 'static,
    ) -> Self {
        let state = self.state.clone();
        let pool = self.pool.clone();
        let service = self.service.add_unary_handler(method, move |_, request, sink| {
            let state = state.clone();
            pool.run(lane(&request), move || {
                let reply = catch_panic(|| handler(&state, request)).and_then(check_reply_size);
                // Dropping this future before it is ready would cancel the reply.
                block_on(match reply {
                    Ok(message) => sink.success(message),
                    Err(status) => sink.fail(status),
                });
            });
        });
        Routes { service, ..self }
    }

    /// Adds the handler of a server-streaming method. The handler's last argument sends one message, and fails once the
    /// client has disconnected.
    pub(crate) fn stream<Request: Message, Response: Message + Unpin>(
        self,
        method: &Method<Request, Response>,
        handler: impl Fn(&S, Request, SendMessage<'_, Response>) -> Answer<()> + Copy + Send + 'static,
    ) -> Self {
        self.stream_in_lane(|_| None, method, handler)
    }

    /// Like [`stream`](Self::stream), with a lane as in [`unary_in_lane`](Self::unary_in_lane).
    pub(crate) fn stream_in_lane<Request: Message, Response: Message + Unpin>(
        self,
        lane: fn(&Request) -> Option<String>,
        method: &Method<Request, Response>,
        handler: impl Fn(&S, Request, SendMessage<'_, Response>) -> Answer<()> + Copy + Send + 'static,
    ) -> Self {
        let state = self.state.clone();
        let pool = self.pool.clone();
        let service = self.service.add_server_streaming_handler(method, move |_, request, sink| {
            let state = state.clone();
            pool.run(lane(&request), move || {
                let mut sender = StreamSender { sink: Some(sink), wakeups: Wakeups::new() };
                let outcome = catch_panic(|| handler(&state, request, &mut |message| sender.send(message)));
                sender.finish(outcome);
            });
        });
        Routes { service, ..self }
    }

    /// Starts the server on a free port of 127.0.0.1.
    pub(crate) fn serve(self) -> Result<Server> {
        self.serve_at("127.0.0.1:0")
    }

    /// Starts the server at a gRPC address.
    pub(crate) fn serve_at(self, address: &str) -> Result<Server> {
        let listen_error = |error| Error::io(format!("listen on {address}"), &io::Error::other(error));
        let mut server = ServerBuilder::new(runtime::environment())
            .channel_args(runtime::channel_builder().build_args())
            .requests_slot_per_cq(16)
            .register_service(self.service.build())
            .build()
            .map_err(listen_error)?;
        let port = server.add_listening_port(address, ServerCredentials::insecure()).map_err(listen_error)?;
        server.start();
        Ok(Server { server: Mutex::new(Some(server)), pool: self.pool, port })
    }
}

/// A running server. Dropping it shuts it down.
pub(crate) struct Server {
    server: Mutex<Option<grpcio::Server>>,
    pool: Arc<Pool>,
    port: u16,
}

impl Server {
    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    /// Stops listening, and waits up to `grace` for the calls in flight to finish. Then cancels them, and blocks until
    /// their handlers have returned.
    pub(crate) fn shut_down(&self, grace: Duration) {
        let mut slot = self.server.lock();
        let Some(mut server) = slot.take() else { return };
        let mut drained = server.shutdown();
        let wakeups = Wakeups::new();
        let drained_in_time = wakeups.wait(sync::deadline_in(grace), |cx| Pin::new(&mut drained).poll(cx)).is_some();
        server.cancel_all_calls();
        self.pool.close();
        if !drained_in_time {
            // The core aborts the process if a server is destroyed before its shutdown has completed.
            block_on(drained);
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shut_down(Duration::ZERO);
    }
}

/// Runs a handler, and turns its panic into the status INTERNAL.
fn catch_panic<Response>(handler: impl FnOnce() -> Answer<Response>) -> Answer<Response> {
    crate::error::catch_panic(|| Ok(handler()))
        .unwrap_or_else(|_| Err(Status::with_message(Code::INTERNAL, "the handler panicked".into())))
}

fn check_reply_size<Response: Message>(message: Response) -> Answer<Response> {
    check_size(message.compute_size()).map_err(|error| Status::with_message(Code::INTERNAL, error.to_string()))?;
    Ok(message)
}

fn block_on(future: impl Future) {
    let mut future = pin!(future);
    Wakeups::new().wait(None, |cx| future.as_mut().poll(cx));
}

/// Sends the messages of one server-streaming call.
struct StreamSender<Response> {
    /// `None` after the first error, because grpcio panics if a sink is used again after one.
    sink: Option<ServerStreamingSink<Response>>,
    wakeups: Wakeups,
}

impl<Response: Message + Unpin> StreamSender<Response> {
    fn send(&mut self, message: Response) -> Result<()> {
        check_size(message.compute_size())?;
        let closed = || Error::Closed("the stream".into());
        let mut sink = self.sink.take().ok_or_else(closed)?;
        self.send_and_flush(&mut sink, message).ok_or_else(closed)?;
        self.sink = Some(sink);
        Ok(())
    }

    /// Sends one message, and blocks until it is flushed. Returns `None` if any step fails.
    fn send_and_flush(&self, sink: &mut ServerStreamingSink<Response>, message: Response) -> Option<()> {
        let mut sink = Pin::new(sink);
        self.wakeups.wait(None, |cx| sink.as_mut().poll_ready(cx))?.ok()?;
        sink.as_mut().start_send((message, WriteFlags::default())).ok()?;
        self.wakeups.wait(None, |cx| sink.as_mut().poll_flush(cx))?.ok()
    }

    /// Ends the stream with the handler's status.
    fn finish(self, outcome: Answer<()>) {
        match (self.sink, outcome) {
            (Some(mut sink), Ok(())) => {
                let _ = self.wakeups.wait(None, |cx| Pin::new(&mut sink).poll_close(cx));
            }
            (Some(sink), Err(status)) => block_on(sink.fail(status)),
            (None, _) => {}
        }
    }
}
