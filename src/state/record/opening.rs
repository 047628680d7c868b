//! The ways to get a record: making one, importing into one, opening one, and reading one without its lock.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::binding::ProviderBinding;
use super::storage::{self, RecordFile};
use super::{Import, Pending, ProviderSetup, Record, Refresh, State, Target, format};
use crate::discovery::PluginSpec;
use crate::error::{Error, Result};
use crate::host::Host;
use crate::resource::{Health, Resource};
use crate::run::Run;
use crate::state::import::Earlier;
use crate::state::steps::When;
use crate::state::{Owner, PathChange, import, rules};
use crate::value::Map;

impl<'a> Record<'a> {
    /// A record for a resource that has yet to be made, ready for [`plan`](Record::plan) and [`apply`](Record::apply).
    /// Nothing is written until then.
    ///
    /// An existing file is refused, unless all that it holds is a create that the provider refused.
    pub fn new(host: &'a Host, path: impl AsRef<Path>, target: Target) -> Result<Record<'a>> {
        let (mut record, existing) = Record::lock(host, path.as_ref(), target)?;
        let Some(existing) = existing else { return Ok(record) };
        let exists = Error::RecordExists { path: path.as_ref().into() };
        format::refuse_other_state(&existing.parse().unwrap_or_default(), path.as_ref())?;
        let Ok(earlier) = record.file.parse(&existing) else { return Err(exists) };
        rules::require_no_pending_create(&earlier)?;
        let is_same_type = earlier.urn.has_type_of(record.urn());
        if !is_same_type || earlier.pending.is_none() || earlier.resource.is_some() || !earlier.replaced.is_empty() {
            return Err(exists);
        }
        Arc::make_mut(&mut record.state).pending = earlier.pending;
        Ok(record)
    }

    /// Makes a resource, and its record: [`new`](Record::new), then a plan and its apply.
    ///
    /// If this fails, the file is there only if the resource does or may exist.
    pub fn create(
        host: &'a Host,
        run: &Run,
        path: impl AsRef<Path>,
        target: Target,
        inputs: Map,
    ) -> Result<Record<'a>> {
        let mut record = Record::new(host, path, target)?;
        let plan = record.plan(run, inputs)?;
        record.apply_now(run, plan)?;
        Ok(record)
    }

