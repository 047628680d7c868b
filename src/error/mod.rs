//! [`Error`], the one error type. An error that leaves a host names its plugin and operation, and contains no known
//! secret.

mod details;
mod methods;
mod panics;
mod text;

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

pub use details::{Cause, Failure, Origin, ReplaceReason};
pub(crate) use panics::{catch_panic, ignore_panic};
use semver::Version;
pub(crate) use text::{Commas, Exit, Named};
use text::{IfSome, IndentedLines, LastOutput, why_undecryptable};

use crate::resource::{Resource, Urn};
pub use crate::value::problem::Problem;
use crate::value::{PropertyPath, Value};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
///
/// After a failed create, update or delete, check [`partial`](Error::partial) for a resource that exists anyway, and
/// [`is_uncertain`](Error::is_uncertain) for whether anything else may have changed.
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
    /// The run was stopped. A call to a provider changed nothing, but a provisioner may have done part of its work.
    #[error("the run was stopped")]
    Stopped,

    /// The host aborted the call before the plugin answered.
    #[error("{origin} was cut off before it answered{}", unknown_effect_clause(origin))]
    #[non_exhaustive]
    Aborted {
        /// The plugin and the operation.
        origin: Origin,
    },

    /// The call's deadline passed before the plugin answered.
    #[error("{origin} did not answer before its deadline{}", unknown_effect_clause(origin))]
    #[non_exhaustive]
    Timeout {
        /// The plugin and the operation.
        origin: Origin,
    },

    /// The plugin, host or run that the string names has been closed, and accepts no more calls.
    #[error("{0} is closed")]
    Closed(String),

    /// The plugin was not found in any of the places that were searched.
    #[error("{plugin} was not found; {}", advice_for_missing(searched, suggestion))]
    #[non_exhaustive]
    NotFound {
        /// The plugin's name, or the spec that was requested.
        plugin: String,
        /// Each place that was searched, with the reason that it did not match.
        searched: Vec<String>,
        /// The spec of an installed provider that was probably meant. The message then has this instead of the places.
        suggestion: Option<String>,
        /// The spec to install, if it is a provider that was searched for by name, and that a server could have.
        installable: Option<String>,
    },

    /// The plugin could not be downloaded, or failed a check. Nothing of it was installed.
    #[error("cannot install {plugin}: {reason}")]
    #[non_exhaustive]
    Install {
        /// The plugin that was requested.
        plugin: String,
        /// What went wrong.
        reason: String,
    },

    /// The lock file has a version that the request to install rules out, and the caller has not asked for an upgrade.
    #[error("cannot install {plugin}, because the lock file has version {locked}")]
    #[non_exhaustive]
    VersionLocked {
        /// The provider that was requested, with its constraints.
        plugin: String,
        /// The version in the lock file.
        locked: Box<Version>,
    },

    /// Starting the plugin, attaching to it or its handshake failed.
    #[error("{plugin} failed to start: {reason}{}", LastOutput("output", output))]
    #[non_exhaustive]
    Start {
        /// The plugin's name, or the spec that was requested.
        plugin: String,
        /// What went wrong.
        reason: String,
        /// The last lines of its standard output and standard error.
        output: Vec<String>,
    },

    /// The load callback, or the host itself, refused to load the plugin.
    #[error("{plugin} was refused: {reason}")]
    #[non_exhaustive]
    Refused {
        /// The plugin's name, or the spec that was requested.
        plugin: String,
        /// Why it was refused.
        reason: String,
    },

    /// The plugin's process exited unexpectedly, during this call or before it.
    #[error("{origin} failed because the plugin {}{}", Exit(*status), LastOutput("standard error", stderr))]
    #[non_exhaustive]
    Exited {
        /// The plugin and the operation.
        origin: Origin,
        /// Its exit status, or `None` if other code has already reaped the process.
        status: Option<ExitStatus>,
        /// The last lines of its standard error.
        stderr: Vec<String>,
        /// Whether the call had been sent, so that its effect is unknown.
        mid_call: bool,
    },

    /// The connection to the plugin broke, and the plugin is not known to have exited.
    #[error("{origin} lost its connection: {reason}")]
    #[non_exhaustive]
    Disconnected {
        /// The plugin and the operation.
        origin: Origin,
        /// How the connection broke.
        reason: String,
    },

    /// The plugin does not implement this operation.
    #[error("{origin} is not implemented")]
    #[non_exhaustive]
    Unimplemented {
        /// The plugin and the operation.
        origin: Origin,
    },

    /// The plugin reported a failure, or sent an invalid response.
    #[error("{0}")]
    Failed(Box<Failure>),

    /// An argument or input from the caller is invalid. Nothing was sent to the plugin.
    #[error("{0}")]
    Invalid(String),

    /// The call that the string names would wait forever for its own thread. Closing the host from a callback is an
    /// example.
    #[error("{0} would wait for its own thread")]
    WouldDeadlock(&'static str),

    /// A system call failed.
    #[error("cannot {action}: {message}")]
    #[non_exhaustive]
    Io {
        /// What was being done, worded to follow "cannot", such as "read a.json".
        action: String,
        /// The kind of the system's error.
        kind: io::ErrorKind,
        /// The text of the system's error.
        message: String,
        /// The system's error.
        source: Cause<io::Error>,
    },

    /// A file, such as a record, project file or checkpoint, is damaged or is not in the expected format.
    #[error("{}: {reason}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },

    /// A Pulumi program failed.
    #[error("the program failed{}", IfSome(": ", reason))]
    #[non_exhaustive]
    Program {
        /// What went wrong, or `None` if the program has already reported that as events.
        reason: Option<String>,
        /// The resources that it declared, and that were refused because a query is read-only.
        refused: Vec<Urn>,
    },

    /// The change requires replacing the resource, and the caller has not allowed that.
    #[error("{} has to be replaced, because {reason}", Named(urn))]
    #[non_exhaustive]
    NeedsReplacement {
        /// The resource.
        urn: Urn,
        /// Why it has to be replaced.
        reason: ReplaceReason,
    },

    /// The resource has the option `protect`, and the change would delete it.
    #[error("{} is protected; first update it without the option protect", Named(urn))]
    #[non_exhaustive]
    Protected {
        /// The resource.
        urn: Urn,
    },

    /// An earlier create was interrupted, so the resource may exist. Continuing would erase the only evidence of that.
    ///
    /// Import the resource into the record, or if it does not exist, forget the pending create.
    #[error("a create did not finish, so {} may exist, with an id that is not known", Named(urn))]
    #[non_exhaustive]
    Pending {
        /// The resource.
        urn: Urn,
    },

    /// The provider reports that the resource does not exist.
    #[error("there is no {} with the id {}", urn.type_token(), id.json())]
    #[non_exhaustive]
    Gone {
        /// The resource.
        urn: Urn,
        /// The id that was looked for.
        id: Value,
    },

    /// The plan is out of date, because something that it was made from has changed. Plan again.
    ///
    /// Nothing was sent, unless a deployment reports that one of its deletes took the resource with it.
    #[error("the plan for {} is out of date, because {reason}", Named(urn))]
    #[non_exhaustive]
    StalePlan {
        /// The resource.
        urn: Urn,
        /// What has changed.
        reason: &'static str,
    },

    /// The resource's inputs were inferred when it was imported, and the planned change may be due to a wrong guess.
    #[error(
        "the inputs of {} were inferred when it was imported, and may be wrong; with them, an update may change {}",
        Named(urn),
        Commas(paths)
    )]
    #[non_exhaustive]
    UnverifiedInputs {
        /// The resource.
        urn: Urn,
        /// The properties that the update may change, although the caller did not ask to change them.
        paths: Vec<PropertyPath>,
    },

    /// The change lacks write-only inputs that the resource was given before. Those are never stored, so supply them
    /// again, or set them to null to drop them.
    #[error(
        "{} has write-only inputs, which are not stored and have to be given with each change: {}{}",
        Named(urn),
        Commas(paths),
        IfSome("\nWithout them, ", source)
    )]
    #[non_exhaustive]
    MissingWriteOnly {
        /// The resource.
        urn: Urn,
        /// The inputs that are missing.
        paths: Vec<PropertyPath>,
        /// The provider's error, if it could not even plan the change without them.
        source: Option<Cause<Error>>,
    },

    /// The provider's configuration differs from the one in the record, and the caller has not accepted that.
    #[error(
        "the provider's {} is not what {} was created with, so it may point to another account or location",
        Commas(keys),
        Named(urn)
    )]
    #[non_exhaustive]
    ConfigChanged {
        /// The resource.
        urn: Urn,
        /// The paths in the configuration that differ.
        keys: Vec<String>,
    },

    /// The provider's configuration or directory differs from the recorded one, and the provider did not find the
    /// resource, or says that it would not. The resource may still exist, and nothing was changed.
    #[error("with another {}, the provider cannot find {}, which may still exist", Commas(keys), Named(urn))]
    #[non_exhaustive]
    Unreachable {
        /// The resource.
        urn: Urn,
        /// The configuration keys whose change makes the provider look elsewhere.
        keys: Vec<String>,
    },

    /// The version of the provider that the record names is not installed, or a lock file selects another. The caller
    /// has not accepted the other version.
    #[error(
        "{} is managed by version {recorded} of its provider, which {}{}",
        Named(urn),
        why_unavailable(lock_file),
        IfSome("; there is ", found)
    )]
    #[non_exhaustive]
    ProviderChanged {
        /// The resource.
        urn: Urn,
        /// The version in the record.
        recorded: Box<Version>,
        /// The version of the provider that was found, if it has one.
        found: Option<Box<Version>>,
        /// The lock file that selected it, if one did.
        lock_file: Option<PathBuf>,
    },

    /// The working directory of the record's provider no longer exists. In any other, relative paths would name
    /// different files.
    #[error("the provider of {} runs in {}, which is gone", Named(urn), directory.display())]
    #[non_exhaustive]
    WorkingDirGone {
        /// The resource.
        urn: Urn,
        /// The missing directory.
        directory: PathBuf,
    },

    /// A resource that was captured from a program has options that a record does not support.
    #[error("{} has options that are not supported: {}", Named(urn), Commas(options))]
    #[non_exhaustive]
    UnsupportedOptions {
        /// The resource.
        urn: Urn,
        /// Their names, as Pulumi spells them.
        options: Vec<String>,
    },

    /// A replacement through a provider's handle failed between its create and its delete, in either order. Store both
    /// `old` and `new`, or you lose track of them.
    #[error("{} was only partly replaced: {source}", Named(urn))]
    #[non_exhaustive]
    PartlyReplaced {
        /// The resource.
        urn: Urn,
        /// The old resource, unless it was deleted.
        old: Option<Box<Resource>>,
        /// The new resource, if it was created.
        new: Option<Box<Resource>>,
        /// Why the second step failed.
        source: Cause<Error>,
    },

    /// The record is locked, because it is already open elsewhere.
    #[error("{}: another command or thread is using it", path.display())]
    #[non_exhaustive]
    Locked {
        /// The record.
        path: PathBuf,
    },

    /// A store refused a write, because someone else has written or removed the record since it was opened. Open it
    /// again. If a resource had already been changed, this is the source of an [`Error::Unsaved`] instead.
    #[error("{name}: someone else has changed the record since it was opened")]
    #[non_exhaustive]
    Conflict {
        /// The record's name in its store.
        name: String,
    },

    /// A store failed, for a reason of its own.
    #[error("the store failed: {message}")]
    #[non_exhaustive]
    Store {
        /// What the store said.
        message: String,
    },

    /// The host has no key or passphrase, and there is no directory that could hold a key file.
    #[error(
        "there is no key for stored secrets; set PROVHOST_KEY or call HostBuilder::encryption_key. \
         `openssl rand -hex 32` makes a new key"
    )]
    NoKey,

    /// A new record cannot be created, because it already exists.
    #[error("{}: it already exists; update or delete its resource, or choose another name", path.display())]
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
    #[error("{}: its secrets are encrypted, and {}", path.display(), why_undecryptable(*missing, *needs_passphrase, key_file.as_deref()))]
    #[non_exhaustive]
    WrongKey {
        /// The file.
        path: PathBuf,
        /// Whether there was no key or passphrase at all.
        missing: bool,
        /// Where the key was looked for, unless the file needs a passphrase or is in no directory.
        key_file: Option<PathBuf>,
        /// Whether it is a passphrase that the file needs, rather than a key.
        needs_passphrase: bool,
    },

    /// A resource was changed, and then its record could not be written.
    #[error("{source}; {}", where_state_survives(copy, resource))]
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

    /// One resource, data or provider of a deployment failed.
    #[error("{name}: {source}")]
    #[non_exhaustive]
    Step {
        /// Its name in the deployment.
        name: String,
        /// Why it failed.
        source: Cause<Error>,
    },

    /// More than one thing failed.
    #[error("{} failures:{}", .0.len(), IndentedLines(.0))]
    Several(Vec<Error>),
}

