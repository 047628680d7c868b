//! The handlers of Pulumi's `ResourceProvider` service, which pass each call to a [`Provider`].
//!
//! An [`Adapter`] sits in between and makes up for what the provider lacks. So the server always tells its host that it
//! accepts secrets, resource references, output values and previews.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use protobuf::well_known_types::empty::Empty;

use super::component;
use crate::error::{Error, Result, catch_panic};
use crate::event::Events;
use crate::provider::*;
use crate::pulumi::engine;
use crate::pulumi::wire::convert::{
    self, StructField, decode_state, decode_struct, encode_dependencies, encode_simplified, encode_state,
    optional_string,
};
use crate::pulumi::wire::status::{self, split_check_failures};
use crate::resource::{Resource, Urn};
use crate::rpc::methods::resource_provider as methods;
use crate::rpc::pb::plugin::{PluginAttach, PluginInfo};
use crate::rpc::pb::provider::{self as pb, call_response, construct_response, list_response, parameterize_request};
use crate::rpc::{Answer, CallControl, Client, Routes};
use crate::run::Context;
use crate::secrets::{SecretScope, Secrets};
use crate::sync::Signal;
use crate::value::Map;

/// What the handlers share.
pub(super) struct ProviderService {
    provider: Adapter,
    events: Events,
    /// The secrets in the provider's configuration, which are masked in every call.
    config_secrets: Arc<Secrets>,
    /// The host's engine, which the provider's log is sent to.
    engine: Arc<Mutex<Option<Client>>>,
    /// The kinds of special value that the host accepts.
    host_accepts: Mutex<Capabilities>,
    /// Stops the calls now in flight. It is `None` once the server is shutting down.
    ///
    /// Cancel fires it and puts a new one here, because a provider under a debugger goes on to serve other hosts.
    stop: Mutex<Option<Arc<Signal>>>,
    /// Each create, update and delete holds a read lock while it runs, so that `close` can wait for them all.
    mutations: RwLock<()>,
}

/// Returns the handler of each method of the service.
pub(super) fn routes(service: Arc<ProviderService>) -> Routes<ProviderService> {
    // Adds a route for each line of the form `METHOD => handler`.
    macro_rules! unary {
        ($routes:expr, $($method:ident => $handler:expr,)*) => {
            $routes$(.unary(&methods::$method, |service, request| service.answer(|cx| $handler(service, cx, request))))*
        };
    }
    let routes = unary! { Routes::new(service),
        HANDSHAKE => handshake,
        ATTACH => attach,
        GET_PLUGIN_INFO => plugin_info,
        PARAMETERIZE => parameterize,
        GET_SCHEMA => schema,
        CHECK_CONFIG => check(Adapter::check_config_without_fallback),
        DIFF_CONFIG => diff(Adapter::diff_config_without_fallback),
        CONFIGURE => configure,
        CHECK => check(Adapter::check),
        DIFF => diff(Adapter::diff),
        CREATE => mutation(create),
        READ => read,
        UPDATE => mutation(update),
        DELETE => mutation(delete),
        INVOKE => invoke,
        CALL => call,
        CONSTRUCT => construct,
        CANCEL => cancel,
    };
    routes
        .stream(&methods::LIST, |service, request, send| service.answer(|cx| list(service, cx, request, send)))
        .stream(&methods::STREAM_INVOKE, |service, request, send| {
            service.answer(|cx| stream_invoke(service, cx, request, send))
        })
}

impl ProviderService {
    pub(super) fn new(provider: Box<dyn Provider>) -> ProviderService {
        let engine: Arc<Mutex<Option<Client>>> = Arc::default();
        let events = Events::new(Arc::default(), {
            let engine = engine.clone();
            move |event| {
                // The client is cloned so that the lock is not held during the call.
                let client = engine.lock().clone();
                if let Some(client) = client {
                    engine::forward(&client, event);
                }
            }
        });
        ProviderService {
            provider: Adapter::local(provider),
            events,
            config_secrets: Arc::default(),
            engine,
            host_accepts: Mutex::new(Capabilities { secrets: true, references: true, ..Capabilities::default() }),
            stop: Mutex::new(Some(Arc::default())),
            mutations: RwLock::new(()),
        }
    }

    /// Sends the provider's log to the engine server at this address from now on.
    pub(super) fn log_to(&self, engine_address: &str) {
        *self.engine.lock() = Some(Client::new(engine_address));
    }

