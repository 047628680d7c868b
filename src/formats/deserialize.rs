//! Converts a [`Value`] into a serde type, by acting as a serde `Deserializer`.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer, Visitor};
use serde_path_to_error::Segment;

use super::serialize::is_same_type;
use super::tagged::{self, View};
use crate::error::{Error, Problem, Result};
use crate::value::{Map, Value};

pub(super) const WRONG_SECRET_TYPE: &str = "a secret is not of the type that is expected of it";

impl Value {
    /// Converts this value into a serde type.
    ///
    /// A field of a plain type, such as `String`, receives a secret's content. A [`Secret`](crate::Secret) or [`Value`]
    /// field keeps the mark. An unknown fits only a [`MaybeUnknown`](crate::MaybeUnknown) or a [`Value`].
    ///
    /// Under `#[serde(flatten)]`, and in an enum that is untagged or has a `tag`, serde reads a value before it knows
    /// the field's type. There a secret fits only a `Secret` or a `Value`.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if the value does not fit `T`. The message names the field, and never quotes a
    /// secret.
    ///
    /// ```
    /// #[derive(serde::Deserialize)]
    /// struct Login { user: String, password: provhost::Value }
    ///
    /// let value = provhost::Value::from(provhost::props! { "user": "ada", "password": provhost::Value::secret("x") });
    /// let login: Login = value.to_serde()?;
    /// assert!(login.user == "ada" && login.password.is_secret());
    /// # Ok::<(), provhost::Error>(())
    /// ```
    pub fn to_serde<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        deserialize_with_path(Source::Value(self), || View::of(self))
    }

    /// Like [`to_serde`](Value::to_serde), but an error names no field. Use it where the keys themselves are secret.
    pub(crate) fn to_serde_without_path<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        T::deserialize(Source::Value(self))
    }
}

impl Map {
    /// Converts this map into a serde type, as [`Value::to_serde`] does.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if the map does not fit `T`. The message names the field, and never quotes a secret.
    ///
    /// ```
    /// #[derive(Debug, serde::Deserialize, serde::Serialize)]
    /// struct Disk { size: u32 }
    ///
    /// let inputs = provhost::Map::from_serde(&Disk { size: 8 })?;
    /// assert_eq!(inputs.to_serde::<Disk>()?.size, 8);
    ///
    /// let error = provhost::props! { "size": "large" }.to_serde::<Disk>().unwrap_err();
    /// assert!(error.to_string().starts_with("size: invalid type"));
    /// # Ok::<(), provhost::Error>(())
    /// ```
    pub fn to_serde<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        deserialize_with_path(Source::View(View::Map(self)), || View::Map(self))
    }
}

/// Deserializes `source`, and puts the path of the field that failed into any error.
///
/// Deserializing consumes `source`, so `root` has to return the same value again. It is called only after an error.
fn deserialize_with_path<'a, T: Deserialize<'a>>(source: Source<'a>, root: impl FnOnce() -> View<'a>) -> Result<T> {
    serde_path_to_error::deserialize(source).map_err(|error| {
        let path = path_outside_secrets(root(), error.path());
        Error::Invalid(Problem { path, reason: error.into_inner().to_string() }.to_string())
    })
}

/// Writes serde's path to an error, as far as the first secret. The keys inside a secret are secret too.
fn path_outside_secrets(mut view: View<'_>, segments: &serde_path_to_error::Path) -> String {
    let mut path = String::new();
    for segment in segments {
        match (view, segment) {
            (View::List(items), Segment::Seq { index }) => {
                view = items.get(*index).map_or(View::Null, View::of);
                path += &format!("[{index}]");
            }
            (View::Map(map), Segment::Map { key }) => {
                view = View::of(&map[key]);
                path += &format!(".{key}");
            }
            _ => break,
        }
    }
    path.strip_prefix('.').unwrap_or(&path).into()
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Error {
        Error::Invalid(message.to_string())
    }
}

/// The `Deserializer` for one value.
enum Source<'a> {
    Value(&'a Value),
    /// A value inside a secret, which is therefore secret too.
    InSecret(&'a Value),
    /// A key of a map, a field of a tagged map, or a whole [`Map`].
    View(View<'a>),
}

/// Makes the [`Source`] for each child of a list or map: either `Source::Value` or `Source::InSecret`.
type ChildSource<'a> = fn(&'a Value) -> Source<'a>;

impl<'a> Source<'a> {
    /// Calls `read` with the content of any secret or output, for a type such as `String` that has no place for the
    /// wrapper. An error from inside a secret is replaced, since it might quote the content.
    fn read_unwrapped<T>(self, read: impl FnOnce(View<'a>, ChildSource<'a>) -> Result<T>) -> Result<T> {
        match self {
            Source::Value(Value::Secret(inner)) | Source::InSecret(Value::Secret(inner)) => {
                Source::InSecret(inner).read_unwrapped(read)
            }
            Source::Value(Value::Output(output)) => Source::Value(&output.value).read_unwrapped(read),
            Source::InSecret(Value::Output(output)) => Source::InSecret(&output.value).read_unwrapped(read),
            Source::Value(Value::Unknown) | Source::InSecret(Value::Unknown) => {
                Err(Error::Invalid("a value is unknown where it is needed".into()))
            }
            Source::Value(value) => read(View::of(value), Source::Value),
            Source::InSecret(value) => {
                read(View::of(value), Source::InSecret).map_err(|_| Error::Invalid(WRONG_SECRET_TYPE.into()))
            }
            Source::View(view) => read(view, Source::Value),
        }
    }
}

fn map_deserializer<'a>(
    map: &'a Map,
    child_source: ChildSource<'a>,
) -> MapDeserializer<'a, impl Iterator<Item = (Source<'a>, Source<'a>)>, Error> {
    MapDeserializer::new(map.iter().map(move |(key, value)| (Source::View(View::String(key)), child_source(value))))
}

