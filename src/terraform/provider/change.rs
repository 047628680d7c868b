//! Plans a change to a resource, and applies that plan.
//!
//! A plan's [`PlanToken`] is the encoded ApplyResourceChange request that carries it out. So what is applied is, byte
//! for byte, what the provider planned.

use protobuf::Message;

use super::TerraformProvider;
use super::consistency::check_result_matches_plan;
use super::state::{ResourceSchema, State};
use crate::error::{Error, Failure, Result};
use crate::event::Severity;
use crate::provider::{Diff, PlanRequest, PlanToken, Planned};
use crate::resource::{Resource, Urn};
use crate::rpc::pb::tfplugin5 as pb;
use crate::run::Context;
use crate::terraform::wire::diagnostics;
use crate::value::{Map, Path, Value};

pub(super) struct PlannedState {
    pub(super) planned: State,
    pub(super) diff: Diff,
    /// Whether the resource is written with SDKv2, which does not tell null from zero.
    pub(super) is_legacy: bool,
}

impl TerraformProvider {
    /// A stored state, as today's schema has it. Like Terraform, this asks even if the schema is the same.
    pub(super) fn upgrade(&self, cx: &Context, subject: &ResourceSchema, old: &Resource) -> Result<State> {
        let (request, private) = subject.upgrade_request(old)?;
        let response = self.calls.upgrade(cx, &request)?;
        diagnostics::unpack(cx, response.diagnostics)?;
        let state = self.receive(cx, subject, response.state, private)?;
        if state.value.as_map().is_none() {
            return Err(Error::failed("it upgraded the state to nothing"));
        }
        Ok(state)
    }

    pub(super) fn plan_change(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        let subject = self.live_subject(&request.urn)?;
        let prior = match &request.resource {
            None => subject.null()?,
            Some(old) if request.refreshed => subject.state_of(old)?,
            Some(old) => self.upgrade(cx, &subject, old)?,
        };
        let before = match &request.resource {
            Some(old) if !request.refreshed => Some(subject.resource(&old.urn, &prior, &old.outputs)),
            _ => None,
        };
        let Some(inputs) = &request.inputs else {
            let planned = self.plan_delete(cx, &subject, &prior)?;
            let token = token(&subject, prior, planned, subject.null()?)?;
            return Ok(Planned { before, token, ..Planned::default() });
        };
        let inputs = self.conform(cx, &subject, inputs)?;
        let config = subject.config(&inputs)?;
        let PlannedState { planned, diff, .. } = self.plan_state(cx, &subject, &prior, &config)?;
        let after = Some(subject.resource(&request.urn, &planned, &inputs));
        Ok(Planned { diff, before, after, token: token(&subject, prior, planned, config)? })
    }

    /// Asks what a configuration would make of a prior state, which is null for a create.
    pub(super) fn plan_state(
        &self,
        cx: &Context,
        subject: &ResourceSchema,
        prior: &State,
        config: &State,
    ) -> Result<PlannedState> {
        let proposed = subject.encode(subject.fields.propose(&prior.value, &config.value), &prior.hints)?;
        let response = self.calls.plan(cx, &plan_request(subject, prior, &proposed, config))?;
        diagnostics::unpack(cx, response.diagnostics)?;
        let planned = subject.decode(response.planned, response.private)?;
        if planned.value.as_map().is_none() {
            return Err(Error::failed("it planned no resource"));
        }
        let mut faults = Vec::new();
        subject.fields.check_plan_matches_config(&prior.value, &config.value, &planned.value, &Path::ROOT, &mut faults);
        report_faults(cx, "its plan disagrees with the inputs", &faults, response.legacy_type_system)?;
        let diff = subject.fields.diff(&prior.value, &config.value, &planned.value, &response.requires_replace);
        Ok(PlannedState { planned, diff, is_legacy: response.legacy_type_system })
    }

