//! Reads and writes a record, in its own file or in a store.

use std::fs::Permissions;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::relative_paths::PathBase;
use super::{State, format};
use crate::error::{Error, Result, catch_panic};
use crate::event::{Event, Severity};
use crate::host::Host;
use crate::secrets::Vault;
use crate::state::ephemeral::UnstoredValues;
use crate::state::store::{Lock, LockedFile, Revision, Store, follow_links};
use crate::text::read_text;

/// Where one record is kept, and the vault that encrypts its secrets.
pub(super) struct Storage {
    /// What messages call the record: its path as the caller spelled it, or its name in a store.
    pub(super) path: PathBuf,
    slot: Slot,
    base: PathBase,
    pub(super) vault: Vault,
    pub(super) unstored: UnstoredValues,
    /// The write that has failed, unless one has succeeded since.
    failed_write: Option<Change>,
}

enum Slot {
    /// A file that the caller named by its path. Its lock is always held, so it needs no revision.
    File(LockedFile),
    Store(StoreSlot),
}

/// A record's place in a store.
pub(super) struct StoreSlot {
    store: Arc<dyn Store>,
    name: String,
    /// The revision that was last read or written. There is none while the store has no entry.
    revision: Option<Revision>,
    _lock: Option<Lock>,
}

/// A write to a record.
enum Change {
    Save(String),
    Remove,
}

impl StoreSlot {
    pub(super) fn new(store: Arc<dyn Store>, name: &str, revision: Option<Revision>, lock: Option<Lock>) -> StoreSlot {
        StoreSlot { store, name: name.into(), revision, _lock: lock }
    }

    fn change(&mut self, change: &Change) -> Result<()> {
        let write = || match (change, &self.revision) {
            (Change::Save(text), revision) => self.store.save(&self.name, text, revision.as_ref()).map(Some),
            (Change::Remove, Some(revision)) => self.store.remove(&self.name, revision).map(|()| None),
            (Change::Remove, None) => Ok(None),
        };
        // A panic must not unwind past the only copy of a new resource's id.
        let written = catch_panic(|| Ok(write())).map_err(|_| Error::store("it panicked"))?;
        self.revision = written?;
        Ok(())
    }

    /// Takes over the store's revision if the store holds the result of this write.
    fn catch_up(&mut self, change: &Change) -> Result<()> {
        match (change, self.store.load(&self.name)?) {
            (Change::Save(text), Some(entry)) if entry.text == *text => self.revision = Some(entry.revision),
            (Change::Remove, None) => self.revision = None,
            _ => {}
        }
        Ok(())
    }
}

impl Storage {
    /// Locks a record's file, and also returns its text if it exists.
    pub(super) fn lock_file(host: &Host, path: &Path) -> Result<(Storage, Option<String>)> {
        let (file, text) = lock_and_read(host, path)?;
        let vault = host.vault(file.directory());
        let base = PathBase::at(file.directory());
        Ok((
            Storage {
                path: path.into(),
                slot: Slot::File(file),
                base,
                vault,
                unstored: UnstoredValues::default(),
                failed_write: None,
            },
            text,
        ))
    }

    pub(super) fn in_store(slot: StoreSlot, base: PathBase, vault: Vault) -> Storage {
        Storage {
            path: slot.name.clone().into(),
            slot: Slot::Store(slot),
            base,
            vault,
            unstored: UnstoredValues::default(),
            failed_write: None,
        }
    }

    /// Has the writes to a file return without waiting for the disk.
    pub(super) fn skip_syncs(&mut self) {
        if let Slot::File(file) = &mut self.slot {
            file.skip_syncs();
        }
    }

    pub(super) fn parse(&mut self, text: &str) -> Result<State> {
        format::read(text, &self.path, &self.base, &mut self.vault)
    }

    pub(super) fn write(&mut self, state: &State) -> Result<()> {
        self.failed_write = None;
        let hidden = self.unstored.hidden_in(state);
        let text = format::write(hidden.as_ref().unwrap_or(state), &self.base, &mut self.vault);
        self.change(Change::Save(text.map_err(|error| Error::file(&self.path, error))?))
    }

    pub(super) fn remove(&mut self) -> Result<()> {
        self.change(Change::Remove)
    }

    /// Whether the last write was a removal that failed.
    pub(super) fn has_failed_to_remove(&self) -> bool {
        matches!(self.failed_write, Some(Change::Remove))
    }

    /// Takes over the store's revision if the write that failed has reached the store after all, so that the next write
    /// does not conflict with it.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        if let (Slot::Store(slot), Some(change)) = (&mut self.slot, &self.failed_write) {
            slot.catch_up(change)?;
        }
        Ok(())
    }

    fn change(&mut self, change: Change) -> Result<()> {
        let file_error = |verb, error| Error::io(format!("{verb} the record {}", self.path.display()), &error);
        let result = match (&mut self.slot, &change) {
            (Slot::Store(slot), _) => slot.change(&change),
            (Slot::File(file), Change::Save(text)) => file.write(text).map_err(|error| file_error("write", error)),
            (Slot::File(file), Change::Remove) => match file.remove() {
                Err(error) if error.kind() != ErrorKind::NotFound => Err(file_error("remove", error)),
                _ => Ok(()),
            },
        };
        self.failed_write = if result.is_err() { Some(change) } else { None };
        result
    }

    /// Writes a state to a new file, in a new directory under `parent`, and returns its path. This is the last resort when
    /// the record itself cannot be written.
    pub(super) fn write_copy(&self, state: &State, parent: &Path) -> io::Result<PathBuf> {
        let owner_only = Permissions::from_mode(0o700);
        let directory =
            tempfile::Builder::new().prefix("provhost-record-").permissions(owner_only).tempdir_in(parent)?;
        let mut vault = self.vault.for_copy_in(directory.path()).map_err(io::Error::other)?;
        let hidden = self.unstored.hidden_in(state);
        let state = hidden.as_ref().unwrap_or(state);
        // The copy has absolute paths, since the user will move it.
        let text = format::write(state, &PathBase::absolute(), &mut vault).map_err(io::Error::other)?;
        let mut copy = tempfile::Builder::new().prefix("record-").suffix(".json").tempfile_in(&directory)?;
        copy.write_all(text.as_bytes())?;
        let (_, path) = copy.keep()?;
        let _ = directory.keep();
        Ok(path)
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
    format::read(&text, path, &PathBase::at(directory), &mut host.vault(directory))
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

/// Returns the absolute path of a directory that exists, with no symbolic links in it.
pub(super) fn real_directory(host: &Host, directory: &Path) -> Result<PathBuf> {
    host.absolute(directory).canonicalize().map_err(|error| access_error(directory, &error))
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
