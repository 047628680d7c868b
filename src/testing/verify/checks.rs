//! The checks, in the order that they run.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Verify;
use super::likeness::{essence, promised_by, same_as};
use crate::discovery::Kind;
use crate::error::{Error, Result};
use crate::host::{Host, ProviderHandle};
use crate::props;
use crate::provider::{Adapter, Changes, CheckRequest, ImportRequest, or_else, restore_marks};
use crate::resource::Resource;
use crate::run::Run;
use crate::secrets::Secrets;
use crate::state::record::{Refresh, Replace};
use crate::testing::pattern::Pattern;
use crate::testing::references::Scope;
use crate::testing::rig::Rig;
use crate::testing::{Driver, Verdict};
use crate::value::{Map, Value};

/// The rig has one resource.
const ONLY: usize = 0;

pub(super) struct Trial<'a, 'r> {
    host: &'a Host,
    rig: &'r mut Rig<'a>,
    verify: &'r Verify,
    run: Run,
    provider: ProviderHandle,
    /// As they are now.
    inputs: Map,
    preview: Option<Result<Resource>>,
    /// As its create or update gave it.
    pub(super) made: Option<Resource>,
    secrets: Arc<Secrets>,
    leaks: Arc<Mutex<BTreeSet<String>>>,
}

pub(super) fn not_applicable(why: impl std::fmt::Display) -> Verdict {
    Verdict::Skipped(format!("not applicable: {why}"))
}

impl<'a, 'r> Trial<'a, 'r> {
    pub(super) fn new(driver: &Driver<'a>, rig: &'r mut Rig<'a>, verify: &'r Verify) -> Result<Trial<'a, 'r>> {
        rig.enlist(verify.target.clone());
        let (provider, run, inputs) = (rig.provider_of(ONLY)?, rig.run()?, verify.inputs.clone());
        let (secrets, leaks) = Default::default();
        let trial =
            Trial { host: driver.host, rig, verify, run, provider, inputs, preview: None, made: None, secrets, leaks };
        trial.watch_for_leaks();
        Ok(trial)
    }

    /// The host marks every copy of a secret, so this looks at answers before it has.
    fn watch_for_leaks(&self) {
        let (secrets, leaks) = (self.secrets.clone(), self.leaks.clone());
        for given in [&self.verify.inputs, &self.verify.update] {
            secrets.learn(given);
        }
        let witness = move |operation, answer: &Map| {
            let mut marked = answer.clone();
            secrets.mark_copies(&mut marked);
            let bare = answer.iter().filter(|(key, value)| marked[*key] != **value && !key.starts_with("__"));
            leaks.lock().extend(bare.map(|(key, _)| format!("{key}: {operation} answered with the secret unmarked")));
        };
        self.provider.plugin().service::<Adapter>().inspect(|adapter| drop(adapter.witness.set(Box::new(witness))));
    }

    fn differences(&self, heading: &str, expected: &Pattern, actual: &Value) -> Vec<String> {
        let lines = expected.mismatches(actual, &|text| self.host.mask(text));
        (!lines.is_empty()).then(|| format!("{heading}:\n  {}", lines.join("\n  "))).into_iter().collect()
    }

    fn made(&self) -> &Resource {
        self.made.as_ref().expect("a check that needs the resource is skipped without it")
    }

    pub(super) fn check_is_repeatable(&mut self) -> Result<Verdict> {
        let check = |olds: &Map, seed: u8| {
            let urn = self.provider.protocol(&self.run).resolve_type(&self.verify.target.urn)?;
            let news = self.inputs.clone();
            let request = CheckRequest { olds: olds.clone(), seed: vec![seed; 32], ..CheckRequest::new(urn, news) };
            self.provider.protocol(&self.run).check(&request)
        };
        let first = check(&Map::new(), 1)?;
        let (expected, again, later) = (same_as(&essence(&first)), check(&Map::new(), 1)?, check(&first, 2)?);
        let mut faults = self.differences("the same request got another answer", &expected, &essence(&again));
        faults.extend(self.differences(
            "given its answer as the old inputs, it changed that",
            &expected,
            &essence(&later),
        ));
        Ok(Verdict::of(faults))
    }

