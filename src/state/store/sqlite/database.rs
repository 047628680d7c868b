//! The database's file: creating it, making sure that it is ours, and connecting to it.
//!
//! Only SQLite may open a file that could be a database in use. Its locks belong to the process, so closing any other
//! descriptor of the file would release those of every connection.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, ErrorCode, OpenFlags};
use rustix::fs::{Access, AtFlags, CWD, accessat};

use crate::error::{Error, Result};
use crate::state::store::io_error;

/// The mark in the header of every store.
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"PvHo");
/// The version of [`SCHEMA`], which the header has as its `user_version`.
const VERSION: i32 = 1;
const SCHEMA: &str = "CREATE TABLE entries (name TEXT PRIMARY KEY, revision TEXT NOT NULL, text TEXT NOT NULL) STRICT";
/// Every commit waits for the disk, on macOS too, and a text that is replaced or removed is overwritten.
const SETTINGS: &str = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON";
/// How long to wait for another connection's transaction.
const BUSY_SECONDS: i32 = 10;
/// The size of SQLite's smallest page. SQLite would mistake some shorter files for an empty database.
const MIN_DATABASE_LEN: u64 = 512;

/// A file that is known to be a store.
#[derive(Clone)]
pub(super) struct Database {
    /// It is absolute, and has no symbolic links in it.
    path: PathBuf,
    inode: u64,
}

impl Database {
    /// Checks that a file is an intact store that we can use, and returns it with a first connection.
    pub(super) fn open(path: PathBuf) -> Result<(Database, Connection)> {
        let metadata = path.metadata().map_err(|error| io_error("open", &path, &error))?;
        if !metadata.is_file() {
            return Err(Error::file(&path, "it is not a regular file"));
        }
        if metadata.len() < MIN_DATABASE_LEN {
            return Err(not_a_database(&path));
        }
        require_access(&path, Access::READ_OK, "read")?;
        require_our_header(&path)?;
        require_access(&path, Access::WRITE_OK, "write")?;
        require_writable_directory(&path)?;
        // A copy or a checkout may have a wider mode, which SQLite would give to its side files. Only the owner can
        // change it.
        if metadata.mode() & 0o077 != 0 {
            let _ = fs::set_permissions(&path, Permissions::from_mode(0o600));
        }

        let database = Database { path, inode: metadata.ino() };
        let connection = database.connect()?;
        // A newer version may so far be only in the write-ahead log.
        require_known_version(&database.path, &connection)?;
        database.require_intact(&connection)?;
        Ok((database, connection))
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn connect(&self) -> Result<Connection> {
        connect(&self.path).map_err(|error| open_error(&self.path, &error))
    }

    /// Fails if the file was removed or replaced. SQLite would go on committing to a file that nobody can find.
    pub(super) fn require_in_place(&self) -> Result<()> {
        if self.path.metadata().is_ok_and(|metadata| metadata.ino() == self.inode) {
            return Ok(());
        }
        Err(Error::store(format!("{}: it was moved, removed or replaced while it was open", self.path.display())))
    }

    /// Returns the error for a read or a write that failed.
    pub(super) fn failure(&self, error: &rusqlite::Error) -> Error {
        Error::store(format!("{}: {}", self.path.display(), explain(error)))
    }

    /// Checks the whole file. A damaged index can hide an entry with no error, and its resource would be made again.
    fn require_intact(&self, connection: &Connection) -> Result<()> {
        let checked = connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0));
        let finding: String = checked.map_err(|error| open_error(&self.path, &error))?;
        if finding == "ok" {
            return Ok(());
        }
        Err(Error::file(&self.path, damaged(finding.lines().last().unwrap_or_default())))
    }
}

/// Creates an empty store, unless the file exists. The store appears whole or not at all, so a file that lacks our
/// header is never one of ours that is half made.
pub(super) fn create_if_missing(path: &Path) -> Result<()> {
    let create_error = |error: io::Error| io_error("create", path, &error);
    // The log is looked for first, because someone else may be creating the database, and then its log.
    let log = log_path(path);
    let has_log = log.exists();
    if path.try_exists().map_err(create_error)? {
        return Ok(());
    }
    if has_log {
        // SQLite would apply the old log to the new database.
        let log = log.display();
        let advice = "Put the database back, or remove the log to start with an empty store";
        return Err(Error::file(path, format!("it is missing, but its latest changes are still in {log}. {advice}")));
    }
    require_writable_directory(path)?;

    let directory = directory_of(path);
    // A temporary file has mode 0600.
    let new = tempfile::Builder::new().prefix(".provhost-new-").tempfile_in(directory).map_err(create_error)?;
    let new = new.into_temp_path();
    write_schema(&new).map_err(|error| open_error(path, &error))?;
    match new.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => return Err(create_error(failure.error)),
        _ => {}
    }
    // Not every file system can sync a directory.
    let _ = File::open(directory).and_then(|directory| directory.sync_all());
    Ok(())
}

