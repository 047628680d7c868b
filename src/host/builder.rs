//! The builder that configures and starts a host.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::registered::{LoadCallback, Registered};
use super::taps::TapSettings;
use super::{CloseOnDrop, Core, Host};
use crate::discovery::{Attachments, Catalog, Discovery, Kind, PluginInfo, parse_registered_name};
use crate::dynamic::Registry;
use crate::error::{Error, Result, ignore_panic};
use crate::event::{Event, Events};
use crate::plugin::{Loader, PoolLimits, Timeouts};
use crate::process::Environment;
use crate::provider::Provider;
use crate::provider::schema::{CacheSetting, SchemaCache};
use crate::provisioner::{BUILT_IN, Provisioner};
use crate::pulumi::Engine;
use crate::recording::TracedCall;
use crate::run::{LiveRuns, ReentrancyGuard, Run, StopTimeouts};
use crate::secrets::{KeySettings, Keyring, LiveSecrets};
use crate::typed::Definition;

const DEFAULT_GRACE: Duration = Duration::from_secs(5);

type Listener = Box<dyn Fn(&Event, Option<&Run>) + Send + Sync>;

/// Configures a [`Host`]. Pass `Duration::MAX` to any timeout to have none.
///
/// ```
/// use std::time::Duration;
/// use provhost::{Config, Error, Host, Via};
///
/// let host = Host::builder()
///     .plugin_dir("bin")
///     .start_timeout(Duration::from_secs(10))
///     .on_event(|event, _| eprintln!("{:?}: {}", event.severity, event.message))
///     .on_load(|plugin, _, _| if plugin.via == Via::BuiltIn { Err("we bring our own".into()) } else { Ok(()) })
///     .build()?;
/// let refused = host.provider(&host.begin()?, "fs", Config::default());
/// assert!(matches!(refused, Err(Error::Refused { .. })));
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct HostBuilder {
    environment: Environment,
    plugin_dirs: Vec<PathBuf>,
    working_dir: PathBuf,
    timeouts: Timeouts,
    stop_timeouts: StopTimeouts,
    max_parallel_starts: usize,
    pool_limits: PoolLimits,
    registered: BTreeMap<(Kind, String), Registered>,
    builtin_server: Option<PathBuf>,
    on_load: Option<LoadCallback>,
    listener: Option<Listener>,
    taps: TapSettings,
    keys: KeySettings,
    pub(super) schema_cache: CacheSetting,
}

impl HostBuilder {
    pub(super) fn new() -> HostBuilder {
        HostBuilder {
            environment: Environment::current(),
            plugin_dirs: Vec::new(),
            working_dir: PathBuf::new(),
            timeouts: Timeouts { start: Duration::from_secs(60), close: Duration::from_secs(2) },
            stop_timeouts: StopTimeouts { cancel: DEFAULT_GRACE, grace: DEFAULT_GRACE, mutations: Duration::MAX },
            max_parallel_starts: usize::MAX,
            pool_limits: PoolLimits::default(),
            registered: BTreeMap::new(),
            builtin_server: None,
            on_load: None,
            listener: None,
            taps: TapSettings::default(),
            keys: KeySettings::default(),
            schema_cache: CacheSetting::default(),
        }
    }

