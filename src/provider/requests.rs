//! What a provider is asked, and the smaller of its answers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use semver::Version;
use serde::{Deserialize, Serialize};

use crate::resource::{Resource, Urn};
use crate::value::Map;

/// For each property, the resources that it depends on.
pub type Dependencies = BTreeMap<String, Vec<Urn>>;

/// What a host says first.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Handshake {
    /// Where the host's engine server listens.
    pub engine_address: String,
    /// The plugin's own folder, unless the host did not start it.
    pub plugin_dir: Option<PathBuf>,
}

/// What makes a generic provider into that of one package.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Parameters {
    /// Arguments, as a user would type them.
    Args(Vec<String>),
    /// A package, and the bytes that its schema or SDK carries.
    Value(Package, Vec<u8>),
}

/// A package that a parameterized provider stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Package {
    /// The first part of its tokens.
    pub name: String,
    /// Its version.
    pub version: Version,
}

/// A provider's configuration.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigureRequest {
    /// The provider's own URN, whose type is `pulumi:providers:PACKAGE`.
    pub urn: Urn,
    /// The values, by bare key.
    pub config: Map,
}

/// Inputs, or a configuration, to validate.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckRequest {
    /// The resource.
    pub urn: Urn,
    /// What the last check returned. Empty for a new resource.
    pub olds: Map,
    /// What the user gave. May hold unknowns.
    pub news: Map,
    /// The source of any randomness in the answer, such as a generated name.
    pub seed: Vec<u8>,
}

/// A resource, or a provider's configuration, to compare with new inputs.
#[derive(Clone, Debug, PartialEq)]
pub struct DiffRequest {
    /// The resource as it is.
    pub resource: Resource,
    /// The checked inputs. May hold unknowns.
    pub news: Map,
    /// Property paths to leave out of the comparison.
    pub ignore_changes: Vec<String>,
}

/// A resource to make.
#[derive(Clone, Debug, PartialEq)]
pub struct CreateRequest {
    /// Its type and name.
    pub urn: Urn,
    /// The checked inputs. May hold unknowns in a preview only.
    pub inputs: Map,
    /// Only say what the outputs would be.
    pub preview: bool,
    /// How long the provider should keep trying.
    pub timeout: Option<Duration>,
}

/// A resource to change in place.
#[derive(Clone, Debug, PartialEq)]
pub struct UpdateRequest {
    /// The resource as it is.
    pub resource: Resource,
    /// The checked inputs. May hold unknowns in a preview only.
    pub news: Map,
    /// Property paths to leave as they are.
    pub ignore_changes: Vec<String>,
    /// Only say what the outputs would be.
    pub preview: bool,
    /// How long the provider should keep trying.
    pub timeout: Option<Duration>,
}

/// A resource to remove.
#[derive(Clone, Debug, PartialEq)]
pub struct DeleteRequest {
    /// The resource as it is.
    pub resource: Resource,
    /// How long the provider should keep trying.
    pub timeout: Option<Duration>,
}

/// A function to run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InvokeRequest {
    /// Its token, such as `fs:index:stat`.
    pub token: String,
    /// Its arguments.
    pub args: Map,
}

/// One page of resources to name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListRequest {
    /// Their type.
    pub token: String,
    /// A filter, whose meaning is the provider's.
    pub query: Map,
    /// The most to name over all pages. 0 is no limit.
    pub limit: u32,
    /// The most to name in this page. 0 leaves it to the provider.
    pub page_size: u32,
    /// What the page before ended with.
    pub continuation: Option<String>,
}

/// One resource in a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// The id to import it by.
    pub id: String,
    /// A name for people, if it has one.
    pub name: String,
}

/// How a page of a list ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ListEnd {
    /// It was the last.
    Complete,
    /// There are more, to be asked for with this continuation.
    More(String),
    /// The list depends on an unknown.
    Unknown,
}

/// The program on whose behalf a method or component runs.
#[derive(Clone, Debug, Default, PartialEq)]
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
pub struct CallRequest {
    /// The method's token.
    pub token: String,
    /// Its arguments, with the resource under `__self__`.
    pub args: Map,
    /// What the arguments depend on.
    pub dependencies: Dependencies,
    /// Who is calling.
    pub deployment: Deployment,
}

/// What a method returned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallResult {
    /// The results.
    pub values: Map,
    /// What they depend on.
    pub dependencies: Dependencies,
}

/// A component to build.
#[derive(Clone, Debug, Default, PartialEq)]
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
    /// Who is asking.
    pub deployment: Deployment,
}

/// Pulumi's resource options, which mean here what they mean there.
#[derive(Clone, Debug, Default, PartialEq)]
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
}

/// Times as Pulumi writes them, such as `5m`. An empty one is unset.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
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
pub struct Constructed {
    /// The URN that the monitor gave it.
    pub urn: Urn,
    /// Its outputs.
    pub state: Map,
    /// What they depend on.
    pub dependencies: Dependencies,
}

/// A request's property maps, for whoever treats all requests alike.
pub(super) trait Request: Clone {
    fn maps(&self) -> impl Iterator<Item = &Map>;
    fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map>;

    /// The resource that it is about, if that exists already.
    fn resource(&self) -> Option<&Resource> {
        None
    }
}

macro_rules! requests {
    ($($request:ty: $($($field:ident).+),+ $(=> $resource:expr)?;)*) => {$(
        impl Request for $request {
            fn maps(&self) -> impl Iterator<Item = &Map> {
                [$(&self.$($field).+),+].into_iter()
            }
            fn maps_mut(&mut self) -> impl Iterator<Item = &mut Map> {
                [$(&mut self.$($field).+),+].into_iter()
            }
            $(fn resource(&self) -> Option<&Resource> {
                let find: fn(&Self) -> &Resource = $resource;
                Some(find(self))
            })?
        }
    )*};
}

requests! {
    ConfigureRequest: config;
    CheckRequest: olds, news;
    DiffRequest: resource.inputs, resource.outputs, news => |request| &request.resource;
    CreateRequest: inputs;
    Resource: inputs, outputs => |resource| resource;
    ListRequest: query;
    UpdateRequest: resource.inputs, resource.outputs, news => |request| &request.resource;
    DeleteRequest: resource.inputs, resource.outputs => |request| &request.resource;
    InvokeRequest: args;
    CallRequest: args;
    ConstructRequest: inputs;
}
