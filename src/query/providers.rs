//! A query's providers: which one a request means, starting each once, and closing them all.
//!
//! They leave this file only as [`ReadOnly`], so nothing else in a query can reach Create, Update or Delete.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Query;
use crate::error::{Error, Result};
use crate::host::{Config, Host, ProviderHandle};
use crate::plugin::{Kind, PluginSpec, parse_version};
use crate::provider::*;
use crate::pulumi::{PackageSource, Project, Route, Stack, config_text};
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::sync::{Memo, Signal};
use crate::value::{Map, Value};

pub(super) const TYPE_PREFIX: &str = "pulumi:providers:";
const DISABLED: &str = "pulumi:disable-default-providers";

pub(super) struct Providers {
    host: Host,
    run: Run,
    given_up: Arc<Signal>,
    project: Project,
    stack: Stack,
    /// By package, the highest version that the program's runtime reported.
    required: HashMap<String, PackageSource>,
    /// A package's reference is its place here.
    packages: Mutex<Vec<PackageSource>>,
    defaults: Memo<PackageSource, Result<ReadOnly>>,
    by_urn: Mutex<HashMap<Urn, ReadOnly>>,
    /// `None` once they are closed.
    started: Mutex<Option<Vec<ProviderHandle>>>,
    failure: OnceLock<Error>,
}

/// A provider, with only the calls that change no resource.
#[derive(Clone)]
pub(super) struct ReadOnly {
    pub(super) urn: Urn,
    handle: ProviderHandle,
}

impl ReadOnly {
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
        self.handle.read(run, resource)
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
        given_up: &Arc<Signal>,
        query: &Query,
        mut required: Vec<PackageSource>,
    ) -> Providers {
        required.sort_by(|first, second| first.version.cmp(&second.version));
        Providers {
            host: host.lend(),
            run: run.lend(),
            given_up: given_up.clone(),
            project: query.project.clone(),
            stack: query.stack.clone(),
            required: required.into_iter().map(|source| (source.package().into(), source)).collect(),
            packages: Mutex::default(),
            defaults: Memo::default(),
            by_urn: Mutex::default(),
            started: Mutex::new(Some(Vec::new())),
            failure: OnceLock::new(),
        }
    }

    pub(super) fn register_package(&self, source: PackageSource) -> String {
        let mut packages = self.packages.lock();
        let known = packages.iter().position(|each| *each == source);
        let place = known.unwrap_or(packages.len());
        packages.extend(known.is_none().then_some(source));
        place.to_string()
    }

    /// The provider that a request for this token names, or else the default one, which is started if it has to be.
    pub(super) fn find(&self, token: &str, route: &Route) -> Result<ReadOnly> {
        if let Some(urn) = &route.provider {
            let unknown = || Error::Invalid(format!("no provider has the URN {urn}"));
            return self.by_urn.lock().get(urn).cloned().ok_or_else(unknown);
        }
        let source = self.source(&PluginSpec::for_token(token)?.name, route)?;
        self.require_default(source.package())?;
        self.defaults.get(source.clone(), || {
            let (package, version) = (source.package(), source.package_version());
            let name =
                version.map_or("default".into(), |version| format!("default_{version}").replace(['.', '-', '+'], "_"));
            let urn = Urn::new(&self.stack.name, &self.stack.project, &format!("{TYPE_PREFIX}{package}"), &name);
            self.start(urn, &source, self.default_config(package))
        })
    }

    /// Starts a provider that the program declares. It gets its inputs, and none of the stack's configuration.
    pub(super) fn declare(&self, urn: &Urn, package: &str, route: &Route, mut inputs: Map) -> Result<ReadOnly> {
        inputs.remove("__internal");
        let version = route.version.clone().or_else(|| parse_version(inputs.get("version")?.as_str()?));
        self.start(urn.clone(), &self.source(package, &Route { version, ..route.clone() })?, inputs)
    }

    /// From a process of its own, since a package may be used without its default provider being configurable.
    pub(super) fn schema(&self, source: PackageSource) -> Result<String> {
        let plain = source.parameters.is_none() && source.version.is_none();
        let source = if plain { self.source(&source.plugin, &Route::default())? } else { source };
        let provider = self.or_end(self.load(&source, &Map::new()))?;
        if let Some(parameters) = &source.parameters {
            self.or_end(provider.with_timeout(self.host.start_timeout()).parameterize(&self.run, parameters))?;
        }
        let schema = provider.schema(&self.run);
        provider.retire();
        schema
    }

    fn source(&self, package: &str, route: &Route) -> Result<PackageSource> {
        if let Some(reference) = &route.package {
            let known = reference.parse().ok().and_then(|place: usize| self.packages.lock().get(place).cloned());
            return known.ok_or_else(|| Error::Invalid(format!("no package has the reference {reference:?}")));
        }
        let asked = || PackageSource { plugin: package.into(), version: route.version.clone(), parameters: None };
        let fits =
            |source: &&PackageSource| route.version.is_none() || route.version.as_ref() == source.package_version();
        Ok(self.required.get(package).filter(fits).cloned().unwrap_or_else(asked))
    }

    fn require_default(&self, package: &str) -> Result<()> {
        let Some(setting) = self.stack.config.get(DISABLED).map(config_text).filter(|text| !text.is_empty()) else {
            return Ok(());
        };
        let disabled: Vec<String> = serde_json::from_str(&setting).map_err(|_| {
            Error::Invalid(format!("{DISABLED} has to be a list of packages, such as [\"aws\"] or [\"*\"]"))
        })?;
        if disabled.iter().any(|each| each == package || each == "*") {
            return Err(Error::Invalid(format!(
                "{DISABLED} rules out the default provider for {package}; give an explicit one"
            )));
        }
        Ok(())
    }

    /// As Pulumi gives it: every value as text.
    fn default_config(&self, package: &str) -> Map {
        let own = |(key, value): (&String, &Value)| {
            let (name, text) = (key.strip_prefix(package)?.strip_prefix(':')?, Value::from(config_text(value)));
            Some((name.into(), if value.contains_secret() { Value::secret(text) } else { text }))
        };
        self.stack.config.iter().filter_map(own).collect()
    }

    fn start(&self, urn: Urn, source: &PackageSource, values: Map) -> Result<ReadOnly> {
        let config = Config { values, parameters: source.parameters.clone() };
        let handle = self.or_end(self.load(source, &config.values).and_then(|handle| {
            handle.set_urn(&urn);
            handle.with_timeout(self.host.start_timeout()).configure(&self.run, &config).map(|()| handle)
        }))?;
        let provider = ReadOnly { urn, handle };
        self.by_urn.lock().insert(provider.urn.clone(), provider.clone());
        Ok(provider)
    }

    fn load(&self, source: &PackageSource, config: &Map) -> Result<ProviderHandle> {
        let provider = self.host.load_with(&self.run, source.spec(Kind::Provider, &self.project)?, config)?;
        let kept = self.started.lock().as_mut().map(|started| started.push(provider.clone()));
        if kept.is_none() {
            provider.close();
        }
        kept.map(|()| provider).ok_or(Error::Stopped)
    }

    /// A provider that cannot be had ends the query, whatever the program would make of the error.
    fn or_end<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| {
            if !self.given_up.is_fired() {
                self.failure.get_or_init(|| error.clone());
                self.given_up.fire();
            }
        })
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.failure.get().cloned()
    }

    /// Blocks until they are all gone.
    pub(super) fn close(&self) {
        let started = self.started.lock().take().unwrap_or_default();
        started.iter().for_each(ProviderHandle::retire);
        started.iter().for_each(ProviderHandle::close);
    }
}
