//! Carries out a decision, as a state machine: the outcome of the last call goes in, and the next write and the next
//! call come out. It makes no call and touches no file, so a test can walk every sequence of outcomes.
//!
//! Before each create, update or delete it asks for a write that marks that call as pending. So an unwritable store
//! fails before anything is changed, and a crash leaves evidence.
//!
//! | The call | The state afterwards |
//! |---|---|
//! | succeeded | has the result |
//! | failed with partial state | has that state |
//! | certainly changed nothing | is as it was |
//! | may have changed something | stays pending |

use std::collections::VecDeque;

use super::model::{Pending, ProviderSetup, State};
use super::notice::Notice;
use super::rules::{Decision, Order};
use super::steps::When;
use crate::error::{Error, Result};
use crate::provider::{Conventions, restore_marks};
use crate::resource::{Health, Resource};
use crate::value::{Map, PropertyPath, dynamic_code};

/// Ids that providers give to every resource of a type that has no id of its own.
const PLACEHOLDER_IDS: [&str; 3] = ["missing ID", "-", "none"];

/// What is stored once a create or update has succeeded.
#[derive(Clone, Debug)]
pub(super) struct Desired {
    pub(super) setup: ProviderSetup,
    /// As the caller gave them, without the write-only ones.
    pub(super) inputs: Map,
    /// As the provider's check returned them, without the write-only ones.
    pub(super) checked_inputs: Map,
    pub(super) write_only: Vec<PropertyPath>,
    /// Whether the caller or the provider vouches for these inputs, so that storing them ends an import's doubt.
    pub(super) are_verified: bool,
}

/// What a machine has to know besides the state.
#[derive(Clone, Copy, Debug)]
pub(super) struct Circumstances {
    pub(super) conventions: Conventions,
    pub(super) has_create_steps: bool,
    pub(super) has_destroy_steps: bool,
    /// Whether the state is new, and so is dropped again if its first create certainly makes nothing.
    pub(super) is_new: bool,
}

/// A call to make. The resource that it is about is in the machine's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Call {
    Create,
    Update,
    Delete,
    RunSteps(When),
    /// Runs the destroy steps of the last replaced resource.
    RunReplacedSteps,
    /// Deletes the last replaced resource. Being listed as replaced is what marks this as pending.
    DeleteReplaced,
    /// Asks whether the replaced resource at this index was made in the same place as the present one.
    ComparePlaces(usize),
    /// Reads the present resource, to see whether it outlived the deletion of one with its id.
    Read,
}

/// What a call returned.
#[derive(Clone, Debug)]
pub(super) enum Answer {
    Done,
    Resource(Box<Resource>),
    /// To [`Call::ComparePlaces`] and [`Call::Read`].
    Yes,
    No,
}

/// What to do with the state before the next call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Write {
    Skip,
    Save,
    Remove,
}

#[derive(Debug)]
pub(super) enum Next {
    Call(Call),
    Finish(Result<()>),
}

/// A part of the work, which may need no call.
#[derive(Clone, Copy, Debug)]
enum Task {
    Call(Call),
    StoreInputs,
    /// Drops the replaced resources that really are the present one.
    ForgetNamesakes,
    DeleteAllReplaced,
    /// Drops the present resource without a call.
    Forget,
}

#[derive(Clone, Debug)]
pub(super) struct Machine {
    pub(super) state: State,
    /// The caller takes these out as it goes.
    pub(super) notices: Vec<Notice>,
    /// Whether a call may have changed something, so that the state must not be dropped if it cannot be written.
    pub(super) has_acted: bool,
    desired: Desired,
    circumstances: Circumstances,
    is_delete: bool,
    tasks: VecDeque<Task>,
    in_flight: Option<Call>,
    is_dirty: bool,
    has_deleted: bool,
}

impl Machine {
    /// `state` has been refreshed if it needed to be, so nothing in it is pending.
    pub(super) fn new(state: State, decision: &Decision, desired: Desired, circumstances: Circumstances) -> Machine {
        let tasks = tasks_for(&state, decision, circumstances).into();
        let mut machine = Machine {
            state,
            notices: Vec::new(),
            has_acted: false,
            desired,
            circumstances,
            is_delete: *decision == Decision::Delete,
            tasks,
            in_flight: None,
            is_dirty: true,
            has_deleted: false,
        };
        if circumstances.is_new {
            machine.store_inputs();
        }
        machine
    }

    /// Takes the outcome of the call that was last asked for, or `None` at the start.
    pub(super) fn advance(&mut self, outcome: Option<Result<Answer>>) -> (Write, Next) {
        if let (Some(call), Some(outcome)) = (self.in_flight.take(), outcome)
            && let Err(error) = self.take_outcome(call, outcome)
        {
            return self.finish(Err(error));
        }
        while let Some(task) = self.tasks.pop_front() {
            if let Some(call) = self.begin(task) {
                self.in_flight = Some(call);
                let write = if std::mem::take(&mut self.is_dirty) { Write::Save } else { Write::Skip };
                return (write, Next::Call(call));
            }
        }
        self.finish(Ok(()))
    }

