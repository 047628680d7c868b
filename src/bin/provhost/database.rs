//! A deployment's `--state` database, which is created only once an apply goes ahead.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use provhost::store::{Entry, Lock, Revision, SqliteStore, Store};
use provhost::{Error, Result};

/// The first bytes of every SQLite database.
const SQLITE_HEADER: &[u8; 16] = b"SQLite format 3\0";

/// Whether a file is a SQLite database. Call this before the database is opened, since closing a descriptor of it would
/// release SQLite's locks.
pub fn is_database(path: &Path) -> bool {
    let mut start = [0; SQLITE_HEADER.len()];
    // Opening a pipe could block.
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *SQLITE_HEADER
}

/// A [`SqliteStore`] whose file may be missing. It reads as empty until [`create`](Database::create) is called.
#[derive(Clone)]
pub struct Database {
    /// As the user spelled it.
    path: PathBuf,
    directory: PathBuf,
    store: Arc<OnceLock<SqliteStore>>,
    /// The name whose lock was asked for while the file was missing.
    wanted_lock: Arc<OnceLock<String>>,
}

impl Database {
    /// Opens a database that must exist.
    pub fn open_existing(path: &Path) -> Result<Database> {
        let store = SqliteStore::open_existing(path)?;
        let directory = store.directory().unwrap_or(path).into();
        Ok(Database { path: path.into(), directory, store: Arc::new(store.into()), wanted_lock: Arc::default() })
    }

    /// Opens a database, unless it is missing. A link to nothing is an error, since the state may be on a disk that is
    /// not mounted.
    pub fn open(path: &Path) -> Result<Database> {
        if !path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return Database::open_existing(path);
        }
        let mut directory =
            std::path::absolute(path).map_err(|error| Error::io(format!("find {}", path.display()), &error))?;
        directory.pop();
        Ok(Database { path: path.into(), directory, store: Arc::default(), wanted_lock: Arc::default() })
    }

    /// Creates the file if it was missing, and returns the lock that the plan could not take then.
    ///
    /// It fails if another command has stored something meanwhile, because the plan was made for an empty state.
    pub fn create(&self) -> Result<Option<Lock>> {
        if self.store.get().is_some() {
            return Ok(None);
        }
        let created = SqliteStore::open(&self.path)?;
        let store = self.store.get_or_init(|| created);
        let lock = self.wanted_lock.get().map_or(Ok(None), |name| self.lock(name))?;
        if !store.list("")?.is_empty() {
            let path = self.path.display();
            return Err(Error::Invalid(format!("{path}: another command has created it since the plan; apply again")));
        }
        Ok(lock)
    }

    fn created(&self) -> Result<&SqliteStore> {
        self.store.get().ok_or_else(|| Error::store(format!("{} has not been created", self.path.display())))
    }
}

impl Store for Database {
    fn load(&self, name: &str) -> Result<Option<Entry>> {
        self.store.get().map_or(Ok(None), |store| store.load(name))
    }

    fn save(&self, name: &str, text: &str, replaces: Option<&Revision>) -> Result<Revision> {
        self.created()?.save(name, text, replaces)
    }

    fn remove(&self, name: &str, revision: &Revision) -> Result<()> {
        self.created()?.remove(name, revision)
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.store.get().map_or(Ok(Vec::new()), |store| store.list(prefix))
    }

    fn load_all(&self, prefix: &str) -> Result<Vec<Entry>> {
        self.store.get().map_or(Ok(Vec::new()), |store| store.load_all(prefix))
    }

    fn lock(&self, name: &str) -> Result<Option<Lock>> {
        let Some(store) = self.store.get() else {
            self.wanted_lock.get_or_init(|| name.into());
            return Ok(None);
        };
        match store.lock(name) {
            // The user knows the deployment by its database, and not by its name in there.
            Err(Error::Locked { .. }) => Err(Error::locked(self.path.to_string_lossy())),
            locked => locked,
        }
    }

    fn directory(&self) -> Option<&Path> {
        Some(&self.directory)
    }
}
