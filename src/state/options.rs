//! The options of one resource.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Autonaming;
use crate::error::Result;
use crate::props;
use crate::resource::{Resource, Urn};
use crate::secrets::Secrets;
use crate::value::{Map, PropertyPath};

/// Those of Pulumi's resource options that a record honours. Start from the default, and set the fields that you need.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// Outputs that are secret whatever the provider says.
    pub secret_outputs: Vec<String>,
    /// It is neither deleted nor replaced.
    pub protect: bool,
    /// A delete only forgets it.
    pub retain_on_delete: bool,
    /// A replacement deletes the old one first.
    pub delete_before_replace: bool,
    /// Inputs that keep their old values in an update. `*` stands for any key or index. Terraform's providers refuse it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore_changes: Vec<PropertyPath>,
    /// Properties whose change needs a new resource, whatever the provider says. `*` stands for any key or index.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replace_on_changes: Vec<PropertyPath>,
    /// Another resource, whose deletion takes this one with it. A delete then starts with a refresh, and sends nothing
    /// if this one is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_with: Option<Urn>,
    /// How long its provider should keep trying.
    #[serde(skip_serializing_if = "Timeouts::are_unset")]
    pub timeouts: Timeouts,
    /// How it is named if its inputs give no name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autonaming: Option<Autonaming>,
}

/// How long a provider should keep trying each kind of change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Timeouts {
    /// For a create.
    #[serde(with = "duration_text")]
    pub create: Option<Duration>,
    /// For an update.
    #[serde(with = "duration_text")]
    pub update: Option<Duration>,
    /// For a delete.
    #[serde(with = "duration_text")]
    pub delete: Option<Duration>,
}

impl Timeouts {
    fn are_unset(&self) -> bool {
        *self == Timeouts::default()
    }
}

impl Options {
    /// Marks the secret outputs, and any copy of one.
    pub(super) fn mark(&self, resource: &mut Resource) {
        let secrets = Secrets::default();
        for key in &self.secret_outputs {
            if let Some(output) = resource.outputs.get_mut(key) {
                output.mark_secret();
                secrets.learn(&props! { key: output.clone() });
            }
        }
        secrets.mark_copies(&mut resource.outputs);
        resource.secret_id |= secrets.is_in(&resource.id);
    }

    /// Whether a replacement has to delete first: if that was asked for, or if the new one would get the old one's name.
    pub(super) fn deletes_first(&self) -> bool {
        self.delete_before_replace || self.autonaming.as_ref().is_some_and(|naming| !naming.is_random())
    }

    /// Puts the old value of each ignored input in place of the new one.
    pub(super) fn keep_ignored(&self, olds: &Map, news: &mut Map) -> Result<()> {
        for pattern in &self.ignore_changes {
            let mut paths = pattern.expand_wildcards(news);
            paths.extend(pattern.expand_wildcards(olds));
            for path in paths {
                match path.get(olds) {
                    Some(old) => path.set(news, old)?,
                    None => drop(path.remove(news)),
                }
            }
        }
        Ok(())
    }

    pub(super) fn ignored_paths(&self) -> Vec<String> {
        self.ignore_changes.iter().map(PropertyPath::to_string).collect()
    }

    pub(super) fn are_default(&self) -> bool {
        *self == Options::default()
    }
}

/// Stores a duration as text such as `5m`.
mod duration_text {
    use std::time::Duration;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(duration: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
        duration.map(|duration| humantime::format_duration(duration).to_string()).serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?;
        text.map(|text| humantime::parse_duration(&text).map_err(D::Error::custom)).transpose()
    }
}
