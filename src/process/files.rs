//! File system helpers for finding a program.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Whether the path leads to a regular file that has any execute bit set.
pub(crate) fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

/// Returns the paths in a directory, sorted. A directory that cannot be read counts as empty.
pub(crate) fn sorted_paths_in(directory: &Path) -> Vec<PathBuf> {
    let Ok(listing) = fs::read_dir(directory) else { return Vec::new() };
    let mut paths: Vec<_> = listing.filter_map(Result::ok).map(|entry| entry.path()).collect();
    // They differ only in their last component, so comparing bytes gives the same order as comparing paths, faster.
    paths.sort_unstable_by(|first, second| first.as_os_str().cmp(second.as_os_str()));
    paths
}
