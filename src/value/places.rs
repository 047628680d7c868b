//! [`Places`]: a set of places inside values, in which all the items of a list count as one place.

use std::collections::BTreeMap;

use super::Value;

/// Where values of one kind have something, such as a secret or an unknown.
///
/// The secrets of `{users: [{name: "ada"}, {key: secret("x")}]}` are at one place, `users[*].key`. Lists have no
/// indexes here, so the places stay right when a provider reorders a list.
#[derive(Default, PartialEq, Eq, Hash)]
pub(crate) struct Places {
    /// Whether the value itself is one of the places.
    pub(crate) is_whole: bool,
    /// The places inside the entries of a map.
    pub(crate) entries: BTreeMap<String, Places>,
    /// The places inside any item of a list.
    pub(crate) items: Option<Box<Places>>,
}

impl Places {
    /// Returns the places at which a value is unknown.
    pub(crate) fn of_unknowns(value: &Value) -> Places {
        let mut places = Places::default();
        places.add_unknowns(value);
        places
    }

    /// Returns the places inside a map's entry, which is added if it is new.
    pub(crate) fn entry(&mut self, key: &str) -> &mut Places {
        self.entries.entry(key.into()).or_default()
    }

    /// Returns the places inside a list's items, which are added if they are new.
    pub(crate) fn item(&mut self) -> &mut Places {
        self.items.get_or_insert_default()
    }

    fn add_unknowns(&mut self, value: &Value) {
        match value {
            Value::Map(map) => {
                for (key, entry) in map.iter().filter(|(_, entry)| entry.contains_unknown()) {
                    self.entry(key).add_unknowns(entry);
                }
            }
            Value::List(items) => {
                for item in items.iter().filter(|item| item.contains_unknown()) {
                    self.item().add_unknowns(item);
                }
            }
            _ => self.is_whole |= value.contains_unknown(),
        }
    }

    /// Adds all the places of `other`.
    pub(crate) fn add_all(&mut self, other: &Places) {
        self.is_whole |= other.is_whole;
        for (key, places) in &other.entries {
            self.entry(key).add_all(places);
        }
        if let Some(places) = &other.items {
            self.item().add_all(places);
        }
    }
}
