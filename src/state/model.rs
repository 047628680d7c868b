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
use crate::value::{Difference, Map, PathStep, PropertyPath, Value, compare_maps};

/// All that a record holds. It comes from [`Record::state`](super::record::Record::state) or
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
    /// the old one and failed to make the new.
    pub resource: Option<Resource>,
    /// Whether a refresh did not find that resource. Nothing is sent for it again, because whatever has its name now is
    /// someone else's.
    pub gone: bool,
    /// The change that was interrupted, if one was.
    pub pending: Option<Pending>,
    /// Resources that were replaced and have yet to be deleted, the oldest first.
    pub replaced: Vec<Replaced>,
    /// How the resource is treated.
    pub options: Options,
}

/// Which provider manages a resource, and how it is configured.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ProviderSetup {
    /// The plugin, with the folder that it runs in.
    pub spec: PluginSpec,
    /// The version that it last reported.
    pub version: Option<Version>,
    /// Its configuration.
    pub config: Config,
}

/// A resource that has been replaced and has yet to be deleted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Replaced {
    /// The resource.
    pub resource: Resource,
    /// The provider's configuration that it last had.
    pub config: Map,
}

/// A change that began and is not known to have finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Pending {
    /// A resource may exist, and its id is not known.
    #[non_exhaustive]
    Create {
        /// What it was to be made with.
        inputs: Map,
        /// The same as the provider's check returned them, which holds any name that it generated.
        #[serde(default)]
        checked_inputs: Map,
        /// The paths of the write-only inputs that were given too.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        write_only: Vec<PropertyPath>,
        /// Its provider's configuration, which says where to look for it.
        #[serde(with = "crate::secrets::wholly_secret")]
        config: Map,
        /// Whether the provider ran to its end and returned an error that does not say what it left. It most likely
        /// made nothing, so the next command warns and goes ahead.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        refused: bool,
    },
    /// The resource may have changed.
    #[non_exhaustive]
    Update {
        /// What it was to become.
        inputs: Map,
        /// The paths of the write-only inputs that were given too.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        write_only: Vec<PropertyPath>,
    },
    /// The resource may be gone.
    Delete,
}

impl State {
    /// The state of a resource that has yet to be made.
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

    /// The resource, unless there is none or it was found gone.
    pub fn existing(&self) -> Option<&Resource> {
        if self.gone { None } else { self.resource.as_ref() }
    }

    /// Takes these paths out of `inputs`, which are to be this resource's next ones. A write-only input becomes null,
    /// which is how a change says that it is dropped on purpose.
    ///
    /// Fails if a path names no input. All paths refer to the inputs as they were before any was removed.
    pub fn unset(&self, inputs: &mut Map, paths: &[PropertyPath]) -> Result<()> {
        let mut write_only = self.write_only.clone();
        if let Some(Pending::Update { write_only: sent, .. }) = &self.pending {
            write_only.extend_from_slice(sent);
        }
        // From the back, so that removing an item of a list moves none that is still to be removed.
        for path in paths.iter().collect::<BTreeSet<_>>().into_iter().rev() {
            let was_given = path.remove(inputs).is_some();
            let mut with_null = inputs.clone();
            let missing = |inputs: &Map| write_only.iter().filter(|path| write_only::lacks(inputs, path)).count();
            let is_key = matches!(path.steps().last(), Some(PathStep::Key(_)));
            if is_key && path.set(&mut with_null, Value::Null).is_ok() && missing(&with_null) < missing(inputs) {
                *inputs = with_null;
            } else if !was_given {
                return Err(Error::Invalid(format!("there is no input \"{path}\" to unset")));
            }
        }
        Ok(())
    }

    /// The health of the resource that exists, if one does.
    pub(super) fn health(&self) -> Option<Health> {
        self.existing().map(|resource| resource.health)
    }

    /// Takes in what a refresh found. That settles a pending update or delete, but not a create, whose resource would
    /// be another one.
    pub(super) fn note_refresh(&mut self, found: Option<Resource>, conventions: Conventions) {
        let was_interrupted = matches!(self.pending, Some(Pending::Update { .. } | Pending::Delete));
        self.gone = found.is_none();
        if let Some(mut resource) = found {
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

    /// Makes this the resource, as it was made under `setup`. One that exists already is left to be deleted.
    pub(super) fn adopt(&mut self, resource: Resource, setup: ProviderSetup) {
        if let Some(old) = self.resource.replace(resource)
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

    /// The resource has a copy for callers that keep only that.
    fn set_write_only(&mut self, paths: Vec<PropertyPath>) {
        if let Some(resource) = &mut self.resource {
            resource.write_only.clone_from(&paths);
        }
        self.write_only = paths;
    }

    /// Makes every copy of a secret a secret: an input that the provider or the options call one, for example.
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
    /// Marks the outputs and the id where they hold a secret of these inputs, which the provider may not have been sent.
    pub(super) fn mark_copies_of(&mut self, inputs: &Map) {
        let secrets = Secrets::of([inputs]);
        secrets.mark_copies(&mut self.outputs);
        self.secret_id |= secrets.is_in(&self.id);
    }

    /// A provider's answer about this resource, with what only the host knows about it.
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
    /// The paths at which another setup's configuration differs in more than the value of a stored secret. Credentials are
    /// rotated, but anything else may lead to another account or server.
    pub(super) fn changed_config(&self, other: &ProviderSetup) -> Vec<String> {
        let mut paths = Vec::new();
        for Difference { path, old, new } in compare_maps(&self.config.values, &other.config.values) {
            let is_credential = path.get(&self.config.values).is_some_and(|stored| stored.is_secret());
            // An item is text, where a file has a number or a boolean.
            let is_respelled = !old.is_null() && !new.is_null() && old.plain_text() == new.plain_text();
            if !is_credential && !is_respelled {
                paths.push(path.to_string());
            }
        }
        if self.config.parameters != other.config.parameters {
            paths.push("parameters".into());
        }
        if self.spec.env_mappings != other.spec.env_mappings {
            paths.push("envVarMappings".into());
        }
        paths
    }

    /// What it is about another setup that may lead to other resources than this one does.
    pub(super) fn changed_place(&self, other: &ProviderSetup) -> Vec<String> {
        let mut changed = self.changed_config(other);
        if self.spec.working_dir.is_some() && self.spec.working_dir != other.spec.working_dir {
            changed.push("working folder".into());
        }
        changed
    }
}
