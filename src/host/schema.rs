//! The methods that return a provider's schema, and the settings of the schema cache.

use std::path::PathBuf;

use super::{Host, HostBuilder, ProviderHandle};
use crate::discovery::{Found, Kind, PluginSpec, ToSpec};
use crate::error::{Error, Result};
use crate::provider::schema::{CacheSetting, CacheSlot, Schema, SchemaRequest};
use crate::run::Run;
use crate::terraform;
use crate::value::Value;

impl Host {
    /// Returns a provider's schema. If the cache has it, no process is started.
    ///
    /// Otherwise this blocks while it starts the provider, asks it and closes it. The provider is not configured. For
    /// the schema of a parameterized package, use [`ProviderHandle::typed_schema`].
    ///
    /// # Errors
    ///
    /// Those of [`load`](Host::load) and of [`ProviderHandle::typed_schema`].
    pub fn schema(&self, run: &Run, spec: impl ToSpec) -> Result<Schema> {
        let spec = spec.to_spec(Kind::Provider)?;
        if run.is_stopped() {
            return Err(Error::Stopped);
        }
        match self.cached_schema(&spec)? {
            Some(schema) => Ok(schema),
            None => self.fetch_schema(run, &spec),
        }
    }

    /// Returns a provider's schema if the cache has it. No process is ever started.
    ///
    /// # Errors
    ///
    /// Those of [`locate`](Host::locate).
    pub fn cached_schema(&self, spec: impl ToSpec) -> Result<Option<Schema>> {
        let spec = spec.to_spec(Kind::Provider)?;
        Ok(self.schema_in_cache(&spec, &self.locate(&spec)?))
    }

    fn schema_in_cache(&self, spec: &PluginSpec, found: &Found) -> Option<Schema> {
        let document = self.cache_slot(spec, found).load()?;
        let schema = match found.kind {
            Kind::TerraformProvider => terraform::schema_view(document, true),
            _ => Schema::of_json(document, true),
        };
        Some(schema.owned_by(spec))
    }

    /// Like [`schema`](Host::schema), but always starts the provider and asks it. Its answer replaces the cached one.
    ///
    /// # Errors
    ///
    /// As for [`schema`](Host::schema).
    pub fn fetch_schema(&self, run: &Run, spec: impl ToSpec) -> Result<Schema> {
        let provider = self.load(run, spec)?;
        let schema = provider.request_schema(run, SchemaRequest { package: None, fresh: true });
        provider.close();
        schema
    }

    /// Returns the place in the cache for the schema of a plugin that has been found.
    pub(super) fn cache_slot(&self, spec: &PluginSpec, found: &Found) -> CacheSlot {
        CacheSlot::new(self.core.schema_cache.as_ref(), spec, found)
    }
}

impl HostBuilder {
    /// Sets the directory in which providers' schemas are cached. It is used only if no other user can write to it.
    ///
    /// The default is `$PROVHOST_SCHEMA_CACHE`, or else `provhost/schemas` in `$XDG_CACHE_HOME` or `~/.cache`.
    pub fn schema_cache_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.schema_cache = CacheSetting::Directory(directory.into());
        self
    }

    /// Turns the schema cache off, on disk and in memory, as `PROVHOST_SCHEMA_CACHE=off` does. Each provider process
    /// is then asked for its own schema.
    pub fn no_schema_cache(mut self) -> Self {
        self.schema_cache = CacheSetting::Off;
        self
    }
}

impl ProviderHandle {
    /// Returns the provider's schema, or that of the package which it was parameterized with. It may come from the
    /// cache.
    ///
    /// # Errors
    ///
    /// [`Error::Unimplemented`] if the provider has none, and [`Error::Invalid`] if it is malformed.
    pub fn typed_schema(&self, run: &Run) -> Result<Schema> {
        if let Some(schema) = self.schema_without_process() {
            return Ok(schema);
        }
        self.start(run)?;
        self.request_schema(run, SchemaRequest { package: self.package(), fresh: false })
    }

    /// Returns the provider's schema, as JSON text.
    ///
    /// # Errors
    ///
    /// [`Error::Unimplemented`] if the provider has none.
    pub fn schema(&self, run: &Run) -> Result<String> {
        if let Some(schema) = self.schema_without_process() {
            return schema.to_json();
        }
        self.start(run)?;
        self.protocol(run).schema(self.package().as_ref())
    }

    /// Returns the schema's entry for one resource, function or type. `data.NAME` is a Terraform data source.
    ///
    /// # Errors
    ///
    /// Those of [`typed_schema`](Self::typed_schema), and [`Error::Invalid`] if the schema has no such entry.
    pub fn schema_of(&self, run: &Run, token: &str) -> Result<Value> {
        let schema = self.typed_schema(run)?;
        match schema.json_of(token) {
            // This process may have a type that the one which filled the cache did not.
            Err(_) if schema.is_cached() => {
                self.request_schema(run, SchemaRequest { package: self.package(), fresh: true })?.json_of(token)
            }
            entry => entry,
        }
    }

    /// Returns the cached schema of a shared provider, so that none of its processes has to be started for it.
    fn schema_without_process(&self) -> Option<Schema> {
        let shared = self.as_shared()?;
        let origin = &shared.origin;
        if origin.config.parameters.is_some() {
            return None;
        }
        shared.host.schema_in_cache(&origin.spec, &origin.found)
    }

    fn request_schema(&self, run: &Run, request: SchemaRequest) -> Result<Schema> {
        Ok(self.protocol(run).typed_schema(&request)?.owned_by(self.spec()))
    }
}
