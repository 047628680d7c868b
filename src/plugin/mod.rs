//! Plugins as running things, whatever protocol they speak.
//!
//! The [`loader`] thread decides, one request at a time, what to start, share and stop; its [`table`] is
//! a pure state machine. Each plugin has a [`supervisor`] thread that does all the waiting. Calls go
//! straight to the [`Plugin`] and involve neither.

mod child;
mod found;
mod instance;
mod loader;
mod operation;
mod spec;
mod startup;
mod supervisor;
mod table;

pub(crate) use child::{Child, OnLine};
pub use found::{Found, PluginInfo, Via};
pub(crate) use instance::{Lease, Lodging, Plugin, Service};
pub(crate) use loader::{Loader, Timeouts};
pub(crate) use operation::{Effect, Operation};
pub use spec::{Kind, Location, PluginSpec, ToSpec};
pub(crate) use spec::{LocalPlugin, parse_version};
pub(crate) use startup::{Dialect, Greeted, Launch, Launched, Startup};
pub(crate) use table::Usage;
