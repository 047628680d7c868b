//! Turns strings, paths and type tokens into specs, and a spec back into a string.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use semver::Version;

use super::{Kind, Location, PluginSpec};
use crate::error::{Error, Result};
use crate::value::token;

impl PluginSpec {
    /// Returns the spec of the provider that a resource type or function belongs to.
    ///
    /// That is `aws` for `aws:s3:Bucket`, and `tf:time` for `time_sleep` or `provider::time::rfc3339_parse`.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if the token does not start with a valid plugin name.
    pub fn for_token(token: &str) -> Result<PluginSpec> {
        let spec = match token::terraform_provider(token) {
            Some(name) => PluginSpec::new(Kind::TerraformProvider, name),
            None => PluginSpec::new(Kind::Provider, token::package(token)),
        };
        match spec.validated() {
            Ok(spec) if !spec.name.contains('/') => Ok(spec),
            _ => Err(Error::Invalid(format!(
                "{token:?} names no provider; a token looks like PACKAGE:MODULE:NAME or PROVIDER_NAME"
            ))),
        }
    }

    /// Parses a spec. It is of the given `kind`, unless the text says otherwise.
    fn parse(kind: Kind, text: &str) -> Result<PluginSpec> {
        if kind.is_provider()
            && let Some(address) = text.strip_prefix("tf:")
        {
            return PluginSpec::parse_name(Kind::TerraformProvider, address);
        }
        if text.contains('/') || matches!(text, "." | "..") {
            return Ok(PluginSpec::at(kind, text));
        }
        PluginSpec::parse_name(kind, text)
    }

    /// Parses `NAME` or `NAME@VERSION`.
    fn parse_name(kind: Kind, text: &str) -> Result<PluginSpec> {
        let Some((name, version_text)) = text.split_once('@') else {
            return PluginSpec::new(kind, text).validated();
        };
        let Some(version) = parse_version(version_text) else {
            return Err(Error::Invalid(format!("{version_text:?} is not a version like 1.2.3")));
        };
        PluginSpec { version: Some(version), ..PluginSpec::new(kind, name) }.validated()
    }
}

impl FromStr for PluginSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<PluginSpec> {
        PluginSpec::parse(Kind::Provider, text)
    }
}

/// Writes the form that [`FromStr`] parses.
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

/// Parses a version as leniently as plugins write them. For example, `v1.2` is 1.2.0.
pub(crate) fn parse_version(text: &str) -> Option<Version> {
    let text = text.trim().trim_start_matches('v');
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let missing_parts = 2usize.saturating_sub(numbers.matches('.').count());
    format!("{numbers}{}{suffix}", ".0".repeat(missing_parts)).parse().ok()
}

/// Anything that names a plugin: a string, a path or a [`PluginSpec`].
pub trait ToSpec {
    /// Converts this into a spec. The plugin is of the given `kind`, unless this value says otherwise.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if the plugin's name or version is malformed.
    fn to_spec(&self, kind: Kind) -> Result<PluginSpec>;
}

impl ToSpec for PluginSpec {
    fn to_spec(&self, _: Kind) -> Result<PluginSpec> {
        self.clone().validated()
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
