//! Makes a [`DeploymentPlan`]: plans each declared resource after those that it refers to, and then the deletions.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::collateral;
use super::declaration::Deployment;
use super::graph::{Graph, NodeId, Spec};
use super::lookalikes::{duplicate_imports, mark_likely_renames};
use super::order::{Entry, Fate, Order, Timing};
use super::plan::{Change, DeploymentPlan, PlannedResource};
use super::removal::plan_removal;
use super::report::Progress;
use super::retyping::{move_request, needs_move};
use super::scheduler::Dependencies;
use super::setup::{Setup, in_step};
use super::start::{Goal, Slot, Start};
use super::values::{self, NodeResult, Values};
use super::walk::walk;
use crate::error::{Error, Result};
use crate::event::{Event, Severity};
use crate::host::Host;
use crate::provider::Conventions;
use crate::resource::Urn;
use crate::run::Run;
use crate::state::record::{Import, Pending, Record, Records};
use crate::state::store::Store;
use crate::state::{Action, Options, Plan, steps};
use crate::value::{Map, Value};

impl Deployment {
    /// Checks the declarations, as every plan does first. It needs no store, and starts nothing.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`], or [`Error::File`] with a line, for a mistake such as a cycle, a reference to nothing
    /// or to an environment variable that the host does not have.
    pub fn validate(&self, host: &Host) -> Result<()> {
        Graph::new(self, host).map(drop)
    }

    /// Refreshes the resources, and plans the changes that make them match the declarations. What is stored and no
    /// longer declared is to be deleted. Nothing is changed or written. Blocks until every provider has answered.
    ///
    /// # Errors
    ///
    /// - [`Error::Invalid`], or [`Error::File`] with a line, for a mistake in the declarations. Nothing was started.
    /// - [`Error::Locked`] if someone else is planning or applying this deployment.
    /// - An [`Error::Step`] for each resource or data that fails, with an error of [`Record::plan`] or
    ///   [`Plan::require_applicable`] as its source. More than one are an [`Error::Several`].
    /// - [`Error::Stopped`] if the run is stopped.
    pub fn plan<'a, S: Store + Clone + 'static>(
        &self,
        host: &'a Host,
        run: &Run,
        store: &S,
    ) -> Result<DeploymentPlan<'a>> {
        self.plan_in(run, &Records::new(host, store.clone())?)
    }

    /// Like [`plan`](Deployment::plan), for records that have settings of their own.
    ///
    /// # Errors
    ///
    /// As for [`plan`](Deployment::plan).
    pub fn plan_in<'a>(&self, run: &Run, records: &Records<'a>) -> Result<DeploymentPlan<'a>> {
        plan(run, Start::new(self, records, Goal::Match)?, Goal::Match)
    }

    /// Plans to delete every stored resource, whether or not it is declared. The declarations only supply the
    /// provisioners that run on destroy, and fresh credentials. So an empty deployment will do.
    ///
    /// # Errors
    ///
    /// As for [`plan`](Deployment::plan).
    pub fn plan_destroy<'a, S: Store + Clone + 'static>(
        &self,
        host: &'a Host,
        run: &Run,
        store: &S,
    ) -> Result<DeploymentPlan<'a>> {
        self.plan_destroy_in(run, &Records::new(host, store.clone())?)
    }

    /// Like [`plan_destroy`](Deployment::plan_destroy), for records that have settings of their own.
    ///
    /// # Errors
    ///
    /// As for [`plan`](Deployment::plan).
    pub fn plan_destroy_in<'a>(&self, run: &Run, records: &Records<'a>) -> Result<DeploymentPlan<'a>> {
        plan(run, Start::new(self, records, Goal::Destroy)?, Goal::Destroy)
    }
}

/// What the workers of one plan share.
struct Planner<'p, 'a> {
    run: &'p Run,
    setup: &'p Setup<'a>,
    values: &'p Values<'a>,
    /// Each resource, with its record until that has been planned.
    resources: Vec<Mutex<(PlannedResource<'a>, Option<Record<'a>>)>>,
    /// Whether anything refers to each node.
    is_referenced: Vec<bool>,
    selected_count: usize,
    /// Whether a stored resource cannot be refreshed unless an ephemeral resource is opened.
    needs_ephemeral_config: bool,
}

