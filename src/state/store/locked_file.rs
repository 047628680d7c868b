//! A file that only one command at a time may hold, that only its owner can read, and that is replaced atomically.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

/// A file whose lock we hold until this is dropped.
pub(in crate::state) struct LockedFile {
    path: PathBuf,
    /// A separate lock file, because each write replaces the file itself.
    lock: File,
    /// Whether a change is on the disk by the time that it returns.
    syncs: bool,
}

impl LockedFile {
    /// Takes the lock without waiting, or returns `None` if someone else holds it.
    ///
    /// The file itself need not exist. `path` must contain no symbolic links; see [`follow_links`].
    pub(in crate::state) fn lock(path: PathBuf) -> io::Result<Option<LockedFile>> {
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let lock_path = sibling(&path, "lock");
        loop {
            let lock = owner_only().create(true).open(&lock_path)?;
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                locked => locked?,
            }
            // The last holder removes the lock file, and may have done so since we opened it.
            let locked_inode = lock.metadata()?.ino();
            if lock_path.metadata().is_ok_and(|present| present.ino() == locked_inode) {
                // A writer that crashed may have left this behind.
                let _ = fs::remove_file(sibling(&path, "new"));
                return Ok(Some(LockedFile { path, lock, syncs: true }));
            }
        }
    }

    pub(in crate::state) fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub(in crate::state) fn path(&self) -> &Path {
        &self.path
    }

    /// Has later changes return without waiting for the disk. They stay atomic if this process dies, but a power cut may
    /// lose the file.
    pub(in crate::state) fn skip_syncs(&mut self) {
        self.syncs = false;
    }

    /// Replaces the file's contents, and returns once they would survive a power cut.
    pub(in crate::state) fn write(&self, text: &str) -> io::Result<()> {
        let new_path = sibling(&self.path, "new");
        let write = || {
            let mut file = owner_only().create_new(true).open(&new_path)?;
            // Keep the old file's owner, so that a run as root does not lock that user out.
            let _ = self.path.metadata().and_then(|old| fchown(&file, Some(old.uid()), Some(old.gid())));
            file.write_all(text.as_bytes())?;
            if !self.syncs {
                return replace_without_flush(&new_path, &self.path);
            }
            file.sync_all()?;
            fs::rename(&new_path, &self.path)
        };
        if let Err(error) = write() {
            let _ = fs::remove_file(&new_path);
            return Err(error);
        }
        self.sync_directory();
        Ok(())
    }

    pub(in crate::state) fn remove(&self) -> io::Result<()> {
        fs::remove_file(&self.path)?;
        self.sync_directory();
        Ok(())
    }

    fn sync_directory(&self) {
        if self.syncs {
            // Not every file system can sync a directory, and the change has been made either way.
            let _ = File::open(self.path.with_file_name(".")).and_then(|directory| directory.sync_all());
        }
    }
}

impl Drop for LockedFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(sibling(&self.path, "lock"));
        let _ = self.lock.unlock();
    }
}

/// Renames a file over another. Ext4 takes that as a reason to write the file out, which takes milliseconds. So where it
/// can, this swaps the two files instead, which is just as atomic.
fn replace_without_flush(new: &Path, old: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if renameat_with(CWD, new, CWD, old, RenameFlags::EXCHANGE).is_ok() {
            return fs::remove_file(new);
        }
    }
    fs::rename(new, old)
}

/// Resolves every symbolic link in a path whose file need not exist yet. Replacing a link instead of its target would
/// leave the real file behind.
pub(in crate::state) fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_path_buf();
    loop {
        match fs::canonicalize(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            // A cycle of links is an error other than `NotFound`, so this loop always ends.
            found => return found,
        }
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { return Ok(path) };
        // The file does not exist. The path may still be a link to where it is going to be.
        match fs::read_link(&path) {
            Ok(target) => path = directory.join(target),
            Err(_) => return Ok(fs::canonicalize(directory)?.join(name)),
        }
    }
}

/// Returns the options for writing a file that only its owner can read. They do not follow a symbolic link.
fn owner_only() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
    options
}

/// Returns the path of the hidden file `.NAME.provhost-ROLE` beside a file.
fn sibling(path: &Path, role: &str) -> PathBuf {
    let mut name = OsString::from(".");
    name.extend([path.file_name().unwrap_or_default(), ".provhost-".as_ref(), role.as_ref()]);
    path.with_file_name(name)
}
