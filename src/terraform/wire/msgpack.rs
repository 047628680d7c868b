//! Converts a [`Value`] to and from Terraform's MessagePack, which cannot be read without the value's type.
//!
//! Whatever the type, null is MessagePack's `nil` and an unknown is any `ext` value. A value of type dynamic is a pair:
//! its actual type, as JSON in a `bin` value, and then the value. No error quotes a value, since it may be a secret.

use std::collections::BTreeMap;
use std::iter::repeat;

use rmpv::Value as Packed;

use super::types;
use crate::error::{Error, Result};
use crate::formats::too_deep;
use crate::value::{BorrowedPath, BorrowedStep, MAX_DEPTH, Map, Number, Type, Value};

/// The actual type of each dynamic value, by path.
///
/// A [`Value`] cannot tell a list from a set or a tuple, so these types are needed to send a value back as it came.
pub(crate) type DynamicTypes = BTreeMap<String, Type>;

/// Encodes a value that has been converted to the type, and has no secret marks.
pub(crate) fn encode(value: &Value, kind: &Type) -> Result<Vec<u8>> {
    encode_with_types(value, kind, &DynamicTypes::new())
}

/// Like [`encode`], but a dynamic value gets the type that is recorded for its path, if it still fits that type.
pub(crate) fn encode_with_types(value: &Value, kind: &Type, dynamic_types: &DynamicTypes) -> Result<Vec<u8>> {
    let packed = Encoder { dynamic_types }.pack(value, kind, &BorrowedPath::ROOT)?;
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &packed).map_err(|error| Error::Invalid(error.to_string()))?;
    Ok(bytes)
}

pub(crate) fn decode(bytes: &[u8], kind: &Type) -> Result<Value> {
    let (value, _) = decode_with_types(bytes, kind)?;
    Ok(value)
}

/// Like [`decode`], but also returns the type that each dynamic value came with.
pub(crate) fn decode_with_types(mut bytes: &[u8], kind: &Type) -> Result<(Value, DynamicTypes)> {
    // rmpv's depth limit counts two for each level of nesting, and a few more for the innermost value.
    let packed = match rmpv::decode::read_value_with_max_depth(&mut bytes, 2 * MAX_DEPTH + 6) {
        Ok(packed) => packed,
        Err(rmpv::decode::Error::DepthLimitExceeded) => return Err(too_deep()),
        Err(_) => return Err(Error::Invalid("a value is cut short, or is not MessagePack".into())),
    };
    if !bytes.is_empty() {
        return Err(Error::Invalid("a value has bytes after its end".into()));
    }
    let mut decoder = Decoder { dynamic_types: DynamicTypes::new() };
    let value = decoder.unpack(packed, kind, &BorrowedPath::ROOT)?;
    Ok((value, decoder.dynamic_types))
}

fn wrong_type(expected: &Type) -> Error {
    Error::Invalid(format!("a value does not have its type: it should be {expected}"))
}

/// Converts a [`Value`] to a MessagePack tree.
struct Encoder<'a> {
    dynamic_types: &'a DynamicTypes,
}

