//! [`Hold`]: keeps a plugin's process alive between calls, for something that is open in it.
//!
//! A plugin that is held may stop taking calls, but it does not exit unless it is killed or crashes. The holder's own
//! calls still reach it, since no run admits them. In return the holder has to let go when it is
//! [recalled](Hold::recalled).

use std::time::Duration;

use super::loaded::Loaded;
use crate::error::Result;
use crate::event::{Event, RunId};
use crate::rpc::CallControl;
use crate::run::{Context, ReentrancyGuard, Run};
use crate::sync::{self, Signal};

pub(crate) struct Hold<S> {
    plugin: Loaded<S>,
    run: RunId,
}

impl<S> Hold<S> {
    /// This has to be called during a mutation of the run, which keeps the plugin from exiting until then.
    pub(crate) fn new(plugin: &Loaded<S>, run: &Run) -> Hold<S> {
        plugin.update(|state| state.begin_hold(run.user_id()));
        Hold { plugin: plugin.clone(), run: run.user_id() }
    }

    /// Fires when the plugin is being closed, or is gone.
    pub(crate) fn recalled(&self) -> &Signal {
        &self.plugin.signals.holds_recalled
    }

    /// Whether the plugin has ever been told to cancel its calls.
    pub(crate) fn was_cancelled(&self) -> bool {
        self.plugin.signals.cancelled.is_fired()
    }

    /// Makes a call, whatever the phases of the run and the plugin are. Only its timeout or a kill cuts it off.
    pub(crate) fn call<T>(
        &self,
        name: &'static str,
        timeout: Duration,
        call: impl FnOnce(&S, &Context) -> Result<T>,
    ) -> Result<T> {
        let plugin = &self.plugin;
        let _guard = ReentrancyGuard::call(plugin.host);
        let control = CallControl {
            deadline: sync::deadline_in(timeout),
            abort: Some(&plugin.signals.killed),
            peer_exited: Some(&plugin.signals.gone),
        };
        let answer = match plugin.service() {
            Ok(service) => plugin.call_outside_run(control, |cx| call(&service, cx)),
            Err(_) => Err(plugin.refusal()),
        };
        answer.map_err(|error| plugin.attribute_error(name, error))
    }

    /// Logs an event. The callback that gets it cannot wait for the plugin to close, as that would wait for this hold.
    pub(crate) fn log(&self, run: &Run, event: Event) {
        let _guard = ReentrancyGuard::call(self.plugin.host);
        self.plugin.log(run, event);
    }
}

impl<S> Drop for Hold<S> {
    fn drop(&mut self) {
        self.plugin.update(|state| state.end_hold(self.run));
    }
}
