//! Tracks whether the current thread is inside a call or callback of a host.
//!
//! Such a thread must not wait for that host to close or for its run to end, since both are waiting for the thread.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};

/// Tells the hosts in one process apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct HostId(u64);

impl HostId {
    pub(super) fn unique() -> HostId {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        HostId(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

thread_local! {
    /// One entry for each live guard on this thread, outermost first: the host, and the [starting
    /// plugin](Caller::starting).
    static FRAMES: RefCell<Vec<(HostId, Option<u64>)>> = const { RefCell::new(Vec::new()) };
}

/// Marks its thread as being inside a call or callback of a host, until it is dropped. It is not `Send`.
pub(crate) struct ReentrancyGuard(PhantomData<*const ()>);

/// What is known about a thread that is inside a call or callback.
pub(crate) struct Caller {
    /// The plugin whose start-up is waiting for this thread, if that is known.
    pub(crate) starting: Option<u64>,
}

impl ReentrancyGuard {
    /// Marks a thread that is making a call, or running the event callback.
    pub(crate) fn call(host: HostId) -> ReentrancyGuard {
        ReentrancyGuard::enter(host, None)
    }

    /// Marks a thread that the start-up of `plugin` may be waiting for.
    pub(crate) fn start_up(host: HostId, plugin: u64) -> ReentrancyGuard {
        ReentrancyGuard::enter(host, Some(plugin))
    }

    // This uses `try_with` because an embedder may keep a host in a thread-local that is destroyed after `FRAMES`.
    fn enter(host: HostId, starting: Option<u64>) -> ReentrancyGuard {
        let _ = FRAMES.try_with(|frames| frames.borrow_mut().push((host, starting)));
        ReentrancyGuard(PhantomData)
    }

    /// Returns `None` unless this thread is inside a call or callback of the host.
    pub(crate) fn find(host: HostId) -> Option<Caller> {
        // The outermost frame is the one that says what the thread is for.
        let outermost = FRAMES.try_with(|frames| frames.borrow().iter().find(|frame| frame.0 == host).copied());
        outermost.ok().flatten().map(|(_, starting)| Caller { starting })
    }
}

impl Drop for ReentrancyGuard {
    fn drop(&mut self) {
        let _ = FRAMES.try_with(|frames| frames.borrow_mut().pop());
    }
}
