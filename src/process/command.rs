//! A program to start, with its arguments, its whole environment and its folder.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, CWD, accessat};

pub(crate) struct Command {
    /// One with no `/` is looked for on the command's own `PATH`.
    pub(crate) program: PathBuf,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: BTreeMap<OsString, OsString>,
    pub(crate) folder: PathBuf,
}

impl Command {
    pub(crate) fn args(&mut self, args: impl IntoIterator<Item: Into<OsString>>) {
        self.args.extend(args.into_iter().map(Into::into));
    }

    pub(crate) fn env(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.env.insert(name.into(), value.into());
    }

    pub(crate) fn envs(&mut self, variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) {
        variables.into_iter().for_each(|(name, value)| self.env(name, value));
    }

    pub(crate) fn env_remove(&mut self, name: &str) {
        self.env.remove(std::ffi::OsStr::new(name));
    }

    pub(super) fn executable(&self) -> io::Result<PathBuf> {
        if self.program.as_os_str().as_encoded_bytes().contains(&b'/') {
            return Ok(self.program.clone());
        }
        let listed = self.env.get(Path::new("PATH").as_os_str()).map_or("/usr/bin:/bin".as_ref(), OsString::as_os_str);
        let mut candidates = std::env::split_paths(listed).map(|each| self.folder.join(each).join(&self.program));
        candidates
            .find(|path| path.is_file() && accessat(CWD, path, Access::EXEC_OK, AtFlags::EACCESS).is_ok())
            .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "it is not on PATH"))
    }
}
