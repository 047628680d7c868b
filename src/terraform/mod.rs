//! Terraform's side of things: how its plugins start, where its providers are kept, its types and values, the
//! provider protocols, and the provisioner protocol in both directions.

mod client;
mod diagnostics;
mod handlers;
mod launch;
mod msgpack;
mod provider;
mod schema;
mod serve;
mod types;

pub(crate) use launch::{Hosted, attach_provider, start_provider, start_provisioner};
pub use serve::serve_provisioner;

/// A plugin refuses to run unless its host has set this.
const COOKIE: (&str, &str) =
    ("TF_PLUGIN_MAGIC_COOKIE", "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2");
/// The only version of the protocol that has provisioners.
const PROTOCOL: &str = "5";
const VERSIONS_VARIABLE: &str = "PLUGIN_PROTOCOL_VERSIONS";
/// Its presence asks for TLS.
const CERTIFICATE_VARIABLE: &str = "PLUGIN_CLIENT_CERT";
