//! Shared providers: handles that name a provider and its configuration, and take a process from the host's pool for
//! each call.
//!
//! | File | Job |
//! |---|---|
//! | [`key`] | Decides which handles share a process |
//! | [`provider`] | Gets a process for each call, and tries again where that is safe |
//! | [`setup`] | Configures a process once, however many runs are waiting for it |
//! | [`snapshot`] | The pool's figures, for a service's metrics |
//!
//! When a process starts or is retired is the loader's decision, in `plugin/pool.rs`.

pub(super) mod key;
pub(super) mod provider;
pub(super) mod setup;
pub(super) mod snapshot;
