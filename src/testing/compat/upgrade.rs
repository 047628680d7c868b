//! Takes one resource that the old version made through the new one: the upgrade of its state, a read and a plan.
//!
//! Nothing is applied or stored. Whatever the new version finds is put to the old one too, so that drift, a server
//! that is down, or a plan that was never empty does not count against the upgrade.

use std::collections::HashSet;

use super::findings::{Impact, is_at_or_inside};
use super::properties::Change;
use crate::provider::Conventions;
use crate::record::State;
use crate::{Action, Error, Map, PathChange, Plan, ProviderHandle, Result, Run, Value};

/// The most chars of a value that a finding quotes.
const MAX_VALUE_CHARS: usize = 80;

/// One resource, and both versions of its provider with the resource's configuration.
pub(super) struct Upgrade<'a> {
    pub(super) run: &'a Run,
    pub(super) old: &'a ProviderHandle,
    pub(super) new: &'a ProviderHandle,
    pub(super) conventions: Conventions,
    pub(super) state: &'a State,
    pub(super) inputs: &'a Map,
    /// The paths of the type's properties that the schemas already show to be broken.
    pub(super) broken_paths: &'a [String],
}

impl Upgrade<'_> {
    /// Returns what the upgrade does to the resource. An error means that this could not be told.
    pub(super) fn check(&self) -> Result<Vec<Change>> {
        let mut changes = match self.plan(self.new) {
            Ok(plan) if is_uneventful(&plan) => Vec::new(),
            Ok(plan) => self.compare_plans(&self.plan_with_old()?, &plan),
            Err(error) => {
                let _ = self.plan_with_old()?;
                return Ok(vec![breaking("", format!("the new version fails: {error}"))]);
            }
        };
        if changes.is_empty() {
            changes.extend(self.check_without_refresh());
        }
        changes.extend(self.check_version_in_config()?);
        Ok(changes)
    }

    fn plan(&self, provider: &ProviderHandle) -> Result<Plan> {
        provider.plan_for_record(self.run, self.state, self.inputs.clone())
    }

    fn plan_with_old(&self) -> Result<Plan> {
        match self.plan(self.old) {
            Ok(plan) if plan.is_gone() => Err(Error::Invalid("the old version does not find the resource".into())),
            Ok(plan) => Ok(plan),
            Err(error) => Err(Error::Invalid(format!("the old version fails too: {error}"))),
        }
    }

    /// Returns what the new version's plan has that the old one's does not.
    fn compare_plans(&self, old: &Plan, new: &Plan) -> Vec<Change> {
        if new.is_gone() {
            return vec![breaking("", "the new version does not find the resource, and would create it again")];
        }
        let mut changes = compare_actions(old, new);
        if changes.is_empty() && new.action() != Action::None {
            let reason = format!("the plan is to {} it, as it is with the old version", new.action());
            changes.push(Change { path: String::new(), impact: Impact::Other, reason });
        }
        let planned: HashSet<_> = new.changes().into_iter().map(|change| change.path).collect();
        let old_drift: HashSet<_> = old.drift().iter().map(|change| &change.path).collect();
        for drift in new.drift() {
            if !old_drift.contains(&drift.path) && !planned.contains(&drift.path) {
                changes.extend(self.rewritten_value(drift));
            }
        }
        changes
    }

    /// Reports a stored value that the new version changes without planning anything. Whatever refers to it changes too.
    fn rewritten_value(&self, drift: &PathChange) -> Option<Change> {
        let path = drift.path.to_string();
        let is_known_to_break = self.broken_paths.iter().any(|broken| is_at_or_inside(&without_indices(&path), broken));
        if is_known_to_break || had_no_value(drift) {
            return None;
        }
        // Old versions of providers stored hashes of some inputs. Storing what the user gave instead surprises nobody.
        let given = drift.path.get(self.inputs);
        let impact = Impact::breaking_if(!given.is_some_and(|given| given.expose() == drift.new.expose()));
        Some(Change { path, impact, reason: format!("the stored value goes {}", from_to(drift)) })
    }

    /// Plans from the stored state as it is. Pulumi does that by default, and Terraform with `-refresh=false`.
    fn check_without_refresh(&self) -> Vec<Change> {
        let plan = self.plan(&self.new.without_refresh());
        if plan.as_ref().is_ok_and(|plan| plan.action() == Action::None) {
            return Vec::new();
        }
        let mut changes = match (self.plan(&self.old.without_refresh()), plan) {
            (Ok(old), Ok(new)) => compare_actions(&old, &new),
            (Ok(_), Err(error)) => vec![breaking("", format!("the new version fails: {error}"))],
            (Err(_), _) => Vec::new(),
        };
        for change in &mut changes {
            change.impact = Impact::breaking_if(self.conventions == Conventions::Pulumi);
            change.reason = format!("without a refresh, {}", change.reason);
        }
        changes
    }

    /// Pulumi counts a provider's version as configuration, and replaces every resource if the provider says that the
    /// change in it needs that.
    fn check_version_in_config(&self) -> Result<Option<Change>> {
        let setup = &self.state.setup;
        let (Conventions::Pulumi, Some(old), Some(new)) = (self.conventions, &setup.version, &self.new.info().version)
        else {
            return Ok(None);
        };
        let with_version = |version: &crate::Version| {
            let mut config = setup.config.values.clone();
            config.set("version", version.to_string());
            config
        };
        if old == new || self.new.config_replaces(self.run, &with_version(old), &with_version(new))?.is_empty() {
            return Ok(None);
        }
        Ok(Some(breaking("", "the provider says that a change of its version replaces all of its resources")))
    }
}

