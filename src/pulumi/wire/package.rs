//! Which plugin provides a package, as programs and language runtimes describe it.

use semver::Version;

use crate::discovery::{Kind, PluginSpec};
use crate::error::Result;
use crate::provider::Parameters;
use crate::pulumi::project::Project;

/// The plugin behind a package.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PackageSource {
    pub(crate) plugin: String,
    pub(crate) version: Option<Version>,
    pub(crate) parameters: Option<Parameters>,
}

impl PackageSource {
    pub(crate) fn package(&self) -> &str {
        if let Some(Parameters::Value(package, _)) = &self.parameters { &package.name } else { &self.plugin }
    }

    pub(crate) fn package_version(&self) -> Option<&Version> {
        if let Some(Parameters::Value(package, _)) = &self.parameters {
            Some(&package.version)
        } else {
            self.version.as_ref()
        }
    }

    pub(crate) fn spec(&self, kind: Kind, project: &Project) -> Result<PluginSpec> {
        project.plugin(PluginSpec { version: self.version.clone(), ..PluginSpec::new(kind, &self.plugin) })
    }
}
