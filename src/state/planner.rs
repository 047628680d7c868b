//! Makes a [`Plan`]: refreshes the resource, and asks the provider to plan each call that the change needs. Nothing is
//! changed.

use std::sync::Arc;

use super::compare::{Comparison, Freshness, compare};
use super::machine::DesiredState;
use super::model::{ProviderSetup, State};
use super::notice::Notice;
use super::plan::{Plan, Requests};
use super::rules::{self, Decision, Goal, NewName, Refresh};
use super::{Options, Owner, changes, ephemeral, refresh, unverified, write_only};
use crate::error::{Error, Result};
use crate::host::ProviderHandle;
use crate::provider::{Changes, CreateRequest, Diff, PlanRequest, restore_marks};
use crate::run::Run;
use crate::value::{Map, PropertyPath, Value};

/// What the caller asks the planner for.
pub(super) struct PlanParams {
    pub(super) goal: Goal,
    /// All of the new inputs. A delete has none.
    pub(super) inputs: Map,
    /// The provider that the owner uses now, which may differ from the stored one.
    pub(super) setup: ProviderSetup,
    pub(super) options: Options,
    pub(super) refresh: Refresh,
    /// Whether the caller confirms inputs that an import could not verify.
    pub(super) accepts_inputs: bool,
}

/// Plans a change to the `stored` state. The caller must first call [`rules::require_no_pending_create`].
pub(super) fn plan(owner: &mut dyn Owner, run: &Run, stored: Arc<State>, params: PlanParams) -> Result<Plan> {
    params.options.validate()?;
    let conventions = owner.provider(run)?.conventions();
    let relocating_keys = match stored.existing() {
        Some(_) => owner.relocating_keys(run, &stored.setup.config.values, &params.setup.config.values)?,
        None => Vec::new(),
    };
    if params.goal == Goal::Delete && !relocating_keys.is_empty() {
        return Err(Error::Unreachable { urn: stored.urn.clone(), keys: relocating_keys });
    }
    let mut start = State { options: params.options.clone(), ..State::clone(&stored) };
    if start.resource.is_none() && params.goal != Goal::Delete {
        start.urn = owner.provider(run)?.protocol(run).resolve_type(&start.urn)?;
    }
    // The planner fills this in, step by step.
    let plan = Plan {
        start,
        stored,
        is_for_record: false,
        is_restored: false,
        has_ephemeral_config: false,
        resupplied_inputs: None,
        decision: Decision::Keep,
        desired: DesiredState {
            setup: params.setup.clone(),
            inputs: Map::new(),
            checked_inputs: Map::new(),
            write_only: Vec::new(),
            are_verified: false,
        },
        requests: Requests::default(),
        conventions,
        diff: Diff::unchanged(),
        after: None,
        drift: Vec::new(),
        refusal: None,
        notices: Vec::new(),
    };
    let mut planner = Planner {
        owner,
        run,
        plan,
        params,
        relocating_keys,
        freshness: Freshness::Stored,
        drifted_outputs: None,
        is_inputs_only: false,
    };
    if rules::needs_refresh(&planner.plan.start, planner.params.goal, planner.params.refresh, conventions) {
        planner.refresh()?;
    }
    // Only two things can still be pending, and neither matters any more: a create that the provider refused, and a
    // change to a resource that is about to be forgotten without a delete.
    planner.plan.start.pending = None;
    let missing_write_only = planner.missing_write_only()?;
    match planner.plan_calls() {
        Ok(()) => planner.finish(missing_write_only),
        // The provider's error is probably about an input that goes with a missing write-only one.
        Err(error @ Error::Failed(_)) if !missing_write_only.is_empty() => {
            let urn = planner.plan.urn().clone();
            Err(Error::MissingWriteOnly { urn, paths: missing_write_only, source: Some(error.into()) })
        }
        Err(error) => Err(error),
    }
}

/// An unfinished plan, and the facts that one stage of planning leaves for the next.
struct Planner<'a> {
    owner: &'a mut dyn Owner,
    run: &'a Run,
    plan: Plan,
    params: PlanParams,
    /// The changed keys of the provider's configuration that lead to another place.
    relocating_keys: Vec<String>,
    freshness: Freshness,
    /// The outputs that the refresh found, if they differ from the stored ones.
    drifted_outputs: Option<Map>,
    /// Whether the diff only compared the old inputs with the new. See [`Comparison::is_inputs_only`].
    is_inputs_only: bool,
}

