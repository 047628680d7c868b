//! Shells that clean up after us, even if we get SIGKILL. Each waits for its stdin to close, which only this process
//! holds open.
#![allow(unsafe_code)]

use std::fs;
use std::io::{self, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::process::{self as os, Pid};

use super::spawn::{null, reap, spawn};
use super::{Command, Environment};

/// What a plugin or a terminal might send to everyone, short of SIGKILL. A `trap` would leave a gap before the shell
/// has run it.
const IGNORED: [libc::c_int; 7] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM];

/// Starts a script in a process group of its own.
pub(super) fn shell(script: &str, argument: Option<&Path>, stdin: OwnedFd) -> io::Result<Pid> {
    let mut command = Command { program: "/bin/sh".into(), args: Vec::new(), env: [].into(), folder: "/".into() };
    command.args(["-c", script, "provhost-guard"]);
    command.args(argument);
    // SAFETY: the closure makes one system call.
    unsafe { spawn(&command, [stdin, null()?, null()?], &IGNORED, &|| Ok(os::setpgid(None, None)?)) }
}

/// A script that is waiting. Dropping this lets it do its work, and blocks until it has.
pub(super) struct Helper {
    pid: Pid,
    stdin: Option<PipeWriter>,
}

impl Helper {
    pub(super) fn start(script: &str, argument: Option<&Path>) -> io::Result<Helper> {
        let (reader, writer) = io::pipe()?;
        Ok(Helper { pid: shell(script, argument, reader.into())?, stdin: Some(writer) })
    }

    pub(super) fn say(&self, line: &[u8]) -> io::Result<()> {
        self.stdin.iter().try_for_each(|mut stdin| stdin.write_all(line))
    }

    /// Ends it with its work undone.
    pub(super) fn kill(self) {
        let _ = os::kill_process(self.pid, os::Signal::KILL);
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.stdin = None;
        reap(self.pid);
    }
}

/// A folder that only its owner can enter, and that does not outlive us.
pub(crate) struct Scratch {
    path: PathBuf,
    _remover: Helper,
}

impl Scratch {
    /// For files of our own. All of it goes.
    pub(crate) fn new(environment: &Environment) -> io::Result<Scratch> {
        Scratch::with(environment, r#"read _; rm -rf -- "$1""#)
    }

    /// For a plugin's socket. It is the plugin's temporary folder too, so anything else in it is left.
    pub(crate) fn for_socket(environment: &Environment) -> io::Result<Scratch> {
        Scratch::with(
            environment,
            r#"read _; for file in "$1"/*; do [ -S "$file" ] && rm -- "$file"; done; rmdir -- "$1""#,
        )
    }

    fn with(environment: &Environment, script: &str) -> io::Result<Scratch> {
        // A socket's whole path has to fit in about a hundred bytes.
        let base = Some(environment.temp_dir()).filter(|folder| folder.as_os_str().len() <= 60);
        let folder = tempfile::Builder::new()
            .prefix("provhost-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(base.unwrap_or(Path::new("/tmp")))?;
        let _remover = Helper::start(script, Some(folder.path()))?;
        Ok(Scratch { path: folder.keep(), _remover })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}
