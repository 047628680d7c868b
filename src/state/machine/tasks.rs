//! The order in which the machine makes its calls.

use super::{ApplyContext, Call, Machine};
use crate::provider::restore_marks;
use crate::resource::Health;
use crate::state::model::{Pending, State, has_same_identity};
use crate::state::rules::{Decision, Order};
use crate::state::steps::When;
use crate::value::dynamic_code;

/// One item in the machine's queue. It may make a call, change the state, or queue further tasks.
#[derive(Clone, Copy, Debug)]
pub(super) enum Task {
    /// Makes a call.
    Call(Call),
    /// Stores new inputs that need no change to the resource.
    StoreInputs,
    /// Forgets each replaced resource that is really the present one, or that the present one has overwritten. Deleting
    /// it would delete the present one.
    ForgetDuplicates,
    /// Deletes each replaced resource, the newest first.
    DeleteAllReplaced,
    /// Drops the present resource from the state, without a call.
    Forget,
}

/// Returns the tasks that carry out a decision, in order.
pub(super) fn tasks_for(state: &State, decision: &Decision, context: ApplyContext) -> Vec<Task> {
    let delete_replaced: &[Task] =
        if context.keeps_replaced { &[] } else { &[Task::ForgetDuplicates, Task::DeleteAllReplaced] };

    let mut create = vec![Task::Call(Call::Create)];
    if context.has_create_steps {
        create.push(Task::Call(Call::RunSteps(When::Create)));
    }

    let mut delete = vec![Task::ForgetDuplicates];
    // As in Terraform, a tainted resource gets no destroy steps, since its creation steps did not finish.
    if context.has_destroy_steps && state.health().is_some_and(|health| health != Health::Tainted) {
        delete.push(Task::Call(Call::RunSteps(When::Destroy)));
    }
    let needs_delete_call = state.existing().is_some() && !state.options.retain_on_delete;
    delete.push(if needs_delete_call { Task::Call(Call::Delete) } else { Task::Forget });

    let mut tasks = Vec::new();
    // Resources left over from earlier replacements may be in the way, so they are deleted first. But while the present
    // resource is not sound they may be the only ones that work, and then they are deleted last.
    if state.health() == Some(Health::Sound) && *decision != Decision::Delete {
        tasks.extend(delete_replaced);
    }
    match decision {
        Decision::Keep => tasks.push(Task::StoreInputs),
        Decision::Update => tasks.push(Task::Call(Call::Update)),
        // If the present resource is gone, so is any replaced one with the same id.
        Decision::Create => {
            tasks.push(Task::ForgetDuplicates);
            tasks.extend(create);
        }
        Decision::Replace(_, Order::CreateFirst) => tasks.extend(create),
        Decision::Replace(_, Order::DeleteFirst) => {
            tasks.extend(delete);
            tasks.extend(create);
        }
        Decision::Delete => tasks.extend(delete),
    }
    tasks.extend(delete_replaced);
    tasks
}

impl Machine {
    /// Starts a task, and returns its call if it has one.
    pub(super) fn begin(&mut self, task: Task) -> Option<Call> {
        match task {
            Task::Call(call) => {
                self.mark_pending(call);
                return Some(call);
            }
            Task::StoreInputs => self.keep_resource(),
            Task::ForgetDuplicates => self.queue_duplicate_checks(),
            Task::DeleteAllReplaced => self.queue_last_replaced(),
            Task::Forget => self.drop_resource(),
        }
        None
    }

    /// Notes in the state that a create, update or delete is about to be made. Other calls leave no mark.
    fn mark_pending(&mut self, call: Call) {
        let desired = &self.desired;
        let pending = match call {
            Call::Create => Pending::Create {
                inputs: desired.inputs.clone(),
                checked_inputs: desired.checked_inputs.clone(),
                write_only: desired.write_only.clone(),
                config: desired.setup.config.values.clone(),
                refused: false,
            },
            Call::Update => Pending::Update { inputs: desired.inputs.clone(), write_only: desired.write_only.clone() },
            Call::Delete => Pending::Delete,
            _ => return,
        };
        self.state.pending = Some(pending);
        self.is_dirty = true;
    }

    /// Queues a check of each replaced resource that may be the present one.
    fn queue_duplicate_checks(&mut self) {
        let present = self.state.resource.as_ref();
        // Pushing to the front puts the highest index first, so removing one does not shift those still to be compared.
        for (index, old) in self.state.replaced.iter().enumerate() {
            let has_same_id = present.is_some_and(|present| has_same_identity(&old.resource, present));
            if has_same_id && self.context.conventions.trusts_ids() {
                self.tasks.push_front(Task::Call(Call::ComparePlaces(index)));
            } else if self.must_read_around_delete() {
                self.tasks.push_front(Task::Call(Call::ReadReplaced(index)));
            }
        }
    }

    /// Queues the deletion of the last replaced resource, and after it that of any others.
    fn queue_last_replaced(&mut self) {
        let Some(last) = self.state.replaced.last() else { return };
        // These go to the front of the queue, so they run in the reverse of this order: the destroy steps, the delete,
        // and then this task again for the next replaced resource.
        self.tasks.push_front(Task::DeleteAllReplaced);
        self.tasks.push_front(Task::Call(Call::DeleteReplaced));
        if self.context.has_destroy_steps && last.resource.health != Health::Tainted {
            self.tasks.push_front(Task::Call(Call::RunReplacedSteps));
        }
    }

    /// Stores new inputs for a resource that stays as it is.
    fn keep_resource(&mut self) {
        if let Some(resource) = &mut self.state.resource {
            let checked = &self.desired.checked_inputs;
            // An input may have become secret without changing.
            restore_marks(checked, &mut resource.outputs);
            // Python's and Node's dynamic providers take the code for a read or a delete from the state.
            dynamic_code::update_outputs(&mut resource.outputs, checked);
            resource.inputs.clone_from(checked);
            if self.desired.are_verified {
                resource.unverified = None;
            }
        }
        self.store_inputs();
    }
}
