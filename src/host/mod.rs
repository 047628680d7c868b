//! The host: wires the parts together, and takes them apart in the right order.

mod builder;
mod claims;
mod ephemeral;
mod handle;
mod launch;
mod loading;
mod plugin_handle;
mod policy;
mod pool;
mod projects;
mod protocol;
mod provider_calls;
mod provisioner;
mod registered;
mod schema;
mod services;
mod sharing;
mod taps;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use builder::HostBuilder;
pub use ephemeral::Ephemeral;
pub(crate) use handle::CallLimits;
pub use handle::ProviderHandle;
pub use policy::{PolicyPack, Report, Setup};
pub use pool::snapshot::{PoolSnapshot, ProcessStats, ProviderStats};
pub use protocol::Protocol;
pub use provisioner::ProvisionerHandle;
pub(crate) use sharing::ProviderGroup;

use crate::discovery::{Catalog, Kind};
use crate::error::{Error, Result};
use crate::event::{Event, Events};
use crate::mock_clock::MockClock;
use crate::plugin::{Loader, PoolLimits};
use crate::provider::Parameters;
use crate::provider::schema::{HashCache, SchemaCache};
use crate::pulumi::Engine;
use crate::recording::Taps;
use crate::resource::Urn;
use crate::run::{Cancellable, LiveRuns, ReentrancyGuard, Run};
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
    /// `Some` in the value that the embedder built, and `None` in the copies from [`non_owning`](Host::non_owning).
    _closer: Option<CloseOnDrop>,
}

/// Closes a host when it is dropped.
struct CloseOnDrop(Arc<Core>);

/// The state that all copies of a [`Host`] share.
struct Core {
    runs: Arc<LiveRuns>,
    loader: Loader<services::Handout>,
    engine: Engine,
    events: Arc<Events>,
    catalog: Catalog,
    registered: BTreeMap<(Kind, String), registered::Registered>,
    on_load: Option<registered::LoadCallback>,
    claims: Arc<claims::Claims>,
    keyring: Arc<Keyring>,
    taps: Taps,
    /// `None` if the cache is turned off.
    schema_cache: Option<Arc<SchemaCache>>,
    hash_cache: HashCache,
    start_timeout: Duration,
    pool_limits: PoolLimits,
    call_times: pool::snapshot::CallTimesByName,
}

