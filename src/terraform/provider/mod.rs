//! A Terraform provider plugin, as a [`Provider`]. The same code serves protocols 5 and 6.
//!
//! Attributes keep the names that Terraform gives them. A resource type that is not in the provider's schema is never
//! sent to it, since that crashes SDKv2, HashiCorp's older library for providers.
//!
//! | Module | Job |
//! |---|---|
//! | [`launch`], [`client`] | Start the plugin, and make each gRPC call |
//! | [`resource_schema`], [`private_data`] | Convert between the provider's states and our [`Resource`] |
//! | [`change`] | Plans and applies a create, update or delete |
//! | [`ignore`], [`propose`], [`diff`], [`consistency`] | Terraform's rules for a plan. They make no calls |
//! | [`set_members`] | Pairs the members of two sets, for those rules |
//! | [`read`], [`infer`] | Refresh, import and move a resource, and infer the inputs of an imported one |
//! | [`invoke`] | Reads data sources and calls functions |
//! | [`adopt`] | Takes over a resource from Terraform's own state |
//! | [`list`], [`action`], [`ephemeral`] | List resources; run actions; open, renew and close ephemeral resources |
//! | [`identity`] | Converts a resource's identity to and from the wire |
//! | [`schema_source`] | Gets the provider's schemas, from the cache or from its process |
//! | [`schemas`], [`describe`] | Decode those schemas one type at a time, and write them as JSON |
//! | [`dialect`], [`raw`] | Decode the values of a call for a recording, and send a recorded call again |

mod action;
mod adopt;
mod change;
mod client;
mod consistency;
mod describe;
mod dialect;
mod diff;
mod ephemeral;
mod identity;
mod ignore;
mod infer;
mod invoke;
mod launch;
mod list;
#[cfg(test)]
mod plan_tests;
mod private_data;
mod propose;
mod raw;
mod read;
mod resource_schema;
mod schema_source;
mod schemas;
mod set_members;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use client::ProviderClient;
pub(crate) use client::RAW_METHODS;
pub(crate) use ignore::IgnoredPaths;
pub(crate) use launch::{ProviderLauncher, StartedProvider};
pub(crate) use propose::proposed_new_state;
use protobuf::MessageField;
use resource_schema::{ResourceSchema, WireValue};
use schema_source::SchemaSource;
use schemas::ProviderSchemas;
pub(crate) use schemas::schema_view;

use super::go_plugin::StdioReader;
use super::wire::diagnostics;
use crate::error::{Error, Result};
use crate::provider::schema::{CacheSlot, Schema, SchemaRequest};
use crate::provider::*;
use crate::recording::Connection;
use crate::resource::{Resource, Urn};
use crate::rpc::pb::tfplugin6 as pb;
use crate::run::Context;
use crate::secrets::Crossing;
use crate::value::Map;

/// The version of Terraform that we claim to be. It is the first that has write-only attributes.
const TERRAFORM_VERSION: &str = "1.11.0";

/// A provider plugin that is running, and whose schemas we have.
struct TerraformProvider {
    client: ProviderClient,
    schemas: SchemaSource,
    is_configured: AtomicBool,
    /// Reads what the plugin prints. `None` if we attached to the plugin, and did not start it.
    stdio: Option<StdioReader>,
}

impl TerraformProvider {
    /// Asks the plugin for its schemas, unless the cache has them.
    fn new(
        cx: &Context,
        connection: Connection,
        protocol: u8,
        stdio: Option<StdioReader>,
        cache: CacheSlot,
    ) -> Result<TerraformProvider> {
        let client = ProviderClient::new(connection, protocol);
        let schemas = SchemaSource::new(cx, client.clone(), cache)?;
        Ok(TerraformProvider { client, schemas, is_configured: AtomicBool::new(false), stdio })
    }

    /// Returns the schema of a resource's type. `inputs` are those that will be conformed to it, if there are any.
    fn resource_schema(&self, cx: &Context, urn: &Urn, inputs: Option<&Map>) -> Result<Arc<ResourceSchema>> {
        let look_up = |schemas: &ProviderSchemas| schemas.resource(urn.type_token());
        match inputs {
            Some(inputs) => self.schemas.find_for_inputs(cx, inputs, look_up),
            None => self.schemas.find(cx, |schemas| look_up(schemas)),
        }
    }

