//! The [`Monitor`] of a query, which answers the calls of its program.
//!
//! Anything that has no effect is accepted. A resource that would have to be created is refused, or in a capture is
//! recorded. Either way, no provider is told of it.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::builtin::{self, Builtin, STACK_REFERENCE};
use super::providers::{Providers, ReadOnlyProvider};
use super::registry::{Registry, urn_of};
use super::{Capture, Query};
use crate::error::{Error, Result};
use crate::event::{Event, Severity};
use crate::formats::{check_depth, tagged};
use crate::host::Host;
use crate::plugin::Plugin;
use crate::provider::*;
use crate::pulumi::{Declaration, Monitor, PackageSource, ROOT_TYPE, Registered, Route, Stack, provider_urn};
use crate::resource::{Resource, Urn};
use crate::run::{Run, Stopper};
use crate::secrets::{Crossing, SecretScope, Secrets};
use crate::sync::Signal;
use crate::value::{Map, Value, token};

/// The most Construct and Call requests that may be in flight at once.
///
/// Each holds a thread while its provider calls back here, so queueing more could deadlock. They are refused instead.
const MAX_REENTRANT_CALLS: usize = 2048;

/// The special values that a query's results keep. An output value means nothing once its program has ended.
const KEPT_IN_RESULTS: Capabilities =
    Capabilities { secrets: true, references: true, outputs: false, preview: false, autonaming: false };

/// What to do with a resource that would have to be created.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// Refuse it.
    Query,
    /// Record it, and tell the program that its outputs are unknown.
    Capture,
}

/// The monitor of one query.
pub(super) struct ReadOnlyMonitor {
    /// The address of the monitor's own server, once that has started.
    pub(super) address: OnceLock<String>,
    pub(super) providers: Providers,
    /// Fired once the program has ended.
    pub(super) program_ended: Signal,
    /// Every secret that has passed through here. SDKs drop marks, so the results are searched for these.
    pub(super) secrets: Arc<Secrets>,
    mode: Mode,
    host: Host,
    run: Run,
    stack: Stack,
    builtin: Builtin,
    registry: Registry,
    /// The resources that were refused because they would have to be created.
    refused: Mutex<Vec<Urn>>,
    /// How many Construct and Call requests are in flight.
    reentrant_calls: AtomicUsize,
}

impl ReadOnlyMonitor {
    pub(super) fn new(
        host: &Host,
        run: &Run,
        end_query: Stopper,
        query: &Query,
        required: Vec<PackageSource>,
    ) -> Result<ReadOnlyMonitor> {
        let monitor = ReadOnlyMonitor {
            address: OnceLock::new(),
            providers: Providers::new(host, run, end_query, query, required),
            program_ended: Signal::default(),
            mode: query.mode,
            run: run.non_owning(),
            stack: query.stack.clone(),
            builtin: Builtin::new(host, &query.project, query.backend.clone()),
            registry: Registry::default(),
            refused: Mutex::default(),
            secrets: Arc::default(),
            host: host.non_owning(),
            reentrant_calls: AtomicUsize::new(0),
        };
        check_depth(&query.stack.config)?;
        monitor.learn_secrets(&query.stack.config);
        Ok(monitor)
    }

    /// Returns the program's exports, which are the outputs of its root resource, with their secrets marked.
    pub(super) fn exports(&self) -> Map {
        let mut outputs = match self.registry.root() {
            Some(urn) => self.registry.with_resource(&urn, |root| root.outputs.clone()).unwrap_or_default(),
            None => Map::new(),
        };
        simplify_unaccepted(&mut outputs, KEPT_IN_RESULTS);
        self.secrets.mark_copies(&mut outputs);
        let mut exports = Map::new();
        for (index, (name, value)) in outputs.into_iter().enumerate() {
            // A name cannot be marked, so one that contains a secret is replaced.
            let name = if self.secrets.is_in_name(&name) { format!("[secret {index}]") } else { name };
            exports.insert(name, value);
        }
        for (name, value) in &exports {
            if value.contains_unknown() {
                let warning = format!("the export {name} cannot be known in a dry run");
                self.host.log_in_run(&self.run, Event::new(Severity::Warning, warning));
            }
        }
        exports
    }

    /// Returns the resources that the program has declared, as the result of a capture.
    pub(super) fn capture(&self) -> Result<Capture> {
        let mut declared = self.registry.all();
        for resource in &mut declared {
            simplify_unaccepted(&mut resource.inputs, KEPT_IN_RESULTS);
            simplify_unaccepted(&mut resource.outputs, KEPT_IN_RESULTS);
        }
        Capture::new(declared, &self.providers, &self.stack, &self.secrets)
    }

    /// Has a plugin's output masked with every secret that has passed through here.
    pub(super) fn share_secrets_with(&self, plugin: &Plugin) {
        plugin.secrets.of_output().learn([Crossing::Learned(&self.secrets)]);
    }

