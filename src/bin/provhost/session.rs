//! What every command works with: the terminal, a host, and a run that signals can stop.

use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::Duration;

use provhost::testing::Driver;
use provhost::{Error, Host, Outcome, Run, Severity};

use crate::arguments::common::GlobalArgs;
use crate::error::{CommandError, Result};
use crate::output::{Terminal, hints};
use crate::signals;
use crate::stopping::{StopCause, StopWatcher, Stoppable};

const EXIT_SUCCESS: u8 = 0;
const EXIT_FAILURE: u8 = 1;
const EXIT_USAGE: u8 = 2;
const EXIT_HAS_CHANGES: u8 = 3;

/// The terminal, the host and the stop watcher of one execution of a command.
pub struct Session {
    pub terminal: Terminal,
    global: GlobalArgs,
    host: OnceLock<provhost::Result<Host>>,
    pub stop_watcher: StopWatcher,
}

impl Session {
    pub fn new(global: &GlobalArgs) -> Session {
        let terminal = Terminal::new(global);
        let stop_watcher = StopWatcher::new(terminal.clone(), global.timeout);
        Session { terminal, global: global.clone(), host: OnceLock::new(), stop_watcher }
    }

    pub fn command_name(&self) -> &str {
        &self.global.command_name
    }

    pub fn start_timeout(&self) -> Duration {
        self.global.start_timeout
    }

    /// Returns the host, which is built on first use.
    ///
    /// There is only one, because a passphrase that comes through a pipe can be read only once.
    pub fn host(&self) -> Result<&Host> {
        match self.host.get_or_init(|| self.build_host()) {
            Ok(host) => Ok(host),
            Err(error) => Err(error.clone().into()),
        }
    }

    fn build_host(&self) -> provhost::Result<Host> {
        let terminal = self.terminal.clone();
        let executable =
            std::env::current_exe().map_err(|error| Error::Invalid(format!("cannot find this executable: {error}")))?;
        let mut builder = Host::builder()
            .start_timeout(self.global.start_timeout)
            .kill_after(self.global.kill_after.unwrap_or(Duration::MAX))
            .builtin_server(executable)
            .label_calls(&self.global.command_name)
            .record_secrets(self.global.show_secrets && self.global.record.is_some())
            .on_event(move |event, _| terminal.log_event(event));
        if self.global.no_encryption {
            builder = builder.no_encryption();
        }
        if let Some(log) = &self.global.record {
            builder = builder.record_calls(log);
        }
        if let Some(log) = &self.global.mock {
            builder = builder.mock_calls(log);
        }
        if self.global.trace {
            let terminal = self.terminal.clone();
            builder = builder.on_call(move |call| terminal.trace(call));
        }
        for directory in &self.global.plugin_dir {
            builder = builder.plugin_dir(directory);
        }
        builder.build()
    }

    /// Does `work` in a run that signals and `--timeout` stop, and then closes the host. `activity` labels the spinner.
    ///
    /// Read stdin before calling this: until then a signal simply ends the process, even in the middle of a read.
    pub fn with_run(&self, activity: &str, work: impl FnOnce(&Host, &Run) -> Result<()>) -> Result<()> {
        let host = self.host()?;
        let run = host.begin()?;
        let stopper = run.stopper();
        self.with_stop_watcher(activity, &stopper, move || {
            let result = work(host, &run);
            // Flush here, where a signal can still end the wait for a slow reader.
            let flushed = self.terminal.flush();
            if let Outcome::Stopped { unanswered } = run.finish() {
                for error in unanswered {
                    self.terminal.log(Severity::Warning, error);
                }
            }
            let closed = host.close();
            result?;
            flushed?;
            Ok(closed?)
        })
    }

