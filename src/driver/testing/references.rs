//! `${…}` in a scenario's text, or in the id for an import.

use crate::error::{Error, Result};
use crate::value::{Map, Value, suggestion};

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

/// `a.b[0]` and `a.b.0` are the same.
pub(super) fn path(reference: &str) -> impl Iterator<Item = &str> {
    reference.split(['.', '[', ']']).filter(|step| !step.is_empty())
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
        let absent = |step: &str, hint: String| {
            Error::Invalid(format!("${{{reference}}} names nothing: there is no {step:?}{hint}"))
        };
        let mut steps = path(reference);
        let first = steps.next().unwrap_or_default();
        let (mut value, mut secret) = (self.0.get(first).ok_or_else(|| absent(first, String::new()))?, false);
        for step in steps {
            secret |= value.is_secret();
            value = match value.expose() {
                Value::Unknown => Ok(value),
                Value::Map(map) => map.get(step).ok_or_else(|| suggestion(step, map.keys().filter(|_| !secret))),
                Value::List(items) => {
                    step.parse().ok().and_then(|index: usize| items.get(index)).ok_or_else(String::new)
                }
                _ => Err(String::new()),
            }
            .map_err(|hint| absent(step, hint))?;
        }
        Ok(if secret { Value::secret(value.clone()) } else { value.clone() })
    }
}
