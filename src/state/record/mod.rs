//! One resource, kept in a file or a [store](crate::store) from its creation to its deletion.
//!
//! The record is the user's only link to the real resource. So each change is first written down as pending, and then its
//! outcome is written, including any partial state.
//! `docs/lifecycle.md` has the rules, and `docs/records.md` the format.
//!
//! ```
//! use provhost::record::{Record, Target};
//! use provhost::{Action, Host, props};
//!
//! # let directory = tempfile::tempdir().unwrap();
//! # let state = directory.path().join("note.json");
//! # let path = directory.path().join("note.txt").display().to_string();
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
mod format;
mod in_deployment;
mod moving;
mod opening;
mod operations;
mod plan_format;
mod records;
mod relative_paths;
mod renaming;
mod sealed;
mod storage;
mod target;
mod tfstate;
mod versioned;

use std::fmt;
use std::path::Path;
use std::path::PathBuf;
use std::sync::Arc;

use binding::ProviderBinding;
pub use capture::{read_capture, write_capture};
pub use moving::Move;
pub use opening::{load, peek};
pub use operations::Replace;
use parking_lot::Mutex;
pub use records::Records;
pub(crate) use relative_paths::relative_to;
use storage::Storage;
pub use target::Target;
pub use tfstate::TerraformResource;

pub use super::import::Import;
pub use super::model::{Pending, ProviderSetup, Replaced, State};
use super::notice::{self, Notice};
pub use super::rules::Refresh;
use super::steps::{self, Step, When};
pub use super::{Autonaming, Options, Timeouts};
use super::{Owner, ephemeral};
use crate::discovery::{Kind, ToSpec};
use crate::error::{Error, Result};
use crate::event::{Event, Severity};
use crate::host::{Config, Host, ProviderHandle};
use crate::provider::restore_marks;
use crate::resource::{Health, Resource, Urn};
use crate::run::Run;
use crate::value::Map;

/// An open record. It holds its lock until it is dropped, and starts its provider when it first needs it.
///
/// The constructors here take the path of a file, and [`Records`] has those for a store. What the methods say of the
/// file holds for a store's entry too.
///
/// The `set_…`, `accept_…` and `upgrade_…` methods write nothing. A new setting is stored once a change or a refresh
/// has succeeded with it.
pub struct Record<'a> {
    host: &'a Host,
    storage: Storage,
    state: Arc<State>,
    /// Whether no state has been stored in the file yet.
    is_new: bool,
    /// Whether `state` has a change to the resource that could not be written.
    is_unsaved: bool,
    /// The provider to use from now on. `state` has the one that was last stored.
    binding: ProviderBinding<'a>,
    /// Whether [`Record::accept_config`] was called.
    accepts_config: bool,
    /// Whether [`Record::accept_inputs`] was called.
    accepts_inputs: bool,
    refresh: Refresh,
    options: Options,
    steps: Vec<Step>,
    /// Whether [`Record::keep_replaced`] is in force.
    keeps_replaced: bool,
    /// Whether [`Record::force_replace`] was called.
    is_replacement_forced: bool,
    /// The name that [`Record::declare_as`] has given it.
    declared_name: Option<String>,
    /// Whether [`Record::make_temporary`] was called.
    is_temporary: bool,
    /// The warnings that were already given, so that none is repeated.
    warned: Mutex<Vec<Notice>>,
}

