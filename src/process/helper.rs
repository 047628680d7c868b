//! Shell scripts that clean up after the host, even if it dies of SIGKILL.
//!
//! Each script waits for its stdin to close. Only the host holds that pipe open, so it closes when the host exits.
#![allow(unsafe_code)]

use std::fs;
use std::io::{self, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::process::{self as os, Pid};

use super::spawn::{dev_null, reap, spawn};
use super::{Command, Environment};

/// The signals that a script must survive, since a plugin or a terminal might send them to every process. They are
/// ignored from before `exec`, because a `trap` would not protect the shell until it had run that line.
const IGNORED_SIGNALS: [libc::c_int; 7] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM];

/// The longest path of a directory to create a [`GuardedTempDir`] in. A socket's whole path has to fit in about 100
/// bytes.
const MAX_PARENT_PATH_BYTES: usize = 60;

/// Starts a script in a process group of its own, with `argument` as its `$1`.
pub(super) fn spawn_shell(script: &str, argument: Option<&Path>, stdin: OwnedFd) -> io::Result<Pid> {
    let mut command = Command { program: "/bin/sh".into(), args: Vec::new(), env: [].into(), working_dir: "/".into() };
    command.args(["-c", script, "provhost-guard"]);
    command.args(argument);
    // SAFETY: the closure makes one system call.
    unsafe { spawn(&command, [stdin, dev_null()?, dev_null()?], &IGNORED_SIGNALS, &|| Ok(os::setpgid(None, None)?)) }
}

/// A script that is waiting for its stdin to close. Dropping this closes it, and blocks until the script has finished.
pub(super) struct Helper {
    pid: Pid,
    stdin: Option<PipeWriter>,
}

impl Helper {
    pub(super) fn start(script: &str, argument: Option<&Path>) -> io::Result<Helper> {
        let (reader, writer) = io::pipe()?;
        Ok(Helper { pid: spawn_shell(script, argument, reader.into())?, stdin: Some(writer) })
    }

    /// Writes to the script's stdin. This only makes system calls, so a child may call it before `exec`.
    pub(super) fn write(&self, line: &[u8]) -> io::Result<()> {
        match self.stdin.as_ref() {
            Some(mut stdin) => stdin.write_all(line),
            None => Ok(()),
        }
    }

    /// Kills the script before it does its work. Dropping this then only reaps it.
    pub(super) fn kill(&self) {
        let _ = os::kill_process(self.pid, os::Signal::KILL);
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.stdin = None;
        reap(self.pid);
    }
}

/// A temporary directory that only its owner can enter. It is cleaned up when this is dropped, or when the host dies.
pub(crate) struct GuardedTempDir {
    path: PathBuf,
    _remover: Helper,
}

impl GuardedTempDir {
    /// Creates a directory for the host's own files. It is removed with everything in it.
    pub(crate) fn new(environment: &Environment) -> io::Result<GuardedTempDir> {
        GuardedTempDir::with_cleanup(environment, r#"read _; rm -rf -- "$1""#)
    }

    /// Creates a directory for a plugin's socket. The plugin uses it as its temporary directory too, so only sockets
    /// are removed, and the directory itself only if it is then empty.
    pub(crate) fn for_socket(environment: &Environment) -> io::Result<GuardedTempDir> {
        GuardedTempDir::with_cleanup(
            environment,
            r#"read _; for file in "$1"/*; do [ -S "$file" ] && rm -- "$file"; done; rmdir -- "$1""#,
        )
    }

    /// Creates the directory, and starts the script that cleans it up. The script gets the directory as `$1`.
    fn with_cleanup(environment: &Environment, script: &str) -> io::Result<GuardedTempDir> {
        let mut parent = environment.temp_dir();
        if parent.as_os_str().len() > MAX_PARENT_PATH_BYTES {
            parent = Path::new("/tmp");
        }
        let directory = tempfile::Builder::new()
            .prefix("provhost-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        let _remover = Helper::start(script, Some(directory.path()))?;
        Ok(GuardedTempDir { path: directory.keep(), _remover })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}
