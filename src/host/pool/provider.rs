//! Gets a process of a shared provider for each call, and tries the call again where that is safe.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::RwLock;

use super::setup::{Configured, Setup};
use super::snapshot::CallTimes;
use crate::discovery::{Found, PluginInfo, PluginSpec};
use crate::error::{Error, Result};
use crate::host::launch::{load_one, pooled_request};
use crate::host::services::pooled;
use crate::host::{Config, Host};
use crate::plugin::{Loaded, Operation, PoolKey, Reservation};
use crate::provider::{Adapter, restore_marks};
use crate::run::{Cancellable, Context, Run};
use crate::sync;
use crate::value::Map;

/// The number of crashes after which a call gives up, if each process has crashed before the call could be sent.
const MAX_CRASHES_BEFORE_SENDING: usize = 3;

/// Configures a new process.
pub(in crate::host) type Configure = Box<dyn Fn(&Loaded<Adapter>, &Run) -> Result<Configured> + Send + Sync>;

/// Decides whether a process that has started may be sent the configuration.
pub(crate) type Accept<'a> = &'a dyn Fn(&PluginInfo) -> Result<()>;

/// What all clones of one shared provider's handle have in common.
pub(in crate::host) struct SharedProvider {
    pub(in crate::host) host: Host,
    key: PoolKey,
    pub(in crate::host) origin: ProviderOrigin,
    configure: Configure,
    times: Arc<CallTimes>,
    /// The process that the last call used. While it is open, a call does not involve the loader.
    current: RwLock<Option<Loaded<Adapter>>>,
    started: OnceLock<Started>,
}

/// What a shared provider's processes are started from.
pub(in crate::host) struct ProviderOrigin {
    pub(in crate::host) spec: PluginSpec,
    /// Every process is this program, even if a newer one is installed later.
    pub(in crate::host) found: Found,
    /// What is known of it before it has been started.
    pub(in crate::host) info: PluginInfo,
    pub(in crate::host) config: Config,
}

/// What the first process has shown about a shared provider. It holds for the later ones too.
pub(in crate::host) struct Started {
    pub(in crate::host) info: PluginInfo,
    pub(in crate::host) configured: Arc<Configured>,
    /// The checked configuration, with the secret marks that this handle was given.
    pub(in crate::host) config: Map,
}

/// A configured process. The pool does not retire it to make room while the reservation is held.
pub(in crate::host) struct Acquired {
    pub(in crate::host) plugin: Loaded<Adapter>,
    _reservation: Option<Reservation>,
}

impl SharedProvider {
    pub(in crate::host) fn new(host: &Host, key: PoolKey, origin: ProviderOrigin, configure: Configure) -> Self {
        let times = host.core.call_times.of(&key.name);
        let (current, started) = (RwLock::default(), OnceLock::new());
        SharedProvider { host: host.non_owning(), key, origin, configure, times, current, started }
    }

    pub(in crate::host) fn started(&self) -> Option<&Started> {
        self.started.get()
    }

    /// The process that the last call used, whether or not it still lives.
    pub(in crate::host) fn current(&self) -> Option<Loaded<Adapter>> {
        self.current.read().clone()
    }

    /// Retires the provider's processes, and blocks until they are gone.
    pub(in crate::host) fn close(&self) {
        let processes = self.host.core.loader.pooled_plugins(|key| *key == self.key);
        for process in &processes {
            process.retire();
        }
        for process in &processes {
            process.wait_until_gone();
        }
    }

