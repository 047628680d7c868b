//! The serialized form of a [`Resource`], and the parts of it that a record shares.
//!
//! Users store this form, so a new field needs a default, and no field may be renamed.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::resource::{Health, Resource, Urn};
use crate::value::{Map, PropertyPath, Value};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredResource {
    urn: Urn,
    id: Value,
    inputs: Map,
    outputs: Map,
    private: Value,
    health: Health,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    write_only: Vec<PropertyPath>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unverified: Option<Vec<PropertyPath>>,
}

/// **A secret is written as plain text**, as it is for a [`Value`]. Use [`Host::seal`](crate::Host::seal) to encrypt it.
impl Serialize for Resource {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = StoredResource {
            urn: self.urn.clone(),
            id: self.id_value(),
            inputs: self.inputs.clone(),
            outputs: self.outputs.clone(),
            private: self.private_value(),
            health: self.health,
            write_only: self.write_only.clone(),
            unverified: self.unverified.clone(),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Resource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Resource, D::Error> {
        let StoredResource { urn, id, inputs, outputs, private, health, write_only, unverified } =
            StoredResource::deserialize(deserializer)?;
        let resource = Resource::from_stored(&urn, &id, inputs, outputs, &private).map_err(de::Error::custom)?;
        Ok(Resource { health, write_only, unverified, ..resource })
    }
}

impl Resource {
    /// Builds a resource from its stored fields, or says what is wrong with them. `private` is base64, and both it and
    /// `id` may be secret.
    pub(crate) fn from_stored(
        urn: &Urn,
        id: &Value,
        inputs: Map,
        outputs: Map,
        private: &Value,
    ) -> Result<Resource, &'static str> {
        let text = id.expose().as_str().ok_or("an id is not a string")?;
        let private = private.expose().as_str().and_then(|text| BASE64.decode(text).ok());
        let private = private.ok_or("its private bytes are not base64")?;
        Ok(Resource { secret_id: id.is_secret(), inputs, private, ..Resource::new(urn, text, outputs) })
    }

    /// Encodes the private bytes. They may reveal the resource's secrets, so they are secret if it has any.
    pub(crate) fn private_value(&self) -> Value {
        let text = BASE64.encode(&self.private);
        let has_secret = self.inputs.values().chain(self.outputs.values()).any(Value::contains_secret);
        if !text.is_empty() && (has_secret || !self.write_only.is_empty()) { Value::secret(text) } else { text.into() }
    }
}
