//! The constructors and methods of [`Error`].

use std::path::Path;
use std::{fmt, io};

use super::{Error, Failure, Origin, Problem, Result};
use crate::resource::{Resource, Urn};

impl Error {
    /// Creates the error for a provider to return when a call failed and changed nothing.
    pub fn failed(message: impl fmt::Display) -> Error {
        Failure::new(message).into()
    }

    /// Creates the error for a provider to return when one input is invalid. For several inputs, build a [`Failure`].
    pub fn property(path: impl Into<String>, reason: impl Into<String>) -> Error {
        Failure::default().with_property(path, reason).into()
    }

    /// Creates the error for a provider to return when a call failed, but `resource` exists anyway.
    pub fn with_partial(message: impl fmt::Display, resource: Resource) -> Error {
        Failure::new(message).with_partial(resource).into()
    }

    /// Creates the error for a provider to return from an operation that it does not implement.
    pub fn unimplemented() -> Error {
        Error::Unimplemented { origin: Origin::default() }
    }

    /// Creates an [`Error::Io`]. Word `action` to follow "cannot", such as "read a.json".
    pub fn io(action: impl Into<String>, error: &io::Error) -> Error {
        // An `io::Error` cannot be cloned.
        let copy = match error.raw_os_error() {
            Some(code) => io::Error::from_raw_os_error(code),
            None => io::Error::new(error.kind(), error.to_string()),
        };
        Error::Io { action: action.into(), kind: error.kind(), message: error.to_string(), source: copy.into() }
    }

    /// Creates the error for a [store](crate::store::Store) to return when a write names the wrong revision.
    pub fn conflict(name: impl Into<String>) -> Error {
        Error::Conflict { name: name.into() }
    }

    /// Creates the error for a [store](crate::store::Store) to return when someone else holds a name's lock.
    pub fn locked(name: impl Into<String>) -> Error {
        Error::Locked { path: name.into().into() }
    }

    /// Creates the error for a [store](crate::store::Store) to return when it fails, as in `.map_err(Error::store)`.
    pub fn store(message: impl fmt::Display) -> Error {
        Error::Store { message: message.to_string() }
    }

    /// Returns the resource that exists despite this error, if any. Store it, or you lose track of it.
    pub fn partial(&self) -> Option<&Resource> {
        match self {
            Error::Failed(failure) => failure.partial.as_ref(),
            Error::PartlyReplaced { new, old, .. } => new.as_deref().or(old.as_deref()),
            Error::Unsaved { resource, .. } => resource.as_deref(),
            Error::Step { source, .. } => source.partial(),
            _ => None,
        }
    }

    /// Whether the call may have changed something that [`partial`](Error::partial) does not show. It is always false
    /// for a call that only reads or plans.
    pub fn is_uncertain(&self) -> bool {
        if self.origin().is_some_and(|origin| origin.read_only) {
            return false;
        }
        match self {
            Error::Aborted { .. } | Error::Timeout { .. } | Error::Disconnected { .. } => true,
            Error::Exited { mid_call, .. } => *mid_call,
            Error::Failed(failure) => failure.uncertain,
            Error::PartlyReplaced { source, .. } | Error::Step { source, .. } => source.is_uncertain(),
            Error::Several(errors) => errors.iter().any(Error::is_uncertain),
            _ => false,
        }
    }

    /// Whether the plugin has exited, lost its connection or been closed, so that its handle accepts no more calls.
    pub fn is_plugin_dead(&self) -> bool {
        match self {
            Error::Exited { .. } | Error::Disconnected { .. } | Error::Closed(_) => true,
            Error::PartlyReplaced { source, .. } | Error::Step { source, .. } => source.is_plugin_dead(),
            _ => false,
        }
    }

    /// Returns the plugin and operation, if this error came from a call to a plugin.
    pub fn origin(&self) -> Option<&Origin> {
        match self {
            Error::Aborted { origin }
            | Error::Timeout { origin }
            | Error::Exited { origin, .. }
            | Error::Disconnected { origin, .. }
            | Error::Unimplemented { origin } => Some(origin),
            Error::Failed(failure) => Some(&failure.origin),
            Error::Step { source, .. } => source.origin(),
            _ => None,
        }
    }

