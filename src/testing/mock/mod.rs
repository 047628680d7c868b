//! [`MockProvider`]: a cloud in memory that follows a real provider's schema.
//!
//! | Module | Job |
//! |---|---|
//! | this one | What a test sets up, inspects and changes |
//! | [`provider`] | Answers the host's calls |
//! | [`faults`] | The log of calls, and the failures and stalls that wait for one |
//! | [`shape`] | Works out a state from inputs, by the schema |
//! | [`validate`] | Checks inputs against the schema |
//!
//! The test's own closures never run under a lock, so they may use the mock.

mod faults;
mod provider;
mod shape;
mod validate;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use faults::Faults;
pub use faults::{MockCall, Operation, Stall, Trigger};
use parking_lot::Mutex;
use shape::Shape;

use crate::error::{Error, Result};
use crate::provider::schema::Schema;
use crate::resource::{Resource, Urn};
use crate::sync::Memo;
use crate::value::{Map, PropertyPath, suggestion};

/// A provider for testing your own code. It keeps its resources in memory, and follows the schema of a real Pulumi or
/// Terraform provider. Clones share one cloud, whatever configuration each is given.
///
/// It validates inputs, fills in what the provider would compute, marks secrets, plans, and imports. What a schema does
/// not say, the test can: see [`replace_on`](Self::replace_on), [`set_defaults`](Self::set_defaults) and
/// [`compute`](Self::compute).
///
/// ```
/// use provhost::testing::{MockProvider, Operation};
/// use provhost::{Action, Config, Host, props};
///
/// let real = Host::from_env()?;
/// let mock = MockProvider::new(real.schema(&real.begin()?, "fs")?);
///
/// let host = Host::builder().provider("fs", mock.factory()).build()?;
/// let run = host.begin()?;
/// let fs = host.provider(&run, "fs", Config::default())?;
/// let inputs = props! { "path": "/etc/motd", "content": "Hello" };
///
/// mock.next(Operation::Create).fail("the disk is full");
/// assert!(fs.create(&run, "fs:index:File", inputs.clone()).is_err());
/// let file = fs.create(&run, "fs:index:File", inputs.clone())?;
/// assert_eq!(mock.resources().len(), 1);
///
/// mock.change("fs:index:File", &file.id, props! { "content": "Goodbye" })?;
/// assert_eq!(fs.plan(&run, "fs:index:File", Some(&file), inputs)?.action(), Action::Update);
/// # Ok::<(), provhost::Error>(())
/// ```
///
/// # Errors
///
/// A method returns [`Error::Invalid`] if the schema has no such type, function or property, or if the cloud has no
/// such resource.
#[derive(Clone)]
pub struct MockProvider(Arc<Cloud>);

struct Cloud {
    schema: Schema,
    /// The shape of each type of resource, by the token that it was asked for with.
    shapes: Memo<String, Result<Arc<Shape>>>,
    /// The resources, by their type's full token and their id.
    resources: Mutex<BTreeMap<(String, String), Resource>>,
    /// What the test has said about each type of resource, by its full token.
    behaviours: Mutex<HashMap<String, Behaviour>>,
    /// The answers of the data sources and functions.
    answers: Mutex<HashMap<(Callee, String), Answer>>,
    faults: Faults,
    /// The last number that went into a made-up id or value.
    serial: AtomicU64,
}

/// What the real provider does for one type of resource, although its schema does not say so.
#[derive(Clone, Default)]
struct Behaviour {
    replace_on: Vec<PropertyPath>,
    defaults: Map,
    compute: Option<Answer>,
}

/// What can be invoked. Terraform may have one of each under the same name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Callee {
    DataSource,
    Function,
}

type Answer = Arc<dyn Fn(&Map) -> Result<Map> + Send + Sync>;

#[allow(clippy::missing_errors_doc, reason = "the type's own doc has them, once for all methods")]
impl MockProvider {
    /// Returns a mock with an empty cloud. Get the schema from [`Host::schema`](crate::Host::schema), or from
    /// [`Schema::from_json`] if the tests have to run without the real provider.
    pub fn new(schema: Schema) -> MockProvider {
        MockProvider(Arc::new(Cloud {
            schema,
            shapes: Memo::default(),
            resources: Mutex::default(),
            behaviours: Mutex::default(),
            answers: Mutex::default(),
            faults: Faults::default(),
            serial: AtomicU64::new(0),
        }))
    }

    /// Returns what [`HostBuilder::provider`](crate::HostBuilder::provider) takes, to register this mock.
    pub fn factory(&self) -> impl Fn() -> MockProvider + Send + Sync + use<> {
        let mock = self.clone();
        move || mock.clone()
    }

    /// Makes a change at any of these paths replace the resource. `*` stands for any key or index. Terraform's schemas
    /// never say which inputs do that, and only some of Pulumi's do.
    pub fn replace_on(&self, token: &str, paths: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
        let shape = self.shape(token)?;
        let mut parsed = Vec::new();
        for path in paths {
            let path: PropertyPath = path.as_ref().parse()?;
            shape.require_input(&path.prefix(1).to_string())?;
            parsed.push(path);
        }
        self.0.behaviours.lock().entry(shape.token().into()).or_default().replace_on.extend(parsed);
        Ok(())
    }

