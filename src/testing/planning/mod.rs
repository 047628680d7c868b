//! Validates inputs, plans a create with them, and checks the provider's answers. Nothing is created.
//!
//! Both `fuzz` and a scenario's `plan` step use this, so a scenario that `fuzz` writes fails for the reason it gave.

mod agreement;
mod leaks;
pub(super) mod shape;
mod witness;

use std::sync::Arc;
use std::time::Duration;

pub(super) use leaks::MADE_UP_SECRET;
use leaks::{Marks, SecretInputs, is_opaque};
use shape::{Shape, nodes};
use witness::{Heard, Witness};

use super::comparison::{describe, differences};
use crate::provider::{CheckRequest, Conventions, CreateRequest, PlanRequest, restore_marks};
use crate::value::PropertyPath;
use crate::{Error, Host, Map, ProviderHandle, Result, Run, Urn, Value};

pub(super) const DOES_NOT_CRASH: &str = "does_not_crash";
pub(super) const ANSWERS_IN_TIME: &str = "answers_in_time";
pub(super) const HANDLES_NULL_AND_UNKNOWN: &str = "handles_null_and_unknown";
pub(super) const PLAN_KEEPS_TO_INPUTS: &str = "plan_keeps_to_inputs";
pub(super) const PLAN_IS_REPEATABLE: &str = "plan_is_repeatable";
pub(super) const SECRETS_STAY_SECRET: &str = "secrets_stay_secret";

/// The checks that can be left out. The others leave the provider unable to go on.
pub(super) const OPTIONAL_CHECKS: [&str; 4] =
    [HANDLES_NULL_AND_UNKNOWN, PLAN_KEEPS_TO_INPUTS, PLAN_IS_REPEATABLE, SECRETS_STAY_SECRET];

/// How often to repeat a plan in order to be sure. Go walks a map of two keys in the other order one time in eight.
pub(super) const THOROUGH_REPEATS: usize = 50;

/// The seed from which a Pulumi provider generates names. It is fixed, so that a repeated plan gets the same names.
const SEED: [u8; 32] = [1; 32];

/// The phrases by which an error admits to a bug. The first four are the host's own, the next two are Go's, and the
/// last is terraform-plugin-framework's.
const ADMISSIONS: [(&str, &str); 7] = [
    ("which is a bug in the provider", PLAN_KEEPS_TO_INPUTS),
    ("it planned no resource", PLAN_KEEPS_TO_INPUTS),
    ("failed because the plugin ", DOES_NOT_CRASH),
    ("panicked: ", DOES_NOT_CRASH),
    ("panic: ", DOES_NOT_CRASH),
    ("runtime error: ", DOES_NOT_CRASH),
    ("however the target type cannot handle", HANDLES_NULL_AND_UNKNOWN),
];

/// Plans creates of one type of resource. Threads can share it.
pub(super) struct Planner<'a> {
    host: &'a Host,
    provider: ProviderHandle,
    urn: Urn,
    pub(super) shape: Arc<Shape>,
    /// The names of the checks to leave out.
    skipped: &'a [String],
    marks: Marks,
    /// Whether every text of the configuration that the host masks is [opaque](is_opaque).
    config_is_opaque: bool,
    witness: Witness,
}

/// What came of some inputs.
pub(super) enum Examined {
    /// The provider planned these outputs, and passed every check.
    Planned(Map),
    /// The provider turned the inputs down in an orderly way.
    Refused(Error),
    Defective(Defect),
}

/// A check that failed.
#[derive(Clone)]
pub(super) struct Defect {
    pub(super) check: String,
    pub(super) reason: String,
}

impl Defect {
    fn new(check: &str, reason: impl ToString) -> Defect {
        Defect { check: check.into(), reason: reason.to_string() }
    }

    /// Whether the provider's process is of no more use.
    pub(super) fn is_fatal(&self) -> bool {
        self.check == DOES_NOT_CRASH || self.check == ANSWERS_IN_TIME
    }
}

/// Returns the check that an error's message shows to have failed, or `None` for an ordinary refusal.
pub(super) fn admitted_defect(message: &str) -> Option<&'static str> {
    ADMISSIONS.iter().find(|(phrase, _)| message.contains(phrase)).map(|(_, check)| *check)
}

/// Whether a refusal came from validation, and not from the plan that follows it.
pub(super) fn is_from_validation(refusal: &Error) -> bool {
    refusal.origin().is_none_or(|origin| origin.operation == "Check")
}

