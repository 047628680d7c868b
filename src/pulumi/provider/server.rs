//! Serves a [`Provider`] as a Pulumi plugin.

use std::fmt;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use super::service::{self, ProviderService};
use crate::error::{Error, Result};
use crate::provider::Provider;
use crate::rpc;
use crate::sync::Signal;

/// Runs a provider as a Pulumi plugin: serves it, prints the port, and blocks until the host is gone.
/// This can be a plugin's whole `main`.
///
/// Name the executable `pulumi-resource-NAME`. Started by hand with no arguments, it waits for a host to
/// attach, and serves until it is killed.
///
/// ```no_run
/// fn main() -> provhost::Result<()> {
///     provhost::serve(provhost::provider::Fs::default())
/// }
/// ```
///
/// # Errors
///
/// Fails if the server cannot listen on a loopback port, or the port cannot be written to standard output.
pub fn serve(provider: impl Provider) -> Result<()> {
    // The engine's address is the last argument that parses as one. Hosts may put flags before it.
    let engine = std::env::args_os().skip(1).rev().find_map(|argument| argument.to_str()?.parse().ok());
    let server = Server::start(provider, engine)?;
    server.announce(io::stdout())?;
    server.wait();
    Ok(())
}

/// A gRPC server for one provider, on loopback. Dropping it shuts it down.
///
/// Use it instead of [`serve`] to control when the port is printed and when serving ends.
///
/// ```
/// use provhost::provider::Fs;
/// use provhost::{Config, Host, PluginSpec, Server, props};
///
/// let server = Server::start(Fs::default(), None)?;
/// let host = Host::from_env()?;
/// let run = host.begin()?;
/// let fs = host.provider(&run, PluginSpec::attached("fs", server.port()), Config::default())?;
/// assert_eq!(fs.invoke(&run, "fs:index:stat", props! { "path": "/" })?["kind"].as_str(), Some("directory"));
/// # Ok::<(), provhost::Error>(())
/// ```
pub struct Server {
    server: rpc::Server,
    service: Arc<ProviderService>,
    /// The address of the host's engine server, which [`Server::wait`] watches.
    engine: Option<SocketAddr>,
    /// Fired once the server has shut down.
    ended: Signal,
}

/// How often [`Server::wait`] checks that the host is still there.
const HOST_CHECK_INTERVAL: Duration = Duration::from_secs(2);

impl Server {
    /// Starts serving on a free port.
    ///
    /// `engine` is the address that a host passes to a plugin as it starts it. The provider's log is sent there.
    ///
    /// # Errors
    ///
    /// Fails if the server cannot listen on a loopback port, or cannot start its threads.
    pub fn start(provider: impl Provider, engine: Option<SocketAddr>) -> Result<Server> {
        let service = Arc::new(ProviderService::new(Box::new(provider)));
        if let Some(address) = engine {
            service.log_to(&address.to_string());
        }
        let server = service::routes(service.clone()).serve()?;
        Ok(Server { server, service, engine, ended: Signal::default() })
    }

    /// Returns the port that it listens on, at 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.server.port()
    }

    /// Writes the port on a line of its own. A host waits for that line on the plugin's standard output.
    ///
    /// # Errors
    ///
    /// Fails if `output` cannot be written to or flushed.
    pub fn announce(&self, mut output: impl Write) -> Result<()> {
        writeln!(output, "{}", self.port())
            .and_then(|()| output.flush())
            .map_err(|error| Error::io("print the port", &error))
    }

    /// Blocks until [`shut_down`](Server::shut_down) is called, or nothing listens any more at the engine address that
    /// was given to [`start`](Server::start).
    ///
    /// It watches that address because other hosts leave their plugins running when they are killed.
    pub fn wait(&self) {
        while !self.ended.wait_for(HOST_CHECK_INTERVAL) {
            if self.engine.is_some_and(refuses_connections) {
                return;
            }
        }
    }

    /// Stops the calls in flight, and blocks until they have returned.
    ///
    /// A create, update or delete that is in flight still sends its response.
    pub fn shut_down(&self) {
        self.service.close();
        self.server.shut_down(Duration::from_millis(100));
        self.ended.fire();
    }
}

fn refuses_connections(address: SocketAddr) -> bool {
    TcpStream::connect_timeout(&address, HOST_CHECK_INTERVAL)
        .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shut_down();
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("port", &self.port()).finish_non_exhaustive()
    }
}
