//! The format of a record file. `docs/records.md` describes each field.
//!
//! Users keep these files for as long as their resources live, so every format that was ever written has to stay
//! readable. Version 2 only adds fields to version 1, and allows paths to be relative, so one reader serves both.

use std::collections::BTreeMap;
use std::ops::Not;
use std::path::{Path, PathBuf};

use semver::Version;
use serde::{Deserialize, Serialize};

use super::relative_paths::PathBase;
use super::versioned::VersionedFile;
use super::{Options, Pending, ProviderSetup, Replaced, State};
use crate::discovery::{Kind, LocalPlugin, Location, PluginSpec};
use crate::error::{Error, Result};
use crate::host::Config;
use crate::provider::Parameters;
use crate::resource::{Health, Resource, Urn};
use crate::secrets::{Vault, wholly_secret};
use crate::value::{Map, PropertyPath, Value, token};

const RECORD: VersionedFile = VersionedFile {
    name: "a resource record",
    version: 2,
    unrecognized: "it is not a resource record",
    has_state: true,
    check_kind: refuse_other_state,
};

/// The fields of a record file, other than `version`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredRecord {
    provider: StoredProvider,
    #[serde(with = "wholly_secret")]
    config: Map,
    #[serde(rename = "type")]
    type_token: String,
    urn: Urn,
    id: Option<Value>,
    inputs: Map,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    checked_inputs: Option<Map>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    write_only: Vec<PropertyPath>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unverified: Option<Vec<PropertyPath>>,
    outputs: Map,
    private: Value,
    tainted: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    incomplete: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    gone: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pending: Option<Pending>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    replaced: Vec<StoredReplaced>,
    #[serde(default, skip_serializing_if = "Options::are_default")]
    options: Options,
    /// The name that an unfinished rename is giving the record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    new_name: Option<String>,
}

/// A [`Replaced`] resource as it is stored.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredReplaced {
    id: Value,
    inputs: Map,
    outputs: Map,
    private: Value,
    #[serde(with = "wholly_secret")]
    config: Map,
    #[serde(default, skip_serializing_if = "Not::not")]
    tainted: bool,
}

/// A [`ProviderSetup`] as it is stored, without the values of its configuration. Capture files have it too.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredProvider {
    spec: String,
    /// Version 1 of the format does not have this.
    #[serde(default)]
    kind: Option<Kind>,
    reported_version: Option<Version>,
    plugin_dirs: Vec<PathBuf>,
    working_dir: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none", with = "wholly_secret")]
    parameters: Option<Parameters>,
    /// Set for a provider that was attached to through the API, and so cannot be started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    port: Option<u16>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", with = "wholly_secret")]
    env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    env_mappings: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    project_plugins: Vec<LocalPlugin>,
}

impl StoredProvider {
    /// Returns the stored form of a setup.
    pub(super) fn new(setup: &ProviderSetup, base: &PathBase) -> StoredProvider {
        let mut spec = setup.spec.clone();
        let working_dir = spec.working_dir.as_ref().map(|dir| base.real_path(dir));
        // A plugin that is installed somewhere else stays there when the project moves.
        let stored_path = |path: &PathBuf| {
            let moves_with_project =
                base.contains(path) || working_dir.as_ref().is_some_and(|dir| path.starts_with(dir));
            if moves_with_project { base.stored(path) } else { path.clone() }
        };
        for path in plugin_paths(&mut spec) {
            *path = stored_path(path);
        }
        StoredProvider {
            spec: spec.to_string(),
            kind: Some(spec.kind),
            reported_version: setup.version.clone(),
            plugin_dirs: spec.plugin_dirs,
            working_dir: working_dir.map(|dir| base.stored(&dir)),
            parameters: setup.config.parameters.clone(),
            port: if let Location::Port(port) = spec.location { Some(port) } else { None },
            env: spec.env,
            env_mappings: spec.env_mappings,
            project_plugins: spec.local,
        }
    }

    /// Returns the setup of the provider of the resource `urn`, with `values` as its configuration.
    pub(super) fn setup(&self, urn: &Urn, values: Map, base: &PathBase) -> Result<ProviderSetup> {
        let mut spec: PluginSpec = self.spec.parse()?;
        if spec.has_unusual_file_name() {
            // The file name does not show the kind. If none is stored, the type does: only Terraform's have no colon.
            let implied =
                if token::is_pulumi_type(urn.type_token()) { Kind::Provider } else { Kind::TerraformProvider };
            spec.kind = self.kind.unwrap_or(implied);
        }
        if let Some(port) = self.port {
            spec.location = Location::Port(port);
        }
        spec.plugin_dirs.clone_from(&self.plugin_dirs);
        spec.working_dir = self.working_dir.as_ref().map(|stored| base.real_path(&base.resolve(stored)));
        spec.env.clone_from(&self.env);
        spec.env_mappings.clone_from(&self.env_mappings);
        spec.local.clone_from(&self.project_plugins);
        for path in plugin_paths(&mut spec) {
            *path = base.resolve(path);
        }
        let config = Config { values, parameters: self.parameters.clone() };
        Ok(ProviderSetup { spec, version: self.reported_version.clone(), config })
    }
}

/// Returns each path in a spec that says where a plugin is.
fn plugin_paths(spec: &mut PluginSpec) -> Vec<&mut PathBuf> {
    let mut paths: Vec<&mut PathBuf> = spec.plugin_dirs.iter_mut().collect();
    paths.extend(spec.local.iter_mut().map(|plugin| &mut plugin.directory));
    if let Location::Path(path) = &mut spec.location {
        paths.push(path);
    }
    paths
}

