//! The requests and answers of Pulumi's components and methods, and the resource options that travel with them.

use std::collections::BTreeMap;

use crate::resource::Urn;
use crate::value::Map;

/// For each property, the resources that it depends on.
pub type Dependencies = BTreeMap<String, Vec<Urn>>;

/// The program on whose behalf a method or component runs.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Deployment {
    /// The organization's name.
    pub organization: String,
    /// The project's name.
    pub project: String,
    /// The stack's name.
    pub stack: String,
    /// The stack's configuration, by `namespace:key`. It travels as text, with a list of the secret keys.
    pub config: Map,
    /// Whether this is a preview.
    pub dry_run: bool,
    /// How many resources may be registered at once.
    pub parallel: i32,
    /// The address of the resource monitor to call back.
    pub monitor: String,
}

/// A resource's method to run.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CallRequest {
    /// The method's token.
    pub token: String,
    /// Its arguments, with the resource under `__self__`.
    pub args: Map,
    /// What the arguments depend on.
    pub dependencies: Dependencies,
    /// The program that calls the method.
    pub deployment: Deployment,
}

impl CallRequest {
    /// A request to run a method, with no dependencies.
    pub fn new(token: impl Into<String>, args: Map, deployment: Deployment) -> CallRequest {
        CallRequest { token: token.into(), args, dependencies: Dependencies::new(), deployment }
    }
}

/// What a method returned.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CallResult {
    /// The results.
    pub values: Map,
    /// What they depend on.
    pub dependencies: Dependencies,
}

impl CallResult {
    /// Results that depend on no resource.
    pub fn new(values: Map) -> CallResult {
        CallResult { values, dependencies: Dependencies::new() }
    }
}

/// A component to build.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ConstructRequest {
    /// Its type.
    pub token: String,
    /// Its name.
    pub name: String,
    /// Its inputs.
    pub inputs: Map,
    /// What they depend on.
    pub dependencies: Dependencies,
    /// Its resource options.
    pub options: ResourceOptions,
    /// The program that declares the component.
    pub deployment: Deployment,
}

impl ConstructRequest {
    /// A request to build a component, with no dependencies or options.
    pub fn new(
        token: impl Into<String>,
        name: impl Into<String>,
        inputs: Map,
        deployment: Deployment,
    ) -> ConstructRequest {
        ConstructRequest { token: token.into(), name: name.into(), inputs, deployment, ..ConstructRequest::default() }
    }
}

/// Pulumi's resource options, which mean here what they mean there.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ResourceOptions {
    /// The component that it is a part of.
    pub parent: Option<Urn>,
    /// Resources that have to exist first.
    pub depends_on: Vec<Urn>,
    /// Provider references, by package.
    pub providers: BTreeMap<String, String>,
    /// Whether deleting it is refused.
    pub protect: Option<bool>,
    /// Whether a delete only forgets it.
    pub retain_on_delete: Option<bool>,
    /// Whether a replacement deletes the old one first.
    pub delete_before_replace: Option<bool>,
    /// A resource whose deletion takes this one with it.
    pub deleted_with: Option<Urn>,
    /// Property paths to leave out of a diff.
    pub ignore_changes: Vec<String>,
    /// Property paths whose change needs a new resource.
    pub replace_on_changes: Vec<String>,
    /// Outputs that are secret whatever the provider says.
    pub additional_secret_outputs: Vec<String>,
    /// The id of an existing resource to adopt. No component has one.
    pub import: Option<String>,
    /// How long its provider should keep trying.
    pub timeouts: Option<CustomTimeouts>,
    /// For a provider: maps the name of a variable in the host's environment to the name under which the provider gets
    /// its value.
    pub env_var_mappings: BTreeMap<String, String>,
    /// The names of the other options that the resource has, which provhost does not read.
    pub others: Vec<String>,
}

/// A resource's timeouts, as Pulumi writes them, such as `5m`. An empty string means that none is set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CustomTimeouts {
    /// For a create.
    pub create: String,
    /// For an update.
    pub update: String,
    /// For a delete.
    pub delete: String,
}

/// A component that was built.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Constructed {
    /// The URN that the monitor gave it.
    pub urn: Urn,
    /// Its outputs.
    pub state: Map,
    /// What they depend on.
    pub dependencies: Dependencies,
}

impl Constructed {
    /// A component whose outputs depend on no resource.
    pub fn new(urn: impl Into<Urn>, state: Map) -> Constructed {
        Constructed { urn: urn.into(), state, dependencies: Dependencies::new() }
    }
}
