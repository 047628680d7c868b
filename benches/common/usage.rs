//! Runs a command, and measures its time and memory.

use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use super::median;

/// What one command took.
#[derive(Clone, Copy)]
pub struct Usage {
    pub seconds: f64,
    /// The most resident memory of the command's own process, without its plugins.
    pub peak_bytes: f64,
    pub was_cut_off: bool,
}

impl Usage {
    /// Returns the medians of several runs.
    pub fn typical(samples: &[Usage]) -> Usage {
        Usage {
            seconds: median(samples.iter().map(|usage| usage.seconds)),
            peak_bytes: median(samples.iter().map(|usage| usage.peak_bytes)),
            was_cut_off: samples.iter().any(|usage| usage.was_cut_off),
        }
    }
}

/// Runs a command that has to succeed, and discards what it prints.
pub fn run(command: &mut Command) -> Usage {
    run_for(command, Duration::MAX)
}

/// Like [`run`], but kills the command if it takes longer than `limit`.
pub fn run_for(command: &mut Command, limit: Duration) -> Usage {
    const SAMPLE_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 2_000_000 };
    let mut errors = tempfile::tempfile().unwrap();
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors.try_clone().unwrap()).process_group(0);
    let began = Instant::now();
    let mut child = command.spawn().unwrap();
    let pid = Pid::from_child(&child);
    let exit = pidfd_open(pid, PidfdFlags::empty()).unwrap();
    let mut usage = Usage { seconds: 0.0, peak_bytes: 0.0, was_cut_off: false };
    // The kernel keeps the peak, so a sample only has to come shortly before the process ends.
    while poll(&mut [PollFd::new(&exit, PollFlags::IN)], Some(&SAMPLE_INTERVAL)).unwrap() == 0 {
        usage.peak_bytes = usage.peak_bytes.max(peak_bytes_of(child.id()));
        if began.elapsed() > limit {
            kill_process_group(pid, Signal::KILL).unwrap();
            usage.was_cut_off = true;
        }
    }
    usage.seconds = began.elapsed().as_secs_f64();
    if !child.wait().unwrap().success() && !usage.was_cut_off {
        let mut text = String::new();
        errors.rewind().and_then(|()| errors.read_to_string(&mut text)).unwrap();
        panic!("{command:?} failed: {text}");
    }
    usage
}

/// The most resident memory that a process has had so far, or 0 once it has exited.
pub fn peak_bytes_of(pid: u32) -> f64 {
    let status = procfs::process::Process::new(pid.cast_signed()).and_then(|process| process.status());
    status.ok().and_then(|status| status.vmhwm).unwrap_or(0) as f64 * 1024.0
}
