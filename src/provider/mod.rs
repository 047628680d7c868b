//! The [`Provider`] trait, its requests and answers, and the built-in [`Fs`] provider.
//!
//! One trait stands for a Pulumi or Terraform plugin in another process and for Rust code in this one. Any implementation can
//! be [hosted in process](crate::HostBuilder::provider) or [served as a plugin](crate::serve).

mod adapter;
mod components;
mod diff;
mod exchange;
mod fs;
mod marks;
mod planning;
mod requests;

pub(crate) use adapter::{Adapter, or_else};
pub use components::{
    CallRequest, CallResult, ConstructRequest, Constructed, CustomTimeouts, Dependencies, Deployment, ResourceOptions,
};
pub use diff::{Change, Changes, Diff, PropertyDiff};
pub use fs::Fs;
pub(crate) use marks::lower;
pub use marks::restore_marks;
pub use planning::{Conventions, PlanRequest, PlanToken, Planned};
pub use requests::{
    CheckRequest, ConfigureRequest, CreateRequest, DeleteRequest, DiffRequest, Handshake, ImportRequest, InvokeRequest,
    ListEnd, ListRequest, Listed, Package, Parameters, ProposedName, UpdateRequest,
};
use semver::Version;

use crate::error::{Error, Result};
use crate::resource::{Resource, Urn};
use crate::run::Context;
use crate::value::Map;

/// What a provider understands. The host makes up for whatever it lacks.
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
    /// The same, and it takes secrets.
    #[must_use]
    pub fn with_secrets(self) -> Capabilities {
        Capabilities { secrets: true, ..self }
    }

    /// The same, and it takes resource references.
    #[must_use]
    pub fn with_references(self) -> Capabilities {
        Capabilities { references: true, ..self }
    }

    /// The same, and it takes output values.
    #[must_use]
    pub fn with_outputs(self) -> Capabilities {
        Capabilities { outputs: true, ..self }
    }

    /// The same, and it honours previews.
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
pub trait Provider: Send + Sync + 'static {
    /// The first call, though Pulumi has not always made it.
    fn handshake(&self, cx: &Context, request: &Handshake) -> Result<()> {
        Ok(())
    }

    /// What the provider understands. By default, nothing special.
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// Whose rules its resources live by. By default, Pulumi's. Only a host in this process asks.
    fn conventions(&self) -> Conventions {
        Conventions::Pulumi
    }

    /// The provider's version, if it has one (`GetPluginInfo`).
    fn version(&self, cx: &Context) -> Result<Option<Version>> {
        Ok(None)
    }

    /// Makes a generic provider into that of one package.
    fn parameterize(&self, cx: &Context, parameters: &Parameters) -> Result<Package> {
        Err(Error::unimplemented())
    }

    /// The schema, as JSON text, of the provider or of a package that it was parameterized with.
    fn schema(&self, cx: &Context, package: Option<&Package>) -> Result<String> {
        Err(Error::unimplemented())
    }

    /// The provider's own token for a type that a caller has named, perhaps in a short form. By default that is the
    /// same token. Only a host in this process asks, before it plans a new resource or imports one.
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

    /// Takes the configuration, before any resource or function is asked for.
    fn configure(&self, cx: &Context, request: &ConfigureRequest) -> Result<()> {
        Ok(())
    }

    /// Validates a resource's inputs and fills in their defaults. If unimplemented, they are used as they are.
    fn check(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        Err(Error::unimplemented())
    }

    /// Says what new inputs would change. If unimplemented, the host compares the inputs.
    fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        Err(Error::unimplemented())
    }

    /// Plans a create, update or delete, and changes nothing. If unimplemented, the host plans an update with
    /// [`diff`](Provider::diff), and takes the other two to be possible. Only a host in this process asks.
    fn plan(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        Err(Error::unimplemented())
    }

    /// Makes a resource. If it fails once something exists, return [`Error::with_partial`].
    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        Err(Error::unimplemented())
    }

    /// Gives a resource's present state, or `None` if it is gone. If the answer has no inputs, the old ones are kept.
    fn read(&self, cx: &Context, resource: &Resource) -> Result<Option<Resource>> {
        Err(Error::unimplemented())
    }

    /// Finds an existing resource by its id, or gives `None` if there is none. The answer should have inputs that
    /// describe it.
    ///
    /// By default this is a [`read`](Provider::read) of a resource with no outputs. That is how Pulumi imports, and so
    /// what a served provider always gets.
    fn import(&self, cx: &Context, request: &ImportRequest) -> Result<Option<Resource>> {
        self.read(cx, &Resource::new(&request.urn, &request.id, Map::new()).with_inputs(request.inputs.clone()))
    }

    /// Names one page of the resources of a type.
    fn list(&self, cx: &Context, request: &ListRequest, sink: Sink<Listed>) -> Result<ListEnd> {
        Err(Error::unimplemented())
    }

    /// Changes a resource in place. Its id cannot change: have `diff` ask for a replacement instead.
    fn update(&self, cx: &Context, request: &UpdateRequest) -> Result<Resource> {
        Err(Error::unimplemented())
    }

    /// Removes a resource. One that is already gone is no failure.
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

    /// Takes out of a resource's inputs those that must never be stored. Only a host in this process asks.
    fn forget_write_only(&self, urn: &Urn, inputs: &mut Map) {}

    /// Hears of a stop, perhaps more than once, just after the calls in flight did. Must return promptly.
    fn cancel(&self, cx: &Context) -> Result<()> {
        Ok(())
    }
}