/// Returns the text of a record.
pub(super) fn write(state: &State, base: &PathBase, vault: &mut Vault) -> Result<String> {
    RECORD.encode(StoredRecord::new(state, base), vault)
}

/// Returns the text of a record that is being renamed. [`read`] refuses it.
pub(super) fn write_with_new_name(state: &State, name: &str, base: &PathBase, vault: &mut Vault) -> Result<String> {
    RECORD.encode(StoredRecord { new_name: Some(name.into()), ..StoredRecord::new(state, base) }, vault)
}

/// Parses the text of a record. `path` names it in errors.
pub(super) fn read(text: &str, path: &Path, base: &PathBase, vault: &mut Vault) -> Result<State> {
    match read_with_new_name(text, path, base, vault)? {
        (state, None) => Ok(state),
        (_, Some(name)) => Err(unfinished_rename_error(path, &name)),
    }
}

pub(super) fn unfinished_rename_error(path: &Path, new_name: &str) -> Error {
    Error::file(path, format_args!("renaming it to {new_name} did not finish; rename it to that again"))
}

/// Like [`read`], but accepts a record that is being renamed, and also returns its new name.
pub(super) fn read_with_new_name(
    text: &str,
    path: &Path,
    base: &PathBase,
    vault: &mut Vault,
) -> Result<(State, Option<String>)> {
    let mut stored: StoredRecord = RECORD.decode(text, path, vault)?;
    let new_name = stored.new_name.take();
    if !base.has_directory() && stored.provider.working_dir.as_ref().is_some_and(|dir| dir.is_relative()) {
        return Err(Error::file(path, "its paths are relative; say where they start, with Records::relative_to"));
    }
    Ok((stored.into_state(base).map_err(|error| Error::file(path, error))?, new_name))
}

/// Fails if the JSON is one of the files that people mistake for a record, and says which.
pub(super) fn refuse_other_state(json: &serde_json::Value, path: &Path) -> Result<()> {
    // Each kind of file is recognized by one of its top-level fields.
    let kinds = [
        ("lineage", "Terraform's state"),
        ("terraform_version", "Terraform's state"),
        ("checkpoint", "a Pulumi stack's checkpoint"),
        ("deployment", "an exported Pulumi stack"),
        ("captured", "a capture"),
    ];
    for (field, kind) in kinds {
        if !json[field].is_null() {
            return Err(Error::file(path, format_args!("it is {kind}, not a resource record; name another file")));
        }
    }
    Ok(())
}

impl StoredRecord {
    pub(super) fn new(state: &State, base: &PathBase) -> StoredRecord {
        let resource = state.resource.as_ref();
        let health = resource.map(|resource| resource.health);
        let replaced = state.replaced.iter().map(|Replaced { resource, config }| StoredReplaced {
            id: resource.id_value(),
            inputs: resource.inputs.clone(),
            outputs: resource.outputs.clone(),
            private: resource.private_value(),
            config: config.clone(),
            tainted: resource.health == Health::Tainted,
        });
        let checked_inputs = match resource {
            Some(resource) if resource.inputs != state.inputs => Some(resource.inputs.clone()),
            _ => None,
        };
        StoredRecord {
            provider: StoredProvider::new(&state.setup, base),
            config: state.setup.config.values.clone(),
            type_token: state.urn.type_token().into(),
            urn: state.urn.clone(),
            id: resource.map(Resource::id_value),
            inputs: state.inputs.clone(),
            checked_inputs,
            write_only: state.write_only.clone(),
            unverified: resource.and_then(|resource| resource.unverified.clone()),
            outputs: resource.map(|resource| resource.outputs.clone()).unwrap_or_default(),
            private: resource.map_or("".into(), Resource::private_value),
            tainted: health == Some(Health::Tainted),
            incomplete: health == Some(Health::Incomplete),
            gone: state.gone,
            pending: state.pending.clone(),
            replaced: replaced.collect(),
            options: state.options.clone(),
            new_name: None,
        }
    }

    pub(super) fn into_state(self, base: &PathBase) -> Result<State> {
        let urn = self.urn;
        if self.type_token != urn.type_token() {
            return Err(RECORD.damaged("its type is not the one in its URN"));
        }
        let mut resource = None;
        if let Some(id) = self.id {
            let checked_inputs = self.checked_inputs.unwrap_or_else(|| self.inputs.clone());
            let health = match (self.tainted, self.incomplete) {
                (true, _) => Health::Tainted,
                (false, true) => Health::Incomplete,
                (false, false) => Health::Sound,
            };
            resource = Some(Resource {
                health,
                write_only: self.write_only.clone(),
                unverified: self.unverified,
                ..read_resource(&urn, &id, checked_inputs, self.outputs, &self.private)?
            });
        }
        let mut replaced = Vec::new();
        for old in self.replaced {
            let mut resource = read_resource(&urn, &old.id, old.inputs, old.outputs, &old.private)?;
            if old.tainted {
                resource.health = Health::Tainted;
            }
            replaced.push(Replaced { resource, config: old.config });
        }
        Ok(State {
            setup: self.provider.setup(&urn, self.config, base)?,
            urn,
            inputs: self.inputs,
            write_only: self.write_only,
            gone: self.gone && resource.is_some(),
            resource,
            pending: self.pending,
            replaced,
            options: self.options,
        })
    }
}

fn read_resource(urn: &Urn, id: &Value, inputs: Map, outputs: Map, private: &Value) -> Result<Resource> {
    Resource::from_stored(urn, id, inputs, outputs, private).map_err(|reason| RECORD.damaged(reason))
}
