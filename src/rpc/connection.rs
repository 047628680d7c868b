//! A channel that is connected before it is used, which avoids two faults of the gRPC core.
//!
//! - A call that had to wait for its connection is resumed by a thread pool that, after a burst of work, can lose the
//!   wake-up and take a second.
//! - The core reads `errno` too long after `connect`, so under load a connection fails now and then for no reason. The
//!   channel would then refuse calls for a second.

use std::pin::pin;
use std::time::{Duration, Instant};

use grpcio::Client;
use grpcio::ConnectivityState::{self, *};
use parking_lot::RwLock;

use super::CallControl;
use super::runtime::{self, Wakeups};
use crate::sync::Signal;

pub(super) struct Connection {
    address: String,
    current: RwLock<Client>,
}

impl Connection {
    pub(super) fn new(address: &str) -> Connection {
        Connection { address: address.into(), current: RwLock::new(dial(address)) }
    }

    /// Blocks until it has connected or failed twice, or a limit has ended the call to come.
    pub(super) fn open(&self, limits: CallControl<'_>) -> Client {
        let mut client = self.current.read().clone();
        if settle(&client, limits) == GRPC_CHANNEL_TRANSIENT_FAILURE {
            client = dial(&self.address);
            settle(&client, limits);
            self.current.write().clone_from(&client);
        }
        client
    }
}

fn dial(address: &str) -> Client {
    Client::new(runtime::settings().connect(address))
}

fn settle(client: &Client, CallControl { deadline, cut, gone }: CallControl<'_>) -> ConnectivityState {
    let is_over =
        || [cut, gone].into_iter().flatten().any(Signal::is_fired) || deadline.is_some_and(|it| it <= Instant::now());
    loop {
        let state = client.channel().check_connectivity_state(true);
        if !matches!(state, GRPC_CHANNEL_IDLE | GRPC_CHANNEL_CONNECTING) || is_over() {
            return state;
        }
        leaves(client, state, Duration::from_millis(10));
    }
}

/// Calls fail a moment before the channel admits that its connection broke.
pub(super) fn is_broken(client: &Client) -> bool {
    leaves(client, GRPC_CHANNEL_READY, Duration::from_millis(100))
}

fn leaves(client: &Client, state: ConnectivityState, timeout: Duration) -> bool {
    let mut change = pin!(client.channel().wait_for_state_change(state, timeout));
    Wakeups::new().wait(None, |cx| change.as_mut().poll(cx)) == Some(true)
}

#[cfg(test)]
mod tests {
    use protobuf::well_known_types::empty::Empty;

    use crate::Error;
    use crate::rpc::methods::resource_provider::CANCEL;
    use crate::rpc::{CallControl, Client, Routes, socket_address};

    #[test]
    fn a_connection_that_failed_does_not_fail_the_next_call() {
        let folder = tempfile::tempdir().unwrap();
        let address = socket_address(&folder.path().join("socket").to_string_lossy());
        let client = Client::new(&address);
        let call = || client.unary(&CANCEL, &Empty::new(), CallControl::default());
        assert!(matches!(call(), Err(Error::Disconnected { .. })));

        let _server = Routes::new(().into()).unary(&CANCEL, |(), request| Ok(request)).serve_at(&address).unwrap();
        assert!(matches!(call(), Ok(Ok(_))));
    }
}
