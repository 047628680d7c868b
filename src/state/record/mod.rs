//! One resource, kept in a file from its creation to its deletion.
//!
//! The file is the user's only handle on a real resource. So every change first writes that it is pending, and then
//! writes what came of it, partial state included. `docs/lifecycle.md` has the rules, and `docs/records.md` the format.
//!
//! ```
//! use provhost::record::{Record, Target};
//! use provhost::{Action, Host, props};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let (state, path) = (folder.path().join("note.json"), folder.path().join("note.txt").display().to_string());
//! let host = Host::from_env()?;
//! let run = host.begin()?;
//! Record::create(&host, &run, &state, Target::of("fs:index:File")?, props! { "path": &path, "content": "one" })?;
//!
//! // Later, perhaps in another process:
//! let mut record = Record::open(&host, &state)?;
//! let plan = record.plan(&run, props! { "path": &path, "content": "two" })?;
//! assert_eq!(plan.action(), Action::Update);
//! record.apply(&run, plan)?;
//! assert_eq!(std::fs::read_to_string(&path).unwrap(), "two");
//!
//! record.delete(&run)?;
//! assert!(!state.exists());
//! # Ok::<(), provhost::Error>(())
//! ```

mod binding;
mod capture;
mod changes;
mod file;
mod folders;
mod format;
mod opening;
mod storage;
mod target;
mod versioned;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use binding::ProviderBinding;
pub use capture::{read_capture, write_capture};
pub use changes::Replace;
pub use opening::{load, peek};
use parking_lot::Mutex;
use storage::RecordFile;
pub use target::Target;

use super::Owner;
pub use super::import::Import;
pub use super::model::{Pending, ProviderSetup, Replaced, State};
use super::notice::{self, Notice};
pub use super::rules::Refresh;
use super::steps::{self, Step, When};
pub use super::{Autonaming, Options, Timeouts};
use crate::discovery::{Kind, ToSpec};
use crate::error::{Error, Result};
use crate::event::{Event, Severity};
use crate::host::{Config, Host, ProviderHandle};
use crate::provider::restore_marks;
use crate::resource::{Health, Resource, Urn};
use crate::run::Run;
use crate::value::Map;

/// An open record. It holds the file's lock until it is dropped, and starts its provider when it first needs it.
///
/// The methods named `set_…` and their like change nothing by themselves: what they give is stored once a change or
/// a refresh has succeeded with it.
pub struct Record<'a> {
    host: &'a Host,
    file: RecordFile,
    state: Arc<State>,
    /// Whether the file has yet to hold a resource.
    is_new: bool,
    binding: ProviderBinding<'a>,
    accepts_config: bool,
    accepts_inputs: bool,
    refresh: Refresh,
    options: Options,
    steps: Vec<Step>,
    announces_keys: bool,
    /// Each warning is given once.
    warned: Mutex<Vec<Notice>>,
}

