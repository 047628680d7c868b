//! A gRPC connection to any kind of Pulumi plugin.

use std::sync::Arc;

use protobuf::Message;

use super::recording::PluginRecorder;
use super::schema::SecretProperties;
use super::wire::status::to_error;
use crate::error::{Error, Result};
use crate::rpc::{Client, Method};
use crate::run::Context;

/// A gRPC client that records its calls if the host has a recording.
#[derive(Clone)]
pub(crate) struct Connection {
    pub(crate) client: Client,
    pub(crate) recorder: Option<Arc<PluginRecorder>>,
}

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
    let recorded = match &connection.recorder {
        Some(recorder) => recorder.begin_unary(cx, method.name, request, secrets),
        None => None,
    };
    let answer = connection.client.unary(method, request, cx.control);
    if let Some(recorded) = recorded {
        recorded.end_unary(&answer);
    }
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
    let recorded = match &connection.recorder {
        Some(recorder) => recorder.begin_stream(cx, method.name, request, secrets),
        None => None,
    };
    let answer = connection.client.stream(method, request, cx.control, |response| {
        if let Some(recorded) = &recorded {
            recorded.stream_item(&response);
        }
        on_response(response)
    });
    if let Some(recorded) = recorded {
        recorded.end_stream(&answer);
    }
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
