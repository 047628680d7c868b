//! Where a plugin was found, and what it turned out to be.

use std::fmt;
use std::path::PathBuf;

use semver::Version;

use super::Kind;

/// A plugin that discovery found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found {
    /// What it is for.
    pub kind: Kind,
    /// Its name. A Terraform provider's is its whole address, if that is known.
    pub name: String,
    /// Its version, if that is known without starting it.
    pub version: Option<Version>,
    /// Its executable, or for a plugin that is given as source its `PulumiPlugin.yaml` or `PulumiPolicy.yaml`.
    pub path: Option<PathBuf>,
    /// Why it was picked.
    pub via: Via,
}

/// How a plugin was found, in the order that the host tries.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Via {
    /// The spec gave its path.
    Given,
    /// It is already running on this port, says the spec or the environment.
    Attached(u16),
    /// It is already running at this socket or address, says `TF_REATTACH_PROVIDERS`.
    Reattached(String),
    /// The embedder registered it, to run in this process.
    Registered,
    /// Its project lists its folder, under `plugins` or `packages`.
    Project,
    /// It is in this plugin folder.
    PluginDir(PathBuf),
    /// It is on `PATH`.
    SearchPath,
    /// It is beside the host's own executable.
    BesideHost,
    /// It is in Pulumi's plugin cache.
    Cache,
    /// It is in a folder where Terraform keeps plugins.
    TerraformDir,
    /// It is part of provhost.
    BuiltIn,
}

impl Via {
    /// Whether its process is someone else's, which we never end.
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
            Via::Project => f.write_str("listed by the project"),
            Via::PluginDir(folder) => write!(f, "in the plugin folder {}", folder.display()),
            Via::SearchPath => f.write_str("on PATH"),
            Via::BesideHost => f.write_str("beside this executable"),
            Via::Cache => f.write_str("in Pulumi's plugin cache"),
            Via::TerraformDir => f.write_str("in Terraform's plugin folder"),
            Via::BuiltIn => f.write_str("built in"),
        }
    }
}

/// A plugin that is loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PluginInfo {
    /// What it is for.
    pub kind: Kind,
    /// Its name.
    pub name: String,
    /// The version that it reports, or else that of its folder.
    pub version: Option<Version>,
    /// What the host started, if anything: see [`Found::path`].
    pub path: Option<PathBuf>,
    /// How it was found.
    pub via: Via,
    /// Its process, if that is the host's own child.
    pub pid: Option<u32>,
}
