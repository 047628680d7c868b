//! A Pulumi provider in another process, as a [`Provider`]. This only translates: what to send, and what
//! to do about UNIMPLEMENTED, is the adapter's business.

use std::sync::Arc;

use parking_lot::RwLock;
use protobuf::Message;
use protobuf::well_known_types::empty::Empty;
use semver::Version;

use super::component;
use super::convert::{self, pack, unpack, unpack_dependencies, unpack_failures};
use super::old_assets::{pack_old, restore_assets, restore_in_partial};
use super::spelling::check_spelling;
use super::status::to_error;
use super::traffic::Tap;
use crate::error::{Error, Result};
use crate::plugin::parse_version;
use crate::provider::*;
use crate::resource::{Resource, Urn};
use crate::rpc::methods::resource_provider as methods;
use crate::rpc::pb::plugin::PluginAttach;
use crate::rpc::pb::provider::{self as pb, list_response::Response as ListItem, parameterize_request};
use crate::rpc::{Client, Method};
use crate::run::Context;
use crate::value::Map;

/// To any Pulumi plugin.
#[derive(Clone)]
pub(super) struct Connection {
    pub(super) client: Client,
    pub(super) tap: Option<Arc<Tap>>,
}

pub(super) struct RemoteProvider {
    client: Connection,
    /// From Handshake if the provider has it, and else from Configure.
    capabilities: RwLock<Option<Capabilities>>,
}

/// One call to any Pulumi service.
pub(super) fn call<Q: Message, R: Message + Unpin>(
    Connection { client, tap }: &Connection,
    cx: &Context,
    method: &Method<Q, R>,
    request: &Q,
) -> Result<R> {
    let entry = tap.as_ref().and_then(|tap| tap.begin(cx, method.name, request, false));
    let answer = client.unary(method, request, cx.limits);
    entry.inspect(|entry| entry.end(&answer));
    answer?.map_err(|status| to_error(&status, cx.urn))
}

/// The answer to a call that a plugin need not have.
pub(super) fn optional<T>(answer: Result<T>) -> Result<Option<T>> {
    if let Err(Error::Unimplemented { .. }) = answer { Ok(None) } else { answer.map(Some) }
}

/// Tells a provider that we did not start where the engine is. Many have no use for that.
pub(super) fn attach(client: &Connection, cx: &Context, engine_address: &str) -> Result<()> {
    let request = PluginAttach { address: engine_address.into(), ..Default::default() };
    optional(call(client, cx, &methods::ATTACH, &request)).map(drop)
}

impl RemoteProvider {
    pub(super) fn new(client: Connection) -> RemoteProvider {
        RemoteProvider { client, capabilities: RwLock::new(None) }
    }

    fn call<Q: Message, R: Message + Unpin>(&self, cx: &Context, method: &Method<Q, R>, request: Q) -> Result<R> {
        call(&self.client, cx, method, &request)
    }

    fn stream<Q: Message, R: Message>(
        &self,
        cx: &Context,
        method: &Method<Q, R>,
        request: Q,
        mut each: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let entry = self.client.tap.as_ref().and_then(|tap| tap.begin(cx, method.name, &request, true));
        let answer = self.client.client.stream(method, &request, cx.limits, |response| {
            entry.iter().for_each(|entry| entry.item(&response));
            each(response)
        });
        entry.inspect(|entry| entry.end_stream(&answer));
        answer?.map_err(|status| to_error(&status, None))
    }

    fn check_with(
        &self,
        cx: &Context,
        method: &Method<pb::CheckRequest, pb::CheckResponse>,
        request: &CheckRequest,
    ) -> Result<Map> {
        check_spelling(self, cx, request.urn.type_token(), &request.news)?;
        let (urn, type_, name) = names(&request.urn);
        let (olds, news, random_seed) = (pack(&request.olds)?, pack(&request.news)?, request.seed.clone());
        let autonaming = request.autonaming.as_ref().map(convert::pack_proposed_name).into();
        let response = self.call(
            cx,
            method,
            pb::CheckRequest { urn, type_, name, olds, news, random_seed, autonaming, ..Default::default() },
        )?;
        unpack_failures(response.failures)?;
        if response.inputs.is_none() { Ok(request.news.clone()) } else { result(&response.inputs) }
    }

    fn diff_with(
        &self,
        cx: &Context,
        method: &Method<pb::DiffRequest, pb::DiffResponse>,
        request: &DiffRequest,
    ) -> Result<Diff> {
        let (old, (urn, type_, name)) = (&request.resource, names(&request.resource.urn));
        let (olds, old_inputs) = pack_old(old)?;
        let news = pack(&request.news)?;
        let (id, ignore_changes) = (old.id.clone(), request.ignore_changes.clone());
        let request =
            pb::DiffRequest { id, urn, type_, name, olds, old_inputs, news, ignore_changes, ..Default::default() };
        self.call(cx, method, request).map(convert::unpack_diff)
    }
}

fn names(urn: &Urn) -> (String, String, String) {
    (urn.as_str().into(), urn.type_token().into(), urn.name().into())
}

fn unreadable(error: &Error) -> String {
    format!("its answer cannot be read: {error}")
}

fn result(bytes: &Option<Vec<u8>>) -> Result<Map> {
    unpack(bytes).map_err(|error| Error::failed(unreadable(&error)))
}

