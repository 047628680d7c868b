//! Policy packs: plugins that check resources against rules, through Pulumi's `Analyzer` service.

mod client;
mod environment;
mod settings;

use std::fmt;

pub(crate) use client::Analyzer;
pub(super) use environment::ConfigVariables;

use crate::resource::Urn;
use crate::value::Map;

/// A policy pack and its policies, after configuration.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PackInfo {
    /// Its name.
    pub name: String,
    /// Its version, which may be empty.
    pub version: String,
    /// Its policies.
    pub policies: Vec<Policy>,
}

/// One rule of a pack.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Policy {
    /// Its name.
    pub name: String,
    /// Its author's description of it.
    pub description: String,
    /// Its enforcement level.
    pub level: Level,
    /// Its settings, defaults included.
    pub config: Map,
    /// A JSON schema for each setting that it takes.
    pub schema: Map,
    /// The settings that must have a value.
    pub required: Vec<String>,
}

/// A policy's enforcement level, which decides whether a violation is a warning or a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// A violation is a warning.
    Advisory,
    /// A violation is a failure.
    Mandatory,
    /// A violation is a failure, and the policy proposes inputs that would fix it.
    Remediate,
    /// The policy does not run.
    Disabled,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A breach of a policy, or a report that the policy could not be evaluated.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Violation {
    /// The pack's name.
    pub pack: String,
    /// The policy's name.
    pub policy: String,
    /// The policy's enforcement level.
    pub level: Level,
    /// What is wrong, with secrets masked.
    pub message: String,
    /// The resource, or `None` if the violation is about the stack as a whole.
    pub urn: Option<Urn>,
    /// Whether the policy could not be evaluated, because it needed a value that is unknown.
    ///
    /// Such a violation still has the policy's own level, so a resource that a mandatory policy could not check fails.
    pub not_judged: bool,
}

impl Violation {
    /// Returns whether it is a failure rather than a warning.
    pub fn is_mandatory(&self) -> bool {
        matches!(self.level, Level::Mandatory | Level::Remediate)
    }
}

/// The inputs that a policy proposes for a resource. They are only reported, never applied.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Remediation {
    /// The pack's name.
    pub pack: String,
    /// The policy's name.
    pub policy: String,
    /// The resource.
    pub urn: Urn,
    /// The proposed inputs, or the reason why there are none. They include the changes of earlier remediations.
    pub inputs: Result<Map, String>,
}
