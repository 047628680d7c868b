//! The resource monitor's service and the schema loader's, answered by a [`Monitor`]. This translates, and
//! applies the program's transforms on the way.
//!
//! Construct and Call come back to the monitor while they run, so they never queue. Every other call waits its
//! turn behind those to the same provider, which bounds the threads and lets no provider hold up another.

use std::sync::Arc;

use protobuf::well_known_types::empty::Empty;

use super::{Declaration, Monitor, Registered, Route};
use crate::error::{Error, Result};
use crate::event::Events;
use crate::provider::*;
use crate::pulumi::runtime::transforms::Transforms;
use crate::pulumi::wire::convert::{
    self, decode_dependencies, decode_struct, decode_urns, encode_dependencies, encode_struct, optional_urn,
    provider_urn,
};
use crate::pulumi::wire::status::{self, split_check_failures};
use crate::resource::Urn;
use crate::rpc::methods::{loader, resource_monitor as methods};
use crate::rpc::pb::provider::{CallResponse, InvokeResponse, call_response::ReturnDependencies};
use crate::rpc::pb::{self as messages, monitor as pb};
use crate::rpc::{Answer, CallControl, Routes, Server, WIDE_LANE};
use crate::run::Context;
use crate::sync::Signal;
use crate::value::{Map, token};

/// Aliases and `deletedWith` only say what a deployment would do, so there is nothing to honouring them.
/// Hooks are not claimed: they run around a create, update or delete, when a captured program is long gone.
const FEATURES: [&str; 8] = [
    "secrets",
    "resourceReferences",
    "outputValues",
    "aliasSpecs",
    "deletedWith",
    "parameterization",
    "transforms",
    "invokeTransforms",
];

struct Served {
    monitor: Arc<dyn Monitor>,
    events: Arc<Events>,
    transforms: Transforms,
}

/// `given_up` cuts off the calls to the program's transforms.
pub(crate) fn serve(monitor: Arc<dyn Monitor>, events: Arc<Events>, given_up: Arc<Signal>) -> Result<Server> {
    macro_rules! unary {
        ($routes:expr, $($method:path => $handler:ident in $lane:expr,)*) => {
            $routes$(.unary_in($lane, &$method, |served, request| served.answer(|cx| $handler(served, cx, request))))*
        };
    }
    let served = Arc::new(Served { monitor, events, transforms: Transforms::new(given_up) });
    let routes = unary! { Routes::new(served.clone()),
        methods::SUPPORTS_FEATURE => supports_feature in prompt,
        methods::REGISTER_PACKAGE => register_package in prompt,
        methods::REGISTER_RESOURCE_OUTPUTS => register_outputs in prompt,
        methods::REGISTER_STACK_TRANSFORM => register_transform in prompt,
        methods::REGISTER_STACK_INVOKE_TRANSFORM => register_invoke_transform in prompt,
        methods::SIGNAL_AND_WAIT_FOR_SHUTDOWN => shut_down in prompt,
        methods::REGISTER_RESOURCE => register in move |request: &_| registration_lane(&served.transforms, request),
        methods::READ_RESOURCE => read in read_lane,
        methods::INVOKE => invoke in invoke_lane,
        methods::CALL => call in |_: &_| None,
        loader::GET_SCHEMA => schema in |_: &_| Some("schemas".into()),
    };
    routes
        .stream_in(invoke_lane, &methods::STREAM_INVOKE, |served, request, send| {
            served.answer(|cx| stream_invoke(served, cx, request, send))
        })
        .serve()
}

/// The lane of the calls that wait for nothing.
fn prompt<Q>(_: &Q) -> Option<String> {
    Some(String::new())
}

fn lane(token: &str, route: [&String; 3]) -> Option<String> {
    Some(format!("{:?}", (token::package(token), route)))
}

fn invoke_lane(request: &pb::ResourceInvokeRequest) -> Option<String> {
    lane(&request.tok, [&request.provider, &request.version, &request.package_ref])
}

fn read_lane(request: &pb::ReadResourceRequest) -> Option<String> {
    lane(&request.type_, [&request.provider, &request.version, &request.package_ref])
}

fn registration_lane(transforms: &Transforms, request: &pb::RegisterResourceRequest) -> Option<String> {
    match request {
        pb::RegisterResourceRequest { remote: true, .. } => None,
        // A transform may wait for the outputs of a resource that is registered later.
        _ if transforms.may_apply_to(request) => Some(WIDE_LANE.into()),
        pb::RegisterResourceRequest { custom: true, .. } => Some("custom resources".into()),
        _ => prompt(request),
    }
}

