//! What takes the operating system's own calls: the time between `fork` and `exec`, and randomness.
#![allow(unsafe_code)]

use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::Pid;

/// What a plugin or a terminal might send to the whole group, short of SIGKILL.
const GROUP_SIGNALS: [libc::c_int; 7] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM];

/// A shell of our own, in a process group of its own. It inherits its deafness to signals: a `trap` would
/// leave a gap before the shell has run it.
pub(super) fn helper(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "provhost-guard"]).env_clear().current_dir("/").process_group(0);
    command.stdout(Stdio::null()).stderr(Stdio::null());
    prepare(&mut command, libc::SIG_IGN);
    command
}

/// Gives a child default signal handling, which it would lack if we were started with `&` or `nohup`.
pub(super) fn start_clean(command: &mut Command) {
    prepare(command, libc::SIG_DFL);
}

/// Makes the child a session of its own, and has it write its id to the guard's pipe. If we wrote it, we could
/// be killed first.
pub(super) fn lead_session(command: &mut Command, guard: RawFd) {
    let in_child = move || {
        let (mut pid, mut line) = (rustix::process::setsid()?.as_raw_pid(), [b'\n'; 12]);
        let mut start = line.len() - 1;
        while pid > 0 {
            start -= 1;
            (line[start], pid) = (b'0' + (pid % 10) as u8, pid / 10);
        }
        // SAFETY: the caller keeps the guard's pipe open until the child has been started.
        rustix::io::write(unsafe { BorrowedFd::borrow_raw(guard) }, &line[start..])?;
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe calls, and does not allocate.
    unsafe { command.pre_exec(in_child) };
}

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

fn prepare(command: &mut Command, disposition: libc::sighandler_t) {
    let in_child = move || {
        for signal in GROUP_SIGNALS {
            // SAFETY: the disposition is SIG_IGN or SIG_DFL, never a function.
            unsafe { libc::signal(signal, disposition) };
        }
        // In a background group, a program that asked for a password would be suspended for ever. With no
        // terminal, it fails and says so.
        // SAFETY: the path is a C string, and the descriptor is used only between its opening and closing.
        unsafe {
            let terminal = libc::open(c"/dev/tty".as_ptr(), libc::O_RDONLY | libc::O_NONBLOCK | libc::O_CLOEXEC);
            if terminal >= 0 {
                libc::ioctl(terminal, libc::TIOCNOTTY as _);
                libc::close(terminal);
            }
        }
        // gRPC marks a new socket close-on-exec a moment after opening it, so a child could inherit one.
        // Kernels before 5.11 refuse this call, which only leaves that moment as it was.
        #[cfg(target_os = "linux")]
        // SAFETY: the call takes no pointers and closes nothing before `exec`.
        unsafe {
            libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC)
        };
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe calls, and does not allocate.
    unsafe { command.pre_exec(in_child) };
}

pub(crate) fn random<const N: usize>() -> crate::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| crate::Error::io("get random bytes", &std::io::Error::other(error.to_string())))?;
    Ok(bytes)
}
