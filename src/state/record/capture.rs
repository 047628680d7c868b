//! The file in which captured resources are kept. `docs/dynamic-providers.md` describes each field.
//!
//! Like a record, it is replaced atomically, only its owner can read it, and its secrets are encrypted.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::format::StoredProvider;
use super::relative_paths::PathBase;
use super::versioned::VersionedFile;
use super::{Options, ProviderSetup, storage};
use crate::error::{Error, Result};
use crate::host::Host;
use crate::resource::Urn;
use crate::secrets::wholly_secret;
use crate::state::Captured;
use crate::text::read_text;
use crate::value::{Map, Value};

const CAPTURE: VersionedFile = VersionedFile {
    name: "a capture",
    version: 2,
    unrecognized: "it is not a capture; `provhost capture --out` writes one",
    has_state: false,
    check_kind: require_captured_list,
};

/// The fields of a capture file, other than `version`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredCapture {
    providers: Vec<StoredSetup>,
    captured: Vec<StoredResource>,
}

/// A provider and its configuration, which several resources may share.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredSetup {
    provider: StoredProvider,
    #[serde(with = "wholly_secret")]
    config: Map,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredResource {
    #[serde(rename = "type")]
    type_token: String,
    name: Value,
    urn: Urn,
    inputs: Map,
    /// An index into `providers`.
    provider: usize,
    #[serde(default, skip_serializing_if = "Options::are_default")]
    options: Options,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unsupported: Vec<String>,
}

/// Writes captured resources to a file, for [`read_capture`] to read later.
///
/// # Errors
///
/// - [`Error::File`] if the file exists, and is neither empty nor an earlier capture.
/// - [`Error::Locked`] if another command holds the file.
/// - [`Error::Io`] if the file cannot be written.
///
/// It also fails if there are secrets, and no key is available to encrypt them.
pub fn write_capture(host: &Host, path: impl AsRef<Path>, resources: &[Captured]) -> Result<()> {
    let path = path.as_ref();
    let (file, existing) = storage::lock_and_read(host, path)?;
    if let Some(text) = existing
        && !text.trim().is_empty()
        && CAPTURE.parse(&text, path).is_err()
    {
        return Err(Error::file(path, "it exists and is not a capture; name another file"));
    }
    let mut stored = StoredCapture { providers: Vec::new(), captured: Vec::new() };
    let base = PathBase::at(file.directory());
    for resource in resources {
        stored.push(resource.clone(), &base);
    }
    let mut vault = host.vault(file.directory());
    let text = CAPTURE.encode(stored, &mut vault)?;
    storage::announce_keys(host, path, &mut vault);
    file.write(&text).map_err(|error| Error::io(format!("write {}", path.display()), &error))
}

/// Reads the resources that [`write_capture`] wrote. It takes no lock, so many commands can read one file at once.
///
/// # Errors
///
/// - [`Error::Io`] if the file cannot be read.
/// - [`Error::File`] if it is not a capture, is damaged, or needs a newer provhost.
/// - [`Error::WrongKey`] if the key to its secrets is not available.
pub fn read_capture(host: &Host, path: impl AsRef<Path>) -> Result<Vec<Captured>> {
    let path = path.as_ref();
    let text = read_text(&host.absolute(path), u64::MAX)?;
    let real_path = storage::real_path(host, path)?;
    let directory = real_path.parent().unwrap_or(&real_path);
    let StoredCapture { providers, captured } = CAPTURE.decode(&text, path, &mut host.vault(directory))?;
    let base = PathBase::at(directory);
    let resources: Result<Vec<_>> = captured.into_iter().map(|entry| entry.into_captured(&providers, &base)).collect();
    resources.map_err(|error| Error::file(path, error))
}

impl StoredCapture {
    /// Adds a resource, and its provider unless an equal one is listed already.
    fn push(&mut self, resource: Captured, base: &PathBase) {
        let Captured { urn, inputs, provider, config, options, unsupported } = resource;
        let setup = ProviderSetup { spec: provider, version: None, config };
        let setup = StoredSetup { provider: StoredProvider::new(&setup, base), config: setup.config.values };
        let provider = match self.providers.iter().position(|listed| *listed == setup) {
            Some(index) => index,
            None => {
                self.providers.push(setup);
                self.providers.len() - 1
            }
        };
        let type_token = urn.type_token().into();
        self.captured.push(StoredResource {
            type_token,
            name: urn.name_value(),
            urn,
            inputs,
            provider,
            options,
            unsupported,
        });
    }
}

impl StoredResource {
    fn into_captured(self, providers: &[StoredSetup], base: &PathBase) -> Result<Captured> {
        let StoredResource { urn, inputs, provider, type_token, name, options, unsupported } = self;
        if urn.type_token() != type_token || urn.name_value() != name {
            return Err(CAPTURE.damaged("a type or name is not the one in its URN"));
        }
        let stored = providers.get(provider).ok_or_else(|| CAPTURE.damaged("a provider is missing"))?;
        let ProviderSetup { spec, config, .. } = stored.provider.setup(&urn, stored.config.clone(), base)?;
        Ok(Captured { urn, inputs, provider: spec, config, options, unsupported })
    }
}

/// Fails unless the JSON has the `captured` list, by which a capture file is recognized.
fn require_captured_list(json: &serde_json::Value, path: &Path) -> Result<()> {
    if json["captured"].is_array() { Ok(()) } else { Err(Error::file(path, CAPTURE.unrecognized)) }
}
