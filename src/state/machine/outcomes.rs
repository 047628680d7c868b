//! What the outcome of each call does to the machine's state.

use super::tasks::Task;
use super::{Answer, Call, Machine};
use crate::error::{Error, Result};
use crate::resource::{Health, Resource};
use crate::state::changes;
use crate::state::model::Pending;
use crate::state::notice::Notice;
use crate::state::steps::When;

impl Machine {
    /// Updates the state with the outcome of a call. An error ends the apply.
    pub(super) fn take_outcome(&mut self, call: Call, outcome: Result<Answer>) -> Result<()> {
        if matches!(call, Call::Create | Call::Update | Call::Delete) {
            self.is_dirty = true;
            if let Err(error) = &outcome
                && !error.is_uncertain()
                && error.partial().is_none()
            {
                // The call certainly changed nothing.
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
                // It has the same id in the same place, so it is the present resource and must not be deleted.
                self.forget_replaced(index, Notice::NewHasOldId);
            }
            (Call::ReadReplaced(index), Ok(Answer::Resource(found))) => self.note_replaced_found(index, *found),
            (Call::ReadReplaced(index), Ok(Answer::No)) => self.forget_replaced(index, Notice::ReplacedGone),
            (Call::Read, Ok(Answer::No)) => return Err(self.note_present_deleted_too()),
            // The replacement itself succeeded, and the next refresh will show whether the new resource exists.
            (Call::Read, Err(error)) => self.notices.push(Notice::NewNotChecked(error.to_string())),
            (_, outcome) => return outcome.map(drop),
        }
        Ok(())
    }

    /// Makes a newly created resource the present one.
    ///
    /// If it has creation steps, it is tainted until they have run. That way a crash during them leaves it tainted.
    fn adopt(&mut self, resource: Resource, health: Health) {
        let health = if self.context.has_create_steps { Health::Tainted } else { health };
        self.state.adopt(Resource { health, ..resource }, self.desired.setup.clone());
        self.store_inputs();
    }

    /// Keeps the partial state of a failed create, or else leaves the create pending. Returns the error to report.
    fn note_failed_create(&mut self, error: Error) -> Error {
        if let Some(partial) = error.partial() {
            let is_tainted = self.context.conventions.taints_partial_creates();
            self.adopt(partial.clone(), if is_tainted { Health::Tainted } else { Health::Incomplete });
            return self.with_present_resource(error);
        }
        if let Some(Pending::Create { refused, .. }) = &mut self.state.pending
            && let Error::Failed(failure) = &error
        {
            *refused = failure.unclassified;
        }
        error
    }

    /// Keeps the partial state of a failed update or delete, and returns the error to report.
    ///
    /// The call stays pending even then. SDKv2 returns the planned values of an update that failed, and only a refresh
    /// can tell which of them are true.
    fn note_failed_change(&mut self, error: Error) -> Error {
        let (Some(partial), Some(old)) = (error.partial(), &self.state.resource) else { return error };
        let mut resource = old.updated_with(partial.clone());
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

    /// Replaces the partial state in an error with the resource as it is stored, which includes its health.
    fn with_present_resource(&self, mut error: Error) -> Error {
        if let Error::Failed(failure) = &mut error {
            failure.partial.clone_from(&self.state.resource);
        }
        error
    }

    /// Keeps what a refresh found of a replaced resource, unless what it found is the present one.
    fn note_replaced_found(&mut self, index: usize, mut found: Resource) {
        // If the two states are equal, the provider cannot tell them apart, and would delete the present resource.
        let is_present = self.context.conventions.trusts_refresh()
            && self.state.existing().is_some_and(|present| changes::are_alike(&present.outputs, &found.outputs));
        if is_present {
            self.forget_replaced(index, Notice::NewHasOldId);
            return;
        }
        self.state.options.mark_secret_outputs(&mut found);
        let stored = &mut self.state.replaced[index].resource;
        self.is_dirty |= *stored != found;
        *stored = found;
    }

    /// Drops a replaced resource from the state, without deleting it.
    fn forget_replaced(&mut self, index: usize, reason: Notice) {
        self.state.replaced.remove(index);
        self.notices.push(reason);
        self.is_dirty = true;
    }

    /// Drops the last replaced resource from the state, now that it has been deleted.
    fn note_replaced_deleted(&mut self) {
        let deleted = self.state.replaced.pop();
        // That call may have deleted the present resource. Two configurations that the provider calls different may
        // still lead to the same place, and two different states may still stand for one object.
        if let Some(deleted) = deleted
            && let Some(present) = self.state.existing()
            && (deleted.resource.id == present.id || self.must_read_around_delete())
        {
            self.tasks.push_front(Task::Call(Call::Read));
        }
        self.has_acted = true;
        self.is_dirty = true;
    }

    /// Marks the present resource as gone, because deleting a replaced one removed it too. Returns the error to report.
    fn note_present_deleted_too(&mut self) -> Error {
        self.state.gone = true;
        self.is_dirty = true;
        self.notices.push(Notice::NewDeletedWithOld);
        let id = self.state.resource.as_ref().map(Resource::id_value).unwrap_or_default();
        Error::Gone { urn: self.state.urn.clone(), id }
    }

    fn set_health(&mut self, health: Health) {
        if let Some(resource) = &mut self.state.resource {
            resource.health = health;
        }
        self.is_dirty = true;
    }
}
