//! An output stream that cannot keep the command from ending.
//!
//! A background thread does the writing, and may block for ever if nobody reads. Other threads only wait for room in
//! a small buffer, and once the command is stopping, they wait only briefly.

use std::io::{self, Write};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use indicatif::ProgressBar;
use parking_lot::{Condvar, Mutex, MutexGuard};

/// `write` blocks while this many bytes are queued.
const BUFFER_SIZE: usize = 64 << 10;
/// How long the stream may make no progress after `limit_waiting`, before it counts as failed.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);

/// A queue of bytes for stdout or stderr, shared with the thread that writes them.
#[derive(Default)]
pub struct BackgroundWriter {
    queue: Mutex<Queue>,
    /// Notified when the queue changes in a way that another thread may be waiting for.
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    bytes: Vec<u8>,
    /// Whether the background thread is writing bytes that it took from here.
    is_writing: bool,
    /// Whether `limit_waiting` has been called.
    is_waiting_limited: bool,
    /// The first failure. Nothing is written after it.
    failure: Option<io::ErrorKind>,
}

impl BackgroundWriter {
    /// Starts the background thread. Pass a `spinner` that shares the screen, so that it is hidden during writes.
    pub fn start(stream: impl Write + Send + 'static, spinner: Option<ProgressBar>) -> Arc<BackgroundWriter> {
        let writer = Arc::new(BackgroundWriter::default());
        let shared = writer.clone();
        // The thread is never joined, since it may be blocked. `flush` waits for its work instead.
        let spawned = thread::Builder::new().name("output".into()).spawn(move || shared.write_queued(stream, spinner));
        if let Err(error) = spawned {
            writer.queue.lock().failure = Some(error.kind());
        }
        writer
    }

    /// Queues bytes. Blocks while the buffer is full.
    pub fn write(&self, bytes: &[u8]) -> Result<(), io::ErrorKind> {
        let mut queue = self.wait_until(|queue| queue.bytes.len() < BUFFER_SIZE)?;
        if queue.bytes.is_empty() {
            // The background thread waits only while the queue is empty.
            self.changed.notify_all();
        }
        queue.bytes.extend_from_slice(bytes);
        Ok(())
    }

    /// Blocks until all queued bytes have been written.
    pub fn flush(&self) -> Result<(), io::ErrorKind> {
        self.wait_until(|queue| queue.bytes.is_empty() && !queue.is_writing).map(drop)
    }

    /// Makes current and future waits give up after [`STALL_TIMEOUT`].
    pub fn limit_waiting(&self) {
        self.queue.lock().is_waiting_limited = true;
        self.changed.notify_all();
    }

    /// The background thread's loop, which ends at the first failure.
    fn write_queued(&self, mut stream: impl Write, spinner: Option<ProgressBar>) {
        let mut queue = self.queue.lock();
        let mut batch = Vec::new();
        while queue.failure.is_none() {
            self.changed.wait_while(&mut queue, |queue| queue.bytes.is_empty());
            batch.clear();
            std::mem::swap(&mut batch, &mut queue.bytes);
            queue.is_writing = true;
            self.changed.notify_all();

            let mut write_batch = || {
                stream.write_all(&batch)?;
                stream.flush()
            };
            let written = MutexGuard::unlocked(&mut queue, || match &spinner {
                Some(spinner) => spinner.suspend(write_batch),
                None => write_batch(),
            });

            queue.is_writing = false;
            if let Err(error) = written {
                queue.failure.get_or_insert(error.kind());
            }
            self.changed.notify_all();
        }
    }

    /// Blocks until `is_ready` holds, and returns the locked queue. Fails if the stream has failed or stalled.
    fn wait_until(&self, is_ready: fn(&Queue) -> bool) -> Result<MutexGuard<'_, Queue>, io::ErrorKind> {
        let mut queue = self.queue.lock();
        while queue.failure.is_none() && !is_ready(&queue) {
            if !queue.is_waiting_limited {
                self.changed.wait(&mut queue);
            } else if self.changed.wait_for(&mut queue, STALL_TIMEOUT).timed_out() {
                queue.failure = Some(io::ErrorKind::TimedOut);
            }
        }
        match queue.failure {
            Some(kind) => Err(kind),
            None => Ok(queue),
        }
    }
}
