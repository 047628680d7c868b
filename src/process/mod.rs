//! Child processes that cannot outlive us.
//!
//! Each child runs in a process group led by a guard: a shell that reads a pipe which only this process
//! holds, and kills the group when the pipe closes. So the group ends even if we get SIGKILL. The guard is
//! reaped last, which keeps the group's id from being reused while we may still signal it.

mod environment;
mod output;
mod sys;

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;

pub(crate) use environment::Environment;
pub(crate) use output::{Line, Stream};
use rustix::io::Errno;
use rustix::process::{self as os, Pid, WaitId, WaitIdOptions};
pub(crate) use sys::random;

use crate::sync::{self, Signal};
use crate::value::Secrets;

/// A running child, its guard, and the threads that watch them. Dropping it kills and reaps them all.
pub(crate) struct Process {
    guard: Child,
    child: Child,
    exited: Arc<Signal>,
    waiter: Option<JoinHandle<()>>,
    reader: Option<output::Reader>,
    reaped: bool,
}

impl Process {
    /// Starts the command. Its output goes to `on_line`, on a thread of its own. Its stdin stays as the
    /// caller set it.
    pub(crate) fn spawn(
        mut command: Command,
        secrets: Arc<Secrets>,
        on_line: impl FnMut(Line<'_>) + Send + 'static,
    ) -> io::Result<Process> {
        let mut guard = sys::guard_command().spawn()?;
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(guard.id().cast_signed());
        sys::start_clean(&mut command);
        let child = command.spawn().inspect_err(|_| drop(guard.wait()))?;
        let mut process = Process { guard, child, exited: Arc::default(), waiter: None, reader: None, reaped: false };

        let (pid, exited) = (Pid::from_child(&process.child), process.exited.clone());
        process.waiter = Some(sync::builder("waiter").spawn(move || {
            // Without reaping, so that the id stays ours until `end`.
            while matches!(
                os::waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT),
                Err(Errno::INTR)
            ) {}
            exited.fire();
        })?);
        if let (Some(stdout), Some(stderr)) = (process.child.stdout.take(), process.child.stderr.take()) {
            process.reader = Some(output::Reader::start([stdout.into(), stderr.into()], secrets, on_line)?);
        }
        Ok(process)
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// Fires when the child itself has exited. Its own children may live on.
    pub(crate) fn exited(&self) -> &Signal {
        &self.exited
    }

    /// Fires when nobody holds the child's output open any more. That may never be.
    pub(crate) fn silent(&self) -> &Signal {
        self.reader.as_ref().map_or(&self.exited, output::Reader::ended)
    }

    /// Sends SIGINT to the whole group, because launchers are often scripts that do not `exec`.
    pub(crate) fn interrupt(&self) {
        let _ = os::kill_process_group(Pid::from_child(&self.guard), os::Signal::INT);
    }

    /// Kills the group, reaps it and delivers the last of its output. Gives the child's exit status,
    /// unless the embedding program reaps children itself.
    pub(crate) fn end(&mut self) -> Option<ExitStatus> {
        if !std::mem::replace(&mut self.reaped, true) {
            let _ = os::kill_process_group(Pid::from_child(&self.guard), os::Signal::KILL);
            if !self.exited.is_fired() {
                // It may have left the group.
                let _ = self.child.kill();
            }
            self.waiter.take().map(JoinHandle::join);
            let _ = self.guard.wait();
        }
        let status = self.child.wait().ok();
        self.reader = None;
        status
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}
