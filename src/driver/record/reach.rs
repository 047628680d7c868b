//! The provider that a record's commands go through.
//!
//! It may be another than the stored one, or have another configuration. Neither is stored until a change
//! has succeeded with it.

use crate::error::Result;
use crate::event::{Event, Severity};
use crate::host::{Config, Host, ProviderHandle};
use crate::plugin::{Location, PluginSpec, Via};
use crate::provider::restore_marks;
use crate::run::Run;
use crate::value::Map;

pub(super) struct Reach<'a> {
    host: &'a Host,
    pub(super) spec: PluginSpec,
    pub(super) config: Config,
    pub(super) version: Option<semver::Version>,
    /// With the values that it was configured with.
    running: Option<(Map, ProviderHandle)>,
    /// Someone else's, which has this spec and configuration, and is not ours to close.
    pub(super) lent: Option<ProviderHandle>,
}

impl<'a> Reach<'a> {
    pub(super) fn new(host: &'a Host, spec: PluginSpec, config: Config) -> Reach<'a> {
        Reach { host, spec, config, version: None, running: None, lent: None }
    }

    pub(super) fn provider(&mut self, run: &Run) -> Result<ProviderHandle> {
        let provider = self.provider_with(run, &self.config.values.clone())?;
        // The provider may know that a value is secret when the user did not say so.
        restore_marks(&provider.checked_config(), &mut self.config.values);
        self.running = Some((self.config.values.clone(), provider.clone()));
        Ok(provider)
    }

    /// The keys in which the present configuration leads away from resources that were made under `earlier`.
    pub(super) fn moved_from(&mut self, run: &Run, earlier: &Map) -> Result<Vec<String>> {
        self.moved(run, earlier, &self.config.values.clone())
    }

    pub(super) fn moved(&mut self, run: &Run, from: &Map, to: &Map) -> Result<Vec<String>> {
        if from == to { Ok(Vec::new()) } else { self.provider(run)?.config_replaces(run, from, to) }
    }

    /// A provider that reaches a resource made under `earlier`. Where the present configuration does, that
    /// is used, since its credentials are the fresher.
    pub(super) fn provider_for(&mut self, run: &Run, earlier: &Map) -> Result<ProviderHandle> {
        if self.moved_from(run, earlier)?.is_empty() { self.provider(run) } else { self.provider_with(run, earlier) }
    }

    /// Starts the provider unless it is running so, and notes what it will take to start it again from anywhere.
    fn provider_with(&mut self, run: &Run, values: &Map) -> Result<ProviderHandle> {
        if let Some((_, provider)) =
            self.running.as_ref().filter(|(with, provider)| with == values && provider.is_open())
        {
            return Ok(provider.clone());
        }
        // An attached provider can have only one configuration at a time.
        self.close();
        if let Some(gone) = self.spec.working_dir.take_if(|folder| !self.host.absolute(folder).is_dir()) {
            let message = format!("{} is gone, so the provider runs in the current folder instead", gone.display());
            self.host.log(Event::new(Severity::Warning, message));
        }
        let start = || self.host.provider(run, &self.spec, Config { values: values.clone(), ..self.config.clone() });
        let provider = self.lent.clone().map_or_else(start, Ok)?;
        self.spec.working_dir = Some(provider.working_dir().into());
        if let Via::PluginDir(folder) = &provider.info().via {
            self.spec.plugin_dirs = vec![folder.clone()];
        }
        if let Location::Path(path) = &mut self.spec.location {
            *path = self.host.absolute(path);
        }
        // So that another namespace's provider of that name never gets the resource.
        if let (Location::Search, Some((registry, address))) =
            (&self.spec.location, provider.info().name.split_once('/'))
            && !self.spec.name.contains('/')
        {
            // The two public registries have the same providers.
            let is_public = ["registry.terraform.io", "registry.opentofu.org"].contains(&registry);
            self.spec.name = if is_public { address.into() } else { provider.info().name.clone() };
        }
        self.version.clone_from(&provider.info().version);
        self.running = Some((values.clone(), provider.clone()));
        Ok(provider)
    }

    pub(super) fn close(&mut self) {
        self.running.take().filter(|_| self.lent.is_none()).inspect(|(_, provider)| provider.close());
    }
}
