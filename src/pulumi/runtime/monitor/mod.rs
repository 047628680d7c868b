//! The resource monitor.

mod service;

use semver::Version;

use crate::error::Result;
use crate::provider::{CallRequest, CallResult, Dependencies, InvokeRequest, ResourceOptions, Sink};
use crate::pulumi::wire::PackageSource;
use crate::resource::Urn;
use crate::value::Map;
pub(crate) use service::serve;

/// Answers a running program.
pub(crate) trait Monitor: Send + Sync + 'static {
    /// Gives the reference that later requests name the package by.
    fn register_package(&self, source: PackageSource) -> Result<String>;
    fn schema(&self, source: PackageSource) -> Result<String>;
    fn invoke(&self, route: &Route, request: InvokeRequest) -> Result<Map>;
    fn stream_invoke(&self, route: &Route, request: InvokeRequest, sink: Sink<Map>) -> Result<()>;
    fn call(&self, route: &Route, request: CallRequest) -> Result<CallResult>;
    fn read(&self, id: String, resource: Declaration) -> Result<Registered>;
    fn register(&self, resource: Declaration) -> Result<Registered>;
    fn register_outputs(&self, urn: &Urn, outputs: Map) -> Result<()>;
    /// Is called with values that a transform is about to get, and whose secrets it could copy or print.
    fn before_transform(&self, values: &Map);
    /// Is called before any failure is sent, and may hold it back.
    fn before_failure(&self);
}

/// Which provider a request is for. With none of these, it is the default one of the token's package.
#[derive(Clone, Default)]
pub(crate) struct Route {
    pub(crate) provider: Option<Urn>,
    pub(crate) version: Option<Version>,
    pub(crate) package: Option<String>,
}

/// A resource, as a program declares it.
#[derive(Default)]
pub(crate) struct Declaration {
    pub(crate) token: String,
    pub(crate) name: String,
    pub(crate) custom: bool,
    pub(crate) remote: bool,
    pub(crate) inputs: Map,
    pub(crate) dependencies: Dependencies,
    pub(crate) options: ResourceOptions,
    pub(crate) route: Route,
}

pub(crate) struct Registered {
    pub(crate) urn: Urn,
    pub(crate) id: String,
    pub(crate) state: Map,
    pub(crate) dependencies: Dependencies,
}