impl Record<'_> {
    /// All that it holds.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// The resource as it was last seen, even if it has since been found [gone](State::gone). There is none while a
    /// first create is pending, or after a replacement deleted the old one and failed to make the new.
    pub fn resource(&self) -> Option<&Resource> {
        self.state.resource.as_ref()
    }

    /// The resource's type and name.
    pub fn urn(&self) -> &Urn {
        &self.state.urn
    }

    /// The inputs as they were last given, without the write-only ones or the defaults that the provider adds.
    pub fn inputs(&self) -> &Map {
        &self.state.inputs
    }

    /// Whether the resource's creation failed part-way, so that it has to be replaced.
    pub fn is_tainted(&self) -> bool {
        self.state.health() == Some(Health::Tainted)
    }

    /// The change that was interrupted, if one was.
    pub fn pending(&self) -> Option<&Pending> {
        self.state.pending.as_ref()
    }

    /// Resources that were replaced and could not be deleted. The next update or delete tries again.
    pub fn replaced(&self) -> impl Iterator<Item = &Resource> {
        self.state.replaced.iter().map(|replaced| &replaced.resource)
    }

    /// The provider's configuration.
    pub fn config(&self) -> &Config {
        &self.binding.setup.config
    }

    /// Uses another configuration from now on, to hand the provider fresh credentials.
    ///
    /// It may differ only in values that are stored as secrets. Anything else may lead to another account or server, so
    /// unless [`accept_config`](Record::accept_config) is called too, what follows fails with [`Error::ConfigChanged`].
    pub fn set_config(&mut self, mut config: Config) {
        restore_marks(&self.state.setup.config.values, &mut config.values);
        self.binding.change().config = config;
    }

    /// Accepts a configuration that differs from the stored one in more than secrets.
    ///
    /// If a Pulumi provider says that it leads somewhere else, an update replaces the resource, and a read or a delete
    /// fails with [`Error::Unreachable`]. So does any of them that does not find the resource with it.
    pub fn accept_config(&mut self) {
        self.accepts_config = true;
    }

    /// Uses another provider from now on, whatever its version. It runs in the same folder and with the same variables,
    /// unless the spec has its own.
    pub fn set_provider(&mut self, provider: impl ToSpec) -> Result<()> {
        let spec = provider.to_spec(Kind::Provider)?;
        let setup = self.binding.change();
        setup.spec = spec.in_place_of(&setup.spec);
        setup.version = None;
        Ok(())
    }

    /// Uses the newest version of the provider that is installed from now on, rather than the recorded one.
    pub fn upgrade_provider(&mut self) {
        let setup = self.binding.change();
        setup.spec.version = None;
        setup.version = None;
    }

    /// Says where the folder that the provider runs in is now. Relative paths in the inputs start there.
    pub fn set_working_dir(&mut self, folder: impl Into<PathBuf>) {
        self.binding.change().spec.working_dir = Some(self.host.absolute(&folder.into()));
    }

    /// Takes the provider, configuration, options and steps of a target, such as a newer capture of the same resource.
    /// The provider's version stays the recorded one unless the target names another plugin or version.
    pub fn set_target(&mut self, target: Target) {
        let setup = self.binding.change();
        if (target.provider.kind, target.provider.to_string()) != (setup.spec.kind, setup.spec.to_string()) {
            setup.version = None;
        }
        let working_dir = setup.spec.working_dir.take();
        setup.spec = target.provider;
        if setup.spec.working_dir.is_none() {
            setup.spec.working_dir = working_dir;
        }
        self.set_config(target.config);
        self.options = target.options;
        self.steps = target.steps;
    }

    /// Uses other options from now on.
    pub fn set_options(&mut self, options: Options) {
        self.options = options;
    }

    /// The provisioners for a replacement or a delete to run.
    pub fn set_steps(&mut self, steps: Vec<Step>) {
        self.steps = steps;
    }

    /// Whether plans start from a refresh. By default they do.
    pub fn set_refresh(&mut self, refresh: Refresh) {
        self.refresh = refresh;
    }

    /// Vouches for the inputs of the next plans, although an import could not [verify](Resource::unverified) those that
    /// it inferred.
    pub fn accept_inputs(&mut self) {
        self.accepts_inputs = true;
    }

    /// Goes through a provider that is already set up as the record says, and that is not the record's to close.
    pub(crate) fn lend_provider(&mut self, provider: ProviderHandle) {
        self.binding.lend(provider);
    }

    /// For a record in a temporary folder, whose key is nothing to back up.
    pub(crate) fn announce_no_key(&mut self) {
        self.announces_keys = false;
    }

    /// Starts the provider, once it is clear that its credentials will go nowhere new by accident.
    fn connect(&mut self, run: &Run) -> Result<ProviderHandle> {
        let keys = self.state.setup.changed_config(&self.binding.setup);
        if !keys.is_empty() && !self.accepts_config && !self.is_new {
            return Err(Error::ConfigChanged { urn: self.state.urn.clone(), keys });
        }
        self.binding.provider(run)
    }

    fn warn_of_unfinished(&self) {
        for notice in notice::unfinished(&self.state) {
            self.warn(&notice);
        }
    }

    /// Writes a state, which then is the record's.
    fn store(&mut self, mut state: State) -> Result<()> {
        self.save(&mut state)?;
        self.state = Arc::new(state);
        Ok(())
    }
}

impl Owner for Record<'_> {
    fn provider(&mut self, run: &Run) -> Result<ProviderHandle> {
        self.binding.provider(run)
    }

    fn provider_under(&mut self, run: &Run, config: &Map) -> Result<ProviderHandle> {
        self.binding.provider_under(run, config)
    }

    fn moved_keys(&mut self, run: &Run, from: &Map, to: &Map) -> Result<Vec<String>> {
        self.binding.moved_keys(run, from, to)
    }

    fn has_steps(&self, when: When) -> bool {
        self.steps.iter().any(|step| step.when == when)
    }

    fn run_steps(&self, run: &Run, when: When, resource: &Resource) -> Result<()> {
        let mut resource = resource.clone();
        self.options.mark(&mut resource);
        // A command may print any file.
        if let Some(key) = self.file.vault.file_key() {
            run.secrets().learn_text(&key);
        }
        steps::run(self.host, run, &self.steps, when, &resource)
    }

    fn save(&mut self, state: &mut State) -> Result<()> {
        state.spread_secret_marks();
        let written = self.file.write(state);
        if self.announces_keys {
            storage::announce_keys(self.host, &self.file.path, &mut self.file.vault);
        }
        written?;
        self.is_new = false;
        Ok(())
    }

    fn remove(&mut self) -> Result<()> {
        self.file.remove()?;
        self.is_new = true;
        Ok(())
    }

    fn unsaved(&mut self, state: &State, error: Error) -> Error {
        let copy = self.file.write_copy(state, self.host.temp_dir()).ok();
        let resource = state.existing().cloned().map(Box::new);
        Error::Unsaved { urn: state.urn.clone(), copy, resource, source: error.into() }
    }

    fn warn(&self, notice: &Notice) {
        let mut warned = self.warned.lock();
        if warned.contains(notice) {
            return;
        }
        warned.push(notice.clone());
        drop(warned);
        self.host.log_in_run(Event::new(Severity::Warning, format!("{}: {notice}", self.file.path.display())));
    }
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record").field("path", &self.file.path).field("state", &self.state).finish_non_exhaustive()
    }
}