    /// Refuses new calls, stops those in flight, and blocks until every create, update and delete has returned.
    pub(super) fn close(&self) {
        if let Some(stop) = self.stop.lock().take() {
            stop.fire();
        }
        // The write lock is granted only once every mutation has released its read lock.
        drop(self.mutations.write());
    }

    /// Runs a handler with a new context, and turns its error or panic into a status.
    fn answer<T>(&self, handler: impl FnOnce(&Context) -> Result<T>) -> Answer<T> {
        let secrets = SecretScope::of_served_call(self.config_secrets.clone());
        let log = |event| self.events.emit(event, &secrets);
        let stop = self.stop.lock().clone();
        let is_closed = stop.is_none();
        let stop = stop.unwrap_or_default();
        let cx = Context::new(&stop, CallControl::default(), &secrets, &log);
        let result = if is_closed { Err(Error::Stopped) } else { catch_panic(|| handler(&cx)) };
        result.map_err(|error| status::to_status(error, &cx))
    }

    /// Returns the kinds of special value that a response may hold. Output values are not among them, since only a
    /// request to Call or Construct can ask for those.
    fn host_accepts(&self) -> Capabilities {
        *self.host_accepts.lock()
    }

    fn encode_for_host(&self, map: Map) -> Result<StructField> {
        encode_simplified(map, self.host_accepts())
    }

    /// Encodes a resource's state. If that fails, the resource still exists, so the error carries its id.
    fn encode_state_for_host(&self, mut resource: Resource) -> Result<StructField> {
        simplify_unaccepted(&mut resource.outputs, self.host_accepts());
        encode_state(&resource)
            .map_err(|error| Error::with_partial(error, Resource { outputs: Map::new(), ..resource }))
    }
}

/// Wraps the handler of Create, Update or Delete, so that [`ProviderService::close`] waits for it.
fn mutation<Q, R>(
    handler: fn(&ProviderService, &Context, Q) -> Result<R>,
) -> impl Fn(&ProviderService, &Context, Q) -> Result<R> {
    move |service, cx, request| {
        // An ordinary read lock would queue behind `close`, and deadlock if a call in flight is waiting for this one.
        let _in_flight = service.mutations.read_recursive();
        cx.check()?;
        handler(service, cx, request)
    }
}

fn handshake(
    service: &ProviderService,
    cx: &Context,
    request: pb::ProviderHandshakeRequest,
) -> Result<pb::ProviderHandshakeResponse> {
    service.log_to(&request.engine_address);
    let plugin_dir = request.root_directory.map(Into::into);
    service.provider.handshake(cx, &Handshake { engine_address: request.engine_address, plugin_dir })?;
    Ok(pb::ProviderHandshakeResponse {
        accept_secrets: true,
        accept_resources: true,
        accept_outputs: true,
        supports_autonaming_configuration: service.provider.capabilities().autonaming,
        ..Default::default()
    })
}

fn attach(service: &ProviderService, _: &Context, request: PluginAttach) -> Result<Empty> {
    service.log_to(&request.address);
    Ok(Empty::new())
}

fn cancel(service: &ProviderService, cx: &Context, _: Empty) -> Result<Empty> {
    if let Some(stop) = service.stop.lock().as_mut() {
        stop.fire();
        *stop = Arc::default();
    }
    service.provider.cancel(cx)?;
    Ok(Empty::new())
}

fn plugin_info(service: &ProviderService, cx: &Context, _: Empty) -> Result<PluginInfo> {
    let version = service.provider.version(cx)?.map(|version| version.to_string());
    Ok(PluginInfo { version: version.unwrap_or_default(), ..Default::default() })
}

fn parameterize(
    service: &ProviderService,
    cx: &Context,
    request: pb::ParameterizeRequest,
) -> Result<pb::ParameterizeResponse> {
    let parameters = match request.parameters {
        Some(parameterize_request::Parameters::Args(given)) => Parameters::Args(given.args),
        Some(parameterize_request::Parameters::Value(given)) => {
            Parameters::Value(convert::decode_package(given.name, &given.version)?, given.value)
        }
        _ => return Err(Error::Invalid("the request has no parameters".into())),
    };
    let Package { name, version } = service.provider.parameterize(cx, &parameters)?;
    Ok(pb::ParameterizeResponse { name, version: version.to_string(), ..Default::default() })
}