/// How to set up a provider. A [`Map`] converts into one.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// Its configuration, by bare key: `region`, not `aws:region`.
    pub values: Map,
    /// For a generic provider, the parameters that turn it into the provider of one package.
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
    /// Builds a host with default settings, and the environment as it is now.
    ///
    /// # Errors
    ///
    /// As for [`HostBuilder::build`].
    pub fn from_env() -> Result<Host> {
        Host::builder().build()
    }

    /// Starts to configure a host. This is the one moment at which the environment is read.
    pub fn builder() -> HostBuilder {
        HostBuilder::new()
    }

    /// Begins a run. Never blocks, since a host can have any number of runs at once.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`] once the host is closed. It also fails if a thread cannot be started.
    pub fn begin(&self) -> Result<Run> {
        self.core.runs.begin()
    }

    /// Where the engine server listens, as `127.0.0.1:PORT`.
    pub fn engine_address(&self) -> &str {
        self.core.engine.address()
    }

    /// The URN that a plugin has set with SetRootResource, if one has.
    pub fn root_resource(&self) -> Option<Urn> {
        self.core.engine.root_resource()
    }

    /// Logs an event as a plugin's are logged: it is masked, and then goes to the `log` crate and the event callback.
    ///
    /// An event that names no [run](Event::run) belongs to the host's run, if it has just one.
    pub fn log(&self, mut event: Event) {
        event.run = event.run.or_else(|| self.core.runs.guess_run(None));
        self.core.events.emit(event, &self.core.events.secrets.of_all());
    }

    /// Masks the secrets in a text and removes its terminal control sequences, as is already done for events and
    /// errors.
    ///
    /// A host forgets a secret with the run and the plugin that saw it, so call this before the run is finished.
    pub fn mask(&self, text: &str) -> String {
        self.core.events.secrets.of_all().scrub(text)
    }

    /// Stops every run, sends Cancel (Pulumi) or Stop (Terraform) to every loaded plugin, and closes them.
    ///
    /// Blocks until the plugins that no run has used have answered, or the grace period is over. Returns an error
    /// for each of those that did not answer. Each run's [`Outcome`](crate::Outcome) covers the others.
    pub fn signal_cancellation(&self) -> Vec<Error> {
        self.core.runs.cancel_all(|| {
            let mut plugins: Vec<Arc<dyn Cancellable>> = Vec::new();
            for plugin in self.core.loader.list() {
                plugin.refuse_calls();
                plugins.push(plugin);
            }
            plugins
        })
    }

    /// Stops every run, closes every plugin, and blocks until they and the host's threads are gone.
    ///
    /// Like any stop, it waits for a create, update or delete in flight. Closing twice is harmless.
    ///
    /// # Errors
    ///
    /// Inside a call or callback it would wait for itself, so it does nothing and returns [`Error::WouldDeadlock`].
    pub fn close(&self) -> Result<()> {
        self.core.close()
    }

    /// Logs an event of a run. Unlike [`log`](Host::log), it masks no secret of another run.
    pub(crate) fn log_in_run(&self, run: &Run, event: Event) {
        let events = &self.core.events;
        events.emit(Event { run: Some(run.id()), ..event }, &events.secrets.of_run(run.secret_sets()));
    }

    /// The vault that encrypts the documents in this directory.
    pub(crate) fn vault(&self, directory: &Path) -> Vault {
        Vault::new(self.core.keyring.clone(), directory).with_mock_clock(self.mock_clock())
    }

    /// The vault for documents that are in no directory. It has only the keys that the host was given.
    pub(crate) fn keyed_vault(&self) -> Vault {
        Vault::without_key_file(self.core.keyring.clone()).with_mock_clock(self.mock_clock())
    }

    /// Whether a [mock](HostBuilder::mock_calls) answers for its providers.
    pub(crate) fn is_mocked(&self) -> bool {
        self.core.taps.mock.is_some()
    }

    fn mock_clock(&self) -> Option<Arc<MockClock>> {
        self.core.taps.mock.as_ref().map(|mock| mock.clock.clone())
    }

    /// Returns another handle on this host, for another thread or a callback. Dropping it does not close the host.
    pub(crate) fn non_owning(&self) -> Host {
        Host { core: self.core.clone(), _closer: None }
    }

    pub(crate) fn events(&self) -> &Arc<Events> {
        &self.core.events
    }

    /// Looks up a variable in the host's environment.
    pub(crate) fn variable(&self, name: &str) -> Option<&std::ffi::OsStr> {
        self.core.catalog.environment.raw(name)
    }

    #[cfg(feature = "install")]
    pub(crate) fn environment(&self) -> &crate::process::Environment {
        &self.core.catalog.environment
    }

    /// The directory for temporary files, as the host's environment names it.
    pub fn temp_dir(&self) -> &Path {
        self.core.catalog.environment.temp_dir()
    }

    pub(crate) fn start_timeout(&self) -> Duration {
        self.core.start_timeout
    }

    /// Whether a plugin's start-up is waiting for this thread.
    pub(crate) fn is_starting_a_plugin(&self) -> bool {
        ReentrancyGuard::find(self.core.runs.host).is_some_and(|caller| caller.starting.is_some())
    }

    /// The absolute path of the directory that a plugin runs in: the `given` one, or else the host's.
    pub(crate) fn working_dir(&self, given: Option<&Path>) -> PathBuf {
        given.map_or_else(|| self.core.catalog.working_dir.clone(), |directory| self.absolute(directory))
    }

    pub(crate) fn absolute(&self, path: &Path) -> PathBuf {
        self.core.catalog.discovery.absolute(path)
    }
}

impl Core {
    fn close(&self) -> Result<()> {
        if ReentrancyGuard::find(self.runs.host).is_some() {
            return Err(Error::WouldDeadlock("closing the host"));
        }
        self.runs.close();
        self.loader.shut_down();
        // The engine server goes last, because plugins log while they exit.
        self.engine.shut_down();
        Ok(())
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        if self.0.close().is_err() {
            // A callback has dropped its own host, and cannot wait for the close. So another thread closes the host,
            // and nobody joins that thread.
            let core = self.0.clone();
            let _ = crate::sync::spawn("close", move || core.close());
        }
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("engine_address", &self.engine_address()).finish_non_exhaustive()
    }
}
