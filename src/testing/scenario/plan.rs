//! The `plan` step, which validates inputs and plans a create with them. It creates nothing.

use crate::formats::Node;
use crate::provider::{CheckRequest, CreateRequest, PlanRequest, restore_marks};
use crate::testing::comparison::{describe, differences};
use crate::{Error, Host, Map, ProviderHandle, Result, Run, Urn, props};

/// The keys that a `plan` step may have, separated by spaces.
pub(super) const KEYS: &str = "inputs provider repeat";
/// The fields of its result.
pub(super) const RESULT_FIELDS: &str = "outputs";

/// The seed from which a Pulumi provider generates names. It is fixed, so that a repeated plan gets the same names.
const SEED: [u8; 32] = [1; 32];

/// A parsed `plan` step, apart from its inputs.
#[derive(Clone)]
pub(super) struct PlanStep {
    urn: Urn,
    /// Whether to plan a second time, and fail if that plan differs.
    repeat: bool,
}

impl PlanStep {
    pub(super) fn parse(urn: Urn, step: &Node<'_>) -> Result<PlanStep> {
        Ok(PlanStep { urn, repeat: step.read("repeat", Node::boolean)?.unwrap_or(false) })
    }

    /// Plans the create, and returns the step's result.
    pub(super) fn run(&self, host: &Host, run: &Run, provider: &ProviderHandle, inputs: Map) -> Result<Map> {
        let outputs = self.planned_outputs(run, provider, inputs.clone())?;
        if self.repeat {
            let differences = differences(&outputs, &self.planned_outputs(run, provider, inputs)?);
            if !differences.is_empty() {
                return Err(Error::failed(describe(host, "a second plan differs from the first", &differences)));
            }
        }
        Ok(props! { "outputs": outputs })
    }

    /// Returns the outputs that the resource would have, as far as the provider can tell.
    fn planned_outputs(&self, run: &Run, provider: &ProviderHandle, mut inputs: Map) -> Result<Map> {
        let protocol = provider.protocol(run);
        let urn = protocol.resolve_type(&self.urn)?;
        protocol.hash_assets(&urn, &mut inputs)?;
        let checked = protocol.check(&CheckRequest { seed: SEED.into(), ..CheckRequest::new(&urn, inputs) })?;
        let mut planned = match protocol.plan(&PlanRequest::create(&urn, checked.clone()))?.after {
            Some(planned) => planned,
            // A Pulumi provider has to be asked for a preview.
            None => protocol.create(&CreateRequest::new(&urn, checked.clone()).into_preview())?,
        };
        restore_marks(&checked, &mut planned.outputs);
        Ok(planned.outputs)
    }
}
