//! The environment as it was when a host was configured: its settings, and what its children inherit.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::Command;

#[derive(Clone, Default)]
pub(crate) struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    pub(crate) fn current() -> Environment {
        Environment(std::env::vars_os().collect())
    }

    pub(crate) fn set(&mut self, name: OsString, value: OsString) {
        self.0.insert(name, value);
    }

    pub(crate) fn remove(&mut self, name: &OsStr) {
        self.0.remove(name);
    }

    /// The variable, even if it is empty.
    pub(crate) fn raw(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// The variable, unless it is empty.
    pub(crate) fn get(&self, name: &str) -> Option<&OsStr> {
        self.raw(name).filter(|value| !value.is_empty())
    }

    pub(crate) fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
    }

    pub(crate) fn pulumi_home(&self) -> Option<PathBuf> {
        self.get("PULUMI_HOME").map(PathBuf::from).or_else(|| Some(Path::new(self.get("HOME")?).join(".pulumi")))
    }

    pub(crate) fn temp_dir(&self) -> &Path {
        self.get("TMPDIR").map(Path::new).filter(|folder| folder.is_absolute()).unwrap_or(Path::new("/tmp"))
    }

    /// A command that inherits this environment, and reaches loopback directly whatever proxy it names.
    pub(crate) fn command(&self, program: impl Into<PathBuf>, folder: &Path) -> Command {
        let mut command =
            Command { program: program.into(), args: Vec::new(), env: self.0.clone(), folder: folder.into() };
        command.env("PWD", folder);
        let proxies = ["http_proxy", "https_proxy", "grpc_proxy", "all_proxy"];
        if self.0.keys().any(|name| proxies.iter().any(|proxy| name.eq_ignore_ascii_case(proxy))) {
            // Programs disagree on which of these wins, so each starts from whichever the user set.
            for name in ["no_proxy", "NO_PROXY", "no_grpc_proxy"] {
                let listed = self.get(name).or(self.get("no_proxy")).or(self.get("NO_PROXY"));
                let hosts: Vec<&OsStr> = listed.into_iter().chain([OsStr::new("127.0.0.1,localhost,::1")]).collect();
                // A lone `*` already covers everything, and stops doing so in a list. gRPC does not know it.
                let everything = listed.is_some_and(|listed| listed == "*") && name != "no_grpc_proxy";
                command.env(name, if everything { "*".into() } else { hosts.join(OsStr::new(",")) });
            }
        }
        command
    }
}
