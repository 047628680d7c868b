//! The ways to get a record: creating one, importing into one, opening one, and reading one without its lock.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::binding::ProviderBinding;
use super::storage::{self, Storage};
use super::{Import, Pending, ProviderSetup, Record, Refresh, State, Target, format};
use crate::discovery::PluginSpec;
use crate::error::{Error, Result};
use crate::host::Host;
use crate::resource::{Health, Resource};
use crate::run::Run;
use crate::state::import::EarlierInputs;
use crate::state::notice::Notice;
use crate::state::steps::When;
use crate::state::{Owner, PathChange, import, rules};
use crate::value::Map;

impl<'a> Record<'a> {
    /// Locks a new record for a resource that has yet to be created, ready for [`plan`](Record::plan) and
    /// [`apply`](Record::apply). Nothing is written until the apply.
    ///
    /// # Errors
    ///
    /// - [`Error::RecordExists`] if the file exists, unless all that it holds is a create that the provider refused.
    /// - [`Error::Pending`] if it holds a create that was interrupted.
    /// - [`Error::File`] if it is another tool's state or a capture, or if the path does not name a file.
    /// - [`Error::Locked`] if someone else has it open.
    /// - [`Error::Io`] if it cannot be locked or read.
    pub fn new(host: &'a Host, path: impl AsRef<Path>, target: Target) -> Result<Record<'a>> {
        Record::new_in(host, Storage::lock_file(host, path.as_ref())?, target)
    }

    /// Does what [`new`](Record::new) does. `existing` is the text that the storage holds, if any.
    pub(super) fn new_in(
        host: &'a Host,
        (storage, existing): (Storage, Option<String>),
        target: Target,
    ) -> Result<Record<'a>> {
        let mut record = Record::empty(host, storage, target);
        let Some(existing) = existing else { return Ok(record) };
        // The record exists. It may be reused only if it holds nothing but a refused create of the same type.
        let exists_error = Error::RecordExists { path: record.storage.path.clone() };
        let json: serde_json::Value = existing.parse().unwrap_or_default();
        format::refuse_other_state(&json, &record.storage.path)?;
        let Ok(earlier) = record.storage.parse(&existing) else { return Err(exists_error) };
        rules::require_no_pending_create(&earlier)?;
        let has_only_pending = earlier.pending.is_some() && earlier.resource.is_none() && earlier.replaced.is_empty();
        if !has_only_pending || !earlier.urn.has_type_of(record.urn()) {
            return Err(exists_error);
        }
        Arc::make_mut(&mut record.state).pending = earlier.pending;
        Ok(record)
    }

