//! Reads a child's output as it is written.
//!
//! Nothing here waits for a pipe to end, because a descendant that escaped its process group may hold it open for ever.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_channel::Sender;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

use super::lines::{Line, Splitter, Stream};
use crate::secrets::SecretScope;
use crate::sync::{self, Signal};

/// A thread that reads a child's stdout and stderr. Dropping it delivers what has been written so far, and joins the
/// thread.
pub(crate) struct Reader {
    control: Arc<ReadControl>,
    ended: Arc<Signal>,
    thread: Option<JoinHandle<()>>,
}

impl Reader {
    /// Starts the thread, which passes each line from the two pipes to `on_line`.
    pub(crate) fn start(
        stdout: PipeReader,
        stderr: PipeReader,
        secrets: &SecretScope,
        mut on_line: impl FnMut(Line<'_>) + Send + 'static,
    ) -> io::Result<Reader> {
        let splitter = |stream| Splitter::new(stream, secrets.clone());
        let pipes = vec![(stdout, splitter(Stream::Stdout)), (stderr, splitter(Stream::Stderr))];
        let control = Arc::new(ReadControl::new()?);
        let ended = Arc::new(Signal::default());
        let thread = sync::thread_builder("output").spawn({
            let control = control.clone();
            let ended = ended.clone();
            move || {
                read_lines(pipes, &control, &mut on_line);
                ended.fire();
            }
        })?;
        Ok(Reader { control, ended, thread: Some(thread) })
    }

    pub(crate) fn backlog(&self) -> Backlog {
        Backlog { control: self.control.clone(), ended: self.ended.clone() }
    }

    /// Fires when no process holds the output open any more. That may never happen.
    pub(crate) fn ended(&self) -> &Signal {
        &self.ended
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.control.quit();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// A handle for waiting on the output that a child has written and its [`Reader`] has yet to deliver.
pub(crate) struct Backlog {
    control: Arc<ReadControl>,
    ended: Arc<Signal>,
}

impl Backlog {
    /// Blocks until everything that was written before now has been delivered, even an unfinished line, or until
    /// `abort` fires.
    pub(crate) fn wait(&self, abort: &Signal) {
        let (waiter, delivered) = crossbeam_channel::bounded::<()>(0);
        if !self.ended.is_fired() {
            self.control.catch_up(waiter);
        }
        crossbeam_channel::select! {
            recv(delivered) -> _ => {}
            recv(self.ended.channel()) -> _ => {}
            recv(abort.channel()) -> _ => {}
        }
    }
}

/// The byte that [`ReadControl::catch_up`] sends.
const CATCH_UP: u8 = b'c';
/// The byte that [`ReadControl::quit`] sends.
const QUIT: u8 = b'q';

/// Sends requests to [`read_lines`] from another thread, through a pipe that it polls.
pub(super) struct ReadControl {
    /// The end that [`read_lines`] polls. It lives as long as `sender`, so a write cannot raise SIGPIPE.
    receiver: PipeReader,
    sender: PipeWriter,
    /// A sender for each thread that is in [`Backlog::wait`]. Dropping the sender wakes that thread.
    waiters: Mutex<Vec<Sender<()>>>,
}

impl ReadControl {
    pub(super) fn new() -> io::Result<ReadControl> {
        let (receiver, sender) = io::pipe()?;
        Ok(ReadControl { receiver, sender, waiters: Mutex::default() })
    }

    /// Asks for what is already in the pipes to be delivered, and for the reading to end.
    pub(super) fn quit(&self) {
        // Closing the pipe would not do, since a child between `fork` and `exec` may hold a copy of it.
        let _ = (&self.sender).write_all(&[QUIT]);
    }

    /// Asks for what is already in the pipes to be delivered, and then for `waiter` to be dropped.
    fn catch_up(&self, waiter: Sender<()>) {
        self.waiters.lock().push(waiter);
        let _ = (&self.sender).write_all(&[CATCH_UP]);
    }

    /// Reads one request. A failed read counts as [`QUIT`].
    fn next_request(&self) -> u8 {
        let mut request = [0];
        match (&self.receiver).read_exact(&mut request) {
            Ok(()) => request[0],
            Err(_) => QUIT,
        }
    }
}

/// Whether every process has closed the other end of a pipe.
pub(crate) fn is_hung_up(pipe: impl AsFd) -> bool {
    let mut polled = [PollFd::new(&pipe, PollFlags::empty())];
    rustix::event::poll(&mut polled, Some(&Timespec::default())).is_ok()
        && polled[0].revents().intersects(PollFlags::HUP | PollFlags::ERR)
}

/// Passes each line from the pipes to `on_line`. Blocks until every pipe has ended, or until `control` says to quit.
pub(super) fn read_lines(
    mut pipes: Vec<(PipeReader, Splitter)>,
    control: &ReadControl,
    on_line: &mut dyn FnMut(Line<'_>),
) {
    let mut buffer = vec![0; 64 << 10];
    while !pipes.is_empty() {
        let mut polled: Vec<_> = pipes.iter().map(|(pipe, _)| PollFd::new(pipe, PollFlags::IN)).collect();
        polled.push(PollFd::new(&control.receiver, PollFlags::IN));
        let outcome = rustix::event::poll(&mut polled, None);
        let mut ready: Vec<bool> = polled.iter().map(|fd| !fd.revents().is_empty()).collect();
        // The last entry is that of the control pipe.
        let has_request = ready.pop() == Some(true);
        if has_request {
            if control.next_request() != CATCH_UP {
                break;
            }
            let waiters = std::mem::take(&mut *control.waiters.lock());
            deliver_buffered(&mut pipes, on_line);
            drop(waiters);
            continue;
        }
        if outcome.is_err_and(|error| error != Errno::INTR) {
            break;
        }
        let mut still_open = Vec::new();
        for ((mut pipe, mut splitter), is_ready) in pipes.into_iter().zip(ready) {
            if is_ready {
                match pipe.read(&mut buffer) {
                    Ok(count @ 1..) => splitter.push(&buffer[..count], on_line),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Ok(0) | Err(_) => {
                        splitter.flush(on_line);
                        continue;
                    }
                }
            }
            still_open.push((pipe, splitter));
        }
        pipes = still_open;
    }
    deliver_buffered(&mut pipes, on_line);
}

/// Delivers only the bytes that are in the pipes now, because a process that left the group may write for ever.
fn deliver_buffered(pipes: &mut [(PipeReader, Splitter)], on_line: &mut dyn FnMut(Line<'_>)) {
    for (pipe, splitter) in pipes {
        let count = rustix::io::ioctl_fionread(&pipe).unwrap_or(0);
        let mut bytes = Vec::new();
        let _ = pipe.take(count).read_to_end(&mut bytes);
        splitter.push(&bytes, on_line);
        splitter.flush(on_line);
    }
}
