//! One resource, kept in a file from its creation to its deletion.
//!
//! The file is the user's only handle on a real resource. So every change first writes that it is pending,
//! and then writes what came of it, partial state included. `docs/records.md` has the rules and the format.
//!
//! ```
//! use provhost::record::{Record, Replace, Target};
//! use provhost::{Host, props};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let (state, path) = (folder.path().join("note.json"), folder.path().join("note.txt").display().to_string());
//! let host = Host::from_env()?;
//! let run = host.begin()?;
//! Record::create(&host, &run, &state, Target::of("fs:index:File")?, props! { "path": &path, "content": "one" })?;
//!
//! // Later, perhaps in another process:
//! let mut record = Record::open(&host, &state)?;
//! record.update(&run, props! { "path": &path, "content": "two" }, Replace::Refuse)?;
//! assert_eq!(std::fs::read_to_string(&path).unwrap(), "two");
//! record.delete(&run)?;
//! assert!(!state.exists());
//! # Ok::<(), provhost::Error>(())
//! ```

mod advice;
mod capture;
mod file;
mod format;
mod journal;
mod reach;
mod update;
mod vault;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

pub use capture::{read_capture, write_capture};
use file::LockedFile;
use format::{Replaced, State};
use parking_lot::Mutex;
use reach::Reach;
use serde::{Deserialize, Serialize};
use vault::Vault;

use super::steps::{self, Step};
use crate::error::{Error, Result};
use crate::host::{Config, Host, ProviderHandle};
use crate::plugin::{Kind, PluginSpec, ToSpec};
use crate::pulumi::read_text;
pub use crate::resource::Options;
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::value::Map;

/// An open record. It holds the file's lock until it is dropped, and starts its provider when it first needs it.
pub struct Record<'a> {
    host: &'a Host,
    /// As the caller spelled it, for messages.
    path: PathBuf,
    file: LockedFile,
    vault: Vault,
    state: State,
    reach: Reach<'a>,
    steps: Vec<Step>,
    explained: Mutex<HashSet<&'static str>>,
}

/// Which resource a new record is for.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its type and name.
    pub urn: Urn,
    /// Its provider.
    pub provider: PluginSpec,
    /// How to set that provider up.
    pub config: Config,
    /// Its provisioners. They are not stored: give them again with [`Record::set_steps`].
    pub steps: Vec<Step>,
    /// How it is to be treated.
    pub options: Options,
}

/// A change that began and is not known to have finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Pending {
    /// A resource may exist, and its id is not known.
    Create {
        /// What it was to be made with.
        inputs: Map,
        /// Its provider's configuration, which says where to look for it.
        config: Map,
    },
    /// The resource may have changed.
    Update {
        /// What it was to become.
        inputs: Map,
    },
    /// The resource may be gone.
    Delete,
}

/// Whether an update may delete the resource and make another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replace {
    /// Such a change is an error.
    Refuse,
    /// It may.
    Allow,
}

impl Target {
    /// A resource of this type or URN, from the provider that its token names, with no configuration.
    pub fn of(urn: impl Into<Urn>) -> Result<Target> {
        let urn = urn.into();
        Ok(Target {
            provider: PluginSpec::for_token(urn.type_token())?,
            urn,
            config: Config::default(),
            steps: Vec::new(),
            options: Options::default(),
        })
    }

    /// What [`Record::create`] would give, as far as can be known. Makes nothing, and runs no step.
    pub fn preview(&self, host: &Host, run: &Run, inputs: Map) -> Result<Resource> {
        let provider = host.provider(run, &self.provider, self.config.clone())?;
        let mut preview = provider.preview_create(run, &self.urn, inputs)?;
        self.options.mark(&mut preview);
        Ok(preview)
    }
}

