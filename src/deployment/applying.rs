//! Applies a [`DeploymentPlan`]: runs its tasks in their [order](super::order), and stores the outputs.

use std::time::Instant;

use parking_lot::Mutex;

use super::graph::{NodeId, Spec};
use super::order::{Order, Task, Timing};
use super::plan::{Change, DeploymentPlan, PlannedResource};
use super::planning::import_request;
use super::removal::{plan_removal, renew_credentials};
use super::report::{Progress, Report, ResourceReport, Status};
use super::retyping::{move_request, needs_move};
use super::scheduler::{Dependencies, TaskId};
use super::setup::{Setup, in_step};
use super::values::{self, NodeResult, Values};
use super::walk::walk;
use crate::error::{Error, Result};
use crate::resource::Urn;
use crate::run::{ChildKind, Run};
use crate::state::record::Record;
use crate::state::{Action, Plan, Timeouts};
use crate::value::{Map, Value};

impl DeploymentPlan<'_> {
    /// Does what the plan shows, and blocks until that has finished.
    ///
    /// A failure skips what depends on it, and lets the rest finish. A stop starts nothing new, and waits for the
    /// changes in flight. In every case the store has what is known of each resource, and the next apply carries on.
    ///
    /// # Errors
    ///
    /// Those of [`Report::into_result`]. To see what was done despite them, use [`try_all`](Self::try_all).
    pub fn apply(self, run: &Run) -> Result<Report> {
        self.try_all(run).into_result()
    }

    /// Like [`apply`](Self::apply), but returns the report whether or not everything succeeded.
    #[must_use = "the report has the failures"]
    pub fn try_all(self, run: &Run) -> Report {
        let DeploymentPlan {
            setup,
            values: planned,
            resources,
            is_selected,
            order,
            at_risk,
            stored_outputs,
            outputs,
            _lock,
        } = self;
        let resources = resources.into_iter().map(|planned| {
            Mutex::new(Work { is_import: planned.is_import(), planned, status: Status::Skipped, record: None })
        });
        planned.ephemerals.announce_to(run);
        let values = planned.cleared();
        let applier = Applier { run, setup, planned, values, resources: resources.collect(), is_selected, order };

        let mut errors = Vec::from_iter(applier.move_records().err());
        if errors.is_empty() {
            errors = applier.run_tasks();
            errors.extend(applier.find_lost_resources(&at_risk));
        }
        let outputs = if !outputs.is_empty() && applier.setup.settings.only.is_empty() {
            applier.resolve_outputs(&stored_outputs, &mut errors)
        } else if errors.is_empty() && !run.is_stopped() {
            // The plan removes the outputs, or leaves them as they are.
            outputs
        } else {
            stored_outputs.clone()
        };
        if outputs != stored_outputs {
            errors.extend(applier.setup.stored.save_outputs(&outputs).err());
        }

        let is_unread = |id: NodeId| applier.is_selected[id] && applier.values.result(id).is_none();
        let was_stopped = run.is_stopped() && (0..applier.is_selected.len()).any(is_unread);
        let mut report = Report { resources: Default::default(), outputs, errors, was_stopped };
        for Work { planned, status, is_import, .. } in applier.resources.into_iter().map(Mutex::into_inner) {
            if planned.is_selected {
                report.was_stopped |= status != Status::Done && run.is_stopped();
                let is_move = planned.moved_from.is_some();
                report
                    .resources
                    .insert(planned.name, ResourceReport { action: planned.action, status, is_import, is_move });
            }
        }
        report
    }
}

/// What the workers of one apply share.
struct Applier<'r, 'a> {
    run: &'r Run,
    setup: Setup<'a>,
    /// The values as they turn out. They are dropped first, since their ephemeral resources may use the plan's.
    values: Values<'a>,
    /// The values as the plan knew them.
    planned: Values<'a>,
    resources: Vec<Mutex<Work<'a>>>,
    is_selected: Vec<bool>,
    order: Order,
}

/// One resource during an apply. Its tasks never overlap.
struct Work<'a> {
    planned: PlannedResource<'a>,
    status: Status,
    /// Whether the plan imports it. `planned` no longer shows that once its change has been taken.
    is_import: bool,
    /// Its record, kept between its create or update and the late task that deletes the resource which it replaced.
    record: Option<Record<'a>>,
}