impl Planner<'_> {
    /// Reads the real resource, and puts what was found into the state that the plan starts from.
    fn refresh(&mut self) -> Result<()> {
        let start = &mut self.plan.start;
        let Some(old) = &start.resource else { return Ok(()) };
        // The Read uses the new configuration, unless that is known to lead to another place than the stored one.
        let provider = self.owner.provider_for_config(self.run, &start.setup.config.values)?;
        let reads_with_new_setup = self.relocating_keys.is_empty();

        let mut found = match refresh::read(self.owner, &provider, self.run, old) {
            Ok(found) => {
                self.freshness = Freshness::Refreshed;
                found
            }
            // The provider has no Read, so the stored state is all that is known.
            Err(Error::Unimplemented { .. }) => Some(old.clone()),
            Err(error) => return Err(error),
        };
        if let Some(resource) = &mut found {
            start.options.mark_secret_outputs(resource);
            if resource.outputs != old.outputs {
                self.drifted_outputs = Some(resource.outputs.clone());
            }
            if reads_with_new_setup {
                // The state may now be in a form that only this version of the provider reads.
                start.setup.clone_from(&self.params.setup);
            }
        } else if reads_with_new_setup {
            // The resource counts as gone only if the new setup cannot have looked in the wrong place.
            rules::require_same_place(start, &self.params.setup)?;
        }
        start.note_refresh(found, self.plan.conventions);
        Ok(())
    }

    /// Returns the write-only inputs that were given before, and are not now.
    fn missing_write_only(&mut self) -> Result<Vec<PropertyPath>> {
        let State { urn, inputs, write_only, .. } = &self.plan.start;
        if write_only.is_empty() || self.params.goal == Goal::Delete {
            return Ok(Vec::new());
        }
        let storable = self.owner.provider(self.run)?.storable(self.run, urn, &self.params.inputs)?;
        Ok(write_only::missing_paths(write_only, inputs, &storable, &self.params.inputs))
    }

    /// Decides on the action, and has the provider plan each call that it takes.
    fn plan_calls(&mut self) -> Result<()> {
        let provider = self.owner.provider(self.run)?;
        // A requested replacement needs these inputs for its decision. They are kept to save a second Check.
        let mut checked_as_new = None;
        self.plan.decision = match rules::decide_by_state(&self.plan.start, self.params.goal, &self.relocating_keys) {
            Some(decision) => {
                self.plan.diff = Diff::of_inputs(&self.plan.start.inputs, &self.params.inputs);
                decision
            }
            None => {
                self.plan_update(&provider)?;
                if self.params.goal == Goal::Replace {
                    checked_as_new = Some(self.check_as_new(&provider)?);
                }
                let new_name = match &checked_as_new {
                    Some(inputs) if *inputs == self.plan.requests.inputs => NewName::Same,
                    _ => NewName::MayDiffer,
                };
                rules::decide_by_diff(&self.plan.start, self.params.goal, &self.plan.diff, new_name)
            }
        };
        if self.plan.decision != Decision::Keep {
            self.plan.diff.changes = Changes::Some;
        }
        if matches!(self.plan.decision, Decision::Create | Decision::Replace(..)) {
            let inputs = match checked_as_new {
                Some(inputs) => inputs,
                None => self.check_as_new(&provider)?,
            };
            self.plan_create(&provider, inputs)?;
        }
        if self.plan.decision == Decision::Delete || self.plan.deletes_first() {
            self.plan_delete(&provider)?;
        }
        Ok(())
    }

    /// Compares the existing resource with the new inputs, and puts the diff and the planned update into the plan.
    fn plan_update(&mut self, provider: &ProviderHandle) -> Result<()> {
        let State { resource: Some(old), options, .. } = &mut self.plan.start else { return Ok(()) };
        let inputs = self.params.inputs.clone();
        let Comparison { checked, planned, is_inputs_only } =
            compare(provider, self.run, old, self.freshness, inputs, options)?;
        self.is_inputs_only = is_inputs_only;
        if let Some(before) = planned.before {
            // The provider has converted the stored state, which from now on belongs to this version of it.
            *old = old.updated_with(before);
            self.plan.start.setup.spec.clone_from(&self.params.setup.spec);
            self.plan.start.setup.version.clone_from(&self.params.setup.version);
        }
        self.plan.diff = planned.diff;
        self.plan.after = planned.after;
        self.plan.requests = Requests { inputs: checked, change: planned.token, ..Requests::default() };
        Ok(())
    }

    /// Checks the inputs as those of a new resource, so that the provider does not reuse the old one's generated name.
    fn check_as_new(&self, provider: &ProviderHandle) -> Result<Map> {
        let start = &self.plan.start;
        provider.check(self.run, start.options.check_request(&start.urn, Map::new(), self.params.inputs.clone())?)
    }

    /// Has the provider plan a create with these checked inputs. That takes the place of any planned update.
    fn plan_create(&mut self, provider: &ProviderHandle, inputs: Map) -> Result<()> {
        let protocol = provider.protocol(self.run);
        let ignore_changes = self.plan.start.options.ignored_paths();
        let request = PlanRequest { ignore_changes, ..PlanRequest::create(self.plan.urn(), inputs) };
        let planned = protocol.plan(&request)?;
        let inputs = request.inputs.unwrap_or_default();
        // A Pulumi provider rejects some inputs only in a preview. Once the old resource is deleted, that is too late.
        if planned.after.is_none() && self.plan.deletes_first() {
            protocol.create(&CreateRequest::new(self.plan.urn(), inputs.clone()).into_preview())?;
        }
        if self.plan.start.options.autonaming.is_some()
            && provider.capabilities().is_some_and(|capabilities| !capabilities.autonaming)
        {
            self.plan.notices.push(Notice::AutonamingUnsupported);
        }
        self.plan.after = planned.after;
        self.plan.requests = Requests { inputs, change: planned.token, ..Requests::default() };
        Ok(())
    }

    /// Has the provider plan the delete, unless no delete will be sent.
    fn plan_delete(&mut self, provider: &ProviderHandle) -> Result<()> {
        let start = &self.plan.start;
        if let Some(old) = start.existing()
            && !start.options.retain_on_delete
        {
            let refreshed = self.freshness == Freshness::Refreshed;
            let request = PlanRequest { refreshed, ..PlanRequest::delete(old.clone()) };
            self.plan.requests.delete = provider.protocol(self.run).plan(&request)?.token;
        }
        Ok(())
    }

    /// Completes a plan whose action is decided. It adds the inputs to store, the drift, any refusal and the warnings.
    fn finish(self, missing_write_only: Vec<PropertyPath>) -> Result<Plan> {
        let mut plan = self.plan;
        let provider = self.owner.provider(self.run)?;
        let mut inputs = self.params.inputs;
        if !self.owner.has_storable_inputs() && inputs.values().any(Value::contains_secret) {
            ephemeral::require_storable(
                self.run,
                &provider.storable(self.run, plan.urn(), &inputs)?,
                &plan.stored.inputs,
            )?;
        }
        // The provider's Check may have marked inputs as secret that the caller did not.
        restore_marks(&plan.requests.inputs, &mut inputs);
        let config = &plan.desired.setup.config.values;
        plan.has_ephemeral_config = self.owner.has_unstored_config()
            || config.values().any(|value| value.any(&|inner| self.run.is_ephemeral(inner)));
        set_inputs_to_store(&mut plan, &provider, self.run, &inputs)?;
        mark_secrets_in_outputs(&mut plan, &inputs);
        if let Some(stored) = &plan.stored.resource
            && let Some(drifted_outputs) = self.drifted_outputs
        {
            plan.drift = changes::drift_for_plan(&inputs, &stored.outputs, drifted_outputs);
        }

        let mut unverified = None;
        if self.params.accepts_inputs {
            plan.desired.are_verified = true;
        } else {
            unverified = unverified_paths(&plan);
            let has_unverified_path = unverified.as_ref().is_some_and(|paths| !paths.is_empty());
            // A diff that only compared the new inputs with the guessed ones verifies nothing.
            plan.desired.are_verified = !has_unverified_path && !self.is_inputs_only;
        }
        plan.refusal = rules::refusal(&plan.start, &plan.decision, unverified, &missing_write_only);

        if plan.decision == Decision::Keep {
            if !plan.desired.write_only.is_empty() {
                plan.notices.push(Notice::OnlyWriteOnly(plan.desired.write_only.clone()));
            }
            // Nothing is sent, so the resource still has the write-only inputs that were not given again.
            plan.desired.write_only.extend(missing_write_only);
        }
        if plan.decision == Decision::Delete && plan.start.gone {
            plan.notices.push(Notice::AlreadyGone);
        }
        Ok(plan)
    }
}

