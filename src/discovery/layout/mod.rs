//! Which plugins one directory holds, going by the names of its files and subdirectories.
//!
//! Both ecosystems allow a plain executable, such as `pulumi-resource-aws`, directly in a directory. Each also has a
//! layout of its own, with a subdirectory for each version: see [`pulumi`] and [`terraform`].

mod manifest;
pub(super) mod pulumi;
pub(super) mod terraform;

use std::path::Path;

pub(super) use manifest::manifest_in;
pub(crate) use manifest::{SETTINGS_EXTENSIONS, find_settings_file, is_manifest, is_policy_manifest};

use super::{Found, Kind, Via};
use crate::process::{is_executable, sorted_paths_in};

/// Lists the plugins whose executables are directly in a directory.
pub(super) fn executables_in(directory: &Path, via: &Via) -> Vec<Found> {
    let mut plugins = Vec::new();
    for path in sorted_paths_in(directory) {
        let Some((kind, name, version)) = Kind::parse_file_name(file_name(&path)) else { continue };
        // `pulumi-language-python-exec` and its like are helpers of a language runtime, not plugins.
        let is_helper = kind == Kind::Language && name.ends_with("-exec");
        if !is_helper && is_executable(&path) {
            plugins.push(Found::on_disk(kind, name, version, path.clone(), via));
        }
    }
    plugins
}

/// Returns the last component of a path. It is empty if it is not UTF-8, and so matches no plugin's name.
pub(super) fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
