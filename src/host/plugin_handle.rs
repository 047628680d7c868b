//! What the handles on providers, provisioners and policy packs have in common.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use crate::error::Result;
use crate::plugin::{Effect, Lease, Loaded, Operation};
use crate::run::{Context, Run};

/// A loaded plugin, and the timeout of the calls that are made through this handle.
pub(super) struct PluginHandle<S> {
    plugin: Loaded<S>,
    /// Set if the plugin is closed with the last clone of its handle.
    lease: Option<Arc<Lease<S>>>,
    timeout: Duration,
}

impl<S> PluginHandle<S> {
    /// A handle whose last clone closes the plugin.
    pub(super) fn owning(lease: Lease<S>) -> PluginHandle<S> {
        PluginHandle { plugin: lease.0.clone(), lease: Some(Arc::new(lease)), timeout: Duration::MAX }
    }

    /// A handle on a plugin that stays loaded without it.
    pub(super) fn sharing(plugin: Loaded<S>) -> PluginHandle<S> {
        PluginHandle { plugin, lease: None, timeout: Duration::MAX }
    }

    pub(super) fn with_timeout(&self, timeout: Duration) -> PluginHandle<S> {
        PluginHandle { plugin: self.plugin.clone(), lease: self.lease.clone(), timeout }
    }

    /// Makes a call that has this handle's timeout.
    pub(super) fn call_with_timeout<T>(
        &self,
        run: &Run,
        name: &'static str,
        effect: Effect,
        call: impl FnOnce(&S, &Context) -> Result<T>,
    ) -> Result<T> {
        self.plugin.call(run, Operation::new(name, effect, self.timeout), call)
    }

    /// Implements `Debug` for the public handle type called `name`.
    pub(super) fn debug(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(name).field(self.info()).finish()
    }
}

impl<S> Clone for PluginHandle<S> {
    fn clone(&self) -> PluginHandle<S> {
        self.with_timeout(self.timeout)
    }
}

impl<S> Deref for PluginHandle<S> {
    type Target = Loaded<S>;

    fn deref(&self) -> &Loaded<S> {
        &self.plugin
    }
}