/// The end of the message for a call that got no answer. It is empty if the call changes nothing.
fn unknown_effect_clause(origin: &Origin) -> &'static str {
    if origin.read_only { "" } else { ", so its effect is unknown" }
}

/// The end of the message for [`Error::NotFound`].
fn advice_for_missing(searched: &[String], suggestion: &Option<String>) -> String {
    match suggestion {
        Some(spec) => format!("did you mean {spec}?"),
        None => format!("install it, or name the directory that has it. Looked in:{}", IndentedLines(searched)),
    }
}

/// The middle of the message for [`Error::ProviderChanged`].
fn why_unavailable(lock_file: &Option<PathBuf>) -> String {
    match lock_file {
        Some(path) => format!("{} does not select", path.display()),
        None => "is not installed".into(),
    }
}

/// The end of the message for [`Error::Unsaved`]: where the record was saved instead, or else what it should hold.
fn where_state_survives(copy: &Option<PathBuf>, resource: &Option<Box<Resource>>) -> String {
    match (copy, resource) {
        (Some(copy), _) => {
            format!(
                "the record was saved as {} instead. Its key, if it has one, is in that directory too",
                copy.display()
            )
        }
        (None, Some(resource)) => format!("the resource's id is {}", resource.id_value()),
        (None, None) => "it should hold no resource".into(),
    }
}