fn schema(service: &ProviderService, cx: &Context, request: pb::GetSchemaRequest) -> Result<pb::GetSchemaResponse> {
    let name = optional_string(request.subpackage_name);
    let package = name.map(|name| convert::decode_package(name, &request.subpackage_version)).transpose()?;
    Ok(pb::GetSchemaResponse { schema: service.provider.schema(cx, package.as_ref())?, ..Default::default() })
}

fn configure(service: &ProviderService, cx: &Context, request: pb::ConfigureRequest) -> Result<pb::ConfigureResponse> {
    *service.host_accepts.lock() = Capabilities {
        secrets: request.accept_secrets,
        references: request.accept_resources,
        ..Capabilities::default()
    };
    let urn = Urn::verbatim(request.urn.unwrap_or_default());
    service.provider.configure(cx, &ConfigureRequest { urn, config: decode_struct(&request.args)? })?;
    Ok(pb::ConfigureResponse {
        accept_secrets: true,
        accept_resources: true,
        accept_outputs: true,
        supports_preview: true,
        supports_autonaming_configuration: service.provider.capabilities().autonaming,
        ..Default::default()
    })
}

/// Returns the handler of Check or CheckConfig.
fn check(
    method: fn(&Adapter, &Context, &CheckRequest) -> Result<Map>,
) -> impl Fn(&ProviderService, &Context, pb::CheckRequest) -> Result<pb::CheckResponse> {
    move |service, cx, request| {
        let olds = decode_struct(&request.olds)?;
        let news = decode_struct(&request.news)?;
        let autonaming = request.autonaming.into_option().map(convert::decode_proposed_name);
        let request =
            CheckRequest { urn: Urn::verbatim(request.urn), olds, news, seed: request.random_seed, autonaming };
        let (inputs, failures) = split_check_failures(cx, method(&service.provider, cx, &request))?;
        let inputs = if failures.is_empty() { inputs } else { request.news };
        Ok(pb::CheckResponse { inputs: service.encode_for_host(inputs)?, failures, ..Default::default() })
    }
}

/// Returns the handler of Diff or DiffConfig.
fn diff(
    method: fn(&Adapter, &Context, &DiffRequest) -> Result<Diff>,
) -> impl Fn(&ProviderService, &Context, pb::DiffRequest) -> Result<pb::DiffResponse> {
    move |service, cx, request| {
        let resource = decode_state(Urn::verbatim(request.urn), request.id, &request.olds, &request.old_inputs)?;
        let request =
            DiffRequest { resource, news: decode_struct(&request.news)?, ignore_changes: request.ignore_changes };
        method(&service.provider, cx, &request).map(convert::encode_diff)
    }
}

fn create(service: &ProviderService, cx: &Context, request: pb::CreateRequest) -> Result<pb::CreateResponse> {
    let inputs = decode_struct(&request.properties)?;
    let timeout = convert::decode_timeout(request.timeout);
    let request =
        CreateRequest { preview: request.preview, timeout, ..CreateRequest::new(Urn::verbatim(request.urn), inputs) };
    let resource = service.provider.create(cx, &request)?;
    Ok(pb::CreateResponse {
        id: resource.id.clone(),
        properties: service.encode_state_for_host(resource)?,
        ..Default::default()
    })
}

fn read(service: &ProviderService, cx: &Context, request: pb::ReadRequest) -> Result<pb::ReadResponse> {
    let old = decode_state(Urn::verbatim(request.urn), request.id, &request.properties, &request.inputs)?;
    let Some(mut found) = service.provider.read(cx, &old)? else { return Ok(pb::ReadResponse::new()) };
    let id = found.id.clone();
    let inputs = std::mem::take(&mut found.inputs);
    // Absent inputs tell the host to keep those that it has.
    let inputs = if inputs.is_empty() { None } else { service.encode_for_host(inputs)? };
    Ok(pb::ReadResponse { id, inputs, properties: service.encode_state_for_host(found)?, ..Default::default() })
}

fn update(service: &ProviderService, cx: &Context, request: pb::UpdateRequest) -> Result<pb::UpdateResponse> {
    let request = UpdateRequest {
        resource: decode_state(Urn::verbatim(request.urn), request.id, &request.olds, &request.old_inputs)?,
        news: decode_struct(&request.news)?,
        ignore_changes: request.ignore_changes,
        preview: request.preview,
        timeout: convert::decode_timeout(request.timeout),
        plan: PlanToken::default(),
    };
    Ok(pb::UpdateResponse {
        properties: service.encode_state_for_host(service.provider.update(cx, &request)?)?,
        ..Default::default()
    })
}

