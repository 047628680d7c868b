//! Which plugin is wanted, where it was found, and what it turned out to be.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use semver::Version;

use crate::error::{Error, Result};

/// What a plugin is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A provider of resources and functions.
    Provider,
    /// A language runtime.
    Language,
    /// A policy analyzer.
    Analyzer,
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Kind] = &[Kind::Provider, Kind::Language, Kind::Analyzer];

    /// The kind's word in the name of an executable, as in `pulumi-resource-aws`.
    pub(crate) fn word(self) -> &'static str {
        match self {
            Kind::Provider => "resource",
            Kind::Language => "language",
            Kind::Analyzer => "analyzer",
        }
    }

    /// Takes the kind off the front of `resource-aws`.
    pub(crate) fn split(text: &str) -> Option<(Kind, &str)> {
        let (word, rest) = text.split_once('-')?;
        Some((*Kind::ALL.iter().find(|kind| kind.word() == word)?, rest))
    }

    /// The kind and name that an executable's file name gives.
    pub(crate) fn of_executable(path: &Path) -> Option<(Kind, &str)> {
        Kind::split(path.file_name()?.to_str()?.strip_prefix("pulumi-")?)
    }
}

/// A plugin to load.
///
/// Text parses as a provider: `NAME`, `NAME@VERSION`, or, if it has a `/`, the path of an executable or
/// of the folder that holds one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PluginSpec {
    /// What it is for.
    pub kind: Kind,
    /// Its name, such as `aws`.
    pub name: String,
    /// The version. A versioned folder has to match it exactly; a plugin from elsewhere that is older
    /// draws a warning.
    pub version: Option<Version>,
    /// Where it is.
    pub location: Location,
    /// Folders to search after the host's own and before `PATH`.
    pub plugin_dirs: Vec<PathBuf>,
    /// Where it runs, if not where the host's other plugins do.
    pub working_dir: Option<PathBuf>,
}

/// Where a [`PluginSpec`] says that its plugin is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Location {
    /// Wherever discovery finds it.
    Search,
    /// In this executable or folder.
    Path(PathBuf),
    /// Already running, on this port of 127.0.0.1.
    Port(u16),
}

impl PluginSpec {
    /// Any version of a plugin, wherever it is found.
    pub fn new(kind: Kind, name: impl Into<String>) -> PluginSpec {
        let (name, location) = (name.into(), Location::Search);
        PluginSpec { kind, name, version: None, location, plugin_dirs: Vec::new(), working_dir: None }
    }

    /// A provider that is already running, say under a debugger. The host never ends its process.
    pub fn attached(name: impl Into<String>, port: u16) -> PluginSpec {
        PluginSpec { location: Location::Port(port), ..PluginSpec::new(Kind::Provider, name) }
    }

    /// The provider of a type or function: `aws` for `aws:s3:Bucket`.
    pub fn for_token(token: &str) -> Result<PluginSpec> {
        match token.split_once(':') {
            Some((package, _)) => PluginSpec::new(Kind::Provider, package).checked(),
            None => Err(Error::Invalid(format!("{token:?} names no provider; a token looks like PACKAGE:MODULE:NAME"))),
        }
    }

    /// The plugin in an executable or folder. Its kind and name come from the file's, where that has them.
    pub fn at(path: impl Into<PathBuf>) -> PluginSpec {
        let path = path.into();
        let file_name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
        let (kind, name) = Kind::of_executable(&path).unwrap_or((Kind::Provider, &file_name));
        PluginSpec { location: Location::Path(path.clone()), ..PluginSpec::new(kind, name) }
    }

    /// A name becomes part of a file name, so it must not lead anywhere else.
    fn checked(self) -> Result<PluginSpec> {
        let plain = self.name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
        if (plain && !self.name.is_empty()) || matches!(self.location, Location::Path(_)) {
            return Ok(self);
        }
        Err(Error::Invalid(format!(
            "{:?} is no plugin name, which has only letters, digits, '-', '_' and '.'",
            self.name
        )))
    }
}

impl FromStr for PluginSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<PluginSpec> {
        if text.contains('/') || matches!(text, "." | "..") {
            return Ok(PluginSpec::at(text));
        }
        let Some((name, version)) = text.split_once('@') else {
            return PluginSpec::new(Kind::Provider, text).checked();
        };
        let version =
            parse_version(version).ok_or_else(|| Error::Invalid(format!("{version:?} is no version like 1.2.3")))?;
        PluginSpec { version: Some(version), ..PluginSpec::new(Kind::Provider, name) }.checked()
    }
}

/// Shows what [`FromStr`] reads.
impl fmt::Display for PluginSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.location, &self.version) {
            (Location::Path(path), _) => path.display().fmt(f),
            (_, Some(version)) => write!(f, "{}@{version}", self.name),
            (_, None) => f.write_str(&self.name),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Kind::Provider { "provider" } else { self.word() })
    }
}

/// Reads versions as plugins write them, `v1.2` included.
pub(crate) fn parse_version(text: &str) -> Option<Version> {
    let text = text.trim().trim_start_matches('v');
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let missing = 2usize.saturating_sub(numbers.matches('.').count());
    format!("{numbers}{}{suffix}", ".0".repeat(missing)).parse().ok()
}

/// Anything that names a plugin: text, a path or a [`PluginSpec`].
pub trait ToSpec {
    /// The spec, or why this is none.
    fn to_spec(&self) -> Result<PluginSpec>;
}

impl ToSpec for PluginSpec {
    fn to_spec(&self) -> Result<PluginSpec> {
        self.clone().checked()
    }
}

impl ToSpec for str {
    fn to_spec(&self) -> Result<PluginSpec> {
        self.parse()
    }
}

impl ToSpec for String {
    fn to_spec(&self) -> Result<PluginSpec> {
        self.parse()
    }
}

impl ToSpec for Path {
    fn to_spec(&self) -> Result<PluginSpec> {
        Ok(PluginSpec::at(self))
    }
}

impl ToSpec for PathBuf {
    fn to_spec(&self) -> Result<PluginSpec> {
        Ok(PluginSpec::at(self))
    }
}

impl<T: ToSpec + ?Sized> ToSpec for &T {
    fn to_spec(&self) -> Result<PluginSpec> {
        T::to_spec(self)
    }
}

/// A plugin that discovery found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found {
    /// What it is for.
    pub kind: Kind,
    /// Its name.
    pub name: String,
    /// Its version, if that is known without starting it.
    pub version: Option<Version>,
    /// Its executable, if the host would start one.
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
    /// The embedder registered it, to run in this process.
    Registered,
    /// It is in this plugin folder.
    PluginDir(PathBuf),
    /// It is on `PATH`.
    SearchPath,
    /// It is beside the host's own executable.
    BesideHost,
    /// It is in Pulumi's plugin cache.
    Cache,
    /// It is part of provhost.
    BuiltIn,
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Via::Given => f.write_str("given by its path"),
            Via::Attached(port) => write!(f, "already running on port {port}"),
            Via::Registered => f.write_str("registered in this process"),
            Via::PluginDir(folder) => write!(f, "in the plugin folder {}", folder.display()),
            Via::SearchPath => f.write_str("on PATH"),
            Via::BesideHost => f.write_str("beside this executable"),
            Via::Cache => f.write_str("in Pulumi's plugin cache"),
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
    /// Its executable, if the host started one.
    pub path: Option<PathBuf>,
    /// How it was found.
    pub via: Via,
    /// Its process, if the host started one.
    pub pid: Option<u32>,
}
