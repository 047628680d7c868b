//! What can go wrong. An error that leaves a host names its plugin and operation, and holds no known secret.

use std::fmt;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use crate::resource::{Resource, Urn};
use crate::value::Secrets;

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
    #[error("{origin} was cut off before it answered, so its effect is unknown")]
    Aborted {
        /// The plugin and the operation.
        origin: Origin,
    },

    /// The call's deadline passed before the plugin answered.
    #[error("{origin} did not answer before its deadline, so its effect is unknown")]
    Timeout {
        /// The plugin and the operation.
        origin: Origin,
    },

    /// The named plugin, host or run has ended and takes no more calls.
    #[error("{0} is closed")]
    Closed(String),

    /// The plugin is in none of the places that were searched.
    #[error("{plugin} was not found; install it, or name the folder that has it. Looked in:{}", Lines(searched))]
    NotFound {
        /// Its name, or what was asked for.
        plugin: String,
        /// Each place, with why it would not do.
        searched: Vec<String>,
    },

    /// The plugin could not be started, attached to or greeted.
    #[error("{plugin} failed to start: {reason}{}", Quoted("output", output))]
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
    Refused {
        /// Its name, or what was asked for.
        plugin: String,
        /// Why.
        reason: String,
    },

    /// The plugin's process ended by itself, during this call or before it.
    #[error("{origin} failed because the plugin {}{}", Exit(*status), Quoted("standard error", stderr))]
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
    Disconnected {
        /// The plugin and the operation.
        origin: Origin,
        /// Why.
        reason: String,
    },

    /// The plugin does not have this operation.
    #[error("{origin} is not implemented")]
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
    Io {
        /// What was being done, to be read after "cannot".
        action: String,
        /// The kind of the system's error.
        kind: io::ErrorKind,
        /// Its text.
        message: String,
    },

    /// A record, project file or checkpoint is unusable, or does not allow what was asked.
    #[error("{}: {reason}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// Why.
        reason: String,
    },

    /// A program failed.
    #[error("the program failed{}", reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default())]
    Program {
        /// Absent if the program has reported that itself, as events.
        reason: Option<String>,
        /// The resources that it declared and a query would not have.
        refused: Vec<Urn>,
    },

    /// More than one thing failed.
    #[error("{} failures:{}", .0.len(), Lines(.0))]
    Several(Vec<Error>),
}

/// The plugin and operation that an error came from. The host fills it in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The plugin's name.
    pub plugin: String,
    /// The operation, such as `Create`.
    pub operation: &'static str,
}

/// A plugin's own account of why a call failed.
#[derive(Clone, Debug, Default)]
pub struct Failure {
    /// Who failed, and at what.
    pub origin: Origin,
    /// What went wrong. May be empty when the lists say it all.
    pub message: String,
    /// The inputs that were refused.
    pub properties: Vec<Problem>,
    /// The configuration that is missing, each key with its description.
    pub missing_keys: Vec<Problem>,
    /// A resource that exists in spite of the failure. Keep it, or it is lost.
    pub partial: Option<Resource>,
    /// Whether the plugin may have changed something that `partial` does not show.
    pub uncertain: bool,
}

/// What is wrong with one property or configuration key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The key or property path. Empty when the problem is with the whole.
    pub path: String,
    /// What is wrong with it.
    pub reason: String,
}

impl Error {
    /// For providers: the call failed and changed nothing.
    pub fn failed(message: impl fmt::Display) -> Error {
        Failure { message: message.to_string(), ..Failure::default() }.into()
    }

    /// For providers: one input is unacceptable. [`Failure::properties`] takes several.
    pub fn property(path: impl Into<String>, reason: impl Into<String>) -> Error {
        Failure { properties: vec![Problem { path: path.into(), reason: reason.into() }], ..Failure::default() }.into()
    }

    /// For providers: the call failed, but this resource exists.
    pub fn with_partial(message: impl fmt::Display, resource: Resource) -> Error {
        Failure { message: message.to_string(), partial: Some(resource), ..Failure::default() }.into()
    }

    /// For providers: there is no such operation.
    pub fn unimplemented() -> Error {
        Error::Unimplemented { origin: Origin::default() }
    }

    /// The resource that exists in spite of this error.
    pub fn partial(&self) -> Option<&Resource> {
        if let Error::Failed(failure) = self { failure.partial.as_ref() } else { None }
    }

