//! Which plugin provides a package, as programs and language runtimes describe it.

use std::collections::HashMap;

use semver::Version;

use crate::discovery::{Kind, PluginSpec};
use crate::error::Result;
use crate::provider::Parameters;
use crate::pulumi::project::Project;

/// The plugin that provides a package.
///
/// Usually the two have the same name and version. They differ for a parameterized package, such as a Terraform
/// provider that runs inside the `terraform-provider` plugin.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PackageSource {
    pub(crate) plugin: String,
    /// The plugin's version.
    pub(crate) version: Option<Version>,
    pub(crate) parameters: Option<Parameters>,
}

/// A plugin that a language runtime says a program needs.
#[cfg_attr(not(feature = "install"), allow(dead_code, reason = "only an install reads where to download it"))]
pub(crate) struct RequiredPlugin {
    pub(crate) kind: Kind,
    pub(crate) source: PackageSource,
    /// Where to download it, if not from Pulumi's own servers.
    pub(crate) server: Option<String>,
    /// The SHA-256 of its archive, by `OS-ARCH`.
    pub(crate) checksums: HashMap<String, Vec<u8>>,
}

impl PackageSource {
    /// Returns the package's name.
    pub(crate) fn package(&self) -> &str {
        match &self.parameters {
            Some(Parameters::Value(package, _)) => &package.name,
            _ => &self.plugin,
        }
    }

    pub(crate) fn package_version(&self) -> Option<&Version> {
        match &self.parameters {
            Some(Parameters::Value(package, _)) => Some(&package.version),
            _ => self.version.as_ref(),
        }
    }

    /// Returns the spec with which `project` would start the plugin.
    pub(crate) fn spec(&self, kind: Kind, project: &Project) -> Result<PluginSpec> {
        project.plugin(PluginSpec { version: self.version.clone(), ..PluginSpec::new(kind, &self.plugin) })
    }
}
