//! Describes each kind of call to a provider: its effect, its deadline, and when the provider is told to give up.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::claims::Claims;
use super::plugin_handle::PluginHandle;
use crate::plugin::{Effect, Operation};
use crate::provider::{Adapter, Conventions};
use crate::resource::Urn;
use crate::sync;

/// The longest time before its deadline at which a mutation is told to give up. The margin is otherwise a tenth of the
/// timeout.
const LONGEST_MARGIN: Duration = Duration::from_secs(5);

/// A provider, and the settings of the calls that one handle makes to it.
#[derive(Clone)]
pub(super) struct ProviderCalls {
    pub(super) plugin: PluginHandle<Adapter>,
    pub(super) conventions: Conventions,
    /// The provider's working directory, against which the relative paths of assets are resolved.
    pub(super) working_dir: Arc<PathBuf>,
    pub(super) claims: Arc<Claims>,
    /// Whether a create, update or delete is waited for past its timeout.
    pub(super) awaits_mutations: bool,
}

impl ProviderCalls {
    /// A call that changes nothing, and is about no resource in particular.
    pub(super) fn read_only(&self, name: &'static str) -> Operation<'static> {
        Operation::new(name, Effect::ReadOnly, self.plugin.timeout)
    }

    /// A call that changes nothing, about one resource.
    pub(super) fn resource_query<'a>(&self, name: &'static str, urn: &'a Urn) -> Operation<'a> {
        Operation { urn: Some(urn), ..self.read_only(name) }
    }

    /// A call of a function or method. Neither protocol promises that those are free of side effects.
    pub(super) fn function(&self, name: &'static str) -> Operation<'static> {
        Operation::new(name, Effect::Arbitrary, self.plugin.timeout)
    }

    /// A create, update or delete, which the provider should give up after `timeout`.
    pub(super) fn mutation<'a>(&self, name: &'static str, urn: &'a Urn, timeout: Option<Duration>) -> Operation<'a> {
        let abort_after = if self.awaits_mutations { Duration::MAX } else { self.plugin.timeout };
        let mut operation = Operation::new(name, Effect::Mutation, abort_after);
        operation.urn = Some(urn);
        if self.conventions.needs_stop_on_timeout() {
            operation.stop_after = self.mutation_timeout(timeout);
        }
        operation
    }

    /// The time after which a create, update or delete should give up: the resource's `own` timeout, or the handle's if
    /// that is shorter. The handle's is reduced by a margin, so that the provider can report what it created before the
    /// call is aborted.
    pub(super) fn mutation_timeout(&self, own: Option<Duration>) -> Option<Duration> {
        let timeout = self.plugin.timeout;
        if sync::deadline_in(timeout).is_none() {
            return own;
        }
        let margin = if self.awaits_mutations { Duration::ZERO } else { (timeout / 10).min(LONGEST_MARGIN) };
        Some((timeout - margin).min(own.unwrap_or(Duration::MAX)))
    }
}
