//! Applies a plan, by making the writes and the calls that the [`Machine`] asks for.

use super::machine::{Answer, ApplyContext, Call, DesiredState, Machine, Next, Write};
use super::model::{Replaced, State};
use super::notice::Notice;
use super::plan::{Plan, Requests};
use super::rules::Decision;
use super::steps::When;
use super::{Owner, refresh};
use crate::error::{Error, Result};
use crate::provider::{Conventions, CreateRequest, DeleteRequest, PlanToken, UpdateRequest};
use crate::resource::Resource;
use crate::run::Run;
use crate::value::Map;

/// Applies a plan, and returns the resulting state together with whether the apply succeeded. There is no state if
/// nothing was changed or written.
pub(super) fn apply(owner: &mut dyn Owner, run: &Run, plan: Plan) -> (Option<State>, Result<()>) {
    if let Err(refusal) = plan.require_applicable() {
        return (None, Err(refusal));
    }
    for notice in &plan.notices {
        owner.warn(run, notice);
    }
    let context = context_of(owner, plan.conventions, &plan.decision);
    drive(owner, run, Machine::new(plan.start, &plan.decision, plan.desired, context), plan.requests)
}

/// Deletes the resources that a state lists as replaced, and returns what [`apply`] does.
pub(super) fn delete_replaced(
    owner: &mut dyn Owner,
    run: &Run,
    state: State,
    conventions: Conventions,
) -> (Option<State>, Result<()>) {
    let unchanged = DesiredState {
        setup: state.setup.clone(),
        inputs: state.inputs.clone(),
        checked_inputs: state.resource.as_ref().map(|resource| resource.inputs.clone()).unwrap_or_default(),
        write_only: state.write_only.clone(),
        are_verified: false,
    };
    let context = ApplyContext { keeps_replaced: false, ..context_of(owner, conventions, &Decision::Keep) };
    drive(owner, run, Machine::new(state, &Decision::Keep, unchanged, context), Requests::default())
}

fn context_of(owner: &dyn Owner, conventions: Conventions, decision: &Decision) -> ApplyContext {
    ApplyContext {
        conventions,
        has_create_steps: owner.has_steps(When::Create),
        has_destroy_steps: owner.has_steps(When::Destroy),
        is_new: owner.is_new() && *decision != Decision::Delete,
        keeps_replaced: owner.keeps_replaced(),
    }
}

/// Makes the writes and the calls that a machine asks for, until it finishes.
fn drive(
    owner: &mut dyn Owner,
    run: &Run,
    mut machine: Machine,
    mut requests: Requests,
) -> (Option<State>, Result<()>) {
    let mut outcome = None;
    loop {
        let (write, next) = machine.advance(outcome.take());
        for notice in machine.notices.drain(..) {
            owner.warn(run, &notice);
        }
        let written = match write {
            Write::Skip => Ok(()),
            Write::Save => owner.save(&mut machine.state),
            Write::Remove => owner.remove(),
        };
        match (written, next) {
            (Ok(()), Next::Call(call)) => outcome = Some(make_call(owner, run, call, &machine.state, &mut requests)),
            (Ok(()), Next::Finish(result)) => return (Some(machine.state), result),
            (Err(write_error), next) => {
                if let Next::Finish(Err(error)) = next {
                    owner.warn(run, &Notice::AlsoFailed(error.to_string()));
                }
                if !machine.has_acted {
                    return (None, Err(write_error));
                }
                machine.abandon();
                let error = owner.unsaved_error(&machine.state, write_error);
                return (Some(machine.state), Err(error));
            }
        }
    }
}

