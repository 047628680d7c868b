//! Starts a program, and runs a closure in the new process before `exec`.
//!
//! The standard library can do that only with `fork`, which takes longer the more memory the embedding program has, and
//! slows its other threads afterwards. On Linux the child here shares our memory until `exec`, while the thread that
//! created it is suspended.
//!
//! So code that runs in the child may only make system calls. It must not take a lock, allocate or panic.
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

/// One more than the highest signal number of any system. A system harmlessly refuses a number that it lacks.
const SIGNAL_LIMIT: c_int = 65;

pub(super) fn dev_null() -> io::Result<OwnedFd> {
    Ok(File::options().read(true).write(true).open("/dev/null")?.into())
}

/// Returns a descriptor for the same file whose number is above 2.
///
/// If the embedding program has closed a standard stream, a new descriptor takes its number, and the `dup2` calls in
/// the child would overwrite it. `try_clone` never picks such a number.
pub(super) fn above_stdio(descriptor: OwnedFd) -> io::Result<OwnedFd> {
    if descriptor.as_raw_fd() > 2 { Ok(descriptor) } else { descriptor.try_clone() }
}

/// Starts a program, and returns once it is running. `in_child` runs in the new process first.
///
/// The program has no terminal, and on Linux no descriptor but `streams`. It ignores the signals in `ignored`. Every
/// other signal is reset to its default action, because a host that was started with `&` or `nohup` would otherwise
/// pass on its ignored signals.
///
/// # Safety
///
/// `in_child` may only make system calls. It must not take a lock, allocate or panic.
pub(super) unsafe fn spawn(
    command: &Command,
    streams: Streams,
    ignored: &[c_int],
    in_child: &dyn Fn() -> io::Result<()>,
) -> io::Result<Pid> {
    let executable = c_string(command.executable()?)?;
    let directory = c_string(&command.working_dir)?;
    let args = [command.program.as_os_str()].into_iter().chain(command.args.iter().map(AsRef::as_ref));
    let args = args.map(c_string).collect::<io::Result<Vec<_>>>()?;
    let env = command.env.iter().map(|(name, value)| c_string([name.as_os_str(), value].join("=".as_ref())));
    let env = env.collect::<io::Result<Vec<_>>>()?;
    let arg_pointers = pointers(&args);
    let env_pointers = pointers(&env);
    let streams = streams.into_iter().map(above_stdio).collect::<io::Result<Vec<_>>>()?;

    let exec = || -> io::Result<Infallible> {
        in_child()?;
        // SAFETY: every pointer is to a C string, or to a list of them that ends in null, which outlives the call.
        unsafe {
            for (stream, number) in streams.iter().zip(0..) {
                check_errno(libc::dup2(stream.as_raw_fd(), number))?;
            }
            check_errno(libc::chdir(directory.as_ptr()))?;
            reset_inherited_state(ignored);
            libc::execve(executable.as_ptr(), arg_pointers.as_ptr(), env_pointers.as_ptr());
        }
        Err(io::Error::last_os_error())
    };
    // SAFETY: `exec` makes only system calls, and the caller promises the same of `in_child`.
    unsafe { exec_in_child(&exec) }
}

/// Runs `exec` in a new process. If it fails there, this reaps the process and returns the error.
///
/// # Safety
///
/// `exec` may only make system calls, and must call [`reset_inherited_state`] before it unblocks any signal.
unsafe fn exec_in_child(exec: &dyn Fn() -> io::Result<Infallible>) -> io::Result<Pid> {
    // The child writes its `errno` to this pipe. A successful `exec` closes the pipe with nothing written.
    let (mut error_reader, error_writer) = io::pipe()?;
    let error_writer = above_stdio(error_writer.into())?;
    let child = || {
        let Err(error) = exec();
        let _ = rustix::io::write(&error_writer, &error.raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
    };
    // SAFETY: the child makes only system calls. With every signal blocked, none of the embedding program's handlers
    // runs in it before `reset_inherited_state` has removed them.
    let pid = unsafe {
        let earlier = set_signal_mask(signal_set(libc::sigfillset));
        let pid = run_in_new_process(&child);
        set_signal_mask(earlier);
        Pid::from_raw_unchecked(pid?)
    };
    drop(error_writer);
    let mut code = [0; 4];
    if error_reader.read_exact(&mut code).is_err() {
        // The child wrote no error, so `exec` succeeded.
        return Ok(pid);
    }
    reap(pid);
    Err(io::Error::from_raw_os_error(i32::from_ne_bytes(code)))
}

/// Blocks until the child has exited, and reaps it. Returns `None` if the embedding program reaps children itself.
pub(super) fn reap(pid: Pid) -> Option<ExitStatus> {
    let (_, status) = retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty())).ok()??;
    Some(ExitStatus::from_raw(status.as_raw()))
}

