//! The running thing that a supervisor watches and ends.

use std::io;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;

use crate::process::{Backlog, Line, Process, Reader, Scope, Scratch};
use crate::sync::Signal;
use crate::value::Secrets;

pub(crate) type OnLine = Box<dyn FnMut(Line<'_>) + Send>;

/// A plugin's process: our own child, or one that a language runtime runs for us.
pub(crate) trait Child {
    fn exited(&self) -> &Signal;
    /// Fires when there will be no more output. That may never be.
    fn output_ended(&self) -> &Signal;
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

/// Our own child, and what goes when it does, in this order.
pub(super) struct Spawned {
    process: Process,
    output: Reader,
    _scratch: Option<Scratch>,
}

impl Spawned {
    pub(super) fn start(
        mut command: Command,
        scope: Scope,
        scratch: Option<Scratch>,
        secrets: &Arc<Secrets>,
        on_line: OnLine,
    ) -> io::Result<Spawned> {
        let output = Reader::start(command.stdin(Stdio::piped()), secrets, on_line)?;
        Ok(Spawned { process: Process::spawn(command, scope)?, output, _scratch: scratch })
    }
}

impl Child for Spawned {
    fn exited(&self) -> &Signal {
        self.process.exited()
    }

    fn output_ended(&self) -> &Signal {
        self.output.ended()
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
