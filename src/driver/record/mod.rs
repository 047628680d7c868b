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

mod file;
mod format;
mod journal;
mod update;
mod vault;

use std::fmt;
use std::path::{Path, PathBuf};

use file::LockedFile;
use format::{Replaced, State};
use serde::{Deserialize, Serialize};
use vault::Vault;

use crate::error::{Error, Result};
use crate::event::{Event, Severity};
use crate::host::{Config, Host, ProviderHandle};
use crate::plugin::{Location, PluginSpec, ToSpec, Via};
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::value::{Map, Value};

/// An open record. It holds the file's lock until it is dropped, and starts its provider when it first needs it.
pub struct Record<'a> {
    host: &'a Host,
    /// As the caller spelled it, for messages.
    path: PathBuf,
    file: LockedFile,
    vault: Vault,
    state: State,
    /// What the provider runs with, which is stored only by an update.
    config: Config,
    provider: Option<ProviderHandle>,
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
}

/// A change that began and is not known to have finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Pending {
    /// A resource with these inputs may exist, and its id is not known.
    Create(Map),
    /// The resource may have some of these inputs.
    Update(Map),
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
        Ok(Target { provider: PluginSpec::for_token(urn.type_token())?, urn, config: Config::default() })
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
        let (mut record, existing) = Record::lock(host, path.as_ref(), target)?;
        if let Some(existing) = existing {
            record.state = record.parse(&existing).unwrap_or_else(|_| record.state.clone());
            record.require_no_pending_create()?;
            return Err(record.refusal("it already exists; update or delete its resource, or name another file"));
        }
        let checked = record.provider(run)?.check(run, &record.state.urn, &Map::new(), inputs.clone())?;
        record.state.inputs = inputs.clone();
        record.create_resource(run, inputs, checked, None).map(|()| record)
    }

    /// Makes a record for a resource that exists.
    ///
    /// An existing file is refused, unless it is waiting for just this: the id of a resource whose creation
    /// was interrupted.
    pub fn import(host: &'a Host, run: &Run, path: impl AsRef<Path>, target: Target, id: &str) -> Result<Record<'a>> {
        let (mut record, existing) = Record::lock(host, path.as_ref(), target)?;
        let mut meant = None;
        if let Some(existing) = existing {
            let earlier = record.parse(&existing)?;
            match &earlier.pending {
                Some(Pending::Create(inputs)) if earlier.urn.type_token() == record.state.urn.type_token() => {
                    meant = Some(inputs.clone());
                }
                _ => return Err(record.refusal("it already exists; name another file")),
            }
            record.resume(earlier);
        }
        let provider = record.provider(run)?;
        let wanted =
            Resource { inputs: meant.clone().unwrap_or_default(), ..Resource::new(&record.state.urn, id, Map::new()) };
        let absent =
            || Error::Invalid(host.mask(&format!("there is no {} with the id {id:?}", wanted.urn.type_token())));
        let found = provider.read(run, &wanted)?.ok_or_else(absent)?;
        record.state.resource.take_if(|old| old.id == found.id);
        record.adopt(meant.unwrap_or_else(|| found.inputs.clone()), found, None);
        record.save().map(|()| record)
    }

    /// Opens a record. One that someone else has open is an error at once.
    pub fn open(host: &'a Host, path: impl AsRef<Path>) -> Result<Record<'a>> {
        let (path, mut vault) = (path.as_ref(), Vault::new(host.passphrase()?));
        let (file, text) = lock_and_read(host, path)?;
        let text = text.ok_or_else(|| refusal(path, "there is no such record"))?;
        let state = State::from_text(&text, &mut vault).map_err(|error| refusal(path, error))?;
        Ok(Record { host, path: path.into(), file, vault, config: state.config.clone(), state, provider: None })
    }

    /// The resource. There is none while a first create is pending, or after a replacement deleted the old
    /// one and failed to make the new.
    pub fn resource(&self) -> Option<&Resource> {
        self.state.resource.as_ref()
    }

    /// The resource's id, marked secret if the provider built it from a secret.
    pub fn id(&self) -> Option<Value> {
        Some(self.resource()?.id_under(&self.config.values))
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
        &self.config
    }

    /// Uses another configuration from now on. Only an update stores it, since it may need a new resource.
    pub fn set_config(&mut self, config: Config) {
        self.provider.take().inspect(ProviderHandle::close);
        self.config = config;
    }

    /// Uses another provider from now on, in the same working folder unless the spec has its own.
    pub fn set_provider(&mut self, provider: impl ToSpec) -> Result<()> {
        let mut spec = provider.to_spec()?;
        spec.working_dir = spec.working_dir.or(self.state.provider.working_dir.take());
        self.provider.take().inspect(ProviderHandle::close);
        self.state.provider = spec;
        Ok(())
    }

    /// Refreshes the record from the real resource, which settles any pending change.
    ///
    /// `None` means that the resource is gone. The record is then kept as it was.
    pub fn read(&mut self, run: &Run) -> Result<Option<&Resource>> {
        let Some(old) = self.state.resource.clone() else {
            self.require_no_pending_create()?;
            return Ok(None);
        };
        self.explain_pending();
        let Some(found) = self.provider(run)?.read(run, &old)? else { return Ok(None) };
        (self.state.resource, self.state.pending) = (Some(found), None);
        self.save().map(|()| self.resource())
    }

    /// Deletes the resource, and any that it replaced, and then the file.
    pub fn delete(mut self, run: &Run) -> Result<()> {
        self.require_no_pending_create()?;
        self.explain_pending();
        self.delete_resource(run, None)?;
        self.delete_replaced(run)?;
        self.remove()
    }

    /// A blank record for the target, and the text of the file if there is one.
    fn lock(host: &'a Host, path: &Path, target: Target) -> Result<(Record<'a>, Option<String>)> {
        let (Target { urn, provider, config }, (file, text)) = (target, lock_and_read(host, path)?);
        let state = State {
            provider,
            provider_version: None,
            config: config.clone(),
            urn,
            inputs: Map::new(),
            resource: None,
            tainted: false,
            pending: None,
            replaced: Vec::new(),
        };
        Ok((
            Record {
                host,
                path: path.into(),
                file,
                vault: Vault::new(host.passphrase()?),
                state,
                config,
                provider: None,
            },
            text,
        ))
    }

    fn parse(&mut self, text: &str) -> Result<State> {
        State::from_text(text, &mut self.vault).map_err(|error| self.refusal(error))
    }

    /// Takes up an earlier record's state, keeping what the caller has given anew.
    fn resume(&mut self, earlier: State) {
        let given = std::mem::replace(&mut self.state, earlier);
        if PluginSpec::for_token(given.urn.type_token()).ok().as_ref() != Some(&given.provider) {
            self.state.provider = given.provider;
        }
        self.state.config.values.extend(given.config.values);
        self.config = self.state.config.clone();
    }

    fn provider(&mut self, run: &Run) -> Result<ProviderHandle> {
        if let Some(provider) = self.provider.clone().filter(ProviderHandle::is_open) {
            return Ok(provider);
        }
        let provider = self.start_provider(run, self.config.clone())?;
        Ok(self.provider.insert(provider).clone())
    }

    /// Starts the provider, and notes what it will take to start it again from anywhere.
    fn start_provider(&mut self, run: &Run, config: Config) -> Result<ProviderHandle> {
        let spec = &mut self.state.provider;
        // The project may have been moved, with the record in it.
        spec.working_dir.take_if(|folder| !self.host.absolute(folder).is_dir());
        let provider = self.host.provider(run, &*spec, config)?;
        spec.working_dir = Some(provider.working_dir().into());
        if let Via::PluginDir(folder) = &provider.info().via {
            spec.plugin_dirs = vec![folder.clone()];
        }
        if let Location::Path(path) = &mut spec.location {
            *path = self.host.absolute(path);
        }
        self.state.provider_version.clone_from(&provider.info().version);
        Ok(provider)
    }

    /// Makes this the record's resource. The one before it, if any, is left to be deleted.
    fn adopt(&mut self, inputs: Map, resource: Resource, old_config: Option<Map>) {
        let old = self.state.resource.replace(resource);
        self.state.replaced.extend(old.map(|resource| Replaced { resource, config: old_config }));
        (self.state.inputs, self.state.config) = (inputs, self.config.clone());
        (self.state.tainted, self.state.pending) = (false, None);
    }

    fn refusal(&self, reason: impl fmt::Display) -> Error {
        refusal(&self.path, self.host.mask(&reason.to_string()))
    }

    fn warn(&self, message: impl fmt::Display) {
        self.host.log(Event::new(Severity::Warning, format!("{}: {message}", self.path.display())));
    }
}

fn lock_and_read(host: &Host, path: &Path) -> Result<(LockedFile, Option<String>)> {
    let unusable = |error| Error::io(format!("use the record {}", path.display()), &error);
    let file = LockedFile::lock(&host.absolute(path)).map_err(unusable)?;
    let file = file.ok_or_else(|| refusal(path, "another command is using it"))?;
    let text = file.read().map_err(unusable)?;
    Ok((file, text))
}

fn refusal(path: &Path, reason: impl fmt::Display) -> Error {
    Error::Record { path: path.into(), reason: reason.to_string() }
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record").field("path", &self.path).field("state", &self.state).finish_non_exhaustive()
    }
}
