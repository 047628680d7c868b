//! The kinds of plugin, and the names that their executables have.

use std::fmt;

use heck::ToKebabCase;
use semver::Version;
use serde::{Deserialize, Serialize};

/// The kind of a plugin, which decides the protocol that it speaks.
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
    /// A provisioner that speaks Terraform's protocol.
    Provisioner,
    /// A provider that speaks Terraform's protocol 5 or 6. It is used like any other provider.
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

    /// Whether it speaks one of Terraform's protocols.
    pub(crate) fn is_terraform(self) -> bool {
        matches!(self, Kind::Provisioner | Kind::TerraformProvider)
    }

    /// Returns the start of the name of such a plugin's executable.
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Kind::Provider => "pulumi-resource-",
            Kind::Language => "pulumi-language-",
            Kind::Analyzer => "pulumi-analyzer-",
            Kind::Provisioner => "terraform-provisioner-",
            Kind::TerraformProvider => "terraform-provider-",
        }
    }

    /// Returns the name of a plugin's executable, such as `pulumi-resource-aws` for the provider `aws`.
    pub(super) fn executable_name(self, name: &str) -> String {
        format!("{}{name}", self.prefix())
    }

    /// Returns the kind's name in Pulumi's protocol, such as `resource` for a provider.
    pub(crate) fn pulumi_name(self) -> &'static str {
        self.prefix().trim_start_matches("pulumi-").trim_end_matches('-')
    }

    /// The inverse of [`pulumi_name`](Self::pulumi_name).
    pub(crate) fn from_pulumi_name(name: &str) -> Option<Kind> {
        Kind::ALL.iter().copied().find(|kind| kind.pulumi_name() == name)
    }

    /// Parses an executable's file name into the plugin's kind, name and version. Only Terraform's names have a
    /// version, as in `terraform-provider-tls_v1.2.3_x5`.
    pub(super) fn parse_file_name(file_name: &str) -> Option<(Kind, &str, Option<Version>)> {
        let kind = *Kind::ALL.iter().find(|kind| file_name.starts_with(kind.prefix()))?;
        let rest = file_name.strip_prefix(kind.prefix())?;
        if kind.is_terraform()
            && let Some((name, suffix)) = rest.rsplit_once("_v")
            && let Ok(version) = suffix.split('_').next().unwrap_or(suffix).parse()
        {
            return Some((kind, name, Some(version)));
        }
        Some((kind, rest, None))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_kebab_case())
    }
}