impl<'a> Applier<'_, 'a> {
    /// Gives each moved record its new name.
    fn move_records(&self) -> Result<()> {
        let stored = &self.setup.stored;
        for work in &self.resources {
            let PlannedResource { name, moved_from: Some(old_name), is_selected: true, .. } = &work.lock().planned
            else {
                continue;
            };
            if self.run.is_stopped() {
                break;
            }
            stored.records.rename(&stored.key(old_name), &stored.key(name)).map_err(|error| in_step(name, error))?;
        }
        Ok(())
    }

    /// Runs the tasks in their order, marks each resource whose task fails, and returns the errors.
    fn run_tasks(&self) -> Vec<Error> {
        let mut errors = Vec::new();
        for (task, error) in walk(self.run, &self.order.tasks, self.setup.settings.parallel, |task| self.run_task(task))
        {
            let name = match self.order.task(task) {
                Task::Node(id) if self.values.graph.resource(id).is_none() => self.values.graph.name(id).to_owned(),
                Task::Node(index) | Task::Early(index) | Task::Late(index) => {
                    let mut work = self.resources[index].lock();
                    work.status = Status::Failed;
                    work.planned.name.clone()
                }
                Task::Barrier => String::new(),
            };
            if !(matches!(error, Error::Stopped) && self.run.is_stopped()) {
                errors.push(in_step(&name, error));
            }
        }
        // An interrupted create is reported as a failure even if the resource's task was skipped.
        for work in &self.resources {
            let Work { planned, status, .. } = &mut *work.lock();
            if planned.is_pending && *status == Status::Skipped {
                *status = Status::Failed;
                errors.push(in_step(&planned.name, pending_error(planned)));
            }
        }
        errors
    }

    fn run_task(&self, task: TaskId) -> Result<()> {
        match self.order.task(task) {
            Task::Node(id) if self.is_selected[id] => self.apply_node(id),
            Task::Early(index) if self.order.timings[index] == Timing::Early => self.delete_old(index),
            Task::Late(index) if self.order.timings[index] == Timing::Late => self.delete_old(index),
            _ => Ok(()),
        }
    }

    /// Resolves a provider, reads data unless the plan has read it already, or creates or updates a resource.
    fn apply_node(&self, id: NodeId) -> Result<()> {
        match &self.values.graph.nodes[id].declared.spec {
            Spec::Provider(_) => self.values.resolve_provider(id),
            Spec::Data(data) => match self.planned.result(id) {
                Some(result) if result.change == values::Change::None && !self.planned.ephemerals.has_closed(id) => {
                    self.values.set_result(id, result.clone());
                    Ok(())
                }
                _ => self.values.read_data(self.run, id, &data.token, self.values.expand_map(id, &data.inputs)?),
            },
            Spec::Resource(resource) => {
                let inputs = self.values.expand_map(id, &resource.inputs)?;
                self.create_or_update(id, &mut self.resources[id].lock(), inputs)
            }
        }
    }

    /// Resolves the outputs. One that cannot be resolved keeps its stored value.
    fn resolve_outputs(&self, stored: &Map, errors: &mut Vec<Error>) -> Map {
        let mut outputs = Vec::new();
        for output in &self.values.graph.outputs {
            let value = match self.values.expand(&output.spec) {
                Ok(value) if !value.contains_unknown() => Some(value),
                Ok(_) => stored.get(&output.name).cloned(),
                Err(error) => {
                    errors.push(output.error(None, error));
                    stored.get(&output.name).cloned()
                }
            };
            if let Some(value) = value {
                outputs.push((output.name.clone(), value));
            }
        }
        outputs.into_iter().collect()
    }

    /// Makes one change, and tells the callback of its beginning and its end.
    ///
    /// A change that has a timeout gets a child run. A Terraform provider is sent Stop at the timeout, but only once no
    /// other run has a call there. So that Stop cannot hit the deployment's other changes.
    fn with_progress(
        &self,
        name: &str,
        action: Action,
        timeouts: Timeouts,
        change: impl FnOnce(&Run) -> Result<()>,
    ) -> Result<()> {
        if action == Action::None {
            return change(self.run);
        }
        self.setup.settings.report(&Progress::Started { name, action });
        let began = Instant::now();
        let result = if timeouts == Timeouts::default() {
            change(self.run)
        } else {
            self.run.child_of_kind(ChildKind::Part).and_then(|run| change(&run))
        };
        self.setup.settings.report(&Progress::Finished {
            name,
            action,
            time: began.elapsed(),
            error: result.as_ref().err(),
        });
        result
    }
}

