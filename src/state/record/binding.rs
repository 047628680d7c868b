//! The provider that a record's calls go through: starting it, and making sure that it is the recorded one.

use crate::discovery::{Location, PluginInfo, PluginSpec, Via};
use crate::error::{Error, Result};
use crate::host::{Config, Host, ProviderHandle};
use crate::provider::restore_marks;
use crate::resource::Urn;
use crate::run::Run;
use crate::state::model::ProviderSetup;
use crate::value::Map;

/// The two public registries have the same providers, so a record names neither.
const PUBLIC_REGISTRIES: [&str; 2] = ["registry.terraform.io", "registry.opentofu.org"];

pub(super) struct ProviderBinding<'a> {
    host: &'a Host,
    urn: Urn,
    /// If it has a version, no other will do.
    pub(super) setup: ProviderSetup,
    running: Option<Running>,
}

struct Running {
    provider: ProviderHandle,
    /// The values that it was configured with.
    config: Map,
    /// Whether it is someone else's, and so not ours to close.
    is_lent: bool,
}

impl<'a> ProviderBinding<'a> {
    pub(super) fn new(host: &'a Host, urn: Urn, setup: ProviderSetup) -> ProviderBinding<'a> {
        ProviderBinding { host, urn, setup, running: None }
    }

    /// Closes the provider, so that its setup can be changed.
    pub(super) fn change(&mut self) -> &mut ProviderSetup {
        self.close();
        &mut self.setup
    }

    pub(super) fn lend(&mut self, provider: ProviderHandle) {
        self.close();
        self.note_started(&provider);
        restore_marks(&provider.checked_config(), &mut self.setup.config.values);
        self.running = Some(Running { provider, config: self.setup.config.values.clone(), is_lent: true });
    }

    pub(super) fn provider(&mut self, run: &Run) -> Result<ProviderHandle> {
        if let Some(provider) = self.running_with(&self.setup.config.values) {
            return Ok(provider);
        }
        let provider = self.start(run, self.setup.config.values.clone())?;
        // The provider may know that a value is secret when the user did not say so.
        restore_marks(&provider.checked_config(), &mut self.setup.config.values);
        self.running =
            Some(Running { provider: provider.clone(), config: self.setup.config.values.clone(), is_lent: false });
        Ok(provider)
    }

    /// A provider that reaches a resource made under `earlier`. Where the present configuration does, that is used,
    /// since its credentials are the fresher.
    pub(super) fn provider_under(&mut self, run: &Run, earlier: &Map) -> Result<ProviderHandle> {
        if let Some(provider) = self.running_with(earlier) {
            return Ok(provider);
        }
        if self.moved_keys(run, earlier, &self.setup.config.values.clone())?.is_empty() {
            return self.provider(run);
        }
        let provider = self.start(run, earlier.clone())?;
        self.running = Some(Running { provider: provider.clone(), config: earlier.clone(), is_lent: false });
        Ok(provider)
    }

    pub(super) fn moved_keys(&mut self, run: &Run, from: &Map, to: &Map) -> Result<Vec<String>> {
        if from == to { Ok(Vec::new()) } else { self.provider(run)?.config_replaces(run, from, to) }
    }

    fn running_with(&self, config: &Map) -> Option<ProviderHandle> {
        let running = self.running.as_ref()?;
        let is_usable = running.config == *config && (running.is_lent || running.provider.is_open());
        if is_usable { Some(running.provider.clone()) } else { None }
    }

    fn start(&mut self, run: &Run, values: Map) -> Result<ProviderHandle> {
        // An attached provider can have only one configuration at a time.
        self.close();
        if let Some(folder) = &self.setup.spec.working_dir
            && !self.host.absolute(folder).is_dir()
        {
            return Err(Error::FolderGone { urn: self.urn.clone(), folder: folder.clone() });
        }
        let spec = PluginSpec { preferred_version: self.setup.version.clone(), ..self.setup.spec.clone() };
        let config = Config { values, parameters: self.setup.config.parameters.clone() };
        let provider = self.host.load_with(run, spec, &config.values)?;
        let configured = self
            .require_recorded_version(provider.info())
            .and_then(|()| provider.with_timeout(self.host.start_timeout()).configure(run, &config));
        if let Err(error) = configured {
            provider.close();
            return Err(error);
        }
        self.note_started(&provider);
        Ok(provider)
    }

    fn require_recorded_version(&self, info: &PluginInfo) -> Result<()> {
        // Nobody could install another version of what is part of this program, or is already running.
        let is_installed = !matches!(info.via, Via::BuiltIn | Via::Registered) && !info.via.is_attached();
        match &self.setup.version {
            Some(recorded) if is_installed && info.version.as_ref() != Some(recorded) => Err(Error::ProviderChanged {
                urn: self.urn.clone(),
                recorded: recorded.clone().into(),
                found: info.version.clone().map(Box::new),
            }),
            _ => Ok(()),
        }
    }

    /// Notes what it will take to start this very provider again, from anywhere.
    fn note_started(&mut self, provider: &ProviderHandle) {
        let info = provider.info();
        let spec = &mut self.setup.spec;
        let folder = provider.working_dir();
        spec.working_dir = Some(folder.canonicalize().unwrap_or_else(|_| folder.into()));
        if let Via::PluginDir(folder) = &info.via {
            spec.plugin_dirs = vec![folder.clone()];
        }
        if let Location::Path(path) = &mut spec.location {
            *path = self.host.absolute(path);
        }
        // So that another namespace's provider of that name never gets the resource.
        if spec.location == Location::Search
            && !spec.name.contains('/')
            && let Some((registry, address)) = info.name.split_once('/')
        {
            spec.name = if PUBLIC_REGISTRIES.contains(&registry) { address.into() } else { info.name.clone() };
        }
        // A provider under a debugger has no version, and the installed one is wanted again afterwards.
        if !info.via.is_attached() || self.setup.version.is_none() {
            self.setup.version.clone_from(&info.version);
        }
    }

    fn close(&mut self) {
        if let Some(running) = self.running.take()
            && !running.is_lent
        {
            running.provider.close();
        }
    }
}
