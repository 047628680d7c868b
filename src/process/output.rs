//! Drains a child's output into lines, in bounded memory, without ever waiting for its end.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_channel::Sender;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

use crate::secrets::SecretScope;
use crate::sync::{self, Signal};

/// A line longer than this is delivered in parts.
const LONGEST_LINE: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

/// One line without its ending. Bytes that are not UTF-8 are replaced.
pub(crate) struct Line<'a> {
    pub(crate) stream: Stream,
    pub(crate) text: &'a str,
}

/// A thread that reads a child's stdout and stderr. Dropping it delivers what has been written so far, and joins it.
pub(crate) struct Reader {
    quit: Arc<Quit>,
    ended: Arc<Signal>,
    thread: Option<JoinHandle<()>>,
}

impl Reader {
    /// Also gives the stdout and stderr whose lines go to `on_line`.
    pub(crate) fn start(
        secrets: &SecretScope,
        mut on_line: impl FnMut(Line<'_>) + Send + 'static,
    ) -> io::Result<(Reader, [PipeWriter; 2])> {
        let ((stdout, out_end), (stderr, err_end)) = (io::pipe()?, io::pipe()?);
        let lines = |stream| Splitter::new(stream, secrets.clone());
        let pipes = vec![(stdout, lines(Stream::Stdout)), (stderr, lines(Stream::Stderr))];
        let (quit, ended) = (Arc::new(Quit::new()?), Arc::new(Signal::default()));
        let thread = sync::builder("output").spawn({
            let (quit, ended) = (quit.clone(), ended.clone());
            move || {
                drain(pipes, &quit, &mut on_line);
                ended.fire();
            }
        })?;
        Ok((Reader { quit, ended, thread: Some(thread) }, [out_end, err_end]))
    }

    pub(crate) fn backlog(&self) -> Backlog {
        Backlog { quit: self.quit.clone(), ended: self.ended.clone() }
    }

    /// Fires when nobody holds the output open any more. That may never be.
    pub(crate) fn ended(&self) -> &Signal {
        &self.ended
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.quit.send();
        self.thread.take().map(JoinHandle::join);
    }
}

/// What a child has written and a [`Reader`] has yet to deliver.
pub(crate) struct Backlog {
    quit: Arc<Quit>,
    ended: Arc<Signal>,
}

impl Backlog {
    /// Blocks until all that was written before now has been delivered, an unfinished line included, or until `cut`.
    pub(crate) fn wait(&self, cut: &Signal) {
        let (waiter, delivered) = crossbeam_channel::bounded::<()>(0);
        if !self.ended.is_fired() {
            self.quit.2.lock().push(waiter);
            let _ = (&self.quit.1).write_all(&[CATCH_UP]);
        }
        crossbeam_channel::select! {
            recv(delivered) -> _ => {}
            recv(self.ended.channel()) -> _ => {}
            recv(cut.channel()) -> _ => {}
        }
    }
}

const CATCH_UP: u8 = b'c';

/// Ends a [`drain`] from another thread, or has it catch up for those that wait. It holds both ends of its pipe,
/// so that writing cannot raise SIGPIPE.
pub(super) struct Quit(PipeReader, PipeWriter, Mutex<Vec<Sender<()>>>);

impl Quit {
    pub(super) fn new() -> io::Result<Quit> {
        io::pipe().map(|(reader, writer)| Quit(reader, writer, Mutex::default()))
    }

