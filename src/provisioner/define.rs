//! A provisioner from two schemas and a function.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use super::{ApplyRequest, Lines, Provisioner, Schema};
use crate::error::{Error, Result};

use crate::resource::Resource;
use crate::run::Context;
use crate::value::{Map, Value};

/// One step, as the function given to [`define`] gets it.
#[non_exhaustive]
pub struct Job<'a, Config, Connection = Map> {
    /// The configuration.
    pub config: Config,
    /// The connection. With an empty connection schema, it is whatever was given.
    pub connection: Connection,
    /// The resource that the step is for, if the caller has one.
    pub resource: Option<&'a Resource>,
    /// The stop handle: [`stopped`](Context::stopped) for a `select!`, [`sleep`](Context::sleep) and
    /// [`check`](Context::check).
    pub cx: &'a Context<'a>,
    output: RefCell<Lines<'a>>,
}

impl<Config, Connection> Job<'_, Config, Connection> {
    /// Sends a line of output. It blocks while the reader is behind, and fails once the reader has gone.
    pub fn say(&self, line: impl AsRef<str>) -> Result<()> {
        self.output.borrow_mut()(line.as_ref())
    }
}

impl<Config, Connection> fmt::Debug for Job<'_, Config, Connection> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("resource", &self.resource).finish_non_exhaustive()
    }
}

/// Makes a provisioner from a configuration schema, a connection schema and a function. It fails if either
/// schema makes no sense, as with a default for what is required.
///
/// The function gets both as serde types. An attribute that is null is left out, so it suits an `Option`
/// or a `#[serde(default)]`.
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
    config.self_check().and(connection.self_check())?;
    let mut schema = config;
    schema.connection = (!connection.attributes().is_empty()).then(|| Box::new(connection));
    Ok(Box::new(Defined { schema, apply, types: PhantomData }))
}

struct Defined<Config, Connection, Apply> {
    schema: Schema,
    apply: Apply,
    types: PhantomData<fn() -> (Config, Connection)>,
}

impl<Config, Connection, Apply> Provisioner for Defined<Config, Connection, Apply>
where
    Config: DeserializeOwned + 'static,
    Connection: DeserializeOwned + 'static,
    Apply: Fn(&Job<'_, Config, Connection>) -> Result<()> + Send + Sync + 'static,
{
    fn schema(&self, _: &Context) -> Result<Schema> {
        Ok(self.schema.clone())
    }

    fn apply(&self, cx: &Context, request: &ApplyRequest, output: Lines) -> Result<()> {
        let (config, connection) =
            (typed(&request.config, "configuration")?, typed(&request.connection, "connection")?);
        (self.apply)(&Job { config, connection, resource: request.resource.as_ref(), cx, output: RefCell::new(output) })
    }
}

fn typed<T: DeserializeOwned>(map: &Map, what: &str) -> Result<T> {
    let set = map.clone().into_iter().filter(|(_, value)| *value != Value::Null);
    Value::Map(set.collect())
        .to_serde()
        .map_err(|error| Error::failed(format_args!("the {what} is not usable: {error}")))
}
