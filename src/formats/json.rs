//! Reads JSON text without rounding a number.

use std::cell::RefCell;

use serde::de::DeserializeSeed;

use super::value_builder::ValueBuilder;
use crate::error::{Error, Result};
use crate::value::Value;

impl Value {
    /// Parses JSON text, keeping every digit of every number. Pulumi's wrappers become the secrets, assets and other
    /// special values that they stand for.
    ///
    /// A number that prints differently from how it was written, such as `1.10`, is accepted here. It is refused later
    /// if it is given where a string is wanted.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if the text is not JSON, repeats a key, nests deeper than
    /// [`MAX_DEPTH`](crate::value::MAX_DEPTH), or has a wrapper that is malformed or encrypted.
    pub fn from_json(text: &str) -> Result<Value> {
        let literals = RefCell::new(number_literals(text));
        let mut reader = serde_json::Deserializer::from_str(text);
        let invalid = |error: serde_json::Error| Error::Invalid(error.to_string());
        let value = ValueBuilder::with_literals(&literals).deserialize(&mut reader).map_err(invalid)?;
        reader.end().map_err(invalid)?;
        Ok(value)
    }
}

/// Returns each number in JSON text, as it is written. serde_json keeps those digits only with its
/// `arbitrary_precision` feature, which would change how it behaves for every crate in the user's build.
fn number_literals(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let start = find_number(text)?;
        let length = text[start..].bytes().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
        let (literal, rest) = text[start..].split_at(length);
        text = rest;
        Some(literal)
    })
}

/// Returns the offset of the first number in JSON text, skipping strings.
fn find_number(text: &str) -> Option<usize> {
    let mut is_in_string = false;
    let mut is_escaped = false;
    for (offset, byte) in text.bytes().enumerate() {
        match byte {
            b'"' if !is_escaped => is_in_string = !is_in_string,
            b'-' | b'0'..=b'9' if !is_in_string => return Some(offset),
            _ => {}
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    None
}
