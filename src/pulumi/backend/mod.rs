//! The state of stacks that Pulumi has deployed, and where it is read from.

mod checkpoint;
mod files;

pub use files::FileBackend;

use crate::error::Result;
use crate::provider::{Dependencies, ResourceOptions};
use crate::resource::Urn;
use crate::value::Map;

/// The type of the resource whose outputs are its stack's.
pub(crate) const ROOT_TYPE: &str = "pulumi:pulumi:Stack";

/// Where a query finds the other stacks that its program refers to. It is only ever read.
///
/// A name comes as the program wrote it. Methods are called from the query's threads, and the query cannot
/// end until they have returned.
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
    /// A stack's resources, without those that wait to be deleted. An unknown stack is an error.
    fn resources(&self, stack: &str) -> Result<Vec<StackResource>>;

    /// A stack's outputs, which are those of its root resource.
    fn outputs(&self, stack: &str) -> Result<Map> {
        Ok(root_outputs(self.resources(stack)?))
    }

    /// Like [`resources`](Backend::resources), but needs no key: each encrypted secret is a [`Value::Secret`] around
    /// [`Value::Unknown`]. A query asks for this when `resources` has failed. By default it is `resources` again.
    ///
    /// [`Value::Secret`]: crate::Value::Secret
    /// [`Value::Unknown`]: crate::Value::Unknown
    fn undecrypted_resources(&self, stack: &str) -> Result<Vec<StackResource>> {
        self.resources(stack)
    }

    /// The same for [`outputs`](Backend::outputs).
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
    /// Its provider's id for it. A component has none.
    pub id: Option<String>,
    /// Whether a provider manages it, which makes it no component.
    pub custom: bool,
    /// Whether the stack only reads it.
    pub external: bool,
    /// What the program gave.
    pub inputs: Map,
    /// Its state.
    pub outputs: Map,
    /// Its provider, which is another resource of the stack.
    pub provider: Option<Urn>,
    /// What its inputs depend on.
    pub dependencies: Dependencies,
    /// Its parent, and its other options.
    pub options: ResourceOptions,
}

impl StackResource {
    /// A component with no parent and no properties.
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

    /// The same resource with these outputs.
    #[must_use]
    pub fn with_outputs(self, outputs: Map) -> StackResource {
        StackResource { outputs, ..self }
    }

    pub(crate) fn is_root(&self) -> bool {
        self.options.parent.is_none() && self.urn.type_token() == ROOT_TYPE
    }
}

/// A resource that belongs to no stack, such as that of a record.
impl From<&crate::Resource> for StackResource {
    fn from(resource: &crate::Resource) -> StackResource {
        let (id, inputs, outputs) = (Some(resource.id.clone()), resource.inputs.clone(), resource.outputs.clone());
        StackResource { id, custom: true, inputs, outputs, ..StackResource::new(&resource.urn) }
    }
}
