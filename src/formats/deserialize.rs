//! Values out of serde formats, and serde types out of values.

use std::any::type_name;
use std::cell::RefCell;
use std::fmt;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};
use serde_path_to_error::Segment;

use super::survey::too_deep;
use super::tagged::{self, View};
use crate::error::{Error, Problem, Result};
use crate::value::{MAX_DEPTH, Map, Number, Spelling, Value};

pub(super) const WRONG_SECRET_TYPE: &str = "a secret is not of the type that is expected of it";

impl Value {
    /// Converts into a serde type.
    ///
    /// A field of a plain type such as `String` gets a secret's content. A [`Secret`](crate::Secret) or a [`Value`] keeps
    /// the mark. An unknown fits only a [`MaybeUnknown`](crate::MaybeUnknown) or a [`Value`]. An error names the field,
    /// and never quotes a secret.
    ///
    /// Under `#[serde(flatten)]` and in an enum that is untagged or has a `tag`, serde reads a value before it knows the
    /// field's type. There a secret fits only a `Secret` or a `Value`.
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
        read(Source::Value(self), || View::of(self))
    }

    /// The same with no path in an error, for a value whose very keys are secret.
    pub(crate) fn to_serde_unnamed<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        T::deserialize(Source::Value(self))
    }
}

impl Map {
    /// Converts into a serde type, as [`Value::to_serde`] does.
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
        read(Source::Part(View::Map(self)), || View::Map(self))
    }
}

/// An error's path ends at the first secret, whose keys are a part of it.
fn read<'a, T: Deserialize<'a>>(source: Source<'a>, whole: impl FnOnce() -> View<'a>) -> Result<T> {
    serde_path_to_error::deserialize(source).map_err(|error| {
        let (mut view, mut path) = (whole(), String::new());
        for segment in error.path() {
            (view, path) = match (view, segment) {
                (View::List(items), Segment::Seq { index }) => {
                    (items.get(*index).map_or(View::Null, View::of), format!("{path}[{index}]"))
                }
                (View::Map(map), Segment::Map { key }) => (View::of(&map[key]), format!("{path}.{key}")),
                _ => break,
            };
        }
        let path = path.strip_prefix('.').unwrap_or(&path).into();
        Error::Invalid(Problem { path, reason: error.into_inner().to_string() }.to_string())
    })
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
        Builder { literals: None, depth: 0 }.deserialize(deserializer)
    }
}

/// Builds a value from what a format finds.
#[derive(Clone, Copy)]
pub(super) struct Builder<'a, 'text> {
    /// The text of each number still to come, where the format would round it.
    literals: Option<&'a RefCell<dyn Iterator<Item = &'text str> + 'a>>,
    depth: usize,
}

impl<'a, 'text> Builder<'a, 'text> {
    pub(super) fn with_literals(literals: &'a RefCell<dyn Iterator<Item = &'text str> + 'a>) -> Self {
        Builder { literals: Some(literals), depth: 0 }
    }

    fn number<E: de::Error>(self, parsed: impl Into<Value>) -> Result<Value, E> {
        match self.literals.and_then(|literals| literals.borrow_mut().next()) {
            Some(literal) => parse_number_literal(literal).map(Value::Number).map_err(E::custom),
            None => Ok(parsed.into()),
        }
    }

    fn inner<E: de::Error>(self) -> Result<Self, E> {
        if self.depth > MAX_DEPTH { Err(E::custom(too_deep())) } else { Ok(Builder { depth: self.depth + 1, ..self }) }
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_, '_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! numbers {
    ($($method:ident: $source:ty),*) => {$(
        fn $method<E: de::Error>(self, number: $source) -> Result<Value, E> {
            self.number(number)
        }
    )*};
}

impl<'de> Visitor<'de> for Builder<'_, '_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a property value")
    }

    numbers!(visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }
    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }
    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.deserialize(deserializer)
    }
    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }
    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(tagged::string(text.into()))
    }
    fn visit_seq<A: de::SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let (inner, mut items) = (self.inner()?, Vec::new());
        while let Some(item) = access.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(Value::List(items))
    }
    fn visit_map<A: de::MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let (inner, mut map) = (self.inner()?, Map::new());
        while let Some(key) = access.next_key::<String>()? {
            if map.contains_key(&key) {
                return Err(de::Error::custom(format_args!("the key {key:?} appears twice")));
            }
            map.insert(key, access.next_value_seed(inner)?);
        }
        map.shrink_to_fit();
        tagged::map(map).map_err(de::Error::custom)
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Error {
        Error::Invalid(message.to_string())
    }
}

