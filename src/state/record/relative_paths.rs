//! Converts the paths in a stored file to and from paths relative to that file's directory, so that they stay right
//! when the directory is moved or copied.

use std::path::{Component, Path, PathBuf};

/// Returns `path` relative to `base`, which must contain no symbolic links.
///
/// If the two have only the root in common, they are unlikely to move together, and `path` is returned as it is.
pub(super) fn relative_to(base: &Path, path: &Path) -> PathBuf {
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
pub(super) fn resolve(base: &Path, stored: &Path) -> PathBuf {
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
