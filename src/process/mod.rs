//! Child processes that cannot outlive us.
//!
//! Each child runs in a process group led by a guard: a shell that reads a pipe which only this process
//! holds, and kills the group when the pipe closes. So the group ends even if we get SIGKILL. The guard is
//! reaped last, which keeps the group's id from being reused while we may still signal it.

mod environment;
mod guard;
mod job;
mod output;
mod sys;

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::thread::JoinHandle;

pub(crate) use environment::Environment;
pub(crate) use guard::Scratch;
pub(crate) use job::{Ending, Job};
pub(crate) use output::{Line, Reader, Splitter, Stream, is_hung_up};
use rustix::io::Errno;
use rustix::process::{self as os, Pid, WaitId, WaitIdOptions};
pub(crate) use sys::random;

use crate::sync::{self, Signal};

/// A running child and its guard. Dropping it kills and reaps them, and all that the child started.
pub(crate) struct Process {
    guard: Child,
    child: Child,
    exited: Arc<Signal>,
    waiter: Option<JoinHandle<()>>,
    reaped: bool,
}

impl Process {
    /// Takes the command, so that our copies of the pipes that it was given are closed.
    pub(crate) fn spawn(mut command: Command) -> io::Result<Process> {
        let mut guard = guard::for_group()?;
        sys::start_clean(command.process_group(guard.id().cast_signed()));
        let child = command.spawn().inspect_err(|_| drop(guard.wait()))?;
        guard::introduce(&mut guard, &child);
        let mut process = Process { guard, child, exited: Arc::default(), waiter: None, reaped: false };

        let (pid, exited) = (Pid::from_child(&process.child), process.exited.clone());
        process.waiter = Some(sync::builder("waiter").spawn(move || {
            // Without reaping, so that the id stays ours until `end`.
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            while matches!(os::waitid(WaitId::Pid(pid), options), Err(Errno::INTR)) {}
            exited.fire();
        })?);
        Ok(process)
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// Fires when the child itself has exited. Its own children may live on.
    pub(crate) fn exited(&self) -> &Signal {
        &self.exited
    }

    /// Sends SIGINT to the whole group, because launchers are often scripts that do not `exec`.
    pub(crate) fn interrupt(&self) {
        let _ = os::kill_process_group(Pid::from_child(&self.guard), os::Signal::INT);
    }

    /// Kills and reaps everything. Gives the child's exit status, unless the embedding program reaps
    /// children itself.
    pub(crate) fn end(&mut self) -> Option<ExitStatus> {
        self.end_unless(|_| false)
    }

    /// Like `end`, but if the child has exited and `release` likes its status, what it left running lives on.
    fn end_unless(&mut self, release: impl FnOnce(ExitStatus) -> bool) -> Option<ExitStatus> {
        if !std::mem::replace(&mut self.reaped, true) {
            let exited = self.exited.is_fired();
            if !exited {
                guard::kill_tree(Pid::from_child(&self.child));
            }
            if exited && self.child.wait().is_ok_and(release) {
                let _ = self.guard.kill();
            } else {
                let _ = os::kill_process_group(Pid::from_child(&self.guard), os::Signal::KILL);
            }
            self.waiter.take().map(JoinHandle::join);
            let _ = self.guard.wait();
        }
        self.child.wait().ok()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}
