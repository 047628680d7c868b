//! The real resources that a benchmark creates on one provider.
//!
//! Each has a record file from before it exists until it is deleted, so that not even SIGKILL loses it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::record::{Pending, Record, Records, Refresh, Target};
use crate::store::{Entry, MemoryStore, Revision, Store};
use crate::testing::timeout::{DEFAULT_KILL_AFTER, DEFAULT_TIMEOUT, TimeLimits, with_time_limits};
use crate::{Error, Host, ProviderHandle, Result, Run};

/// The records of one provider's resources, in a temporary directory. A resource is named by its number.
pub(super) struct Resources<'a> {
    files: RecordFiles,
    records: Records<'a>,
    target: Target,
}

impl<'a> Resources<'a> {
    pub(super) fn new(host: &'a Host, target: Target) -> Result<Resources<'a>> {
        let directory = tempfile::Builder::new()
            .prefix("provhost-bench-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(host.temp_dir())
            .map_err(|error| Error::io("make a temporary directory", &error))?;
        let files = RecordFiles { directory: directory.path().into(), entries: MemoryStore::new() };
        let records = Records::new(host, files.clone())?.without_locks();
        // From here on, only `remove_directory` may remove it, since it may hold the only trace of a resource.
        let _ = directory.keep();
        Ok(Resources { files, records, target })
    }

    /// Returns an empty record whose calls go to `provider`. Its changes make no Read of their own.
    pub(super) fn new_record(&self, name: &str, provider: &ProviderHandle) -> Result<Record<'a>> {
        let mut record = self.records.new_record(name, self.target.clone())?;
        record.lend_provider(provider.clone());
        record.make_temporary();
        record.set_refresh(Refresh::WhenInDoubt);
        Ok(record)
    }

    /// Returns the names of the resources that exist, or may exist.
    pub(super) fn remaining(&self) -> Vec<String> {
        self.files.list("").unwrap_or_default()
    }

    /// Deletes a resource and its record, unless it has no record. `provider` is called only if there is a resource.
    ///
    /// It fails if the outcome of the create is not known. The record is then the only evidence of what was made.
    pub(super) fn delete(
        &self,
        run: &Run,
        name: &str,
        provider: impl FnOnce() -> Result<ProviderHandle>,
    ) -> Result<()> {
        let mut record = match self.records.open(name) {
            Err(Error::NoRecord { .. }) => return Ok(()),
            opened => opened?,
        };
        if matches!(record.pending(), Some(Pending::Create { .. })) {
            return Err(Error::Pending { urn: record.urn().clone() });
        }
        record.lend_provider(provider()?);
        record.make_temporary();
        let limits = TimeLimits { stop_after: DEFAULT_TIMEOUT, kill_after: DEFAULT_KILL_AFTER };
        with_time_limits(run, limits, || record.delete(run))?.result
    }

    pub(super) fn record_path(&self, name: &str) -> PathBuf {
        self.files.path(name)
    }

    /// Removes the directory, unless a record in it is still needed.
    pub(super) fn remove_directory(&self) {
        if self.remaining().is_empty() {
            let _ = fs::remove_dir_all(&self.files.directory);
        }
    }
}

/// A store that writes each entry as a record file, and does not wait for the disk.
///
/// A file outlasts this process however that ends. Making it outlast the machine too would take longer than many
/// providers' calls do, and the benchmark would measure the disk.
#[derive(Clone)]
struct RecordFiles {
    directory: PathBuf,
    entries: MemoryStore,
}

impl RecordFiles {
    fn path(&self, name: &str) -> PathBuf {
        self.directory.join(format!("{name}.json"))
    }
}

impl Store for RecordFiles {
    fn load(&self, name: &str) -> Result<Option<Entry>> {
        self.entries.load(name)
    }

    fn save(&self, name: &str, text: &str, replaces: Option<&Revision>) -> Result<Revision> {
        let path = self.path(name);
        let partial = path.with_extension("partial");
        let written = fs::write(&partial, text).and_then(|()| fs::rename(&partial, &path));
        written.map_err(|error| Error::io(format!("write {}", path.display()), &error))?;
        self.entries.save(name, text, replaces)
    }

    fn remove(&self, name: &str, revision: &Revision) -> Result<()> {
        // A file that stays only names a resource which is gone, and it goes with the directory.
        let _ = fs::remove_file(self.path(name));
        self.entries.remove(name, revision)
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.entries.list(prefix)
    }

    fn directory(&self) -> Option<&Path> {
        Some(&self.directory)
    }
}
