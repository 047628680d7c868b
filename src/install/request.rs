//! What to install, how far that has come, and what was installed.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use semver::Version;

use crate::discovery::lock::VersionConstraints;
use crate::discovery::{Kind, Location, PluginSpec, ToSpec, parse_version};
use crate::error::{Error, Result};

/// Says which plugin to install, and from where.
///
/// It parses from `NAME[@VERSION]` for a Pulumi provider, and from `tf:[[HOST/]NAMESPACE/]NAME[@CONSTRAINTS]` for a
/// Terraform provider.
///
/// ```
/// use provhost::install::Request;
///
/// let request: Request = "tf:hashicorp/random@~> 3.6".parse()?;
/// assert_eq!(request.to_string(), "tf:hashicorp/random@~> 3.6");
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone)]
pub struct Request {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) wanted: Wanted,
    pub(super) server: Option<String>,
    pub(super) checksum: Option<String>,
}

/// The versions that a request accepts.
#[derive(Clone)]
pub(super) enum Wanted {
    Any,
    /// For a Pulumi plugin.
    Exactly(Version),
    /// For a Terraform provider.
    Within(VersionConstraints),
}

impl Request {
    /// Returns the request for the plugin that a spec names.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] for a provisioner, which no registry has, and for a plugin that is given by its path
    /// or port.
    pub fn for_spec(spec: &PluginSpec) -> Result<Request> {
        let spec = spec.to_spec(spec.kind)?;
        if spec.location != Location::Search || spec.kind == Kind::Provisioner {
            return Err(Error::Invalid(format!("{spec} cannot be installed; name a plugin as NAME or tf:NAME")));
        }
        let wanted = match spec.version {
            None => Wanted::Any,
            Some(version) if spec.kind == Kind::TerraformProvider => {
                Wanted::Within(VersionConstraints::exactly(version))
            }
            Some(version) => Wanted::Exactly(version),
        };
        Ok(Request { kind: spec.kind, name: spec.name, wanted, server: None, checksum: None })
    }

    /// Downloads from this server, and from no other source.
    ///
    /// For a Terraform provider it is the `https://` URL of a network mirror. For a Pulumi plugin it is an `https://`,
    /// `http://`, `github://` or `gitlab://` URL.
    #[must_use]
    pub fn server(self, url: impl Into<String>) -> Request {
        Request { server: Some(url.into()), ..self }
    }

    /// Requires the archive to have this SHA-256, in hex. It is for Pulumi's plugins: a Terraform provider's hashes are
    /// in the lock file.
    #[must_use]
    pub fn checksum(self, sha256: impl Into<String>) -> Request {
        Request { checksum: Some(sha256.into()), ..self }
    }
}

impl FromStr for Request {
    type Err = Error;

    fn from_str(text: &str) -> Result<Request> {
        let Some((name, version)) = text.split_once('@') else { return Request::for_spec(&text.parse()?) };
        let request = Request::for_spec(&name.parse()?)?;
        if request.kind == Kind::TerraformProvider {
            return Ok(Request { wanted: Wanted::Within(version.parse()?), ..request });
        }
        match parse_version(version) {
            Some(version) => Ok(Request { wanted: Wanted::Exactly(version), ..request }),
            None => Err(Error::Invalid(format!(
                "{version:?} is not a version like 1.2.3; only a Terraform provider takes constraints"
            ))),
        }
    }
}

/// Writes the form that [`FromStr`] parses.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", PluginSpec::new(self.kind, &self.name))?;
        match &self.wanted {
            Wanted::Any => Ok(()),
            Wanted::Exactly(version) => write!(f, "@{version}"),
            Wanted::Within(constraints) => write!(f, "@{constraints}"),
        }
    }
}

/// Leaves out the server, whose URL may hold a password.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Request({self})")
    }
}

/// How much of an archive has been downloaded. After a failed attempt it starts again from zero.
#[derive(Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// What is being installed.
    pub request: &'a Request,
    /// The bytes that have arrived.
    pub received: u64,
    /// The archive's size, if the server has said it.
    pub total: Option<u64>,
}

/// A plugin that is now on disk.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Installed {
    /// Its kind.
    pub kind: Kind,
    /// Its name. That of a Terraform provider is its whole address.
    pub name: String,
    /// Its version. A provider from `dev_overrides` has none.
    pub version: Option<Version>,
    /// Its executable.
    pub path: PathBuf,
}
