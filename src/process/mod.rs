//! Child processes that cannot outlive us.
//!
//! Each child has a [`guard`]: a shell that reads a pipe which only this process holds, and kills the child
//! and all that it started when the pipe closes. So they end even if we get SIGKILL. Whichever process gives
//! their group or session its id is reaped last, which keeps that id from being reused while we may signal it.

mod environment;
mod files;
mod guard;
mod hunt;
mod job;
mod output;
mod sys;

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

pub(crate) use environment::Environment;
pub(crate) use files::{entries, is_executable};
pub(crate) use guard::Scratch;
pub(crate) use hunt::kill_marked;
pub(crate) use job::{Ending, Job};
pub(crate) use output::{Backlog, Line, Reader, Splitter, Stream, is_hung_up};
use rustix::io::retry_on_intr;
use rustix::process::{self as os, Pid, WaitId, WaitIdOptions};
pub(crate) use sys::random;

use crate::sync::{self, Signal};

/// SIGKILL takes far less, unless the process is not ours to kill, as under `sudo`, or is stuck in the kernel.
const DIES_WITHIN: Duration = Duration::from_secs(2);

/// What holds a child and its descendants together.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// A process group that the guard leads. Plugins expect no more than that.
    Group,
    /// A session that the child leads. It also holds the groups that commands and programs make, as `timeout` does.
    Session,
}

/// A running child and its guard. Dropping it kills and reaps them, and all that the child started.
pub(crate) struct Process {
    scope: Scope,
    guard: Child,
    pid: Pid,
    /// Until it is ended.
    child: Option<Child>,
    exited: Arc<Signal>,
    /// Ends with whether the child succeeded.
    waiter: Option<JoinHandle<bool>>,
}

impl Process {
    /// Takes the command, so that our copies of the pipes that it was given are closed.
    pub(crate) fn spawn(mut command: Command, scope: Scope) -> io::Result<Process> {
        let mut guard = guard::start(scope)?;
        match (scope, &guard.stdin) {
            (Scope::Session, Some(pipe)) => sys::lead_session(&mut command, pipe.as_raw_fd()),
            _ => drop(command.process_group(guard.id().cast_signed())),
        }
        sys::start_clean(&mut command);
        let child = command.spawn().inspect_err(|_| drop((guard.kill(), guard.wait())))?;
        let (pid, exited) = (Pid::from_child(&child), Arc::new(Signal::default()));
        let mut process = Process { scope, guard, pid, child: Some(child), exited: exited.clone(), waiter: None };
        process.waiter = Some(sync::builder("waiter").spawn(move || {
            // Without reaping, so that the id stays ours until `end`.
            let status = retry_on_intr(|| os::waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
            exited.fire();
            status.is_ok_and(|status| status.is_some_and(|status| status.exit_status() == Some(0)))
        })?);
        Ok(process)
    }

    pub(crate) fn id(&self) -> u32 {
        self.pid.as_raw_pid().cast_unsigned()
    }

    /// Fires when the child itself has exited. Its own children may live on.
    pub(crate) fn exited(&self) -> &Signal {
        &self.exited
    }

    fn group(&self) -> Pid {
        if self.scope == Scope::Group { Pid::from_child(&self.guard) } else { self.pid }
    }

    /// Sends SIGINT to the whole group, because launchers are often scripts that do not `exec`.
    pub(crate) fn interrupt(&self) {
        let _ = os::kill_process_group(self.group(), os::Signal::INT);
    }

    /// Kills and reaps everything. Gives the child's exit status, unless the embedding program reaps
    /// children itself.
    pub(crate) fn end(&mut self) -> Option<ExitStatus> {
        self.finish(false)
    }

    /// With `release`, what a child that has succeeded left running lives on.
    fn finish(&mut self, release: bool) -> Option<ExitStatus> {
        let mut child = self.child.take()?;
        let succeeded = self.waiter.take_if(|_| self.exited.is_fired()).map(|waiter| waiter.join().unwrap_or(false));
        if !(release && succeeded == Some(true)) {
            let _ = os::kill_process_group(self.group(), os::Signal::KILL);
            match self.scope {
                Scope::Session => guard::sweep(self.pid),
                // It may have left the group.
                Scope::Group => drop(succeeded.is_none().then(|| child.kill())),
            }
        }
        let _ = (self.guard.kill(), self.guard.wait());
        if self.waiter.is_some() && !self.exited.wait_for(DIES_WITHIN) {
            log::warn!("process {} could not be killed, and is left running", self.id());
            let _ = sync::spawn("reaper", move || child.wait());
            return None;
        }
        self.waiter.take().map(JoinHandle::join);
        child.wait().ok()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}
