//! The checks of a verification. Each method is named after its case in the report.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;

use super::comparison::{comparable_state, exact_pattern, is_private, normalize, preview_pattern};
use super::{ProviderUse, Verify};
use crate::provider::{Changes, CheckRequest, ImportRequest, restore_marks};
use crate::record::{Refresh, Replace};
use crate::secrets::Secrets;
use crate::testing::fixture::{Fixture, ResourceIndex};
use crate::testing::pattern::Pattern;
use crate::testing::report::Verdict;
use crate::{Error, Host, Kind, Map, Outcome, ProviderHandle, Resource, Result, Run, Value};

/// A verification in progress.
pub(super) struct Verifier<'a, 'f> {
    host: &'a Host,
    fixture: &'f mut Fixture<'a>,
    verify: &'f Verify,
    index: ResourceIndex,
    run: Run,
    provider: ProviderHandle,
    provider_use: ProviderUse,
    /// The resource's current inputs.
    inputs: Map,
    /// The preview that came before the create, if there was one.
    preview: Option<Result<Resource>>,
    /// The resource as its create or its update returned it.
    resource: Option<Resource>,
    /// The secrets in the inputs.
    secrets: Arc<Secrets>,
    /// A message for each answer in which the provider returned one of the `secrets` without marking it.
    leaks: Arc<Mutex<BTreeSet<String>>>,
}

/// Returns the verdict for a check that is skipped because it does not apply.
pub(super) fn not_applicable(reason: impl Display) -> Verdict {
    Verdict::Skipped(format!("not applicable: {reason}"))
}

/// Returns the inputs with the update laid over them. An input that was secret stays so.
fn updated_inputs(verify: &Verify) -> Map {
    let mut inputs = verify.inputs.clone();
    inputs.extend(verify.update.clone());
    restore_marks(&verify.inputs, &mut inputs);
    inputs
}

impl<'a, 'f> Verifier<'a, 'f> {
    /// Starts and configures the provider.
    pub(super) fn new(
        fixture: &'f mut Fixture<'a>,
        verify: &'f Verify,
        provider_use: ProviderUse,
    ) -> Result<Verifier<'a, 'f>> {
        let index = fixture.add_resource(verify.target.clone());
        let provider = fixture.provider_of(index)?;
        let run = fixture.run()?;
        let verifier = Verifier {
            host: fixture.driver.host,
            provider_use,
            fixture,
            verify,
            index,
            run,
            provider,
            inputs: verify.inputs.clone(),
            preview: None,
            resource: None,
            secrets: Arc::new(Secrets::of([&verify.inputs, &updated_inputs(verify)])),
            leaks: Arc::default(),
        };
        verifier.watch_for_leaks();
        Ok(verifier)
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.run.is_stopped()
    }

