//! Pulumi's resource monitor: the server that a running program calls to declare resources and to call functions.
//!
//! This module speaks the protocol and applies the program's transforms. A [`Monitor`] decides what each call does.

mod lanes;
mod service;
mod transforms;

use semver::Version;

use crate::error::Result;
use crate::provider::{CallRequest, CallResult, Dependencies, InvokeRequest, ResourceOptions, Sink};
use crate::pulumi::wire::PackageSource;
use crate::resource::Urn;
use crate::value::Map;
pub(crate) use service::serve;

/// Decides how a running program's calls are answered. Its methods are called from many threads at once.
pub(crate) trait Monitor: Send + Sync + 'static {
    /// Answers RegisterPackage. Returns the reference by which later requests name the package.
    fn register_package(&self, source: PackageSource) -> Result<String>;

    /// Answers the `Loader` service's GetSchema.
    fn schema(&self, source: PackageSource) -> Result<String>;

    fn invoke(&self, route: &Route, request: InvokeRequest) -> Result<Map>;

    fn stream_invoke(&self, route: &Route, request: InvokeRequest, sink: Sink<Map>) -> Result<()>;

    fn call(&self, route: &Route, request: CallRequest) -> Result<CallResult>;

    /// Answers ReadResource, which looks up an existing resource by its id.
    fn read(&self, id: String, resource: Declaration) -> Result<Registered>;

    /// Answers RegisterResource. The program's transforms have already been applied.
    fn register(&self, resource: Declaration) -> Result<Registered>;

    /// Answers RegisterResourceOutputs, which sets the outputs of a component or of the stack.
    fn register_outputs(&self, urn: &Urn, outputs: Map) -> Result<()>;

    /// Called with the values that a transform is about to get, since the transform could copy or print their secrets.
    fn before_transform(&self, values: &Map);

    /// Called before any failure is sent to the program. It may block to delay that.
    fn before_failure(&self);
}

/// Selects the provider of a request. If no field is set, that is the default provider of the token's package.
#[derive(Clone, Default)]
pub(crate) struct Route {
    /// A provider that the program has declared.
    pub(crate) provider: Option<Urn>,
    /// The version of the package.
    pub(crate) version: Option<Version>,
    /// A reference that [`Monitor::register_package`] returned.
    pub(crate) package: Option<String>,
}

/// A resource, as a program declares it.
#[derive(Default)]
pub(crate) struct Declaration {
    pub(crate) token: String,
    pub(crate) name: String,
    /// Whether a provider manages it. Otherwise it is a component.
    pub(crate) custom: bool,
    /// Whether it is a component that a provider builds with Construct.
    pub(crate) remote: bool,
    pub(crate) inputs: Map,
    /// The resources that each input depends on.
    pub(crate) dependencies: Dependencies,
    pub(crate) options: ResourceOptions,
    pub(crate) route: Route,
}

/// What the program is told about a resource that it has declared.
pub(crate) struct Registered {
    pub(crate) urn: Urn,
    /// Empty for a component, or if it is unknown.
    pub(crate) id: String,
    pub(crate) state: Map,
    /// The resources that each property of `state` depends on.
    pub(crate) dependencies: Dependencies,
}