impl<'a> Planner<'a> {
    /// `provider` has to have been started.
    pub(super) fn new(host: &'a Host, run: &Run, provider: ProviderHandle, urn: &Urn) -> Result<Planner<'a>> {
        let urn = provider.protocol(run).resolve_type(urn)?;
        let is_terraform = provider.conventions() == Conventions::Terraform;
        let shape = match provider.typed_schema(run).and_then(|schema| Shape::new(&schema, urn.type_token())) {
            Ok(shape) => shape,
            // Pulumi does not require a provider to have a schema, nor one that lists each type.
            Err(Error::Invalid(_) | Error::Unimplemented { .. } | Error::Failed(_)) if !is_terraform => {
                Shape::without_schema()
            }
            Err(error) => return Err(error),
        };
        let witness = Witness::new(host);
        let mut marks = Marks::BySchema;
        if !is_terraform && provider.capabilities().is_some_and(|capabilities| capabilities.secrets) {
            marks = Marks::ByProvider;
            witness.watch_answers(&provider);
        }
        let config_is_opaque = nodes(&provider.given_config().values)
            .iter()
            .filter_map(|node| node.value.as_str())
            .all(|text| is_opaque(text) || host.mask(text) == text);
        Ok(Planner { host, provider, urn, shape: Arc::new(shape), skipped: &[], marks, config_is_opaque, witness })
    }

    /// Has a call that takes longer than this count as a hang.
    pub(super) fn with_timeout(self, timeout: Duration) -> Planner<'a> {
        Planner { provider: self.provider.with_timeout(timeout), ..self }
    }

