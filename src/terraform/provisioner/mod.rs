//! Terraform's provisioner protocol, in both directions.
//!
//! [`launch`] and [`client`] host a provisioner plugin. [`serve`] and [`handlers`] serve a Rust provisioner as one.

mod client;
mod handlers;
mod launch;
mod serve;

pub(crate) use launch::{HostedProvisioner, start_provisioner};
pub use serve::serve_provisioner;

/// The only version of the plugin protocol that has provisioners.
const PROTOCOL: &str = "5";
