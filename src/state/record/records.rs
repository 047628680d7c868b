//! [`Records`]: the records in one [`Store`].

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::binding::Lookups;
use super::relative_paths::PathBase;
use super::storage::{Storage, StoreSlot, real_directory};
use super::{Import, Record, State, Target, format, sealed};
use crate::error::{Error, Result};
use crate::host::Host;
use crate::run::Run;
use crate::secrets::Vault;
use crate::state::store::{Entry, Lock, MemoryStore, Store, require_valid_name};
use crate::state::{Options, PathChange};
use crate::value::Map;

/// Creates and opens the records in a [`Store`], by name. It is cheap to clone, and threads can share it.
///
/// Its methods block until the store has answered. Each fails with [`Error::Invalid`] if a name is not
/// [valid](require_valid_name), and passes on the store's own errors. Where an error has a `path`, it is the name.
///
/// ```
/// use provhost::record::{Records, Replace, Target};
/// use provhost::store::MemoryStore;
/// use provhost::{Host, props};
///
/// # let directory = tempfile::tempdir().unwrap();
/// let host = Host::builder().working_dir(directory.path()).build()?;
/// let records = Records::new(&host, MemoryStore::new())?;
/// let run = host.begin()?;
/// records.create(&run, "acme/note", Target::of("fs:index:File")?, props! { "path": "note", "content": "one" })?;
///
/// let mut record = records.open("acme/note")?;
/// record.update(&run, props! { "path": "note", "content": "two" }, Replace::Refuse)?;
/// record.delete(&run)?;
/// assert!(records.list("acme/")?.is_empty());
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone)]
pub struct Records<'a> {
    host: &'a Host,
    store: Arc<dyn Store>,
    /// Each record gets a clone. Clones share the key, so it is read only once.
    pub(super) vault: Vault,
    pub(super) base: PathBase,
    takes_locks: bool,
    lookups: Option<Arc<Lookups>>,
}