/// Plans the graph's nodes and then the removed resources, and works out the order of the apply.
fn plan<'a>(run: &Run, start: Start<'a>, goal: Goal) -> Result<DeploymentPlan<'a>> {
    let Start { setup, values, slots, indexes, mut is_selected, lock } = start;
    let graph = values.graph.clone();
    let mut is_planned = is_selected.clone();
    if goal == Goal::Destroy {
        is_selected.fill(false);
        // A record cannot supply the ephemeral values in its configuration, so those are opened even for a destroy.
        is_planned =
            if lacks_ephemeral_config(&slots) { graph.needed_for_ephemeral_config() } else { is_selected.clone() };
        resolve_from_store(&values, &slots, &is_planned);
    }
    let removed: Vec<usize> =
        (0..slots.len()).filter(|index| slots[*index].is_removed && slots[*index].is_selected).collect();
    let planner = Planner::new(run, &setup, &values, slots);

    let parallel = setup.settings.parallel;
    let plan_node = |id: NodeId| if is_planned[id] { planner.plan_node(id) } else { Ok(()) };
    let mut errors = Vec::new();
    for (id, error) in walk(run, &graph.tasks(), parallel, plan_node) {
        errors.push(in_step(graph.name(id), error));
    }
    // These come second, since they may use the credentials of a declared provider.
    for (task, error) in
        walk(run, &Dependencies::new(removed.len()), parallel, |task| planner.plan_removed(removed[task]))
    {
        errors.push(in_step(&planner.resources[removed[task]].lock().0.name, error));
    }
    if run.is_stopped() {
        return Err(Error::Stopped);
    }
    let resources: Vec<_> = planner.resources.into_iter().map(Mutex::into_inner).collect();
    errors.extend(duplicate_imports(&resources));
    Error::from_all(errors)?;

    let mut resources: Vec<_> = resources.into_iter().map(|(resource, _)| resource).collect();
    mark_likely_renames(&mut resources);
    let (order, at_risk) = order_of(&setup, &values, &mut resources, &indexes, &is_selected);
    let stored_outputs = setup.stored.outputs()?;
    let outputs = match goal {
        // A plan that covers only some resources leaves the outputs as they are.
        _ if !setup.settings.only.is_empty() => stored_outputs.clone(),
        Goal::Match => values.outputs()?,
        Goal::Destroy => Map::new(),
    };
    Ok(DeploymentPlan { setup, values, resources, is_selected, order, at_risk, stored_outputs, outputs, _lock: lock })
}

/// Whether any record has a placeholder for an ephemeral value in its provider's configuration.
fn lacks_ephemeral_config(slots: &[Slot<'_>]) -> bool {
    slots.iter().flat_map(|slot| &slot.record).any(Record::lacks_ephemeral_config)
}

/// Resolves the providers' configurations with the resources as they are stored. Nothing is called, so one that refers
/// to data stays unknown. A node that `is_planned` is left for its task.
fn resolve_from_store(values: &Values<'_>, slots: &[Slot<'_>], is_planned: &[bool]) {
    for (id, _) in values.graph.resources() {
        if let Some(resource) = slots[id].record.as_ref().and_then(Record::resource) {
            values.set_result(id, NodeResult::of_resource(values.graph.name(id), resource));
        }
    }
    for id in (0..values.graph.nodes.len()).filter(|id| !is_planned[*id]) {
        // A configuration that cannot be resolved only means that the stored credentials are used.
        let _ = values.resolve_provider(id);
    }
}

