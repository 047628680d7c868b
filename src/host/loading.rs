//! The host's methods for loading plugins, and for listing the loaded and the installed ones.

use std::collections::HashSet;
use std::path::PathBuf;

use super::launch::{load_one, load_request};
use super::services::{HostedService, typed};
use super::{Config, Host, ProviderHandle, ProvisionerHandle};
use crate::discovery::{Found, Kind, PluginInfo, PluginSpec, Selection, ToSpec};
use crate::error::{Error, Result};
use crate::formats::check_depth;
use crate::plugin::{Lease, Loaded, Usage};
use crate::pulumi::LaunchOptions;
use crate::run::Run;
use crate::value::Map;

impl Host {
    /// Starts a provider, or attaches to it, and configures it. Each request gets a process of its own, unlike with
    /// [`shared_provider`](Host::shared_provider).
    ///
    /// Blocks until the provider is ready, the start timeout passes or the run is stopped.
    ///
    /// # Errors
    ///
    /// Those of [`load`](Host::load), and [`Error::Failed`] if the provider refuses the configuration. A failure leaves
    /// no process behind.
    pub fn provider(&self, run: &Run, spec: impl ToSpec, config: impl Into<Config>) -> Result<ProviderHandle> {
        let config = config.into();
        let provider = self.load_unconfigured(run, spec, &config.values)?;
        if let Err(error) = provider.with_timeout(self.core.start_timeout).configure(run, &config) {
            provider.close();
            return Err(error);
        }
        Ok(provider)
    }

    /// Starts a provider without configuring it, which is enough to ask for its schema. Blocks as
    /// [`provider`](Host::provider) does.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if it is not installed, [`Error::Start`] if it exits or does not answer in time,
    /// [`Error::Refused`] if the `on_load` callback refuses it, and [`Error::Stopped`] if the run is stopped.
    pub fn load(&self, run: &Run, spec: impl ToSpec) -> Result<ProviderHandle> {
        self.load_unconfigured(run, spec, &Map::new())
    }

    /// Loads a provisioner: a built-in or registered one in this process, or a plugin in a process of its own. Blocks as
    /// [`provider`](Host::provider) does.
    ///
    /// # Errors
    ///
    /// As for [`load`](Host::load).
    pub fn provisioner(&self, run: &Run, spec: impl ToSpec) -> Result<ProvisionerHandle> {
        let spec = spec.to_spec(Kind::Provisioner)?;
        Ok(ProvisionerHandle::new(self.lease(run, Kind::Provisioner, &spec, LaunchOptions::default())?))
    }

    /// Starts plugins ahead of time, all at once, and blocks until each is ready or has failed.
    ///
    /// Only the specs of the given `kinds` are started, and [`Kind::Provider`] covers Terraform's providers too. A
    /// language runtime or an analyzer is started once and shared. A provider or a provisioner waits as a spare, which
    /// the next request with the same spec takes.
    ///
    /// # Errors
    ///
    /// As for [`load`](Host::load), or [`Error::Several`] if more than one failed. Those that did start stay loaded.
    pub fn ensure(&self, run: &Run, specs: impl IntoIterator<Item: ToSpec>, kinds: &[Kind]) -> Result<Vec<PluginInfo>> {
        let is_wanted = |kind: Kind| kinds.contains(&kind) || (kind.is_provider() && kinds.contains(&Kind::Provider));
        let mut requests = Vec::new();
        let mut seen = HashSet::new();
        let mut failures = Vec::new();
        for spec in specs {
            match spec.to_spec(Kind::Provider) {
                Ok(spec) if is_wanted(spec.kind) && seen.insert(spec.clone()) => {
                    let is_shared = matches!(spec.kind, Kind::Language | Kind::Analyzer);
                    let usage = if is_shared { Usage::Shared } else { Usage::Spare };
                    requests.push(load_request(self, run, &spec, usage, LaunchOptions::default()));
                }
                Ok(_) => {}
                Err(error) => failures.push(error),
            }
        }
        let mut loaded = Vec::new();
        for answer in self.core.loader.load_all(run, requests)? {
            match answer {
                Ok(granted) => loaded.push(granted.plugin.info().clone()),
                Err(error) => failures.push(error),
            }
        }
        Error::from_all(failures)?;
        Ok(loaded)
    }