impl<'a> Record<'a> {
    /// Makes a resource, and its record. An existing file is refused.
    ///
    /// If this fails, the file is there only if the resource does or may exist.
    pub fn create(
        host: &'a Host,
        run: &Run,
        path: impl AsRef<Path>,
        target: Target,
        inputs: Map,
    ) -> Result<Record<'a>> {
        Record::create_through(None, host, run, path.as_ref(), target, inputs, None)
    }

    /// Perhaps through a provider that is already set up as the target says, and with what that made of the inputs.
    pub(super) fn create_through(
        provider: Option<ProviderHandle>,
        host: &'a Host,
        run: &Run,
        path: &Path,
        target: Target,
        inputs: Map,
        checked: Option<Map>,
    ) -> Result<Record<'a>> {
        let (mut record, existing) = Record::lock(host, path, target)?;
        record.reach.lent = provider;
        if let Some(existing) = existing {
            record.state = record.parse(&existing).unwrap_or_else(|_| record.state.clone());
            record.require_no_pending_create()?;
            return Err(record.refusal("it already exists; update or delete its resource, or name another file"));
        }
        steps::validate(host, run, &record.steps)?;
        let check = || record.reach.provider(run)?.check(run, &record.state.urn, &Map::new(), inputs.clone());
        let checked = checked.map_or_else(check, Ok)?;
        record.create_resource(run, inputs, checked).map(|()| record)
    }

    /// Makes a record for a resource that exists.
    ///
    /// An existing file is refused, unless it is waiting for just this: the id of a resource whose creation
    /// was interrupted. If the target has creation steps, which never ran, that resource is tainted.
    pub fn import(host: &'a Host, run: &Run, path: impl AsRef<Path>, target: Target, id: &str) -> Result<Record<'a>> {
        let (mut record, existing) = Record::lock(host, path.as_ref(), target)?;
        let meant = existing.map(|text| record.resume(&text)).transpose()?;
        let provider = record.reach.provider(run)?;
        let wanted =
            Resource { inputs: meant.clone().unwrap_or_default(), ..Resource::new(&record.state.urn, id, Map::new()) };
        let absent =
            || Error::Invalid(host.mask(&format!("there is no {} with the id {id:?}", wanted.urn.type_token())));
        let found = provider.read(run, &wanted)?.ok_or_else(absent)?;
        let skipped_steps = meant.is_some() && record.has_creation_steps();
        record.adopt(meant.unwrap_or_else(|| found.inputs.clone()), found);
        record.state.tainted = skipped_steps;
        record.save().map(|()| record)
    }

    /// Opens a record. One that someone else has open is an error at once.
    pub fn open(host: &'a Host, path: impl AsRef<Path>) -> Result<Record<'a>> {
        let (path, mut vault) = (path.as_ref(), Vault::new(host.passphrase()?));
        let (file, text) = lock_and_read(host, path)?;
        let text = text.ok_or_else(|| Error::file(path, "there is no such record"))?;
        let state = State::from_text(&text, &mut vault).map_err(|error| Error::file(path, error))?;
        Ok(Record::assemble(host, path, file, vault, state))
    }

    /// Goes through a provider that is already set up as the record says.
    pub(super) fn through(mut self, provider: ProviderHandle) -> Record<'a> {
        self.reach.lent = Some(provider);
        self
    }

    /// The resource. There is none while a first create is pending, or after a replacement deleted the old
    /// one and failed to make the new.
    pub fn resource(&self) -> Option<&Resource> {
        self.state.resource.as_ref()
    }

    /// The resource's type and name.
    pub fn urn(&self) -> &Urn {
        &self.state.urn
    }

    /// The inputs as they were last given, without the defaults that the provider adds.
    pub fn inputs(&self) -> &Map {
        &self.state.inputs
    }

    /// Whether the resource's creation failed part-way, so that it has to be replaced.
    pub fn is_tainted(&self) -> bool {
        self.state.tainted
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
        &self.reach.config
    }

    /// Uses another configuration from now on. Only an update stores it, since it may need a new resource.
    /// One that does is refused by `read` and `delete`.
    pub fn set_config(&mut self, config: Config) {
        self.reach.close();
        self.reach.config = config;
    }

    /// Uses another provider from now on, in the same working folder and environment unless the spec has its own. It is
    /// stored once an update or a read has succeeded with it.
    pub fn set_provider(&mut self, provider: impl ToSpec) -> Result<()> {
        self.reach.spec = provider.to_spec(Kind::Provider)?.in_place_of(&self.reach.spec);
        self.reach.close();
        Ok(())
    }

    /// Uses other options from now on. They are stored with the next change.
    pub fn set_options(&mut self, options: Options) {
        self.state.options = options;
    }

    /// The provisioners for a replacement or a delete to run.
    pub fn set_steps(&mut self, steps: Vec<Step>) {
        self.steps = steps;
    }

    /// Refreshes the record from the real resource, which settles any pending change.
    ///
    /// `None` means that the resource is gone. The record then keeps what it had of it, until a replacement makes another.
    pub fn read(&mut self, run: &Run) -> Result<Option<&Resource>> {
        let Some(old) = self.state.resource.clone() else {
            return self.require_no_pending_create().map(|()| None);
        };
        self.explain();
        self.require_same_place(run)?;
        let found = self.reach.provider(run)?.read(run, &old)?;
        let exists = found.is_some();
        (self.state.pending, self.state.gone) = (None, !exists);
        if exists {
            self.state.resource = found;
            self.keep_provider();
        }
        self.save()?;
        Ok(self.resource().filter(|_| exists))
    }

    /// Deletes the resource, and any that it replaced, and then the file.
    pub fn delete(mut self, run: &Run) -> Result<()> {
        self.require_no_pending_create()?;
        self.require_unprotected()?;
        self.explain();
        self.require_same_place(run)?;
        self.delete_resource(run)?;
        self.delete_replaced(run)?;
        self.remove()
    }

    fn require_unprotected(&self) -> Result<()> {
        if self.state.options.protect && self.state.resource.is_some() {
            return Err(
                self.refusal("its resource is protected; first update it from a program that does not protect it")
            );
        }
        Ok(())
    }

    /// A blank record for the target, and the text of the file if there is one.
    fn lock(host: &'a Host, path: &Path, target: Target) -> Result<(Record<'a>, Option<String>)> {
        let (Target { urn, provider, config, steps, options }, (file, text)) = (target, lock_and_read(host, path)?);
        let state = State {
            provider,
            provider_version: None,
            config,
            urn,
            inputs: Map::new(),
            resource: None,
            tainted: false,
            gone: false,
            pending: None,
            replaced: Vec::new(),
            options,
        };
        Ok((Record { steps, ..Record::assemble(host, path, file, Vault::new(host.passphrase()?), state) }, text))
    }

    fn assemble(host: &'a Host, path: &Path, file: LockedFile, vault: Vault, state: State) -> Record<'a> {
        let reach = Reach::new(host, state.provider.clone(), state.config.clone());
        Record { host, path: path.into(), file, vault, state, reach, steps: Vec::new(), explained: Mutex::default() }
    }

    fn parse(&mut self, text: &str) -> Result<State> {
        State::from_text(text, &mut self.vault).map_err(|error| self.refusal(error))
    }

    /// Takes up an earlier record's pending create, keeping what the caller has given anew. Returns its inputs.
    fn resume(&mut self, text: &str) -> Result<Map> {
        let earlier = self.parse(text)?;
        let pending = earlier.pending.clone().filter(|_| earlier.urn.type_token() == self.state.urn.type_token());
        let Some(Pending::Create { inputs, mut config }) = pending else {
            return Err(self.refusal("it already exists; name another file"));
        };
        if PluginSpec::for_token(earlier.urn.type_token()).is_ok_and(|implied| implied == self.reach.spec) {
            self.reach.spec = earlier.provider.clone();
        }
        config.extend(std::mem::take(&mut self.reach.config.values));
        self.reach.config = Config { values: config, ..earlier.config.clone() };
        self.state = earlier;
        Ok(inputs)
    }

    /// Makes this the record's resource. The one before it, if any, is left to be deleted.
    fn adopt(&mut self, inputs: Map, resource: Resource) {
        let (old, config) = (self.state.resource.replace(resource), self.state.config.values.clone());
        self.state.replaced.extend(old.map(|resource| Replaced { resource, config }));
        self.keep_setup(inputs);
        (self.state.tainted, self.state.gone, self.state.pending) = (false, false, None);
    }

    fn keep_setup(&mut self, inputs: Map) {
        (self.state.inputs, self.state.config) = (inputs, self.reach.config.clone());
        self.keep_provider();
    }

    fn keep_provider(&mut self) {
        (self.state.provider, self.state.provider_version) = (self.reach.spec.clone(), self.reach.version.clone());
    }
}

/// The resource in a record as it was last written, even while someone has that record open.
pub fn peek(host: &Host, path: impl AsRef<Path>) -> Result<Resource> {
    let (path, mut vault) = (path.as_ref(), Vault::new(host.passphrase()?));
    let state = State::from_text(&read_text(&host.absolute(path), u64::MAX)?, &mut vault);
    let state = state.map_err(|error| Error::file(path, error))?;
    state.resource.filter(|_| !state.gone).ok_or_else(|| Error::file(path, "it holds no resource that exists"))
}

fn lock_and_read(host: &Host, path: &Path) -> Result<(LockedFile, Option<String>)> {
    let unusable = |error| Error::io(format!("use {}", path.display()), &error);
    if path.as_os_str() == "-" || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(Error::file(path, "a record has to be a file"));
    }
    let file = LockedFile::lock(&host.absolute(path)).map_err(unusable)?;
    let file = file.ok_or_else(|| Error::file(path, "another command is using it"))?;
    let text = file.read().map_err(unusable)?;
    Ok((file, text))
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record").field("path", &self.path).field("state", &self.state).finish_non_exhaustive()
    }
}
