//! What a scenario or a verification has set up: its run, providers, folder and resources.
//!
//! Each resource has a record from before it exists until it is gone, so that not even a crash loses it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::RecvTimeoutError::Timeout;

use super::interrupt::Purpose;
use super::report::Tally;
use super::{Driver, Verdict};
use crate::discovery::PluginSpec;
use crate::error::{Error, Result};
use crate::host::{Config, ProviderHandle};
use crate::resource::Resource;
use crate::run::{Outcome, Run};
use crate::secrets::Secrets;
use crate::state::record::{Pending, Record, Target};
use crate::sync;

/// How long a step or a delete may take, unless a scenario says otherwise.
pub(super) const TIMEOUT: Duration = Duration::from_secs(600);
/// How long work has to end after its stop, unless a scenario says otherwise.
pub(super) const WIND_DOWN: Duration = Duration::from_secs(5);

pub(super) struct Rig<'a> {
    driver: &'a Driver<'a>,
    /// Holds the records, and the working folder.
    folder: PathBuf,
    run: Option<Run>,
    /// Those of its finished runs, since a later step may quote what an earlier one was given.
    earlier_secrets: Vec<Arc<Secrets>>,
    purpose: Purpose,
    providers: Vec<(PluginSpec, Config, ProviderHandle)>,
    /// In the order of their creation.
    targets: Vec<Target>,
}