impl Served {
    fn answer<T>(&self, handler: impl FnOnce(&Context) -> Result<T>) -> Answer<T> {
        let secrets = self.events.secrets.of_runs();
        let (stop, log) = (Signal::default(), |event| self.events.emit(event, &secrets));
        let cx = Context::new(&stop, CallControl::default(), &secrets, &log);
        handler(&cx).map_err(|error| {
            self.monitor.before_failure();
            status::to_status(error, &cx)
        })
    }
}

/// No program is sent an output value: the dependencies travel beside the properties.
fn encode_for(mut map: Map, secrets: bool, references: bool) -> Result<Option<Vec<u8>>> {
    lower(&mut map, Capabilities { secrets, references, ..Capabilities::default() });
    encode_struct(&map)
}

fn route(provider: &str, version: &str, package_ref: String) -> Result<Route> {
    let malformed = || Error::Invalid(format!("{provider:?} is no reference to a provider"));
    let provider = (!provider.is_empty()).then(|| provider_urn(provider).ok_or_else(malformed)).transpose()?;
    let package = Some(package_ref).filter(|reference| !reference.is_empty());
    Ok(Route { provider, version: convert::optional_version(version)?, package })
}

fn supports_feature(
    _: &Served,
    _: &Context,
    request: pb::SupportsFeatureRequest,
) -> Result<pb::SupportsFeatureResponse> {
    Ok(pb::SupportsFeatureResponse { has_support: FEATURES.contains(&request.id.as_str()), ..Default::default() })
}

/// The program offers to stay for hooks, and there are none.
fn shut_down(_: &Served, _: &Context, _: Empty) -> Result<Empty> {
    Ok(Empty::new())
}

fn register_transform(served: &Served, _: &Context, transform: pb::Callback) -> Result<Empty> {
    served.transforms.add_for_resources(transform);
    Ok(Empty::new())
}

fn register_invoke_transform(served: &Served, _: &Context, transform: pb::Callback) -> Result<Empty> {
    served.transforms.add_for_invokes(transform);
    Ok(Empty::new())
}

fn register_package(
    served: &Served,
    _: &Context,
    request: pb::RegisterPackageRequest,
) -> Result<pb::RegisterPackageResponse> {
    if let Some(extension) = request.extension.as_ref() {
        return Err(Error::Invalid(format!("{} is an extension package, which is not supported", extension.name)));
    }
    let parameters = request.parameterization.into_option().map(|given| (given.name, given.version, given.value));
    let source = convert::decode_package_source(request.name, &request.version, parameters)?;
    Ok(pb::RegisterPackageResponse { ref_: served.monitor.register_package(source)?, ..Default::default() })
}

fn schema(
    served: &Served,
    _: &Context,
    request: messages::loader::GetSchemaRequest,
) -> Result<messages::loader::GetSchemaResponse> {
    let parameters = request.parameterization.into_option().map(|given| (given.name, given.version, given.value));
    let schema =
        served.monitor.schema(convert::decode_package_source(request.package, &request.version, parameters)?)?;
    Ok(messages::loader::GetSchemaResponse { schema: schema.into_bytes(), ..Default::default() })
}

fn invoke_request(served: &Served, mut request: pb::ResourceInvokeRequest) -> Result<(Route, InvokeRequest)> {
    if served.transforms.has_any_for_invokes() {
        served.monitor.before_transform(&decode_struct(&request.args)?);
        served.transforms.apply_to_invoke(&mut request)?;
    }
    let route = route(&request.provider, &request.version, request.package_ref)?;
    Ok((route, InvokeRequest { token: request.tok, args: decode_struct(&request.args)? }))
}

fn invoke(served: &Served, cx: &Context, request: pb::ResourceInvokeRequest) -> Result<pb::ResourceInvokeResponse> {
    let (references, (route, request)) = (request.accept_resources, invoke_request(served, request)?);
    let (result, failures) = refusal(served, cx, served.monitor.invoke(&route, request))?;
    Ok(pb::ResourceInvokeResponse { return_: encode_for(result, true, references)?, failures, ..Default::default() })
}

fn stream_invoke(
    served: &Served,
    cx: &Context,
    request: pb::ResourceInvokeRequest,
    send: Sink<InvokeResponse>,
) -> Result<()> {
    let (references, (route, request)) = (request.accept_resources, invoke_request(served, request)?);
    let mut reply = |answer| {
        let (result, failures) = refusal(served, cx, answer)?;
        send(InvokeResponse { return_: encode_for(result, true, references)?, failures, ..Default::default() })
    };
    served.monitor.stream_invoke(&route, request, &mut |item| reply(Ok(item))).or_else(|error| reply(Err(error)))
}

