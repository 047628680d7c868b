//! The host: wires the parts together, and takes them apart in the right order.

mod builder;
mod claims;
mod handle;
mod launch;
mod policy;
mod projects;
mod protocol;
mod provisioner;
mod registered;

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use builder::HostBuilder;
pub use handle::ProviderHandle;
pub use policy::{PolicyPack, Report, Setup};
pub use protocol::Protocol;
pub use provisioner::ProvisionerHandle;

use crate::discovery::{Catalog, Found, Kind, PluginInfo, PluginSpec, ToSpec};
use crate::error::{Error, Result};
use crate::event::{Event, Events};
use crate::formats::check_depth;
use crate::plugin::{Lease, Loader, Plugin, Usage};
use crate::provider::Parameters;
use crate::pulumi::recording::Recorder;
use crate::pulumi::{Engine, LaunchOptions};
use crate::resource::Urn;
use crate::run::{Cancellable, ReentrancyGuard, Run, Slot};
use crate::secrets::{Keyring, Vault};
use crate::value::Map;

/// Starts plugins, hands them out, and makes sure that they end.
///
/// Every method takes `&self`, so threads can share a host. Dropping it [closes](Host::close) it.
///
/// ```
/// use provhost::{Config, Host, props};
///
/// let host = Host::from_env()?;
/// let run = host.begin()?;
/// let fs = host.provider(&run, "fs", Config::default())?;
///
/// let stat = |path: &str| fs.invoke(&run, "fs:index:stat", props! { "path": path });
/// let answers = std::thread::scope(|scope| {
///     ["/", "/dev/null"].map(|path| scope.spawn(move || stat(path))).map(|call| call.join().unwrap())
/// });
/// for answer in answers {
///     assert_eq!(answer?["exists"], true.into());
/// }
/// # Ok::<(), provhost::Error>(())
/// ```
pub struct Host {
    core: Arc<Core>,
    /// False for a host that is lent.
    owner: bool,
}

struct Core {
    runs: Arc<Slot>,
    loader: Loader,
    engine: Engine,
    events: Arc<Events>,
    catalog: Catalog,
    registered: BTreeMap<(Kind, String), registered::Registered>,
    on_load: Option<registered::LoadCallback>,
    claims: Arc<claims::Claims>,
    keyring: Arc<Keyring>,
    recorder: Option<Arc<Recorder>>,
    start_timeout: Duration,
}

/// How to set up a provider. A [`Map`] converts into one.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// Its configuration, by bare key: `region`, not `aws:region`.
    pub values: Map,
    /// For a generic provider, what makes it into that of one package.
    pub parameters: Option<Parameters>,
}

impl Config {
    /// The same configuration, for a generic provider with these parameters.
    #[must_use]
    pub fn with_parameters(self, parameters: Parameters) -> Config {
        Config { parameters: Some(parameters), ..self }
    }
}

impl From<Map> for Config {
    fn from(values: Map) -> Config {
        Config { values, parameters: None }
    }
}

impl Host {
    /// A host with default settings, and the environment as it is now.
    pub fn from_env() -> Result<Host> {
        Host::builder().build()
    }

    /// Starts to configure a host. This is the one moment at which the environment is read.
    pub fn builder() -> HostBuilder {
        HostBuilder::new()
    }

    /// Begins a run, first blocking until the current one, if any, is finished.
    ///
    /// On the thread that began the current run, and inside a call or callback, it gives
    /// [`Error::WouldDeadlock`] instead of waiting.
    pub fn begin(&self) -> Result<Run> {
        self.core.runs.begin()
    }

    /// Starts a provider, or attaches to it, and configures it. Each request gets a process of its own.
    ///
    /// Blocks until the provider is ready, the start timeout passes or the run is stopped. A failure
    /// leaves no process behind.
    pub fn provider(&self, run: &Run, spec: impl ToSpec, config: impl Into<Config>) -> Result<ProviderHandle> {
        let config = config.into();
        let provider = self.load_with(run, spec, &config.values)?;
        provider.with_timeout(self.core.start_timeout).configure(run, &config).inspect_err(|_| provider.close())?;
        Ok(provider)
    }

    /// Like [`provider`](Host::provider), but without configuring it, which is enough to ask for its schema.
    pub fn load(&self, run: &Run, spec: impl ToSpec) -> Result<ProviderHandle> {
        self.load_with(run, spec, &Map::new())
    }

