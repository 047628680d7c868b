//! A file of captured resources. It is written as a record is: at once, for its owner alone, and with its
//! secrets encrypted. `docs/dynamic-providers.md` describes each field.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::format::StoredProvider;
use super::{Options, ProviderSetup, storage};
use crate::error::{Error, Result};
use crate::host::Host;
use crate::resource::Urn;
use crate::secrets::wholly_secret;
use crate::state::Captured;
use crate::text::read_text;
use crate::value::{Map, Value};

const VERSION: u64 = 2;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    version: u64,
    providers: Vec<Setup>,
    captured: Vec<Entry>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Setup {
    provider: StoredProvider,
    #[serde(with = "wholly_secret")]
    config: Map,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    #[serde(rename = "type")]
    type_token: String,
    name: Value,
    urn: Urn,
    inputs: Map,
    /// A place in `providers`.
    provider: usize,
    #[serde(default, skip_serializing_if = "Options::are_default")]
    options: Options,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unsupported: Vec<String>,
}

/// Writes captured resources to a file. The only file that it replaces is an earlier capture.
pub fn write_capture(host: &Host, path: impl AsRef<Path>, resources: &[Captured]) -> Result<()> {
    let path = path.as_ref();
    let (file, existing) = storage::lock_and_read(host, path)?;
    if existing.is_some_and(|text| !text.trim().is_empty() && parse(&text).is_err()) {
        return Err(Error::file(path, "it exists and is no capture; name another file"));
    }
    let (mut providers, mut captured) = (Vec::new(), Vec::new());
    for Captured { urn, inputs, provider, config, options, unsupported } in resources.iter().cloned() {
        let setup = ProviderSetup { spec: provider, version: None, config };
        let setup = Setup { provider: StoredProvider::new(&setup, file.folder()), config: setup.config.values };
        let place = providers.iter().position(|each| *each == setup).unwrap_or(providers.len());
        providers.extend((place == providers.len()).then_some(setup));
        let (type_token, name) = (urn.type_token().into(), urn.name_value());
        captured.push(Entry { type_token, name, urn, inputs, provider: place, options, unsupported });
    }
    let mut vault = host.vault(file.folder());
    let text = vault.sealed_text(Stored { version: VERSION, providers, captured })?;
    storage::announce_keys(host, path, &mut vault);
    file.write(&text).map_err(|error| Error::io(format!("write {}", path.display()), &error))
}

/// Reads what [`write_capture`] wrote.
pub fn read_capture(host: &Host, path: impl AsRef<Path>) -> Result<Vec<Captured>> {
    let path = path.as_ref();
    // With no lock, so that many commands can create from it at once.
    let text = read_text(&host.absolute(path), u64::MAX)?;
    let in_file = |error| Error::file(path, error);
    let mut json = parse(&text).map_err(in_file)?;
    let real_path = storage::real_path(host, path)?;
    let folder = real_path.parent().unwrap_or(&real_path);
    host.vault(folder).unseal(&mut json, path)?;
    let Stored { providers, captured, .. } = serde_json::from_value(json).map_err(damaged).map_err(in_file)?;
    captured.into_iter().map(|entry| entry.into_captured(&providers, folder).map_err(in_file)).collect()
}

impl Entry {
    fn into_captured(self, providers: &[Setup], folder: &Path) -> Result<Captured> {
        let Entry { urn, inputs, provider, type_token, name, options, unsupported } = self;
        if urn.type_token() != type_token || urn.name_value() != name {
            return Err(damaged("a type or name is not the one in its URN"));
        }
        let Setup { provider, config } = providers.get(provider).ok_or_else(|| damaged("a provider is missing"))?;
        let ProviderSetup { spec, config, .. } = provider.setup(&urn, config.clone(), folder)?;
        Ok(Captured { urn, inputs, provider: spec, config, options, unsupported })
    }
}

fn parse(text: &str) -> Result<serde_json::Value> {
    let json: serde_json::Value = serde_json::from_str(text).map_err(damaged)?;
    match json["version"].as_u64().filter(|_| json["captured"].is_array()) {
        Some(1..=VERSION) => Ok(json),
        Some(newer) if newer > VERSION => {
            Err(Error::Invalid(format!("it has format version {newer}, which needs a newer provhost")))
        }
        _ => Err(Error::Invalid("it is not a capture; `provhost capture --out` writes one".into())),
    }
}

fn damaged(reason: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("it is damaged, or not a capture: {reason}"))
}