impl<'p, 'a> Planner<'p, 'a> {
    fn new(run: &'p Run, setup: &'p Setup<'a>, values: &'p Values<'a>, slots: Vec<Slot<'a>>) -> Planner<'p, 'a> {
        let graph = &values.graph;
        let mut resources = Vec::new();
        let mut selected_count = 0;
        let needs_ephemeral_config = lacks_ephemeral_config(&slots);
        for (index, Slot { name, record, moved_from, is_removed, is_selected }) in slots.into_iter().enumerate() {
            let type_token = match (&record, is_removed) {
                (Some(record), true) => record.urn().type_token().to_owned(),
                _ => graph.resource(index).map(|resource| resource.type_token.clone()).unwrap_or_default(),
            };
            let is_selected = is_selected && (record.is_some() || !is_removed);
            selected_count += usize::from(is_selected);
            let resource = PlannedResource {
                name,
                type_token,
                action: Action::None,
                change: None,
                removal: None,
                moved_from,
                likely_old_name: None,
                option_changes: Vec::new(),
                is_pending: false,
                is_blocked: false,
                is_selected,
            };
            resources.push(Mutex::new((resource, record)));
        }
        Planner {
            run,
            setup,
            values,
            resources,
            is_referenced: graph.referenced(),
            selected_count,
            needs_ephemeral_config,
        }
    }

    fn plan_node(&self, id: NodeId) -> Result<()> {
        match &self.values.graph.nodes[id].declared.spec {
            Spec::Provider(_) => self.values.resolve_provider(id),
            // What is read now would be out of date once the apply has changed what it depends on.
            Spec::Data(data) if self.values.change_below(id) != values::Change::None => {
                if self.values.graph.is_ephemeral(id) {
                    self.try_to_open(id, &data.token, self.values.expand_map(id, &data.inputs)?);
                }
                let mut result = NodeResult::unknown(self.values.graph.name(id));
                result.change = result.change.max(self.values.change_below(id));
                self.values.set_result(id, result);
                Ok(())
            }
            Spec::Data(data) => {
                self.values.read_data(self.run, id, &data.token, self.values.expand_map(id, &data.inputs)?)
            }
            Spec::Resource(_) => {
                let (resource, record) = &mut *self.resources[id].lock();
                let mut result = self.plan_declared(id, resource, record.take())?;
                resource.is_blocked = !resource.is_pending && self.values.change_below(id) == values::Change::Blocked;
                if resource.is_pending || resource.is_blocked {
                    result.change = values::Change::Blocked;
                }
                self.values.set_result(id, result);
                self.report(resource);
                Ok(())
            }
        }
    }

    /// Opens an ephemeral resource although the apply will change what it depends on, and will open it again. A provider
    /// that is configured with its value could not refresh anything otherwise.
    fn try_to_open(&self, id: NodeId, token: &str, inputs: Map) {
        let is_worth_trying = match self.values.change_below(id) {
            values::Change::InPlace => true,
            values::Change::New => self.needs_ephemeral_config && self.values.provider_of(id).0.is_known,
            _ => false,
        };
        if !is_worth_trying || inputs.values().any(Value::contains_unknown) {
            return;
        }
        // The failure may be just what the apply is going to mend, so the plan goes on with an unknown result.
        if let Err(error) = self.values.read_data(self.run, id, token, inputs)
            && !self.run.is_stopped()
        {
            let message = format!("{} cannot be opened before the apply: {error}", self.values.graph.name(id));
            self.setup.host.log_in_run(self.run, Event::new(Severity::Warning, message));
        }
    }

    fn plan_removed(&self, index: usize) -> Result<()> {
        let (resource, record) = &mut *self.resources[index].lock();
        let Some(mut record) = record.take() else { return Ok(()) };
        resource.action = Action::Delete;
        resource.is_pending = has_pending_create(&record);
        if !resource.is_pending {
            if self.values.graph.find(&resource.name) == Some(index) {
                record.set_steps(self.values.steps_of(index)?);
            }
            let plan = plan_removal(self.run, &mut record, &self.setup.settings, self.values)?;
            resource.removal = Some(Box::new((record, plan)));
        }
        self.report(resource);
        Ok(())
    }

    fn report(&self, resource: &PlannedResource<'_>) {
        self.setup.settings.report(&Progress::Planned {
            name: &resource.name,
            action: resource.action,
            total: self.selected_count,
        });
    }

