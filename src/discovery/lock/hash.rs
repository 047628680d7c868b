//! The `h1:` hash of an unpacked provider, which is also Go's hash of a module.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::formats::hash_file;
use crate::formats::text::unreadable;

/// The most files and directories that a provider's package may have.
const MAX_ENTRIES: usize = 100_000;

/// Returns the `h1:` hash of the files in a directory, as a lock file holds it. Blocks until it has read them all.
///
/// Names and contents count, and modes and times do not. A link counts as the file that it leads to.
///
/// # Errors
///
/// Returns [`Error::Io`] if something in it cannot be read or is not a regular file, and [`Error::File`] if a name has
/// a newline or there are more than 100,000 entries.
pub fn hash_directory(directory: &Path) -> Result<String> {
    hash_files(directory, &files_in(directory)?, &|| Ok(()))
}

/// Hashes the files that [`files_in`] listed. `check_cancelled` is called between reads.
pub(crate) fn hash_files(root: &Path, files: &[PathBuf], check_cancelled: &dyn Fn() -> Result<()>) -> Result<String> {
    let mut manifest = Sha256::new();
    for file in files {
        manifest.update(hash_file(&root.join(file), check_cancelled)?);
        manifest.update("  ");
        manifest.update(file.as_os_str().as_bytes());
        manifest.update("\n");
    }
    Ok(format!("h1:{}", STANDARD.encode(manifest.finalize())))
}

/// Lists everything under `root` but directories, relative to it and sorted by bytes.
pub(crate) fn files_in(root: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut directories = vec![PathBuf::new()];
    let mut count = 0;
    while let Some(relative) = directories.pop() {
        let directory = root.join(&relative);
        for entry in fs::read_dir(&directory).map_err(|error| unreadable(&directory, &error))? {
            let entry = entry.map_err(|error| unreadable(&directory, &error))?;
            count += 1;
            if count > MAX_ENTRIES {
                return Err(Error::file(root, format_args!("it is past the limit of {MAX_ENTRIES} files")));
            }
            // A newline would let one name pass for several lines of the manifest.
            if entry.file_name().as_bytes().contains(&b'\n') {
                return Err(Error::file(&directory, "a name in it has a newline"));
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                directories.push(relative.join(entry.file_name()));
            } else {
                files.push(relative.join(entry.file_name()));
            }
        }
    }
    files.sort_by(|left, right| left.as_os_str().cmp(right.as_os_str()));
    Ok(files)
}
