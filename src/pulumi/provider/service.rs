//! The provider service, answered by a [`Provider`].
//!
//! The provider sits behind an adapter, so the server can claim every capability whatever it has itself.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use protobuf::well_known_types::empty::Empty;

use super::component;
use crate::error::{Error, Result, contain};
use crate::event::Events;
use crate::provider::*;
use crate::pulumi::engine;
use crate::pulumi::wire::convert::{self, pack, pack_dependencies, pack_state, unpack, unpack_state};
use crate::pulumi::wire::status::{self, or_failures};
use crate::resource::{Resource, Urn};
use crate::rpc::methods::resource_provider as methods;
use crate::rpc::pb::plugin::{PluginAttach, PluginInfo};
use crate::rpc::pb::provider::{self as pb, call_response, construct_response, list_response, parameterize_request};
use crate::rpc::{Answer, CallControl, Client, Routes};
use crate::run::Context;
use crate::secrets::{SecretScope, Secrets};
use crate::sync::Signal;
use crate::value::Map;

pub(crate) struct Served {
    provider: Adapter,
    events: Events,
    config_secrets: Arc<Secrets>,
    engine: Arc<Mutex<Option<Client>>>,
    /// What the host understands.
    accepted: Mutex<Capabilities>,
    /// The stop of the calls now in flight. Cancel fires it and puts a new one here, because a provider
    /// under a debugger goes on to serve other hosts. `None` once the server is shutting down.
    stop: Mutex<Option<Arc<Signal>>>,
    /// Read by each create, update and delete for as long as it runs.
    mutations: RwLock<()>,
}

