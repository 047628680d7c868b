//! The [`Provisioner`] trait, [`define`] for writing a provisioner in a few lines, and the built-in provisioners.
//!
//! A provisioner carries out a *step* on a machine, such as running a script or copying a file. A step often takes
//! minutes, and has to end at once when its run is stopped.
//! Any implementation can be [hosted in process](crate::HostBuilder::provisioner) or
//! [served to Terraform](crate::serve_provisioner).

mod adapter;
mod builtin;
mod define;

pub(crate) use adapter::Adapter;
pub use builtin::built_in;
pub(crate) use builtin::{BUILT_IN, LocalContext, built_in_with};
pub use define::{Job, define};

use crate::error::Result;
use crate::resource::Resource;
use crate::run::Context;
pub use crate::schema::{Attribute, Schema};
use crate::value::Map;

/// A callback that receives a provisioner's output, one line at a time.
///
/// If it returns an error, the provisioner should end its step and return that error.
pub type Lines<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

/// One step to carry out. A [`Map`] converts into one that has only a configuration.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ApplyRequest {
    /// The step's configuration, which has to fit the provisioner's schema.
    pub config: Map,
    /// How to reach the machine, with Terraform's connection keys.
    pub connection: Map,
    /// The resource that the step is for. Terraform's protocol does not carry it, so a plugin never sees it.
    pub resource: Option<Resource>,
}

impl ApplyRequest {
    /// Returns a step with this configuration, which reaches its machine through this connection.
    pub fn new(config: Map, connection: Map) -> ApplyRequest {
        ApplyRequest { config, connection, resource: None }
    }
}

impl From<Map> for ApplyRequest {
    fn from(config: Map) -> ApplyRequest {
        ApplyRequest { config, ..ApplyRequest::default() }
    }
}

/// A provisioner: something that carries out steps. [`define`] is the short way to make one.
///
/// A configuration has been [conformed](Schema::conform) to the schema before it arrives. It has every attribute, of
/// the right type or null, with defaults filled in and secret marks removed.
///
/// The methods are called from many threads at once. A panic fails only the call that panicked.
#[allow(unused_variables)]
pub trait Provisioner: Send + Sync + 'static {
    /// Returns the schema of the configuration. This is called once, when the provisioner is loaded.
    ///
    /// # Errors
    ///
    /// An error here makes the load fail.
    fn schema(&self, cx: &Context) -> Result<Schema>;

    /// Checks whatever the schema cannot. The configuration may hold unknowns.
    ///
    /// # Errors
    ///
    /// Return an error to refuse the configuration. The step is then not carried out.
    fn validate(&self, cx: &Context, config: &Map) -> Result<()> {
        Ok(())
    }

    /// Carries out a step, and blocks until it has ended. It has to watch [`Context::stopped`] meanwhile.
    ///
    /// # Errors
    ///
    /// Return [`Error::Stopped`](crate::Error::Stopped) when the run is stopped, the error of `output` if that fails,
    /// and an error of your own if the step fails.
    fn apply(&self, cx: &Context, request: &ApplyRequest, output: Lines) -> Result<()>;

    /// Stops the provisioner's work. This is called when a run is stopped, just after the steps in flight were told. It
    /// may be called more than once, and must return promptly.
    ///
    /// # Errors
    ///
    /// Return an error if the provisioner could not stop its work.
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
