//! Where records are kept: the [`Store`] trait, and the stores that come with provhost.
//!
//! A store maps names to texts. It never sees a secret, because each text is sealed before it gets there. Use one
//! through [`Records`](crate::record::Records), and test your own with [`check_store`](crate::testing::check_store).
//! `docs/stores.md` is the manual.
//!
//! ```
//! use provhost::Error;
//! use provhost::store::{MemoryStore, Store};
//!
//! let store = MemoryStore::new();
//! let first = store.save("acme/role", "{}", None)?;
//! let second = store.save("acme/role", r#"{"a": 1}"#, Some(&first))?;
//!
//! // Someone who has only seen the first revision cannot overwrite the second.
//! assert!(matches!(store.save("acme/role", "{}", Some(&first)), Err(Error::Conflict { .. })));
//! store.remove("acme/role", &second)?;
//! # Ok::<(), Error>(())
//! ```

mod file;
mod locked_file;
mod memory;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

pub use file::FileStore;
pub(super) use locked_file::{LockedFile, follow_links};
pub use memory::MemoryStore;
use parking_lot::Mutex;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;

use crate::error::{Error, Result};
use crate::formats::sha256_of;
use crate::value::Secret;

/// The length of the longest name.
pub const MAX_NAME_LEN: usize = 200;

/// Keeps sealed texts by name, and lets no writer overwrite what it has not seen.
///
/// Many threads call a store at once, and many hosts may share what is behind it. Each method blocks, and stopping a
/// run does not interrupt it, so give a store's connections a timeout.
///
/// Every name that provhost passes is [valid](require_valid_name), and names that differ in case are different. A text
/// is JSON, and has to come back byte for byte. Report a failure of your own with [`Error::store`].
pub trait Store: Send + Sync {
    /// Returns the entry that has this name, if there is one.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read. Never return `None` for that: the resource would be created again.
    fn load(&self, name: &str) -> Result<Option<Entry>>;

    /// Stores a text, and returns its revision once it would survive a crash. A store may commit the saves of several
    /// threads together.
    ///
    /// `replaces` is the revision that the entry must have now, or `None` if there must be no entry. Comparing and
    /// writing have to be one atomic step, since that is what keeps two hosts from both creating a resource.
    ///
    /// # Errors
    ///
    /// Returns [`Error::conflict`], and changes nothing, if `replaces` does not match. It may return [`Error::locked`]
    /// if the name was locked through another connection.
    fn save(&self, name: &str, text: &str, replaces: Option<&Revision>) -> Result<Revision>;

    /// Removes the entry, if it has this revision. It is atomic and durable, as [`save`](Store::save) is.
    ///
    /// # Errors
    ///
    /// Fails as [`save`](Store::save) does. It is a conflict if there is no entry.
    fn remove(&self, name: &str, revision: &Revision) -> Result<()>;

    /// Returns the names that start with `prefix`, in any order.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read.
    fn list(&self, prefix: &str) -> Result<Vec<String>>;

    /// Returns the entries whose names start with `prefix`, in any order. By default it loads them one at a time, so
    /// override it if one query can do that.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read.
    fn load_all(&self, prefix: &str) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for name in self.list(prefix)? {
            entries.extend(self.load(&name)?);
        }
        Ok(entries)
    }

    /// Locks a name, which need not have an entry, without waiting. By default it returns `None`, which says that the
    /// store has no locks.
    ///
    /// A lock only makes a second user of a record fail early; revisions keep the store safe without one. The holder
    /// must still be able to save and remove, and a process that dies must not keep its locks.
    ///
    /// # Errors
    ///
    /// Returns [`Error::locked`] if anyone holds the lock already.
    fn lock(&self, _name: &str) -> Result<Option<Lock>> {
        Ok(None)
    }

    /// Returns the directory that the store is in, if it is on this machine. By default there is none.
    ///
    /// Unless the host has a key, the one in `.provhost/key` in that directory encrypts the secrets. Paths are stored
    /// relative to the directory, so that it can be moved.
    fn directory(&self) -> Option<&Path> {
        None
    }

    /// Returns the key that encrypts the secrets if the host has none. It takes the place of the key in the
    /// [`directory`](Store::directory). By default there is none.
    ///
    /// The key is at least 32 random characters. Do not keep it with the entries, where it would protect nothing.
    ///
    /// # Errors
    ///
    /// Fails if the store has a key, but cannot get it.
    fn key(&self) -> Result<Option<Secret<String>>> {
        Ok(None)
    }
}

