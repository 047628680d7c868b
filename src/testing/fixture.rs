//! Sets up what a scenario or a verification needs, and cleans it up afterwards.
//!
//! Each resource has a record file from before it exists until it is deleted, so that it is not lost even if
//! provhost is killed.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::Driver;
use super::interrupt::RunPurpose;
use super::report::{ReportBuilder, Verdict, delete_command};
use super::timeout::{DEFAULT_KILL_AFTER, TimeLimits, with_time_limits};
use super::workspace::Workspace;
use crate::record::{Pending, Record, Target};
use crate::secrets::Secrets;
use crate::{Config, Error, Map, Outcome, PluginSpec, ProviderHandle, Resource, Result, Run};

/// The run, the workspace and the resources of one scenario or verification.
pub(super) struct Fixture<'a> {
    pub(super) driver: &'a Driver<'a>,
    run: Option<Run>,
    /// What the next run will be for.
    purpose: RunPurpose,
    /// The secrets that finished runs have seen. The host masks them only while they are held, and a later step may
    /// quote what an earlier one was given.
    secrets_of_finished_runs: Vec<Arc<Secrets>>,
    workspace: Workspace,
    sharing: Sharing,
    /// The resources, in the order of their creation.
    resources: Vec<Entry>,
}

/// Whether a test may take over the workspace of the one before it, and hand it to the next, if its driver does that.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sharing {
    Allowed,
    Refused,
}

/// One of a fixture's resources.
struct Entry {
    target: Target,
    /// Whether the test made it. One that was imported is someone else's, and is not deleted in the clean-up.
    is_ours: bool,
}

/// A resource that a scenario has created, and has not deleted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CreatedResource {
    /// The `as` name of its step, or else `resource`.
    pub name: String,
    /// The path of its [record](crate::record::Record), which is not locked.
    pub record: PathBuf,
    /// The inputs that it was last given. Unlike those in the record, they include the write-only ones.
    pub inputs: Map,
}

/// Identifies one of a fixture's resources.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct ResourceIndex(usize);

