//! The store that keeps each entry as a record file in one directory.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use parking_lot::Mutex;

use super::{Entry, Lock, LockedFile, Revision, Store, io_error, require_revision, require_valid_name};
use crate::error::{Error, Result};
use crate::text::read_text;

/// A [`Store`] that is a directory of record files. Clones are the same store.
///
/// The entry `acme/role` is the file `acme+role.json`. It has the same format, lock and key file as any record, so
/// [`Record::open`](crate::record::Record::open) and `provhost --state` can use it too. Keep no other JSON files in the
/// directory, since they would be listed as entries.
#[derive(Clone)]
pub struct FileStore {
    /// It is absolute, and has no symbolic links in it.
    directory: PathBuf,
    /// The file locks that this store holds, by entry name. A file can be locked only once, so a caller's [`Lock`] and
    /// any save that is made while it is held share one file lock.
    held: Arc<Mutex<HashMap<String, Held>>>,
}

/// A file lock that the store holds, and the count of those who share it.
struct Held {
    /// The mutex makes a comparison and its write one step.
    file: Arc<Mutex<LockedFile>>,
    /// How many [`Share`]s there are.
    shares: usize,
    /// Whether one of them is for a [`Lock`].
    is_locked: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Lock,
    Write,
}

/// A share in a file's lock. Dropping the last one unlocks the file.
struct Share {
    store: FileStore,
    name: String,
    purpose: Purpose,
}

impl FileStore {
    /// Opens the store in a directory. If that does not exist, it is created with mode 0700.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Io`] if the directory cannot be created or found.
    pub fn open(directory: impl AsRef<Path>) -> Result<FileStore> {
        let directory = directory.as_ref();
        let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(directory);
        let real_path = created.and_then(|()| directory.canonicalize());
        let directory = real_path.map_err(|error| io_error("use the directory", directory, &error))?;
        Ok(FileStore { directory, held: Arc::default() })
    }

    /// Returns the path of an entry's file, which need not exist.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if the name is not [valid](require_valid_name).
    pub fn path(&self, name: &str) -> Result<PathBuf> {
        require_valid_name(name)?;
        Ok(self.directory.join(format!("{}.json", name.replace('/', "+"))))
    }

    /// Takes a share in the lock of an entry's file, and locks the file if this store has not done so yet.
    fn share_lock(&self, name: &str, purpose: Purpose) -> Result<Share> {
        let mut all_held = self.held.lock();
        if !all_held.contains_key(name) {
            let path = self.path(name)?;
            let file = LockedFile::lock(path.clone()).map_err(|error| io_error("use", &path, &error))?;
            let file = Arc::new(Mutex::new(file.ok_or_else(|| Error::locked(name))?));
            all_held.insert(name.into(), Held { file, shares: 0, is_locked: false });
        }
        let held = all_held.get_mut(name).expect("it was just inserted");
        if purpose == Purpose::Lock {
            if held.is_locked {
                return Err(Error::locked(name));
            }
            held.is_locked = true;
        }
        held.shares += 1;
        Ok(Share { store: self.clone(), name: name.into(), purpose })
    }

    /// Makes a change to an entry's file, if the entry has the `expected` revision.
    fn change(
        &self,
        name: &str,
        expected: Option<&Revision>,
        change: impl FnOnce(&LockedFile) -> io::Result<()>,
    ) -> Result<()> {
        let _share = self.share_lock(name, Purpose::Write)?;
        // These are dropped before the share is, so the file is unlocked at the moment when it leaves `held`.
        let file = self.held.lock()[name].file.clone();
        let file = file.lock();
        let found = self.load(name)?.map(|entry| entry.revision);
        require_revision(name, found.as_ref(), expected)?;
        change(&file).map_err(|error| io_error("write the record", file.path(), &error))
    }
}

impl Store for FileStore {
    fn load(&self, name: &str) -> Result<Option<Entry>> {
        let path = self.path(name)?;
        // A write would replace the link, and the record's key is beside the file that the link points to.
        if path.is_symlink() {
            return Err(Error::file(&path, "it is a symbolic link; open it by its path instead of through a store"));
        }
        match read_text(&path, u64::MAX) {
            Ok(text) => Ok(Some(Entry { name: name.into(), revision: Revision::of_text(&text), text })),
            // If the whole directory is missing, its records may still exist elsewhere.
            Err(Error::Io { kind: ErrorKind::NotFound, .. }) if self.directory.is_dir() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn save(&self, name: &str, text: &str, replaces: Option<&Revision>) -> Result<Revision> {
        self.change(name, replaces, |file| file.write(text))?;
        Ok(Revision::of_text(text))
    }

    fn remove(&self, name: &str, revision: &Revision) -> Result<()> {
        self.change(name, Some(revision), LockedFile::remove)
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        let list_error = |error| io_error("list", &self.directory, &error);
        let mut names = Vec::new();
        for file in fs::read_dir(&self.directory).map_err(list_error)? {
            let file_name = file.map_err(list_error)?.file_name();
            let Some(stem) = file_name.to_str().and_then(|name| name.strip_suffix(".json")) else { continue };
            let name = stem.replace('+', "/");
            if name.starts_with(prefix) && require_valid_name(&name).is_ok() {
                names.push(name);
            }
        }
        Ok(names)
    }

    fn lock(&self, name: &str) -> Result<Option<Lock>> {
        Ok(Some(Lock::new(self.share_lock(name, Purpose::Lock)?)))
    }

    fn directory(&self) -> Option<&Path> {
        Some(&self.directory)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut all_held = self.store.held.lock();
        let Some(held) = all_held.get_mut(&self.name) else { return };
        held.shares -= 1;
        if self.purpose == Purpose::Lock {
            held.is_locked = false;
        }
        if held.shares == 0 {
            all_held.remove(&self.name);
        }
    }
}

impl fmt::Debug for FileStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileStore").field("directory", &self.directory).finish_non_exhaustive()
    }
}
