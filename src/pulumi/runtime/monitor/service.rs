//! The handlers of the `ResourceMonitor` and `Loader` services. Each decodes a request, applies the program's
//! transforms, and passes the result to a [`Monitor`].

use std::sync::Arc;

use protobuf::well_known_types::empty::Empty;

use super::transforms::{Transforms, delete_before_replace};
use super::{Declaration, Monitor, Registered, Route, lanes};
use crate::error::{Error, Result};
use crate::event::{Event, Events};
use crate::provider::*;
use crate::pulumi::wire::convert::{
    self, decode_dependencies, decode_struct, decode_urns, encode_dependencies, encode_simplified, optional_string,
    optional_urn, provider_urn,
};
use crate::pulumi::wire::status::{self, split_check_failures};
use crate::resource::Urn;
use crate::rpc::methods::{loader, resource_monitor as methods};
use crate::rpc::pb::provider::{CallResponse, CheckFailure, InvokeResponse, call_response::ReturnDependencies};
use crate::rpc::pb::{self as messages, monitor as pb};
use crate::rpc::{Answer, CallControl, Routes, Server};
use crate::run::{Context, Run};
use crate::sync::Signal;

/// The features that SupportsFeature claims.
///
/// Aliases and `deletedWith` only affect what a deployment would do, so supporting them takes no work here. Hooks are
/// not claimed: they run around a create, update or delete, and by then a captured program has exited.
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

/// What the handlers share.
struct MonitorService {
    monitor: Arc<dyn Monitor>,
    events: Arc<Events>,
    run: Run,
    transforms: Transforms,
}

/// Starts the server on a free loopback port. A stop of `run` aborts the calls that it makes to the program's transforms.
pub(crate) fn serve(monitor: Arc<dyn Monitor>, events: Arc<Events>, run: &Run) -> Result<Server> {
    // Adds a route for each line of the form `METHOD => handler in lane`.
    macro_rules! unary {
        ($routes:expr, $($method:path => $handler:ident in $lane:expr,)*) => {
            $routes$(.unary_in_lane($lane, &$method, |service, request| {
                service.answer(|cx| $handler(service, cx, request))
            }))*
        };
    }
    let transforms = Transforms::new(run.stopped().clone());
    let service = Arc::new(MonitorService { monitor, events, run: run.non_owning(), transforms });
    let routes = unary! { Routes::new(service.clone()),
        methods::SUPPORTS_FEATURE => supports_feature in lanes::quick,
        methods::REGISTER_PACKAGE => register_package in lanes::quick,
        methods::REGISTER_RESOURCE_OUTPUTS => register_outputs in lanes::quick,
        methods::REGISTER_STACK_TRANSFORM => register_transform in lanes::quick,
        methods::REGISTER_STACK_INVOKE_TRANSFORM => register_invoke_transform in lanes::quick,
        methods::SIGNAL_AND_WAIT_FOR_SHUTDOWN => shut_down in lanes::quick,
        methods::REGISTER_RESOURCE => register in move |request: &_| lanes::register(&service.transforms, request),
        methods::READ_RESOURCE => read in lanes::read,
        methods::INVOKE => invoke in lanes::invoke,
        methods::CALL => call in lanes::unqueued,
        loader::GET_SCHEMA => schema in lanes::schemas,
    };
    routes
        .stream_in_lane(lanes::invoke, &methods::STREAM_INVOKE, |service, request, send| {
            service.answer(|cx| stream_invoke(service, cx, request, send))
        })
        .serve()
}

impl MonitorService {
    /// Like [`split_check_failures`], but first calls [`Monitor::before_failure`] for an error.
    ///
    /// Refused arguments are a failure too, but they are sent in a response, so [`Self::answer`] never sees them.
    fn split_failures<T: Default>(&self, cx: &Context, result: Result<T>) -> Result<(T, Vec<CheckFailure>)> {
        if result.is_err() {
            self.monitor.before_failure();
        }
        split_check_failures(cx, result)
    }

    /// Runs a handler with a new context, and turns its error into a status.
    fn answer<T>(&self, handler: impl FnOnce(&Context) -> Result<T>) -> Answer<T> {
        let secrets = self.events.secrets.of_run(self.run.secret_sets());
        let stop = Signal::default();
        let log = |event| self.events.emit(Event { run: Some(self.run.id()), ..event }, &secrets);
        let cx = Context::new(&stop, CallControl::default(), &secrets, &log);
        handler(&cx).map_err(|error| {
            self.monitor.before_failure();
            status::to_status(error, &cx)
        })
    }
}