/// Creates and updates.
impl<'a> Applier<'_, 'a> {
    fn create_or_update(&self, id: NodeId, work: &mut Work<'a>, inputs: Map) -> Result<()> {
        let Some(change) = work.planned.change.take() else { return Err(pending_error(&work.planned)) };
        let timing = self.order.timings[id];
        let (mut record, plan) = self.final_plan(id, &work.planned, *change, inputs)?;
        require_no_more_than_shown(&plan, work.planned.action, timing)?;
        // After an early delete, the create is the second half of a replacement.
        if !(timing == Timing::Early && work.planned.action == Action::Replace) {
            work.planned.action = plan.action();
        }
        if !plan.leaves_record_as_it_is() {
            record.keep_replaced(timing == Timing::Late);
            let timeouts = self.setup.options(&self.values, id).timeouts;
            self.with_progress(&work.planned.name, work.planned.action, timeouts, |run| record.apply(run, plan))?;
        }
        if let Some(resource) = record.resource() {
            self.values.set_result(id, NodeResult::of_resource(&work.planned.name, resource));
        }
        if timing == Timing::Late {
            work.record = Some(record);
            return Ok(());
        }
        self.finish_resource(id, work, &mut record)
    }

    /// Returns the record and the plan to apply. The plan is made again only if something in it was not known.
    fn final_plan(
        &self,
        id: NodeId,
        planned: &PlannedResource<'_>,
        change: Change<'a>,
        inputs: Map,
    ) -> Result<(Record<'a>, Plan)> {
        let stored = &self.setup.stored;
        let was_stored_anew =
            change.import.is_some() || planned.moved_from.is_some() || self.order.timings[id] == Timing::Early;
        let (Some(plan), false) = (change.plan, was_stored_anew) else {
            // There is no plan yet, or an import, a move or an early delete outdates the record that it was made from.
            let opened = match &change.import {
                Some(import) => Some(self.import(&self.values, id, import, &inputs)?),
                None => stored.open(&planned.name)?,
            };
            let mut record = self.setup.record(&self.values, id, opened)?;
            record.use_plugin_of(&change.record);
            if let Some(spec) = self.values.graph.resource(id)
                && needs_move(spec, &record)
            {
                record.move_to(self.run, move_request(spec, &inputs))?;
            }
            self.values.graph.check_ephemeral_inputs(self.run, id, &mut record)?;
            let plan = record.plan_declared(self.run, inputs)?;
            return Ok((record, plan));
        };

        let mut record = change.record;
        record.set_steps(self.values.steps_of(id)?);
        let config = &self.values.provider_of(id).0.config;
        let has_same_config = *config == self.planned.provider_of(id).0.config;
        let plan = if !has_same_config {
            // The plan refreshed the resource with another configuration, which may point to another server or account.
            record.set_config(config.clone());
            record.plan_declared(self.run, inputs)?
        } else if inputs != change.inputs {
            record.plan_again(self.run, plan, inputs)?
        } else {
            plan
        };
        Ok((record, plan))
    }

    fn import(&self, values: &Values<'_>, id: NodeId, import: &Value, inputs: &Map) -> Result<Record<'a>> {
        let stored = &self.setup.stored;
        let key = stored.key(values.graph.name(id));
        Ok(stored
            .records
            .import_with(self.run, &key, self.setup.target(values, id)?, import_request(import, inputs))?
            .0)
    }

    /// Stores a resource's new dependencies, now that nothing of it uses the old ones.
    fn finish_resource(&self, id: NodeId, work: &mut Work<'_>, record: &mut Record<'_>) -> Result<()> {
        record.store_dependencies(self.values.graph.resource_dependencies(id))?;
        work.status = Status::Done;
        Ok(())
    }
}

