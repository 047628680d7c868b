//! Expands references such as `${note.outputs.size}`, in a scenario's strings and in a verification's import id.

use crate::value::{PathStep, PropertyPath, suggestion};
use crate::{Error, Map, Result, Value};

/// The longest string that references may produce. Without a limit, each step could double it.
const MAX_STRING_BYTES: usize = 64 << 20;

/// A piece of a string: plain text or a reference.
pub(super) enum Part<'a> {
    Text(&'a str),
    /// The path between `${` and `}`.
    Reference(&'a str),
}

/// Splits a string into plain text and references. `$${` is the plain text `${`.
pub(super) fn split(mut text: &str) -> Result<Vec<Part<'_>>> {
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
        parts.extend([Part::Text(before), Part::Reference(reference.trim())]);
        text = after;
    }
    parts.push(Part::Text(text));
    parts.retain(|part| !matches!(part, Part::Text("")));
    Ok(parts)
}

/// The values that references can name.
#[derive(Clone, Default)]
pub(super) struct Scope {
    values: Map,
}

impl Scope {
    pub(super) fn new(values: Map) -> Scope {
        Scope { values }
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.values.insert(name.into(), value.into());
    }

    pub(super) fn expand_map(&self, map: &Map) -> Result<Map> {
        map.iter().map(|(key, value)| Ok((key.clone(), self.expand(value)?))).collect()
    }

    /// Returns the value with the references in all its strings expanded.
    ///
    /// A string that is just one reference becomes the value that it names, of whatever type. Any other string stays a
    /// string, and becomes secret if a part of it is.
    pub(super) fn expand(&self, value: &Value) -> Result<Value> {
        let mut expanded = value.clone();
        self.expand_in_place(&mut expanded)?;
        Ok(expanded)
    }

    fn expand_in_place(&self, value: &mut Value) -> Result<()> {
        if let Value::String(text) = value {
            *value = match &split(text)?[..] {
                [Part::Reference(reference)] => self.look_up(reference)?,
                parts => self.concatenate(parts)?,
            };
            return Ok(());
        }
        for child in value.children_mut() {
            self.expand_in_place(child)?;
        }
        // A secret that referred to another secret is now marked twice. Keep one mark.
        if value.is_secret() {
            *value = Value::secret(value.expose().clone());
        }
        Ok(())
    }

    /// Joins text and the values of references into one string.
    fn concatenate(&self, parts: &[Part<'_>]) -> Result<Value> {
        let mut values = Vec::new();
        let mut length = 0;
        for part in parts {
            let value = match part {
                Part::Text(text) => Value::from(*text),
                Part::Reference(reference) => self.look_up(reference)?,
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

    /// Returns the value that a reference names. If there is none, the error says which key or index is missing.
    fn look_up(&self, reference: &str) -> Result<Value> {
        let path: PropertyPath = reference.parse()?;
        if let Some(value) = path.get(&self.values) {
            return Ok(value);
        }
        let (steps_found, parent) = self.deepest_ancestor(&path);
        let missing_step = match &path.steps()[steps_found] {
            PathStep::Key(key) => key.clone(),
            PathStep::Index(index) => index.to_string(),
        };
        // `as_map` does not look inside a secret, so a secret's keys are never suggested.
        let hint = suggestion(&missing_step, parent.as_map().into_iter().flat_map(Map::keys));
        Err(Error::Invalid(format!("${{{reference}}} names nothing: there is no {missing_step:?}{hint}")))
    }

    /// Returns how many steps of a missing path do exist, and the value that they lead to.
    fn deepest_ancestor(&self, path: &PropertyPath) -> (usize, Value) {
        for length in (1..path.steps().len()).rev() {
            if let Some(value) = path.prefix(length).get(&self.values) {
                return (length, value);
            }
        }
        (0, Value::Null)
    }
}