    /// Loads a provisioner: a built-in or registered one in this process, or a plugin in a process of its own.
    ///
    /// Blocks as [`provider`](Host::provider) does.
    pub fn provisioner(&self, run: &Run, spec: impl ToSpec) -> Result<ProvisionerHandle> {
        Ok(ProvisionerHandle::new(self.lease(
            run,
            Kind::Provisioner,
            &spec.to_spec(Kind::Provisioner)?,
            LaunchOptions::default(),
        )?))
    }

    pub(crate) fn load_with(&self, run: &Run, spec: impl ToSpec, config: &Map) -> Result<ProviderHandle> {
        let spec = spec.to_spec(Kind::Provider)?;
        check_depth(config)?;
        let plugin = self.lease(
            run,
            Kind::Provider,
            &spec,
            LaunchOptions { config: config.clone(), ..LaunchOptions::default() },
        )?;
        let working_dir = self.core.catalog.working_dir(&spec);
        Ok(ProviderHandle::new(plugin, spec, working_dir, self.core.claims.clone()))
    }

    pub(crate) fn lease(&self, run: &Run, kind: Kind, spec: &PluginSpec, options: LaunchOptions) -> Result<Lease> {
        if spec.kind != kind && !(kind.is_provider() && spec.kind.is_provider()) {
            return Err(Error::Invalid(format!("{spec} is no {kind}, but a {} plugin", spec.kind)));
        }
        let launch = launch::prepare(self, run, spec.clone(), options);
        self.core.loader.load(run, vec![(spec.clone(), Usage::Own, launch)])?.remove(0).map(Lease)
    }

    /// Uses the one process that a spec has, starting it if need be. Gives that too.
    fn with_shared<T>(
        &self,
        run: &Run,
        spec: &PluginSpec,
        options: &LaunchOptions,
        use_it: impl Fn(&Arc<Plugin>) -> Result<T>,
    ) -> Result<(Arc<Plugin>, Result<T>)> {
        loop {
            let launch = launch::prepare(self, run, spec.clone(), options.clone());
            let plugin = self.core.loader.load(run, vec![(spec.clone(), Usage::Shared, launch)])?.remove(0)?;
            match use_it(&plugin) {
                // Someone else closed it just after the loader had handed it over.
                Err(Error::Closed(_)) => {}
                result => return Ok((plugin, result)),
            }
        }
    }

    /// Starts those of the plugins that are of one of these kinds, all at once, and reports every failure.
    /// [`Kind::Provider`] covers Terraform's too.
    ///
    /// A language runtime or analyzer is started once and shared. A provider or provisioner waits as a spare, which the
    /// next request with the same spec takes. What did start stays loaded even if others failed.
    pub fn ensure(&self, run: &Run, specs: impl IntoIterator<Item: ToSpec>, kinds: &[Kind]) -> Result<Vec<PluginInfo>> {
        let (mut wanted, mut seen, mut failures) = (Vec::new(), HashSet::new(), Vec::new());
        for spec in specs {
            match spec.to_spec(Kind::Provider) {
                Ok(spec)
                    if (kinds.contains(&spec.kind) || (spec.kind.is_provider() && kinds.contains(&Kind::Provider)))
                        && seen.insert(spec.clone()) =>
                {
                    let usage = if spec.kind.is_provider() || spec.kind == Kind::Provisioner {
                        Usage::Spare
                    } else {
                        Usage::Shared
                    };
                    wanted.push((spec.clone(), usage, launch::prepare(self, run, spec, LaunchOptions::default())));
                }
                Ok(_) => {}
                Err(error) => failures.push(error),
            }
        }
        let answers = self.core.loader.load(run, wanted)?.into_iter();
        let loaded = answers.filter_map(|answer| answer.map_err(|error| failures.push(error)).ok());
        let loaded = loaded.map(|plugin| plugin.info().clone()).collect();
        Error::from_all(failures).map(|()| loaded)
    }

    /// The plugins that are loaded, each kind, name and version once.
    pub fn plugins(&self) -> Vec<PluginInfo> {
        let mut seen = HashSet::new();
        let all = self.core.loader.list().into_iter().map(|plugin| plugin.info().clone());
        all.filter(|info| seen.insert((info.kind, info.name.clone(), info.version.clone()))).collect()
    }

