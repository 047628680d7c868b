//! What can go wrong. An error that leaves a host names its plugin and operation, and holds no known secret.

mod details;
mod methods;
mod text;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitStatus;

pub use details::{Cause, Failure, Origin, ReplaceReason};
use semver::Version;
pub(crate) use text::{Commas, Exit, Named};
use text::{Lines, Optional, Quoted, lacking_key};

use crate::resource::{Resource, Urn};
pub use crate::value::problem::Problem;
use crate::value::{PropertyPath, Value};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed.
///
/// After a create, update or delete, look at [`partial`](Error::partial) and [`is_uncertain`](Error::is_uncertain).
///
/// ```
/// use provhost::{Config, Error, Host, props};
///
/// let host = Host::from_env()?;
/// let run = host.begin()?;
/// let fs = host.provider(&run, "fs", Config::default())?;
///
/// let error = fs.create(&run, "fs:index:File", props! { "path": "note" }).unwrap_err();
/// assert_eq!(error.to_string(), "Check on fs failed:\n  content: is required");
/// assert!(matches!(&error, Error::Failed(failure) if failure.properties[0].path == "content"));
/// assert!(error.partial().is_none() && !error.is_uncertain());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The run was stopped. A provider's call changed nothing; a provisioner's step may have been part-way.
    #[error("the run was stopped")]
    Stopped,

    /// The host cut the call off before the plugin answered.
    #[error("{origin} was cut off before it answered{}", unknown_effect(origin))]
    #[non_exhaustive]
    Aborted {
        /// The plugin and the operation.
        origin: Origin,
    },

    /// The call's deadline passed before the plugin answered.
    #[error("{origin} did not answer before its deadline{}", unknown_effect(origin))]
    #[non_exhaustive]
    Timeout {
        /// The plugin and the operation.
        origin: Origin,
    },

    /// The named plugin, host or run has ended and takes no more calls.
    #[error("{0} is closed")]
    Closed(String),

    /// The plugin is in none of the places that were searched.
    #[error("{plugin} was not found; install it, or name the folder that has it. Looked in:{}", Lines(searched))]
    #[non_exhaustive]
    NotFound {
        /// Its name, or what was asked for.
        plugin: String,
        /// Each place, with why it would not do.
        searched: Vec<String>,
    },

    /// The plugin could not be started, attached to or greeted.
    #[error("{plugin} failed to start: {reason}{}", Quoted("output", output))]
    #[non_exhaustive]
    Start {
        /// Its name, or what was asked for.
        plugin: String,
        /// Why.
        reason: String,
        /// Its last lines on both streams.
        output: Vec<String>,
    },

    /// The load callback, or the host, would not have the plugin.
    #[error("{plugin} was refused: {reason}")]
    #[non_exhaustive]
    Refused {
        /// Its name, or what was asked for.
        plugin: String,
        /// Why.
        reason: String,
    },

    /// The plugin's process ended by itself, during this call or before it.
    #[error("{origin} failed because the plugin {}{}", Exit(*status), Quoted("standard error", stderr))]
    #[non_exhaustive]
    Exited {
        /// The plugin and the operation.
        origin: Origin,
        /// Absent if someone else reaped it.
        status: Option<ExitStatus>,
        /// Its last lines there.
        stderr: Vec<String>,
        /// Whether the call had been sent, so that its effect is unknown.
        mid_call: bool,
    },

    /// The connection broke, and the plugin is not known to have exited.
    #[error("{origin} lost its connection: {reason}")]
    #[non_exhaustive]
    Disconnected {
        /// The plugin and the operation.
        origin: Origin,
        /// Why.
        reason: String,
    },

    /// The plugin does not have this operation.
    #[error("{origin} is not implemented")]
    #[non_exhaustive]
    Unimplemented {
        /// The plugin and the operation.
        origin: Origin,
    },

    /// The plugin answered with a failure, or with something that makes no sense.
    #[error("{0}")]
    Failed(Box<Failure>),

    /// Something that the caller gave is unusable. Nothing was sent.
    #[error("{0}")]
    Invalid(String),

    /// The named call could only have waited for the thread that made it.
    #[error("{0} would wait for its own thread")]
    WouldDeadlock(&'static str),

    /// The operating system refused something.
    #[error("cannot {action}: {message}")]
    #[non_exhaustive]
    Io {
        /// What was being done, to be read after "cannot".
        action: String,
        /// The kind of the system's error.
        kind: io::ErrorKind,
        /// Its text.
        message: String,
        /// The system's error.
        source: Cause<io::Error>,
    },

    /// A record, project file or checkpoint is damaged, or is not such a file.
    #[error("{}: {reason}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// Why.
        reason: String,
    },

    /// A program failed.
    #[error("the program failed{}", Optional(": ", reason))]
    #[non_exhaustive]
    Program {
        /// Absent if the program has reported that itself, as events.
        reason: Option<String>,
        /// The resources that it declared and a query would not have.
        refused: Vec<Urn>,
    },

    /// The change needs a new resource, and the caller has not allowed that.
    #[error("{} has to be replaced, because {reason}", Named(urn))]
    #[non_exhaustive]
    NeedsReplacement {
        /// The resource.
        urn: Urn,
        /// Why.
        reason: ReplaceReason,
    },

    /// The resource has the option `protect`, and the change would delete it.
    #[error("{} is protected; first update it from a program that does not protect it", Named(urn))]
    #[non_exhaustive]
    Protected {
        /// The resource.
        urn: Urn,
    },

    /// A create was interrupted, and going on would erase the only evidence of what it may have made. Import that
    /// resource into the record, or if there is none, forget the pending create.
    #[error("a create did not finish, so {} may exist, with an id that is not known", Named(urn))]
    #[non_exhaustive]
    Pending {
        /// The resource.
        urn: Urn,
    },

    /// The provider does not find the resource.
    #[error("there is no {} with the id {}", urn.type_token(), id.json())]
    #[non_exhaustive]
    Gone {
        /// The resource.
        urn: Urn,
        /// The id that was looked for.
        id: Value,
    },

    /// Something that a plan was made from has changed since. Nothing was sent. Plan again.
    #[error("the plan for {} is out of date, because {reason}", Named(urn))]
    #[non_exhaustive]
    StalePlan {
        /// The resource.
        urn: Urn,
        /// What has changed.
        reason: &'static str,
    },

    /// The resource was imported, its inputs were inferred, and the change may come from a wrong guess.
    #[error(
        "the inputs of {} were inferred when it was imported, and may be wrong; with them, an update may change {}",
        Named(urn),
        Commas(paths)
    )]
    #[non_exhaustive]
    UnverifiedInputs {
        /// The resource.
        urn: Urn,
        /// What the update may change, although the caller has not asked for that.
        paths: Vec<PropertyPath>,
    },

    /// The resource was given write-only inputs, which are stored nowhere, and the change lacks them. Give them again,
    /// or give them as null to drop them.
    #[error(
        "{} has write-only inputs, which are not stored and have to be given with each change: {}{}",
        Named(urn),
        Commas(paths),
        Optional("\nWithout them, ", source)
    )]
    #[non_exhaustive]
    MissingWriteOnly {
        /// The resource.
        urn: Urn,
        /// The inputs that are missing.
        paths: Vec<PropertyPath>,
        /// The provider's refusal, if it could not even plan without them.
        source: Option<Cause<Error>>,
    },

    /// The provider's configuration differs from the record's, and the caller has not accepted that.
    #[error("the provider's {} is not what {} was made with, and may lead somewhere else", Commas(keys), Named(urn))]
    #[non_exhaustive]
    ConfigChanged {
        /// The resource.
        urn: Urn,
        /// The paths in the configuration that differ.
        keys: Vec<String>,
    },

    /// With another configuration or folder than the recorded one, the provider did not find the resource, or says that
    /// it would not. The resource may still exist, and nothing was changed.
    #[error("with another {}, the provider does not reach {}, which may still exist", Commas(keys), Named(urn))]
    #[non_exhaustive]
    Unreachable {
        /// The resource.
        urn: Urn,
        /// The keys of the configuration that lead elsewhere.
        keys: Vec<String>,
    },

    /// The version of the provider that the record names is not installed, and the caller has not accepted another.
    #[error(
        "{} is managed by version {recorded} of its provider, which is not installed{}",
        Named(urn),
        Optional("; there is ", found)
    )]
    #[non_exhaustive]
    ProviderChanged {
        /// The resource.
        urn: Urn,
        /// The version in the record.
        recorded: Box<Version>,
        /// The version of the provider that was found, if it has one.
        found: Option<Box<Version>>,
    },

    /// The folder in which the record's provider runs does not exist, so relative paths would lead elsewhere.
    #[error("the provider of {} runs in {}, which is gone", Named(urn), folder.display())]
    #[non_exhaustive]
    FolderGone {
        /// The resource.
        urn: Urn,
        /// Where the folder should be.
        folder: PathBuf,
    },

    /// A captured resource has options that a record cannot honour.
    #[error("{} has options that are not supported: {}", Named(urn), Commas(options))]
    #[non_exhaustive]
    UnsupportedOptions {
        /// The resource.
        urn: Urn,
        /// Their names, as Pulumi spells them.
        options: Vec<String>,
    },

    /// A replacement through a provider's handle failed after its first half. Keep both resources, or they are lost.
    #[error("{} was only partly replaced: {source}", Named(urn))]
    #[non_exhaustive]
    PartlyReplaced {
        /// The resource.
        urn: Urn,
        /// The old resource, unless it was deleted.
        old: Option<Box<Resource>>,
        /// The new resource, if it was made.
        new: Option<Box<Resource>>,
        /// Why the other half failed.
        source: Cause<Error>,
    },

    /// Someone else has the record open.
    #[error("{}: another command is using it", path.display())]
    #[non_exhaustive]
    Locked {
        /// The record.
        path: PathBuf,
    },

    /// The file for a new record exists.
    #[error("{}: it already exists; update or delete its resource, or name another file", path.display())]
    #[non_exhaustive]
    RecordExists {
        /// The file.
        path: PathBuf,
    },

    /// The record does not exist.
    #[error("{}: there is no such record", path.display())]
    #[non_exhaustive]
    NoRecord {
        /// The file.
        path: PathBuf,
    },

    /// The file's secrets are encrypted, and the key or passphrase is missing or does not open them.
    #[error("{}: its secrets are encrypted, and {}", path.display(), lacking_key(*missing, key_file.as_deref()))]
    #[non_exhaustive]
    WrongKey {
        /// The file.
        path: PathBuf,
        /// Whether there was no key or passphrase at all.
        missing: bool,
        /// Where the key was looked for, unless it is a passphrase that the file needs.
        key_file: Option<PathBuf>,
    },

    /// A resource was changed, and then its record could not be written.
    #[error("{source}; {}", whereabouts(copy, resource))]
    #[non_exhaustive]
    Unsaved {
        /// The resource.
        urn: Urn,
        /// A temporary file with what the record should hold, unless that could not be written either.
        copy: Option<PathBuf>,
        /// The resource as it is now.
        resource: Option<Box<Resource>>,
        /// Why the write failed.
        source: Cause<Error>,
    },

    /// More than one thing failed.
    #[error("{} failures:{}", .0.len(), Lines(.0))]
    Several(Vec<Error>),
}

fn unknown_effect(origin: &Origin) -> &'static str {
    if origin.read_only { "" } else { ", so its effect is unknown" }
}

fn whereabouts(copy: &Option<PathBuf>, resource: &Option<Box<Resource>>) -> String {
    match (copy, resource) {
        (Some(copy), _) => format!("what it should hold is in {}", copy.display()),
        (None, Some(resource)) => format!("the resource's id is {}", resource.id_value()),
        (None, None) => "it should hold no resource".into(),
    }
}

/// Runs code that we did not write, and turns its panic into an error.
pub(crate) fn contain<T>(code: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::uncertain(format_args!("panicked: {}", text.unwrap_or("no message"))))
    })
}

/// Runs code that we did not write, where there is nobody to tell of its panic but the panic hook.
pub(crate) fn survive(code: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(code));
}