impl<'a> Rig<'a> {
    pub(super) fn new(driver: &'a Driver<'a>) -> Result<Rig<'a>> {
        let make = || {
            let owner_only = fs::Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new()
                .prefix("provhost-test-")
                .permissions(owner_only)
                .tempdir_in(driver.host.temp_dir())?;
            fs::create_dir(folder.path().join("work"))?;
            folder.keep().canonicalize()
        };
        let run = Some(driver.interrupt.begin(driver.host, Purpose::Work)?);
        let folder = make().map_err(|error| Error::io("make a temporary folder", &error))?;
        Ok(Rig {
            driver,
            folder,
            run,
            earlier_secrets: Vec::new(),
            purpose: Purpose::Work,
            providers: Vec::new(),
            targets: Vec::new(),
        })
    }

    pub(super) fn working_dir(&self) -> PathBuf {
        self.folder.join("work")
    }

    /// The present run, or a new one if that was stopped.
    pub(super) fn run(&mut self) -> Result<Run> {
        if self.run.as_ref().is_some_and(Run::is_stopped) {
            self.finish_run();
        }
        let run = self.run.take().map_or_else(|| self.driver.interrupt.begin(self.driver.host, self.purpose), Ok)?;
        Ok(self.run.insert(run).lend())
    }

    /// Gives an error for each plugin that did not answer the run's stop.
    pub(super) fn finish_run(&mut self) -> Vec<Error> {
        self.earlier_secrets.extend(self.run.as_ref().map(|run| run.secrets().clone()));
        match self.run.take().map(Run::finish) {
            Some(Outcome::Stopped { unanswered }) => unanswered,
            _ => Vec::new(),
        }
    }

    /// One process serves all that have the same spec and configuration, since it may keep state in memory.
    pub(super) fn provider(&mut self, spec: &PluginSpec, config: &Config) -> Result<ProviderHandle> {
        let run = self.run()?;
        self.providers.retain(|(.., provider)| provider.is_open());
        if let Some((.., provider)) = self.providers.iter().find(|each| each.0 == *spec && each.1 == *config) {
            return Ok(provider.clone());
        }
        let provider = self.driver.host.provider(&run, spec, config.clone())?;
        self.providers.push((spec.clone(), config.clone(), provider.clone()));
        Ok(provider)
    }

    /// Takes charge of a resource that is about to be created, and gives its number.
    pub(super) fn enlist(&mut self, target: Target) -> usize {
        self.targets.push(target);
        self.targets.len() - 1
    }

    pub(super) fn provider_of(&mut self, number: usize) -> Result<ProviderHandle> {
        let Target { provider, config, .. } = self.targets[number].clone();
        self.provider(&provider, &config)
    }

    /// The record of a resource that has yet to be created.
    pub(super) fn blank(&mut self, number: usize) -> Result<Record<'a>> {
        let mut record = Record::new(self.driver.host, self.path(number), self.targets[number].clone())?;
        record.lend_provider(self.provider_of(number)?);
        record.announce_no_key();
        Ok(record)
    }

    pub(super) fn open(&mut self, number: usize) -> Result<Record<'a>> {
        if !self.exists(number) {
            return Err(Error::Invalid(format!("{} was deleted, or never made", self.targets[number].urn.name())));
        }
        let mut record = Record::open(self.driver.host, self.path(number))?;
        record.lend_provider(self.provider_of(number)?);
        record.announce_no_key();
        record.set_steps(self.targets[number].steps.clone());
        Ok(record)
    }

    pub(super) fn stored(&self, number: usize) -> Option<Resource> {
        Record::open(self.driver.host, self.path(number)).ok()?.resource().cloned()
    }

    pub(super) fn exists(&self, number: usize) -> bool {
        self.path(number).exists()
    }

    fn path(&self, number: usize) -> PathBuf {
        let name = self.targets[number].urn.name().chars().filter(char::is_ascii_alphanumeric).take(40);
        self.folder.join(format!("{}-{}.json", number + 1, name.collect::<String>()))
    }

    /// Deletes what still exists, newest first. Only a failure is a case of its own.
    pub(super) fn clean_up(mut self, tally: &mut Tally<'_>, timeout: Duration) {
        self.finish_run();
        self.purpose = Purpose::CleanUp;
        for number in (0..self.targets.len()).rev() {
            if let Err(error) = self.clean_up_one(number, tally, timeout) {
                let path = self.path(number);
                let reason = format!("{error}\nIts record is kept: provhost delete --state {}", path.display());
                tally.add(&format!("clean up {}", self.targets[number].urn.name()), Verdict::Failed(reason));
                tally.report.leftovers.push(path);
            }
        }
        self.providers.iter().for_each(|(.., provider)| provider.retire());
        self.providers.iter().for_each(|(.., provider)| provider.close());
        if tally.report.leftovers.is_empty() {
            let _ = fs::remove_dir_all(&self.folder);
        }
    }

    /// A create that is in doubt is no failure here, since its step has been judged. But its record is the only
    /// evidence of what it may have made, and so is kept and named.
    fn clean_up_one(&mut self, number: usize, tally: &mut Tally<'_>, timeout: Duration) -> Result<()> {
        if !self.exists(number) {
            return Ok(());
        }
        let path = self.path(number);
        let mut record = Record::open(self.driver.host, &path)?;
        if matches!(record.pending(), Some(Pending::Create { .. })) {
            let evidence = path.with_extension("pending.json");
            fs::copy(&path, &evidence).map_err(|error| Error::io(format!("write {}", evidence.display()), &error))?;
            tally.report.leftovers.push(evidence);
            record.forget_pending_create()?;
        }
        if record.resource().is_none() && record.replaced().next().is_none() {
            return record.forget();
        }
        drop(record);
        let (record, run) = (self.open(number)?, self.run()?);
        watched(&run, timeout, WIND_DOWN, || record.delete(&run))?.0
    }
}

/// Stops the run if the work takes too long, and kills it if the work then does not end. Also gives how long the
/// work went on after the stop, if there was one.
pub(super) fn watched<T>(
    run: &Run,
    stop_after: Duration,
    kill_after: Duration,
    work: impl FnOnce() -> T,
) -> Result<(T, Option<Duration>)> {
    thread::scope(|scope| {
        let (working, done) = crossbeam_channel::bounded::<()>(0);
        let watch = move || {
            let stopped = (done.recv_timeout(stop_after) == Err(Timeout)).then(Instant::now)?;
            run.stopper().stop();
            if done.recv_timeout(kill_after) == Err(Timeout) {
                run.stopper().kill();
            }
            Some(stopped.elapsed())
        };
        let timer = sync::thread_builder("timer")
            .spawn_scoped(scope, watch)
            .map_err(|error| Error::io("start a thread", &error))?;
        let result = work();
        drop(working);
        Ok((result, timer.join().unwrap_or_default()))
    })
}
