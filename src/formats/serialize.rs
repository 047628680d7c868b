//! `Serialize` for [`Value`], and the serde `Serializer` that converts a serde type into a [`Value`].

use std::any::type_name;

use serde::ser::{self, Serialize, Serializer};

use super::tagged::{self, View};
use crate::error::{Error, Result};
use crate::value::{Map, Number, Value};

/// The only key of the map that a [`Secret`](crate::Secret) serializes as. Pulumi's wrapper cannot be used, because
/// `#[serde(flatten)]` would mix its two keys with the fields around it.
pub(super) const SECRET_CONTENT: &str = "provhost:secret-content";

/// Whether `A` and `B` are the same type.
///
/// It compares their names, because `TypeId` needs a `'static` bound that serde's associated types do not have.
pub(super) fn is_same_type<A, B>() -> bool {
    type_name::<A>() == type_name::<B>()
}

/// Fails unless `S` produces a [`Value`]. `what` names the thing being serialized, for the message.
///
/// `S` is recognized by its error type. For `flatten` and tagged enums, serde wraps our serializer in one of its own,
/// which has another type but keeps our error type.
pub(super) fn require_own_serializer<S: Serializer>(what: &str) -> Result<(), S::Error> {
    if is_same_type::<S::Error, Error>() {
        return Ok(());
    }
    Err(ser::Error::custom(format_args!(
        "{what} can be serialized only by provhost's Value::from_serde; for JSON text, call to_json_text on its result"
    )))
}

impl Value {
    /// Converts a serde type into a value. [`Secret`](crate::Secret) fields become secrets, and [`Value`] fields keep
    /// their marks.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if a map has a key that is not a string, a flattened `Secret` holds neither a struct
    /// nor a map, a map has Pulumi's signature key but is not a valid special value, or the type's own `Serialize`
    /// fails.
    pub fn from_serde<T: Serialize + ?Sized>(source: &T) -> Result<Value> {
        source.serialize(ValueSerializer)
    }
}

impl Map {
    /// Converts a struct or a map, as [`Value::from_serde`] does.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] where [`Value::from_serde`] does, and if `source` is neither a struct nor a map.
    pub fn from_serde<T: Serialize + ?Sized>(source: &T) -> Result<Map> {
        Value::from_serde(source)?.try_into()
    }
}

/// Serializing loses nothing, so **a secret is written as plain text**, inside Pulumi's wrapper.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        View::of(self).serialize(serializer)
    }
}

impl Serialize for View<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            View::Null => serializer.serialize_unit(),
            View::Bool(flag) => serializer.serialize_bool(*flag),
            View::Number(number) => serialize_number(number, serializer),
            View::String(text) => serializer.serialize_str(text),
            View::List(items) => serializer.collect_seq(*items),
            View::Urns(urns) => serializer.collect_seq(*urns),
            View::Map(map) => serializer.collect_map(*map),
            View::Special(fields) => serializer.collect_map(fields.iter().map(|(key, field)| (key, field))),
        }
    }
}

/// Writes a number as an integer or a finite float if one holds it exactly, and otherwise as a tagged map.
fn serialize_number<S: Serializer>(number: &Number, serializer: S) -> Result<S::Ok, S::Error> {
    let (kind, text) = match (number.as_i64(), number.as_u64(), number.as_f64()) {
        (Some(integer), ..) => return serializer.serialize_i64(integer),
        (_, Some(integer), _) => return serializer.serialize_u64(integer),
        (.., Some(float)) if float.is_finite() => return serializer.serialize_f64(float),
        (.., Some(float)) => (tagged::FLOAT, format!("{:016x}", float.to_bits())),
        (.., None) => (tagged::DECIMAL, number.to_string()),
    };
    View::special(kind, [Some(("value", View::String(&text)))]).serialize(serializer)
}

impl ser::Error for Error {
    fn custom<T: std::fmt::Display>(message: T) -> Error {
        Error::Invalid(message.to_string())
    }
}

/// The `Serializer` whose output is a [`Value`].
struct ValueSerializer;

/// Collects the members of a list or map while it is being serialized.
struct Collector<T> {
    members: T,
    /// The key whose value comes next.
    pending_key: String,
    /// The content of each [`Secret`](crate::Secret) that this map stands for, or that was flattened into it.
    secrets: Vec<Value>,
    /// The name of the enum variant that holds these members, if any.
    variant: Option<&'static str>,
}

impl<T: Default> Collector<T> {
    fn new(variant: Option<&'static str>) -> Result<Self> {
        Ok(Collector { members: T::default(), pending_key: String::new(), secrets: Vec::new(), variant })
    }
}

/// Returns `{variant: value}`, which is how serde writes an enum variant with data, or `value` if there is no variant.
fn wrap_in_variant(variant: Option<&'static str>, value: Value) -> Result<Value> {
    Ok(match variant {
        Some(variant) => Value::Map(crate::props! { variant: value }),
        None => value,
    })
}

macro_rules! serialize_scalars {
    ($($method:ident: $source:ty),*) => {$(
        fn $method(self, value: $source) -> Result<Value> {
            Ok(value.into())
        }
    )*};
}

