//! A plugin's process, as its supervisor watches and ends it.

use std::io::{self, PipeWriter};
use std::process::ExitStatus;

use crate::process::{Backlog, Command, GuardedTempDir, Line, Process, Reader, Scope};
use crate::secrets::SecretScope;
use crate::sync::Signal;

/// A callback that gets each line which a process prints.
pub(crate) type OnLine = Box<dyn FnMut(Line<'_>) + Send>;

/// A plugin's process: our own child, or one that a language runtime runs for us.
pub(crate) trait Child {
    /// Fires when it has exited.
    fn exited(&self) -> &Signal;
    /// Fires when there will be no more output. It may never fire, since a detached child can keep the pipes open.
    fn output_ended(&self) -> &Signal;
    /// Blocks until what it has printed so far has been delivered, or until `abort` fires.
    fn wait_for_output(&self, abort: &Signal);
    /// Asks it to exit.
    fn interrupt(&self);
    /// Kills it, and returns once the last of its output has been delivered.
    fn end(self: Box<Self>) -> Option<ExitStatus>;

    fn pid(&self) -> Option<u32> {
        None
    }

    fn backlog(&self) -> Option<Backlog> {
        None
    }
}

/// A process that we started ourselves. The fields are dropped in this order, so the process is dead before its
/// temporary directory is removed.
pub(super) struct Spawned {
    process: Process,
    output: Reader,
    /// It is kept open, because some plugins exit when their stdin closes.
    _stdin: PipeWriter,
    _temp_dir: Option<GuardedTempDir>,
}

impl Spawned {
    pub(super) fn start(
        command: &Command,
        scope: Scope,
        temp_dir: Option<GuardedTempDir>,
        secrets: &SecretScope,
        on_line: OnLine,
    ) -> io::Result<Spawned> {
        let (stdin, stdin_writer) = io::pipe()?;
        let (stdout, stdout_writer) = io::pipe()?;
        let (stderr, stderr_writer) = io::pipe()?;
        let process = Process::spawn(command, [stdin.into(), stdout_writer.into(), stderr_writer.into()], scope)?;
        // The thread is started second, since the plugin can load meanwhile.
        let output = Reader::start(stdout, stderr, secrets, on_line)?;
        Ok(Spawned { process, output, _stdin: stdin_writer, _temp_dir: temp_dir })
    }
}

impl Child for Spawned {
    fn exited(&self) -> &Signal {
        self.process.exited()
    }

    fn output_ended(&self) -> &Signal {
        self.output.ended()
    }

    fn wait_for_output(&self, abort: &Signal) {
        self.output.backlog().wait(abort);
    }

    fn interrupt(&self) {
        self.process.interrupt();
    }

    fn end(mut self: Box<Self>) -> Option<ExitStatus> {
        self.process.end()
    }

    fn pid(&self) -> Option<u32> {
        Some(self.process.id())
    }

    fn backlog(&self) -> Option<Backlog> {
        Some(self.output.backlog())
    }
}
