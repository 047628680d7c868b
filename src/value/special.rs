//! The kinds of value that JSON lacks: assets, archives, references and outputs.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use sha2::{Digest, Sha256};

use super::{Map, Value};
use crate::error::{Error, Result};
use crate::resource::Urn;

/// The contents of one file.
#[derive(Clone, Debug, PartialEq)]
pub struct Asset {
    /// Where the contents are. Old state may hold only the hash.
    pub source: Option<AssetSource>,
    /// The SHA-256 of the contents, in hex.
    pub hash: Option<String>,
}

/// Where an [`Asset`] has its contents.
#[derive(Clone, Debug, PartialEq)]
pub enum AssetSource {
    /// Right here.
    Text(String),
    /// In a file, relative to the plugin's working folder.
    Path(String),
    /// Behind a URI.
    Uri(String),
}

/// The contents of many files.
#[derive(Clone, Debug, PartialEq)]
pub struct Archive {
    /// Where the contents are. Old state may hold only the hash.
    pub source: Option<ArchiveSource>,
    /// The SHA-256 of the packed contents, in hex.
    pub hash: Option<String>,
}

/// Where an [`Archive`] has its contents.
#[derive(Clone, Debug, PartialEq)]
pub enum ArchiveSource {
    /// In assets and archives, by file name.
    Assets(Map),
    /// In a folder or an archive file, relative to the plugin's working folder.
    Path(String),
    /// Behind a URI.
    Uri(String),
}

/// A value that stands for another resource.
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
    /// The resource is a component, which has none.
    Component,
    /// The resource does not exist yet.
    Unknown,
    /// The id itself.
    Known(String),
}

/// A value together with the resources that it came from.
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

impl Value {
    /// Hashes the local assets and archive files inside this value. Providers compare hashes, so without
    /// this an edit to a file would never show in a diff.
    pub(crate) fn hash_contents(&mut self, working_dir: &Path, go_on: &impl Fn() -> Result<()>) -> Result<()> {
        let hash_file = |path: &Path| sha256(path, go_on);
        match self {
            Value::Asset(asset) => match &asset.source {
                Some(AssetSource::Text(text)) => asset.hash = Some(sha256_of(text)),
                Some(AssetSource::Path(path)) => asset.hash = Some(hash_file(&working_dir.join(path))?),
                _ => {}
            },
            Value::Archive(archive) => {
                if let Some(ArchiveSource::Path(path)) = &archive.source
                    && let path = working_dir.join(path)
                    && !path.is_dir()
                {
                    archive.hash = Some(hash_file(&path)?);
                }
            }
            _ => {}
        }
        self.children_mut().try_for_each(|child| child.hash_contents(working_dir, go_on))
    }
}

/// The SHA-256 of some text, in hex.
pub(crate) fn sha256_of(text: &str) -> String {
    hex(&Sha256::digest(text))
}

fn sha256(path: &Path, go_on: &impl Fn() -> Result<()>) -> Result<String> {
    let unreadable = |error| Error::io(format!("read {}", path.display()), &error);
    if !path.metadata().map_err(unreadable)?.is_file() {
        // A pipe would block, and then have nothing left for the provider.
        return Err(unreadable(io::Error::other("it is not a regular file")));
    }
    let (mut file, mut digest, mut buffer) = (File::open(path).map_err(unreadable)?, Sha256::new(), vec![0; 64 << 10]);
    loop {
        match go_on().and_then(|()| file.read(&mut buffer).map_err(unreadable))? {
            0 => return Ok(hex(&digest.finalize())),
            count => digest.update(&buffer[..count]),
        }
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
