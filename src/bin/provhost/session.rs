//! One command's host and run, what stops that run, and the exit status that results.

use std::io::ErrorKind;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::Duration;

use crossbeam_channel::{Receiver, after, never, select};
use provhost::testing::{Driver, Interrupt};
use provhost::{Error, Host, Origin, Outcome, Run, Severity, Stopper};
use signal_hook::consts::SIGHUP;

use crate::args::Global;
use crate::terminal::Terminal;
use crate::{Fault, Result, hints, signals};

pub struct Session {
    pub terminal: Terminal,
    global: Global,
    host: OnceLock<provhost::Result<Host>>,
    cause: OnceLock<Cause>,
}

/// The work that signals and `--timeout` end.
trait Stoppable: Sync {
    /// Returns whether there was anything left to stop.
    fn stop(&self) -> bool;
    fn kill(&self) -> bool;
    /// The calls that a stop is still waiting for.
    fn awaited(&self) -> Vec<Origin>;
}

impl Stoppable for Stopper {
    fn stop(&self) -> bool {
        Stopper::stop(self)
    }

    fn kill(&self) -> bool {
        Stopper::kill(self)
    }

    fn awaited(&self) -> Vec<Origin> {
        Stopper::awaited(self)
    }
}

impl Stoppable for Interrupt {
    fn stop(&self) -> bool {
        Interrupt::stop(self);
        true
    }

    fn kill(&self) -> bool {
        Interrupt::kill(self);
        true
    }

    fn awaited(&self) -> Vec<Origin> {
        Interrupt::awaited(self)
    }
}

/// How long a stop may take before the user is told what it is waiting for.
const SLOW_STOP: Duration = Duration::from_secs(1);

/// What stopped the run first.
#[derive(Clone, Copy)]
enum Cause {
    Signal(i32),
    Timeout(Duration),
}

impl Cause {
    fn status(self) -> u8 {
        match self {
            Cause::Signal(number) => 128 + number as u8,
            Cause::Timeout(_) => 1,
        }
    }
}

impl Session {
    pub fn new(global: &Global, terminal: Terminal) -> Session {
        Session { terminal, global: global.clone(), host: OnceLock::new(), cause: OnceLock::new() }
    }

    pub fn start_timeout(&self) -> Duration {
        self.global.start_timeout
    }

    /// There is only one, since a passphrase that comes through a pipe can be read only once.
    pub fn host(&self) -> Result<&Host> {
        Ok(self.host.get_or_init(|| self.build_host()).as_ref().map_err(Error::clone)?)
    }

    fn build_host(&self) -> provhost::Result<Host> {
        let terminal = self.terminal.clone();
        let builder = Host::builder()
            .start_timeout(self.global.start_timeout)
            .kill_after(self.global.kill_after.unwrap_or(Duration::MAX))
            .builtin_server(
                std::env::current_exe()
                    .map_err(|error| Error::Invalid(format!("cannot find this executable: {error}")))?,
            )
            .record_secrets(self.global.show_secrets && self.global.record.is_some())
            .on_event(move |event, _| terminal.event(event));
        let builder = if self.global.no_encryption { builder.no_encryption() } else { builder };
        let builder = self.global.record.iter().fold(builder, |builder, file| builder.record_calls(file));
        self.global.plugin_dir.iter().fold(builder, |builder, folder| builder.plugin_dir(folder)).build()
    }

    /// Does the work in a run that signals and `--timeout` stop. Until now a signal simply ends the process,
    /// so read stdin before calling this.
    pub fn run(&self, activity: &str, work: impl FnOnce(&Host, &Run) -> Result<()>) -> Result<()> {
        let host = self.host()?;
        let run = host.begin()?;
        let stopper = run.stopper();
        self.stoppable(activity, &stopper, move || {
            // Flushed here, where a signal can still end the wait.
            let result = work(host, &run).and(self.terminal.flush().map_err(Fault::from));
            if let Outcome::Stopped { unanswered } = run.finish() {
                unanswered.iter().for_each(|error| self.terminal.say(Severity::Warning, error));
            }
            result.and(host.close().map_err(Fault::from))
        })
    }

