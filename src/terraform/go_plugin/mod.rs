//! The host's side of HashiCorp's go-plugin, the library that every Terraform plugin is built on.
//!
//! The host sets a few environment variables and starts the plugin. The plugin prints a [`handshake`] line with the
//! address that it listens on. From then on it sends what it prints over gRPC, where a [`StdioReader`] reads it.

pub(super) mod handshake;
pub(super) mod log_lines;
mod stdio;

use handshake::Endpoint;
use protobuf::well_known_types::empty::Empty;
pub(super) use stdio::StdioReader;

use crate::error::{Error, Result};
use crate::plugin::{OutputFormat, Startup};
use crate::process::{Command, Environment, GuardedTempDir, Scope};
use crate::rpc::Client;
use crate::rpc::methods::grpc_controller;
use crate::run::Context;

/// The name and value of the variable without which a plugin refuses to run.
pub(super) const COOKIE: (&str, &str) =
    ("TF_PLUGIN_MAGIC_COOKIE", "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2");
/// The variable that lists the protocol versions that the host offers, separated by commas.
pub(super) const VERSIONS_VARIABLE: &str = "PLUGIN_PROTOCOL_VERSIONS";
/// The variable that holds the host's certificate. A plugin that finds it set uses TLS.
pub(super) const CERTIFICATE_VARIABLE: &str = "PLUGIN_CLIENT_CERT";

/// A plugin process that has completed its handshake.
pub(super) struct StartedPlugin {
    pub(super) client: Client,
    /// The protocol version that the plugin chose.
    pub(super) protocol: u8,
    pub(super) stdio: StdioReader,
}

/// Starts a plugin, offers it these protocol versions, and blocks until it has printed its handshake.
pub(super) fn start(
    startup: &mut Startup<'_>,
    mut command: Command,
    environment: &Environment,
    format: &OutputFormat<Endpoint>,
    protocols: &[&str],
) -> Result<StartedPlugin> {
    let socket_directory = GuardedTempDir::for_socket(environment)
        .map_err(|error| Error::io("make a directory for its socket", &error))?;
    command.envs([COOKIE, (VERSIONS_VARIABLE, &protocols.join(","))]);
    command.env_remove(CERTIFICATE_VARIABLE);
    command.env_remove("PLUGIN_MULTIPLEX_GRPC");
    // Older plugins ignore PLUGIN_UNIX_SOCKET_DIR, and put their socket in TMPDIR.
    command.envs([("PLUGIN_UNIX_SOCKET_DIR", socket_directory.path()), ("TMPDIR", socket_directory.path())]);
    let endpoint = startup.spawn(command, Scope::Group, format, Some(socket_directory))?;
    let client = Client::new(&endpoint.address);
    let stdio = StdioReader::start(startup, client.clone(), format)?;
    Ok(StartedPlugin { client, protocol: endpoint.protocol, stdio })
}

/// Sends Shutdown, since these plugins ignore SIGINT. Returns whether the plugin accepted it.
///
/// A plugin usually exits before it has answered, so a lost connection counts as acceptance.
pub(super) fn shut_down(client: &Client, cx: &Context) -> bool {
    let answer = client.unary(&grpc_controller::SHUTDOWN, &Empty::new(), cx.control);
    matches!(answer, Ok(Ok(_)) | Err(Error::Disconnected { .. }))
}
