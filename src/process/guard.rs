//! Kills a child and everything that it started when the host dies, even of SIGKILL.
//!
//! A guard is triggered when a pipe closes that only the host holds open. The child itself registers its pid with its
//! guard, before `exec`. If the host did that, it could be killed between starting the child and registering it.
#![allow(unsafe_code)]

use std::collections::HashSet;
use std::os::fd::{AsRawFd, OwnedFd};
use std::{fs, io};

use rustix::process::{self as os, Pid, Signal};

use super::helper::Helper;
use super::spawn::{Streams, above_stdio, check_errno, spawn};
use super::{Command, Scope, sys};

/// The script of a [`Guard::Shell`]. It reads the child's pid, waits for its stdin to close, kills the child's group,
/// and then does what [`kill_other_groups`] does.
///
/// The `set` splits the part of `/proc/PID/stat` after the process's name, so `$3` is its group and `$4` its session.
const KILL_SESSION_SCRIPT: &str = r#"
read leader || exit
read _
kill -KILL "-$leader"
for pass in 1 2 3; do
    for file in /proc/[0-9]*/stat; do
        read -r line <"$file" && set -- ${line##*) } && [ "$4" = "$leader" ] && kill -KILL "-$3"
    done
done"#;

/// Linux's `fcntl` command that chooses the signal which `O_ASYNC` sends.
const F_SETSIG: libc::c_int = 10;

/// Kills a child's process group or session when the host dies.
///
/// Dropping a guard triggers it. Call [`disarm`](Guard::disarm) to avoid that.
pub(super) enum Guard {
    /// Both ends of a pipe. When either closes, Linux sends SIGKILL to the process group that owns the other. This
    /// needs no extra process, which someone could kill along with the host.
    Pipe([OwnedFd; 2]),
    /// A shell that waits to do the killing. It guards a session, which the kernel cannot signal as a whole, and any
    /// group that a pipe could fail to kill.
    Shell(Helper),
}

impl Guard {
    pub(super) fn new(scope: Scope) -> io::Result<Guard> {
        if scope == Scope::Session || !pipe_can_kill_any_child() {
            return Helper::start(KILL_SESSION_SCRIPT, None).map(Guard::Shell);
        }
        let (reader, writer) = io::pipe()?;
        let ends = [above_stdio(reader.into())?, above_stdio(writer.into())?];
        for end in &ends {
            // SAFETY: neither command takes a pointer.
            unsafe {
                check_errno(libc::fcntl(end.as_raw_fd(), F_SETSIG, libc::SIGKILL))?;
                check_errno(libc::fcntl(end.as_raw_fd(), libc::F_SETFL, libc::O_ASYNC))?;
            }
        }
        Ok(Guard::Pipe(ends))
    }

    /// Starts the guarded child, as the leader of a new group or session.
    pub(super) fn spawn(&self, command: &Command, streams: Streams, scope: Scope) -> io::Result<Pid> {
        let in_child = || {
            match scope {
                Scope::Group => os::setpgid(None, None)?,
                Scope::Session => {
                    os::setsid()?;
                }
            }
            self.register(os::getpid().as_raw_pid())
        };
        // SAFETY: the closure makes only system calls.
        unsafe { spawn(command, streams, &[], &in_child) }
    }

    /// Tells the guard which group or session to kill. This runs in the child before `exec`, so it must not allocate.
    fn register(&self, leader: libc::pid_t) -> io::Result<()> {
        match self {
            Guard::Pipe(ends) => {
                for end in ends {
                    // SAFETY: the command takes no pointer. A negative owner means a process group.
                    check_errno(unsafe { libc::fcntl(end.as_raw_fd(), libc::F_SETOWN, -leader) })?;
                }
                Ok(())
            }
            Guard::Shell(shell) => {
                // The pid in decimal and a newline, filled in from the right.
                let mut line = [b'\n'; 12];
                let mut start = line.len() - 1;
                let mut rest = leader;
                while rest > 0 {
                    start -= 1;
                    line[start] = b'0' + (rest % 10) as u8;
                    rest /= 10;
                }
                shell.write(&line[start..])
            }
        }
    }

    /// Ends the guard without running its script. Call it once the child is dead, or when its session is to keep
    /// running. This does not wait for a shell. Dropping the guard reaps it.
    pub(super) fn disarm(&self) {
        if let Guard::Shell(shell) = self {
            shell.kill();
        }
    }
}

/// Whether a [`Guard::Pipe`] can kill every process that the host itself can.
///
/// A pipe guard needs Linux. It also falls short for the root of a user namespace, as in a rootless container. That
/// root may `kill` a plugin that has switched to another user, but the kernel refuses the signal from its pipe.
fn pipe_can_kill_any_child() -> bool {
    // Outside any user namespace, the map has one range, which covers all 2^32 - 1 users.
    let has_all_users =
        || fs::read_to_string("/proc/self/uid_map").is_ok_and(|map| map.trim_end().ends_with(" 4294967295"));
    cfg!(target_os = "linux") && (!os::geteuid().is_root() || has_all_users())
}

/// Kills every process group in a session, apart from that of its leader. This finds nothing without Linux's `/proc`.
///
/// A group may create another before it is killed, so this repeats until it finds no new group to kill.
pub(super) fn kill_other_groups(session: Pid) {
    let mut seen = HashSet::from([session]);
    loop {
        let mut killed_any = false;
        for group in sys::processes().filter_map(|pid| sys::group_in_session(pid, session)) {
            if seen.insert(group) && os::kill_process_group(group, Signal::KILL).is_ok() {
                killed_any = true;
            }
        }
        if !killed_any {
            return;
        }
    }
}
