//! Decides which plugin is wanted and where it is, for both Pulumi and Terraform.
//!
//! Nothing here starts a plugin or speaks to one. `docs/plugins.md` has the order of the search.
//!
//! | Module | Job |
//! |---|---|
//! | [`kind`], [`spec`], [`parse`] | The question: which plugin is wanted, and how that is written as text |
//! | [`found`] | The answer: where the plugin is, and why that one was picked |
//! | [`catalog`] | The entry point. Chooses among running, registered, installed and built-in plugins |
//! | [`registered`] | The names of the embedder's own plugins, and which specs they answer to |
//! | [`attach`] | The providers that the environment says are already running |
//! | [`search`] | Which directories are searched, in which order, and which version wins |
//! | [`layout`] | Which plugins one directory holds, going by each ecosystem's file names |
//! | [`lock`], [`constraints`] | Terraform's lock file, its hashes, and its version constraints |
//! | [`selection`] | What a lock file decides for one spec, and the check of its hashes |
//! | [`cli_config`] | Terraform's CLI configuration |

mod attach;
mod catalog;
mod cli_config;
mod constraints;
mod found;
mod kind;
mod layout;
pub mod lock;
mod parse;
mod registered;
mod search;
mod selection;
mod spec;

pub(crate) use attach::{Attachments, Reattachment, parse_port};
pub(crate) use catalog::Catalog;
pub(crate) use cli_config::PUBLIC_REGISTRIES;
pub use found::{Found, PluginInfo, Via};
pub use kind::Kind;
pub(crate) use layout::terraform::address_matches;
pub(crate) use layout::{SETTINGS_EXTENSIONS, find_settings_file, is_manifest, is_policy_manifest};
pub use parse::ToSpec;
pub(crate) use parse::parse_version;
pub(crate) use registered::parse_registered_name;
pub(crate) use search::Discovery;
pub(crate) use selection::Selection;
pub(crate) use spec::LocalPlugin;
pub use spec::{Location, PluginSpec};
#[cfg(feature = "install")]
pub(crate) use {
    cli_config::{CliConfig, Node},
    layout::pulumi::{entry_point, is_bundled, versioned_plugins_in},
    layout::terraform::platform as terraform_platform,
};