    /// Adds a directory that is searched for plugins before the default places. It may hold executables, or versioned
    /// directories as Pulumi's cache does.
    pub fn plugin_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.plugin_dirs.push(directory.into());
        self
    }

    /// Sets the directory that plugins run in. The default is the current one.
    pub fn working_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.working_dir = directory.into();
        self
    }

    /// Sets a variable for this host and its plugins. The process's own environment is left alone.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.set(name.into(), value.into());
        self
    }

    /// Hides a variable from this host and its plugins.
    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.environment.remove(name.as_ref());
        self
    }

    /// Hides every variable, those set so far included.
    pub fn env_clear(mut self) -> Self {
        self.environment = Environment::default();
        self
    }

    /// How long a plugin may take to start, and then for each call that configures it. The default is 60 seconds.
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.start = timeout;
        self
    }

    /// How long a closing plugin has to answer Cancel, and then to exit after SIGINT. The default is 2 seconds each.
    pub fn close_timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.close = timeout;
        self
    }

    /// How long calls may go on after a stop, before they are aborted. The default is 5 seconds. It does not apply to a
    /// create, update or delete.
    pub fn grace_period(mut self, period: Duration) -> Self {
        self.stop_timeouts.cancel = period;
        self.stop_timeouts.grace = period;
        self
    }

    /// How long after a stop the run is [killed](crate::Stopper::kill) if a create, update or delete is
    /// still going. By default never, because that can lose a resource.
    pub fn kill_after(mut self, period: Duration) -> Self {
        self.stop_timeouts.mutations = period;
        self
    }

    /// How many plugins may be starting at once. By default, any number. A load made from inside a call or
    /// callback does not count.
    pub fn max_parallel_starts(mut self, count: usize) -> Self {
        self.max_parallel_starts = count.max(1);
        self
    }

    /// How many processes the [shared providers](Host::shared_provider) may have together. The default is 64.
    ///
    /// A call that needs one more waits while the process that has been idle the longest is closed. If none becomes
    /// idle within a second, the oldest is drained. A load made from inside a call or callback does not wait.
    pub fn max_shared_processes(mut self, count: usize) -> Self {
        self.pool_limits.max_processes = count.max(1);
        self
    }

    /// How long a shared provider's process is kept without a call. The default is 5 minutes.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.pool_limits.idle_timeout = timeout;
        self
    }

    /// The age at which a shared provider's process is drained and replaced. The default is 15 minutes, because a
    /// provider may log in only when it is configured: Vault's then gets a token that lasts for 20.
    pub fn recycle_after(mut self, age: Duration) -> Self {
        self.pool_limits.max_age = age;
        self
    }

    /// The number of calls after which a shared provider's process is drained and replaced. The default is 100,000.
    ///
    /// The host remembers the secrets that a process was sent for as long as it lives, so this bounds their memory too.
    pub fn recycle_after_calls(mut self, calls: u64) -> Self {
        self.pool_limits.max_calls = calls;
        self
    }

    /// The resident bytes above which a shared provider's process is drained and replaced. By default there is no
    /// limit. Memory is measured four times a second, and only on Linux.
    pub fn recycle_above_memory(mut self, bytes: u64) -> Self {
        self.pool_limits.max_memory = Some(bytes);
        self
    }

    /// Registers a provider that runs in this process. Each request for `name` makes a new one.
    ///
    /// With the name `tf:NAME` or `tf:NAMESPACE/NAME`, it takes the place of that Terraform provider, whatever version,
    /// registry or path a request or a record gives. [`build`](HostBuilder::build) refuses a name that has one of those.
    pub fn provider<P: Provider>(
        mut self,
        name: impl Into<String>,
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> Self {
        self.registered.insert((Kind::Provider, name.into()), Registered::Provider(Box::new(move || Box::new(make()))));
        self
    }

    /// Registers a provider that runs in this process and serves the [dynamic providers](crate::dynamic) in `registry`.
    pub fn dynamic(self, name: impl Into<String>, registry: &Registry) -> Self {
        let registry = registry.clone();
        self.provider(name, move || registry.provider())
    }

    /// Registers a [typed provider](crate::typed) that runs in this process, under the name of its package.
    pub fn typed<P: Send + Sync + 'static>(self, definition: &Definition<P>) -> Self {
        let definition = definition.clone();
        self.provider(definition.name().to_owned(), move || definition.provider())
    }

    /// Registers a provisioner that runs in this process. Every request for `name` shares it, so its `stop`
    /// must not disable it for good: each request has a stop signal of its own.
    pub fn provisioner(mut self, name: impl Into<String>, provisioner: impl Provisioner) -> Self {
        self.registered.insert((Kind::Provisioner, name.into()), Registered::Provisioner(Arc::new(provisioner)));
        self
    }

    /// Runs the built-in providers as child processes of this `provhost` executable. By default they run in
    /// this process.
    pub fn builtin_server(mut self, executable: impl Into<PathBuf>) -> Self {
        self.builtin_server = Some(executable.into());
        self
    }

    /// Sets a callback that is called for each plugin once it has started, before anyone can use it.
    ///
    /// If the callback returns an error, the plugin is closed, and the load fails with that text in [`Error::Refused`].
    /// The callback may use the host and the run, and load other plugins.
    pub fn on_load(
        mut self,
        callback: impl Fn(&PluginInfo, &Host, &Run) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.on_load = Some(Box::new(callback));
        self
    }

    /// Sets a callback that gets every event, with its [run](Event::run) if that is known and unfinished. It is called from many threads, and
    /// the plugin that sent the event waits for it, so it must return.
    pub fn on_event(mut self, listener: impl Fn(&Event, Option<&Run>) + Send + Sync + 'static) -> Self {
        self.listener = Some(Box::new(listener));
        self
    }

    /// Appends every call to the process of a provider, language runtime or policy pack to this file, in the format of
    /// Pulumi's `PULUMI_DEBUG_GRPC`. The default is the file which that environment variable names, if it is set.
    pub fn record_calls(mut self, file: impl Into<PathBuf>) -> Self {
        self.taps.recording = Some(file.into());
        self
    }

    /// Whether a recording has secrets and providers' configurations in plain text. By default they are redacted.
    pub fn record_secrets(mut self, plain: bool) -> Self {
        self.taps.records_secrets = plain;
        self
    }

    /// Answers every call to a provider from this [recording](HostBuilder::record_calls), and starts no provider. A call
    /// that is not in it fails with an error that shows the nearest one.
    ///
    /// Providers that are [registered](HostBuilder::provider) still run, and a resource's provisioners are skipped.
    /// What the host stores is marked as mocked: no other host opens it, and this one opens no real state.
    ///
    /// ```
    /// use provhost::provider::Fs;
    /// use provhost::{Config, Host, HostBuilder, PluginSpec, Server, props};
    ///
    /// # let directory = tempfile::tempdir().unwrap();
    /// # let log = directory.path().join("calls.jsonl");
    /// let server = Server::start(Fs::in_folder(directory.path()), None)?;
    /// let plugin = PluginSpec::attached("fs", server.port());
    /// let stat = |builder: HostBuilder, path: &str| {
    ///     let host = builder.build()?;
    ///     let run = host.begin()?;
    ///     host.provider(&run, &plugin, Config::default())?.invoke(&run, "fs:index:stat", props! { "path": path })
    /// };
    ///
    /// let real = stat(Host::builder().record_calls(&log), "a")?;
    /// drop(server);
    /// assert_eq!(stat(Host::builder().mock_calls(&log), "a")?, real);
    /// let error = stat(Host::builder().mock_calls(&log), "b").unwrap_err();
    /// assert!(error.to_string().contains(r#"args.path: recorded "a", sent "b""#));
    /// # Ok::<(), provhost::Error>(())
    /// ```
    pub fn mock_calls(mut self, file: impl Into<PathBuf>) -> Self {
        self.taps.mock = Some(file.into());
        self
    }

    /// Says what this host is for, such as `plan` or the name of a test. A recording has the label with each call. If it
    /// has several answers to a request, a [mock](HostBuilder::mock_calls) prefers those that have the same label.
    pub fn label_calls(mut self, label: impl Into<String>) -> Self {
        self.taps.label = Some(label.into());
        self
    }

    /// Sets a callback that gets each gRPC call to a plugin once it has ended, on the thread that made it. A provider
    /// that runs in this process gets no gRPC calls.
    pub fn on_call(mut self, listener: impl Fn(&TracedCall) + Send + Sync + 'static) -> Self {
        self.taps.tracer = Some(Arc::new(listener));
        self
    }

    /// Encrypts the secrets in records and capture files with this key, which is at least 32 random characters.
    ///
    /// By default they are encrypted with `PROVHOST_KEY`, or else Pulumi's passphrase, or else a key that is made in
    /// `.provhost/key` beside the file. A file that needs one of those still opens, and gets this key at its next write.
    pub fn encryption_key(mut self, key: impl Into<String>) -> Self {
        self.keys.key = Some(key.into());
        self
    }

    /// Encrypts the secrets in records and capture files with a passphrase, which also decrypts Pulumi stacks. An
    /// [`encryption_key`](HostBuilder::encryption_key) takes precedence.
    ///
    /// Deriving a key from the passphrase takes about 0.3 seconds for each salt. New files share one salt.
    pub fn passphrase(mut self, passphrase: impl Into<String>) -> Self {
        self.keys.passphrase = Some(passphrase.into());
        self
    }

    /// Writes the secrets in records and capture files in plain text. Encrypted files can still be read.
    pub fn no_encryption(mut self) -> Self {
        self.keys.stores_plain = true;
        self
    }

    /// Starts the host's loader thread and engine server.
    ///
    /// # Errors
    ///
    /// If the current directory is gone, a recording cannot be opened or read, a key is too short,
    /// `PULUMI_DEBUG_PROVIDERS` or the name of a registered plugin is malformed, or a thread or the server cannot be
    /// started.
    pub fn build(self) -> Result<Host> {
        let mut registered = BTreeMap::new();
        for ((kind, name), plugin) in self.registered {
            registered.insert(parse_registered_name(kind, &name)?, plugin);
        }
        let base = std::env::current_dir().map_err(|error| Error::io("find the current directory", &error))?;
        let discovery = Discovery::new(&self.environment, &base, &self.plugin_dirs);
        let secrets = Arc::new(LiveSecrets::default());
        let runs = Arc::new(LiveRuns::new(self.stop_timeouts, secrets.clone()));
        let taps = self.taps.open(&self.environment, runs.host)?;
        let catalog = Catalog {
            attachments: Attachments::new(&self.environment)?,
            working_dir: discovery.absolute(&self.working_dir),
            builtin_server: self.builtin_server.map(|path| discovery.absolute(&path)),
            environment: self.environment,
            registered: registered.keys().cloned().collect(),
            mocked: taps.mock.as_ref().map(|mock| mock.providers()),
            builtin_provisioners: &BUILT_IN,
            discovery,
        };
        let stopped = {
            let runs = runs.clone();
            move || runs.are_all_stopped()
        };
        let keyring =
            Arc::new(Keyring::new(self.keys, |name| catalog.environment.raw(name), &base, &secrets, stopped)?);
        let events = Arc::new(Events::new(secrets, deliver_to(self.listener, runs.clone())));
        let engine = Engine::start(events.clone(), runs.clone())?;
        let loader =
            Loader::start(runs.host, events.clone(), self.timeouts, self.max_parallel_starts, self.pool_limits)?;
        let schema_cache = SchemaCache::new(self.schema_cache, &catalog.environment, &base);
        let core = Core {
            runs,
            loader,
            engine,
            events,
            hash_cache: SchemaCache::hash_cache(schema_cache.as_deref()),
            schema_cache,
            catalog,
            registered,
            on_load: self.on_load,
            keyring,
            taps,
            claims: Arc::default(),
            start_timeout: self.timeouts.start,
            pool_limits: self.pool_limits,
            call_times: Default::default(),
        };
        let core = Arc::new(core);
        Ok(Host { _closer: Some(CloseOnDrop(core.clone())), core })
    }
}

/// Returns a function that passes an event and its run to the embedder's callback, if there is one.
fn deliver_to(listener: Option<Listener>, runs: Arc<LiveRuns>) -> impl Fn(&Event) + Send + Sync + 'static {
    move |event| {
        if let Some(listener) = &listener {
            let run = event.run.and_then(|id| runs.find(id));
            let _guard = ReentrancyGuard::call(runs.host);
            // A panic here must not end the thread that drains a plugin's output.
            ignore_panic(|| listener(event, run.as_ref()));
        }
    }
}

impl fmt::Debug for HostBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostBuilder").field("plugin_dirs", &self.plugin_dirs).finish_non_exhaustive()
    }
}
