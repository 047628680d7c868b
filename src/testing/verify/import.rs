//! The two checks of an import: that it returns the resource's state, and that a plan after it is empty.
//!
//! Some attributes live only in the client, such as `wait_for_rollout` or a password that the service never returns. No
//! import can know those. No schema says which they are, so the provider is asked: a value is taken to live in the
//! client if Read does not correct it when it is wrong.

use std::collections::BTreeSet;

use super::preview::is_private;
use super::verifier::{Imported, Verifier, not_applicable, verdict};
use crate::provider::{Conventions, ImportRequest, restore_marks};
use crate::testing::report::Verdict;
use crate::value::{Difference, PathStep, PropertyPath};
use crate::{Action, Error, Resource, Result, Value};

/// The ids that Terraform providers give to resources that have none.
const PLACEHOLDER_IDS: [&str; 2] = ["none", "-"];

const IMPORT_ID_HINT: &str = "If an import needs more than the resource's id, give an import id";

impl Verifier<'_, '_> {
    /// An import returns the state that the create returned.
    pub(super) fn import_matches(&mut self) -> Result<Verdict> {
        let imported = match self.import_once()? {
            Ok(imported) => imported,
            Err(verdict) => return Ok(verdict),
        };
        let failure = self.describe("the import returned a different state", &imported.mismatches);
        self.note = client_only_note(&imported.client_only);
        self.import = Some(Ok(imported));
        Ok(verdict(failure))
    }

    /// The inputs that the resource was created with would change nothing in the imported one.
    pub(super) fn import_diff_is_empty(&mut self) -> Result<Verdict> {
        let is_reported_elsewhere = !self.verify.skips("import_matches");
        let imported = match self.import_once()? {
            Ok(imported) if is_reported_elsewhere && !imported.mismatches.is_empty() => {
                return Ok(not_applicable("the import returned a different state"));
            }
            Ok(imported) => imported,
            Err(Verdict::Failed(_)) if is_reported_elsewhere => return Ok(not_applicable("the import failed")),
            Err(verdict) => return Ok(verdict),
        };
        let Some(mut change) = self.planned_change(&imported.resource)? else { return Ok(Verdict::Passed) };
        if self.planned_change(self.resource())?.is_some() {
            return Ok(not_applicable("the diff is not empty even without an import"));
        }
        // A replacement is never excused. Whatever forces it, the user who imports a resource would lose it.
        if change.action != Action::Replace && !change.leaves.is_empty() {
            let is_client_only = |leaf: &Difference| imported.client_only.iter().any(|path| path.overlaps(&leaf.path));
            let (excused, left): (Vec<_>, Vec<_>) = change.leaves.into_iter().partition(is_client_only);
            change.leaves = left;
            if change.leaves.is_empty() {
                let paths: Vec<_> = excused.into_iter().map(|leaf| leaf.path).collect();
                self.note = client_only_note(&paths);
                return Ok(Verdict::Passed);
            }
        }
        Ok(Verdict::Failed(self.describe_change("after an import, the same inputs", &change)))
    }

    /// Imports the resource, unless the first check has. The inner error is the verdict if there is nothing to compare.
    fn import_once(&mut self) -> Result<Result<Imported, Verdict>> {
        if let Some(outcome) = self.import.take() {
            return Ok(outcome);
        }
        // An unmarked secret is not a leak here: from an id alone, a provider cannot know what was given as a secret.
        let earlier_leaks = self.leaks.lock().clone();
        let outcome = match self.send_import() {
            Ok(Ok(resource)) => self.compare_import(resource).map(Ok),
            Ok(Err(verdict)) => Ok(Err(verdict)),
            Err(error @ Error::Unimplemented { .. }) => Ok(Err(not_applicable(error))),
            Err(error) => Ok(Err(Verdict::Failed(error.to_string()))),
        };
        *self.leaks.lock() = earlier_leaks;
        if let Ok(Err(verdict)) = &outcome {
            self.import = Some(Err(verdict.clone()));
        }
        outcome
    }

    fn send_import(&self) -> Result<Result<Resource, Verdict>> {
        let created = self.resource();
        let is_terraform = self.provider.conventions() == Conventions::Terraform;
        // Pulumi imports by the resource's id. In Terraform, each type has its own format, which is only often the id.
        let is_guess = is_terraform && self.verify.import_id.is_none();
        if is_guess && PLACEHOLDER_IDS.contains(&created.id.as_str()) {
            return Ok(Err(not_applicable("the resource has no id. If it can be imported, give an import id")));
        }
        let mut scope = self.verify.scope.clone();
        scope.set("id", created.id_value());
        scope.set("outputs", created.outputs.clone());
        let id = scope.expand(&self.verify.import_id.as_deref().unwrap_or("${id}").into())?;
        let mut request = ImportRequest::new(&created.urn, id.expose().to_string());
        // This is no input. It is here only so that a secret id is masked.
        request.later_inputs.set("", id);
        if is_terraform {
            // A Terraform provider never sees these. They only spare the host from inferring inputs.
            request.inputs = self.inputs.clone();
        }
        Ok(match self.provider.protocol(&self.run).import(&request) {
            Ok(Some(imported)) if imported.outputs.keys().all(|key| is_private(key)) => {
                Err(not_applicable("Read returns no state for an id alone"))
            }
            Ok(Some(imported)) => Ok(imported),
            Ok(None) => Err(Verdict::Failed(format!("nothing was found\n{IMPORT_ID_HINT}"))),
            Err(error) if is_import_unsupported(&error) => Err(not_applicable("the resource cannot be imported")),
            Err(error @ Error::Failed(_)) if is_guess => {
                Err(not_applicable(format_args!("it cannot be imported by its id, so give an import id ({error})")))
            }
            Err(error) => return Err(error),
        })
    }

