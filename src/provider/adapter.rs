//! The rules that hold for every provider, wherever it runs.
//!
//! Hosts and servers reach a provider only through an [`Adapter`]. It sends the provider no kind of value that it does not
//! accept, falls back where a call is unimplemented, and lets no secret come back unmarked. Most calls need only
//! [`Adapter::forward`]. A call has a method here if it has a rule of its own.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use semver::Version;

use super::exchange::{Answer, Exchange, first_unknown};
use super::marks::mark_by_key;
use super::request_parts::Request;
use super::requests::*;
use super::{
    CallRequest, CallResult, Capabilities, ConstructRequest, Constructed, Conventions, Diff, PlanRequest, Planned,
    Provider, Sink,
};
use crate::error::{Error, Result};
use crate::event::Severity;
use crate::plugin::Service;
use crate::resource::{Resource, Urn};
use crate::run::Context;
use crate::value::{Map, Value, dynamic_code, token};

pub(crate) struct Adapter {
    provider: Box<dyn Provider>,
    /// Whether the provider has reported its capabilities.
    negotiated: AtomicBool,
    /// Whether its configuration holds an unknown. Such a configuration is never sent, so the provider gets no calls.
    config_is_unknown: AtomicBool,
    exit: Option<Exit>,
    observer: OnceLock<Observer>,
}

/// Asks a provider's process to exit, and returns whether it is exiting.
type Exit = Box<dyn Fn(&Context) -> bool + Send + Sync>;

/// Receives a call's name and the properties that it returned, before any secret mark is restored.
type Observer = Box<dyn Fn(&'static str, &Map) + Send + Sync>;

impl Adapter {
    /// For a provider that reports its capabilities in its answer to Handshake or Configure.
    pub(crate) fn new(provider: Box<dyn Provider>) -> Adapter {
        Adapter {
            provider,
            negotiated: false.into(),
            config_is_unknown: false.into(),
            exit: None,
            observer: OnceLock::new(),
        }
    }

    /// For a provider whose capabilities are known from the start, such as Rust code.
    pub(crate) fn local(provider: Box<dyn Provider>) -> Adapter {
        Adapter { negotiated: true.into(), ..Adapter::new(provider) }
    }

    pub(crate) fn with_exit(self, exit: impl Fn(&Context) -> bool + Send + Sync + 'static) -> Adapter {
        Adapter { exit: Some(Box::new(exit)), ..self }
    }

    /// Shows the provider's own answers to `observer`, so that a test can see a mark that the adapter would restore.
    /// Only the first observer is kept.
    pub(crate) fn observe_answers(&self, observer: impl Fn(&'static str, &Map) + Send + Sync + 'static) {
        self.observer.get_or_init(|| Box::new(observer));
    }

    fn observe(&self, call: &'static str, properties: &Map) {
        if let Some(observer) = self.observer.get() {
            observer(call, properties);
        }
    }

    /// Makes a call that has no rule of its own: fits the request to the provider's capabilities, sends it, and marks the
    /// secrets in the answer. There is no fallback.
    pub(crate) fn forward<R: Request, A: Answer>(
        &self,
        cx: &Context,
        request: &R,
        method: impl FnOnce(&dyn Provider, &Context, &R) -> Result<A>,
    ) -> Result<A> {
        let exchange = self.exchange(cx, request)?;
        let answer = method(&*self.provider, cx, &exchange.request)?;
        Ok(answer.marked(&exchange))
    }

    /// Output values go only to `call` and `construct`, which do not use this.
    fn exchange<'a, R: Request>(&'a self, cx: &Context<'a>, request: &'a R) -> Result<Exchange<'a, R>> {
        Exchange::new(cx, request, Capabilities { outputs: false, ..self.capabilities() })
    }

    fn config_is_unknown(&self) -> bool {
        self.config_is_unknown.load(SeqCst)
    }

    fn require_known_config(&self) -> Result<()> {
        if self.config_is_unknown() {
            return Err(Error::Invalid("the provider's configuration holds an unknown, so it can only preview".into()));
        }
        Ok(())
    }
}

/// The provider itself, and its configuration.
impl Adapter {
    pub(crate) fn handshake(&self, cx: &Context, request: &Handshake) -> Result<()> {
        if implemented(self.provider.handshake(cx, request))?.is_some() {
            self.negotiated.store(true, SeqCst);
        }
        Ok(())
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        self.provider.capabilities()
    }

