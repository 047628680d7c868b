//! Encodes and decodes the states and configurations of one resource type, and converts a state to and from a
//! [`Resource`].

use std::collections::BTreeMap;

use protobuf::MessageField;

use super::identity::{IdentitySchema, WireIdentity};
use super::private_data::{PrivateData, StoredIdentity};
use crate::error::{Error, Result};
use crate::props;
use crate::provider::restore_marks;
use crate::resource::{Resource, Urn};
use crate::rpc::pb::tfplugin6 as pb;
use crate::schema::Schema;
use crate::terraform::wire;
use crate::terraform::wire::dynamic_value::decode_value;
use crate::terraform::wire::msgpack::{self, DynamicTypes};
use crate::value::{BorrowedPath, BorrowedStep, Map, Type, Value, unmarked};

/// The id of a resource that has no `id` attribute.
const NO_ID: &str = "-";

/// The schema of one type of resource or data source, or of a provider's configuration.
pub(super) struct ResourceSchema {
    /// Empty for a provider's configuration.
    pub(super) type_name: String,
    version: i64,
    pub(super) block: Schema,
    /// The type that a whole state or configuration has on the wire.
    pub(super) implied_type: Type,
    /// Present for a type of resource that has an identity.
    pub(super) identity: Option<IdentitySchema>,
}

/// A whole state, plan or configuration, together with its encoding.
///
/// The encoding is kept so that a value from the provider is sent back with exactly the same bytes.
pub(super) struct WireValue {
    /// In [canonical](Schema::canonical) form.
    pub(super) value: Value,
    pub(super) message: MessageField<pb::DynamicValue>,
    pub(super) dynamic_types: DynamicTypes,
    /// The private bytes that the provider sent with it.
    pub(super) private: Vec<u8>,
    /// The identity that the provider sent with it.
    pub(super) identity: WireIdentity,
}

impl ResourceSchema {
    pub(super) fn new(type_name: &str, message: &pb::Schema) -> Result<ResourceSchema> {
        let block = wire::schema::decode(&message.block)?;
        let implied_type = block.implied_type();
        Ok(ResourceSchema {
            type_name: type_name.into(),
            version: message.version,
            block,
            implied_type,
            identity: None,
        })
    }

    /// Encodes a canonical value. A dynamic value in it gets its type from `dynamic_types`, if that still fits.
    pub(super) fn encode(&self, value: Value, dynamic_types: &DynamicTypes) -> Result<WireValue> {
        let msgpack = msgpack::encode_with_types(&value, &self.implied_type, dynamic_types)?;
        let message = MessageField::some(pb::DynamicValue { msgpack, ..Default::default() });
        Ok(WireValue {
            value,
            message,
            dynamic_types: DynamicTypes::new(),
            private: Vec::new(),
            identity: WireIdentity::none(),
        })
    }

    /// Returns the state of a resource that does not exist.
    pub(super) fn null(&self) -> Result<WireValue> {
        self.encode(Value::Null, &DynamicTypes::new())
    }

    /// Encodes a configuration that has been conformed.
    pub(super) fn encode_config(&self, config: &Map) -> Result<WireValue> {
        self.encode(self.block.canonical(config).into(), &DynamicTypes::new())
    }

    /// Decodes a state or plan that the provider sent, and makes it canonical.
    pub(super) fn decode(&self, message: MessageField<pb::DynamicValue>, private: Vec<u8>) -> Result<WireValue> {
        let (mut value, dynamic_types) = decode_value(&message, &self.implied_type)?;
        if let Value::Map(object) = &value {
            value = self.block.canonical(object).into();
        }
        Ok(WireValue { value, message, dynamic_types, private, identity: WireIdentity::none() })
    }

    /// Returns a state as the outputs that users see, with each write-only field set to null.
    ///
    /// A value is marked as secret if the schema says so, or if it is a secret in `given`, which holds the request's
    /// inputs or the resource's earlier outputs.
    pub(super) fn outputs(&self, state: &Value, given: &Map) -> Map {
        let mut outputs = state.as_map().cloned().unwrap_or_default();
        self.block.clear_write_only(&mut outputs);
        self.block.mark_secret_fields(&mut outputs);
        let mut given = given.clone();
        self.block.clear_write_only(&mut given);
        restore_marks(&given, &mut outputs);
        outputs
    }

    /// Returns the resource that has this state. `given` is as for [`ResourceSchema::outputs`].
    pub(super) fn resource(&self, urn: &Urn, state: &WireValue, given: &Map) -> Resource {
        let id = match &state.value["id"] {
            Value::Unknown => String::new(),
            Value::String(text) if text.is_empty() => NO_ID.into(),
            id @ (Value::String(_) | Value::Number(_)) => id.to_string(),
            _ => NO_ID.into(),
        };
        let mut data = PrivateData::new(self.version, &state.private, &state.dynamic_types);
        data.identity = self.identity.as_ref().and_then(|schema| schema.to_stored(&state.identity));
        Resource { private: data.to_bytes(), ..Resource::new(urn, id, self.outputs(&state.value, given)) }
    }

