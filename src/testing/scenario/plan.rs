//! The `plan` step, which validates inputs and plans a create with them. It creates nothing.

use crate::formats::Node;
use crate::testing::planning::{Defect, Examined, OPTIONAL_CHECKS, Planner, THOROUGH_REPEATS};
use crate::value::PropertyPath;
use crate::{Error, Host, Map, ProviderHandle, Result, Run, Urn, props};

/// The keys that a `plan` step may have, separated by spaces.
pub(super) const KEYS: &str = "inputs provider unknown repeat allow_refusal skip";
/// The fields of its result.
pub(super) const RESULT_FIELDS: &str = "outputs refused";

/// A parsed `plan` step, apart from its inputs.
#[derive(Clone)]
pub(super) struct PlanStep {
    urn: Urn,
    /// The inputs that are unknown in a first plan.
    unknown: Vec<PropertyPath>,
    /// Whether to plan again, and fail if that plan differs.
    repeat: bool,
    /// Whether the step passes if the provider turns the inputs down in an orderly way.
    allow_refusal: bool,
    skipped: Vec<String>,
}

impl PlanStep {
    pub(super) fn parse(urn: Urn, step: &Node<'_>) -> Result<PlanStep> {
        let parse_check = |item: &Node<'_>| match item.text()? {
            check if OPTIONAL_CHECKS.contains(&check) => Ok(check.to_owned()),
            _ => Err(item.expected(&format!("one of {}", OPTIONAL_CHECKS.join(", ")))),
        };
        Ok(PlanStep {
            urn,
            unknown: step
                .read_items("unknown", |item| item.text()?.parse().map_err(|error: Error| item.error(error)))?,
            repeat: step.read("repeat", Node::boolean)?.unwrap_or(false),
            allow_refusal: step.read("allow_refusal", Node::boolean)?.unwrap_or(false),
            skipped: step.read_items("skip", parse_check)?,
        })
    }

    /// Plans the create, and returns the step's result.
    pub(super) fn run(&self, host: &Host, run: &Run, provider: &ProviderHandle, inputs: Map) -> Result<Map> {
        let planner = Planner::new(host, run, provider.clone(), &self.urn)?.skipping(&self.skipped);
        let repeats = if self.repeat { THOROUGH_REPEATS } else { 0 };
        match planner.examine(run, &inputs, &self.unknown, repeats)? {
            Examined::Planned(outputs) => Ok(props! { "outputs": outputs, "refused": false }),
            Examined::Refused(_) if self.allow_refusal => Ok(props! { "refused": true }),
            Examined::Refused(error) => Err(error),
            Examined::Defective(Defect { check, reason }) => Err(Error::failed(format!("{check}: {reason}"))),
        }
    }
}