    /// The capabilities, or `None` for a provider that has no Handshake and is not configured yet.
    pub(crate) fn negotiated(&self) -> Option<Capabilities> {
        if self.negotiated.load(SeqCst) { Some(self.capabilities()) } else { None }
    }

    pub(crate) fn conventions(&self) -> Conventions {
        self.provider.conventions()
    }

    pub(crate) fn version(&self, cx: &Context) -> Result<Option<Version>> {
        self.provider.version(cx)
    }

    pub(crate) fn parameterize(&self, cx: &Context, parameters: &Parameters) -> Result<Package> {
        self.provider.parameterize(cx, parameters)
    }

    pub(crate) fn schema(&self, cx: &Context, package: Option<&Package>) -> Result<String> {
        self.provider.schema(cx, package)
    }

    pub(crate) fn resolve_type(&self, cx: &Context, token: &str) -> Result<String> {
        self.provider.resolve_type(cx, token)
    }

    pub(crate) fn check_config(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let checked = implemented(self.check_config_without_fallback(cx, request))?;
        Ok(checked.unwrap_or_else(|| request.news.clone()))
    }

    /// For a served provider, whose host has to hear that the call is unimplemented.
    pub(crate) fn check_config_without_fallback(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        self.forward(cx, request, |provider, cx, fitted| {
            cx.secrets.config().learn_config(&request.news);
            provider.check_config(cx, fitted)
        })
    }

    pub(crate) fn diff_config(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        Ok(implemented(self.diff_config_without_fallback(cx, request))?.unwrap_or_default())
    }

    /// For a served provider, whose host has to hear that the call is unimplemented.
    pub(crate) fn diff_config_without_fallback(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        self.forward(cx, request, |provider, cx, request| provider.diff_config(cx, request))
    }

    pub(crate) fn configure(&self, cx: &Context, request: &ConfigureRequest) -> Result<()> {
        // A provider that reports its capabilities only in its answer to this call expects the marks to be there.
        let accepted = self.negotiated().unwrap_or(Capabilities::default().with_secrets());
        let exchange = Exchange::new(cx, request, Capabilities { outputs: false, ..accepted })?;
        cx.secrets.config().learn_config(&request.config);
        learn_structured_stack_secrets(cx, &request.config);
        self.config_is_unknown.store(exchange.require_known().is_err(), SeqCst);
        if self.config_is_unknown() {
            return Ok(());
        }
        let has_nothing_to_set = request.config.keys().all(|key| key == "version");
        match self.provider.configure(cx, &exchange.request) {
            Err(Error::Unimplemented { .. }) if has_nothing_to_set => {}
            answer => answer?,
        }
        self.negotiated.store(true, SeqCst);
        Ok(())
    }

    pub(crate) fn cancel(&self, cx: &Context) -> Result<()> {
        implemented(self.provider.cancel(cx))?;
        Ok(())
    }
}

/// Resources.
impl Adapter {
    /// Returns the inputs without the write-only ones, which a resource must not keep.
    pub(crate) fn storable(&self, urn: &Urn, inputs: &Map) -> Map {
        let mut kept = inputs.clone();
        self.provider.forget_write_only(urn, &mut kept);
        kept
    }

    pub(crate) fn check(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let exchange = self.exchange(cx, request)?;
        if self.config_is_unknown() {
            return Ok(request.news.clone());
        }
        if dynamic_code::is_unknown(&request.news) {
            // A preview cannot tell which dynamic provider the resource will have, so the old one answers for it.
            let mut inputs = match dynamic_code::with_old(&request.news, &[&request.olds]) {
                Some(news) => self.check(cx, &CheckRequest { news, ..request.clone() })?,
                None => request.news.clone(),
            };
            dynamic_code::set(&mut inputs, request.news[dynamic_code::key()].clone());
            return Ok(inputs);
        }
        let checked = implemented(self.provider.check(&cx.about(&request.urn), &exchange.request))?;
        if let Some(inputs) = &checked {
            self.observe("Check", inputs);
        }
        Ok(checked.unwrap_or_else(|| request.news.clone()).marked(&exchange))
    }

