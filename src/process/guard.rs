//! Shells that clean up after us, even if we get SIGKILL. Each waits for its stdin to close, which only this
//! process holds open.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::{fs, io};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{Environment, Scope, sys};

const GROUP_GUARD: &str = "read _; kill -KILL 0";

/// Its first line is the session's id. Then it does what [`sweep`] does.
const SESSION_GUARD: &str = r#"
read session || exit
read _
kill -KILL "-$session"
for pass in 1 2 3; do
    for file in /proc/[0-9]*/stat; do
        read -r line <"$file" && set -- ${line##*) } && [ "$4" = "$session" ] && kill -KILL "-$3"
    done
done"#;

pub(super) fn start(scope: Scope) -> io::Result<Child> {
    sys::helper(if scope == Scope::Group { GROUP_GUARD } else { SESSION_GUARD }).stdin(Stdio::piped()).spawn()
}

/// Kills the groups in a session other than its leader's. One may make another meanwhile, so it looks until it
/// finds no new one. Only Linux has the list to look in.
pub(super) fn sweep(session: Pid) {
    let mut killed = HashSet::from([session]);
    loop {
        let groups = sys::processes().filter_map(|pid| sys::group_in_session(pid, session));
        let fresh = groups.filter(|group| killed.insert(*group));
        if fresh.map(|group| kill_process_group(group, Signal::KILL)).filter(Result::is_ok).count() == 0 {
            return;
        }
    }
}

/// A folder that only its owner can enter, and that does not outlive us.
pub(crate) struct Scratch {
    path: PathBuf,
    guard: Child,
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
        let usable = |folder: &&Path| folder.is_absolute() && folder.as_os_str().len() <= 60;
        let base = environment.get("TMPDIR").map(Path::new).filter(usable).unwrap_or(Path::new("/tmp"));
        let folder = tempfile::Builder::new()
            .prefix("provhost-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(base)?;
        let guard = sys::helper(script).arg(folder.path()).stdin(Stdio::piped()).spawn()?;
        Ok(Scratch { path: folder.keep(), guard })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // This closes its stdin first.
        let _ = self.guard.wait();
    }
}
