//! Chooses what to do for each kind of step.

use super::executor::{Executor, PreparedStep};
use super::{Action, Step};
use crate::{Map, Result, props};

impl Executor<'_> {
    /// Starts a step's plugin, and returns the call to make. `inputs` are the step's own, already expanded.
    pub(super) fn prepare<'s>(&'s mut self, step: &'s Step, inputs: Map) -> Result<PreparedStep<'s>> {
        let host = self.host;
        match &step.action {
            Action::Create { urn, provisioners } => {
                let steps = provisioners.iter().map(|settings| self.provisioner_step(settings));
                let target = self.target(urn, step)?.with_steps(steps.collect::<Result<_>>()?);
                self.prepare_create(step, target, inputs)
            }
            Action::Import { urn, source } => self.prepare_import(step, self.target(urn, step)?, source, inputs),
            Action::Diff { resource, unset } => self.prepare_diff(step, resource, inputs, unset),
            Action::Update { resource, unset, replace } => self.prepare_update(step, resource, inputs, unset, *replace),
            Action::Read { resource } => self.prepare_read(step, resource),
            Action::Delete { resource } => self.prepare_delete(step, resource),
            Action::Plan(plan) => {
                let provider = self.start_provider(step)?;
                Ok(Box::new(move |run| plan.run(host, run, &provider, inputs)))
            }
            Action::Verify(verify) => self.prepare_verify(step, verify, inputs),
            Action::Invoke { token } => {
                let provider = self.start_provider(step)?;
                Ok(Box::new(move |run| Ok(props! { "outputs": provider.invoke(run, token, inputs)? })))
            }
            Action::Trigger { token } => {
                let provider = self.start_provider(step)?;
                Ok(Box::new(move |run| {
                    provider.run_action(run, token, inputs)?;
                    Ok(Map::new())
                }))
            }
            Action::Provision(settings) => self.prepare_provision(settings, inputs),
            Action::Query(settings) => self.prepare_query(settings),
        }
    }
}
