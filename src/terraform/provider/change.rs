//! Plans a change to a resource, and applies that plan.
//!
//! A plan's [`PlanToken`] is the encoded ApplyResourceChange request that carries it out. So what is applied is, byte
//! for byte, what the provider planned.

use protobuf::{Message, MessageField};

use super::consistency::{check_plan_matches_config, check_result_matches_plan};
use super::diff::diff;
use super::identity::answered_or_sent;
use super::ignore::IgnoredPaths;
use super::propose::proposed_new_state;
use super::resource_schema::{ResourceSchema, WireValue};
use super::{TerraformProvider, conform_inputs, keep_ignored_secrets, no_resource_error, receive_state};
use crate::error::{Error, Failure, ReplaceReason, Result};
use crate::event::Severity;
use crate::provider::{Diff, PlanRequest, PlanToken, Planned};
use crate::resource::{Resource, Urn};
use crate::rpc::CallControl;
use crate::rpc::pb::tfplugin6 as pb;
use crate::run::Context;
use crate::terraform::wire::diagnostics;
use crate::value::{Map, Value};

/// The provider's plan for a create or an update.
pub(super) struct ResourcePlan {
    pub(super) planned: WireValue,
    pub(super) diff: Diff,
    pub(super) type_system: TypeSystem,
}

/// What a response's `legacy_type_system` says about the resource's implementation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TypeSystem {
    /// It uses SDKv2, which does not tell null from zero, and so cannot keep to Terraform's consistency rules.
    Legacy,
    /// It has to keep to those rules.
    Current,
}

impl TerraformProvider {
    /// Plans a create, an update or a delete.
    pub(super) fn plan_change(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        self.require_configured()?;
        if let Some(stored) = &request.resource {
            self.require_identity_schema(cx, stored)?;
        }
        let schema = self.resource_schema(cx, &request.urn, request.inputs.as_ref())?;
        // The resource as the provider upgraded it. There is none if no upgrade was needed.
        let mut before = None;
        let prior = match &request.resource {
            None => schema.null()?,
            Some(refreshed) if request.refreshed => schema.current_state(refreshed)?,
            Some(stored) => {
                let upgraded = self.upgrade(cx, &schema, stored)?;
                before = Some(schema.resource(&stored.urn, &upgraded, &stored.outputs));
                upgraded
            }
        };
        let Some(inputs) = &request.inputs else {
            let planned = self.plan_delete(cx, &schema, &prior)?;
            let token = plan_token(&schema, prior, planned, schema.null()?)?;
            return Ok(Planned { before, token, ..Planned::default() });
        };
        let inputs = conform_inputs(cx, &schema, inputs)?;
        let config = schema.encode_config(&inputs)?;
        let ignored = IgnoredPaths::parse(&schema.block, &request.ignore_changes)?;
        let ResourcePlan { planned, diff, .. } = self.plan_config(cx, &schema, &prior, &config, &ignored)?;
        let mut after = schema.resource(&request.urn, &planned, &inputs);
        if let Some(old) = &request.resource {
            keep_ignored_secrets(&request.ignore_changes, old, &mut after);
        }
        // As in Terraform, the apply gets the configuration as it was given, with nothing ignored.
        Ok(Planned { diff, before, after: Some(after), token: plan_token(&schema, prior, planned, config)? })
    }

    /// Makes the plan for a create, update or delete request that came with no [`PlanToken`].
    ///
    /// Planning changes nothing. So a stop cuts it off at once, and no failure here leaves the resource in doubt.
    pub(super) fn plan_before_apply(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        let cut_off_by_stop = Context { control: CallControl { abort: Some(cx.stop), ..cx.control }, ..*cx };
        let planned = self.plan_change(&cut_off_by_stop, request).map_err(|error| nothing_was_changed(cx, error))?;
        cx.check().map_err(|error| nothing_was_changed(cx, error))?;
        if request.resource.is_some() && planned.diff.needs_replacement() {
            // If this were applied as an update, it would succeed and record a state that is not true.
            let reason = ReplaceReason::Changed(planned.diff.replaces);
            return Err(Error::NeedsReplacement { urn: request.urn.clone(), reason });
        }
        Ok(planned)
    }

