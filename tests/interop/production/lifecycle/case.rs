//! The format of the tables in `cases`.

use serde::Deserialize;
use serde_json::Value as Json;

use super::backends::Backend;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound = "")]
pub struct Case<B: Backend> {
    #[serde(rename = "type")]
    pub resource_type: String,
    /// What the resource needs on the server, such as a mount or a role.
    #[serde(default)]
    pub setup: Vec<B::Request>,
    pub inputs: Json,
    /// The outputs that are hidden after the create.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// Where the server keeps the resource.
    pub object: B::Object,
    /// Parts of the server's object after the create. No later step may lose any of them.
    pub created: Json,
    pub edit: Edit,
    pub drift: Drift<B>,
    #[serde(default)]
    pub import: Import,
}

/// A change through `provhost update`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    /// An item for the command line.
    pub item: String,
    /// The path that `update` must report.
    pub path: String,
    /// The parts of the server's object that then differ from `created`.
    pub server: Json,
}

/// A change through the server's own API.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound = "")]
pub struct Drift<B: Backend> {
    pub request: B::Request,
    /// The path that `drift` must report.
    pub path: String,
    /// The parts of the server's object that the request changes.
    pub server: Json,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Import {
    /// The id to import by, if it is not the resource's own.
    pub id: Option<String>,
    /// Without this, the inferred inputs must give an empty diff.
    pub incomplete: Option<IncompleteImport>,
}

/// The provider's import lacks values that only a client has, so that even OpenTofu is left with a change.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IncompleteImport {
    /// The paths that `import` must report.
    pub paths: Vec<String>,
    /// What `update` must say as it refuses.
    pub refusal: String,
}