impl Encoder<'_> {
    fn pack(&self, value: &Value, kind: &Type, path: &BorrowedPath<'_>) -> Result<Packed> {
        match (kind, value) {
            (Type::Dynamic, _) => self.pack_dynamic(value, path),
            (_, Value::Null) => Ok(Packed::Nil),
            (_, Value::Unknown) => Ok(Packed::Ext(0, vec![0])),
            (Type::String, Value::String(text)) => Ok(text.as_str().into()),
            (Type::Bool, Value::Bool(flag)) => Ok((*flag).into()),
            (Type::Number, Value::Number(number)) => pack_number(number),
            (Type::List(item) | Type::Set(item), Value::List(items)) => self.pack_items(items, repeat(&**item), path),
            (Type::Tuple(types), Value::List(items)) if types.len() == items.len() => {
                self.pack_items(items, types.iter(), path)
            }
            (Type::Map(item), Value::Map(map)) => self.pack_entries(map, repeat(&**item), path),
            (Type::Object(types), Value::Map(map)) if map.keys().eq(types.keys()) => {
                self.pack_entries(map, types.values(), path)
            }
            _ => Err(wrong_type(kind)),
        }
    }

    /// Packs a dynamic value with its recorded type if it fits that, or else with the type that it has as a literal.
    fn pack_dynamic(&self, value: &Value, path: &BorrowedPath<'_>) -> Result<Packed> {
        if let Some(recorded) = self.dynamic_types.get(&path.to_string())
            && *recorded != Type::Dynamic
            && let Ok(pair) = self.pack_with_type(value, recorded, path)
        {
            return Ok(pair);
        }
        match types::of_literal(value) {
            // Null and unknown have no type of their own, and are encoded alike under any type. `Bool` is arbitrary.
            Type::Dynamic => self.pack(value, &Type::Bool, path),
            actual => self.pack_with_type(value, &actual, path),
        }
    }

    /// Packs a dynamic value as the pair of its type and itself.
    fn pack_with_type(&self, value: &Value, actual: &Type, path: &BorrowedPath<'_>) -> Result<Packed> {
        let packed = self.pack(value, actual, path)?;
        Ok(Packed::Array(vec![Packed::Binary(types::encode(actual)), packed]))
    }

    fn pack_items<'t>(
        &self,
        items: &[Value],
        types: impl Iterator<Item = &'t Type>,
        path: &BorrowedPath<'_>,
    ) -> Result<Packed> {
        let mut packed = Vec::with_capacity(items.len());
        for (index, (item, kind)) in items.iter().zip(types).enumerate() {
            packed.push(self.pack(item, kind, &path.join(BorrowedStep::Index(index)))?);
        }
        Ok(Packed::Array(packed))
    }

    fn pack_entries<'t>(
        &self,
        map: &Map,
        types: impl Iterator<Item = &'t Type>,
        path: &BorrowedPath<'_>,
    ) -> Result<Packed> {
        let mut packed = Vec::with_capacity(map.len());
        for ((key, value), kind) in map.iter().zip(types) {
            packed.push((key.as_str().into(), self.pack(value, kind, &path.join(BorrowedStep::Name(key)))?));
        }
        Ok(Packed::Map(packed))
    }
}

/// Packs a number. A fraction is sent as a string, because as a float 0.1 would arrive as 0.1000000000000000055.
fn pack_number(number: &Number) -> Result<Packed> {
    match (number.as_i64(), number.as_f64()) {
        (Some(integer), _) => Ok(integer.into()),
        (_, Some(float)) if float.is_nan() => Err(Error::Invalid("Terraform has no NaN".into())),
        (_, Some(float)) if float.is_infinite() => Ok(float.into()),
        _ => Ok(number.to_string().into()),
    }
}

/// Converts a MessagePack tree to a [`Value`], and records the type of each dynamic value in it.
struct Decoder {
    dynamic_types: DynamicTypes,
}

impl Decoder {
    fn unpack(&mut self, packed: Packed, kind: &Type, path: &BorrowedPath<'_>) -> Result<Value> {
        Ok(match (kind, packed) {
            (_, Packed::Nil) => Value::Null,
            // An extension may hold refinements, which say more about the unknown. A host is allowed to drop them.
            (_, Packed::Ext(..)) => Value::Unknown,
            (Type::Dynamic, Packed::Array(pair)) => self.unpack_dynamic(pair, path)?,
            // A Go string may hold any bytes, as when `local_file` reads a binary file. Terraform also replaces those
            // that are not UTF-8.
            (Type::String, Packed::String(string)) => String::from_utf8_lossy(string.as_bytes()).as_ref().into(),
            (Type::Bool, Packed::Boolean(flag)) => flag.into(),
            (Type::Number, Packed::Integer(integer)) => match integer.as_i64() {
                Some(signed) => signed.into(),
                None => integer.as_u64().into(),
            },
            (Type::Number, Packed::F32(float)) => f64::from(float).into(),
            (Type::Number, Packed::F64(float)) => float.into(),
            (Type::Number, Packed::String(digits)) => {
                let digits = digits.as_str().ok_or_else(|| Error::Invalid("a string is not UTF-8".into()))?;
                Value::Number(digits.parse()?)
            }
            (Type::List(item) | Type::Set(item), Packed::Array(items)) => {
                self.unpack_items(items, repeat(&**item), path)?
            }
            (Type::Tuple(types), Packed::Array(items)) if types.len() == items.len() => {
                self.unpack_items(items, types.iter(), path)?
            }
            (Type::Map(item), Packed::Map(entries)) => self.unpack_entries(entries, kind, |_| Some(item), path)?.into(),
            (Type::Object(types), Packed::Map(entries)) => {
                let object = self.unpack_entries(entries, kind, |name| types.get(name), path)?;
                if object.len() != types.len() {
                    return Err(wrong_type(kind));
                }
                object.into()
            }
            _ => return Err(wrong_type(kind)),
        })
    }

