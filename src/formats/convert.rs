//! The conversions into a [`Number`] and a [`Map`] that can fail.

use std::str::FromStr;

use crate::error::Error;
use crate::value::{Map, Number, Value};

impl FromStr for Number {
    type Err = Error;

    fn from_str(text: &str) -> Result<Number, Error> {
        Number::parse(text).ok_or_else(|| Error::Invalid("not a decimal number".into()))
    }
}

/// A map that is secret as a whole gives one whose values each are.
impl TryFrom<Value> for Map {
    type Error = Error;

    fn try_from(value: Value) -> Result<Map, Error> {
        match value {
            Value::Map(map) => Ok(map),
            Value::Secret(inner) => {
                Ok(Map::try_from(*inner)?.into_iter().map(|(key, value)| (key, Value::secret(value))).collect())
            }
            _ => Err(Error::Invalid("it holds no map".into())),
        }
    }
}
