//! [`Ephemeral`]: an open ephemeral resource, and the thread that renews and closes it.
//!
//! That thread, its *keeper*, has a [`Hold`] on the provider's process. So the process outlives the resource, however
//! its run or its host ends.

use std::fmt;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::select_biased;

use super::handle::ProviderHandle;
use crate::error::{Error, Result};
use crate::event::{Event, Severity};
use crate::plugin::Hold;
use crate::provider::{Adapter, EphemeralState, InvokeRequest, Opened};
use crate::run::Run;
use crate::sync::{self, Signal};
use crate::value::Map;

/// How long a provider has to renew or close an ephemeral resource.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// The shortest time between two renewals. It applies if a provider asks for a renewal at a time in the past.
const SHORTEST_RENEWAL_INTERVAL: Duration = Duration::from_millis(100);
/// How often a renewal is tried before it is given up, and the pause between two tries.
const RENEWAL_TRIES: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// An open ephemeral resource of a Terraform provider, such as a lease on a password. It comes from
/// [`ProviderHandle::open_ephemeral`].
///
/// It is renewed in the background whenever its provider asks. It is closed when this value is dropped, when its run
/// ends, or when its provider is closed, whichever comes first. After a stop, that is once the run's changes in flight
/// have returned. Closing may revoke its values.
///
/// Its values may go into a provider's configuration, a write-only input, a provisioner or another ephemeral resource.
/// In its run and that run's children, any other input of a resource refuses them, and a record leaves them out of the
/// configuration that it stores.
///
/// ```no_run
/// use provhost::{Config, Host, props};
///
/// let host = Host::from_env()?;
/// let run = host.begin()?;
/// let vault = host.provider(&run, "tf:vault", Config::default())?;
/// let login = vault.open_ephemeral(&run, "vault_kv_secret_v2", props! { "mount": "secret", "name": "shop" })?;
///
/// let cluster = host.provider(&run, "tf:kubernetes", Config::default())?;
/// let data = login.outputs()["data"].clone();
/// let inputs = props! { "metadata": props! { "name": "shop" }, "data_wo": data, "data_wo_revision": 1 };
/// cluster.create(&run, "kubernetes_secret_v1", inputs)?;
/// login.close()?;
/// # Ok::<(), provhost::Error>(())
/// ```
#[must_use = "dropping it closes the resource, which may revoke its values"]
pub struct Ephemeral {
    outputs: Map,
    keeper: Arc<Keeper>,
    thread: Option<JoinHandle<Result<()>>>,
    /// Keeps the provider open. One that has a process of its own is closed when its last handle is dropped.
    _provider: ProviderHandle,
}

/// What an [`Ephemeral`] shares with its thread.
struct Keeper {
    run: Run,
    /// Fires when the resource is to be closed, or its thread has begun to close it.
    closing: Signal,
}

impl ProviderHandle {
    /// Opens an ephemeral resource, which is named `NAME` or `ephemeral.NAME`.
    ///
    /// A stop waits for this call, so that nothing is left open. A shared provider's process is not retired while the
    /// resource is open.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if there is no such type or an argument is unknown, and [`Error::Failed`] if the provider
    /// refuses.
    pub fn open_ephemeral(&self, run: &Run, token: &str, args: Map) -> Result<Ephemeral> {
        let request = InvokeRequest::new(token, args);
        let operation = self.calls.side_effect("Open", None);
        let (Opened { outputs, state }, hold) =
            self.calls.send_to_process(run, operation, |plugin, provider, cx| {
                let opened = provider.open_ephemeral(cx, &request)?;
                Ok((opened, Arc::new(Hold::new(plugin, run))))
            })?;
        run.secrets().note_ephemeral(&outputs);

        let keeper = Arc::new(Keeper { run: run.non_owning(), closing: Signal::default() });
        let keep = {
            let (keeper, hold, state) = (keeper.clone(), hold.clone(), state.clone());
            move || keeper.keep(&hold, state)
        };
        match sync::spawn("keeper", keep) {
            Ok(thread) => Ok(Ephemeral { outputs, keeper, thread: Some(thread), _provider: self.clone() }),
            Err(error) => keeper.close(&hold, &state).and(Err(error)),
        }
    }
}

