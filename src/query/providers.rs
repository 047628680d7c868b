//! A query's providers: which one a request means, starting each once, and closing them all.
//!
//! They leave this file only as [`ReadOnly`], so nothing else in a query can reach Create, Update or Delete.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Query;
use crate::discovery::{Found, Kind, PluginSpec, Via, parse_version};
use crate::error::{Error, Result};
use crate::host::{Config, Host, ProviderHandle};
use crate::provider::*;
use crate::pulumi::{Declaration, PackageSource, Project, Route, Stack, StackResource};
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::sync::{Memo, Signal};
use crate::value::{Map, Value, token};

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
    wanted: Mutex<BTreeMap<Urn, Arc<Wanted>>>,
    running: Memo<Urn, Result<ReadOnly>>,
    /// `None` once they are closed.
    started: Mutex<Option<Vec<ProviderHandle>>>,
    failure: OnceLock<Error>,
}

/// A provider that has been declared, or chosen by default.
struct Wanted {
    source: PackageSource,
    config: Map,
    env_mappings: BTreeMap<String, String>,
    default: bool,
}

impl Wanted {
    fn setup(&self) -> Config {
        Config { values: self.config.clone(), parameters: self.source.parameters.clone() }
    }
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
            wanted: Mutex::default(),
            running: Memo::default(),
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

    /// The provider that a request for this token names, or else the default one. It is not started.
    pub(super) fn choose(&self, token: &str, route: &Route) -> Result<Urn> {
        if let Some(urn) = &route.provider {
            return self.wanted(urn).map(|_| urn.clone());
        }
        let source = self.source(token::package(token), route)?;
        let (package, version) = (source.package(), source.package_version());
        self.require_default(package)?;
        let name =
            version.map_or("default".into(), |version| format!("default_{version}").replace(['.', '-', '+'], "_"));
        let urn = Urn::new(&self.stack.name, &self.stack.project, &token::provider_type(package), &name);
        let mut all = self.wanted.lock();
        let default = || {
            Wanted {
                config: self.stack.provider_config(package),
                source: source.clone(),
                env_mappings: BTreeMap::new(),
                default: true,
            }
            .into()
        };
        let wanted = all.entry(urn.clone()).or_insert_with(default);
        if !wanted.default || wanted.source != source {
            return Err(Error::Invalid(format!("two different providers would have the URN {urn}")));
        }
        Ok(urn)
    }

    /// Notes a provider that the program declares. It gets its inputs, and none of the stack's configuration.
    pub(super) fn declare(&self, urn: &Urn, package: &str, declaration: &Declaration) -> Result<()> {
        let route = &declaration.route;
        let env_mappings = declaration.options.env_var_mappings.clone();
        let mut config = declaration.inputs.clone();
        config.remove("__internal");
        let version = route.version.clone().or_else(|| parse_version(config.get("version")?.as_str()?));
        let source = self.source(package, &Route { version, ..route.clone() })?;
        let mut all = self.wanted.lock();
        if all.contains_key(urn) {
            return Err(Error::Invalid(format!("{urn} is the default provider; give this one another name")));
        }
        all.insert(urn.clone(), Wanted { source, config, env_mappings, default: false }.into());
        Ok(())
    }

    pub(super) fn find(&self, token: &str, route: &Route) -> Result<ReadOnly> {
        self.running(&self.choose(token, route)?)
    }

    /// Starts it, unless someone has.
    pub(super) fn running(&self, urn: &Urn) -> Result<ReadOnly> {
        let wanted = self.wanted(urn)?;
        let start = || {
            let handle = self.load(self.spec_of(&wanted)?, &wanted.config)?;
            handle.set_urn(urn);
            handle.with_timeout(self.host.start_timeout()).configure(&self.run, &wanted.setup())?;
            Ok(ReadOnly { urn: urn.clone(), handle })
        };
        self.running.get(urn.clone(), || self.or_end(start()))
    }

    /// What it takes to start it from anywhere, as far as is known.
    pub(super) fn setup_of(&self, urn: &Urn) -> Result<(PluginSpec, Config)> {
        let wanted = self.wanted(urn)?;
        let mut spec = self.spec_of(&wanted)?;
        if let Ok(Found { via: Via::PluginDir(folder), .. }) = self.host.locate(&spec) {
            spec.plugin_dirs.push(folder);
        }
        Ok((spec, wanted.setup()))
    }

    pub(super) fn default_resources(&self) -> Vec<StackResource> {
        let resource = |(urn, wanted): (&Urn, &Arc<Wanted>)| {
            let (inputs, outputs) = (wanted.config.clone(), wanted.config.clone());
            wanted.default.then(|| StackResource { custom: true, inputs, outputs, ..StackResource::new(urn) })
        };
        self.wanted.lock().iter().filter_map(resource).collect()
    }

    fn spec_of(&self, wanted: &Wanted) -> Result<PluginSpec> {
        let spec = wanted.source.spec(Kind::Provider, &self.project)?;
        Ok(PluginSpec { env_mappings: wanted.env_mappings.clone(), ..spec })
    }

    fn wanted(&self, urn: &Urn) -> Result<Arc<Wanted>> {
        self.wanted.lock().get(urn).cloned().ok_or_else(|| Error::Invalid(format!("no provider has the URN {urn}")))
    }

    /// From a process of its own, since a package may be used without its default provider being configurable.
    pub(super) fn schema(&self, source: PackageSource) -> Result<String> {
        let plain = source.parameters.is_none() && source.version.is_none();
        let source = if plain { self.source(&source.plugin, &Route::default())? } else { source };
        let provider = self.or_end(self.load(source.spec(Kind::Provider, &self.project)?, &Map::new()))?;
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
        let Some(setting) = self.stack.config.get(DISABLED).map(Value::plain_text).filter(|text| !text.is_empty())
        else {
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

    fn load(&self, spec: PluginSpec, config: &Map) -> Result<ProviderHandle> {
        let provider = self.host.load_with(&self.run, spec, config)?;
        let kept = self.started.lock().as_mut().map(|started| started.push(provider.clone()));
        if kept.is_none() {
            provider.close();
        }
        kept.map(|()| provider).ok_or(Error::Stopped)
    }

    /// Ends the query with this error, whatever the program would make of it.
    pub(super) fn or_end<T>(&self, result: Result<T>) -> Result<T> {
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
