//! A loaded provider, and the sequences of calls that everyday work takes.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::claims::{Claims, Setting};
use super::{Config, Protocol};
use crate::error::{Error, Result};
use crate::plugin::{Kind, Lease, Plugin, PluginInfo, PluginSpec};
use crate::provider::*;
use crate::resource::{Resource, Urn};
use crate::run::{Member, Run};
use crate::value::{Map, PROVIDER_KEY, Value, check_depth, suggestion};

/// A provider that a [`Host`](crate::Host) has loaded. Clones are the same provider, and dropping the last closes it.
///
/// Its methods block, and may be called from many threads at once. A stop ends them as [`Run`] describes.
///
/// ```
/// use provhost::{Config, Host, props};
///
/// # let folder = tempfile::tempdir().unwrap();
/// let host = Host::builder().working_dir(folder.path()).build()?;
/// let run = host.begin()?;
/// let fs = host.provider(&run, "fs", Config::default())?;
///
/// let note = fs.create(&run, "fs:index:File", props! { "path": "note", "content": "one" })?;
/// assert!(fs.diff(&run, &note, props! { "path": "memo", "content": "one" })?.needs_replacement());
/// let note = fs.update(&run, &note, props! { "path": "note", "content": "two" })?;
/// fs.delete(&run, &note)?;
/// assert_eq!(fs.read(&run, &note)?, None);
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone)]
pub struct ProviderHandle {
    shared: Arc<Shared>,
    timeout: Duration,
}

struct Shared {
    plugin: Lease,
    working_dir: PathBuf,
    spec: PluginSpec,
    claims: Arc<Claims>,
    package: Mutex<Option<Package>>,
    config: Mutex<Map>,
    /// Set for a provider that is a resource of a program.
    urn: OnceLock<Urn>,
}

/// Checked inputs for a resource, and what they would do to it.
pub(crate) struct Plan {
    pub(crate) inputs: Map,
    pub(crate) diff: Diff,
}

impl ProviderHandle {
    pub(super) fn new(plugin: Lease, spec: PluginSpec, working_dir: PathBuf, claims: Arc<Claims>) -> ProviderHandle {
        let (package, config, urn) = Default::default();
        let shared = Shared { plugin, spec, working_dir, claims, package, config, urn };
        ProviderHandle { shared: Arc::new(shared), timeout: Duration::MAX }
    }

    /// What it is, and where it came from.
    pub fn info(&self) -> &PluginInfo {
        self.plugin().info()
    }

    /// What it understands. `None` once it is closed, and for an older provider until it is configured.
    pub fn capabilities(&self) -> Option<Capabilities> {
        self.plugin().service::<Adapter>()?.negotiated()
    }