impl Ephemeral {
    /// Returns its result. Each string that the provider computed is secret.
    pub fn outputs(&self) -> &Map {
        &self.outputs
    }

    /// Whether it is still open. It is not once its run has ended, or its provider was closed or has crashed.
    pub fn is_open(&self) -> bool {
        !self.keeper.closing.is_fired() && !self.keeper.run.over().is_fired()
    }

    /// Closes it, and blocks until the provider has answered. Dropping it does the same, but returns no error.
    ///
    /// # Errors
    ///
    /// The error from closing it, or else from a renewal that was given up. Each was logged as a warning too.
    pub fn close(mut self) -> Result<()> {
        self.end()
    }

    fn end(&mut self) -> Result<()> {
        self.keeper.closing.fire();
        match self.thread.take() {
            // An event's callback may drop this value on the keeper's own thread.
            Some(thread) if thread.thread().id() != thread::current().id() => {
                thread.join().unwrap_or_else(|_| Err(Error::failed("the thread that closes it panicked")))
            }
            _ => Ok(()),
        }
    }
}

impl Keeper {
    /// The body of the thread. It renews the resource until it is time to close it, and then does that.
    fn keep(&self, hold: &Hold<Adapter>, mut state: EphemeralState) -> Result<()> {
        let mut renewals = Ok(());
        let mut failed_tries = 0;
        let mut next_renewal = renewal_time(&state);
        while self.is_open_at(hold, next_renewal) {
            match hold.call("Renew", CALL_TIMEOUT, |provider, cx| provider.renew_ephemeral(cx, &state)) {
                Ok(renewed) => {
                    state = renewed;
                    failed_tries = 0;
                    next_renewal = renewal_time(&state);
                }
                Err(_) if failed_tries + 1 < RENEWAL_TRIES => {
                    failed_tries += 1;
                    next_renewal = sync::deadline_in(RETRY_PAUSE);
                }
                Err(error) => {
                    self.warn(hold, format!("{} is no longer renewed, and may expire: {error}", state.token));
                    renewals = Err(error);
                    next_renewal = None;
                }
            }
        }
        self.closing.fire();
        self.close(hold, &state).and(renewals)
    }

    /// Blocks until `time`, and returns true. Returns false as soon as the resource has to be closed.
    fn is_open_at(&self, hold: &Hold<Adapter>, time: Option<Instant>) -> bool {
        select_biased! {
            recv(self.closing.channel()) -> _ => false,
            recv(self.run.over().channel()) -> _ => false,
            recv(hold.recalled().channel()) -> _ => false,
            recv(sync::timer(time)) -> _ => true,
        }
    }

    fn close(&self, hold: &Hold<Adapter>, state: &EphemeralState) -> Result<()> {
        let send = || hold.call("Close", CALL_TIMEOUT, |provider, cx| provider.close_ephemeral(cx, state));
        let mut closed = send();
        // Terraform's Stop cancels every call in flight, so a run's stop may have hit this one.
        if matches!(closed, Err(Error::Failed(_))) && hold.was_cancelled() {
            closed = send();
        }
        if let Err(error) = &closed {
            self.warn(hold, format!("{} could not be closed: {error}", state.token));
        }
        closed
    }

    fn warn(&self, hold: &Hold<Adapter>, message: String) {
        hold.log(&self.run, Event::new(Severity::Warning, message));
    }
}

fn renewal_time(state: &EphemeralState) -> Option<Instant> {
    let remaining = state.renew_at?.duration_since(SystemTime::now()).unwrap_or_default();
    sync::deadline_in(remaining.max(SHORTEST_RENEWAL_INTERVAL))
}

impl Drop for Ephemeral {
    fn drop(&mut self) {
        // The keeper has logged any error.
        let _ = self.end();
    }
}

impl fmt::Debug for Ephemeral {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ephemeral").field("outputs", &self.outputs).field("is_open", &self.is_open()).finish()
    }
}