    pub(super) fn create(&mut self) -> Result<Verdict> {
        let mut record = self.rig.blank(ONLY)?;
        // One plan serves both, so that the preview and the create have the same generated names.
        let mut plan = record.plan(&self.run, self.inputs.clone())?;
        let wanted = !self.verify.skipped.iter().any(|name| name == "preview_agrees");
        if wanted && self.provider.capabilities().is_some_and(|can| can.preview) {
            self.preview = Some(record.preview(&self.run, &mut plan));
        }
        record.apply_now(&self.run, plan)?;
        self.made = record.resource().cloned();
        Ok(Verdict::Passed)
    }

    pub(super) fn preview_agrees(&mut self) -> Result<Verdict> {
        let Some(preview) = self.preview.take().transpose()? else {
            return Ok(not_applicable("the provider has no previews"));
        };
        let (promised, made) = (promised_by(&essence(&preview.outputs)), essence(&self.made().outputs));
        Ok(Verdict::of(self.differences("the create did not give what the preview said", &promised, &made)))
    }

    pub(super) fn diff_is_empty(&self) -> Result<Vec<String>> {
        self.changes_from(self.made(), "the same inputs again")
    }

    fn changes_from(&self, resource: &Resource, what: &str) -> Result<Vec<String>> {
        let diff = self.provider.without_refresh().diff(&self.run, resource, self.inputs.clone())?;
        let fault = || format!("{what} would change [{}]", diff.changed.join(", "));
        Ok((diff.changes == Changes::Some).then(fault).into_iter().collect())
    }

    pub(super) fn drift(&self) -> Result<Vec<String>> {
        let Some(found) = self.provider.protocol(&self.run).read(self.made())? else {
            return Ok(vec!["Read says that the resource is gone".into()]);
        };
        let mut faults = self.differences("Read gave another state", &same_as(&state(self.made())), &state(&found));
        if faults.is_empty() && self.diff_is_empty()?.is_empty() {
            faults = self.changes_from(&found, "after a read, the same inputs")?;
        }
        Ok(faults)
    }

    pub(super) fn import_matches(&mut self) -> Result<Verdict> {
        let mut made = self.made().clone();
        let id =
            Scope(props! { "id": made.id_value(), "outputs": made.outputs.clone() }).fill(&self.verify.import_id)?;
        // From an id alone, a provider cannot know what was given as a secret.
        let leaks = self.leaks.lock().clone();
        let found = self.provider.protocol(&self.run).import(&ImportRequest::new(&made.urn, id.expose().to_string()));
        *self.leaks.lock() = leaks;
        let failed = |why: &dyn std::fmt::Display| {
            Verdict::Failed(format!("{why}\nIf it is imported by more than its id, give --import-id"))
        };
        let mut found = match found {
            Ok(Some(found)) => found,
            Ok(None) => return Ok(failed(&"nothing was found")),
            Err(error) if says_no_import(&error) => return Ok(not_applicable("the resource cannot be imported")),
            Err(error @ Error::Failed(_)) => return Ok(failed(&error)),
            Err(error) => return Err(error),
        };
        if found.outputs.keys().all(|key| key.starts_with("__")) {
            return Ok(not_applicable("Read gives no state for an id alone"));
        }
        // Many services never give a secret back.
        let readable = essence(&found.outputs);
        made.outputs.retain(|key, value| !value.is_secret() || readable[key.as_str()] != Value::Null);
        restore_marks(&made.outputs, &mut found.outputs);
        if self.changes_from(&found, "").is_ok_and(|changes| changes.is_empty()) {
            // Its provider takes these inputs, even if it spells them otherwise.
            [&mut made, &mut found]
                .into_iter()
                .for_each(|each| each.outputs.retain(|key, _| !self.inputs.contains_key(key)));
        }
        let faults = self.differences("the import gave another state", &same_as(&state(&made)), &state(&found));
        Ok(faults.first().map_or(Verdict::Passed, |why| failed(why)))
    }

