//! A copy of the environment variables, taken when a host is configured. The host reads its settings from it, and its
//! children inherit it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::Command;

/// Environment variables, by name.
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

    /// Returns a variable, even if it is empty.
    pub(crate) fn raw(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Returns a variable, unless it is empty.
    pub(crate) fn get(&self, name: &str) -> Option<&OsStr> {
        let value = self.raw(name)?;
        if value.is_empty() { None } else { Some(value) }
    }

    /// Returns the rest of the name, and the value, of each variable that has a prefix and is not empty.
    #[cfg(feature = "install")]
    pub(crate) fn with_prefix(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        let variables = self.0.iter().filter(|(_, value)| !value.is_empty());
        variables.filter_map(move |(name, value)| Some((name.to_str()?.strip_prefix(prefix)?, value.to_str()?)))
    }

    /// Whether a variable is `1` or `true`.
    pub(crate) fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
    }

    /// Returns `$PULUMI_HOME`, or else `~/.pulumi`.
    pub(crate) fn pulumi_home(&self) -> Option<PathBuf> {
        match self.get("PULUMI_HOME") {
            Some(directory) => Some(directory.into()),
            None => Some(Path::new(self.get("HOME")?).join(".pulumi")),
        }
    }

    /// Returns `$XDG_CACHE_HOME`, or else `~/.cache`. A path that is not absolute is ignored.
    pub(crate) fn cache_home(&self) -> Option<PathBuf> {
        let given = self.get("XDG_CACHE_HOME").map(PathBuf::from);
        let default = self.get("HOME").map(|home| Path::new(home).join(".cache"));
        given.into_iter().chain(default).find(|directory| directory.is_absolute())
    }

    /// Returns `$TMPDIR` if that is an absolute path, or else `/tmp`.
    pub(crate) fn temp_dir(&self) -> &Path {
        match self.get("TMPDIR").map(Path::new) {
            Some(directory) if directory.is_absolute() => directory,
            _ => Path::new("/tmp"),
        }
    }

    /// Returns a command that runs in `working_dir` and inherits this environment. If the environment names a proxy, the
    /// command is told to bypass it for loopback addresses, where the host and its plugins listen.
    pub(crate) fn command(&self, program: impl Into<PathBuf>, working_dir: &Path) -> Command {
        let mut command =
            Command { program: program.into(), args: Vec::new(), env: self.0.clone(), working_dir: working_dir.into() };
        command.env("PWD", working_dir);
        if self.has_proxy() {
            for name in ["no_proxy", "NO_PROXY", "no_grpc_proxy"] {
                command.env(name, self.no_proxy_with_loopback(name));
            }
        }
        command
    }

    fn has_proxy(&self) -> bool {
        let proxies = ["http_proxy", "https_proxy", "grpc_proxy", "all_proxy"];
        self.0.keys().any(|name| proxies.iter().any(|proxy| name.eq_ignore_ascii_case(proxy)))
    }

    /// Returns the value for one of the `no_proxy` variables: the user's hosts, and loopback.
    fn no_proxy_with_loopback(&self, name: &str) -> OsString {
        let loopback = OsStr::new("127.0.0.1,localhost,::1");
        // Programs disagree on which of the variables wins, so each starts from whichever one the user set.
        match self.get(name).or(self.get("no_proxy")).or(self.get("NO_PROXY")) {
            // A lone `*` covers every host, but not as part of a list, so it is kept. gRPC does not understand `*`.
            Some(hosts) if hosts == "*" && name != "no_grpc_proxy" => hosts.into(),
            Some(hosts) => [hosts, loopback].join(OsStr::new(",")),
            None => loopback.into(),
        }
    }
}
