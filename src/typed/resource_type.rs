//! The [`ResourceType`] trait, and the [`Provider`] that calls one implementation of it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::calls::{self, Result, Stored, mutation_error, read_only_error};
use super::convert::to_map;
use crate::error::Error;
use crate::provider::{CheckRequest, CreateRequest, DeleteRequest, Diff, DiffRequest, Provider, UpdateRequest};
use crate::resource::Resource;
use crate::run::Context;
use crate::value::Map;

/// An existing resource of the type `R`: its [id](Stored::id), [inputs](Stored::inputs) and [outputs](Stored::outputs).
pub type Existing<'a, R> = Stored<'a, <R as ResourceType>::Inputs, <R as ResourceType>::Outputs>;

/// One kind of resource in a typed provider. `create`, `read` and `delete` are required.
///
/// A resource's state is its inputs together with its outputs, so `Outputs` needs only what the provider adds.
///
/// Methods are called from many threads at once, and one that takes long should watch [`Context::stopped`]. A panic
/// fails that one call. A preview calls only `check` and `diff`.
#[allow(unused_variables)]
pub trait ResourceType: 'static {
    /// The configured provider, such as an API client. All resource types of one [`Definition`](super::Definition)
    /// share it.
    type Provider: Send + Sync + 'static;
    /// A struct of the resource's inputs. Its doc comment describes the resource in the schema.
    type Inputs: Serialize + DeserializeOwned + JsonSchema;
    /// A struct of the values that the provider adds, or `()`. An output hides an input of the same name.
    ///
    /// Copies of secret inputs are marked for you. Make any other secret a [`Secret`](crate::Secret).
    type Outputs: Serialize + DeserializeOwned + JsonSchema;

    /// The inputs whose change replaces the resource, under their serialized names. `*` stands for every input.
    const REPLACES: &[&str] = &[];
    /// The outputs that an update never changes. The preview of an update knows these, and no others.
    const STABLE: &[&str] = &[];
    /// Whether a replacement deletes the old resource first. Set it if the two could have the same name.
    const DELETE_BEFORE_REPLACE: bool = false;

    /// Validates the inputs, beyond what their types say, and may fill in more. `olds` is `None` for a new resource.
    ///
    /// It is skipped in a preview if an input is unknown and its field cannot hold an unknown. A
    /// [`MaybeUnknown`](crate::MaybeUnknown) field can hold one.
    ///
    /// # Errors
    ///
    /// Return [`Error::property`] to refuse an input.
    fn check(
        provider: &Self::Provider,
        cx: &Context,
        olds: Option<Self::Inputs>,
        news: Self::Inputs,
    ) -> Result<Self::Inputs> {
        Ok(news)
    }

    /// Returns what new inputs would change. [`REPLACES`](Self::REPLACES) is applied to the answer. Like `check`, it is
    /// skipped if an unknown input does not fit its field.
    ///
    /// # Errors
    ///
    /// An error fails the diff. The default returns [`Error::Unimplemented`]. For that error, and when this method is
    /// skipped, the old and new inputs are compared instead.
    fn diff(provider: &Self::Provider, cx: &Context, old: Existing<Self>, news: Self::Inputs) -> Result<Diff> {
        Err(Error::unimplemented().into())
    }

    /// Creates a resource, and returns its id and outputs.
    ///
    /// # Errors
    ///
    /// Return [`Error::failed`] if nothing was created, or [`partial`](super::partial) if the resource exists in spite
    /// of the failure.
    fn create(provider: &Self::Provider, cx: &Context, inputs: Self::Inputs) -> Result<(String, Self::Outputs)>;

    /// Returns the inputs that describe a resource as it is now, and its outputs. Returns `None` if it is gone.
    ///
    /// This is also how a resource is imported, and `old` may then have only an id. So take an input that cannot be read
    /// back, such as a password, from `old.inputs().ok()`.
    ///
    /// # Errors
    ///
    /// An error fails the refresh or import.
    #[allow(clippy::type_complexity, reason = "an alias would hide the two types that the method has to return")]
    fn read(
        provider: &Self::Provider,
        cx: &Context,
        old: Existing<Self>,
    ) -> Result<Option<(Self::Inputs, Self::Outputs)>>;

    /// Changes a resource in place, and returns its new outputs.
    ///
    /// # Errors
    ///
    /// Return [`Error::failed`] if nothing changed, or [`partial`](super::partial) with the outputs that it has now. By
    /// default the update fails if any input has changed.
    fn update(
        provider: &Self::Provider,
        cx: &Context,
        old: Existing<Self>,
        news: Self::Inputs,
    ) -> Result<Self::Outputs> {
        Err(Error::unimplemented().into())
    }

    /// Deletes a resource. Succeed if it is already gone.
    ///
    /// # Errors
    ///
    /// Return [`Error::failed`] if the resource is unchanged. See [`Result`] for other errors.
    fn delete(provider: &Self::Provider, cx: &Context, old: Existing<Self>) -> Result<()>;
}

/// Returns the [`Provider`] that calls the methods of `R`. It lets a definition hold resources of different types.
pub(super) fn bind<R: ResourceType>(provider: Arc<R::Provider>) -> Box<dyn Provider> {
    Box::new(Methods::<R>(provider))
}

struct Methods<R: ResourceType>(Arc<R::Provider>);

impl<R: ResourceType> Provider for Methods<R> {
    fn check(&self, cx: &Context, request: &CheckRequest) -> crate::Result<Map> {
        calls::check(request, |olds, news| R::check(&self.0, cx, olds, news))
    }

    fn diff(&self, cx: &Context, request: &DiffRequest) -> crate::Result<Diff> {
        Ok(calls::diff(request, |old, news| R::diff(&self.0, cx, old, news))?.unwrap_or_default())
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> crate::Result<Resource> {
        calls::create(request, |inputs| R::create(&self.0, cx, inputs))
    }

    fn read(&self, cx: &Context, old: &Resource) -> crate::Result<Option<Resource>> {
        let Some((inputs, outputs)) = R::read(&self.0, cx, Stored::new(old)).map_err(read_only_error)? else {
            return Ok(None);
        };
        Ok(Some(Resource::new(&old.urn, &old.id, to_map(&outputs)?).with_inputs(to_map(&inputs)?)))
    }

    fn update(&self, cx: &Context, request: &UpdateRequest) -> crate::Result<Resource> {
        calls::update(request, |old, news| R::update(&self.0, cx, old, news))
    }

    fn delete(&self, cx: &Context, request: &DeleteRequest) -> crate::Result<()> {
        R::delete(&self.0, cx, Stored::new(&request.resource)).map_err(mutation_error)
    }
}
