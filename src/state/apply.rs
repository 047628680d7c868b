//! Makes the writes and the calls that the [`Machine`] asks for.

use super::Owner;
use super::machine::{Answer, Call, Circumstances, Machine, Next, Write};
use super::model::State;
use super::notice::Notice;
use super::plan::{Plan, Requests};
use super::rules::Decision;
use super::steps::When;
use crate::error::{Error, Result};
use crate::provider::{CreateRequest, DeleteRequest, PlanToken, UpdateRequest};
use crate::resource::Resource;
use crate::run::Run;
use crate::value::Map;

/// Carries out a plan, and returns the state that results, whether or not that succeeded. There is no new state if
/// nothing was done or written. `is_new` is whether the owner has yet to save its first state.
pub(super) fn apply(owner: &mut dyn Owner, run: &Run, plan: Plan, is_new: bool) -> (Option<State>, Result<()>) {
    if let Err(refusal) = plan.require_applicable() {
        return (None, Err(refusal));
    }
    for notice in &plan.notices {
        owner.warn(notice);
    }
    let circumstances = Circumstances {
        conventions: plan.conventions,
        has_create_steps: owner.has_steps(When::Create),
        has_destroy_steps: owner.has_steps(When::Destroy),
        is_new: is_new && plan.decision != Decision::Delete,
    };
    let mut requests = plan.requests;
    let mut machine = Machine::new(plan.start, &plan.decision, plan.desired, circumstances);
    let mut outcome = None;
    loop {
        let (write, next) = machine.advance(outcome.take());
        for notice in machine.notices.drain(..) {
            owner.warn(&notice);
        }
        let written = match write {
            Write::Skip => Ok(()),
            Write::Save => owner.save(&mut machine.state),
            Write::Remove => owner.remove(),
        };
        match (written, next) {
            (Ok(()), Next::Call(call)) => outcome = Some(perform(owner, run, call, &machine.state, &mut requests)),
            (Ok(()), Next::Finish(result)) => return (Some(machine.state), result),
            (Err(unwritten), next) => {
                if let Next::Finish(Err(error)) = next {
                    owner.warn(&Notice::AlsoFailed(error.to_string()));
                }
                if !machine.has_acted {
                    return (None, Err(unwritten));
                }
                machine.abandon();
                let error = owner.unsaved(&machine.state, unwritten);
                return (Some(machine.state), Err(error));
            }
        }
    }
}

fn perform(owner: &mut dyn Owner, run: &Run, call: Call, state: &State, requests: &mut Requests) -> Result<Answer> {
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
            let moved = owner.moved_keys(run, &state.replaced[index].config, &state.setup.config.values)?;
            Ok(yes_or_no(moved.is_empty()))
        }
        Call::Read => {
            let provider = owner.provider_under(run, &state.setup.config.values)?;
            Ok(yes_or_no(provider.protocol(run).read(present())?.is_some()))
        }
    }
}

fn delete(
    owner: &mut dyn Owner,
    run: &Run,
    state: &State,
    resource: &Resource,
    config: &Map,
    token: PlanToken,
) -> Result<Answer> {
    let provider = owner.provider_under(run, config)?;
    let mut request = DeleteRequest::new(resource.clone());
    request.plan = token;
    request.timeout = provider.mutation_timeout(state.options.timeouts.delete);
    provider.protocol(run).delete(&request).map(|()| Answer::Done)
}

/// Refuses a plan whose assets have been edited since. The provider would take the new contents for the old hash's.
pub(super) fn require_same_assets(owner: &mut dyn Owner, run: &Run, plan: &Plan) -> Result<()> {
    let planned = &plan.requests.inputs;
    if plan.decision == Decision::Keep || !planned.values().any(|value| value.contains_asset()) {
        return Ok(());
    }
    let mut present = planned.clone();
    owner.provider(run)?.protocol(run).hash_assets(plan.urn(), &mut present)?;
    if present != *planned {
        return Err(Error::StalePlan { urn: plan.urn().clone(), reason: "the contents of an asset have changed" });
    }
    Ok(())
}
