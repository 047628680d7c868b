//! The rules that hold for every provider, wherever it runs.
//!
//! Hosts and servers reach a provider only through an [`Adapter`]. It sends the provider nothing that it
//! cannot take, falls back where it is unimplemented, and lets no secret come back unmarked.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use semver::Version;

use super::exchange::Exchange;
use super::marks::mark_by_key;
use super::requests::*;
use super::{
    CallRequest, CallResult, Capabilities, ConstructRequest, Constructed, Conventions, Diff, PlanRequest, Planned,
    Provider, Sink,
};
use crate::error::{Error, Result};
use crate::event::Severity;
use crate::resource::{Resource, Urn};
use crate::run::Context;
use crate::value::{Map, Value, dynamic_code, token};

pub(crate) struct Adapter {
    provider: Box<dyn Provider>,
    /// The provider has said what it understands.
    negotiated: AtomicBool,
    /// Its configuration holds an unknown, so it was never sent.
    unconfigured: AtomicBool,
    exit: Option<Exit>,
    pub(crate) witness: OnceLock<Witness>,
}

/// Asks a provider's process to exit, and says whether it has.
type Exit = Box<dyn Fn(&Context) -> bool + Send + Sync>;

/// Sees the properties that an operation answered with, before their marks are mended.
type Witness = Box<dyn Fn(&'static str, &Map) + Send + Sync>;

impl Adapter {
    pub(crate) fn new(provider: Box<dyn Provider>) -> Adapter {
        Adapter { provider, negotiated: false.into(), unconfigured: false.into(), exit: None, witness: OnceLock::new() }
    }

    /// For Rust code, which knows what it understands even if no host shakes hands with it.
    pub(crate) fn local(provider: Box<dyn Provider>) -> Adapter {
        Adapter { negotiated: true.into(), ..Adapter::new(provider) }
    }

    pub(crate) fn with_exit(self, exit: impl Fn(&Context) -> bool + Send + Sync + 'static) -> Adapter {
        Adapter { exit: Some(Box::new(exit)), ..self }
    }

    pub(crate) fn exit(&self, cx: &Context) -> bool {
        self.exit.as_ref().is_some_and(|exit| exit(cx))
    }

    /// The inputs that a resource keeps.
    pub(crate) fn storable(&self, urn: &Urn, inputs: &Map) -> Map {
        let mut kept = inputs.clone();
        self.provider.forget_write_only(urn, &mut kept);
        kept
    }

    /// `None` until an older provider has been configured.
    pub(crate) fn negotiated(&self) -> Option<Capabilities> {
        self.negotiated.load(SeqCst).then(|| self.capabilities())
    }

    fn exchange<'a, R: Request>(&'a self, cx: &Context<'a>, request: &'a R) -> Result<Exchange<'a, R>> {
        Exchange::new(cx, request, Capabilities { outputs: false, ..self.capabilities() })
    }

    fn show_witness(&self, operation: &'static str, properties: &Map) {
        self.witness.get().inspect(|witness| witness(operation, properties));
    }

    fn is_unconfigured(&self) -> bool {
        self.unconfigured.load(SeqCst)
    }

    fn require_config(&self) -> Result<()> {
        if self.is_unconfigured() {
            return Err(Error::Invalid("the provider's configuration holds an unknown, so it can only preview".into()));
        }
        Ok(())
    }

    /// The plan of a provider that makes none.
    fn plan_by_diff(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        let (Some(resource), Some(inputs)) = (&request.resource, &request.inputs) else {
            return Ok(Planned::default());
        };
        let mut comparison = DiffRequest::new(resource.clone(), inputs.clone());
        comparison.ignore_changes.clone_from(&request.ignore_changes);
        Ok(Planned { diff: self.diff(cx, &comparison)?, ..Planned::default() })
    }

    /// Whether a create or update has to be answered here. Sent on, a preview might really be carried out.
    fn stands_in<R: Request>(&self, exchange: &Exchange<'_, R>, preview: bool) -> Result<bool> {
        if preview {
            return Ok(self.is_unconfigured() || !self.capabilities().preview);
        }
        self.require_config().and_then(|()| exchange.require_known()).map(|()| false)
    }
}

/// Python's and Node's dynamic providers answer with no outputs if the user's class has no `update`. Nothing has
/// changed then, and its `delete` still needs the old ones.
fn keep_dynamic_outputs(old: &Resource, mut updated: Resource) -> Resource {
    if dynamic_code::get(&updated.outputs).is_some() && !updated.has_public_outputs() {
        let own = std::mem::replace(&mut updated.outputs, old.outputs.clone());
        updated.outputs.extend(own);
    }
    updated
}

pub(crate) fn or_else<T>(answer: Result<T>, fallback: impl FnOnce() -> T) -> Result<T> {
    if let Err(Error::Unimplemented { .. }) = answer { Ok(fallback()) } else { answer }
}

