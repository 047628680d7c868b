//! The one value type that crosses every plugin boundary.
//!
//! `Debug` and `Display` never show a secret. `Serialize` does, inside Pulumi's secret wrapper, because
//! what is serialized has to come back whole. In a serde type of your own, use [`Secret`] and [`MaybeUnknown`].

mod compare;
pub(crate) mod dynamic_code;
mod from;
mod json;
mod map;
mod number;
mod path;
pub(crate) mod problem;
mod secret;
mod special;
pub(crate) mod token;
mod types;
mod unknown;
pub(crate) mod urn;
pub(crate) mod view;

use std::fmt;

pub(crate) use compare::{Difference, Pairing, align, compare_maps, compare_values};
pub use json::Json;
pub use map::{IntoIter, Iter, IterMut, Map};
pub use number::Number;
pub(crate) use number::{RESPELLED, Spelling};
pub(crate) use path::WILDCARD;
pub use path::{PathStep, PropertyPath};
pub use secret::Secret;
pub use special::{Archive, ArchiveSource, Asset, AssetSource, Output, Reference, ReferenceId};
pub use types::Type;
pub(crate) use types::{Path, Step, suggestion};
pub use unknown::MaybeUnknown;

/// How many maps, lists and wrappers (a secret is one) may lie inside each other.
pub const MAX_DEPTH: usize = 100;

/// What is shown in place of a secret.
pub(crate) const MASK: &str = "[secret]";

/// A property value.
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
    /// Text.
    String(String),
    /// Values in order.
    List(Vec<Value>),
    /// Values by name.
    Map(Map),
    /// A value that must not be shown.
    Secret(Box<Value>),
    /// A value that a preview cannot know yet.
    Unknown,
    /// The contents of a file.
    Asset(Box<Asset>),
    /// The contents of many files.
    Archive(Box<Archive>),
    /// Another resource.
    Reference(Box<Reference>),
    /// A value together with the resources that it came from.
    Output(Box<Output>),
}

/// Writes a [`Map`]. Each value is anything that converts into a [`Value`].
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
    /// Marks a value as secret. One that is already marked stays as it is.
    pub fn secret(value: impl Into<Value>) -> Value {
        match value.into() {
            secret @ Value::Secret(_) => secret,
            plain => Value::Secret(Box::new(plain)),
        }
    }

    /// Joins values into one text, which is secret or unknown if any part is. What is no string is written as JSON.
    ///
    /// ```
    /// use provhost::Value;
    ///
    /// let url = Value::concat(["pg://ada:".into(), Value::secret("hunter2"), "@db:".into(), 5432.into()]);
    /// assert_eq!(url, Value::secret("pg://ada:hunter2@db:5432"));
    /// ```
    pub fn concat(parts: impl IntoIterator<Item = Value>) -> Value {
        let (mut text, mut secret, mut unknown) = (String::new(), false, false);
        for part in parts {
            (secret, unknown) = (secret || part.contains_secret(), unknown || part.contains_unknown());
            text += &part.plain_text();
        }
        let joined = if unknown { Value::Unknown } else { text.into() };
        if secret { Value::secret(joined) } else { joined }
    }

    /// This value as a string of JSON, for an input such as a policy document. The string is secret or unknown if any
    /// part of the value is.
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

    /// A string as it is and the rest as JSON, with secrets in the plain.
    pub(crate) fn plain_text(&self) -> String {
        self.expose().as_str().map_or_else(|| self.json().show_secrets(true).to_string(), String::from)
    }

    /// Whether this is null.
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    /// Looks through the secret mark on this value, if any. Secrets deeper inside keep theirs.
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

    /// The text, if this is a string. A secret has to be [exposed](Value::expose) first.
    pub fn as_str(&self) -> Option<&str> {
        if let Value::String(text) = self { Some(text) } else { None }
    }

    /// The boolean, if this is one.
    pub fn as_bool(&self) -> Option<bool> {
        if let Value::Bool(flag) = self { Some(*flag) } else { None }
    }

    /// The number, if this is one and an `i64` holds it exactly.
    pub fn as_i64(&self) -> Option<i64> {
        if let Value::Number(number) = self { number.as_i64() } else { None }
    }

    /// The number, if this is one and a `u64` holds it exactly.
    pub fn as_u64(&self) -> Option<u64> {
        if let Value::Number(number) = self { number.as_u64() } else { None }
    }

    /// The number, if this is one and an `f64` holds it exactly.
    pub fn as_f64(&self) -> Option<f64> {
        if let Value::Number(number) = self { number.as_f64() } else { None }
    }

    /// The items, if this is a list.
    pub fn as_list(&self) -> Option<&[Value]> {
        if let Value::List(items) = self { Some(items) } else { None }
    }

    /// The entries, if this is a map.
    pub fn as_map(&self) -> Option<&Map> {
        if let Value::Map(map) = self { Some(map) } else { None }
    }

    pub(crate) fn any(&self, test: &impl Fn(&Value) -> bool) -> bool {
        test(self) || self.children().any(|child| child.any(test))
    }

    /// The values directly inside this one.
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

    /// Marks this value as secret where it stands.
    pub(crate) fn conceal(&mut self) {
        *self = Value::secret(std::mem::take(self));
    }
}

/// A missing key, like a key of something that is no map, gives [`Value::Null`]. A secret has to be
/// [exposed](Value::expose) first.
impl<K: AsRef<str> + ?Sized> std::ops::Index<&K> for Value {
    type Output = Value;

    fn index(&self, key: &K) -> &Value {
        self.as_map().map_or(&Value::Null, |map| &map[key])
    }
}

/// The same for a list.
impl std::ops::Index<usize> for Value {
    type Output = Value;

    fn index(&self, index: usize) -> &Value {
        self.as_list().and_then(|items| items.get(index)).unwrap_or(&Value::Null)
    }
}

/// A string shows as its text, a secret as `[secret]`, an unknown as `[unknown]`, and the rest as JSON. So make
/// text for a provider with [`Value::concat`] or [`Value::to_json_text`], not with `format!`.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::String(text) => f.pad(text),
            Value::Secret(_) => f.pad(MASK),
            Value::Unknown => f.pad(json::UNKNOWN),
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
