//! One run of `ssh`, with a shell on the other machine that runs [`RemoteCommand`]s one at a time.
//!
//! The shell prints a random *marker* and a status when it is ready, and again after each command. We send nothing
//! until we have seen the marker. So a connection that fails before the first marker has done nothing, and can be tried
//! again. Only the last marker means success, whatever `ssh` itself exits with.
//!
//! The shell exits when a command fails, so that the rest of that command's input is never taken for commands.

use std::io::{self, PipeWriter};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::last_output::LastOutput;
use super::remote_command::RemoteCommand;
use super::ssh::Ssh;
use crate::error::{Error, Result};
use crate::process::{self, Ending};
use crate::provisioner::Lines;
use crate::random::random;
use crate::run::Context;
use crate::sync::{self, Signal};

/// The remote shell. It sets `$nl` to a newline and `$m` to the marker, and then runs each line that it reads.
///
/// The quoted part has no single quote, backslash or `!`, so that any login shell hands it to `sh` as it is. The marker
/// is its argument written twice, so that a script which lists processes does not print the marker.
const SHELL: &str = concat!(
    "sh -c '",
    "exec 2>&1; ",
    // `$(...)` drops trailing newlines, so an `x` is put after the newline and then removed.
    "nl=$(echo; echo x); nl=${nl%x}; ",
    // Make the marker, and print it to say that the shell is ready.
    r#"m=$1:$1; echo "$m 0"; "#,
    // Read one command, exactly as it was sent.
    "while IFS= read -r order; do ",
    // Run it, and print the marker with its status.
    r#"eval "$order"; s=$?; echo "$m $s"; "#,
    "[ $s = 0 ] || exit; ",
    "done",
    // This `sh` becomes `$0`, so the argument that is appended becomes `$1`.
    "' sh",
);

/// The least time that a connection gets to become ready, so that it has a chance even with a timeout of zero.
const MIN_CONNECT_TIME: Duration = Duration::from_secs(1);

/// How far a session got.
#[derive(Default)]
pub(super) struct Progress {
    /// How many markers had the status 0: one for the shell's start, and one for each command that succeeded.
    success_markers: usize,
    /// The exit status of the command that failed.
    pub(super) failed_status: Option<String>,
    /// What was printed since the last marker with the status 0.
    pub(super) last_output: LastOutput,
}

impl Progress {
    pub(super) fn has_shell_started(&self) -> bool {
        self.success_markers > 0
    }

    pub(super) fn has_completed(&self, commands: &[RemoteCommand<'_>]) -> bool {
        self.success_markers > commands.len()
    }

    /// Returns the command that was running, or `None` before the shell's start and after the last command.
    pub(super) fn current<'c>(&self, commands: &'c [RemoteCommand<'c>]) -> Option<&'c RemoteCommand<'c>> {
        commands.get(self.success_markers.checked_sub(1)?)
    }
}

/// Runs `ssh` once with one of its logins, and blocks until the commands have run or the session has ended.
///
/// A stop kills `ssh`. That closes the remote shell's stdin, which is how the other machine learns of the stop.
pub(super) fn run(
    cx: &Context,
    ssh: &Ssh<'_>,
    login_index: usize,
    commands: &[RemoteCommand<'_>],
    connect_deadline: Option<Instant>,
    output: Lines,
) -> Result<(Progress, Ending)> {
    let cannot_run = |error| Error::failed(format_args!("cannot run ssh: {error}"));
    let token = format!("provhost-{:016x}", u64::from_le_bytes(random()?));
    let (stdin_reader, stdin_writer) = io::pipe().map_err(cannot_run)?;
    let (ready_sender, ready_receiver) = crossbeam_channel::unbounded();
    let hang_up = &Signal::default();
    let job = process::Job {
        command: ssh.command(login_index, &format!("{SHELL} {token}")),
        stdin: Some(stdin_reader),
        stop: cx.stop,
        cancel: hang_up,
        deadline: cx.deadline(),
        background: process::Background::Kill,
        secrets: cx.secrets.clone(),
    };
    let mut reader = OutputReader {
        cx,
        commands,
        marker: format!("{token}:{token} "),
        ready: ready_sender,
        hang_up,
        progress: Progress::default(),
        output_result: Ok(()),
    };
    thread::scope(|scope| {
        let sender = sync::thread_builder("ssh")
            .spawn_scoped(scope, move || {
                send_commands(commands, stdin_writer, &ready_receiver, connect_deadline, hang_up)
            })
            .map_err(cannot_run)?;
        let ending = job.run(|line| reader.read_line(line, output));
        let OutputReader { ready, progress, output_result, .. } = reader;
        // The sending thread waits on this channel until it closes.
        drop(ready);
        let sent = sender.join().unwrap_or(Ok(()));
        output_result?;
        sent?;
        Ok((progress, ending.map_err(cannot_run)?))
    })
}

/// Follows the markers in what `ssh` prints, and passes the rest on.
struct OutputReader<'a> {
    cx: &'a Context<'a>,
    commands: &'a [RemoteCommand<'a>],
    marker: String,
    /// Gets a message each time the shell is ready for a command.
    ready: Sender<()>,
    /// Firing this kills `ssh`.
    hang_up: &'a Signal,
    progress: Progress,
    /// The error of the caller's output callback, once that has failed.
    output_result: Result<()>,
}

impl OutputReader<'_> {
    fn read_line(&mut self, line: &str, output: Lines) {
        if self.is_finished() {
            return;
        }
        // A marker can be in the middle of a line, after output that did not end in a newline.
        let (text, status) = match line.split_once(&self.marker) {
            Some((text, status)) => (text, Some(status)),
            None => (line, None),
        };
        if status.is_none() || !text.is_empty() {
            self.progress.last_output.push(self.cx, text);
            if self.progress.has_shell_started() {
                self.output_result = output(text);
            }
        }
        match status {
            Some("0") => {
                self.progress.success_markers += 1;
                self.progress.last_output = LastOutput::default();
            }
            Some(failed) => self.progress.failed_status = Some(failed.into()),
            None => {}
        }
        if self.is_finished() {
            self.hang_up.fire();
        } else if status.is_some() {
            let _ = self.ready.send(());
        }
    }

    /// Returns whether every command has succeeded, one has failed, or the output callback has failed.
    fn is_finished(&self) -> bool {
        self.progress.has_completed(self.commands)
            || self.progress.failed_status.is_some()
            || self.output_result.is_err()
    }
}

/// Sends each command when the shell is ready for it, and keeps the shell's stdin open until the session ends.
fn send_commands(
    commands: &[RemoteCommand<'_>],
    mut stdin: PipeWriter,
    ready: &Receiver<()>,
    connect_deadline: Option<Instant>,
    hang_up: &Signal,
) -> Result<()> {
    let _hang_up_on_return = sync::FireOnDrop(hang_up);
    let mut timeout = match connect_deadline {
        Some(deadline) => deadline.saturating_duration_since(Instant::now()).max(MIN_CONNECT_TIME),
        None => Duration::MAX,
    };
    for command in commands {
        if ready.recv_timeout(timeout).is_err() {
            return Ok(());
        }
        // The timeout is only for connecting. A command may take any time.
        timeout = Duration::MAX;
        match command.send(&mut stdin) {
            Ok(()) => {}
            // `ssh` has ended, and its output says why.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            Err(error) => return Err(Error::uncertain(format_args!("{} failed: {error}", command.description))),
        }
    }
    // Keep stdin open while the last command runs, since closing it means a stop.
    let _ = ready.recv();
    Ok(())
}
