//! The handle on a provider: its configuration and its functions. `state/handle.rs` has its methods for resources.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::claims::Claims;
use super::plugin_handle::PluginHandle;
use super::pool::provider::{Accept, SharedProvider};
use super::pool::setup::Configured;
use super::provider_calls::{ProviderCalls, Source};
use super::{Config, Protocol};
use crate::discovery::{Kind, PluginInfo, PluginSpec};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::formats::check_depth;
use crate::plugin::{Lease, Loaded};
use crate::provider::*;
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::value::{Map, Value, token};

/// The most resources that a list collects, so that one which never ends cannot fill the memory.
const MAX_LISTED: usize = 1_000_000;

/// A provider of a [`Host`](crate::Host). Clones are the same provider.
///
/// One from [`Host::provider`](crate::Host::provider) has a process of its own, which is closed when the last clone is
/// dropped. One from [`Host::shared_provider`](crate::Host::shared_provider) takes a process from the host's pool.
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
    pub(super) calls: ProviderCalls,
    settings: Arc<Settings>,
    /// Whether a plan starts from a Read.
    pub(crate) refreshes: bool,
}

/// What [`ProviderHandle::with_timeout`] and [`ProviderHandle::waiting_for_mutations`] have set on a handle.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CallLimits {
    timeout: Duration,
    awaits_mutations: bool,
}

impl Default for CallLimits {
    fn default() -> CallLimits {
        CallLimits { timeout: Duration::MAX, awaits_mutations: false }
    }
}

/// How the provider has been set up, which all clones of its handle share.
struct Settings {
    spec: PluginSpec,
    /// Set once it has been parameterized.
    package: Mutex<Option<Package>>,
    /// The configuration as the caller gave it.
    given: Mutex<Config>,
    /// The configuration as CheckConfig returned it.
    config: Mutex<Map>,
    /// The provider's own URN, if a program declared it as a resource.
    urn: Option<Urn>,
}

impl ProviderHandle {
    /// A handle whose last clone closes the process.
    pub(super) fn new(lease: Lease<Adapter>, spec: PluginSpec, working_dir: PathBuf, claims: Arc<Claims>) -> Self {
        let source = Source::process(PluginHandle::owning(lease));
        ProviderHandle::with_calls(ProviderCalls::new(source, working_dir, claims), spec, None)
    }

    /// A handle on one process of the pool, for configuring it.
    pub(super) fn on_process(
        plugin: &Loaded<Adapter>,
        spec: PluginSpec,
        urn: Option<Urn>,
        working_dir: PathBuf,
        claims: &Arc<Claims>,
    ) -> Self {
        let source = Source::process(PluginHandle::sharing(plugin.clone()));
        ProviderHandle::with_calls(ProviderCalls::new(source, working_dir, claims.clone()), spec, urn)
    }

    pub(super) fn shared(
        provider: Arc<SharedProvider>,
        urn: Option<Urn>,
        working_dir: PathBuf,
        claims: Arc<Claims>,
    ) -> Self {
        let spec = provider.origin.spec.clone();
        ProviderHandle::with_calls(ProviderCalls::new(Source::Pool(provider), working_dir, claims), spec, urn)
    }

    fn with_calls(calls: ProviderCalls, spec: PluginSpec, urn: Option<Urn>) -> Self {
        let settings =
            Settings { spec, package: Mutex::default(), given: Mutex::default(), config: Mutex::default(), urn };
        ProviderHandle { calls, settings: Arc::new(settings), refreshes: true }
    }

    /// The provider's name and version, and where it was found.
    ///
    /// A shared provider has no `pid`, and until its first call its version is the one in its directory's name.
    pub fn info(&self) -> &PluginInfo {
        self.calls.info()
    }

    /// The kinds of value and call that the provider understands.
    ///
    /// This is `None` once a process of its own is closed, for an older provider until it is configured, and for a
    /// shared provider until it has been started.
    pub fn capabilities(&self) -> Option<Capabilities> {
        match &self.calls.source {
            Source::Process(plugin, _) => plugin.service().ok()?.negotiated(),
            Source::Pool(shared) => shared.started()?.configured.capabilities,
        }
    }

    /// Makes sure that a shared provider has a configured process, and blocks until it has. Any call does the same, so
    /// this is for warming it up, or for a health check. It does nothing for a provider with a process of its own.
    ///
    /// # Errors
    ///
    /// As for [`Host::provider`](crate::Host::provider).
    pub fn start(&self, run: &Run) -> Result<()> {
        self.start_if(run, &|_| Ok(()))
    }

