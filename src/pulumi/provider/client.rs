//! Calls a Pulumi provider in another process, through the [`Provider`] trait.
//!
//! This translates messages, and marks the properties that the provider's schema calls secret. It does not decide what
//! may be sent or what to do about UNIMPLEMENTED: `provider::Adapter` does.
//!
//! A call that needs the schema fetches it before sending its own request. If the fetch came second and failed, the
//! call's response would be lost.

use std::sync::Arc;

use parking_lot::RwLock;
use protobuf::Message;
use protobuf::well_known_types::empty::Empty;
use semver::Version;

use super::old_assets::{restore_assets, restore_in_partial};
use super::{component, messages};
use crate::discovery::parse_version;
use crate::error::{Error, Result};
use crate::provider::schema::{CacheSlot, Schema, SchemaRequest, Section};
use crate::provider::*;
use crate::pulumi::connection::{self, Connection, call, call_with_secrets, optional};
use crate::pulumi::schema::{PackageSchema, SchemaSource, SecretProperties, Side, has_respelled_number};
use crate::pulumi::wire::convert::{self, decode_dependencies, decode_failures, encode_struct};
use crate::pulumi::wire::status::to_error;
use crate::resource::{Resource, Urn};
use crate::rpc::methods::resource_provider as methods;
use crate::rpc::pb::plugin::PluginAttach;
use crate::rpc::pb::provider::{self as pb, list_response::Response as ListItem};
use crate::rpc::{Client, Method};
use crate::run::Context;
use crate::value::Map;

/// The client of one provider process.
pub(crate) struct RemoteProvider {
    connection: Connection,
    /// Set from the response to Handshake, or to Configure if the provider has no Handshake.
    capabilities: RwLock<Option<Capabilities>>,
    schemas: SchemaSource,
}

/// Sends Attach, which gives the engine's address to a provider that we did not start. Many do not implement it.
pub(crate) fn attach(connection: &Connection, cx: &Context, engine_address: &str) -> Result<()> {
    let request = PluginAttach { address: engine_address.into(), ..Default::default() };
    optional(call(connection, cx, &methods::ATTACH, &request))?;
    Ok(())
}

impl RemoteProvider {
    pub(crate) fn new(connection: Connection, cache: CacheSlot) -> RemoteProvider {
        RemoteProvider { connection, capabilities: RwLock::new(None), schemas: SchemaSource::new(cache) }
    }

    fn send<Q: Message, R: Message + Unpin>(&self, cx: &Context, method: &Method<Q, R>, request: Q) -> Result<R> {
        call(&self.connection, cx, method, &request)
    }

    /// Makes a call about one resource or function. Its `secrets` are kept out of the recording, and are marked in any
    /// partial state that its error carries.
    fn send_with_secrets<Q: Message, R: Message + Unpin>(
        &self,
        cx: &Context,
        method: &Method<Q, R>,
        request: Q,
        secrets: SecretProperties<'_>,
    ) -> Result<R> {
        let response = call_with_secrets(&self.connection, cx, method, &request, Some(secrets));
        response.map_err(|error| secrets.mark_partial(error))
    }

    /// Returns the schema of the token's package, and fetches it the first time.
    ///
    /// This GetSchema is not recorded, since its response can be 40 MB. A recording gets an excerpt for each token.
    fn schema_for(&self, cx: &Context, token: &str) -> Result<Arc<PackageSchema>> {
        self.schemas.get(cx, token, |package| {
            if let Some(excerpts) = self.connection.mocked_schema() {
                return Ok(excerpts.to_string());
            }
            let method = &methods::GET_SCHEMA;
            let send = |client: &Client| client.unary(method, &schema_request(package), cx.control);
            let answer = self.connection.unrecorded(method.name, send)?;
            Ok(answer.map_err(|status| to_error(&status, None))?.schema)
        })
    }
}

fn get_schema(connection: &Connection, cx: &Context, package: Option<&Package>) -> Result<String> {
    match (call(connection, cx, &methods::GET_SCHEMA, &schema_request(package)), connection.mocked_schema()) {
        (Err(Error::Unimplemented { .. }), Some(excerpts)) => Ok(excerpts.to_string()),
        (response, _) => Ok(response?.schema),
    }
}

fn schema_request(package: Option<&Package>) -> pb::GetSchemaRequest {
    let mut request = pb::GetSchemaRequest::new();
    if let Some(package) = package {
        request.subpackage_name = package.name.clone();
        request.subpackage_version = package.version.to_string();
    }
    request
}

