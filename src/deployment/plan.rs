//! A [`DeploymentPlan`]: what an apply would do to each resource.

use std::fmt;

use super::order::Order;
use super::report::list_counts;
use super::setup::Setup;
use super::values::Values;
use crate::props;
use crate::state::record::Record;
use crate::state::store::Lock;
use crate::state::{Action, PathChange, Plan, PlanDisplay};
use crate::value::{Map, PropertyPath, Value, compare_maps};

/// The planned changes to a deployment. Making it has changed nothing.
///
/// It holds the deployment's lock until it is applied or dropped. `Display` and `Debug` show no secret.
#[must_use = "a plan does nothing until it is applied"]
pub struct DeploymentPlan<'a> {
    pub(super) setup: Setup<'a>,
    /// The values as the plan knows them.
    pub(super) values: Values<'a>,
    /// Each resource that is declared or stored. The declared ones come first, each at the index of its node.
    pub(super) resources: Vec<PlannedResource<'a>>,
    /// Whether the plan covers each node of the graph.
    pub(super) is_selected: Vec<bool>,
    pub(super) order: Order,
    /// The resources that a delete may take with it, and that an apply therefore reads at its end.
    pub(super) at_risk: Vec<usize>,
    pub(super) stored_outputs: Map,
    pub(super) outputs: Map,
    pub(super) _lock: Option<Lock>,
}

/// What a plan does to one resource.
pub struct PlannedResource<'a> {
    pub(super) name: String,
    pub(super) type_token: String,
    pub(super) action: Action,
    /// The change to the declared resource.
    pub(super) change: Option<Box<Change<'a>>>,
    /// The deletion of a stored resource that is no longer declared, or is declared with another type.
    pub(super) removal: Option<Box<(Record<'a>, Plan)>>,
    /// The name that it is stored under, if that is not its own yet.
    pub(super) moved_from: Option<String>,
    /// The name of a resource that the plan deletes, if that has the type and the inputs of this new one.
    pub(super) likely_old_name: Option<String>,
    /// The options that differ from the stored ones.
    pub(super) option_changes: Vec<PathChange>,
    pub(super) is_pending: bool,
    /// Whether it depends on one that is pending, so that an apply skips it.
    pub(super) is_blocked: bool,
    /// Whether the plan covers it.
    pub(super) is_selected: bool,
}

/// The planned create or update of a declared resource.
pub(super) struct Change<'a> {
    pub(super) record: Record<'a>,
    /// `None` if the provider could not be asked yet.
    pub(super) plan: Option<Plan>,
    /// The inputs that it was planned with.
    pub(super) inputs: Map,
    /// The id to import before the change, if any.
    pub(super) import: Option<Value>,
}

impl<'a> DeploymentPlan<'a> {
    /// Returns the resources that the plan covers, with or without a change: the declared ones in their order, and then
    /// those that are no longer declared.
    pub fn resources(&self) -> impl Iterator<Item = &PlannedResource<'a>> {
        self.resources.iter().filter(|resource| resource.is_selected)
    }

    /// Whether applying it changes a resource, or the stored names, options or outputs.
    pub fn has_changes(&self) -> bool {
        self.resources().any(PlannedResource::has_changes) || self.outputs != self.stored_outputs
    }

    /// Returns the outputs as they will be, as far as that is known.
    pub fn outputs(&self) -> &Map {
        &self.outputs
    }

    /// Returns what `provhost plan` prints: `changes`, `outputs`, and for each resource its `type`, `action` and `paths`.
    pub fn summary(&self) -> Map {
        let resources: Map = self.resources().map(|each| (each.name.clone(), each.summary().into())).collect();
        props! { "changes": self.has_changes(), "resources": resources, "outputs": self.outputs.clone() }
    }

    /// Returns the plan's text, as `Display` writes it, with an option to show secrets.
    pub fn to_text(&self, show_secrets: bool) -> String {
        let mut sections = Vec::new();
        for resource in self.resources() {
            let has_drift = resource.plan().is_some_and(|plan| !plan.drift().is_empty());
            if resource.has_changes() || has_drift || !resource.stale_write_only().is_empty() {
                sections.push(resource.to_text(show_secrets));
            }
        }
        let outputs: Vec<PathChange> =
            compare_maps(&self.stored_outputs, &self.outputs).into_iter().map(Into::into).collect();
        if !outputs.is_empty() {
            sections.push(format!("Outputs:\n{}", PlanDisplay::of_changes(&outputs).show_secrets(show_secrets)));
        }
        let count = |test: &dyn Fn(&PlannedResource<'_>) -> bool| self.resources().filter(|each| test(each)).count();
        let planned = |action| count(&|each| each.action == action && !each.is_pending && !each.is_blocked);
        let counts = [
            (count(&|each| each.is_import()), "to import"),
            (count(&|each| each.moved_from.is_some()), "to move"),
            (planned(Action::Create), "to create"),
            (planned(Action::Update), "to update"),
            (planned(Action::Replace), "to replace"),
            (planned(Action::Delete), "to delete"),
            (count(&|each| each.is_pending), "with an interrupted create"),
            (count(&|each| each.is_blocked && each.has_changes()), "to skip"),
        ];
        sections.push(match list_counts(&counts) {
            Some(counts) => format!("Plan: {counts}."),
            None if self.has_changes() => "Plan: no resource is created, updated or replaced.".into(),
            None => "No changes.".into(),
        });
        sections.join("\n\n")
    }
}

