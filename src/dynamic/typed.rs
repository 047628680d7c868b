//! A [`Dynamic`] as a [`Provider`]: converts to and from its types, and supplies its defaults.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::encoding::refusal;
use super::{Dynamic, Existing, Settings};
use crate::error::{Error, Failure, Result};
use crate::formats::check_depth;
use crate::provider::*;
use crate::resource::Resource;
use crate::run::Context;
use crate::value::{Map, Value, dynamic_code};

/// Deserializes a state, and configures the result.
pub(super) type Revive = fn(&Context, &Value, &Settings) -> Result<Box<dyn Provider>>;

pub(super) fn revive<D: Dynamic>(cx: &Context, state: &Value, settings: &Settings) -> Result<Box<dyn Provider>> {
    let mut provider: D = state.to_serde_unnamed().map_err(|error| {
        // The name of a missing field comes from the type. Any other message may quote the state.
        let detail = Some(error.to_string()).filter(|text| text.starts_with("missing field"));
        refusal(format!(
            "holds a state that its type cannot read{}",
            detail.map(|text| format!(": {text}")).unwrap_or_default()
        ))
    })?;
    provider.configure(cx, settings).map_err(harmless)?;
    Ok(Box::new(Typed(provider)))
}

struct Typed<D>(D);

/// The user's types never see `__provider`.
pub(super) fn from_map<T: DeserializeOwned>(map: &Map) -> Result<T> {
    let own: Map = map
        .iter()
        .filter(|(key, _)| !dynamic_code::is_key(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    own.to_serde().or_else(|error| Value::Null.to_serde().ok().filter(|_| own.is_empty()).ok_or(error))
}

pub(super) fn to_map(source: &impl Serialize) -> Result<Map> {
    let value = Value::from_serde(source)?;
    if value.expose().is_null() {
        return Ok(Map::new());
    }
    let unfit = |_| Error::Invalid("a resource's properties have to be a struct or a map".into());
    let map = Map::try_from(value).map_err(unfit)?;
    check_depth(&map)?;
    Ok(map)
}

fn inputs<T: DeserializeOwned>(news: &Map) -> Result<T> {
    from_map(news).map_err(|error| Error::property("", error.to_string()))
}

/// `None` where the type has no room for a preview's unknowns.
fn previewed<T: DeserializeOwned>(news: &Map) -> Result<Option<T>> {
    let unknown = news.values().any(Value::contains_unknown);
    inputs(news).map(Some).or_else(|error| if unknown { Ok(None) } else { Err(error) })
}

fn existing<D>(resource: &Resource) -> Existing<'_, D> {
    Existing { resource, kind: PhantomData }
}

fn ours(error: Box<dyn std::error::Error + Send + Sync>, foreign: fn(String) -> Error) -> Error {
    error.downcast().map_or_else(
        |other| {
            let causes = std::iter::successors(Some(&*other as &dyn std::error::Error), |each| each.source());
            foreign(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
        },
        |ours| *ours,
    )
}

/// From a method that changes nothing.
fn harmless(error: Box<dyn std::error::Error + Send + Sync>) -> Error {
    ours(error, Error::failed)
}

fn uncertain(error: Box<dyn std::error::Error + Send + Sync>) -> Error {
    ours(error, |message| Failure { unclassified: true, ..Failure::new(message).with_uncertain_effect() }.into())
}

/// A resource whose state cannot be converted exists all the same.
fn made(resource: Resource, outputs: &impl Serialize) -> Result<Resource> {
    match to_map(outputs) {
        Ok(outputs) => Ok(Resource { outputs, ..resource }),
        Err(error) => Err(Error::with_partial(error, resource)),
    }
}

impl<D: Dynamic> Provider for Typed<D> {
    fn check(&self, cx: &Context, CheckRequest { olds, news, .. }: &CheckRequest) -> Result<Map> {
        let Some(typed) = previewed(news)? else { return Ok(news.clone()) };
        let olds = Some(olds).filter(|olds| !olds.is_empty()).and_then(|olds| from_map(olds).ok());
        to_map(&self.0.check(cx, olds, typed).map_err(harmless)?)
    }

    fn diff(&self, cx: &Context, DiffRequest { resource, news, .. }: &DiffRequest) -> Result<Diff> {
        match previewed(news)?.map(|typed| self.0.diff(cx, existing(resource), typed).map_err(harmless)) {
            None | Some(Err(Error::Unimplemented { .. })) if D::REPLACES.is_empty() => Ok(Diff::default()),
            None | Some(Err(Error::Unimplemented { .. })) => {
                let diff = Diff::of_inputs(&resource.inputs, news);
                let replaces =
                    diff.changed.iter().filter(|key| D::REPLACES.iter().any(|each| each == key || *each == "*"));
                Ok(Diff { replaces: replaces.cloned().collect(), ..diff })
            }
            Some(answer) => answer,
        }
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        let (id, outputs) = self.0.create(cx, inputs(&request.inputs)?).map_err(uncertain)?;
        made(Resource::new(&request.urn, id, Map::new()), &outputs)
    }

    fn update(&self, cx: &Context, UpdateRequest { resource: old, news, .. }: &UpdateRequest) -> Result<Resource> {
        let same = Resource::new(&old.urn, &old.id, old.outputs.clone());
        match self.0.update(cx, existing(old), inputs(news)?).map_err(uncertain) {
            Ok(outputs) => made(same, &outputs),
            Err(Error::Unimplemented { .. }) => {
                match Diff::of_inputs(&old.inputs, news).changed.iter().find(|key| !dynamic_code::is_key(key)) {
                    Some(key) => Err(Error::property(
                        key,
                        "cannot change, as the provider has no `update` and `REPLACES` does not list it",
                    )),
                    None => Ok(same),
                }
            }
            Err(error) => Err(error),
        }
    }

    fn read(&self, cx: &Context, old: &Resource) -> Result<Option<Resource>> {
        let outputs = match self.0.read(cx, existing(old)).map_err(harmless) {
            Err(Error::Unimplemented { .. }) => Some(old.outputs.clone()),
            found => found?.as_ref().map(to_map).transpose()?,
        };
        Ok(outputs.map(|outputs| Resource::new(&old.urn, &old.id, outputs)))
    }

    fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        self.0.delete(cx, existing(&request.resource)).map_err(uncertain)
    }
}
