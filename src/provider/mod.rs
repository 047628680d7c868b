//! The [`Provider`] trait, its requests and answers, and the built-in [`Fs`] provider.
//!
//! One trait stands for a Pulumi or Terraform plugin in another process and for Rust code in this one. Any implementation can
//! be [hosted in process](crate::HostBuilder::provider) or [served as a plugin](crate::serve).

mod adapter;
mod components;
mod diff;
mod ephemeral;
mod exchange;
mod fs;
mod marks;
mod planning;
mod request_parts;
mod requests;
pub mod schema;
mod stored_object;

pub(crate) use adapter::Adapter;
pub use components::{
    CallRequest, CallResult, ConstructRequest, Constructed, CustomTimeouts, Dependencies, Deployment, ResourceOptions,
};
pub use diff::{Change, Changes, Diff, PropertyDiff};
pub use ephemeral::{EphemeralState, Opened};
pub use fs::Fs;
pub use marks::restore_marks;
pub(crate) use marks::simplify_unaccepted;
pub use planning::{Conventions, PlanRequest, PlanToken, Planned};
pub use requests::{
    CheckRequest, ConfigureRequest, CreateRequest, DeleteRequest, DiffRequest, Handshake, ImportRequest, InvokeRequest,
    ListEnd, ListRequest, Listed, MoveRequest, Package, Parameters, ProposedName, UpdateRequest,
};
use schema::{Schema, SchemaRequest};
use semver::Version;
pub(crate) use stored_object::StoredObject;

use crate::error::{Error, Result};
use crate::resource::{Resource, Urn};
use crate::run::Context;
use crate::value::Map;

/// The special values and requests that a provider accepts. The host works around those that it does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// It takes [`Value::Secret`](crate::Value::Secret). If not, it gets the plain content, and its results
    /// are marked again.
    pub secrets: bool,
    /// It takes [`Value::Reference`](crate::Value::Reference). If not, it gets the resource's id or URN.
    pub references: bool,
    /// It takes [`Value::Output`](crate::Value::Output) in `call` and `construct`. If not, it gets the value inside.
    pub outputs: bool,
    /// Its `create` and `update` honour `preview`. If not, it never sees one, and the inputs stand in for the outputs.
    pub preview: bool,
    /// Its `check` honours [`CheckRequest::autonaming`].
    pub autonaming: bool,
}

impl Capabilities {
    /// Returns these capabilities with `secrets` set.
    #[must_use]
    pub fn with_secrets(self) -> Capabilities {
        Capabilities { secrets: true, ..self }
    }

    /// Returns these capabilities with `references` set.
    #[must_use]
    pub fn with_references(self) -> Capabilities {
        Capabilities { references: true, ..self }
    }

    /// Returns these capabilities with `outputs` set.
    #[must_use]
    pub fn with_outputs(self) -> Capabilities {
        Capabilities { outputs: true, ..self }
    }

    /// Returns these capabilities with `preview` set.
    #[must_use]
    pub fn with_preview(self) -> Capabilities {
        Capabilities { preview: true, ..self }
    }
}

/// Receives the items of a stream. When it fails, stop and return its error.
pub type Sink<'a, T> = &'a mut dyn FnMut(T) -> Result<()>;