fn write_schema(path: &Path) -> rusqlite::Result<()> {
    let connection = connect(path)?;
    // Nobody else sees the file yet, so it needs no journal. From then on it has a write-ahead log, with which a commit
    // waits for the disk once, and readers do not wait for writers.
    connection.execute_batch(&format!(
        "PRAGMA journal_mode = OFF;
         BEGIN; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}; {SCHEMA}; COMMIT;
         PRAGMA journal_mode = WAL"
    ))?;
    connection.close().map_err(|(_, error)| error)
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(wait_while_busy))?;
    connection.execute_batch(SETTINGS)?;
    Ok(connection)
}

/// Waits a millisecond, and returns whether to try again. SQLite's own handler tries only ten times a second, and so
/// can miss every gap between the commits of a busy process.
fn wait_while_busy(attempts: i32) -> bool {
    thread::sleep(Duration::from_millis(1));
    attempts < BUSY_SECONDS * 1000
}

/// Reads the header without changing anything. An ordinary connection would make side files for another program's
/// database, and apply its journal.
fn require_our_header(path: &Path) -> Result<()> {
    let sql_error = |error| open_error(path, &error);
    let uri = format!("file:{}?immutable=1", percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC));
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(uri, flags).map_err(sql_error)?;
    // While the log is being copied into the file, the header counts pages that are not there yet. This setting makes
    // SQLite accept that.
    connection.execute_batch("PRAGMA writable_schema = ON").map_err(sql_error)?;
    match header_field(&connection, "application_id") {
        Ok(APPLICATION_ID) => require_known_version(path, &connection),
        Ok(_) => Err(Error::file(path, "it is another program's SQLite database, not a provhost store")),
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => Err(not_a_database(path)),
        Err(error) => Err(sql_error(error)),
    }
}

fn require_known_version(path: &Path, connection: &Connection) -> Result<()> {
    let reason = match header_field(connection, "user_version").map_err(|error| open_error(path, &error))? {
        VERSION => return Ok(()),
        version if version > VERSION => {
            format!("it is a store of version {version}, and this provhost reads up to {VERSION}. Use a newer provhost")
        }
        version => damaged(&format!("its version is {version}")),
    };
    Err(Error::file(path, reason))
}

fn header_field(connection: &Connection, name: &str) -> rusqlite::Result<i32> {
    connection.pragma_query_value(None, name, |row| row.get(0))
}

/// Fails unless we can write to the database's directory. Even a reader has to, since SQLite keeps its side
/// files there.
fn require_writable_directory(path: &Path) -> Result<()> {
    require_access(directory_of(path), Access::WRITE_OK, "write to the store's directory")
}

/// Fails unless we have this access to a path. SQLite's own error would not say which file it cannot use, or why.
fn require_access(path: &Path, access: Access, verb: &str) -> Result<()> {
    accessat(CWD, path, access, AtFlags::EACCESS).map_err(|errno| io_error(verb, path, &errno.into()))
}

/// Returns the error for a file that is not a database, which says what the file seems to be.
fn not_a_database(path: &Path) -> Error {
    let mut start = Vec::new();
    if let Err(error) = File::open(path).and_then(|file| file.take(4096).read_to_end(&mut start)) {
        return io_error("read", path, &error);
    }
    let start = String::from_utf8_lossy(&start);
    let is_json = start.trim_start_matches('\u{feff}').trim_start().starts_with('{');
    let reason = if start.is_empty() {
        "it is empty, which a store never is. Restore it from a backup, or remove it to start a new store".into()
    } else if start.starts_with("SQLite format 3") {
        damaged("its header is not valid")
    } else if is_json && start.contains("\"terraform_version\"") {
        "it is Terraform's state, not a provhost store".into()
    } else if is_json {
        "it is JSON, such as the record of one resource, and not a SQLite store".into()
    } else {
        "it is not a SQLite store".into()
    };
    Error::file(path, reason)
}

fn open_error(path: &Path, error: &rusqlite::Error) -> Error {
    Error::file(path, explain(error))
}

fn explain(error: &rusqlite::Error) -> String {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => format!("another program has kept it busy for {BUSY_SECONDS} seconds"),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => damaged(&error.to_string()),
        _ => error.to_string(),
    }
}

fn damaged(finding: &str) -> String {
    format!("it is damaged ({finding}). Restore it from a backup")
}

fn directory_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn log_path(path: &Path) -> PathBuf {
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    log.into()
}
