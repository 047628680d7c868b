//! The signals that stop a command.

use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crossbeam_channel::Receiver;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;
use signal_hook::iterator::{Handle, Signals};

/// Does the work while `react`, on a thread of its own, gets those signals. Its channel closes when the work is done.
pub fn listening<T>(react: impl FnOnce(&Receiver<i32>) + Send, work: impl FnOnce() -> T) -> io::Result<T> {
    let stopping = [SIGINT, SIGTERM].into_iter().chain((!is_ignored(SIGHUP)).then_some(SIGHUP));
    let mut signals = Signals::new(stopping.clone())?;
    let over = Arc::new(AtomicBool::new(false));
    for signal in stopping {
        flag::register_conditional_default(signal, over.clone())?;
    }
    let (forward, received) = crossbeam_channel::unbounded();
    thread::scope(|scope| {
        let _listener = Listener { handle: signals.handle(), over };
        let named = |name: &str| thread::Builder::new().name(name.into());
        named("signals").spawn_scoped(scope, move || signals.forever().try_for_each(|signal| forward.send(signal)))?;
        named("stopper").spawn_scoped(scope, move || react(&received))?;
        Ok(work())
    })
}

/// As `nohup` leaves SIGHUP.
fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only writes the present one, for which all zeros are valid too.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Ends the listening on a panic too, which would otherwise leave the scope waiting for its threads.
struct Listener {
    handle: Handle,
    /// Handlers cannot be removed, so this gives the signals their usual effect back.
    over: Arc<AtomicBool>,
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.over.store(true, Ordering::SeqCst);
        self.handle.close();
    }
}
