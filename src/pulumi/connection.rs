//! A gRPC connection to any kind of Pulumi plugin.

use std::sync::Arc;

use protobuf::Message;

use super::recording::Tap;
use super::schema::SecretProperties;
use super::wire::status::to_error;
use crate::error::{Error, Result};
use crate::rpc::{Client, Method};
use crate::run::Context;

#[derive(Clone)]
pub(crate) struct Connection {
    pub(crate) client: Client,
    pub(crate) tap: Option<Arc<Tap>>,
}

/// One call to any Pulumi service.
pub(crate) fn call<Q: Message, R: Message + Unpin>(
    connection: &Connection,
    cx: &Context,
    method: &Method<Q, R>,
    request: &Q,
) -> Result<R> {
    call_with_secrets(connection, cx, method, request, None)
}

/// `secrets` are kept out of a recording.
pub(crate) fn call_with_secrets<Q: Message, R: Message + Unpin>(
    Connection { client, tap }: &Connection,
    cx: &Context,
    method: &Method<Q, R>,
    request: &Q,
    secrets: Option<SecretProperties<'_>>,
) -> Result<R> {
    let entry = tap.as_ref().and_then(|tap| tap.begin(cx, method.name, request, false, secrets));
    let answer = client.unary(method, request, cx.limits);
    entry.inspect(|entry| entry.end(&answer));
    answer?.map_err(|status| to_error(&status, cx.urn))
}

/// The answer to a call that a plugin need not have.
pub(crate) fn optional<T>(answer: Result<T>) -> Result<Option<T>> {
    if let Err(Error::Unimplemented { .. }) = answer { Ok(None) } else { answer.map(Some) }
}
