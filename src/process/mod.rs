//! Child processes that cannot outlive the host.
//!
//! Each child leads a process group or a session, and has a [`guard`] that kills all of it if the host dies. The child
//! is reaped last, so that its pid cannot be reused while we may still signal it.
//!
//! | File | Job |
//! |---|---|
//! | [`command`], [`environment`], [`files`] | What to start, in which environment, and how to look for it |
//! | [`spawn`], [`guard`], [`helper`] | Start a child, and clean up after it even if the host is killed |
//! | [`job`] | Runs one command to its end, for the built-in provisioners |
//! | [`reader`], [`lines`] | Read a child's output as lines |
//! | `kill_by_marker` | Kills one program of a language runtime |
//! | [`sys`], [`memory`] | List the system's processes, and measure one |

mod command;
mod environment;
mod files;
mod guard;
mod helper;
mod job;
#[cfg(target_os = "linux")]
mod kill_by_marker;
mod lines;
mod memory;
mod reader;
mod spawn;
mod sys;

use std::io;
use std::process::ExitStatus;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

pub(crate) use command::Command;
pub(crate) use environment::Environment;
pub(crate) use files::{is_executable, sorted_paths_in};
use guard::Guard;
pub(crate) use helper::GuardedTempDir;
pub(crate) use job::{Ending, Job};
#[cfg(target_os = "linux")]
pub(crate) use kill_by_marker::kill_marked;
pub(crate) use lines::{Line, Splitter, Stream};
pub(crate) use memory::memory_of;
pub(crate) use reader::{Backlog, Reader, is_hung_up};
use rustix::io::retry_on_intr;
use rustix::process::{self as os, Pid, WaitId, WaitIdOptions};
use spawn::Streams;

use crate::sync::{self, Signal};

/// How long to wait for a process to die of SIGKILL. It takes far less, unless the process is stuck in the kernel or
/// we may not kill it, as under `sudo`.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);

/// Whether a child leads a process group or a session. Its descendants belong to that too, so that they can all be
/// killed together.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// A process group. Plugins expect no more than that.
    Group,
    /// A session. It also holds any process groups that the child's descendants create, as `timeout` does.
    Session,
}

/// What happens to the processes that a child leaves running when it exits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Background {
    /// They are killed.
    Kill,
    /// If the child succeeded they keep running, even after the host exits. Otherwise they are killed.
    KeepOnSuccess,
}

/// A running child. Dropping it kills the child and everything that it started, and reaps the child.
pub(crate) struct Process {
    scope: Scope,
    pid: Pid,
    /// `None` once the child has been ended.
    guard: Option<Guard>,
    exited: Arc<Signal>,
    /// The thread that waits for the child to exit. It returns whether the child succeeded. This is `None` once it has
    /// been joined, or if it could not be started.
    waiter: Option<JoinHandle<bool>>,
}

impl Process {
    /// Starts a child, with `streams` as its stdin, stdout and stderr.
    pub(crate) fn spawn(command: &Command, streams: Streams, scope: Scope) -> io::Result<Process> {
        let guard = Guard::new(scope)?;
        let pid = match guard.spawn(command, streams, scope) {
            Ok(pid) => pid,
            Err(error) => {
                guard.disarm();
                return Err(error);
            }
        };
        let exited = Arc::new(Signal::default());
        let mut process = Process { scope, pid, guard: Some(guard), exited: exited.clone(), waiter: None };
        process.waiter = Some(sync::thread_builder("waiter").spawn(move || {
            // `NOWAIT` does not reap the child, so its pid stays ours until `end`.
            let status = retry_on_intr(|| os::waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
            exited.fire();
            matches!(status, Ok(Some(status)) if status.exit_status() == Some(0))
        })?);
        Ok(process)
    }

    pub(crate) fn id(&self) -> u32 {
        self.pid.as_raw_pid().cast_unsigned()
    }

    /// Fires when the child itself has exited. Its descendants may still be running.
    pub(crate) fn exited(&self) -> &Signal {
        &self.exited
    }

    /// Sends SIGINT to the whole process group, because launchers are often scripts that do not `exec`.
    pub(crate) fn interrupt(&self) {
        let _ = os::kill_process_group(self.pid, os::Signal::INT);
    }

    /// Kills the child and its descendants, and reaps the child. Blocks for at most [`KILL_TIMEOUT`].
    ///
    /// Returns the child's exit status. There is none if the child was already ended or could not be killed, or if the
    /// embedding program reaps children itself.
    pub(crate) fn end(&mut self) -> Option<ExitStatus> {
        self.end_with(Background::Kill)
    }

    /// Like [`end`](Self::end), but `background` may spare the descendants of a child that has already succeeded.
    fn end_with(&mut self, background: Background) -> Option<ExitStatus> {
        let guard = self.guard.take()?;
        let has_succeeded = if self.exited.is_fired() { self.join_waiter() } else { false };
        if background == Background::Kill || !has_succeeded {
            self.kill_all();
        }
        guard.disarm();
        if self.may_be_running() && !self.exited.wait_for(KILL_TIMEOUT) {
            log::warn!("process {} could not be killed, and is left running", self.id());
            let pid = self.pid;
            let _ = sync::spawn("reaper", move || spawn::reap(pid));
            return None;
        }
        self.join_waiter();
        spawn::reap(self.pid)
    }

    /// Sends SIGKILL to the child, and to everything in its process group or session.
    fn kill_all(&self) {
        let _ = os::kill_process_group(self.pid, os::Signal::KILL);
        match self.scope {
            Scope::Session => guard::kill_other_groups(self.pid),
            // A child that is still running may have moved to another group.
            Scope::Group if self.may_be_running() => {
                let _ = os::kill_process(self.pid, os::Signal::KILL);
            }
            Scope::Group => {}
        }
    }

    /// Whether the child may still be running. Its waiter is joined only after it has exited.
    fn may_be_running(&self) -> bool {
        self.waiter.is_some()
    }

    /// Joins the waiter thread, if there still is one, and returns whether it saw the child succeed.
    fn join_waiter(&mut self) -> bool {
        match self.waiter.take() {
            Some(waiter) => waiter.join().unwrap_or(false),
            None => false,
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

/// Does nothing, because only Linux has a `/proc` in which to look for the marker.
#[cfg(not(target_os = "linux"))]
pub(crate) fn kill_marked(_leader: u32, _marker: &str) {}
