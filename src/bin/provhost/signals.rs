//! Listens for SIGINT, SIGTERM and SIGHUP while a command works.

use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crossbeam_channel::Receiver;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;
use signal_hook::iterator::{Handle, Signals};

/// Runs `work` on this thread and `handler` on another, which receives each signal's number through a channel.
///
/// The channel closes when `work` returns, and the signals then have their default effect again.
pub fn listen_during<T>(handler: impl FnOnce(&Receiver<i32>) + Send, work: impl FnOnce() -> T) -> io::Result<T> {
    let mut numbers = vec![SIGINT, SIGTERM];
    // `nohup` starts us with SIGHUP ignored, and installing a handler would undo that.
    if !is_ignored(SIGHUP) {
        numbers.push(SIGHUP);
    }
    let mut signals = Signals::new(&numbers)?;
    let restore_defaults = Arc::new(AtomicBool::new(false));
    for number in numbers {
        flag::register_conditional_default(number, restore_defaults.clone())?;
    }

    let (sender, receiver) = crossbeam_channel::unbounded();
    thread::scope(|scope| {
        let _guard = ListenerGuard { handle: signals.handle(), restore_defaults };
        thread::Builder::new().name("signals".into()).spawn_scoped(scope, move || {
            for number in signals.forever() {
                if sender.send(number).is_err() {
                    break;
                }
            }
        })?;
        thread::Builder::new().name("stopper".into()).spawn_scoped(scope, move || handler(&receiver))?;
        Ok(work())
    })
}

/// Returns whether this process is set to ignore a signal.
fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with a null new action, `sigaction` only writes the current one to `action`. If it fails, all zeros are
    // a valid value too.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Stops the listening when it is dropped. Without it, a panic would leave the scope waiting for its threads.
struct ListenerGuard {
    handle: Handle,
    /// Handlers cannot be removed. Setting this flag makes them act as the signals do by default.
    restore_defaults: Arc<AtomicBool>,
}

impl Drop for ListenerGuard {
    fn drop(&mut self) {
        self.restore_defaults.store(true, Ordering::SeqCst);
        self.handle.close();
    }
}
