//! Manifests, which make a directory of source code a Pulumi plugin: `PulumiPlugin.yaml` and `PulumiPolicy.yaml`.

use std::path::{Path, PathBuf};

use crate::discovery::Kind;

const PLUGIN: &str = "PulumiPlugin";
const POLICY: &str = "PulumiPolicy";

/// The extensions that Pulumi's settings files may have, in the order that they are tried.
pub(crate) const SETTINGS_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Finds the settings file that has this name and any of the [`SETTINGS_EXTENSIONS`].
pub(crate) fn find_settings_file(directory: &Path, stem: &str) -> Option<PathBuf> {
    SETTINGS_EXTENSIONS.iter().map(|extension| directory.join(format!("{stem}.{extension}"))).find(|path| path.exists())
}

/// Finds the file that makes a directory a plugin of this kind.
pub(in crate::discovery) fn manifest_in(directory: &Path, kind: Kind) -> Option<PathBuf> {
    match kind {
        Kind::Provider => find_settings_file(directory, PLUGIN),
        Kind::Analyzer => find_settings_file(directory, POLICY).or_else(|| find_settings_file(directory, PLUGIN)),
        Kind::Language | Kind::Provisioner | Kind::TerraformProvider => None,
    }
}

/// Whether a plugin's path is that of a manifest, rather than of an executable.
pub(crate) fn is_manifest(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem == PLUGIN || stem == POLICY)
}

/// Whether the path is that of the manifest of a policy pack.
pub(crate) fn is_policy_manifest(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem == POLICY)
}
