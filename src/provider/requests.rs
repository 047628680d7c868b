//! The requests of a provider's calls, and the simpler answers.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use semver::Version;
use serde::{Deserialize, Serialize};

use super::PlanToken;
use super::stored_object::StoredObject;
use crate::resource::{Resource, Urn};
use crate::value::Map;

/// What a host tells a provider in its first call.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Handshake {
    /// Where the host's engine server listens.
    pub engine_address: String,
    /// The plugin's own directory, unless the host did not start it.
    pub plugin_dir: Option<PathBuf>,
}

/// The parameters that turn a generic provider, such as `terraform-provider`, into the provider of one package.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Parameters {
    /// Arguments, as a user would type them.
    Args(Vec<String>),
    /// A package, and the bytes that its schema or SDK carries.
    Value(Package, Vec<u8>),
}

/// A package that a parameterized provider stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Package {
    /// The first part of its tokens.
    pub name: String,
    /// Its version.
    pub version: Version,
}

impl Package {
    /// A package of this name and version.
    pub fn new(name: impl Into<String>, version: Version) -> Package {
        Package { name: name.into(), version }
    }
}

/// A provider's configuration.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ConfigureRequest {
    /// The provider's own URN, whose type is `pulumi:providers:PACKAGE`.
    pub urn: Urn,
    /// The values, by bare key.
    pub config: Map,
}

impl ConfigureRequest {
    /// A request to take this configuration.
    pub fn new(urn: impl Into<Urn>, config: Map) -> ConfigureRequest {
        ConfigureRequest { urn: urn.into(), config }
    }
}

/// Inputs, or a configuration, to validate.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CheckRequest {
    /// The resource.
    pub urn: Urn,
    /// What the last check returned. Empty for a new resource.
    pub olds: Map,
    /// What the user gave. May hold unknowns.
    pub news: Map,
    /// The source of any randomness in the answer, such as a generated name.
    pub seed: Vec<u8>,
    /// How to name a resource whose inputs give no name. With `None`, the provider decides.
    pub autonaming: Option<ProposedName>,
}

impl CheckRequest {
    /// A request to validate the inputs of a new resource, with no seed.
    pub fn new(urn: impl Into<Urn>, news: Map) -> CheckRequest {
        CheckRequest { urn: urn.into(), olds: Map::new(), news, seed: Vec::new(), autonaming: None }
    }
}

/// The name that a resource should get if its inputs give none: Pulumi's `autonaming`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProposedName {
    /// Use this name, adapted if need be to the naming rules of the resource's type.
    Suggested(String),
    /// Use exactly this name.
    Enforced(String),
    /// Generate no name: inputs that give none are an error.
    Disabled,
}

/// An existing resource to take over.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ImportRequest {
    /// The type and name that it is to have.
    pub urn: Urn,
    /// The provider's id for it.
    pub id: String,
    /// The attributes that identify it, for an import by those. The id is then empty.
    pub identity: Option<Map>,
    /// Its inputs, if the caller knows them. If they are empty, the provider should infer them.
    pub inputs: Map,
    /// Inputs that the caller will set on the imported resource. They are not sent, but the id may contain their
    /// secrets.
    pub(crate) later_inputs: Map,
    /// Its state as Terraform stored it. A Terraform plugin then starts from that, and not from the id.
    pub(crate) stored: Option<Arc<StoredObject>>,
}

impl ImportRequest {
    /// A request for the resource with this id, whose inputs are not known.
    pub fn new(urn: impl Into<Urn>, id: impl Into<String>) -> ImportRequest {
        ImportRequest {
            urn: urn.into(),
            id: id.into(),
            identity: None,
            inputs: Map::new(),
            later_inputs: Map::new(),
            stored: None,
        }
    }

    /// A request for the resource with this identity, whose inputs are not known.
    pub fn by_identity(urn: impl Into<Urn>, identity: Map) -> ImportRequest {
        ImportRequest { identity: Some(identity), ..ImportRequest::new(urn, "") }
    }
}

/// A resource to take over from another type.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MoveRequest {
    /// The type and name that it is to have.
    pub urn: Urn,
    /// The resource as it is stored, with its old type.
    pub source: Resource,
    /// The provider of the old type, as `HOST/NAMESPACE/NAME`.
    pub source_provider: String,
    /// Its inputs under the new type, if the caller knows them. If they are empty, the provider should infer them.
    pub inputs: Map,
}

impl MoveRequest {
    /// A request to give a resource the type in `urn`, under which its inputs are not known.
    pub fn new(urn: impl Into<Urn>, source: Resource, source_provider: impl Into<String>) -> MoveRequest {
        MoveRequest { urn: urn.into(), source, source_provider: source_provider.into(), inputs: Map::new() }
    }
}

