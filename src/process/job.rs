//! Runs one command to its end, or until it is stopped.
//!
//! The caller's thread reads the output, so a slow reader slows the command instead of filling memory.
//! Another thread decides, alone and once, how the command ended, so a stop never waits for the reader.

use std::io::{self, PipeReader};
use std::process::ExitStatus;
use std::thread;
use std::time::Instant;

use crossbeam_channel::select_biased;

use super::output::{Line, Quit, Splitter, Stream, drain};
use super::{Command, Process, Scope, helper, spawn};
use crate::secrets::SecretScope;
use crate::sync::{self, Signal};

pub(crate) struct Job<'a> {
    /// Its stdout and stderr become one stream.
    pub(crate) command: Command,
    pub(crate) stdin: Option<PipeReader>,
    pub(crate) stop: &'a Signal,
    /// The caller has seen enough.
    pub(crate) enough: &'a Signal,
    pub(crate) deadline: Option<Instant>,
    /// If it succeeds, what it started in the background lives on, past us too.
    pub(crate) release: bool,
    pub(crate) secrets: SecretScope,
}

#[derive(Debug)]
pub(crate) enum Ending {
    Exited(Option<ExitStatus>),
    Stopped,
    Enough,
    TimedOut,
    /// It had to end early, and this process is still running: it is not ours to kill.
    Unkillable(u32),
}

impl Job<'_> {
    pub(crate) fn run(self, mut on_line: impl FnMut(&str)) -> io::Result<Ending> {
        let Job { command, stdin, stop, enough, deadline, release, secrets } = self;
        let ((output, writer), quit) = (io::pipe()?, Quit::new()?);
        let streams =
            [stdin.map_or_else(spawn::null, |pipe| Ok(pipe.into()))?, writer.try_clone()?.into(), writer.into()];
        let (mut process, leftover) = (Process::spawn(&command, streams, Scope::Session)?, output.try_clone()?);

        let decide = || {
            let early = select_biased! {
                recv(process.exited().channel()) -> _ => None,
                recv(stop.channel()) -> _ => Some(Ending::Stopped),
                recv(enough.channel()) -> _ => Some(Ending::Enough),
                recv(sync::timer(deadline)) -> _ => Some(Ending::TimedOut),
            };
            let status = process.finish(release && early.is_none());
            quit.send();
            if process.exited().is_fired() {
                early.unwrap_or(Ending::Exited(status))
            } else {
                Ending::Unkillable(process.id())
            }
        };
        let ending = thread::scope(|scope| {
            let decider = sync::builder("job").spawn_scoped(scope, decide)?;
            // Also if `on_line` panics, or the scope would wait for the command to end by itself.
            let _done = sync::FireOnDrop(enough);
            let pipes = vec![(output, Splitter::new(Stream::Stdout, secrets))];
            drain(pipes, &quit, &mut |line: Line<'_>| on_line(line.text));
            decider.join().map_err(|_| io::Error::other("the thread that watches the command panicked"))
        })?;
        if matches!(ending, Ending::Exited(Some(status)) if release && status.success()) {
            keep_open(leftover);
        }
        Ok(ending)
    }
}

/// A background child that still has our pipe would die of SIGPIPE at its next line. So the pipe goes to a
/// `cat` that is nobody's child, and ends when the last of them does.
fn keep_open(pipe: PipeReader) {
    if !super::output::is_hung_up(&pipe) {
        let _ = helper::shell("exec 3<&0; cat <&3 &", None, pipe.into()).map(spawn::reap);
    }
}
