//! Starts a program, and runs code of ours in its process first.
//!
//! The standard library can do that only with `fork`, which takes longer the more memory the embedding program has,
//! and slows its other threads afterwards. On Linux the child here borrows our memory until `exec`, while the thread
//! that made it waits. So the code that it runs makes nothing but system calls: it takes no lock, allocates nothing,
//! and does not panic.
#![allow(unsafe_code)]

use std::convert::Infallible;
use std::ffi::{CString, OsStr, c_char, c_int};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::ptr;

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, waitpid};

use super::Command;

/// A child's standard input, output and error.
pub(super) type Streams = [OwnedFd; 3];

/// Past the highest signal of any system. Those that one lacks are refused harmlessly.
const SIGNALS: c_int = 65;

pub(super) fn null() -> io::Result<OwnedFd> {
    Ok(File::options().read(true).write(true).open("/dev/null")?.into())
}

/// In a program that has closed a standard stream, a new descriptor takes its number. A copy never does.
pub(super) fn past_stdio(descriptor: OwnedFd) -> io::Result<OwnedFd> {
    if descriptor.as_raw_fd() > 2 { Ok(descriptor) } else { descriptor.try_clone() }
}

/// Returns once the program is running. It has no terminal, and on Linux no descriptor but its streams. It ignores the signals
/// in `ignored`, and has the default for every other, which it would lack if we were started with `&` or `nohup`.
///
/// # Safety
///
/// `in_child` has to keep to what the module's text says.
pub(super) unsafe fn spawn(
    command: &Command,
    streams: Streams,
    ignored: &[c_int],
    in_child: &dyn Fn() -> io::Result<()>,
) -> io::Result<Pid> {
    let (executable, folder) = (c_text(command.executable()?)?, c_text(&command.folder)?);
    let args = [command.program.as_os_str()].into_iter().chain(command.args.iter().map(AsRef::as_ref));
    let args = args.map(c_text).collect::<io::Result<Vec<_>>>()?;
    let env = command.env.iter().map(|(name, value)| c_text([name.as_os_str(), value].join("=".as_ref())));
    let env = env.collect::<io::Result<Vec<_>>>()?;
    let (args, env) = (pointers(&args), pointers(&env));
    let streams = streams.into_iter().map(past_stdio).collect::<io::Result<Vec<_>>>()?;

    let exec = || -> io::Result<Infallible> {
        in_child()?;
        // SAFETY: every pointer is to a C string, or to a list of them that ends in null, which outlives the call.
        unsafe {
            for (stream, number) in streams.iter().zip(0..) {
                check(libc::dup2(stream.as_raw_fd(), number))?;
            }
            check(libc::chdir(folder.as_ptr()))?;
            isolate(ignored);
            libc::execve(executable.as_ptr(), args.as_ptr(), env.as_ptr());
        }
        Err(io::Error::last_os_error())
    };
    // A successful `exec` closes this with nothing written.
    let (mut report, reporter) = io::pipe()?;
    let reporter = past_stdio(reporter.into())?;
    let child = || {
        let Err(error) = exec();
        let _ = rustix::io::write(&reporter, &error.raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
    };
    // SAFETY: the child makes only system calls. With every signal blocked, none of the embedding program's handlers
    // runs in it before `isolate` has removed them.
    let pid = unsafe {
        let earlier = set_blocked(signal_set(libc::sigfillset));
        let pid = branch(&child);
        set_blocked(earlier);
        Pid::from_raw_unchecked(pid?)
    };
    drop(reporter);
    let mut code = [0; 4];
    if report.read_exact(&mut code).is_err() {
        return Ok(pid);
    }
    reap(pid);
    Err(io::Error::from_raw_os_error(i32::from_ne_bytes(code)))
}

/// Blocks until the child has ended. There is no status if the embedding program reaps children itself.
pub(super) fn reap(pid: Pid) -> Option<ExitStatus> {
    let (_, status) = retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty())).ok()??;
    Some(ExitStatus::from_raw(status.as_raw()))
}

/// Runs `child` in a new process, which exits if that returns.
#[cfg(target_os = "linux")]
unsafe fn branch(mut child: &dyn Fn()) -> io::Result<libc::pid_t> {
    extern "C" fn enter(child: *mut libc::c_void) -> c_int {
        // SAFETY: this is the argument below, whose thread is suspended.
        unsafe { (*child.cast::<&dyn Fn()>())() };
        127
    }
    let mut stack = Box::<[u128]>::new_uninit_slice(4096);
    let (top, flags) = (stack.as_mut_ptr_range().end, libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD);
    // SAFETY: the call returns only when the child has no more use for the stack.
    check(unsafe { libc::clone(enter, top.cast(), flags, (&raw mut child).cast()) })
}

#[cfg(not(target_os = "linux"))]
unsafe fn branch(child: &dyn Fn()) -> io::Result<libc::pid_t> {
    // SAFETY: the child never returns into our code.
    match unsafe { libc::fork() } {
        0 => {
            child();
            unsafe { libc::_exit(127) }
        }
        pid => check(pid),
    }
}

/// Takes from a child what it has inherited and should not keep.
unsafe fn isolate(ignored: &[c_int]) {
    // SAFETY: the path is a C string, and no disposition is a function.
    unsafe {
        // In a background group, a program that asked for a password would be suspended for ever. With no terminal,
        // it fails and says so.
        let terminal = libc::open(c"/dev/tty".as_ptr(), libc::O_RDONLY | libc::O_NONBLOCK | libc::O_CLOEXEC);
        if terminal >= 0 {
            libc::ioctl(terminal, libc::TIOCNOTTY as _);
        }
        // gRPC marks a new socket close-on-exec a moment after opening it. Kernels before 5.11 refuse this call, which
        // only leaves that moment as it was.
        #[cfg(target_os = "linux")]
        libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC);
        for signal in 1..SIGNALS {
            // This discards one that was meant for our group. After Ctrl-Z, `fg` would never wake the child.
            libc::signal(signal, libc::SIG_IGN);
            if !ignored.contains(&signal) {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
        set_blocked(signal_set(libc::sigemptyset));
    }
}

fn signal_set(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> c_int) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: a set is plain bits.
    unsafe {
        fill(set.as_mut_ptr());
        set.assume_init()
    }
}

/// Gives the signals that this thread had blocked.
fn set_blocked(signals: libc::sigset_t) -> libc::sigset_t {
    let mut earlier = signals;
    // SAFETY: both sets are valid.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &signals, &mut earlier) };
    earlier
}

pub(super) fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn c_text(text: impl AsRef<OsStr>) -> io::Result<CString> {
    CString::new(text.as_ref().as_encoded_bytes())
        .map_err(|_| io::Error::new(io::ErrorKind::InvalidInput, "a path, argument or variable holds a NUL character"))
}

fn pointers(texts: &[CString]) -> Vec<*const c_char> {
    texts.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect()
}
