//! Stops a command's work on a signal or on `--timeout`, and kills it on a second signal.

use std::sync::OnceLock;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, after, bounded, never, select};
use provhost::testing::Interrupt;
use provhost::{Origin, Severity, Stopper};
use signal_hook::consts::SIGHUP;

use crate::output::Terminal;

/// How long a stop may take before the user is told what it is waiting for.
const SLOW_STOP_WARNING_DELAY: Duration = Duration::from_secs(1);

/// Work that another thread can end: one run, or all the runs of a test driver.
pub trait Stoppable: Sync {
    /// Asks the work to stop. Returns whether there was anything left to stop.
    fn stop(&self) -> bool;
    /// Kills the work's plugins. Returns whether there was anything left to kill.
    fn kill(&self) -> bool;
    /// Returns the calls that a stop is still waiting for.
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

/// Why the work was stopped.
#[derive(Clone, Copy)]
pub enum StopCause {
    Signal(i32),
    Timeout(Duration),
}

impl StopCause {
    pub fn exit_status(self) -> u8 {
        match self {
            StopCause::Signal(number) => 128 + number as u8,
            StopCause::Timeout(_) => 1,
        }
    }
}

/// Turns signals and `--timeout` into stops and kills, and remembers the cause of the first stop.
pub struct StopWatcher {
    terminal: Terminal,
    timeout: Option<Duration>,
    first_cause: OnceLock<StopCause>,
    /// Gets one message, once the work has been stopped.
    stop_notice: (Sender<()>, Receiver<()>),
}

impl StopWatcher {
    pub fn new(terminal: Terminal, timeout: Option<Duration>) -> StopWatcher {
        StopWatcher { terminal, timeout, first_cause: OnceLock::new(), stop_notice: bounded(1) }
    }

    /// Returns a channel that gets one message, once the work has been stopped.
    pub fn stopped(&self) -> &Receiver<()> {
        &self.stop_notice.1
    }

    /// Returns what stopped the work first, if anything did.
    pub fn first_cause(&self) -> Option<StopCause> {
        self.first_cause.get().copied()
    }

    /// Stops `work` on a signal or on the timeout, and kills it on a second signal. Blocks until the `signals` channel
    /// closes.
    pub fn watch(&self, work: &dyn Stoppable, signals: &Receiver<i32>) {
        let mut timeout = match self.timeout {
            Some(limit) => after(limit),
            None => never(),
        };
        let mut slow_stop_warning = never();
        let mut next_signal_kills = false;
        loop {
            let cause = select! {
                recv(timeout) -> _ => StopCause::Timeout(self.timeout.unwrap_or_default()),
                recv(slow_stop_warning) -> _ => {
                    let how_to_kill = if next_signal_kills { "another SIGINT (Ctrl-C)" } else { "SIGINT (Ctrl-C) twice" };
                    self.explain_wait(&work.awaited(), how_to_kill);
                    continue;
                }
                recv(signals) -> signal => match signal {
                    Ok(number) => StopCause::Signal(number),
                    Err(_) => return,
                },
            };
            // The work is ending now, so the timeout no longer applies, and unread output must not hold it up.
            timeout = never();
            self.terminal.limit_waiting();

            let was_running = match cause {
                // A terminal that closes may send SIGHUP twice. Nobody means that as a kill.
                StopCause::Timeout(_) | StopCause::Signal(SIGHUP) => work.stop(),
                StopCause::Signal(_) if next_signal_kills => work.kill(),
                StopCause::Signal(_) => {
                    next_signal_kills = true;
                    work.stop()
                }
            };
            let is_signal = matches!(cause, StopCause::Signal(_));
            if !is_signal && !was_running {
                // The timeout came after the run had finished, so it has stopped nothing.
                continue;
            }
            let is_first = self.first_cause.set(cause).is_ok();
            if !is_first {
                continue;
            }
            slow_stop_warning = after(SLOW_STOP_WARNING_DELAY);
            if is_signal {
                self.terminal.log(Severity::Info, "Stopping. A second signal kills, even in the middle of a change.");
            }
            let _ = self.stop_notice.0.try_send(());
        }
    }

    /// Warns of each call that a stop is still waiting for, and says how to kill it.
    fn explain_wait(&self, calls: &[Origin], how_to_kill: &str) {
        for call in calls {
            let message = format_args!(
                "waiting for {call} to return, so that its result is recorded. To kill it and leave the change pending, \
                 send process {} {how_to_kill}; --kill-after TIME does that by itself",
                std::process::id()
            );
            self.terminal.log(Severity::Warning, message);
        }
    }
}
