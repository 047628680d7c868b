//! A record's contents, and their form on disk. `docs/records.md` describes each field.
//!
//! Users keep these files for as long as their resources live, so every format that was ever written has
//! to stay readable.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::Pending;
use super::vault::Vault;
use crate::error::{Error, Result};
use crate::host::Config;
use crate::plugin::{LocalPlugin, Location, PluginSpec};
use crate::provider::Parameters;
use crate::resource::{Options, Resource, Urn};
use crate::value::{Map, Value};

const VERSION: u64 = 1;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct State {
    pub(super) provider: PluginSpec,
    /// The version that the provider last reported.
    pub(super) provider_version: Option<Version>,
    pub(super) config: Config,
    pub(super) urn: Urn,
    /// As the user gave them. The resource has them as the provider's check returned them.
    pub(super) inputs: Map,
    pub(super) resource: Option<Resource>,
    pub(super) tainted: bool,
    /// The last read did not find the resource.
    pub(super) gone: bool,
    pub(super) pending: Option<Pending>,
    pub(super) replaced: Vec<Replaced>,
    pub(super) options: Options,
}

/// A resource that has been replaced and has yet to be deleted.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Replaced {
    pub(super) resource: Resource,
    /// The configuration that it last had.
    pub(super) config: Map,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    version: u64,
    provider: StoredProvider,
    config: Map,
    #[serde(rename = "type")]
    type_token: String,
    urn: Urn,
    id: Option<Value>,
    inputs: Map,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    checked_inputs: Option<Map>,
    outputs: Map,
    private: Value,
    tainted: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    gone: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pending: Option<Pending>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    replaced: Vec<StoredReplaced>,
    #[serde(default, skip_serializing_if = "Options::are_none")]
    options: Options,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredProvider {
    spec: String,
    reported_version: Option<Version>,
    plugin_dirs: Vec<PathBuf>,
    working_dir: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) parameters: Option<Parameters>,
    /// Set for a provider that was attached to through the API, and so cannot be started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    port: Option<u16>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    project_plugins: Vec<LocalPlugin>,
}

impl StoredProvider {
    pub(super) fn new(spec: &PluginSpec, config: &Config, reported_version: Option<Version>) -> StoredProvider {
        StoredProvider {
            spec: spec.to_string(),
            reported_version,
            plugin_dirs: spec.plugin_dirs.clone(),
            working_dir: spec.working_dir.clone(),
            parameters: config.parameters.clone(),
            port: if let Location::Port(port) = spec.location { Some(port) } else { None },
            env: spec.env.clone(),
            project_plugins: spec.local.clone(),
        }
    }

    pub(super) fn spec(&self) -> Result<PluginSpec> {
        let spec: PluginSpec = self.spec.parse()?;
        Ok(PluginSpec {
            location: self.port.map_or(spec.location, Location::Port),
            plugin_dirs: self.plugin_dirs.clone(),
            working_dir: self.working_dir.clone(),
            env: self.env.clone(),
            local: self.project_plugins.clone(),
            ..spec
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredReplaced {
    id: Value,
    inputs: Map,
    outputs: Map,
    private: Value,
    config: Map,
}

impl State {
    pub(super) fn to_text(&self, vault: &mut Vault) -> Result<String> {
        let (State { provider, config, .. }, resource) = (self, self.resource.as_ref());
        let replaced = self.replaced.iter().map(|Replaced { resource, config: own }| StoredReplaced {
            id: resource.id_value(),
            inputs: resource.inputs.clone(),
            outputs: resource.outputs.clone(),
            private: private(resource),
            config: own.clone(),
        });
        let stored = Stored {
            version: VERSION,
            provider: StoredProvider::new(provider, config, self.provider_version.clone()),
            config: config.values.clone(),
            type_token: self.urn.type_token().into(),
            urn: self.urn.clone(),
            id: resource.map(Resource::id_value),
            inputs: self.inputs.clone(),
            checked_inputs: resource
                .map(|resource| &resource.inputs)
                .filter(|checked| **checked != self.inputs)
                .cloned(),
            outputs: resource.map(|resource| resource.outputs.clone()).unwrap_or_default(),
            private: resource.map_or("".into(), private),
            tainted: self.tainted,
            gone: self.gone,
            pending: self.pending.clone(),
            replaced: replaced.collect(),
            options: self.options.clone(),
        };
        vault.sealed_text(stored)
    }

    pub(super) fn from_text(text: &str, vault: &mut Vault) -> Result<State> {
        let mut json: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{FEFF}')).map_err(damaged)?;
        match json["version"].as_u64().filter(|_| json["captured"].is_null()) {
            Some(VERSION) => {}
            Some(newer) if newer > VERSION => {
                return Err(Error::Invalid(format!("it has format version {newer}, which needs a newer provhost")));
            }
            _ => return Err(Error::Invalid("it is not a resource record".into())),
        }
        vault.unseal(&mut json)?;
        serde_json::from_value::<Stored>(json).map_err(damaged)?.into_state()
    }
}

impl Stored {
    fn into_state(self) -> Result<State> {
        let Stored { provider, urn, inputs, .. } = self;
        if self.type_token != urn.type_token() {
            return Err(damaged("its type is not the one in its URN"));
        }
        let resource = |id: Value, inputs, outputs, private: Value| {
            let secret_id = id.is_secret();
            let id = id.expose().as_str().ok_or_else(|| damaged("an id is not a string"))?.into();
            Ok::<_, Error>(Resource {
                urn: urn.clone(),
                id,
                secret_id,
                inputs,
                outputs,
                private: private
                    .expose()
                    .as_str()
                    .and_then(|text| BASE64.decode(text).ok())
                    .ok_or_else(|| damaged("its private bytes are not base64"))?,
            })
        };
        let checked = self.checked_inputs.unwrap_or_else(|| inputs.clone());
        let current = self.id.map(|id| resource(id, checked, self.outputs, self.private)).transpose()?;
        let replaced = self.replaced.into_iter().map(|old| {
            Ok(Replaced { resource: resource(old.id, old.inputs, old.outputs, old.private)?, config: old.config })
        });
        let replaced = replaced.collect::<Result<_>>()?;
        Ok(State {
            provider: provider.spec()?,
            provider_version: provider.reported_version,
            config: Config { values: self.config, parameters: provider.parameters },
            urn,
            inputs,
            resource: current,
            tainted: self.tainted,
            gone: self.gone,
            pending: self.pending,
            replaced,
            options: self.options,
        })
    }
}

/// They may tell something of the resource's secrets.
fn private(resource: &Resource) -> Value {
    let text = BASE64.encode(&resource.private);
    if !text.is_empty() && resource.outputs.values().any(Value::contains_secret) {
        Value::secret(text)
    } else {
        text.into()
    }
}

fn damaged(reason: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("it is damaged, or not a resource record: {reason}"))
}
