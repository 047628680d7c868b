//! A loaded provisioner.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::discovery::PluginInfo;
use crate::error::Result;
use crate::plugin::{Effect, Lease, Operation};
use crate::provisioner::{Adapter, ApplyRequest, Schema};
use crate::run::{Context, Run};
use crate::terraform::Hosted;

/// A provisioner that a [`Host`](crate::Host) has loaded. Clones are the same one, and dropping the last closes it.
///
/// Its methods block, and may be called from many threads at once. Once a run that used it has been
/// stopped it is closed, and the next run loads another.
#[derive(Clone)]
pub struct ProvisionerHandle {
    plugin: Arc<Lease>,
    timeout: Duration,
}

impl ProvisionerHandle {
    pub(super) fn new(plugin: Lease) -> ProvisionerHandle {
        ProvisionerHandle { plugin: Arc::new(plugin), timeout: Duration::MAX }
    }

    /// What it is, and where it came from.
    pub fn info(&self) -> &PluginInfo {
        self.plugin.info()
    }

    /// The same provisioner, with a deadline on each call made through the result. There is none by default.
    ///
    /// The built-in ones end their step at the deadline. A plugin's goes on until the plugin is closed.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> ProvisionerHandle {
        ProvisionerHandle { timeout, ..self.clone() }
    }

    /// The configuration that it takes.
    pub fn schema(&self) -> Result<Schema> {
        Ok(self.plugin.service::<Hosted>().ok_or_else(|| self.plugin.closed())?.provisioner.schema().clone())
    }

    /// Reports every problem with a step, which may hold unknowns. A plugin checks the connection only when it applies.
    pub fn validate(&self, run: &Run, request: impl Into<ApplyRequest>) -> Result<()> {
        self.call(run, "Validate", Effect::ReadOnly, |provisioner, cx| {
            provisioner.validate(cx, request.into()).map(drop)
        })
    }

    /// Validates a step and carries it out. `request` can be just its configuration.
    ///
    /// `output` gets each line as it comes, with secrets masked, on this thread. While it is busy the step
    /// waits, and its error ends the call. A plugin's step may then go on until the plugin is closed.
    /// A stop gives [`Error::Stopped`](crate::Error::Stopped).
    pub fn apply(
        &self,
        run: &Run,
        request: impl Into<ApplyRequest>,
        mut output: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        self.call(run, "Apply", Effect::Arbitrary, |provisioner, cx| provisioner.apply(cx, request.into(), &mut output))
    }

    /// Stops its steps, closes it for every clone, and blocks until its process, if it has one, is gone.
    pub fn close(&self) {
        self.plugin.close();
    }

    fn call(
        &self,
        run: &Run,
        name: &'static str,
        effect: Effect,
        call: impl FnOnce(&Adapter, &Context) -> Result<()>,
    ) -> Result<()> {
        let operation = Operation::new(name, effect, self.timeout);
        self.plugin.call(run, operation, |hosted: &Hosted, cx| call(&hosted.provisioner, cx))
    }
}

impl fmt::Debug for ProvisionerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ProvisionerHandle").field(self.info()).finish()
    }
}
