//! Encodes and decodes the requests of Construct, which builds a component, and of Call, which runs a method.

use crate::error::Result;
use crate::provider::{self, CallRequest, ConstructRequest, Deployment};
use crate::pulumi::wire::convert::{
    decode_config, decode_dependencies, decode_options, decode_struct, encode_config, encode_dependencies,
    encode_struct, encode_urns,
};
use crate::resource::Urn;
use crate::rpc::pb::provider::construct_request::{CustomTimeouts, PropertyDependencies};
use crate::rpc::pb::provider::{self as pb, call_request::ArgumentDependencies};

/// Returns a `CallRequest` or `ConstructRequest` with the fields of a [`Deployment`] set.
///
/// It is a macro because the two messages have the same fields but share no type.
macro_rules! encode_deployment {
    ($message:ty, $deployment:expr) => {{
        let deployment: Deployment = $deployment.clone();
        let mut message = <$message>::new();
        message.organization = deployment.organization;
        message.project = deployment.project;
        message.stack = deployment.stack;
        (message.config, message.config_secret_keys) = encode_config(&deployment.config);
        message.dry_run = deployment.dry_run;
        message.parallel = deployment.parallel;
        message.monitor_endpoint = deployment.monitor;
        message.accepts_output_values = true;
        message
    }};
}

/// Returns the [`Deployment`] in the fields of a `CallRequest` or `ConstructRequest`.
macro_rules! decode_deployment {
    ($message:ident) => {
        Deployment {
            organization: $message.organization,
            project: $message.project,
            stack: $message.stack,
            config: decode_config($message.config, &$message.config_secret_keys),
            dry_run: $message.dry_run,
            parallel: $message.parallel,
            monitor: $message.monitor_endpoint,
        }
    };
}

pub(super) fn encode_call(request: &CallRequest) -> Result<pb::CallRequest> {
    Ok(pb::CallRequest {
        tok: request.token.clone(),
        args: encode_struct(&request.args)?,
        arg_dependencies: encode_dependencies(&request.dependencies, |each: &mut ArgumentDependencies| &mut each.urns),
        ..encode_deployment!(pb::CallRequest, request.deployment)
    })
}

pub(super) fn decode_call(message: pb::CallRequest) -> Result<CallRequest> {
    Ok(CallRequest {
        token: message.tok,
        args: decode_struct(&message.args)?,
        dependencies: decode_dependencies(message.arg_dependencies, |each| each.urns),
        deployment: decode_deployment!(message),
    })
}

pub(super) fn encode_construct(request: &ConstructRequest) -> Result<pb::ConstructRequest> {
    let options = request.options.clone();
    let urn_string = |urn: Option<Urn>| urn.map(|urn| urn.as_str().to_owned()).unwrap_or_default();
    let timeouts = options.timeouts.map(|provider::CustomTimeouts { create, update, delete }| CustomTimeouts {
        create,
        update,
        delete,
        ..Default::default()
    });
    Ok(pb::ConstructRequest {
        type_: request.token.clone(),
        name: request.name.clone(),
        inputs: encode_struct(&request.inputs)?,
        input_dependencies: encode_dependencies(&request.dependencies, |each: &mut PropertyDependencies| {
            &mut each.urns
        }),
        parent: urn_string(options.parent),
        dependencies: encode_urns(&options.depends_on),
        providers: options.providers.into_iter().collect(),
        protect: options.protect,
        retain_on_delete: options.retain_on_delete,
        delete_before_replace: options.delete_before_replace,
        deleted_with: urn_string(options.deleted_with),
        ignore_changes: options.ignore_changes,
        replace_on_changes: options.replace_on_changes,
        additional_secret_outputs: options.additional_secret_outputs,
        custom_timeouts: timeouts.into(),
        ..encode_deployment!(pb::ConstructRequest, request.deployment)
    })
}

pub(super) fn decode_construct(message: pb::ConstructRequest) -> Result<ConstructRequest> {
    let options =
        decode_options!(message, delete_before_replace: message.delete_before_replace, ..ResourceOptions::default());
    Ok(ConstructRequest {
        token: message.type_,
        name: message.name,
        inputs: decode_struct(&message.inputs)?,
        dependencies: decode_dependencies(message.input_dependencies, |each| each.urns),
        options,
        deployment: decode_deployment!(message),
    })
}
