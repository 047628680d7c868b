//! Downloads plugins, and installs them where Terraform, Pulumi and provhost look for them.
//!
//! Nothing is downloaded unless an [`Installer`] is asked to. This module
//! needs the cargo feature `install`.
//!
//! ```no_run
//! use provhost::install::Installer;
//! use provhost::{Config, Host};
//!
//! let host = Host::from_env()?;
//! let run = host.begin()?;
//! Installer::new(&host).install(&run, &"tf:hashicorp/random@~> 3.6".parse()?)?;
//! let random = host.provider(&run, "tf:random", Config::default())?;
//! # Ok::<(), provhost::Error>(())
//! ```

// `terraform` and `pulumi` decide what to fetch, and check it. They share `http` and `transport` to fetch it, `unpack`
// to read archives, and `destination` to put a directory in place.
mod destination;
mod http;
mod job;
mod pulumi;
mod request;
mod terraform;
mod transport;
mod unpack;

use std::cell::OnceCell;
use std::fmt;
use std::path::{Path, PathBuf};

use job::Job;
pub use request::{Installed, Progress, Request};

use crate::discovery::Kind;
use crate::error::{Error, Result};
use crate::host::Host;
use crate::pulumi::Project;
use crate::run::Run;

/// Installs plugins. It takes its environment and its working directory from a host, and logs to that host.
pub struct Installer<'a> {
    host: &'a Host,
    directory: Option<PathBuf>,
    is_upgrade: bool,
    on_progress: Box<dyn Fn(&Progress<'_>) + Sync + 'a>,
}

impl<'a> Installer<'a> {
    /// Returns an installer that puts Terraform providers in `.terraform/providers`, and Pulumi plugins in
    /// `~/.pulumi/plugins`.
    pub fn new(host: &'a Host) -> Installer<'a> {
        Installer { host, directory: None, is_upgrade: false, on_progress: Box::new(|_| {}) }
    }

    /// Installs into this directory instead. A host that has it as a plugin directory finds the plugins there.
    #[must_use]
    pub fn dir(self, directory: impl AsRef<Path>) -> Installer<'a> {
        Installer { directory: Some(self.host.absolute(directory.as_ref())), ..self }
    }

    /// Picks the newest version that a request allows, even if another one is locked or installed.
    #[must_use]
    pub fn upgrade(self, is_upgrade: bool) -> Installer<'a> {
        Installer { is_upgrade, ..self }
    }

    /// Calls this function as an archive arrives, on the thread that called [`install`](Installer::install).
    #[must_use]
    pub fn on_progress(self, listener: impl Fn(&Progress<'_>) + Sync + 'a) -> Installer<'a> {
        Installer { on_progress: Box::new(listener), ..self }
    }

    /// Installs a plugin, unless it is already there. A Terraform provider is also recorded in `.terraform.lock.hcl`.
    ///
    /// It blocks until it is done or the run is stopped. Any number of threads and processes may install at once.
    ///
    /// # Errors
    ///
    /// - [`Error::Install`] if the plugin cannot be fetched, or fails a check. Nothing of it is installed then. It is
    ///   also the error if another install locks another version meanwhile.
    /// - [`Error::VersionLocked`] if the request rules out the version in the lock file.
    /// - [`Error::File`] if the lock file or Terraform's CLI configuration is malformed.
    /// - [`Error::Io`] if a file cannot be written, and [`Error::Stopped`] if the run is stopped.
    pub fn install(&self, run: &Run, request: &Request) -> Result<Installed> {
        let job = Job {
            host: self.host,
            run,
            request,
            directory: self.directory.as_deref(),
            is_upgrade: self.is_upgrade,
            on_progress: &*self.on_progress,
            transport: OnceCell::new(),
        };
        job.check_stop()?;
        let result = match request.kind {
            Kind::TerraformProvider => terraform::install(&job),
            _ => pulumi::install(&job),
        };
        match result {
            Err(Error::Install { reason, .. }) => Err(Error::Install { plugin: request.to_string(), reason }),
            result => result,
        }
    }

    /// Returns a request for each provider in the working directory's `.terraform.lock.hcl`, if there is one.
    ///
    /// # Errors
    ///
    /// Returns [`Error::File`] if the lock file is malformed.
    pub fn locked(&self) -> Result<Vec<Request>> {
        terraform::locked_requests(&self.host.working_dir(None))
    }

    /// Returns a request for each provider that a Pulumi project needs, and that the host does not find. Each has the
    /// server and the checksum that its SDK names.
    ///
    /// This starts the project's language runtime, and blocks until it answers.
    ///
    /// # Errors
    ///
    /// As for [`Host::required_plugins`].
    pub fn missing(&self, run: &Run, project: &Project) -> Result<Vec<Request>> {
        let mut requests = Vec::new();
        for required in self.host.ask_runtime_for_plugins(run, project)? {
            let spec = required.source.spec(required.kind, project)?;
            if spec.kind == Kind::Provider && matches!(self.host.locate(&spec), Err(Error::NotFound { .. })) {
                requests.push(pulumi::request_for_package(&spec, &required)?);
            }
        }
        Ok(requests)
    }
}

impl fmt::Debug for Installer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Installer").field("directory", &self.directory).finish_non_exhaustive()
    }
}
