//! Manages a query's providers: picks the one that a request is for, and closes them all at the end.
//!
//! This module hands providers out only as [`ReadOnlyProvider`], so nothing else in a query can reach Create, Update or
//! Delete.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Query;
use crate::discovery::{Found, Kind, PluginSpec, Via, parse_version};
use crate::error::{Error, Result};
use crate::host::{Config, Host, ProviderGroup, ProviderHandle};
use crate::provider::*;
use crate::pulumi::{Declaration, PackageSource, Project, Route, Stack, StackResource};
use crate::resource::{Resource, Urn};
use crate::run::{Run, Stopper};
use crate::value::{Map, Value, token};

/// The configuration key that lists the packages whose default provider must not be used.
const DISABLE_DEFAULTS_KEY: &str = "pulumi:disable-default-providers";

/// The providers of one query.
pub(super) struct Providers {
    host: Host,
    run: Run,
    end_query: Stopper,
    project: Project,
    stack: Stack,
    /// The packages that the language runtime says the program needs, by name. Each is at its highest version.
    required: HashMap<String, PackageSource>,
    /// The packages that the program has registered. A package's reference is its index here.
    packages: Mutex<Vec<PackageSource>>,
    /// Every provider that the program has declared or used, whether or not it has been started.
    known: Mutex<BTreeMap<Urn, Arc<ProviderSettings>>>,
    group: ProviderGroup,
    /// The error that ended the query, if any.
    failure: OnceLock<Error>,
}

/// How to start a provider that the program has declared, or that is a package's default.
struct ProviderSettings {
    source: PackageSource,
    config: Map,
    env_mappings: BTreeMap<String, String>,
    is_default: bool,
    /// The handle, once the provider has been used.
    handle: OnceLock<Result<ProviderHandle>>,
}

impl ProviderSettings {
    fn to_config(&self) -> Config {
        Config { values: self.config.clone(), parameters: self.source.parameters.clone() }
    }
}

/// A running provider, restricted to the calls that change no resource.
#[derive(Clone)]
pub(super) struct ReadOnlyProvider {
    pub(super) urn: Urn,
    handle: ProviderHandle,
}

impl ReadOnlyProvider {
    pub(super) fn config(&self) -> Map {
        self.handle.checked_config()
    }

    pub(super) fn invoke(&self, run: &Run, request: &InvokeRequest) -> Result<Map> {
        self.handle.protocol(run).invoke(request)
    }

    pub(super) fn stream_invoke(&self, run: &Run, request: &InvokeRequest, sink: Sink<Map>) -> Result<()> {
        self.handle.protocol(run).stream_invoke(request, sink)
    }

    pub(super) fn read(&self, run: &Run, resource: &Resource) -> Result<Option<Resource>> {
        self.handle.protocol(run).read(resource)
    }

    pub(super) fn call(&self, run: &Run, request: &CallRequest) -> Result<CallResult> {
        self.handle.protocol(run).call(request)
    }

    pub(super) fn construct(&self, run: &Run, request: &ConstructRequest) -> Result<Constructed> {
        self.handle.protocol(run).construct(request)
    }
}

impl Providers {
    pub(super) fn new(
        host: &Host,
        run: &Run,
        end_query: Stopper,
        query: &Query,
        mut required: Vec<PackageSource>,
    ) -> Providers {
        // When they are collected into a map, the last version of each package wins.
        required.sort_by(|first, second| first.version.cmp(&second.version));
        Providers {
            host: host.non_owning(),
            run: run.non_owning(),
            end_query,
            project: query.project.clone(),
            stack: query.stack.clone(),
            required: required.into_iter().map(|source| (source.package().into(), source)).collect(),
            packages: Mutex::default(),
            known: Mutex::default(),
            group: host.provider_group(),
            failure: OnceLock::new(),
        }
    }

    /// Returns the reference of a package, which is the same each time that it is registered.
    pub(super) fn register_package(&self, source: PackageSource) -> String {
        let mut packages = self.packages.lock();
        if let Some(index) = packages.iter().position(|known| *known == source) {
            return index.to_string();
        }
        packages.push(source);
        (packages.len() - 1).to_string()
    }

    /// Returns the URN of the provider that `route` names, or else of the default one for the token. Starts nothing.
    pub(super) fn choose(&self, token: &str, route: &Route) -> Result<Urn> {
        if let Some(urn) = &route.provider {
            // This fails if the program has not declared it.
            self.settings_of(urn)?;
            return Ok(urn.clone());
        }
        let source = self.package_source(token::package(token), route)?;
        let package = source.package();
        self.check_default_allowed(package)?;
        let name = match source.package_version() {
            Some(version) => format!("default_{version}").replace(['.', '-', '+'], "_"),
            None => "default".into(),
        };
        let urn = Urn::new(&self.stack.name, &self.stack.project, &token::provider_type(package), &name);
        let mut known = self.known.lock();
        let settings = known.entry(urn.clone()).or_insert_with(|| {
            Arc::new(ProviderSettings {
                config: self.stack.provider_config(package),
                source: source.clone(),
                env_mappings: BTreeMap::new(),
                is_default: true,
                handle: OnceLock::new(),
            })
        });
        if !settings.is_default || settings.source != source {
            return Err(Error::Invalid(format!("two different providers would have the URN {urn}")));
        }
        Ok(urn)
    }