impl Provider for Adapter {
    fn handshake(&self, cx: &Context, request: &Handshake) -> Result<()> {
        or_else(self.provider.handshake(cx, request).map(|()| self.negotiated.store(true, SeqCst)), || ())
    }

    fn capabilities(&self) -> Capabilities {
        self.provider.capabilities()
    }

    fn conventions(&self) -> Conventions {
        self.provider.conventions()
    }

    fn version(&self, cx: &Context) -> Result<Option<Version>> {
        self.provider.version(cx)
    }

    fn parameterize(&self, cx: &Context, parameters: &Parameters) -> Result<Package> {
        self.provider.parameterize(cx, parameters)
    }

    fn schema(&self, cx: &Context, package: Option<&Package>) -> Result<String> {
        self.provider.schema(cx, package)
    }

    fn resolve_type(&self, cx: &Context, token: &str) -> Result<String> {
        self.provider.resolve_type(cx, token)
    }

    // These two stay unimplemented, since a served provider has to say so. `Protocol` falls back.
    fn check_config(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let exchange = self.exchange(cx, request)?;
        cx.secrets.config().learn_config(&request.news);
        self.provider.check_config(cx, &exchange.request).map(|config| exchange.marked(config))
    }

    fn diff_config(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        let exchange = self.exchange(cx, request)?;
        self.provider.diff_config(cx, &exchange.request).map(|diff| exchange.diff(diff))
    }

    fn configure(&self, cx: &Context, request: &ConfigureRequest) -> Result<()> {
        // A provider that says what it accepts only in its answer to this call expects the marks to be there.
        let accepted = self.negotiated().unwrap_or(Capabilities { secrets: true, ..Capabilities::default() });
        let exchange = Exchange::new(cx, request, Capabilities { outputs: false, ..accepted })?;
        cx.secrets.config().learn_config(&request.config);
        // A dynamic provider gets each of a stack's keys as text, and takes a structured one apart itself.
        for (key, value) in &request.config {
            if token::split_config_key(key).is_some()
                && value.is_secret()
                && let Some(Ok(parts)) = value.expose().as_str().map(Value::from_json)
            {
                cx.secrets.config().learn(&crate::props! { key: Value::secret(parts) });
            }
        }
        self.unconfigured.store(exchange.require_known().is_err(), SeqCst);
        if self.is_unconfigured() {
            return Ok(());
        }
        match self.provider.configure(cx, &exchange.request) {
            Err(Error::Unimplemented { .. }) if request.config.keys().all(|key| key == "version") => {}
            answer => answer?,
        }
        self.negotiated.store(true, SeqCst);
        Ok(())
    }

    fn check(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let exchange = self.exchange(cx, request)?;
        if self.is_unconfigured() {
            return Ok(request.news.clone());
        }
        if dynamic_code::is_unknown(&request.news) {
            // A preview cannot tell which dynamic provider the resource will have, so the old one answers for it.
            let stand_in = dynamic_code::with_old(&request.news, &[&request.olds]);
            let checked = stand_in.map(|news| self.check(cx, &CheckRequest { news, ..request.clone() })).transpose()?;
            let mut inputs = checked.unwrap_or_else(|| request.news.clone());
            dynamic_code::set(&mut inputs, request.news[dynamic_code::key()].clone());
            return Ok(inputs);
        }
        let answer = self
            .provider
            .check(&cx.about(&request.urn), &exchange.request)
            .inspect(|inputs| self.show_witness("Check", inputs));
        or_else(answer, || request.news.clone()).map(|inputs| exchange.marked(inputs))
    }

    fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        let (exchange, cx) = (self.exchange(cx, request)?, cx.about(&request.resource.urn));
        if self.is_unconfigured() {
            cx.log(Severity::Warning, "the provider cannot compare this resource while its configuration is unknown");
            return Ok(Diff::default());
        }
        if dynamic_code::is_unknown(&request.news) {
            // A preview cannot tell which dynamic provider the resource will have, so the old one answers for it.
            let stand_in =
                dynamic_code::with_old(&request.news, &[&request.resource.inputs, &request.resource.outputs]);
            return stand_in
                .map_or(Ok(Diff::default()), |news| self.diff(&cx, &DiffRequest { news, ..request.clone() }));
        }
        or_else(self.provider.diff(&cx, &exchange.request), Diff::default).map(|diff| exchange.diff(diff))
    }

    fn plan(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        let exchange = self.exchange(cx, request)?;
        let answer = if self.is_unconfigured() {
            Err(Error::unimplemented())
        } else {
            self.provider.plan(&cx.about(&request.urn), &exchange.request)
        };
        let mut planned = match answer {
            Err(Error::Unimplemented { .. }) => return self.plan_by_diff(cx, request),
            answer => answer?,
        };
        planned.diff = exchange.diff(planned.diff);
        if let (Some(before), Some(given)) = (&mut planned.before, &request.resource) {
            exchange.complete(before, &given.inputs);
        }
        if let (Some(after), Some(inputs)) = (&mut planned.after, &request.inputs) {
            exchange.complete(after, &self.storable(&request.urn, inputs));
        }
        Ok(planned)
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        let exchange = self.exchange(cx, request)?;
        let answer = if self.stands_in(&exchange, request.preview)? {
            Ok(Resource::new(&request.urn, "", request.inputs.clone()))
        } else {
            self.provider
                .create(&cx.about(&request.urn), &exchange.request)
                .inspect(|made| self.show_witness("Create", &made.outputs))
        };
        let inputs = self.storable(&request.urn, &request.inputs);
        exchange.resource(answer, request.preview, &inputs, &inputs)
    }

    fn read(&self, cx: &Context, resource: &Resource) -> Result<Option<Resource>> {
        let exchange = self.exchange(cx, resource)?;
        if self.is_unconfigured() {
            return Ok(Some(resource.clone()));
        }
        exchange.require_known()?;
        let mut answer = self.provider.read(&cx.about(&resource.urn), &exchange.request).transpose();
        answer.iter().flatten().for_each(|found| self.show_witness("Read", &found.outputs));
        // What was secret still is, even if it has changed and the provider has forgotten.
        answer.iter_mut().flatten().for_each(|found| mark_by_key(&resource.outputs, &mut found.outputs));
        answer.map(|found| exchange.resource(found, false, &resource.inputs, &resource.inputs)).transpose()
    }

    fn import(&self, cx: &Context, request: &ImportRequest) -> Result<Option<Resource>> {
        let exchange = self.exchange(cx, request)?;
        self.require_config()?;
        exchange.require_known()?;
        let Some(found) = self.provider.import(&cx.about(&request.urn), &exchange.request).transpose() else {
            return Ok(None);
        };
        // The answer keeps its own inputs even if it has none, since the caller has to know that.
        exchange.resource(found, false, &Map::new(), &Map::new()).map(Some)
    }

    fn list(&self, cx: &Context, request: &ListRequest, sink: Sink<Listed>) -> Result<ListEnd> {
        let exchange = self.exchange(cx, request)?;
        if self.is_unconfigured() { Ok(ListEnd::Unknown) } else { self.provider.list(cx, &exchange.request, sink) }
    }

    fn update(&self, cx: &Context, request: &UpdateRequest) -> Result<Resource> {
        let (exchange, old) = (self.exchange(cx, request)?, &request.resource);
        let answer = if self.stands_in(&exchange, request.preview)? {
            Ok(Resource { inputs: Map::new(), outputs: request.news.clone(), ..old.clone() })
        } else {
            self.provider
                .update(&cx.about(&old.urn), &exchange.request)
                .inspect(|made| self.show_witness("Update", &made.outputs))
                .map(|made| keep_dynamic_outputs(old, made))
        };
        exchange.resource(answer, request.preview, &self.storable(&old.urn, &request.news), &old.inputs)
    }

    fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        let (exchange, old) = (self.exchange(cx, request)?, &request.resource);
        self.require_config().and_then(|()| exchange.require_known())?;
        let answer = self.provider.delete(&cx.about(&old.urn), &exchange.request);
        answer.map_err(|error| exchange.complete_partial(error, &old.inputs))
    }

    fn invoke(&self, cx: &Context, request: &InvokeRequest) -> Result<Map> {
        let exchange = self.exchange(cx, request)?;
        if self.is_unconfigured() {
            return Ok(Map::new());
        }
        exchange.require_known()?;
        exchange.known_function_result(self.provider.invoke(cx, &exchange.request)?)
    }

    fn stream_invoke(&self, cx: &Context, request: &InvokeRequest, sink: Sink<Map>) -> Result<()> {
        let exchange = self.exchange(cx, request)?;
        if self.is_unconfigured() {
            return Ok(());
        }
        exchange.require_known()?;
        self.provider.stream_invoke(cx, &exchange.request, &mut |item| sink(exchange.known_function_result(item)?))
    }

    fn call(&self, cx: &Context, request: &CallRequest) -> Result<CallResult> {
        let exchange = Exchange::new(cx, request, self.capabilities())?;
        exchange.learn_deployment(&request.deployment)?;
        if self.is_unconfigured() {
            return Ok(CallResult::default());
        }
        let result = self.provider.call(cx, &exchange.request)?;
        Ok(CallResult { values: exchange.function_result(result.values), ..result })
    }

    fn construct(&self, cx: &Context, request: &ConstructRequest) -> Result<Constructed> {
        let exchange = Exchange::new(cx, request, self.capabilities())?;
        exchange.learn_deployment(&request.deployment)?;
        self.require_config()?;
        if !self.capabilities().secrets {
            // It would hand the unmarked secrets on to the component's children.
            return Err(Error::Invalid("a provider that does not accept secrets cannot construct a component".into()));
        }
        let component = self.provider.construct(cx, &exchange.request)?;
        Ok(Constructed { state: exchange.marked(component.state), ..component })
    }

    fn cancel(&self, cx: &Context) -> Result<()> {
        or_else(self.provider.cancel(cx), || ())
    }
}
