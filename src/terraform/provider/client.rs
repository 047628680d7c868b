//! A provider's gRPC calls, one method for each.
//!
//! The methods have protocol 6's names and messages. For a plugin on protocol 5, each request and response is
//! converted. Recordings and traces have only protocol 6.

use std::sync::Arc;

use grpcio::Method;
use parking_lot::RwLock;
use protobuf::Message;

use super::dialect::TerraformDialect;
use super::schemas::ProviderSchemas;
use crate::error::{Error, Result};
use crate::recording::{Call, Connection, Dialect, MethodTypes};
use crate::rpc::methods::{provider5, provider6};
use crate::rpc::pb::tfplugin6 as pb;
use crate::rpc::{Answer, Client, Code, Status, undecoded};
use crate::run::Context;
use crate::terraform::wire::protocol5::Convert;
use crate::value::Map;

/// The gRPC client of one provider plugin.
#[derive(Clone)]
pub(super) struct ProviderClient {
    pub(super) connection: Connection,
    /// 5 or 6.
    protocol: u8,
    /// The schemas that are in use, by which a recording decodes values. There are none at first.
    schemas: Arc<RwLock<Option<Arc<ProviderSchemas>>>>,
}

/// Defines a method for each line of the form `name: PROTOCOL_5_METHOD, PROTOCOL_6_METHOD;`.
///
/// `name` is the method's name, and also that of the module with the call's `Request` and `Response`.
macro_rules! calls {
    ($($name:ident: $in_protocol_5:ident, $in_protocol_6:ident;)*) => {
        /// The paths of the calls that [`ProviderClient::send_encoded`] can make.
        pub(crate) const RAW_METHODS: &[&str] = &[$(provider6::$in_protocol_6.name),*];

        impl ProviderClient {
            $(pub(super) fn $name(&self, cx: &Context, request: pb::$name::Request) -> Result<pb::$name::Response> {
                let answer = self.unary(cx, &provider5::$in_protocol_5, &provider6::$in_protocol_6, request)?;
                answer.map_err(|status| status_error(&status))
            })*

            /// Makes the call that has this path in protocol 6, with its messages encoded in that protocol.
            pub(super) fn send_encoded(&self, cx: &Context, method: &str, request: &[u8]) -> Result<Answer<Vec<u8>>> {
                $(if method == provider6::$in_protocol_6.name {
                    let request = Message::parse_from_bytes(request).map_err(Error::failed)?;
                    let answer = self.unary(cx, &provider5::$in_protocol_5, &provider6::$in_protocol_6, request)?;
                    return Ok(answer.map(|response| response.write_to_bytes().unwrap_or_default()));
                })*
                Err(Error::unimplemented())
            }
        }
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
    pub(super) fn new(connection: Connection, protocol: u8) -> ProviderClient {
        ProviderClient { connection, protocol, schemas: Arc::default() }
    }

    pub(super) fn protocol(&self) -> u8 {
        self.protocol
    }

    pub(super) fn use_schemas(&self, schemas: &Arc<ProviderSchemas>) {
        *self.schemas.write() = Some(schemas.clone());
    }

    /// Returns the response undecoded, in the plugin's own protocol.
    pub(super) fn get_provider_schema(&self, cx: &Context) -> Result<Vec<u8>> {
        self.get_schemas(cx, provider5::GET_SCHEMA, provider6::GET_PROVIDER_SCHEMA)
    }

    /// Returns the response undecoded, in the plugin's own protocol.
    pub(super) fn get_resource_identity_schemas(&self, cx: &Context) -> Result<Vec<u8>> {
        self.get_schemas(cx, provider5::GET_RESOURCE_IDENTITY_SCHEMAS, provider6::GET_RESOURCE_IDENTITY_SCHEMAS)
    }

    pub(super) fn list_resource(
        &self,
        cx: &Context,
        request: pb::list_resource::Request,
        mut on_event: impl FnMut(pb::list_resource::Event) -> Result<()>,
    ) -> Result<()> {
        self.stream(cx, &provider5::LIST_RESOURCE, &provider6::LIST_RESOURCE, request, &mut on_event)
    }

    pub(super) fn invoke_action(
        &self,
        cx: &Context,
        request: pb::invoke_action::Request,
        mut on_event: impl FnMut(pb::invoke_action::Event) -> Result<()>,
    ) -> Result<()> {
        self.stream(cx, &provider5::INVOKE_ACTION, &provider6::INVOKE_ACTION, request, &mut on_event)
    }

    /// Makes one of the two calls for schemas. A recording has only excerpts of those, which a mock answers with.
    fn get_schemas<Q5: Message, R5, Q6: Message, R6>(
        &self,
        cx: &Context,
        in_protocol_5: Method<Q5, R5>,
        in_protocol_6: Method<Q6, R6>,
    ) -> Result<Vec<u8>> {
        let name = in_protocol_6.name;
        if let Some(excerpts) = self.connection.mocked_schema() {
            let is_for_identities = name == provider6::GET_RESOURCE_IDENTITY_SCHEMAS.name;
            let mut response: Map = excerpts.clone();
            response.retain(|field, _| (field == "identitySchemas") == is_for_identities);
            return MethodTypes::of(name).ok_or_else(Error::unimplemented)?.write_response(&response);
        }
        let answer = self.connection.unrecorded(name, |client| {
            if self.protocol == 5 {
                client.unary(&undecoded(in_protocol_5), &Q5::new(), cx.control)
            } else {
                client.unary(&undecoded(in_protocol_6), &Q6::new(), cx.control)
            }
        });
        answer?.map_err(|status| status_error(&status))
    }

    fn unary<Q5: Message, R5: Convert<R6> + Unpin, Q6: Message + Convert<Q5>, R6: Message + Unpin>(
        &self,
        cx: &Context,
        in_protocol_5: &Method<Q5, R5>,
        in_protocol_6: &Method<Q6, R6>,
        request: Q6,
    ) -> Result<Answer<R6>> {
        let send = |client: &Client, request: Q6| {
            if self.protocol == 5 {
                Ok(client.unary(in_protocol_5, &request.convert(), cx.control)?.map(R5::convert))
            } else {
                client.unary(in_protocol_6, &request, cx.control)
            }
        };
        // A request is copied only if someone is to look at it.
        if let Some(client) = self.connection.unwatched_client() {
            return send(client, request);
        }
        self.with_call(cx, in_protocol_6.name, |call| {
            self.connection.unary(call, &request, |client| send(client, request.clone()))
        })
    }

    fn stream<Q5: Message, R5: Convert<R6>, Q6: Message + Convert<Q5>, R6: Message>(
        &self,
        cx: &Context,
        in_protocol_5: &Method<Q5, R5>,
        in_protocol_6: &Method<Q6, R6>,
        request: Q6,
        on_event: &mut dyn FnMut(R6) -> Result<()>,
    ) -> Result<()> {
        let answer = self.with_call(cx, in_protocol_6.name, |call| {
            self.connection.stream(call, &request, on_event, |client, on_event| {
                if self.protocol == 5 {
                    client.stream(in_protocol_5, &request.clone().convert(), cx.control, |event| {
                        on_event(event.convert())
                    })
                } else {
                    client.stream(in_protocol_6, &request, cx.control, on_event)
                }
            })
        });
        answer?.map_err(|status| status_error(&status))
    }

    fn with_call<T>(&self, cx: &Context, method: &'static str, make: impl FnOnce(Call<'_>) -> T) -> T {
        let schemas = self.schemas.read().clone();
        let dialect = schemas.map(|schemas| TerraformDialect::new(schemas, method, !cx.secrets.names().is_empty()));
        make(Call { cx, method, dialect: dialect.as_ref().map(|dialect| dialect as &dyn Dialect) })
    }
}

fn status_error(status: &Status) -> Error {
    match status.code() {
        Code::UNIMPLEMENTED => Error::unimplemented(),
        _ => Error::uncertain(status.message()),
    }
}