    /// Fails until the provider has been configured. Many providers crash if they are used before that.
    fn require_configured(&self) -> Result<()> {
        if !self.is_configured.load(SeqCst) {
            return Err(Error::Invalid("the provider is not configured".into()));
        }
        Ok(())
    }

    /// Has the provider validate a resource's configuration, which has been conformed.
    fn validate_resource(&self, cx: &Context, schema: &ResourceSchema, config: &Map) -> Result<()> {
        let request = pb::validate_resource_config::Request {
            type_name: schema.type_name.clone(),
            config: schema.encode_config(config)?.message,
            client_capabilities: client_capabilities(),
            ..Default::default()
        };
        diagnostics::check(cx, self.client.validate_resource_config(cx, request)?.diagnostics)
    }
}

/// [Conforms](crate::schema::Schema::conform) a user's inputs to the schema, and learns the secrets in them before the
/// provider can quote them.
fn conform_inputs(cx: &Context, schema: &ResourceSchema, given: &Map) -> Result<Map> {
    let config = schema.block.conform(given)?;
    cx.secrets.learn([Crossing::Properties(&config)]);
    Ok(config)
}

/// Decodes a state that the provider sent, and learns the secrets in it before a diagnostic can quote them.
fn receive_state(
    cx: &Context,
    schema: &ResourceSchema,
    message: MessageField<pb::DynamicValue>,
    private: Vec<u8>,
) -> Result<WireValue> {
    let state = schema.decode(message, private)?;
    cx.secrets.learn([Crossing::Properties(&schema.outputs(&state.value, &Map::new()))]);
    Ok(state)
}

fn client_capabilities() -> MessageField<pb::ClientCapabilities> {
    MessageField::some(pb::ClientCapabilities { write_only_attributes_allowed: true, ..Default::default() })
}

/// Returns the request to plan an update for a caller who has not planned it.
fn update_plan_request(resource: &Resource, news: &Map, ignore_changes: &[String]) -> PlanRequest {
    PlanRequest { ignore_changes: ignore_changes.to_vec(), ..PlanRequest::update(resource.clone(), news.clone()) }
}

/// Marks what was secret before an update that ignores changes. An old value stays, and the new inputs may not mark it.
fn keep_ignored_secrets(ignore_changes: &[String], old: &Resource, updated: &mut Resource) {
    if !ignore_changes.is_empty() {
        restore_marks(&old.outputs, &mut updated.outputs);
    }
}

fn no_resource_error() -> Error {
    Error::uncertain("it answered with no resource")
}

/// Removes the fields that conforming added to what was given.
fn only_given_fields(mut config: Map, given: &Map) -> Map {
    config.retain(|name, _| given.contains_key(name));
    config
}

impl Provider for TerraformProvider {
    fn capabilities(&self) -> Capabilities {
        Capabilities { secrets: true, preview: true, ..Capabilities::default() }
    }

    fn conventions(&self) -> Conventions {
        Conventions::Terraform
    }

    fn schema(&self, _: &Context, _: Option<&Package>) -> Result<String> {
        self.schemas.current().view.to_json()
    }

    fn typed_schema(&self, cx: &Context, request: &SchemaRequest) -> Result<Schema> {
        let schemas = if request.fresh { self.schemas.fresh(cx)? } else { self.schemas.current() };
        Ok(schemas.view.clone())
    }

    fn check_config(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let schema = self.schemas.find_for_inputs(cx, &request.news, ProviderSchemas::config)?;
        let config = conform_inputs(cx, &schema, &request.news)?;
        let message = pb::validate_provider_config::Request {
            config: schema.encode_config(&config)?.message,
            ..Default::default()
        };
        diagnostics::check(cx, self.client.validate_provider_config(cx, message)?.diagnostics)?;
        Ok(only_given_fields(config, &request.news))
    }

    fn configure(&self, cx: &Context, request: &ConfigureRequest) -> Result<()> {
        let schema = self.schemas.find_for_inputs(cx, &request.config, ProviderSchemas::config)?;
        let config = schema.block.conform(&request.config)?;
        // The schema may mark more of the configuration as secret than the user did.
        cx.secrets.learn([Crossing::Config(&config)]);
        let message = pb::configure_provider::Request {
            terraform_version: TERRAFORM_VERSION.into(),
            config: schema.encode_config(&config)?.message,
            client_capabilities: client_capabilities(),
            ..Default::default()
        };
        diagnostics::check(cx, self.client.configure_provider(cx, message)?.diagnostics)?;
        self.is_configured.store(true, SeqCst);
        Ok(())
    }