    pub(super) fn refused(&self) -> Vec<Urn> {
        self.refused.lock().clone()
    }

    /// Remembers the secrets in a map, so that they are marked in the results and masked in the run's output.
    fn learn_secrets(&self, map: &Map) {
        let scope = SecretScope::of_sets(vec![self.secrets.clone(), self.run.secrets().clone()]);
        scope.learn([Crossing::Properties(map)]);
    }

    /// Checks values that come from the program, and learns their secrets.
    ///
    /// A value that was made from a secret which could not be decrypted ends the query.
    fn check_and_learn(&self, map: &Map) -> Result<()> {
        self.learn_secrets(map);
        self.providers.end_on_error(self.builtin.undecrypted.check(map))
    }

    /// Makes a Construct or Call request, during which the provider calls back to this monitor.
    fn call_reentrant<T>(&self, call: impl FnOnce(Deployment) -> Result<T>) -> Result<T> {
        let already_in_flight = self.reentrant_calls.fetch_add(1, SeqCst);
        let answer = if already_in_flight < MAX_REENTRANT_CALLS {
            call(self.stack.deployment(self.address.wait()))
        } else {
            Err(Error::Invalid(format!(
                "a query runs at most {MAX_REENTRANT_CALLS} remote components and methods at once"
            )))
        };
        self.reentrant_calls.fetch_sub(1, SeqCst);
        answer
    }

    /// Stores the id, state and provider of a registered resource, and returns what the program is told about it.
    fn set_state(&self, urn: Urn, id: &str, mut state: Map, provider: Option<Urn>) -> Result<Registered> {
        self.registry.with_resource(&urn, |resource| {
            for key in &resource.options.additional_secret_outputs {
                if let Some(value) = state.get_mut(key) {
                    value.mark_secret();
                }
            }
            resource.id = if id.is_empty() { None } else { Some(id.into()) };
            resource.outputs = state.clone();
            resource.provider = provider;
        })?;
        self.learn_secrets(&state);
        Ok(Registered { urn, id: id.into(), state, dependencies: Dependencies::new() })
    }

    /// Asks the provider of a remote component to build it, with Construct.
    fn construct(&self, component: Declaration) -> Result<Registered> {
        let Declaration { token, name, inputs, dependencies, mut options, mut route, .. } = component;
        if route.provider.is_none()
            && let Some(reference) = options.providers.get(token::package(&token))
        {
            route.provider = provider_urn(reference);
        }
        let provider = self.providers.choose_and_start(&token, &route)?;
        // Older SDKs cannot build a component that has no parent.
        if options.parent.is_none() {
            options.parent = Some(self.root_urn());
        }
        let Constructed { urn, state, dependencies } = self.call_reentrant(|deployment| {
            provider.construct(&self.run, &ConstructRequest { token, name, inputs, dependencies, options, deployment })
        })?;
        // The provider should have registered the component during Construct. One that has not is tolerated.
        let _ = self.registry.with_resource(&urn, |component| {
            component.provider = Some(provider.urn.clone());
            if component.outputs.is_empty() {
                component.outputs.clone_from(&state);
            }
        });
        self.learn_secrets(&state);
        Ok(Registered { urn, id: String::new(), state, dependencies })
    }

    /// Returns the URN of the root resource, or the usual one for it if the program has registered none.
    fn root_urn(&self) -> Urn {
        let Stack { project, name: stack, .. } = &self.stack;
        self.registry.root().unwrap_or_else(|| Urn::new(stack, project, ROOT_TYPE, &format!("{project}-{stack}")))
    }

    /// Returns the provider that a request names, or else that of the resource whose method it calls.
    fn provider_of_method(&self, route: &Route, request: &CallRequest) -> Result<ReadOnlyProvider> {
        let provider = route.provider.clone().or_else(|| self.provider_of_receiver(request));
        self.providers.choose_and_start(&request.token, &Route { provider, ..route.clone() })
    }

    /// Returns the provider of the resource in a method's `__self__`. If that resource is a provider, it is its own.
    fn provider_of_receiver(&self, request: &CallRequest) -> Option<Urn> {
        let mut receiver = request.args.get("__self__")?.expose();
        if let Value::Output(output) = receiver {
            receiver = output.value.expose();
        }
        let Value::Reference(reference) = receiver else { return None };
        let provider = self.registry.with_resource(&reference.urn, |resource| {
            if reference.urn.is_provider() { Some(resource.urn.clone()) } else { resource.provider.clone() }
        });
        provider.ok().flatten()
    }
}

impl Monitor for ReadOnlyMonitor {
    fn register_package(&self, source: PackageSource) -> Result<String> {
        Ok(self.providers.register_package(source))
    }

    fn schema(&self, source: PackageSource) -> Result<String> {
        if source.plugin == builtin::PACKAGE { Ok(builtin::SCHEMA.into()) } else { self.providers.schema(source) }
    }

