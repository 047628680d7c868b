//! Upgrades a stored state, refreshes a resource, and takes one over by importing or moving it.

use super::identity::{WireIdentity, answered_or_sent};
use super::private_data::{PrivateData, StoredIdentity};
use super::resource_schema::{ResourceSchema, WireValue, raw_state};
use super::{TerraformProvider, receive_state};
use crate::error::{Error, Result};
use crate::provider::{ImportRequest, MoveRequest};
use crate::resource::{Resource, Urn};
use crate::rpc::pb::tfplugin6 as pb;
use crate::run::Context;
use crate::terraform::wire::diagnostics;
use crate::value::Map;

impl TerraformProvider {
    /// Has the provider convert a stored state to its current schema.
    ///
    /// Like Terraform, this asks even if the schema's version has not changed.
    pub(super) fn upgrade(&self, cx: &Context, schema: &ResourceSchema, stored: &Resource) -> Result<WireValue> {
        let (request, data) = schema.upgrade_request(stored)?;
        let response = self.client.upgrade_resource_state(cx, request)?;
        diagnostics::check(cx, response.diagnostics)?;
        let mut state = receive_state(cx, schema, response.upgraded_state, data.provider_bytes()?)?;
        if state.value.as_map().is_none() {
            return Err(Error::failed("it upgraded the state to nothing"));
        }
        state.identity = self.upgrade_identity(cx, schema, data.identity.as_ref())?;
        Ok(state)
    }

    /// Fails if a resource has an identity, and the provider has failed to give its schema. The identity would be lost.
    pub(super) fn require_identity_schema(&self, cx: &Context, stored: &Resource) -> Result<()> {
        if self.schemas.current().identities_error.is_some() && PrivateData::of(stored, 0)?.identity.is_some() {
            self.schemas.require_identities(cx)?;
        }
        Ok(())
    }

    /// Returns a stored identity in the provider's current form. The provider is asked only if the version is older.
    fn upgrade_identity(
        &self,
        cx: &Context,
        schema: &ResourceSchema,
        stored: Option<&StoredIdentity>,
    ) -> Result<WireIdentity> {
        let (Some(current), Some(stored)) = (&schema.identity, stored) else { return Ok(WireIdentity::none()) };
        if stored.version == current.version {
            return schema.current_identity(Some(stored));
        }
        if stored.version > current.version {
            return Err(Error::Invalid(format!(
                "a newer version of the provider wrote this {}: its identity has version {}, and this one's {}",
                schema.type_name, stored.version, current.version
            )));
        }
        let request = pb::upgrade_resource_identity::Request {
            type_name: schema.type_name.clone(),
            version: stored.version,
            raw_identity: stored.to_raw(),
            ..Default::default()
        };
        let response = self.client.upgrade_resource_identity(cx, request)?;
        diagnostics::check(cx, response.diagnostics)?;
        Ok(response.upgraded_identity)
    }

    /// Returns a stored resource as it is now, or `None` if it is gone.
    pub(super) fn refresh(&self, cx: &Context, stored: &Resource) -> Result<Option<Resource>> {
        self.require_configured()?;
        self.require_identity_schema(cx, stored)?;
        let schema = self.resource_schema(cx, &stored.urn, None)?;
        let prior = self.upgrade(cx, &schema, stored)?;
        let state = self.read_state(cx, &schema, prior)?;
        Ok(state.map(|state| schema.resource(&stored.urn, &state, &stored.outputs)))
    }