    /// The same provider, with a deadline on each call made through the result. There is none by default.
    ///
    /// A create, update or delete is told to give up a tenth earlier. One that does not may make a resource
    /// whose id is then lost.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> ProviderHandle {
        ProviderHandle { timeout, ..self.clone() }
    }

    /// Its calls one for one, including those that have no method here.
    pub fn protocol<'a>(&'a self, run: &'a Run) -> Protocol<'a> {
        Protocol { handle: self, run }
    }

    /// Parameterizes it if the configuration says so, then checks the configuration and applies it.
    /// [`Host::provider`](crate::Host::provider) has done this already.
    pub fn configure(&self, run: &Run, config: &Config) -> Result<()> {
        if let Some(parameters) = &config.parameters {
            self.parameterize(run, parameters)?;
        }
        let config = self.check_config(run, &config.values)?;
        self.shared.config.lock().clone_from(&config);
        self.protocol(run).configure(&ConfigureRequest { urn: self.own_urn(), config })
    }

    /// Makes a generic provider into that of one package, whose schema it then gives.
    pub fn parameterize(&self, run: &Run, parameters: &Parameters) -> Result<Package> {
        let package = self.protocol(run).parameterize(parameters)?;
        Ok(self.shared.package.lock().insert(package).clone())
    }

    /// Its schema, as JSON text.
    pub fn schema(&self, run: &Run) -> Result<String> {
        let package = self.shared.package.lock().clone();
        self.protocol(run).schema(package.as_ref())
    }

    /// What its schema says of one resource, function or type. `data.NAME` is a Terraform data source.
    pub fn schema_of(&self, run: &Run, token: &str) -> Result<Value> {
        let refusal = |reason: String| Error::Invalid(format!("the schema of {} {reason}", self.shared.spec));
        let schema = Value::from_json(&self.schema(run)?).map_err(|error| refusal(format!("is not JSON: {error}")))?;
        let (sections, name): (&[&str], _) = match token.strip_prefix("data.") {
            Some(name) => (&["data_source_schemas"], name),
            None if token.starts_with("provider::") => (&["functions"], token.rsplit("::").next().unwrap_or(token)),
            None => (&["resources", "resource_schemas", "data_source_schemas", "functions", "types"], token),
        };
        let sections = || sections.iter().filter_map(|section| schema[section].as_map());
        sections().find_map(|section| section.get(name).cloned()).ok_or_else(|| {
            let hint = suggestion(name, sections().flat_map(Map::keys));
            refusal(format!("has no resource, function or type {token}{hint}"))
        })
    }

    /// Runs a function.
    pub fn invoke(&self, run: &Run, token: &str, args: Map) -> Result<Map> {
        self.protocol(run).invoke(&InvokeRequest { token: token.into(), args })
    }

    /// Runs a function that has many results. An error from `each` ends it.
    pub fn stream_invoke(&self, run: &Run, token: &str, args: Map, each: impl FnMut(Map) -> Result<()>) -> Result<()> {
        self.protocol(run).stream_invoke(&InvokeRequest { token: token.into(), args }, each)
    }

    /// Names all resources of a type that match the query, page after page.
    pub fn list(&self, run: &Run, token: &str, query: Map) -> Result<Vec<Listed>> {
        let mut request = ListRequest { token: token.into(), query, ..ListRequest::default() };
        let (mut all, mut pages) = (Vec::new(), HashSet::new());
        loop {
            let each = |listed| {
                all.push(listed);
                Ok(())
            };
            match self.protocol(run).list(&request, each)? {
                ListEnd::Complete => return Ok(all),
                ListEnd::More(page) if pages.insert(page.clone()) => request.continuation = Some(page),
                ListEnd::More(_) => {
                    return Err(self.plugin().blame("List", Error::failed("its pages go round in a circle")));
                }
                ListEnd::Unknown => return Err(Error::Invalid("the list depends on an unknown".into())),
            }
        }
    }

    /// Checks the inputs, and makes a resource. `urn` can be just a type token.
    ///
    /// Look at [`Error::partial`] when it fails: the resource may exist all the same.
    pub fn create(&self, run: &Run, urn: impl Into<Urn>, inputs: Map) -> Result<Resource> {
        let urn = urn.into();
        self.create_checked(run, &urn, self.check(run, &urn, &Map::new(), inputs)?, false)
    }

    /// What [`create`](Self::create) would give, as far as can be known. Makes nothing.
    pub fn preview_create(&self, run: &Run, urn: impl Into<Urn>, inputs: Map) -> Result<Resource> {
        let urn = urn.into();
        self.create_checked(run, &urn, self.check(run, &urn, &Map::new(), inputs)?, true)
    }

    /// Checks new inputs, and says what they would change. The answer is never [`Changes::Unknown`].
    pub fn diff(&self, run: &Run, resource: &Resource, inputs: Map) -> Result<Diff> {
        Ok(self.plan(run, resource, inputs)?.diff)
    }

    /// Checks new inputs, and changes the resource if they differ. A change that needs a new resource is
    /// refused: a [`Record`](crate::record::Record) can replace one without losing either.
    pub fn update(&self, run: &Run, resource: &Resource, inputs: Map) -> Result<Resource> {
        self.apply(run, resource, self.plan(run, resource, inputs)?, false)
    }

    /// What [`update`](Self::update) would give, as far as can be known. Changes nothing.
    pub fn preview_update(&self, run: &Run, resource: &Resource, inputs: Map) -> Result<Resource> {
        self.apply(run, resource, self.plan(run, resource, inputs)?, true)
    }

    /// The resource as it is now, or `None` if it is gone.
    pub fn read(&self, run: &Run, resource: &Resource) -> Result<Option<Resource>> {
        self.protocol(run).read(resource)
    }

    /// The existing resource with this id, or `None` if there is none.
    pub fn import(&self, run: &Run, urn: impl Into<Urn>, id: &str) -> Result<Option<Resource>> {
        self.read(run, &Resource::new(urn, id, Map::new()))
    }

    /// Removes the resource.
    pub fn delete(&self, run: &Run, resource: &Resource) -> Result<()> {
        self.protocol(run).delete(&DeleteRequest { resource: resource.clone(), timeout: self.timeout_hint() })
    }

    /// Closes the provider, for every clone, and blocks until its process is gone.
    ///
    /// A create, update or delete in flight is waited for; other calls are cut off. An attached provider is
    /// only disconnected. Inside a call or callback, this does not wait.
    pub fn close(&self) {
        self.plugin().close();
    }

    /// Begins to close it, and does not wait.
    pub(crate) fn retire(&self) {
        self.plugin().retire();
    }

    pub(crate) fn set_urn(&self, urn: &Urn) {
        self.shared.urn.get_or_init(|| urn.clone());
    }

    fn own_urn(&self) -> Urn {
        if let Some(urn) = self.shared.urn.get() {
            return urn.clone();
        }
        let package = self
            .shared
            .package
            .lock()
            .as_ref()
            .map_or_else(|| self.info().name.clone(), |package| package.name.clone());
        let urn = Urn::from(format!("pulumi:providers:{package}").as_str());
        let project = self.shared.spec.env.get("PULUMI_PROJECT").map_or(urn.project(), String::as_str);
        Urn::new("default", project, urn.type_token(), "default")
    }

    fn check_config(&self, run: &Run, config: &Map) -> Result<Map> {
        let mut news = config.clone();
        let package = self.shared.package.lock().clone();
        // Pulumi counts the version that was asked for as configuration. A package's takes its place.
        if let Some(version) = package
            .map(|package| package.version)
            .or_else(|| self.shared.spec.version.clone().filter(|_| self.info().kind == Kind::Provider))
            && !news.contains_key("version")
        {
            news.insert("version".into(), version.to_string().into());
        }
        self.protocol(run).check_config(&CheckRequest { urn: self.own_urn(), olds: Map::new(), news, seed: seed()? })
    }

    /// The keys whose change would leave the provider's resources behind, as that of a region does.
    pub(crate) fn config_replaces(&self, run: &Run, olds: &Map, news: &Map) -> Result<Vec<String>> {
        // Old credentials may no longer pass the check.
        let olds = self.check_config(run, olds).unwrap_or_else(|_| olds.clone());
        let resource = Resource { inputs: olds.clone(), ..Resource::new(self.own_urn(), "default", olds) };
        let request = DiffRequest { resource, news: self.check_config(run, news)?, ignore_changes: Vec::new() };
        Ok(self.protocol(run).diff_config(&request)?.settle(&request.resource.inputs, &request.news).replaces)
    }

    pub(crate) fn is_open(&self) -> bool {
        self.plugin().is_open()
    }

    pub(crate) fn check(&self, run: &Run, urn: &Urn, olds: &Map, mut news: Map) -> Result<Map> {
        check_depth(&news)?;
        let seed = seed()?;
        self.protocol(run).send("Check", false, |provider, cx| {
            cx.secrets.learn(&news);
            news.values_mut().try_for_each(|value| value.hash_contents(self.working_dir(), &|| cx.check()))?;
            provider.check(cx, &CheckRequest { urn: urn.clone(), olds: olds.clone(), news, seed })
        })
    }

    /// The configuration as the provider's check returned it.
    pub(crate) fn checked_config(&self) -> Map {
        self.shared.config.lock().clone()
    }

    pub(crate) fn create_checked(&self, run: &Run, urn: &Urn, inputs: Map, preview: bool) -> Result<Resource> {
        self.protocol(run).create(&CreateRequest { urn: urn.clone(), inputs, preview, timeout: self.timeout_hint() })
    }

    pub(crate) fn plan(&self, run: &Run, resource: &Resource, inputs: Map) -> Result<Plan> {
        let news = self.check(run, &resource.urn, &resource.inputs, inputs)?;
        let request = DiffRequest { resource: resource.clone(), news, ignore_changes: Vec::new() };
        Ok(Plan {
            diff: self.protocol(run).diff(&request)?.settle(&resource.inputs, &request.news),
            inputs: request.news,
        })
    }

    pub(crate) fn apply(&self, run: &Run, resource: &Resource, plan: Plan, preview: bool) -> Result<Resource> {
        let mut resource = resource.clone();
        if plan.diff.needs_replacement() {
            return Err(Error::Invalid(format!("changing {} needs a new resource", plan.diff.replaces.join(", "))));
        }
        if plan.diff.changes == Changes::None {
            // An input may have become secret without changing.
            restore_marks(&plan.inputs, &mut resource.outputs);
            // Python's and Node's dynamic providers take the code for a read or a delete from the state.
            if let (Some(stored), Some(code)) = (resource.outputs.get_mut(PROVIDER_KEY), plan.inputs.get(PROVIDER_KEY))
            {
                stored.clone_from(code);
            }
            return Ok(Resource { inputs: self.storable(&resource.urn, &plan.inputs)?, ..resource });
        }
        let (news, timeout) = (plan.inputs, self.timeout_hint());
        self.protocol(run).update(&UpdateRequest { resource, news, ignore_changes: Vec::new(), preview, timeout })
    }

    /// The inputs without those that are write-only.
    pub(crate) fn storable(&self, urn: &Urn, inputs: &Map) -> Result<Map> {
        Ok(self.plugin().service::<Adapter>().ok_or_else(|| self.plugin().closed())?.storable(urn, inputs))
    }

    pub(crate) fn working_dir(&self) -> &Path {
        &self.shared.working_dir
    }

    pub(crate) fn plugin(&self) -> &Arc<Plugin> {
        &self.shared.plugin
    }

    pub(super) fn timeout(&self) -> Duration {
        self.timeout
    }

    /// A little short of the deadline, so that a provider which gives up can still say what it made.
    fn timeout_hint(&self) -> Option<Duration> {
        crate::sync::deadline_in(self.timeout).map(|_| self.timeout - (self.timeout / 10).min(Duration::from_secs(5)))
    }

    pub(super) fn claim(&self, setting: impl FnOnce() -> Setting) -> Result<()> {
        self.shared.claims.claim(self.plugin(), setting)
    }
}

fn seed() -> Result<Vec<u8>> {
    crate::process::random::<32>().map(Vec::from)
}

impl fmt::Debug for ProviderHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ProviderHandle").field(self.info()).finish()
    }
}