/// What serde reads from.
enum Source<'a> {
    Value(&'a Value),
    /// A value that lies inside a secret, and so is one.
    Hidden(&'a Value),
    /// A key, or a field of a special value.
    Part(View<'a>),
}

/// Makes the source of each member of a list or map.
type Members<'a> = fn(&'a Value) -> Source<'a>;

impl<'a> Source<'a> {
    /// Reads for a type that has said what it wants, and so has no place for a wrapper.
    fn typed<T>(self, read: impl FnOnce(View<'a>, Members<'a>) -> Result<T>) -> Result<T> {
        match self {
            Source::Value(Value::Secret(inner)) | Source::Hidden(Value::Secret(inner)) => {
                Source::Hidden(inner).typed(read)
            }
            Source::Value(Value::Output(output)) => Source::Value(&output.value).typed(read),
            Source::Hidden(Value::Output(output)) => Source::Hidden(&output.value).typed(read),
            Source::Value(Value::Unknown) | Source::Hidden(Value::Unknown) => {
                Err(Error::Invalid("a value is unknown where it is needed".into()))
            }
            Source::Value(value) => read(View::of(value), Source::Value),
            Source::Hidden(value) => {
                read(View::of(value), Source::Hidden).map_err(|_| Error::Invalid(WRONG_SECRET_TYPE.into()))
            }
            Source::Part(view) => read(view, Source::Value),
        }
    }
}

fn entries<'a>(
    map: &'a Map,
    member: Members<'a>,
) -> MapDeserializer<'a, impl Iterator<Item = (Source<'a>, Source<'a>)>, Error> {
    MapDeserializer::new(map.iter().map(move |(key, value)| (Source::Part(View::String(key)), member(value))))
}

fn visit<'a, V: Visitor<'a>>(view: View<'a>, member: Members<'a>, visitor: V) -> Result<V::Value> {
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
        View::List(items) => SeqDeserializer::new(items.iter().map(member)).deserialize_any(visitor),
        View::Urns(urns) => SeqDeserializer::new(urns.iter().map(|urn| urn.as_str())).deserialize_any(visitor),
        View::Map(map) => entries(map, member).deserialize_any(visitor),
        View::Special(fields) => {
            let fields = fields.into_iter().map(|(key, field)| (key, Source::Part(field)));
            MapDeserializer::new(fields).deserialize_any(visitor)
        }
    }
}

macro_rules! typed {
    ($($method:ident($($unused:ty),*))*) => {$(
        fn $method<V: Visitor<'a>>(self, $(_: $unused,)* visitor: V) -> Result<V::Value> {
            self.typed(|view, member| visit(view, member, visitor))
        }
    )*};
}

macro_rules! wide {
    ($($method:ident => $visit:ident),*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
            self.typed(|view, member| match view {
                View::Number(number) => visitor.$visit(number.to_string().parse().map_err(<Error as de::Error>::custom)?),
                other => visit(other, member, visitor),
            })
        }
    )*};
}

impl<'a> Deserializer<'a> for Source<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        // Anything but a `Value` may be serde's buffer for a flattened or untagged type, from which an `Option` or a
        // `String` is read later. The one has to find a null that was secret, and the other must not find an unknown.
        let is_for_value = type_name::<V::Value>() == type_name::<Value>();
        let view = match self {
            Source::Value(value) | Source::Hidden(value) if !is_for_value && value.expose().is_null() => View::Null,
            Source::Value(Value::Unknown) => View::special(tagged::UNKNOWN, []),
            Source::Value(value) => View::of(value),
            Source::Hidden(value) => View::secret(value),
            Source::Part(view) => view,
        };
        visit(view, Source::Value, visitor)
    }

    typed! {
        deserialize_bool() deserialize_f32() deserialize_f64() deserialize_char() deserialize_str()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_string()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_identifier()
        deserialize_bytes() deserialize_byte_buf() deserialize_unit() deserialize_seq() deserialize_map()
        deserialize_unit_struct(&'static str) deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize)
        deserialize_struct(&'static str, &'static [&'static str])
    }
    wide!(deserialize_i128 => visit_i128, deserialize_u128 => visit_u128);

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self {
            Source::Value(value) | Source::Hidden(value) if *value.expose() == Value::Null => visitor.visit_none(),
            Source::Part(View::Null) => visitor.visit_none(),
            some => visitor.visit_some(some),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &'static [&'static str], visitor: V) -> Result<V::Value> {
        self.typed(|view, member| match view {
            View::String(variant) => visitor.visit_enum(variant.into_deserializer()),
            View::Map(map) if map.len() == 1 => visitor.visit_enum(MapAccessDeserializer::new(entries(map, member))),
            other => visit(other, member, visitor),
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

/// Parses a number in JSON text, and notes whether it prints as it was written.
fn parse_number_literal(text: &str) -> Result<Number> {
    let mut number: Number = text.parse()?;
    // Most are short runs of digits, which JSON can spell in only one way.
    let is_plain = text.len() < 20 && text.bytes().all(|byte| byte.is_ascii_digit());
    if !is_plain && number.to_string() != text {
        number.set_spelling(Spelling::Other);
    }
    Ok(number)
}