    /// The plugins that are loaded. Several with the same kind, name and version are listed once.
    pub fn plugins(&self) -> Vec<PluginInfo> {
        let mut seen = HashSet::new();
        let mut plugins = Vec::new();
        for plugin in self.core.loader.list() {
            let info = plugin.info();
            if seen.insert((info.kind, info.name.clone(), info.version.clone())) {
                plugins.push(info.clone());
            }
        }
        plugins
    }

    /// Every plugin that discovery can see, in the order of the search. Starts nothing.
    pub fn installed(&self) -> Vec<Found> {
        self.core.catalog.installed()
    }

    /// Finds the plugin that a request with this spec would get. Starts nothing.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`], which lists the places that were searched, or [`Error::Invalid`] if the spec is malformed or
    /// fits several plugins.
    pub fn locate(&self, spec: impl ToSpec) -> Result<Found> {
        self.core.catalog.locate(&spec.to_spec(Kind::Provider)?)
    }

    /// Returns the path of the lock file that decides which version a spec means, if one does.
    pub(crate) fn lock_file_for(&self, spec: &PluginSpec) -> Option<PathBuf> {
        let catalog = &self.core.catalog;
        Some(Selection::governing(spec, &catalog.locate(spec).ok()?, &catalog.working_dir(spec)).ok()??.path)
    }

    /// Starts a provider without configuring it. `config` is only passed in its environment, and the caller sends it
    /// later.
    pub(crate) fn load_unconfigured(&self, run: &Run, spec: impl ToSpec, config: &Map) -> Result<ProviderHandle> {
        let spec = spec.to_spec(Kind::Provider)?;
        check_depth(config)?;
        let options = LaunchOptions { config: config.clone(), ..LaunchOptions::default() };
        let lease = self.lease(run, Kind::Provider, &spec, options)?;
        let working_dir = self.core.catalog.working_dir(&spec);
        Ok(ProviderHandle::new(lease, spec, working_dir, self.core.claims.clone()))
    }

    /// Loads a plugin that the caller has to itself, and that is closed when the lease is dropped.
    pub(crate) fn lease<S: HostedService>(
        &self,
        run: &Run,
        kind: Kind,
        spec: &PluginSpec,
        options: LaunchOptions,
    ) -> Result<Lease<S>> {
        if spec.kind != kind && !(kind.is_provider() && spec.kind.is_provider()) {
            return Err(Error::Invalid(format!("{spec} is no {kind}, but a {} plugin", spec.kind)));
        }
        // A raw provider must get no calls at start-up, and a spare has had them already.
        let usage = if options.raw { Usage::Fresh } else { Usage::Own };
        let granted = load_one(self, run, || load_request(self, run, spec, usage, options.clone()))?;
        Ok(Lease(typed(granted)?))
    }

    /// Calls `work` with the shared plugin for a spec, which is started if it is not running. Returns the plugin, and
    /// the result of `work`.
    pub(super) fn with_shared_plugin<S: HostedService, T>(
        &self,
        run: &Run,
        spec: &PluginSpec,
        options: &LaunchOptions,
        work: impl Fn(&Loaded<S>) -> Result<T>,
    ) -> Result<(Loaded<S>, Result<T>)> {
        loop {
            let request = || load_request(self, run, spec, Usage::Shared, options.clone());
            let plugin = typed(load_one(self, run, request)?)?;
            match work(&plugin) {
                // Someone else closed it just after the loader had handed it over, so load it again.
                Err(Error::Closed(_)) => {}
                result => return Ok((plugin, result)),
            }
        }
    }
}
