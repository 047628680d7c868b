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
//! | [`propose`], [`diff`], [`consistency`] | Terraform's rules for a plan. They make no calls |
//! | [`read`], [`infer`] | Refresh and import a resource, and infer the inputs of an imported one |
//! | [`invoke`] | Reads data sources and calls functions |
//! | [`schemas`], [`describe`] | Hold the provider's schemas, and write them as JSON |

mod change;
mod client;
mod consistency;
mod describe;
mod diff;
mod infer;
mod invoke;
mod launch;
#[cfg(test)]
mod plan_tests;
mod private_data;
mod propose;
mod read;
mod resource_schema;
mod schemas;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use client::ProviderClient;
pub(crate) use launch::{attach_provider, start_provider};
use protobuf::MessageField;
use resource_schema::{ResourceSchema, WireValue};
use schemas::ProviderSchemas;

use super::go_plugin::StdioReader;
use super::wire::diagnostics;
use crate::error::{Error, Result};
use crate::provider::*;
use crate::resource::{Resource, Urn};
use crate::rpc::Client;
use crate::rpc::pb::tfplugin6 as pb;
use crate::run::Context;
use crate::secrets::Crossing;
use crate::sync::Memo;
use crate::value::{Map, suggestion};

/// The version of Terraform that we claim to be. It is the first that has write-only attributes.
const TERRAFORM_VERSION: &str = "1.11.0";

/// A provider plugin that is running, and whose schemas we have.
struct TerraformProvider {
    client: ProviderClient,
    schemas: ProviderSchemas,
    /// The decoded schema of each resource type. Each is decoded on first use, since a large provider has thousands.
    resource_schemas: Memo<String, Result<Arc<ResourceSchema>>>,
    is_configured: AtomicBool,
    /// Reads what the plugin prints. `None` if we attached to the plugin, and did not start it.
    _stdio: Option<StdioReader>,
}

impl TerraformProvider {
    /// Asks the plugin for its schemas.
    fn new(cx: &Context, client: Client, protocol: u8, stdio: Option<StdioReader>) -> Result<TerraformProvider> {
        let client = ProviderClient::new(client, protocol);
        let mut schemas = client.get_provider_schema(cx)?;
        diagnostics::check(cx, std::mem::take(&mut schemas.diagnostics))?;
        Ok(TerraformProvider {
            client,
            schemas,
            resource_schemas: Memo::default(),
            is_configured: AtomicBool::new(false),
            _stdio: stdio,
        })
    }

    /// Returns the schema of the provider's own configuration.
    fn config_schema(&self) -> Result<ResourceSchema> {
        ResourceSchema::new("", &self.schemas.provider)
    }

    /// Returns the schema of a resource's type.
    fn resource_schema(&self, urn: &Urn) -> Result<Arc<ResourceSchema>> {
        let type_name = urn.type_token();
        let Some(message) = self.schemas.resource_schemas.get(type_name) else {
            let hint = if self.schemas.data_source_schemas.contains_key(type_name) {
                "; that is a data source, to be invoked".into()
            } else {
                suggestion(type_name, self.schemas.resource_schemas.keys())
            };
            return Err(Error::Invalid(format!("the provider has no resource type {type_name}{hint}")));
        };
        self.resource_schemas.get(type_name.into(), || ResourceSchema::new(type_name, message).map(Arc::new))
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

fn refuse_ignore_changes(paths: &[String]) -> Result<()> {
    if !paths.is_empty() {
        return Err(Error::Invalid(
            "a Terraform provider cannot ignore changes; leave those inputs as they are".into(),
        ));
    }
    Ok(())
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
        Ok(describe::schemas_as_json(&self.schemas))
    }

    fn check_config(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let schema = self.config_schema()?;
        let config = conform_inputs(cx, &schema, &request.news)?;
        let message = pb::validate_provider_config::Request {
            config: schema.encode_config(&config)?.message,
            ..Default::default()
        };
        diagnostics::check(cx, self.client.validate_provider_config(cx, message)?.diagnostics)?;
        Ok(only_given_fields(config, &request.news))
    }

    fn configure(&self, cx: &Context, request: &ConfigureRequest) -> Result<()> {
        let schema = self.config_schema()?;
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
        let schema = self.resource_schema(&request.urn)?;
        let config = conform_inputs(cx, &schema, &request.news)?;
        self.validate_resource(cx, &schema, &config)?;
        Ok(only_given_fields(config, &request.news))
    }

    fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        refuse_ignore_changes(&request.ignore_changes)?;
        Ok(self.plan_change(cx, &PlanRequest::update(request.resource.clone(), request.news.clone()))?.diff)
    }

    fn plan(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        refuse_ignore_changes(&request.ignore_changes)?;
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
        refuse_ignore_changes(&request.ignore_changes)?;
        let urn = &request.resource.urn;
        if !request.preview && !request.plan.0.is_empty() {
            return self.apply_create_or_update(cx, urn, &request.plan, &request.news);
        }
        let planned =
            self.plan_before_apply(cx, &PlanRequest::update(request.resource.clone(), request.news.clone()))?;
        if request.preview || planned.diff.changes == Changes::None {
            return planned.after.ok_or_else(no_resource_error);
        }
        self.apply_create_or_update(cx, urn, &planned.token, &request.news)
    }

    fn read(&self, cx: &Context, stored: &Resource) -> Result<Option<Resource>> {
        self.refresh(cx, stored)
    }

    fn import(&self, cx: &Context, request: &ImportRequest) -> Result<Option<Resource>> {
        self.import_by_id(cx, request)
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

    fn forget_write_only(&self, urn: &Urn, inputs: &mut Map) {
        if let Ok(schema) = self.resource_schema(urn) {
            schema.block.remove_write_only(inputs);
        }
    }

    fn cancel(&self, cx: &Context) -> Result<()> {
        let error = self.client.stop_provider(cx, Default::default())?.Error;
        if error.is_empty() { Ok(()) } else { Err(Error::failed(error)) }
    }
}
