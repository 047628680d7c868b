//! Implements [`Provider`] for one value of a [`Dynamic`] type.

use super::encoding::invalid_provider;
use super::{Dynamic, Settings};
use crate::error::{Error, Result};
use crate::provider::*;
use crate::resource::Resource;
use crate::run::Context;
use crate::typed::calls::{self, Stored, mutation_error, read_only_error, with_replacements};
use crate::typed::convert::to_map;
use crate::value::{Map, Value};

/// A pointer to [`load`] for one type of provider, which lets a registry hold providers of different types.
pub(super) type Load = fn(&Context, &Value, &Settings) -> Result<Box<dyn Provider>>;

/// Deserializes a provider from its state, and configures it.
pub(super) fn load<D: Dynamic>(cx: &Context, state: &Value, settings: &Settings) -> Result<Box<dyn Provider>> {
    let mut provider: D = state.to_serde_without_path().map_err(|error| {
        let mut reason = String::from("holds a state that its type cannot read");
        // The name of a missing field comes from the type. Any other message may quote the state, which is secret.
        if error.to_string().starts_with("missing field") {
            reason = format!("{reason}: {error}");
        }
        invalid_provider(reason)
    })?;
    provider.configure(cx, settings).map_err(read_only_error)?;
    Ok(Box::new(Methods(provider)))
}

/// The [`Provider`] that calls one of the user's [`Dynamic`] values.
struct Methods<D>(D);

impl<D: Dynamic> Provider for Methods<D> {
    fn check(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        calls::check(request, |olds, news| self.0.check(cx, olds, news))
    }

    fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        Ok(match calls::diff(request, |old, news| self.0.diff(cx, old, news))? {
            Some(diff) => diff,
            // With nothing in that list, the host does the comparing.
            None if D::REPLACES.is_empty() => Diff::default(),
            None => with_replacements(Diff::of_inputs(&request.resource.inputs, &request.news), D::REPLACES),
        })
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        calls::create(request, |inputs| self.0.create(cx, inputs))
    }

    fn update(&self, cx: &Context, request: &UpdateRequest) -> Result<Resource> {
        calls::update(request, |old, news| self.0.update(cx, old, news))
    }

    fn read(&self, cx: &Context, old: &Resource) -> Result<Option<Resource>> {
        let outputs = match self.0.read(cx, Stored::new(old)).map_err(read_only_error) {
            Ok(Some(outputs)) => to_map(&outputs)?,
            Ok(None) => return Ok(None),
            Err(Error::Unimplemented { .. }) => old.outputs.clone(),
            Err(error) => return Err(error),
        };
        Ok(Some(Resource::new(&old.urn, &old.id, outputs)))
    }

    fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        self.0.delete(cx, Stored::new(&request.resource)).map_err(mutation_error)
    }
}
