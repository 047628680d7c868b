//! The checks of a verification, apart from those of an import. Each method is named after its case in the report.

use super::ProviderUse;
use super::preview::{is_private, normalize, preview_pattern};
use super::verifier::{Verifier, not_applicable, verdict};
use crate::provider::{Changes, CheckRequest};
use crate::record::{Refresh, Replace};
use crate::testing::report::Verdict;
use crate::value::Difference;
use crate::{Action, Error, Kind, Map, Outcome, Resource, Result, Value, Via};

impl Verifier<'_, '_> {
    /// The provider's Check gives the same answer to the same request. It also keeps that answer, even with another
    /// random seed, when the answer is passed back as the old inputs.
    pub(super) fn check_is_repeatable(&self) -> Result<Verdict> {
        let check = |olds: &Map, seed: u8| {
            let protocol = self.provider.protocol(&self.run);
            let urn = protocol.resolve_type(&self.verify.target.urn)?;
            let mut request = CheckRequest::new(urn, self.inputs.clone());
            request.olds = olds.clone();
            request.seed = vec![seed; 32];
            protocol.check(&request)
        };
        let first = check(&Map::new(), 1)?;
        let repeated = check(&Map::new(), 1)?;
        let with_olds = check(&first, 2)?;
        let compare = |heading, answer| self.describe(heading, &significant(self.differences(&first, answer)));
        let mut failures = Vec::new();
        failures.extend(compare("the same request got another answer", &repeated));
        failures.extend(compare("Check changed its own answer when given it as the old inputs", &with_olds));
        Ok(Verdict::from_failures(failures))
    }

    /// Creates the resource, after a preview if the provider supports previews.
    pub(super) fn create_succeeds(&mut self) -> Result<Verdict> {
        let mut record = self.fixture.new_record(self.index)?;
        // The preview and the create share one plan, so that they have the same generated names.
        let mut plan = record.plan(&self.run, self.inputs.clone())?;
        let supports_preview = self.provider.capabilities().is_some_and(|capabilities| capabilities.preview);
        if supports_preview && !self.verify.skips("preview_agrees") {
            self.preview = Some(record.preview(&self.run, &mut plan));
        }
        record.apply_now(&self.run, plan)?;
        self.resource = record.resource().cloned();
        Ok(Verdict::Passed)
    }

    /// Every value that the preview knew is the same after the create.
    pub(super) fn preview_agrees(&mut self) -> Result<Verdict> {
        let Some(Resource { outputs: mut predicted, .. }) = self.preview.take().transpose()? else {
            return Ok(not_applicable("the provider has no previews"));
        };
        for ignored in &self.verify.ignored {
            for path in ignored.expand_wildcards(&predicted) {
                if path.get(&predicted).is_some() {
                    path.set(&mut predicted, Value::Unknown)?;
                }
            }
        }
        let created = normalize(&self.resource().outputs);
        let mismatches = preview_pattern(&normalize(&predicted)).mismatches(&created, &|text| self.host.mask(text));
        if mismatches.is_empty() {
            return Ok(Verdict::Passed);
        }
        // The host holds a Terraform plugin to its plan as Terraform does, so this create has been excused.
        let info = self.provider.info();
        if info.kind.is_terraform() && info.via != Via::Registered {
            self.note = Some(format!("Terraform lets SDKv2 depart from its plan: {}", mismatches.join("; ")));
            return Ok(Verdict::Passed);
        }
        let heading = "the create returned other outputs than the preview predicted";
        Ok(Verdict::Failed(format!("{heading}:\n  {}", mismatches.join("\n  "))))
    }

    /// Diff sees no change in the inputs that the resource was just created with.
    pub(super) fn unchanged_diff_is_empty(&self) -> Result<Verdict> {
        Ok(verdict(self.find_repeated_change()?))
    }

    /// Read returns the state that the create returned.
    pub(super) fn read_shows_no_drift(&self) -> Result<Verdict> {
        Ok(verdict(self.find_drift()?))
    }

    /// Diff sees the changed inputs. After the update or replacement, the diff is empty and there is no drift.
    pub(super) fn update_converges(&mut self) -> Result<Verdict> {
        if self.verify.update.is_empty() {
            return Ok(not_applicable("no change was given; name one with --update"));
        }
        let inputs = self.verify.updated_inputs();
        let mut record = self.fixture.open_record(self.index)?;
        // Read has its own check, and a defect in Read should fail only that one.
        record.set_refresh(Refresh::WhenInDoubt);
        if record.diff(&self.run, inputs.clone())?.changes == Changes::None {
            return Ok(Verdict::Failed("Diff sees no change in the new inputs".into()));
        }
        let updated = record.update(&self.run, inputs.clone(), Replace::Allow);
        self.resource = record.resource().cloned();
        if let Err(error) = updated {
            return Ok(Verdict::Failed(error.to_string()));
        }
        self.inputs = inputs;

        let repeated_change = self.find_repeated_change()?;
        let drift = match self.find_drift() {
            Err(Error::Unimplemented { .. }) => None,
            drift => drift?,
        };
        Ok(Verdict::from_failures([repeated_change, drift].into_iter().flatten().collect()))
    }

    /// No secret input has come back unmarked, or as part of the id.
    pub(super) fn secrets_stay_secret(&self) -> Result<Verdict> {
        if self.secrets.is_empty() {
            return Ok(not_applicable("no input is secret; give one with --secret"));
        }
        let supports_secrets = self.provider.info().kind == Kind::Provider
            && self.provider.capabilities().is_some_and(|capabilities| capabilities.secrets);
        let mut failures = Vec::new();
        if supports_secrets {
            failures.extend(self.leaks.lock().iter().cloned());
        }
        if self.secrets.is_in(&self.resource().id) {
            failures.push("id: it holds a secret, and Pulumi and Terraform show ids in the plain".into());
        }
        if failures.is_empty() && !supports_secrets {
            return Ok(not_applicable("the provider does not handle secrets, so the host marks them itself"));
        }
        Ok(Verdict::from_failures(failures))
    }

