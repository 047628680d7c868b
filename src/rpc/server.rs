//! A local server whose handlers may block. A method with no handler answers UNIMPLEMENTED.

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
use crate::error::{Error, Result, contain};
use crate::sync;

/// The handlers of a server to be, which all share one state.
pub(crate) struct Routes<S> {
    state: Arc<S>,
    service: ServiceBuilder,
    pool: Arc<Pool>,
}

impl<S: Send + Sync + 'static> Routes<S> {
    pub(crate) fn new(state: Arc<S>) -> Routes<S> {
        Routes { state, service: ServiceBuilder::new(), pool: Arc::default() }
    }

    pub(crate) fn unary<Q: Message, R: Message>(
        self,
        method: &Method<Q, R>,
        handler: impl Fn(&S, Q) -> Answer<R> + Copy + Send + 'static,
    ) -> Self {
        self.unary_in(|_| None, method, handler)
    }

    /// `lane` names the calls that this one may queue behind, if any. It runs on the poller.
    pub(crate) fn unary_in<Q: Message, R: Message>(
        self,
        lane: impl Fn(&Q) -> Option<String> + Clone + Send + 'static,
        method: &Method<Q, R>,
        handler: impl Fn(&S, Q) -> Answer<R> + Copy + Send + 'static,
    ) -> Self {
        let (state, pool) = (self.state.clone(), self.pool.clone());
        let service = self.service.add_unary_handler(method, move |_, request, sink| {
            let state = state.clone();
            pool.run(lane(&request), move || {
                let reply = contained(|| handler(&state, request)).and_then(sendable);
                // Dropping this before it is ready would cancel the reply.
                block_on(match reply {
                    Ok(message) => sink.success(message),
                    Err(status) => sink.fail(status),
                });
            });
        });
        Routes { service, ..self }
    }

    /// The handler's last argument sends one message, and fails once the client has gone.
    pub(crate) fn stream<Q: Message, R: Message + Unpin>(
        self,
        method: &Method<Q, R>,
        handler: impl Fn(&S, Q, &mut (dyn FnMut(R) -> Result<()> + Send)) -> Answer<()> + Copy + Send + 'static,
    ) -> Self {
        self.stream_in(|_| None, method, handler)
    }

    pub(crate) fn stream_in<Q: Message, R: Message + Unpin>(
        self,
        lane: fn(&Q) -> Option<String>,
        method: &Method<Q, R>,
        handler: impl Fn(&S, Q, &mut (dyn FnMut(R) -> Result<()> + Send)) -> Answer<()> + Copy + Send + 'static,
    ) -> Self {
        let (state, pool) = (self.state.clone(), self.pool.clone());
        let service = self.service.add_server_streaming_handler(method, move |_, request, sink| {
            let state = state.clone();
            pool.run(lane(&request), move || {
                let mut outlet = Outlet { sink: Some(sink), wakeups: Wakeups::new() };
                let outcome = contained(|| handler(&state, request, &mut |message| outlet.send(message)));
                outlet.finish(outcome);
            });
        });
        Routes { service, ..self }
    }

    /// Listens on a free port of 127.0.0.1.
    pub(crate) fn serve(self) -> Result<Server> {
        self.serve_at("127.0.0.1:0")
    }

    pub(crate) fn serve_at(self, address: &str) -> Result<Server> {
        let refused = |error| Error::io(format!("listen on {address}"), &io::Error::other(error));
        let mut server = ServerBuilder::new(runtime::environment())
            .channel_args(runtime::settings().build_args())
            .requests_slot_per_cq(16)
            .register_service(self.service.build())
            .build()
            .map_err(refused)?;
        let port = server.add_listening_port(address, ServerCredentials::insecure()).map_err(refused)?;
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

    /// Stops listening, gives the calls in flight this long to answer, then cancels them and joins their threads.
    pub(crate) fn shut_down(&self, patience: Duration) {
        let mut slot = self.server.lock();
        let Some(mut server) = slot.take() else { return };
        let (mut drained, wakeups) = (server.shutdown(), Wakeups::new());
        let in_time = wakeups.wait(sync::deadline_in(patience), |cx| Pin::new(&mut drained).poll(cx)).is_some();
        server.cancel_all_calls();
        self.pool.close();
        if !in_time {
            // The core aborts the process if a server is destroyed before this.
            block_on(drained);
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shut_down(Duration::ZERO);
    }
}

fn contained<R>(handler: impl FnOnce() -> Answer<R>) -> Answer<R> {
    contain(|| Ok(handler()))
        .unwrap_or_else(|_| Err(Status::with_message(Code::INTERNAL, "the handler panicked".into())))
}

fn sendable<R: Message>(message: R) -> Answer<R> {
    check_size(message.compute_size()).map_err(|error| Status::with_message(Code::INTERNAL, error.to_string()))?;
    Ok(message)
}

fn block_on(future: impl Future) {
    let mut future = pin!(future);
    Wakeups::new().wait(None, |cx| future.as_mut().poll(cx));
}

/// grpcio panics if a sink is used after its first error, so that error drops it.
struct Outlet<R> {
    sink: Option<ServerStreamingSink<R>>,
    wakeups: Wakeups,
}

impl<R: Message + Unpin> Outlet<R> {
    fn send(&mut self, message: R) -> Result<()> {
        check_size(message.compute_size())?;
        self.sink = self.sink.take().and_then(|mut sink| {
            self.wakeups.wait(None, |cx| Pin::new(&mut sink).poll_ready(cx))?.ok()?;
            Pin::new(&mut sink).start_send((message, WriteFlags::default())).ok()?;
            self.wakeups.wait(None, |cx| Pin::new(&mut sink).poll_flush(cx))?.ok()?;
            Some(sink)
        });
        if self.sink.is_some() { Ok(()) } else { Err(Error::Closed("the stream".into())) }
    }

    fn finish(self, outcome: Answer<()>) {
        match (self.sink, outcome) {
            (Some(mut sink), Ok(())) => drop(self.wakeups.wait(None, |cx| Pin::new(&mut sink).poll_close(cx))),
            (Some(sink), Err(status)) => block_on(sink.fail(status)),
            (None, _) => {}
        }
    }
}
