//! What every thread here is built from: a name, signals to wait on, and values that are made once.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use crate::error::{Error, Result};

/// Something that happens once and stays happened. Its channel carries nothing and closes at that moment,
/// which wakes every `select!` on it, now and later.
pub(crate) struct Signal {
    fired: AtomicBool,
    sender: Mutex<Option<Sender<Infallible>>>,
    receiver: Receiver<Infallible>,
}

impl Default for Signal {
    fn default() -> Signal {
        let (sender, receiver) = crossbeam_channel::bounded(0);
        Signal { fired: AtomicBool::new(false), sender: Mutex::new(Some(sender)), receiver }
    }
}

impl Signal {
    pub(crate) fn fire(&self) {
        self.fired.store(true, Ordering::SeqCst);
        self.sender.lock().take();
    }

    pub(crate) fn is_fired(&self) -> bool {
        self.fired.load(Ordering::SeqCst)
    }

    pub(crate) fn channel(&self) -> &Receiver<Infallible> {
        &self.receiver
    }

    pub(crate) fn wait(&self) {
        let _ = self.receiver.recv();
    }

    /// Whether it fired in time.
    pub(crate) fn wait_for(&self, timeout: Duration) -> bool {
        let _ = self.receiver.recv_timeout(timeout);
        self.is_fired()
    }
}

/// Fires a signal however a scope is left.
pub(crate) struct FireOnDrop<'a>(pub(crate) &'a Signal);

impl Drop for FireOnDrop<'_> {
    fn drop(&mut self) {
        self.0.fire();
    }
}

/// The moment that a timeout ends. One of more than a year is none, since clocks overflow on it.
pub(crate) fn deadline_in(timeout: Duration) -> Option<Instant> {
    (timeout.as_secs() < 365 * 24 * 60 * 60).then(|| Instant::now() + timeout)
}

/// A channel that is ready at the deadline, or never.
pub(crate) fn timer(deadline: Option<Instant>) -> Receiver<Instant> {
    deadline.map_or_else(crossbeam_channel::never, crossbeam_channel::at)
}

pub(crate) fn builder(role: &str) -> thread::Builder {
    thread::Builder::new().name(format!("ph-{role}"))
}

/// Starts a named thread, which the caller has to join.
pub(crate) fn spawn<T: Send + 'static>(role: &str, work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    builder(role).spawn(work).map_err(|error| Error::io(format!("start the {role} thread"), &error))
}

/// Values that are each made once. Whoever wants one that is being made waits for it, and holds up no other.
pub(crate) struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Memo(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub(crate) fn get(&self, key: K, make: impl FnOnce() -> V) -> V {
        let cell = self.0.lock().entry(key).or_default().clone();
        cell.get_or_init(make).clone()
    }

    /// Those that are waiting for it still get it.
    pub(crate) fn forget<Q: Eq + Hash + ?Sized>(&self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.0.lock().remove(key);
    }
}