/// Deletes.
impl<'a> Applier<'_, 'a> {
    /// Deletes what the plan no longer needs of one resource: all of it, or only what it has replaced.
    fn delete_old(&self, index: usize) -> Result<()> {
        let work = &mut *self.resources[index].lock();
        if work.planned.is_pending {
            return Err(pending_error(&work.planned));
        }
        if let Some(mut record) = work.record.take() {
            self.delete_replaced(&work.planned.name, &mut record)?;
            return self.finish_resource(index, work, &mut record);
        }
        // A resource that is deleted early has not had its up task, which would have imported it.
        if let Some(change) = &mut work.planned.change
            && work.planned.removal.is_none()
            && let Some(import) = change.import.take()
        {
            self.import(&self.planned, index, &import, &change.inputs)?;
        }
        let is_kept = work.planned.removal.is_none() && work.planned.action != Action::Replace;
        let (mut record, plan) = match work.planned.removal.take() {
            Some(removal) if work.planned.moved_from.is_none() => (removal.0, Some(removal.1)),
            _ => (self.open_for_delete(index, &work.planned)?, None),
        };
        if is_kept {
            return self.delete_replaced(&work.planned.name, &mut record);
        }
        let has_new_credentials = renew_credentials(&mut record, &self.values);
        let plan = match (plan, has_new_credentials) {
            (Some(plan), false) => plan,
            (_, true) => plan_removal(self.run, &mut record, &self.setup.settings, &self.values)?,
            (None, false) => plan_removal(self.run, &mut record, &self.setup.settings, &self.planned)?,
        };
        let timeouts = record.state().options.timeouts;
        self.with_progress(&work.planned.name, Action::Delete, timeouts, |run| record.apply(run, plan))?;
        if work.planned.change.is_none() {
            work.status = Status::Done;
        }
        Ok(())
    }

    /// Opens a record with the provider that is stored in it, and the options and provisioners that are declared.
    fn open_for_delete(&self, index: usize, planned: &PlannedResource<'_>) -> Result<Record<'a>> {
        let stored = &self.setup.stored;
        let mut record = stored.records.open(&stored.key(&planned.name))?;
        record.set_steps(self.planned.steps_of(index)?);
        if planned.change.is_some() {
            record.set_options(self.setup.options(&self.planned, index));
        }
        Ok(record)
    }

    /// Reads each resource that a delete may have taken with it, and fails those that are gone.
    fn find_lost_resources(&self, at_risk: &[NodeId]) -> Vec<Error> {
        let check = |task: TaskId| {
            let id = at_risk[task];
            let work = &mut *self.resources[id].lock();
            if work.status != Status::Done {
                return Ok(());
            }
            let name = &work.planned.name;
            let mut record = self.setup.record(&self.values, id, self.setup.stored.open(name)?)?;
            // A read that fails says nothing about the resource, and the next plan will repeat it.
            if !record.is_gone_now(self.run).unwrap_or(false) {
                return Ok(());
            }
            work.status = Status::Failed;
            let reason = "the delete of another resource has taken this one with it";
            Err(Error::StalePlan { urn: record.urn().clone(), reason })
        };
        let failures = walk(self.run, &Dependencies::new(at_risk.len()), self.setup.settings.parallel, check);
        failures.into_iter().map(|(task, error)| in_step(self.values.graph.name(at_risk[task]), error)).collect()
    }

    /// Deletes the old resources that a record still lists as replaced, if it has any.
    fn delete_replaced(&self, name: &str, record: &mut Record<'_>) -> Result<()> {
        if record.replaced().next().is_none() {
            return Ok(());
        }
        let timeouts = record.state().options.timeouts;
        self.with_progress(name, Action::Delete, timeouts, |run| record.delete_replaced(run))
    }
}

/// Fails if the final plan of a resource does more than the action that the user was `shown`, or has to delete the old
/// resource first although `timing` does not provide for that.
fn require_no_more_than_shown(plan: &Plan, shown: Action, timing: Timing) -> Result<()> {
    let reason = match (shown, plan.action()) {
        (Action::None | Action::Update, Action::Replace) => {
            "a value that has become known forces a replacement, which it did not show"
        }
        (Action::None, Action::Update) => "a value that has become known needs an update, which it did not show",
        (Action::None | Action::Update, Action::Create) => "the resource has since gone",
        (_, Action::Replace) if plan.deletes_first() && timing != Timing::WithCreate => {
            "the resource has to be deleted before its replacement is made, which it did not show"
        }
        _ => return Ok(()),
    };
    Err(Error::StalePlan { urn: plan.urn().clone(), reason })
}

fn pending_error(resource: &PlannedResource<'_>) -> Error {
    Error::Pending { urn: Urn::from(&*resource.type_token).with_name(&resource.name) }
}
