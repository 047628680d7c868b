//! A client that sends a provider exactly the requests that its caller gives it, for replaying a log.

use grpcio::MethodType;
use protobuf::well_known_types::empty::Empty;

use crate::error::{Error, Result};
use crate::plugin::Service;
use crate::pulumi::connection::{self, Connection};
use crate::pulumi::recording::MethodTypes;
use crate::pulumi::wire::status::{status_text, to_error};
use crate::resource::Urn;
use crate::rpc::BYTES_MARSHALLER;
use crate::rpc::Method;
use crate::rpc::methods::resource_provider::CANCEL;
use crate::run::Context;
use crate::secrets::Crossing;
use crate::value::Map;

/// A provider process that has been started, but not sent Handshake or any other call.
pub(crate) struct RawProvider(pub(crate) Connection);

/// An error that the provider answered with.
pub(crate) struct RawError {
    /// The status, formatted as in Pulumi's log.
    pub(crate) text: String,
    /// The id of a resource that exists although the call failed.
    pub(crate) partial_id: Option<String>,
}

impl RawProvider {
    /// Makes a unary call with messages in protobuf's JSON form, and blocks until it ends.
    ///
    /// The outer error means that the provider did not answer. The inner one is its answer.
    /// `expected` is the response in a log, which is about to be compared with the real one.
    pub(crate) fn send(
        &self,
        cx: &Context,
        method: &'static str,
        request: &Map,
        expected: Option<&Map>,
    ) -> Result<Result<Map, RawError>> {
        let types = MethodTypes::of(method).ok_or_else(Error::unimplemented)?;
        let method =
            Method { ty: MethodType::Unary, name: method, req_mar: BYTES_MARSHALLER, resp_mar: BYTES_MARSHALLER };
        cx.secrets.learn([request].into_iter().chain(expected).map(Crossing::Properties));
        // The requests of Configure, CheckConfig and DiffConfig hold the provider's configuration.
        if method.name.contains("Config") {
            cx.secrets.learn([Crossing::Config(request)]);
        }
        match self.0.client.unary_with_any_marshaller(&method, &types.write_request(request)?, cx.control)? {
            Ok(response) => {
                let response = types.read_response(&response)?;
                cx.secrets.learn([Crossing::Properties(&response)]);
                Ok(Ok(response))
            }
            Err(status) => {
                // `to_error` keeps partial state only if it is given a URN. Just the id is needed, so any URN will do.
                let error = to_error(&status, Some(&Urn::verbatim("")));
                let partial_id = error.partial().map(|resource| resource.id.clone());
                Ok(Err(RawError { text: status_text(&status), partial_id }))
            }
        }
    }
}

impl Service for RawProvider {
    fn stop(&self, cx: &Context) -> Result<()> {
        connection::optional(connection::call(&self.0, cx, &CANCEL, &Empty::new())).map(drop)
    }
}
