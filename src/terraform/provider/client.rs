//! A provider's gRPC calls, one method for each.
//!
//! The methods have protocol 6's names and messages. For a plugin on protocol 5, each request and response is
//! converted.

use grpcio::Method;
use protobuf::Message;

use crate::error::{Error, Result};
use crate::rpc::methods::{provider5, provider6};
use crate::rpc::pb::tfplugin6 as pb;
use crate::rpc::{Client, Code, Status, undecoded};
use crate::run::Context;
use crate::terraform::wire::protocol5::Convert;

/// The gRPC client of one provider plugin.
#[derive(Clone)]
pub(super) struct ProviderClient {
    client: Client,
    /// 5 or 6.
    protocol: u8,
}

/// Defines a method for each line of the form `name: PROTOCOL_5_METHOD, PROTOCOL_6_METHOD;`.
///
/// `name` is the method's name, and also that of the module with the call's `Request` and `Response`.
macro_rules! calls {
    ($($name:ident: $in_protocol_5:ident, $in_protocol_6:ident;)*) => {
        impl ProviderClient {$(
            pub(super) fn $name(&self, cx: &Context, request: pb::$name::Request) -> Result<pb::$name::Response> {
                if self.protocol == 5 {
                    Ok(self.call(cx, &provider5::$in_protocol_5, &request.convert())?.convert())
                } else {
                    self.call(cx, &provider6::$in_protocol_6, &request)
                }
            }
        )*}
    };
}

calls! {
    validate_provider_config: PREPARE_PROVIDER_CONFIG, VALIDATE_PROVIDER_CONFIG;
    configure_provider: CONFIGURE, CONFIGURE_PROVIDER;
    validate_resource_config: VALIDATE_RESOURCE_TYPE_CONFIG, VALIDATE_RESOURCE_CONFIG;
    validate_data_resource_config: VALIDATE_DATA_SOURCE_CONFIG, VALIDATE_DATA_RESOURCE_CONFIG;
    upgrade_resource_state: UPGRADE_RESOURCE_STATE, UPGRADE_RESOURCE_STATE;
    read_resource: READ_RESOURCE, READ_RESOURCE;
    plan_resource_change: PLAN_RESOURCE_CHANGE, PLAN_RESOURCE_CHANGE;
    apply_resource_change: APPLY_RESOURCE_CHANGE, APPLY_RESOURCE_CHANGE;
    import_resource_state: IMPORT_RESOURCE_STATE, IMPORT_RESOURCE_STATE;
    read_data_source: READ_DATA_SOURCE, READ_DATA_SOURCE;
    call_function: CALL_FUNCTION, CALL_FUNCTION;
    upgrade_resource_identity: UPGRADE_RESOURCE_IDENTITY, UPGRADE_RESOURCE_IDENTITY;
    move_resource_state: MOVE_RESOURCE_STATE, MOVE_RESOURCE_STATE;
    validate_list_resource_config: VALIDATE_LIST_RESOURCE_CONFIG, VALIDATE_LIST_RESOURCE_CONFIG;
    validate_action_config: VALIDATE_ACTION_CONFIG, VALIDATE_ACTION_CONFIG;
    plan_action: PLAN_ACTION, PLAN_ACTION;
    validate_ephemeral_resource_config: VALIDATE_EPHEMERAL_RESOURCE_CONFIG, VALIDATE_EPHEMERAL_RESOURCE_CONFIG;
    open_ephemeral_resource: OPEN_EPHEMERAL_RESOURCE, OPEN_EPHEMERAL_RESOURCE;
    renew_ephemeral_resource: RENEW_EPHEMERAL_RESOURCE, RENEW_EPHEMERAL_RESOURCE;
    close_ephemeral_resource: CLOSE_EPHEMERAL_RESOURCE, CLOSE_EPHEMERAL_RESOURCE;
    stop_provider: STOP, STOP_PROVIDER;
}

impl ProviderClient {
    pub(super) fn new(client: Client, protocol: u8) -> ProviderClient {
        ProviderClient { client, protocol }
    }

    pub(super) fn protocol(&self) -> u8 {
        self.protocol
    }

    /// Returns the response undecoded, in the plugin's own protocol.
    pub(super) fn get_provider_schema(&self, cx: &Context) -> Result<Vec<u8>> {
        if self.protocol == 5 {
            self.call(cx, &undecoded(provider5::GET_SCHEMA), &Default::default())
        } else {
            self.call(cx, &undecoded(provider6::GET_PROVIDER_SCHEMA), &Default::default())
        }
    }

    /// Returns the response undecoded, in the plugin's own protocol.
    pub(super) fn get_resource_identity_schemas(&self, cx: &Context) -> Result<Vec<u8>> {
        if self.protocol == 5 {
            self.call(cx, &undecoded(provider5::GET_RESOURCE_IDENTITY_SCHEMAS), &Default::default())
        } else {
            self.call(cx, &undecoded(provider6::GET_RESOURCE_IDENTITY_SCHEMAS), &Default::default())
        }
    }

    pub(super) fn list_resource(
        &self,
        cx: &Context,
        request: pb::list_resource::Request,
        mut on_event: impl FnMut(pb::list_resource::Event) -> Result<()>,
    ) -> Result<()> {
        let answer = if self.protocol == 5 {
            self.client
                .stream(&provider5::LIST_RESOURCE, &request.convert(), cx.control, |event| on_event(event.convert()))
        } else {
            self.client.stream(&provider6::LIST_RESOURCE, &request, cx.control, on_event)
        };
        answer?.map_err(|status| status_error(&status))
    }

    pub(super) fn invoke_action(
        &self,
        cx: &Context,
        request: pb::invoke_action::Request,
        mut on_event: impl FnMut(pb::invoke_action::Event) -> Result<()>,
    ) -> Result<()> {
        let answer = if self.protocol == 5 {
            self.client
                .stream(&provider5::INVOKE_ACTION, &request.convert(), cx.control, |event| on_event(event.convert()))
        } else {
            self.client.stream(&provider6::INVOKE_ACTION, &request, cx.control, on_event)
        };
        answer?.map_err(|status| status_error(&status))
    }

    /// Makes one call, and converts an error status to an [`Error`].
    fn call<Request: Message, Response: Unpin>(
        &self,
        cx: &Context,
        method: &Method<Request, Response>,
        request: &Request,
    ) -> Result<Response> {
        self.client.unary(method, request, cx.control)?.map_err(|status| status_error(&status))
    }
}

fn status_error(status: &Status) -> Error {
    match status.code() {
        Code::UNIMPLEMENTED => Error::unimplemented(),
        _ => Error::uncertain(status.message()),
    }
}
