//! What a [`Resource`]'s private bytes hold for a Terraform provider.
//!
//! The resource's outputs are its state. These bytes are the rest of what it takes to hand that state back, as JSON:
//! `{"version": 1, "schema_version": N, "private": BASE64, "types": {PATH: TYPE}, "identity": {…}}`. Records store them,
//! so every version that was ever written has to stay readable.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use protobuf::MessageField;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::resource::Resource;
use crate::rpc::pb::tfplugin6 as pb;
use crate::secrets::Secrets;
use crate::terraform::wire::msgpack::DynamicTypes;
use crate::terraform::wire::types;
use crate::value::{Map, Value, token};

const FORMAT_VERSION: u64 = 1;

/// The decoded form of a resource's private bytes.
#[derive(Serialize, Deserialize)]
pub(super) struct PrivateData {
    /// The version of this format.
    version: u64,
    /// The version of the resource's schema that the state was written under.
    pub(super) schema_version: i64,
    /// The provider's own private bytes, in Base64.
    private: String,
    /// The [`DynamicTypes`] of the state, each in Terraform's JSON.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) types: BTreeMap<String, serde_json::Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) identity: Option<StoredIdentity>,
}

/// A resource's identity, and the version of the identity's schema that it was written under.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredIdentity {
    pub(super) version: i64,
    /// This stays text, so that a number of any width is kept exactly.
    attributes: Box<RawValue>,
}

impl StoredIdentity {
    pub(super) fn new(version: i64, attributes: &Value) -> Option<StoredIdentity> {
        Some(StoredIdentity { version, attributes: RawValue::from_string(attributes.json().to_string()).ok()? })
    }

    pub(super) fn attributes(&self) -> Result<Map> {
        match Value::from_json(self.attributes.get()) {
            Ok(Value::Map(attributes)) => Ok(attributes),
            _ => Err(damaged()),
        }
    }

    /// Returns the JSON that a provider upgrades or moves.
    pub(super) fn to_raw(&self) -> MessageField<pb::RawState> {
        MessageField::some(pb::RawState { json: self.attributes.get().into(), ..Default::default() })
    }
}

impl Resource {
    /// Returns the attributes that identify a Terraform resource, if its provider has sent any. The resource can be
    /// [imported](crate::record::Import::by_identity) by them. One that holds a secret of the resource is secret too.
    pub fn identity(&self) -> Option<Map> {
        if token::is_pulumi_type(self.urn.type_token()) {
            return None;
        }
        let mut identity = PrivateData::of(self, 0).ok()?.identity?.attributes().ok()?;
        Secrets::of([&self.inputs, &self.outputs]).mark_copies(&mut identity);
        Some(identity)
    }
}

impl PrivateData {
    pub(super) fn new(schema_version: i64, provider_bytes: &[u8], dynamic_types: &DynamicTypes) -> PrivateData {
        PrivateData {
            version: FORMAT_VERSION,
            schema_version,
            private: BASE64.encode(provider_bytes),
            types: dynamic_types.iter().map(|(path, kind)| (path.clone(), types::to_json(kind))).collect(),
            identity: None,
        }
    }

    /// Reads a resource's private bytes. A resource that has none is taken to be of the current schema.
    pub(super) fn of(resource: &Resource, current_schema_version: i64) -> Result<PrivateData> {
        if resource.private.is_empty() {
            return Ok(PrivateData::new(current_schema_version, &[], &DynamicTypes::new()));
        }
        match serde_json::from_slice::<PrivateData>(&resource.private) {
            Ok(data) if data.version == FORMAT_VERSION => Ok(data),
            _ => Err(damaged()),
        }
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    pub(super) fn provider_bytes(&self) -> Result<Vec<u8>> {
        BASE64.decode(&self.private).map_err(|_| damaged())
    }

    pub(super) fn dynamic_types(&self) -> Result<DynamicTypes> {
        let mut dynamic_types = DynamicTypes::new();
        for (path, json) in &self.types {
            dynamic_types.insert(path.clone(), types::decode(json.to_string().as_bytes())?);
        }
        Ok(dynamic_types)
    }
}

fn damaged() -> Error {
    Error::Invalid("the resource's private data is damaged, or needs a newer provhost".into())
}