    /// Every plugin that discovery can see, in the order of the search. Starts nothing.
    pub fn installed(&self) -> Vec<Found> {
        self.core.catalog.installed()
    }

    /// What a request for this plugin would pick. Starts nothing.
    pub fn locate(&self, spec: impl ToSpec) -> Result<Found> {
        self.core.catalog.locate(&spec.to_spec(Kind::Provider)?)
    }

    /// Where the engine server listens, as `127.0.0.1:PORT`.
    pub fn engine_address(&self) -> &str {
        self.core.engine.address()
    }

    /// The root resource that a plugin has told the engine server of.
    pub fn root_resource(&self) -> Option<Urn> {
        self.core.engine.root_resource()
    }

    /// Sends an event down the same path as a plugin's: masked, then to `log` and the event callback.
    pub fn log(&self, event: Event) {
        self.core.events.emit(event, &self.core.events.secrets.of_all());
    }

    /// Makes text fit to show, as events and errors already are: without secrets or terminal controls.
    ///
    /// A host forgets a secret with the run and the plugin that saw it, so call this before the run is finished.
    pub fn mask(&self, text: &str) -> String {
        self.core.events.secrets.of_all().scrub(text)
    }

    /// Stops the current run, if any, and tells and retires every loaded plugin, idle ones too.
    ///
    /// Blocks until the plugins that the run has not used have answered, or the grace period is over, and
    /// gives an error for each that failed to. The run's [`Outcome`](crate::Outcome) covers the rest.
    pub fn signal_cancellation(&self) -> Vec<Error> {
        self.core.runs.cancel_all(|| {
            let loaded = self.core.loader.list().into_iter().inspect(|plugin| plugin.refuse_calls());
            loaded.map(|plugin| plugin as Arc<dyn Cancellable>).collect()
        })
    }

    /// Stops the current run, closes every plugin, and blocks until they and the host's threads are gone.
    ///
    /// Like any stop, it waits for a create, update or delete in flight. Closing twice is harmless. Inside
    /// a call or callback it does nothing and gives [`Error::WouldDeadlock`].
    pub fn close(&self) -> Result<()> {
        if ReentrancyGuard::find(self.core.runs.host).is_some() {
            return Err(Error::WouldDeadlock("closing the host"));
        }
        self.core.close();
        Ok(())
    }

    /// Says something about the work of a run. Unlike [`log`](Host::log), it masks no secret of an earlier run.
    pub(crate) fn log_in_run(&self, event: Event) {
        self.core.events.emit(event, &self.core.events.secrets.of_runs());
    }

    /// For a document in this folder.
    pub(crate) fn vault(&self, folder: &Path) -> Vault {
        Vault::new(self.core.keyring.clone(), folder)
    }

    /// The same host, for another thread. Dropping it does nothing.
    pub(crate) fn lend(&self) -> Host {
        Host { core: self.core.clone(), owner: false }
    }

    pub(crate) fn events(&self) -> &Arc<Events> {
        &self.core.events
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&std::ffi::OsStr> {
        self.core.catalog.environment.raw(name)
    }

    pub(crate) fn temp_dir(&self) -> &Path {
        self.core.catalog.environment.temp_dir()
    }

    pub(crate) fn start_timeout(&self) -> Duration {
        self.core.start_timeout
    }

    /// Whether a plugin's start-up is waiting for this thread.
    pub(crate) fn is_starting_a_plugin(&self) -> bool {
        ReentrancyGuard::find(self.core.runs.host).is_some_and(|place| place.starting.is_some())
    }

    pub(crate) fn absolute(&self, path: &Path) -> PathBuf {
        self.core.catalog.discovery.absolute(path)
    }
}

impl Core {
    /// The engine server goes last, because plugins log while they end.
    fn close(&self) {
        self.runs.close();
        self.loader.shut_down();
        self.engine.shut_down();
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if self.owner && self.close().is_err() {
            // A callback dropped the last reference to its own host. This is the one thread that nobody joins.
            let core = self.core.clone();
            let _ = crate::sync::spawn("close", move || core.close());
        }
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("engine_address", &self.engine_address()).finish_non_exhaustive()
    }
}
