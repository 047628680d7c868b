//! Makes a [`Plan`]: refreshes, asks the provider about each call that the change will take, and changes nothing.

use std::sync::Arc;

use super::machine::Desired;
use super::model::{ProviderSetup, State};
use super::notice::Notice;
use super::plan::{Plan, Requests};
use super::rules::{self, Decision, Goal, Refresh};
use super::{Options, Owner, changes, refresh, unverified, write_only};
use crate::error::{Error, Result};
use crate::host::ProviderHandle;
use crate::provider::{Changes, CheckRequest, CreateRequest, Diff, PlanRequest, Planned, restore_marks};
use crate::resource::Resource;
use crate::run::Run;
use crate::value::{Map, PropertyPath};

/// What to plan.
pub(super) struct Wanted {
    pub(super) goal: Goal,
    /// The whole of the inputs. A delete has none.
    pub(super) inputs: Map,
    /// The provider that the owner now goes through.
    pub(super) setup: ProviderSetup,
    pub(super) options: Options,
    pub(super) refresh: Refresh,
    /// Whether the caller vouches for inputs that an import could not verify.
    pub(super) accepts_inputs: bool,
}

/// The caller has made sure that [no create is pending](rules::require_no_pending_create).
pub(super) fn plan(owner: &mut dyn Owner, run: &Run, stored: Arc<State>, wanted: Wanted) -> Result<Plan> {
    let conventions = owner.provider(run)?.conventions();
    let moved = match stored.existing() {
        Some(_) => owner.moved_keys(run, &stored.setup.config.values, &wanted.setup.config.values)?,
        None => Vec::new(),
    };
    if wanted.goal == Goal::Delete && !moved.is_empty() {
        return Err(Error::Unreachable { urn: stored.urn.clone(), keys: moved });
    }
    let mut start = State { options: wanted.options.clone(), ..State::clone(&stored) };
    if start.resource.is_none() && wanted.goal != Goal::Delete {
        start.urn = owner.provider(run)?.protocol(run).resolve_type(&start.urn)?;
    }
    let plan = Plan {
        start,
        stored,
        is_for_record: false,
        decision: Decision::Keep,
        desired: Desired {
            setup: wanted.setup.clone(),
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
        objection: None,
        notices: Vec::new(),
    };
    let mut planner =
        Planner { owner, run, plan, wanted, moved, is_refreshed: false, drifted: None, is_by_inputs: false };
    planner.refresh()?;
    let missing = planner.missing_write_only()?;
    planner.plan_calls().map_err(|error| match error {
        // The provider's own complaint is likely to be about the inputs that go with them.
        Error::Failed(_) if !missing.is_empty() => Error::MissingWriteOnly {
            urn: planner.plan.urn().clone(),
            paths: missing.clone(),
            source: Some(error.into()),
        },
        error => error,
    })?;
    planner.finish(missing)
}

struct Planner<'a> {
    owner: &'a mut dyn Owner,
    run: &'a Run,
    plan: Plan,
    wanted: Wanted,
    /// The keys of the provider's configuration whose change leaves the resource behind.
    moved: Vec<String>,
    is_refreshed: bool,
    /// The outputs that the refresh found, if they differ from the stored ones.
    drifted: Option<Map>,
    /// See [`Comparison::is_by_inputs`].
    is_by_inputs: bool,
}

