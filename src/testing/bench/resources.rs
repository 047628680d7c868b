//! The real resources that a benchmark creates on one provider.
//!
//! Each has a record file from before it exists until it is deleted, so that not even SIGKILL loses it.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use parking_lot::Mutex;

use crate::record::{Pending, Record, Refresh, Target};
use crate::testing::timeout::{DEFAULT_KILL_AFTER, DEFAULT_TIMEOUT, TimeLimits, with_time_limits};
use crate::{Error, Host, ProviderHandle, Result, Run};

/// The records of one provider's resources, in a temporary directory. Each resource goes by its number.
pub(super) struct Resources<'a> {
    host: &'a Host,
    directory: PathBuf,
    target: Target,
    /// The resources that exist, or may exist.
    remaining: Mutex<BTreeSet<usize>>,
}

impl<'a> Resources<'a> {
    pub(super) fn new(host: &'a Host, target: Target) -> Result<Resources<'a>> {
        let directory = tempfile::Builder::new()
            .prefix("provhost-bench-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(host.temp_dir())
            .map_err(|error| Error::io("make a temporary directory", &error))?;
        // Only `remove_directory` may remove it, since it may hold the only trace of a resource.
        Ok(Resources { host, directory: directory.keep(), target, remaining: Mutex::default() })
    }

    /// Returns an empty record whose calls go to `provider`. Its changes make no Read of their own.
    ///
    /// The resource counts as remaining until [`delete`](Self::delete) finds that it has no record.
    pub(super) fn new_record(&self, number: usize, provider: &ProviderHandle) -> Result<Record<'a>> {
        let mut record = Record::new(self.host, self.record_path(number), self.target.clone())?;
        self.remaining.lock().insert(number);
        record.lend_provider(provider.clone());
        record.make_temporary();
        record.set_refresh(Refresh::WhenInDoubt);
        Ok(record)
    }

    pub(super) fn remaining(&self) -> BTreeSet<usize> {
        self.remaining.lock().clone()
    }

    /// Deletes a resource and its record, unless it has no record. `provider` is called only if there is a resource.
    ///
    /// It fails if the outcome of the create is not known. The record is then the only evidence of what was made.
    pub(super) fn delete(
        &self,
        run: &Run,
        number: usize,
        provider: impl FnOnce() -> Result<ProviderHandle>,
    ) -> Result<()> {
        let path = self.record_path(number);
        if path.try_exists().unwrap_or(true) {
            let mut record = Record::open(self.host, path)?;
            if matches!(record.pending(), Some(Pending::Create { .. })) {
                return Err(Error::Pending { urn: record.urn().clone() });
            }
            record.lend_provider(provider()?);
            record.make_temporary();
            let limits = TimeLimits { stop_after: DEFAULT_TIMEOUT, kill_after: DEFAULT_KILL_AFTER };
            with_time_limits(run, limits, || record.delete(run))?.result?;
        }
        self.remaining.lock().remove(&number);
        Ok(())
    }

    pub(super) fn record_path(&self, number: usize) -> PathBuf {
        self.directory.join(format!("{number}.json"))
    }

    /// Removes the directory, unless a record in it is still needed.
    pub(super) fn remove_directory(&self) {
        if self.remaining.lock().is_empty() {
            let _ = fs::remove_dir_all(&self.directory);
        }
    }
}
