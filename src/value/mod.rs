//! [`Value`] and [`Map`]: the inputs, outputs and configuration that are sent to plugins and come back from them.
//!
//! `Debug` and `Display` never show a secret. `Serialize` writes it in plain text, inside Pulumi's secret wrapper,
//! because a serialized value has to be read back without loss. For fields of your own serde types, use [`Secret`] and
//! [`MaybeUnknown`].

mod compare;
pub(crate) mod dynamic_code;
mod from;
mod json;
mod map;
mod number;
mod path;
mod places;
pub(crate) mod problem;
mod secret;
mod special;
pub(crate) mod token;
mod types;
mod unknown;
mod unmarked;
pub(crate) mod urn;
pub(crate) mod view;

use std::fmt;

pub(crate) use compare::{Difference, Pairing, align, compare_maps, compare_values};
pub use json::Json;
pub use map::{IntoIter, Iter, IterMut, Map};
pub use number::Number;
pub(crate) use number::{RESPELLED_NUMBER_REASON, Spelling};
pub(crate) use path::WILDCARD;
pub use path::{PathStep, PropertyPath};
pub(crate) use places::Places;
pub(crate) use problem::{BorrowedPath, BorrowedStep, closest, suggestion};
pub use secret::Secret;
pub use special::{Archive, ArchiveSource, Asset, AssetSource, Output, Reference, ReferenceId};
pub use types::Type;
pub use unknown::MaybeUnknown;
pub(crate) use unmarked::unmarked;

/// The deepest that values may nest. Each map, list and wrapper, such as a secret, counts as one level.
pub const MAX_DEPTH: usize = 100;

/// What is shown in place of a secret.
pub(crate) const MASK: &str = "[secret]";

/// What is shown in place of an unknown.
const UNKNOWN_TEXT: &str = "[unknown]";

/// The value of a property: JSON's types, plus secrets, unknowns and Pulumi's special values.
///
/// ```
/// use provhost::{Value, props};
///
/// let login = Value::from(props! { "user": "ada", "password": Value::secret("hunter2") });
/// assert_eq!(login.to_string(), r#"{"password":"[secret]","user":"ada"}"#);
/// assert_eq!(login["password"].expose().as_str(), Some("hunter2"));
/// ```
#[derive(Clone, Default, PartialEq)]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// True or false.
    Bool(bool),
    /// A number of any width.
    Number(Number),
    /// A string.
    String(String),
    /// A list of values.
    List(Vec<Value>),
    /// A map from strings to values.
    Map(Map),
    /// A value that must not be shown.
    Secret(Box<Value>),
    /// A placeholder in a preview, for a value that will be known only after the change is made.
    Unknown,
    /// The contents of a file.
    Asset(Box<Asset>),
    /// The contents of many files.
    Archive(Box<Archive>),
    /// A reference to another resource.
    Reference(Box<Reference>),
    /// A value together with the resources that it depends on.
    Output(Box<Output>),
}

/// Builds a [`Map`] from keys and values. Each value is anything that converts into a [`Value`].
///
/// ```
/// let inputs = provhost::props! { "length": 20, "tags": ["a", "b"], "keepers": provhost::props! {} };
/// assert_eq!(inputs["length"].as_i64(), Some(20));
/// ```
#[macro_export]
macro_rules! props {
    ($($key:tt : $value:expr),* $(,)?) => {
        $crate::Map::from([$((::std::string::String::from($key), $crate::Value::from($value))),*])
    };
}

impl Value {
    /// Marks a value as secret. A value that is already marked is returned unchanged.
    pub fn secret(value: impl Into<Value>) -> Value {
        match value.into() {
            secret @ Value::Secret(_) => secret,
            plain => Value::Secret(Box::new(plain)),
        }
    }

    /// Joins values into one string, which is secret or unknown if any part is. A part that is not a string is written
    /// as JSON.
    ///
    /// ```
    /// use provhost::Value;
    ///
    /// let url = Value::concat(["pg://ada:".into(), Value::secret("hunter2"), "@db:".into(), 5432.into()]);
    /// assert_eq!(url, Value::secret("pg://ada:hunter2@db:5432"));
    /// ```
    pub fn concat(parts: impl IntoIterator<Item = Value>) -> Value {
        let mut text = String::new();
        let mut is_secret = false;
        let mut is_unknown = false;
        for part in parts {
            is_secret |= part.contains_secret();
            is_unknown |= part.contains_unknown();
            text += &part.plain_text();
        }
        let joined = if is_unknown { Value::Unknown } else { text.into() };
        if is_secret { Value::secret(joined) } else { joined }
    }

    /// Returns this value as a string of JSON, for an input such as a policy document. The string is secret or unknown
    /// if any part of the value is.
    ///
    /// ```
    /// use provhost::{Value, props};
    ///
    /// let data = Value::from(props! { "user": "ada", "password": Value::secret("a\"b") });
    /// assert_eq!(data.to_json_text(), Value::secret(r#"{"password":"a\"b","user":"ada"}"#));
    /// ```
    #[must_use]
    pub fn to_json_text(&self) -> Value {
        let text =
            if self.contains_unknown() { Value::Unknown } else { self.json().show_secrets(true).to_string().into() };
        if self.contains_secret() { Value::secret(text) } else { text }
    }

    /// Returns a string as it is, and any other value as JSON. Secrets are not masked.
    pub(crate) fn plain_text(&self) -> String {
        match self.expose() {
            Value::String(text) => text.clone(),
            _ => self.json().show_secrets(true).to_string(),
        }
    }

