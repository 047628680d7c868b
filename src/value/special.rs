//! Pulumi's special values, which JSON has no type for: assets, archives, resource references and outputs.

use super::urn::Urn;
use super::{Map, Value};

/// The contents of one file.
#[derive(Clone, Debug, PartialEq)]
pub struct Asset {
    /// Where the contents are. Old state may hold only the hash.
    pub source: Option<AssetSource>,
    /// The SHA-256 of the contents, in hex.
    pub hash: Option<String>,
}

/// Where the contents of an [`Asset`] are.
#[derive(Clone, Debug, PartialEq)]
pub enum AssetSource {
    /// In this string.
    Text(String),
    /// In a file, relative to the plugin's working directory.
    Path(String),
    /// At a URI.
    Uri(String),
}

/// The contents of many files.
#[derive(Clone, Debug, PartialEq)]
pub struct Archive {
    /// Where the contents are. Old state may hold only the hash.
    pub source: Option<ArchiveSource>,
    /// A SHA-256 that changes when the contents do, in hex.
    pub hash: Option<String>,
}

/// Where the contents of an [`Archive`] are.
#[derive(Clone, Debug, PartialEq)]
pub enum ArchiveSource {
    /// In this map, from file names to assets and archives.
    Assets(Map),
    /// In a directory or an archive file, relative to the plugin's working directory.
    Path(String),
    /// At a URI.
    Uri(String),
}

/// A reference to another resource.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    /// The resource's URN.
    pub urn: Urn,
    /// The resource's id.
    pub id: ReferenceId,
    /// The version of the package that defines it.
    pub package_version: Option<String>,
}

/// The id in a [`Reference`].
#[derive(Clone, Debug, PartialEq)]
pub enum ReferenceId {
    /// The resource is a component, and so has no id.
    Component,
    /// The resource does not exist yet, so its id is not known.
    Unknown,
    /// The id itself.
    Known(String),
}

/// A value together with the resources that it depends on.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    /// The value, which may be secret, unknown, or a secret around an unknown.
    pub value: Value,
    /// The resources that it depends on.
    pub dependencies: Vec<Urn>,
}

impl From<AssetSource> for Asset {
    fn from(source: AssetSource) -> Asset {
        Asset { source: Some(source), hash: None }
    }
}

impl From<ArchiveSource> for Archive {
    fn from(source: ArchiveSource) -> Archive {
        Archive { source: Some(source), hash: None }
    }
}
