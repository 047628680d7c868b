//! The handle on a provisioner.

use std::fmt;
use std::time::Duration;

use super::plugin_handle::PluginHandle;
use crate::discovery::PluginInfo;
use crate::error::Result;
use crate::plugin::{Effect, Lease};
use crate::provisioner::{ApplyRequest, Schema};
use crate::run::Run;
use crate::terraform::HostedProvisioner;

/// A provisioner that a [`Host`](crate::Host) has loaded. Clones are the same one, and dropping the last closes it.
///
/// Its methods block, and may be called from many threads at once. Once a run that used it has been
/// stopped it is closed, and the next run loads another.
#[derive(Clone)]
pub struct ProvisionerHandle {
    plugin: PluginHandle<HostedProvisioner>,
}

impl ProvisionerHandle {
    pub(super) fn new(lease: Lease<HostedProvisioner>) -> ProvisionerHandle {
        ProvisionerHandle { plugin: PluginHandle::owning(lease) }
    }

    /// The provisioner's name, and where it was found.
    pub fn info(&self) -> &PluginInfo {
        self.plugin.info()
    }

    /// Returns a handle on the same provisioner whose calls each have this timeout. By default they have none.
    ///
    /// A built-in provisioner ends its step at the timeout. A plugin's step goes on until the plugin is closed.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> ProvisionerHandle {
        ProvisionerHandle { plugin: self.plugin.with_timeout(timeout) }
    }

    /// Returns the schema of the configuration that it takes. This makes no call.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`](crate::Error::Closed) once the provisioner is closed.
    pub fn schema(&self) -> Result<Schema> {
        Ok(self.plugin.service()?.provisioner.schema().clone())
    }

    /// Checks a step without running it. The step may hold unknowns. A plugin checks the connection only when it applies.
    ///
    /// # Errors
    ///
    /// [`Error::Failed`](crate::Error::Failed), with the path of every problem.
    pub fn validate(&self, run: &Run, request: impl Into<ApplyRequest>) -> Result<()> {
        self.plugin.call_with_timeout(run, "Validate", Effect::ReadOnly, |hosted, cx| {
            hosted.provisioner.validate(cx, request.into())
        })?;
        Ok(())
    }

    /// Validates a step and runs it, and blocks until it has ended. `request` can be just the step's configuration.
    ///
    /// `output` is called on this thread with each line as it comes, with secrets masked. The step waits for `output`
    /// to return.
    ///
    /// # Errors
    ///
    /// [`Error::Failed`](crate::Error::Failed) if the step is invalid or fails, and
    /// [`Error::Stopped`](crate::Error::Stopped) if the run is stopped. An error from `output` ends the call, though a
    /// plugin's step may then go on until the plugin is closed.
    pub fn apply(
        &self,
        run: &Run,
        request: impl Into<ApplyRequest>,
        mut output: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        // A provisioner in this process ends a step when that step's own context is stopped.
        let effect = if self.info().path.is_some() { Effect::Command } else { Effect::Arbitrary };
        self.plugin.call_with_timeout(run, "Apply", effect, |hosted, cx| {
            hosted.provisioner.apply(cx, request.into(), &mut output)
        })
    }

    /// Stops its steps, closes it for every clone, and blocks until its process, if it has one, is gone.
    pub fn close(&self) {
        self.plugin.close();
    }
}

impl fmt::Debug for ProvisionerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plugin.debug("ProvisionerHandle", f)
    }
}
