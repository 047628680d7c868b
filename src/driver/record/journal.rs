//! The three calls that change a resource, each between two writes of its record.
//!
//! | The call | The record afterwards |
//! |---|---|
//! | succeeded | has the result |
//! | failed with partial state | has that state |
//! | certainly changed nothing | is as it was |
//! | may have changed something | stays pending |

use std::io::{self, Write};

use super::{Pending, Record};
use crate::driver::steps::{self, When};
use crate::error::{Error, Failure, Origin, Result};
use crate::host::Plan;
use crate::provider::restore_marks;
use crate::resource::Resource;
use crate::run::Run;
use crate::value::{Map, PROVIDER_KEY};

impl Record<'_> {
    pub(super) fn create_resource(&mut self, run: &Run, mut inputs: Map, checked: Map) -> Result<()> {
        let (provider, urn) = (self.reach.provider(run)?, self.state.urn.clone());
        restore_marks(&checked, &mut inputs);
        let inputs = provider.storable(&urn, &inputs)?;
        let first = self.file.read().is_ok_and(|text| text.is_none());
        if first {
            self.keep_setup(inputs.clone());
        }
        let pending = Pending::Create { inputs: inputs.clone(), config: self.reach.config.values.clone() };
        let answer = self.attempt(pending, || provider.create_checked(run, &urn, checked, false))?;
        let provisioned = self.has_creation_steps();
        if let Some(resource) = outcome(&answer) {
            self.adopt(inputs, resource.clone());
            // Tainted from the start, so that a crash during its steps leaves it so.
            self.state.tainted = answer.is_err() || provisioned;
        } else if first && self.state.pending.is_none() {
            return self.remove().and(answer.map(drop));
        }
        let resource = self.conclude(answer)?;
        if !provisioned {
            return Ok(());
        }
        let answer = steps::run(self.host, run, &self.steps, When::Create, &resource);
        self.state.tainted = answer.is_err();
        self.conclude(answer)
    }

    pub(super) fn update_resource(&mut self, run: &Run, old: &Resource, mut inputs: Map, plan: Plan) -> Result<()> {
        let provider = self.reach.provider(run)?;
        restore_marks(&plan.inputs, &mut inputs);
        let inputs = provider.storable(&old.urn, &inputs)?;
        let answer =
            self.attempt(Pending::Update { inputs: inputs.clone() }, || provider.apply(run, old, plan, false))?;
        self.state.resource = Some(outcome(&answer).unwrap_or(old).clone());
        if answer.is_ok() {
            self.keep_setup(inputs);
            self.state.pending = None;
        }
        self.conclude(answer).map(drop)
    }

    pub(super) fn delete_resource(&mut self, run: &Run) -> Result<()> {
        let Some(old) = self.state.resource.clone() else { return Ok(()) };
        self.forget_namesakes(run)?;
        let provider = self.reach.provider_for(run, &self.state.config.values)?;
        // As in Terraform: what was never set up is not torn down.
        if !self.state.tainted {
            steps::run(self.host, run, &self.steps, When::Destroy, &old)?;
        }
        let retain = self.state.options.retain_on_delete;
        let answer = self.attempt(Pending::Delete, || if retain { Ok(()) } else { provider.delete(run, &old) })?;
        match &answer {
            Ok(()) => (self.state.resource, self.state.tainted, self.state.pending) = (None, false, None),
            Err(error) => self.state.resource = Some(error.partial().unwrap_or(&old).clone()),
        }
        self.conclude(answer)
    }

    /// Being listed as replaced is what marks these deletes as pending.
    pub(super) fn delete_replaced(&mut self, run: &Run) -> Result<()> {
        self.forget_namesakes(run)?;
        while let Some(old) = self.state.replaced.last().cloned() {
            let namesake = self.state.resource.clone().filter(|new| new.id == old.resource.id);
            let deleted = self.reach.provider_for(run, &old.config).and_then(|provider| {
                steps::run(self.host, run, &self.steps, When::Destroy, &old.resource)?;
                if self.state.options.retain_on_delete { Ok(()) } else { provider.delete(run, &old.resource) }
            });
            deleted.inspect_err(|_| self.explain())?;
            self.state.replaced.pop();
            self.save()?;
            namesake.map_or(Ok(()), |new| self.require_survival(run, &new))?;
        }
        Ok(())
    }

    pub(super) fn has_creation_steps(&self) -> bool {
        self.steps.iter().any(|step| step.when == When::Create)
    }

    /// A replaced resource with the present one's id, in the same place, is the present one.
    fn forget_namesakes(&mut self, run: &Run) -> Result<()> {
        for index in (0..self.state.replaced.len()).rev() {
            let old = &self.state.replaced[index];
            let namesake = self.state.resource.as_ref().is_some_and(|new| {
                // A dynamic provider's own fields may be what says where.
                new.id == old.resource.id && new.inputs.get(PROVIDER_KEY) == old.resource.inputs.get(PROVIDER_KEY)
            });
            if namesake && self.reach.moved(run, &old.config, &self.state.config.values)?.is_empty() {
                self.warn("the new resource has the old one's id, so it has taken its place and nothing is deleted");
                self.state.replaced.remove(index);
                self.save()?;
            }
        }
        Ok(())
    }

    /// Two configurations that the provider calls different may still lead to one place.
    fn require_survival(&mut self, run: &Run, new: &Resource) -> Result<()> {
        if !matches!(self.reach.provider(run)?.read(run, new), Ok(None)) {
            return Ok(());
        }
        self.state.resource = None;
        self.save()?;
        Err(self.refusal("deleting the old resource removed the new one too, as they were the same; update with --replace to make it again"))
    }

    /// The outer error means that the call was not made.
    fn attempt<T>(&mut self, pending: Pending, call: impl FnOnce() -> Result<T>) -> Result<Result<T>> {
        let before = self.state.pending.replace(pending);
        let answer = self.save().map(|()| call());
        let untouched = |error: &Error| !error.is_uncertain() && error.partial().is_none();
        if answer.as_ref().map_or(true, |answer| answer.as_ref().is_err_and(untouched)) {
            self.state.pending = before;
        }
        answer
    }

    /// Writes what came of a call. If that fails, the news is too precious to drop.
    fn conclude<T>(&mut self, answer: Result<T>) -> Result<T> {
        let Err(unsaved) = self.save() else { return answer.inspect_err(|_| self.explain()) };
        let fate = match self.rescue() {
            Ok(path) => format!("what it should hold is in {path}"),
            Err(_) => format!("the resource's id is {}", self.resource().map(Resource::id_value).unwrap_or_default()),
        };
        answer.err().into_iter().for_each(|error| self.warn(error));
        let origin = Origin { plugin: self.path.display().to_string(), operation: "Saving" };
        Err(Failure {
            origin,
            message: format!("{unsaved}; {fate}"),
            partial: self.state.resource.clone(),
            ..Failure::default()
        }
        .into())
    }

    fn rescue(&mut self) -> io::Result<String> {
        let text = self.state.to_text(&mut self.vault).map_err(io::Error::other)?;
        let mut copy =
            tempfile::Builder::new().prefix("provhost-record-").suffix(".json").tempfile_in(self.host.temp_dir())?;
        copy.write_all(text.as_bytes())?;
        Ok(copy.keep()?.1.display().to_string())
    }

    pub(super) fn save(&mut self) -> Result<()> {
        if let Some(resource) = &mut self.state.resource {
            self.state.options.mark(resource);
            // An input that the provider calls secret is one, in every copy of it that we keep.
            restore_marks(&resource.outputs, &mut resource.inputs);
            restore_marks(&resource.inputs, &mut self.state.inputs);
        }
        let text = self.state.to_text(&mut self.vault).map_err(|error| self.refusal(error))?;
        self.file.write(&text).map_err(|error| Error::io(format!("write the record {}", self.path.display()), &error))
    }

    pub(super) fn remove(&self) -> Result<()> {
        self.file.remove().map_err(|error| Error::io(format!("remove the record {}", self.path.display()), &error))
    }
}

/// The resource that exists after a call, whether or not it succeeded.
fn outcome(answer: &Result<Resource>) -> Option<&Resource> {
    answer.as_ref().map_or_else(Error::partial, Some)
}
