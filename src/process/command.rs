//! A program to start, with its arguments, its whole environment and its working directory.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::PathBuf;

use rustix::fs::{Access, AtFlags, CWD, accessat};

/// What to start. Unlike `std::process::Command`, it inherits no environment variable.
pub(crate) struct Command {
    /// A path, or a name without `/` to look for on the `PATH` in `env`.
    pub(crate) program: PathBuf,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: BTreeMap<OsString, OsString>,
    /// The working directory.
    pub(crate) working_dir: PathBuf,
}

impl Command {
    pub(crate) fn args(&mut self, args: impl IntoIterator<Item: Into<OsString>>) {
        self.args.extend(args.into_iter().map(Into::into));
    }

    pub(crate) fn env(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.env.insert(name.into(), value.into());
    }

    pub(crate) fn envs(&mut self, variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) {
        for (name, value) in variables {
            self.env(name, value);
        }
    }

    pub(crate) fn env_remove(&mut self, name: &str) {
        self.env.remove(OsStr::new(name));
    }

    /// Returns the path to pass to `exec`.
    pub(super) fn executable(&self) -> io::Result<PathBuf> {
        if self.program.as_os_str().as_encoded_bytes().contains(&b'/') {
            return Ok(self.program.clone());
        }
        let search_path = self.env.get(OsStr::new("PATH")).map_or("/usr/bin:/bin".as_ref(), OsString::as_os_str);
        for directory in std::env::split_paths(search_path) {
            let path = self.working_dir.join(directory).join(&self.program);
            if path.is_file() && accessat(CWD, &path, Access::EXEC_OK, AtFlags::EACCESS).is_ok() {
                return Ok(path);
            }
        }
        Err(io::Error::new(io::ErrorKind::NotFound, "it is not on PATH"))
    }
}
