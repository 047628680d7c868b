//! What the system is asked directly: its processes, and randomness.
#![allow(unsafe_code)]

use rustix::process::Pid;

/// The process's group, if it is in this session. rustix's own calls cannot take a kernel thread's id of 0.
pub(super) fn group_in_session(pid: Pid, session: Pid) -> Option<Pid> {
    let pid = pid.as_raw_pid();
    // SAFETY: neither call takes a pointer.
    unsafe { (libc::getsid(pid) == session.as_raw_pid()).then(|| libc::getpgid(pid)) }
        .filter(|group| *group > 1)
        .and_then(Pid::from_raw)
}

/// Every process, where the system has a list.
pub(super) fn processes() -> impl Iterator<Item = Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?))
}

pub(crate) fn random<const N: usize>() -> crate::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| crate::Error::io("get random bytes", &std::io::Error::other(error.to_string())))?;
    Ok(bytes)
}