fn call(served: &Served, cx: &Context, request: pb::ResourceCallRequest) -> Result<CallResponse> {
    let route = route(&request.provider, &request.version, request.package_ref)?;
    let dependencies = decode_dependencies(request.arg_dependencies, |each| each.urns);
    let request =
        CallRequest { token: request.tok, args: decode_struct(&request.args)?, dependencies, ..Default::default() };
    let (result, failures) = refusal(served, cx, served.monitor.call(&route, request))?;
    let return_dependencies = encode_dependencies(&result.dependencies, |each: &mut ReturnDependencies| &mut each.urns);
    Ok(CallResponse {
        return_: encode_for(result.values, true, true)?,
        return_dependencies,
        failures,
        ..Default::default()
    })
}

/// Refused arguments are a failure too, though they travel as an answer.
fn refusal<T: Default>(
    served: &Served,
    cx: &Context,
    answer: Result<T>,
) -> Result<(T, Vec<messages::provider::CheckFailure>)> {
    split_check_failures(cx, answer.inspect_err(|_| served.monitor.before_failure()))
}

fn read(served: &Served, _: &Context, request: pb::ReadResourceRequest) -> Result<pb::ReadResourceResponse> {
    let inheritance = served.transforms.inheritance_through_read(&request.parent);
    let options = ResourceOptions {
        parent: optional_urn(request.parent),
        depends_on: decode_urns(request.dependencies),
        additional_secret_outputs: request.additional_secret_outputs,
        ..ResourceOptions::default()
    };
    let resource = Declaration {
        token: request.type_,
        name: request.name,
        custom: true,
        inputs: decode_struct(&request.properties)?,
        options,
        route: route(&request.provider, &request.version, request.package_ref)?,
        ..Declaration::default()
    };
    let found = served.monitor.read(request.id, resource)?;
    served.transforms.pass_to_children(&found.urn, inheritance);
    let properties = encode_for(found.state, request.accept_secrets, request.accept_resources)?;
    Ok(pb::ReadResourceResponse { urn: found.urn.to_string(), id: found.id, properties, ..Default::default() })
}

fn register(
    served: &Served,
    _: &Context,
    mut request: pb::RegisterResourceRequest,
) -> Result<pb::RegisterResourceResponse> {
    use pb::register_resource_response::PropertyDependencies;
    if served.transforms.may_apply_to(&request) {
        served.monitor.before_transform(&decode_struct(&request.object)?);
    }
    let inheritance = served.transforms.apply_to_resource(&mut request)?;
    let delete_first = request.delete_before_replace;
    let others = other_options(&request);
    let options = convert::decode_options!(
        request,
        delete_before_replace: (request.delete_before_replace_defined || delete_first).then_some(delete_first),
        import: Some(request.import_id).filter(|id| !id.is_empty()),
        env_var_mappings: request.env_var_mappings.into_iter().collect(),
        others
    );
    let Registered { urn, id, state, dependencies } = served.monitor.register(Declaration {
        token: request.type_,
        name: request.name,
        custom: request.custom,
        remote: request.remote,
        inputs: decode_struct(&request.object)?,
        dependencies: decode_dependencies(request.property_dependencies, |each| each.urns),
        options,
        route: route(&request.provider, &request.version, request.package_ref)?,
    })?;
    served.transforms.pass_to_children(&urn, inheritance);
    Ok(pb::RegisterResourceResponse {
        urn: urn.to_string(),
        id,
        object: encode_for(state, request.accept_secrets, request.accept_resources)?,
        property_dependencies: encode_dependencies(&dependencies, |each: &mut PropertyDependencies| &mut each.urns),
        ..Default::default()
    })
}

/// The names of the options that would change how a resource is treated, and that nothing here reads.
fn other_options(request: &pb::RegisterResourceRequest) -> Vec<String> {
    // SDKs send null for no trigger.
    let has_trigger = request.replacement_trigger.kind.is_some() && !request.replacement_trigger.has_null_value();
    let options = [
        ("hooks", protobuf::Message::compute_size(&*request.hooks) > 0),
        ("hideDiffs", !request.hide_diffs.is_empty()),
        ("replaceWith", !request.replace_with.is_empty()),
        ("replacementTrigger", has_trigger),
        ("stateMigrations", !request.state_migrations.is_empty()),
    ];
    options.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name.into()).collect()
}

fn register_outputs(served: &Served, _: &Context, request: pb::RegisterResourceOutputsRequest) -> Result<Empty> {
    served
        .monitor
        .register_outputs(&Urn::verbatim(request.urn), decode_struct(&request.outputs)?)
        .map(|()| Empty::new())
}