    /// Calls PlanResourceChange for a create or an update, and checks the plan. For a create, `prior` is null.
    pub(super) fn plan_config(
        &self,
        cx: &Context,
        schema: &ResourceSchema,
        prior: &WireValue,
        given: &WireValue,
        ignored: &IgnoredPaths,
    ) -> Result<ResourcePlan> {
        let config = match ignored.apply_to_config(&schema.block, &prior.value, &given.value) {
            Some(kept) => &schema.encode(kept, &prior.dynamic_types)?,
            None => given,
        };
        let proposed = proposed_new_state(&schema.block, &prior.value, &config.value);
        let proposed = schema.encode(proposed, &prior.dynamic_types)?;
        let response = self.client.plan_resource_change(cx, plan_request(schema, prior, proposed.message, config))?;
        diagnostics::check(cx, response.diagnostics)?;
        let mut planned = schema.decode(response.planned_state, response.planned_private)?;
        planned.identity = answered_or_sent(response.planned_identity, &prior.identity);
        if planned.value.as_map().is_none() {
            return Err(Error::failed("it planned no resource"));
        }
        let type_system = if response.legacy_type_system { TypeSystem::Legacy } else { TypeSystem::Current };
        let mismatches = check_plan_matches_config(&schema.block, &prior.value, &config.value, &planned.value);
        report_mismatches(cx, "its plan disagrees with the inputs", &mismatches, type_system)?;
        // SDKv2 may plan a change to a value although it was configured as it is, for example by hashing it again.
        if type_system == TypeSystem::Legacy
            && let Some(kept) = ignored.apply_to_state(&schema.block, &prior.value, &planned.value)
        {
            planned.message = schema.encode(kept.clone(), &planned.dynamic_types)?.message;
            planned.value = kept;
        }
        let diff = diff(&schema.block, &prior.value, &config.value, &planned.value, &response.requires_replace);
        Ok(ResourcePlan { planned, diff, type_system })
    }

    /// Returns the planned state of a delete, which is null. The provider can change only its private bytes and identity.
    fn plan_delete(&self, cx: &Context, schema: &ResourceSchema, prior: &WireValue) -> Result<WireValue> {
        let null = schema.null()?;
        if !self.schemas.current().capabilities.plan_destroy {
            return Ok(WireValue { private: prior.private.clone(), identity: prior.identity.clone(), ..null });
        }
        let response =
            self.client.plan_resource_change(cx, plan_request(schema, prior, null.message.clone(), &null))?;
        diagnostics::check(cx, response.diagnostics)?;
        let identity = answered_or_sent(response.planned_identity, &prior.identity);
        Ok(WireValue { private: response.planned_private, identity, ..null })
    }

    /// Carries out a plan that has to leave a resource behind, and returns that resource.
    pub(super) fn apply_create_or_update(
        &self,
        cx: &Context,
        urn: &Urn,
        token: &PlanToken,
        inputs: &Map,
    ) -> Result<Resource> {
        let inputs = conform_inputs(cx, &*self.resource_schema(cx, urn, Some(inputs))?, inputs)?;
        self.apply(cx, urn, token, &inputs)?.ok_or_else(no_resource_error)
    }

