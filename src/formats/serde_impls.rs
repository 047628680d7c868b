//! `Serialize` and `Deserialize` for the types of the `value` module other than [`Value`] itself.

use std::collections::BTreeMap;

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer};
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::deserialize::WRONG_SECRET_TYPE;
use super::serialize::{SECRET_CONTENT, require_own_serializer};
use crate::resource::Urn;
use crate::value::{Map, MaybeUnknown, PropertyPath, Secret, Value};

/// **A secret is written as plain text**, inside Pulumi's wrapper, as it is for a [`Value`].
impl Serialize for Map {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self)
    }
}

impl<'de> Deserialize<'de> for Map {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Map, D::Error> {
        BTreeMap::deserialize(deserializer).map(Map::from_iter)
    }
}

/// A URN is serialized as a string, inside Pulumi's secret wrapper if its name is secret.
impl Serialize for Urn {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Urn {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Urn, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let text = value.expose().as_str().ok_or_else(|| de::Error::custom("a URN is not a string"))?;
        let urn = Urn::verbatim(text);
        Ok(if value.is_secret() { urn.with_secret_name() } else { urn })
    }
}

/// A path is serialized as the string that it displays as.
impl Serialize for PropertyPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_string())
    }
}

impl<'de> Deserialize<'de> for PropertyPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<PropertyPath, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl<T: Serialize> Serialize for Secret<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        require_own_serializer::<S>("a Secret")?;
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry(SECRET_CONTENT, self.expose())?;
        map.end()
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Secret<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Secret<T>, D::Error> {
        let mut content = Value::deserialize(deserializer)?;
        remove_secret_marks(&mut content);
        match content.to_serde_without_path() {
            Ok(content) => Ok(Secret::new(content)),
            Err(_) if content.contains_unknown() => Err(de::Error::custom("a secret is unknown where it is needed")),
            Err(_) => Err(de::Error::custom(WRONG_SECRET_TYPE)),
        }
    }
}

/// Removes every secret mark. Inside a `Secret` they add nothing, and they would keep a flattened or untagged type from
/// reading its plain fields.
fn remove_secret_marks(value: &mut Value) {
    while let Value::Secret(inner) = value {
        *value = std::mem::take(inner);
    }
    for child in value.children_mut() {
        remove_secret_marks(child);
    }
}

impl<T: Serialize> Serialize for MaybeUnknown<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            MaybeUnknown::Known(value) => value.serialize(serializer),
            MaybeUnknown::Unknown => {
                require_own_serializer::<S>("an unknown")?;
                Value::Unknown.serialize(serializer)
            }
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for MaybeUnknown<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<MaybeUnknown<T>, D::Error> {
        let value = Value::deserialize(deserializer)?;
        if is_wholly_unknown(&value) {
            return Ok(MaybeUnknown::Unknown);
        }
        match value.to_serde() {
            Ok(known) => Ok(MaybeUnknown::Known(known)),
            Err(_) if value.contains_unknown() => Ok(MaybeUnknown::Unknown),
            Err(error) => Err(de::Error::custom(error)),
        }
    }
}

fn is_wholly_unknown(value: &Value) -> bool {
    match value.expose() {
        Value::Unknown => true,
        Value::Output(output) => is_wholly_unknown(&output.value),
        _ => false,
    }
}
