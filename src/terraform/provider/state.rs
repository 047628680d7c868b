//! A resource's state, between a provider and a [`Resource`].
//!
//! The outputs are the state. The private bytes are JSON with what else it takes to hand that back:
//! `{"version": 1, "schema_version": N, "private": BASE64, "types": {PATH: TYPE}}`. Records keep them, so every
//! version that was ever written has to stay readable.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use protobuf::MessageField;
use serde::{Deserialize, Serialize};

use super::schema::Object;
use crate::error::{Error, Result};
use crate::props;
use crate::provider::{restore_marks, unmarked};
use crate::resource::{Resource, Urn};
use crate::rpc::pb::tfplugin5 as pb;
use crate::terraform::wire::msgpack::{self, Hints};
use crate::terraform::wire::types;
use crate::value::{Map, Path, Step, Type, Value};

const VERSION: u64 = 1;
/// Stands in where a resource has no `id` attribute.
const NO_ID: &str = "-";

/// One type of resource or data source, or a provider's configuration.
pub(super) struct ResourceSchema {
    pub(super) name: String,
    pub(super) version: i64,
    pub(super) fields: Object,
    pub(super) kind: Type,
}

/// A whole value of a [`ResourceSchema`]. One that came from the provider goes back as the very bytes that came.
#[derive(Clone)]
pub(super) struct State {
    /// Canonical.
    pub(super) value: Value,
    pub(super) wire: MessageField<pb::DynamicValue>,
    pub(super) hints: Hints,
    pub(super) private: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Blob {
    version: u64,
    schema_version: i64,
    private: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    types: BTreeMap<String, serde_json::Value>,
}

impl ResourceSchema {
    pub(super) fn read(name: &str, schema: &pb::Schema) -> Result<ResourceSchema> {
        let fields = Object::read(&schema.block)?;
        Ok(ResourceSchema { name: name.into(), version: schema.version, kind: fields.kind(), fields })
    }

    pub(super) fn encode(&self, value: Value, hints: &Hints) -> Result<State> {
        let wire = pb::DynamicValue { msgpack: msgpack::encode_like(&value, &self.kind, hints)?, ..Default::default() };
        Ok(State { value, wire: Some(wire).into(), hints: Hints::new(), private: Vec::new() })
    }

    pub(super) fn null(&self) -> Result<State> {
        self.encode(Value::Null, &Hints::new())
    }

    /// `config` has been conformed.
    pub(super) fn config(&self, config: &Map) -> Result<State> {
        self.encode(self.fields.canonical(config).into(), &Hints::new())
    }

    pub(super) fn decode(&self, wire: MessageField<pb::DynamicValue>, private: Vec<u8>) -> Result<State> {
        let (value, hints) = decode(&wire, &self.kind)?;
        let value = value.as_map().map(|map| self.fields.canonical(map).into()).unwrap_or(value);
        Ok(State { value, wire, hints, private })
    }

    /// What users see of a state. `given` has the marks that they gave.
    pub(super) fn outputs(&self, state: &Value, given: &Map) -> Map {
        let mut outputs = state.as_map().cloned().unwrap_or_default();
        self.fields.forget_write_only(&mut outputs);
        self.fields.mark(&mut outputs);
        let mut stored = given.clone();
        self.fields.forget_write_only(&mut stored);
        restore_marks(&stored, &mut outputs);
        outputs
    }

    pub(super) fn resource(&self, urn: &Urn, state: &State, given: &Map) -> Resource {
        let id = match &state.value["id"] {
            Value::Unknown => String::new(),
            id @ (Value::String(_) | Value::Number(_)) if id.as_str() != Some("") => id.to_string(),
            _ => NO_ID.into(),
        };
        let types = state.hints.iter().map(|(path, kind)| (path.clone(), types::to_json(kind))).collect();
        let blob =
            Blob { version: VERSION, schema_version: self.version, private: BASE64.encode(&state.private), types };
        let private = serde_json::to_vec(&blob).unwrap_or_default();
        Resource { private, ..Resource::new(urn, id, self.outputs(&state.value, given)) }
    }

