//! Serves a [`Provisioner`] as a plugin for Terraform, OpenTofu or provhost.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::PROTOCOL;
use super::handlers::{self, ServedProvisioner};
use crate::error::{Error, Result};
use crate::process::{Environment, GuardedTempDir, is_hung_up};
use crate::provisioner::Provisioner;
use crate::rpc;
use crate::terraform::go_plugin::{CERTIFICATE_VARIABLE, COOKIE, VERSIONS_VARIABLE};

/// How often a plugin checks that its host is still alive.
const HOST_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Serves a provisioner as a plugin. Call this as the whole of the plugin's `main`.
///
/// It prints the handshake to stdout, and blocks until the host shuts the plugin down or dies.
///
/// Name the executable `terraform-provisioner-NAME`, and run Terraform with `TF_DISABLE_PLUGIN_TLS=1`.
///
/// Ctrl-C reaches Terraform's plugins as well as Terraform, which then sends Stop. This installs no signal
/// handler, so ignore SIGINT first if your provisioner has anything to tidy up when it is stopped.
///
/// ```no_run
/// fn main() -> provhost::Result<()> {
///     provhost::serve_provisioner(provhost::provisioner::built_in("local-exec")?)
/// }
/// ```
///
/// # Errors
///
/// [`Error::Invalid`] if the program was not started by a host, or if the host asks for TLS or does not offer
/// protocol 5. It also fails if the provisioner's `schema` does, if it cannot listen on a Unix socket, or if it cannot
/// print the handshake.
pub fn serve_provisioner(provisioner: impl Provisioner) -> Result<()> {
    let environment = Environment::current();
    if let Some(reason) = reason_to_refuse_host(&environment) {
        // Terraform quotes a first line that is not a handshake, and shows nothing else.
        let _ = writeln!(io::stdout(), "{reason}");
        return Err(Error::Invalid(reason.into()));
    }
    let server = Server::start(Arc::new(provisioner), &environment)?;
    print_handshake(&server.socket).map_err(|error| Error::io("print the handshake", &error))?;
    loop {
        let is_shut_down = server.served.shutdown.wait_for(HOST_CHECK_INTERVAL);
        // The host keeps our stdout open for as long as it lives.
        if is_shut_down || is_hung_up(io::stdout()) {
            return Ok(());
        }
    }
}

fn print_handshake(socket: &Path) -> io::Result<()> {
    writeln!(io::stdout(), "1|{PROTOCOL}|unix|{}|grpc|", socket.display())?;
    io::stdout().flush()
}

/// Returns why we cannot serve whoever started this process, or `None` if we can.
fn reason_to_refuse_host(environment: &Environment) -> Option<&'static str> {
    let (cookie_variable, cookie) = COOKIE;
    let offered = environment.get(VERSIONS_VARIABLE).map(|versions| versions.to_string_lossy());
    if environment.get(cookie_variable).is_none_or(|given| given != cookie) {
        Some("This is a provisioner plugin. It is for Terraform, OpenTofu or provhost to start.")
    } else if environment.get(CERTIFICATE_VARIABLE).is_some() {
        Some("This provisioner has no TLS. Set TF_DISABLE_PLUGIN_TLS=1 in Terraform's environment.")
    } else if offered.is_some_and(|versions| !versions.split(',').any(|version| version.trim() == PROTOCOL)) {
        Some("This provisioner speaks plugin protocol 5, which its host does not offer.")
    } else {
        None
    }
}

/// The plugin's gRPC server. Dropping it stops the steps in flight and waits for them.
struct Server {
    server: rpc::Server,
    served: Arc<ServedProvisioner>,
    socket: PathBuf,
    _socket_directory: GuardedTempDir,
}

impl Server {
    /// Listens on a Unix socket in a private directory and never on a port, since whoever can connect can run commands.
    fn start(provisioner: Arc<dyn Provisioner>, environment: &Environment) -> Result<Server> {
        let directory =
            GuardedTempDir::new(environment).map_err(|error| Error::io("make a directory for the socket", &error))?;
        let served = Arc::new(ServedProvisioner::new(provisioner)?);
        let socket = directory.path().join("socket");
        let server = handlers::routes(served.clone()).serve_at(&rpc::socket_address(&socket.to_string_lossy()))?;
        Ok(Server { server, served, socket, _socket_directory: directory })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.served.stopped.fire();
        self.server.shut_down(Duration::from_millis(100));
    }
}
