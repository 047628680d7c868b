//! The random key in `.provhost/key`, which encrypts the documents in its directory unless the host was given another.
//!
//! It lies beside them so that a directory can be moved, and Git is told to ignore it so that a record can be committed.
//! A key file is never replaced: whatever it once encrypted may still exist.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::cipher::{Cipher, Label};
use crate::error::{Error, Result};
use crate::formats::hex;
use crate::random::random;
use crate::text::read_text;

const MAX_FILE_BYTES: u64 = 4096;

/// Returns a new random key, in hex.
pub(crate) fn random_key() -> Result<String> {
    Ok(hex(&random::<32>()?))
}

#[derive(Clone)]
pub(super) struct KeyFile {
    /// The directory of the documents.
    directory: PathBuf,
    /// The key that was last read in order to decrypt. Clones share it.
    last_read: Arc<Mutex<Option<Arc<Cipher>>>>,
}

impl KeyFile {
    pub(super) fn beside(directory: &Path) -> KeyFile {
        KeyFile { directory: directory.into(), last_read: Arc::default() }
    }

    pub(super) fn path(&self) -> PathBuf {
        self.hidden_directory().join("key")
    }

    fn hidden_directory(&self) -> PathBuf {
        self.directory.join(".provhost")
    }

    /// The key as text, if there is one.
    pub(super) fn text(&self) -> Result<Option<String>> {
        let path = self.path();
        if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return Ok(None);
        }
        Ok(Some(read_text(&path, MAX_FILE_BYTES)?.trim().into()))
    }

    pub(super) fn cipher(&self) -> Result<Option<Cipher>> {
        let Some(key) = self.text()? else { return Ok(None) };
        let damaged = |reason| Error::file(&self.path(), format_args!("it is damaged; a key {reason}"));
        Cipher::from_key(&key).map(Some).map_err(damaged)
    }

    /// Like [`cipher`](KeyFile::cipher), but does not read the file again if it had the key with this id last time.
    pub(super) fn cached_cipher(&self, id: &Label) -> Result<Option<Arc<Cipher>>> {
        let mut last_read = self.last_read.lock();
        if last_read.as_ref().is_none_or(|cipher| cipher.label() != id) {
            *last_read = self.cipher()?.map(Arc::new);
        }
        Ok(last_read.clone())
    }

    /// Fails unless there is a key, or one could be made. Leaves nothing behind.
    ///
    /// The documents' own directory is known to be writable, since whoever writes there holds a lock file in it.
    pub(super) fn require_usable(&self) -> Result<()> {
        if self.cipher()?.is_none() && self.hidden_directory().symlink_metadata().is_ok() {
            NamedTempFile::new_in(self.hidden_directory()).map_err(|error| self.unwritable(&error))?;
        }
        Ok(())
    }

    /// Makes a random key. Returns false if someone else has just made one, which then stays.
    pub(super) fn generate(&self) -> Result<bool> {
        self.create(&random_key()?)
    }

    /// Writes the key file. Returns false if one exists already. The file is synced to disk, since the next document to
    /// be written depends on it.
    pub(super) fn create(&self, key: &str) -> Result<bool> {
        match self.write_new(key) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(self.unwritable(&error)),
        }
    }

    fn write_new(&self, key: &str) -> io::Result<()> {
        let hidden = self.hidden_directory();
        match DirBuilder::new().mode(0o700).create(&hidden) {
            Ok(()) => self.give_to_owner(&hidden),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        // Write `.gitignore` before the key, so that there is no moment at which Git would add the key.
        fs::write(hidden.join(".gitignore"), "*\n")?;
        let mut file = NamedTempFile::new_in(&hidden)?;
        writeln!(file, "{key}")?;
        self.give_to_owner(file.path());
        file.as_file().sync_all()?;
        file.persist_noclobber(self.path())?;
        for directory in [&hidden, &self.directory] {
            // Not every file system can sync a directory.
            let _ = File::open(directory).and_then(|directory| directory.sync_all());
        }
        Ok(())
    }

    /// Gives a path to the owner of the documents' directory, so that running as root does not lock that user out. For
    /// anyone but root this fails, which is harmless.
    fn give_to_owner(&self, path: &Path) {
        if let Ok(directory) = self.directory.metadata() {
            let _ = chown(path, Some(directory.uid()), Some(directory.gid()));
        }
    }

    fn unwritable(&self, error: &io::Error) -> Error {
        Error::io(format!("make the encryption key {}", self.path().display()), error)
    }
}
