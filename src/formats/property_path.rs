//! Parses a [`PropertyPath`], and sets the value at one.

use std::str::FromStr;

use crate::error::{Error, Result};
use crate::value::{MAX_DEPTH, Map, PathStep, PropertyPath, Value, WILDCARD};

impl PropertyPath {
    /// Sets the value at this path, and leaves the rest of `map` as it is. Missing maps and lists on the way are
    /// created, and an index just past the end of a list appends to it.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if the path does not start with a key, leads through something that is neither a map
    /// nor a list, has an index further past the end of a list, has a key where a list has several items, or has dots
    /// where the map has one key that contains those dots. The message never quotes a value.
    pub fn set(&self, map: &mut Map, value: Value) -> Result<()> {
        if !matches!(self.steps().first(), Some(PathStep::Key(_))) {
            return Err(Error::Invalid(format!("cannot set \"{self}\": a path has to start with a key")));
        }
        let mut root = Value::Map(std::mem::take(map));
        let result = self.set_from(0, &mut root, value);
        if let Value::Map(changed) = root {
            *map = changed;
        }
        result
    }

    /// Sets the value below `target`, which is what the first `depth` steps lead to.
    fn set_from(&self, depth: usize, target: &mut Value, value: Value) -> Result<()> {
        let Some(step) = self.steps().get(depth) else {
            *target = value;
            return Ok(());
        };
        let fail = |reason: String| Err(Error::Invalid(format!("cannot set {self}: {reason}")));
        let parent = self.prefix(depth);
        match (target, step) {
            (Value::Secret(inner), _) => self.set_from(depth, inner, value),
            (target @ (Value::Null | Value::Unknown), _) => {
                *target = match step {
                    PathStep::Key(_) => Value::Map(Map::new()),
                    PathStep::Index(_) => Value::List(Vec::new()),
                };
                self.set_from(depth, target, value)
            }
            (Value::Map(map), PathStep::Key(key)) => {
                if !map.contains_key(key) {
                    if let Some(intended) = self.with_dotted_key(depth, map) {
                        return fail(format!("there is a key with dots in it, which is written {intended}"));
                    }
                    map.insert(key.clone(), Value::Null);
                }
                self.set_from(depth + 1, map.get_mut(key).expect("the key is there"), value)
            }
            // A map counts as a list of one block.
            (block @ Value::Map(_), PathStep::Index(0)) => self.set_from(depth + 1, block, value),
            (block @ Value::Map(_), PathStep::Index(_)) => {
                *block = Value::List(vec![std::mem::take(block)]);
                self.set_from(depth, block, value)
            }
            (Value::List(items), _) => {
                let (index, next_depth) = match step.as_index() {
                    Some(index) => (index, depth + 1),
                    // A key steps into the only block of a list, and is then applied to that block.
                    None if items.len() <= 1 => (0, depth),
                    None => return fail(format!("{parent} has {} items; say which, as in {parent}[0]", items.len())),
                };
                if index > items.len() {
                    return fail(format!("the next item of {parent} is {parent}[{}]", items.len()));
                }
                if index == items.len() {
                    items.push(Value::Null);
                }
                self.set_from(next_depth, &mut items[index], value)
            }
            _ => fail(format!("{parent} is neither a map nor a list")),
        }
    }

    /// Returns the path that was probably intended, if `map` has a key such as `"b.c"` and the steps from `depth` on
    /// are `b` and `c`.
    fn with_dotted_key(&self, depth: usize, map: &Map) -> Option<PropertyPath> {
        let mut keys = Vec::new();
        for step in &self.steps()[depth..] {
            let PathStep::Key(key) = step else { break };
            keys.push(key.as_str());
            if map.contains_key(&keys.join(".")) {
                return Some(self.prefix(depth).join(PathStep::Key(keys.join("."))));
            }
        }
        None
    }
}

/// Parses a path such as `a.b[0]["c.d"]`. Anything else is an [`Error::Invalid`] that says what is wrong.
impl FromStr for PropertyPath {
    type Err = Error;

    fn from_str(text: &str) -> Result<PropertyPath> {
        parse(text).map_err(|reason| Error::Invalid(format!("{text:?} is not a path like a.b[0][\"c.d\"]: {reason}")))
    }
}

fn parse(text: &str) -> Result<PropertyPath, String> {
    let mut steps = Vec::new();
    let mut rest = text;
    while !rest.is_empty() || steps.is_empty() {
        if steps.len() == MAX_DEPTH {
            return Err(format!("it has more than {MAX_DEPTH} steps"));
        }
        let (step, after) = if let Some(inside) = rest.strip_prefix('[') {
            parse_brackets(inside)?
        } else if steps.is_empty() {
            parse_key(rest)?
        } else {
            parse_key(rest.strip_prefix('.').ok_or("a dot or an opening bracket is missing")?)?
        };
        steps.push(step);
        rest = after;
    }
    if matches!(steps[0], PathStep::Index(_)) {
        return Err("it has to start with a key".into());
    }
    Ok(PropertyPath::from_iter(steps))
}

/// Parses a key without quotes, and returns it with the rest of the text.
fn parse_key(text: &str) -> Result<(PathStep, &str), String> {
    let (key, rest) = text.split_at(text.find(['.', '[', ']']).unwrap_or(text.len()));
    if key.is_empty() {
        return Err("a key is empty".into());
    }
    Ok((PathStep::Key(key.into()), rest))
}

/// Parses what follows an opening bracket, and returns it with the text after the closing one.
fn parse_brackets(text: &str) -> Result<(PathStep, &str), String> {
    const UNCLOSED: &str = "a bracket is not closed";
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        let Some(Ok(key)) = strings.next() else { return Err("a quoted key is not a JSON string".into()) };
        let rest = text[strings.byte_offset()..].strip_prefix(']').ok_or(UNCLOSED)?;
        return Ok((PathStep::Key(key), rest));
    }
    let (inside, rest) = text.split_once(']').ok_or(UNCLOSED)?;
    match inside.parse() {
        Ok(index) => Ok((PathStep::Index(index), rest)),
        Err(_) if inside == WILDCARD => Ok((PathStep::Key(WILDCARD.into()), rest)),
        Err(_) => Err("brackets hold a number, or a key in double quotes, which a shell removes unless quoted".into()),
    }
}

impl TryFrom<String> for PropertyPath {
    type Error = Error;

    fn try_from(text: String) -> Result<PropertyPath> {
        text.parse()
    }
}
