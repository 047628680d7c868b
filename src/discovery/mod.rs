//! Which plugin is wanted, and where it is: specs, the search on disk, and providers that are already running.
//!
//! This covers both ecosystems. Nothing here starts a plugin or speaks to one. `docs/plugins.md` has the order of the
//! search.

mod catalog;
mod folder;
mod found;
mod manifest;
mod pulumi_attach;
mod search;
mod spec;
mod terraform_layout;
mod terraform_reattach;

pub(crate) use catalog::Catalog;
pub use found::{Found, PluginInfo, Via};
pub(crate) use manifest::{SETTINGS_EXTENSIONS, find_settings_file, is_manifest, is_policy_manifest};
pub(crate) use pulumi_attach::{Attachments, parse_port};
pub(crate) use search::Discovery;
pub use spec::{Kind, Location, PluginSpec, ToSpec};
pub(crate) use spec::{LocalPlugin, parse_version};
pub(crate) use terraform_reattach::Reattachment;