impl Planner<'_> {
    fn refresh(&mut self) -> Result<()> {
        let Plan { start, conventions, .. } = &mut self.plan;
        if rules::needs_refresh(start, self.wanted.goal, self.wanted.refresh, *conventions)
            && let Some(old) = &start.resource
        {
            let provider = self.owner.provider_under(self.run, &start.setup.config.values)?;
            let mut found = match refresh::read(self.owner, &provider, self.run, old) {
                Err(Error::Unimplemented { .. }) => Some(old.clone()),
                answer => {
                    self.is_refreshed = true;
                    answer?
                }
            };
            if let Some(found) = &mut found {
                start.options.mark(found);
                self.drifted = Some(found.outputs.clone()).filter(|outputs| *outputs != old.outputs);
            } else if self.moved.is_empty() {
                rules::require_same_place(start, &self.wanted.setup)?;
            }
            // The state may now be in a form that only this version of the provider reads.
            if found.is_some() && self.moved.is_empty() {
                start.setup.clone_from(&self.wanted.setup);
            }
            start.note_refresh(found, *conventions);
        }
        // All that can be left is a create that the provider refused, or a change to a resource that is only forgotten.
        start.pending = None;
        Ok(())
    }

    /// The write-only inputs that were given before, and are not now.
    fn missing_write_only(&mut self) -> Result<Vec<PropertyPath>> {
        let State { urn, inputs, write_only, .. } = &self.plan.start;
        if write_only.is_empty() || self.wanted.goal == Goal::Delete {
            return Ok(Vec::new());
        }
        let storable = self.owner.provider(self.run)?.storable(urn, &self.wanted.inputs)?;
        Ok(write_only::missing_paths(write_only, inputs, &storable, &self.wanted.inputs))
    }

    fn plan_calls(&mut self) -> Result<()> {
        let provider = self.owner.provider(self.run)?;
        let mut fresh_inputs = None;
        self.plan.decision = match rules::decide_by_state(&self.plan.start, self.wanted.goal, &self.moved) {
            Some(decision) => {
                self.plan.diff = Diff::of_inputs(&self.plan.start.inputs, &self.wanted.inputs);
                decision
            }
            None => {
                self.plan_update(&provider)?;
                if self.wanted.goal == Goal::Replace {
                    fresh_inputs = Some(self.check_as_new(&provider)?);
                }
                let name_is_fixed = fresh_inputs.as_ref() == Some(&self.plan.requests.inputs);
                rules::decide_by_diff(&self.plan.start, self.wanted.goal, &self.plan.diff, name_is_fixed)
            }
        };
        if self.plan.decision != Decision::Keep {
            self.plan.diff.changes = Changes::Some;
        }
        if matches!(self.plan.decision, Decision::Create | Decision::Replace(..)) {
            let inputs = fresh_inputs.map_or_else(|| self.check_as_new(&provider), Ok)?;
            self.plan_create(&provider, inputs)?;
        }
        if self.plan.decision == Decision::Delete || self.plan.deletes_first() {
            self.plan_delete(&provider)?;
        }
        Ok(())
    }

    fn plan_update(&mut self, provider: &ProviderHandle) -> Result<()> {
        let State { resource: Some(old), options, .. } = &mut self.plan.start else { return Ok(()) };
        let inputs = self.wanted.inputs.clone();
        let Comparison { checked, planned, is_by_inputs } =
            compare(provider, self.run, old, self.is_refreshed, inputs, options)?;
        self.is_by_inputs = is_by_inputs;
        if let Some(before) = planned.before {
            *old = old.succeeded_by(before);
            self.plan.start.setup.spec.clone_from(&self.wanted.setup.spec);
            self.plan.start.setup.version.clone_from(&self.wanted.setup.version);
        }
        self.plan.diff = planned.diff;
        self.plan.after = planned.after;
        self.plan.requests = Requests { inputs: checked, change: planned.token, ..Requests::default() };
        Ok(())
    }

    /// Checks with no old inputs, so that the provider does not give a new resource the old one's generated name.
    fn check_as_new(&self, provider: &ProviderHandle) -> Result<Map> {
        let start = &self.plan.start;
        provider.check(self.run, start.options.check_request(&start.urn, Map::new(), self.wanted.inputs.clone())?)
    }

    fn plan_create(&mut self, provider: &ProviderHandle, inputs: Map) -> Result<()> {
        let protocol = provider.protocol(self.run);
        let request = PlanRequest::create(self.plan.urn(), inputs);
        let planned = protocol.plan(&request)?;
        let inputs = request.inputs.unwrap_or_default();
        // A Pulumi provider shows some of its objections only in a preview, and it is too late for them after the delete.
        if planned.after.is_none() && self.plan.deletes_first() {
            protocol.create(&CreateRequest::new(self.plan.urn(), inputs.clone()).into_preview())?;
        }
        if self.plan.start.options.autonaming.is_some() && provider.capabilities().is_some_and(|can| !can.autonaming) {
            self.plan.notices.push(Notice::AutonamingUnsupported);
        }
        self.plan.after = planned.after;
        self.plan.requests = Requests { inputs, change: planned.token, ..Requests::default() };
        Ok(())
    }

    fn plan_delete(&mut self, provider: &ProviderHandle) -> Result<()> {
        let start = &self.plan.start;
        if let Some(old) = start.existing()
            && !start.options.retain_on_delete
        {
            let request = PlanRequest { refreshed: self.is_refreshed, ..PlanRequest::delete(old.clone()) };
            self.plan.requests.delete = provider.protocol(self.run).plan(&request)?.token;
        }
        Ok(())
    }

    /// Works out what is to be stored, and whether the plan may be applied.
    fn finish(self, missing: Vec<PropertyPath>) -> Result<Plan> {
        let Planner { owner, run, mut plan, wanted, drifted, is_by_inputs, .. } = self;
        let provider = owner.provider(run)?;
        let mut inputs = wanted.inputs;
        restore_marks(&plan.requests.inputs, &mut inputs);
        plan.desired.checked_inputs = provider.storable(plan.urn(), &plan.requests.inputs)?;
        plan.desired.inputs = provider.storable(plan.urn(), &inputs)?;
        plan.desired.write_only = write_only::given_paths(&inputs, &plan.desired.inputs);
        if let Some(resource) = &mut plan.start.resource {
            // An input may have become secret. This comes after the diff, to which that may be a change.
            resource.mark_copies_of(&inputs);
        }
        if let Some(after) = &mut plan.after {
            plan.start.options.mark(after);
        }
        if let (Some(stored), Some(found)) = (&plan.stored.resource, drifted) {
            plan.drift = changes::drift_beside(&inputs, &stored.outputs, found);
        }

        let doubts = if wanted.accepts_inputs { None } else { doubts(&plan) };
        // That inputs are equal to the inferred ones proves nothing.
        plan.desired.are_verified =
            wanted.accepts_inputs || (!is_by_inputs && doubts.as_ref().is_none_or(Vec::is_empty));
        plan.objection = rules::objection(&plan.start, &plan.decision, doubts, &missing);

        if plan.decision == Decision::Keep {
            if !plan.desired.write_only.is_empty() {
                plan.notices.push(Notice::OnlyWriteOnly(plan.desired.write_only.clone()));
            }
            plan.desired.write_only.extend(missing);
        }
        if plan.decision == Decision::Delete && plan.start.gone {
            plan.notices.push(Notice::AlreadyGone);
        }
        Ok(plan)
    }
}

