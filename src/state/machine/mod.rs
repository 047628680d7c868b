//! The state machine that applies a plan.
//!
//! The outcome of the last call goes in, and the next write and the next call come out. The machine makes no call and
//! touches no file, so a test can try every sequence of outcomes. [`tasks`] decides the order of the calls, and
//! [`outcomes`] what each outcome does to the state.
//!
//! The *present* resource is [`State::resource`], as opposed to those in [`State::replaced`].
//!
//! Before each create, update or delete, the machine asks for a write that marks the call as pending. So storage that
//! cannot be written fails before anything is changed, and a crash leaves evidence.
//!
//! | The call | The state afterwards |
//! |---|---|
//! | succeeded | has the result |
//! | failed with partial state | has that state |
//! | certainly changed nothing | is as it was |
//! | may have changed something | stays pending |

mod outcomes;
mod tasks;

use std::collections::VecDeque;

use tasks::{Task, tasks_for};

use super::model::{ProviderSetup, State};
use super::notice::Notice;
use super::rules::Decision;
use super::steps::When;
use crate::error::Result;
use crate::provider::Conventions;
use crate::resource::Resource;
use crate::value::{Map, PropertyPath};

/// What to store once a create or update has succeeded.
#[derive(Clone, Debug)]
pub(super) struct DesiredState {
    pub(super) setup: ProviderSetup,
    /// The inputs as the caller gave them, without the write-only ones.
    pub(super) inputs: Map,
    /// The inputs as the provider's Check returned them, without the write-only ones.
    pub(super) checked_inputs: Map,
    /// The paths of the write-only inputs that were given.
    pub(super) write_only: Vec<PropertyPath>,
    /// Whether the caller or the provider has confirmed these inputs. If so, storing them clears
    /// [`Resource::unverified`].
    pub(super) are_verified: bool,
}

/// What a machine needs to know besides the state and the decision.
#[derive(Clone, Copy, Debug)]
pub(super) struct ApplyContext {
    pub(super) conventions: Conventions,
    pub(super) has_create_steps: bool,
    pub(super) has_destroy_steps: bool,
    /// Whether the state has never been saved. If so, it is removed again when its first create certainly made nothing.
    pub(super) is_new: bool,
    /// Whether replaced resources stay in the state, for the caller to delete once nothing uses them.
    pub(super) keeps_replaced: bool,
}

/// A call that the machine asks for. The resource that it concerns is in the machine's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Call {
    Create,
    Update,
    Delete,
    /// Runs the provisioners of the present resource.
    RunSteps(When),
    /// Runs the destroy steps of the last replaced resource.
    RunReplacedSteps,
    /// Deletes the last replaced resource. It needs no pending mark, since it stays listed as replaced until this
    /// succeeds.
    DeleteReplaced,
    /// Asks whether the replaced resource at this index was created in the same place as the present one.
    ComparePlaces(usize),
    /// Refreshes the replaced resource at this index. The answer is the resource, or `No` if it is gone.
    ReadReplaced(usize),
    /// Asks whether the present resource still exists, after deleting a replaced one that may have been the same.
    Read,
}

/// What a call returned.
#[derive(Clone, Debug)]
pub(super) enum Answer {
    Done,
    Resource(Box<Resource>),
    /// `Yes` and `No` answer [`Call::ComparePlaces`] and [`Call::Read`].
    Yes,
    No,
}

/// What to do with the stored state before the next call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Write {
    Skip,
    Save,
    Remove,
}

/// What to do after the write.
#[derive(Debug)]
pub(super) enum Next {
    Call(Call),
    Finish(Result<()>),
}

/// An apply in progress: the state so far, and the tasks that remain.
#[derive(Clone, Debug)]
pub(super) struct Machine {
    pub(super) state: State,
    /// Warnings to give. The caller drains them after each step.
    pub(super) notices: Vec<Notice>,
    /// Whether a call may have changed a real resource. If so, the state must not be lost even if it cannot be written.
    pub(super) has_acted: bool,
    desired: DesiredState,
    context: ApplyContext,
    is_delete: bool,
    /// The tasks that have yet to begin, the next one first.
    tasks: VecDeque<Task>,
    /// The call that was last asked for, until its outcome arrives.
    in_flight: Option<Call>,
    /// Whether the state has changed since the last write was asked for.
    is_dirty: bool,
    /// Whether the present resource was deleted or forgotten.
    has_deleted: bool,
}

impl Machine {
    /// Returns a machine that carries out a decision.
    ///
    /// `state` must already have been refreshed if it needed to be, so that nothing in it is pending.
    pub(super) fn new(state: State, decision: &Decision, desired: DesiredState, context: ApplyContext) -> Machine {
        let tasks = tasks_for(&state, decision, context).into();
        let mut machine = Machine {
            state,
            notices: Vec::new(),
            has_acted: false,
            desired,
            context,
            is_delete: *decision == Decision::Delete,
            tasks,
            in_flight: None,
            is_dirty: true,
            has_deleted: false,
        };
        if context.is_new {
            machine.store_inputs();
        }
        machine
    }

    /// Takes the outcome of the call that was last asked for, or `None` at the start. Returns what to write, and what
    /// to do after that.
    pub(super) fn advance(&mut self, outcome: Option<Result<Answer>>) -> (Write, Next) {
        if let (Some(call), Some(outcome)) = (self.in_flight.take(), outcome)
            && let Err(error) = self.take_outcome(call, outcome)
        {
            return self.finish(Err(error));
        }
        while let Some(task) = self.tasks.pop_front() {
            if let Some(call) = self.begin(task) {
                self.in_flight = Some(call);
                let write = self.needed_write();
                self.is_dirty = false;
                return (write, Next::Call(call));
            }
        }
        self.finish(Ok(()))
    }

    /// Withdraws the call that was last asked for, because the write before it failed.
    pub(super) fn abandon(&mut self) {
        if self.in_flight.take().is_some() {
            self.state.pending = None;
        }
    }

    /// Ends the apply, and returns its last write. That removes the stored state if a delete or a first create has left
    /// nothing to keep track of.
    fn finish(&mut self, result: Result<()>) -> (Write, Next) {
        let state = &self.state;
        let is_empty = state.resource.is_none() && state.pending.is_none();
        if is_empty && state.replaced.is_empty() && (self.is_delete || self.context.is_new) {
            return (Write::Remove, Next::Finish(result));
        }
        if is_empty && self.has_deleted && !self.is_delete {
            self.notices.push(Notice::OldDeletedNewNotMade);
        }
        (self.needed_write(), Next::Finish(result))
    }

    /// Whether ids cannot show that a replaced resource and the present one are different objects, so that reads have
    /// to. With `create_before_destroy` that goes for Pulumi too, since the provider may expect the other order.
    fn must_read_around_delete(&self) -> bool {
        let options = &self.state.options;
        !options.retain_on_delete && (options.create_before_destroy || !self.context.conventions.trusts_ids())
    }

    fn needed_write(&self) -> Write {
        if self.is_dirty { Write::Save } else { Write::Skip }
    }

    /// Puts the desired inputs and provider setup into the state.
    fn store_inputs(&mut self) {
        self.state.setup.clone_from(&self.desired.setup);
        self.state.set_inputs(self.desired.inputs.clone(), self.desired.write_only.clone());
        self.is_dirty = true;
    }

    /// Removes the present resource from the state, after it was deleted or in order to forget it.
    fn drop_resource(&mut self) {
        self.state.resource = None;
        self.state.gone = false;
        self.state.pending = None;
        self.has_deleted = true;
        self.is_dirty = true;
    }
}
