//! The cache's directory, which any number of programs may use at once.
//!
//! A file is written under a temporary name and then renamed, so a reader sees a whole one, and no lock is needed. It
//! is not synced: a file that a crash has damaged fails its checksum, and is written again.
//!
//! A schema says which values are secret. So a directory or a file that another user could have written is not used.

use std::fs::{DirBuilder, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, geteuid, getrlimit};

use super::executable::Executable;
use super::file::{self, FORMAT_VERSION};
use crate::process::sorted_paths_in;
use crate::provider::schema::document::Document;

/// How large the files may be in all. Past that, those that were used longest ago are removed.
const MAX_BYTES: u64 = 512 << 20;
/// How long a file is kept without being used.
const MAX_IDLE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// A file's modification time says when it was last used, to within this much. So most reads write nothing.
const USE_TIME_PRECISION: Duration = Duration::from_secs(60 * 60);
/// How the name of each of our files starts, temporary ones included. No other file is ever removed.
const FILE_PREFIX: &str = "provhost-schema-";

/// The directory, which need not exist yet.
#[derive(Clone)]
pub(super) struct CacheDirectory {
    path: PathBuf,
}

impl CacheDirectory {
    pub(super) fn new(path: PathBuf) -> CacheDirectory {
        CacheDirectory { path }
    }

    pub(super) fn read(&self, executable: &Executable) -> io::Result<Document> {
        let document = file::parse(self.read_file(&schema_name(executable))?, executable.fingerprint());
        document.ok_or_else(|| io::Error::other("the file is damaged, or is from another build"))
    }

    pub(super) fn write(&self, executable: &Executable, document: &Document) -> io::Result<()> {
        self.write_file(&schema_name(executable), |file| file::write(file, executable.fingerprint(), document))
    }

    pub(super) fn read_file(&self, name: &str) -> io::Result<Vec<u8>> {
        require_private(&self.path.metadata()?)?;
        // What is checked is the file that was opened, so it cannot be swapped after the check.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let mut file = File::from(rustix::fs::open(self.file_path(name), flags, Mode::empty())?);
        let metadata = file.metadata()?;
        require_private(&metadata)?;
        if !metadata.is_file() || metadata.len() > MAX_BYTES {
            return Err(io::Error::other("the file is not one of ours"));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        if idle_time(&metadata) > USE_TIME_PRECISION {
            // A cache that is read-only is still of use.
            let _ = file.set_modified(SystemTime::now());
        }
        Ok(bytes)
    }

    pub(super) fn write_file(&self, name: &str, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        // A write past `ulimit -f` would kill the program with SIGXFSZ.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < MAX_BYTES) {
            return Err(io::Error::other("the size of files is limited"));
        }
        self.create()?;
        let mut temporary = tempfile::Builder::new().prefix(FILE_PREFIX).tempfile_in(&self.path)?;
        fill(temporary.as_file_mut())?;
        temporary.persist(self.file_path(name))?;
        remove_old_files(&self.path, MAX_BYTES);
        Ok(())
    }

    fn create(&self) -> io::Result<()> {
        // Under `sudo`, HOME may still be the user's. A `.cache` that root made there would lock that user out of it.
        if let Some(existing) = self.path.ancestors().find_map(|ancestor| ancestor.metadata().ok())
            && ![0, geteuid().as_raw()].contains(&existing.uid())
        {
            return Err(io::Error::other("the directory belongs to another user"));
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        require_private(&self.path.metadata()?)
    }

    fn file_path(&self, name: &str) -> PathBuf {
        self.path.join(format!("{FILE_PREFIX}{name}"))
    }
}

fn schema_name(executable: &Executable) -> String {
    format!("{FORMAT_VERSION}-{}", executable.key())
}

/// Fails unless a file or directory belongs to this user, and nobody else may write to it.
fn require_private(metadata: &Metadata) -> io::Result<()> {
    if metadata.uid() != geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("another user can write to the cache"));
    }
    Ok(())
}

fn idle_time(metadata: &Metadata) -> Duration {
    metadata.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

/// Keeps the most recently used files that fit in `max_bytes`, unless they have been idle for too long. This also
/// removes, in time, what a writer that was killed has left behind.
fn remove_old_files(directory: &Path, max_bytes: u64) {
    let mut files = Vec::new();
    for path in sorted_paths_in(directory) {
        if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(FILE_PREFIX.as_bytes()))
            && let Ok(metadata) = path.symlink_metadata()
        {
            files.push((idle_time(&metadata), metadata.len(), path));
        }
    }
    files.sort();
    let mut total = 0;
    for (idle, size, path) in files {
        total += size;
        if total > max_bytes || idle > MAX_IDLE {
            // Another program may have removed it first.
            let _ = std::fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_that_were_used_longest_ago_are_removed_and_only_ours() {
        let directory = tempfile::tempdir().unwrap();
        let files = [("provhost-schema-a", 2), ("provhost-schema-b", 1), ("provhost-schema-c", 31), ("notes", 99)];
        for (name, idle_days) in files {
            let file = File::create(directory.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(idle_days * 24 * 60 * 60)).unwrap();
        }
        let left = || files.map(|(name, _)| directory.path().join(name).exists());
        remove_old_files(directory.path(), 100);
        assert_eq!(left(), [true, true, false, true]);
        remove_old_files(directory.path(), 19);
        assert_eq!(left(), [false, true, false, true]);
    }
}
