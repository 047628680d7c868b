//! Scenarios: YAML files of steps, each with what is expected of it.
//!
//! `parse` and `providers` turn a file into the types here. `run` goes through the steps and checks their results. `actions` passes each
//! step to the file that carries it out: `resources`, `plan`, `verify` or `executor`.

mod actions;
mod executor;
mod expectations;
mod parse;
mod plan;
mod providers;
mod resources;
mod run;
mod suite;
mod verify;
mod warnings;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use plan::PlanStep;
pub use run::ScenarioRun;
pub use suite::Suite;
use verify::VerifyStep;

use super::pattern::Pattern;
use super::timeout::TimeLimits;
use crate::formats::Document;
use crate::record::Replace;
use crate::state::plugin_settings::{ProviderSettings, ProvisionerSettings, base_directory};
use crate::text::read_text_or_pipe;
use crate::value::PropertyPath;
use crate::{Map, PluginSpec, Result, Urn, Value};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// A parsed and validated test scenario. [`Driver::test`](super::Driver::test) runs it.
#[derive(Clone)]
pub struct Scenario {
    path: PathBuf,
    /// The absolute directory that its relative paths start from.
    directory: PathBuf,
    name: String,
    /// How long each step may take.
    timeout: Duration,
    steps: Vec<Step>,
    /// The environment variables that it refers to, each with the line of one such reference.
    variables: BTreeMap<String, usize>,
}

/// One step. The `${…}` references in its maps and patterns are expanded only when it runs.
#[derive(Clone)]
struct Step {
    /// Its position among the steps, from 1.
    number: usize,
    line: usize,
    /// The name of its case in the report.
    title: String,
    /// The name by which later steps refer to its result, from `as`.
    result_name: Option<String>,
    action: Action,
    /// The provider that it calls. A step on an existing resource has one only if it names one.
    provider: Option<ProviderSettings>,
    inputs: Map,
    /// What its result has to match.
    expect: Option<Pattern>,
    /// What its error's message has to match, if the step is meant to fail.
    expect_error: Option<Pattern>,
    /// What the plugins' warnings have to match, one pattern each. An empty list means that there must be none.
    expect_warnings: Option<Vec<Pattern>>,
    /// A deliberate stop, from `stop_after` and `within`.
    planned_stop: Option<TimeLimits>,
}

/// What a step does. A `resource` is the `as` name of an earlier create or import.
#[derive(Clone)]
enum Action {
    Create {
        urn: Urn,
        provisioners: Vec<ProvisionerSettings>,
    },
    Import {
        urn: Urn,
        source: ImportSource,
    },
    Diff {
        resource: String,
        unset: Vec<PropertyPath>,
    },
    Update {
        resource: String,
        unset: Vec<PropertyPath>,
        replace: Replace,
    },
    Read {
        resource: String,
    },
    Delete {
        resource: String,
    },
    Plan(PlanStep),
    Verify(VerifyStep),
    Invoke {
        token: String,
    },
    /// Runs a Terraform action.
    Trigger {
        token: String,
    },
    Provision(Box<ProvisionerSettings>),
    Query(QuerySettings),
}

impl Action {
    /// Whether the step names a type or a function, which implies a provider.
    fn names_a_token(&self) -> bool {
        use Action::{Create, Import, Invoke, Plan, Trigger, Verify};
        matches!(self, Create { .. } | Import { .. } | Plan(_) | Verify(_) | Invoke { .. } | Trigger { .. })
    }
}

/// How an `import` step finds its resource.
#[derive(Clone)]
enum ImportSource {
    Id(Value),
    Identity(Map),
}

/// The Pulumi program that a `query` step runs.
#[derive(Clone)]
struct QuerySettings {
    directory: PathBuf,
    stack: Option<String>,
    config: Map,
    args: Vec<String>,
}

impl Scenario {
    /// Reads a scenario from a file or a pipe. Blocks until a pipe's writer closes it.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read or is larger than 16 MiB, and as [`Scenario::from_yaml`] does.
    pub fn open(path: impl AsRef<Path>) -> Result<Scenario> {
        let text = read_text_or_pipe(path.as_ref(), MAX_FILE_BYTES)?;
        Scenario::from_yaml(path, &text)
    }

    /// Parses a scenario as if `text` were the content of the file at `path`.
    ///
    /// Relative paths in it start from that file's directory. For `/dev/stdin` or a shell's `<(command)`, they start
    /// from the current directory.
    ///
    /// # Errors
    ///
    /// Returns [`Error::File`](crate::Error::File), with the line, for a mistake in the scenario. Returns [`Error::Io`](crate::Error::Io) if `path` cannot be
    /// made absolute.
    pub fn from_yaml(path: impl AsRef<Path>, text: &str) -> Result<Scenario> {
        let path = path.as_ref();
        let directory = base_directory(path)?;
        let document = Document::parse_yaml(path, text, "a scenario")?;
        parse::parse_scenario(path, &directory, &document.root())
    }

    /// Uses this provider in place of each one in the scenario that has the same name, whatever its version or path.
    /// Their configurations are kept.
    #[must_use]
    pub fn with_provider(mut self, provider: &PluginSpec) -> Scenario {
        for step in &mut self.steps {
            if let Some(settings) = &mut step.provider
                && settings.spec.bare_name() == provider.bare_name()
                && (settings.spec.kind == provider.kind || provider.has_unusual_file_name())
            {
                settings.spec = provider.in_place_of(&settings.spec);
            }
        }
        self
    }

    /// Returns its name in reports: its `name`, or else the name of its file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the number of steps.
    pub fn steps(&self) -> usize {
        self.steps.len()
    }
}

impl fmt::Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scenario").field("path", &self.path).field("steps", &self.steps()).finish_non_exhaustive()
    }
}
