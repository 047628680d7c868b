//! What kills a child and all that it started, even if we get SIGKILL.
//!
//! A guard goes off when a pipe closes that only this process holds. The child itself tells its guard who it is, before
//! `exec`: if we did, we could be killed first.
#![allow(unsafe_code)]

use std::collections::HashSet;
use std::os::fd::{AsRawFd, OwnedFd};
use std::{fs, io};

use rustix::process::{self as os, Pid, Signal};

use super::helper::Helper;
use super::spawn::{Streams, check, past_stdio, spawn};
use super::{Command, Scope, sys};

/// Its first line is the child's id. Then it does what [`sweep`] does.
const SHELL: &str = r#"
read leader || exit
read _
kill -KILL "-$leader"
for pass in 1 2 3; do
    for file in /proc/[0-9]*/stat; do
        read -r line <"$file" && set -- ${line##*) } && [ "$4" = "$leader" ] && kill -KILL "-$3"
    done
done"#;

/// Linux's command to choose the signal that `O_ASYNC` sends.
const F_SETSIG: libc::c_int = 10;

pub(super) enum Guard {
    /// Both ends of a pipe. When either closes, Linux signals the group that owns the other. It costs no process, and
    /// there is none that someone could kill along with us.
    Tripwire([OwnedFd; 2]),
    /// For a session, which the kernel cannot signal as a whole, and wherever a tripwire would not do.
    Shell(Helper),
}

impl Guard {
    pub(super) fn new(scope: Scope) -> io::Result<Guard> {
        if scope == Scope::Session || !tripwire_reaches_all() {
            return Helper::start(SHELL, None).map(Guard::Shell);
        }
        let (reader, writer) = io::pipe()?;
        let ends = [past_stdio(reader.into())?, past_stdio(writer.into())?];
        for end in &ends {
            // SAFETY: neither command takes a pointer.
            unsafe {
                check(libc::fcntl(end.as_raw_fd(), F_SETSIG, libc::SIGKILL))?;
                check(libc::fcntl(end.as_raw_fd(), libc::F_SETFL, libc::O_ASYNC))?;
            }
        }
        Ok(Guard::Tripwire(ends))
    }

    /// Starts the child, as the leader of its group or session.
    pub(super) fn spawn(&self, command: &Command, streams: Streams, scope: Scope) -> io::Result<Pid> {
        let in_child = || {
            match scope {
                Scope::Group => os::setpgid(None, None)?,
                Scope::Session => drop(os::setsid()?),
            }
            self.enlist(os::getpid().as_raw_pid())
        };
        // SAFETY: the closure makes only system calls.
        unsafe { spawn(command, streams, &[], &in_child) }
    }

    fn enlist(&self, mut leader: libc::pid_t) -> io::Result<()> {
        match self {
            Guard::Tripwire(ends) => ends.iter().try_for_each(|end| {
                // SAFETY: the command takes no pointer.
                check(unsafe { libc::fcntl(end.as_raw_fd(), libc::F_SETOWN, -leader) }).map(drop)
            }),
            Guard::Shell(shell) => {
                let mut line = [b'\n'; 12];
                let mut start = line.len() - 1;
                while leader > 0 {
                    start -= 1;
                    (line[start], leader) = (b'0' + (leader % 10) as u8, leader / 10);
                }
                shell.say(&line[start..])
            }
        }
    }

    /// Once the child is dead, or a session is to live on. A guard that is merely dropped goes off.
    pub(super) fn dismiss(self) {
        if let Guard::Shell(shell) = self {
            shell.kill();
        }
    }
}

/// The root of a user namespace, as in a rootless container, may kill a plugin that has become another user. Its pipe may not.
fn tripwire_reaches_all() -> bool {
    let has_all_users =
        || fs::read_to_string("/proc/self/uid_map").is_ok_and(|map| map.trim_end().ends_with(" 4294967295"));
    cfg!(target_os = "linux") && (!os::geteuid().is_root() || has_all_users())
}

/// Kills the groups in a session other than its leader's. One may make another meanwhile, so it looks until it
/// finds no new one. Only Linux has the list to look in.
pub(super) fn sweep(session: Pid) {
    let mut killed = HashSet::from([session]);
    loop {
        let groups = sys::processes().filter_map(|pid| sys::group_in_session(pid, session));
        let fresh = groups.filter(|group| killed.insert(*group));
        if fresh.map(|group| os::kill_process_group(group, Signal::KILL)).filter(Result::is_ok).count() == 0 {
            return;
        }
    }
}
