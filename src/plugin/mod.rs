//! Plugins as running things, whatever protocol they speak.
//!
//! The [`loader`] thread decides, one request at a time, what to start, share and stop; its [`table`] is
//! a pure state machine. Each plugin has a [`supervisor`] thread that does all the waiting. Calls go
//! straight to the [`Plugin`] and involve neither.

mod instance;
mod loader;
mod spec;
mod startup;
mod supervisor;
mod table;

pub(crate) use instance::{Lease, Operation, Plugin, Service};
pub(crate) use loader::{Loader, Timeouts};
pub(crate) use spec::parse_version;
pub use spec::{Found, Kind, Location, PluginInfo, PluginSpec, ToSpec, Via};
pub(crate) use startup::{Dialect, Launch, Launched, Startup};
pub(crate) use table::Usage;