    /// The same for the test driver, which has runs of its own, and prints each case as it comes.
    pub fn drive(&self, activity: &str, work: impl FnOnce(&Driver<'_>) -> Result<()>) -> Result<()> {
        let host = self.host()?;
        let driver = Driver::new(host).on_case(|case| drop(self.terminal.write_result(format_args!("{case}\n"))));
        self.stoppable(activity, &driver.interrupt(), || {
            work(&driver).and(host.close().and(self.terminal.flush()).map_err(Fault::from))
        })
    }

    fn stoppable(&self, activity: &str, target: &dyn Stoppable, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let work = || {
            self.terminal.begin(activity);
            work()
        };
        signals::listening(|received| self.stop_when_asked(target, received), work)
            .map_err(|error| Fault::failed(format!("cannot listen for signals: {error}")))?
    }

    fn stop_when_asked(&self, target: &dyn Stoppable, signals: &Receiver<i32>) {
        let mut timeout = self.global.timeout.map_or_else(never, after);
        let mut slow_stop = never();
        let mut signalled = false;
        loop {
            let cause = select! {
                recv(timeout) -> _ => Cause::Timeout(self.global.timeout.unwrap_or_default()),
                recv(slow_stop) -> _ => {
                    self.explain_wait(&target.awaited(), signalled);
                    continue;
                }
                recv(signals) -> signal => match signal {
                    Ok(signal) => Cause::Signal(signal),
                    Err(_) => return,
                },
            };
            timeout = never();
            self.terminal.hurry();
            let is_signal = matches!(cause, Cause::Signal(_));
            // A terminal that closes may send its signal twice, and nobody is there to mean that.
            let insists = is_signal && !matches!(cause, Cause::Signal(SIGHUP));
            let stopped = if insists && signalled { target.kill() } else { target.stop() };
            signalled |= insists;
            // A timeout that comes after the run has finished has stopped nothing.
            let first = (stopped || is_signal) && self.cause.set(cause).is_ok();
            if first {
                slow_stop = after(SLOW_STOP);
            }
            if first && is_signal {
                self.terminal.say(Severity::Info, "Stopping. A second signal kills, even in the middle of a change.");
            }
        }
    }

    fn explain_wait(&self, calls: &[Origin], signalled: bool) {
        let signals = if signalled { "another SIGINT (Ctrl-C)" } else { "SIGINT (Ctrl-C) twice" };
        for call in calls {
            let message = format_args!(
                "waiting for {call} to return, so that its result is recorded. To kill it and leave the change pending, \
                 send process {} {signals}; --kill-after SECS does that by itself",
                std::process::id()
            );
            self.terminal.say(Severity::Warning, message);
        }
    }

    /// Reports how the command ended.
    pub fn conclude(&self, outcome: Result<()>) -> ExitCode {
        self.terminal.end();
        if self.global.timeout.is_some() && outcome.is_err() {
            self.terminal.hurry();
        }
        let (cause, flushed) = (self.cause.get().copied(), self.terminal.flush());
        let status = match outcome.and(flushed.map_err(Fault::from)) {
            // Whoever reads our output has all that they want.
            Ok(()) | Err(Fault::Failed(Error::Io { kind: ErrorKind::BrokenPipe, .. })) => 0,
            Err(Fault::Failed(Error::Stopped)) if matches!(cause, Some(Cause::Timeout(_))) => 1,
            Err(Fault::Failed(Error::Program { reason: None, .. })) if self.terminal.has_shown_an_error() => 1,
            Err(Fault::Failed(error)) => match hints::hint(&error) {
                Some(hint) => self.fail(format_args!("{error}\nhint: {hint}"), 1),
                None => self.fail(error, 1),
            },
            Err(Fault::HasChanges) => 3,
            Err(Fault::Usage(reason)) => self.fail(reason, 2),
        };
        if let Some(Cause::Timeout(limit)) = cause {
            self.terminal.say(Severity::Error, format_args!("the run timed out after {limit:?}, and was stopped"));
        }
        let _ = self.terminal.flush();
        cause.map_or(status, Cause::status).into()
    }

    fn fail(&self, reason: impl std::fmt::Display, status: u8) -> u8 {
        self.terminal.say(Severity::Error, reason);
        status
    }
}
