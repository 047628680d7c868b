//! Tests and measures a plugin, whatever language it is written in. `docs/testing.md` has the rules and formats.
//!
//! | To | Use |
//! |---|---|
//! | run the steps in a YAML file | [`Scenario`], or a [`Suite`] of them |
//! | check that a provider creates, reads, updates and deletes a resource correctly | [`Verify`] |
//! | find crashes, hangs and bad plans with inputs that are made up | [`Fuzz`] |
//! | send recorded calls to a provider again | [`Replay`], on a log that [`HostBuilder::record_calls`](crate::HostBuilder::record_calls) or Pulumi wrote |
//! | find what a new version of a provider would break | [`Compat`] |
//! | measure start-up time, latency and memory | [`Bench`] |
//! | test your own code without the real provider | [`MockProvider`], or [`HostBuilder::mock_calls`](crate::HostBuilder::mock_calls) to answer from a recording |
//! | check a [`Store`](crate::store::Store) of your own | [`check_store`] |
//!
//! ```
//! use provhost::Host;
//! use provhost::testing::{Driver, Scenario};
//!
//! let scenario = Scenario::from_yaml("note.yaml", "
//! steps:
//!   - create: fs:index:File
//!     inputs: {path: note.txt, content: Hello}
//!     expect: {outputs: {size: 5}}
//! ")?;
//! let host = Host::from_env()?;
//! Driver::new(&host).test(&scenario)?.assert_passed();
//! # Ok::<(), provhost::Error>(())
//! ```

mod bench;
mod comparison;
mod compat;
mod context;
mod fixture;
mod fuzz;
mod interrupt;
mod junit;
mod mock;
mod pattern;
mod planning;
mod replay;
mod report;
mod scenario;
mod stores;
mod timeout;
mod verify;
mod workspace;

use std::cell::Cell;
use std::fmt;

pub use bench::{Bench, Comparison, Measurements, Ratio, Threshold, Workload};
pub use compat::{Compat, CompatFinding, Compatibility};
pub use context::TestContext;
pub use fixture::CreatedResource;
pub use fuzz::{Fuzz, FuzzFinding, FuzzReport};
pub use interrupt::Interrupt;
pub use junit::junit;
pub use mock::{MockCall, MockProvider, Operation, Stall, Trigger};
pub use replay::Replay;
pub use report::{Case, Report, Verdict};
pub use scenario::{Scenario, ScenarioRun, Suite};
pub use stores::check_store;
pub use verify::Verify;
use workspace::IdleWorkspace;

use crate::Host;
pub use crate::timings::Spread;

/// Runs scenarios, verifications, replays and benchmarks on a host.
///
/// The calling thread must not have a [`Run`](crate::Run) open. The driver begins its own, because cleaning up after a
/// stop needs a new run.
pub struct Driver<'a> {
    host: &'a Host,
    interrupt: Interrupt,
    listener: Box<CaseListener<'a>>,
    /// Whether a test that has passed leaves its workspace in `idle_workspace`, for the next to take.
    reuses_workspace: bool,
    idle_workspace: Cell<Option<IdleWorkspace>>,
}

type CaseListener<'a> = dyn Fn(&Case) + 'a;

impl<'a> Driver<'a> {
    /// Returns a driver that uses this host to find and start plugins.
    pub fn new(host: &'a Host) -> Driver<'a> {
        Driver {
            host,
            interrupt: Interrupt::default(),
            listener: Box::new(|_| {}),
            reuses_workspace: false,
            idle_workspace: Cell::new(None),
        }
    }

    /// Sets a callback that receives each [`Case`] as soon as it ends.
    #[must_use]
    pub fn on_case(self, listener: impl Fn(&Case) + 'a) -> Driver<'a> {
        Driver { listener: Box::new(listener), ..self }
    }

    /// Returns a handle with which any thread can end this driver's work early.
    pub fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }
}

impl fmt::Debug for Driver<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").field("host", &self.host).finish_non_exhaustive()
    }
}
