//! What is known about a resource between two commands.

use std::collections::BTreeSet;

use semver::Version;
use serde::{Deserialize, Serialize};

use super::{Options, write_only};
use crate::discovery::PluginSpec;
use crate::error::{Error, Result};
use crate::host::Config;
use crate::provider::{Conventions, restore_marks};
use crate::resource::{Health, Resource, Urn};
use crate::secrets::Secrets;
use crate::value::{Difference, Map, PropertyPath, compare_maps, dynamic_code};

/// Everything that a record holds. Get it from [`Record::state`](super::record::Record::state) or
/// [`load`](super::record::load).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct State {
    /// The resource's type and name.
    pub urn: Urn,
    /// The provider that manages it.
    pub setup: ProviderSetup,
    /// The inputs as they were last given, without the write-only ones or the defaults that the provider adds.
    pub inputs: Map,
    /// The paths of the write-only inputs that were given with them.
    pub write_only: Vec<PropertyPath>,
    /// The resource as it was last seen. There is none while a first create is pending, or after a replacement deleted
    /// the old resource and failed to create the new one.
    pub resource: Option<Resource>,
    /// Whether a refresh did not find the resource. No further call is made for it, because anything that has its name
    /// now belongs to someone else.
    pub gone: bool,
    /// The change that was interrupted, if there is one.
    pub pending: Option<Pending>,
    /// Resources that were replaced and have yet to be deleted, the oldest first.
    pub replaced: Vec<Replaced>,
    /// The resource options.
    pub options: Options,
}

/// Which provider manages a resource, and how it is configured.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ProviderSetup {
    /// The plugin, including its working directory.
    pub spec: PluginSpec,
    /// The version that the provider last reported.
    pub version: Option<Version>,
    /// The provider's configuration.
    pub config: Config,
}

/// A resource that has been replaced and has yet to be deleted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Replaced {
    /// The resource.
    pub resource: Resource,
    /// The configuration that its provider had when it was replaced.
    pub config: Map,
}

/// A change that began and is not known to have finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Pending {
    /// A create was started. A resource may exist, but its id is not known.
    #[non_exhaustive]
    Create {
        /// The inputs that it was to be created with.
        inputs: Map,
        /// The inputs as the provider's Check returned them, including any name that it generated.
        #[serde(default)]
        checked_inputs: Map,
        /// The paths of the write-only inputs that were given too.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        write_only: Vec<PropertyPath>,
        /// Its provider's configuration, which says where to look for it.
        #[serde(with = "crate::secrets::wholly_secret")]
        config: Map,
        /// Whether the provider finished the call, with an error that does not say whether it created anything. It most
        /// likely did not, so the next command only warns, and goes ahead.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        refused: bool,
    },
    /// An update was started. The resource may have changed.
    #[non_exhaustive]
    Update {
        /// The inputs that it was to be updated to.
        inputs: Map,
        /// The paths of the write-only inputs that were given too.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        write_only: Vec<PropertyPath>,
    },
    /// A delete was started. The resource may be gone.
    Delete,
}

impl State {
    /// Returns the state of a resource that has yet to be created.
    pub(super) fn empty(urn: Urn, setup: ProviderSetup, options: Options) -> State {
        State {
            urn,
            setup,
            inputs: Map::new(),
            write_only: Vec::new(),
            resource: None,
            gone: false,
            pending: None,
            replaced: Vec::new(),
            options,
        }
    }

    /// Whether another state has the same real resource: one with the same type and id, from the same provider.
    pub(crate) fn has_same_resource(&self, other: &State) -> bool {
        let (Some(ours), Some(theirs)) = (self.existing(), other.existing()) else { return false };
        // Secrets may be all that tells two accounts apart, but those of one declared provider have only been rotated.
        let has_same_account = self.setup.config.values == other.setup.config.values
            || self.options.declared_provider == other.options.declared_provider;
        self.urn.has_type_of(&other.urn)
            && has_same_identity(ours, theirs)
            && self.setup.has_same_place(&other.setup.spec, &other.setup.config)
            && has_same_account
    }

