//! Implements [`Provider`] for a [`Dynamic`]: converts properties to and from its types, and supplies the default
//! behaviour of the methods that it leaves out.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::encoding::invalid_provider;
use super::{Dynamic, Existing, Settings};
use crate::error::{Error, Failure, Result};
use crate::formats::check_depth;
use crate::provider::*;
use crate::resource::Resource;
use crate::run::Context;
use crate::value::{Map, Value, dynamic_code};

/// The error of a [`Dynamic`]'s methods.
type UserError = Box<dyn std::error::Error + Send + Sync>;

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
    Ok(Box::new(Typed(provider)))
}

/// The [`Provider`] that calls one of the user's [`Dynamic`] values.
struct Typed<D>(D);

/// Converts properties to one of the user's types, which never see `__provider`.
pub(super) fn from_map<T: DeserializeOwned>(map: &Map) -> Result<T> {
    let visible = map.iter().filter(|(key, _)| !dynamic_code::is_key(key));
    let visible: Map = visible.map(|(key, value)| (key.clone(), value.clone())).collect();
    match visible.to_serde() {
        // `()` has no properties, but deserializes only from null.
        Err(error) if visible.is_empty() => Value::Null.to_serde().map_err(|_| error),
        result => result,
    }
}

/// Converts one of the user's types to properties.
pub(super) fn to_map(source: &impl Serialize) -> Result<Map> {
    let value = Value::from_serde(source)?;
    if value.expose().is_null() {
        return Ok(Map::new());
    }
    let not_a_map = |_| Error::Invalid("a resource's properties have to be a struct or a map".into());
    let map = Map::try_from(value).map_err(not_a_map)?;
    check_depth(&map)?;
    Ok(map)
}

/// Converts new inputs to the user's type. If they do not fit, the error refuses them as invalid inputs.
fn parse_inputs<T: DeserializeOwned>(news: &Map) -> Result<T> {
    from_map(news).map_err(|error| Error::property("", error.to_string()))
}

/// Like [`parse_inputs`], but returns `None` if the inputs contain an unknown and do not fit the type.
fn parse_preview_inputs<T: DeserializeOwned>(news: &Map) -> Result<Option<T>> {
    match parse_inputs(news) {
        Ok(inputs) => Ok(Some(inputs)),
        Err(_) if news.values().any(Value::contains_unknown) => Ok(None),
        Err(error) => Err(error),
    }
}

fn existing<D>(resource: &Resource) -> Existing<'_, D> {
    Existing { resource, kind: PhantomData }
}

/// Converts the error of a method that changes nothing.
fn read_only_error(error: UserError) -> Error {
    match error.downcast::<Error>() {
        Ok(error) => *error,
        Err(other) => Error::failed(message_with_causes(&*other)),
    }
}

/// Converts the error of a create, update or delete. Unless it is one of ours, its effect is uncertain.
fn mutation_error(error: UserError) -> Error {
    match error.downcast::<Error>() {
        Ok(error) => *error,
        Err(other) => {
            let failure = Failure::new(message_with_causes(&*other)).with_uncertain_effect();
            Failure { unclassified: true, ..failure }.into()
        }
    }
}

fn message_with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Sets a resource's outputs. If they cannot be converted, the resource still exists, so the error carries it.
fn with_outputs(resource: Resource, outputs: &impl Serialize) -> Result<Resource> {
    match to_map(outputs) {
        Ok(outputs) => Ok(Resource { outputs, ..resource }),
        Err(error) => Err(Error::with_partial(error, resource)),
    }
}

/// Compares the inputs, and applies [`Dynamic::REPLACES`]. With nothing in that list, the host does the comparing.
fn default_diff<D: Dynamic>(old: &Resource, news: &Map) -> Diff {
    if D::REPLACES.is_empty() {
        return Diff::default();
    }
    let diff = Diff::of_inputs(&old.inputs, news);
    let any_change_replaces = D::REPLACES.contains(&"*");
    let replaces = diff.changed.iter().filter(|key| any_change_replaces || D::REPLACES.contains(&key.as_str()));
    Diff { replaces: replaces.cloned().collect(), ..diff }
}

/// Fails if any input but `__provider` has changed. This is the update of a provider that has no `update`.
fn require_same_inputs(old: &Resource, news: &Map) -> Result<()> {
    match Diff::of_inputs(&old.inputs, news).changed.iter().find(|key| !dynamic_code::is_key(key)) {
        Some(key) => {
            Err(Error::property(key, "cannot change, as the provider has no `update` and `REPLACES` does not list it"))
        }
        None => Ok(()),
    }
}

impl<D: Dynamic> Provider for Typed<D> {
    fn check(&self, cx: &Context, CheckRequest { olds, news, .. }: &CheckRequest) -> Result<Map> {
        let Some(inputs) = parse_preview_inputs(news)? else { return Ok(news.clone()) };
        let olds = if olds.is_empty() { None } else { from_map(olds).ok() };
        to_map(&self.0.check(cx, olds, inputs).map_err(read_only_error)?)
    }

    fn diff(&self, cx: &Context, DiffRequest { resource, news, .. }: &DiffRequest) -> Result<Diff> {
        let Some(inputs) = parse_preview_inputs(news)? else { return Ok(default_diff::<D>(resource, news)) };
        match self.0.diff(cx, existing(resource), inputs).map_err(read_only_error) {
            Err(Error::Unimplemented { .. }) => Ok(default_diff::<D>(resource, news)),
            result => result,
        }
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        let (id, outputs) = self.0.create(cx, parse_inputs(&request.inputs)?).map_err(mutation_error)?;
        with_outputs(Resource::new(&request.urn, id, Map::new()), &outputs)
    }

    fn update(&self, cx: &Context, UpdateRequest { resource: old, news, .. }: &UpdateRequest) -> Result<Resource> {
        let unchanged = Resource::new(&old.urn, &old.id, old.outputs.clone());
        match self.0.update(cx, existing(old), parse_inputs(news)?).map_err(mutation_error) {
            Ok(outputs) => with_outputs(unchanged, &outputs),
            Err(Error::Unimplemented { .. }) => {
                require_same_inputs(old, news)?;
                Ok(unchanged)
            }
            Err(error) => Err(error),
        }
    }

    fn read(&self, cx: &Context, old: &Resource) -> Result<Option<Resource>> {
        let outputs = match self.0.read(cx, existing(old)).map_err(read_only_error) {
            Ok(Some(outputs)) => to_map(&outputs)?,
            Ok(None) => return Ok(None),
            Err(Error::Unimplemented { .. }) => old.outputs.clone(),
            Err(error) => return Err(error),
        };
        Ok(Some(Resource::new(&old.urn, &old.id, outputs)))
    }

    fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        self.0.delete(cx, existing(&request.resource)).map_err(mutation_error)
    }
}
