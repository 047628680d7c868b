//! Kills one of the programs that a language runtime is running, and leaves the runtime and its other programs alone.
//!
//! A runtime may ignore that the call behind a program was cancelled, and it never says which process that program is.
//! So the host puts a unique marker in the program's arguments or environment, and looks for it in `/proc`. Only Linux
//! has that.
//!
//! These processes are not our children, so one can be reaped at any moment and its pid given to an unrelated process.
//! A process is therefore identified by its pid together with its start time, and is signalled through a pidfd.

use std::collections::HashSet;
use std::io::Read;
use std::thread;
use std::time::{Duration, Instant};

use procfs::process::Process as ProcEntry;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};

use super::{KILL_TIMEOUT, sys};

/// The pause between killing and looking for survivors.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Identifies a process, even after its pid has been reused.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Identity {
    pid: Pid,
    /// In clock ticks since the system booted.
    start_time: u64,
}

/// A snapshot of a living process.
struct Snapshot {
    identity: Identity,
    parent: Option<Pid>,
    has_marker: bool,
}

/// Kills the processes in the session of `leader` that carry `marker`, and their descendants. The leader is spared.
///
/// A process carries the marker if that is one of its arguments, or the value of a `NAME=VALUE` argument or environment
/// variable. Blocks until they are all dead, or for [`KILL_TIMEOUT`].
pub(crate) fn kill_marked(leader: u32, marker: &str) {
    let Some(session) = Pid::from_raw(leader.cast_signed()) else { return };
    let deadline = Instant::now() + KILL_TIMEOUT;
    let mut targets = HashSet::new();
    loop {
        let mut members = Vec::new();
        for pid in sys::processes() {
            if pid != session && sys::group_in_session(pid, session).is_some() {
                members.extend(Snapshot::take(pid, marker));
            }
        }
        targets = select_targets(&members, &targets);
        if targets.is_empty() || Instant::now() > deadline {
            return;
        }
        for target in &targets {
            kill(*target);
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// Returns the members that have the marker or were targets already, and all their descendants.
///
/// An earlier target has to be remembered, because once its marked parent is dead nothing else leads to it.
fn select_targets(members: &[Snapshot], earlier: &HashSet<Identity>) -> HashSet<Identity> {
    let mut unvisited: Vec<&Snapshot> =
        members.iter().filter(|member| member.has_marker || earlier.contains(&member.identity)).collect();
    let mut targets = HashSet::new();
    while let Some(member) = unvisited.pop() {
        if targets.insert(member.identity) {
            unvisited.extend(members.iter().filter(|child| child.parent == Some(member.identity.pid)));
        }
    }
    targets
}

/// Sends SIGKILL to the target, unless its pid now belongs to another process.
fn kill(target: Identity) {
    // The check comes after the pidfd is open. If it passes, the pidfd refers to the target, and always will.
    let pidfd = pidfd_open(target.pid, PidfdFlags::empty());
    let stat = ProcEntry::new(target.pid.as_raw_pid()).and_then(|entry| entry.stat());
    if !stat.is_ok_and(|stat| stat.starttime == target.start_time) {
        return;
    }
    match pidfd.and_then(|pidfd| pidfd_send_signal(pidfd, Signal::KILL)) {
        Ok(()) | Err(Errno::SRCH) => {}
        // Linux before 5.3 has no pidfds, and a sandbox may forbid them. The program must still not be left running.
        Err(_) => {
            let _ = kill_process(target.pid, Signal::KILL);
        }
    }
}

impl Snapshot {
    /// Reads a process's entry in `/proc`. Returns `None` if the process has exited, even if it has yet to be reaped.
    fn take(pid: Pid, marker: &str) -> Option<Snapshot> {
        // The entry holds `/proc/PID` open, so everything that is read through it describes the same process.
        let entry = ProcEntry::new(pid.as_raw_pid()).ok()?;
        let stat = entry.stat().ok()?;
        if matches!(stat.state, 'Z' | 'X') {
            return None;
        }
        Some(Snapshot {
            identity: Identity { pid, start_time: stat.starttime },
            parent: Pid::from_raw(stat.ppid),
            has_marker: lists_marker(&entry, "cmdline", marker) || lists_marker(&entry, "environ", marker),
        })
    }
}

/// Whether the marker is in a file of NUL-separated items. It is read as bytes, since an argument need not be UTF-8.
fn lists_marker(entry: &ProcEntry, file_name: &str, marker: &str) -> bool {
    let Ok(mut file) = entry.open_relative(file_name) else { return false };
    let mut items = Vec::new();
    let is_marker = |item: &[u8]| item.rsplit(|byte| *byte == b'=').next() == Some(marker.as_bytes());
    file.read_to_end(&mut items).is_ok() && items.split(|byte| *byte == 0).any(is_marker)
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, Stdio};

    use super::*;

    /// Starts a child, calls `kill` with a changed copy of its identity, and returns the signal that it died of.
    fn signal_after_kill(change: impl Fn(Identity) -> Identity) -> Option<i32> {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        kill(change(Snapshot::take(Pid::from_child(&child), "marker").unwrap().identity));
        // This closes its stdin, so a child that was spared exits by itself.
        child.wait().unwrap().signal()
    }

    #[test]
    fn a_process_that_has_taken_over_a_targets_pid_is_spared() {
        assert_eq!(signal_after_kill(|child| child), Some(libc::SIGKILL));
        assert_eq!(signal_after_kill(|child| Identity { start_time: child.start_time - 1, ..child }), None);
    }

    #[test]
    fn an_earlier_target_stays_one_only_while_it_is_the_same_process() {
        let identity = |pid, start_time| Identity { pid: Pid::from_raw(pid).unwrap(), start_time };
        let unmarked = |identity, parent| Snapshot { identity, parent: Pid::from_raw(parent), has_marker: false };
        let members = [unmarked(identity(10, 5), 1), unmarked(identity(11, 6), 10), unmarked(identity(20, 9), 1)];
        let targets = select_targets(&members, &[identity(10, 5), identity(20, 7)].into());
        assert!(targets == [identity(10, 5), identity(11, 6)].into());
    }
}