/// Returns whether a plan leaves the resource and its stored values as they are. New outputs do not count.
fn is_uneventful(plan: &Plan) -> bool {
    plan.action() == Action::None && plan.drift().iter().all(had_no_value)
}

fn had_no_value(drift: &PathChange) -> bool {
    drift.old.expose().is_null()
}

/// Returns the update or replacement that only the new version plans.
fn compare_actions(old: &Plan, new: &Plan) -> Vec<Change> {
    let is_replacement = new.action() == Action::Replace;
    if new.action() == Action::None || old.action() == Action::Replace {
        return Vec::new();
    }
    // The old version's changes in place excuse no replacement.
    let old_paths: HashSet<_> = old.changes().into_iter().map(|change| change.path).collect();
    let mut planned = new.changes();
    planned.retain(|change| if is_replacement { change.replace } else { !old_paths.contains(&change.path) });
    // An update makes many outputs unknown. They are its effect, and worth showing only if there is nothing else.
    if planned.iter().any(|change| *change.new.expose() != Value::Unknown) {
        planned.retain(|change| *change.new.expose() != Value::Unknown);
    }
    let action = if is_replacement { "the resource is replaced" } else { "the resource is updated" };
    if planned.is_empty() && new.action() != old.action() {
        return vec![breaking("", action)];
    }
    planned.iter().map(|change| breaking(change.path.to_string(), format!("{action}, {}", from_to(change)))).collect()
}

fn breaking(path: impl Into<String>, reason: impl Into<String>) -> Change {
    Change { path: path.into(), impact: Impact::Breaking, reason: reason.into() }
}

fn from_to(change: &PathChange) -> String {
    format!("from {} to {}", quote(&change.old), quote(&change.new))
}

/// Returns a value as JSON that hides its secrets. A long one is left out, and never cut, since the start of a secret
/// that nobody marked could no longer be masked.
fn quote(value: &Value) -> String {
    let text = match value {
        Value::Secret(_) | Value::Unknown => value.to_string(),
        _ => value.json().to_string(),
    };
    let length = text.chars().count();
    if length > MAX_VALUE_CHARS { format!("[{length} characters]") } else { text }
}

/// Returns `rule.port` for `rule[0].port`, which is how a schema's findings name it.
fn without_indices(path: &str) -> String {
    path.split('[').map(|part| part.split_once(']').map_or(part, |(_, rest)| rest)).collect()
}
