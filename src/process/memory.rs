//! Measures how much memory a process and its descendants use.

/// Resident memory, in bytes. Each figure is the sum over the processes, since a plugin may be behind a launcher script.
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    pub(crate) current: u64,
    pub(crate) peak: u64,
}

/// Returns `None` if the process is gone, and on other systems than Linux.
#[cfg(target_os = "linux")]
pub(crate) fn memory_of(pid: u32) -> Option<Memory> {
    let process = procfs::process::Process::new(pid.try_into().ok()?).ok()?;
    let status = process.status().ok()?;
    let mut memory = Memory { current: status.vmrss? * 1024, peak: status.vmhwm? * 1024 };
    for thread in process.tasks().ok()?.flatten() {
        for child in thread.children().unwrap_or_default().into_iter().filter_map(memory_of) {
            memory.current += child.current;
            memory.peak += child.peak;
        }
    }
    Some(memory)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn memory_of(_pid: u32) -> Option<Memory> {
    None
}
