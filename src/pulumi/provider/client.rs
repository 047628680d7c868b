//! A Pulumi provider in another process, as a [`Provider`]. This translates, and marks what the provider's schema
//! calls secret. What to send, and what to do about UNIMPLEMENTED, is the adapter's business.
//!
//! The schema is fetched before the call that needs it, so that no failure to get it can lose that call's answer.

use std::sync::Arc;

use parking_lot::RwLock;
use protobuf::Message;
use protobuf::well_known_types::empty::Empty;
use semver::Version;

use super::component;
use super::messages::{
    check_request, check_result, diff_request, invoke_request, invoke_result, names, result, state, unreadable,
};
use super::old_assets::{pack_old, restore_assets, restore_in_partial};
use crate::discovery::parse_version;
use crate::error::{Error, Result};
use crate::provider::*;
use crate::pulumi::connection::{Connection, call, call_with_secrets, optional};
use crate::pulumi::schema::{PackageSchema, SchemaCache, SecretProperties, Section, Side, has_respelled_number};
use crate::pulumi::wire::convert::{self, pack, unpack_dependencies, unpack_failures};
use crate::pulumi::wire::status::to_error;
use crate::resource::{Resource, Urn};
use crate::rpc::Method;
use crate::rpc::methods::resource_provider as methods;
use crate::rpc::pb::plugin::PluginAttach;
use crate::rpc::pb::provider::{self as pb, list_response::Response as ListItem, parameterize_request};
use crate::run::Context;
use crate::value::Map;

pub(crate) struct RemoteProvider {
    client: Connection,
    /// From Handshake if the provider has it, and else from Configure.
    capabilities: RwLock<Option<Capabilities>>,
    schemas: SchemaCache,
}

/// Tells a provider that we did not start where the engine is. Many have no use for that.
pub(crate) fn attach(client: &Connection, cx: &Context, engine_address: &str) -> Result<()> {
    let request = PluginAttach { address: engine_address.into(), ..Default::default() };
    optional(call(client, cx, &methods::ATTACH, &request)).map(drop)
}

impl RemoteProvider {
    pub(crate) fn new(client: Connection) -> RemoteProvider {
        RemoteProvider { client, capabilities: RwLock::new(None), schemas: SchemaCache::default() }
    }

    fn call<Q: Message, R: Message + Unpin>(&self, cx: &Context, method: &Method<Q, R>, request: Q) -> Result<R> {
        call(&self.client, cx, method, &request)
    }

    /// A call about one resource or function. Partial state in its error is marked.
    fn call_about<Q: Message, R: Message + Unpin>(
        &self,
        cx: &Context,
        method: &Method<Q, R>,
        request: Q,
        secrets: SecretProperties<'_>,
    ) -> Result<R> {
        let answer = call_with_secrets(&self.client, cx, method, &request, Some(secrets));
        answer.map_err(|error| secrets.mark_partial(error))
    }

    /// The schema of the token's package. This GetSchema is not recorded: it can be 40 MB, and a replay has no use for it.
    fn schema_for(&self, cx: &Context, token: &str) -> Result<Arc<PackageSchema>> {
        self.schemas.get(cx, token, |package| {
            let unrecorded = Connection { client: self.client.client.clone(), tap: None };
            get_schema(&unrecorded, cx, package)
        })
    }

    fn stream<Q: Message, R: Message>(
        &self,
        cx: &Context,
        method: &Method<Q, R>,
        request: Q,
        secrets: Option<SecretProperties<'_>>,
        mut each: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let entry = self.client.tap.as_ref().and_then(|tap| tap.begin(cx, method.name, &request, true, secrets));
        let answer = self.client.client.stream(method, &request, cx.limits, |response| {
            entry.iter().for_each(|entry| entry.item(&response));
            each(response)
        });
        entry.inspect(|entry| entry.end_stream(&answer));
        answer?.map_err(|status| to_error(&status, None))
    }
}

fn get_schema(connection: &Connection, cx: &Context, package: Option<&Package>) -> Result<String> {
    let (subpackage_name, subpackage_version) =
        package.map(|package| (package.name.clone(), package.version.to_string())).unwrap_or_default();
    let request = pb::GetSchemaRequest { subpackage_name, subpackage_version, ..Default::default() };
    Ok(call(connection, cx, &methods::GET_SCHEMA, &request)?.schema)
}

impl Provider for RemoteProvider {
    fn handshake(&self, cx: &Context, request: &Handshake) -> Result<()> {
        let folder = request.plugin_dir.as_ref().map(|folder| folder.display().to_string());
        let request = pb::ProviderHandshakeRequest {
            engine_address: request.engine_address.clone(),
            root_directory: folder.clone(),
            program_directory: folder,
            configure_with_urn: true,
            ..Default::default()
        };
        let response = self.call(cx, &methods::HANDSHAKE, request)?;
        let (secrets, references, outputs) =
            (response.accept_secrets, response.accept_resources, response.accept_outputs);
        let autonaming = response.supports_autonaming_configuration;
        *self.capabilities.write() = Some(Capabilities { secrets, references, outputs, preview: true, autonaming });
        Ok(())
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities.read().unwrap_or_default()
    }

