//! What clients and servers share: the process's gRPC core, its settings, and a way to block on it.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use grpcio::{Channel, ChannelBuilder, EnvBuilder, Environment};

use super::MAX_MESSAGE;

/// Never dropped: open calls do not hold it, and fail when it goes.
static ENVIRONMENT: LazyLock<Arc<Environment>> = LazyLock::new(|| {
    // SAFETY: the function is valid for the life of the process, and may be called from any thread.
    unsafe { grpcio_sys::gpr_set_log_function(Some(log_from_core)) };
    let environment = Arc::new(EnvBuilder::new().cq_count(1).name_prefix("ph-grpc").build());
    // The core ends its thread pool with its last channel or server, which at times blocks whoever drops that for a second.
    std::mem::forget(Channel::lame(environment.clone(), "none"));
    environment
});

/// Left alone, the core writes to stderr. So does grpcio's own redirection when no logger is installed.
extern "C" fn log_from_core(record: *mut grpcio_sys::gpr_log_func_args) {
    // SAFETY: the core passes a live record whose message is a C string.
    let message = unsafe { CStr::from_ptr((*record).message) };
    log::debug!(target: "grpcio", "{}", message.to_string_lossy());
}

pub(super) fn environment() -> Arc<Environment> {
    ENVIRONMENT.clone()
}

pub(super) fn settings() -> ChannelBuilder {
    ChannelBuilder::new(environment())
        // Else `http_proxy` applies even to loopback.
        .enable_http_proxy(false)
        // Else a second server could share our port.
        .reuse_port(false)
        // Else a new channel inherits the back-off of an older one to the same address.
        .use_local_subchannel_pool(true)
        // A create must never be sent twice.
        .enable_retry(false)
        .max_receive_message_len(MAX_MESSAGE as i32)
        // Errors travel as metadata, and by default those over 8 KB are dropped at random.
        .raw_cfg_int(c"grpc.max_metadata_size".into(), 16 << 20)
}

/// Turns a wake-up from the poller into a message, so that a blocked thread can `select!` on it. It also unparks
/// the thread that made it.
pub(super) struct Wakeups {
    waker: Waker,
    pub(super) woken: Receiver<()>,
}

struct Bell(Sender<()>, Thread);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let _ = self.0.try_send(());
        self.1.unpark();
    }
}

impl Wakeups {
    pub(super) fn new() -> Wakeups {
        let (bell, woken) = crossbeam_channel::bounded(1);
        Wakeups { waker: Arc::new(Bell(bell, thread::current())).into(), woken }
    }

    pub(super) fn context(&self) -> Context<'_> {
        Context::from_waker(&self.waker)
    }

    /// Polls until ready, or gives `None` at the deadline.
    pub(super) fn wait<T>(
        &self,
        deadline: Option<Instant>,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Option<T> {
        loop {
            if let Poll::Ready(value) = poll(&mut self.context()) {
                return Some(value);
            }
            match deadline {
                Some(deadline) => self.woken.recv_deadline(deadline).ok()?,
                None => self.woken.recv().ok()?,
            }
        }
    }
}
