//! Expands references such as `${note.outputs.size}`, in the strings of a scenario or a deployment.
//!
//! A string that may hold references is a *template*.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::value::{Map, PathStep, PropertyPath, Value, suggestion};

/// The longest string that references may produce. Without a limit, each step could double it.
const MAX_STRING_BYTES: usize = 64 << 20;

/// The key that asks for JSON text. The map `{ "fn::toJSON": VALUE }`, with no other key, expands to the JSON text of
/// `VALUE`. The references in `VALUE` are expanded first.
pub(crate) const TO_JSON: &str = "fn::toJSON";

/// Returns the value that a reference names.
pub(crate) type LookUp<'a> = &'a dyn Fn(&str) -> Result<Value>;

/// A piece of a string: plain text or a reference.
pub(crate) enum Part<'a> {
    Text(&'a str),
    /// The path between `${` and `}`.
    Reference(&'a str),
}

/// Splits a string into plain text and references. `$${` is the plain text `${`, and `${$}` is a `$`.
pub(crate) fn split(mut text: &str) -> Result<Vec<Part<'_>>> {
    let mut parts = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            parts.extend([Part::Text(before), Part::Text("${")]);
            text = after;
            continue;
        }
        let Some((reference, after)) = after.split_once('}') else {
            return Err(Error::Invalid("a ${ is not closed; write $${ for those characters".into()));
        };
        let reference = reference.trim();
        parts.extend([Part::Text(before), if reference == "$" { Part::Text("$") } else { Part::Reference(reference) }]);
        text = after;
    }
    parts.push(Part::Text(text));
    parts.retain(|part| !matches!(part, Part::Text("")));
    Ok(parts)
}

pub(crate) fn expand_map(map: &Map, look_up: LookUp<'_>) -> Result<Map> {
    map.iter().map(|(key, value)| Ok((key.clone(), expand(value, look_up)?))).collect()
}

/// Returns the value with the references in all its strings expanded.
///
/// A string that is just one reference becomes the value that it names, of whatever type. Any other string stays a
/// string, and becomes secret or unknown if a part of it is.
pub(crate) fn expand(value: &Value, look_up: LookUp<'_>) -> Result<Value> {
    let mut expanded = value.clone();
    expand_in_place(&mut expanded, look_up)?;
    Ok(expanded)
}

fn expand_in_place(value: &mut Value, look_up: LookUp<'_>) -> Result<()> {
    if let Value::String(text) = value {
        if text.contains("${") {
            *value = match &split(text)?[..] {
                [Part::Reference(reference)] => look_up(reference)?,
                parts => concatenate(parts, look_up)?,
            };
        }
        return Ok(());
    }
    for child in value.children_mut() {
        expand_in_place(child, look_up)?;
    }
    match value {
        Value::Map(map) if map.len() == 1 && map.contains_key(TO_JSON) => *value = map[TO_JSON].to_json_text(),
        // A secret that referred to another secret is now marked twice. Keep one mark.
        Value::Secret(_) => *value = Value::secret(value.expose().clone()),
        _ => {}
    }
    Ok(())
}

/// Joins text and the values of references into one string.
fn concatenate(parts: &[Part<'_>], look_up: LookUp<'_>) -> Result<Value> {
    let mut values = Vec::new();
    let mut length = 0;
    for part in parts {
        let value = match part {
            Part::Text(text) => Value::from(*text),
            Part::Reference(reference) => look_up(reference)?,
        };
        length += value.plain_text().len();
        if length > MAX_STRING_BYTES {
            let limit = MAX_STRING_BYTES >> 20;
            return Err(Error::Invalid(format!("references make a string that is past the limit of {limit} MiB")));
        }
        values.push(value);
    }
    Ok(Value::concat(values))
}

/// Returns the value that a reference names among `values`. What is inside an unknown is unknown too. If there is no
/// such value, the error says which key or index is missing.
pub(crate) fn look_up(values: &Map, reference: &str) -> Result<Value> {
    let path: PropertyPath = reference.parse()?;
    if let Some(value) = path.get(values) {
        return Ok(value);
    }
    let (steps_found, parent) = deepest_ancestor(values, &path);
    if *parent.expose() == Value::Unknown {
        return Ok(parent);
    }
    let missing_step = match &path.steps()[steps_found] {
        PathStep::Key(key) => key.clone(),
        PathStep::Index(index) => index.to_string(),
    };
    // `as_map` does not look inside a secret, so a secret's keys are never suggested.
    let hint = suggestion(&missing_step, parent.as_map().into_iter().flat_map(Map::keys));
    Err(Error::Invalid(format!("${{{reference}}} names nothing: there is no {missing_step:?}{hint}")))
}

/// Returns how many steps of a missing path do exist, and the value that they lead to.
fn deepest_ancestor(values: &Map, path: &PropertyPath) -> (usize, Value) {
    for length in (1..path.steps().len()).rev() {
        if let Some(value) = path.prefix(length).get(values) {
            return (length, value);
        }
    }
    (0, Value::Null)
}

/// A map of templates, some of whose references have been looked up already.
pub(crate) struct Template {
    map: Map,
    resolved: HashMap<String, Value>,
}

impl Template {
    /// Looks up the references in a map. Those for which `look_up` returns `None` are left for [`finish`](Self::finish).
    pub(crate) fn resolve_partly(map: &Map, look_up: &dyn Fn(&str) -> Result<Option<Value>>) -> Result<Template> {
        let resolved = RefCell::new(HashMap::new());
        expand_map(map, &|reference| {
            let Some(value) = look_up(reference)? else { return Ok(Value::Unknown) };
            resolved.borrow_mut().insert(reference.to_owned(), value.clone());
            Ok(value)
        })?;
        Ok(Template { map: map.clone(), resolved: resolved.into_inner() })
    }

    /// Returns the expanded map. `look_up` gets the references that were left.
    pub(crate) fn finish(&self, look_up: LookUp<'_>) -> Result<Map> {
        expand_map(&self.map, &|reference| {
            self.resolved.get(reference).map_or_else(|| look_up(reference), |value| Ok(value.clone()))
        })
    }
}

/// The values that the references of a scenario can name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    values: Map,
}

impl Scope {
    pub(crate) fn new(values: Map) -> Scope {
        Scope { values }
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.values.insert(name.into(), value.into());
    }

    pub(crate) fn expand_map(&self, map: &Map) -> Result<Map> {
        expand_map(map, &|reference| look_up(&self.values, reference))
    }

    pub(crate) fn expand(&self, value: &Value) -> Result<Value> {
        expand(value, &|reference| look_up(&self.values, reference))
    }
}