impl<'a> Records<'a> {
    /// Returns the records in a store, after making sure that there is a key to encrypt their secrets.
    ///
    /// That is the host's key or passphrase, or else the store's [key](Store::key), or else the key file in the store's
    /// [directory](Store::directory), which is made when it is first needed.
    ///
    /// # Errors
    ///
    /// Returns [`Error::NoKey`] if there is none of those. It also fails if the key or the directory is not usable.
    pub fn new(host: &'a Host, store: impl Store + 'static) -> Result<Records<'a>> {
        let directory = store.directory().map(|directory| real_directory(host, directory)).transpose()?;
        let vault = match (store.key()?, &directory) {
            (Some(key), _) => host.keyed_vault().with_default_key(key.expose())?,
            (None, Some(directory)) => host.vault(directory),
            (None, None) => host.keyed_vault(),
        };
        vault.require_key()?;
        let base = directory.as_deref().map_or_else(PathBase::absolute, PathBase::at);
        Ok(Records { host, store: Arc::new(store), vault, base, takes_locks: true, lookups: None })
    }

    /// Stores the paths of a provider and of its working directory relative to `directory`, so that the records keep
    /// working when the program is installed somewhere else.
    ///
    /// By default they are relative to the store's [directory](Store::directory), or absolute if it has none.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Io`] if the directory does not exist.
    pub fn relative_to(self, directory: impl AsRef<Path>) -> Result<Records<'a>> {
        let base = PathBase::at(&real_directory(self.host, directory.as_ref())?);
        Ok(Records { base, ..self })
    }

    /// Opens records without [locking](Store::lock) each one. It is for a caller who holds one lock for many records.
    /// Revisions still keep two writers from overwriting each other.
    #[must_use]
    pub fn without_locks(self) -> Records<'a> {
        Records { takes_locks: false, ..self }
    }

    /// Returns these records as a *batch*: for one short piece of work, whose caller holds a lock for them all. The
    /// records of a batch share a cache of providers, so a provider that is installed meanwhile is not seen.
    pub(crate) fn for_one_batch(self) -> Records<'a> {
        Records { lookups: Some(Arc::default()), ..self.without_locks() }
    }

    /// Returns records with the same settings that are only in memory, and that start with a copy of the named one.
    pub(crate) fn in_memory(&self, copied: Option<&str>) -> Result<Records<'a>> {
        let store = MemoryStore::new();
        if let Some(name) = copied
            && let Some(entry) = self.store.load(name)?
        {
            store.save(name, &entry.text, None)?;
        }
        Ok(Records { store: Arc::new(store), ..self.clone() })
    }

    pub(crate) fn host(&self) -> &'a Host {
        self.host
    }

    /// Like [`new_record`](Self::new_record), for a name that will have no entry by the time of the apply.
    pub(crate) fn unstored_record(&self, name: &str, target: Target) -> Record<'a> {
        self.in_batch(Record::empty(self.host, self.storage(name, None, None).0, target))
    }

    /// Gives a record the batch's cache of providers, if these records are a batch.
    fn in_batch(&self, mut record: Record<'a>) -> Record<'a> {
        record.binding.lookups.clone_from(&self.lookups);
        record
    }

    /// Returns the store.
    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// Returns a record for a resource that has yet to be created. Nothing is written until its apply.
    ///
    /// # Errors
    ///
    /// Fails as [`Record::new`] does.
    pub fn new_record(&self, name: &str, target: Target) -> Result<Record<'a>> {
        Record::new_in(self.host, self.lock_and_load(name)?, target)
    }

    /// Creates a resource and its record, and blocks until that has finished.
    ///
    /// # Errors
    ///
    /// Fails as [`Record::create`] does. If someone else creates the record meanwhile, the error is
    /// [`Error::Conflict`], and no second resource is created.
    pub fn create(&self, run: &Run, name: &str, target: Target, inputs: Map) -> Result<Record<'a>> {
        self.new_record(name, target)?.create_resource(run, inputs)
    }

    /// Creates a record for a resource that already exists, and infers its inputs.
    ///
    /// # Errors
    ///
    /// Fails as [`Record::import`] does.
    pub fn import(&self, run: &Run, name: &str, target: Target, id: &str) -> Result<Record<'a>> {
        let (record, _changes) = self.import_with(run, name, target, Import::new(id))?;
        Ok(record)
    }

    /// Creates a record for a resource that already exists, and also returns what an update would change in it.
    ///
    /// # Errors
    ///
    /// Fails as [`Record::import_with`] does.
    pub fn import_with(
        &self,
        run: &Run,
        name: &str,
        target: Target,
        import: Import,
    ) -> Result<(Record<'a>, Vec<PathChange>)> {
        Record::import_in(self.host, run, self.lock_and_load(name)?, target, import)
    }

    /// Opens an existing record. No provider is started yet.
    ///
    /// # Errors
    ///
    /// Fails as [`Record::open`] does.
    pub fn open(&self, name: &str) -> Result<Record<'a>> {
        Ok(self.in_batch(Record::open_in(self.host, self.lock_and_load(name)?)?))
    }

    /// Returns the record for a target, whether or not it exists yet. An [update](Record::update) then creates or updates
    /// the resource.
    ///
    /// An existing record [takes on the target](Record::set_target), and so gets today's credentials. It keeps its stored
    /// options if the target has none.
    ///
    /// # Errors
    ///
    /// Returns [`Error::RecordExists`] if the record is of another type. Otherwise it fails as [`open`](Self::open) does.
    pub fn open_or_new(&self, name: &str, mut target: Target) -> Result<Record<'a>> {
        let loaded = self.lock_and_load(name)?;
        if loaded.1.is_none() {
            return Record::new_in(self.host, loaded, target);
        }
        let mut record = Record::open_in(self.host, loaded)?;
        if !record.urn().has_type_of(&target.urn) {
            return Err(Error::RecordExists { path: name.into() });
        }
        if target.options == Options::default() {
            target.options = record.options().clone();
        }
        record.set_target(target);
        Ok(record)
    }

    /// Opens every record whose name starts with `prefix`, with one [`Store::load_all`], and returns them by name.
    ///
    /// # Errors
    ///
    /// Fails if any of them cannot be [opened](Records::open).
    pub fn open_all(&self, prefix: &str) -> Result<BTreeMap<String, Record<'a>>> {
        let mut records = BTreeMap::new();
        for entry in self.store.load_all(prefix)? {
            // The entry may have changed before it was locked. The record's first write then finds the conflict.
            let name = entry.name.clone();
            let lock = self.lock(&name)?;
            let record = Record::open_in(self.host, self.storage(&name, lock, Some(entry)))?;
            records.insert(name, self.in_batch(record));
        }
        Ok(records)
    }

    /// Reads a record as it was last written, even while someone has it open.
    ///
    /// # Errors
    ///
    /// Fails as [`load`](super::load) does.
    pub fn load(&self, name: &str) -> Result<State> {
        require_valid_name(name)?;
        let entry = self.store.load(name)?.ok_or_else(|| Error::NoRecord { path: name.into() })?;
        format::read(&entry.text, name.as_ref(), &self.base, &mut self.vault.clone())
    }

    /// Returns the names that start with `prefix`, in order.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read.
    pub fn list(&self, prefix: &str) -> Result<Vec<String>> {
        let mut names = self.store.list(prefix)?;
        names.sort();
        Ok(names)
    }

    /// Like [`Host::seal`], but uses the key that these records use.
    ///
    /// # Errors
    ///
    /// Fails as [`Host::seal`] does.
    pub fn seal<T: Serialize + ?Sized>(&self, value: &T) -> Result<String> {
        sealed::seal(self.host, value, self.vault.clone())
    }

    /// Opens what [`seal`](Records::seal) returned.
    ///
    /// # Errors
    ///
    /// Fails as [`Host::unseal`] does.
    pub fn unseal<T: DeserializeOwned>(&self, text: &str) -> Result<T> {
        sealed::unseal(text, self.vault.clone())
    }

    pub(super) fn lock(&self, name: &str) -> Result<Option<Lock>> {
        require_valid_name(name)?;
        if self.takes_locks { self.store.lock(name) } else { Ok(None) }
    }

    fn lock_and_load(&self, name: &str) -> Result<(Storage, Option<String>)> {
        let lock = self.lock(name)?;
        Ok(self.storage(name, lock, self.store.load(name)?))
    }

    /// Returns the storage of one record, and its text if it has been stored.
    fn storage(&self, name: &str, lock: Option<Lock>, entry: Option<Entry>) -> (Storage, Option<String>) {
        let (text, revision) = entry.map(|entry| (entry.text, entry.revision)).unzip();
        let slot = StoreSlot::new(self.store.clone(), name, revision, lock);
        (Storage::in_store(slot, self.base.clone(), self.vault.clone()), text)
    }
}

impl fmt::Debug for Records<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Records").field("directory", &self.store.directory()).finish_non_exhaustive()
    }
}