/// A resource, or a provider's configuration, to compare with new inputs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DiffRequest {
    /// The resource as it is.
    pub resource: Resource,
    /// The checked inputs. May hold unknowns.
    pub news: Map,
    /// Property paths to leave out of the comparison.
    pub ignore_changes: Vec<String>,
}

impl DiffRequest {
    /// A request to compare a resource with checked inputs, ignoring nothing.
    pub fn new(resource: Resource, news: Map) -> DiffRequest {
        DiffRequest { resource, news, ignore_changes: Vec::new() }
    }
}

/// A resource to create.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CreateRequest {
    /// Its type and name.
    pub urn: Urn,
    /// The checked inputs. May hold unknowns in a preview only.
    pub inputs: Map,
    /// Whether to change nothing, and only return what the outputs would be.
    pub preview: bool,
    /// How long the provider should keep trying.
    pub timeout: Option<Duration>,
    /// The token from the provider's own plan of this change. If it is empty, a provider that needs a plan makes one first.
    pub plan: PlanToken,
}

impl CreateRequest {
    /// A request to make a resource from checked inputs, with no timeout.
    pub fn new(urn: impl Into<Urn>, inputs: Map) -> CreateRequest {
        CreateRequest { urn: urn.into(), inputs, preview: false, timeout: None, plan: PlanToken::default() }
    }

    /// The same request, as a preview.
    #[must_use]
    pub fn into_preview(self) -> CreateRequest {
        CreateRequest { preview: true, ..self }
    }
}

/// A resource to change in place.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct UpdateRequest {
    /// The resource as it is.
    pub resource: Resource,
    /// The checked inputs. May hold unknowns in a preview only.
    pub news: Map,
    /// Property paths to leave as they are.
    pub ignore_changes: Vec<String>,
    /// Whether to change nothing, and only return what the outputs would be.
    pub preview: bool,
    /// How long the provider should keep trying.
    pub timeout: Option<Duration>,
    /// The token from the provider's own plan of this change. If it is empty, a provider that needs a plan makes one first.
    pub plan: PlanToken,
}

impl UpdateRequest {
    /// A request to bring a resource to checked inputs, with no timeout.
    pub fn new(resource: Resource, news: Map) -> UpdateRequest {
        UpdateRequest {
            resource,
            news,
            ignore_changes: Vec::new(),
            preview: false,
            timeout: None,
            plan: PlanToken::default(),
        }
    }

    /// The same request, as a preview.
    #[must_use]
    pub fn into_preview(self) -> UpdateRequest {
        UpdateRequest { preview: true, ..self }
    }
}

/// A resource to delete.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DeleteRequest {
    /// The resource as it is.
    pub resource: Resource,
    /// How long the provider should keep trying.
    pub timeout: Option<Duration>,
    /// The token from the provider's own plan of this change. If it is empty, a provider that needs a plan makes one first.
    pub plan: PlanToken,
}

impl DeleteRequest {
    /// A request to remove a resource, with no timeout.
    pub fn new(resource: Resource) -> DeleteRequest {
        DeleteRequest { resource, timeout: None, plan: PlanToken::default() }
    }
}

/// A function or an action to run, or an ephemeral resource to open.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct InvokeRequest {
    /// Its token, such as `fs:index:stat`.
    pub token: String,
    /// Its arguments.
    pub args: Map,
}

impl InvokeRequest {
    /// A request to run a function.
    pub fn new(token: impl Into<String>, args: Map) -> InvokeRequest {
        InvokeRequest { token: token.into(), args }
    }
}

/// A request for one page of the resources of a type.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ListRequest {
    /// Their type.
    pub token: String,
    /// A filter, whose meaning is the provider's.
    pub query: Map,
    /// The most resources to list over all pages. 0 is no limit.
    pub limit: u32,
    /// The most resources to list in this page. 0 leaves it to the provider.
    pub page_size: u32,
    /// The continuation that the previous page ended with, in [`ListEnd::More`].
    pub continuation: Option<String>,
}

impl ListRequest {
    /// A request for the first page, with no limit.
    pub fn new(token: impl Into<String>, query: Map) -> ListRequest {
        ListRequest { token: token.into(), query, ..ListRequest::default() }
    }
}

/// One resource in a list.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Listed {
    /// The id to import it by. For Terraform this is the identity's `id`, and is empty if it has no such attribute.
    pub id: String,
    /// The identity to import it by. Only Terraform's resources have one.
    pub identity: Option<Map>,
    /// A name for people, if it has one.
    pub name: String,
}

/// An identity comes from the wire, which has no value that differs from itself.
impl Eq for Listed {}

impl Listed {
    /// A resource with this id, and this name for people.
    pub fn new(id: impl Into<String>, name: impl Into<String>) -> Listed {
        Listed { id: id.into(), identity: None, name: name.into() }
    }
}

/// How a page of a list ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ListEnd {
    /// It was the last.
    Complete,
    /// There are more, to be asked for with this continuation.
    More(String),
    /// The list depends on an unknown.
    Unknown,
}
