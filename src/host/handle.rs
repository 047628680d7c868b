//! A loaded provider: its set-up, its schema and its functions. `state/handle.rs` has its methods for resources.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::claims::{Claims, Setting};
use super::{Config, Protocol};
use crate::discovery::{Kind, PluginInfo, PluginSpec};
use crate::error::{Error, Result};
use crate::formats::check_depth;
use crate::plugin::{Lease, Plugin};
use crate::provider::*;
use crate::pulumi::PackageSchema;
use crate::resource::{Resource, Urn};
use crate::run::{Cancellable, Run};
use crate::value::{Map, Value, suggestion, token};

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
    /// Whether a create, update or delete is waited for past its timeout.
    awaits_mutations: bool,
    /// Whether a plan starts from a Read.
    pub(crate) refreshes: bool,
}

struct Shared {
    plugin: Lease,
    working_dir: PathBuf,
    spec: PluginSpec,
    conventions: Conventions,
    claims: Arc<Claims>,
    package: Mutex<Option<Package>>,
    config: Mutex<Map>,
    /// Set for a provider that is a resource of a program.
    urn: OnceLock<Urn>,
}

impl ProviderHandle {
    pub(super) fn new(plugin: Lease, spec: PluginSpec, working_dir: PathBuf, claims: Arc<Claims>) -> ProviderHandle {
        let conventions = plugin.service::<Adapter>().map(|adapter| adapter.conventions()).unwrap_or_default();
        let shared = Shared {
            plugin,
            spec,
            conventions,
            working_dir,
            claims,
            package: Mutex::default(),
            config: Mutex::default(),
            urn: OnceLock::new(),
        };
        ProviderHandle { shared: Arc::new(shared), timeout: Duration::MAX, awaits_mutations: false, refreshes: true }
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
    /// A create, update or delete is told to give up a tenth earlier, but at most five seconds. A Pulumi provider
    /// learns that from the request. A Terraform provider is sent Stop, which reaches all of its calls, and is then
    /// closed. If no answer has come by the deadline, the error is [uncertain](Error::is_uncertain); use
    /// [`waiting_for_mutations`](Self::waiting_for_mutations) to get the answer however late it is.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> ProviderHandle {
        ProviderHandle { timeout, ..self.clone() }
    }

    /// The same provider, whose [timeout](Self::with_timeout) only tells a create, update or delete to give up. The
    /// call then waits for the provider's answer, so that no id is lost. Killing the run still cuts it off.
    #[must_use]
    pub fn waiting_for_mutations(&self) -> ProviderHandle {
        ProviderHandle { awaits_mutations: true, ..self.clone() }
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
        let text = self.schema(run)?;
        let package = PackageSchema::parse(&text).unwrap_or_default();
        let token = package.resolve_in_any_section(token)?;
        let schema = Value::from_json(&text).map_err(|error| refusal(format!("is not JSON: {error}")))?;
        let (sections, name): (&[&str], _) = match token::terraform_data_source(token) {
            Some(name) => (&["data_source_schemas"], name),
            None if token::is_terraform_function(token) => {
                (&["functions"], token::terraform_function(token).unwrap_or(token))
            }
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
        let urn = Urn::from(token::provider_type(&package));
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
        self.protocol(run).check_config(&CheckRequest { seed: seed()?, ..CheckRequest::new(self.own_urn(), news) })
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

    /// Has the provider validate a resource's inputs and fill in their defaults. Their assets are hashed first.
    pub(crate) fn check(&self, run: &Run, mut request: CheckRequest) -> Result<Map> {
        check_depth(&request.news)?;
        if request.news.values().any(Value::contains_asset) {
            self.protocol(run).hash_assets(&request.urn, &mut request.news)?;
        }
        request.seed = seed()?;
        self.protocol(run).check(&request)
    }

    /// The configuration as the provider's check returned it.
    pub(crate) fn checked_config(&self) -> Map {
        self.shared.config.lock().clone()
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

    pub(crate) fn spec(&self) -> &PluginSpec {
        &self.shared.spec
    }

    pub(crate) fn conventions(&self) -> Conventions {
        self.shared.conventions
    }

    /// When a create, update or delete is cut off.
    pub(super) fn mutation_deadline(&self) -> Duration {
        if self.awaits_mutations { Duration::MAX } else { self.timeout }
    }

    /// When a create, update or delete should give up: after the resource's `own` timeout, or after the handle's if
    /// that is sooner. It is a little before a deadline, so that the provider can still say what it made.
    pub(crate) fn mutation_timeout(&self, own: Option<Duration>) -> Option<Duration> {
        if crate::sync::deadline_in(self.timeout).is_none() {
            return own;
        }
        let margin =
            if self.awaits_mutations { Duration::ZERO } else { (self.timeout / 10).min(Duration::from_secs(5)) };
        Some((self.timeout - margin).min(own.unwrap_or(Duration::MAX)))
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
