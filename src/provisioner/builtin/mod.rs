//! The built-in provisioners: `local-exec`, `remote-exec` and `file`. They have Terraform's attribute names.
//!
//! The last two work through the system's `ssh`, in these layers:
//!
//! | Module | Job |
//! |---|---|
//! | [`connection`] | The connection's keys, and their checks |
//! | [`ssh`] | Turns a connection into arguments and files for `ssh` |
//! | [`remote_command`] | One command for the remote shell, with its input |
//! | [`session`] | One run of `ssh`, which sends commands to the remote shell and reads its output |
//! | [`remote`] | Tries sessions until one connects, and turns the outcome into a result |
//!
//! The shell code that they send to the other machine uses these variables:
//!
//! | Variable | Holds | Set in |
//! |---|---|---|
//! | `$m` | The marker, which the remote shell prints when it is ready for a command | [`session`] |
//! | `$nl` | A newline, since a command has to fit on one line | [`session`] |
//! | `$s` | The exit status of a command or script | [`session`], [`remote_exec`] |
//! | `$n` | The length of the command's input, in bytes | [`remote_command`] |
//! | `$f` | The remote path of the file, directory or script | [`mod@file`], [`remote_exec`] |
//! | `$t` | The path of the temporary file that becomes `$f` | [`mod@file`] |
//! | `$w` | The process id of a script's watcher | [`remote_exec`] |

mod connection;
mod file;
mod file_code;
mod last_output;
mod local_exec;
mod private_key;
mod quote;
mod remote;
mod remote_command;
mod remote_exec;
mod session;
mod ssh;
mod tree;

use std::path::PathBuf;

use super::Provisioner;
use crate::error::{Error, Result};
use crate::process::Environment;
use crate::value::Value;

/// The names of the built-in provisioners.
pub(crate) const BUILT_IN: [&str; 3] = ["local-exec", "remote-exec", "file"];

/// Returns `local-exec`, `remote-exec` or `file`, with this process's current environment and working directory.
///
/// A host has these already. Use this to [serve](crate::serve_provisioner) one.
///
/// # Errors
///
/// [`Error::Invalid`] for any other name. It also fails if the working directory cannot be found.
pub fn built_in(name: &str) -> Result<Box<dyn Provisioner>> {
    let mut environment = Environment::current();
    // These tell a program that it is a plugin. The commands that we run are not plugins, and must not inherit them.
    for variable in ["TF_PLUGIN_MAGIC_COOKIE", "PLUGIN_PROTOCOL_VERSIONS", "PLUGIN_UNIX_SOCKET_DIR"] {
        environment.remove(variable.as_ref());
    }
    let working_dir = std::env::current_dir().map_err(|error| Error::io("find the current directory", &error))?;
    built_in_with(name, LocalContext { environment, working_dir })
}

/// The environment that a built-in provisioner's commands inherit, and the directory where its relative paths start.
pub(crate) struct LocalContext {
    pub(crate) environment: Environment,
    pub(crate) working_dir: PathBuf,
}

impl LocalContext {
    /// Resolves a local path that a user gave. No shell has seen it, so this expands `~/`.
    fn resolve(&self, path: &str) -> PathBuf {
        if let Some(in_home) = path.strip_prefix("~/")
            && let Some(home) = self.environment.get("HOME")
        {
            return self.working_dir.join(home).join(in_home);
        }
        self.working_dir.join(path)
    }
}

/// Like [`built_in`], with the environment and working directory in `local`.
pub(crate) fn built_in_with(name: &str, local: LocalContext) -> Result<Box<dyn Provisioner>> {
    match name {
        "local-exec" => local_exec::new(local),
        "remote-exec" => remote_exec::new(local),
        "file" => file::new(local),
        _ => Err(Error::Invalid(format!(
            "{name:?} is none of the built-in provisioners, which are {}",
            BUILT_IN.join(", ")
        ))),
    }
}

/// Checks a string that becomes a program's argument or a path, or a list of such strings.
fn check_argument(value: &Value) -> Result<(), String> {
    match value {
        Value::List(items) if !items.is_empty() => {
            for item in items {
                check_argument(item)?;
            }
            Ok(())
        }
        Value::String(text) if text.contains('\0') => Err("must not hold a NUL character".into()),
        Value::String(text) if !text.is_empty() => Ok(()),
        _ => Err("must not be empty".into()),
    }
}