    /// Whether this is null.
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    /// Returns the content of a secret, or this value itself if it is not one. Secrets nested inside it stay marked.
    pub fn expose(&self) -> &Value {
        match self {
            Value::Secret(inner) => inner.expose(),
            other => other,
        }
    }

    /// Whether this value itself is marked as secret.
    pub fn is_secret(&self) -> bool {
        matches!(self, Value::Secret(_))
    }

    /// Whether this value, or any inside it, is secret.
    pub fn contains_secret(&self) -> bool {
        self.any(&Value::is_secret)
    }

    /// Whether this value, or any inside it, is unknown.
    pub fn contains_unknown(&self) -> bool {
        self.any(&|value| matches!(value, Value::Unknown))
    }

    /// Returns the string, if this is one. A secret has to be [exposed](Value::expose) first.
    pub fn as_str(&self) -> Option<&str> {
        if let Value::String(text) = self { Some(text) } else { None }
    }

    /// Returns the boolean, if this is one.
    pub fn as_bool(&self) -> Option<bool> {
        if let Value::Bool(flag) = self { Some(*flag) } else { None }
    }

    /// Returns the number, if this is one and an `i64` holds it exactly.
    pub fn as_i64(&self) -> Option<i64> {
        if let Value::Number(number) = self { number.as_i64() } else { None }
    }

    /// Returns the number, if this is one and a `u64` holds it exactly.
    pub fn as_u64(&self) -> Option<u64> {
        if let Value::Number(number) = self { number.as_u64() } else { None }
    }

    /// Returns the number, if this is one and an `f64` holds it exactly.
    pub fn as_f64(&self) -> Option<f64> {
        if let Value::Number(number) = self { number.as_f64() } else { None }
    }

    /// Returns the items, if this is a list.
    pub fn as_list(&self) -> Option<&[Value]> {
        if let Value::List(items) = self { Some(items) } else { None }
    }

    /// Returns the map, if this is one.
    pub fn as_map(&self) -> Option<&Map> {
        if let Value::Map(map) = self { Some(map) } else { None }
    }

    /// Whether `test` is true of this value or of any value nested inside it.
    pub(crate) fn any(&self, test: &impl Fn(&Value) -> bool) -> bool {
        test(self) || self.children().any(|child| child.any(test))
    }

    /// Returns the values directly inside this one.
    pub(crate) fn children(&self) -> impl Iterator<Item = &Value> {
        let (items, map): (&[Value], _) = match self {
            Value::List(items) => (items, None),
            Value::Map(map) => (&[], Some(map)),
            Value::Secret(inner) => (std::slice::from_ref(inner), None),
            Value::Output(output) => (std::slice::from_ref(&output.value), None),
            Value::Archive(archive) => match &archive.source {
                Some(ArchiveSource::Assets(map)) => (&[], Some(map)),
                _ => (&[], None),
            },
            _ => (&[], None),
        };
        items.iter().chain(map.into_iter().flat_map(Map::values))
    }

    /// Like [`children`](Value::children), but mutable.
    pub(crate) fn children_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let (items, map): (&mut [Value], _) = match self {
            Value::List(items) => (items, None),
            Value::Map(map) => (&mut [], Some(map)),
            Value::Secret(inner) => (std::slice::from_mut(inner), None),
            Value::Output(output) => (std::slice::from_mut(&mut output.value), None),
            Value::Archive(archive) => match &mut archive.source {
                Some(ArchiveSource::Assets(map)) => (&mut [], Some(map)),
                _ => (&mut [], None),
            },
            _ => (&mut [], None),
        };
        items.iter_mut().chain(map.into_iter().flat_map(Map::values_mut))
    }

    /// Marks this value as secret, in place.
    pub(crate) fn mark_secret(&mut self) {
        *self = Value::secret(std::mem::take(self));
    }
}

/// Looks up a key in a map. Returns [`Value::Null`] if the key is missing or this is not a map. A secret has to be
/// [exposed](Value::expose) first.
impl<K: AsRef<str> + ?Sized> std::ops::Index<&K> for Value {
    type Output = Value;

    fn index(&self, key: &K) -> &Value {
        self.as_map().map_or(&Value::Null, |map| &map[key])
    }
}

/// Looks up an item in a list. Returns [`Value::Null`] if the index is out of range or this is not a list.
impl std::ops::Index<usize> for Value {
    type Output = Value;

    fn index(&self, index: usize) -> &Value {
        self.as_list().and_then(|items| items.get(index)).unwrap_or(&Value::Null)
    }
}

/// Shows a string without quotes, a secret as `[secret]`, an unknown as `[unknown]`, and anything else as JSON.
///
/// Those placeholders would reach a provider if you built an input with `format!`. Use [`Value::concat`] or
/// [`Value::to_json_text`] for that.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::String(text) => f.pad(text),
            Value::Secret(_) => f.pad(MASK),
            Value::Unknown => f.pad(UNKNOWN_TEXT),
            other => other.json().fmt(f),
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::String(text) => text.fmt(f),
            Value::List(items) => items.fmt(f),
            Value::Map(map) => map.fmt(f),
            Value::Asset(asset) => asset.fmt(f),
            Value::Archive(archive) => archive.fmt(f),
            Value::Reference(reference) => reference.fmt(f),
            Value::Output(output) => output.fmt(f),
            other => fmt::Display::fmt(other, f),
        }
    }
}

#[cfg(test)]
pub(crate) mod tests;