    /// Carries out a plan, and returns the resource unless it was deleted.
    ///
    /// If the provider fails and still returns a state, the error holds that state. The result is marked as secret
    /// wherever `given` is.
    pub(super) fn apply(&self, cx: &Context, urn: &Urn, token: &PlanToken, given: &Map) -> Result<Option<Resource>> {
        self.require_configured()?;
        let schema = self.resource_schema(cx, urn, None)?;
        let request = match pb::apply_resource_change::Request::parse_from_bytes(&token.0) {
            Ok(request) if request.type_name == schema.type_name => request,
            _ => return Err(Error::Invalid(format!("the plan is not one for a {}", schema.type_name))),
        };
        let planned = schema.decode(request.planned_state.clone(), Vec::new())?;
        // Most providers do not remember a Stop, and would carry out in full a call that comes after it.
        if cx.is_stopped() {
            return Err(Error::Stopped);
        }
        let planned_identity = request.planned_identity.clone();
        let response = self.client.apply_resource_change(cx, request)?;
        let decoded = receive_state(cx, &schema, response.new_state, response.private);
        let provider_result = diagnostics::check(cx, response.diagnostics);
        let mut state = match decoded {
            Ok(state) => state,
            Err(unreadable) => {
                let cause = provider_result.err().unwrap_or(unreadable);
                return Err(into_failure(cause).with_uncertain_effect().into());
            }
        };
        if state.value.as_map().is_none() {
            provider_result?;
            return Ok(None);
        }
        let type_system = if response.legacy_type_system { TypeSystem::Legacy } else { TypeSystem::Current };
        let outcome = provider_result.and_then(|()| check_new_state(cx, &schema, &planned, &state, type_system));
        state.identity = answered_or_sent(response.new_identity, &planned_identity);
        replace_unknowns_with_null(&mut state.value);
        let resource = schema.resource(urn, &state, given);
        match outcome {
            Ok(()) => Ok(Some(resource)),
            Err(error) => Err(into_failure(error).with_partial(resource).into()),
        }
    }
}

/// Converts an error from before the apply into one that is not uncertain, since the resource was not touched.
fn nothing_was_changed(cx: &Context, error: Error) -> Error {
    match error {
        Error::Aborted { .. } | Error::Failed(_) if cx.is_stopped() => Error::Stopped,
        Error::Timeout { .. } => Error::failed("its deadline passed before anything was changed"),
        Error::Failed(failure) => Failure { uncertain: false, ..*failure }.into(),
        other => other,
    }
}

/// Encodes the ApplyResourceChange request that carries out a plan.
fn plan_token(schema: &ResourceSchema, prior: WireValue, planned: WireValue, config: WireValue) -> Result<PlanToken> {
    let request = pb::apply_resource_change::Request {
        type_name: schema.type_name.clone(),
        prior_state: prior.message,
        planned_state: planned.message,
        config: config.message,
        planned_private: planned.private,
        planned_identity: planned.identity,
        ..Default::default()
    };
    request.write_to_bytes().map(PlanToken).map_err(Error::failed)
}

fn plan_request(
    schema: &ResourceSchema,
    prior: &WireValue,
    proposed_new_state: MessageField<pb::DynamicValue>,
    config: &WireValue,
) -> pb::plan_resource_change::Request {
    pb::plan_resource_change::Request {
        type_name: schema.type_name.clone(),
        prior_state: prior.message.clone(),
        proposed_new_state,
        config: config.message.clone(),
        prior_private: prior.private.clone(),
        prior_identity: prior.identity.clone(),
        ..Default::default()
    }
}

/// Fails if the state that an apply returned is not what was planned. `new_state` must not be null.
fn check_new_state(
    cx: &Context,
    schema: &ResourceSchema,
    planned: &WireValue,
    new_state: &WireValue,
    type_system: TypeSystem,
) -> Result<()> {
    if planned.value.is_null() {
        return Err(Error::failed("it says that the resource is still there"));
    }
    if new_state.value.contains_unknown() {
        return Err(Error::failed("it left a value unknown, which is a bug in the provider"));
    }
    let mismatches = check_result_matches_plan(schema, planned, new_state);
    report_mismatches(cx, "its result disagrees with its plan", &mismatches, type_system)
}

/// Fails if `paths` lists any mismatch. For a legacy resource it only logs them, as Terraform does.
fn report_mismatches(cx: &Context, summary: &str, paths: &[String], type_system: TypeSystem) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let message = format!("{summary} at {}", paths.join(", "));
    if type_system == TypeSystem::Current {
        return Err(Error::failed(format_args!("{message}, which is a bug in the provider")));
    }
    cx.log(Severity::Debug, message);
    Ok(())
}

fn into_failure(error: Error) -> Failure {
    match error {
        Error::Failed(failure) => *failure,
        other => Failure::new(other),
    }
}

fn replace_unknowns_with_null(value: &mut Value) {
    if !value.contains_unknown() {
        return;
    }
    if *value == Value::Unknown {
        *value = Value::Null;
    }
    for child in value.children_mut() {
        replace_unknowns_with_null(child);
    }
}