    /// Takes back the call that was last asked for, because the write before it failed.
    pub(super) fn abandon(&mut self) {
        if self.in_flight.take().is_some() {
            self.state.pending = None;
        }
    }

    fn finish(&mut self, result: Result<()>) -> (Write, Next) {
        let state = &self.state;
        let is_empty = state.resource.is_none() && state.pending.is_none();
        if is_empty && state.replaced.is_empty() && (self.is_delete || self.circumstances.is_new) {
            return (Write::Remove, Next::Finish(result));
        }
        if is_empty && self.has_deleted && !self.is_delete {
            self.notices.push(Notice::OldDeletedNewNotMade);
        }
        (if self.is_dirty { Write::Save } else { Write::Skip }, Next::Finish(result))
    }

    /// Does a task's bookkeeping, and returns its call if it has one.
    fn begin(&mut self, task: Task) -> Option<Call> {
        match task {
            Task::Call(call) => {
                self.mark_pending(call);
                return Some(call);
            }
            Task::StoreInputs => self.keep_resource(),
            Task::ForgetNamesakes => self.queue_namesakes(),
            Task::DeleteAllReplaced => self.queue_last_replaced(),
            Task::Forget => self.drop_resource(),
        }
        None
    }

    fn mark_pending(&mut self, call: Call) {
        let desired = &self.desired;
        self.state.pending = Some(match call {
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
        });
        self.is_dirty = true;
    }

    fn queue_namesakes(&mut self) {
        let Some(present) = &self.state.resource else { return };
        // The last is compared first, so that dropping one moves none that is still to come.
        for (index, old) in self.state.replaced.iter().enumerate() {
            if has_same_identity(&old.resource, present) {
                self.tasks.push_front(Task::Call(Call::ComparePlaces(index)));
            }
        }
    }

    fn queue_last_replaced(&mut self) {
        if self.state.replaced.is_empty() {
            return;
        }
        self.tasks.push_front(Task::DeleteAllReplaced);
        self.tasks.push_front(Task::Call(Call::DeleteReplaced));
        if self.circumstances.has_destroy_steps {
            self.tasks.push_front(Task::Call(Call::RunReplacedSteps));
        }
    }

    fn take_outcome(&mut self, call: Call, outcome: Result<Answer>) -> Result<()> {
        if matches!(call, Call::Create | Call::Update | Call::Delete) {
            self.is_dirty = true;
            if let Err(error) = &outcome
                && !error.is_uncertain()
                && error.partial().is_none()
            {
                self.state.pending = None;
                return outcome.map(drop);
            }
            self.has_acted = true;
        }
        match (call, outcome) {
            (Call::Create, Ok(Answer::Resource(resource))) => self.adopt(*resource, Health::Sound),
            (Call::Create, Err(error)) => return Err(self.note_failed_create(error)),
            (Call::Update, Ok(Answer::Resource(resource))) => {
                self.state.resource = Some(Resource { health: Health::Sound, unverified: None, ..*resource });
                self.state.pending = None;
                self.store_inputs();
            }
            (Call::Update | Call::Delete, Err(error)) => return Err(self.note_failed_change(error)),
            (Call::Delete, Ok(_)) => self.drop_resource(),
            (Call::RunSteps(When::Create), Ok(_)) => self.set_health(Health::Sound),
            (Call::DeleteReplaced, Ok(_)) => self.note_replaced_deleted(),
            (Call::ComparePlaces(index), Ok(Answer::Yes)) => {
                self.state.replaced.remove(index);
                self.notices.push(Notice::NewHasOldId);
                self.is_dirty = true;
            }
            (Call::Read, Ok(Answer::No)) => return Err(self.note_deleted_by_mistake()),
            // The change itself went through, and the next refresh will tell the rest.
            (Call::Read, Err(_)) => {}
            (_, outcome) => return outcome.map(drop),
        }
        Ok(())
    }

    /// A resource with creation steps is tainted until they have run, so that a crash during them leaves it so.
    fn adopt(&mut self, resource: Resource, health: Health) {
        let health = if self.circumstances.has_create_steps { Health::Tainted } else { health };
        self.state.adopt(Resource { health, ..resource }, self.desired.setup.clone());
        self.store_inputs();
    }