    pub(super) fn update_converges(&mut self) -> Result<Verdict> {
        if self.verify.update.is_empty() {
            return Ok(not_applicable("no change was given; name one with --update"));
        }
        let mut inputs = self.inputs.clone();
        inputs.extend(self.verify.update.clone());
        restore_marks(&self.inputs, &mut inputs);
        self.secrets.learn(&inputs);
        let mut record = self.rig.open(ONLY)?;
        // Read has a check of its own, and a fault in it should fail only that one.
        record.set_refresh(Refresh::WhenInDoubt);
        if record.diff(&self.run, inputs.clone())?.changes == Changes::None {
            return Ok(Verdict::Failed("Diff sees no change in the new inputs".into()));
        }
        let updated = record.update(&self.run, inputs.clone(), Replace::Allow);
        self.made = record.resource().cloned();
        if let Err(error) = updated {
            return Ok(Verdict::Failed(error.to_string()));
        }
        self.inputs = inputs;
        let mut faults = self.diff_is_empty()?;
        faults.extend(or_else(self.drift(), Vec::new)?);
        Ok(Verdict::of(faults))
    }

    pub(super) fn secrets_stay_secret(&mut self) -> Result<Verdict> {
        if self.secrets.is_empty() {
            return Ok(not_applicable("no input is secret; give one with --secret"));
        }
        let in_id = self
            .secrets
            .is_in(&self.made().id)
            .then(|| "id: it holds a secret, and ids are stored in the plain".into());
        let marks =
            self.provider.info().kind == Kind::Provider && self.provider.capabilities().is_some_and(|can| can.secrets);
        Ok(match in_id {
            None if !marks => not_applicable("the provider is sent no marks, so the host keeps them"),
            in_id => Verdict::of(self.leaks.lock().iter().filter(|_| marks).cloned().chain(in_id).collect()),
        })
    }

    pub(super) fn delete(&mut self) -> Result<Verdict> {
        self.rig.open(ONLY)?.delete(&self.run).map(|()| Verdict::Passed)
    }

    pub(super) fn is_gone(&mut self) -> Result<Verdict> {
        if self.rig.exists(ONLY) {
            return Ok(not_applicable("it was not deleted"));
        }
        let (made, read) = (self.made(), |resource: &Resource| self.provider.protocol(&self.run).read(resource));
        let Some(found) = read(made)? else { return Ok(Verdict::Passed) };
        // A Read that looks at anything, be it by id or by state, does not find what never existed.
        let mut other = Resource { id: format!("{}0", made.id), ..made.clone() };
        let by_id = !matches!(read(&other), Ok(Some(_)));
        other.outputs.iter_mut().filter(|(key, _)| !key.starts_with("__")).for_each(|(_, value)| disguise(value));
        if !by_id && !matches!(read(&other), Ok(None)) && state(&found) == state(made) {
            return Ok(not_applicable("Read only repeats the state that it is given"));
        }
        Ok(Verdict::Failed(format!("Read still finds it, with the id {}", found.id_value())))
    }

    pub(super) fn cancel(&mut self) -> Result<Verdict> {
        if !self.provider.is_open() {
            return Ok(Verdict::Failed("the provider is no longer running".into()));
        }
        self.run.stopper().stop();
        Ok(Verdict::of(self.rig.finish_run().iter().map(Error::to_string).collect()))
    }
}

fn state(resource: &Resource) -> Value {
    props! { "id": resource.id_value(), "outputs": essence(&resource.outputs) }.into()
}

fn disguise(value: &mut Value) {
    match value {
        Value::String(text) => text.push('0'),
        Value::Secret(inner) => disguise(inner),
        _ => {}
    }
}

/// Terraform's protocol has no way to say so but in words. These are its two SDKs'.
fn says_no_import(error: &Error) -> bool {
    ["does not support import", "doesn't support import"].iter().any(|words| error.to_string().contains(words))
}