    pub(crate) fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        let exchange = self.exchange(cx, request)?;
        let old = &request.resource;
        let cx = cx.about(&old.urn);
        if self.config_is_unknown() {
            cx.log(Severity::Warning, "the provider cannot compare this resource while its configuration is unknown");
            return Ok(Diff::default());
        }
        if dynamic_code::is_unknown(&request.news) {
            // As in `check`, the old dynamic provider answers.
            return match dynamic_code::with_old(&request.news, &[&old.inputs, &old.outputs]) {
                Some(news) => self.diff(&cx, &DiffRequest { news, ..request.clone() }),
                None => Ok(Diff::default()),
            };
        }
        let diff = implemented(self.provider.diff(&cx, &exchange.request))?.unwrap_or_default();
        Ok(diff.marked(&exchange))
    }

    pub(crate) fn plan(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        let exchange = self.exchange(cx, request)?;
        if self.config_is_unknown() {
            return self.plan_by_diff(cx, request);
        }
        let Some(mut planned) = implemented(self.provider.plan(&cx.about(&request.urn), &exchange.request))? else {
            return self.plan_by_diff(cx, request);
        };
        planned.diff = planned.diff.marked(&exchange);
        if let (Some(before), Some(given)) = (&mut planned.before, &request.resource) {
            exchange.complete(before, &given.inputs);
        }
        if let (Some(after), Some(inputs)) = (&mut planned.after, &request.inputs) {
            exchange.complete(after, &self.storable(&request.urn, inputs));
        }
        Ok(planned)
    }

    /// Plans for a provider that has no call for that. A create or delete is taken to be possible.
    fn plan_by_diff(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        let (Some(resource), Some(inputs)) = (&request.resource, &request.inputs) else {
            return Ok(Planned::default());
        };
        let mut comparison = DiffRequest::new(resource.clone(), inputs.clone());
        comparison.ignore_changes.clone_from(&request.ignore_changes);
        Ok(Planned { diff: self.diff(cx, &comparison)?, ..Planned::default() })
    }

    /// A provider that does not know of previews would really carry one out, so it is sent none.
    fn can_preview(&self) -> bool {
        self.capabilities().preview && !self.config_is_unknown()
    }

    /// A real change needs the configuration and all of the request to be known.
    fn require_all_known<R: Request>(&self, exchange: &Exchange<'_, R>) -> Result<()> {
        self.require_known_config()?;
        exchange.require_known()
    }

    pub(crate) fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        let exchange = self.exchange(cx, request)?;
        if !request.preview {
            self.require_all_known(&exchange)?;
        }
        let mut answer = if request.preview && !self.can_preview() {
            Ok(Resource::new(&request.urn, "", request.inputs.clone()))
        } else {
            self.observed("Create", self.provider.create(&cx.about(&request.urn), &exchange.request))
        };
        if !request.preview {
            answer = answer.and_then(require_usable);
        }
        let inputs = self.storable(&request.urn, &request.inputs);
        exchange.complete_answer(answer, &inputs, &inputs)
    }

    pub(crate) fn read(&self, cx: &Context, resource: &Resource) -> Result<Option<Resource>> {
        let exchange = self.exchange(cx, resource)?;
        if self.config_is_unknown() {
            return Ok(Some(resource.clone()));
        }
        exchange.require_known()?;
        let Some(mut answer) = self.provider.read(&cx.about(&resource.urn), &exchange.request).transpose() else {
            return Ok(None);
        };
        if let Ok(found) = &mut answer {
            self.observe("Read", &found.outputs);
            // What was secret stays so, even if it has changed and the provider has dropped the mark.
            mark_by_key(&resource.outputs, &mut found.outputs);
        }
        exchange.complete_answer(answer.and_then(require_usable), &resource.inputs, &resource.inputs).map(Some)
    }

    pub(crate) fn import(&self, cx: &Context, request: &ImportRequest) -> Result<Option<Resource>> {
        let exchange = self.exchange(cx, request)?;
        self.require_all_known(&exchange)?;
        let Some(answer) = self.provider.import(&cx.about(&request.urn), &exchange.request).transpose() else {
            return Ok(None);
        };
        // An answer with no inputs is not given any, since the caller has to know that the provider inferred none.
        exchange.complete_answer(answer.and_then(require_usable), &Map::new(), &Map::new()).map(Some)
    }

    pub(crate) fn list(&self, cx: &Context, request: &ListRequest, sink: Sink<Listed>) -> Result<ListEnd> {
        let exchange = self.exchange(cx, request)?;
        if self.config_is_unknown() {
            return Ok(ListEnd::Unknown);
        }
        self.provider.list(cx, &exchange.request, sink)
    }

    pub(crate) fn update(&self, cx: &Context, request: &UpdateRequest) -> Result<Resource> {
        let exchange = self.exchange(cx, request)?;
        let old = &request.resource;
        if !request.preview {
            self.require_all_known(&exchange)?;
        }
        let mut answer = if request.preview && !self.can_preview() {
            Ok(Resource { inputs: Map::new(), outputs: request.news.clone(), ..old.clone() })
        } else {
            let answer = self.observed("Update", self.provider.update(&cx.about(&old.urn), &exchange.request));
            answer.map(|updated| keep_dynamic_outputs(old, updated))
        };
        if !request.preview {
            answer = answer.and_then(require_usable);
        }
        exchange.complete_answer(answer, &self.storable(&old.urn, &request.news), &old.inputs)
    }

    pub(crate) fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        let exchange = self.exchange(cx, request)?;
        self.require_all_known(&exchange)?;
        let answer = self.provider.delete(&cx.about(&request.resource.urn), &exchange.request);
        answer.map_err(|error| exchange.complete_partial(error, &request.resource.inputs))
    }

    fn observed(&self, call: &'static str, answer: Result<Resource>) -> Result<Resource> {
        if let Ok(resource) = &answer {
            self.observe(call, &resource.outputs);
        }
        answer
    }
}