    /// Leaves out the checks with these names.
    pub(super) fn skipping(self, skipped: &'a [String]) -> Planner<'a> {
        Planner { skipped, ..self }
    }

    pub(super) fn provider(&self) -> &ProviderHandle {
        &self.provider
    }

    /// Plans a create, and checks the answers. The plan is then made `repeats` more times.
    ///
    /// If `unknown` has paths, a plan in which those inputs are unknown comes first. An `Err` is no fault of the
    /// provider's, as a stop is not.
    pub(super) fn examine(
        &self,
        run: &Run,
        inputs: &Map,
        unknown: &[PropertyPath],
        repeats: usize,
    ) -> Result<Examined> {
        let mut early_plan = None;
        if !unknown.is_empty() {
            match self.plan_once(run, &with_unknowns(inputs, unknown)?)? {
                Examined::Planned(outputs) => early_plan = Some(outputs),
                Examined::Refused(_) => {}
                defective => return Ok(defective),
            }
        }
        let outputs = match self.plan_once(run, inputs)? {
            Examined::Planned(outputs) => outputs,
            other => return Ok(other),
        };
        // A plan that changes by itself breaks the early plan's promises too, so this check comes first.
        if let Some(defect) = self.find_unstable_plan(run, inputs, &outputs, repeats)? {
            let is_reported = self.checks(&defect.check);
            return Ok(if is_reported { Examined::Defective(defect) } else { Examined::Planned(outputs) });
        }
        let broken = early_plan.map_or(Vec::new(), |early| agreement::broken_promises(&self.shape, &early, &outputs));
        if !broken.is_empty() && self.checks(PLAN_KEEPS_TO_INPUTS) {
            let heading = "the plan changed what it had promised while some inputs were unknown";
            return Ok(Examined::Defective(Defect::new(PLAN_KEEPS_TO_INPUTS, describe(self.host, heading, &broken))));
        }
        Ok(Examined::Planned(outputs))
    }

    fn checks(&self, check: &str) -> bool {
        !self.skipped.iter().any(|name| name == check)
    }

    /// Plans the same inputs again, up to `repeats` times, and returns the first way in which that goes differently.
    fn find_unstable_plan(&self, run: &Run, inputs: &Map, first: &Map, repeats: usize) -> Result<Option<Defect>> {
        for _ in 0..repeats {
            let reason = match self.classify(run, self.planned_outputs(run, inputs))? {
                Examined::Planned(outputs) => match differences(first, &outputs).as_slice() {
                    [] => continue,
                    differences => describe(self.host, "a second plan differs from the first", differences),
                },
                Examined::Refused(error) => format!("a second plan was refused, unlike the first: {error}"),
                Examined::Defective(defect) => return Ok(Some(defect)),
            };
            return Ok(Some(Defect::new(PLAN_IS_REPEATABLE, reason)));
        }
        Ok(None)
    }

    /// Plans a create, and makes the checks that need only that one plan.
    fn plan_once(&self, run: &Run, inputs: &Map) -> Result<Examined> {
        let (result, heard) = self.witness.listen(|| self.planned_outputs(run, inputs));
        let examined = self.classify(run, result)?;
        if self.checks(SECRETS_STAY_SECRET)
            && let Some(reason) = self.find_leak(run, inputs, &examined, &heard)?
        {
            return Ok(Examined::Defective(Defect::new(SECRETS_STAY_SECRET, reason)));
        }
        Ok(examined)
    }

    fn find_leak(&self, run: &Run, inputs: &Map, examined: &Examined, heard: &Heard) -> Result<Option<String>> {
        let Shape { inputs: input_type, outputs: output_type, .. } = &*self.shape;
        let mut answers = Vec::new();
        let mut error = None;
        match examined {
            Examined::Defective(_) => return Ok(None),
            Examined::Refused(refusal) => error = Some(refusal),
            Examined::Planned(outputs) if self.marks == Marks::BySchema => answers.push((outputs, output_type)),
            Examined::Planned(_) => {
                for (call, answer) in &heard.answers {
                    answers.push((answer, if *call == "Check" { input_type } else { output_type }));
                }
            }
        }
        let secrets = SecretInputs::of(&self.shape, inputs, self.marks);
        if let Some(copy) = answers.iter().find_map(|(answer, root)| secrets.find_copy(answer, root, self.marks)) {
            return Ok(Some(copy));
        }
        secrets.find_quote(&diagnostics(error, heard), self.config_is_opaque, |control| {
            let (result, heard) = self.witness.listen(|| self.planned_outputs(run, control));
            match result {
                Err(error) if run.is_stopped() => Err(error),
                result => Ok(diagnostics(result.as_ref().err(), &heard)),
            }
        })
    }

    /// Tells an orderly refusal from an error that shows a defect.
    fn classify(&self, run: &Run, result: Result<Map>) -> Result<Examined> {
        let error = match result {
            Ok(outputs) => return Ok(Examined::Planned(outputs)),
            Err(error) if run.is_stopped() => return Err(error),
            Err(error) => error,
        };
        let check = match &error {
            Error::Timeout { .. } => Some(ANSWERS_IN_TIME),
            _ if error.is_plugin_dead() => Some(DOES_NOT_CRASH),
            Error::Failed(_) => admitted_defect(&error.to_string()),
            Error::Invalid(_) | Error::Unimplemented { .. } => None,
            _ => return Err(error),
        };
        Ok(match check {
            Some(check) if self.checks(check) => {
                Examined::Defective(Defect::new(check, self.explain(&error.to_string())))
            }
            _ => Examined::Refused(error),
        })
    }

    /// Returns an error's message. If the provider has panicked, that has the panic's first lines in place of its last.
    pub(super) fn explain(&self, message: &str) -> String {
        let report = self.witness.crash_report();
        match message.split_once("\nIts last standard error:") {
            Some((summary, _)) if !report.is_empty() => format!("{summary}:\n  {}", report.join("\n  ")),
            _ => message.into(),
        }
    }

    /// Returns the outputs that the resource would have, as far as the provider can tell.
    fn planned_outputs(&self, run: &Run, inputs: &Map) -> Result<Map> {
        let protocol = self.provider.protocol(run);
        let mut inputs = inputs.clone();
        if inputs.values().any(Value::contains_asset) {
            protocol.hash_assets(&self.urn, &mut inputs)?;
        }
        let checked = protocol.check(&CheckRequest { seed: SEED.into(), ..CheckRequest::new(&self.urn, inputs) })?;
        let mut planned = match protocol.plan(&PlanRequest::create(&self.urn, checked.clone()))?.after {
            Some(planned) => planned,
            // A Pulumi provider has to be asked for a preview.
            None => protocol.create(&CreateRequest::new(&self.urn, checked.clone()).into_preview())?,
        };
        restore_marks(&checked, &mut planned.outputs);
        Ok(planned.outputs)
    }
}

/// Returns the inputs with an unknown at each of the paths.
fn with_unknowns(inputs: &Map, paths: &[PropertyPath]) -> Result<Map> {
    let mut inputs = inputs.clone();
    for path in paths {
        path.set(&mut inputs, Value::Unknown)?;
    }
    Ok(inputs)
}

/// Returns the warnings and the error of a plan as one text.
fn diagnostics(error: Option<&Error>, heard: &Heard) -> String {
    let mut messages = heard.warnings.clone();
    messages.extend(error.map(Error::to_string));
    messages.join("\n")
}
