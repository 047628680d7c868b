//! Configures a pooled process once, however many runs are waiting for it.
//!
//! The first run to get the process configures it with ordinary calls, on its own thread. So a stop ends that as it
//! ends any call, and the other runs then ask for a new process.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use crossbeam_channel::select;
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::provider::{Capabilities, Conventions, Package};
use crate::run::Run;
use crate::sync::Signal;
use crate::value::Map;

/// What configuring a process has shown.
pub(crate) struct Configured {
    pub(in crate::host) package: Option<Package>,
    /// The configuration as CheckConfig returned it.
    pub(in crate::host) config: Map,
    pub(in crate::host) capabilities: Option<Capabilities>,
    pub(in crate::host) conventions: Conventions,
}

/// Tracks whether one process has been configured, and keeps the result for the runs that wait for it.
#[derive(Default)]
pub(crate) struct Setup {
    stage: Mutex<Stage>,
    done: Signal,
}

#[derive(Clone, Default)]
enum Stage {
    #[default]
    NotBegun,
    InProgress(ThreadId),
    Done(Result<Arc<Configured>>),
}

impl Setup {
    pub(super) fn has_begun(&self) -> bool {
        !matches!(*self.stage.lock(), Stage::NotBegun)
    }

    /// Calls `configure` if no thread has, and otherwise waits for its result, or until the run is stopped.
    pub(super) fn once(&self, run: &Run, configure: impl FnOnce() -> Result<Configured>) -> Result<Arc<Configured>> {
        let this_thread = thread::current().id();
        let mut stage = self.stage.lock();
        match stage.clone() {
            Stage::Done(result) => result,
            Stage::NotBegun => {
                *stage = Stage::InProgress(this_thread);
                drop(stage);
                let result = configure().map(Arc::new);
                *self.stage.lock() = Stage::Done(result.clone());
                self.done.fire();
                result
            }
            Stage::InProgress(thread) if thread == this_thread => {
                Err(Error::WouldDeadlock("calling a shared provider that this thread is configuring"))
            }
            Stage::InProgress(_) => {
                drop(stage);
                select! {
                    recv(self.done.channel()) -> _ => self.once(run, configure),
                    recv(run.stopped().channel()) -> _ => Err(Error::Stopped),
                }
            }
        }
    }
}
