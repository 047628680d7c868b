//! Upgrades a stored state, refreshes a resource, and imports one.

use super::resource_schema::{ResourceSchema, WireValue};
use super::{TerraformProvider, receive_state};
use crate::error::{Error, Result};
use crate::provider::ImportRequest;
use crate::resource::Resource;
use crate::rpc::pb::tfplugin6 as pb;
use crate::run::Context;
use crate::terraform::wire::diagnostics;

impl TerraformProvider {
    /// Has the provider convert a stored state to its current schema.
    ///
    /// Like Terraform, this asks even if the schema's version has not changed.
    pub(super) fn upgrade(&self, cx: &Context, schema: &ResourceSchema, stored: &Resource) -> Result<WireValue> {
        let (request, private) = schema.upgrade_request(stored)?;
        let response = self.client.upgrade_resource_state(cx, request)?;
        diagnostics::check(cx, response.diagnostics)?;
        let state = receive_state(cx, schema, response.upgraded_state, private)?;
        if state.value.as_map().is_none() {
            return Err(Error::failed("it upgraded the state to nothing"));
        }
        Ok(state)
    }

    /// Returns a stored resource as it is now, or `None` if it is gone.
    pub(super) fn refresh(&self, cx: &Context, stored: &Resource) -> Result<Option<Resource>> {
        self.require_configured()?;
        let schema = self.resource_schema(cx, &stored.urn, None)?;
        let prior = self.upgrade(cx, &schema, stored)?;
        let state = self.read_state(cx, &schema, prior)?;
        Ok(state.map(|state| schema.resource(&stored.urn, &state, &stored.outputs)))
    }

    /// Imports a resource and reads it. Returns `None` if there is none with that id.
    pub(super) fn import_by_id(&self, cx: &Context, request: &ImportRequest) -> Result<Option<Resource>> {
        self.require_configured()?;
        let schema = self.resource_schema(cx, &request.urn, None)?;
        let message = pb::import_resource_state::Request {
            type_name: schema.type_name.clone(),
            id: request.id.clone(),
            ..Default::default()
        };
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

        let Some(state) = self.read_state(cx, &schema, imported)? else { return Ok(None) };
        // What was given as a secret input comes back as a secret output.
        let mut resource = schema.resource(&request.urn, &state, &request.inputs);
        if request.inputs.is_empty() {
            self.infer_inputs(cx, &schema, &state, &mut resource)?;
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
            ..Default::default()
        };
        let response = self.client.read_resource(cx, request)?;
        // The state is decoded first, to learn its secrets. If that fails, the provider's own error is the better one.
        let decoded = receive_state(cx, schema, response.new_state, response.private);
        diagnostics::check(cx, response.diagnostics)?;
        let state = decoded?;
        if state.value.is_null() { Ok(None) } else { Ok(Some(state)) }
    }
}
