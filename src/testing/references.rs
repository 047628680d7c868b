//! `${…}` in a scenario's text, or in the id for an import.

use crate::error::{Error, Result};
use crate::value::{Map, PathStep, PropertyPath, Value, suggestion};

/// What references may make of one text, since each step could double it.
const LONGEST: usize = 64 << 20;

pub(super) enum Part<'a> {
    Text(&'a str),
    /// What stands between the braces.
    Reference(&'a str),
}

pub(super) fn parts(mut text: &str) -> Result<Vec<Part<'_>>> {
    let mut parts = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            parts.extend([Part::Text(before), Part::Text("${")]);
            text = after;
            continue;
        }
        let unclosed = || Error::Invalid("a ${ is not closed; write $${ for those characters".into());
        let (reference, after) = after.split_once('}').ok_or_else(unclosed)?;
        parts.extend([Part::Text(before), Part::Reference(reference.trim())]);
        text = after;
    }
    parts.push(Part::Text(text));
    parts.retain(|part| !matches!(part, Part::Text("")));
    Ok(parts)
}

/// What references can name.
#[derive(Clone, Default)]
pub(super) struct Scope(pub(super) Map);

impl Scope {
    pub(super) fn fill_map(&self, map: &Map) -> Result<Map> {
        map.iter().map(|(key, value)| Ok((key.clone(), self.fill(value)?))).collect()
    }

    /// A text that is one reference becomes its value, of whatever type. Any other is secret if a part is.
    pub(super) fn fill(&self, value: &Value) -> Result<Value> {
        let mut filled = value.clone();
        self.fill_in(&mut filled).map(|()| filled)
    }

    fn fill_in(&self, value: &mut Value) -> Result<()> {
        let Value::String(text) = value else {
            value.children_mut().try_for_each(|child| self.fill_in(child))?;
            if value.is_secret() {
                *value = Value::secret(value.expose().clone());
            }
            return Ok(());
        };
        let parts = parts(text)?;
        *value = if let [Part::Reference(reference)] = parts[..] { self.find(reference)? } else { self.join(&parts)? };
        Ok(())
    }

    fn join(&self, parts: &[Part<'_>]) -> Result<Value> {
        let mut length = 0;
        let value = |part: &Part<'_>| {
            let value = match part {
                Part::Text(text) => Value::from(*text),
                Part::Reference(reference) => self.find(reference)?,
            };
            length += value.plain_text().len();
            let too_long =
                || Error::Invalid(format!("references make a text that is past the limit of {} MiB", LONGEST >> 20));
            (length <= LONGEST).then_some(value).ok_or_else(too_long)
        };
        parts.iter().map(value).collect::<Result<Vec<_>>>().map(Value::concat)
    }

    fn find(&self, reference: &str) -> Result<Value> {
        let path: PropertyPath = reference.parse()?;
        if let Some(value) = path.get(&self.0) {
            return Ok(value);
        }
        let found = (1..path.steps().len()).rev().find_map(|length| Some((length, path.prefix(length).get(&self.0)?)));
        let (length, parent) = found.unwrap_or_default();
        let step = match &path.steps()[length] {
            PathStep::Key(key) => key.clone(),
            PathStep::Index(index) => index.to_string(),
        };
        // The keys inside a secret are not suggested, since it is no map until it is exposed.
        let hint = suggestion(&step, parent.as_map().into_iter().flat_map(Map::keys));
        Err(Error::Invalid(format!("${{{reference}}} names nothing: there is no {step:?}{hint}")))
    }
}