/// The kinds of special value that a program may be sent.
///
/// It never gets output values, since a response has separate fields for dependencies.
const SECRETS_AND_REFERENCES: Capabilities =
    Capabilities { secrets: true, references: true, outputs: false, preview: false, autonaming: false };

fn decode_route(provider_reference: &str, version: &str, package_ref: String) -> Result<Route> {
    let provider = provider_urn(provider_reference);
    if provider.is_none() && !provider_reference.is_empty() {
        return Err(Error::Invalid(format!("{provider_reference:?} is not a reference to a provider")));
    }
    Ok(Route { provider, version: convert::optional_version(version)?, package: optional_string(package_ref) })
}

fn supports_feature(
    _: &MonitorService,
    _: &Context,
    request: pb::SupportsFeatureRequest,
) -> Result<pb::SupportsFeatureResponse> {
    Ok(pb::SupportsFeatureResponse { has_support: FEATURES.contains(&request.id.as_str()), ..Default::default() })
}

/// Answers SignalAndWaitForShutdown at once. The program would stay alive to run hooks, and those are not supported.
fn shut_down(_: &MonitorService, _: &Context, _: Empty) -> Result<Empty> {
    Ok(Empty::new())
}

fn register_transform(service: &MonitorService, _: &Context, transform: pb::Callback) -> Result<Empty> {
    service.transforms.add_for_resources(transform);
    Ok(Empty::new())
}

fn register_invoke_transform(service: &MonitorService, _: &Context, transform: pb::Callback) -> Result<Empty> {
    service.transforms.add_for_invokes(transform);
    Ok(Empty::new())
}

fn register_package(
    service: &MonitorService,
    _: &Context,
    request: pb::RegisterPackageRequest,
) -> Result<pb::RegisterPackageResponse> {
    if let Some(extension) = request.extension.as_ref() {
        return Err(Error::Invalid(format!("{} is an extension package, which is not supported", extension.name)));
    }
    let parameters = request.parameterization.into_option().map(|given| (given.name, given.version, given.value));
    let source = convert::decode_package_source(request.name, &request.version, parameters)?;
    Ok(pb::RegisterPackageResponse { ref_: service.monitor.register_package(source)?, ..Default::default() })
}

fn schema(
    service: &MonitorService,
    _: &Context,
    request: messages::loader::GetSchemaRequest,
) -> Result<messages::loader::GetSchemaResponse> {
    let parameters = request.parameterization.into_option().map(|given| (given.name, given.version, given.value));
    let schema =
        service.monitor.schema(convert::decode_package_source(request.package, &request.version, parameters)?)?;
    Ok(messages::loader::GetSchemaResponse { schema: schema.into_bytes(), ..Default::default() })
}

/// Applies the program's transforms to a request, and decodes the result.
fn transform_invoke(
    service: &MonitorService,
    mut request: pb::ResourceInvokeRequest,
) -> Result<(Route, InvokeRequest)> {
    if service.transforms.has_any_for_invokes() {
        service.monitor.before_transform(&decode_struct(&request.args)?);
        service.transforms.apply_to_invoke(&mut request)?;
    }
    let route = decode_route(&request.provider, &request.version, request.package_ref)?;
    Ok((route, InvokeRequest { token: request.tok, args: decode_struct(&request.args)? }))
}

fn invoke(
    service: &MonitorService,
    cx: &Context,
    request: pb::ResourceInvokeRequest,
) -> Result<pb::ResourceInvokeResponse> {
    let accepted = Capabilities { references: request.accept_resources, ..SECRETS_AND_REFERENCES };
    let (route, request) = transform_invoke(service, request)?;
    let (result, failures) = service.split_failures(cx, service.monitor.invoke(&route, request))?;
    Ok(pb::ResourceInvokeResponse { return_: encode_simplified(result, accepted)?, failures, ..Default::default() })
}

fn stream_invoke(
    service: &MonitorService,
    cx: &Context,
    request: pb::ResourceInvokeRequest,
    send: Sink<InvokeResponse>,
) -> Result<()> {
    let accepted = Capabilities { references: request.accept_resources, ..SECRETS_AND_REFERENCES };
    let (route, request) = transform_invoke(service, request)?;
    let mut reply = |answer| {
        let (result, failures) = service.split_failures(cx, answer)?;
        send(InvokeResponse { return_: encode_simplified(result, accepted)?, failures, ..Default::default() })
    };
    match service.monitor.stream_invoke(&route, request, &mut |item| reply(Ok(item))) {
        Ok(()) => Ok(()),
        // Refused arguments are sent as one more response. Any other error fails the call.
        Err(error) => reply(Err(error)),
    }
}