impl<'a> Fixture<'a> {
    pub(super) fn new(driver: &'a Driver<'a>, sharing: Sharing) -> Result<Fixture<'a>> {
        let run = driver.interrupt.begin_run(driver.host, RunPurpose::Test)?;
        let workspace = match driver.idle_workspace.take() {
            Some(idle) if sharing == Sharing::Allowed => idle.into_workspace(),
            _ => Workspace::new(driver.host)?,
        };
        Ok(Fixture {
            driver,
            run: Some(run),
            purpose: RunPurpose::Test,
            secrets_of_finished_runs: Vec::new(),
            workspace,
            sharing,
            resources: Vec::new(),
        })
    }

    pub(super) fn working_dir(&self) -> PathBuf {
        self.workspace.working_dir()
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
    pub(super) fn provider(&mut self, spec: &PluginSpec, config: &Config) -> Result<ProviderHandle> {
        let provider = self.workspace.provider(spec, config)?;
        provider.start(&self.run()?)?;
        Ok(provider)
    }

    /// Registers a resource that is about to be created, so that [`Fixture::clean_up`] will delete it.
    pub(super) fn add_resource(&mut self, target: Target) -> ResourceIndex {
        self.resources.push(Entry { target, is_ours: true });
        ResourceIndex(self.resources.len() - 1)
    }

    /// Registers a resource that is about to be imported. The clean-up leaves it alone.
    pub(super) fn add_foreign_resource(&mut self, target: Target) -> ResourceIndex {
        self.resources.push(Entry { target, is_ours: false });
        ResourceIndex(self.resources.len() - 1)
    }

    /// Has the clean-up delete a resource that was imported, because the test has since made a new one in its place.
    pub(super) fn take_ownership(&mut self, index: ResourceIndex) {
        self.resources[index.0].is_ours = true;
    }

    /// Makes a provider the one that a resource is opened and cleaned up with from now on.
    pub(super) fn set_provider(&mut self, index: ResourceIndex, spec: PluginSpec, config: Config) {
        let target = &mut self.resources[index.0].target;
        target.provider = spec;
        target.config = config;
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
        record.make_temporary();
        Ok(record)
    }

    /// Opens the record of a resource that has been created.
    pub(super) fn open_record(&mut self, index: ResourceIndex) -> Result<Record<'a>> {
        let Target { provider, config, .. } = self.target(index).clone();
        self.open_record_with(index, &provider, &config)
    }

    /// Like [`Fixture::open_record`], but with a provider that need not be the resource's own.
    pub(super) fn open_record_with(
        &mut self,
        index: ResourceIndex,
        spec: &PluginSpec,
        config: &Config,
    ) -> Result<Record<'a>> {
        if !self.has_record(index) {
            return Err(Error::Invalid(format!("{} was deleted, or never created", self.target(index).urn.name())));
        }
        let mut record = Record::open(self.driver.host, self.record_path(index))?;
        let target = self.target(index);
        if (spec, config) != (&target.provider, &target.config) {
            record.set_provider(spec)?;
            record.set_config(config.clone());
            record.accept_config();
        }
        record.lend_provider(self.provider(spec, config)?);
        record.make_temporary();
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
        &self.resources[index.0].target
    }

    /// Returns the path of a resource's record, such as `1-note.json` in the workspace.
    pub(super) fn record_path(&self, index: ResourceIndex) -> PathBuf {
        let name: String = self.target(index).urn.name().chars().filter(char::is_ascii_alphanumeric).take(40).collect();
        self.workspace.directory().join(format!("{}-{name}.json", index.0 + 1))
    }

    /// Returns each resource that the test made and that still has a record, with its name and that record's path.
    pub(super) fn created(&self) -> Vec<(ResourceIndex, &str, PathBuf)> {
        let mut created = Vec::new();
        for (index, entry) in self.resources.iter().enumerate() {
            let index = ResourceIndex(index);
            if entry.is_ours && self.has_record(index) {
                created.push((index, entry.target.urn.name(), self.record_path(index)));
            }
        }
        created
    }

    /// Closes the providers, and leaves the directory and the resources as they are. The report lists their records.
    pub(super) fn keep(mut self, builder: &mut ReportBuilder<'_>) {
        self.finish_run();
        for (index, entry) in self.resources.iter().enumerate() {
            if !entry.is_ours {
                // Such a record would invite the user to delete a resource that the test did not make.
                let _ = fs::remove_file(self.record_path(ResourceIndex(index)));
            }
        }
        builder.report.kept = self.created().into_iter().map(|(_, _, record)| record).collect();
        if builder.report.kept.is_empty() {
            self.workspace.remove();
        } else {
            self.workspace.keep(&builder.report.kept);
        }
    }

    /// Deletes the resources that still exist, newest first, and closes the providers.
    ///
    /// A delete that fails adds a case to the report. The directory is removed, unless a record in it is still needed.
    pub(super) fn clean_up(mut self, builder: &mut ReportBuilder<'_>, timeout: Duration) {
        self.finish_run();
        self.purpose = RunPurpose::CleanUp;
        for index in (0..self.resources.len()).rev().map(ResourceIndex) {
            if let Err(error) = self.delete_resource(index, &mut builder.report.leftovers, timeout) {
                let path = self.record_path(index);
                let reason = format!("{error}\nIts record is kept: {}", delete_command(&path));
                builder.add_case(&format!("clean up {}", self.target(index).urn.name()), Verdict::Failed(reason));
                builder.report.leftovers.push(path);
            }
        }
        self.finish_run();
        if !builder.report.leftovers.is_empty() {
            self.workspace.keep(&builder.report.leftovers);
        } else if self.driver.reuses_workspace && self.sharing == Sharing::Allowed && builder.report.passed() {
            self.driver.idle_workspace.set(self.workspace.into_idle());
        } else {
            self.workspace.remove();
        }
    }

    /// Deletes a resource and its record, if it has one. Adds to `leftovers` if its create is still pending.
    fn delete_resource(&mut self, index: ResourceIndex, leftovers: &mut Vec<PathBuf>, timeout: Duration) -> Result<()> {
        if !self.has_record(index) {
            return Ok(());
        }
        let path = self.record_path(index);
        let mut record = Record::open(self.driver.host, &path)?;
        record.make_temporary();
        if !self.resources[index.0].is_ours {
            return record.forget();
        }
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
        record.lend_provider(self.provider_of(index)?);
        record.set_steps(self.target(index).steps.clone());
        let run = self.run()?;
        let limits = TimeLimits { stop_after: timeout, kill_after: DEFAULT_KILL_AFTER };
        with_time_limits(&run, limits, || record.delete(&run))?.result
    }
}
