//! Runs one command to its end, or until it is stopped.
//!
//! The caller's thread reads the output, so a slow caller slows the command instead of filling memory. A second thread
//! waits for the command and alone decides how it ended, so a stop never has to wait for the caller.

use std::io::{self, PipeReader};
use std::process::ExitStatus;
use std::thread;
use std::time::Instant;

use crossbeam_channel::select_biased;

use super::lines::{Line, Splitter, Stream};
use super::reader::{ReadControl, is_hung_up, read_lines};
use super::{Background, Command, Process, Scope, helper, spawn};
use crate::secrets::SecretScope;
use crate::sync::{self, Signal};

/// A command to run, and the conditions under which to kill it.
pub(crate) struct Job<'a> {
    /// The command. Its stdout and stderr are merged into one stream.
    pub(crate) command: Command,
    /// The command's standard input. `None` gives it `/dev/null`.
    pub(crate) stdin: Option<PipeReader>,
    /// Fires when the run is stopped.
    pub(crate) stop: &'a Signal,
    /// The caller fires this when it no longer needs the command.
    pub(crate) cancel: &'a Signal,
    pub(crate) deadline: Option<Instant>,
    pub(crate) background: Background,
    /// The known secrets. An overlong line of output is never split inside one of them.
    pub(crate) secrets: SecretScope,
}

/// How a [`Job`] ended.
#[derive(Debug)]
pub(crate) enum Ending {
    /// The command exited by itself. There is no status if the embedding program reaps children itself.
    Exited(Option<ExitStatus>),
    /// It was killed because [`Job::stop`] fired.
    Stopped,
    /// It was killed because [`Job::cancel`] fired.
    Cancelled,
    /// It was killed at [`Job::deadline`].
    TimedOut,
    /// It had to be killed, but did not die, as when we lack the permission. It is still running with this pid.
    Unkillable(u32),
}

impl Job<'_> {
    /// Runs the command and passes each line of its output to `on_line`. Blocks until the command has ended.
    pub(crate) fn run(mut self, mut on_line: impl FnMut(&str)) -> io::Result<Ending> {
        let (output, output_writer) = io::pipe()?;
        let control = ReadControl::new()?;
        let stdin = match self.stdin.take() {
            Some(pipe) => pipe.into(),
            None => spawn::dev_null()?,
        };
        let streams = [stdin, output_writer.try_clone()?.into(), output_writer.into()];
        let mut process = Process::spawn(&self.command, streams, Scope::Session)?;
        let background_output = output.try_clone()?;

        let ending = thread::scope(|scope| {
            let waiter = sync::thread_builder("job").spawn_scoped(scope, || {
                let ending = self.wait_and_end(&mut process);
                control.quit();
                ending
            })?;
            // If `on_line` panics, this kills the command. Otherwise the scope would wait for it to end by itself.
            let _end_command = sync::FireOnDrop(self.cancel);
            let pipes = vec![(output, Splitter::new(Stream::Stdout, self.secrets.clone()))];
            read_lines(pipes, &control, &mut |line: Line<'_>| on_line(line.text));
            waiter.join().map_err(|_| io::Error::other("the thread that watches the command panicked"))
        })?;
        let has_succeeded = matches!(ending, Ending::Exited(Some(status)) if status.success());
        if has_succeeded && self.background == Background::KeepOnSuccess {
            discard_later_output(background_output);
        }
        Ok(ending)
    }

    /// Blocks until the command exits or has to be killed, and then ends its process.
    fn wait_and_end(&self, process: &mut Process) -> Ending {
        let early_ending = select_biased! {
            recv(process.exited().channel()) -> _ => None,
            recv(self.stop.channel()) -> _ => Some(Ending::Stopped),
            recv(self.cancel.channel()) -> _ => Some(Ending::Cancelled),
            recv(sync::timer(self.deadline)) -> _ => Some(Ending::TimedOut),
        };
        let Some(ending) = early_ending else {
            return Ending::Exited(process.end_with(self.background));
        };
        process.end();
        if process.exited().is_fired() { ending } else { Ending::Unkillable(process.id()) }
    }
}

/// Keeps the output pipe open for any background processes that still write to it.
///
/// If we closed it, they would die of SIGPIPE at their next line. So it goes to a detached `cat`, which exits when the
/// last of them does.
fn discard_later_output(pipe: PipeReader) {
    if !is_hung_up(&pipe)
        && let Ok(shell) = helper::spawn_shell("exec 3<&0; cat <&3 &", None, pipe.into())
    {
        spawn::reap(shell);
    }
}