fn call(service: &MonitorService, cx: &Context, request: pb::ResourceCallRequest) -> Result<CallResponse> {
    let route = decode_route(&request.provider, &request.version, request.package_ref)?;
    let dependencies = decode_dependencies(request.arg_dependencies, |each| each.urns);
    let request =
        CallRequest { token: request.tok, args: decode_struct(&request.args)?, dependencies, ..Default::default() };
    let (result, failures) = service.split_failures(cx, service.monitor.call(&route, request))?;
    let return_dependencies = encode_dependencies(&result.dependencies, |each: &mut ReturnDependencies| &mut each.urns);
    Ok(CallResponse {
        return_: encode_simplified(result.values, SECRETS_AND_REFERENCES)?,
        return_dependencies,
        failures,
        ..Default::default()
    })
}

fn read(service: &MonitorService, _: &Context, request: pb::ReadResourceRequest) -> Result<pb::ReadResourceResponse> {
    let accepted = Capabilities {
        secrets: request.accept_secrets,
        references: request.accept_resources,
        ..Capabilities::default()
    };
    let inheritance = service.transforms.inheritance_through_read(&request.parent);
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
        route: decode_route(&request.provider, &request.version, request.package_ref)?,
        ..Declaration::default()
    };
    let found = service.monitor.read(request.id, resource)?;
    service.transforms.pass_to_children(&found.urn, inheritance);
    let properties = encode_simplified(found.state, accepted)?;
    Ok(pb::ReadResourceResponse { urn: found.urn.to_string(), id: found.id, properties, ..Default::default() })
}

fn register(
    service: &MonitorService,
    _: &Context,
    mut request: pb::RegisterResourceRequest,
) -> Result<pb::RegisterResourceResponse> {
    use pb::register_resource_response::PropertyDependencies;
    if service.transforms.may_apply_to(&request) {
        service.monitor.before_transform(&decode_struct(&request.object)?);
    }
    let inheritance = service.transforms.apply_to_resource(&mut request)?;
    let accepted = Capabilities {
        secrets: request.accept_secrets,
        references: request.accept_resources,
        ..Capabilities::default()
    };
    let delete_before_replace = delete_before_replace(&request);
    let unsupported = unsupported_options(&request);
    let options = convert::decode_options!(
        request,
        delete_before_replace,
        import: optional_string(request.import_id),
        env_var_mappings: request.env_var_mappings.into_iter().collect(),
        others: unsupported
    );
    let Registered { urn, id, state, dependencies } = service.monitor.register(Declaration {
        token: request.type_,
        name: request.name,
        custom: request.custom,
        remote: request.remote,
        inputs: decode_struct(&request.object)?,
        dependencies: decode_dependencies(request.property_dependencies, |each| each.urns),
        options,
        route: decode_route(&request.provider, &request.version, request.package_ref)?,
    })?;
    service.transforms.pass_to_children(&urn, inheritance);
    Ok(pb::RegisterResourceResponse {
        urn: urn.to_string(),
        id,
        object: encode_simplified(state, accepted)?,
        property_dependencies: encode_dependencies(&dependencies, |each: &mut PropertyDependencies| &mut each.urns),
        ..Default::default()
    })
}

/// Returns the names of the options that a request sets, but that nothing here supports.
fn unsupported_options(request: &pb::RegisterResourceRequest) -> Vec<String> {
    // SDKs send a null value when there is no trigger.
    let has_trigger = request.replacement_trigger.kind.is_some() && !request.replacement_trigger.has_null_value();
    let options = [
        ("hooks", protobuf::Message::compute_size(&*request.hooks) > 0),
        ("hideDiffs", !request.hide_diffs.is_empty()),
        ("replaceWith", !request.replace_with.is_empty()),
        ("replacementTrigger", has_trigger),
        ("stateMigrations", !request.state_migrations.is_empty()),
    ];
    let mut names = Vec::new();
    for (name, is_set) in options {
        if is_set {
            names.push(name.into());
        }
    }
    names
}

fn register_outputs(
    service: &MonitorService,
    _: &Context,
    request: pb::RegisterResourceOutputsRequest,
) -> Result<Empty> {
    service.monitor.register_outputs(&Urn::verbatim(request.urn), decode_struct(&request.outputs)?)?;
    Ok(Empty::new())
}
