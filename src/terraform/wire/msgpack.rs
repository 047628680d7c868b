//! Values to and from Terraform's MessagePack, which can be read only with its type in hand.
//!
//! Null is nil and an unknown is any extension, whatever the type. A dynamic value is a pair of its type,
//! as JSON in a binary, and the value. No error quotes a value.

use std::collections::BTreeMap;
use std::iter::repeat;

use rmpv::Value as Packed;

use super::types;
use crate::error::{Error, Result};
use crate::value::{MAX_DEPTH, Map, Number, Path, Step, Type, Value};

/// By path, the type that each dynamic value had. A `Value` cannot tell a list from a set or a tuple.
pub(crate) type Hints = BTreeMap<String, Type>;

/// The value has been converted to the type, and has no secret marks.
pub(crate) fn encode(value: &Value, kind: &Type) -> Result<Vec<u8>> {
    encode_like(value, kind, &Hints::new())
}

/// A dynamic value gets the type that is hinted for it, if it fits.
pub(crate) fn encode_like(value: &Value, kind: &Type, hints: &Hints) -> Result<Vec<u8>> {
    let (mut bytes, packed) = (Vec::new(), pack(value, kind, &Path::ROOT, hints)?);
    rmpv::encode::write_value(&mut bytes, &packed).map_err(|error| Error::Invalid(error.to_string()))?;
    Ok(bytes)
}

pub(crate) fn decode(bytes: &[u8], kind: &Type) -> Result<Value> {
    decode_with_hints(bytes, kind).map(|(value, _)| value)
}

pub(crate) fn decode_with_hints(mut bytes: &[u8], kind: &Type) -> Result<(Value, Hints)> {
    // rmpv counts two for each level, and a few more for what lies innermost.
    let packed =
        rmpv::decode::read_value_with_max_depth(&mut bytes, 2 * MAX_DEPTH + 6).map_err(|error| match error {
            rmpv::decode::Error::DepthLimitExceeded => crate::formats::too_deep(),
            _ => Error::Invalid("a value is cut short, or is not MessagePack".into()),
        })?;
    if !bytes.is_empty() {
        return Err(Error::Invalid("a value has bytes after its end".into()));
    }
    let mut hints = Hints::new();
    Ok((unpack(packed, kind, &Path::ROOT, &mut hints)?, hints))
}

fn mismatch(kind: &Type) -> Error {
    Error::Invalid(format!("a value does not have its type: it should be {kind}"))
}

fn pack(value: &Value, kind: &Type, path: &Path<'_>, hints: &Hints) -> Result<Packed> {
    let items = |items: &[Value], kinds: &mut dyn Iterator<Item = &Type>| {
        let item = |(index, (each, kind))| pack(each, kind, &path.join(Step::Index(index)), hints);
        items.iter().zip(kinds).enumerate().map(item).collect::<Result<_>>().map(Packed::Array)
    };
    let entries = |map: &Map, kinds: &mut dyn Iterator<Item = &Type>| {
        let entry = |((key, each), kind): ((&String, _), _)| {
            Ok((key.as_str().into(), pack(each, kind, &path.join(Step::Name(key)), hints)?))
        };
        map.iter().zip(kinds).map(entry).collect::<Result<_>>().map(Packed::Map)
    };
    Ok(match (kind, value) {
        (Type::Dynamic, _) => {
            let typed = |own: &Type| {
                Some(own).filter(|own| **own != Type::Dynamic).map(|own| {
                    pack(value, own, path, hints)
                        .map(|packed| Packed::Array(vec![Packed::Binary(types::write(own)), packed]))
                })
            };
            let hinted = hints.get(&path.to_string()).and_then(typed).filter(Result::is_ok);
            // Null and unknown have no type of their own, and any will do for them.
            hinted.or_else(|| typed(&types::of(value))).unwrap_or_else(|| pack(value, &Type::Bool, path, hints))?
        }
        (_, Value::Null) => Packed::Nil,
        (_, Value::Unknown) => Packed::Ext(0, vec![0]),
        (Type::String, Value::String(text)) => text.as_str().into(),
        (Type::Bool, Value::Bool(flag)) => (*flag).into(),
        (Type::Number, Value::Number(number)) => pack_number(number)?,
        (Type::List(item) | Type::Set(item), Value::List(list)) => items(list, &mut repeat(&**item))?,
        (Type::Tuple(kinds), Value::List(list)) if kinds.len() == list.len() => items(list, &mut kinds.iter())?,
        (Type::Map(item), Value::Map(map)) => entries(map, &mut repeat(&**item))?,
        (Type::Object(kinds), Value::Map(map)) if map.keys().eq(kinds.keys()) => entries(map, &mut kinds.values())?,
        _ => return Err(mismatch(kind)),
    })
}

