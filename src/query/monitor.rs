//! What a query answers its program. It accepts what has no effect, and refuses every other resource, or in a
//! capture notes it. No provider hears of such a one.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::builtin::{self, Builtin, STACK_REFERENCE};
use super::providers::{Providers, ReadOnly};
use super::registry::{Registry, urn_of};
use super::{Capture, Query};
use crate::error::{Error, Result};
use crate::event::{Event, Severity};
use crate::formats::{check_depth, tagged};
use crate::host::Host;
use crate::provider::*;
use crate::pulumi::{Declaration, Monitor, PackageSource, ROOT_TYPE, Registered, Route, Stack, provider_urn};
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::secrets::Secrets;
use crate::sync::Signal;
use crate::value::{Map, Value, token};

/// Each holds a thread while it waits for others, so past this many they are refused rather than queued.
const MOST_NESTING_CALLS: usize = 2048;
/// An output value means nothing once its program has ended.
const KEPT: Capabilities =
    Capabilities { secrets: true, references: true, outputs: false, preview: false, autonaming: false };

pub(super) struct ReadOnlyMonitor {
    pub(super) address: OnceLock<String>,
    pub(super) providers: Providers,
    pub(super) program_gone: Signal,
    /// It notes the resources that it would otherwise refuse.
    captures: bool,
    run: Run,
    stack: Stack,
    builtin: Builtin,
    registry: Registry,
    refused: Mutex<Vec<Urn>>,
    /// SDKs drop marks, so the exports are searched for every secret that has passed through here.
    pub(super) secrets: Secrets,
    host: Host,
    nesting_calls: AtomicUsize,
}

impl ReadOnlyMonitor {
    pub(super) fn new(
        host: &Host,
        run: &Run,
        given_up: &Arc<Signal>,
        query: &Query,
        required: Vec<PackageSource>,
    ) -> Result<ReadOnlyMonitor> {
        let monitor = ReadOnlyMonitor {
            address: OnceLock::new(),
            providers: Providers::new(host, run, given_up, query, required),
            program_gone: Signal::default(),
            captures: query.captures,
            run: run.lend(),
            stack: query.stack.clone(),
            builtin: Builtin::new(host, &query.project, query.backend.clone()),
            registry: Registry::default(),
            refused: Mutex::default(),
            secrets: Secrets::default(),
            host: host.lend(),
            nesting_calls: AtomicUsize::new(0),
        };
        check_depth(&query.stack.config)?;
        monitor.note(&query.stack.config);
        Ok(monitor)
    }

    pub(super) fn exports(&self) -> Map {
        let root = self.registry.root().and_then(|root| self.registry.with(&root, |root| root.outputs.clone()).ok());
        let mut exports = root.unwrap_or_default();
        lower(&mut exports, KEPT);
        self.secrets.mark_copies(&mut exports);
        // A name cannot be marked.
        let name = |(place, (name, value)): (usize, (String, Value))| {
            (if self.secrets.is_in_name(&name) { format!("[secret {place}]") } else { name }, value)
        };
        let exports: Map = exports.into_iter().enumerate().map(name).collect();
        for (name, _) in exports.iter().filter(|(_, value)| value.contains_unknown()) {
            self.host
                .log_in_run(Event::new(Severity::Warning, format!("the export {name} cannot be known in a dry run")));
        }
        exports
    }

    pub(super) fn capture(&self) -> Result<Capture> {
        let mut declared = self.registry.all();
        declared.iter_mut().flat_map(|each| [&mut each.inputs, &mut each.outputs]).for_each(|map| lower(map, KEPT));
        Capture::new(declared, &self.providers, &self.stack, &self.secrets)
    }

    pub(super) fn refused(&self) -> Vec<Urn> {
        self.refused.lock().clone()
    }

    fn note(&self, map: &Map) {
        let secrets = Secrets::of([map]);
        self.secrets.learn_all(&secrets);
        self.run.secrets().learn_all(&secrets);
    }