/// The paths at which a plan rests on what an import has guessed, or `None` if it does not.
fn doubts(plan: &Plan) -> Option<Vec<PropertyPath>> {
    let doubted = plan.start.resource.as_ref()?.unverified.as_deref()?;
    if doubted.is_empty() {
        return Some(plan.changes().into_iter().map(|change| change.path).collect());
    }
    let (inferred, given) = (&plan.start.inputs, &plan.desired.inputs);
    let mut paths = if plan.start.gone {
        // There is no longer anything to compare the guesses with.
        doubted.to_vec()
    } else {
        unverified::unasked(doubted, plan.changes(), inferred, given)
    };
    paths.extend(unverified::misread(doubted, inferred, given));
    paths.sort();
    paths.dedup();
    Some(paths).filter(|paths| !paths.is_empty())
}

/// What a provider makes of new inputs for a resource that exists.
pub(super) struct Comparison {
    pub(super) checked: Map,
    /// Its diff is never [`Changes::Unknown`].
    pub(super) planned: Planned,
    /// Whether the provider gave no verdict, so that only the old inputs were compared with the new.
    pub(super) is_by_inputs: bool,
}

pub(super) fn compare(
    provider: &ProviderHandle,
    run: &Run,
    old: &Resource,
    refreshed: bool,
    mut inputs: Map,
    options: &Options,
) -> Result<Comparison> {
    options.keep_ignored(&old.inputs, &mut inputs)?;
    let checked = provider.check(run, options.check_request(&old.urn, old.inputs.clone(), inputs)?)?;
    let request =
        PlanRequest { refreshed, ignore_changes: options.ignored_paths(), ..PlanRequest::update(old.clone(), checked) };
    let mut planned = provider.protocol(run).plan(&request)?;
    let checked = request.inputs.unwrap_or_default();
    let is_by_inputs = planned.diff.changes == Changes::Unknown;
    planned.diff = planned.diff.settle(&old.inputs, &checked);
    if !options.replace_on_changes.is_empty() {
        for change in changes::reported(old, &checked, &planned.diff) {
            if !change.replace && options.replace_on_changes.iter().any(|pattern| pattern.overlaps(&change.path)) {
                planned.diff.replaces.push(change.path.to_string());
                planned.diff.delete_before_replace |= provider.conventions().always_deletes_first();
            }
        }
    }
    Ok(Comparison { checked, planned, is_by_inputs })
}

impl Options {
    fn check_request(&self, urn: &crate::resource::Urn, olds: Map, news: Map) -> Result<CheckRequest> {
        let autonaming = self.autonaming.as_ref().map(|naming| naming.propose(urn)).transpose()?;
        Ok(CheckRequest { olds, autonaming, ..CheckRequest::new(urn, news) })
    }
}
