//! A channel that is connected before each call is made on it. This avoids two bugs of the gRPC core:
//!
//! - A call that has to wait for its connection is resumed by a thread pool. After a burst of work, that pool can lose
//!   the wake-up and take a second.
//! - The core reads `errno` too long after `connect`, so under load a connection sometimes fails for no reason. The
//!   channel would then refuse calls for a second.

use std::pin::pin;
use std::time::Duration;

use grpcio::Client;
use grpcio::ConnectivityState::{self, *};
use parking_lot::RwLock;

use super::CallControl;
use super::runtime::{self, Wakeups};

/// The channel to one address. It is replaced with a new one when it has failed to connect.
pub(super) struct Connection {
    address: String,
    current: RwLock<Client>,
}

impl Connection {
    pub(super) fn new(address: &str) -> Connection {
        Connection { address: address.into(), current: RwLock::new(new_channel(address)) }
    }

    /// Returns the channel to make a call on. Blocks until it has connected or has failed twice, or until `control`
    /// ends the call.
    pub(super) fn open(&self, control: CallControl<'_>) -> Client {
        let mut client = self.current.read().clone();
        if wait_for_connection(&client, control) == GRPC_CHANNEL_TRANSIENT_FAILURE {
            client = new_channel(&self.address);
            wait_for_connection(&client, control);
            self.current.write().clone_from(&client);
        }
        client
    }
}

fn new_channel(address: &str) -> Client {
    Client::new(runtime::channel_builder().connect(address))
}

/// Blocks until the channel has connected or failed, or until `control` ends the call. Returns the channel's state.
fn wait_for_connection(client: &Client, control: CallControl<'_>) -> ConnectivityState {
    loop {
        let state = client.channel().check_connectivity_state(true);
        if !matches!(state, GRPC_CHANNEL_IDLE | GRPC_CHANNEL_CONNECTING) || control.has_ended() {
            return state;
        }
        wait_for_state_change(client, state, Duration::from_millis(10));
    }
}

/// Whether the connection has broken. This blocks briefly, because a call fails a moment before the channel's state
/// changes.
pub(super) fn is_broken(client: &Client) -> bool {
    wait_for_state_change(client, GRPC_CHANNEL_READY, Duration::from_millis(100))
}

/// Returns whether the channel left `state` within the timeout.
fn wait_for_state_change(client: &Client, state: ConnectivityState, timeout: Duration) -> bool {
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
        let directory = tempfile::tempdir().unwrap();
        let address = socket_address(&directory.path().join("socket").to_string_lossy());
        let client = Client::new(&address);
        let call = || client.unary(&CANCEL, &Empty::new(), CallControl::default());
        assert!(matches!(call(), Err(Error::Disconnected { .. })));

        let _server = Routes::new(().into()).unary(&CANCEL, |(), request| Ok(request)).serve_at(&address).unwrap();
        assert!(matches!(call(), Ok(Ok(_))));
    }
}
