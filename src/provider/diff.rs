//! What new inputs would do to a resource.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::props;
use crate::value::{Map, Value, unmarked};

/// A provider's comparison of a resource with new inputs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Diff {
    /// Whether anything would change.
    pub changes: Changes,
    /// The properties that would change.
    pub changed: Vec<String>,
    /// The properties whose change needs a new resource.
    pub replaces: Vec<String>,
    /// The properties that will never change.
    pub stables: Vec<String>,
    /// Whether the old resource has to be deleted before its replacement is created.
    pub delete_before_replace: bool,
    /// The change at each property path, if the provider goes into detail.
    pub detailed: Option<BTreeMap<String, PropertyDiff>>,
}

/// Whether anything would change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Changes {
    /// The provider does not say.
    #[default]
    Unknown,
    /// Nothing would change.
    None,
    /// Something would change.
    Some,
}

/// The change at one property path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PropertyDiff {
    /// What happens there.
    pub change: Change,
    /// Whether it needs a new resource.
    pub replace: bool,
    /// Whether the new input was compared with the old input, rather than with the old state.
    pub against_inputs: bool,
}

/// What happens to a property.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// It is new.
    Add,
    /// It is removed.
    Delete,
    /// It has another value.
    Update,
}

impl PropertyDiff {
    /// A change that can be made in place, found by comparing the new input with the old state.
    pub fn new(change: Change) -> PropertyDiff {
        PropertyDiff { change, replace: false, against_inputs: false }
    }
}

impl Change {
    /// `add`, `delete` or `update`.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Change::Add => "add",
            Change::Delete => "delete",
            Change::Update => "update",
        }
    }
}

impl Diff {
    /// Nothing would change.
    pub fn unchanged() -> Diff {
        Diff { changes: Changes::None, ..Diff::default() }
    }

    /// These properties would change in place.
    pub fn update(properties: impl IntoIterator<Item: Into<String>>) -> Diff {
        Diff { changes: Changes::Some, changed: properties.into_iter().map(Into::into).collect(), ..Diff::default() }
    }

    /// These properties would change, which needs a new resource.
    pub fn replace(properties: impl IntoIterator<Item: Into<String>>) -> Diff {
        let diff = Diff::update(properties);
        Diff { replaces: diff.changed.clone(), ..diff }
    }

    /// The same diff, whose replacement has to delete the old resource before it makes the new one.
    #[must_use]
    pub fn deleting_first(self) -> Diff {
        Diff { delete_before_replace: true, ..self }
    }

    /// Compares two sets of inputs. An unknown counts as a change, a secret mark alone does not, and null
    /// is the same as absent.
    pub fn of_inputs(olds: &Map, news: &Map) -> Diff {
        let differs = |key: &&String| {
            let old = olds.get(key).map_or(Value::Null, unmarked);
            let new = news.get(key).map_or(Value::Null, unmarked);
            old != new || new.contains_unknown()
        };
        let changed: BTreeSet<&String> = olds.keys().chain(news.keys()).filter(differs).collect();
        let changes = if changed.is_empty() { Changes::None } else { Changes::Some };
        Diff { changes, changed: changed.into_iter().cloned().collect(), ..Diff::default() }
    }

    /// Whether the change needs a new resource.
    pub fn needs_replacement(&self) -> bool {
        self.changes == Changes::Some && (!self.replaces.is_empty() || self.detail().any(|(_, diff)| diff.replace))
    }

    /// Its fields as plain data, under the names that `provhost diff` prints.
    pub fn summary(&self) -> Map {
        let detail = self.detail().map(|(path, property)| {
            (path.clone(), props! { "change": property.change.as_str(), "replace": property.replace }.into())
        });
        props! {
            "changes": self.changes == Changes::Some,
            "replace": self.needs_replacement(),
            "delete_before_replace": self.needs_replacement() && self.delete_before_replace,
            "detail": detail.collect::<Map>(),
            "changed": self.changed.clone(),
            "replaces": self.replaces.clone(),
        }
    }

    fn detail(&self) -> impl Iterator<Item = (&String, &PropertyDiff)> {
        self.detailed.iter().flatten()
    }

    /// Fills in what the provider left out: whether anything changes, by comparing the inputs, and the lists of
    /// properties, from the detailed diff.
    pub(crate) fn settle(self, olds: &Map, news: &Map) -> Diff {
        match self.changes {
            Changes::Unknown => {
                let Diff { changes, changed, .. } = Diff::of_inputs(olds, news);
                Diff { changes, changed, detailed: None, ..self }.settle(olds, news)
            }
            // Some providers name properties to replace while saying that nothing changed.
            Changes::None => Diff { changes: Changes::None, stables: self.stables, ..Diff::default() },
            Changes::Some => {
                let mut replaces = self.replaces.clone();
                if replaces.is_empty() {
                    replaces.extend(self.detail().filter(|(_, diff)| diff.replace).map(|(path, _)| path.clone()));
                }
                let mut changed = self.changed.clone();
                if changed.is_empty() {
                    changed.extend(self.detail().map(|(path, _)| path.clone()));
                }
                if changed.is_empty() {
                    changed = Diff::of_inputs(olds, news).changed;
                }
                Diff { changed, replaces, ..self }
            }
        }
    }
}
