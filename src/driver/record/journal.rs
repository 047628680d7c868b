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
use crate::error::{Error, Failure, Origin, Result};
use crate::host::{Config, Plan, ProviderHandle};
use crate::resource::Resource;
use crate::run::Run;
use crate::value::Map;

impl Record<'_> {
    /// `old_config` is what reaches the resource that this one replaces, if the present configuration does not.
    pub(super) fn create_resource(
        &mut self,
        run: &Run,
        inputs: Map,
        checked: Map,
        old_config: Option<Map>,
    ) -> Result<()> {
        let (provider, urn) = (self.provider(run)?, self.state.urn.clone());
        let first = self.file.read().is_ok_and(|text| text.is_none());
        let answer =
            self.attempt(Pending::Create(inputs.clone()), || provider.create_checked(run, &urn, checked, false))?;
        if let Some(resource) = outcome(&answer) {
            self.adopt(inputs, resource.clone(), old_config);
            self.state.tainted = answer.is_err();
        } else if first && self.state.pending.is_none() {
            return self.remove().and(answer.map(drop));
        }
        self.conclude(answer.map(drop))
    }

    pub(super) fn update_resource(&mut self, run: &Run, old: &Resource, inputs: Map, plan: Plan) -> Result<()> {
        let provider = self.provider(run)?;
        let answer = self.attempt(Pending::Update(inputs.clone()), || provider.apply(run, old, plan, false))?;
        self.state.resource = Some(outcome(&answer).unwrap_or(old).clone());
        if answer.is_ok() {
            (self.state.inputs, self.state.config, self.state.pending) = (inputs, self.config.clone(), None);
        }
        self.conclude(answer.map(drop))
    }

    /// `config` is what reaches the resource, if the present configuration does not.
    pub(super) fn delete_resource(&mut self, run: &Run, config: Option<Map>) -> Result<()> {
        let Some(old) = self.state.resource.clone() else { return Ok(()) };
        let answer = self.with_provider(run, config, |record, provider| {
            record.attempt(Pending::Delete, || provider.delete(run, &old))
        })?;
        match &answer {
            Ok(()) => (self.state.resource, self.state.tainted, self.state.pending) = (None, false, None),
            Err(error) => self.state.resource = Some(error.partial().unwrap_or(&old).clone()),
        }
        self.conclude(answer)
    }

    /// Being listed as replaced is what marks these deletes as pending.
    pub(super) fn delete_replaced(&mut self, run: &Run) -> Result<()> {
        while let Some(old) = self.state.replaced.last().cloned() {
            let answer = self.with_provider(run, old.config, |_, provider| provider.delete(run, &old.resource));
            answer.inspect_err(|_| {
                self.warn("it still holds a resource that was replaced; the next update or delete tries again")
            })?;
            self.state.replaced.pop();
            self.save()?;
        }
        Ok(())
    }

    fn with_provider<T>(
        &mut self,
        run: &Run,
        other_config: Option<Map>,
        work: impl FnOnce(&mut Self, &ProviderHandle) -> Result<T>,
    ) -> Result<T> {
        let Some(values) = other_config else { return self.provider(run).and_then(|provider| work(self, &provider)) };
        // An attached provider can have only one configuration at a time.
        self.provider.take().inspect(ProviderHandle::close);
        let provider = self.start_provider(run, Config { values, ..self.config.clone() })?;
        let result = work(self, &provider);
        provider.close();
        result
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
    fn conclude(&mut self, answer: Result<()>) -> Result<()> {
        if let Err(unsaved) = self.save() {
            let fate = match self.rescue() {
                Ok(path) => format!("what it should hold is in {path}"),
                Err(_) => format!("the resource's id is {}", self.id().unwrap_or_default()),
            };
            let origin = Origin { plugin: self.path.display().to_string(), operation: "Saving" };
            let failure = Failure {
                origin,
                message: format!("{unsaved}; {fate}"),
                partial: self.state.resource.clone(),
                ..Failure::default()
            };
            answer.inspect_err(|error| self.warn(error)).ok();
            return Err(failure.into());
        }
        if answer.is_err() {
            self.explain_pending();
            if self.state.tainted && self.state.pending.is_none() {
                self.warn("it holds a resource that was only partly created; replace or delete it");
            }
        }
        answer
    }

    fn rescue(&mut self) -> io::Result<String> {
        let text = self.state.to_text(&mut self.vault).map_err(io::Error::other)?;
        let mut copy = tempfile::Builder::new().prefix("provhost-record-").suffix(".json").tempfile()?;
        copy.write_all(text.as_bytes())?;
        Ok(copy.keep()?.1.display().to_string())
    }

    pub(super) fn save(&mut self) -> Result<()> {
        let text = self.state.to_text(&mut self.vault).map_err(|error| self.refusal(error))?;
        self.file.write(&text).map_err(|error| Error::io(format!("write the record {}", self.path.display()), &error))
    }

    pub(super) fn remove(&self) -> Result<()> {
        self.file.remove().map_err(|error| Error::io(format!("remove the record {}", self.path.display()), &error))
    }

    fn pending_text(&self) -> Option<&'static str> {
        Some(match (self.state.pending.as_ref()?, &self.state.resource) {
            (Pending::Create(_), None) => {
                "a create did not finish, so its resource may exist. If it does, import it into this record; if not, remove this file"
            }
            (Pending::Create(_), Some(_)) => {
                "a replacement did not finish, so a second resource may exist. If it does, import it into this record; \
                 reading the record forgets it"
            }
            (Pending::Update(_), _) => {
                "an update did not finish, so the resource may differ from this record; read it, or update it again"
            }
            (Pending::Delete, _) => "a delete did not finish, so the resource may be gone; read it, or delete it again",
        })
    }

    pub(super) fn explain_pending(&self) {
        self.pending_text().into_iter().for_each(|text| self.warn(text));
    }

    /// Going on would overwrite the only evidence of a resource.
    pub(super) fn require_no_pending_create(&self) -> Result<()> {
        let text = self.pending_text().filter(|_| matches!(self.state.pending, Some(Pending::Create(_))));
        text.map_or(Ok(()), |text| Err(self.refusal(text)))
    }
}

/// The resource that exists after a call, whether or not it succeeded.
fn outcome(answer: &Result<Resource>) -> Option<&Resource> {
    answer.as_ref().map_or_else(Error::partial, Some)
}
