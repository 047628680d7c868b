//! The handle on a provider: its configuration and its functions. `state/handle.rs` has its methods for resources.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::claims::Claims;
use super::plugin_handle::PluginHandle;
use super::provider_calls::ProviderCalls;
use super::{Config, Protocol};
use crate::discovery::{Kind, PluginInfo, PluginSpec};
use crate::error::{Error, Result};
use crate::formats::check_depth;
use crate::plugin::{Lease, Loaded};
use crate::provider::*;
use crate::resource::{Resource, Urn};
use crate::run::{Cancellable, Run};
use crate::value::{Map, Value, token};

/// A provider that a [`Host`](crate::Host) has loaded. Clones are the same provider, and dropping the last closes it.
///
/// Its methods block until the provider answers, and may be called from many threads at once. [`Protocol`] lists the
/// errors that any call can end in.
///
/// ```
/// use provhost::{Config, Host, props};
///
/// # let directory = tempfile::tempdir().unwrap();
/// let host = Host::builder().working_dir(directory.path()).build()?;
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
    calls: ProviderCalls,
    shared: Arc<SharedState>,
    /// Whether a plan starts from a Read.
    pub(crate) refreshes: bool,
}

/// How the provider has been set up, which all clones of its handle share.
struct SharedState {
    spec: PluginSpec,
    /// Set once it has been parameterized.
    package: Mutex<Option<Package>>,
    /// The configuration as CheckConfig returned it.
    config: Mutex<Map>,
    /// The provider's own URN, if a program declared it as a resource.
    urn: OnceLock<Urn>,
}

impl ProviderHandle {
    pub(super) fn new(
        lease: Lease<Adapter>,
        spec: PluginSpec,
        working_dir: PathBuf,
        claims: Arc<Claims>,
    ) -> ProviderHandle {
        let calls = ProviderCalls {
            conventions: lease.service().map(|adapter| adapter.conventions()).unwrap_or_default(),
            plugin: PluginHandle::owning(lease),
            working_dir: Arc::new(working_dir),
            claims,
            awaits_mutations: false,
        };
        let shared = SharedState { spec, package: Mutex::default(), config: Mutex::default(), urn: OnceLock::new() };
        ProviderHandle { calls, shared: Arc::new(shared), refreshes: true }
    }

    /// The provider's name and version, and where it was found.
    pub fn info(&self) -> &PluginInfo {
        self.plugin().info()
    }

    /// The kinds of value and call that the provider understands. This is `None` once it is closed, and for an older
    /// provider until it is configured.
    pub fn capabilities(&self) -> Option<Capabilities> {
        self.plugin().service().ok()?.negotiated()
    }

