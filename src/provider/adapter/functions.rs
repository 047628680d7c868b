//! The adapter's rules for functions, methods, components, actions and ephemeral resources.

use super::Adapter;
use crate::error::{Error, Result};
use crate::provider::exchange::{Answer, Exchange};
use crate::provider::{
    CallRequest, CallResult, ConstructRequest, Constructed, EphemeralState, InvokeRequest, Opened, Sink,
};
use crate::run::Context;
use crate::value::Map;

impl Adapter {
    pub(crate) fn invoke(&self, cx: &Context, request: &InvokeRequest) -> Result<Map> {
        let exchange = self.exchange(cx, request)?;
        if self.config_is_unknown() {
            return Ok(Map::new());
        }
        exchange.require_known()?;
        exchange.mark_known_function_result(self.provider.invoke(cx, &exchange.request)?)
    }

    pub(crate) fn stream_invoke(&self, cx: &Context, request: &InvokeRequest, sink: Sink<Map>) -> Result<()> {
        let exchange = self.exchange(cx, request)?;
        if self.config_is_unknown() {
            return Ok(());
        }
        exchange.require_known()?;
        self.provider.stream_invoke(cx, &exchange.request, &mut |item| sink(exchange.mark_known_function_result(item)?))
    }

    pub(crate) fn call(&self, cx: &Context, request: &CallRequest) -> Result<CallResult> {
        let exchange = Exchange::new(cx, request, self.capabilities())?;
        if self.config_is_unknown() {
            return Ok(CallResult::default());
        }
        let result = self.provider.call(cx, &exchange.request)?;
        Ok(CallResult { values: exchange.mark_function_result(result.values), ..result })
    }

    pub(crate) fn construct(&self, cx: &Context, request: &ConstructRequest) -> Result<Constructed> {
        let exchange = Exchange::new(cx, request, self.capabilities())?;
        self.require_known_config()?;
        if !self.capabilities().secrets {
            // It would hand the unmarked secrets on to the component's children.
            return Err(Error::Invalid("a provider that does not accept secrets cannot construct a component".into()));
        }
        let component = self.provider.construct(cx, &exchange.request)?;
        Ok(Constructed { state: component.state.marked(&exchange), ..component })
    }
}

/// Actions and ephemeral resources.
impl Adapter {
    pub(crate) fn plan_action(&self, cx: &Context, request: &InvokeRequest) -> Result<()> {
        let exchange = self.exchange(cx, request)?;
        if self.config_is_unknown() {
            return Ok(());
        }
        self.provider.plan_action(cx, &exchange.request)
    }

    pub(crate) fn run_action(&self, cx: &Context, request: &InvokeRequest) -> Result<()> {
        let exchange = self.exchange(cx, request)?;
        self.require_all_known(&exchange)?;
        self.provider.run_action(cx, &exchange.request)
    }

    pub(crate) fn open_ephemeral(&self, cx: &Context, request: &InvokeRequest) -> Result<Opened> {
        let exchange = self.exchange(cx, request)?;
        self.require_all_known(&exchange)?;
        let opened = self.provider.open_ephemeral(cx, &exchange.request)?;
        Ok(Opened { outputs: exchange.mark_function_result(opened.outputs), ..opened })
    }

    pub(crate) fn renew_ephemeral(&self, cx: &Context, state: &EphemeralState) -> Result<EphemeralState> {
        self.provider.renew_ephemeral(cx, state)
    }

    pub(crate) fn close_ephemeral(&self, cx: &Context, state: &EphemeralState) -> Result<()> {
        self.provider.close_ephemeral(cx, state)
    }
}
