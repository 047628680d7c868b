//! A [`PluginSpec`] says which plugin is wanted, and how to run it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use semver::Version;
use serde::{Deserialize, Serialize};

use super::Kind;
use crate::error::{Error, Result};
use crate::value::closest;

/// Says which plugin to load, and how to run it.
///
/// A string parses as the spec of a provider:
///
/// - `NAME` is a Pulumi provider.
/// - `tf:NAME` or `tf:NAMESPACE/NAME` is a Terraform provider.
/// - Either may end in `@VERSION`.
/// - Any other string with a `/` is the path of an executable, or of the directory that holds one.
///
/// ```
/// use provhost::{Kind, PluginSpec, Version};
///
/// let mut tls: PluginSpec = "tf:hashicorp/tls@4.1.0".parse()?;
/// assert_eq!((tls.kind, &tls.version), (Kind::TerraformProvider, &Some(Version::new(4, 1, 0))));
/// tls.env.insert("TF_LOG".into(), "debug".into());
///
/// assert_eq!(PluginSpec::for_token("aws:s3:Bucket")?.to_string(), "aws");
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PluginSpec {
    /// The kind of plugin.
    pub kind: Kind,
    /// Its name, such as `aws`.
    pub name: String,
    /// The version to look for. A plugin in a versioned directory has to match it exactly. A plugin from anywhere else is
    /// used whatever its version, with a warning if it is older.
    pub version: Option<Version>,
    /// Where to find the plugin.
    pub location: Location,
    /// More directories to search, after the host's own and before `PATH`.
    pub plugin_dirs: Vec<PathBuf>,
    /// The plugin's working directory. By default it is the host's.
    pub working_dir: Option<PathBuf>,
    /// Environment variables to set for the plugin, on top of the host's. A record stores them as they are, so put no
    /// secret here.
    pub env: BTreeMap<String, String>,
    /// Environment variables to pass on under another name, like Pulumi's `envVarMappings`. Each key is a name in the
    /// host's environment, and its value is the name that the plugin sees.
    ///
    /// A record stores only the names, so this is the way to hand a plugin a credential.
    pub env_mappings: BTreeMap<String, String>,
    /// The version to pick if it is installed and `version` is `None`.
    pub(crate) preferred_version: Option<Version>,
    /// Whether the search pays no heed to a lock file. Running what it finds still does.
    pub(crate) ignores_lock_file: bool,
    /// The plugins that the project lists. They are tried before the search.
    pub(crate) local: Vec<LocalPlugin>,
    /// A hash of the settings that a policy pack is loaded with. It makes the specs of two loads differ if their
    /// settings do, so that they do not share one plugin.
    pub(crate) setup: Option<String>,
}

/// A plugin whose directory a Pulumi project lists, under `plugins` or `packages`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct LocalPlugin {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    pub(crate) version: Option<Version>,
    #[serde(rename = "folder")]
    pub(crate) directory: PathBuf,
}

/// Where to find the plugin of a [`PluginSpec`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Location {
    /// Search for it by name.
    Search,
    /// It is this executable, or is in this directory.
    Path(PathBuf),
    /// It is already running, on this port of 127.0.0.1.
    Port(u16),
    /// Start it by running this program with these arguments. Only a provisioner can be given this way.
    Command(PathBuf, Vec<String>),
}

impl PluginSpec {
    /// Returns the spec for any version of the named plugin, wherever the search finds it.
    pub fn new(kind: Kind, name: impl Into<String>) -> PluginSpec {
        PluginSpec {
            kind,
            name: name.into(),
            version: None,
            location: Location::Search,
            plugin_dirs: Vec::new(),
            working_dir: None,
            env: BTreeMap::new(),
            env_mappings: BTreeMap::new(),
            preferred_version: None,
            ignores_lock_file: false,
            local: Vec::new(),
            setup: None,
        }
    }

    /// Returns a copy of this spec that is set up to run instead of `other`.
    ///
    /// It takes over the working directory and the environment variables of `other`, except where it has its own. If it
    /// is an executable whose file name does not show its kind, it takes the kind of `other` too.
    #[must_use]
    pub fn in_place_of(&self, other: &PluginSpec) -> PluginSpec {
        let mut spec = self.clone();
        if spec.working_dir.is_none() {
            spec.working_dir.clone_from(&other.working_dir);
        }
        // For a name that both have, the later entry wins, which is this spec's own.
        spec.env = other.env.clone().into_iter().chain(spec.env).collect();
        spec.env_mappings = other.env_mappings.clone().into_iter().chain(spec.env_mappings).collect();
        if spec.kind == Kind::Provider && spec.has_unusual_file_name() {
            spec.kind = other.kind;
        }
        spec
    }

