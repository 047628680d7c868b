//! Call and Construct requests to and from the wire.

use crate::error::Result;
use crate::provider::{self, CallRequest, ConstructRequest, Deployment};
use crate::pulumi::wire::convert::{
    pack, pack_config, pack_dependencies, texts, unpack, unpack_config, unpack_dependencies, unpack_options,
};
use crate::resource::Urn;
use crate::rpc::pb::provider::construct_request::{CustomTimeouts, PropertyDependencies};
use crate::rpc::pb::provider::{self as pb, call_request::ArgumentDependencies};

/// The two messages have the same fields for a deployment, but share no type.
macro_rules! pack_deployment {
    ($message:ty, $deployment:expr) => {{
        let Deployment { organization, project, stack, config, dry_run, parallel, monitor } = $deployment.clone();
        let mut message = <$message>::new();
        (message.organization, message.project, message.stack) = (organization, project, stack);
        (message.config, message.config_secret_keys) = pack_config(&config);
        (message.dry_run, message.parallel, message.monitor_endpoint) = (dry_run, parallel, monitor);
        message.accepts_output_values = true;
        message
    }};
}

macro_rules! unpack_deployment {
    ($message:ident) => {
        Deployment {
            organization: $message.organization,
            project: $message.project,
            stack: $message.stack,
            config: unpack_config($message.config, &$message.config_secret_keys),
            dry_run: $message.dry_run,
            parallel: $message.parallel,
            monitor: $message.monitor_endpoint,
        }
    };
}

pub(crate) fn pack_call(request: &CallRequest) -> Result<pb::CallRequest> {
    Ok(pb::CallRequest {
        tok: request.token.clone(),
        args: pack(&request.args)?,
        arg_dependencies: pack_dependencies(&request.dependencies, |each: &mut ArgumentDependencies| &mut each.urns),
        ..pack_deployment!(pb::CallRequest, request.deployment)
    })
}

pub(crate) fn unpack_call(message: pb::CallRequest) -> Result<CallRequest> {
    Ok(CallRequest {
        token: message.tok,
        args: unpack(&message.args)?,
        dependencies: unpack_dependencies(message.arg_dependencies, |each| each.urns),
        deployment: unpack_deployment!(message),
    })
}

pub(crate) fn pack_construct(request: &ConstructRequest) -> Result<pb::ConstructRequest> {
    let options = request.options.clone();
    let text = |urn: Option<Urn>| urn.map(|urn| urn.as_str().to_owned()).unwrap_or_default();
    let timeouts = options.timeouts.map(|provider::CustomTimeouts { create, update, delete }| CustomTimeouts {
        create,
        update,
        delete,
        ..Default::default()
    });
    Ok(pb::ConstructRequest {
        type_: request.token.clone(),
        name: request.name.clone(),
        inputs: pack(&request.inputs)?,
        input_dependencies: pack_dependencies(&request.dependencies, |each: &mut PropertyDependencies| &mut each.urns),
        parent: text(options.parent),
        dependencies: texts(&options.depends_on),
        providers: options.providers.into_iter().collect(),
        protect: options.protect,
        retain_on_delete: options.retain_on_delete,
        delete_before_replace: options.delete_before_replace,
        deleted_with: text(options.deleted_with),
        ignore_changes: options.ignore_changes,
        replace_on_changes: options.replace_on_changes,
        additional_secret_outputs: options.additional_secret_outputs,
        custom_timeouts: timeouts.into(),
        ..pack_deployment!(pb::ConstructRequest, request.deployment)
    })
}

pub(crate) fn unpack_construct(message: pb::ConstructRequest) -> Result<ConstructRequest> {
    let options =
        unpack_options!(message, delete_before_replace: message.delete_before_replace, ..ResourceOptions::default());
    Ok(ConstructRequest {
        token: message.type_,
        name: message.name,
        inputs: unpack(&message.inputs)?,
        dependencies: unpack_dependencies(message.input_dependencies, |each| each.urns),
        options,
        deployment: unpack_deployment!(message),
    })
}