    /// Like [`start`](Self::start), but the configuration is sent only to a process that `accept` has agreed to.
    pub(crate) fn start_if(&self, run: &Run, accept: Accept<'_>) -> Result<()> {
        if let Source::Pool(shared) = &self.calls.source {
            shared.acquire(run, self.calls.timeout, accept)?;
        }
        Ok(())
    }

    /// Returns a handle on the same provider whose calls each have this timeout. By default they have none.
    ///
    /// A create, update or delete is told to give up shortly before the deadline: by a tenth of the timeout, and by at
    /// most five seconds. A Pulumi provider gets that time in the request. A Terraform provider is sent Stop, which
    /// affects all of its calls, and is then closed. That Stop waits until no other run has a call there.
    ///
    /// A shared provider's wait for a process has the same timeout, and does not count towards the call's.
    ///
    /// If no answer has come by the deadline, the error is [uncertain](Error::is_uncertain). Use
    /// [`waiting_for_mutations`](Self::waiting_for_mutations) to get the answer however late it is.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> ProviderHandle {
        let mut handle = self.clone();
        handle.calls.timeout = timeout;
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

    pub(crate) fn limits(&self) -> CallLimits {
        CallLimits { timeout: self.calls.timeout, awaits_mutations: self.calls.awaits_mutations }
    }

