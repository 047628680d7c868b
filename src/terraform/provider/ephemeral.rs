//! Opens, renews and closes ephemeral resources.

use std::time::{Duration, SystemTime};

use protobuf::MessageField;
use protobuf::well_known_types::timestamp::Timestamp;

use super::invoke::mark_computed_outputs;
use super::resource_schema::{ResourceSchema, WireValue};
use super::{TerraformProvider, conform_inputs, receive_state};
use crate::error::{Error, Result};
use crate::event::Severity;
use crate::provider::{EphemeralState, InvokeRequest, Opened};
use crate::rpc::pb::tfplugin6 as pb;
use crate::run::Context;
use crate::terraform::wire::diagnostics;
use crate::value::{Map, token};

impl TerraformProvider {
    /// Validates an ephemeral resource's arguments, and opens it.
    pub(super) fn validate_and_open(&self, cx: &Context, request: &InvokeRequest) -> Result<Opened> {
        self.require_configured()?;
        let name = token::terraform_ephemeral(&request.token).unwrap_or(&request.token);
        let schema = self.schemas.find_for_inputs(cx, &request.args, |schemas| schemas.ephemeral_resource(name))?;
        let args = conform_inputs(cx, &schema, &request.args)?;
        let config = schema.encode_config(&args)?.message;
        let validation = pb::validate_ephemeral_resource_config::Request {
            type_name: name.into(),
            config: config.clone(),
            ..Default::default()
        };
        diagnostics::check(cx, self.client.validate_ephemeral_resource_config(cx, validation)?.diagnostics)?;
        if cx.is_stopped() {
            return Err(Error::Stopped);
        }

        let message = pb::open_ephemeral_resource::Request { type_name: name.into(), config, ..Default::default() };
        let response = self.client.open_ephemeral_resource(cx, message)?;
        // The result is decoded first, to learn its secrets. If that fails, the provider's own error is the better one.
        let decoded = receive_state(cx, &schema, response.result, Vec::new());
        diagnostics::check(cx, response.diagnostics)?;
        let private = response.private.unwrap_or_default();
        let state = EphemeralState { token: name.into(), private, renew_at: system_time(&response.renew_at) };
        match decoded.and_then(|result| outputs_of(&schema, &result, &args)) {
            Ok(outputs) => Ok(Opened { outputs, state }),
            Err(error) => {
                // It is open, and nobody else will close it.
                if let Err(error) = self.close(cx, &state) {
                    cx.log(Severity::Warning, format!("{name} could not be closed: {error}"));
                }
                Err(error)
            }
        }
    }

    pub(super) fn renew(&self, cx: &Context, state: &EphemeralState) -> Result<EphemeralState> {
        let request = pb::renew_ephemeral_resource::Request {
            type_name: state.token.clone(),
            private: Some(state.private.clone()),
            ..Default::default()
        };
        let response = self.client.renew_ephemeral_resource(cx, request)?;
        diagnostics::check(cx, response.diagnostics)?;
        let private = response.private.unwrap_or_else(|| state.private.clone());
        Ok(EphemeralState { token: state.token.clone(), private, renew_at: system_time(&response.renew_at) })
    }

    pub(super) fn close(&self, cx: &Context, state: &EphemeralState) -> Result<()> {
        let request = pb::close_ephemeral_resource::Request {
            type_name: state.token.clone(),
            private: Some(state.private.clone()),
            ..Default::default()
        };
        diagnostics::check(cx, self.client.close_ephemeral_resource(cx, request)?.diagnostics)
    }
}

/// Returns a result with each string secret that the provider computed, whether or not its schema says so.
fn outputs_of(schema: &ResourceSchema, result: &WireValue, args: &Map) -> Result<Map> {
    if result.value.is_null() || result.value.contains_unknown() {
        return Err(Error::failed("its result is null or in part unknown, which is a bug in the provider"));
    }
    let mut outputs = schema.outputs(&result.value, args);
    mark_computed_outputs(&mut outputs, args);
    Ok(outputs)
}

/// Returns `None` for a time that is absent or before 1970, which is how Go writes that there is none.
fn system_time(timestamp: &MessageField<Timestamp>) -> Option<SystemTime> {
    let Timestamp { seconds, nanos, .. } = timestamp.as_ref()?;
    let fraction = Duration::from_nanos(u64::try_from(*nanos).unwrap_or(0));
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(u64::try_from(*seconds).ok()?) + fraction)
}
