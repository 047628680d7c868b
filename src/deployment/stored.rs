//! A deployment's state in a store: a record for each resource, the outputs, and one lock for all of them.

use std::collections::BTreeMap;

use super::declaration::DEFAULT_NAME;
use super::graph::require_valid_name;
use crate::error::{Error, Result};
use crate::host::Host;
use crate::state::record::{Pending, Record, Records, State};
use crate::state::store::{Lock, Store};
use crate::value::{Map, suggestion};

/// What a store has of one deployment. Reading it starts no provider and takes no lock.
///
/// Its methods block until the store has answered. Each fails if the store does, or if a record cannot be
/// [opened](Record::open).
#[derive(Clone, Debug)]
pub struct StoredDeployment<'a> {
    pub(super) records: Records<'a>,
    name: String,
}

#[allow(clippy::missing_errors_doc, reason = "the type's own doc has them, once for all methods")]
impl<'a> StoredDeployment<'a> {
    /// Returns the deployment that has the default name.
    pub fn new<S: Store + Clone + 'static>(host: &'a Host, store: &S) -> Result<StoredDeployment<'a>> {
        StoredDeployment::named(&Records::new(host, store.clone())?, DEFAULT_NAME)
    }

    /// Returns the deployment that has this [name](super::Deployment::name).
    pub fn named(records: &Records<'a>, name: &str) -> Result<StoredDeployment<'a>> {
        require_valid_name(name)?;
        Ok(StoredDeployment { records: records.clone().for_one_batch(), name: name.into() })
    }

    /// Returns the state of each resource, by name.
    pub fn resources(&self) -> Result<BTreeMap<String, State>> {
        Ok(self.open_all()?.into_iter().map(|(name, record)| (name, record.state().clone())).collect())
    }

    /// Returns the state of one resource. It is an [`Error::Invalid`] if there is none of that name.
    pub fn resource(&self, name: &str) -> Result<State> {
        Ok(self.open_existing(name)?.state().clone())
    }

    /// Returns the outputs of the last apply.
    pub fn outputs(&self) -> Result<Map> {
        match self.records.store().load(&self.outputs_key())? {
            Some(entry) => self.records.unseal(&entry.text),
            None => Ok(Map::new()),
        }
    }

    /// Drops a resource from the state, and leaves the real one as it is. It fails with [`Error::Locked`] while someone
    /// is planning or applying.
    pub fn forget(&self, name: &str) -> Result<()> {
        let _lock = self.lock()?;
        self.open_existing(name)?.forget()
    }

    /// Clears a resource's interrupted create, so that the next apply makes it again. Call it once you have made sure
    /// that the create left nothing. It takes the lock, as [`forget`](Self::forget) does.
    pub fn forget_pending_create(&self, name: &str) -> Result<()> {
        let _lock = self.lock()?;
        let mut record = self.open_existing(name)?;
        let is_pending = matches!(record.pending(), Some(Pending::Create { .. }));
        let has_nothing_else = record.resource().is_none() && record.replaced().next().is_none();
        if is_pending && has_nothing_else { record.forget() } else { record.forget_pending_create() }
    }

    /// Fails if the outputs are real and the host is mocked. They may be all that a deployment stores, and an apply
    /// replaces them without reading them.
    pub(super) fn require_outputs_of_same_world(&self) -> Result<()> {
        let has_no_record = || Ok::<_, Error>(self.records.list(&self.key(""))?.is_empty());
        if self.records.host().is_mocked() && has_no_record()? {
            self.outputs()?;
        }
        Ok(())
    }

    pub(super) fn lock(&self) -> Result<Option<Lock>> {
        self.records.store().lock(&self.name)
    }

    /// The name that a resource's record has in the store.
    pub(super) fn key(&self, resource: &str) -> String {
        format!("{}/resources/{resource}", self.name)
    }

    fn outputs_key(&self) -> String {
        format!("{}/outputs", self.name)
    }

    /// Like `open_all`, for someone who holds the lock. If that fails, it finishes any rename that a killed apply left
    /// half done, and tries again.
    pub(super) fn open_all_for_change(&self) -> Result<BTreeMap<String, Record<'a>>> {
        let opened = self.open_all();
        if opened.is_err() && self.records.finish_renames(&self.key(""))? {
            return self.open_all();
        }
        opened
    }

    fn open_all(&self) -> Result<BTreeMap<String, Record<'a>>> {
        let prefix = self.key("");
        let records = self.records.open_all(&prefix)?;
        Ok(records.into_iter().map(|(key, record)| (key[prefix.len()..].to_owned(), record)).collect())
    }

    pub(super) fn open(&self, name: &str) -> Result<Option<Record<'a>>> {
        match self.records.open(&self.key(name)) {
            Err(Error::NoRecord { .. }) => Ok(None),
            opened => opened.map(Some),
        }
    }

    fn open_existing(&self, name: &str) -> Result<Record<'a>> {
        require_valid_name(name)?;
        if let Some(record) = self.open(name)? {
            return Ok(record);
        }
        let prefix = self.key("");
        let names: Vec<String> = self.records.list(&prefix)?.iter().map(|key| key[prefix.len()..].into()).collect();
        Err(Error::Invalid(format!("the state has no resource named {name}{}", suggestion(name, &names))))
    }

    pub(super) fn save_outputs(&self, outputs: &Map) -> Result<()> {
        let (store, key) = (self.records.store(), self.outputs_key());
        match (store.load(&key)?.map(|entry| entry.revision), outputs.is_empty()) {
            (None, true) => Ok(()),
            (Some(revision), true) => store.remove(&key, &revision),
            (revision, false) => store.save(&key, &self.records.seal(outputs)?, revision.as_ref()).map(drop),
        }
    }
}
