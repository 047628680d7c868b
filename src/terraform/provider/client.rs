//! A provider's calls, one for one, in whichever protocol it speaks.

use grpcio::Method;
use protobuf::Message;
use protobuf::well_known_types::empty::Empty;

use crate::error::{Error, Result};
use crate::rpc::methods::{provider5, provider6};
use crate::rpc::pb::tfplugin5::*;
use crate::rpc::{CallControl, Client, Code};
use crate::run::Context;

macro_rules! calls {
    ($($name:ident: $request:ty => $response:ty = $five:ident, $six:ident;)*) => {
        impl Calls {$(
            pub(super) fn $name(&self, cx: &Context, request: &$request) -> Result<$response> {
                self.call(cx, if self.protocol == 5 { &provider5::$five } else { &provider6::$six }, request)
            }
        )*}
    };
}

calls! {
    schemas: Empty => ProviderSchemas = GET_SCHEMA, GET_PROVIDER_SCHEMA;
    validate_config: ValidateRequest => ValidateProviderResponse = PREPARE_PROVIDER_CONFIG, VALIDATE_PROVIDER_CONFIG;
    configure: ConfigureRequest => ValidateResponse = CONFIGURE, CONFIGURE_PROVIDER;
    validate_resource: ValidateTypeRequest => ValidateResponse = VALIDATE_RESOURCE_TYPE_CONFIG, VALIDATE_RESOURCE_CONFIG;
    validate_data: TypeRequest => ValidateResponse = VALIDATE_DATA_SOURCE_CONFIG, VALIDATE_DATA_RESOURCE_CONFIG;
    upgrade: UpgradeRequest => StateResponse = UPGRADE_RESOURCE_STATE, UPGRADE_RESOURCE_STATE;
    read: ReadRequest => ReadResponse = READ_RESOURCE, READ_RESOURCE;
    plan: PlanRequest => PlanResponse = PLAN_RESOURCE_CHANGE, PLAN_RESOURCE_CHANGE;
    apply: ApplyRequest => ApplyResponse = APPLY_RESOURCE_CHANGE, APPLY_RESOURCE_CHANGE;
    import: ImportRequest => ImportResponse = IMPORT_RESOURCE_STATE, IMPORT_RESOURCE_STATE;
    read_data: TypeRequest => StateResponse = READ_DATA_SOURCE, READ_DATA_SOURCE;
    function: FunctionRequest => FunctionResponse = CALL_FUNCTION, CALL_FUNCTION;
    stop: Empty => StopResponse = STOP, STOP_PROVIDER;
}

pub(super) struct Calls {
    pub(super) client: Client,
    pub(super) protocol: u8,
}

impl Calls {
    fn call<Q: Message, R: Unpin>(&self, cx: &Context, method: &Method<Q, R>, request: &Q) -> Result<R> {
        self.client.unary(method, request, cx.limits)?.map_err(|status| match status.code() {
            Code::UNIMPLEMENTED => Error::unimplemented(),
            _ => Error::uncertain(status.message()),
        })
    }
}

/// Makes the calls that lead up to an apply. They change nothing, so a stop need not wait for them.
pub(super) fn beforehand<T>(cx: &Context, calls: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
    let answer = calls(&Context { limits: CallControl { cut: Some(cx.stop), ..cx.limits }, ..*cx });
    match answer.and_then(|answer| cx.check().map(|()| answer)) {
        Err(Error::Aborted { .. } | Error::Failed(_)) if cx.is_stopped() => Err(Error::Stopped),
        Err(Error::Timeout { .. }) => Err(Error::failed("its deadline passed before anything was changed")),
        Err(Error::Failed(failure)) => Err(crate::Failure { uncertain: false, ..*failure }.into()),
        other => other,
    }
}
