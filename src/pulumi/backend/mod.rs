//! Reads the state of the stacks that Pulumi has deployed. Pulumi calls the place where it keeps that state a backend.

mod checkpoint;
mod files;

pub use files::FileBackend;

use crate::error::Result;
use crate::provider::{Dependencies, ResourceOptions};
use crate::resource::Urn;
use crate::value::Map;

/// The type of a stack's root resource, whose outputs are the stack's outputs.
pub(crate) const ROOT_TYPE: &str = "pulumi:pulumi:Stack";

/// A source of the other stacks that a query's program refers to. Nothing is ever written to it.
///
/// A stack's name is passed exactly as the program wrote it. The methods are called from the query's threads. They may
/// block, but the query cannot end until they have returned.
///
/// ```
/// use provhost::query::{Backend, StackResource};
/// use provhost::{Result, Urn, props};
///
/// struct Fixed;
///
/// impl Backend for Fixed {
///     fn resources(&self, stack: &str) -> Result<Vec<StackResource>> {
///         let root = StackResource::new(Urn::new(stack, "network", "pulumi:pulumi:Stack", "root"));
///         Ok(vec![root.with_outputs(props! { "vpc": "vpc-1" })])
///     }
/// }
///
/// assert_eq!(Fixed.outputs("dev")?, props! { "vpc": "vpc-1" });
/// # Ok::<(), provhost::Error>(())
/// ```
pub trait Backend: Send + Sync + 'static {
    /// Returns a stack's resources, except those that are pending deletion.
    ///
    /// # Errors
    ///
    /// Fails if there is no such stack, its state cannot be read, or one of its secrets cannot be decrypted.
    fn resources(&self, stack: &str) -> Result<Vec<StackResource>>;

    /// Returns a stack's outputs, which are those of its root resource.
    ///
    /// # Errors
    ///
    /// Fails if there is no such stack, its state cannot be read, or a secret that has to be read cannot be decrypted.
    fn outputs(&self, stack: &str) -> Result<Map> {
        Ok(root_outputs(self.resources(stack)?))
    }

    /// Like [`resources`](Backend::resources), but needs no key: each encrypted secret is a [`Value::Secret`] around
    /// [`Value::Unknown`]. A query calls this when `resources` has failed. The default calls `resources` again.
    ///
    /// # Errors
    ///
    /// Fails if there is no such stack, or its state cannot be read.
    ///
    /// [`Value::Secret`]: crate::Value::Secret
    /// [`Value::Unknown`]: crate::Value::Unknown
    fn undecrypted_resources(&self, stack: &str) -> Result<Vec<StackResource>> {
        self.resources(stack)
    }

    /// Like [`outputs`](Backend::outputs), but leaves secrets encrypted as
    /// [`undecrypted_resources`](Backend::undecrypted_resources) does.
    ///
    /// # Errors
    ///
    /// Fails if there is no such stack, or its state cannot be read.
    fn undecrypted_outputs(&self, stack: &str) -> Result<Map> {
        Ok(root_outputs(self.undecrypted_resources(stack)?))
    }
}

fn root_outputs(resources: Vec<StackResource>) -> Map {
    resources.into_iter().find(StackResource::is_root).map(|root| root.outputs).unwrap_or_default()
}

/// One resource of a stack, as a backend stores it and a policy pack sees it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StackResource {
    /// Its type and name.
    pub urn: Urn,
    /// The id that its provider gave it. A component has none.
    pub id: Option<String>,
    /// Whether a provider manages it. Otherwise it is a component.
    pub custom: bool,
    /// Whether the stack only reads it.
    pub external: bool,
    /// The inputs that the program gave it.
    pub inputs: Map,
    /// Its state.
    pub outputs: Map,
    /// Its provider, which is another resource of the stack.
    pub provider: Option<Urn>,
    /// The resources that each of its inputs depends on.
    pub dependencies: Dependencies,
    /// Its parent, and its other options.
    pub options: ResourceOptions,
}

impl StackResource {
    /// Creates a component with no parent and no properties.
    pub fn new(urn: impl Into<Urn>) -> StackResource {
        StackResource {
            urn: urn.into(),
            id: None,
            custom: false,
            external: false,
            inputs: Map::new(),
            outputs: Map::new(),
            provider: None,
            dependencies: Dependencies::new(),
            options: ResourceOptions::default(),
        }
    }

    /// Returns the same resource with these outputs.
    #[must_use]
    pub fn with_outputs(self, outputs: Map) -> StackResource {
        StackResource { outputs, ..self }
    }

    pub(crate) fn is_root(&self) -> bool {
        self.options.parent.is_none() && self.urn.type_token() == ROOT_TYPE
    }
}

/// Converts a resource that is in no stack, such as the resource of a record.
impl From<&crate::Resource> for StackResource {
    fn from(resource: &crate::Resource) -> StackResource {
        StackResource {
            id: Some(resource.id.clone()),
            custom: true,
            inputs: resource.inputs.clone(),
            outputs: resource.outputs.clone(),
            ..StackResource::new(&resource.urn)
        }
    }
}