    fn version(&self, cx: &Context) -> Result<Option<Version>> {
        Ok(parse_version(&self.call(cx, &methods::GET_PLUGIN_INFO, Empty::new())?.version))
    }

    fn parameterize(&self, cx: &Context, parameters: &Parameters) -> Result<Package> {
        let mut request = pb::ParameterizeRequest::new();
        match parameters.clone() {
            Parameters::Args(args) => {
                request.set_args(parameterize_request::ParametersArgs { args, ..Default::default() })
            }
            Parameters::Value(Package { name, version }, value) => {
                let version = version.to_string();
                request.set_value(parameterize_request::ParametersValue { name, version, value, ..Default::default() });
            }
        }
        let response = self.call(cx, &methods::PARAMETERIZE, request)?;
        let package = convert::package(response.name, &response.version).map_err(Error::failed)?;
        self.schemas.add_package(&package);
        Ok(package)
    }

    fn schema(&self, cx: &Context, package: Option<&Package>) -> Result<String> {
        get_schema(&self.client, cx, package)
    }

    fn resolve_type(&self, cx: &Context, token: &str) -> Result<String> {
        Ok(self.schema_for(cx, token)?.resolve(Section::Resources, token)?.into())
    }

    fn check_config(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        if has_respelled_number(&request.news) {
            let token = request.urn.type_token();
            self.schema_for(cx, token)?.check_spelling(token, &request.news)?;
        }
        check_result(request, self.call(cx, &methods::CHECK_CONFIG, check_request(request)?)?)
    }

    fn diff_config(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        self.call(cx, &methods::DIFF_CONFIG, diff_request(request)?).map(convert::unpack_diff)
    }

    fn configure(&self, cx: &Context, request: &ConfigureRequest) -> Result<()> {
        let (urn, type_, name) = names(&request.urn);
        let package = type_.rsplit(':').next().unwrap_or_default();
        let variables = request.config.iter().filter(|(key, _)| *key != "version");
        let request = pb::ConfigureRequest {
            variables: variables.map(|(key, value)| (format!("{package}:config:{key}"), value.plain_text())).collect(),
            args: pack(&request.config)?,
            accept_secrets: true,
            accept_resources: true,
            sends_old_inputs: true,
            sends_old_inputs_to_delete: true,
            id: Some(name.clone()),
            urn: Some(urn),
            name: Some(name),
            type_: Some(type_),
            ..Default::default()
        };
        let response = self.call(cx, &methods::CONFIGURE, request)?;
        let (secrets, references, outputs) =
            (response.accept_secrets, response.accept_resources, response.accept_outputs);
        self.capabilities.write().get_or_insert(Capabilities {
            secrets,
            references,
            outputs,
            preview: response.supports_preview,
            autonaming: response.supports_autonaming_configuration,
        });
        Ok(())
    }

    fn check(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let schema = self.schema_for(cx, request.urn.type_token())?;
        let secrets = schema.secrets(Section::Resources, request.urn.type_token());
        schema.check_spelling(request.urn.type_token(), &request.news)?;
        let response = self.call_about(cx, &methods::CHECK, check_request(request)?, secrets)?;
        Ok(secrets.marked(Side::Inputs, check_result(request, response)?))
    }

    fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        let schema = self.schema_for(cx, request.resource.urn.type_token())?;
        let secrets = schema.secrets(Section::Resources, request.resource.urn.type_token());
        self.call_about(cx, &methods::DIFF, diff_request(request)?, secrets).map(convert::unpack_diff)
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        let ((urn, type_, name), preview) = (names(&request.urn), request.preview);
        let (properties, timeout) = (pack(&request.inputs)?, convert::seconds(request.timeout));
        let message = pb::CreateRequest { urn, type_, name, properties, timeout, preview, ..Default::default() };
        let schema = self.schema_for(cx, request.urn.type_token())?;
        let secrets = schema.secrets(Section::Resources, request.urn.type_token());
        let response = self.call_about(cx, &methods::CREATE, message, secrets)?;
        let made = state(&request.urn, response.id, &response.properties, None);
        Ok(secrets.marked_resource(made.map_err(|error| secrets.mark_partial(error))?))
    }

    fn read(&self, cx: &Context, old: &Resource) -> Result<Option<Resource>> {
        let (urn, type_, name) = names(&old.urn);
        let (properties, inputs) = pack_old(old)?;
        let request =
            pb::ReadRequest { id: old.id.clone(), urn, type_, name, properties, inputs, ..Default::default() };
        let schema = self.schema_for(cx, old.urn.type_token())?;
        let secrets = schema.secrets(Section::Resources, old.urn.type_token());
        let response =
            self.call_about(cx, &methods::READ, request, secrets).map_err(|error| restore_in_partial(old, error))?;
        if response.id.is_empty() || response.properties.is_none() {
            return Ok(None);
        }
        let found = convert::unpack_state(old.urn.clone(), response.id, &response.properties, &response.inputs);
        let found = found.map_err(|error| Error::failed(unreadable(&error)))?;
        Ok(Some(secrets.marked_resource(restore_assets(old, found))))
    }

    fn list(&self, cx: &Context, request: &ListRequest, sink: Sink<Listed>) -> Result<ListEnd> {
        let request = pb::ListRequest {
            token: self.resolve_type(cx, &request.token)?,
            query: pack(&request.query)?,
            limit: request.limit.into(),
            page_size: request.page_size.into(),
            continuation_token: request.continuation.clone().unwrap_or_default(),
            ..Default::default()
        };
        let mut end = ListEnd::Complete;
        self.stream(cx, &methods::LIST, request, None, |item| {
            match item.response {
                Some(ListItem::Result(found)) => sink(Listed { id: found.id, name: found.name })?,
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
        let (old, (urn, type_, name)) = (&request.resource, names(&request.resource.urn));
        let (olds, old_inputs) = pack_old(old)?;
        let message = pb::UpdateRequest {
            id: old.id.clone(),
            urn,
            type_,
            name,
            olds,
            old_inputs,
            news: pack(&request.news)?,
            ignore_changes: request.ignore_changes.clone(),
            preview: request.preview,
            timeout: convert::seconds(request.timeout),
            ..Default::default()
        };
        let schema = self.schema_for(cx, old.urn.type_token())?;
        let secrets = schema.secrets(Section::Resources, old.urn.type_token());
        let response =
            self.call_about(cx, &methods::UPDATE, message, secrets).map_err(|error| restore_in_partial(old, error))?;
        let updated = state(&old.urn, old.id.clone(), &response.properties, Some(old))?;
        Ok(secrets.marked_resource(restore_assets(old, updated)))
    }

    fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        let (old, (urn, type_, name)) = (&request.resource, names(&request.resource.urn));
        let id = old.id.clone();
        let (properties, old_inputs) = pack_old(old)?;
        let timeout = convert::seconds(request.timeout);
        let request = pb::DeleteRequest { id, urn, type_, name, properties, old_inputs, timeout, ..Default::default() };
        let schema = self.schema_for(cx, old.urn.type_token())?;
        let secrets = schema.secrets(Section::Resources, old.urn.type_token());
        self.call_about(cx, &methods::DELETE, request, secrets)
            .map(drop)
            .map_err(|error| restore_in_partial(old, error))
    }

    fn invoke(&self, cx: &Context, request: &InvokeRequest) -> Result<Map> {
        let schema = self.schema_for(cx, &request.token)?;
        let token = schema.resolve(Section::Functions, &request.token)?;
        schema.check_spelling(token, &request.args)?;
        let secrets = schema.secrets(Section::Functions, token);
        let response = self.call_about(cx, &methods::INVOKE, invoke_request(token, &request.args)?, secrets)?;
        Ok(secrets.marked(Side::Outputs, invoke_result(response)?))
    }

    fn stream_invoke(&self, cx: &Context, request: &InvokeRequest, sink: Sink<Map>) -> Result<()> {
        let schema = self.schema_for(cx, &request.token)?;
        let token = schema.resolve(Section::Functions, &request.token)?;
        schema.check_spelling(token, &request.args)?;
        let secrets = schema.secrets(Section::Functions, token);
        self.stream(cx, &methods::STREAM_INVOKE, invoke_request(token, &request.args)?, Some(secrets), |response| {
            sink(secrets.marked(Side::Outputs, invoke_result(response)?))
        })
    }

    fn call(&self, cx: &Context, request: &CallRequest) -> Result<CallResult> {
        let schema = self.schema_for(cx, &request.token)?;
        let secrets = schema.secrets(Section::Functions, &request.token);
        let response = self.call_about(cx, &methods::CALL, component::pack_call(request)?, secrets)?;
        unpack_failures(response.failures)?;
        let dependencies = unpack_dependencies(response.return_dependencies, |each| each.urns);
        Ok(CallResult { values: secrets.marked(Side::Outputs, result(&response.return_)?), dependencies })
    }

    fn construct(&self, cx: &Context, request: &ConstructRequest) -> Result<Constructed> {
        let schema = self.schema_for(cx, &request.token)?;
        let secrets = schema.secrets(Section::Resources, &request.token);
        let response = self.call_about(cx, &methods::CONSTRUCT, component::pack_construct(request)?, secrets)?;
        let state = secrets.marked(Side::Outputs, result(&response.state)?);
        let dependencies = unpack_dependencies(response.state_dependencies, |each| each.urns);
        Ok(Constructed { urn: Urn::verbatim(response.urn), state, dependencies })
    }

    fn cancel(&self, cx: &Context) -> Result<()> {
        self.call(cx, &methods::CANCEL, Empty::new()).map(drop)
    }
}
