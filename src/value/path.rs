//! [`PropertyPath`]: the path to a value inside a map of properties, such as `spec.ports[0].port`.
//!
//! The command line, references in scenarios and plans all use this one syntax, so any path that is printed can be
//! typed back in.

use std::fmt;

use super::{Map, Value};

/// The path to a value inside a [`Map`].
///
/// Keys are joined by dots, and a list's items are numbered from 0. A key that holds a dot or a bracket is written
/// as a JSON string in brackets: `labels["example.com/team"]`.
///
/// Terraform holds a block as a list even if there can be only one. So a key steps into a list of one map, and
/// `metadata.name` means the same as `metadata[0].name`.
///
/// ```
/// use provhost::value::PropertyPath;
/// use provhost::{Value, props};
///
/// let mut inputs = props! { "metadata": [props! { "name": "web" }] };
/// let path: PropertyPath = r#"metadata.labels["example.com/team"]"#.parse()?;
/// path.set(&mut inputs, "shop".into())?;
/// assert_eq!(inputs.to_string(), r#"{"metadata":[{"labels":{"example.com/team":"shop"},"name":"web"}]}"#);
/// assert_eq!(path.get(&inputs), Some(Value::from("shop")));
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PropertyPath(Vec<PathStep>);

/// One step of a [`PropertyPath`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PathStep {
    /// A key of a map.
    Key(String),
    /// A position in a list, from 0.
    Index(usize),
}

/// The key that matches any key or index, where a path is used as a pattern.
pub(crate) const WILDCARD: &str = "*";

impl PropertyPath {
    /// Returns the path to a top-level property. The key is not parsed, so it may contain dots.
    pub fn key(key: impl Into<String>) -> PropertyPath {
        PropertyPath(vec![PathStep::Key(key.into())])
    }

    /// Returns its steps, outermost first.
    pub fn steps(&self) -> &[PathStep] {
        &self.0
    }

    /// Whether this is `prefix`, or a path inside it.
    pub fn starts_with(&self, prefix: &PropertyPath) -> bool {
        self.0.starts_with(&prefix.0)
    }

    /// Returns a copy of the value at this path, if there is one. A path into a secret returns a secret, and a path
    /// into an unknown returns an unknown.
    pub fn get(&self, map: &Map) -> Option<Value> {
        let (PathStep::Key(first), rest) = self.0.split_first()? else { return None };
        let mut value = map.get(first)?;
        for step in rest {
            value = step.follow(value)?;
        }
        if self.steps_to_secret(map).is_some() { Some(Value::secret(value.clone())) } else { Some(value.clone()) }
    }

    /// Removes the value at this path and returns it, if there is one. In a list, the later items move up.
    pub fn remove(&self, map: &mut Map) -> Option<Value> {
        match self.0.as_slice() {
            [PathStep::Key(key)] => map.remove(key),
            [PathStep::Key(key), rest @ ..] => remove_inside(map.get_mut(key)?, rest),
            _ => None,
        }
    }

    /// Returns this path with one more step.
    pub(crate) fn join(&self, step: PathStep) -> PropertyPath {
        let mut steps = self.0.clone();
        steps.push(step);
        PropertyPath(steps)
    }

    /// Returns its first `length` steps, or all of them if it has fewer.
    pub(crate) fn prefix(&self, length: usize) -> PropertyPath {
        PropertyPath(self.0[..length.min(self.0.len())].to_vec())
    }

    /// Whether either path is a prefix of the other. A `*` in `self` matches any step.
    pub(crate) fn overlaps(&self, other: &PropertyPath) -> bool {
        self.0.iter().zip(&other.0).all(|(own, other)| own == other || own.is_wildcard())
    }

    /// Returns the paths that this pattern matches in `map`, with each `*` replaced by every key or index that is
    /// there.
    pub(crate) fn expand_wildcards(&self, map: &Map) -> Vec<PropertyPath> {
        let mut paths = vec![PropertyPath::default()];
        for step in &self.0 {
            let mut longer = Vec::new();
            for path in &paths {
                if !step.is_wildcard() {
                    longer.push(path.join(step.clone()));
                    continue;
                }
                let found = if path.0.is_empty() { Some(Value::Map(map.clone())) } else { path.get(map) };
                match found.as_ref().map(Value::expose) {
                    Some(Value::Map(map)) => longer.extend(map.keys().map(|key| path.join(PathStep::Key(key.clone())))),
                    Some(Value::List(items)) => {
                        longer.extend((0..items.len()).map(|index| path.join(PathStep::Index(index))))
                    }
                    _ => {}
                }
            }
            paths = longer;
        }
        paths
    }