    /// Makes a record for a resource that exists, and infers its inputs. See [`import_with`](Record::import_with).
    pub fn import(host: &'a Host, run: &Run, path: impl AsRef<Path>, target: Target, id: &str) -> Result<Record<'a>> {
        Ok(Record::import_with(host, run, path, target, Import::new(id))?.0)
    }

    /// Makes a record for a resource that exists, and also returns what an update would change in it.
    ///
    /// If inferred inputs would change anything, the resource is [unverified](Resource::unverified). If there is no such
    /// resource, the error is [`Error::Gone`].
    ///
    /// An existing file is refused, unless its create is pending or its resource is gone. The inputs that it has are then
    /// kept, though those of a gone resource have to be verified like inferred ones. If a pending create had
    /// creation steps, which never ran, the resource is tainted.
    pub fn import_with(
        host: &'a Host,
        run: &Run,
        path: impl AsRef<Path>,
        target: Target,
        mut import: Import,
    ) -> Result<(Record<'a>, Vec<PathChange>)> {
        let (mut record, existing) = Record::lock(host, path.as_ref(), target)?;
        if let Some(existing) = existing {
            record.resume(&existing, &mut import)?;
        }
        let mut state = State::clone(&record.state);
        let id = import.id.clone();
        let Some(imported) = import::import(&mut record, run, &state.urn, import, &state.options)? else {
            return Err(Error::Gone { urn: state.urn, id: host.mask(&id).into() });
        };
        state.urn = imported.urn;
        let mut resource = imported.resource;
        if state.pending.is_some() && record.has_steps(When::Create) {
            resource.health = Health::Tainted;
        }
        let write_only = resource.write_only.clone();
        state.adopt(resource, record.binding.setup.clone());
        state.set_inputs(imported.inputs, write_only);
        record.store(state)?;
        Ok((record, imported.changes))
    }

    /// Opens a record. If someone else has it open, that is [`Error::Locked`] at once.
    pub fn open(host: &'a Host, path: impl AsRef<Path>) -> Result<Record<'a>> {
        let (mut file, text) = RecordFile::lock(host, path.as_ref())?;
        let state = file.parse(&text.ok_or_else(|| Error::NoRecord { path: path.as_ref().into() })?)?;
        Ok(Record { is_new: false, ..Record::assemble(host, file, state) })
    }

    /// A blank record for the target, and the text of the file if there is one.
    fn lock(host: &'a Host, path: &Path, target: Target) -> Result<(Record<'a>, Option<String>)> {
        let (file, text) = RecordFile::lock(host, path)?;
        let setup = ProviderSetup { spec: target.provider, version: None, config: target.config };
        let state = State::empty(target.urn, setup, target.options);
        Ok((Record { steps: target.steps, ..Record::assemble(host, file, state) }, text))
    }

    fn assemble(host: &'a Host, file: RecordFile, state: State) -> Record<'a> {
        Record {
            host,
            file,
            is_new: true,
            binding: ProviderBinding::new(host, state.urn.clone(), state.setup.clone()),
            accepts_config: false,
            accepts_inputs: false,
            refresh: Refresh::default(),
            options: state.options.clone(),
            steps: Vec::new(),
            announces_keys: true,
            warned: Mutex::default(),
            state: Arc::new(state),
        }
    }

    /// Takes up an earlier record that is waiting for a resource, and keeps what the caller has given anew.
    fn resume(&mut self, text: &str, import: &mut Import) -> Result<()> {
        let earlier = self.file.parse(text)?;
        let is_same_type = earlier.urn.has_type_of(self.urn());
        let (inputs, checked_inputs, write_only, config) = match earlier.pending.clone() {
            Some(Pending::Create { inputs, checked_inputs, write_only, config, .. }) if is_same_type => {
                (inputs, checked_inputs, write_only, config)
            }
            _ if is_same_type && earlier.existing().is_none() => {
                let checked_inputs = earlier.resource.as_ref().map(|old| old.inputs.clone()).unwrap_or_default();
                (
                    earlier.inputs.clone(),
                    checked_inputs,
                    earlier.write_only.clone(),
                    earlier.setup.config.values.clone(),
                )
            }
            _ => return Err(Error::RecordExists { path: self.file.path.clone() }),
        };
        let were_inferred =
            earlier.pending.is_none() && earlier.resource.as_ref().is_some_and(|old| old.unverified.is_some());
        if import.inputs.is_none() && !were_inferred {
            import.inputs = Some(inputs);
            import.earlier = Some(Earlier { checked_inputs, write_only, made_it: earlier.pending.is_some() });
        }

        let given = self.binding.setup.clone();
        let mut setup = earlier.setup.clone();
        if given.spec.working_dir.is_some() {
            setup.spec.working_dir.clone_from(&given.spec.working_dir);
        }
        let named = PluginSpec { working_dir: None, ..given.spec.clone() };
        if PluginSpec::for_token(earlier.urn.type_token()).ok() != Some(named) {
            setup.spec = given.spec.in_place_of(&setup.spec);
            setup.version = None;
        }
        setup.config.values = config;
        self.binding = ProviderBinding::new(self.host, earlier.urn.clone(), setup.clone());
        self.options.clone_from(&earlier.options);
        self.state = Arc::new(earlier);
        setup.config.values.extend(given.config.values);
        self.set_config(setup.config);
        Ok(())
    }
}

/// A record as it was last written, even while someone has it open. No provider is started.
pub fn load(host: &Host, path: impl AsRef<Path>) -> Result<State> {
    storage::read_unlocked(host, path.as_ref())
}

/// The resource in a record as it was last written, even while someone has that record open.
pub fn peek(host: &Host, path: impl AsRef<Path>) -> Result<Resource> {
    let state = load(host, &path)?;
    state.existing().cloned().ok_or_else(|| Error::file(path.as_ref(), "it holds no resource that exists"))
}
