//! Asks the system directly about its processes.
#![allow(unsafe_code)]

use rustix::process::Pid;

/// Returns the group of the process `pid`, if that process is in `session`.
///
/// This calls libc, because rustix's wrappers cannot return the id 0 that a kernel thread has.
pub(super) fn group_in_session(pid: Pid, session: Pid) -> Option<Pid> {
    let pid = pid.as_raw_pid();
    // SAFETY: the call takes no pointer.
    if unsafe { libc::getsid(pid) } != session.as_raw_pid() {
        return None;
    }
    // SAFETY: the call takes no pointer.
    let group = unsafe { libc::getpgid(pid) };
    if group > 1 { Pid::from_raw(group) } else { None }
}

/// Lists the pid of every process, or none on a system without `/proc`.
///
/// This runs whenever a session ends, so it only reads names. `procfs::process::all_processes` would open each entry.
pub(super) fn processes() -> impl Iterator<Item = Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?))
}