/// Makes one call that the machine asked for. It takes what it sends out of `requests`.
fn make_call(owner: &mut dyn Owner, run: &Run, call: Call, state: &State, requests: &mut Requests) -> Result<Answer> {
    let present = || state.resource.as_ref().expect("the machine asks about a resource only if there is one");
    let last_replaced = || state.replaced.last().expect("the machine asks about a resource only if there is one");
    let yes_or_no = |answer: bool| if answer { Answer::Yes } else { Answer::No };
    let timeouts = state.options.timeouts;
    match call {
        Call::Create => {
            let provider = owner.provider(run)?;
            let mut request = CreateRequest::new(&state.urn, std::mem::take(&mut requests.inputs));
            request.plan = std::mem::take(&mut requests.change);
            request.timeout = provider.mutation_timeout(timeouts.create);
            Ok(Answer::Resource(provider.protocol(run).create(&request)?.into()))
        }
        Call::Update => {
            let provider = owner.provider(run)?;
            let mut request = UpdateRequest::new(present().clone(), std::mem::take(&mut requests.inputs));
            request.plan = std::mem::take(&mut requests.change);
            request.timeout = provider.mutation_timeout(timeouts.update);
            request.ignore_changes = state.options.ignored_paths();
            Ok(Answer::Resource(provider.protocol(run).update(&request)?.into()))
        }
        Call::Delete => {
            let token = std::mem::take(&mut requests.delete);
            delete(owner, run, state, present(), &state.setup.config.values, token)
        }
        Call::DeleteReplaced if state.options.retain_on_delete => Ok(Answer::Done),
        Call::DeleteReplaced => {
            delete(owner, run, state, &last_replaced().resource, &last_replaced().config, PlanToken::default())
        }
        Call::RunSteps(when) => owner.run_steps(run, when, present()).map(|()| Answer::Done),
        Call::RunReplacedSteps => owner.run_steps(run, When::Destroy, &last_replaced().resource).map(|()| Answer::Done),
        Call::ComparePlaces(index) => {
            let keys = owner.relocating_keys(run, &state.replaced[index].config, &state.setup.config.values)?;
            let is_same_place = keys.is_empty();
            Ok(yes_or_no(is_same_place))
        }
        Call::ReadReplaced(index) => read_replaced(owner, run, &state.replaced[index]),
        Call::Read => {
            let provider = owner.provider_for_config(run, &state.setup.config.values)?;
            match refresh::read(owner, &provider, run, present()) {
                Err(Error::Unimplemented { .. }) => Ok(Answer::Yes),
                found => Ok(yes_or_no(found?.is_some())),
            }
        }
    }
}

/// Refreshes a replaced resource. If its provider has no Read, it is taken to be as it was stored.
fn read_replaced(owner: &mut dyn Owner, run: &Run, old: &Replaced) -> Result<Answer> {
    let provider = owner.provider_for_config(run, &old.config)?;
    match refresh::read(owner, &provider, run, &old.resource) {
        Ok(Some(found)) => Ok(Answer::Resource(found.into())),
        Ok(None) => Ok(Answer::No),
        Err(Error::Unimplemented { .. }) => Ok(Answer::Resource(old.resource.clone().into())),
        Err(error) => Err(error),
    }
}

/// Deletes the present resource or a replaced one. `config` is the configuration that it was created with.
fn delete(
    owner: &mut dyn Owner,
    run: &Run,
    state: &State,
    resource: &Resource,
    config: &Map,
    token: PlanToken,
) -> Result<Answer> {
    let provider = owner.provider_for_config(run, config)?;
    let mut request = DeleteRequest::new(resource.clone());
    request.plan = token;
    request.timeout = provider.mutation_timeout(state.options.timeouts.delete);
    provider.protocol(run).delete(&request).map(|()| Answer::Done)
}

/// Fails if an asset has been edited since the plan was made. The provider would store the new contents under the old
/// hash.
pub(super) fn require_same_assets(owner: &mut dyn Owner, run: &Run, plan: &Plan) -> Result<()> {
    let planned = &plan.requests.inputs;
    if plan.decision == Decision::Keep || !planned.values().any(|value| value.contains_asset()) {
        return Ok(());
    }
    let mut rehashed = planned.clone();
    owner.provider(run)?.protocol(run).hash_assets(plan.urn(), &mut rehashed)?;
    if rehashed != *planned {
        return Err(Error::StalePlan { urn: plan.urn().clone(), reason: "the contents of an asset have changed" });
    }
    Ok(())
}