    /// Whether the call may have changed something that [`partial`](Error::partial) does not show.
    pub fn is_uncertain(&self) -> bool {
        match self {
            Error::Aborted { .. } | Error::Timeout { .. } | Error::Disconnected { .. } => true,
            Error::Exited { mid_call, .. } => *mid_call,
            Error::Failed(failure) => failure.uncertain,
            Error::Several(errors) => errors.iter().any(Error::is_uncertain),
            _ => false,
        }
    }

    /// The plugin did something, and what it said of it cannot be used.
    pub(crate) fn uncertain(message: impl fmt::Display) -> Error {
        Failure { message: message.to_string(), uncertain: true, ..Failure::default() }.into()
    }

    /// Nothing, the one error, or all of them.
    pub(crate) fn from_all(mut errors: Vec<Error>) -> Result<()> {
        if errors.len() > 1 { Err(Error::Several(errors)) } else { errors.pop().map_or(Ok(()), Err) }
    }

    pub(crate) fn file(path: &Path, reason: impl fmt::Display) -> Error {
        Error::File { path: path.into(), reason: reason.to_string() }
    }

    pub(crate) fn io(action: impl Into<String>, error: &io::Error) -> Error {
        Error::Io { action: action.into(), kind: error.kind(), message: error.to_string() }
    }

    /// Readies an error to leave the host: says where it came from, and scrubs its text.
    pub(crate) fn leaving(mut self, plugin: &str, operation: &'static str, secrets: &Secrets) -> Error {
        let (origin, texts): (_, Vec<&mut String>) = match &mut self {
            Error::Aborted { origin } | Error::Timeout { origin } | Error::Unimplemented { origin } => {
                (Some(origin), vec![])
            }
            Error::Exited { origin, stderr, .. } => (Some(origin), stderr.iter_mut().collect()),
            Error::Disconnected { origin, reason } => (Some(origin), vec![reason]),
            Error::Failed(failure) => {
                let Failure { origin, message, properties, missing_keys, .. } = &mut **failure;
                let problems = properties.iter_mut().chain(missing_keys);
                (Some(origin), problems.flat_map(|Problem { path, reason }| [path, reason]).chain([message]).collect())
            }
            Error::Start { reason, output, .. } => (None, output.iter_mut().chain([reason]).collect()),
            Error::Refused { reason, .. } | Error::Invalid(reason) | Error::File { reason, .. } => (None, vec![reason]),
            Error::Program { reason, .. } => (None, reason.iter_mut().collect()),
            Error::Io { action, message, .. } => (None, vec![action, message]),
            Error::Several(errors) => {
                return Error::Several(errors.drain(..).map(|each| each.leaving(plugin, operation, secrets)).collect());
            }
            Error::Stopped | Error::Closed(_) | Error::NotFound { .. } | Error::WouldDeadlock(_) => (None, vec![]),
        };
        texts.into_iter().for_each(|text| *text = secrets.scrub(text));
        if let Some(origin) = origin.filter(|origin| origin.plugin.is_empty()) {
            *origin = Origin { plugin: plugin.into(), operation };
        }
        self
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
        write!(f, "{}", Lines(&self.properties))?;
        for key in &self.missing_keys {
            write!(f, "\n  set the missing config key {key}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let between = if self.path.is_empty() || self.reason.is_empty() { "" } else { ": " };
        write!(f, "{}{between}{}", self.path, self.reason)
    }
}

/// Items on indented lines of their own.
struct Lines<'a, T>(&'a [T]);

impl<T: fmt::Display> fmt::Display for Lines<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|item| write!(f, "\n  {}", item.to_string().replace('\n', "\n  ")))
    }
}

struct Quoted<'a>(&'static str, &'a [String]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.1.is_empty() { Ok(()) } else { write!(f, "\nIts last {}:{}", self.0, Lines(self.1)) }
    }
}

/// How a process ended, as a predicate. There is no status when someone else reaped it.
pub(crate) struct Exit(pub(crate) Option<ExitStatus>);

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.map(|status| (status, status.code())) {
            Some((_, Some(code))) => write!(f, "exited with status {code}"),
            Some((signal, None)) => write!(f, "was ended by {signal}"),
            None => f.write_str("exited"),
        }
    }
}