    /// Returns the URN of the resource that this error is about, if any.
    pub fn urn(&self) -> Option<&Urn> {
        match self {
            Error::NeedsReplacement { urn, .. }
            | Error::Protected { urn }
            | Error::Pending { urn }
            | Error::Gone { urn, .. }
            | Error::StalePlan { urn, .. }
            | Error::UnverifiedInputs { urn, .. }
            | Error::MissingWriteOnly { urn, .. }
            | Error::ConfigChanged { urn, .. }
            | Error::Unreachable { urn, .. }
            | Error::ProviderChanged { urn, .. }
            | Error::WorkingDirGone { urn, .. }
            | Error::UnsupportedOptions { urn, .. }
            | Error::PartlyReplaced { urn, .. }
            | Error::Unsaved { urn, .. } => Some(urn),
            Error::Step { source, .. } => source.urn(),
            other => other.origin()?.urn.as_ref(),
        }
    }

    /// Creates the error for a call that may have changed something, such as one whose response is unusable.
    pub(crate) fn uncertain(message: impl fmt::Display) -> Error {
        Failure::new(message).with_uncertain_effect().into()
    }

    /// Returns `Ok` for no errors, the error itself for one, and [`Error::Several`] for more.
    pub(crate) fn from_all(mut errors: Vec<Error>) -> Result<()> {
        match errors.len() {
            0 => Ok(()),
            1 => Err(errors.remove(0)),
            _ => Err(Error::Several(errors)),
        }
    }

    /// Returns an [`Error::NotFound`] with no suggestion.
    pub(crate) fn not_found(plugin: String, searched: Vec<String>) -> Error {
        Error::NotFound { plugin, searched, suggestion: None, installable: None }
    }

    /// Creates an [`Error::File`].
    pub(crate) fn file(path: &Path, reason: impl fmt::Display) -> Error {
        Error::File { path: path.into(), reason: reason.to_string() }
    }

    /// Sets the error's origin to `call`, unless it already names a plugin.
    pub(crate) fn with_origin(mut self, call: &Origin) -> Error {
        let origin = match &mut self {
            Error::Aborted { origin }
            | Error::Timeout { origin }
            | Error::Exited { origin, .. }
            | Error::Disconnected { origin, .. }
            | Error::Unimplemented { origin } => origin,
            Error::Failed(failure) => &mut failure.origin,
            Error::Several(errors) => {
                return Error::Several(errors.drain(..).map(|each| each.with_origin(call)).collect());
            }
            _ => return self,
        };
        if origin.plugin.is_empty() {
            origin.clone_from(call);
        }
        self
    }

    /// Applies `scrub` to each text in this error that may have come from a plugin.
    pub(crate) fn scrubbed_by(mut self, scrub: &dyn Fn(&str) -> String) -> Error {
        let texts: Vec<&mut String> = match &mut self {
            Error::Exited { stderr, .. } => stderr.iter_mut().collect(),
            Error::Failed(failure) => {
                let Failure { message, properties, missing_keys, .. } = &mut **failure;
                let problems = properties.iter_mut().chain(missing_keys);
                problems.flat_map(|Problem { path, reason }| [path, reason]).chain([message]).collect()
            }
            Error::Start { reason, output, .. } => output.iter_mut().chain([reason]).collect(),
            Error::Disconnected { reason, .. }
            | Error::Refused { reason, .. }
            | Error::Invalid(reason)
            | Error::Store { message: reason }
            | Error::File { reason, .. } => vec![reason],
            Error::Program { reason, .. } => reason.iter_mut().collect(),
            Error::Io { action, kind, message, source } => {
                let scrubbed = scrub(message);
                if scrubbed != *message {
                    *source = io::Error::new(*kind, scrubbed).into();
                }
                vec![action, message]
            }
            Error::Several(errors) => {
                return Error::Several(errors.drain(..).map(|each| each.scrubbed_by(scrub)).collect());
            }
            _ => Vec::new(),
        };
        for text in texts {
            *text = scrub(text);
        }
        self
    }
}
