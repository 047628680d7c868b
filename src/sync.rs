//! Building blocks for threads: one-shot signals, deadlines, named threads, and a cache that computes each value once.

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

/// A flag that is set once and never cleared, and that threads can wait for.
///
/// Its channel carries no messages, and is closed when the signal fires. That wakes every `select!` on it, now and
/// later.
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

    /// Returns a channel for `select!`, which becomes ready when the signal fires.
    pub(crate) fn channel(&self) -> &Receiver<Infallible> {
        &self.receiver
    }

    /// Blocks until the signal fires.
    pub(crate) fn wait(&self) {
        let _ = self.receiver.recv();
    }

    /// Blocks until the signal fires or the timeout passes. Returns whether it has fired.
    pub(crate) fn wait_for(&self, timeout: Duration) -> bool {
        let _ = self.receiver.recv_timeout(timeout);
        self.is_fired()
    }
}

/// Fires a signal when it is dropped, so on an early return or a panic too.
pub(crate) struct FireOnDrop<'a>(pub(crate) &'a Signal);

impl Drop for FireOnDrop<'_> {
    fn drop(&mut self) {
        self.0.fire();
    }
}

/// Returns the time at which a timeout that starts now ends. Returns `None`, for no deadline, if the timeout is a year
/// or more, since a huge one would overflow the clock.
pub(crate) fn deadline_in(timeout: Duration) -> Option<Instant> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
    if timeout < YEAR { Some(Instant::now() + timeout) } else { None }
}

/// Returns a channel that becomes ready at the deadline, or never if there is none.
pub(crate) fn timer(deadline: Option<Instant>) -> Receiver<Instant> {
    deadline.map_or_else(crossbeam_channel::never, crossbeam_channel::at)
}

/// Returns a builder for a thread that is named `ph-ROLE`.
pub(crate) fn thread_builder(role: &str) -> thread::Builder {
    thread::Builder::new().name(format!("ph-{role}"))
}

/// Starts a named thread, which the caller has to join.
pub(crate) fn spawn<T: Send + 'static>(role: &str, work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    thread_builder(role).spawn(work).map_err(|error| Error::io(format!("start the {role} thread"), &error))
}

/// A cache that computes the value for each key once. A thread that wants a value which is being computed waits for it,
/// without blocking other keys.
pub(crate) struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Memo(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// Returns the value for `key`, and calls `make` if no thread has done so yet.
    pub(crate) fn get(&self, key: K, make: impl FnOnce() -> V) -> V {
        let cell = self.0.lock().entry(key).or_default().clone();
        cell.get_or_init(make).clone()
    }

    /// Removes a key, so that the next `get` computes it again. Threads that are already waiting still get the old
    /// value.
    pub(crate) fn forget<Q: Eq + Hash + ?Sized>(&self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.0.lock().remove(key);
    }
}