/// One text in a [`Store`].
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its name.
    pub name: String,
    /// The text, as it was saved.
    pub text: String,
    /// The revision that a save or remove has to name in order to replace it.
    pub revision: Revision,
}

/// Identifies one version of an [`Entry`]. Only its store gives it a meaning, and it displays as the store made it.
///
/// A name must never have one revision for two different texts, even after its entry was removed. So a counter that
/// starts again at 1 will not do. Use a counter for the whole store, or [`Revision::of_text`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Revision(String);

/// A lock on a name in a [`Store`]. Dropping it releases the lock.
pub struct Lock {
    /// The mutex makes the lock `Sync`, whatever the guard is.
    _guard: Mutex<Box<dyn Send>>,
}

impl Entry {
    /// Returns an entry with these fields.
    pub fn new(name: impl Into<String>, text: impl Into<String>, revision: Revision) -> Entry {
        Entry { name: name.into(), text: text.into(), revision }
    }
}

impl Revision {
    /// Returns the revision that displays as `id` does, such as a sequence number or an ETag.
    pub fn new(id: impl fmt::Display) -> Revision {
        Revision(id.to_string())
    }

    /// Returns a revision that is the SHA-256 of a text, in hex.
    pub fn of_text(text: &str) -> Revision {
        Revision(sha256_of(text))
    }

    /// Returns the revision as a string.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Lock {
    /// Returns a lock that is released by dropping `guard`.
    pub fn new(guard: impl Send + 'static) -> Lock {
        Lock { _guard: Mutex::new(Box::new(guard)) }
    }
}

/// Checks that a name has at most [`MAX_NAME_LEN`] characters, starts with an ASCII letter, a digit or `_`, and has
/// only those and `-`, `.` and `/`.
///
/// # Errors
///
/// Returns [`Error::Invalid`] if it does not.
pub fn require_valid_name(name: &str) -> Result<()> {
    let is_word = |char: char| char.is_ascii_alphanumeric() || char == '_';
    if name.len() > MAX_NAME_LEN {
        return Err(Error::Invalid(format!("a record's name is past the limit of {MAX_NAME_LEN} characters")));
    }
    if name.starts_with(is_word) && name.chars().all(|char| is_word(char) || "-./".contains(char)) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{name:?} cannot name a record. Use ASCII letters, digits and _, and after the first character also -, . and /"
    )))
}

/// Fails with a conflict unless the revision that a name has is the one that a writer expects.
fn require_revision(name: &str, found: Option<&Revision>, expected: Option<&Revision>) -> Result<()> {
    if found == expected { Ok(()) } else { Err(Error::conflict(name)) }
}

fn io_error(verb: &str, path: &Path, error: &io::Error) -> Error {
    Error::io(format!("{verb} {}", path.display()), error)
}

impl<S: Store + ?Sized> Store for Arc<S> {
    fn load(&self, name: &str) -> Result<Option<Entry>> {
        S::load(self, name)
    }

    fn save(&self, name: &str, text: &str, replaces: Option<&Revision>) -> Result<Revision> {
        S::save(self, name, text, replaces)
    }

    fn remove(&self, name: &str, revision: &Revision) -> Result<()> {
        S::remove(self, name, revision)
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        S::list(self, prefix)
    }

    fn load_all(&self, prefix: &str) -> Result<Vec<Entry>> {
        S::load_all(self, prefix)
    }

    fn lock(&self, name: &str) -> Result<Option<Lock>> {
        S::lock(self, name)
    }

    fn directory(&self) -> Option<&Path> {
        S::directory(self)
    }

    fn key(&self) -> Result<Option<Secret<String>>> {
        S::key(self)
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Leaves out the text, which has secrets in it if the host does not encrypt.
impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry").field("name", &self.name).field("revision", &self.revision).finish_non_exhaustive()
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lock").finish_non_exhaustive()
    }
}
