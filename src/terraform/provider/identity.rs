//! Converts a resource's identity between the wire, a [`Map`], and the form in which it is stored.

use protobuf::MessageField;

use super::private_data::StoredIdentity;
use crate::error::{Error, Result};
use crate::rpc::pb::tfplugin6 as pb;
use crate::schema::{Attribute, Schema};
use crate::terraform::wire::dynamic_value::decode_value;
use crate::terraform::wire::{msgpack, types};
use crate::value::{Map, Type, Value};

/// An identity as it is on the wire. It is absent if the resource has none.
pub(super) type WireIdentity = MessageField<pb::ResourceIdentityData>;

/// The schema of the identity of one type of resource.
pub(super) struct IdentitySchema {
    pub(super) version: i64,
    /// An attribute is required here if an import needs it.
    attributes: Schema,
    pub(super) implied_type: Type,
}

impl IdentitySchema {
    pub(super) fn new(message: &pb::ResourceIdentitySchema) -> Result<IdentitySchema> {
        let mut attributes = Schema::new();
        for declared in &message.identity_attributes {
            let mut attribute = Attribute::new(types::decode(&declared.type_)?);
            if declared.required_for_import {
                attribute = attribute.required();
            }
            attributes = attributes.attribute(&declared.name, attribute);
        }
        Ok(IdentitySchema { version: message.version, implied_type: attributes.implied_type(), attributes })
    }

    /// Checks and encodes the identity that a user gave for an import.
    pub(super) fn encode_given(&self, given: &Map) -> Result<WireIdentity> {
        let mut conformed = self.attributes.conform(given);
        if let Err(Error::Failed(failure)) = &mut conformed {
            let names = Vec::from_iter(self.attributes.attributes().keys().map(String::as_str));
            failure.message = format!("the identity is not valid; its attributes are {}", names.join(", "));
        }
        self.encode(&conformed?)
    }

    /// Encodes an identity that has this schema's version.
    pub(super) fn encode(&self, identity: &Map) -> Result<WireIdentity> {
        let msgpack = msgpack::encode(&self.attributes.canonical(identity).into(), &self.implied_type)?;
        let identity_data = MessageField::some(pb::DynamicValue { msgpack, ..Default::default() });
        Ok(MessageField::some(pb::ResourceIdentityData { identity_data, ..Default::default() }))
    }

    /// Returns `None` for an identity that is absent or null.
    pub(super) fn decode(&self, identity: &WireIdentity) -> Result<Option<Map>> {
        match decode_value(&identity.identity_data, &self.implied_type)? {
            (Value::Map(attributes), _) => Ok(Some(attributes)),
            _ => Ok(None),
        }
    }

    /// Returns the form in which an identity is stored, or `None` if it is absent, not yet known or unreadable.
    ///
    /// This cannot fail, since it follows a create whose result must not be lost. The next Read brings an identity again.
    pub(super) fn to_stored(&self, identity: &WireIdentity) -> Option<StoredIdentity> {
        let value = Value::from(self.decode(identity).ok()??);
        if value.contains_unknown() || value.children().all(Value::is_null) {
            return None;
        }
        StoredIdentity::new(self.version, &value)
    }
}

/// Returns the identity in a response, or the one that was sent if the response has none.
pub(super) fn answered_or_sent(answered: WireIdentity, sent: &WireIdentity) -> WireIdentity {
    if answered.identity_data.is_some() { answered } else { sent.clone() }
}
