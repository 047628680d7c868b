//! Tests and measures a plugin, whatever language it is written in. `docs/testing.md` has the rules and formats.
//!
//! | To | Use |
//! |---|---|
//! | run the steps in a YAML file | [`Scenario`] |
//! | check a resource's contract | [`Verify`] |
//! | send a log's calls again | [`Replay`], on what [`HostBuilder::record_calls`](crate::HostBuilder::record_calls) or Pulumi wrote |
//! | measure a function | [`Bench`] |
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
mod interrupt;
mod junit;
mod pattern;
mod references;
mod replay;
mod report;
mod rig;
mod scenario;
mod verify;

use std::fmt;

pub use bench::{Bench, Measurements, Spread};
pub use interrupt::Interrupt;
pub use junit::junit;
pub use replay::Replay;
pub use report::{Case, Report, Verdict};
pub use scenario::Scenario;
pub use verify::Verify;

use crate::host::Host;

/// Runs tests on a host. It begins its own runs, since cleaning up after a stop takes a new one, so the calling
/// thread must not have one open.
pub struct Driver<'a> {
    host: &'a Host,
    interrupt: Interrupt,
    listener: Box<Listener<'a>>,
}

type Listener<'a> = dyn Fn(&Case) + 'a;

impl<'a> Driver<'a> {
    /// A driver that finds and starts plugins as this host does.
    pub fn new(host: &'a Host) -> Driver<'a> {
        Driver { host, interrupt: Interrupt::default(), listener: Box::new(|_| {}) }
    }

    /// Gets each result as soon as it is known.
    #[must_use]
    pub fn on_case(self, listener: impl Fn(&Case) + 'a) -> Driver<'a> {
        Driver { listener: Box::new(listener), ..self }
    }

    /// A handle that ends its work early, from any thread.
    pub fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }
}

impl fmt::Debug for Driver<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").field("host", &self.host).finish_non_exhaustive()
    }
}
