//! `Deserialize` for [`Value`]: reads a value from any self-describing serde format.

use std::cell::RefCell;
use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Visitor};

use super::survey::too_deep;
use super::tagged;
use crate::error::Result;
use crate::value::{MAX_DEPTH, Map, Number, Spelling, Value};

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
        ValueBuilder { literals: None, depth: 0 }.deserialize(deserializer)
    }
}

/// The serde `Visitor` that builds a [`Value`]. It refuses a repeated key, and nesting past [`MAX_DEPTH`].
#[derive(Clone, Copy)]
pub(super) struct ValueBuilder<'a, 'text> {
    /// The source text of each number that is still to come, for a format that would otherwise round them.
    literals: Option<&'a RefCell<dyn Iterator<Item = &'text str> + 'a>>,
    depth: usize,
}

impl<'a, 'text> ValueBuilder<'a, 'text> {
    pub(super) fn with_literals(literals: &'a RefCell<dyn Iterator<Item = &'text str> + 'a>) -> Self {
        ValueBuilder { literals: Some(literals), depth: 0 }
    }

    /// Returns the next number: from its source text if that is available, and otherwise as the format parsed it.
    fn number<E: de::Error>(self, parsed: impl Into<Value>) -> Result<Value, E> {
        match self.literals.and_then(|literals| literals.borrow_mut().next()) {
            Some(literal) => parse_number_literal(literal).map(Value::Number).map_err(E::custom),
            None => Ok(parsed.into()),
        }
    }

    /// Returns the builder for the children of a list or map.
    fn nested<E: de::Error>(self) -> Result<Self, E> {
        if self.depth > MAX_DEPTH {
            Err(E::custom(too_deep()))
        } else {
            Ok(ValueBuilder { depth: self.depth + 1, ..self })
        }
    }
}

impl<'de> DeserializeSeed<'de> for ValueBuilder<'_, '_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_numbers {
    ($($method:ident: $source:ty),*) => {$(
        fn $method<E: de::Error>(self, number: $source) -> Result<Value, E> {
            self.number(number)
        }
    )*};
}

impl<'de> Visitor<'de> for ValueBuilder<'_, '_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a property value")
    }

    visit_numbers!(visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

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
        let nested = self.nested()?;
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(nested)? {
            items.push(item);
        }
        Ok(Value::List(items))
    }
    fn visit_map<A: de::MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let nested = self.nested()?;
        let mut map = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            if map.contains_key(&key) {
                return Err(de::Error::custom(format_args!("the key {key:?} appears twice")));
            }
            map.insert(key, access.next_value_seed(nested)?);
        }
        map.shrink_to_fit();
        tagged::map(map).map_err(de::Error::custom)
    }
}

/// Parses a number in JSON text, and notes whether it prints as it was written.
fn parse_number_literal(text: &str) -> Result<Number> {
    let mut number: Number = text.parse()?;
    // Most are short runs of digits, which JSON can spell in only one way.
    let is_plain = text.len() < 20 && text.bytes().all(|byte| byte.is_ascii_digit());
    if !is_plain && number.to_string() != text {
        number.set_spelling(Spelling::Respelled);
    }
    Ok(number)
}