impl Serializer for ValueSerializer {
    type Ok = Value;
    type Error = Error;
    type SerializeSeq = Collector<Vec<Value>>;
    type SerializeTuple = Collector<Vec<Value>>;
    type SerializeTupleStruct = Collector<Vec<Value>>;
    type SerializeTupleVariant = Collector<Vec<Value>>;
    type SerializeMap = Collector<Map>;
    type SerializeStruct = Collector<Map>;
    type SerializeStructVariant = Collector<Map>;

    serialize_scalars!(serialize_bool: bool, serialize_f64: f64);
    serialize_scalars!(serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64, serialize_i128: i128);
    serialize_scalars!(serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64, serialize_u128: u128);

    fn serialize_f32(self, value: f32) -> Result<Value> {
        Ok(f64::from(value).into())
    }
    fn serialize_char(self, value: char) -> Result<Value> {
        Ok(value.to_string().into())
    }
    fn serialize_str(self, value: &str) -> Result<Value> {
        Ok(tagged::string(value.into()))
    }
    fn serialize_bytes(self, value: &[u8]) -> Result<Value> {
        Ok(value.to_vec().into())
    }
    fn serialize_none(self) -> Result<Value> {
        Ok(Value::Null)
    }
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Value> {
        value.serialize(self)
    }
    fn serialize_unit(self) -> Result<Value> {
        Ok(Value::Null)
    }
    fn serialize_unit_struct(self, _: &'static str) -> Result<Value> {
        Ok(Value::Null)
    }
    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<Value> {
        Ok(variant.into())
    }
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<Value> {
        value.serialize(self)
    }
    fn serialize_newtype_variant<T>(self, _: &'static str, _: u32, variant: &'static str, value: &T) -> Result<Value>
    where
        T: Serialize + ?Sized,
    {
        wrap_in_variant(Some(variant), value.serialize(self)?)
    }
    fn serialize_seq(self, _: Option<usize>) -> Result<Self::SerializeSeq> {
        Collector::new(None)
    }
    fn serialize_tuple(self, _: usize) -> Result<Self::SerializeSeq> {
        Collector::new(None)
    }
    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self::SerializeSeq> {
        Collector::new(None)
    }
    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &'static str, _: usize) -> Result<Self::SerializeSeq> {
        Collector::new(Some(variant))
    }
    fn serialize_map(self, _: Option<usize>) -> Result<Collector<Map>> {
        Collector::new(None)
    }
    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Collector<Map>> {
        Collector::new(None)
    }
    fn serialize_struct_variant(self, _: &str, _: u32, variant: &'static str, _: usize) -> Result<Collector<Map>> {
        Collector::new(Some(variant))
    }
}

macro_rules! collect_lists {
    ($($kind:ident: $method:ident),*) => {$(
        impl ser::$kind for Collector<Vec<Value>> {
            type Ok = Value;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<()> {
                self.members.push(item.serialize(ValueSerializer)?);
                Ok(())
            }
            fn end(self) -> Result<Value> {
                wrap_in_variant(self.variant, Value::List(self.members))
            }
        }
    )*};
}

collect_lists!(SerializeSeq: serialize_element, SerializeTuple: serialize_element);
collect_lists!(SerializeTupleStruct: serialize_field, SerializeTupleVariant: serialize_field);

impl ser::SerializeMap for Collector<Map> {
    type Ok = Value;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        let Value::String(key) = key.serialize(ValueSerializer)? else {
            return Err(Error::Invalid("a map's keys must be strings".into()));
        };
        self.pending_key = key;
        Ok(())
    }
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let key = std::mem::take(&mut self.pending_key);
        if key == SECRET_CONTENT {
            // The type's own error might quote the content.
            let replace_error = |_| Error::Invalid("a secret cannot be converted into a value".into());
            self.secrets.push(value.serialize(ValueSerializer).map_err(replace_error)?);
        } else {
            self.members.insert(key, value.serialize(ValueSerializer)?);
        }
        Ok(())
    }
    fn end(mut self) -> Result<Value> {
        // The map is a `Secret` by itself.
        if self.members.is_empty() && self.secrets.len() == 1 {
            return wrap_in_variant(self.variant, Value::secret(self.secrets.remove(0)));
        }
        // Each of these is a flattened `Secret`, whose fields become secret members of this map.
        for content in self.secrets {
            if !content.expose().is_null() {
                let replace_error = |_| Error::Invalid("a secret that is flattened has to be a struct or a map".into());
                self.members.extend(Map::try_from(Value::secret(content)).map_err(replace_error)?);
            }
        }
        wrap_in_variant(self.variant, tagged::map(self.members)?)
    }
}

macro_rules! collect_structs {
    ($($kind:ident),*) => {$(
        impl ser::$kind for Collector<Map> {
            type Ok = Value;
            type Error = Error;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, key: &'static str, value: &T) -> Result<()> {
                ser::SerializeMap::serialize_entry(self, key, value)
            }
            fn end(self) -> Result<Value> {
                ser::SerializeMap::end(self)
            }
        }
    )*};
}

collect_structs!(SerializeStruct, SerializeStructVariant);