    /// Takes in values from the program. One that comes from a secret that could not be decrypted ends the query.
    fn receive(&self, map: &Map) -> Result<()> {
        self.note(map);
        self.providers.or_end(self.builtin.locked.check(map))
    }

    fn noted(&self, map: Map) -> Map {
        self.note(&map);
        map
    }

    /// Makes a call that comes back here while it runs.
    fn nesting<T>(&self, call: impl FnOnce(Deployment) -> Result<T>) -> Result<T> {
        let answer = if self.nesting_calls.fetch_add(1, SeqCst) < MOST_NESTING_CALLS {
            call(self.stack.deployment(self.address.wait()))
        } else {
            Err(Error::Invalid(format!(
                "a query runs at most {MOST_NESTING_CALLS} remote components and methods at once"
            )))
        };
        self.nesting_calls.fetch_sub(1, SeqCst);
        answer
    }

    /// Gives a registered resource its state.
    fn settle(&self, urn: Urn, id: &str, mut state: Map, provider: Option<Urn>) -> Result<Registered> {
        self.registry.with(&urn, |resource| {
            for key in &resource.options.additional_secret_outputs {
                state.get_mut(key).into_iter().for_each(Value::conceal);
            }
            (resource.id, resource.outputs, resource.provider) =
                ((!id.is_empty()).then(|| id.into()), state.clone(), provider);
        })?;
        Ok(Registered { urn, id: id.into(), state: self.noted(state), dependencies: Dependencies::new() })
    }

    fn construct(&self, mut component: Declaration) -> Result<Registered> {
        let (package, route) = (token::package(&component.token), &mut component.route);
        route.provider = route.provider.take().or_else(|| provider_urn(component.options.providers.get(package)?));
        let provider = self.providers.find(&component.token, route)?;
        let Declaration { token, name, inputs, dependencies, mut options, .. } = component;
        // Older SDKs cannot build a component that has no parent.
        let Stack { project, name: stack, .. } = &self.stack;
        let root = || {
            self.registry.root().unwrap_or_else(|| Urn::new(stack, project, ROOT_TYPE, &format!("{project}-{stack}")))
        };
        options.parent.get_or_insert_with(root);
        let Constructed { urn, state, dependencies } = self.nesting(|deployment| {
            provider.construct(&self.run, &ConstructRequest { token, name, inputs, dependencies, options, deployment })
        })?;
        // The provider has registered it, unless it is careless.
        let _ = self.registry.with(&urn, |component| {
            component.provider = Some(provider.urn.clone());
            if component.outputs.is_empty() {
                component.outputs.clone_from(&state);
            }
        });
        Ok(Registered { urn, id: String::new(), state: self.noted(state), dependencies })
    }

    /// A method goes to the provider of its resource, unless the request names one.
    fn provider_of_method(&self, route: &Route, request: &CallRequest) -> Result<ReadOnly> {
        let own = request.args.get("__self__").and_then(|receiver| {
            let receiver =
                if let Value::Output(output) = receiver.expose() { output.value.expose() } else { receiver.expose() };
            let Value::Reference(reference) = receiver else { return None };
            let is_provider = reference.urn.is_provider();
            self.registry
                .with(
                    &reference.urn,
                    |found| if is_provider { Some(found.urn.clone()) } else { found.provider.clone() },
                )
                .ok()?
        });
        self.providers.find(&request.token, &Route { provider: route.provider.clone().or(own), ..route.clone() })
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
        self.receive(&request.args)?;
        let result = match token::package(&request.token) {
            _ if request.args.values().any(Value::contains_unknown) => Ok(Map::new()),
            builtin::PACKAGE => self.builtin.invoke(&self.registry, &request),
            _ => self.providers.find(&request.token, route)?.invoke(&self.run, &request),
        };
        result.map(|result| self.noted(result))
    }