    /// Imports a resource and reads it. Returns `None` if there is none with that id or identity.
    pub(super) fn import_existing(&self, cx: &Context, request: &ImportRequest) -> Result<Option<Resource>> {
        self.require_configured()?;
        let schema = self.resource_schema(cx, &request.urn, None)?;
        let mut message =
            pb::import_resource_state::Request { type_name: schema.type_name.clone(), ..Default::default() };
        match (&request.identity, &schema.identity) {
            (None, _) => message.id.clone_from(&request.id),
            (Some(given), Some(identity_schema)) => message.identity = identity_schema.encode_given(given)?,
            (Some(_), None) => {
                return Err(Error::Invalid(format!("a {} has no identity; import it by its id", schema.type_name)));
            }
        }
        let response = self.client.import_resource_state(cx, message)?;
        diagnostics::check(cx, response.diagnostics)?;

        let mut candidates = response.imported_resources;
        candidates.retain(|candidate| candidate.type_name == schema.type_name);
        if candidates.len() > 1 {
            return Err(Error::failed("that id stands for several resources"));
        }
        let Some(candidate) = candidates.pop() else { return Ok(None) };
        let imported = receive_state(cx, &schema, candidate.state, candidate.private)?;
        if imported.value.is_null() {
            return Ok(None);
        }
        self.take_over(
            cx,
            &schema,
            &request.urn,
            WireValue { identity: candidate.identity, ..imported },
            &request.inputs,
        )
    }

    /// Converts the state of a resource of another type, and reads the result. Returns `None` if the resource is gone.
    pub(super) fn move_and_read(&self, cx: &Context, request: &MoveRequest) -> Result<Option<Resource>> {
        self.require_configured()?;
        let schema = self.resource_schema(cx, &request.urn, None)?;
        if !self.schemas.current().capabilities.move_resource_state {
            return Err(Error::unimplemented());
        }
        let data = PrivateData::of(&request.source, 0)?;
        let message = pb::move_resource_state::Request {
            source_provider_address: request.source_provider.clone(),
            source_type_name: request.source.urn.type_token().into(),
            source_schema_version: data.schema_version,
            source_state: raw_state(&request.source, &data)?,
            source_private: data.provider_bytes()?,
            source_identity: data.identity.as_ref().map(StoredIdentity::to_raw).unwrap_or_default(),
            source_identity_schema_version: data.identity.as_ref().map_or(0, |identity| identity.version),
            target_type_name: schema.type_name.clone(),
            ..Default::default()
        };
        let response = self.client.move_resource_state(cx, message)?;
        diagnostics::check(cx, response.diagnostics)?;
        let moved = receive_state(cx, &schema, response.target_state, response.target_private)?;
        if moved.value.as_map().is_none() {
            return Err(Error::failed("it moved the state to nothing"));
        }
        self.take_over(
            cx,
            &schema,
            &request.urn,
            WireValue { identity: response.target_identity, ..moved },
            &request.inputs,
        )
    }

    /// Reads a resource whose state was imported or moved, and infers its inputs unless some are given.
    fn take_over(
        &self,
        cx: &Context,
        schema: &ResourceSchema,
        urn: &Urn,
        state: WireValue,
        inputs: &Map,
    ) -> Result<Option<Resource>> {
        let Some(state) = self.read_state(cx, schema, state)? else { return Ok(None) };
        // What was given as a secret input comes back as a secret output.
        let mut resource = schema.resource(urn, &state, inputs);
        if inputs.is_empty() {
            self.infer_inputs(cx, schema, &state, &mut resource)?;
        }
        Ok(Some(resource))
    }

    /// Calls ReadResource. Returns `None` if the resource is gone.
    pub(super) fn read_state(
        &self,
        cx: &Context,
        schema: &ResourceSchema,
        prior: WireValue,
    ) -> Result<Option<WireValue>> {
        let request = pb::read_resource::Request {
            type_name: schema.type_name.clone(),
            current_state: prior.message,
            private: prior.private,
            current_identity: prior.identity.clone(),
            ..Default::default()
        };
        let response = self.client.read_resource(cx, request)?;
        // The state is decoded first, to learn its secrets. If that fails, the provider's own error is the better one.
        let decoded = receive_state(cx, schema, response.new_state, response.private);
        diagnostics::check(cx, response.diagnostics)?;
        let state = WireValue { identity: answered_or_sent(response.new_identity, &prior.identity), ..decoded? };
        if state.value.is_null() { Ok(None) } else { Ok(Some(state)) }
    }
}
