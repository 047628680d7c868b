//! Shells that clean up after us, even if we get SIGKILL. Each waits for its stdin to close, which only this
//! process holds open.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::{Environment, sys};

/// What [`kill_tree`] does, and then the group.
const GROUP_GUARD: &str = r#"
tree() {
    kill -STOP "$1"
    for list in /proc/"$1"/task/*/children; do
        children=; read children <"$list"
        for child in $children; do tree "$child"; done
    done
    kill -KILL "-$1" "$1"
}
read first && { read _; tree "$first"; }
kill -KILL 0"#;

pub(super) fn for_group() -> io::Result<Child> {
    sys::helper(GROUP_GUARD).stdin(Stdio::piped()).spawn()
}

pub(super) fn introduce(guard: &mut Child, child: &Child) {
    guard.stdin.as_ref().map(|mut pipe| pipe.write_all(format!("{}\n", child.id()).as_bytes()));
}

/// Kills a process, its descendants, and any group that one of them leads. The guard's group alone would
/// miss those that have made their own, as `timeout` does. Only Linux lists a process's children.
pub(super) fn kill_tree(root: Pid) {
    let (mut tree, mut next) = (vec![root], 0);
    while let Some(&pid) = tree.get(next) {
        // Stopped, it can neither start another child nor reap one and free its id.
        let _ = kill_process(pid, Signal::STOP);
        for task in fs::read_dir(format!("/proc/{}/task", pid.as_raw_pid())).into_iter().flatten().flatten() {
            let children = fs::read_to_string(task.path().join("children")).unwrap_or_default();
            tree.extend(children.split_whitespace().filter_map(|child| Pid::from_raw(child.parse().ok()?)));
        }
        next += 1;
    }
    for pid in tree.into_iter().rev() {
        let _ = (kill_process_group(pid, Signal::KILL), kill_process(pid, Signal::KILL));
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
