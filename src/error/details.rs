//! The parts of an [`Error`]: where it came from, what a plugin said, and what caused it.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Error;
use super::text::{Commas, IndentedLines};
use crate::resource::{Resource, Urn};
use crate::value::problem::Problem;

/// The plugin and operation that an error came from. The host fills it in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The plugin's name.
    pub plugin: String,
    /// The operation, such as `Create`.
    pub operation: &'static str,
    /// The resource that the operation was about.
    pub urn: Option<Urn>,
    /// Whether the operation is one that changes no resource, such as `Check` or `Read`.
    pub read_only: bool,
}

/// A failure that a plugin reported, with its details.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Failure {
    /// The plugin and the operation that failed.
    pub origin: Origin,
    /// What went wrong. It may be empty if `properties` or `missing_keys` explain the failure.
    pub message: String,
    /// The inputs that the plugin rejected.
    pub properties: Vec<Problem>,
    /// The configuration keys that are missing, each with its description.
    pub missing_keys: Vec<Problem>,
    /// A resource that exists despite the failure. Store it, or you lose track of it.
    pub partial: Option<Resource>,
    /// Whether the plugin may have changed something that `partial` does not show.
    pub uncertain: bool,
    /// Whether the provider finished the call, and `uncertain` is set only because its error does not say what kind of
    /// failure it was. Every error from Pulumi's Terraform bridge is like that, and nearly all of those calls changed
    /// nothing.
    pub(crate) unclassified: bool,
}

impl Failure {
    /// Creates a failure that changed nothing.
    pub fn new(message: impl fmt::Display) -> Failure {
        Failure { message: message.to_string(), ..Failure::default() }
    }

    /// Adds an input that was rejected.
    #[must_use]
    pub fn with_property(mut self, path: impl Into<String>, reason: impl Into<String>) -> Failure {
        self.properties.push(Problem::new(path, reason));
        self
    }

    /// Adds a configuration key that is missing.
    #[must_use]
    pub fn with_missing_key(mut self, key: impl Into<String>, description: impl Into<String>) -> Failure {
        self.missing_keys.push(Problem::new(key, description));
        self
    }

    /// Adds the resource that exists despite the failure.
    #[must_use]
    pub fn with_partial(self, resource: Resource) -> Failure {
        Failure { partial: Some(resource), ..self }
    }

    /// Records that the call may have changed something.
    #[must_use]
    pub fn with_uncertain_effect(self) -> Failure {
        Failure { uncertain: true, ..self }
    }
}

/// Why a resource has to be replaced. `Display` words it to follow "because".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReplaceReason {
    /// These properties changed, and cannot be updated in place.
    Changed(Vec<String>),
    /// These keys of the provider's configuration changed, so that the provider can no longer find the resource.
    ConfigChanged(Vec<String>),
    /// Its creation failed part-way.
    Tainted,
    /// The caller asked for a replacement.
    Requested,
}

/// The underlying error of an [`Error`], in a form that can be cloned. It dereferences to that error, which is also
/// what [`source`](std::error::Error::source) returns.
#[derive(Debug)]
pub struct Cause<E>(Arc<E>);

impl<E> From<E> for Cause<E> {
    fn from(error: E) -> Cause<E> {
        Cause(Arc::new(error))
    }
}

impl<E> Clone for Cause<E> {
    fn clone(&self) -> Cause<E> {
        Cause(self.0.clone())
    }
}

impl<E> Deref for Cause<E> {
    type Target = E;

    fn deref(&self) -> &E {
        &self.0
    }
}

impl<E: fmt::Display> fmt::Display for Cause<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for ReplaceReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ReplaceReason::Changed(paths) => write!(f, "{} changed", Commas(paths)),
            ReplaceReason::ConfigChanged(keys) => write!(f, "the provider's {} changed", Commas(keys)),
            ReplaceReason::Tainted => f.write_str("it was only partly created"),
            ReplaceReason::Requested => f.write_str("a replacement was requested"),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        Error::Failed(Box::new(failure))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.plugin.is_empty() {
            f.write_str("the call")
        } else {
            write!(f, "{} on {}", self.operation, self.plugin)
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed:", self.origin)?;
        if !self.message.is_empty() {
            write!(f, " {}", self.message.trim_end())?;
        }
        write!(f, "{}", IndentedLines(&self.properties))?;
        for key in &self.missing_keys {
            write!(f, "\n  set the missing config key {key}")?;
        }
        Ok(())
    }
}
