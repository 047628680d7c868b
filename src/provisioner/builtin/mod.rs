//! `local-exec`, `remote-exec` and `file`, with Terraform's attribute names.

mod connection;
mod file;
mod local_exec;
mod private_key;
mod remote_exec;
mod session;
mod ssh;

use std::collections::VecDeque;
use std::path::PathBuf;

use super::Provisioner;
use crate::error::{Error, Result};
use crate::process::Environment;
use crate::value::Value;

pub(crate) const BUILT_IN: [&str; 3] = ["local-exec", "remote-exec", "file"];

/// `local-exec`, `remote-exec` or `file`, with the process's present environment and working folder.
/// A host has them already; this is for serving one.
pub fn built_in(name: &str) -> Result<Box<dyn Provisioner>> {
    let mut environment = Environment::current();
    // These tell a program that it is a plugin, which the commands of one are not.
    for variable in ["TF_PLUGIN_MAGIC_COOKIE", "PLUGIN_PROTOCOL_VERSIONS", "PLUGIN_UNIX_SOCKET_DIR"] {
        environment.remove(variable.as_ref());
    }
    let working_dir = std::env::current_dir().map_err(|error| Error::io("find the current folder", &error))?;
    built_in_with(name, Surroundings { environment, working_dir })
}

/// What a built-in provisioner's commands inherit, and where its relative paths start.
pub(crate) struct Surroundings {
    pub(crate) environment: Environment,
    pub(crate) working_dir: PathBuf,
}

impl Surroundings {
    /// A local path as a user gives it. No shell has seen it, so `~/` is still there.
    fn path(&self, text: &str) -> PathBuf {
        match text.strip_prefix("~/").zip(self.environment.get("HOME")) {
            Some((rest, home)) => self.working_dir.join(home).join(rest),
            None => self.working_dir.join(text),
        }
    }
}

pub(crate) fn built_in_with(name: &str, surroundings: Surroundings) -> Result<Box<dyn Provisioner>> {
    match name {
        "local-exec" => local_exec::new(surroundings),
        "remote-exec" => remote_exec::new(surroundings),
        "file" => file::new(surroundings),
        _ => Err(Error::Invalid(format!(
            "{name:?} is none of the built-in provisioners, which are {}",
            BUILT_IN.join(", ")
        ))),
    }
}

/// For an attribute whose text becomes an argument or a path, or for a list of them.
fn usable_text(value: &Value) -> Result<(), String> {
    match value {
        Value::List(items) if items.is_empty() => Err("must not be empty".into()),
        Value::List(items) => items.iter().try_for_each(usable_text),
        Value::String(text) if text.contains('\0') => Err("must not hold a NUL character".into()),
        Value::String(text) if !text.is_empty() => Ok(()),
        _ => Err("must not be empty".into()),
    }
}

/// The last 8 KiB of a command's output, to quote when it fails. Lines are scrubbed first, so that
/// shortening one cannot cut a secret into something that is no longer recognized.
#[derive(Default)]
struct LastOutput(VecDeque<u8>);

impl LastOutput {
    const BYTES: usize = 8 << 10;

    fn push(&mut self, cx: &crate::Context, line: &str) {
        let line = cx.secrets.mask(line);
        self.0.extend(&line.as_bytes()[line.len().saturating_sub(LastOutput::BYTES)..]);
        self.0.push_back(b'\n');
        self.0.drain(..self.0.len().saturating_sub(LastOutput::BYTES));
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&Vec::from(self.0.clone())).trim().into()
    }

    /// `what` happened, and this is what was last said.
    fn explain(&self, what: impl std::fmt::Display) -> Error {
        match self.text().as_str() {
            "" => Error::uncertain(what),
            text => Error::uncertain(format_args!("{what}\nIts last output:\n  {}", text.replace('\n', "\n  "))),
        }
    }
}