    /// Returns a handle on the same provider whose calls each have this timeout. By default they have none.
    ///
    /// A create, update or delete is told to give up shortly before the deadline: by a tenth of the timeout, and by at
    /// most five seconds. A Pulumi provider gets that time in the request. A Terraform provider is sent Stop, which
    /// affects all of its calls, and is then closed.
    ///
    /// If no answer has come by the deadline, the error is [uncertain](Error::is_uncertain). Use
    /// [`waiting_for_mutations`](Self::waiting_for_mutations) to get the answer however late it is.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> ProviderHandle {
        let mut handle = self.clone();
        handle.calls.plugin.timeout = timeout;
        handle
    }

    /// Returns a handle whose [timeout](Self::with_timeout) only tells a create, update or delete to give up. The
    /// call then waits for the provider's answer, so that no id is lost. Killing the run still cuts it off.
    #[must_use]
    pub fn waiting_for_mutations(&self) -> ProviderHandle {
        let mut handle = self.clone();
        handle.calls.awaits_mutations = true;
        handle
    }

    /// Gives access to each call of the provider's protocol, including those that have no method here.
    pub fn protocol<'a>(&'a self, run: &'a Run) -> Protocol<'a> {
        Protocol { calls: &self.calls, run }
    }

    /// Configures the provider: parameterizes it if `config` says so, has it check the values, and sends them.
    /// [`Host::provider`](crate::Host::provider) has done this already.
    ///
    /// # Errors
    ///
    /// [`Error::Failed`] if the provider refuses the values, and [`Error::Refused`] if it is attached and another
    /// handle has configured it differently.
    pub fn configure(&self, run: &Run, config: &Config) -> Result<()> {
        if let Some(parameters) = &config.parameters {
            self.parameterize(run, parameters)?;
        }
        let config = self.check_config(run, &config.values)?;
        self.shared.config.lock().clone_from(&config);
        self.protocol(run).configure(&ConfigureRequest { urn: self.provider_urn(), config })
    }

    /// Turns a generic provider into the provider of one package. From then on, [`schema`](Self::schema) returns the
    /// schema of that package.
    ///
    /// # Errors
    ///
    /// [`Error::Unimplemented`] if the provider is not generic, and [`Error::Failed`] if it refuses the parameters.
    pub fn parameterize(&self, run: &Run, parameters: &Parameters) -> Result<Package> {
        let package = self.protocol(run).parameterize(parameters)?;
        Ok(self.shared.package.lock().insert(package).clone())
    }

    /// Runs a function or a Terraform data source, and returns its result.
    ///
    /// # Errors
    ///
    /// [`Error::Failed`] if the function fails, and [`Error::Invalid`] if an argument is unknown.
    pub fn invoke(&self, run: &Run, token: &str, args: Map) -> Result<Map> {
        self.protocol(run).invoke(&InvokeRequest { token: token.into(), args })
    }

    /// Runs a function that has many results, and calls `each` with them as they come.
    ///
    /// # Errors
    ///
    /// As for [`invoke`](Self::invoke). An error from `each` ends the call, and is returned.
    pub fn stream_invoke(&self, run: &Run, token: &str, args: Map, each: impl FnMut(Map) -> Result<()>) -> Result<()> {
        self.protocol(run).stream_invoke(&InvokeRequest { token: token.into(), args }, each)
    }

    /// Lists all resources of a type that match the query. It asks for one page after another.
    ///
    /// # Errors
    ///
    /// [`Error::Unimplemented`] if the provider cannot list, [`Error::Invalid`] if the query holds an unknown, and
    /// [`Error::Failed`] if the provider fails or returns the same page token twice.
    pub fn list(&self, run: &Run, token: &str, query: Map) -> Result<Vec<Listed>> {
        let mut request = ListRequest { token: token.into(), query, ..ListRequest::default() };
        let mut all = Vec::new();
        let mut seen_page_tokens = HashSet::new();
        loop {
            let each = |listed| {
                all.push(listed);
                Ok(())
            };
            match self.protocol(run).list(&request, each)? {
                ListEnd::Complete => return Ok(all),
                ListEnd::More(page) if seen_page_tokens.insert(page.clone()) => request.continuation = Some(page),
                ListEnd::More(_) => {
                    let error = Error::failed("the provider returned the same page token twice");
                    return Err(self.plugin().attribute_error("List", error));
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
    pub(crate) fn begin_close(&self) {
        self.plugin().begin_close();
    }

    /// Sets the URN that the provider has in the program which declared it.
    pub(crate) fn set_urn(&self, urn: &Urn) {
        self.shared.urn.get_or_init(|| urn.clone());
    }

    /// The URN that configuration calls carry: the one from [`set_urn`](Self::set_urn), or else that of a default
    /// provider.
    fn provider_urn(&self) -> Urn {
        if let Some(urn) = self.shared.urn.get() {
            return urn.clone();
        }
        let package = match &*self.shared.package.lock() {
            Some(package) => package.name.clone(),
            None => self.info().name.clone(),
        };
        let urn = Urn::from(token::provider_type(&package));
        let project = self.shared.spec.env.get("PULUMI_PROJECT").map_or(urn.project(), String::as_str);
        Urn::new("default", project, urn.type_token(), "default")
    }

    /// Has the provider validate a configuration and fill in its defaults.
    fn check_config(&self, run: &Run, config: &Map) -> Result<Map> {
        let mut news = config.clone();
        // Pulumi counts the version that was asked for as configuration. A package's version takes its place.
        let version = match &*self.shared.package.lock() {
            Some(package) => Some(package.version.clone()),
            None if self.info().kind == Kind::Provider => self.shared.spec.version.clone(),
            None => None,
        };
        if let Some(version) = version
            && !news.contains_key("version")
        {
            news.insert("version".into(), version.to_string().into());
        }
        let request = CheckRequest { seed: random_seed()?, ..CheckRequest::new(self.provider_urn(), news) };
        self.protocol(run).check_config(&request)
    }

    /// Returns the configuration keys whose change means that the provider's resources have to be replaced. With
    /// another region, for example, the provider could no longer reach them.
    pub(crate) fn config_replaces(&self, run: &Run, olds: &Map, news: &Map) -> Result<Vec<String>> {
        // Old credentials may no longer pass the check.
        let olds = self.check_config(run, olds).unwrap_or_else(|_| olds.clone());
        let resource = Resource { inputs: olds.clone(), ..Resource::new(self.provider_urn(), "default", olds) };
        let request = DiffRequest { resource, news: self.check_config(run, news)?, ignore_changes: Vec::new() };
        let diff = self.protocol(run).diff_config(&request)?;
        Ok(diff.settle(&request.resource.inputs, &request.news).replaces)
    }

    /// The package that it has been parameterized with, if any.
    pub(super) fn package(&self) -> Option<Package> {
        self.shared.package.lock().clone()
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
        request.seed = random_seed()?;
        self.protocol(run).check(&request)
    }

    /// The configuration as the provider's check returned it.
    pub(crate) fn checked_config(&self) -> Map {
        self.shared.config.lock().clone()
    }

    /// The inputs without those that are write-only.
    pub(crate) fn storable(&self, urn: &Urn, inputs: &Map) -> Result<Map> {
        Ok(self.plugin().service()?.storable(urn, inputs))
    }

    pub(crate) fn working_dir(&self) -> &Path {
        &self.calls.working_dir
    }

    pub(crate) fn plugin(&self) -> &Loaded<Adapter> {
        &self.calls.plugin
    }

    pub(crate) fn spec(&self) -> &PluginSpec {
        &self.shared.spec
    }

    pub(crate) fn conventions(&self) -> Conventions {
        self.calls.conventions
    }

    /// When a create, update or delete should give up, given the resource's `own` timeout.
    pub(crate) fn mutation_timeout(&self, own: Option<Duration>) -> Option<Duration> {
        self.calls.mutation_timeout(own)
    }
}

/// The seed for a Check call, from which the provider generates names.
fn random_seed() -> Result<Vec<u8>> {
    crate::random::random::<32>().map(Vec::from)
}

impl fmt::Debug for ProviderHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.calls.plugin.debug("ProviderHandle", f)
    }
}
