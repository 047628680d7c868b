//! What discovery reports: where a plugin was found, and what is known about it once it is loaded.

use std::fmt;
use std::path::PathBuf;

use semver::Version;

use super::Kind;

/// A plugin that discovery found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found {
    /// The kind of plugin.
    pub kind: Kind,
    /// Its name. For a Terraform provider this is the whole address, if that is known.
    pub name: String,
    /// Its version, if that is known without starting it.
    pub version: Option<Version>,
    /// Its executable. For a plugin that runs from source, this is its `PulumiPlugin.yaml` or `PulumiPolicy.yaml`.
    pub path: Option<PathBuf>,
    /// How it was found.
    pub via: Via,
}

impl Found {
    pub(super) fn on_disk(kind: Kind, name: &str, version: Option<Version>, path: PathBuf, via: &Via) -> Found {
        Found { kind, name: name.into(), version, path: Some(path), via: via.clone() }
    }

    pub(super) fn without_path(kind: Kind, name: &str, via: Via) -> Found {
        Found { kind, name: name.into(), version: None, path: None, via }
    }
}

/// How a plugin was found. The variants are in the order that the host tries them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Via {
    /// The spec gave its path.
    Given,
    /// The spec or the environment says that it is already running on this port.
    Attached(u16),
    /// `TF_REATTACH_PROVIDERS` says that it is already running at this socket or address.
    Reattached(String),
    /// The embedder registered it, to run in this process.
    Registered,
    /// The host's [mock](crate::HostBuilder::mock_calls) answers for it. No other way is then tried.
    Mocked,
    /// Its project lists its directory, under `plugins` or `packages`.
    Project,
    /// It is in this plugin directory.
    PluginDir(PathBuf),
    /// `dev_overrides` in Terraform's CLI configuration gives its directory.
    DevOverride,
    /// It is on `PATH`.
    SearchPath,
    /// It is beside the host's own executable.
    BesideHost,
    /// It is in Pulumi's plugin cache.
    Cache,
    /// It is in a directory where Terraform keeps plugins.
    TerraformDir,
    /// It is part of provhost.
    BuiltIn,
}

impl Via {
    /// Whether the plugin was already running. The host never ends such a process.
    pub(crate) fn is_attached(&self) -> bool {
        matches!(self, Via::Attached(_) | Via::Reattached(_))
    }
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Via::Given => f.write_str("given by its path"),
            Via::Attached(port) => write!(f, "already running on port {port}"),
            Via::Reattached(address) => write!(f, "already running at {address}"),
            Via::Registered => f.write_str("registered in this process"),
            Via::Mocked => f.write_str("answered from a recording"),
            Via::Project => f.write_str("listed by the project"),
            Via::PluginDir(directory) => write!(f, "in the plugin directory {}", directory.display()),
            Via::DevOverride => f.write_str("given by dev_overrides"),
            Via::SearchPath => f.write_str("on PATH"),
            Via::BesideHost => f.write_str("beside this executable"),
            Via::Cache => f.write_str("in Pulumi's plugin cache"),
            Via::TerraformDir => f.write_str("in Terraform's plugin directory"),
            Via::BuiltIn => f.write_str("built in"),
        }
    }
}

/// A plugin that is loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PluginInfo {
    /// The kind of plugin.
    pub kind: Kind,
    /// Its name.
    pub name: String,
    /// The version that it reports, or else the one in the name of its directory.
    pub version: Option<Version>,
    /// What the host started, if anything: see [`Found::path`].
    pub path: Option<PathBuf>,
    /// How it was found.
    pub via: Via,
    /// Its process id, if it is a child of the host.
    pub pid: Option<u32>,
}