    /// Returns the request that converts a stored state to the current schema, and the rest of what was stored.
    pub(super) fn upgrade_request(
        &self,
        stored: &Resource,
    ) -> Result<(pb::upgrade_resource_state::Request, PrivateData)> {
        let data = PrivateData::of(stored, self.version)?;
        if data.schema_version > self.version {
            return Err(Error::Invalid(format!(
                "a newer version of the provider wrote this {}: its schema has version {}, and this one's {}",
                self.type_name, data.schema_version, self.version
            )));
        }
        let request = pb::upgrade_resource_state::Request {
            type_name: self.type_name.clone(),
            version: data.schema_version,
            raw_state: raw_state(stored, &data)?,
            ..Default::default()
        };
        Ok((request, data))
    }

    /// Returns the state of a resource that this provider has just returned, and that therefore needs no upgrade.
    pub(super) fn current_state(&self, resource: &Resource) -> Result<WireValue> {
        let data = PrivateData::of(resource, self.version)?;
        let dynamic_types = data.dynamic_types()?;
        let state = self.encode(self.block.canonical(&resource.outputs).into(), &dynamic_types)?;
        let identity = self.current_identity(data.identity.as_ref())?;
        Ok(WireValue { dynamic_types, private: data.provider_bytes()?, identity, ..state })
    }

    /// Encodes a stored identity, if it has the version that the provider uses now.
    pub(super) fn current_identity(&self, stored: Option<&StoredIdentity>) -> Result<WireIdentity> {
        match (&self.identity, stored) {
            (Some(schema), Some(stored)) if stored.version == schema.version => schema.encode(&stored.attributes()?),
            _ => Ok(WireIdentity::none()),
        }
    }
}

/// Returns a stored resource's state as the JSON that a provider upgrades or moves. That takes no schema.
pub(super) fn raw_state(stored: &Resource, data: &PrivateData) -> Result<MessageField<pb::RawState>> {
    let mut state = unmarked(&stored.outputs.clone().into());
    if !data.types.is_empty() {
        wrap_dynamic_values(&mut state, &data.types, &BorrowedPath::ROOT)?;
    }
    Ok(MessageField::some(pb::RawState { json: state.json().to_string().into(), ..Default::default() }))
}

/// Replaces each dynamic value with `{"type": TYPE, "value": VALUE}`, which is how a state in JSON holds one.
pub(super) fn wrap_dynamic_values(
    value: &mut Value,
    types: &BTreeMap<String, serde_json::Value>,
    path: &BorrowedPath<'_>,
) -> Result<()> {
    match value {
        Value::Map(map) => {
            for (key, entry) in map.iter_mut() {
                wrap_dynamic_values(entry, types, &path.join(BorrowedStep::Name(key)))?;
            }
        }
        Value::List(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                wrap_dynamic_values(item, types, &path.join(BorrowedStep::Index(index)))?;
            }
        }
        _ => {}
    }
    if let Some(kind) = types.get(&path.to_string()) {
        *value = props! { "type": Value::from_serde(kind)?, "value": std::mem::take(value) }.into();
    }
    Ok(())
}

/// The inverse of [`wrap_dynamic_values`], which adds the types that it finds to `types`.
///
/// The state may be of another schema than `kind`. Whatever does not fit is left as it is.
pub(super) fn unwrap_dynamic_values(value: &mut Value, kind: &Type, path: &BorrowedPath<'_>, types: &mut DynamicTypes) {
    match (kind, &mut *value) {
        (Type::Dynamic, Value::Map(wrapper)) if wrapper.keys().eq(["type", "value"]) => {
            if let Ok(actual) = wire::types::decode(wrapper["type"].json().to_string().as_bytes()) {
                *value = wrapper.remove("value").unwrap_or_default();
                unwrap_dynamic_values(value, &actual, path, types);
                types.insert(path.to_string(), actual);
            }
        }
        (Type::List(item) | Type::Set(item), Value::List(items)) => {
            for (index, each) in items.iter_mut().enumerate() {
                unwrap_dynamic_values(each, item, &path.join(BorrowedStep::Index(index)), types);
            }
        }
        (_, Value::Map(map)) => {
            for (key, entry) in map {
                let entry_type = match kind {
                    Type::Map(item) => Some(&**item),
                    Type::Object(attributes) => attributes.get(key),
                    _ => None,
                };
                if let Some(entry_type) = entry_type {
                    unwrap_dynamic_values(entry, entry_type, &path.join(BorrowedStep::Name(key)), types);
                }
            }
        }
        _ => {}
    }
}
