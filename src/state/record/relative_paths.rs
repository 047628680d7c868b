//! Converts the paths in a stored file to and from paths relative to that file's directory, so that they stay right
//! when the directory is moved or copied.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

/// How the paths in a stored document are written and read.
#[derive(Clone)]
pub(super) struct PathBase {
    /// The directory that relative paths start at. If there is none, paths are stored as they are.
    directory: Option<PathBuf>,
    /// The real path of each working directory that has been looked up, or `None` if links are not to be followed.
    /// Clones share it, so that the records of a store do not each ask the file system.
    real_paths: Option<Arc<Mutex<HashMap<PathBuf, PathBuf>>>>,
}

impl PathBase {
    /// Stores paths relative to a directory, whose path must contain no symbolic links.
    pub(super) fn at(directory: &Path) -> PathBase {
        PathBase { directory: Some(directory.into()), ..PathBase::absolute() }
    }

    /// Stores absolute paths.
    pub(super) fn absolute() -> PathBase {
        PathBase { directory: None, real_paths: Some(Arc::default()) }
    }

    /// Stores paths exactly as they are in memory, even if they are relative or go through links.
    pub(super) fn verbatim() -> PathBase {
        PathBase { directory: None, real_paths: None }
    }

    pub(super) fn has_directory(&self) -> bool {
        self.directory.is_some()
    }

    pub(super) fn contains(&self, path: &Path) -> bool {
        self.directory.as_ref().is_some_and(|directory| path.starts_with(directory))
    }

    /// Returns the form in which a path is stored.
    pub(super) fn stored(&self, path: &Path) -> PathBuf {
        self.directory.as_ref().map_or_else(|| path.into(), |directory| relative_to(directory, path))
    }

    /// The inverse of [`stored`](PathBase::stored).
    pub(super) fn resolve(&self, stored: &Path) -> PathBuf {
        self.directory.as_ref().map_or_else(|| stored.into(), |directory| resolve(directory, stored))
    }

    /// Follows the symbolic links in the path of a working directory, if that exists.
    pub(super) fn real_path(&self, working_dir: &Path) -> PathBuf {
        let Some(real_paths) = &self.real_paths else { return working_dir.into() };
        let mut real_paths = real_paths.lock();
        if let Some(known) = real_paths.get(working_dir) {
            return known.clone();
        }
        let Ok(real_path) = working_dir.canonicalize() else { return working_dir.into() };
        // Only a path with no links is remembered, since a link may be pointed elsewhere at any time.
        real_paths.insert(real_path.clone(), real_path.clone());
        real_path
    }
}

/// Returns `path` relative to `base`, which must contain no symbolic links.
///
/// If the two have only the root in common, they are unlikely to move together, and `path` is returned as it is.
pub(crate) fn relative_to(base: &Path, path: &Path) -> PathBuf {
    let shared = base.components().zip(path.components()).take_while(|(a, b)| a == b).count();
    if shared <= 1 {
        return path.into();
    }
    let up = base.components().skip(shared).map(|_| Component::ParentDir);
    let relative: PathBuf = up.chain(path.components().skip(shared)).collect();
    // A path that does not start with `..` gets a leading `.`. Collecting the components drops a trailing slash.
    if relative.starts_with("..") { relative } else { Path::new(".").join(relative).components().collect() }
}

/// The inverse of [`relative_to`].
fn resolve(base: &Path, stored: &Path) -> PathBuf {
    let mut path = base.to_path_buf();
    let mut rest = stored;
    while let Ok(below) = rest.strip_prefix("..") {
        path.pop();
        rest = below;
    }
    path.join(rest).components().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_path_leads_back_to_where_it_was() {
        let cases = [
            ("/srv/site", "/srv/site", "."),
            ("/srv/site", "/srv/site/bin/x", "./bin/x"),
            ("/srv/site/state/dev", "/srv/site", "../.."),
            ("/srv/state", "/srv/site", "../site"),
            ("/var/state", "/srv/site", "/srv/site"),
            ("/var/state", "/", "/"),
        ];
        for (base, path, stored) in cases {
            assert_eq!(relative_to(base.as_ref(), path.as_ref()).to_str(), Some(stored));
            assert_eq!(resolve(base.as_ref(), stored.as_ref()).to_str(), Some(path));
        }
    }
}
