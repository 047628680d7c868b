//! Runs commands on another machine, and tries to connect until the connection's timeout.
//!
//! Only a session whose remote shell never started is tried again, so no command ever runs twice.

use std::time::{Duration, Instant};

use super::LocalContext;
use super::connection::Connection;
use super::remote_command::RemoteCommand;
use super::session::{self, Progress};
use super::ssh::Ssh;
use crate::error::{Error, Origin, Result};
use crate::process::Ending;
use crate::provisioner::Lines;
use crate::run::Context;
use crate::sync;

/// What `ssh` prints when trying again cannot help, and the reason that we give for each.
const FATAL_SSH_ERRORS: [(&str, &str); 3] = [
    (
        "Host key verification failed",
        "a host key is not the expected one, or is new and known_hosts cannot be written. \
         If the machine was rebuilt, give its new host_key or bastion_host_key, or remove the old one from known_hosts",
    ),
    (
        "Load key",
        "the private key cannot be used; it may be damaged, or of a kind that SSH lacks, such as ECDSA on P224",
    ),
    ("invalid characters", "ssh refuses the name"),
];

/// Text that identifies the line to quote for a fatal error. `ssh` may print a page of warnings, of which only one line
/// names the machine or the key. The first entry matches both "Host key for" and "host key for".
const CAUSE_LINE_PARTS: [&str; 3] = ["ost key for", "is known for", "Load key"];

/// What `ssh` prints when a server has refused the keys and password that it offered.
const LOGIN_REFUSED: [&str; 2] = ["Permission denied", "Too many authentication failures"];

/// The exit status with which `ssh` reports a failure of its own. Any other means that it logged in.
const SSH_FAILED: i32 = 255;

const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(250);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(4);

/// A machine to run commands on.
pub(super) struct Remote<'a> {
    cx: &'a Context<'a>,
    ssh: Ssh<'a>,
    /// `USER@HOST:PORT`, for messages.
    name: String,
    connect_timeout: Duration,
}

impl<'a> Remote<'a> {
    /// Prepares the files that `ssh` needs. It does not connect yet.
    pub(super) fn new(cx: &'a Context<'a>, local: &'a LocalContext, connection: &Connection) -> Result<Remote<'a>> {
        let ssh = Ssh::prepare(local, connection)
            .map_err(|error| Error::failed(format_args!("cannot set up ssh: {error}")))?;
        let target = connection.target();
        let name = format!("{}@{}:{}", target.user, target.host, target.port);
        Ok(Remote { cx, ssh, name, connect_timeout: connection.timeout() })
    }

    /// Connects, runs the commands in order, and blocks until they have ended. What they print goes to `output`.
    pub(super) fn run(&self, commands: &[RemoteCommand<'_>], output: Lines) -> Result<()> {
        let connect_deadline = sync::deadline_in(self.connect_timeout);
        let mut pause = FIRST_RETRY_PAUSE;
        let mut ssh_output = String::new();
        loop {
            let (progress, ending) = self.try_each_login(commands, connect_deadline, output)?;
            if progress.has_completed(commands) {
                return Ok(());
            }
            self.fail_unless_retryable(commands, &progress, &ending)?;
            // An attempt that the timeout cut off has printed nothing. The output of an earlier attempt is then kept.
            let latest_output = progress.last_output.text();
            if !latest_output.is_empty() {
                ssh_output = latest_output;
            }
            if let Some(reason) = fatal_reason(&ssh_output) {
                let cause = ssh_output.lines().find(|line| CAUSE_LINE_PARTS.iter().any(|part| line.contains(part)));
                return Err(self.cannot_connect(reason, cause.unwrap_or(&ssh_output)));
            }
            self.wait_to_retry(pause, connect_deadline, &ssh_output)?;
            pause = (pause * 2).min(MAX_RETRY_PAUSE);
        }
    }

    /// Runs a session with each login in turn, for as long as the server refuses them.
    fn try_each_login(
        &self,
        commands: &[RemoteCommand<'_>],
        connect_deadline: Option<Instant>,
        output: Lines,
    ) -> Result<(Progress, Ending)> {
        let mut login_index = 0;
        loop {
            let (progress, ending) = session::run(self.cx, &self.ssh, login_index, commands, connect_deadline, output)?;
            let ssh_output = progress.last_output.text();
            let is_refused = !progress.has_shell_started()
                && matches!(ending, Ending::Exited(_))
                && LOGIN_REFUSED.iter().any(|message| ssh_output.contains(message))
                && fatal_reason(&ssh_output).is_none();
            login_index += 1;
            if !is_refused || login_index == self.ssh.login_count() {
                return Ok((progress, ending));
            }
        }
    }

    /// Returns the error for a session that did not complete, unless it merely failed to connect.
    fn fail_unless_retryable(
        &self,
        commands: &[RemoteCommand<'_>],
        progress: &Progress,
        ending: &Ending,
    ) -> Result<()> {
        let Progress { failed_status, last_output, .. } = progress;
        let current = progress.current(commands).map(|command| &command.description);
        if let Some(command) = current
            && let Some(status) = failed_status
        {
            return Err(last_output.to_error(format_args!("{command} failed with status {status}")));
        }
        match (ending, current) {
            (Ending::Stopped, _) => Err(Error::Stopped),
            (Ending::TimedOut, _) => Err(Error::Timeout { origin: Origin::default() }),
            (_, Some(command)) => {
                Err(last_output.to_error(format_args!("the connection to {} was lost during {command}", self.name)))
            }
            (Ending::Exited(Some(status)), None) if status.code().is_some_and(|code| code != SSH_FAILED) => {
                Err(self.cannot_connect("it has no usable shell", &last_output.text()))
            }
            _ => Ok(()),
        }
    }

    /// Sleeps before the next attempt. Fails if the deadline comes first, or the run is stopped.
    fn wait_to_retry(&self, pause: Duration, connect_deadline: Option<Instant>, ssh_output: &str) -> Result<()> {
        let time_left = match connect_deadline {
            Some(deadline) => deadline.saturating_duration_since(Instant::now()),
            None => Duration::MAX,
        };
        if !time_left.is_zero() {
            self.cx.status(format!("waiting for {}: {}", self.name, ssh_output.lines().next().unwrap_or("no answer")));
        }
        self.cx.sleep(pause.min(time_left))?;
        if time_left < pause {
            let reason = format!("it did not work within {}", humantime::format_duration(self.connect_timeout));
            return Err(self.cannot_connect(&reason, ssh_output));
        }
        Ok(())
    }

    fn cannot_connect(&self, reason: &str, ssh_output: &str) -> Error {
        Error::failed(format_args!("cannot connect to {}: {reason}\n{ssh_output}", self.name))
    }
}

/// Returns why trying again cannot help, if what `ssh` printed shows that.
fn fatal_reason(ssh_output: &str) -> Option<&'static str> {
    let (_, reason) = FATAL_SSH_ERRORS.iter().find(|(message, _)| ssh_output.contains(message))?;
    Some(reason)
}