    /// The request that turns a stored state into one of today's schema, and the provider's own private bytes.
    pub(super) fn upgrade_request(&self, old: &Resource) -> Result<(pb::UpgradeRequest, Vec<u8>)> {
        let blob = self.blob(old)?;
        if blob.schema_version > self.version {
            return Err(Error::Invalid(format!(
                "a newer version of the provider wrote this {}: its schema has version {}, and this one's {}",
                self.name, blob.schema_version, self.version
            )));
        }
        let mut state = unmarked(&old.outputs.clone().into());
        if !blob.types.is_empty() {
            name_types(&mut state, &blob.types, &Path::ROOT)?;
        }
        let state = pb::upgrade_request::RawState { json: state.json().to_string().into(), ..Default::default() };
        let (type_name, version) = (self.name.clone(), blob.schema_version);
        let request = pb::UpgradeRequest { type_name, version, state: Some(state).into(), ..Default::default() };
        Ok((request, blob.private_bytes()?))
    }

    /// The state of a resource that this provider has just returned, and that therefore needs no upgrade.
    pub(super) fn state_of(&self, resource: &Resource) -> Result<State> {
        let blob = self.blob(resource)?;
        let mut hints = Hints::new();
        for (path, kind) in &blob.types {
            hints.insert(path.clone(), types::read(kind.to_string().as_bytes())?);
        }
        let state = self.encode(self.fields.canonical(&resource.outputs).into(), &hints)?;
        Ok(State { hints, private: blob.private_bytes()?, ..state })
    }

    fn blob(&self, resource: &Resource) -> Result<Blob> {
        if resource.private.is_empty() {
            let schema_version = self.version;
            return Ok(Blob { version: VERSION, schema_version, private: String::new(), types: BTreeMap::new() });
        }
        match serde_json::from_slice::<Blob>(&resource.private) {
            Ok(blob) if blob.version == VERSION => Ok(blob),
            _ => Err(damaged()),
        }
    }
}

impl Blob {
    fn private_bytes(&self) -> Result<Vec<u8>> {
        BASE64.decode(&self.private).map_err(|_| damaged())
    }
}

fn damaged() -> Error {
    Error::Invalid("the resource's private data is damaged, or needs a newer provhost".into())
}

/// An absent value is null.
pub(super) fn decode(wire: &pb::DynamicValue, kind: &Type) -> Result<(Value, Hints)> {
    let unreadable = |error| Error::failed(format_args!("its answer cannot be read: {error}"));
    match (&wire.msgpack[..], str::from_utf8(&wire.json)) {
        ([], Ok("")) => Ok((Value::Null, Hints::new())),
        ([], Ok(json)) if !kind.has_dynamic() => {
            let mut problems = Vec::new();
            let value = kind.convert(&Value::from_json(json).map_err(unreadable)?, &Path::ROOT, &mut problems);
            problems
                .first()
                .map_or(Ok((value, Hints::new())), |problem| Err(unreadable(Error::Invalid(problem.to_string()))))
        }
        (bytes, _) => msgpack::decode_with_hints(bytes, kind).map_err(unreadable),
    }
}

/// In JSON, a value whose schema leaves its type open is spelled with that type.
fn name_types(value: &mut Value, types: &BTreeMap<String, serde_json::Value>, path: &Path<'_>) -> Result<()> {
    match value {
        Value::Map(map) => {
            map.iter_mut().try_for_each(|(key, each)| name_types(each, types, &path.join(Step::Name(key))))?
        }
        Value::List(items) => {
            items
                .iter_mut()
                .enumerate()
                .try_for_each(|(index, each)| name_types(each, types, &path.join(Step::Index(index))))?;
        }
        _ => {}
    }
    if let Some(kind) = types.get(&path.to_string()) {
        *value = props! { "type": Value::from_serde(kind)?, "value": std::mem::take(value) }.into();
    }
    Ok(())
}
