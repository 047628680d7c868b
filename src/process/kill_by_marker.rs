//! Ends one of the things that a child is running, and leaves the child and the rest alone.
//!
//! A language runtime may ignore that the call behind a program was cancelled, and never tells which process
//! that program is. Only Linux has the list to look in.

use std::collections::HashSet;
use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::{DIES_WITHIN, sys};

/// Kills the processes in a leader's session that have `mark` for an argument or for the value of one or of a
/// variable, and their descendants. Blocks until they are dead.
pub(crate) fn kill_marked(leader: u32, mark: &str) {
    let Some(session) = Pid::from_raw(leader.cast_signed()) else { return };
    let (mut doomed, give_up) = (HashSet::new(), Instant::now() + DIES_WITHIN);
    loop {
        let members = sys::processes().filter(|pid| *pid != session && sys::group_in_session(*pid, session).is_some());
        let living: Vec<(Pid, Pid)> = members.filter_map(|pid| Some((pid, parent_of_living(pid)?))).collect();
        doomed.retain(|pid| living.iter().any(|(each, _)| each == pid));
        doomed.extend(living.iter().map(|(pid, _)| *pid).filter(|pid| is_marked(*pid, mark)));
        while let Some((child, _)) =
            living.iter().find(|(pid, parent)| doomed.contains(parent) && !doomed.contains(pid))
        {
            doomed.insert(*child);
        }
        if doomed.is_empty() || Instant::now() > give_up {
            return;
        }
        for pid in &doomed {
            let _ = kill_process(*pid, Signal::KILL);
        }
        thread::sleep(Duration::from_millis(2));
    }
}

fn parent_of_living(pid: Pid) -> Option<Pid> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace();
    fields.next().filter(|state| !matches!(*state, "Z" | "X"))?;
    Pid::from_raw(fields.next()?.parse().ok()?)
}

fn is_marked(pid: Pid, mark: &str) -> bool {
    let is_mark = |entry: &[u8]| entry.rsplit(|byte| *byte == b'=').next() == Some(mark.as_bytes());
    let has_mark =
        |file| fs::read(format!("/proc/{pid}/{file}")).is_ok_and(|all| all.split(|byte| *byte == 0).any(is_mark));
    has_mark("cmdline") || has_mark("environ")
}
