//! Which plugin is wanted.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use semver::Version;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::value::token;

/// What a plugin is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// A provider of resources and functions: a Pulumi plugin, or Rust code.
    Provider,
    /// A language runtime.
    Language,
    /// A policy analyzer.
    Analyzer,
    /// A provisioner, on Terraform's protocol.
    Provisioner,
    /// A provider on Terraform's protocols. It is used as any other provider is.
    #[serde(rename = "terraform-provider")]
    TerraformProvider,
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Kind] =
        &[Kind::Provider, Kind::Language, Kind::Analyzer, Kind::Provisioner, Kind::TerraformProvider];

    /// Whether it is a provider, of either ecosystem.
    pub fn is_provider(self) -> bool {
        matches!(self, Kind::Provider | Kind::TerraformProvider)
    }

    pub(crate) fn is_terraforms(self) -> bool {
        matches!(self, Kind::Provisioner | Kind::TerraformProvider)
    }

    /// What the name of such a plugin's executable starts with.
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Kind::Provider => "pulumi-resource-",
            Kind::Language => "pulumi-language-",
            Kind::Analyzer => "pulumi-analyzer-",
            Kind::Provisioner => "terraform-provisioner-",
            Kind::TerraformProvider => "terraform-provider-",
        }
    }

    /// What Pulumi's messages call it.
    pub(crate) fn in_pulumi(self) -> &'static str {
        self.prefix().trim_start_matches("pulumi-").trim_end_matches('-')
    }

    pub(crate) fn from_pulumi(name: &str) -> Option<Kind> {
        Kind::ALL.iter().copied().find(|kind| kind.in_pulumi() == name)
    }

    /// What an executable's file name says. Terraform's may end in a version, as in `_v1.2.3_x5`.
    pub(crate) fn split(file_name: &str) -> Option<(Kind, &str, Option<Version>)> {
        let (kind, rest) = Kind::ALL.iter().find_map(|kind| Some((*kind, file_name.strip_prefix(kind.prefix())?)))?;
        let suffix = rest.rsplit_once("_v").filter(|_| kind.is_terraforms());
        let versioned =
            suffix.and_then(|(name, version)| Some((kind, name, Some(version.split('_').next()?.parse().ok()?))));
        versioned.or(Some((kind, rest, None)))
    }
}

/// A plugin to load.
///
/// Text parses as a provider. `NAME` is Pulumi's, and `tf:NAME` or `tf:NAMESPACE/NAME` Terraform's, each with
/// perhaps `@VERSION`. Other text with a `/` is the path of an executable, or of the folder that holds one.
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
    /// Variables that it gets beside the host's. A record stores them as they are, so put no secret here.
    pub env: BTreeMap<String, String>,
    /// Variables that it gets under another name: by the name in the host's environment, the name that it sees. Only
    /// the names are stored, so this is the way to hand it a credential. It is Pulumi's `envVarMappings`.
    pub env_mappings: BTreeMap<String, String>,
    /// The version to pick, if `version` names none and this one is installed.
    pub(crate) preferred_version: Option<Version>,
    /// The plugins that its project lists, which come before the search.
    pub(crate) local: Vec<LocalPlugin>,
    /// Keeps apart shared plugins that are set up differently.
    pub(crate) setup: Option<String>,
}

/// A plugin that a project has in a folder of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct LocalPlugin {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    pub(crate) version: Option<Version>,
    pub(crate) folder: PathBuf,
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
    /// Started by this program with these arguments. For provisioners only.
    Command(PathBuf, Vec<String>),
}