impl PlannedResource<'_> {
    /// Its name in the deployment.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its type.
    pub fn type_token(&self) -> &str {
        &self.type_token
    }

    /// What the plan does to it.
    pub fn action(&self) -> Action {
        self.action
    }

    /// Its own plan. There is none if it is [pending](Self::is_pending), or if its provider cannot be configured before
    /// the apply.
    pub fn plan(&self) -> Option<&Plan> {
        match (&self.change, &self.removal) {
            (Some(change), _) => change.plan.as_ref(),
            (None, Some(removal)) => Some(&removal.1),
            (None, None) => None,
        }
    }

    /// Each value that changes.
    pub fn changes(&self) -> Vec<PathChange> {
        match (self.plan(), &self.change) {
            (Some(plan), _) => plan.changes(),
            (None, Some(change)) => compare_maps(&Map::new(), &change.inputs).into_iter().map(Into::into).collect(),
            (None, None) => Vec::new(),
        }
    }

    /// Whether an earlier create was interrupted, and may have left a resource. An apply then fails this resource with
    /// [`Error::Pending`](crate::Error::Pending), skips its dependents, and does the rest.
    pub fn is_pending(&self) -> bool {
        self.is_pending
    }

    /// Whether an existing resource is imported, before the action.
    pub fn is_import(&self) -> bool {
        self.change.as_ref().is_some_and(|change| change.import.is_some())
    }

    /// The name that the resource is stored under, if the plan renames it or moves it to another type.
    pub fn moved_from(&self) -> Option<&str> {
        self.moved_from.as_deref()
    }

    /// Whether applying the plan does anything to it, even if that is only to rename it, forget it or store its options.
    pub fn has_changes(&self) -> bool {
        let changes_the_store =
            self.removal.is_some() || self.moved_from.is_some() || self.is_import() || !self.option_changes.is_empty();
        self.action != Action::None || changes_the_store || self.plan().is_some_and(Plan::has_changes)
    }

    /// The write-only inputs that the apply may give a new value, although it sends the resource nothing.
    fn stale_write_only(&self) -> Vec<&PropertyPath> {
        let Some(Change { plan: Some(plan), inputs, .. }) = self.change.as_deref() else { return Vec::new() };
        let is_unknown = |path: &&PropertyPath| path.get(inputs).is_some_and(|value| value.contains_unknown());
        if self.action == Action::None { plan.write_only().iter().filter(is_unknown).collect() } else { Vec::new() }
    }

    fn summary(&self) -> Map {
        let mut summary =
            props! { "type": &self.type_token, "action": self.action.to_string(), "paths": self.changes() };
        summary.set("drift", self.plan().map(|plan| plan.drift().to_vec()).unwrap_or_default());
        if self.is_pending {
            summary.set("pending", true);
        }
        if self.is_blocked {
            summary.set("blocked", true);
        }
        let stale = Vec::from_iter(self.stale_write_only().into_iter().map(PropertyPath::to_string));
        if !stale.is_empty() {
            summary.set("stale", stale);
        }
        if self.is_import() {
            summary.set("import", true);
        }
        if let Some(old_name) = &self.moved_from {
            summary.set("moved_from", old_name);
        }
        if !self.option_changes.is_empty() {
            summary.set("options", self.option_changes.clone());
        }
        summary
    }

    fn to_text(&self, show_secrets: bool) -> String {
        let subject = format!("{} {:?}", self.type_token.escape_debug(), self.name);
        let mut lines = Vec::new();
        if let Some(old_name) = &self.moved_from {
            let is_renamed = *old_name != self.name;
            let destination =
                if is_renamed { format!("{:?}", self.name) } else { self.type_token.escape_debug().to_string() };
            lines.push(format!("~ move {old_name:?} to {destination}"));
        }
        if let Some(id) = self.change.as_ref().and_then(|change| change.import.as_ref()) {
            lines.push(format!("+ import {subject}, which has the id {}", id.json().show_secrets(show_secrets)));
        }
        if self.is_pending {
            lines.push(format!("! {subject} is left alone: its create was interrupted, so it may or may not exist"));
        }
        if self.is_blocked {
            lines.push(format!("! {subject} is skipped, until the interrupted create that it depends on is settled"));
        }
        for path in self.stale_write_only() {
            lines.push(format!(
                "! {subject} keeps its old {path}, although that may change. It is write-only, so to send it again, \
                 also change its version or revision input"
            ));
        }
        if let Some(old_name) = &self.likely_old_name {
            lines.push(format!(
                "! {:?} has the type and inputs of {old_name:?}, which is deleted. To keep that, use moved_from: {old_name}",
                self.name
            ));
        }
        if !self.option_changes.is_empty() {
            lines.push(format!("~ store the options of {subject}"));
            lines.push(PlanDisplay::of_changes(&self.option_changes).to_string());
        }
        if let Some(removal) = &self.removal {
            lines.push(removal.1.display().named(&self.name).show_secrets(show_secrets).to_string());
        }
        match self.change.as_ref().map(|change| &change.plan) {
            // The lines above have said all that happens to it.
            Some(Some(plan)) if !plan.has_changes() && plan.drift().is_empty() => {}
            Some(Some(plan)) => lines.push(plan.display().named(&self.name).show_secrets(show_secrets).to_string()),
            Some(None) => {
                lines.push(format!("+ create {subject}, once its provider can be configured"));
                lines.push(PlanDisplay::of_changes(&self.changes()).show_secrets(show_secrets).to_string());
            }
            None => {}
        }
        lines.join("\n")
    }
}

impl fmt::Display for DeploymentPlan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_text(false))
    }
}

impl fmt::Debug for DeploymentPlan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeploymentPlan").field("resources", &Vec::from_iter(self.resources())).finish_non_exhaustive()
    }
}

impl fmt::Debug for PlannedResource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PlannedResource")
            .field("name", &self.name)
            .field("action", &self.action)
            .finish_non_exhaustive()
    }
}