    /// Adds a provider that the program declares. It is configured with its inputs alone, and nothing from the stack.
    pub(super) fn declare(&self, urn: &Urn, package: &str, declaration: &Declaration) -> Result<()> {
        let route = &declaration.route;
        let env_mappings = declaration.options.env_var_mappings.clone();
        let mut config = declaration.inputs.clone();
        config.remove("__internal");
        let version_in_config = || parse_version(config.get("version")?.as_str()?);
        let version = route.version.clone().or_else(version_in_config);
        let source = self.package_source(package, &Route { version, ..route.clone() })?;
        let mut known = self.known.lock();
        if known.contains_key(urn) {
            return Err(Error::Invalid(format!("{urn} is the default provider; give this one another name")));
        }
        let settings = ProviderSettings { source, config, env_mappings, is_default: false, handle: OnceLock::new() };
        known.insert(urn.clone(), settings.into());
        Ok(())
    }

    /// Returns the provider for a request, and starts it if necessary.
    pub(super) fn choose_and_start(&self, token: &str, route: &Route) -> Result<ReadOnlyProvider> {
        self.get_or_start(&self.choose(token, route)?)
    }

    /// Returns a provider, and starts and configures it the first time. A failure to do so ends the query.
    pub(super) fn get_or_start(&self, urn: &Urn) -> Result<ReadOnlyProvider> {
        let settings = self.settings_of(urn)?;
        let make_handle = || self.group.provider(&self.spec_of(&settings)?, &settings.to_config(), Some(urn));
        let handle = self.end_on_error(settings.handle.get_or_init(make_handle).clone())?;
        self.end_on_error(handle.start(&self.run))?;
        Ok(ReadOnlyProvider { urn: urn.clone(), handle })
    }

    /// Returns what a record needs in order to start this provider later, from any directory.
    pub(super) fn spec_and_config(&self, urn: &Urn) -> Result<(PluginSpec, Config)> {
        let settings = self.settings_of(urn)?;
        let mut spec = self.spec_of(&settings)?;
        if let Ok(Found { via: Via::PluginDir(directory), .. }) = self.host.locate(&spec) {
            spec.plugin_dirs.push(directory);
        }
        Ok((spec, settings.to_config()))
    }

    /// Returns a resource for each default provider that was used. The program does not register those itself.
    pub(super) fn default_resources(&self) -> Vec<StackResource> {
        let mut resources = Vec::new();
        for (urn, settings) in self.known.lock().iter() {
            if settings.is_default {
                resources.push(StackResource {
                    custom: true,
                    inputs: settings.config.clone(),
                    outputs: settings.config.clone(),
                    ..StackResource::new(urn)
                });
            }
        }
        resources
    }

    fn spec_of(&self, settings: &ProviderSettings) -> Result<PluginSpec> {
        let spec = settings.source.spec(Kind::Provider, &self.project)?;
        Ok(PluginSpec { env_mappings: settings.env_mappings.clone(), ..spec })
    }

    fn settings_of(&self, urn: &Urn) -> Result<Arc<ProviderSettings>> {
        self.known.lock().get(urn).cloned().ok_or_else(|| Error::Invalid(format!("no provider has the URN {urn}")))
    }

    /// Returns a package's schema.
    ///
    /// It comes from a separate process that is never configured, because a program may use a package whose default
    /// provider cannot be configured.
    pub(super) fn schema(&self, source: PackageSource) -> Result<String> {
        let is_name_only = source.parameters.is_none() && source.version.is_none();
        let source = if is_name_only { self.package_source(&source.plugin, &Route::default())? } else { source };
        let provider = self.end_on_error(self.host.load(&self.run, source.spec(Kind::Provider, &self.project)?))?;
        if let Some(parameters) = &source.parameters {
            self.end_on_error(provider.with_timeout(self.host.start_timeout()).parameterize(&self.run, parameters))?;
        }
        let schema = provider.schema(&self.run);
        provider.close();
        schema
    }

    /// Returns the plugin that provides a package, at the version that the request or else the program asks for.
    fn package_source(&self, package: &str, route: &Route) -> Result<PackageSource> {
        if let Some(reference) = &route.package {
            let source = reference.parse().ok().and_then(|index: usize| self.packages.lock().get(index).cloned());
            return source.ok_or_else(|| Error::Invalid(format!("no package has the reference {reference:?}")));
        }
        if let Some(required) = self.required.get(package)
            && (route.version.is_none() || route.version.as_ref() == required.package_version())
        {
            return Ok(required.clone());
        }
        Ok(PackageSource { plugin: package.into(), version: route.version.clone(), parameters: None })
    }

    /// Fails if the stack's configuration disables the package's default provider.
    fn check_default_allowed(&self, package: &str) -> Result<()> {
        let setting = self.stack.config.get(DISABLE_DEFAULTS_KEY).map(Value::plain_text).unwrap_or_default();
        if setting.is_empty() {
            return Ok(());
        }
        let disabled: Vec<String> = serde_json::from_str(&setting).map_err(|_| {
            Error::Invalid(format!("{DISABLE_DEFAULTS_KEY} has to be a list of packages, such as [\"aws\"] or [\"*\"]"))
        })?;
        if disabled.iter().any(|entry| entry == package || entry == "*") {
            return Err(Error::Invalid(format!(
                "{DISABLE_DEFAULTS_KEY} rules out the default provider for {package}; give an explicit one"
            )));
        }
        Ok(())
    }

    /// Passes a result through. If it is an error, the query ends with it, even if the program would have caught it.
    pub(super) fn end_on_error<T>(&self, result: Result<T>) -> Result<T> {
        if let Err(error) = &result
            && !self.run.is_stopped()
        {
            self.failure.get_or_init(|| error.clone());
            self.end_query.stop();
        }
        result
    }

    /// Returns the error that ended the query, if any.
    pub(super) fn failure(&self) -> Option<Error> {
        self.failure.get().cloned()
    }

    /// Closes every provider, and blocks until they have all exited.
    pub(super) fn close(&self) {
        self.group.close();
    }
}
