//! Describes each kind of call to a provider, and sends it to the handle's own process or to one from the pool.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::claims::{Claims, Setting};
use super::plugin_handle::PluginHandle;
use super::pool::provider::SharedProvider;
use crate::discovery::PluginInfo;
use crate::error::{Error, Result};
use crate::plugin::{Effect, Loaded, Operation};
use crate::provider::{Adapter, Conventions};
use crate::resource::Urn;
use crate::run::{Context, Run};
use crate::sync;

/// The longest time before its deadline at which a mutation is told to give up. The margin is otherwise a tenth of the
/// timeout.
const LONGEST_MARGIN: Duration = Duration::from_secs(5);

/// A provider, and the settings of the calls that one handle makes to it.
#[derive(Clone)]
pub(super) struct ProviderCalls {
    pub(super) source: Source,
    pub(super) timeout: Duration,
    /// The provider's working directory, against which the relative paths of assets are resolved.
    pub(super) working_dir: Arc<PathBuf>,
    pub(super) claims: Arc<Claims>,
    /// Whether a create, update or delete is waited for past its timeout.
    pub(super) awaits_mutations: bool,
}

/// Where a handle's calls go.
#[derive(Clone)]
pub(super) enum Source {
    /// To one process, which follows these conventions.
    Process(PluginHandle<Adapter>, Conventions),
    /// To whichever process the pool has at the time.
    Pool(Arc<SharedProvider>),
}

impl Source {
    pub(super) fn process(plugin: PluginHandle<Adapter>) -> Source {
        let conventions = plugin.service().map(|adapter| adapter.conventions()).unwrap_or_default();
        Source::Process(plugin, conventions)
    }
}

/// Sending.
impl ProviderCalls {
    pub(super) fn new(source: Source, working_dir: PathBuf, claims: Arc<Claims>) -> ProviderCalls {
        let working_dir = Arc::new(working_dir);
        ProviderCalls { source, timeout: Duration::MAX, working_dir, claims, awaits_mutations: false }
    }

    pub(super) fn send<T>(
        &self,
        run: &Run,
        operation: Operation<'_>,
        mut call: impl FnMut(&Adapter, &Context) -> Result<T>,
    ) -> Result<T> {
        self.send_to_process(run, operation, |_, provider, cx| call(provider, cx))
    }

    /// Like [`send`](Self::send), but `call` is also told which process it has reached.
    pub(super) fn send_to_process<T>(
        &self,
        run: &Run,
        operation: Operation<'_>,
        mut call: impl FnMut(&Loaded<Adapter>, &Adapter, &Context) -> Result<T>,
    ) -> Result<T> {
        match &self.source {
            Source::Process(plugin, _) => plugin.call(run, operation, |provider, cx| call(plugin, provider, cx)),
            Source::Pool(shared) => shared.call(run, operation, self.timeout, call),
        }
    }

    /// Runs a method of the adapter that sends nothing to the provider.
    pub(super) fn with_adapter<T>(&self, run: &Run, method: impl FnOnce(&Adapter) -> T) -> Result<T> {
        let adapter = match &self.source {
            Source::Process(plugin, _) => plugin.service()?,
            Source::Pool(shared) => shared.adapter(run, self.timeout)?,
        };
        Ok(method(&adapter))
    }

    /// Notes that the provider's whole process is about to be given a setting.
    pub(super) fn claim(&self, setting: impl FnOnce() -> Setting) -> Result<()> {
        self.claims.claim(self.require_own_process()?, setting)
    }

    pub(super) fn require_own_process(&self) -> Result<&Loaded<Adapter>> {
        match &self.source {
            Source::Process(plugin, _) => Ok(plugin),
            Source::Pool(_) => Err(Error::Invalid(
                "a shared provider keeps the configuration that it was made with; ask the host for another".into(),
            )),
        }
    }

    /// The handle's own process, or the one that the last call to a shared provider used.
    pub(super) fn process(&self) -> Option<Loaded<Adapter>> {
        match &self.source {
            Source::Process(plugin, _) => Some(Loaded::clone(plugin)),
            Source::Pool(shared) => shared.current(),
        }
    }

    pub(super) fn info(&self) -> &PluginInfo {
        match &self.source {
            Source::Process(plugin, _) => plugin.info(),
            Source::Pool(shared) => shared.started().map_or(&shared.origin.info, |started| &started.info),
        }
    }

    pub(super) fn conventions(&self) -> Conventions {
        match &self.source {
            Source::Process(_, conventions) => *conventions,
            Source::Pool(shared) => match shared.started() {
                Some(started) => started.configured.conventions,
                None if shared.origin.info.kind.is_terraform() => Conventions::Terraform,
                None => Conventions::Pulumi,
            },
        }
    }
}

/// The kinds of call.
impl ProviderCalls {
    /// A call that changes nothing, and is about no resource in particular.
    pub(super) fn read_only(&self, name: &'static str) -> Operation<'static> {
        Operation { is_repeatable: true, ..Operation::new(name, Effect::ReadOnly, self.timeout) }
    }

    /// A call that changes nothing, about one resource.
    pub(super) fn resource_query<'a>(&self, name: &'static str, urn: &'a Urn) -> Operation<'a> {
        Operation { urn: Some(urn), ..self.read_only(name) }
    }

    /// A call of a function or method. Neither protocol promises that those are free of side effects.
    pub(super) fn function(&self, name: &'static str) -> Operation<'static> {
        Operation::new(name, Effect::Arbitrary, self.timeout)
    }

    /// A create, update or delete, which the provider should give up after `timeout`.
    pub(super) fn mutation<'a>(&self, name: &'static str, urn: &'a Urn, timeout: Option<Duration>) -> Operation<'a> {
        Operation { urn: Some(urn), ..self.side_effect(name, timeout) }
    }

    /// A mutation that is about no stored resource, such as an action. A stop waits for it, and it is never repeated.
    pub(super) fn side_effect(&self, name: &'static str, timeout: Option<Duration>) -> Operation<'static> {
        let abort_after = if self.awaits_mutations { Duration::MAX } else { self.timeout };
        let mut operation = Operation::new(name, Effect::Mutation, abort_after);
        if self.conventions().needs_stop_on_timeout() {
            operation.stop_after = self.mutation_timeout(timeout);
        }
        operation
    }

    /// The time after which a create, update or delete should give up: the resource's `own` timeout, or the handle's if
    /// that is shorter. The handle's is reduced by a margin, so that the provider can report what it created before the
    /// call is aborted.
    pub(super) fn mutation_timeout(&self, own: Option<Duration>) -> Option<Duration> {
        // Pulumi's protocol reads zero as no timeout, so it must not stop a Terraform provider at once.
        let own = if own == Some(Duration::ZERO) { None } else { own };
        let timeout = self.timeout;
        if sync::deadline_in(timeout).is_none() {
            return own;
        }
        let margin = if self.awaits_mutations { Duration::ZERO } else { (timeout / 10).min(LONGEST_MARGIN) };
        Some((timeout - margin).min(own.unwrap_or(Duration::MAX)))
    }
}
