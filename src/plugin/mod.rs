//! Loading, calling and closing plugins. Nothing here knows a protocol: a plugin is whatever implements [`Service`].
//!
//! | File | Job |
//! |---|---|
//! | [`loader`] | The one thread that decides what to start, share and stop. Its [`table`] makes those decisions, and asks the [`pool`] about shared providers |
//! | [`supervisor`] | One thread for each plugin, which starts it, waits, closes it and reaps it |
//! | [`startup`], [`output`], [`attribution`] | The steps of starting a plugin, the conversion of its output to events, and the run that those belong to |
//! | [`instance`] | One plugin, shared by its callers, its supervisor and a stopping run. Its [`phase`] says what it accepts |
//! | [`loaded`] | A plugin with the type of its service. Calls go through this, on the caller's own thread |
//! | [`hold`] | Keeps a plugin alive between calls, while an ephemeral resource is open in it |

mod attribution;
mod child;
mod hold;
mod instance;
mod loaded;
mod loader;
mod operation;
mod output;
mod phase;
mod pool;
mod startup;
mod supervisor;
mod table;

pub(crate) use child::{Child, OnLine};
pub(crate) use hold::Hold;
pub(crate) use instance::{Plugin, Service};
pub(crate) use loaded::{Lease, Loaded, RuntimeRef};
pub(crate) use loader::{Granted, LoadRequest, Loader, Reservation};
pub(crate) use operation::{Effect, Operation};
pub(crate) use output::OutputFormat;
pub(crate) use pool::{PoolKey, PoolLimits};
pub(crate) use startup::Startup;
pub(crate) use supervisor::{Launched, Timeouts};
pub(crate) use table::Usage;
