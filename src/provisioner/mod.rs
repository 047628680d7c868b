//! The [`Provisioner`] trait, [`define`] for writing one in a few lines, and the built-in ones.
//!
//! A provisioner runs a step on a machine, often for minutes, and ends at once when its run is stopped.
//! Any implementation can be [hosted in process](crate::HostBuilder::provisioner) or
//! [served to Terraform](crate::serve_provisioner).

mod adapter;
mod builtin;
mod define;

pub(crate) use adapter::Adapter;
pub use builtin::built_in;
pub(crate) use builtin::{BUILT_IN, Surroundings, built_in_with};
pub use define::{Job, define};

use crate::error::Result;
use crate::resource::Resource;
use crate::run::Context;
pub use crate::schema::{Attribute, Schema};
use crate::value::Map;

/// Receives a provisioner's output, a line at a time. When it fails, stop and return its error.
pub type Lines<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

/// One step to carry out. A [`Map`] converts into one that has only a configuration.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ApplyRequest {
    /// What to do, by the provisioner's schema.
    pub config: Map,
    /// How to reach the machine, with Terraform's connection keys.
    pub connection: Map,
    /// The resource that the step is for. Terraform's protocol does not carry it, so a plugin never sees it.
    pub resource: Option<Resource>,
}

impl ApplyRequest {
    /// A step with this configuration, which reaches its machine through this connection.
    pub fn new(config: Map, connection: Map) -> ApplyRequest {
        ApplyRequest { config, connection, resource: None }
    }
}

impl From<Map> for ApplyRequest {
    fn from(config: Map) -> ApplyRequest {
        ApplyRequest { config, ..ApplyRequest::default() }
    }
}

/// Something that carries out steps. [`define`] is the short way to make one.
///
/// A configuration has been fitted to the schema by the time that it arrives: it has every attribute, of
/// the right type or null, with defaults filled in and secret marks taken off. Methods are called from many
/// threads at once. A panic fails that one call.
#[allow(unused_variables)]
pub trait Provisioner: Send + Sync + 'static {
    /// The configuration that it takes. It is asked once.
    fn schema(&self, cx: &Context) -> Result<Schema>;

    /// Checks whatever the schema cannot. The configuration may hold unknowns.
    fn validate(&self, cx: &Context, config: &Map) -> Result<()> {
        Ok(())
    }

    /// Carries out a step. It has to watch [`Context::stopped`], and then return [`Error::Stopped`](crate::Error::Stopped).
    fn apply(&self, cx: &Context, request: &ApplyRequest, output: Lines) -> Result<()>;

    /// Hears of a stop, perhaps more than once, just after the steps in flight did. Must return promptly.
    fn stop(&self, cx: &Context) -> Result<()> {
        Ok(())
    }
}

impl Provisioner for Box<dyn Provisioner> {
    fn schema(&self, cx: &Context) -> Result<Schema> {
        (**self).schema(cx)
    }

    fn validate(&self, cx: &Context, config: &Map) -> Result<()> {
        (**self).validate(cx, config)
    }

    fn apply(&self, cx: &Context, request: &ApplyRequest, output: Lines) -> Result<()> {
        (**self).apply(cx, request, output)
    }

    fn stop(&self, cx: &Context) -> Result<()> {
        (**self).stop(cx)
    }
}
