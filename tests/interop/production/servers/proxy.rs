//! A loopback proxy in front of Vault that holds one request or its answer, so that a test can interrupt the provider
//! at a known moment.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex};
use serde_json::Value as Json;

use super::{Server, Vault};
use crate::support::PATIENCE;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    /// The server does not get the request.
    Request,
    /// The server carries out the request, and the client does not get the answer.
    Answer,
}

pub struct VaultProxy {
    port: u16,
    vault_config: Json,
    gate: Arc<Gate>,
    acceptor: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Gate {
    state: Mutex<GateState>,
    changed: Condvar,
}

#[derive(Default)]
struct GateState {
    /// What to hold, and how the request starts. The first request that matches takes this.
    wanted: Option<(Hold, String)>,
    is_holding: bool,
    /// Whether the client has closed the connection on which it was waiting.
    is_abandoned: bool,
    is_closed: bool,
}

impl VaultProxy {
    pub fn start(vault: &Vault) -> VaultProxy {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let port = listener.local_addr().unwrap().port();
        let gate = Arc::new(Gate::default());
        let vault_port = vault.port();
        let acceptor = thread::spawn({
            let gate = gate.clone();
            move || accept(&listener, vault_port, &gate)
        });
        VaultProxy { port, vault_config: vault.config(), gate, acceptor: Some(acceptor) }
    }

    /// Holds the next request with this method and path, or its answer. All other traffic passes.
    pub fn hold_next(&self, hold: Hold, method: &str, path: &str) {
        self.gate.state.lock().wanted = Some((hold, format!("{method} /v1/{path} ")));
    }

    pub fn is_holding(&self) -> bool {
        self.gate.state.lock().is_holding
    }

    #[track_caller]
    pub fn wait_until_holding(&self) {
        let mut state = self.gate.state.lock();
        self.gate.changed.wait_while_for(&mut state, |state| !state.is_holding, PATIENCE);
        assert!(state.is_holding, "the request never came: {:?}", state.wanted);
    }

    /// Waits for the client to give up on the request that is held.
    #[track_caller]
    pub fn wait_until_abandoned(&self) {
        let mut state = self.gate.state.lock();
        self.gate.changed.wait_while_for(&mut state, |state| !state.is_abandoned, PATIENCE);
        assert!(state.is_abandoned, "the client is still waiting");
    }
}

impl Server for VaultProxy {
    fn provider(&self) -> &'static str {
        "vault"
    }

    fn config(&self) -> Json {
        let mut config = self.vault_config.clone();
        config["address"] = format!("http://127.0.0.1:{}", self.port).into();
        config
    }
}

impl Drop for VaultProxy {
    fn drop(&mut self) {
        self.gate.state.lock().is_closed = true;
        // A connection wakes the thread that accepts them.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
        if let Some(acceptor) = self.acceptor.take() {
            let _ = acceptor.join();
        }
    }
}

impl Gate {
    /// The provider does not pipeline its requests, so the line that starts one also starts a read.
    fn take_if_wanted(&self, bytes: &[u8]) -> Option<Hold> {
        let wanted = self.state.lock().wanted.take_if(|(_, start)| bytes.starts_with(start.as_bytes()));
        wanted.map(|(hold, _)| hold)
    }

    fn report_holding(&self) {
        self.state.lock().is_holding = true;
        self.changed.notify_all();
    }

    fn report_abandoned(&self) {
        self.state.lock().is_abandoned = true;
        self.changed.notify_all();
    }
}

/// Relays each connection in two threads until the proxy is closed, and then cuts them all.
fn accept(listener: &TcpListener, vault_port: u16, gate: &Gate) {
    thread::scope(|scope| {
        let mut connections = Vec::new();
        for client in listener.incoming() {
            if gate.state.lock().is_closed {
                break;
            }
            let connection = Arc::new(Connection {
                client: client.unwrap(),
                server: TcpStream::connect((Ipv4Addr::LOCALHOST, vault_port)).unwrap(),
                holds_answer: AtomicBool::new(false),
            });
            let for_requests = connection.clone();
            let for_answers = connection.clone();
            scope.spawn(move || for_requests.relay_requests(gate));
            scope.spawn(move || for_answers.relay_answers(gate));
            connections.push(connection);
        }
        for connection in connections {
            connection.cut();
        }
    });
}

/// What is held is never delivered. The connection stays open and silent until the client gives up.
struct Connection {
    client: TcpStream,
    server: TcpStream,
    holds_answer: AtomicBool,
}

impl Connection {
    fn relay_requests(&self, gate: &Gate) {
        let mut buffer = [0; 16 * 1024];
        let mut holds_request = false;
        while let Ok(length @ 1..) = (&self.client).read(&mut buffer) {
            match gate.take_if_wanted(&buffer[..length]) {
                Some(Hold::Request) => holds_request = true,
                Some(Hold::Answer) => self.holds_answer.store(true, SeqCst),
                None => {}
            }
            if holds_request {
                gate.report_holding();
            } else if (&self.server).write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        if holds_request || self.holds_answer.load(SeqCst) {
            gate.report_abandoned();
        }
        self.cut();
    }

    fn relay_answers(&self, gate: &Gate) {
        let mut buffer = [0; 16 * 1024];
        while let Ok(length @ 1..) = (&self.server).read(&mut buffer) {
            if self.holds_answer.load(SeqCst) {
                gate.report_holding();
            } else if (&self.client).write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        self.cut();
    }

    fn cut(&self) {
        let _ = self.client.shutdown(Shutdown::Both);
        let _ = self.server.shutdown(Shutdown::Both);
    }
}