    fn invoke(&self, route: &Route, request: InvokeRequest) -> Result<Map> {
        self.check_and_learn(&request.args)?;
        let result = if request.args.values().any(Value::contains_unknown) {
            // A function cannot run with an unknown argument, so its result is left empty.
            Map::new()
        } else if token::package(&request.token) == builtin::PACKAGE {
            self.builtin.invoke(&self.registry, &request)?
        } else {
            self.providers.choose_and_start(&request.token, route)?.invoke(&self.run, &request)?
        };
        self.learn_secrets(&result);
        Ok(result)
    }

    fn stream_invoke(&self, route: &Route, request: InvokeRequest, sink: Sink<Map>) -> Result<()> {
        self.check_and_learn(&request.args)?;
        let provider = self.providers.choose_and_start(&request.token, route)?;
        provider.stream_invoke(&self.run, &request, &mut |item| {
            self.learn_secrets(&item);
            sink(item)
        })
    }

    fn call(&self, route: &Route, request: CallRequest) -> Result<CallResult> {
        self.check_and_learn(&request.args)?;
        let provider = self.provider_of_method(route, &request)?;
        let result =
            self.call_reentrant(|deployment| provider.call(&self.run, &CallRequest { deployment, ..request }))?;
        self.learn_secrets(&result.values);
        Ok(result)
    }

    fn read(&self, id: String, resource: Declaration) -> Result<Registered> {
        self.check_and_learn(&resource.inputs)?;
        self.check_and_learn(&crate::props! { "id": &id })?;
        let urn = urn_of(&self.stack, &resource);
        self.registry.add(&urn, &resource)?;
        self.registry.with_resource(&urn, |resource| resource.external = true)?;
        let is_id_unknown = tagged::string(id.clone()) == Value::Unknown;
        if is_id_unknown || resource.inputs.values().any(Value::contains_unknown) {
            return self.set_state(urn, "", Map::new(), None);
        }
        if resource.token == STACK_REFERENCE {
            let name = resource.inputs.get("name").and_then(|name| name.expose().as_str()).unwrap_or(&id);
            return self.set_state(urn, name, self.builtin.stack_outputs(name)?, None);
        }
        let provider = self.providers.choose_and_start(&resource.token, &resource.route)?;
        let not_found = || Error::Invalid(format!("there is no {} with the id {id:?}", resource.token));
        // The program's properties are sent twice, because some providers look in the inputs and others in the state.
        let wanted = Resource { inputs: resource.inputs.clone(), ..Resource::new(&urn, &id, resource.inputs) };
        let found = provider.read(&self.run, &wanted)?.ok_or_else(not_found)?;
        self.set_state(urn, &found.id, found.outputs, Some(provider.urn))
    }

    fn register(&self, resource: Declaration) -> Result<Registered> {
        self.check_and_learn(&resource.inputs)?;
        // This is tested first, because the YAML runtime sets `custom` on its remote components too.
        if resource.remote {
            return self.construct(resource);
        }
        let urn = urn_of(&self.stack, &resource);
        if !resource.custom {
            self.registry.add(&urn, &resource)?;
            return Ok(Registered { urn, id: String::new(), state: Map::new(), dependencies: Dependencies::new() });
        }
        if let Some(package) = token::provider_package(&resource.token) {
            self.registry.add(&urn, &resource)?;
            self.providers.declare(&urn, package, &resource)?;
            let state = match self.mode {
                Mode::Query => self.providers.get_or_start(&urn)?.config(),
                // A capture starts only the providers that it has to call.
                Mode::Capture => resource.inputs,
            };
            // A program refers to a provider as `URN::ID`, so it needs an id. Only the URN is read back.
            return self.set_state(urn, "query", state, None);
        }
        if resource.token == STACK_REFERENCE {
            return self.read(resource.name.clone(), resource);
        }
        match self.mode {
            Mode::Query => {
                self.refused.lock().push(urn);
                Err(Error::Invalid(format!(
                    "a query is read-only, so it refuses the resource {:?} of type {}",
                    resource.name, resource.token
                )))
            }
            Mode::Capture => {
                let provider = self.providers.choose(&resource.token, &resource.route)?;
                self.registry.add(&urn, &resource)?;
                // In a dry run, an SDK treats a missing id and missing outputs as unknown.
                self.set_state(urn, "", Map::new(), Some(provider))
            }
        }
    }

    fn register_outputs(&self, urn: &Urn, outputs: Map) -> Result<()> {
        self.check_and_learn(&outputs)?;
        self.registry.with_resource(urn, |resource| resource.outputs.extend(outputs))
    }

    fn before_transform(&self, values: &Map) {
        self.learn_secrets(values);
    }

    /// After a stop, holds a failure back until the program has ended. The program would otherwise report the stop a
    /// second time, as an error of its own.
    fn before_failure(&self) {
        if self.run.is_stopped() {
            self.program_ended.wait();
        }
    }
}
