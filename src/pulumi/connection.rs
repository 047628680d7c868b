//! Makes gRPC calls to any kind of Pulumi plugin.

use protobuf::Message;

use super::dialect::PulumiDialect;
use super::schema::SecretProperties;
use super::wire::status::to_error;
use crate::error::{Error, Result};
use crate::recording::Call;
pub(crate) use crate::recording::Connection;
use crate::rpc::Method;
use crate::run::Context;

/// Makes a unary call, and blocks until it ends. A status other than OK becomes an error.
pub(crate) fn call<Q: Message, R: Message + Unpin>(
    connection: &Connection,
    cx: &Context,
    method: &Method<Q, R>,
    request: &Q,
) -> Result<R> {
    call_with_secrets(connection, cx, method, request, None)
}

/// Like [`call`], but also keeps the properties in `secrets` out of the recording.
pub(crate) fn call_with_secrets<Q: Message, R: Message + Unpin>(
    connection: &Connection,
    cx: &Context,
    method: &Method<Q, R>,
    request: &Q,
    secrets: Option<SecretProperties<'_>>,
) -> Result<R> {
    let dialect = PulumiDialect { method: method.name, secrets };
    let call = Call { cx, method: method.name, dialect: Some(&dialect) };
    let answer = connection.unary(call, request, |client| client.unary(method, request, cx.control));
    answer?.map_err(|status| to_error(&status, cx.urn))
}

/// Makes a server-streaming call, and passes each response to `on_response`. Blocks until the stream ends.
pub(crate) fn stream<Q: Message, R: Message>(
    connection: &Connection,
    cx: &Context,
    method: &Method<Q, R>,
    request: &Q,
    secrets: Option<SecretProperties<'_>>,
    mut on_response: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let dialect = PulumiDialect { method: method.name, secrets };
    let call = Call { cx, method: method.name, dialect: Some(&dialect) };
    let answer = connection.stream(call, request, &mut on_response, |client, on_response| {
        client.stream(method, request, cx.control, on_response)
    });
    answer?.map_err(|status| to_error(&status, None))
}

/// Turns UNIMPLEMENTED into `None`, for a call that a plugin need not have.
///
/// This is not for the calls of the `Provider` trait, whose fallbacks are in `provider::Adapter`.
pub(crate) fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(response) => Ok(Some(response)),
        Err(Error::Unimplemented { .. }) => Ok(None),
        Err(error) => Err(error),
    }
}
