//! The rules that hold for every provider, wherever it runs.
//!
//! Hosts and servers reach a provider only through an [`Adapter`]. It sends the provider no kind of value that it does not
//! accept, falls back where a call is unimplemented, and lets no secret come back unmarked. Most calls need only
//! [`Adapter::forward`]. A call has a method of its own if it has a special rule.

mod functions;
mod resources;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::RwLock;
use semver::Version;

use super::exchange::{Answer, Exchange};
use super::request_parts::Request;
use super::schema::{Schema, SchemaRequest};
use super::{
    Capabilities, CheckRequest, ConfigureRequest, Conventions, Diff, DiffRequest, Handshake, Package, Parameters,
    Provider,
};
use crate::error::{Error, Result};
use crate::formats::check_depth;
use crate::plugin::Service;
use crate::run::Context;
use crate::secrets::Crossing;
use crate::value::Map;

/// A provider, wrapped in the rules that hold for every provider.
pub(crate) struct Adapter {
    provider: Box<dyn Provider>,
    /// Whether the provider has reported its capabilities.
    negotiated: AtomicBool,
    /// Whether its configuration holds an unknown. Such a configuration is never sent, so the provider gets no calls.
    config_is_unknown: AtomicBool,
    request_exit: Option<RequestExit>,
    observer: RwLock<Option<Observer>>,
}

/// Asks a provider's process to exit, and returns whether it is exiting.
type RequestExit = Box<dyn Fn(&Context) -> bool + Send + Sync>;

/// Receives a call's name and the properties that it returned, before any secret mark is restored.
type Observer = Box<dyn Fn(&'static str, &Map) + Send + Sync>;

impl Adapter {
    /// For a provider that reports its capabilities in its answer to Handshake or Configure.
    pub(crate) fn new(provider: Box<dyn Provider>) -> Adapter {
        Adapter {
            provider,
            negotiated: false.into(),
            config_is_unknown: false.into(),
            request_exit: None,
            observer: RwLock::default(),
        }
    }

    /// For a provider whose capabilities are known from the start, such as Rust code.
    pub(crate) fn local(provider: Box<dyn Provider>) -> Adapter {
        Adapter { negotiated: true.into(), ..Adapter::new(provider) }
    }

    /// Sets the function that asks the provider's process to exit, for a protocol that has such a call.
    pub(crate) fn with_exit(self, exit: impl Fn(&Context) -> bool + Send + Sync + 'static) -> Adapter {
        Adapter { request_exit: Some(Box::new(exit)), ..self }
    }

    /// Shows the provider's own answers to `observer`, so that a test can see a mark that the adapter would restore.
    /// It takes the place of any earlier observer.
    pub(crate) fn observe_answers(&self, observer: impl Fn(&'static str, &Map) + Send + Sync + 'static) {
        *self.observer.write() = Some(Box::new(observer));
    }

    fn observe(&self, call: &'static str, properties: &Map) {
        if let Some(observer) = &*self.observer.read() {
            observer(call, properties);
        }
    }

    /// Makes a call that has no rule of its own: fits the request to the provider's capabilities, sends it, and marks the
    /// secrets in the answer. There is no fallback.
    pub(crate) fn forward<R: Request, A: Answer>(
        &self,
        cx: &Context,
        request: &R,
        method: impl FnOnce(&(dyn Provider + 'static), &Context, &R) -> Result<A>,
    ) -> Result<A> {
        let exchange = self.exchange(cx, request)?;
        let answer = method(&*self.provider, cx, &exchange.request)?;
        Ok(answer.marked(&exchange))
    }

    /// Prepares the request for any call but `call` and `construct`. Only those two may be sent a [`Value::Output`].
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
        if none_if_unimplemented(self.provider.handshake(cx, request))?.is_some() {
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

    pub(crate) fn typed_schema(&self, cx: &Context, request: &SchemaRequest) -> Result<Schema> {
        self.provider.typed_schema(cx, request)
    }

    pub(crate) fn resolve_type(&self, cx: &Context, token: &str) -> Result<String> {
        self.provider.resolve_type(cx, token)
    }

    pub(crate) fn check_config(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let checked = none_if_unimplemented(self.check_config_without_fallback(cx, request))?;
        Ok(checked.unwrap_or_else(|| request.news.clone()))
    }

    /// Like `check_config`, but returns `Unimplemented` as it is. A served provider has to pass that error on to its
    /// host.
    pub(crate) fn check_config_without_fallback(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        self.note_config(cx, &request.news)?;
        self.forward(cx, request, Provider::check_config)
    }

    /// Has the secrets of a configuration masked and marked for as long as the provider lives.
    pub(crate) fn note_config(&self, cx: &Context, config: &Map) -> Result<()> {
        check_depth(config)?;
        cx.secrets.learn([Crossing::Config(config)]);
        Ok(())
    }

    pub(crate) fn diff_config(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        Ok(none_if_unimplemented(self.diff_config_without_fallback(cx, request))?.unwrap_or_default())
    }

    /// Like `diff_config`, but returns `Unimplemented` as it is. A served provider has to pass that error on to its
    /// host.
    pub(crate) fn diff_config_without_fallback(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        self.forward(cx, request, Provider::diff_config)
    }

    pub(crate) fn configure(&self, cx: &Context, request: &ConfigureRequest) -> Result<()> {
        // A provider that reports its capabilities only in its answer to this call expects the marks to be there.
        let accepted = self.negotiated().unwrap_or(Capabilities::default().with_secrets());
        let exchange = Exchange::new(cx, request, Capabilities { outputs: false, ..accepted })?;
        self.note_config(cx, &request.config)?;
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
        none_if_unimplemented(self.provider.cancel(cx))?;
        Ok(())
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
        self.request_exit.as_ref().is_some_and(|request_exit| request_exit(cx))
    }
}

/// Returns `None` if the provider does not implement the call.
fn none_if_unimplemented<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Ok(value) => Ok(Some(value)),
        Err(Error::Unimplemented { .. }) => Ok(None),
        Err(error) => Err(error),
    }
}