    pub(super) fn send(&self) {
        // A byte rather than a close, since a child between `fork` and `exec` may hold a copy of the pipe.
        let _ = (&self.1).write_all(b"q");
    }
}

/// Whether nobody has the other end of a pipe any more.
pub(crate) fn is_hung_up(pipe: impl AsFd) -> bool {
    let mut polled = [PollFd::new(&pipe, PollFlags::empty())];
    rustix::event::poll(&mut polled, Some(&Timespec::default())).is_ok()
        && polled[0].revents().intersects(PollFlags::HUP | PollFlags::ERR)
}

/// Returns when every pipe has ended, or at `quit`.
pub(super) fn drain(mut pipes: Vec<(PipeReader, Splitter)>, quit: &Quit, on_line: &mut dyn FnMut(Line<'_>)) {
    let mut buffer = vec![0; 64 << 10];
    while !pipes.is_empty() {
        let mut polled: Vec<_> = pipes.iter().map(|(pipe, _)| PollFd::new(pipe, PollFlags::IN)).collect();
        polled.push(PollFd::new(&quit.0, PollFlags::IN));
        let outcome = rustix::event::poll(&mut polled, None);
        let mut ready: Vec<bool> = polled.iter().map(|fd| !fd.revents().is_empty()).collect();
        if ready.pop() == Some(true) {
            let mut order = [0];
            if (&quit.0).read_exact(&mut order).is_err() || order != [CATCH_UP] {
                break;
            }
            let _waiting = std::mem::take(&mut *quit.2.lock());
            catch_up(&mut pipes, on_line);
            continue;
        }
        if outcome.is_err_and(|error| error != Errno::INTR) {
            break;
        }
        let mut ready = ready.into_iter();
        pipes.retain_mut(|(pipe, lines)| {
            if ready.next() != Some(true) {
                return true;
            }
            match pipe.read(&mut buffer) {
                Ok(count @ 1..) => lines.push(&buffer[..count], on_line),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => {
                    lines.flush(on_line);
                    return false;
                }
            }
            true
        });
    }
    catch_up(&mut pipes, on_line);
}

/// Only what is there already: a process that left the group may go on writing for ever.
fn catch_up(pipes: &mut [(PipeReader, Splitter)], on_line: &mut dyn FnMut(Line<'_>)) {
    for (pipe, lines) in pipes {
        let (waiting, mut rest) = (rustix::io::ioctl_fionread(&pipe).unwrap_or(0), Vec::new());
        let _ = pipe.take(waiting).read_to_end(&mut rest);
        lines.push(&rest, on_line);
        lines.flush(on_line);
    }
}

/// Turns one stream's bytes into lines.
pub(crate) struct Splitter {
    stream: Stream,
    pending: Vec<u8>,
    secrets: SecretScope,
}

impl Splitter {
    pub(crate) fn new(stream: Stream, secrets: SecretScope) -> Splitter {
        Splitter { stream, pending: Vec::new(), secrets }
    }

    pub(crate) fn push(&mut self, bytes: &[u8], on_line: &mut dyn FnMut(Line<'_>)) {
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.pending.extend_from_slice(part);
            if part.ends_with(b"\n") {
                self.flush(on_line);
            } else if self.pending.len() > LONGEST_LINE {
                self.cut(on_line);
            }
        }
    }

    pub(crate) fn flush(&mut self, on_line: &mut dyn FnMut(Line<'_>)) {
        if !self.pending.is_empty() {
            let text = String::from_utf8_lossy(&self.pending);
            on_line(Line { stream: self.stream, text: text.trim_end_matches(['\n', '\r']) });
            self.pending.clear();
        }
    }

    /// Delivers most of an overlong line, cutting through neither a secret nor a character.
    fn cut(&mut self, on_line: &mut dyn FnMut(Line<'_>)) {
        let latest = self.secrets.place_to_cut(&self.pending);
        let starts_character = |at: &usize| self.pending[*at] & 0xC0 != 0x80;
        let rest = self.pending.split_off((0..=latest).rev().take(4).find(starts_character).unwrap_or(latest));
        self.flush(on_line);
        self.pending = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(secret: &str, writes: &[&[u8]]) -> Vec<String> {
        let mut splitter = Splitter::new(Stream::Stdout, SecretScope::of_served_call(Arc::default()));
        splitter.secrets.learn_text(secret);
        let mut lines = Vec::new();
        let mut on_line = |line: Line<'_>| lines.push(line.text.to_owned());
        writes.iter().for_each(|bytes| splitter.push(bytes, &mut on_line));
        splitter.flush(&mut on_line);
        lines
    }

    #[test]
    fn lines_are_whole_however_they_were_written() {
        assert_eq!(split("", &[b"a\r\n\nb", b"c\nlast"]), ["a", "", "bc", "last"]);
        assert_eq!(split("", &[b"caf\xC3", b"\xA9\n\xFF\n"]), ["café", "\u{FFFD}"]);
    }

    #[test]
    fn an_overlong_line_is_cut_between_characters() {
        let line = "€".repeat(LONGEST_LINE / 2);
        let parts = split("", &line.as_bytes().chunks(65_537).collect::<Vec<_>>());
        assert_eq!(parts.len(), 2);
        assert!(parts.concat() == line);
    }

    #[test]
    fn an_overlong_line_is_never_cut_through_a_secret() {
        let long: String = (0..2000).map(|number| number.to_string()).collect();
        for secret in ["hunter2", &long[..200], &long] {
            let secrets = SecretScope::of_served_call(Arc::default());
            secrets.learn_text(secret);
            for after in [0, 100, 500, 512, 520, 700] {
                let whole = [".".repeat(LONGEST_LINE), secret.into(), ".".repeat(after)].concat();
                let (first, second) = whole.as_bytes().split_at(whole.len() - 3);
                let parts = split(secret, &[first, second]);
                let shown: String = parts.iter().map(|part| secrets.mask(part.trim_matches('.'))).collect();
                assert_eq!((parts.len(), shown.replace("[secret]", "")), (2, String::new()));
            }
        }
    }
}