    pub(super) fn has_resource(&self) -> bool {
        self.resource.is_some()
    }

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
        let expected = exact_pattern(&normalize(&first));
        let mut failures = Vec::new();
        failures.extend(self.compare("the same request got another answer", &expected, &normalize(&repeated)));
        let heading = "Check changed its own answer when given it as the old inputs";
        failures.extend(self.compare(heading, &expected, &normalize(&with_olds)));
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
        let Some(preview) = self.preview.take().transpose()? else {
            return Ok(not_applicable("the provider has no previews"));
        };
        let predicted = preview_pattern(&normalize(&preview.outputs));
        let created = normalize(&self.resource().outputs);
        Ok(verdict(self.compare("the create returned other outputs than the preview predicted", &predicted, &created)))
    }

    /// Diff sees no change in the inputs that the resource was just created with.
    pub(super) fn unchanged_diff_is_empty(&self) -> Result<Verdict> {
        Ok(verdict(self.find_repeated_change()?))
    }

    /// Read returns the state that the create returned.
    pub(super) fn read_shows_no_drift(&self) -> Result<Verdict> {
        Ok(verdict(self.find_drift()?))
    }

    /// An import returns the state that the create returned.
    pub(super) fn import_matches(&self) -> Result<Verdict> {
        let mut created = self.resource().clone();
        let mut scope = self.verify.scope.clone();
        scope.set("id", created.id_value());
        scope.set("outputs", created.outputs.clone());
        let id = scope.expand(&self.verify.import_id)?.expose().to_string();
        // An unmarked secret is not a leak here: from an id alone, a provider cannot know what was given as a secret.
        let earlier_leaks = self.leaks.lock().clone();
        let imported = self.provider.protocol(&self.run).import(&ImportRequest::new(&created.urn, id));
        *self.leaks.lock() = earlier_leaks;

        let mut imported = match imported {
            Ok(Some(imported)) => imported,
            Ok(None) => return Ok(import_failed("nothing was found")),
            Err(error) if is_import_unsupported(&error) => {
                return Ok(not_applicable("the resource cannot be imported"));
            }
            Err(error @ Error::Failed(_)) => return Ok(import_failed(error)),
            Err(error) => return Err(error),
        };
        if imported.outputs.keys().all(|key| is_private(key)) {
            return Ok(not_applicable("Read returns no state for an id alone"));
        }
        // Many services never return a secret, so one that the import lacks is not compared.
        let returned = normalize(&imported.outputs);
        created.outputs.retain(|key, value| !value.is_secret() || !returned[key.as_str()].is_null());
        restore_marks(&created.outputs, &mut imported.outputs);
        // If Diff sees no change, then the provider only spells the inputs differently, so they are not compared.
        if matches!(self.changed_keys(&imported), Ok(None)) {
            created.outputs.retain(|key, _| !self.inputs.contains_key(key));
            imported.outputs.retain(|key, _| !self.inputs.contains_key(key));
        }
        Ok(match self.compare_states("the import returned a different state", &created, &imported) {
            Some(failure) => import_failed(failure),
            None => Verdict::Passed,
        })
    }

    /// Diff sees the changed inputs. After the update or replacement, the diff is empty and there is no drift.
    pub(super) fn update_converges(&mut self) -> Result<Verdict> {
        if self.verify.update.is_empty() {
            return Ok(not_applicable("no change was given; name one with --update"));
        }
        let inputs = updated_inputs(self.verify);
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
        if self.read_finds_made_up_resources() && comparable_state(&found) == comparable_state(deleted) {
            return Ok(not_applicable("Read only repeats the state that it is given"));
        }
        Ok(Verdict::Failed(format!("Read still finds it, with the id {}", found.id_value())))
    }

    /// The provider answers Cancel (Pulumi) or Stop (Terraform). This ends the run, so it has to be the last check.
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

    /// Starts to collect `leaks`. It observes the answers in the adapter, before the host marks every copy of a secret.
    fn watch_for_leaks(&self) {
        let secrets = self.secrets.clone();
        let leaks = self.leaks.clone();
        let observer = move |operation, answer: &Map| {
            let mut marked = answer.clone();
            secrets.mark_copies(&mut marked);
            for (key, value) in answer.iter() {
                let had_unmarked_secret = marked[key] != *value;
                if had_unmarked_secret && !is_private(key) {
                    leaks.lock().insert(format!("{key}: {operation} answered with the secret unmarked"));
                }
            }
        };
        self.provider.observe_answers(observer);
    }

    fn resource(&self) -> &Resource {
        self.resource.as_ref().expect("a check that needs the resource is skipped without it")
    }

    fn read(&self, resource: &Resource) -> Result<Option<Resource>> {
        self.provider.protocol(&self.run).read(resource)
    }

    /// Returns the keys that Diff says the current inputs would change, or `None` if it reports no change.
    fn changed_keys(&self, resource: &Resource) -> Result<Option<String>> {
        let diff = self.provider.without_refresh().diff(&self.run, resource, self.inputs.clone())?;
        Ok(if diff.changes == Changes::Some { Some(diff.changed.join(", ")) } else { None })
    }

    /// Returns a failure if the inputs that were just applied would change the resource again.
    fn find_repeated_change(&self) -> Result<Option<String>> {
        let changed_keys = self.changed_keys(self.resource())?;
        Ok(changed_keys.map(|keys| format!("the same inputs again would change [{keys}]")))
    }

    /// Returns a failure if Read returns another state than the create or update did.
    fn find_drift(&self) -> Result<Option<String>> {
        let Some(found) = self.read(self.resource())? else {
            return Ok(Some("Read says that the resource is gone".into()));
        };
        if let Some(failure) = self.compare_states("Read returned a different state", self.resource(), &found) {
            return Ok(Some(failure));
        }
        // If Diff reports a change even without a Read, that is another check's failure.
        if self.find_repeated_change()?.is_some() {
            return Ok(None);
        }
        Ok(self.changed_keys(&found)?.map(|keys| format!("after a read, the same inputs would change [{keys}]")))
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

    fn compare_states(&self, heading: &str, expected: &Resource, actual: &Resource) -> Option<String> {
        let comparable = |resource: &Resource| {
            let mut resource = resource.clone();
            for ignored in &self.verify.ignored {
                for path in ignored.expand_wildcards(&resource.outputs).iter().rev() {
                    path.remove(&mut resource.outputs);
                }
            }
            comparable_state(&resource)
        };
        self.compare(heading, &exact_pattern(&comparable(expected)), &comparable(actual))
    }

    /// Returns a failure that lists the mismatches under a heading, if there are any.
    fn compare(&self, heading: &str, expected: &Pattern, actual: &Value) -> Option<String> {
        let mismatches = expected.mismatches(actual, &|text| self.host.mask(text));
        if mismatches.is_empty() { None } else { Some(format!("{heading}:\n  {}", mismatches.join("\n  "))) }
    }
}

fn verdict(failure: Option<String>) -> Verdict {
    failure.map_or(Verdict::Passed, Verdict::Failed)
}

fn import_failed(reason: impl Display) -> Verdict {
    Verdict::Failed(format!("{reason}\nIf an import needs more than the resource's id, give --import-id"))
}

/// Returns whether an error says that a resource type cannot be imported.
///
/// Terraform's protocol has no error code for this, so it goes by the messages of Terraform's two SDKs.
fn is_import_unsupported(error: &Error) -> bool {
    let message = error.to_string();
    message.contains("does not support import") || message.contains("doesn't support import")
}

/// Appends a char to a value if it is a string, secret or not.
fn alter_string(value: &mut Value) {
    match value {
        Value::String(text) => text.push('0'),
        Value::Secret(inner) => alter_string(inner),
        _ => {}
    }
}