    fn note_failed_create(&mut self, error: Error) -> Error {
        if let Some(partial) = error.partial() {
            let is_tainted = self.circumstances.conventions.taints_partial_creates();
            self.adopt(partial.clone(), if is_tainted { Health::Tainted } else { Health::Incomplete });
            return self.with_present_resource(error);
        }
        if let (Some(Pending::Create { refused, .. }), Error::Failed(failure)) = (&mut self.state.pending, &error) {
            *refused = failure.unclassified;
        }
        error
    }

    /// The update or delete stays pending even with partial state, because SDKv2 returns the planned values of an
    /// update that failed, and only a refresh can tell which of them are true.
    fn note_failed_change(&mut self, error: Error) -> Error {
        let (Some(partial), Some(old)) = (error.partial(), &self.state.resource) else { return error };
        let mut resource = old.succeeded_by(partial.clone());
        if resource.health == Health::Sound {
            resource.health = Health::Incomplete;
        }
        self.state.resource = Some(resource);
        self.state.note_pending_write_only();
        // The state may now be in a form that only this version of the provider reads.
        self.state.setup.spec.clone_from(&self.desired.setup.spec);
        self.state.setup.version.clone_from(&self.desired.setup.version);
        self.with_present_resource(error)
    }

    /// The error with its partial state as it is stored, health included.
    fn with_present_resource(&self, mut error: Error) -> Error {
        if let Error::Failed(failure) = &mut error {
            failure.partial.clone_from(&self.state.resource);
        }
        error
    }

    fn note_replaced_deleted(&mut self) {
        let deleted = self.state.replaced.pop();
        // Two configurations that the provider calls different may still lead to one place.
        if let (Some(deleted), Some(present)) = (deleted, self.state.existing())
            && deleted.resource.id == present.id
        {
            self.tasks.push_front(Task::Call(Call::Read));
        }
        self.has_acted = true;
        self.is_dirty = true;
    }

    fn note_deleted_by_mistake(&mut self) -> Error {
        self.state.gone = true;
        self.is_dirty = true;
        self.notices.push(Notice::NewDeletedWithOld);
        let id = self.state.resource.as_ref().map(Resource::id_value).unwrap_or_default();
        Error::Gone { urn: self.state.urn.clone(), id }
    }

    /// Stores new inputs that change nothing.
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

    fn store_inputs(&mut self) {
        self.state.setup.clone_from(&self.desired.setup);
        self.state.set_inputs(self.desired.inputs.clone(), self.desired.write_only.clone());
        self.is_dirty = true;
    }

    fn set_health(&mut self, health: Health) {
        if let Some(resource) = &mut self.state.resource {
            resource.health = health;
        }
        self.is_dirty = true;
    }

    fn drop_resource(&mut self) {
        self.state.resource = None;
        self.state.gone = false;
        self.state.pending = None;
        self.has_deleted = true;
        self.is_dirty = true;
    }
}

fn tasks_for(state: &State, decision: &Decision, circumstances: Circumstances) -> Vec<Task> {
    let delete_replaced = [Task::ForgetNamesakes, Task::DeleteAllReplaced];

    let mut create = vec![Task::Call(Call::Create)];
    if circumstances.has_create_steps {
        create.push(Task::Call(Call::RunSteps(When::Create)));
    }

    let mut delete = vec![Task::ForgetNamesakes];
    // As in Terraform, what was never set up is not torn down.
    if circumstances.has_destroy_steps && state.health().is_some_and(|health| health != Health::Tainted) {
        delete.push(Task::Call(Call::RunSteps(When::Destroy)));
    }
    let is_sent = state.existing().is_some() && !state.options.retain_on_delete;
    delete.push(if is_sent { Task::Call(Call::Delete) } else { Task::Forget });

    let mut tasks = Vec::new();
    // What is left of earlier replacements may be in the way. But while the present resource is not sound, it may also
    // be all that works.
    if state.health() == Some(Health::Sound) && *decision != Decision::Delete {
        tasks.extend(delete_replaced);
    }
    match decision {
        Decision::Keep => tasks.push(Task::StoreInputs),
        Decision::Update => tasks.push(Task::Call(Call::Update)),
        // A replaced resource with the id of one that is gone is gone as well.
        Decision::Create => tasks.extend([Task::ForgetNamesakes].into_iter().chain(create)),
        Decision::Replace(_, Order::CreateFirst) => tasks.extend(create),
        Decision::Replace(_, Order::DeleteFirst) => tasks.extend(delete.into_iter().chain(create)),
        Decision::Delete => tasks.extend(delete),
    }
    tasks.extend(delete_replaced);
    tasks
}

/// Whether two resources are one, if they were made in the same place.
fn has_same_identity(old: &Resource, new: &Resource) -> bool {
    // A dynamic provider's own fields may be what says where.
    let has_same_provider = dynamic_code::get(&old.inputs) == dynamic_code::get(&new.inputs);
    old.id == new.id && !PLACEHOLDER_IDS.contains(&new.id.as_str()) && has_same_provider
}
