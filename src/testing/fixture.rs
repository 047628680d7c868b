//! Sets up what a scenario or a verification needs, and cleans it up afterwards.
//!
//! Each resource has a record file from before it exists until it is deleted, so that not even a crash loses it.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use super::Driver;
use super::interrupt::RunPurpose;
use super::report::{ReportBuilder, Verdict};
use super::timeout::{DEFAULT_KILL_AFTER, TimeLimits, with_time_limits};
use crate::host::ProviderGroup;
use crate::record::{Pending, Record, Target};
use crate::secrets::Secrets;
use crate::{Config, Error, Outcome, PluginSpec, ProviderHandle, Resource, Result, Run};

/// The subdirectory in which a scenario's plugins run.
const WORKING_DIR: &str = "work";

/// The run, the providers, the temporary directory and the resources of one scenario or verification.
pub(super) struct Fixture<'a> {
    driver: &'a Driver<'a>,
    /// A temporary directory that holds the records and [`WORKING_DIR`].
    directory: PathBuf,
    run: Option<Run>,
    /// What the next run will be for.
    purpose: RunPurpose,
    /// The secrets that finished runs have seen. The host masks them only while they are held, and a later step may
    /// quote what an earlier one was given.
    secrets_of_finished_runs: Vec<Arc<Secrets>>,
    providers: ProviderGroup,
    /// The resources, in the order of their creation.
    targets: Vec<Target>,
}

/// Identifies one of a fixture's resources.
#[derive(Clone, Copy, Default)]
pub(super) struct ResourceIndex(usize);