impl Record<'_> {
    /// Returns everything that the record holds.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Returns the resource as it was last seen, even if it has since been found to be [gone](State::gone).
    ///
    /// There is none while a first create is pending, or after a replacement deleted the old resource and failed to
    /// create the new one.
    pub fn resource(&self) -> Option<&Resource> {
        self.state.resource.as_ref()
    }

    /// Returns the resource's type and name.
    pub fn urn(&self) -> &Urn {
        &self.state.urn
    }

    /// Returns the inputs as they were last given, without the write-only ones or the defaults that the provider adds.
    pub fn inputs(&self) -> &Map {
        &self.state.inputs
    }

    /// Whether the resource's creation failed part-way, so that it has to be replaced.
    pub fn is_tainted(&self) -> bool {
        self.state.health() == Some(Health::Tainted)
    }

    /// Returns the change that was interrupted, if there is one.
    pub fn pending(&self) -> Option<&Pending> {
        self.state.pending.as_ref()
    }

    /// Returns the resources that were replaced but could not be deleted. The next update or delete tries again.
    pub fn replaced(&self) -> impl Iterator<Item = &Resource> {
        self.state.replaced.iter().map(|replaced| &replaced.resource)
    }

    /// Returns the provider's configuration.
    pub fn config(&self) -> &Config {
        &self.binding.setup.config
    }

    /// Sets the provider's configuration, for example to give it fresh credentials.
    ///
    /// It may differ from the stored one only in values that are stored as secrets. Any other change could lead to
    /// another account or server, so later calls fail with [`Error::ConfigChanged`] unless you also call
    /// [`accept_config`](Record::accept_config).
    ///
    /// The values of an [`Ephemeral`](crate::Ephemeral) are not stored, so they have to be set each time that the record
    /// is opened. What is set in their place is not stored either.
    pub fn set_config(&mut self, mut config: Config) {
        restore_marks(&self.state.setup.config.values, &mut config.values);
        if self.lacks_ephemeral_config() {
            self.storage.unstored.fill_in(Arc::make_mut(&mut self.state), &config.values);
        }
        self.binding.setup_mut().config = config;
    }

    /// Whether a stored configuration had an ephemeral value, which has not been given again.
    pub(crate) fn lacks_ephemeral_config(&self) -> bool {
        ephemeral::has_placeholder(&self.state)
    }

    /// Allows a configuration that differs from the stored one in more than its secrets.
    ///
    /// If a Pulumi provider says that the new configuration leads to another place, an update replaces the resource,
    /// and a read or a delete fails with [`Error::Unreachable`]. All three also fail with that error if they do not
    /// find the resource with the new configuration.
    pub fn accept_config(&mut self) {
        self.accepts_config = true;
    }

    /// Switches to another provider, whatever its version. It keeps the working directory and the environment variables
    /// of the recorded one, unless the spec has its own.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if `provider` is not a valid plugin spec.
    pub fn set_provider(&mut self, provider: impl ToSpec) -> Result<()> {
        let spec = provider.to_spec(Kind::Provider)?;
        let setup = self.binding.setup_mut();
        setup.spec = spec.in_place_of(&setup.spec);
        setup.version = None;
        Ok(())
    }

    /// Switches from the recorded version of the provider to the newest one that is installed.
    pub fn upgrade_provider(&mut self) {
        let setup = self.binding.setup_mut();
        setup.spec.version = None;
        setup.version = None;
    }

    /// Sets the provider's working directory, for example after that directory has moved. Relative paths in the inputs
    /// start there.
    pub fn set_working_dir(&mut self, directory: impl Into<PathBuf>) {
        self.binding.setup_mut().spec.working_dir = Some(self.host.absolute(&directory.into()));
    }

    /// Sets the provider, configuration, options and steps to those of a target, such as a newer capture of the same
    /// resource.
    ///
    /// The recorded version of the provider is kept, unless the target names another plugin or version.
    pub fn set_target(&mut self, target: Target) {
        let setup = self.binding.setup_mut();
        let recorded = std::mem::replace(&mut setup.spec, target.provider);
        let spec = &mut setup.spec;
        if spec.names_plugin_of(&recorded) && (spec.version.is_none() || spec.version == recorded.version) {
            // The record's name may have the namespace, and its directories may be where that version is.
            spec.name = recorded.name;
            if spec.plugin_dirs.is_empty() {
                spec.plugin_dirs = recorded.plugin_dirs;
            }
        } else {
            setup.version = None;
        }
        if spec.working_dir.is_none() {
            spec.working_dir = recorded.working_dir;
        }
        self.set_config(target.config);
        self.binding.limits = target.limits;
        self.options = target.options;
        self.steps = target.steps;
    }

    /// Returns the resource options that the next plan uses. [`state`](Record::state) has those that were last stored.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Sets the resource options. The next apply stores them, even if it changes nothing else.
    pub fn set_options(&mut self, options: Options) {
        self.options = options;
    }

    /// Sets the provisioners that a replacement or a delete runs.
    pub fn set_steps(&mut self, steps: Vec<Step>) {
        self.steps = steps;
    }

    /// Sets when a plan starts by reading the real resource. By default it always does.
    pub fn set_refresh(&mut self, refresh: Refresh) {
        self.refresh = refresh;
    }

    /// Confirms the inputs of later plans, even where an import left them [unverified](Resource::unverified).
    pub fn accept_inputs(&mut self) {
        self.accepts_inputs = true;
    }

    /// Sends the record's calls to this provider, instead of to a shared one. The caller must have started it with the
    /// record's spec and configuration, since those are what is stored. The record never closes it.
    pub fn lend_provider(&mut self, provider: ProviderHandle) {
        self.binding.lend(provider);
    }

    /// Treats the record as one in a temporary directory. Its key needs no backup, so making one gives no warning, and
    /// the advice on its later use is only a debug message. Its writes survive the death of this process, but do not wait for the disk.
    pub fn make_temporary(&mut self) {
        self.is_temporary = true;
        self.storage.skip_syncs();
    }

    /// Returns the provider, and starts it if needed. Fails if the configuration has changed and that was not accepted,
    /// so that credentials never go somewhere new by accident.
    fn connect(&mut self, run: &Run) -> Result<ProviderHandle> {
        let keys = self.state.setup.changed_config(&self.binding.setup);
        if !keys.is_empty() && !self.accepts_config && !self.is_new {
            return Err(Error::ConfigChanged { urn: self.state.urn.clone(), keys });
        }
        self.provider(run)
    }

    fn name_in_warnings(&self) -> &Path {
        self.declared_name.as_ref().map_or(&self.storage.path, Path::new)
    }

    /// Warns of each thing that earlier commands left unfinished.
    fn warn_of_unfinished(&self, run: &Run) {
        for notice in notice::unfinished(&self.state) {
            self.warn(run, &notice);
        }
    }

    /// Writes a state to the file, and makes it the record's current state.
    fn store(&mut self, mut state: State) -> Result<()> {
        self.save(&mut state)?;
        self.state = Arc::new(state);
        Ok(())
    }
}