/// Calls the visitor's method for the type of `view`.
fn visit<'a, V: Visitor<'a>>(view: View<'a>, child_source: ChildSource<'a>, visitor: V) -> Result<V::Value> {
    match view {
        View::Null => visitor.visit_unit(),
        View::Bool(flag) => visitor.visit_bool(flag),
        View::Number(number) => match (number.as_i64(), number.as_u64(), number.as_f64()) {
            (Some(integer), ..) => visitor.visit_i64(integer),
            (_, Some(integer), _) => visitor.visit_u64(integer),
            (.., Some(float)) => visitor.visit_f64(float),
            (.., None) => {
                let fields = [(tagged::SIGNATURE, tagged::DECIMAL.to_owned()), ("value", number.to_string())];
                MapDeserializer::new(fields.into_iter()).deserialize_any(visitor)
            }
        },
        View::String(text) => visitor.visit_borrowed_str(text),
        View::List(items) => SeqDeserializer::new(items.iter().map(child_source)).deserialize_any(visitor),
        View::Urns(urns) => SeqDeserializer::new(urns.iter().map(|urn| urn.as_str())).deserialize_any(visitor),
        View::Map(map) => map_deserializer(map, child_source).deserialize_any(visitor),
        View::Special(fields) => {
            let fields = fields.into_iter().map(|(key, field)| (key, Source::View(field)));
            MapDeserializer::new(fields).deserialize_any(visitor)
        }
    }
}

/// Implements `Deserializer` methods for types that have no place for a secret mark, and so get only the content.
macro_rules! deserialize_unwrapped {
    ($($method:ident($($unused:ty),*))*) => {$(
        fn $method<V: Visitor<'a>>(self, $(_: $unused,)* visitor: V) -> Result<V::Value> {
            self.read_unwrapped(|view, child_source| visit(view, child_source, visitor))
        }
    )*};
}

/// Implements the `Deserializer` methods for 128-bit integers, which are parsed from the number's decimal text.
macro_rules! deserialize_128_bits {
    ($($method:ident => $visit:ident),*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
            self.read_unwrapped(|view, child_source| match view {
                View::Number(number) => visitor.$visit(number.to_string().parse().map_err(<Error as de::Error>::custom)?),
                other => visit(other, child_source, visitor),
            })
        }
    )*};
}

impl<'a> Deserializer<'a> for Source<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        // A `Value` reads itself through this method. So does the buffer that serde fills for a flattened or untagged
        // type, before it knows the types of the fields. Only the visitor's output type tells the two apart.
        let target_is_value = is_same_type::<V::Value, Value>();
        let view = match self {
            // Drop the mark of a secret null, so that an `Option` field reads it from the buffer as `None`.
            Source::Value(value) | Source::InSecret(value) if !target_is_value && value.expose().is_null() => {
                View::Null
            }
            // Pass a tagged map, not Pulumi's reserved string, which a `String` field would accept from the buffer.
            Source::Value(Value::Unknown) => View::special(tagged::UNKNOWN, []),
            Source::Value(value) => View::of(value),
            Source::InSecret(value) => View::secret(value),
            Source::View(view) => view,
        };
        visit(view, Source::Value, visitor)
    }

    deserialize_unwrapped! {
        deserialize_bool() deserialize_f32() deserialize_f64() deserialize_char() deserialize_str()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_string()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_identifier()
        deserialize_bytes() deserialize_byte_buf() deserialize_unit() deserialize_seq() deserialize_map()
        deserialize_unit_struct(&'static str) deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize)
        deserialize_struct(&'static str, &'static [&'static str])
    }
    deserialize_128_bits!(deserialize_i128 => visit_i128, deserialize_u128 => visit_u128);

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Source::Value(value) | Source::InSecret(value) if value.expose().is_null() => visitor.visit_none(),
            Source::View(View::Null) => visitor.visit_none(),
            some => visitor.visit_some(some),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &'static [&'static str], visitor: V) -> Result<V::Value> {
        self.read_unwrapped(|view, child_source| match view {
            View::String(variant) => visitor.visit_enum(variant.into_deserializer()),
            View::Map(map) if map.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(map_deserializer(map, child_source)))
            }
            other => visit(other, child_source, visitor),
        })
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }
}

impl<'a> IntoDeserializer<'a, Error> for Source<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
