//! The ways in which a command can end without success.

use std::path::PathBuf;

/// Why a command did not succeed. Each variant has its own exit status.
#[derive(Debug)]
pub enum CommandError {
    /// The command line, or a file that it names, is invalid. Nothing was started.
    Usage(String),
    /// The command was valid, but its work failed.
    Failed(provhost::Error),
    /// The work on the deployment whose state is at this path failed. Its errors have hints of their own.
    DeploymentFailed(Box<provhost::Error>, PathBuf),
    /// `diff` or `plan`, with `--exit-code`, found changes.
    HasChanges,
}

pub type Result<T, E = CommandError> = std::result::Result<T, E>;

impl CommandError {
    pub fn usage(reason: impl ToString) -> CommandError {
        CommandError::Usage(reason.to_string())
    }

    pub fn failed(reason: impl Into<String>) -> CommandError {
        CommandError::Failed(provhost::Error::Invalid(reason.into()))
    }

    pub fn cannot_listen_for_signals(error: std::io::Error) -> CommandError {
        CommandError::failed(format!("cannot listen for signals: {error}"))
    }

    /// Returns whether the reader of our output has closed it, as `head` does once it has enough.
    pub fn is_broken_pipe(&self) -> bool {
        matches!(self, CommandError::Failed(provhost::Error::Io { kind: std::io::ErrorKind::BrokenPipe, .. }))
    }
}

impl From<provhost::Error> for CommandError {
    fn from(error: provhost::Error) -> CommandError {
        CommandError::Failed(error)
    }
}
