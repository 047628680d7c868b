//! Completes a plan that was serialized, and so has lost the values of its write-only inputs.
//!
//! The provider's own plan has those values in it, so that was left out too. The provider is asked for it again, and
//! has to plan the same result as before.

use super::Owner;
use super::plan::Plan;
use super::rules::Decision;
use crate::error::{Error, Result};
use crate::provider::PlanRequest;
use crate::resource::Resource;
use crate::run::Run;
use crate::value::{Map, PropertyPath, Value, unmarked};

impl Plan {
    /// Returns the paths of the write-only inputs that the plan needs before it can be applied. There are none unless
    /// it was deserialized or [unsealed](crate::Host::unseal), since their values are never stored.
    pub fn missing_write_only(&self) -> &[PropertyPath] {
        let sends_inputs = !matches!(self.decision, Decision::Keep | Decision::Delete);
        if self.is_restored && sends_inputs && self.resupplied_inputs.is_none() {
            &self.desired.write_only
        } else {
            &[]
        }
    }

    /// Gives the plan its [missing write-only inputs](Plan::missing_write_only). Nothing else in `inputs` is used, so
    /// you may pass all of the resource's inputs.
    ///
    /// The apply then asks the provider to plan the change again, and refuses if the result differs.
    ///
    /// # Errors
    ///
    /// Returns [`Error::MissingWriteOnly`] if `inputs` lacks any of them.
    pub fn set_write_only(&mut self, inputs: &Map) -> Result<()> {
        if self.missing_write_only().is_empty() {
            return Ok(());
        }
        let mut complete = self.desired.inputs.clone();
        let mut missing = Vec::new();
        for path in self.missing_write_only() {
            match path.get(inputs) {
                Some(value) if !value.expose().is_null() => path.set(&mut complete, value)?,
                _ => missing.push(path.clone()),
            }
        }
        if !missing.is_empty() {
            return Err(Error::MissingWriteOnly { urn: self.urn().clone(), paths: missing, source: None });
        }
        self.resupplied_inputs = Some(complete);
        Ok(())
    }
}

/// Has the provider plan the create or update again, if the plan has been given its write-only inputs again.
pub(super) fn plan_with_write_only(owner: &mut dyn Owner, run: &Run, plan: &mut Plan) -> Result<()> {
    let Some(inputs) = plan.resupplied_inputs.clone() else { return Ok(()) };
    let provider = owner.provider(run)?;
    let resource_to_update = if plan.decision == Decision::Update { plan.start.resource.clone() } else { None };
    let old_inputs = resource_to_update.as_ref().map(|old| old.inputs.clone()).unwrap_or_default();
    let checked = provider.check(run, plan.start.options.check_request(plan.urn(), old_inputs, inputs)?)?;
    let mut request = match resource_to_update {
        Some(old) => PlanRequest::update(old, checked),
        None => PlanRequest::create(plan.urn(), checked),
    };
    request.ignore_changes = plan.start.options.ignored_paths();
    let planned = provider.protocol(run).plan(&request)?;

    let outputs = |after: &Option<Resource>| after.as_ref().map(|after| unmarked(&Value::Map(after.outputs.clone())));
    let has_become_replacement = plan.decision == Decision::Update && planned.diff.needs_replacement();
    if has_become_replacement || outputs(&planned.after) != outputs(&plan.after) {
        let reason = "the provider plans another change with these write-only inputs";
        return Err(Error::StalePlan { urn: plan.urn().clone(), reason });
    }
    plan.requests.inputs = request.inputs.unwrap_or_default();
    plan.requests.change = planned.token;
    Ok(())
}
