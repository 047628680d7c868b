//! Reads and writes a record's file.

use std::fs::Permissions;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::locked_file::{LockedFile, follow_links};
use super::{State, format};
use crate::error::{Error, Result};
use crate::event::{Event, Severity};
use crate::host::Host;
use crate::secrets::Vault;
use crate::text::read_text;

/// A record's locked file, and the vault that encrypts its secrets.
pub(super) struct RecordFile {
    /// The path as the caller spelled it, for messages.
    pub(super) path: PathBuf,
    locked: LockedFile,
    pub(super) vault: Vault,
}

impl RecordFile {
    /// Locks the file, and also returns its text if it exists.
    pub(super) fn lock(host: &Host, path: &Path) -> Result<(RecordFile, Option<String>)> {
        let (locked, text) = lock_and_read(host, path)?;
        let vault = host.vault(locked.directory());
        Ok((RecordFile { path: path.into(), locked, vault }, text))
    }

    pub(super) fn parse(&mut self, text: &str) -> Result<State> {
        format::read(text, &self.path, self.locked.directory(), &mut self.vault)
    }

    pub(super) fn write(&mut self, state: &State) -> Result<()> {
        let text = format::write(state, self.locked.directory(), &mut self.vault);
        let text = text.map_err(|error| Error::file(&self.path, error))?;
        self.locked.write(&text).map_err(|error| Error::io(format!("write the record {}", self.path.display()), &error))
    }

    /// Writes a state to a new file, in a new directory under `parent`, and returns its path. This is the last resort when
    /// the record's own file cannot be written.
    pub(super) fn write_copy(&self, state: &State, parent: &Path) -> io::Result<PathBuf> {
        let owner_only = Permissions::from_mode(0o700);
        let directory =
            tempfile::Builder::new().prefix("provhost-record-").permissions(owner_only).tempdir_in(parent)?;
        let mut vault = self.vault.for_copy_in(directory.path()).map_err(io::Error::other)?;
        // The copy has absolute paths, since the user will move it.
        let text = format::write(state, Path::new("/"), &mut vault).map_err(io::Error::other)?;
        let mut copy = tempfile::Builder::new().prefix("record-").suffix(".json").tempfile_in(&directory)?;
        copy.write_all(text.as_bytes())?;
        let (_, path) = copy.keep()?;
        let _ = directory.keep();
        Ok(path)
    }

    pub(super) fn remove(&self) -> Result<()> {
        match self.locked.remove() {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(Error::io(format!("remove the record {}", self.path.display()), &error))
            }
            _ => Ok(()),
        }
    }
}

/// Reads a record without taking its lock. That is safe, because a record is replaced atomically.
pub(super) fn read_unlocked(host: &Host, path: &Path) -> Result<State> {
    let real_path = real_path(host, path)?;
    if !real_path.exists() {
        return Err(Error::NoRecord { path: path.into() });
    }
    let text = read_text(&real_path, u64::MAX)?;
    let directory = real_path.parent().unwrap_or(&real_path);
    format::read(&text, path, directory, &mut host.vault(directory))
}

/// Locks a file, and also returns its text if it exists.
pub(super) fn lock_and_read(host: &Host, path: &Path) -> Result<(LockedFile, Option<String>)> {
    let file = LockedFile::lock(real_path(host, path)?).map_err(|error| access_error(path, &error))?;
    let file = file.ok_or_else(|| Error::Locked { path: path.into() })?;
    let exists = file.path().try_exists().map_err(|error| access_error(path, &error))?;
    let text = if exists { Some(read_text(file.path(), u64::MAX)?) } else { None };
    Ok((file, text))
}

/// Returns the absolute path of a file, with no symbolic links in it.
pub(super) fn real_path(host: &Host, path: &Path) -> Result<PathBuf> {
    if path.as_os_str() == "-" || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(Error::file(path, "a record has to be a file"));
    }
    follow_links(&host.absolute(path)).map_err(|error| access_error(path, &error))
}

fn access_error(path: &Path, error: &io::Error) -> Error {
    Error::io(format!("use {}", path.display()), error)
}

/// Warns the user that a key was created for a file, or that the file now needs another key.
pub(super) fn announce_keys(host: &Host, path: &Path, vault: &mut Vault) {
    for notice in vault.take_notices() {
        host.log(Event::new(Severity::Warning, format!("{}: {notice}", path.display())));
    }
}
