//! Terraform's plugins: providers on protocols 5 and 6, and provisioners on protocol 5.
//!
//! | Module | Job |
//! |---|---|
//! | [`go_plugin`] | Starts a plugin process, reads its handshake and its output, and shuts it down |
//! | [`wire`] | Converts values, types, schemas and diagnostics to and from the protocol's messages |
//! | [`provider`] | Calls a provider plugin |
//! | [`provisioner`] | Calls a provisioner plugin, and serves one |
//!
//! The last two are built on the first two, and never import each other.

mod go_plugin;
mod provider;
mod provisioner;
mod wire;

pub(crate) use provider::{
    IgnoredPaths, ProviderLauncher, RAW_METHODS, StartedProvider, proposed_new_state, schema_view,
};
pub use provisioner::serve_provisioner;
pub(crate) use provisioner::{HostedProvisioner, start_provisioner};
