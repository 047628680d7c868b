//! The embedder's own code that a host runs: plugins in this process, and the callback that may refuse a plugin.

use std::sync::Arc;

use super::Host;
use crate::discovery::PluginInfo;
use crate::provider::Provider;
use crate::provisioner::Provisioner;
use crate::run::Run;

pub(super) type LoadCallback = Box<dyn Fn(&PluginInfo, &Host, &Run) -> Result<(), String> + Send + Sync>;

/// A plugin that the embedder has registered to run in this process.
pub(super) enum Registered {
    Provider(Box<dyn Fn() -> Box<dyn Provider> + Send + Sync>),
    Provisioner(Arc<dyn Provisioner>),
}
