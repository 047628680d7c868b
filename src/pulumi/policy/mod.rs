//! Policy packs: what they say of themselves and of resources, and their protocol.

mod client;
mod environment;
mod settings;

use std::fmt;

pub(crate) use client::Analyzer;
pub(super) use environment::ConfigVariables;

use crate::resource::Urn;
use crate::value::Map;

/// A policy pack, as it is configured.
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
    /// What it is for.
    pub description: String,
    /// How much it counts.
    pub level: Level,
    /// Its settings, defaults included.
    pub config: Map,
    /// A JSON schema for each setting that it takes.
    pub schema: Map,
    /// The settings that it cannot do without.
    pub required: Vec<String>,
}

/// How much a policy counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// A violation is a warning.
    Advisory,
    /// A violation is a failure.
    Mandatory,
    /// A violation is a failure, and the policy proposes inputs that would mend it.
    Remediate,
    /// The policy does not run.
    Disabled,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Something that a policy objects to, or could not judge.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Violation {
    /// The pack's name.
    pub pack: String,
    /// The policy's name.
    pub policy: String,
    /// How much it counts.
    pub level: Level,
    /// What is wrong, with secrets masked.
    pub message: String,
    /// The resource, unless it is about the stack as a whole.
    pub urn: Option<Urn>,
    /// Whether the policy met an unknown value, and so reached no verdict. This counts at the policy's own level, so
    /// that what a mandatory policy could not judge does not pass.
    pub not_judged: bool,
}

impl Violation {
    /// Whether it is a failure, and not just a warning.
    pub fn is_mandatory(&self) -> bool {
        matches!(self.level, Level::Mandatory | Level::Remediate)
    }
}

/// What a policy would do to a resource's inputs. Nothing applies it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Remediation {
    /// The pack's name.
    pub pack: String,
    /// The policy's name.
    pub policy: String,
    /// The resource.
    pub urn: Urn,
    /// The new inputs, which build on those of the remediations before this one, or why there are none.
    pub inputs: Result<Map, String>,
}
