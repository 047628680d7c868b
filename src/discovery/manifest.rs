//! The files that make a folder of source code a Pulumi plugin: `PulumiPlugin.yaml` and `PulumiPolicy.yaml`.

use std::path::{Path, PathBuf};

use super::Kind;

const PLUGIN: &str = "PulumiPlugin";
const POLICY: &str = "PulumiPolicy";

/// The extensions that Pulumi's settings files may have, in the order that they are tried.
pub(crate) const SETTINGS_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Finds the settings file that has this name and any of those extensions.
pub(crate) fn find_settings_file(folder: &Path, stem: &str) -> Option<PathBuf> {
    SETTINGS_EXTENSIONS.iter().map(|extension| folder.join(format!("{stem}.{extension}"))).find(|path| path.exists())
}

/// Finds the file that makes a folder a plugin of this kind.
pub(super) fn manifest_in(folder: &Path, kind: Kind) -> Option<PathBuf> {
    match kind {
        Kind::Provider => find_settings_file(folder, PLUGIN),
        Kind::Analyzer => find_settings_file(folder, POLICY).or_else(|| find_settings_file(folder, PLUGIN)),
        Kind::Language | Kind::Provisioner | Kind::TerraformProvider => None,
    }
}

/// Whether a plugin's path is that of a manifest, rather than of an executable.
pub(crate) fn is_manifest(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem == PLUGIN || stem == POLICY)
}

/// Whether it is the manifest of a policy pack.
pub(crate) fn is_policy_manifest(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem == POLICY)
}