    fn stream_invoke(&self, route: &Route, request: InvokeRequest, sink: Sink<Map>) -> Result<()> {
        self.receive(&request.args)?;
        self.providers
            .find(&request.token, route)?
            .stream_invoke(&self.run, &request, &mut |item| sink(self.noted(item)))
    }

    fn call(&self, route: &Route, request: CallRequest) -> Result<CallResult> {
        self.receive(&request.args)?;
        let provider = self.provider_of_method(route, &request)?;
        let result = self.nesting(|deployment| provider.call(&self.run, &CallRequest { deployment, ..request }))?;
        Ok(CallResult { values: self.noted(result.values), ..result })
    }

    fn read(&self, id: String, resource: Declaration) -> Result<Registered> {
        self.receive(&resource.inputs)?;
        self.receive(&crate::props! { "id": &id })?;
        let urn = urn_of(&self.stack, &resource);
        self.registry.add(&urn, &resource)?;
        self.registry.with(&urn, |resource| resource.external = true)?;
        if tagged::string(id.clone()) == Value::Unknown || resource.inputs.values().any(Value::contains_unknown) {
            return self.settle(urn, "", Map::new(), None);
        }
        if resource.token == STACK_REFERENCE {
            let name = resource.inputs.get("name").and_then(|name| name.expose().as_str()).unwrap_or(&id);
            return self.settle(urn, name, self.builtin.stack_outputs(name)?, None);
        }
        let provider = self.providers.find(&resource.token, &resource.route)?;
        let absent = || Error::Invalid(format!("there is no {} with the id {id:?}", resource.token));
        // Some providers look for what the program gave among the inputs, and others in the state.
        let wanted = Resource { inputs: resource.inputs.clone(), ..Resource::new(&urn, &id, resource.inputs) };
        let found = provider.read(&self.run, &wanted)?.ok_or_else(absent)?;
        self.settle(urn, &found.id, found.outputs, Some(provider.urn))
    }

    fn register(&self, resource: Declaration) -> Result<Registered> {
        self.receive(&resource.inputs)?;
        let urn = urn_of(&self.stack, &resource);
        match (resource.custom, token::provider_package(&resource.token)) {
            // The YAML runtime calls its remote components custom as well.
            _ if resource.remote => self.construct(resource),
            (false, _) => {
                self.registry.add(&urn, &resource)?;
                Ok(Registered { urn, id: String::new(), state: Map::new(), dependencies: Dependencies::new() })
            }
            (true, Some(package)) => {
                self.registry.add(&urn, &resource)?;
                self.providers.declare(&urn, package, &resource)?;
                // A capture starts only the providers that it has to call.
                let state = if self.captures { resource.inputs } else { self.providers.running(&urn)?.config() };
                self.settle(urn, "query", state, None)
            }
            (true, None) if resource.token == STACK_REFERENCE => self.read(resource.name.clone(), resource),
            (true, None) if self.captures => {
                let provider = self.providers.choose(&resource.token, &resource.route)?;
                self.registry.add(&urn, &resource)?;
                // In a dry run, an SDK takes what is missing for unknown.
                self.settle(urn, "", Map::new(), Some(provider))
            }
            (true, None) => {
                self.refused.lock().push(urn);
                Err(Error::Invalid(format!(
                    "a query is read-only, so it refuses the resource {:?} of type {}",
                    resource.name, resource.token
                )))
            }
        }
    }

    fn register_outputs(&self, urn: &Urn, outputs: Map) -> Result<()> {
        self.receive(&outputs)?;
        self.registry.with(urn, |resource| resource.outputs.extend(outputs))
    }

    fn before_transform(&self, values: &Map) {
        self.note(values);
    }

    /// A program that is being ended would otherwise report the cause a second time, as an error of its own.
    fn before_failure(&self) {
        if self.run.stopped().is_fired() {
            self.program_gone.wait();
        }
    }
}