    /// Plans a declared resource, and returns what its dependents can know of it.
    fn plan_declared(
        &self,
        id: NodeId,
        resource: &mut PlannedResource<'a>,
        mut stored: Option<Record<'a>>,
    ) -> Result<NodeResult> {
        let spec = self.values.graph.resource(id).expect("the node is a resource");
        let is_pending = stored.as_ref().is_some_and(has_pending_create);
        let has_only_pending_change = |record: &Record<'_>| record.resource().is_none() && record.pending().is_some();
        let import = match &spec.import {
            Some(import) if is_pending || stored.as_ref().is_none_or(has_only_pending_change) => {
                Some(self.values.expand(import)?)
            }
            _ => None,
        };
        resource.action = Action::Create;
        resource.is_pending = is_pending && import.is_none();
        if resource.is_pending {
            return Ok(NodeResult::unknown(&resource.name));
        }
        let is_moved = stored.as_ref().is_some_and(|record| needs_move(spec, record));
        let is_retyped =
            |record: &mut Record<'_>| !is_moved && !record.urn().has_type_of(&Urn::from(&*spec.type_token));
        if let Some(mut old) = stored.take_if(is_retyped) {
            // As in any replacement, the declaration says whether the old resource is protected.
            old.set_options(Options { protect: spec.options.protect, ..old.options().clone() });
            let plan = plan_removal(self.run, &mut old, &self.setup.settings, self.values)?;
            resource.removal = Some(Box::new((old, plan)));
        }

        let inputs = self.values.expand_map(id, &spec.inputs)?;
        let (provider, change_below_provider) = self.values.provider_of(id);
        // The server that the provider talks to may not exist yet.
        let is_deferred = !provider.is_known || change_below_provider >= values::Change::New;
        if let Some(import) = &import {
            let old_name = resource.moved_from.as_ref().unwrap_or(&resource.name);
            stored = self.try_import(id, import, &inputs, stored.map(|_| old_name.as_str()))?;
            resource.is_pending = stored.is_none();
            if resource.is_pending {
                return Ok(NodeResult::unknown(&resource.name));
            }
        }
        let is_new = stored.as_ref().is_none_or(|record| record.resource().is_none());
        let mut change = Change { record: self.setup.record(self.values, id, stored)?, plan: None, inputs, import };
        if !is_new && change.import.is_none() {
            resource.option_changes = change.record.state().options.changes_to(change.record.options())?;
        }
        let mut result = NodeResult::unknown(&resource.name);
        if is_moved {
            change.record.preview_move(self.run, move_request(spec, &change.inputs))?;
            resource.moved_from.get_or_insert_with(|| resource.name.clone());
        }
        if !(is_new && is_deferred) {
            (resource.action, result) = self.plan_change(id, &mut change)?;
        }
        if matches!(resource.action, Action::Create | Action::Replace) {
            steps::validate(self.setup.host, self.run, &self.values.steps_of(id)?)?;
        }
        if resource.removal.is_some() {
            resource.action = Action::Replace;
        }
        resource.change = Some(Box::new(change));
        Ok(result)
    }

    /// Has the provider plan a change. Returns its action, and what the resource's dependents can know of it.
    fn plan_change(&self, id: NodeId, change: &mut Change<'a>) -> Result<(Action, NodeResult)> {
        self.values.graph.check_ephemeral_inputs(self.run, id, &mut change.record)?;
        let mut plan = change.record.plan_declared(self.run, change.inputs.clone())?;
        plan.require_allowed()?;
        let result = self.result_of(id, &mut change.record, &mut plan)?;
        Ok((change.plan.insert(plan).action(), result))
    }

    /// Imports a resource into a record that is only in memory, since a plan writes nothing. That starts as a copy of
    /// the record under `stored_name`, so that the plan shows what an interrupted replacement has still to delete.
    ///
    /// Returns `None` if the id is that of the resource which was being replaced, as after an earlier import.
    fn try_import(
        &self,
        id: NodeId,
        import: &Value,
        inputs: &Map,
        stored_name: Option<&str>,
    ) -> Result<Option<Record<'a>>> {
        if import.contains_unknown() || !self.values.provider_of(id).0.is_known {
            return Err(Error::Invalid(
                "it cannot be imported while its id or its provider's configuration is unknown".into(),
            ));
        }
        let key = self.setup.stored.key(stored_name.unwrap_or(self.values.graph.name(id)));
        let scratch = self.setup.stored.records.in_memory(stored_name.and(Some(&key)))?;
        let target = self.setup.target(self.values, id)?;
        let (record, _) = scratch.import_with(self.run, &key, target, import_request(import, inputs))?;
        let is_old = record.resource().is_some_and(|new| record.replaced().any(|old| old.id == new.id));
        Ok(if is_old { None } else { Some(record) })
    }

    /// Returns the resource as it will be after a plan, as far as that can be known.
    fn result_of(&self, id: NodeId, record: &mut Record<'_>, plan: &mut Plan) -> Result<NodeResult> {
        let name = self.values.graph.name(id);
        let change = match plan.action() {
            Action::None => values::Change::None,
            Action::Update => values::Change::InPlace,
            _ => values::Change::New,
        };
        if !self.is_referenced[id] {
            // Nothing refers to its outputs, so skip the preview, which costs a Pulumi provider another call.
            return Ok(NodeResult::unknown(name));
        }
        let is_incomplete = plan.conventions() == Conventions::Pulumi && change != values::Change::None;
        Ok(NodeResult::of_preview(name, &record.preview(self.run, plan)?, change, is_incomplete))
    }
}

