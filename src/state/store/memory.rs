//! The store that keeps its entries in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Entry, Lock, Revision, Store, require_revision};
use crate::error::{Error, Result};
use crate::secrets::random_key;
use crate::value::Secret;

/// A [`Store`] in memory, for tests. Clones are the same store, and its entries are lost with the last of them.
///
/// It has locks, and a random [key](Store::key) that lasts as long as it does, so its host needs none.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    entries: BTreeMap<String, Entry>,
    /// The number of saves so far, which is also the newest revision.
    saves: u64,
    locked_names: BTreeSet<String>,
    key: Option<String>,
}

/// Releases a lock when it is dropped.
struct Unlock {
    store: MemoryStore,
    name: String,
}

impl MemoryStore {
    /// Returns an empty store.
    pub fn new() -> MemoryStore {
        MemoryStore::default()
    }
}

impl Contents {
    fn revision(&self, name: &str) -> Option<&Revision> {
        self.entries.get(name).map(|entry| &entry.revision)
    }
}

impl Store for MemoryStore {
    fn load(&self, name: &str) -> Result<Option<Entry>> {
        Ok(self.0.lock().entries.get(name).cloned())
    }

    fn save(&self, name: &str, text: &str, replaces: Option<&Revision>) -> Result<Revision> {
        let mut contents = self.0.lock();
        require_revision(name, contents.revision(name), replaces)?;
        contents.saves += 1;
        let revision = Revision::new(contents.saves);
        contents.entries.insert(name.into(), Entry::new(name, text, revision.clone()));
        Ok(revision)
    }

    fn remove(&self, name: &str, revision: &Revision) -> Result<()> {
        let mut contents = self.0.lock();
        require_revision(name, contents.revision(name), Some(revision))?;
        contents.entries.remove(name);
        Ok(())
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        let contents = self.0.lock();
        let names = contents.entries.range(prefix.to_owned()..).map(|(name, _)| name);
        Ok(names.take_while(|name| name.starts_with(prefix)).cloned().collect())
    }

    fn lock(&self, name: &str) -> Result<Option<Lock>> {
        if !self.0.lock().locked_names.insert(name.into()) {
            return Err(Error::locked(name));
        }
        Ok(Some(Lock::new(Unlock { store: self.clone(), name: name.into() })))
    }

    fn key(&self) -> Result<Option<Secret<String>>> {
        let mut contents = self.0.lock();
        if contents.key.is_none() {
            contents.key = Some(random_key()?);
        }
        Ok(contents.key.clone().map(Secret::new))
    }
}

impl Drop for Unlock {
    fn drop(&mut self) {
        self.store.0.lock().locked_names.remove(&self.name);
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").field("entries", &self.0.lock().entries.len()).finish_non_exhaustive()
    }
}