    /// Sorts the differences between the created resource and the imported one into faults and excuses.
    fn compare_import(&self, mut imported: Resource) -> Result<Imported> {
        let created = self.resource();
        restore_marks(&created.outputs, &mut imported.outputs);
        if imported.inputs.is_empty() {
            // As in any import, an output that has an input's name is taken as that input's real value.
            imported.inputs = created.inputs.clone();
            for (key, input) in &mut imported.inputs {
                if !imported.outputs[key].is_null() {
                    input.clone_from(&imported.outputs[key]);
                }
            }
        }
        restore_marks(&created.inputs, &mut imported.inputs);

        // Drift has its own check, so the import may agree with either the create or a read.
        let present = self.read(created).ok().flatten().unwrap_or_else(|| created.clone());
        let differs_from_create = self.state_differences(created, &imported);
        let mut differences = self.state_differences(&present, &imported);
        differences.retain(|leaf| differs_from_create.iter().any(|other| other.path.overlaps(&leaf.path)));

        let uncorrected = self.uncorrected_by_read(&present, &imported, &differences)?;
        // If the plan fails, the other check reports that.
        let planned = self.planned_change(&imported).ok().flatten();
        let is_replaced = planned.as_ref().is_some_and(|change| change.action == Action::Replace);
        let planned = planned.map(|change| change.leaves).unwrap_or_default();
        let mut result = Imported { resource: imported, mismatches: Vec::new(), client_only: Vec::new() };
        for leaf in differences {
            let is_given = leaf.path.get(&self.inputs).is_some_and(|input| !input.is_null());
            let is_planned = planned.iter().any(|change| change.path.overlaps(&leaf.path));
            // An input that the provider only spells differently is no fault, and neither is null in place of zero.
            let is_harmless = leaf.is_null_versus_zero() || (is_given && !is_planned);
            // The other check never excuses a replacement, and says better what is wrong.
            let may_be_excused = may_live_in_client(&leaf, is_given) || (is_replaced && is_planned);
            if uncorrected.contains(&leaf.path) && may_be_excused && (is_planned || !is_harmless) {
                result.client_only.push(leaf.path);
            } else if !is_harmless {
                result.mismatches.push(leaf);
            }
        }
        Ok(result)
    }

    /// Returns the paths of those differences that Read leaves in place, when it gets the true state with only one
    /// property as the import returned it.
    fn uncorrected_by_read(
        &self,
        present: &Resource,
        imported: &Resource,
        differences: &[Difference],
    ) -> Result<BTreeSet<PropertyPath>> {
        let properties: BTreeSet<PropertyPath> = differences.iter().map(|leaf| leaf.path.prefix(1)).collect();
        let mut uncorrected = BTreeSet::new();
        for property in properties {
            let [PathStep::Key(key)] = property.steps() else { continue };
            let mut altered = present.clone();
            altered.outputs.set(key, imported.outputs[key].clone());
            let found = match self.read(&altered) {
                Ok(Some(found)) => found,
                // The provider looks the resource up by this property.
                Ok(None) => continue,
                // Either way, nothing says that the service has the value.
                Err(Error::Failed(_) | Error::Invalid(_) | Error::Unimplemented { .. }) => altered,
                Err(error) => return Err(error),
            };
            let paths = self.differences(&present.outputs, &found.outputs).into_iter().map(|leaf| leaf.path);
            uncorrected.extend(paths.filter(|path| path.starts_with(&property)));
        }
        Ok(uncorrected)
    }
}

/// Returns whether a value that Read does not correct may be one that the service never had, or never gives back.
///
/// The alternative is that Read forgets it. That is by far the likelier reason for a plain string or number that was
/// given and is missing, and for an output that is wrong rather than missing.
fn may_live_in_client(leaf: &Difference, is_given: bool) -> bool {
    if leaf.old.is_secret() || leaf.new.is_secret() {
        return true;
    }
    let is_missing = leaf.new.is_null() || leaf.new.is_zero();
    if !is_given {
        return is_missing || leaf.old.is_null();
    }
    let is_plain_property = leaf.path.steps().len() == 1 && matches!(leaf.old, Value::String(_) | Value::Number(_));
    !(is_plain_property && is_missing)
}

/// Returns the note for a check that has excused these paths. It names only their top-level properties.
fn client_only_note(paths: &[PropertyPath]) -> Option<String> {
    let properties: BTreeSet<String> = paths.iter().map(|path| path.prefix(1).to_string()).collect();
    if properties.is_empty() {
        return None;
    }
    Some(format!("only the client has {}", Vec::from_iter(properties).join(", ")))
}

/// Returns whether an error says that a resource type cannot be imported.
///
/// Terraform's protocol has no error code for this, so it goes by the messages of Terraform's two SDKs.
fn is_import_unsupported(error: &Error) -> bool {
    let message = error.to_string();
    message.contains("does not support import") || message.contains("doesn't support import")
}