    pub(crate) fn with_limits(mut self, limits: CallLimits) -> ProviderHandle {
        self.calls.timeout = limits.timeout;
        self.calls.awaits_mutations = limits.awaits_mutations;
        self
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
    /// handle has configured it differently. A shared provider cannot be configured again: that is [`Error::Invalid`].
    pub fn configure(&self, run: &Run, config: &Config) -> Result<()> {
        self.calls.require_own_process()?;
        if let Some(parameters) = &config.parameters {
            self.parameterize(run, parameters)?;
        }
        self.settings.given.lock().clone_from(config);
        let config = self.check_config(run, &config.values)?;
        self.settings.config.lock().clone_from(&config);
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
        Ok(self.settings.package.lock().insert(package).clone())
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
    /// [`Error::Unimplemented`] if the provider cannot list, [`Error::Invalid`] if the query holds an unknown or a
    /// Terraform provider has no list of this type, and [`Error::Failed`] if the provider fails or returns the same page
    /// token twice.
    pub fn list(&self, run: &Run, token: &str, query: Map) -> Result<Vec<Listed>> {
        self.list_up_to(run, token, query, 0)
    }

    /// Like [`list`](Self::list), but ends once it has `limit` resources. 0 is no limit.
    ///
    /// # Errors
    ///
    /// As for [`list`](Self::list).
    pub fn list_up_to(&self, run: &Run, token: &str, query: Map, limit: u32) -> Result<Vec<Listed>> {
        let mut request = ListRequest { limit, ..ListRequest::new(token, query) };
        let mut all = Vec::new();
        let mut seen_page_tokens = HashSet::new();
        loop {
            let each = |listed| {
                if all.len() == MAX_LISTED {
                    return Err(Error::Invalid(format!("the list is past the limit of {MAX_LISTED} resources")));
                }
                all.push(listed);
                Ok(())
            };
            let end = self.protocol(run).list(&request, each)?;
            if limit > 0 && all.len() >= limit as usize {
                all.truncate(limit as usize);
                return Ok(all);
            }
            match end {
                ListEnd::Complete => return Ok(all),
                ListEnd::More(page) if seen_page_tokens.insert(page.clone()) => request.continuation = Some(page),
                ListEnd::More(_) => {
                    let error = Error::failed("the provider returned the same page token twice");
                    return Err(error.with_origin(&self.calls.read_only("List").origin(&self.spec().name)));
                }
                ListEnd::Unknown => return Err(Error::Invalid("the list depends on an unknown".into())),
            }
        }
    }

    /// Has the provider plan a Terraform action, and then runs it. Its progress is logged as events of the run.
    ///
    /// An action is treated as a create is: a stop asks it to end and waits for it, and it is never repeated.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if there is no such action or an argument is unknown, and [`Error::Failed`] if the action
    /// fails. The error is [uncertain](Error::is_uncertain) if the provider did not say how the action ended.
    pub fn run_action(&self, run: &Run, token: &str, args: Map) -> Result<()> {
        let request = InvokeRequest::new(token, args);
        self.protocol(run).plan_action(&request)?;
        self.protocol(run).run_action(&request)
    }

    /// Closes the provider, for every clone, and blocks until its process is gone.
    ///
    /// A create, update or delete in flight is waited for; other calls are cut off. An attached provider is
    /// only disconnected. Inside a call or callback, this does not wait.
    ///
    /// A shared provider's process is drained instead, so no call is cut off, and the next call starts another.
    pub fn close(&self) {
        match &self.calls.source {
            Source::Process(plugin, _) => plugin.close(),
            Source::Pool(shared) => shared.close(),
        }
    }

    /// The URN that configuration calls carry: the one that a program gave the provider, or else that of a default
    /// provider.
    fn provider_urn(&self) -> Urn {
        if let Some(urn) = &self.settings.urn {
            return urn.clone();
        }
        let package = match self.package() {
            Some(package) => package.name,
            None => self.info().name.clone(),
        };
        let urn = Urn::from(token::provider_type(&package));
        let project = self.settings.spec.env.get("PULUMI_PROJECT").map_or(urn.project(), String::as_str);
        Urn::new("default", project, urn.type_token(), "default")
    }

    /// Has the provider validate a configuration and fill in its defaults.
    fn check_config(&self, run: &Run, config: &Map) -> Result<Map> {
        let mut news = config.clone();
        // Pulumi counts the version that was asked for as configuration. A package's version takes its place.
        let version = match self.package() {
            Some(package) => Some(package.version),
            None if self.info().kind == Kind::Provider => self.settings.spec.version.clone(),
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
    ///
    /// # Errors
    ///
    /// [`Error::Failed`] if the provider refuses the new configuration.
    pub fn config_replaces(&self, run: &Run, olds: &Map, news: &Map) -> Result<Vec<String>> {
        // Old credentials may no longer pass the check.
        let olds = self.check_config(run, olds).unwrap_or_else(|_| olds.clone());
        let resource = Resource { inputs: olds.clone(), ..Resource::new(self.provider_urn(), "default", olds) };
        let request = DiffRequest { resource, news: self.check_config(run, news)?, ignore_changes: Vec::new() };
        let diff = self.protocol(run).diff_config(&request)?;
        Ok(diff.settle(&request.resource.inputs, &request.news).replaces)
    }

    /// The package that it has been parameterized with, if any.
    pub(super) fn package(&self) -> Option<Package> {
        match &self.calls.source {
            Source::Process(..) => self.settings.package.lock().clone(),
            Source::Pool(shared) => shared.started()?.configured.package.clone(),
        }
    }

    pub(super) fn as_shared(&self) -> Option<&SharedProvider> {
        match &self.calls.source {
            Source::Process(..) => None,
            Source::Pool(shared) => Some(shared),
        }
    }

    /// Whether its process, or the one that the last call to a shared provider used, takes calls.
    pub(crate) fn is_open(&self) -> bool {
        self.calls.process().is_some_and(|plugin| plugin.is_open())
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

    /// The configuration as the provider's check returned it. A shared provider has to have been started.
    pub(crate) fn checked_config(&self) -> Map {
        match &self.calls.source {
            Source::Process(..) => self.settings.config.lock().clone(),
            Source::Pool(shared) => shared.started().map(|started| started.config.clone()).unwrap_or_default(),
        }
    }

    pub(crate) fn given_config(&self) -> Config {
        match &self.calls.source {
            Source::Process(..) => self.settings.given.lock().clone(),
            Source::Pool(shared) => shared.origin.config.clone(),
        }
    }

    /// What configuring its process has shown.
    pub(super) fn configured(&self) -> Configured {
        let (package, config) = (self.package(), self.checked_config());
        Configured { package, config, capabilities: self.capabilities(), conventions: self.conventions() }
    }

    /// The inputs without those that are write-only.
    pub(crate) fn storable(&self, run: &Run, urn: &Urn, inputs: &Map) -> Result<Map> {
        self.calls.with_adapter(run, |adapter| adapter.storable(urn, inputs))
    }

    /// Shows the provider's own answers to `observer`, until its present process ends.
    pub(crate) fn observe_answers(&self, observer: impl Fn(&'static str, &Map) + Send + Sync + 'static) {
        if let Some(Ok(adapter)) = self.calls.process().map(|plugin| plugin.service()) {
            adapter.observe_answers(observer);
        }
    }

    /// Logs an event of a run, masked as the provider's errors are.
    pub(crate) fn log(&self, run: &Run, event: Event) {
        if let Some(plugin) = self.calls.process() {
            plugin.log(run, event);
        }
    }

    pub(crate) fn working_dir(&self) -> &Path {
        &self.calls.working_dir
    }

    pub(crate) fn spec(&self) -> &PluginSpec {
        &self.settings.spec
    }

    pub(crate) fn conventions(&self) -> Conventions {
        self.calls.conventions()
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
        f.debug_tuple("ProviderHandle").field(self.info()).finish()
    }
}
