//! The layout in which Pulumi keeps plugins: `KIND-NAME-vVERSION/pulumi-KIND-NAME`.

use std::path::{Path, PathBuf};

use semver::Version;

use super::{file_name, manifest_in};
use crate::discovery::{Found, Kind, Via};
use crate::process::{is_executable, sorted_paths_in};

/// Lists the plugins in a directory with this layout. Only a plugin directory and Pulumi's cache may have it.
pub(crate) fn versioned_plugins_in(directory: &Path, via: &Via) -> Vec<Found> {
    if !matches!(via, Via::PluginDir(_) | Via::Cache) {
        return Vec::new();
    }
    let mut plugins = Vec::new();
    for subdirectory in sorted_paths_in(directory) {
        let directory_name = file_name(&subdirectory);
        let Some((kind, name, version)) = parse_directory_name(directory_name) else { continue };
        let Some(path) = entry_point(&subdirectory, kind, name) else { continue };
        let is_half_installed = directory.join(format!("{directory_name}.partial")).exists();
        if !is_half_installed {
            plugins.push(Found::on_disk(kind, name, Some(version), path, via));
        }
    }
    plugins
}

/// Returns what to start in a plugin's own directory: its executable, or else the manifest of its source code.
pub(crate) fn entry_point(directory: &Path, kind: Kind, name: &str) -> Option<PathBuf> {
    let executable = directory.join(kind.executable_name(name));
    if is_executable(&executable) { Some(executable) } else { manifest_in(directory, kind) }
}

/// Whether Pulumi ships this plugin beside its own executable.
pub(crate) fn is_bundled(kind: Kind, name: &str) -> bool {
    match kind {
        Kind::Provider => matches!(name, "pulumi-nodejs" | "pulumi-python"),
        Kind::Language => matches!(name, "nodejs" | "python" | "go" | "dotnet" | "yaml" | "java"),
        Kind::Analyzer => matches!(name, "policy" | "policy-python"),
        Kind::Provisioner | Kind::TerraformProvider => false,
    }
}

/// Parses a name such as `resource-aws-v6.0.0`. Returns `None` for a temporary one, which ends in `.tmp` and digits.
fn parse_directory_name(directory_name: &str) -> Option<(Kind, &str, Version)> {
    let is_temporary = directory_name.rsplit_once(".tmp").is_some_and(|(_, digits)| digits.parse::<u64>().is_ok());
    if is_temporary {
        return None;
    }
    for kind in Kind::ALL {
        let Some(prefix) = kind.prefix().strip_prefix("pulumi-") else { continue };
        let Some(rest) = directory_name.strip_prefix(prefix) else { continue };
        // Both the name and the version may contain `-v`.
        for (index, separator) in rest.rmatch_indices("-v") {
            if let Ok(version) = rest[index + separator.len()..].parse() {
                return Some((*kind, &rest[..index], version));
            }
        }
    }
    None
}
