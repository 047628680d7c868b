//! A verification in progress, and the comparisons that its checks share.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;

use super::preview::is_private;
use super::{ProviderUse, Verify};
use crate::secrets::Secrets;
use crate::testing::comparison::{describe, differences};
use crate::testing::fixture::{Fixture, ResourceIndex};
use crate::testing::report::Verdict;
use crate::value::{Difference, PathStep, PropertyPath};
use crate::{Action, Host, Map, PathChange, ProviderHandle, Resource, Result, Run, Value};

pub(super) struct Verifier<'a, 'f> {
    pub(super) host: &'a Host,
    pub(super) fixture: &'f mut Fixture<'a>,
    pub(super) verify: &'f Verify,
    pub(super) index: ResourceIndex,
    pub(super) run: Run,
    pub(super) provider: ProviderHandle,
    pub(super) provider_use: ProviderUse,
    /// The resource's current inputs.
    pub(super) inputs: Map,
    /// The preview that came before the create, if there was one.
    pub(super) preview: Option<Result<Resource>>,
    /// The resource as its create or its update returned it.
    pub(super) resource: Option<Resource>,
    /// The import that both of its checks look at, once the first has made it.
    pub(super) import: Option<Result<Imported, Verdict>>,
    /// The secrets in the inputs.
    pub(super) secrets: Arc<Secrets>,
    /// A message for each answer in which the provider returned one of the `secrets` without marking it.
    pub(super) leaks: Arc<Mutex<BTreeSet<String>>>,
    /// What the check that is running has excused, for its case in the report.
    pub(super) note: Option<String>,
}

/// An imported resource, and how it differs from the one that was created.
pub(super) struct Imported {
    pub(super) resource: Resource,
    /// The differences that are the import's fault.
    pub(super) mismatches: Vec<Difference>,
    /// The paths of the values that live only in the client, and that no import could therefore know.
    pub(super) client_only: Vec<PropertyPath>,
}

/// What a plan would change, apart from the ignored paths.
pub(super) struct PlannedChange {
    pub(super) action: Action,
    /// For a replacement, these are only the leaves that force it. A provider need not name any.
    pub(super) leaves: Vec<Difference>,
}

/// Returns the verdict for a check that is skipped because it does not apply.
pub(super) fn not_applicable(reason: impl Display) -> Verdict {
    Verdict::Skipped(format!("not applicable: {reason}"))
}

pub(super) fn verdict(failure: Option<String>) -> Verdict {
    failure.map_or(Verdict::Passed, Verdict::Failed)
}

impl<'a, 'f> Verifier<'a, 'f> {
    /// Starts and configures the provider.
    pub(super) fn new(
        fixture: &'f mut Fixture<'a>,
        verify: &'f Verify,
        provider_use: ProviderUse,
    ) -> Result<Verifier<'a, 'f>> {
        let index = fixture.add_resource(verify.target.clone());
        let verifier = Verifier {
            host: fixture.driver.host,
            provider: fixture.provider_of(index)?,
            run: fixture.run()?,
            fixture,
            verify,
            index,
            provider_use,
            inputs: verify.inputs.clone(),
            preview: None,
            resource: None,
            import: None,
            secrets: Arc::new(Secrets::of([&verify.inputs, &verify.updated_inputs()])),
            leaks: Arc::default(),
            note: None,
        };
        verifier.watch_for_leaks();
        Ok(verifier)
    }

