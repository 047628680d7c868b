//! Reads JSON text without rounding a number.

use std::cell::RefCell;

use serde::de::DeserializeSeed;

use super::deserialize::Builder;
use crate::error::{Error, Result};
use crate::value::Value;

impl Value {
    /// Reads JSON text, keeping every digit of every number. Pulumi's wrappers become the values that they spell.
    ///
    /// A number that prints otherwise than it was written, such as `1.10`, is refused later, if it is given for a string.
    pub fn from_json(text: &str) -> Result<Value> {
        let literals = RefCell::new(number_literals(text));
        let mut reader = serde_json::Deserializer::from_str(text);
        Builder::with_literals(&literals)
            .deserialize(&mut reader)
            .and_then(|value| reader.end().map(|()| value))
            .map_err(|error| Error::Invalid(error.to_string()))
    }
}

/// The numbers in JSON text, as written. serde_json gives up their digits only under a feature that would
/// change how it behaves for every crate in the user's build.
fn number_literals(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (mut quoted, mut escaped) = (false, false);
        let start = text.bytes().position(|byte| {
            quoted ^= byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            !quoted && matches!(byte, b'-' | b'0'..=b'9')
        })?;
        let length = text[start..].bytes().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
        let literal;
        (literal, text) = text[start..].split_at(length);
        Some(literal)
    })
}
