//! The options of one resource, such as `protect` and `ignore_changes`.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Autonaming, PathChange};
use crate::error::{Error, Result};
use crate::provider::CheckRequest;
use crate::resource::{Resource, Urn};
use crate::secrets::Secrets;
use crate::value::{Map, PropertyPath, WILDCARD, compare_maps};

/// Terraform's word for ignoring every input.
const ALL: &str = "all";

/// The options of a resource, in either ecosystem. Start from the default, and set the fields that you need.
///
/// They can also be read with serde:
///
/// ```
/// use provhost::props;
/// use provhost::record::Options;
///
/// let options: Options = props! { "ignore_changes": "all", "timeouts": props! { "create": "5m" } }.to_serde()?;
/// options.validate()?;
/// assert_eq!(options.timeouts.create, Some(std::time::Duration::from_secs(300)));
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// The names of outputs to treat as secret, whatever the provider says.
    pub secret_outputs: Vec<String>,
    /// Refuse to delete or replace the resource.
    pub protect: bool,
    /// On a delete, only forget the resource, and leave the real one as it is.
    pub retain_on_delete: bool,
    /// In a replacement, delete the old resource before creating the new one.
    pub delete_before_replace: bool,
    /// In a replacement, create the new resource before deleting the old one, whatever the provider prefers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub create_before_destroy: bool,
    /// Inputs that keep their old values in an update. `*` stands for any key or index, so the path `*` ignores
    /// every input. Serde also reads the string `all` as that.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "paths_or_all::deserialize")]
    pub ignore_changes: Vec<PropertyPath>,
    /// Properties whose change forces a replacement, whatever the provider says. `*` stands for any key or index.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replace_on_changes: Vec<PropertyPath>,
    /// Another resource whose deletion also deletes this one. A delete then starts with a refresh, and sends nothing if
    /// this resource is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_with: Option<Urn>,
    /// How long the provider should keep trying each kind of change.
    #[serde(skip_serializing_if = "Timeouts::are_unset")]
    pub timeouts: Timeouts,
    /// How the resource is named if its inputs give no name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autonaming: Option<Autonaming>,
    /// In a deployment, the names of the resources that this one depends on. They give the order of its deletion.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) dependencies: BTreeSet<String>,
    /// In a deployment, the name that its provider is declared under. A delete takes fresh credentials only from that one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) declared_provider: Option<String>,
}

/// How long a provider should keep trying each kind of change. Zero means no timeout, as in Pulumi's protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Timeouts {
    /// The timeout for a create.
    #[serde(with = "duration_text")]
    pub create: Option<Duration>,
    /// The timeout for an update.
    #[serde(with = "duration_text")]
    pub update: Option<Duration>,
    /// The timeout for a delete.
    #[serde(with = "duration_text")]
    pub delete: Option<Duration>,
}

impl Timeouts {
    fn are_unset(&self) -> bool {
        *self == Timeouts::default()
    }
}

impl Options {
    /// Returns the options that differ in `new`. Those that a deployment works out do not count, and nor does
    /// `create_before_destroy`, which comes and goes with a resource's dependents.
    pub(crate) fn changes_to(&self, new: &Options) -> Result<Vec<PathChange>> {
        let old = Options {
            create_before_destroy: new.create_before_destroy,
            dependencies: new.dependencies.clone(),
            declared_provider: new.declared_provider.clone(),
            ..self.clone()
        };
        if old == *new {
            return Ok(Vec::new());
        }
        Ok(compare_maps(&Map::from_serde(&old)?, &Map::from_serde(new)?).into_iter().map(Into::into).collect())
    }

    /// Checks that the options do not contradict each other. Every plan and import does this first.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if both `create_before_destroy` and `delete_before_replace` are set.
    pub fn validate(&self) -> Result<()> {
        if self.create_before_destroy && self.delete_before_replace {
            return Err(Error::Invalid(
                "the options create_before_destroy and delete_before_replace ask for opposite orders; clear one".into(),
            ));
        }
        Ok(())
    }

    /// Parses one entry for `ignore_changes` as a user types it: a path, or `all`.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if it is neither.
    pub fn parse_ignored_path(text: &str) -> Result<PropertyPath> {
        if text == ALL { Ok(PropertyPath::key(WILDCARD)) } else { text.parse() }
    }

    /// Marks the `secret_outputs` as secret, along with any other output or id that contains one.
    pub(super) fn mark_secret_outputs(&self, resource: &mut Resource) {
        let mut marked = Map::new();
        for key in &self.secret_outputs {
            if let Some(output) = resource.outputs.get_mut(key) {
                output.mark_secret();
                marked.insert(key.clone(), output.clone());
            }
        }
        let secrets = Secrets::of_marked(&marked);
        secrets.mark_copies(&mut resource.outputs);
        resource.secret_id |= secrets.is_in(&resource.id);
    }

    /// Whether a replacement has to delete first, because that was asked for or because the new resource would get the
    /// old one's name.
    pub(super) fn deletes_first(&self) -> bool {
        self.delete_before_replace || self.autonaming.as_ref().is_some_and(|naming| !naming.is_random())
    }

    /// Puts the old value of each ignored input back into `news`.
    pub(super) fn keep_ignored(&self, olds: &Map, news: &mut Map) -> Result<()> {
        for pattern in &self.ignore_changes {
            let mut paths = pattern.expand_wildcards(news);
            paths.extend(pattern.expand_wildcards(olds));
            for path in paths {
                match path.get(olds) {
                    Some(old) => path.set(news, old)?,
                    None => {
                        path.remove(news);
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns the request for a Check of these inputs, with a proposed name if autonaming is set.
    pub(super) fn check_request(&self, urn: &Urn, olds: Map, news: Map) -> Result<CheckRequest> {
        let autonaming = self.autonaming.as_ref().map(|naming| naming.propose(urn)).transpose()?;
        Ok(CheckRequest { olds, autonaming, ..CheckRequest::new(urn, news) })
    }

    /// Returns `ignore_changes` as strings, which is how a provider's requests take it.
    pub(super) fn ignored_paths(&self) -> Vec<String> {
        self.ignore_changes.iter().map(PropertyPath::to_string).collect()
    }

    pub(super) fn are_default(&self) -> bool {
        *self == Options::default()
    }
}

/// Reads `ignore_changes`, which is a list of paths or the word `all`.
mod paths_or_all {
    use std::fmt;

    use serde::de::value::SeqAccessDeserializer;
    use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Unexpected, Visitor};

    use super::{ALL, PropertyPath, WILDCARD};

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PropertyPath>, D::Error> {
        deserializer.deserialize_any(PathsOrAll)
    }

    struct PathsOrAll;

    impl<'de> Visitor<'de> for PathsOrAll {
        type Value = Vec<PropertyPath>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of paths, or the word all")
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
            if text != ALL {
                return Err(E::invalid_value(Unexpected::Str(text), &self));
            }
            Ok(vec![PropertyPath::key(WILDCARD)])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, paths: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(paths))
        }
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
        const EXPECTED: &str = "expected a time with its unit, such as 90s, 5m or 1h30m";
        let text = Option::<String>::deserialize(deserializer).map_err(|_| D::Error::custom(EXPECTED))?;
        text.map(|text| humantime::parse_duration(&text).map_err(|_| D::Error::custom(EXPECTED))).transpose()
    }
}