    /// Starts to collect `leaks`. It observes the answers in the adapter, before the host marks every copy of a secret.
    fn watch_for_leaks(&self) {
        // The process may go on to serve other tests, and must not keep these secrets alive.
        let secrets = Arc::downgrade(&self.secrets);
        let leaks = self.leaks.clone();
        let observer = move |operation, answer: &Map| {
            let Some(secrets) = secrets.upgrade() else { return };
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

    pub(super) fn resource(&self) -> &Resource {
        self.resource.as_ref().expect("a check that needs the resource is skipped without it")
    }

    pub(super) fn read(&self, resource: &Resource) -> Result<Option<Resource>> {
        self.provider.protocol(&self.run).read(resource)
    }

    /// Returns the leaves at which two maps differ, apart from the ignored paths.
    pub(super) fn differences(&self, expected: &Map, actual: &Map) -> Vec<Difference> {
        let mut differences = differences(expected, actual);
        differences.retain(|difference| !self.ignores(difference));
        differences
    }

    /// Returns the leaves at which two states differ, including their ids.
    pub(super) fn state_differences(&self, expected: &Resource, actual: &Resource) -> Vec<Difference> {
        let with_id = |resource: &Resource| {
            let mut state = resource.outputs.clone();
            state.set("id", resource.id_value());
            state
        };
        self.differences(&with_id(expected), &with_id(actual))
    }

    /// Returns what the current inputs would change in a resource as it is given, or `None` if they would change nothing.
    pub(super) fn planned_change(&self, resource: &Resource) -> Result<Option<PlannedChange>> {
        let provider = self.provider.without_refresh();
        let plan = provider.plan(&self.run, &resource.urn, Some(resource), self.inputs.clone())?;
        if plan.action() == Action::None {
            return Ok(None);
        }
        let mut changes = plan.changes();
        // Whatever is changed, a provider computes some outputs anew. Those are the cause only if there is no other.
        let is_cause = |change: &PathChange| match plan.action() {
            Action::Replace => change.replace,
            _ => *change.new.expose() != Value::Unknown,
        };
        if changes.iter().any(is_cause) {
            changes.retain(is_cause);
        }
        let has_named_leaves = !changes.is_empty();
        let mut leaves = Vec::new();
        for PathChange { path, mut old, new, .. } in changes {
            if old == new {
                // The old value is an input. A Pulumi provider has compared the new one with the output instead.
                old = path.get(&resource.outputs).unwrap_or_default();
            }
            leaves.push(Difference::new(path, old, new));
        }
        leaves.retain(|leaf| !self.ignores(leaf));
        if has_named_leaves && leaves.is_empty() {
            return Ok(None);
        }
        Ok(Some(PlannedChange { action: plan.action(), leaves }))
    }

    /// Returns a failure that says what `subject`, such as "the same inputs", would change.
    pub(super) fn describe_change(&self, subject: &str, change: &PlannedChange) -> String {
        let heading = format!("{subject} would {} the resource", change.action);
        if change.leaves.is_empty() { heading } else { describe(self.host, &heading, &change.leaves) }
    }

    /// Returns a failure that lists the differences under a heading, if there are any.
    pub(super) fn describe(&self, heading: &str, differences: &[Difference]) -> Option<String> {
        if differences.is_empty() { None } else { Some(describe(self.host, heading, differences)) }
    }

    fn ignores(&self, difference: &Difference) -> bool {
        // Nothing is known of the inside of a secret, so a path that leads into one covers all of it.
        let is_secret = difference.old.is_secret() || difference.new.is_secret();
        self.verify.ignored.iter().any(|ignored| match steps_left(ignored.steps(), difference.path.steps()) {
            Some(left) => left == 0 || is_secret,
            None => false,
        })
    }
}

/// Follows a path that a user wrote along the path of a leaf. Returns how many of its steps are left when either ends,
/// or `None` if they part.
fn steps_left(written: &[PathStep], leaf: &[PathStep]) -> Option<usize> {
    let ([first, written_rest @ ..], [step, leaf_rest @ ..]) = (written, leaf) else { return Some(written.len()) };
    let is_same_index = first.as_index().is_some() && first.as_index() == step.as_index();
    if first == step || is_same_index || first.is_wildcard() {
        steps_left(written_rest, leaf_rest)
    } else if *step == PathStep::Index(0) {
        // A name steps into a list of one block.
        steps_left(written, leaf_rest)
    } else {
        None
    }
}