impl<'a> Fixture<'a> {
    pub(super) fn new(driver: &'a Driver<'a>) -> Result<Fixture<'a>> {
        let run = driver.interrupt.begin_run(driver.host, RunPurpose::Test)?;
        let directory = create_directory(driver.host.temp_dir())
            .map_err(|error| Error::io("make a temporary directory", &error))?;
        Ok(Fixture {
            driver,
            directory,
            run: Some(run),
            purpose: RunPurpose::Test,
            secrets_of_finished_runs: Vec::new(),
            providers: driver.host.provider_group(),
            targets: Vec::new(),
        })
    }

    pub(super) fn working_dir(&self) -> PathBuf {
        self.directory.join(WORKING_DIR)
    }

    /// Returns the current run, or begins a new one if that was stopped.
    pub(super) fn run(&mut self) -> Result<Run> {
        if self.run.as_ref().is_some_and(Run::is_stopped) {
            self.finish_run();
        }
        let run = match self.run.take() {
            Some(run) => run,
            None => self.driver.interrupt.begin_run(self.driver.host, self.purpose)?,
        };
        Ok(self.run.insert(run).non_owning())
    }

    /// Finishes the current run. If it was stopped, returns an error for each plugin that did not answer the stop.
    pub(super) fn finish_run(&mut self) -> Vec<Error> {
        let Some(run) = self.run.take() else { return Vec::new() };
        self.secrets_of_finished_runs.push(run.secrets().clone());
        match run.finish() {
            Outcome::Stopped { unanswered } => unanswered,
            _ => Vec::new(),
        }
    }

    /// Returns a running provider, and starts it if necessary.
    ///
    /// The same spec and configuration always get the same process, because a provider may keep its resources in memory.
    pub(super) fn provider(&mut self, spec: &PluginSpec, config: &Config) -> Result<ProviderHandle> {
        let provider = self.providers.provider(spec, config, None)?;
        provider.start(&self.run()?)?;
        Ok(provider)
    }

    /// Registers a resource that is about to be created, so that [`Fixture::clean_up`] will delete it.
    pub(super) fn add_resource(&mut self, target: Target) -> ResourceIndex {
        self.targets.push(target);
        ResourceIndex(self.targets.len() - 1)
    }

    /// Returns a resource's provider, and starts it if necessary.
    pub(super) fn provider_of(&mut self, index: ResourceIndex) -> Result<ProviderHandle> {
        let Target { provider, config, .. } = self.target(index).clone();
        self.provider(&provider, &config)
    }

    /// Returns an empty record, for a resource that has yet to be created.
    pub(super) fn new_record(&mut self, index: ResourceIndex) -> Result<Record<'a>> {
        let mut record = Record::new(self.driver.host, self.record_path(index), self.target(index).clone())?;
        record.lend_provider(self.provider_of(index)?);
        record.silence_key_warnings();
        Ok(record)
    }

    /// Opens the record of a resource that has been created.
    pub(super) fn open_record(&mut self, index: ResourceIndex) -> Result<Record<'a>> {
        if !self.has_record(index) {
            return Err(Error::Invalid(format!("{} was deleted, or never created", self.target(index).urn.name())));
        }
        let mut record = Record::open(self.driver.host, self.record_path(index))?;
        record.lend_provider(self.provider_of(index)?);
        record.silence_key_warnings();
        record.set_steps(self.target(index).steps.clone());
        Ok(record)
    }

    /// Returns the resource that a record holds, without starting its provider.
    pub(super) fn stored_resource(&self, index: ResourceIndex) -> Option<Resource> {
        let record = Record::open(self.driver.host, self.record_path(index)).ok()?;
        record.resource().cloned()
    }

    pub(super) fn has_record(&self, index: ResourceIndex) -> bool {
        self.record_path(index).exists()
    }

    fn target(&self, index: ResourceIndex) -> &Target {
        &self.targets[index.0]
    }

    /// Returns the path of a resource's record, such as `1-note.json` in the fixture's directory.
    fn record_path(&self, index: ResourceIndex) -> PathBuf {
        let name: String = self.target(index).urn.name().chars().filter(char::is_ascii_alphanumeric).take(40).collect();
        self.directory.join(format!("{}-{name}.json", index.0 + 1))
    }

    /// Deletes the resources that still exist, newest first, and closes the providers.
    ///
    /// A delete that fails adds a case to the report. The directory is removed, unless a record in it is still needed.
    pub(super) fn clean_up(mut self, builder: &mut ReportBuilder<'_>, timeout: Duration) {
        self.finish_run();
        self.purpose = RunPurpose::CleanUp;
        for index in (0..self.targets.len()).rev().map(ResourceIndex) {
            if let Err(error) = self.delete_resource(index, &mut builder.report.leftovers, timeout) {
                let path = self.record_path(index);
                let command = shell_words::join(["provhost", "delete", "--state", &path.to_string_lossy()]);
                let reason = format!("{error}\nIts record is kept: {command}");
                builder.add_case(&format!("clean up {}", self.target(index).urn.name()), Verdict::Failed(reason));
                builder.report.leftovers.push(path);
            }
        }
        self.providers.close();
        if builder.report.leftovers.is_empty() {
            let _ = fs::remove_dir_all(&self.directory);
        }
    }

    /// Deletes a resource and its record, if it has one. Adds to `leftovers` if its create is still pending.
    fn delete_resource(&mut self, index: ResourceIndex, leftovers: &mut Vec<PathBuf>, timeout: Duration) -> Result<()> {
        if !self.has_record(index) {
            return Ok(());
        }
        let path = self.record_path(index);
        let mut record = Record::open(self.driver.host, &path)?;
        // A create with an unknown outcome is not a failure here, because its step has already passed or failed. But
        // its record is the only evidence of what it may have made, so a copy is kept and reported.
        if matches!(record.pending(), Some(Pending::Create { .. })) {
            let copy = path.with_extension("pending.json");
            fs::copy(&path, &copy).map_err(|error| Error::io(format!("write {}", copy.display()), &error))?;
            leftovers.push(copy);
            record.forget_pending_create()?;
        }
        if record.resource().is_none() && record.replaced().next().is_none() {
            return record.forget();
        }
        // There is something to delete, so open the record again, this time with its provider.
        drop(record);
        let record = self.open_record(index)?;
        let run = self.run()?;
        let limits = TimeLimits { stop_after: timeout, kill_after: DEFAULT_KILL_AFTER };
        with_time_limits(&run, limits, || record.delete(&run))?.result
    }
}

/// Creates a fixture's directory, which only its owner can read, and returns its canonical path.
fn create_directory(parent: &Path) -> io::Result<PathBuf> {
    let owner_only = fs::Permissions::from_mode(0o700);
    let directory = tempfile::Builder::new().prefix("provhost-test-").permissions(owner_only).tempdir_in(parent)?;
    fs::create_dir(directory.path().join(WORKING_DIR))?;
    directory.keep().canonicalize()
}
