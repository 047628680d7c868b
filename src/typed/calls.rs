//! Makes a provider's calls to the user's typed methods, for typed and dynamic providers alike.
//!
//! Each function converts a request to the user's types, calls the method, and converts its answer or its error. It
//! also supplies the default behaviour of a method that the user has left out.

use std::fmt;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::convert::{from_map, parse_inputs, parse_preview_inputs, to_map};
use crate::error::{Error, Failure};
use crate::provider::{CheckRequest, CreateRequest, Diff, DiffRequest, UpdateRequest};
use crate::resource::Resource;
use crate::value::{Map, dynamic_code};

/// The result of your own methods. `?` works on any error type, such as `io::Error`.
///
/// If a create, update or delete fails with anything but a [`provhost::Error`](Error), the host cannot know whether it
/// changed something. Return [`Error::failed`] to say that nothing changed, or [`partial`] to say what did.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The error in a [`Result`].
type UserError = Box<dyn std::error::Error + Send + Sync>;

/// In a list of the inputs that replace a resource, this stands for all of them.
pub(super) const EVERY_INPUT: &str = "*";

/// An existing resource as it was stored, with inputs of type `I` and outputs of type `O`.
///
/// Its properties are converted only when they are asked for, since a resource that is being imported has none yet.
pub struct Stored<'a, I, O> {
    resource: &'a Resource,
    types: PhantomData<fn() -> (I, O)>,
}

impl<'a, I: DeserializeOwned, O: DeserializeOwned> Stored<'a, I, O> {
    /// Wraps a resource. Use it to call your own methods in a test.
    pub fn new(resource: &'a Resource) -> Self {
        Stored { resource, types: PhantomData }
    }

    /// Returns the id that `create` gave it.
    pub fn id(&self) -> &str {
        &self.resource.id
    }

    /// Returns the inputs that it was last given.
    ///
    /// # Errors
    ///
    /// Fails if the stored inputs do not fit their type.
    pub fn inputs(&self) -> crate::Result<I> {
        from_map(&self.resource.inputs).map_err(|error| Error::failed(format_args!("its old inputs: {error}")))
    }

    /// Returns its last stored outputs.
    ///
    /// # Errors
    ///
    /// Fails if the stored outputs do not fit their type.
    pub fn outputs(&self) -> crate::Result<O> {
        from_map(&self.resource.outputs).map_err(|error| Error::failed(format_args!("its old state: {error}")))
    }
}

impl<I, O> fmt::Debug for Stored<'_, I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.resource.fmt(f)
    }
}

/// Returns the error for a create or update that failed, but after which the resource exists.
///
/// The error carries the id and outputs, so that the host can keep track of the resource.
pub fn partial(reason: impl fmt::Display, id: impl Into<String>, outputs: &impl Serialize) -> Error {
    // If the state cannot be converted, the id alone still keeps the host from losing the resource.
    Error::with_partial(reason, Resource::new("", id, to_map(outputs).unwrap_or_default()))
}

/// Calls `method` with the old and new inputs, unless an unknown keeps the new ones from fitting their type.
pub(crate) fn check<I: Serialize + DeserializeOwned>(
    CheckRequest { olds, news, .. }: &CheckRequest,
    method: impl FnOnce(Option<I>, I) -> Result<I>,
) -> crate::Result<Map> {
    let Some(inputs) = parse_preview_inputs(news)? else { return Ok(news.clone()) };
    let olds = if olds.is_empty() { None } else { from_map(olds).ok() };
    to_map(&method(olds, inputs).map_err(read_only_error)?)
}

/// Returns the diff that `method` finds. Returns `None` if it is not implemented, or if an unknown keeps the new inputs
/// from fitting their type.
pub(crate) fn diff<I: DeserializeOwned, O: DeserializeOwned>(
    request: &DiffRequest,
    method: impl FnOnce(Stored<I, O>, I) -> Result<Diff>,
) -> crate::Result<Option<Diff>> {
    let Some(inputs) = parse_preview_inputs(&request.news)? else { return Ok(None) };
    match method(Stored::new(&request.resource), inputs).map_err(read_only_error) {
        Err(Error::Unimplemented { .. }) => Ok(None),
        result => result.map(Some),
    }
}

/// Returns the diff with each changed property that `replaces` lists added to those that replace the resource.
pub(crate) fn with_replacements(mut diff: Diff, replaces: &[impl AsRef<str>]) -> Diff {
    for key in &diff.changed {
        if is_listed(key, replaces) && !diff.replaces.contains(key) {
            diff.replaces.push(key.clone());
        }
    }
    diff
}

/// Whether a list of properties has this key, or stands for them all.
pub(super) fn is_listed(key: &str, list: &[impl AsRef<str>]) -> bool {
    list.iter().any(|listed| listed.as_ref() == EVERY_INPUT || listed.as_ref() == key)
}

pub(crate) fn create<I: DeserializeOwned, O: Serialize>(
    request: &CreateRequest,
    method: impl FnOnce(I) -> Result<(String, O)>,
) -> crate::Result<Resource> {
    let (id, outputs) = method(parse_inputs(&request.inputs)?).map_err(mutation_error)?;
    with_outputs(Resource::new(&request.urn, id, Map::new()), &outputs)
}

/// Calls `method`. If it is not implemented, the update succeeds only if no input has changed.
pub(crate) fn update<I: DeserializeOwned, O: Serialize + DeserializeOwned>(
    UpdateRequest { resource: old, news, .. }: &UpdateRequest,
    method: impl FnOnce(Stored<I, O>, I) -> Result<O>,
) -> crate::Result<Resource> {
    let unchanged = Resource::new(&old.urn, &old.id, old.outputs.clone());
    match method(Stored::new(old), parse_inputs(news)?).map_err(mutation_error) {
        Ok(outputs) => with_outputs(unchanged, &outputs),
        Err(Error::Unimplemented { .. }) => {
            require_same_inputs(old, news)?;
            Ok(unchanged)
        }
        Err(error) => Err(error),
    }
}

/// Fails if any input but `__provider` has changed.
fn require_same_inputs(old: &Resource, news: &Map) -> crate::Result<()> {
    match Diff::of_inputs(&old.inputs, news).changed.iter().find(|key| !dynamic_code::is_key(key)) {
        Some(key) => {
            Err(Error::property(key, "cannot change, as the provider has no `update` and `REPLACES` does not list it"))
        }
        None => Ok(()),
    }
}

/// Sets a resource's outputs. If they cannot be converted, the resource still exists, so the error carries it.
fn with_outputs(resource: Resource, outputs: &impl Serialize) -> crate::Result<Resource> {
    match to_map(outputs) {
        Ok(outputs) => Ok(Resource { outputs, ..resource }),
        Err(error) => Err(Error::with_partial(error, resource)),
    }
}

/// Converts the error of a method that changes nothing.
pub(crate) fn read_only_error(error: UserError) -> Error {
    match error.downcast::<Error>() {
        Ok(error) => *error,
        Err(other) => Error::failed(message_with_causes(&*other)),
    }
}

/// Converts the error of a create, update or delete. Unless it is one of ours, its effect is uncertain.
pub(crate) fn mutation_error(error: UserError) -> Error {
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
