//! Gets the shared provider that a record's calls go through, and makes sure that it is the recorded one.

use std::sync::Arc;

use parking_lot::RwLock;

use crate::discovery::{Location, PUBLIC_REGISTRIES, PluginInfo, PluginSpec, Via};
use crate::error::{Error, Result};
use crate::host::{CallLimits, Config, Host, ProviderHandle};
use crate::provider::restore_marks;
use crate::resource::Urn;
use crate::run::Run;
use crate::state::ephemeral;
use crate::state::model::ProviderSetup;
use crate::value::Map;

/// A record's provider: how to start it, and a handle on it once that has been done.
pub(super) struct ProviderBinding<'a> {
    host: &'a Host,
    pub(super) urn: Urn,
    /// If this has a version, any other version of the provider is refused.
    pub(super) setup: ProviderSetup,
    running: Option<RunningProvider>,
    /// The limits on each call to a provider that it starts. They are not stored.
    pub(super) limits: CallLimits,
    /// The cache of providers that this record shares with the others in its batch, if it is in one.
    pub(super) lookups: Option<Arc<Lookups>>,
}

/// A cache of the provider that was found for each setup. Records that are used together share one, so that they do not
/// each search the disk for the same plugin.
#[derive(Default)]
pub(super) struct Lookups(RwLock<Vec<Lookup>>);

struct Lookup {
    /// The setup that a record asked for. It is the key of the cache.
    given: ProviderSetup,
    /// That setup after the provider had started; see [`ProviderBinding::pin_setup`].
    pinned: ProviderSetup,
    provider: ProviderHandle,
}

struct RunningProvider {
    provider: ProviderHandle,
    /// The configuration that it was started with.
    config: Map,
}