/// Runs `child` in a new process, which exits if that returns.
#[cfg(target_os = "linux")]
unsafe fn run_in_new_process(mut child: &dyn Fn()) -> io::Result<libc::pid_t> {
    extern "C" fn enter(child: *mut libc::c_void) -> c_int {
        // SAFETY: this is the pointer that was passed to `clone` below, and the thread that owns it is suspended.
        unsafe { (*child.cast::<&dyn Fn()>())() };
        127
    }
    // The child's stack is 64 KiB. `u128` gives it the alignment that a stack needs.
    let mut stack = Box::<[u128]>::new_uninit_slice(4096);
    let top = stack.as_mut_ptr_range().end;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the call returns only when the child has no more use for the stack.
    check_errno(unsafe { libc::clone(enter, top.cast(), flags, (&raw mut child).cast()) })
}

#[cfg(not(target_os = "linux"))]
unsafe fn run_in_new_process(child: &dyn Fn()) -> io::Result<libc::pid_t> {
    // SAFETY: the child never returns into our code.
    match unsafe { libc::fork() } {
        0 => {
            child();
            unsafe { libc::_exit(127) }
        }
        pid => check_errno(pid),
    }
}

/// Runs in the child, and drops the terminal, descriptors and signal settings that it inherited from the host.
unsafe fn reset_inherited_state(ignored: &[c_int]) {
    // SAFETY: the path is a C string, and no signal is given a handler function.
    unsafe {
        // Give up the terminal. In a background group, a program that asked for a password would be suspended for
        // ever. With no terminal, it fails and says so.
        let terminal = libc::open(c"/dev/tty".as_ptr(), libc::O_RDONLY | libc::O_NONBLOCK | libc::O_CLOEXEC);
        if terminal >= 0 {
            libc::ioctl(terminal, libc::TIOCNOTTY as _);
        }
        // Mark every other descriptor close-on-exec. gRPC does so only a moment after it opens a socket, so one could
        // leak. Kernels before 5.11 refuse this call, and there that small chance remains.
        #[cfg(target_os = "linux")]
        libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC);
        for signal in 1..SIGNAL_LIMIT {
            // Ignoring a signal discards a pending one, which was meant for the host's group. Otherwise a Ctrl-Z could
            // suspend the child, and `fg` would never wake it.
            libc::signal(signal, libc::SIG_IGN);
            if !ignored.contains(&signal) {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
        set_signal_mask(signal_set(libc::sigemptyset));
    }
}

/// Returns a signal set that `fill` has initialised.
fn signal_set(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> c_int) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: a set is plain bits.
    unsafe {
        fill(set.as_mut_ptr());
        set.assume_init()
    }
}

/// Blocks exactly these signals in this thread, and returns those that were blocked before.
fn set_signal_mask(signals: libc::sigset_t) -> libc::sigset_t {
    let mut earlier = signals;
    // SAFETY: both sets are valid.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &signals, &mut earlier) };
    earlier
}

/// Turns the negative result of a libc call into the error in `errno`.
pub(super) fn check_errno(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    CString::new(text.as_ref().as_encoded_bytes()).map_err(|_| {
        io::Error::new(io::ErrorKind::InvalidInput, "a path, argument or variable contains a NUL character")
    })
}

/// Returns the null-terminated list that `execve` takes. It is valid as long as `strings` is.
fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect()
}