pub(crate) fn routes(served: Arc<Served>) -> Routes<Served> {
    macro_rules! unary {
        ($routes:expr, $($method:ident => $handler:expr,)*) => {
            $routes$(.unary(&methods::$method, |served, request| served.answer(|cx| $handler(served, cx, request))))*
        };
    }
    let routes = unary! { Routes::new(served),
        HANDSHAKE => handshake,
        ATTACH => attach,
        GET_PLUGIN_INFO => plugin_info,
        PARAMETERIZE => parameterize,
        GET_SCHEMA => schema,
        CHECK_CONFIG => check(Adapter::check_config),
        DIFF_CONFIG => diff(Adapter::diff_config),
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
        .stream(&methods::LIST, |served, request, send| served.answer(|cx| list(served, cx, request, send)))
        .stream(&methods::STREAM_INVOKE, |served, request, send| {
            served.answer(|cx| stream_invoke(served, cx, request, send))
        })
}

impl Served {
    pub(crate) fn new(provider: Box<dyn Provider>) -> Served {
        let engine: Arc<Mutex<Option<Client>>> = Arc::default();
        let target = engine.clone();
        let events = Events::new(Arc::default(), move |event| {
            let client = target.lock().clone();
            client.inspect(|client| engine::forward(client, event));
        });
        let accepted = Mutex::new(Capabilities { secrets: true, references: true, ..Capabilities::default() });
        let stop = Mutex::new(Some(Arc::default()));
        Served {
            provider: Adapter::local(provider),
            events,
            config_secrets: Arc::default(),
            engine,
            accepted,
            stop,
            mutations: RwLock::new(()),
        }
    }

    pub(crate) fn log_to(&self, engine_address: &str) {
        *self.engine.lock() = Some(Client::new(engine_address));
    }

    /// Refuses new calls, stops those in flight, and waits for the ones whose answer must not be lost.
    pub(crate) fn close(&self) {
        self.stop.lock().take().inspect(|stop| stop.fire());
        drop(self.mutations.write());
    }

    fn answer<T>(&self, handler: impl FnOnce(&Context) -> Result<T>) -> Answer<T> {
        let secrets = SecretScope::of_served_call(self.config_secrets.clone());
        let (stop, log) = (self.stop.lock().clone(), |event| self.events.emit(event, &secrets));
        let open = stop.is_some();
        let stop = stop.unwrap_or_default();
        let cx = Context::new(&stop, CallControl::default(), &secrets, &log);
        contain(|| if open { handler(&cx) } else { Err(Error::Stopped) }).map_err(|error| status::to_status(error, &cx))
    }

    fn pack(&self, mut map: Map, outputs: bool) -> Result<Option<Vec<u8>>> {
        lower(&mut map, Capabilities { outputs, ..*self.accepted.lock() });
        pack(&map)
    }

    /// A resource whose state cannot be sent exists all the same, so its id goes with the error.
    fn pack_state(&self, mut resource: Resource) -> Result<Option<Vec<u8>>> {
        lower(&mut resource.outputs, *self.accepted.lock());
        pack_state(&resource).map_err(|error| Error::with_partial(error, Resource { outputs: Map::new(), ..resource }))
    }
}

fn mutation<Q, R>(handler: fn(&Served, &Context, Q) -> Result<R>) -> impl Fn(&Served, &Context, Q) -> Result<R> {
    move |served, cx, request| {
        // Recursive, so that a call which another is waiting for does not queue behind `close`.
        let _in_flight = served.mutations.read_recursive();
        cx.check().and_then(|()| handler(served, cx, request))
    }
}

fn handshake(
    served: &Served,
    cx: &Context,
    request: pb::ProviderHandshakeRequest,
) -> Result<pb::ProviderHandshakeResponse> {
    served.log_to(&request.engine_address);
    let plugin_dir = request.root_directory.map(Into::into);
    served.provider.handshake(cx, &Handshake { engine_address: request.engine_address, plugin_dir })?;
    Ok(pb::ProviderHandshakeResponse {
        accept_secrets: true,
        accept_resources: true,
        accept_outputs: true,
        supports_autonaming_configuration: served.provider.capabilities().autonaming,
        ..Default::default()
    })
}

fn attach(served: &Served, _: &Context, request: PluginAttach) -> Result<Empty> {
    served.log_to(&request.address);
    Ok(Empty::new())
}

fn cancel(served: &Served, cx: &Context, _: Empty) -> Result<Empty> {
    served.stop.lock().as_mut().map(std::mem::take).inspect(|stop| stop.fire());
    served.provider.cancel(cx).map(|()| Empty::new())
}

fn plugin_info(served: &Served, cx: &Context, _: Empty) -> Result<PluginInfo> {
    let version = served.provider.version(cx)?.map(|version| version.to_string());
    Ok(PluginInfo { version: version.unwrap_or_default(), ..Default::default() })
}

fn parameterize(served: &Served, cx: &Context, request: pb::ParameterizeRequest) -> Result<pb::ParameterizeResponse> {
    let parameters = match request.parameters {
        Some(parameterize_request::Parameters::Args(given)) => Parameters::Args(given.args),
        Some(parameterize_request::Parameters::Value(given)) => {
            Parameters::Value(convert::package(given.name, &given.version)?, given.value)
        }
        _ => return Err(Error::Invalid("the request has no parameters".into())),
    };
    let Package { name, version } = served.provider.parameterize(cx, &parameters)?;
    Ok(pb::ParameterizeResponse { name, version: version.to_string(), ..Default::default() })
}

fn schema(served: &Served, cx: &Context, request: pb::GetSchemaRequest) -> Result<pb::GetSchemaResponse> {
    let name = Some(request.subpackage_name).filter(|name| !name.is_empty());
    let package = name.map(|name| convert::package(name, &request.subpackage_version)).transpose()?;
    Ok(pb::GetSchemaResponse { schema: served.provider.schema(cx, package.as_ref())?, ..Default::default() })
}

fn configure(served: &Served, cx: &Context, request: pb::ConfigureRequest) -> Result<pb::ConfigureResponse> {
    *served.accepted.lock() = Capabilities {
        secrets: request.accept_secrets,
        references: request.accept_resources,
        ..Capabilities::default()
    };
    let urn = Urn::verbatim(request.urn.unwrap_or_default());
    served.provider.configure(cx, &ConfigureRequest { urn, config: unpack(&request.args)? })?;
    Ok(pb::ConfigureResponse {
        accept_secrets: true,
        accept_resources: true,
        accept_outputs: true,
        supports_preview: true,
        supports_autonaming_configuration: served.provider.capabilities().autonaming,
        ..Default::default()
    })
}

fn check(
    method: fn(&Adapter, &Context, &CheckRequest) -> Result<Map>,
) -> impl Fn(&Served, &Context, pb::CheckRequest) -> Result<pb::CheckResponse> {
    move |served, cx, request| {
        let (olds, news) = (unpack(&request.olds)?, unpack(&request.news)?);
        let autonaming = request.autonaming.into_option().map(convert::unpack_proposed_name);
        let request =
            CheckRequest { urn: Urn::verbatim(request.urn), olds, news, seed: request.random_seed, autonaming };
        let (inputs, failures) = or_failures(cx, method(&served.provider, cx, &request))?;
        let inputs = if failures.is_empty() { inputs } else { request.news };
        Ok(pb::CheckResponse { inputs: served.pack(inputs, false)?, failures, ..Default::default() })
    }
}

fn diff(
    method: fn(&Adapter, &Context, &DiffRequest) -> Result<Diff>,
) -> impl Fn(&Served, &Context, pb::DiffRequest) -> Result<pb::DiffResponse> {
    move |served, cx, request| {
        let resource = unpack_state(Urn::verbatim(request.urn), request.id, &request.olds, &request.old_inputs)?;
        let request = DiffRequest { resource, news: unpack(&request.news)?, ignore_changes: request.ignore_changes };
        method(&served.provider, cx, &request).map(convert::pack_diff)
    }
}

fn create(served: &Served, cx: &Context, request: pb::CreateRequest) -> Result<pb::CreateResponse> {
    let (inputs, timeout) = (unpack(&request.properties)?, convert::timeout(request.timeout));
    let request =
        CreateRequest { preview: request.preview, timeout, ..CreateRequest::new(Urn::verbatim(request.urn), inputs) };
    let resource = served.provider.create(cx, &request)?;
    Ok(pb::CreateResponse { id: resource.id.clone(), properties: served.pack_state(resource)?, ..Default::default() })
}

fn read(served: &Served, cx: &Context, request: pb::ReadRequest) -> Result<pb::ReadResponse> {
    let old = unpack_state(Urn::verbatim(request.urn), request.id, &request.properties, &request.inputs)?;
    let Some(mut found) = served.provider.read(cx, &old)? else { return Ok(pb::ReadResponse::new()) };
    let (id, inputs) = (found.id.clone(), std::mem::take(&mut found.inputs));
    // Absent inputs tell the host to keep those that it has.
    let inputs = if inputs.is_empty() { None } else { served.pack(inputs, false)? };
    Ok(pb::ReadResponse { id, inputs, properties: served.pack_state(found)?, ..Default::default() })
}

fn update(served: &Served, cx: &Context, request: pb::UpdateRequest) -> Result<pb::UpdateResponse> {
    let request = UpdateRequest {
        resource: unpack_state(Urn::verbatim(request.urn), request.id, &request.olds, &request.old_inputs)?,
        news: unpack(&request.news)?,
        ignore_changes: request.ignore_changes,
        preview: request.preview,
        timeout: convert::timeout(request.timeout),
        plan: PlanToken::default(),
    };
    Ok(pb::UpdateResponse {
        properties: served.pack_state(served.provider.update(cx, &request)?)?,
        ..Default::default()
    })
}

fn delete(served: &Served, cx: &Context, request: pb::DeleteRequest) -> Result<Empty> {
    let resource = unpack_state(Urn::verbatim(request.urn), request.id, &request.properties, &request.old_inputs)?;
    served
        .provider
        .delete(cx, &DeleteRequest { timeout: convert::timeout(request.timeout), ..DeleteRequest::new(resource) })
        .map(|()| Empty::new())
}

fn list(served: &Served, cx: &Context, request: pb::ListRequest, send: Sink<pb::ListResponse>) -> Result<()> {
    use list_response::{Computed, Continuation, Response};
    let count = |count: i64| count.clamp(0, u32::MAX.into()) as u32;
    let request = ListRequest {
        token: request.token,
        query: unpack(&request.query)?,
        limit: count(request.limit),
        page_size: count(request.page_size),
        continuation: Some(request.continuation_token).filter(|token| !token.is_empty()),
    };
    let mut send = |response| send(pb::ListResponse { response: Some(response), ..Default::default() });
    let mut each =
        |Listed { id, name }| send(Response::Result(list_response::Result { id, name, ..Default::default() }));
    match served.provider.list(cx, &request, &mut each)? {
        ListEnd::Complete => Ok(()),
        ListEnd::Unknown => send(Response::Computed(Computed::new())),
        ListEnd::More(continuation_token) => {
            send(Response::Continuation(Continuation { continuation_token, ..Default::default() }))
        }
    }
}

fn invoke_request(request: pb::InvokeRequest) -> Result<InvokeRequest> {
    Ok(InvokeRequest { token: request.tok, args: unpack(&request.args)? })
}

fn invoke_response(served: &Served, cx: &Context, answer: Result<Map>) -> Result<pb::InvokeResponse> {
    let (result, failures) = or_failures(cx, answer)?;
    Ok(pb::InvokeResponse { return_: served.pack(result, false)?, failures, ..Default::default() })
}

fn invoke(served: &Served, cx: &Context, request: pb::InvokeRequest) -> Result<pb::InvokeResponse> {
    invoke_response(served, cx, served.provider.invoke(cx, &invoke_request(request)?))
}

fn stream_invoke(
    served: &Served,
    cx: &Context,
    request: pb::InvokeRequest,
    send: Sink<pb::InvokeResponse>,
) -> Result<()> {
    let mut reply = |answer| send(invoke_response(served, cx, answer)?);
    let streamed = served.provider.stream_invoke(cx, &invoke_request(request)?, &mut |item| reply(Ok(item)));
    streamed.or_else(|error| reply(Err(error)))
}

fn call(served: &Served, cx: &Context, request: pb::CallRequest) -> Result<pb::CallResponse> {
    let outputs = request.accepts_output_values;
    let (result, failures) = or_failures(cx, served.provider.call(cx, &component::unpack_call(request)?))?;
    let return_dependencies =
        pack_dependencies(&result.dependencies, |each: &mut call_response::ReturnDependencies| &mut each.urns);
    Ok(pb::CallResponse {
        return_: served.pack(result.values, outputs)?,
        return_dependencies,
        failures,
        ..Default::default()
    })
}

fn construct(served: &Served, cx: &Context, request: pb::ConstructRequest) -> Result<pb::ConstructResponse> {
    let outputs = request.accepts_output_values;
    let Constructed { urn, state, dependencies } =
        served.provider.construct(cx, &component::unpack_construct(request)?)?;
    let state_dependencies =
        pack_dependencies(&dependencies, |each: &mut construct_response::PropertyDependencies| &mut each.urns);
    Ok(pb::ConstructResponse {
        urn: urn.to_string(),
        state: served.pack(state, outputs)?,
        state_dependencies,
        ..Default::default()
    })
}
