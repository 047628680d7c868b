//! Remembers which hosts are waiting for this thread, so that it never waits for one of them.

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

/// Where a thread is.
pub(crate) struct Place {
    /// The plugin whose start-up is waiting for this thread, if that is known.
    pub(crate) starting: Option<u64>,
}

impl ReentrancyGuard {
    pub(crate) fn call(host: HostId) -> ReentrancyGuard {
        ReentrancyGuard::enter(host, None)
    }

    pub(crate) fn start_up(host: HostId, plugin: u64) -> ReentrancyGuard {
        ReentrancyGuard::enter(host, Some(plugin))
    }

    // A host that is kept in a thread-local can be used after ours is gone, hence `try_with`.
    fn enter(host: HostId, starting: Option<u64>) -> ReentrancyGuard {
        let _ = FRAMES.try_with(|frames| frames.borrow_mut().push((host, starting)));
        ReentrancyGuard(PhantomData)
    }

    pub(crate) fn find(host: HostId) -> Option<Place> {
        // The outermost frame is the one that says what the thread is for.
        let outermost = FRAMES.try_with(|frames| frames.borrow().iter().find(|frame| frame.0 == host).copied());
        outermost.ok().flatten().map(|(_, starting)| Place { starting })
    }
}

impl Drop for ReentrancyGuard {
    fn drop(&mut self) {
        let _ = FRAMES.try_with(|frames| frames.borrow_mut().pop());
    }
}
