//! What clients and servers share: the process's gRPC core, its channel settings, and a way to block on its futures.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use grpcio::{Channel, ChannelBuilder, EnvBuilder, Environment};

use super::MAX_MESSAGE;
use crate::error::ignore_panic;

/// The gRPC core and its poller thread. It is never dropped, because calls in flight hold no reference to it and would
/// fail.
static ENVIRONMENT: LazyLock<Arc<Environment>> = LazyLock::new(|| {
    // SAFETY: the function is valid for the life of the process, and may be called from any thread.
    unsafe { grpcio_sys::gpr_set_log_function(Some(log_from_core)) };
    let environment = Arc::new(EnvBuilder::new().cq_count(1).name_prefix("ph-grpc").build());
    // The core shuts its thread pool down when its last channel or server is dropped, which can block for a second.
    // This channel is never dropped, so that never happens.
    std::mem::forget(Channel::lame(environment.clone(), "none"));
    environment
});

/// Passes the core's log messages to the `log` crate.
///
/// By default the core writes them to stderr. So does grpcio's own redirection, when no logger is installed.
extern "C" fn log_from_core(record: *mut grpcio_sys::gpr_log_func_args) {
    // SAFETY: the core passes a live record whose message is a C string.
    let message = unsafe { CStr::from_ptr((*record).message) };
    // The logger is the embedder's. If its panic reached the end of this `extern "C"` function, the process would abort.
    ignore_panic(|| log::debug!(target: "grpcio", "{}", message.to_string_lossy()));
}

pub(super) fn environment() -> Arc<Environment> {
    ENVIRONMENT.clone()
}

/// Returns a builder with the settings that every channel and server of ours has.
pub(super) fn channel_builder() -> ChannelBuilder {
    ChannelBuilder::new(environment())
        // Otherwise `http_proxy` applies even to loopback.
        .enable_http_proxy(false)
        // Otherwise a second server could share our port.
        .reuse_port(false)
        // Otherwise a new channel inherits the back-off of an older one to the same address.
        .use_local_subchannel_pool(true)
        // A create must never be sent twice.
        .enable_retry(false)
        .max_receive_message_len(MAX_MESSAGE as i32)
        // Errors travel as metadata, and by default those over 8 KB are dropped at random.
        .raw_cfg_int(c"grpc.max_metadata_size".into(), 16 << 20)
}

/// Lets a blocking thread wait for a grpcio future.
///
/// Each wake-up from the poller becomes a message on `woken`, which can be used in a `select!`. It also unparks the
/// thread that created this.
pub(super) struct Wakeups {
    waker: Waker,
    pub(super) woken: Receiver<()>,
}

/// The waker behind [`Wakeups`].
struct ThreadWaker {
    sender: Sender<()>,
    thread: Thread,
}

impl Wake for ThreadWaker {
    fn wake(self: Arc<Self>) {
        let _ = self.sender.try_send(());
        self.thread.unpark();
    }
}

impl Wakeups {
    pub(super) fn new() -> Wakeups {
        let (sender, woken) = crossbeam_channel::bounded(1);
        Wakeups { waker: Arc::new(ThreadWaker { sender, thread: thread::current() }).into(), woken }
    }

    pub(super) fn context(&self) -> Context<'_> {
        Context::from_waker(&self.waker)
    }

    /// Blocks until `poll` is ready. Returns `None` if the deadline comes first.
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

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use grpcio_sys::gpr_log_severity::GPR_LOG_SEVERITY_ERROR;

    use super::*;

    static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

    /// Panics at one message only, since the other tests of this process log to it too.
    struct PanickingLogger;

    impl log::Log for PanickingLogger {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }

        fn log(&self, record: &log::Record<'_>) {
            if record.target() == "grpcio" && record.args().to_string() == "panic now" {
                HAS_PANICKED.store(true, Ordering::SeqCst);
                panic!("the logger is broken");
            }
        }

        fn flush(&self) {}
    }

    #[test]
    fn a_logger_that_panics_in_the_cores_callback_does_not_abort_the_process() {
        log::set_logger(&PanickingLogger).unwrap();
        log::set_max_level(log::LevelFilter::Debug);
        environment();
        // SAFETY: both pointers are to C strings.
        unsafe { grpcio_sys::gpr_log_message(c"test".as_ptr(), 1, GPR_LOG_SEVERITY_ERROR, c"panic now".as_ptr()) };
        assert!(HAS_PANICKED.load(Ordering::SeqCst));
    }
}
