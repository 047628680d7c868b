//! Plugins as running things, whatever protocol they speak.
//!
//! The [`loader`] thread decides, one request at a time, what to start, share and stop; its [`table`] is
//! a pure state machine. Each plugin has a [`supervisor`] thread that does all the waiting. Calls go
//! straight to the [`Plugin`] and involve neither.

mod child;
mod instance;
mod loader;
mod operation;
mod startup;
mod supervisor;
mod table;

pub(crate) use child::{Child, OnLine};
pub(crate) use instance::{Lease, Plugin, RuntimeRef, Service};
pub(crate) use loader::{Loader, Timeouts};
pub(crate) use operation::{Effect, Operation};
pub(crate) use startup::{Dialect, Greeted, Launch, Launched, Startup};
pub(crate) use table::Usage;
