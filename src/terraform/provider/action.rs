//! Plans and runs actions. An action has side effects, but no state and no result.

use protobuf::MessageField;

use super::{TerraformProvider, conform_inputs};
use crate::error::{Error, Result};
use crate::event::Severity;
use crate::provider::InvokeRequest;
use crate::rpc::pb::tfplugin6 as pb;
use crate::rpc::pb::tfplugin6::invoke_action::event::Type as EventType;
use crate::run::Context;
use crate::terraform::wire::diagnostics;
use crate::value::token;

impl TerraformProvider {
    /// Has the provider validate and plan an action, which changes nothing.
    pub(super) fn validate_and_plan_action(&self, cx: &Context, request: &InvokeRequest) -> Result<()> {
        let (name, config) = self.encode_action(cx, request)?;
        let validation = pb::validate_action_config::Request {
            action_type: name.clone(),
            config: config.clone(),
            ..Default::default()
        };
        diagnostics::check(cx, self.client.validate_action_config(cx, validation)?.diagnostics)?;
        let message = pb::plan_action::Request { action_type: name, config, ..Default::default() };
        diagnostics::check(cx, self.client.plan_action(cx, message)?.diagnostics)
    }

    /// Runs an action, and logs its progress.
    pub(super) fn invoke_action(&self, cx: &Context, request: &InvokeRequest) -> Result<()> {
        let (action_type, config) = self.encode_action(cx, request)?;
        // Most providers do not remember a Stop, and would carry out in full a call that comes after it.
        if cx.is_stopped() {
            return Err(Error::Stopped);
        }
        let message = pb::invoke_action::Request { action_type, config, ..Default::default() };
        let mut completed = None;
        let ended = self.client.invoke_action(cx, message, |event| {
            match event.type_ {
                Some(EventType::Progress(progress)) => cx.log(Severity::Info, progress.message),
                Some(EventType::Completed(last)) => completed = Some(last.diagnostics),
                None => {}
            }
            Ok(())
        });
        match completed {
            // The outcome is known, even if the stream broke afterwards.
            Some(messages) => diagnostics::check(cx, messages),
            None => ended.and_then(|()| Err(Error::uncertain("it did not say whether the action has completed"))),
        }
    }

    /// Returns an action's name, and its arguments as the provider takes them.
    fn encode_action(&self, cx: &Context, request: &InvokeRequest) -> Result<(String, MessageField<pb::DynamicValue>)> {
        self.require_configured()?;
        let name = token::terraform_action(&request.token).unwrap_or(&request.token);
        let schema = self.schemas.find_for_inputs(cx, &request.args, |schemas| schemas.action(name))?;
        let config = conform_inputs(cx, &schema, &request.args)?;
        Ok((name.into(), schema.encode_config(&config)?.message))
    }
}