    /// Whether it leads to a Pulumi provider's own bookkeeping: a top-level key that starts with `__`, or one of the
    /// Terraform bridge's `__defaults` lists. Other nested keys that start with `__` may be the user's, as
    /// `__init__.py` is.
    pub(crate) fn is_internal(&self) -> bool {
        self.0.iter().enumerate().any(|(depth, step)| match step {
            PathStep::Key(key) if depth == 0 => key.starts_with("__"),
            PathStep::Key(key) => key == "__defaults",
            PathStep::Index(_) => false,
        })
    }

    /// If this path leads into a secret in `map`, returns the number of steps to that secret.
    pub(crate) fn steps_to_secret(&self, map: &Map) -> Option<usize> {
        let (PathStep::Key(first), rest) = self.0.split_first()? else { return None };
        let mut value = map.get(first)?;
        for (taken, step) in rest.iter().enumerate() {
            if value.step_enters_secret(step) {
                return Some(taken + 1);
            }
            value = step.follow(value)?;
        }
        None
    }
}

/// Removes the value that `steps` lead to from `value`. As in [`PropertyPath`], a map and a list of one map are
/// interchangeable.
fn remove_inside(value: &mut Value, steps: &[PathStep]) -> Option<Value> {
    let (step, rest) = steps.split_first()?;
    match (value, step) {
        (Value::Secret(inner), _) => remove_inside(inner, steps).map(Value::secret),
        (Value::Map(map), PathStep::Key(key)) if rest.is_empty() => map.remove(key),
        (Value::Map(map), PathStep::Key(key)) => remove_inside(map.get_mut(key)?, rest),
        (block @ Value::Map(_), PathStep::Index(0)) if rest.is_empty() => {
            Some(std::mem::replace(block, Value::List(Vec::new())))
        }
        (block @ Value::Map(_), PathStep::Index(0)) => remove_inside(block, rest),
        (Value::List(items), _) => match step.as_index() {
            Some(index) if index >= items.len() => None,
            Some(index) if rest.is_empty() => Some(items.remove(index)),
            Some(index) => remove_inside(&mut items[index], rest),
            None if items.len() == 1 => remove_inside(&mut items[0], steps),
            None => None,
        },
        _ => None,
    }
}

impl PathStep {
    /// Returns the value that this step leads to from `value`, looking through secret marks.
    pub(crate) fn follow<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        match (value.expose(), self) {
            (Value::Unknown, _) => Some(value),
            (Value::Map(map), PathStep::Key(key)) => map.get(key),
            (Value::Map(_), PathStep::Index(0)) => Some(value),
            (Value::List(items), _) => match (self.as_index(), items.as_slice()) {
                (Some(index), _) => items.get(index),
                (None, [block]) => self.follow(block),
                (None, _) => None,
            },
            _ => None,
        }
    }

    /// Returns the list index that this step can mean. A numeric key counts, so `ports.0` is the same as `ports[0]`.
    pub(crate) fn as_index(&self) -> Option<usize> {
        match self {
            PathStep::Index(index) => Some(*index),
            PathStep::Key(key) => key.parse().ok(),
        }
    }

    /// Whether this is `*`, which in a pattern matches any key or index.
    pub(crate) fn is_wildcard(&self) -> bool {
        matches!(self, PathStep::Key(key) if key == WILDCARD)
    }
}

impl Value {
    /// Whether following `step` from here enters a secret: this value itself, or the single block in this list.
    pub(crate) fn step_enters_secret(&self, step: &PathStep) -> bool {
        match self {
            Value::Secret(_) => true,
            Value::List(items) if step.as_index().is_none() => items.iter().any(|item| item.step_enters_secret(step)),
            _ => false,
        }
    }
}

impl FromIterator<PathStep> for PropertyPath {
    fn from_iter<I: IntoIterator<Item = PathStep>>(steps: I) -> PropertyPath {
        PropertyPath(steps.into_iter().collect())
    }
}

impl fmt::Display for PropertyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                PathStep::Index(index) => write!(f, "[{index}]")?,
                PathStep::Key(key) if needs_quotes(key) => write!(f, "[{}]", Value::from(key).json())?,
                PathStep::Key(key) if position == 0 => f.write_str(key)?,
                PathStep::Key(key) => write!(f, ".{key}")?,
            }
        }
        Ok(())
    }
}

/// Whether a bare key would be misread in a path, or in an item such as `key:=json`.
fn needs_quotes(key: &str) -> bool {
    let is_special = |char: char| ".[]\"=".contains(char) || char.is_whitespace() || char.is_control();
    key.is_empty() || key.ends_with(':') || key.contains(is_special)
}

impl fmt::Debug for PropertyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<PropertyPath> for String {
    fn from(path: PropertyPath) -> String {
        path.to_string()
    }
}

#[cfg(test)]
#[path = "path_tests.rs"]
mod tests;
