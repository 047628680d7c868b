//! Serves a [`Provisioner`] as a plugin for Terraform, OpenTofu or provhost.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::PROTOCOL;
use super::handlers::{self, Served};
use crate::error::{Error, Result};
use crate::process::{Environment, Scratch, is_hung_up};
use crate::provisioner::Provisioner;
use crate::rpc;
use crate::terraform::go_plugin::{CERTIFICATE_VARIABLE, COOKIE, VERSIONS_VARIABLE};

/// The whole `main` of a plugin: serves the provisioner, prints the handshake, and blocks until its host
/// shuts it down or dies.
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
pub fn serve_provisioner(provisioner: impl Provisioner) -> Result<()> {
    let environment = Environment::current();
    if let Some(reason) = unfit_host(&environment) {
        // Terraform quotes the first line when it is no handshake, and shows nothing else.
        let _ = writeln!(io::stdout(), "{reason}");
        return Err(Error::Invalid(reason.into()));
    }
    let server = Server::start(Arc::new(provisioner), &environment)?;
    let handshake = writeln!(io::stdout(), "1|{PROTOCOL}|unix|{}|grpc|", server.socket.display());
    handshake.and_then(|()| io::stdout().flush()).map_err(|error| Error::io("print the handshake", &error))?;
    // The host reads our stdout for as long as it lives.
    while !server.served.shutdown.wait_for(Duration::from_millis(100)) && !is_hung_up(io::stdout()) {}
    Ok(())
}

fn unfit_host(environment: &Environment) -> Option<&'static str> {
    let offered = environment.get(VERSIONS_VARIABLE).map(|versions| versions.to_string_lossy());
    if environment.get(COOKIE.0).is_none_or(|cookie| cookie != COOKIE.1) {
        Some("This is a provisioner plugin. It is for Terraform, OpenTofu or provhost to start.")
    } else if environment.get(CERTIFICATE_VARIABLE).is_some() {
        Some("This provisioner has no TLS. Set TF_DISABLE_PLUGIN_TLS=1 in Terraform's environment.")
    } else if offered.is_some_and(|versions| !versions.split(',').any(|version| version.trim() == PROTOCOL)) {
        Some("This provisioner speaks plugin protocol 5, which its host does not offer.")
    } else {
        None
    }
}

/// Dropping it stops the steps in flight and waits for them.
struct Server {
    server: rpc::Server,
    served: Arc<Served>,
    socket: PathBuf,
    _folder: Scratch,
}

impl Server {
    /// Whoever can connect can run commands, so it listens in a private folder and never on a port.
    fn start(provisioner: Arc<dyn Provisioner>, environment: &Environment) -> Result<Server> {
        let folder = Scratch::new(environment).map_err(|error| Error::io("make a folder for the socket", &error))?;
        let (served, socket) = (Arc::new(Served::new(provisioner)?), folder.path().join("socket"));
        let server = handlers::routes(served.clone()).serve_at(&rpc::socket_address(&socket.to_string_lossy()))?;
        Ok(Server { server, served, socket, _folder: folder })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.served.stopped.fire();
        self.server.shut_down(Duration::from_millis(100));
    }
}