    fn unpack_dynamic(&mut self, pair: Vec<Packed>, path: &BorrowedPath<'_>) -> Result<Value> {
        let Ok([Packed::Binary(type_json), packed]) = <[Packed; 2]>::try_from(pair) else {
            return Err(wrong_type(&Type::Dynamic));
        };
        let actual = types::decode(&type_json)?;
        let value = self.unpack(packed, &actual, path)?;
        if actual != Type::Dynamic {
            self.dynamic_types.insert(path.to_string(), actual);
        }
        Ok(value)
    }

    fn unpack_items<'t>(
        &mut self,
        items: Vec<Packed>,
        types: impl Iterator<Item = &'t Type>,
        path: &BorrowedPath<'_>,
    ) -> Result<Value> {
        let mut values = Vec::with_capacity(items.len());
        for (index, (item, kind)) in items.into_iter().zip(types).enumerate() {
            values.push(self.unpack(item, kind, &path.join(BorrowedStep::Index(index)))?);
        }
        Ok(Value::List(values))
    }

    /// Unpacks a map or object of type `kind`. `type_of_entry` returns `None` for a key that the type does not have.
    fn unpack_entries<'t>(
        &mut self,
        entries: Vec<(Packed, Packed)>,
        kind: &Type,
        type_of_entry: impl Fn(&str) -> Option<&'t Type>,
        path: &BorrowedPath<'_>,
    ) -> Result<Map> {
        let mut values = Vec::with_capacity(entries.len());
        for (key, packed) in entries {
            let key = key.as_str().ok_or_else(|| wrong_type(kind))?;
            let entry_type = type_of_entry(key).ok_or_else(|| wrong_type(kind))?;
            values.push((key.to_owned(), self.unpack(packed, entry_type, &path.join(BorrowedStep::Name(key)))?));
        }
        Ok(values.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::props;
    use crate::value::tests::seeded;

    fn kinds() -> impl Strategy<Value = Type> {
        let leaf = prop_oneof![Just(Type::String), Just(Type::Number), Just(Type::Bool), Just(Type::Dynamic)];
        leaf.prop_recursive(4, 24, 4, |inner| {
            prop_oneof![
                inner.clone().prop_map(Type::list),
                inner.clone().prop_map(Type::set),
                inner.clone().prop_map(Type::map),
                prop::collection::btree_map("[a-c]{1,2}", inner.clone(), 0..4).prop_map(Type::Object),
                prop::collection::vec(inner, 0..4).prop_map(Type::Tuple),
            ]
        })
    }

    fn values(kind: &Type) -> BoxedStrategy<Value> {
        let known = match kind {
            Type::String => ".{0,6}".prop_map(Value::from).boxed(),
            Type::Bool => any::<bool>().prop_map(Value::from).boxed(),
            Type::Number => {
                let decimals = "-?[0-9]{1,25}(\\.[0-9]{1,5})?".prop_map(|text| Value::Number(text.parse().unwrap()));
                prop_oneof![decimals, any::<f64>().prop_map(Value::from), Just(f64::NEG_INFINITY.into())].boxed()
            }
            Type::Dynamic => values(&Type::Tuple(vec![Type::Number.map(), Type::String])),
            Type::List(item) | Type::Set(item) => {
                prop::collection::vec(values(item), 0..3).prop_map(Value::from).boxed()
            }
            Type::Map(item) => prop::collection::btree_map(".{0,3}", values(item), 0..3)
                .prop_map(Map::from_iter)
                .prop_map(Value::from)
                .boxed(),
            Type::Tuple(kinds) => Vec::from_iter(kinds.iter().map(values)).prop_map(Value::from).boxed(),
            Type::Object(kinds) => {
                let entries = Vec::from_iter(kinds.iter().map(|(name, kind)| (Just(name.clone()), values(kind))));
                entries.prop_map(|entries| Value::Map(entries.into_iter().collect())).boxed()
            }
        };
        prop_oneof![8 => known, 1 => Just(Value::Null), 1 => Just(Value::Unknown)].boxed()
    }

    fn typed_values() -> impl Strategy<Value = (Value, Type)> {
        kinds().prop_flat_map(|kind| (values(&kind), Just(kind)))
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn types_and_values_survive_the_wire((value, kind) in typed_values()) {
            prop_assert_eq!(&types::decode(&types::encode(&kind)).unwrap(), &kind);
            prop_assert_eq!(decode(&encode(&value, &kind).unwrap(), &kind).unwrap(), value);
        }

        #[test]
        fn damaged_bytes_are_an_error_or_a_value_of_the_type((value, kind) in typed_values(), at in any::<prop::sample::Index>(), damage in crate::value::tests::damage()) {
            let bytes = encode(&value, &kind).unwrap();
            let at = at.index(bytes.len());
            prop_assert!(decode(&bytes[..at], &kind).is_err());
            if let Ok(read) = decode(&damage.to(bytes), &kind) {
                let mut problems = Vec::new();
                kind.convert(&read, &BorrowedPath::ROOT, &mut problems);
                prop_assert_eq!(problems, []);
            }
        }
    }

    #[test]
    fn the_bytes_are_those_that_terraform_uses() {
        let object = Type::Object([("a".into(), Type::Dynamic)].into());
        let cases: [(Value, Type, &[u8]); 5] = [
            (Value::Unknown, Type::Dynamic, b"\xd4\x00\x00"),
            (Value::Null, Type::String.map(), b"\xc0"),
            (2.0.into(), Type::Number, b"\x02"),
            (0.1.into(), Type::Number, b"\xa30.1"),
            (props! { "a": true }.into(), object, b"\x81\xa1a\x92\xc4\x06\"bool\"\xc3"),
        ];
        for (value, kind, bytes) in cases {
            assert_eq!(encode(&value, &kind).unwrap(), bytes);
        }
        assert_eq!(decode(b"\xc7\x03\x0c\x81\x01\xc2", &Type::String).unwrap(), Value::Unknown);
    }

    #[test]
    fn a_dynamic_value_goes_back_with_the_type_that_it_came_with_while_that_fits() {
        let bytes = b"\x91\x92\xc4\x10[\"set\",\"string\"]\x91\xa1a";
        let (value, dynamic_types) = decode_with_types(bytes, &Type::Dynamic.list()).unwrap();
        assert_eq!(encode_with_types(&value, &Type::Dynamic.list(), &dynamic_types).unwrap(), bytes);
        assert_eq!(
            encode_with_types(&[true].into(), &Type::Dynamic.list(), &dynamic_types).unwrap(),
            b"\x91\x92\xc4\x06\"bool\"\xc3"
        );
    }

    #[test]
    fn nesting_and_lengths_without_end_are_refused() {
        assert!(decode(&[0x91; 100_000], &Type::Dynamic).unwrap_err().to_string().contains("100 levels"));
        for claim in [b"\xdd\xff\xff\xff\xff", b"\xdb\xff\xff\xff\xff", b"\xdf\xff\xff\xff\xff"] {
            assert!(decode(claim, &Type::Dynamic).is_err());
        }
    }
}
