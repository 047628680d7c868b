//! Encodes and decodes the states and configurations of one resource type, and converts a state to and from a
//! [`Resource`].

use std::collections::BTreeMap;

use protobuf::MessageField;

use super::private_data::PrivateData;
use crate::error::{Error, Result};
use crate::props;
use crate::provider::restore_marks;
use crate::resource::{Resource, Urn};
use crate::rpc::pb::tfplugin6 as pb;
use crate::schema::Schema;
use crate::terraform::wire;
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
}

impl ResourceSchema {
    pub(super) fn new(type_name: &str, message: &pb::Schema) -> Result<ResourceSchema> {
        let block = wire::schema::decode(&message.block)?;
        let implied_type = block.implied_type();
        Ok(ResourceSchema { type_name: type_name.into(), version: message.version, block, implied_type })
    }

    /// Encodes a canonical value. A dynamic value in it gets its type from `dynamic_types`, if that still fits.
    pub(super) fn encode(&self, value: Value, dynamic_types: &DynamicTypes) -> Result<WireValue> {
        let msgpack = msgpack::encode_with_types(&value, &self.implied_type, dynamic_types)?;
        let message = MessageField::some(pb::DynamicValue { msgpack, ..Default::default() });
        Ok(WireValue { value, message, dynamic_types: DynamicTypes::new(), private: Vec::new() })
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
        Ok(WireValue { value, message, dynamic_types, private })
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
        let private = PrivateData::new(self.version, &state.private, &state.dynamic_types).to_bytes();
        Resource { private, ..Resource::new(urn, id, self.outputs(&state.value, given)) }
    }

    /// Returns the request that converts a stored state to the current schema, and the provider's private bytes.
    pub(super) fn upgrade_request(&self, stored: &Resource) -> Result<(pb::upgrade_resource_state::Request, Vec<u8>)> {
        let data = PrivateData::of(stored, self.version)?;
        if data.schema_version > self.version {
            return Err(Error::Invalid(format!(
                "a newer version of the provider wrote this {}: its schema has version {}, and this one's {}",
                self.type_name, data.schema_version, self.version
            )));
        }
        let mut state = unmarked(&stored.outputs.clone().into());
        if !data.types.is_empty() {
            wrap_dynamic_values(&mut state, &data.types, &BorrowedPath::ROOT)?;
        }
        let raw_state = pb::RawState { json: state.json().to_string().into(), ..Default::default() };
        let request = pb::upgrade_resource_state::Request {
            type_name: self.type_name.clone(),
            version: data.schema_version,
            raw_state: MessageField::some(raw_state),
            ..Default::default()
        };
        Ok((request, data.provider_bytes()?))
    }

    /// Returns the state of a resource that this provider has just returned, and that therefore needs no upgrade.
    pub(super) fn current_state(&self, resource: &Resource) -> Result<WireValue> {
        let data = PrivateData::of(resource, self.version)?;
        let dynamic_types = data.dynamic_types()?;
        let state = self.encode(self.block.canonical(&resource.outputs).into(), &dynamic_types)?;
        Ok(WireValue { dynamic_types, private: data.provider_bytes()?, ..state })
    }
}

/// Decodes a value that a provider sent, in MessagePack or JSON. An absent value is null.
pub(super) fn decode_value(message: &pb::DynamicValue, kind: &Type) -> Result<(Value, DynamicTypes)> {
    // JSON is read only if there is no MessagePack, and only for a type with nothing dynamic in it.
    let decoded = match (&message.msgpack[..], str::from_utf8(&message.json)) {
        ([], Ok("")) => Ok((Value::Null, DynamicTypes::new())),
        ([], Ok(json)) if !kind.has_dynamic() => decode_json(json, kind).map(|value| (value, DynamicTypes::new())),
        (bytes, _) => msgpack::decode_with_types(bytes, kind),
    };
    decoded.map_err(|error| Error::failed(format_args!("its answer cannot be read: {error}")))
}

fn decode_json(json: &str, kind: &Type) -> Result<Value> {
    let mut problems = Vec::new();
    let value = kind.convert(&Value::from_json(json)?, &BorrowedPath::ROOT, &mut problems);
    match problems.first() {
        Some(problem) => Err(Error::Invalid(problem.to_string())),
        None => Ok(value),
    }
}

/// Replaces each dynamic value with `{"type": TYPE, "value": VALUE}`, which is how a state in JSON holds one.
fn wrap_dynamic_values(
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
