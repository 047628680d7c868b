//! An output stream that cannot keep the command from ending.
//!
//! A thread of its own does the writing, and may be stuck in it for ever if nobody reads. Everyone else
//! waits for room in a small buffer, and once the command is stopping, waits only briefly.

use std::io::{ErrorKind, Write};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use indicatif::ProgressBar;
use parking_lot::{Condvar, Mutex, MutexGuard};

const BUFFER: usize = 64 << 10;
const HURRIED_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Pump {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: Vec<u8>,
    writing: bool,
    hurried: bool,
    failure: Option<ErrorKind>,
}

impl Pump {
    /// A spinner that shares the screen is taken off it for each write.
    pub fn new(mut stream: impl Write + Send + 'static, spinner: Option<ProgressBar>) -> Arc<Pump> {
        let pump = Arc::new(Pump::default());
        let shared = pump.clone();
        // Never joined, since it may be stuck. `drain` is how its work is waited for.
        let spawned = thread::Builder::new().name("output".into()).spawn(move || {
            let (mut state, mut bytes) = (shared.state.lock(), Vec::new());
            while state.failure.is_none() {
                shared.changed.wait_while(&mut state, |state| state.waiting.is_empty());
                bytes.clear();
                std::mem::swap(&mut bytes, &mut state.waiting);
                state.writing = true;
                shared.changed.notify_all();
                let mut write = || stream.write_all(&bytes).and_then(|()| stream.flush());
                let written = MutexGuard::unlocked(&mut state, || match &spinner {
                    Some(spinner) => spinner.suspend(write),
                    None => write(),
                });
                (state.writing, state.failure) = (false, state.failure.or(written.err().map(|error| error.kind())));
                shared.changed.notify_all();
            }
        });
        pump.state.lock().failure = spawned.err().map(|error| error.kind());
        pump
    }

    pub fn push(&self, bytes: &[u8]) -> Result<(), ErrorKind> {
        let mut state = self.wait_until(|state| state.waiting.len() < BUFFER)?;
        if state.waiting.is_empty() {
            self.changed.notify_all();
        }
        state.waiting.extend_from_slice(bytes);
        Ok(())
    }

    pub fn drain(&self) -> Result<(), ErrorKind> {
        self.wait_until(|state| state.waiting.is_empty() && !state.writing).map(drop)
    }

    pub fn hurry(&self) {
        self.state.lock().hurried = true;
        self.changed.notify_all();
    }

    fn wait_until(&self, ready: fn(&State) -> bool) -> Result<MutexGuard<'_, State>, ErrorKind> {
        let mut state = self.state.lock();
        while state.failure.is_none() && !ready(&state) {
            if !state.hurried {
                self.changed.wait(&mut state);
            } else if self.changed.wait_for(&mut state, HURRIED_PATIENCE).timed_out() {
                state.failure = Some(ErrorKind::TimedOut);
            }
        }
        state.failure.map_or(Ok(state), Err)
    }
}