    fn check(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let schema = self.resource_schema(cx, &request.urn, Some(&request.news))?;
        let config = conform_inputs(cx, &schema, &request.news)?;
        self.validate_resource(cx, &schema, &config)?;
        Ok(only_given_fields(config, &request.news))
    }

    fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        Ok(self.plan_change(cx, &update_plan_request(&request.resource, &request.news, &request.ignore_changes))?.diff)
    }

    fn plan(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        self.plan_change(cx, request)
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        if !request.preview && !request.plan.0.is_empty() {
            return self.apply_create_or_update(cx, &request.urn, &request.plan, &request.inputs);
        }
        let planned = self.plan_before_apply(cx, &PlanRequest::create(&request.urn, request.inputs.clone()))?;
        if request.preview {
            return planned.after.ok_or_else(no_resource_error);
        }
        self.apply_create_or_update(cx, &request.urn, &planned.token, &request.inputs)
    }

    fn update(&self, cx: &Context, request: &UpdateRequest) -> Result<Resource> {
        let urn = &request.resource.urn;
        let apply = |token| {
            let mut updated = self.apply_create_or_update(cx, urn, token, &request.news)?;
            keep_ignored_secrets(&request.ignore_changes, &request.resource, &mut updated);
            Ok(updated)
        };
        if !request.preview && !request.plan.0.is_empty() {
            return apply(&request.plan);
        }
        let planned = self
            .plan_before_apply(cx, &update_plan_request(&request.resource, &request.news, &request.ignore_changes))?;
        if request.preview || planned.diff.changes == Changes::None {
            return planned.after.ok_or_else(no_resource_error);
        }
        apply(&planned.token)
    }

    fn read(&self, cx: &Context, stored: &Resource) -> Result<Option<Resource>> {
        self.refresh(cx, stored)
    }

    fn import(&self, cx: &Context, request: &ImportRequest) -> Result<Option<Resource>> {
        if let Some(object) = &request.stored {
            return self.adopt(cx, request, object);
        }
        self.import_existing(cx, request)
    }

    fn import_by_identity(&self, cx: &Context, request: &ImportRequest) -> Result<Option<Resource>> {
        self.import_existing(cx, request)
    }

    fn move_resource(&self, cx: &Context, request: &MoveRequest) -> Result<Option<Resource>> {
        self.move_and_read(cx, request)
    }

    fn list(&self, cx: &Context, request: &ListRequest, sink: Sink<Listed>) -> Result<ListEnd> {
        self.list_resources(cx, request, sink)
    }

    fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        let stored = &request.resource;
        if request.plan.0.is_empty() {
            let planned = self.plan_before_apply(cx, &PlanRequest::delete(stored.clone()))?;
            self.apply(cx, &stored.urn, &planned.token, &stored.outputs)?;
        } else {
            self.apply(cx, &stored.urn, &request.plan, &stored.outputs)?;
        }
        Ok(())
    }

    fn invoke(&self, cx: &Context, request: &InvokeRequest) -> Result<Map> {
        self.invoke_token(cx, &request.token, &request.args)
    }

    fn plan_action(&self, cx: &Context, request: &InvokeRequest) -> Result<()> {
        self.validate_and_plan_action(cx, request)
    }

    fn run_action(&self, cx: &Context, request: &InvokeRequest) -> Result<()> {
        self.invoke_action(cx, request)
    }

    fn open_ephemeral(&self, cx: &Context, request: &InvokeRequest) -> Result<Opened> {
        self.validate_and_open(cx, request)
    }

    fn renew_ephemeral(&self, cx: &Context, state: &EphemeralState) -> Result<EphemeralState> {
        self.renew(cx, state)
    }

    fn close_ephemeral(&self, cx: &Context, state: &EphemeralState) -> Result<()> {
        self.close(cx, state)
    }

    fn forget_write_only(&self, urn: &Urn, inputs: &mut Map) {
        if let Ok(schema) = self.schemas.current().resource(urn.type_token()) {
            schema.block.remove_write_only(inputs);
        }
    }

    fn cancel(&self, cx: &Context) -> Result<()> {
        let error = self.client.stop_provider(cx, Default::default())?.Error;
        if error.is_empty() { Ok(()) } else { Err(Error::failed(error)) }
    }
}
