//! [`Ephemeral`]: an open ephemeral resource, and the thread that renews and closes it.
//!
//! That thread, its *keeper*, has a [`Hold`] on the provider's process. So the process outlives the resource, however
//! its run or its host ends.

use std::fmt;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::select_biased;
use parking_lot::Mutex;

use super::handle::ProviderHandle;
use crate::error::{Error, Result};
use crate::event::{Event, Severity};
use crate::plugin::Hold;
use crate::provider::{Adapter, EphemeralState, InvokeRequest, Opened};
use crate::run::Run;
use crate::sync::{self, FireOnDrop, Signal};
use crate::value::{Map, Value};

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
/// have returned. The end of a run closes its ephemeral resources newest first, since one may use another. Closing may
/// revoke its values.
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
    /// Fires when the resource's owner closes or drops it.
    released: Signal,
    /// Fires when the resource is due to be closed, for whatever reason.
    due: Signal,
    /// Fires when the provider has answered the call that closes it.
    closed: Arc<Signal>,
    /// A signal for each call of [`Ephemeral::while_open`], which fires when that call returns.
    users: Mutex<Vec<Arc<Signal>>>,
}

/// The provider's state of an open resource, and how its renewals have gone.
struct Lease {
    state: EphemeralState,
    next_renewal: Option<Instant>,
    failed_tries: u32,
    /// The error with which renewing was given up.
    failure: Option<Error>,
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
        run.secrets().note_ephemeral(&with_secret_numbers(&outputs));

        let keeper = Arc::new(Keeper {
            run: run.non_owning(),
            released: Signal::default(),
            due: Signal::default(),
            closed: Arc::default(),
            users: Mutex::default(),
        });
        run.add_cleanup(&keeper.closed);
        let keep = {
            let (keeper, hold, state) = (keeper.clone(), hold.clone(), state.clone());
            move || keeper.keep(&hold, state)
        };
        match sync::spawn("keeper", keep) {
            Ok(thread) => Ok(Ephemeral { outputs, keeper, thread: Some(thread), _provider: self.clone() }),
            Err(error) => {
                let _closed = FireOnDrop(&keeper.closed);
                keeper.close(&hold, &state).and(Err(error))
            }
        }
    }
}

impl Ephemeral {
    /// Returns its result. Each string that the provider computed is secret.
    pub fn outputs(&self) -> &Map {
        &self.outputs
    }

    /// Returns its result with the numbers secret too, so that they are recognized wherever they are copied to.
    pub(crate) fn traceable_outputs(&self) -> Map {
        with_secret_numbers(&self.outputs)
    }

    /// Whether it may still be used. It may not once its run has ended, or its provider was closed or has crashed.
    pub fn is_open(&self) -> bool {
        !self.keeper.due.is_fired() && !self.keeper.run.over().is_fired()
    }

    /// Calls `work` with its result, and keeps it open until that returns, even if its run is stopped meanwhile. A
    /// provider that is being closed waits ten seconds for that.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Stopped`], and does not call `work`, unless it [is open](Self::is_open).
    pub fn while_open<T>(&self, work: impl FnOnce(&Map) -> T) -> Result<T> {
        let returned = Arc::new(Signal::default());
        let _returned = FireOnDrop(&returned);
        let mut users = self.keeper.users.lock();
        users.retain(|user| !user.is_fired());
        users.push(returned.clone());
        drop(users);
        if self.is_open() { Ok(work(&self.outputs)) } else { Err(Error::Stopped) }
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
        self.keeper.released.fire();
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
    fn keep(&self, hold: &Hold<Adapter>, state: EphemeralState) -> Result<()> {
        let _closed = FireOnDrop(&self.closed);
        let mut lease = Lease { next_renewal: renewal_time(&state), state, failed_tries: 0, failure: None };
        self.renew_until(self.run.over(), hold, &mut lease);
        self.due.fire();

        let users = self.users.lock().clone();
        for user in users {
            self.outlast(&user, hold, &mut lease);
        }
        if self.run.is_stopped() || self.run.over().is_fired() {
            self.outlast(self.run.over(), hold, &mut lease);
            for newer in self.run.cleanups_after(&self.closed) {
                self.outlast(&newer, hold, &mut lease);
            }
        }
        self.close(hold, &lease.state)?;
        lease.failure.map_or(Ok(()), Err)
    }

    /// Keeps the resource open until `signal` fires, or its owner releases it. The wait has a limit if its provider is
    /// being closed, since whoever waits for that may be the one who is to fire the signal.
    fn outlast(&self, signal: &Signal, hold: &Hold<Adapter>, lease: &mut Lease) {
        self.renew_until(signal, hold, lease);
        select_biased! {
            recv(signal.channel()) -> _ => {}
            recv(self.released.channel()) -> _ => {}
            default(CALL_TIMEOUT) => {}
        }
    }

    /// Renews the resource whenever that is due. Returns when `end` fires, its owner releases it, or its provider is
    /// being closed.
    fn renew_until(&self, end: &Signal, hold: &Hold<Adapter>, lease: &mut Lease) {
        loop {
            select_biased! {
                recv(end.channel()) -> _ => return,
                recv(self.released.channel()) -> _ => return,
                recv(hold.recalled().channel()) -> _ => return,
                recv(sync::timer(lease.next_renewal)) -> _ => self.renew(hold, lease),
            }
        }
    }

    fn renew(&self, hold: &Hold<Adapter>, lease: &mut Lease) {
        match hold.call("Renew", CALL_TIMEOUT, |provider, cx| provider.renew_ephemeral(cx, &lease.state)) {
            Ok(renewed) => {
                lease.next_renewal = renewal_time(&renewed);
                lease.state = renewed;
                lease.failed_tries = 0;
            }
            Err(_) if lease.failed_tries + 1 < RENEWAL_TRIES => {
                lease.failed_tries += 1;
                lease.next_renewal = sync::deadline_in(RETRY_PAUSE);
            }
            Err(error) => {
                self.warn(hold, format!("{} is no longer renewed, and may expire: {error}", lease.state.token));
                lease.failure = Some(error);
                lease.next_renewal = None;
            }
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

/// Marks each number. A number such as a tunnel's port is as short-lived as a password, but is not secret in the result
/// itself, or every other `1` in the run would turn secret with a version that is `1`.
fn with_secret_numbers(outputs: &Map) -> Map {
    let mut marked = outputs.clone();
    let mut unvisited = Vec::from_iter(marked.values_mut());
    while let Some(value) = unvisited.pop() {
        match value {
            Value::Number(_) => value.mark_secret(),
            Value::Secret(_) => {}
            _ => unvisited.extend(value.children_mut()),
        }
    }
    marked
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