/// Sets the inputs that are stored after the apply. Of the write-only ones, only the paths are kept.
fn set_inputs_to_store(plan: &mut Plan, provider: &ProviderHandle, run: &Run, inputs: &Map) -> Result<()> {
    plan.desired.checked_inputs = provider.storable(run, plan.urn(), &plan.requests.inputs)?;
    plan.desired.inputs = provider.storable(run, plan.urn(), inputs)?;
    plan.desired.write_only = write_only::given_paths(inputs, &plan.desired.inputs);
    Ok(())
}

/// Marks the secrets in the resource as it is before the change, and as it will be after it.
fn mark_secrets_in_outputs(plan: &mut Plan, inputs: &Map) {
    if let Some(before) = &mut plan.start.resource {
        // An input may have become secret. The old state is marked only now, so that the diff could see that change.
        before.mark_copies_of(inputs);
    }
    if let Some(after) = &mut plan.after {
        plan.start.options.mark_secret_outputs(after);
    }
}

/// Returns the paths at which a plan relies on inputs that an import only guessed, or `None` if it relies on none.
///
/// If every input is in doubt, the result is `Some`, with the path of each change. That list is empty if the plan
/// changes no value.
fn unverified_paths(plan: &Plan) -> Option<Vec<PropertyPath>> {
    let resource = plan.start.resource.as_ref()?;
    if resource.has_no_verified_input() {
        return Some(plan.changes().into_iter().map(|change| change.path).collect());
    }
    let guessed = resource.unverified.as_deref()?;
    let inferred = &plan.start.inputs;
    let given = &plan.desired.inputs;
    let mut paths = if plan.start.gone {
        // There is no longer a resource to compare the guesses with.
        guessed.to_vec()
    } else {
        unverified::unrequested_changes(guessed, plan.changes(), inferred, given)
    };
    paths.extend(unverified::possibly_misread(guessed, inferred, given));
    paths.sort();
    paths.dedup();
    if paths.is_empty() { None } else { Some(paths) }
}
