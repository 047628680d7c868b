//! [`MaybeUnknown`]: a field of a serde type that a preview may not know.

use std::fmt;

use super::{UNKNOWN_TEXT, Value};

/// A field of your own serde type whose value a preview may not know yet. Deserializing an unknown into a field of a
/// plain type, such as `String`, fails.
///
/// ```
/// use provhost::{MaybeUnknown, Value, props};
///
/// #[derive(serde::Deserialize)]
/// struct Server { name: MaybeUnknown<String>, port: MaybeUnknown<u16> }
///
/// let server: Server = props! { "name": "web", "port": Value::Unknown }.to_serde()?;
/// assert_eq!(server.name.known().map(String::as_str), Some("web"));
/// assert_eq!(server.port, MaybeUnknown::Unknown);
/// # Ok::<(), provhost::Error>(())
/// ```
///
/// | Field | Reads |
/// |---|---|
/// | `MaybeUnknown<Vec<String>>` | A list with an unknown item as unknown |
/// | `Vec<MaybeUnknown<String>>` | Each item by itself |
/// | `Secret<MaybeUnknown<String>>` | A [secret](super::Secret) that stays marked even while it is unknown |
/// | `#[serde(default)] MaybeUnknown<String>` | A missing key as unknown, since some Pulumi previews leave those out |
///
/// An unknown can be written only by [`Value::from_serde`] and [`Map::from_serde`](super::Map::from_serde). Any other
/// serializer gets an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MaybeUnknown<T> {
    /// The value.
    Known(T),
    /// The value will be known once the change is made.
    #[default]
    Unknown,
}

impl<T> MaybeUnknown<T> {
    /// Returns the value, if it is known.
    pub fn known(&self) -> Option<&T> {
        match self {
            MaybeUnknown::Known(value) => Some(value),
            MaybeUnknown::Unknown => None,
        }
    }

    /// Like [`known`](MaybeUnknown::known), but consumes `self`.
    pub fn into_known(self) -> Option<T> {
        match self {
            MaybeUnknown::Known(value) => Some(value),
            MaybeUnknown::Unknown => None,
        }
    }

    /// Whether it is unknown.
    pub fn is_unknown(&self) -> bool {
        matches!(self, MaybeUnknown::Unknown)
    }

    /// Converts the value, if it is known.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> MaybeUnknown<U> {
        match self {
            MaybeUnknown::Known(value) => MaybeUnknown::Known(convert(value)),
            MaybeUnknown::Unknown => MaybeUnknown::Unknown,
        }
    }
}

impl<T> From<T> for MaybeUnknown<T> {
    fn from(value: T) -> MaybeUnknown<T> {
        MaybeUnknown::Known(value)
    }
}

impl<T: Into<Value>> From<MaybeUnknown<T>> for Value {
    fn from(value: MaybeUnknown<T>) -> Value {
        value.into_known().map_or(Value::Unknown, Into::into)
    }
}

/// An unknown shows as `[unknown]`.
impl<T: fmt::Display> fmt::Display for MaybeUnknown<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            MaybeUnknown::Known(value) => value.fmt(f),
            MaybeUnknown::Unknown => f.pad(UNKNOWN_TEXT),
        }
    }
}
