//! Puts a plugin's directory in place: under the lock that its ecosystem uses, and in one rename.
//!
//! A plugin is unpacked and checked in a hidden directory beside its final one, where no tool looks. So a reader, which
//! takes no lock, finds the whole plugin or none. What a killed install leaves there is removed by the next.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::fs::FlockOperation::NonBlockingLockExclusive;
use rustix::io::Errno;

use super::job::Job;
use crate::error::{Error, Result};

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The paths that a thread of this process has locked, or is about to. An `fcntl` lock does not keep out other threads,
/// and is lost if any of them closes the file.
static CLAIMED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// The two kinds of file lock. On Linux neither sees the other.
#[derive(Clone, Copy)]
pub(super) enum LockKind {
    /// Pulumi's.
    Flock,
    /// OpenTofu's.
    Fcntl,
}

/// An exclusive lock, which is released when it is dropped.
pub(super) struct Lock {
    path: PathBuf,
    file: Option<File>,
}

impl Lock {
    /// Locks `path`. If that is not a directory it is taken for a file, which is created if it is missing. Blocks until
    /// it has the lock or the run is stopped.
    pub(super) fn acquire(job: &Job<'_>, path: &Path, kind: LockKind) -> Result<Lock> {
        let failed = |error: io::Error| Error::io(format!("lock {}", path.display()), &error);
        let path = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) if !path.is_dir() => parent.canonicalize().map_err(failed)?.join(name),
            _ => path.canonicalize().map_err(failed)?,
        };
        while !CLAIMED.lock().insert(path.clone()) {
            job.sleep(LOCK_POLL_INTERVAL)?;
        }
        let mut lock = Lock { path, file: None };
        let is_file = !lock.path.is_dir();
        let file = File::options().read(true).write(is_file).create(is_file).open(&lock.path).map_err(failed)?;
        let file = lock.file.insert(file);
        let mut is_first_try = true;
        loop {
            let result = match kind {
                LockKind::Flock => rustix::fs::flock(&*file, NonBlockingLockExclusive),
                LockKind::Fcntl => rustix::fs::fcntl_lock(&*file, NonBlockingLockExclusive),
            };
            match result {
                Ok(()) => return Ok(lock),
                Err(Errno::AGAIN | Errno::ACCESS | Errno::INTR) => {}
                Err(error) => return Err(failed(error.into())),
            }
            if is_first_try {
                job.inform(format!("waiting for another install, which has locked {}", lock.path.display()));
                is_first_try = false;
            }
            job.sleep(LOCK_POLL_INTERVAL)?;
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // The file is closed first. Closing it later would release the `fcntl` lock of the next thread to claim it.
        self.file = None;
        CLAIMED.lock().remove(&self.path);
    }
}

/// A plugin's final directory, locked.
pub(super) struct Destination {
    pub(super) path: PathBuf,
    /// The hidden directory in which the plugin is unpacked and checked.
    staging: PathBuf,
    /// Where the directory that is being replaced waits to be removed.
    replaced: PathBuf,
    _lock: Lock,
}

impl Destination {
    /// Takes the lock on `PATH.lock`, and removes what an interrupted install has left.
    pub(super) fn lock(job: &Job<'_>, path: &Path, kind: LockKind) -> Result<Destination> {
        let parent = path.parent().unwrap_or(path);
        fs::create_dir_all(parent).map_err(|error| unwritable(parent, &error))?;
        let destination = Destination {
            _lock: Lock::acquire(job, &beside(path, "", ".lock"), kind)?,
            path: path.into(),
            staging: beside(path, ".", ".staging"),
            replaced: beside(path, ".", ".replaced"),
        };
        destination.remove_leftovers()?;
        Ok(destination)
    }

    /// Creates the empty directory to unpack into. It is removed again unless it is [committed](Self::commit).
    pub(super) fn stage(&self) -> Result<&Path> {
        fs::create_dir(&self.staging).map_err(|error| unwritable(&self.staging, &error))?;
        Ok(&self.staging)
    }

    /// Makes the destination a link to a directory elsewhere.
    pub(super) fn link_to(&self, target: &Path) -> Result<()> {
        std::os::unix::fs::symlink(target, &self.staging).map_err(|error| unwritable(&self.staging, &error))?;
        self.commit()
    }

    /// Moves the staged directory into place, instead of whatever is there.
    pub(super) fn commit(&self) -> Result<()> {
        if self.path.symlink_metadata().is_ok() {
            fs::rename(&self.path, &self.replaced).map_err(|error| unwritable(&self.path, &error))?;
        }
        if let Err(error) = fs::rename(&self.staging, &self.path) {
            let _ = fs::rename(&self.replaced, &self.path);
            return Err(unwritable(&self.path, &error));
        }
        Ok(())
    }

    fn remove_leftovers(&self) -> Result<()> {
        for path in [&self.staging, &self.replaced] {
            // Given a link, this removes only the link.
            match fs::remove_dir_all(path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(unwritable(path, &error)),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        let _ = self.remove_leftovers();
    }
}

/// Returns the path whose file name is that of `path`, between a prefix and a suffix.
pub(super) fn beside(path: &Path, prefix: &str, suffix: &str) -> PathBuf {
    path.with_file_name(format!("{prefix}{}{suffix}", path.file_name().unwrap_or_default().display()))
}

pub(super) fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::io(format!("write {}", path.display()), error)
}