    /// Sets the values that inputs have in the state when they are not given. Terraform's schemas do not state those.
    pub fn set_defaults(&self, token: &str, defaults: Map) -> Result<()> {
        let shape = self.shape(token)?;
        for name in defaults.keys() {
            shape.require_input(name)?;
        }
        self.0.behaviours.lock().entry(shape.token().into()).or_default().defaults.extend(defaults);
        Ok(())
    }

    /// Sets a function that computes outputs at each create and update, in place of made-up ones. It gets the planned
    /// state, and returns the outputs to set. If it fails, so does the call.
    ///
    /// At a create it may also return the `id`. The create then fails if a resource of the type has that id already.
    pub fn compute(&self, token: &str, compute: impl Fn(&Map) -> Result<Map> + Send + Sync + 'static) -> Result<()> {
        let shape = self.shape(token)?;
        self.0.behaviours.lock().entry(shape.token().into()).or_default().compute = Some(Arc::new(compute));
        Ok(())
    }

    /// Sets the answer of a function or data source. Invoking one that has no answer fails.
    ///
    /// `answer` gets the arguments once they have been validated. Computed results that it leaves out are made up. A
    /// Terraform function returns its value as `result`.
    pub fn answer(&self, token: &str, answer: impl Fn(&Map) -> Result<Map> + Send + Sync + 'static) -> Result<()> {
        let (callee, shape) = self.callee(token)?;
        self.0.answers.lock().insert((callee, shape.token().into()), Arc::new(answer));
        Ok(())
    }

    /// Returns every resource in the cloud, ordered by type and id. Unlike the host's copy, each has the write-only
    /// inputs that it was last sent.
    pub fn resources(&self) -> Vec<Resource> {
        self.0.resources.lock().values().cloned().collect()
    }

    /// Returns one resource, or `None` if the cloud does not have it.
    pub fn get(&self, token: &str, id: &str) -> Result<Option<Resource>> {
        let key = self.shape(token)?.key(id);
        Ok(self.0.resources.lock().get(&key).cloned())
    }

    /// Creates a resource behind the host's back, for example to be imported. It fails as a create does.
    pub fn insert(&self, token: &str, inputs: Map) -> Result<Resource> {
        let shape = self.shape(token)?;
        self.create_resource(&shape, &Urn::from(shape.token()), &inputs)
    }

    /// Sets some outputs of a resource behind the host's back, so that it has drifted.
    pub fn change(&self, token: &str, id: &str, outputs: Map) -> Result<()> {
        let shape = self.shape(token)?;
        let mut resources = self.0.resources.lock();
        let resource = resources.get_mut(&shape.key(id)).ok_or_else(|| not_in_cloud(token, id))?;
        let mut state = resource.outputs.clone();
        shape.set_outputs(&mut state, outputs)?;
        shape.mark_secrets(&resource.outputs, &mut state);
        resource.outputs = state;
        Ok(())
    }

    /// Deletes a resource behind the host's back, so that it is gone.
    pub fn remove(&self, token: &str, id: &str) -> Result<()> {
        let key = self.shape(token)?.key(id);
        self.0.resources.lock().remove(&key).map(drop).ok_or_else(|| not_in_cloud(token, id))
    }

    /// Starts to describe what goes wrong in the next call of this kind.
    pub fn next(&self, operation: Operation) -> Trigger<'_> {
        self.0.faults.trigger(operation, Some(1))
    }

    /// Starts to describe what goes wrong in every call of this kind, until [`clear_faults`](Self::clear_faults).
    pub fn every(&self, operation: Operation) -> Trigger<'_> {
        self.0.faults.trigger(operation, None)
    }

    /// Lets all later calls succeed. A call that is already stalled stays so until its [`Stall`] is released.
    pub fn clear_faults(&self) {
        self.0.faults.clear();
    }

    /// Returns the calls that have arrived since this was last called, the oldest first. Those that failed are included.
    pub fn take_calls(&self) -> Vec<MockCall> {
        self.0.faults.take_calls()
    }
}

impl MockProvider {
    fn shape(&self, token: &str) -> Result<Arc<Shape>> {
        let schema = &self.0.schema;
        self.0.shapes.get(token.into(), || Ok(Arc::new(Shape::new(schema, schema.resource(token)?))))
    }

    /// Finds the data source or function that a token names. As in a real call, a data source comes first.
    fn callee(&self, token: &str) -> Result<(Callee, Shape)> {
        let schema = &self.0.schema;
        match (schema.data_source(token), schema.function(token)) {
            (Ok(definition), _) => Ok((Callee::DataSource, Shape::new(schema, definition))),
            (_, Ok(definition)) => Ok((Callee::Function, Shape::new(schema, definition))),
            (_, Err(error)) if schema.data_sources().len() == 0 => Err(error),
            _ => {
                let names: Vec<String> = schema.data_sources().chain(schema.functions()).map(String::from).collect();
                Err(Error::Invalid(format!(
                    "the schema has no data source or function {token}{}",
                    suggestion(token, &names)
                )))
            }
        }
    }

    fn behaviour(&self, shape: &Shape) -> Behaviour {
        self.0.behaviours.lock().get(shape.token()).cloned().unwrap_or_default()
    }
}

fn not_in_cloud(token: &str, id: &str) -> Error {
    Error::Invalid(format!("the mock has no {token} with the id {id:?}"))
}

impl fmt::Debug for MockProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MockProvider").field("resources", &self.0.resources.lock().len()).finish_non_exhaustive()
    }
}