    /// The planned state of a delete is null. Only its private bytes can change.
    fn plan_delete(&self, cx: &Context, subject: &ResourceSchema, prior: &State) -> Result<State> {
        let null = subject.null()?;
        if !self.schemas.capabilities.plan_destroy {
            return Ok(State { private: prior.private.clone(), ..null });
        }
        let response = self.calls.plan(cx, &plan_request(subject, prior, &null, &null))?;
        diagnostics::unpack(cx, response.diagnostics)?;
        Ok(State { private: response.private, ..null })
    }

    /// Carries out a plan, and returns the resource unless it was deleted. Any state that comes with a failure is
    /// kept. `given` has the secret marks that the result is to get.
    pub(super) fn apply(&self, cx: &Context, urn: &Urn, token: &PlanToken, given: &Map) -> Result<Option<Resource>> {
        let subject = self.live_subject(urn)?;
        let request = match pb::ApplyRequest::parse_from_bytes(&token.0) {
            Ok(request) if request.type_name == subject.name => request,
            _ => return Err(Error::Invalid(format!("the plan is not one for a {}", subject.name))),
        };
        let planned = subject.decode(request.planned.clone(), Vec::new())?;
        // Most providers forget a Stop, and would carry out in full a call that comes after it.
        if cx.is_stopped() {
            return Err(Error::Stopped);
        }
        let response = self.calls.apply(cx, &request)?;
        let decoded = self.receive(cx, &subject, response.state, response.private);
        let reported = diagnostics::unpack(cx, response.diagnostics);
        let mut state = match decoded {
            Ok(state) => state,
            Err(error) => return Err(into_failure(reported.err().unwrap_or(error)).with_uncertain_effect().into()),
        };
        if state.value.as_map().is_none() {
            reported?;
            return Ok(None);
        }
        let verdict = reported.and_then(|()| check_result(cx, &subject, &planned, &state, response.legacy_type_system));
        forget_unknowns(&mut state.value);
        let resource = subject.resource(urn, &state, given);
        match verdict {
            Ok(()) => Ok(Some(resource)),
            Err(error) => Err(into_failure(error).with_partial(resource).into()),
        }
    }
}

fn token(subject: &ResourceSchema, prior: State, planned: State, config: State) -> Result<PlanToken> {
    let request = pb::ApplyRequest {
        type_name: subject.name.clone(),
        prior: prior.wire,
        planned: planned.wire,
        config: config.wire,
        private: planned.private,
        ..Default::default()
    };
    request.write_to_bytes().map(PlanToken).map_err(Error::failed)
}

fn plan_request(subject: &ResourceSchema, prior: &State, proposed: &State, config: &State) -> pb::PlanRequest {
    pb::PlanRequest {
        type_name: subject.name.clone(),
        prior: prior.wire.clone(),
        proposed: proposed.wire.clone(),
        config: config.wire.clone(),
        private: prior.private.clone(),
        ..Default::default()
    }
}

fn check_result(cx: &Context, subject: &ResourceSchema, planned: &State, result: &State, legacy: bool) -> Result<()> {
    if planned.value.is_null() {
        return Err(Error::failed("it says that the resource is still there"));
    }
    if result.value.contains_unknown() {
        return Err(Error::failed("it left a value unknown, which is a bug in the provider"));
    }
    report_faults(
        cx,
        "its result disagrees with its plan",
        &check_result_matches_plan(subject, planned, result),
        legacy,
    )
}

/// SDKv2 cannot avoid such faults, and says so with `legacy_type_system`. Terraform then only logs them.
fn report_faults(cx: &Context, what: &str, paths: &[String], legacy: bool) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let message = format!("{what} at {}", paths.join(", "));
    if !legacy {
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

fn forget_unknowns(value: &mut Value) {
    if *value == Value::Unknown {
        *value = Value::Null;
    }
    for child in value.children_mut() {
        forget_unknowns(child);
    }
}