impl PluginSpec {
    /// Any version of a plugin, wherever it is found.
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
            local: Vec::new(),
            setup: None,
        }
    }

    /// This plugin, in the working folder and with the variables of another, except where it has its own. An executable
    /// whose name does not tell its kind is taken to be of the other's.
    #[must_use]
    pub fn in_place_of(&self, other: &PluginSpec) -> PluginSpec {
        let mut spec = self.clone();
        if spec.working_dir.is_none() {
            spec.working_dir.clone_from(&other.working_dir);
        }
        spec.env = other.env.clone().into_iter().chain(spec.env).collect();
        spec.env_mappings = other.env_mappings.clone().into_iter().chain(spec.env_mappings).collect();
        if spec.kind == Kind::Provider && spec.has_unusual_file_name() {
            spec.kind = other.kind;
        }
        spec
    }

    /// Whether it is given by a path whose file name does not say what kind of plugin it is.
    pub(crate) fn has_unusual_file_name(&self) -> bool {
        let Location::Path(path) = &self.location else { return false };
        Kind::split(&path.file_name().unwrap_or_default().to_string_lossy()).is_none()
    }

    /// Another plugin, which is looked for and run where this one is.
    pub(crate) fn neighbour(&self, kind: Kind, name: &str) -> Result<PluginSpec> {
        let (plugin_dirs, working_dir) = (self.plugin_dirs.clone(), self.working_dir.clone());
        PluginSpec { plugin_dirs, working_dir, local: self.local.clone(), ..PluginSpec::new(kind, name) }.checked()
    }

    /// A provider that is already running, say under a debugger. The host never ends its process.
    pub fn attached(name: impl Into<String>, port: u16) -> PluginSpec {
        PluginSpec { location: Location::Port(port), ..PluginSpec::new(Kind::Provider, name) }
    }

    /// The provider of a type or function: `aws` for `aws:s3:Bucket`, and `tf:time` for `time_sleep` or
    /// `provider::time::rfc3339_parse`.
    pub fn for_token(token: &str) -> Result<PluginSpec> {
        let spec = match token::terraform_provider(token) {
            Some(name) => PluginSpec::new(Kind::TerraformProvider, name),
            None => PluginSpec::new(Kind::Provider, token::package(token)),
        };
        spec.checked().ok().filter(|spec| !spec.name.contains('/')).ok_or_else(|| {
            Error::Invalid(format!(
                "{token:?} names no provider; a token looks like PACKAGE:MODULE:NAME or PROVIDER_NAME"
            ))
        })
    }

    /// The plugin in an executable or folder. Its kind and name come from the file's, where that has them,
    /// and otherwise it is of this kind.
    pub fn at(kind: Kind, path: impl Into<PathBuf>) -> PluginSpec {
        let path = path.into();
        let file_name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
        let (kind, name, _) = Kind::split(&file_name).unwrap_or((kind, &file_name, None));
        PluginSpec { location: Location::Path(path.clone()), ..PluginSpec::new(kind, name) }
    }

    /// The provisioner that a command line starts, such as `terraform internal-plugin provisioner file`.
    /// A program with no `/` is looked for on `PATH`.
    pub fn command(
        name: impl Into<String>,
        program: impl Into<PathBuf>,
        args: impl IntoIterator<Item: Into<String>>,
    ) -> PluginSpec {
        let location = Location::Command(program.into(), args.into_iter().map(Into::into).collect());
        PluginSpec { location, ..PluginSpec::new(Kind::Provisioner, name) }
    }

    fn parse(kind: Kind, text: &str) -> Result<PluginSpec> {
        let (kind, text, is_path) = match text.strip_prefix("tf:").filter(|_| kind.is_provider()) {
            Some(address) => (Kind::TerraformProvider, address, false),
            None => (kind, text, text.contains('/') || matches!(text, "." | "..")),
        };
        if is_path {
            return Ok(PluginSpec::at(kind, text));
        }
        let (name, version) = text.split_once('@').map_or((text, None), |(name, version)| (name, Some(version)));
        let parsed =
            |text| parse_version(text).ok_or_else(|| Error::Invalid(format!("{text:?} is no version like 1.2.3")));
        PluginSpec { version: version.map(parsed).transpose()?, ..PluginSpec::new(kind, name) }.checked()
    }

    /// A name becomes part of a file name, so it must not lead anywhere else.
    fn checked(self) -> Result<PluginSpec> {
        let is_plain = |part: &str| {
            !part.is_empty() && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
        };
        let mut parts = self.name.splitn(if self.kind == Kind::TerraformProvider { 3 } else { 1 }, '/');
        if parts.all(is_plain) || matches!(self.location, Location::Path(_)) {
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
        PluginSpec::parse(Kind::Provider, text)
    }
}

/// Shows what [`FromStr`] reads.
impl fmt::Display for PluginSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = if self.kind == Kind::TerraformProvider { "tf:" } else { "" };
        match (&self.location, &self.version) {
            (Location::Path(path), _) => path.display().fmt(f),
            (_, Some(version)) => write!(f, "{prefix}{}@{version}", self.name),
            (_, None) => write!(f, "{prefix}{}", self.name),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").replace("Terraform", "Terraform-").to_lowercase())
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
    /// The spec, or why this is none. `kind` is what it is if it does not say.
    fn to_spec(&self, kind: Kind) -> Result<PluginSpec>;
}

impl ToSpec for PluginSpec {
    fn to_spec(&self, _: Kind) -> Result<PluginSpec> {
        self.clone().checked()
    }
}

impl ToSpec for str {
    fn to_spec(&self, kind: Kind) -> Result<PluginSpec> {
        PluginSpec::parse(kind, self)
    }
}

impl ToSpec for String {
    fn to_spec(&self, kind: Kind) -> Result<PluginSpec> {
        PluginSpec::parse(kind, self)
    }
}

impl ToSpec for Path {
    fn to_spec(&self, kind: Kind) -> Result<PluginSpec> {
        Ok(PluginSpec::at(kind, self))
    }
}

impl ToSpec for PathBuf {
    fn to_spec(&self, kind: Kind) -> Result<PluginSpec> {
        Ok(PluginSpec::at(kind, self))
    }
}

impl<T: ToSpec + ?Sized> ToSpec for &T {
    fn to_spec(&self, kind: Kind) -> Result<PluginSpec> {
        T::to_spec(self, kind)
    }
}