    /// Its name without a registry or a namespace.
    pub(crate) fn bare_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    /// Whether a user who declared this provider may have meant it for the types that imply another: it is given by a
    /// path, whose name need not say what it is, or its name is nearly the same.
    pub(crate) fn may_be_meant_for(&self, implied: &PluginSpec) -> bool {
        if implied.name == "fs" {
            // Nobody declares a stand-in for the built-in provider.
            return false;
        }
        self.has_unusual_file_name()
            || (matches!(self.location, Location::Path(_)) && self.bare_name().starts_with(&implied.name))
            || closest(self.bare_name(), [&implied.name]).is_some()
    }

    /// Whether this spec, as a user gave it, means the plugin of a `stored` one. That may have a longer name, since a
    /// record adds the namespace. Versions are not compared.
    pub(crate) fn names_plugin_of(&self, stored: &PluginSpec) -> bool {
        let is_same_name = stored.name == self.name || stored.name.ends_with(&format!("/{}", self.name));
        let is_same_location = match (&self.location, &stored.location) {
            (Location::Path(path), Location::Path(stored)) => {
                path == stored
                    || path.canonicalize().is_ok_and(|real| stored.canonicalize().is_ok_and(|other| real == other))
            }
            (location, stored) => location == stored,
        };
        self.kind == stored.kind && is_same_name && is_same_location
    }

    /// Whether the plugin is given by a path whose file name does not show its kind.
    pub(crate) fn has_unusual_file_name(&self) -> bool {
        let Location::Path(path) = &self.location else { return false };
        Kind::parse_file_name(&path.file_name().unwrap_or_default().to_string_lossy()).is_none()
    }

    /// Returns the spec of another plugin, which is searched for and run in the same directories as this one.
    pub(crate) fn neighbour(&self, kind: Kind, name: &str) -> Result<PluginSpec> {
        let spec = PluginSpec {
            plugin_dirs: self.plugin_dirs.clone(),
            working_dir: self.working_dir.clone(),
            local: self.local.clone(),
            ..PluginSpec::new(kind, name)
        };
        spec.validated()
    }

    /// Returns the spec of a provider that is already running, for example under a debugger. The host never ends its
    /// process.
    pub fn attached(name: impl Into<String>, port: u16) -> PluginSpec {
        PluginSpec { location: Location::Port(port), ..PluginSpec::new(Kind::Provider, name) }
    }

    /// Returns the spec of the plugin in an executable or a directory.
    ///
    /// A file name such as `pulumi-resource-aws` gives the plugin's kind and name. With any other file name, the plugin
    /// is of the given `kind`.
    pub fn at(kind: Kind, path: impl Into<PathBuf>) -> PluginSpec {
        let path = path.into();
        let file_name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
        let (kind, name, _) = Kind::parse_file_name(&file_name).unwrap_or((kind, &file_name, None));
        PluginSpec { location: Location::Path(path.clone()), ..PluginSpec::new(kind, name) }
    }

    /// Returns the spec of a provisioner that a command line starts, such as `terraform internal-plugin provisioner
    /// file`. A program with no `/` is looked for on `PATH`.
    pub fn command(
        name: impl Into<String>,
        program: impl Into<PathBuf>,
        args: impl IntoIterator<Item: Into<String>>,
    ) -> PluginSpec {
        let location = Location::Command(program.into(), args.into_iter().map(Into::into).collect());
        PluginSpec { location, ..PluginSpec::new(Kind::Provisioner, name) }
    }

    /// Fails if the name is not a plain one. It becomes part of a file name, so it must not lead to another directory.
    pub(super) fn validated(self) -> Result<PluginSpec> {
        let is_plain = |part: &str| {
            !part.is_empty() && part.chars().all(|char| char.is_ascii_alphanumeric() || "-_.".contains(char))
        };
        // A Terraform provider's name may be a whole address: HOST/NAMESPACE/NAME.
        let max_parts = if self.kind == Kind::TerraformProvider { 3 } else { 1 };
        let name = match self.name.split_once('/') {
            Some((host, rest)) if rest.contains('/') => format!("{}/{rest}", without_port(host)),
            _ => self.name.clone(),
        };
        if name.splitn(max_parts, '/').all(is_plain) || matches!(self.location, Location::Path(_)) {
            return Ok(self);
        }
        Err(Error::Invalid(format!(
            "{:?} is not a plugin name, which has only letters, digits, '-', '_' and '.'",
            self.name
        )))
    }
}

fn without_port(host: &str) -> &str {
    match host.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    }
}

impl LocalPlugin {
    /// Whether this is the plugin that `spec` asks for. Versions count only if both have one.
    pub(super) fn satisfies(&self, spec: &PluginSpec) -> bool {
        let versions_agree = match (&self.version, &spec.version) {
            (Some(listed), Some(wanted)) => listed == wanted,
            _ => true,
        };
        self.kind == spec.kind && self.name == spec.name && versions_agree
    }
}