/// A fraction goes as text. As a float, 0.1 would arrive as 0.1000000000000000055.
fn pack_number(number: &Number) -> Result<Packed> {
    match (number.as_i64(), number.as_f64()) {
        (Some(integer), _) => Ok(integer.into()),
        (_, Some(float)) if float.is_nan() => Err(Error::Invalid("Terraform has no NaN".into())),
        (_, Some(float)) if float.is_infinite() => Ok(float.into()),
        _ => Ok(number.to_string().into()),
    }
}

fn unpack(packed: Packed, kind: &Type, path: &Path<'_>, hints: &mut Hints) -> Result<Value> {
    let wrong = || mismatch(kind);
    let text = |text: rmpv::Utf8String| text.into_str().ok_or_else(|| Error::Invalid("a string is not UTF-8".into()));
    Ok(match (kind, packed) {
        (_, Packed::Nil) => Value::Null,
        // What an extension holds are hints about the unknown, which may be dropped.
        (_, Packed::Ext(..)) => Value::Unknown,
        (Type::Dynamic, Packed::Array(pair)) => match <[Packed; 2]>::try_from(pair) {
            Ok([Packed::Binary(own), value]) => {
                let own = types::read(&own)?;
                let value = unpack(value, &own, path, hints)?;
                hints.extend((own != Type::Dynamic).then(|| (path.to_string(), own)));
                value
            }
            _ => return Err(wrong()),
        },
        // Go lets any bytes into a string, as `local_file` does with a binary file. Terraform mends them so too.
        (Type::String, Packed::String(string)) => String::from_utf8_lossy(string.as_bytes()).as_ref().into(),
        (Type::Bool, Packed::Boolean(flag)) => flag.into(),
        (Type::Number, Packed::Integer(integer)) => {
            integer.as_i64().map_or_else(|| integer.as_u64().into(), Value::from)
        }
        (Type::Number, Packed::F32(float)) => f64::from(float).into(),
        (Type::Number, Packed::F64(float)) => float.into(),
        (Type::Number, Packed::String(digits)) => Value::Number(text(digits)?.parse()?),
        (Type::List(item) | Type::Set(item), Packed::Array(items)) => {
            unpack_items(items, repeat(&**item), path, hints)?
        }
        (Type::Tuple(kinds), Packed::Array(items)) if kinds.len() == items.len() => {
            unpack_items(items, kinds.iter(), path, hints)?
        }
        (Type::Map(item), Packed::Map(entries)) => {
            unpack_entries(entries, |_| Some(item), path, hints).ok_or_else(wrong)??.into()
        }
        (Type::Object(kinds), Packed::Map(entries)) => {
            let map = unpack_entries(entries, |name| kinds.get(name), path, hints).ok_or_else(wrong)??;
            if map.len() == kinds.len() { map.into() } else { return Err(wrong()) }
        }
        _ => return Err(wrong()),
    })
}

fn unpack_items<'t>(
    items: Vec<Packed>,
    kinds: impl Iterator<Item = &'t Type>,
    path: &Path<'_>,
    hints: &mut Hints,
) -> Result<Value> {
    let item = |(index, (each, kind))| unpack(each, kind, &path.join(Step::Index(index)), hints);
    items.into_iter().zip(kinds).enumerate().map(item).collect::<Result<_>>().map(Value::List)
}

/// `None` if a key is no string, or is not expected.
fn unpack_entries<'t>(
    entries: Vec<(Packed, Packed)>,
    kind_of: impl Fn(&str) -> Option<&'t Type>,
    path: &Path<'_>,
    hints: &mut Hints,
) -> Option<Result<Map>> {
    let entry = |(key, each): (Packed, Packed)| {
        let key = key.as_str()?;
        Some(unpack(each, kind_of(key)?, &path.join(Step::Name(key)), hints).map(|value| (key.to_owned(), value)))
    };
    entries.into_iter().map(entry).collect()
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
            prop_assert_eq!(&types::read(&types::write(&kind)).unwrap(), &kind);
            prop_assert_eq!(decode(&encode(&value, &kind).unwrap(), &kind).unwrap(), value);
        }

        #[test]
        fn damaged_bytes_are_an_error_or_a_value_of_the_type((value, kind) in typed_values(), at in any::<prop::sample::Index>(), damage in crate::value::tests::damage()) {
            let bytes = encode(&value, &kind).unwrap();
            let at = at.index(bytes.len());
            prop_assert!(decode(&bytes[..at], &kind).is_err());
            if let Ok(read) = decode(&damage.to(bytes), &kind) {
                let mut problems = Vec::new();
                kind.convert(&read, &Path::ROOT, &mut problems);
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
        let (value, hints) = decode_with_hints(bytes, &Type::Dynamic.list()).unwrap();
        assert_eq!(encode_like(&value, &Type::Dynamic.list(), &hints).unwrap(), bytes);
        assert_eq!(
            encode_like(&[true].into(), &Type::Dynamic.list(), &hints).unwrap(),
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