    /// Returns the resource, unless there is none or it is gone.
    pub fn existing(&self) -> Option<&Resource> {
        if self.gone { None } else { self.resource.as_ref() }
    }

    /// Removes these paths from `inputs`, which are to be the resource's next inputs.
    ///
    /// A write-only input is set to null instead, which is how a change says that it is dropped on purpose. Every path
    /// refers to the inputs as they were before any was removed.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if a path names no input.
    pub fn unset(&self, inputs: &mut Map, paths: &[PropertyPath]) -> Result<()> {
        let mut write_only = self.write_only.clone();
        if let Some(Pending::Update { write_only: sent, .. }) = &self.pending {
            write_only.extend_from_slice(sent);
        }
        // Go in reverse order, so that removing an item from a list does not shift those still to be removed.
        let sorted_paths: BTreeSet<&PropertyPath> = paths.iter().collect();
        for path in sorted_paths.into_iter().rev() {
            let was_given = path.remove(inputs).is_some();
            if let Some(with_null) = write_only::set_to_null(inputs, path, &write_only) {
                *inputs = with_null;
            } else if !was_given {
                return Err(Error::Invalid(format!("there is no input \"{path}\" to unset")));
            }
        }
        Ok(())
    }

    /// Returns the resource's health, unless there is no resource or it is gone.
    pub(super) fn health(&self) -> Option<Health> {
        self.existing().map(|resource| resource.health)
    }

    /// Updates the state with what a refresh found.
    ///
    /// That settles a pending update or delete. It does not settle a pending create, which is about another resource.
    pub(super) fn note_refresh(&mut self, found: Option<Resource>, conventions: Conventions) {
        let was_interrupted = matches!(self.pending, Some(Pending::Update { .. } | Pending::Delete));
        self.gone = found.is_none();
        if let Some(mut resource) = found {
            // A taint outlasts any refresh. Otherwise the health depends on whether this ecosystem's Read can show
            // that a change has finished.
            if resource.health != Health::Tainted {
                if conventions.trusts_refresh() {
                    resource.health = Health::Sound;
                } else if was_interrupted {
                    resource.health = Health::Incomplete;
                }
            }
            self.resource = Some(resource);
            self.note_pending_write_only();
        }
        if was_interrupted {
            self.pending = None;
        }
    }

    /// Counts the write-only inputs of a pending update as given, since no refresh can tell whether they were set.
    pub(super) fn note_pending_write_only(&mut self) {
        if let Some(Pending::Update { write_only, .. }) = &self.pending {
            let paths: BTreeSet<PropertyPath> = self.write_only.iter().chain(write_only).cloned().collect();
            self.set_write_only(paths.into_iter().collect());
        }
    }

    /// Makes this the present resource, created with `setup`. The previous one, unless it is gone, is listed as
    /// replaced.
    pub(super) fn adopt(&mut self, resource: Resource, setup: ProviderSetup) {
        let previous = self.resource.replace(resource);
        if let Some(old) = previous
            && !self.gone
        {
            self.replaced.push(Replaced { resource: old, config: self.setup.config.values.clone() });
        }
        self.setup = setup;
        self.gone = false;
        self.pending = None;
    }

    pub(super) fn set_inputs(&mut self, inputs: Map, write_only: Vec<PropertyPath>) {
        self.inputs = inputs;
        self.set_write_only(write_only);
    }

    /// Sets the paths of the write-only inputs. The resource gets a copy, for callers that keep only the resource.
    fn set_write_only(&mut self, paths: Vec<PropertyPath>) {
        if let Some(resource) = &mut self.resource {
            resource.write_only.clone_from(&paths);
        }
        self.write_only = paths;
    }

    /// Marks every copy of a secret as secret. For example, an input becomes secret if the provider or the options say
    /// that its output is.
    pub(super) fn spread_secret_marks(&mut self) {
        if let Some(resource) = &mut self.resource {
            self.options.mark_secret_outputs(resource);
            restore_marks(&resource.outputs, &mut resource.inputs);
            restore_marks(&resource.inputs, &mut self.inputs);
        }
        if let Some(Pending::Create { inputs, checked_inputs, .. }) = &mut self.pending {
            restore_marks(checked_inputs, inputs);
        }
    }
}

