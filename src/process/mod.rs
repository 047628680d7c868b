//! Child processes that cannot outlive us.
//!
//! Each child leads a process group or a session, and has a [`guard`] that kills all of that if we die. The child is
//! reaped last, which keeps its id from being reused while we may signal it.

mod command;
mod environment;
mod files;
mod guard;
mod helper;
mod job;
mod kill_by_marker;
mod output;
mod spawn;
mod sys;

use std::io;
use std::process::ExitStatus;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

pub(crate) use command::Command;
pub(crate) use environment::Environment;
pub(crate) use files::{entries, is_executable};
use guard::Guard;
pub(crate) use helper::Scratch;
pub(crate) use job::{Ending, Job};
pub(crate) use kill_by_marker::kill_marked;
pub(crate) use output::{Backlog, Line, Reader, Splitter, Stream, is_hung_up};
use rustix::io::retry_on_intr;
use rustix::process::{self as os, Pid, WaitId, WaitIdOptions};
use spawn::Streams;
pub(crate) use sys::random;

use crate::sync::{self, Signal};

/// SIGKILL takes far less, unless the process is not ours to kill, as under `sudo`, or is stuck in the kernel.
const DIES_WITHIN: Duration = Duration::from_secs(2);

/// What holds a child and its descendants together.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// A process group. Plugins expect no more than that.
    Group,
    /// A session. It also holds the groups that commands and programs make, as `timeout` does.
    Session,
}

/// A running child. Dropping it kills and reaps it, and kills all that it started.
pub(crate) struct Process {
    scope: Scope,
    pid: Pid,
    /// Until it is ended.
    guard: Option<Guard>,
    exited: Arc<Signal>,
    /// Ends with whether the child succeeded.
    waiter: Option<JoinHandle<bool>>,
}

impl Process {
    /// `streams` become its standard input, output and error.
    pub(crate) fn spawn(command: &Command, streams: Streams, scope: Scope) -> io::Result<Process> {
        let guard = Guard::new(scope)?;
        let (pid, exited) = match guard.spawn(command, streams, scope) {
            Ok(pid) => (pid, Arc::new(Signal::default())),
            Err(error) => {
                guard.dismiss();
                return Err(error);
            }
        };
        let mut process = Process { scope, pid, guard: Some(guard), exited: exited.clone(), waiter: None };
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

    /// Sends SIGINT to the whole group, because launchers are often scripts that do not `exec`.
    pub(crate) fn interrupt(&self) {
        let _ = os::kill_process_group(self.pid, os::Signal::INT);
    }

    /// Kills and reaps everything. Gives the child's exit status, unless the embedding program reaps
    /// children itself.
    pub(crate) fn end(&mut self) -> Option<ExitStatus> {
        self.finish(false)
    }

    /// With `release`, what a child that has succeeded left running lives on.
    fn finish(&mut self, release: bool) -> Option<ExitStatus> {
        let guard = self.guard.take()?;
        let succeeded = self.waiter.take_if(|_| self.exited.is_fired()).map(|waiter| waiter.join().unwrap_or(false));
        if !(release && succeeded == Some(true)) {
            let _ = os::kill_process_group(self.pid, os::Signal::KILL);
            match self.scope {
                Scope::Session => guard::sweep(self.pid),
                // It may have joined another group.
                Scope::Group => drop(succeeded.is_none().then(|| os::kill_process(self.pid, os::Signal::KILL))),
            }
        }
        guard.dismiss();
        if self.waiter.is_some() && !self.exited.wait_for(DIES_WITHIN) {
            log::warn!("process {} could not be killed, and is left running", self.id());
            let pid = self.pid;
            let _ = sync::spawn("reaper", move || spawn::reap(pid));
            return None;
        }
        self.waiter.take().map(JoinHandle::join);
        spawn::reap(self.pid)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}
