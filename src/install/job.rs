//! What every step of one install needs: the host's settings, the run that can stop it, and a way to report.

use std::cell::OnceCell;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::request::{Progress, Request};
use super::transport::Transport;
use crate::error::{Error, Result};
use crate::event::{Event, Severity};
use crate::host::Host;
use crate::process::Environment;
use crate::run::Run;

/// The install of one plugin.
pub(super) struct Job<'a> {
    pub(super) host: &'a Host,
    pub(super) run: &'a Run,
    pub(super) request: &'a Request,
    /// Where to install, if not in the ecosystem's usual place.
    pub(super) directory: Option<&'a Path>,
    pub(super) is_upgrade: bool,
    pub(super) on_progress: &'a (dyn Fn(&Progress<'_>) + Sync),
    /// Made for the first request, since it reads every trusted certificate.
    pub(super) transport: OnceCell<Transport>,
}

impl Job<'_> {
    pub(super) fn environment(&self) -> &Environment {
        self.host.environment()
    }

    pub(super) fn working_dir(&self) -> PathBuf {
        self.host.working_dir(None)
    }

    pub(super) fn transport(&self) -> &Transport {
        self.transport.get_or_init(|| Transport::new(self.environment()))
    }

    pub(super) fn check_stop(&self) -> Result<()> {
        if self.run.is_stopped() { Err(Error::Stopped) } else { Ok(()) }
    }

    /// Sleeps, unless the run is stopped meanwhile.
    pub(super) fn sleep(&self, duration: Duration) -> Result<()> {
        self.run.stopped().wait_for(duration);
        self.check_stop()
    }

    pub(super) fn inform(&self, message: impl Into<String>) {
        self.host.log_in_run(self.run, Event::new(Severity::Info, message));
    }

    pub(super) fn warn(&self, message: impl Into<String>) {
        self.host.log_in_run(self.run, Event::new(Severity::Warning, message));
    }

    pub(super) fn report_progress(&self, received: u64, total: Option<u64>) {
        (self.on_progress)(&Progress { request: self.request, received, total });
    }
}

/// Returns an [`Error::Install`]. The installer fills in the plugin on the error's way out.
pub(super) fn refusal(reason: impl Display) -> Error {
    Error::Install { plugin: String::new(), reason: reason.to_string() }
}