    pub(super) fn delete_succeeds(&mut self) -> Result<Verdict> {
        self.fixture.open_record(self.index)?.delete(&self.run)?;
        Ok(Verdict::Passed)
    }

    /// Read no longer finds the resource.
    pub(super) fn gone_after_delete(&self) -> Result<Verdict> {
        if self.fixture.has_record(self.index) {
            return Ok(not_applicable("it was not deleted"));
        }
        let deleted = self.resource();
        let Some(found) = self.read(deleted)? else { return Ok(Verdict::Passed) };
        if significant(self.state_differences(deleted, &found)).is_empty() && self.read_finds_made_up_resources() {
            return Ok(not_applicable("Read only repeats the state that it is given"));
        }
        Ok(Verdict::Failed(format!("Read still finds it, with the id {}", found.id_value())))
    }

    /// With the state of a resource that was deleted behind its back, the provider creates it again. The new resource is
    /// then deleted too.
    pub(super) fn recreated_when_gone(&mut self) -> Result<Verdict> {
        // Why Read does not find it gone is for another check to say.
        if self.fixture.has_record(self.index) || !matches!(self.read(self.resource()), Ok(None)) {
            return Ok(not_applicable("Read does not find it gone"));
        }
        let stale = self.resource();
        let action = self.provider.plan(&self.run, &stale.urn, Some(stale), self.inputs.clone())?.action();
        if action != Action::Create {
            return Ok(Verdict::Failed(format!("the action of its plan is {action}, and not create")));
        }
        // That plan is not applied, since only a record keeps the new resource from being lost.
        let mut record = self.fixture.new_record(self.index)?;
        if let Err(error) = record.update(&self.run, self.inputs.clone(), Replace::Refuse) {
            return Ok(Verdict::Failed(format!("it could not be created again: {error}")));
        }
        let is_found = match record.resource() {
            Some(recreated) => self.read(recreated)?.is_some(),
            None => false,
        };
        record.delete(&self.run)?;
        Ok(if is_found { Verdict::Passed } else { Verdict::Failed("Read does not find the new resource".into()) })
    }

    /// The provider answers Cancel (Pulumi) or Stop (Terraform). This may end the run, so it has to be the last check.
    pub(super) fn cancel_is_answered(&mut self) -> Result<Verdict> {
        if !self.provider.is_open() {
            return Ok(Verdict::Failed("the provider is no longer running".into()));
        }
        let unanswered = match self.provider_use {
            ProviderUse::Exclusive => {
                self.run.stopper().stop();
                self.fixture.finish_run()
            }
            ProviderUse::Shared if self.provider.info().via.is_attached() => {
                return Ok(not_applicable("later steps may need the attached provider"));
            }
            ProviderUse::Shared => {
                let run = self.run.child()?;
                let target = &self.verify.target;
                let _second_process = self.host.provider(&run, &target.provider, target.config.clone())?;
                run.stopper().stop();
                if let Outcome::Stopped { unanswered } = run.finish() { unanswered } else { Vec::new() }
            }
        };
        Ok(Verdict::from_failures(unanswered.iter().map(Error::to_string).collect()))
    }

    /// Returns a failure if the inputs that were just applied would change the resource again.
    fn find_repeated_change(&self) -> Result<Option<String>> {
        let change = self.planned_change(self.resource())?;
        Ok(change.map(|change| self.describe_change("the same inputs again", &change)))
    }

    /// Returns a failure if Read returns another state than the create or update did.
    fn find_drift(&self) -> Result<Option<String>> {
        let Some(found) = self.read(self.resource())? else {
            return Ok(Some("Read says that the resource is gone".into()));
        };
        let drift = significant(self.state_differences(self.resource(), &found));
        if let Some(failure) = self.describe("Read returned a different state", &drift) {
            return Ok(Some(failure));
        }
        let Some(change) = self.planned_change(&found)? else { return Ok(None) };
        // If Diff reports a change even without a Read, that is another check's failure.
        if self.find_repeated_change()?.is_some() {
            return Ok(None);
        }
        Ok(Some(self.describe_change("after a read, the same inputs", &change)))
    }

    /// Returns whether Read "finds" a resource that never existed, which shows that it looks nothing up.
    ///
    /// A provider may look a resource up by its id or by its outputs, so first the id is altered, and then those too.
    fn read_finds_made_up_resources(&self) -> bool {
        let mut made_up = self.resource().clone();
        made_up.id.push('0');
        if !matches!(self.read(&made_up), Ok(Some(_))) {
            return false;
        }
        for (key, value) in made_up.outputs.iter_mut() {
            if !is_private(key) {
                alter_string(value);
            }
        }
        !matches!(self.read(&made_up), Ok(None))
    }
}

/// Leaves out the differences between null and a zero value, such as `false` or `""`. SDKv2 cannot tell those apart, and
/// where the difference matters, a plan shows it.
fn significant(mut differences: Vec<Difference>) -> Vec<Difference> {
    differences.retain(|difference| !difference.is_null_versus_zero());
    differences
}

/// Appends a char to a value if it is a string, secret or not.
fn alter_string(value: &mut Value) {
    match value {
        Value::String(text) => text.push('0'),
        Value::Secret(inner) => alter_string(inner),
        _ => {}
    }
}
