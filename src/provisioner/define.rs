//! Makes a provisioner from two schemas and a function.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use super::{ApplyRequest, Lines, Provisioner, Schema};
use crate::error::{Error, Result};
use crate::resource::Resource;
use crate::run::Context;
use crate::value::{Map, Value};

/// One step to carry out. It is the argument of the function that is given to [`define`].
#[non_exhaustive]
pub struct Job<'a, Config, Connection = Map> {
    /// The configuration.
    pub config: Config,
    /// The connection. With an empty connection schema, it is whatever was given.
    pub connection: Connection,
    /// The resource that the step is for, if the caller has one.
    pub resource: Option<&'a Resource>,
    /// The call's context, which tells when the run is stopped. Use [`stopped`](Context::stopped) in a `select!`,
    /// [`sleep`](Context::sleep) to wait, and [`check`](Context::check) between pieces of work.
    pub cx: &'a Context<'a>,
    output: RefCell<Lines<'a>>,
}

impl<Config, Connection> Job<'_, Config, Connection> {
    /// Sends a line of output. Blocks while the reader is behind.
    ///
    /// # Errors
    ///
    /// Fails once the reader has gone or has returned an error. The step should then end, and return this error.
    pub fn say(&self, line: impl AsRef<str>) -> Result<()> {
        self.output.borrow_mut()(line.as_ref())
    }
}

impl<Config, Connection> fmt::Debug for Job<'_, Config, Connection> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("resource", &self.resource).finish_non_exhaustive()
    }
}

/// Makes a provisioner from a configuration schema, a connection schema and a function.
///
/// The function gets the configuration and the connection as serde types. An attribute that is null is left out, so
/// its field can be an `Option` or have `#[serde(default)]`.
///
/// ```
/// use provhost::provisioner::{Attribute, Job, Schema, define};
/// use provhost::{Host, props};
///
/// #[derive(serde::Deserialize)]
/// struct Count { to: u32 }
///
/// let schema = Schema::new().attribute("to", Attribute::number().default(3));
/// let count = define(schema, Schema::new(), |job: &Job<Count>| {
///     (1..=job.config.to).try_for_each(|n| job.cx.check().and_then(|()| job.say(n.to_string())))
/// })?;
///
/// let host = Host::builder().provisioner("count", count).build()?;
/// let (run, mut lines) = (host.begin()?, String::new());
/// host.provisioner(&run, "count")?.apply(&run, props! { "to": "2" }, |line| Ok(lines += line))?;
/// assert_eq!(lines, "12");
/// # Ok::<(), provhost::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::Invalid`] if either schema contradicts itself, for example by having a default for a required attribute.
pub fn define<Config, Connection, Apply>(
    config: Schema,
    connection: Schema,
    apply: Apply,
) -> Result<Box<dyn Provisioner>>
where
    Config: DeserializeOwned + 'static,
    Connection: DeserializeOwned + 'static,
    Apply: Fn(&Job<'_, Config, Connection>) -> Result<()> + Send + Sync + 'static,
{
    config.self_check()?;
    connection.self_check()?;
    let mut schema = config;
    schema.connection = if connection.attributes().is_empty() { None } else { Some(Box::new(connection)) };
    Ok(Box::new(FunctionProvisioner { schema, apply, types: PhantomData }))
}

/// The provisioner that [`define`] returns.
struct FunctionProvisioner<Config, Connection, Apply> {
    schema: Schema,
    apply: Apply,
    types: PhantomData<fn() -> (Config, Connection)>,
}

impl<Config, Connection, Apply> Provisioner for FunctionProvisioner<Config, Connection, Apply>
where
    Config: DeserializeOwned + 'static,
    Connection: DeserializeOwned + 'static,
    Apply: Fn(&Job<'_, Config, Connection>) -> Result<()> + Send + Sync + 'static,
{
    fn schema(&self, _: &Context) -> Result<Schema> {
        Ok(self.schema.clone())
    }

    fn apply(&self, cx: &Context, request: &ApplyRequest, output: Lines) -> Result<()> {
        let config = deserialize(&request.config, "configuration")?;
        let connection = deserialize(&request.connection, "connection")?;
        (self.apply)(&Job { config, connection, resource: request.resource.as_ref(), cx, output: RefCell::new(output) })
    }
}

/// Converts a map to the user's type, without its nulls. `what` names the map in an error.
fn deserialize<T: DeserializeOwned>(map: &Map, what: &str) -> Result<T> {
    let mut without_nulls = map.clone();
    without_nulls.retain(|_, value| !value.is_null());
    Value::Map(without_nulls)
        .to_serde()
        .map_err(|error| Error::failed(format_args!("the {what} is not usable: {error}")))
}
