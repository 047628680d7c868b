//! Scenarios: steps and expectations in a YAML file.

mod actions;
mod expectations;
mod parse;
mod play;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use super::pattern::Pattern;
use crate::discovery::PluginSpec;
use crate::error::{Error, Result};
use crate::formats::Document;
use crate::state::record::Replace;
use crate::state::steps::{OnFailure, When};
use crate::text::read_text_or_pipe;
use crate::value::{Map, PropertyPath};

const LARGEST: u64 = 16 << 20;

/// A scenario that has been read and found sound. [`Driver::test`](super::Driver::test) runs it.
#[derive(Clone)]
pub struct Scenario {
    path: PathBuf,
    /// Absolute.
    folder: PathBuf,
    name: String,
    timeout: Duration,
    steps: Vec<Step>,
    /// The environment variables that it names, each with a line that does.
    variables: BTreeMap<String, usize>,
}

/// Its maps still have their references in them.
#[derive(Clone)]
struct Step {
    line: usize,
    title: String,
    /// What its result is kept as.
    name: Option<String>,
    action: Action,
    inputs: Map,
    expect: Option<Pattern>,
    error: Option<Pattern>,
    /// When to stop it, and how long it then has.
    stop: Option<(Duration, Duration)>,
}

#[derive(Clone)]
enum Action {
    Create { token: String, provider: Provider, provisioners: Vec<Provisioner> },
    Diff { resource: String, unset: Vec<PropertyPath> },
    Update { resource: String, unset: Vec<PropertyPath>, replace: Replace },
    Read { resource: String },
    Delete { resource: String },
    Invoke { token: String, provider: Provider },
    Provision(Provisioner),
    Query { folder: PathBuf, stack: Option<String>, config: Map, args: Vec<String> },
}

#[derive(Clone)]
struct Provider {
    line: usize,
    spec: PluginSpec,
    config: Map,
    parameters: Vec<String>,
}

#[derive(Clone)]
struct Provisioner {
    line: usize,
    spec: PluginSpec,
    inputs: Map,
    connection: Map,
    when: When,
    on_failure: OnFailure,
}

impl Scenario {
    /// Reads a file or a pipe of at most 16 MiB. A mistake in it is an [`Error::File`] that names the line.
    pub fn open(path: impl AsRef<Path>) -> Result<Scenario> {
        Scenario::from_yaml(&path, &read_text_or_pipe(path.as_ref(), LARGEST)?)
    }

    /// Reads text as if it were in a file at this path, which paths in it are relative to. For `/dev/stdin` or a
    /// shell's `<(command)`, they are relative to the current folder.
    pub fn from_yaml(path: impl AsRef<Path>, text: &str) -> Result<Scenario> {
        let path = path.as_ref();
        let folder = base_folder(path).map_err(|error| Error::io(format!("find {}", path.display()), &error))?;
        let document = Document::parse_yaml(path, text, "a scenario")?;
        parse::scenario(path, &folder, &document.root())
    }

    /// How many steps it has.
    pub fn steps(&self) -> usize {
        self.steps.len()
    }
}

/// The folder that a scenario's relative paths start from.
fn base_folder(path: &Path) -> io::Result<PathBuf> {
    const DESCRIPTOR_FOLDERS: [&str; 3] = ["/dev", "/dev/fd", "/proc/self/fd"];
    let mut folder = std::path::absolute(path)?;
    folder.pop();
    if DESCRIPTOR_FOLDERS.iter().any(|each| folder == Path::new(each)) { std::env::current_dir() } else { Ok(folder) }
}

impl fmt::Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scenario").field("path", &self.path).field("steps", &self.steps()).finish_non_exhaustive()
    }
}