    /// Like [`Session::with_run`], but for a test driver, which begins its own runs. Prints each case as it ends.
    pub fn with_test_driver(&self, activity: &str, work: impl FnOnce(&Driver<'_>) -> Result<()>) -> Result<()> {
        let host = self.host()?;
        let driver = Driver::new(host).on_case(|case| {
            let _ = self.terminal.print(format_args!("{case}\n"));
        });
        self.with_driver(activity, driver, work)
    }

    /// Like [`Session::with_test_driver`], for a driver that the caller has set up.
    pub fn with_driver(
        &self,
        activity: &str,
        driver: Driver<'_>,
        work: impl FnOnce(&Driver<'_>) -> Result<()>,
    ) -> Result<()> {
        let host = self.host()?;
        self.with_stop_watcher(activity, &driver.interrupt(), || {
            let result = work(&driver);
            let closed = host.close();
            let flushed = self.terminal.flush();
            result?;
            closed?;
            Ok(flushed?)
        })
    }

    /// Shows the spinner and does `work`, while another thread passes signals and `--timeout` on to `stoppable`.
    fn with_stop_watcher(
        &self,
        activity: &str,
        stoppable: &dyn Stoppable,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let work_with_spinner = || {
            self.terminal.start_spinner(activity);
            work()
        };
        signals::listen_during(|signals| self.stop_watcher.watch(stoppable, signals), work_with_spinner)
            .map_err(CommandError::cannot_listen_for_signals)?
    }

    /// Flushes the output, prints the command's error if it has one, and returns the exit status.
    pub fn finish(&self, result: Result<()>) -> ExitCode {
        self.terminal.clear_spinner();
        if self.global.timeout.is_some() && result.is_err() {
            // With `--timeout`, a command that has failed must end even if nobody reads its error.
            self.terminal.limit_waiting();
        }
        let stop_cause = self.stop_watcher.first_cause();
        let flushed = self.terminal.flush().map_err(CommandError::from);
        let status = match result.and(flushed) {
            Ok(()) => EXIT_SUCCESS,
            Err(error) => self.report_error(error, stop_cause),
        };
        if let Some(StopCause::Timeout(limit)) = stop_cause {
            self.terminal.log(Severity::Error, format_args!("the run timed out after {limit:?}, and was stopped"));
        }
        let _ = self.terminal.flush();
        match stop_cause {
            Some(cause) => cause.exit_status().into(),
            None => status.into(),
        }
    }

    /// Prints an error, unless another message covers it, and returns its exit status.
    fn report_error(&self, error: CommandError, stop_cause: Option<StopCause>) -> u8 {
        if error.is_broken_pipe() {
            // Whoever was reading our output has all that they want.
            return EXIT_SUCCESS;
        }
        match error {
            CommandError::HasChanges => EXIT_HAS_CHANGES,
            CommandError::Usage(reason) => {
                self.terminal.log(Severity::Error, reason);
                EXIT_USAGE
            }
            // `finish` says that the run timed out.
            CommandError::Failed(Error::Stopped) if matches!(stop_cause, Some(StopCause::Timeout(_))) => EXIT_FAILURE,
            // The Pulumi program has already logged why it failed.
            CommandError::Failed(Error::Program { reason: None, .. }) if self.terminal.has_logged_an_error() => {
                EXIT_FAILURE
            }
            CommandError::DeploymentFailed(error, state) => {
                for message in hints::deployment_messages(&error, &state) {
                    self.terminal.log(Severity::Error, message);
                }
                EXIT_FAILURE
            }
            CommandError::Failed(error) => {
                if let Error::NotFound { searched, suggestion: Some(_), .. } = &error {
                    self.terminal.log(Severity::Debug, format_args!("looked in:\n  {}", searched.join("\n  ")));
                }
                match hints::install_hint(&error).as_deref().or(hints::hint(&error)) {
                    Some(hint) => self.terminal.log(Severity::Error, format_args!("{error}\nhint: {hint}")),
                    None => self.terminal.log(Severity::Error, error),
                }
                EXIT_FAILURE
            }
        }
    }
}