/// Returns the request to import `id`, which may be an identity. It has the declared inputs, unless one of them is unknown.
pub(super) fn import_request(id: &Value, inputs: &Map) -> Import {
    let import = match id.expose() {
        Value::Map(identity) => Import::by_identity(identity.clone()),
        _ => Import::new(id.plain_text()),
    };
    let import = import.with_secrets_of(id.clone());
    if inputs.values().any(Value::contains_unknown) { import } else { import.inputs(inputs.clone()) }
}

fn has_pending_create(record: &Record<'_>) -> bool {
    matches!(record.pending(), Some(Pending::Create { refused: false, .. }))
}

/// Returns the order of the apply, and the resources that its deletes put at risk.
///
/// If that order deletes a replaced resource early, its plan is changed to say so.
fn order_of(
    setup: &Setup<'_>,
    values: &Values<'_>,
    resources: &mut [PlannedResource<'_>],
    indexes: &HashMap<String, usize>,
    is_node_selected: &[bool],
) -> (Order, Vec<usize>) {
    let mut entries = Vec::new();
    for (index, resource) in resources.iter().enumerate() {
        let removed = resource.removal.as_ref().map(|removal| &removal.1);
        let is_declared = values.graph.find(&resource.name) == Some(index);
        let is_blocked =
            is_declared && values.result(index).is_some_and(|result| result.change == values::Change::Blocked);
        let fate = match (resource.plan(), removed) {
            // An interrupted create keeps the apply from making it again, so it must not be deleted.
            _ if is_blocked => Fate::Stays,
            _ if resource.is_pending && resource.action == Action::Delete => Fate::Removed,
            (_, Some(_)) if resource.change.is_some() => Fate::Retyped,
            (_, Some(_)) => Fate::Removed,
            (Some(plan), _) if plan.deletes_first() => Fate::DeleteFirst,
            (Some(plan), _) if plan.action() == Action::Replace => Fate::CreateFirst,
            (Some(plan), _) if plan.leftovers().next().is_some() => Fate::LosesLeftovers,
            _ => Fate::Stays,
        };
        let created =
            resource.change.as_ref().map(|change| change.plan.as_ref().map_or(change.record.urn(), Plan::urn));
        let is_created = matches!(resource.action, Action::Create | Action::Replace);
        entries.push(Entry {
            fate,
            old_dependencies: setup.old_dependencies[index].iter().map(|name| indexes[name]).collect(),
            removed_type: removed.map(|plan| plan.urn().type_token()),
            created_type: if is_created { created.map(Urn::type_token) } else { None },
            has_create_before_destroy: setup.creates_first[index],
            prefers_delete_first: removed.is_some_and(|plan| plan.conventions().always_deletes_first()),
            up: if is_declared && is_node_selected[index] { Some(index) } else { None },
        });
    }
    let order = Order::new(values.graph.tasks(), &entries);
    let at_risk = collateral::at_risk(&entries, &order.timings);
    for (resource, timing) in resources.iter_mut().zip(&order.timings) {
        if let (Some(plan), Timing::Early) = (resource.change.as_mut().and_then(|change| change.plan.as_mut()), timing)
        {
            plan.delete_first();
        }
    }
    (order, at_risk)
}