/// Functions, methods and components.
impl Adapter {
    pub(crate) fn invoke(&self, cx: &Context, request: &InvokeRequest) -> Result<Map> {
        let exchange = self.exchange(cx, request)?;
        if self.config_is_unknown() {
            return Ok(Map::new());
        }
        exchange.require_known()?;
        exchange.known_function_result(self.provider.invoke(cx, &exchange.request)?)
    }

    pub(crate) fn stream_invoke(&self, cx: &Context, request: &InvokeRequest, sink: Sink<Map>) -> Result<()> {
        let exchange = self.exchange(cx, request)?;
        if self.config_is_unknown() {
            return Ok(());
        }
        exchange.require_known()?;
        self.provider.stream_invoke(cx, &exchange.request, &mut |item| sink(exchange.known_function_result(item)?))
    }

    pub(crate) fn call(&self, cx: &Context, request: &CallRequest) -> Result<CallResult> {
        let exchange = Exchange::new(cx, request, self.capabilities())?;
        exchange.learn_deployment(&request.deployment)?;
        if self.config_is_unknown() {
            return Ok(CallResult::default());
        }
        let result = self.provider.call(cx, &exchange.request)?;
        Ok(CallResult { values: exchange.function_result(result.values), ..result })
    }

    pub(crate) fn construct(&self, cx: &Context, request: &ConstructRequest) -> Result<Constructed> {
        let exchange = Exchange::new(cx, request, self.capabilities())?;
        exchange.learn_deployment(&request.deployment)?;
        self.require_known_config()?;
        if !self.capabilities().secrets {
            // It would hand the unmarked secrets on to the component's children.
            return Err(Error::Invalid("a provider that does not accept secrets cannot construct a component".into()));
        }
        let component = self.provider.construct(cx, &exchange.request)?;
        Ok(Constructed { state: component.state.marked(&exchange), ..component })
    }
}

impl Service for Adapter {
    fn stop(&self, cx: &Context) -> Result<()> {
        self.cancel(cx)
    }

    fn stop_method(&self) -> &'static str {
        match self.conventions() {
            Conventions::Pulumi => "Cancel",
            Conventions::Terraform => "Stop",
        }
    }

    fn shut_down(&self, cx: &Context) -> bool {
        self.exit.as_ref().is_some_and(|exit| exit(cx))
    }
}

/// Returns `None` if the provider does not implement the call.
fn implemented<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Ok(value) => Ok(Some(value)),
        Err(Error::Unimplemented { .. }) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Refuses a real resource that has no id, or has an unknown output. One with an unknown exists, so the error carries it.
fn require_usable(resource: Resource) -> Result<Resource> {
    if resource.id.is_empty() {
        return Err(Error::uncertain("it answered with no id"));
    }
    match first_unknown(&resource.outputs) {
        Some(key) => Err(Error::with_partial(format!("it answered with an unknown in \"{key}\""), resource)),
        None => Ok(resource),
    }
}

/// A dynamic provider gets each of a stack's keys as text, and parses a structured value itself. So it may print one part
/// of a secret alone.
fn learn_structured_stack_secrets(cx: &Context, config: &Map) {
    for (key, value) in config {
        if token::split_config_key(key).is_some()
            && value.is_secret()
            && let Some(Ok(parts)) = value.expose().as_str().map(Value::from_json)
        {
            cx.secrets.config().learn(&crate::props! { key: Value::secret(parts) });
        }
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
