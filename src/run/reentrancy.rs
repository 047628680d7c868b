//! Notes on each thread whether it is inside a call or callback of a host.
//!
//! Such a thread must not wait for that host to close or for its run to end, since both are waiting for the thread.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct HostId(u64);

impl HostId {
    pub(super) fn unique() -> HostId {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        HostId(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

thread_local! {
    static FRAMES: RefCell<Vec<(HostId, Option<u64>)>> = const { RefCell::new(Vec::new()) };
}

/// While this lives, the thread is inside a call or a callback of a host.
pub(crate) struct ReentrancyGuard(PhantomData<*const ()>);

/// What is known about a thread that is inside a call or callback.
pub(crate) struct Caller {
    /// The plugin whose start-up is waiting for this thread, if that is known.
    pub(crate) starting: Option<u64>,
}

impl ReentrancyGuard {
    /// For a thread that is making a call, or running the event callback.
    pub(crate) fn call(host: HostId) -> ReentrancyGuard {
        ReentrancyGuard::enter(host, None)
    }

    /// For a thread that this plugin's start may be waiting for.
    pub(crate) fn start_up(host: HostId, plugin: u64) -> ReentrancyGuard {
        ReentrancyGuard::enter(host, Some(plugin))
    }

    // A host that is kept in a thread-local can be used after ours is gone, hence `try_with`.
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
