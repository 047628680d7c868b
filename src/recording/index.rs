//! Finds the logged requests that may match a request, without comparing it with each of them.
//!
//! A placeholder matches any value, so a request has no hash of its own. But there are only a few *layouts*, or ways in
//! which the logged requests have their placeholders. For each layout, a request is hashed without the values there.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::placeholder::{contains_redaction, is_redaction};
use crate::value::Value;

/// The logged requests for one method and one type. Each is known by its position in the log.
#[derive(Default)]
pub(super) struct Index {
    /// By the text of their [`placeholders_of`].
    layouts: HashMap<String, Layout>,
    pub(super) all: Vec<usize>,
}

struct Layout {
    placeholders: Value,
    positions_by_hash: HashMap<u64, Vec<usize>>,
}

impl Index {
    pub(super) fn insert(&mut self, logged: &Value, position: usize) {
        let placeholders = placeholders_of(logged);
        let layout = self.layouts.entry(placeholders.to_string());
        let layout = layout.or_insert_with(|| Layout { placeholders, positions_by_hash: HashMap::new() });
        layout.positions_by_hash.entry(hash_without(&layout.placeholders, logged)).or_default().push(position);
        self.all.push(position);
    }

    /// Returns the logged requests that equal this one wherever they have no placeholder.
    pub(super) fn candidates(&self, request: &Value) -> Vec<usize> {
        let in_layout =
            |layout: &Layout| layout.positions_by_hash.get(&hash_without(&layout.placeholders, request)).cloned();
        self.layouts.values().filter_map(in_layout).flatten().collect()
    }
}

/// Returns the parts of a value that lead to a placeholder, with `true` for each placeholder.
fn placeholders_of(value: &Value) -> Value {
    match value.expose() {
        placeholder if is_redaction(placeholder) => true.into(),
        other if !contains_redaction(other) => Value::Null,
        Value::List(items) => Value::List(items.iter().map(placeholders_of).collect()),
        Value::Map(map) => {
            let entries = map.iter().map(|(key, value)| (key.clone(), placeholders_of(value)));
            Value::Map(entries.filter(|(_, value)| !value.is_null()).collect())
        }
        _ => true.into(),
    }
}

fn hash_without(placeholders: &Value, value: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    add_to_hash(placeholders, value, &mut hasher);
    hasher.finish()
}

fn add_to_hash(placeholders: &Value, value: &Value, hasher: &mut DefaultHasher) {
    match value.expose() {
        _ if *placeholders == Value::Bool(true) => {}
        Value::List(items) => {
            for (index, item) in items.iter().enumerate() {
                add_to_hash(&placeholders[index], item, hasher);
            }
        }
        Value::Map(map) => {
            for (key, entry) in map.iter().filter(|(_, entry)| !entry.is_null()) {
                key.hash(hasher);
                add_to_hash(&placeholders[key], entry, hasher);
            }
        }
        Value::String(text) => text.hash(hasher),
        other => other.to_string().hash(hasher),
    }
}