    /// Creates a resource and its record, and blocks until that has finished. This is [`new`](Record::new),
    /// [`plan`](Record::plan) and [`apply`](Record::apply) in one step.
    ///
    /// # Errors
    ///
    /// Fails as those three do. After an error, the file is left only if the resource exists or may exist.
    pub fn create(
        host: &'a Host,
        run: &Run,
        path: impl AsRef<Path>,
        target: Target,
        inputs: Map,
    ) -> Result<Record<'a>> {
        Record::new(host, path, target)?.create_resource(run, inputs)
    }

    /// Plans and applies the create of a new record's resource.
    pub(super) fn create_resource(mut self, run: &Run, inputs: Map) -> Result<Record<'a>> {
        let plan = self.plan(run, inputs)?;
        self.apply_now(run, plan)?;
        Ok(self)
    }

    /// Creates a record for a resource that already exists, and infers its inputs. Blocks until the provider has
    /// answered.
    ///
    /// # Errors
    ///
    /// Fails as [`import_with`](Record::import_with) does.
    pub fn import(host: &'a Host, run: &Run, path: impl AsRef<Path>, target: Target, id: &str) -> Result<Record<'a>> {
        let (record, _changes) = Record::import_with(host, run, path, target, Import::new(id))?;
        Ok(record)
    }

    /// Creates a record for a resource that already exists, and also returns what an update would change in it. Blocks
    /// until the provider has answered.
    ///
    /// If inferred inputs would change anything, the resource is marked [unverified](Resource::unverified).
    ///
    /// The file may already exist if its create is pending or its resource is gone. Its inputs are then kept, though
    /// those of a resource that is gone have to be verified like inferred ones. If a pending create had creation steps,
    /// they never ran, so the resource is tainted.
    ///
    /// # Errors
    ///
    /// - [`Error::Gone`] if there is no such resource.
    /// - [`Error::RecordExists`] if the file is any other record.
    /// - [`Error::Failed`] if the provider cannot import the resource, or rejects inputs that the caller gave.
    /// - The error from locking, reading or writing the file, or from starting the provider.
    pub fn import_with(
        host: &'a Host,
        run: &Run,
        path: impl AsRef<Path>,
        target: Target,
        import: Import,
    ) -> Result<(Record<'a>, Vec<PathChange>)> {
        Record::import_in(host, run, Storage::lock_file(host, path.as_ref())?, target, import)
    }

    /// Does what [`import_with`](Record::import_with) does. `existing` is the text that the storage holds, if any.
    pub(super) fn import_in(
        host: &'a Host,
        run: &Run,
        (storage, existing): (Storage, Option<String>),
        target: Target,
        mut import: Import,
    ) -> Result<(Record<'a>, Vec<PathChange>)> {
        let mut record = Record::empty(host, storage, target);
        if let Some(existing) = existing {
            record.prepare_import(&existing, &mut import)?;
        }
        let changes = record.import_resource(run, import)?;
        Ok((record, changes))
    }

    /// Imports a resource into a record that has none, and returns what an update would change in it.
    pub(crate) fn import_resource(&mut self, run: &Run, mut import: Import) -> Result<Vec<PathChange>> {
        if let Some(options) = import.options.take() {
            self.options = options;
        }
        let mut state = State { options: self.options.clone(), ..State::clone(&self.state) };
        let id = import.source.label();
        let was_tainted = import.is_tainted;
        let Some(imported) = import::import(self, run, &state.urn, import, &state.options)? else {
            return Err(Error::Gone { urn: state.urn, id: self.host.mask(&id).into() });
        };
        state.urn = imported.urn;
        let mut resource = imported.resource;
        if state.pending.is_some() && self.has_steps(When::Create) {
            // The create was interrupted before its steps could run.
            resource.health = Health::Tainted;
        }
        if was_tainted {
            resource.health = Health::Tainted;
            self.warn(run, &Notice::Tainted);
        }
        let write_only = resource.write_only.clone();
        state.adopt(resource, self.binding.setup.clone());
        state.set_inputs(imported.inputs, write_only);
        self.store(state)?;
        Ok(imported.changes)
    }

    /// Opens and locks an existing record. No provider is started yet.
    ///
    /// # Errors
    ///
    /// - [`Error::Locked`] if someone else has it open. This does not wait for them.
    /// - [`Error::NoRecord`] if the file does not exist.
    /// - [`Error::File`] if the file is not a record, is damaged, or needs a newer provhost.
    /// - [`Error::WrongKey`] if the key to its secrets is not available.
    /// - [`Error::Io`] if it cannot be read.
    pub fn open(host: &'a Host, path: impl AsRef<Path>) -> Result<Record<'a>> {
        Record::open_in(host, Storage::lock_file(host, path.as_ref())?)
    }

    /// Does what [`open`](Record::open) does. `text` is what the storage holds, if anything.
    pub(super) fn open_in(host: &'a Host, (mut storage, text): (Storage, Option<String>)) -> Result<Record<'a>> {
        let Some(text) = text else { return Err(Error::NoRecord { path: storage.path }) };
        let state = storage.parse(&text)?;
        Ok(Record { is_new: false, ..Record::from_parts(host, storage, state) })
    }

    /// Returns a record for the target that has no resource yet.
    pub(super) fn empty(host: &'a Host, storage: Storage, target: Target) -> Record<'a> {
        let setup = ProviderSetup { spec: target.provider, version: None, config: target.config };
        let state = State::empty(target.urn, setup, target.options);
        let mut record = Record { steps: target.steps, ..Record::from_parts(host, storage, state) };
        record.binding.limits = target.limits;
        record
    }

    fn from_parts(host: &'a Host, storage: Storage, state: State) -> Record<'a> {
        Record {
            host,
            storage,
            is_unsaved: false,
            is_new: true,
            binding: ProviderBinding::new(host, state.urn.clone(), state.setup.clone()),
            accepts_config: false,
            accepts_inputs: false,
            refresh: Refresh::default(),
            options: state.options.clone(),
            steps: Vec::new(),
            keeps_replaced: false,
            is_replacement_forced: false,
            declared_name: None,
            is_temporary: false,
            warned: Mutex::default(),
            state: Arc::new(state),
        }
    }

    /// Prepares an import into a file that already holds a record, whose contents are `text`. That record must have a
    /// pending create, or no resource that exists.
    ///
    /// `self` comes in as an empty record for the caller's target, and leaves as the stored one. The stored inputs,
    /// provider and configuration are kept, except where the caller has given new ones. The options are kept too.
    fn prepare_import(&mut self, text: &str, import: &mut Import) -> Result<()> {
        let stored = self.storage.parse(text)?;
        let exists_error = || Error::RecordExists { path: self.storage.path.clone() };
        if !stored.urn.has_type_of(self.urn()) {
            return Err(exists_error());
        }
        let Some(inherited) = Inherited::of(&stored) else { return Err(exists_error()) };

        // Inputs that an earlier import could not verify are not taken over. They are inferred again. A pending create
        // has inputs of its own, which are not those of the unverified resource.
        let is_unverified = stored.resource.as_ref().is_some_and(|old| old.unverified.is_some());
        let must_infer_again = is_unverified && stored.pending.is_none();
        if import.inputs.is_none() && !must_infer_again {
            import.inputs = Some(inherited.inputs);
            import.earlier = Some(inherited.earlier);
        }

        let given = self.binding.setup.clone();
        let mut setup = setup_with_given_provider(&stored, &given.spec);
        setup.config.values = inherited.config;
        self.binding.urn = stored.urn.clone();
        self.binding.setup_mut().clone_from(&setup);
        self.options.clone_from(&stored.options);
        self.state = Arc::new(stored);

        // The caller's keys go through `set_config`, like any other change to a stored configuration.
        let mut config = setup.config;
        config.values.extend(given.config.values);
        self.set_config(config);
        Ok(())
    }
}

/// Returns a record's provider setup, with the working directory and the plugin of `given` if the caller chose them.
fn setup_with_given_provider(stored: &State, given: &PluginSpec) -> ProviderSetup {
    let mut setup = stored.setup.clone();
    if given.working_dir.is_some() {
        setup.spec.working_dir.clone_from(&given.working_dir);
    }
    // A target always has a provider. The caller has chosen it only if it differs from the one that the type implies.
    let given_plugin = PluginSpec { working_dir: None, ..given.clone() };
    let implied_plugin = PluginSpec::for_token(stored.urn.type_token()).ok();
    if implied_plugin != Some(given_plugin) {
        setup.spec = given.in_place_of(&setup.spec);
        setup.version = None;
    }
    setup
}

/// What an import takes over from the record that it goes into.
struct Inherited {
    /// The inputs, as the caller of an earlier command gave them.
    inputs: Map,
    /// What else the record knows about those inputs.
    earlier: EarlierInputs,
    /// The provider's configuration.
    config: Map,
}

impl Inherited {
    /// Returns what an import can take over, or `None` if the record has a resource that exists and no pending create.
    fn of(state: &State) -> Option<Inherited> {
        if let Some(Pending::Create { inputs, checked_inputs, write_only, config, .. }) = state.pending.clone() {
            // The import is of the resource that this create made.
            let earlier = EarlierInputs { checked_inputs, write_only, are_a_guess: false };
            return Some(Inherited { inputs, earlier, config });
        }
        if state.existing().is_some() {
            return None;
        }
        // The record's resource is gone, was deleted or was never made, so the import is of another one.
        let earlier = EarlierInputs {
            checked_inputs: state.resource.as_ref().map(|old| old.inputs.clone()).unwrap_or_default(),
            write_only: state.write_only.clone(),
            are_a_guess: true,
        };
        Some(Inherited { inputs: state.inputs.clone(), earlier, config: state.setup.config.values.clone() })
    }
}

/// Reads a record as it was last written, even while someone has it open. No provider is started.
///
/// # Errors
///
/// - [`Error::NoRecord`] if the file does not exist.
/// - [`Error::File`] if the file is not a record, is damaged, or needs a newer provhost.
/// - [`Error::WrongKey`] if the key to its secrets is not available.
/// - [`Error::Io`] if it cannot be read.
pub fn load(host: &Host, path: impl AsRef<Path>) -> Result<State> {
    storage::read_unlocked(host, path.as_ref())
}

/// Reads the resource in a record as it was last written, even while someone has the record open.
///
/// # Errors
///
/// Returns [`Error::File`] if the record has no resource, or its resource is gone. Otherwise it fails as [`load`] does.
pub fn peek(host: &Host, path: impl AsRef<Path>) -> Result<Resource> {
    let state = load(host, &path)?;
    state.existing().cloned().ok_or_else(|| Error::file(path.as_ref(), "it holds no resource that exists"))
}
