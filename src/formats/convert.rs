//! The conversions into a [`Number`] and a [`Map`] that can fail.

use std::str::FromStr;

use crate::error::Error;
use crate::value::{Map, Number, Value};

/// Parses decimal text, such as `-1.5e3`, keeping every digit. Anything else is an [`Error::Invalid`].
impl FromStr for Number {
    type Err = Error;

    fn from_str(text: &str) -> Result<Number, Error> {
        Number::parse(text).ok_or_else(|| Error::Invalid("not a decimal number".into()))
    }
}

/// Fails with [`Error::Invalid`] unless the value is a map. A secret map converts into a map whose values are each
/// secret.
impl TryFrom<Value> for Map {
    type Error = Error;

    fn try_from(value: Value) -> Result<Map, Error> {
        match value {
            Value::Map(map) => Ok(map),
            Value::Secret(inner) => {
                Ok(Map::try_from(*inner)?.into_iter().map(|(key, value)| (key, Value::secret(value))).collect())
            }
            _ => Err(Error::Invalid("it is not a map of keys and values".into())),
        }
    }
}