/// A provider of resources and functions. Implement only the methods that it needs.
///
/// Methods are called from many threads at once, and may block. One that takes long should watch
/// [`Context::stopped`]. A panic fails that one call.
///
/// # Errors
///
/// A method that is not implemented returns [`Error::unimplemented`], and its doc says what the host does then. Report
/// a bad input with [`Error::property`], a failure that left a resource behind with [`Error::with_partial`], and any other
/// failure with [`Error::failed`].
///
/// # Example
///
/// ```
/// use provhost::provider::{InvokeRequest, Provider};
/// use provhost::{Config, Context, Error, Host, Map, Result, props};
///
/// struct Greeter;
///
/// impl Provider for Greeter {
///     fn invoke(&self, _: &Context, request: &InvokeRequest) -> Result<Map> {
///         let name = request.args.get("name").ok_or_else(|| Error::property("name", "is required"))?;
///         Ok(props! { "greeting": format!("Hello, {name}") })
///     }
/// }
///
/// let host = Host::builder().provider("greeter", || Greeter).build()?;
/// let run = host.begin()?;
/// let greeter = host.provider(&run, "greeter", Config::default())?;
/// let answer = greeter.invoke(&run, "greeter:index:greet", props! { "name": "Ada" })?;
/// assert_eq!(answer["greeting"].as_str(), Some("Hello, Ada"));
/// # Ok::<(), Error>(())
/// ```
#[allow(unused_variables)]
#[allow(clippy::missing_errors_doc, reason = "the trait's own doc has them, once for all methods")]
pub trait Provider: Send + Sync + 'static {
    /// Receives the host's first call. Older versions of Pulumi do not make it.
    fn handshake(&self, cx: &Context, request: &Handshake) -> Result<()> {
        Ok(())
    }

    /// Returns the special values and requests that the provider accepts. By default, none.
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// Returns whether its resources follow Pulumi's lifecycle rules, which is the default, or Terraform's. A served
    /// provider is not asked.
    fn conventions(&self) -> Conventions {
        Conventions::Pulumi
    }

    /// Returns the provider's version, if it has one (`GetPluginInfo`).
    fn version(&self, cx: &Context) -> Result<Option<Version>> {
        Ok(None)
    }

    /// Turns a generic provider into the provider of one package.
    fn parameterize(&self, cx: &Context, parameters: &Parameters) -> Result<Package> {
        Err(Error::unimplemented())
    }

    /// Returns the schema, as JSON text, of the provider or of a package that it was parameterized with.
    fn schema(&self, cx: &Context, package: Option<&Package>) -> Result<String> {
        Err(Error::unimplemented())
    }

    /// Returns the schema as a typed view. By default it is read from what [`schema`](Provider::schema) returns. A
    /// served provider is not asked.
    fn typed_schema(&self, cx: &Context, request: &SchemaRequest) -> Result<Schema> {
        Schema::from_json(self.schema(cx, request.package.as_ref())?)
    }

    /// Returns the provider's full token for a type that the caller may have named in a short form. By default that is
    /// the same token. The host asks before it plans a new resource or imports one. A served provider is not asked.
    fn resolve_type(&self, cx: &Context, token: &str) -> Result<String> {
        Ok(token.into())
    }

    /// Validates a configuration and fills in its defaults. If unimplemented, it is used as it is.
    fn check_config(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        Err(Error::unimplemented())
    }

    /// Compares two configurations. If unimplemented, the answer is [`Changes::Unknown`].
    fn diff_config(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        Err(Error::unimplemented())
    }

    /// Receives the configuration, before any call about a resource or function.
    fn configure(&self, cx: &Context, request: &ConfigureRequest) -> Result<()> {
        Ok(())
    }

    /// Validates a resource's inputs and fills in their defaults. If unimplemented, they are used as they are.
    fn check(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        Err(Error::unimplemented())
    }

    /// Returns what new inputs would change. If unimplemented, the host compares the inputs.
    fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        Err(Error::unimplemented())
    }

    /// Plans a create, update or delete, and changes nothing. If unimplemented, the host plans an update with
    /// [`diff`](Provider::diff), and assumes that a create or delete is possible. A served provider is not asked.
    fn plan(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        Err(Error::unimplemented())
    }

    /// Creates a resource. If that fails after something was created, return [`Error::with_partial`].
    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        Err(Error::unimplemented())
    }

    /// Returns a resource's present state, or `None` if it is gone. If the answer has no inputs, the old ones are kept.
    fn read(&self, cx: &Context, resource: &Resource) -> Result<Option<Resource>> {
        Err(Error::unimplemented())
    }

    /// Finds an existing resource by its id, or returns `None` if there is none. The answer should have inputs that
    /// describe it.
    ///
    /// By default this is a [`read`](Provider::read) of a resource with no outputs. That is how Pulumi imports, and so
    /// what a served provider always gets.
    fn import(&self, cx: &Context, request: &ImportRequest) -> Result<Option<Resource>> {
        self.read(cx, &Resource::new(&request.urn, &request.id, Map::new()).with_inputs(request.inputs.clone()))
    }

    /// Like [`import`](Provider::import), for a request that has an [identity](ImportRequest::identity) in place of an id.
    /// A served provider is not asked.
    fn import_by_identity(&self, cx: &Context, request: &ImportRequest) -> Result<Option<Resource>> {
        Err(Error::unimplemented())
    }

    /// Converts the state of a resource of another type, and returns the resource as an [`import`](Provider::import)
    /// would. It changes nothing. A served provider is not asked.
    fn move_resource(&self, cx: &Context, request: &MoveRequest) -> Result<Option<Resource>> {
        Err(Error::unimplemented())
    }

    /// Lists one page of the resources of a type.
    fn list(&self, cx: &Context, request: &ListRequest, sink: Sink<Listed>) -> Result<ListEnd> {
        Err(Error::unimplemented())
    }

    /// Changes a resource in place. Its id cannot change: have `diff` ask for a replacement instead.
    fn update(&self, cx: &Context, request: &UpdateRequest) -> Result<Resource> {
        Err(Error::unimplemented())
    }

    /// Deletes a resource. Succeed if it is already gone.
    fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        Err(Error::unimplemented())
    }

    /// Runs a function.
    fn invoke(&self, cx: &Context, request: &InvokeRequest) -> Result<Map> {
        Err(Error::unimplemented())
    }

    /// Runs a function that has many results.
    fn stream_invoke(&self, cx: &Context, request: &InvokeRequest, sink: Sink<Map>) -> Result<()> {
        Err(Error::unimplemented())
    }

    /// Runs a resource's method.
    fn call(&self, cx: &Context, request: &CallRequest) -> Result<CallResult> {
        Err(Error::unimplemented())
    }

    /// Builds a component, whose children it registers with the request's monitor.
    fn construct(&self, cx: &Context, request: &ConstructRequest) -> Result<Constructed> {
        Err(Error::unimplemented())
    }

    /// Checks that an action could run, and changes nothing. A served provider is not asked.
    fn plan_action(&self, cx: &Context, request: &InvokeRequest) -> Result<()> {
        Ok(())
    }

    /// Runs an action, which has side effects and no result. A served provider is not asked.
    fn run_action(&self, cx: &Context, request: &InvokeRequest) -> Result<()> {
        Err(Error::unimplemented())
    }

    /// Opens an ephemeral resource. Mark the secrets in its result, since only those are kept out of stores.
    /// A served provider is not asked.
    fn open_ephemeral(&self, cx: &Context, request: &InvokeRequest) -> Result<Opened> {
        Err(Error::unimplemented())
    }

    /// Renews an ephemeral resource, at the time that its state asks for.
    fn renew_ephemeral(&self, cx: &Context, state: &EphemeralState) -> Result<EphemeralState> {
        Err(Error::unimplemented())
    }

    /// Closes an ephemeral resource. This is called after a stop too.
    fn close_ephemeral(&self, cx: &Context, state: &EphemeralState) -> Result<()> {
        Ok(())
    }

    /// Removes the write-only inputs, which must never be stored. A served provider is not asked.
    fn forget_write_only(&self, urn: &Urn, inputs: &mut Map) {}

    /// Is called on a stop, perhaps more than once, just after [`Context::stopped`] has fired for the calls in flight. It
    /// must return promptly.
    fn cancel(&self, cx: &Context) -> Result<()> {
        Ok(())
    }
}