impl Resource {
    /// Puts every input of an imported resource in doubt, because the import could not tell which ones are wrong.
    ///
    /// That is stored as an empty list in [`Resource::unverified`], since there is no path to name.
    pub(super) fn mark_all_inputs_unverified(&mut self) {
        self.unverified = Some(Vec::new());
    }

    /// Whether every input is in doubt. See [`mark_all_inputs_unverified`](Self::mark_all_inputs_unverified).
    pub(super) fn has_no_verified_input(&self) -> bool {
        self.unverified.as_ref().is_some_and(Vec::is_empty)
    }

    /// Marks the outputs and the id as secret wherever they contain a secret of these inputs. The provider may never
    /// have been sent that secret.
    pub(super) fn mark_copies_of(&mut self, inputs: &Map) {
        let secrets = Secrets::of([inputs]);
        secrets.mark_copies(&mut self.outputs);
        self.secret_id |= secrets.is_in(&self.id);
    }

    /// Returns a provider's newer view of this resource, with the fields that only the host knows carried over.
    pub(super) fn updated_with(&self, answer: Resource) -> Resource {
        Resource {
            health: self.health,
            write_only: self.write_only.clone(),
            unverified: self.unverified.clone(),
            ..answer
        }
    }
}

impl ProviderSetup {
    /// Returns the paths at which another setup's configuration differs from this one.
    ///
    /// A new value for a stored secret does not count, since credentials are rotated. Any other change may lead to
    /// another account or server.
    pub(super) fn changed_config(&self, other: &ProviderSetup) -> Vec<String> {
        let mut paths = changed_plain_values(&self.config.values, &other.config.values);
        if self.config.parameters != other.config.parameters {
            paths.push("parameters".into());
        }
        if self.spec.env_mappings != other.spec.env_mappings {
            paths.push("envVarMappings".into());
        }
        paths
    }

    /// Whether a provider with this plugin and configuration differs from this one at most in its secrets and version.
    pub(crate) fn has_same_place(&self, plugin: &PluginSpec, config: &Config) -> bool {
        let other = || ProviderSetup { spec: plugin.clone(), version: None, config: config.clone() };
        plugin.names_plugin_of(&self.spec) && self.changed_config(&other()).is_empty()
    }

    /// Returns every difference from another setup that may lead to other resources: those of
    /// [`changed_config`](Self::changed_config), and the working directory.
    pub(super) fn changed_place(&self, other: &ProviderSetup) -> Vec<String> {
        let mut changed = self.changed_config(other);
        if self.spec.working_dir.is_some() && self.spec.working_dir != other.spec.working_dir {
            changed.push("working directory".into());
        }
        changed
    }
}

/// Returns the paths at which a configuration differs from a stored one, except where the stored one has a secret.
pub(super) fn changed_plain_values(stored: &Map, other: &Map) -> Vec<String> {
    let mut paths = Vec::new();
    for Difference { path, old, new } in compare_maps(stored, other) {
        let is_credential = path.get(stored).is_some_and(|stored| stored.is_secret());
        // The command line gives a string where a file has a number or a boolean.
        let has_same_text = !old.is_null() && !new.is_null() && old.plain_text() == new.plain_text();
        if !is_credential && !has_same_text {
            paths.push(path.to_string());
        }
    }
    paths
}

/// Ids that providers give to every resource of a type that has no id of its own.
const PLACEHOLDER_IDS: [&str; 3] = ["missing ID", "-", "none"];

/// Whether two resources are the same one, provided that they were created in the same place.
pub(super) fn has_same_identity(old: &Resource, new: &Resource) -> bool {
    // A dynamic provider's own fields may say where its resources are, as another provider's configuration does.
    let has_same_provider = dynamic_code::get(&old.inputs) == dynamic_code::get(&new.inputs);
    old.id == new.id && !PLACEHOLDER_IDS.contains(&new.id.as_str()) && has_same_provider
}