    /// Makes a call. If its process crashes and the operation is repeatable, the call is made once more on the successor.
    ///
    /// `wait` is how long it may wait for a process. A call that a process refuses has not been sent, so it always goes
    /// to the successor.
    pub(in crate::host) fn call<T>(
        &self,
        run: &Run,
        operation: Operation<'_>,
        wait: Duration,
        mut call: impl FnMut(&Loaded<Adapter>, &Adapter, &Context) -> Result<T>,
    ) -> Result<T> {
        // The call of a scenario or a query is never repeated. A scenario has to see the crash, and a query's provider
        // may have held state that a successor would lack.
        let mut may_repeat = operation.is_repeatable && self.key.group.is_none();
        let mut crashes = 0;
        loop {
            let Acquired { plugin, _reservation } = self.acquire(run, wait, &|_| Ok(()))?;
            let mut sent_at = None;
            let answer = plugin.call(run, operation, |provider, cx| {
                sent_at = Some(Instant::now());
                call(&plugin, provider, cx)
            });
            if let Some(sent_at) = sent_at {
                self.times.record(sent_at.elapsed(), answer.is_ok());
            }
            let tries_again = match (&answer, sent_at) {
                (Err(Error::Closed(_)), None) => !plugin.is_open(),
                (Err(Error::Exited { .. }), None) => {
                    crashes += 1;
                    crashes < MAX_CRASHES_BEFORE_SENDING
                }
                (Err(Error::Exited { .. } | Error::Disconnected { .. }), Some(_)) => {
                    // The process may live on with a broken connection.
                    plugin.retire();
                    std::mem::take(&mut may_repeat) && !run.is_stopped()
                }
                _ => false,
            };
            if !tries_again {
                return answer;
            }
        }
    }

    /// Returns the adapter of a configured process.
    pub(in crate::host) fn adapter(&self, run: &Run, wait: Duration) -> Result<Arc<Adapter>> {
        loop {
            // The process may end at any moment.
            if let Ok(adapter) = self.acquire(run, wait, &|_| Ok(()))?.plugin.service() {
                return Ok(adapter);
            }
        }
    }

    /// Returns a configured process, and has one started if there is none.
    pub(in crate::host) fn acquire(&self, run: &Run, wait: Duration, accept: Accept<'_>) -> Result<Acquired> {
        if let Some(plugin) = self.current()
            && plugin.is_open()
        {
            return Ok(Acquired { plugin, _reservation: None });
        }
        let deadline = sync::deadline_in(wait);
        let ProviderOrigin { spec, found, config, .. } = &self.origin;
        loop {
            let request = || pooled_request(&self.host, run, spec, found, config, self.key.clone(), deadline);
            let (plugin, setup, reservation) = pooled(load_one(&self.host, run, request)?)?;
            if let Err(refusal) = accept(plugin.info()) {
                if !setup.has_begun() {
                    plugin.close_if_idle();
                }
                return Err(refusal);
            }
            match self.join(run, &plugin, &setup) {
                Ok(()) => {
                    *self.current.write() = Some(plugin.clone());
                    return Ok(Acquired { plugin, _reservation: Some(reservation) });
                }
                Err(_) if run.is_stopped() => return Err(Error::Stopped),
                // The run that was configuring it has been stopped, or someone has closed it.
                Err(Error::Closed(_)) if !plugin.is_open() => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Makes a process ready for this handle's calls.
    fn join(&self, run: &Run, plugin: &Loaded<Adapter>, setup: &Setup) -> Result<()> {
        let configured = setup.once(run, || self.configure_process(run, plugin))?;
        let values = &self.origin.config.values;
        // Another handle may have configured it with the same values, but with fewer of them marked as secret.
        if values.values().any(|value| value.contains_secret()) {
            plugin.call_locally(run, |provider, cx| provider.note_config(cx, values))?;
        }
        self.started.get_or_init(|| {
            let mut config = configured.config.clone();
            restore_marks(values, &mut config);
            Started { info: PluginInfo { pid: None, ..plugin.info().clone() }, configured, config }
        });
        Ok(())
    }

    /// Configures a new process. Every run that waits for it gets the result.
    fn configure_process(&self, run: &Run, plugin: &Loaded<Adapter>) -> Result<Configured> {
        let error = match (self.configure)(plugin, run) {
            Ok(configured) => {
                if self.key.group.is_none() {
                    plugin.retire_after(self.host.core.pool_limits.max_calls);
                }
                return Ok(configured);
            }
            Err(error) => error,
        };
        if run.is_stopped() || matches!(error, Error::Closed(_) | Error::Aborted { .. }) {
            plugin.retire();
            return Err(plugin.closed_error());
        }
        if !matches!(error, Error::Exited { .. }) {
            plugin.report_failure();
        }
        plugin.close();
        Err(error)
    }
}

impl Drop for SharedProvider {
    /// Disconnects from an attached provider, which can have only one configuration at a time.
    fn drop(&mut self) {
        if let Some(plugin) = self.current.get_mut()
            && plugin.info().via.is_attached()
        {
            plugin.retire();
        }
    }
}
