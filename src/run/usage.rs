//! What a run knows about a plugin that it has called, and what it can ask of that plugin when it is stopped.

use std::sync::Arc;

use crate::error::{Origin, Result};
use crate::event::RunId;
use crate::rpc::CallControl;
use crate::sync::Signal;

/// A plugin, as seen by the runs that use it. Only [`cancel`](Cancellable::cancel) blocks.
pub(crate) trait Cancellable: Send + Sync {
    /// The plugin's id, which is unique within a host.
    fn id(&self) -> u64;
    /// Tells it that a run has been stopped. It accepts no call of that run afterwards.
    fn note_stopped(&self, run: RunId);
    /// Decides what the stop of a run does to it. Unless it is left alone, it takes no more calls.
    fn choose_treatment(&self, run: RunId) -> Treatment;
    /// Fires once it takes no more calls, and every call in flight belongs to a stopped run.
    fn safe_to_cancel(&self) -> &Signal;
    /// Sends it Cancel or Stop, and blocks until it answers. A plugin that has ended counts as having answered.
    fn cancel(&self, control: CallControl<'_>) -> Result<()>;
    /// The creates, updates and deletes of one run that it has in flight.
    fn mutations(&self, run: RunId) -> Vec<Origin>;
    /// Makes it refuse further calls, and close once those in flight have returned.
    fn retire(&self);
    /// Ends its process, if we started one, as soon as that cuts off no call of a run which was not killed.
    fn kill(&self, run: RunId);
    /// Tells it that a run has ended, and so no longer uses it.
    fn release(&self, run: RunId);
}

/// What the stop of a run does to one plugin. Cancel and Stop affect a whole process, so this depends on who else uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Treatment {
    /// No live run uses it. It is cancelled at once, and then closed.
    Cancel,
    /// Live runs use it, and the stopped run has only reads there. Those are cut off, and the plugin carries on.
    LeaveAlone,
    /// Live runs use it, and the stopped run has a mutation there. It is cancelled once their calls have returned.
    Drain,
}

/// The signals that the calls of one run to one plugin share.
#[derive(Default)]
pub(crate) struct CallSignals {
    /// Fires when the run is stopped or the plugin is cancelled. It is [`Context::stopped`](super::Context::stopped).
    pub(crate) stop: Signal,
    /// Aborts each of those calls that is not a create, update or delete.
    pub(crate) cut_off: Signal,
    /// Fires when the run has been stopped, and the last of those calls has returned.
    pub(super) idle: Signal,
}

/// A plugin that a stopped run has to deal with.
pub(super) struct Affected {
    pub(super) plugin: Arc<dyn Cancellable>,
    pub(super) signals: Arc<CallSignals>,
    pub(super) treatment: Treatment,
}
