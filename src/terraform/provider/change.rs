//! The sequences of calls that change a resource: upgrade its state, plan, and apply.

use super::TerraformProvider;
use super::state::{State, Subject};
use crate::error::{Error, Failure, Result};
use crate::event::Severity;
use crate::provider::Diff;
use crate::resource::{Resource, Urn};
use crate::rpc::pb::tfplugin5 as pb;
use crate::run::Context;
use crate::terraform::diagnostics;
use crate::value::{Map, Path, Value};

pub(super) struct Plan {
    prior: State,
    config: State,
    pub(super) planned: State,
    pub(super) diff: Diff,
}

impl TerraformProvider {
    /// A stored state, as today's schema has it. Like Terraform, this asks even if the schema is the same.
    pub(super) fn prior(&self, cx: &Context, subject: &Subject, old: &Resource) -> Result<State> {
        let (request, private) = subject.upgrade_request(old)?;
        let response = self.calls.upgrade(cx, &request)?;
        diagnostics::unpack(cx, response.diagnostics)?;
        let state = subject.decode(response.state, private)?;
        cx.secrets.learn(&subject.outputs(&state.value, &Map::new()));
        state.value.as_map().is_some().then_some(state).ok_or_else(|| Error::failed("it upgraded the state to nothing"))
    }

    /// Plans a create or an update. `inputs` have been conformed.
    pub(super) fn plan(&self, cx: &Context, subject: &Subject, old: Option<&Resource>, inputs: &Map) -> Result<Plan> {
        let prior = old.map_or_else(|| subject.null(), |old| self.prior(cx, subject, old))?;
        let config = subject.config(inputs)?;
        let proposed = subject.encode(subject.fields.propose(&prior.value, &config.value), &prior.hints)?;
        let response = self.calls.plan(cx, &plan_request(subject, &prior, &proposed, &config))?;
        diagnostics::unpack(cx, response.diagnostics)?;
        let planned = subject.decode(response.planned, response.private)?;
        if planned.value.as_map().is_none() {
            return Err(Error::failed("it planned no resource"));
        }
        let mut faults = Vec::new();
        subject.fields.disobeyed(&prior.value, &config.value, &planned.value, &Path::ROOT, &mut faults);
        judge(cx, "its plan disagrees with the inputs", &faults, response.legacy_type_system)?;
        let diff = subject.fields.diff(&prior.value, &config.value, &planned.value, &response.requires_replace);
        Ok(Plan { prior, config, planned, diff })
    }

    pub(super) fn plan_delete(&self, cx: &Context, subject: &Subject, old: &Resource) -> Result<Plan> {
        let (prior, config) = (self.prior(cx, subject, old)?, subject.null()?);
        let mut planned = State { private: prior.private.clone(), ..config.clone() };
        if self.schemas.capabilities.plan_destroy {
            let response = self.calls.plan(cx, &plan_request(subject, &prior, &config, &config))?;
            diagnostics::unpack(cx, response.diagnostics)?;
            planned.private = response.private;
        }
        Ok(Plan { prior, config, planned, diff: Diff::default() })
    }

    /// Gives the resource, unless it was to be deleted. Any state that comes with a failure is kept.
    pub(super) fn apply(
        &self,
        cx: &Context,
        subject: &Subject,
        urn: &Urn,
        plan: Plan,
        given: &Map,
    ) -> Result<Option<Resource>> {
        let Plan { prior, config, planned, .. } = plan;
        let request = pb::ApplyRequest {
            type_name: subject.name.clone(),
            prior: prior.wire,
            planned: planned.wire,
            config: config.wire,
            private: planned.private,
            ..Default::default()
        };
        let response = self.calls.apply(cx, &request)?;
        let decoded = subject.decode(response.state, response.private);
        // Before any diagnostic is shown, since one may quote a secret that was just made.
        decoded.iter().for_each(|state| cx.secrets.learn(&subject.outputs(&state.value, given)));
        let reported = diagnostics::unpack(cx, response.diagnostics);
        let mut state = decoded.map_err(|error| amend(reported.clone().err().unwrap_or(error), None, true))?;
        if state.value.as_map().is_none() {
            let vanished = planned.value != Value::Null;
            return reported.and_then(|()| {
                if vanished { Err(Error::uncertain("it answered with no resource")) } else { Ok(None) }
            });
        }
        let (mut unknown, mut faults) = (false, Vec::new());
        forget_unknowns(&mut state.value, &mut unknown);
        let verdict = reported.and_then(|()| match (&planned.value, unknown) {
            (Value::Null, _) => Err(Error::failed("it says that the resource is still there")),
            (_, true) => Err(Error::failed("it left a value unknown, which is a bug in the provider")),
            _ => {
                subject.fields.unfaithful(&planned.value, &state.value, &Path::ROOT, &mut faults);
                judge(cx, "its result disagrees with its plan", &faults, response.legacy_type_system)
            }
        });
        let resource = subject.resource(urn, &state, given);
        match verdict {
            Ok(()) => Ok(Some(resource)),
            Err(error) => Err(amend(error, Some(resource), false)),
        }
    }
}

fn plan_request(subject: &Subject, prior: &State, proposed: &State, config: &State) -> pb::PlanRequest {
    pb::PlanRequest {
        type_name: subject.name.clone(),
        prior: prior.wire.clone(),
        proposed: proposed.wire.clone(),
        config: config.wire.clone(),
        private: prior.private.clone(),
        ..Default::default()
    }
}

/// SDKv2 cannot help such faults, and says so.
fn judge(cx: &Context, what: &str, faults: &[String], legacy: bool) -> Result<()> {
    let message = format!("{what} at {}", faults.join(", "));
    match (faults, legacy) {
        ([], _) => {}
        (_, true) => cx.log(Severity::Debug, message),
        (_, false) => return Err(Error::failed(format_args!("{message}, which is a bug in the provider"))),
    }
    Ok(())
}

fn amend(error: Error, partial: Option<Resource>, uncertain: bool) -> Error {
    let failure = if let Error::Failed(failure) = error {
        *failure
    } else {
        Failure { message: error.to_string(), ..Failure::default() }
    };
    Failure { partial, uncertain, ..failure }.into()
}

fn forget_unknowns(value: &mut Value, found: &mut bool) {
    if *value == Value::Unknown {
        (*value, *found) = (Value::Null, true);
    }
    value.children_mut().for_each(|child| forget_unknowns(child, found));
}