fn delete(service: &ProviderService, cx: &Context, request: pb::DeleteRequest) -> Result<Empty> {
    let resource = decode_state(Urn::verbatim(request.urn), request.id, &request.properties, &request.old_inputs)?;
    let request = DeleteRequest { timeout: convert::decode_timeout(request.timeout), ..DeleteRequest::new(resource) };
    service.provider.delete(cx, &request)?;
    Ok(Empty::new())
}

fn list(service: &ProviderService, cx: &Context, request: pb::ListRequest, send: Sink<pb::ListResponse>) -> Result<()> {
    use list_response::{Computed, Continuation, Response};
    let to_u32 = |count: i64| count.clamp(0, u32::MAX.into()) as u32;
    let request = ListRequest {
        token: request.token,
        query: decode_struct(&request.query)?,
        limit: to_u32(request.limit),
        page_size: to_u32(request.page_size),
        continuation: optional_string(request.continuation_token),
    };
    let mut send = |response| send(pb::ListResponse { response: Some(response), ..Default::default() });
    let mut send_result =
        |Listed { id, name, .. }| send(Response::Result(list_response::Result { id, name, ..Default::default() }));
    match service.provider.list(cx, &request, &mut send_result)? {
        ListEnd::Complete => Ok(()),
        ListEnd::Unknown => send(Response::Computed(Computed::new())),
        ListEnd::More(continuation_token) => {
            send(Response::Continuation(Continuation { continuation_token, ..Default::default() }))
        }
    }
}

fn invoke_request(request: pb::InvokeRequest) -> Result<InvokeRequest> {
    Ok(InvokeRequest { token: request.tok, args: decode_struct(&request.args)? })
}

fn invoke_response(service: &ProviderService, cx: &Context, answer: Result<Map>) -> Result<pb::InvokeResponse> {
    let (result, failures) = split_check_failures(cx, answer)?;
    Ok(pb::InvokeResponse { return_: service.encode_for_host(result)?, failures, ..Default::default() })
}

fn invoke(service: &ProviderService, cx: &Context, request: pb::InvokeRequest) -> Result<pb::InvokeResponse> {
    invoke_response(service, cx, service.provider.invoke(cx, &invoke_request(request)?))
}

fn stream_invoke(
    service: &ProviderService,
    cx: &Context,
    request: pb::InvokeRequest,
    send: Sink<pb::InvokeResponse>,
) -> Result<()> {
    let mut reply = |answer| send(invoke_response(service, cx, answer)?);
    let streamed = service.provider.stream_invoke(cx, &invoke_request(request)?, &mut |item| reply(Ok(item)));
    match streamed {
        Ok(()) => Ok(()),
        // Refused arguments are sent as one more response. Any other error fails the call.
        Err(error) => reply(Err(error)),
    }
}

fn call(service: &ProviderService, cx: &Context, request: pb::CallRequest) -> Result<pb::CallResponse> {
    let accepted = Capabilities { outputs: request.accepts_output_values, ..service.host_accepts() };
    let (result, failures) = split_check_failures(cx, service.provider.call(cx, &component::decode_call(request)?))?;
    let return_dependencies =
        encode_dependencies(&result.dependencies, |each: &mut call_response::ReturnDependencies| &mut each.urns);
    Ok(pb::CallResponse {
        return_: encode_simplified(result.values, accepted)?,
        return_dependencies,
        failures,
        ..Default::default()
    })
}

fn construct(service: &ProviderService, cx: &Context, request: pb::ConstructRequest) -> Result<pb::ConstructResponse> {
    let accepted = Capabilities { outputs: request.accepts_output_values, ..service.host_accepts() };
    let Constructed { urn, state, dependencies } =
        service.provider.construct(cx, &component::decode_construct(request)?)?;
    let state_dependencies =
        encode_dependencies(&dependencies, |each: &mut construct_response::PropertyDependencies| &mut each.urns);
    Ok(pb::ConstructResponse {
        urn: urn.to_string(),
        state: encode_simplified(state, accepted)?,
        state_dependencies,
        ..Default::default()
    })
}