/// A resource whose state cannot be read exists all the same, so its id is kept.
fn state(urn: &Urn, id: String, outputs: &Option<Vec<u8>>, old: Option<&Resource>) -> Result<Resource> {
    convert::unpack_state(urn.clone(), id.clone(), outputs, &None).map_err(|error| match old {
        None if !id.is_empty() => Error::with_partial(unreadable(&error), convert::salvage(urn, &id, outputs)),
        _ => Error::uncertain(unreadable(&error)),
    })
}

fn invoke_request(request: &InvokeRequest) -> Result<pb::InvokeRequest> {
    Ok(pb::InvokeRequest { tok: request.token.clone(), args: pack(&request.args)?, ..Default::default() })
}

fn invoke_result(response: pb::InvokeResponse) -> Result<Map> {
    unpack_failures(response.failures).and_then(|()| result(&response.return_))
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
        convert::package(response.name, &response.version).map_err(Error::failed)
    }

    fn schema(&self, cx: &Context, package: Option<&Package>) -> Result<String> {
        let (subpackage_name, subpackage_version) =
            package.map(|package| (package.name.clone(), package.version.to_string())).unwrap_or_default();
        let request = pb::GetSchemaRequest { subpackage_name, subpackage_version, ..Default::default() };
        Ok(self.call(cx, &methods::GET_SCHEMA, request)?.schema)
    }

    fn check_config(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        self.check_with(cx, &methods::CHECK_CONFIG, request)
    }

    fn diff_config(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        self.diff_with(cx, &methods::DIFF_CONFIG, request)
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
        self.check_with(cx, &methods::CHECK, request)
    }

    fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        self.diff_with(cx, &methods::DIFF, request)
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        let ((urn, type_, name), preview) = (names(&request.urn), request.preview);
        let (properties, timeout) = (pack(&request.inputs)?, convert::seconds(request.timeout));
        let message = pb::CreateRequest { urn, type_, name, properties, timeout, preview, ..Default::default() };
        let response = self.call(cx, &methods::CREATE, message)?;
        state(&request.urn, response.id, &response.properties, None)
    }

    fn read(&self, cx: &Context, old: &Resource) -> Result<Option<Resource>> {
        let (urn, type_, name) = names(&old.urn);
        let (properties, inputs) = pack_old(old)?;
        let request =
            pb::ReadRequest { id: old.id.clone(), urn, type_, name, properties, inputs, ..Default::default() };
        let response = self.call(cx, &methods::READ, request).map_err(|error| restore_in_partial(old, error))?;
        if response.id.is_empty() || response.properties.is_none() {
            return Ok(None);
        }
        let found = convert::unpack_state(old.urn.clone(), response.id, &response.properties, &response.inputs);
        let found = found.map_err(|error| Error::failed(unreadable(&error)))?;
        Ok(Some(restore_assets(old, found)))
    }

    fn list(&self, cx: &Context, request: &ListRequest, sink: Sink<Listed>) -> Result<ListEnd> {
        let request = pb::ListRequest {
            token: request.token.clone(),
            query: pack(&request.query)?,
            limit: request.limit.into(),
            page_size: request.page_size.into(),
            continuation_token: request.continuation.clone().unwrap_or_default(),
            ..Default::default()
        };
        let mut end = ListEnd::Complete;
        self.stream(cx, &methods::LIST, request, |item| {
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
        let response = self.call(cx, &methods::UPDATE, message).map_err(|error| restore_in_partial(old, error))?;
        Ok(restore_assets(old, state(&old.urn, old.id.clone(), &response.properties, Some(old))?))
    }

    fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        let (old, (urn, type_, name)) = (&request.resource, names(&request.resource.urn));
        let id = old.id.clone();
        let (properties, old_inputs) = pack_old(old)?;
        let timeout = convert::seconds(request.timeout);
        let request = pb::DeleteRequest { id, urn, type_, name, properties, old_inputs, timeout, ..Default::default() };
        self.call(cx, &methods::DELETE, request).map(drop).map_err(|error| restore_in_partial(old, error))
    }

    fn invoke(&self, cx: &Context, request: &InvokeRequest) -> Result<Map> {
        check_spelling(self, cx, &request.token, &request.args)?;
        invoke_result(self.call(cx, &methods::INVOKE, invoke_request(request)?)?)
    }

    fn stream_invoke(&self, cx: &Context, request: &InvokeRequest, sink: Sink<Map>) -> Result<()> {
        check_spelling(self, cx, &request.token, &request.args)?;
        self.stream(cx, &methods::STREAM_INVOKE, invoke_request(request)?, |response| sink(invoke_result(response)?))
    }

    fn call(&self, cx: &Context, request: &CallRequest) -> Result<CallResult> {
        let response = self.call(cx, &methods::CALL, component::pack_call(request)?)?;
        unpack_failures(response.failures)?;
        let dependencies = unpack_dependencies(response.return_dependencies, |each| each.urns);
        Ok(CallResult { values: result(&response.return_)?, dependencies })
    }

    fn construct(&self, cx: &Context, request: &ConstructRequest) -> Result<Constructed> {
        let response = self.call(cx, &methods::CONSTRUCT, component::pack_construct(request)?)?;
        let dependencies = unpack_dependencies(response.state_dependencies, |each| each.urns);
        Ok(Constructed { urn: Urn::verbatim(response.urn), state: result(&response.state)?, dependencies })
    }

    fn cancel(&self, cx: &Context) -> Result<()> {
        self.call(cx, &methods::CANCEL, Empty::new()).map(drop)
    }
}
