//! Serves a [`Provider`] as a Pulumi plugin.

use std::fmt;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use super::service::{self, Served};
use crate::error::{Error, Result};
use crate::provider::Provider;
use crate::rpc;
use crate::sync::Signal;

/// The whole `main` of a plugin: serves the provider, prints the port, and blocks until the host is gone.
///
/// Name the executable `pulumi-resource-NAME`. Started by hand with no arguments, it waits for a host to
/// attach, and serves until it is killed.
///
/// ```no_run
/// fn main() -> provhost::Result<()> {
///     provhost::serve(provhost::provider::Fs::default())
/// }
/// ```
pub fn serve(provider: impl Provider) -> Result<()> {
    // Hosts may put flags before the address.
    let mut arguments = std::env::args_os().skip(1).rev();
    let server = Server::start(provider, arguments.find_map(|argument| argument.to_str()?.parse().ok()))?;
    server.announce(io::stdout())?;
    server.wait();
    Ok(())
}

/// A provider that is being served on loopback, for when [`serve`] does too much. Dropping it shuts it down.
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
    served: Arc<Served>,
    host: Option<SocketAddr>,
    ended: Signal,
}

impl Server {
    /// Starts serving on a free port. `engine` is the address that a host which starts a plugin passes to it.
    pub fn start(provider: impl Provider, engine: Option<SocketAddr>) -> Result<Server> {
        let served = Arc::new(Served::new(Box::new(provider)));
        engine.inspect(|address| served.log_to(&address.to_string()));
        Ok(Server { server: service::routes(served.clone()).serve()?, served, host: engine, ended: Signal::default() })
    }

    /// The port, on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.server.port()
    }

    /// Writes the line that a host waits for on the plugin's standard output.
    pub fn announce(&self, mut output: impl Write) -> Result<()> {
        writeln!(output, "{}", self.port())
            .and_then(|()| output.flush())
            .map_err(|error| Error::io("print the port", &error))
    }

    /// Blocks until [`shut_down`](Server::shut_down), or until nothing listens at the engine address that
    /// the server was started with. Other hosts leave their plugins running when they are killed.
    pub fn wait(&self) {
        const PERIOD: Duration = Duration::from_secs(2);
        let refuses = |host| {
            TcpStream::connect_timeout(&host, PERIOD)
                .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
        };
        while !self.ended.wait_for(PERIOD) && !self.host.is_some_and(refuses) {}
    }

    /// Stops the calls in flight, and blocks until they have returned. A create, update or delete still gets to answer.
    pub fn shut_down(&self) {
        self.served.close();
        self.server.shut_down(Duration::from_millis(100));
        self.ended.fire();
    }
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
