//! The store that keeps all its entries in one SQLite database.

mod database;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Row};

use self::database::Database;
use self::writer::{Change, Writer};
use super::{Entry, Lock, LockedFile, Revision, Store, follow_links, io_error, require_valid_name};
use crate::error::{Error, Result};
use crate::formats::sha256_of;

/// The size of the largest text, in MiB. SQLite refuses a row of a billion bytes, which would fail every save
/// that is committed together with it.
const MAX_TEXT_MIB: usize = 900;

/// A [`Store`] that is one SQLite database, for many records. It needs the cargo feature `sqlite`.
///
/// Saves that threads make at the same time are committed together, and so share one wait for the disk. A read never
/// waits for a save. Clones share their connections, and dropping the last one closes the database. Once everyone has
/// closed it, the one file is the whole state.
///
/// While the store is open, do not open its file in the same process by other means, even to copy it. Closing that
/// descriptor would release the locks that SQLite holds on the file.
///
/// ```
/// use provhost::store::{SqliteStore, Store};
///
/// # let directory = tempfile::tempdir().unwrap();
/// # let path = directory.path().join("state.db");
/// let store = SqliteStore::open(&path)?;
/// let _lock = store.lock("acme")?;
/// store.save("acme/role", "{}", None)?;
/// assert_eq!(SqliteStore::open_existing(&path)?.list("acme/")?, ["acme/role"]);
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone)]
pub struct SqliteStore {
    shared: Arc<Shared>,
}

struct Shared {
    database: Database,
    /// Reads have a connection of their own, so that they do not wait for a commit.
    reader: Mutex<Connection>,
    writer: Writer,
}

impl SqliteStore {
    /// Opens the store in a file, and creates the file with mode 0600 if it is missing. A symbolic link is followed.
    ///
    /// # Errors
    ///
    /// Returns [`Error::File`] if the file is not a store, is damaged, or is from a newer provhost. Returns
    /// [`Error::Io`] if its directory is missing, or if the file or the directory is read-only.
    pub fn open(path: impl AsRef<Path>) -> Result<SqliteStore> {
        let path = real_path(path.as_ref())?;
        database::create_if_missing(&path)?;
        SqliteStore::open_existing(path)
    }

    /// Opens the store in a file that must exist.
    ///
    /// # Errors
    ///
    /// Fails as [`open`](SqliteStore::open) does. A missing file is an [`Error::Io`] of the kind
    /// [`NotFound`](io::ErrorKind::NotFound).
    pub fn open_existing(path: impl AsRef<Path>) -> Result<SqliteStore> {
        let (database, reader) = Database::open(real_path(path.as_ref())?)?;
        let writer = Writer::start(database.clone())?;
        Ok(SqliteStore { shared: Arc::new(Shared { database, reader: Mutex::new(reader), writer }) })
    }

    /// Returns the path of the database. It is absolute, and has no symbolic links in it.
    pub fn path(&self) -> &Path {
        self.shared.database.path()
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        query(&self.shared.reader.lock()).map_err(|error| self.shared.database.failure(&error))
    }

    /// Returns the `columns` of each entry whose name starts with `prefix`.
    fn select<T>(&self, columns: &str, prefix: &str, convert: fn(&Row<'_>) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        // A range uses the index and has no wildcards, unlike LIKE. Names are ASCII, so none is past this end.
        let end = format!("{prefix}{}", char::MAX);
        let sql = format!("SELECT {columns} FROM entries WHERE name >= ?1 AND name < ?2");
        self.read(|connection| connection.prepare_cached(&sql)?.query_map((prefix, end), convert)?.collect())
    }
}

impl Store for SqliteStore {
    fn load(&self, name: &str) -> Result<Option<Entry>> {
        let sql = "SELECT name, text, revision FROM entries WHERE name = ?1";
        self.read(|connection| connection.prepare_cached(sql)?.query_row([name], entry_of).optional())
    }

    fn save(&self, name: &str, text: &str, replaces: Option<&Revision>) -> Result<Revision> {
        require_valid_name(name)?;
        if text.len() > MAX_TEXT_MIB << 20 {
            return Err(Error::store(format!("{name} is past the limit of {MAX_TEXT_MIB} MiB")));
        }
        // The revision is random. A counter would be one more page to write in each commit, and would go back when a
        // backup is restored.
        let revision = Revision::new(format_args!("{:016x}", getrandom::u64().map_err(Error::store)?));
        let change = Change::Save { text: text.into(), revision: revision.clone(), replaces: replaces.cloned() };
        self.shared.writer.commit(name, change)?;
        Ok(revision)
    }

    fn remove(&self, name: &str, revision: &Revision) -> Result<()> {
        self.shared.writer.commit(name, Change::Remove { revision: revision.clone() })
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.select("name", prefix, |row| row.get(0))
    }

    fn load_all(&self, prefix: &str) -> Result<Vec<Entry>> {
        self.select("name, text, revision", prefix, entry_of)
    }

    /// The lock is on a hidden file beside the database, so the kernel releases it if the process dies.
    fn lock(&self, name: &str) -> Result<Option<Lock>> {
        require_valid_name(name)?;
        // The hash is short, and keeps names apart on a file system that ignores case.
        let path = self.path().with_added_extension(&sha256_of(name)[..16]);
        let file = LockedFile::lock(path).map_err(|error| io_error("lock", self.path(), &error))?;
        Ok(Some(Lock::new(file.ok_or_else(|| Error::locked(name))?)))
    }

    fn directory(&self) -> Option<&Path> {
        self.path().parent()
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").field("path", &self.path()).finish_non_exhaustive()
    }
}

/// Resolves links, so that every path to one database leads to the same locks and the same key.
fn real_path(path: &Path) -> Result<PathBuf> {
    let resolve = || -> io::Result<PathBuf> { follow_links(&std::path::absolute(path)?) };
    resolve().map_err(|error| io_error("open", path, &error))
}

fn entry_of(row: &Row<'_>) -> rusqlite::Result<Entry> {
    Ok(Entry { name: row.get(0)?, text: row.get(1)?, revision: Revision(row.get(2)?) })
}