impl Provider for RemoteProvider {
    fn handshake(&self, cx: &Context, request: &Handshake) -> Result<()> {
        let directory = request.plugin_dir.as_ref().map(|directory| directory.display().to_string());
        let request = pb::ProviderHandshakeRequest {
            engine_address: request.engine_address.clone(),
            root_directory: directory.clone(),
            program_directory: directory,
            configure_with_urn: true,
            ..Default::default()
        };
        let response = self.send(cx, &methods::HANDSHAKE, request)?;
        *self.capabilities.write() = Some(Capabilities {
            secrets: response.accept_secrets,
            references: response.accept_resources,
            outputs: response.accept_outputs,
            preview: true,
            autonaming: response.supports_autonaming_configuration,
        });
        Ok(())
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities.read().unwrap_or_default()
    }

    fn version(&self, cx: &Context) -> Result<Option<Version>> {
        Ok(parse_version(&self.send(cx, &methods::GET_PLUGIN_INFO, Empty::new())?.version))
    }

    fn parameterize(&self, cx: &Context, parameters: &Parameters) -> Result<Package> {
        self.schemas.stop_caching();
        let response = self.send(cx, &methods::PARAMETERIZE, messages::parameterize_request(parameters))?;
        let package = convert::decode_package(response.name, &response.version).map_err(Error::failed)?;
        self.schemas.add_package(&package);
        Ok(package)
    }

    fn schema(&self, cx: &Context, package: Option<&Package>) -> Result<String> {
        get_schema(&self.connection, cx, package)
    }

    fn typed_schema(&self, cx: &Context, request: &SchemaRequest) -> Result<Schema> {
        self.schemas.view(cx, request, |package| get_schema(&self.connection, cx, package))
    }

    fn resolve_type(&self, cx: &Context, token: &str) -> Result<String> {
        Ok(self.schema_for(cx, token)?.document.resolve(Section::Resources, token)?.into())
    }

    fn check_config(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        if has_respelled_number(&request.news) {
            let token = request.urn.type_token();
            self.schema_for(cx, token)?.check_spelling(token, &request.news)?;
        }
        let response = self.send(cx, &methods::CHECK_CONFIG, messages::check_request(request)?)?;
        messages::check_result(request, response)
    }

    fn diff_config(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        self.send(cx, &methods::DIFF_CONFIG, messages::diff_request(request)?).map(convert::decode_diff)
    }

    fn configure(&self, cx: &Context, request: &ConfigureRequest) -> Result<()> {
        let response = self.send(cx, &methods::CONFIGURE, messages::configure_request(request)?)?;
        // If the provider has answered Handshake, the capabilities that it gave there are kept.
        self.capabilities.write().get_or_insert(Capabilities {
            secrets: response.accept_secrets,
            references: response.accept_resources,
            outputs: response.accept_outputs,
            preview: response.supports_preview,
            autonaming: response.supports_autonaming_configuration,
        });
        Ok(())
    }

    fn check(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let token = request.urn.type_token();
        let schema = self.schema_for(cx, token)?;
        let secrets = schema.secrets(Section::Resources, token);
        schema.check_spelling(token, &request.news)?;
        let response = self.send_with_secrets(cx, &methods::CHECK, messages::check_request(request)?, secrets)?;
        Ok(secrets.marked(Side::Inputs, messages::check_result(request, response)?))
    }

    fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        let schema = self.schema_for(cx, request.resource.urn.type_token())?;
        let secrets = schema.secrets(Section::Resources, request.resource.urn.type_token());
        self.send_with_secrets(cx, &methods::DIFF, messages::diff_request(request)?, secrets).map(convert::decode_diff)
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        let message = messages::create_request(request)?;
        let schema = self.schema_for(cx, request.urn.type_token())?;
        let secrets = schema.secrets(Section::Resources, request.urn.type_token());
        let response = self.send_with_secrets(cx, &methods::CREATE, message, secrets)?;
        let created = messages::create_result(&request.urn, &response).map_err(|error| secrets.mark_partial(error))?;
        Ok(secrets.marked_resource(created))
    }

    fn read(&self, cx: &Context, old: &Resource) -> Result<Option<Resource>> {
        let message = messages::read_request(old)?;
        let schema = self.schema_for(cx, old.urn.type_token())?;
        let secrets = schema.secrets(Section::Resources, old.urn.type_token());
        let response = self.send_with_secrets(cx, &methods::READ, message, secrets);
        let response = response.map_err(|error| restore_in_partial(old, error))?;
        let found = messages::read_result(&old.urn, response)?;
        Ok(found.map(|found| secrets.marked_resource(restore_assets(old, found))))
    }

    fn list(&self, cx: &Context, request: &ListRequest, sink: Sink<Listed>) -> Result<ListEnd> {
        let request = pb::ListRequest {
            token: self.resolve_type(cx, &request.token)?,
            query: encode_struct(&request.query)?,
            limit: request.limit.into(),
            page_size: request.page_size.into(),
            continuation_token: request.continuation.clone().unwrap_or_default(),
            ..Default::default()
        };
        let mut end = ListEnd::Complete;
        connection::stream(&self.connection, cx, &methods::LIST, &request, None, |item| {
            match item.response {
                Some(ListItem::Result(found)) => sink(Listed::new(found.id, found.name))?,
                Some(ListItem::Computed(_)) => end = ListEnd::Unknown,
                Some(ListItem::Continuation(more)) if !more.continuation_token.is_empty() => {
                    end = ListEnd::More(more.continuation_token);
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(end)
    }

    fn update(&self, cx: &Context, request: &UpdateRequest) -> Result<Resource> {
        let old = &request.resource;
        let message = messages::update_request(request)?;
        let schema = self.schema_for(cx, old.urn.type_token())?;
        let secrets = schema.secrets(Section::Resources, old.urn.type_token());
        let response = self.send_with_secrets(cx, &methods::UPDATE, message, secrets);
        let response = response.map_err(|error| restore_in_partial(old, error))?;
        let updated = messages::update_result(old, &response)?;
        Ok(secrets.marked_resource(restore_assets(old, updated)))
    }

    fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        let old = &request.resource;
        let message = messages::delete_request(request)?;
        let schema = self.schema_for(cx, old.urn.type_token())?;
        let secrets = schema.secrets(Section::Resources, old.urn.type_token());
        self.send_with_secrets(cx, &methods::DELETE, message, secrets)
            .map_err(|error| restore_in_partial(old, error))?;
        Ok(())
    }

    fn invoke(&self, cx: &Context, request: &InvokeRequest) -> Result<Map> {
        let schema = self.schema_for(cx, &request.token)?;
        let token = schema.document.resolve(Section::Functions, &request.token)?;
        schema.check_spelling(token, &request.args)?;
        let secrets = schema.secrets(Section::Functions, token);
        let message = messages::invoke_request(token, &request.args)?;
        let response = self.send_with_secrets(cx, &methods::INVOKE, message, secrets)?;
        Ok(secrets.marked(Side::Outputs, messages::invoke_result(response)?))
    }

    fn stream_invoke(&self, cx: &Context, request: &InvokeRequest, sink: Sink<Map>) -> Result<()> {
        let schema = self.schema_for(cx, &request.token)?;
        let token = schema.document.resolve(Section::Functions, &request.token)?;
        schema.check_spelling(token, &request.args)?;
        let secrets = schema.secrets(Section::Functions, token);
        let message = messages::invoke_request(token, &request.args)?;
        connection::stream(&self.connection, cx, &methods::STREAM_INVOKE, &message, Some(secrets), |response| {
            sink(secrets.marked(Side::Outputs, messages::invoke_result(response)?))
        })
    }

    fn call(&self, cx: &Context, request: &CallRequest) -> Result<CallResult> {
        let schema = self.schema_for(cx, &request.token)?;
        let secrets = schema.secrets(Section::Functions, &request.token);
        let response = self.send_with_secrets(cx, &methods::CALL, component::encode_call(request)?, secrets)?;
        decode_failures(response.failures)?;
        let dependencies = decode_dependencies(response.return_dependencies, |each| each.urns);
        Ok(CallResult {
            values: secrets.marked(Side::Outputs, messages::decode_result(&response.return_)?),
            dependencies,
        })
    }

    fn construct(&self, cx: &Context, request: &ConstructRequest) -> Result<Constructed> {
        let schema = self.schema_for(cx, &request.token)?;
        let secrets = schema.secrets(Section::Resources, &request.token);
        let response =
            self.send_with_secrets(cx, &methods::CONSTRUCT, component::encode_construct(request)?, secrets)?;
        let state = secrets.marked(Side::Outputs, messages::decode_result(&response.state)?);
        let dependencies = decode_dependencies(response.state_dependencies, |each| each.urns);
        Ok(Constructed { urn: Urn::verbatim(response.urn), state, dependencies })
    }

    fn cancel(&self, cx: &Context) -> Result<()> {
        self.send(cx, &methods::CANCEL, Empty::new()).map(drop)
    }
}