impl<'a> ProviderBinding<'a> {
    pub(super) fn new(host: &'a Host, urn: Urn, setup: ProviderSetup) -> ProviderBinding<'a> {
        ProviderBinding { host, urn, setup, running: None, limits: CallLimits::default(), lookups: None }
    }

    /// Lets go of the provider, and returns its setup for changing.
    pub(super) fn setup_mut(&mut self) -> &mut ProviderSetup {
        self.running = None;
        &mut self.setup
    }

    /// Uses a provider that the caller has started.
    pub(super) fn lend(&mut self, provider: ProviderHandle) {
        self.running = None;
        self.pin_setup(&provider);
        restore_marks(&provider.checked_config(), &mut self.setup.config.values);
        self.running = Some(RunningProvider { provider, config: self.setup.config.values.clone() });
    }

    /// Returns the provider with the current configuration, and starts it if needed.
    pub(super) fn provider(&mut self, run: &Run) -> Result<ProviderHandle> {
        if let Some(provider) = self.running_with(&self.setup.config.values) {
            return Ok(provider);
        }
        let provider = match self.lookups.clone() {
            Some(lookups) => self.look_up_or_start(run, &lookups)?,
            None => self.start_current(run)?,
        };
        self.running = Some(RunningProvider { provider: provider.clone(), config: self.setup.config.values.clone() });
        Ok(provider)
    }

    fn look_up_or_start(&mut self, run: &Run, lookups: &Lookups) -> Result<ProviderHandle> {
        if let Some(lookup) = lookups.0.read().iter().find(|lookup| lookup.given == self.setup) {
            self.setup.clone_from(&lookup.pinned);
            return Ok(lookup.provider.clone());
        }
        let given = self.setup.clone();
        let provider = self.start_current(run)?;
        lookups.0.write().push(Lookup { given, pinned: self.setup.clone(), provider: provider.clone() });
        Ok(provider)
    }

    /// Starts the provider with the setup's own configuration.
    fn start_current(&mut self, run: &Run) -> Result<ProviderHandle> {
        let provider = self.start(run, self.setup.config.values.clone())?;
        // The provider may know that a value is secret when the user did not say so.
        restore_marks(&provider.checked_config(), &mut self.setup.config.values);
        Ok(provider)
    }

    /// Returns a provider that can reach a resource which was created with the `earlier` configuration.
    ///
    /// The current configuration is used if it leads to the same place, since its credentials are fresher.
    pub(super) fn provider_for_config(&mut self, run: &Run, earlier: &Map) -> Result<ProviderHandle> {
        if let Some(provider) = self.running_with(earlier) {
            return Ok(provider);
        }
        if self.relocating_keys(run, earlier, &self.setup.config.values.clone())?.is_empty() {
            return self.provider(run);
        }
        let provider = self.start(run, earlier.clone())?;
        self.running = Some(RunningProvider { provider: provider.clone(), config: earlier.clone() });
        Ok(provider)
    }

    /// Returns the configuration keys whose change, between `from` and `to`, leads to another place.
    pub(super) fn relocating_keys(&mut self, run: &Run, from: &Map, to: &Map) -> Result<Vec<String>> {
        if from == to { Ok(Vec::new()) } else { self.provider(run)?.config_replaces(run, from, to) }
    }

    /// Returns the running provider, if it has this configuration.
    fn running_with(&self, config: &Map) -> Option<ProviderHandle> {
        let running = self.running.as_ref()?;
        if running.config == *config { Some(running.provider.clone()) } else { None }
    }

    /// Returns the shared provider that has these configuration values, and starts it unless it is running.
    fn start(&mut self, run: &Run, values: Map) -> Result<ProviderHandle> {
        ephemeral::require_no_placeholder(&values)?;
        // An attached provider can have only one configuration at a time.
        if let Some(running) = self.running.take()
            && running.provider.info().via.is_attached()
        {
            running.provider.close();
        }
        if let Some(directory) = &self.setup.spec.working_dir
            && !self.host.absolute(directory).is_dir()
        {
            return Err(Error::WorkingDirGone { urn: self.urn.clone(), directory: directory.clone() });
        }
        let spec = PluginSpec { preferred_version: self.setup.version.clone(), ..self.setup.spec.clone() };
        let config = Config { values, parameters: self.setup.config.parameters.clone() };
        let provider = self.host.shared_provider(spec, config)?.with_limits(self.limits);
        provider.start_if(run, &|info| self.require_recorded_version(info))?;
        self.pin_setup(&provider);
        Ok(provider)
    }

    /// Fails if an installed provider has another version than the one in the record.
    fn require_recorded_version(&self, info: &PluginInfo) -> Result<()> {
        // The user could not install another version of a provider that is part of this program, or is already running.
        let is_installed = !matches!(info.via, Via::BuiltIn | Via::Registered | Via::Mocked) && !info.via.is_attached();
        match &self.setup.version {
            Some(recorded) if is_installed && info.version.as_ref() != Some(recorded) => Err(Error::ProviderChanged {
                urn: self.urn.clone(),
                recorded: recorded.clone().into(),
                found: info.version.clone().map(Box::new),
                lock_file: self.host.lock_file_for(&self.setup.spec),
            }),
            _ => Ok(()),
        }
    }

    /// Updates the setup so that it starts exactly this provider again, from any directory.
    fn pin_setup(&mut self, provider: &ProviderHandle) {
        let info = provider.info();
        let spec = &mut self.setup.spec;
        let directory = provider.working_dir();
        spec.working_dir = Some(directory.canonicalize().unwrap_or_else(|_| directory.into()));
        if let Via::PluginDir(directory) = &info.via {
            spec.plugin_dirs = vec![directory.clone()];
        }
        if let Location::Path(path) = &mut spec.location {
            *path = self.host.absolute(path);
        }
        // Store the namespace and a private host too, so that another provider of the same name never gets the resource.
        if spec.location == Location::Search
            && spec.name.split('/').count() < 3
            && let Some((registry, address)) = info.name.split_once('/')
        {
            spec.name = if PUBLIC_REGISTRIES.contains(&registry) { address.into() } else { info.name.clone() };
        }
        // A provider under a debugger has no version. Keep the recorded one, for when the installed provider is used again.
        // The same goes for a registered provider that stands in for a Terraform one.
        let is_stand_in = info.via == Via::Registered && info.kind.is_terraform();
        if !(info.via.is_attached() || is_stand_in) || self.setup.version.is_none() {
            self.setup.version.clone_from(&info.version);
        }
    }
}