impl Owner for Record<'_> {
    fn provider(&mut self, run: &Run) -> Result<ProviderHandle> {
        let provider = self.binding.provider(run)?;
        self.storage.unstored.note(run, &self.binding.setup.config.values);
        Ok(provider)
    }

    fn has_unstored_config(&self) -> bool {
        !self.storage.unstored.is_empty()
    }

    fn provider_for_config(&mut self, run: &Run, config: &Map) -> Result<ProviderHandle> {
        self.binding.provider_for_config(run, config)
    }

    fn relocating_keys(&mut self, run: &Run, from: &Map, to: &Map) -> Result<Vec<String>> {
        self.binding.relocating_keys(run, from, to)
    }

    fn has_steps(&self, when: When) -> bool {
        self.steps.iter().any(|step| step.when == when)
    }

    fn run_steps(&self, run: &Run, when: When, resource: &Resource) -> Result<()> {
        let mut resource = resource.clone();
        self.options.mark_secret_outputs(&mut resource);
        // A provisioner may print any file, the record's key file included, so the key has to be masked.
        self.storage.vault.mask_key_with(run.secrets());
        steps::run(self.host, run, &self.steps, when, &resource)
    }

    fn is_new(&self) -> bool {
        self.is_new
    }

    fn keeps_replaced(&self) -> bool {
        self.keeps_replaced
    }

    fn has_storable_inputs(&self) -> bool {
        self.declared_name.is_some()
    }

    fn save(&mut self, state: &mut State) -> Result<()> {
        state.spread_secret_marks();
        let written = self.storage.write(state);
        if !self.is_temporary {
            let name = self.name_in_warnings().to_owned();
            storage::announce_keys(self.host, &name, &mut self.storage.vault);
        }
        written?;
        self.is_new = false;
        self.is_unsaved = false;
        Ok(())
    }

    fn remove(&mut self) -> Result<()> {
        self.storage.remove()?;
        self.is_new = true;
        self.is_unsaved = false;
        Ok(())
    }

    fn unsaved_error(&mut self, state: &State, error: Error) -> Error {
        self.is_unsaved = true;
        let copy = self.storage.write_copy(state, self.host.temp_dir()).ok();
        let resource = state.existing().cloned().map(Box::new);
        Error::Unsaved { urn: state.urn.clone(), copy, resource, source: error.into() }
    }

    fn warn(&self, run: &Run, notice: &Notice) {
        let mut warned = self.warned.lock();
        if warned.contains(notice) {
            return;
        }
        warned.push(notice.clone());
        drop(warned);
        let severity = if self.is_temporary { Severity::Debug } else { Severity::Warning };
        self.host.log_in_run(run, Event::new(severity, format!("{}: {notice}", self.name_in_warnings().display())));
    }
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record").field("path", &self.storage.path).field("state", &self.state).finish_non_exhaustive()
    }
}
