//! A provider that has not been greeted, and is sent nothing but what its caller spells out.

use grpcio::{GrpcSlice, Marshaller, MessageReader, MethodType};
use protobuf::well_known_types::empty::Empty;

use super::Shape;
use crate::error::{Error, Result};
use crate::plugin::Service;
use crate::pulumi::client::{self, Connection};
use crate::pulumi::status::to_error;
use crate::resource::Urn;
use crate::rpc::methods::resource_provider::CANCEL;
use crate::rpc::{Method, Status};
use crate::run::Context;
use crate::value::Map;

pub(crate) struct Wire(pub(in crate::pulumi) Connection);

/// A provider's own error.
pub(crate) struct Refusal {
    /// Worded as in Pulumi's log.
    pub(crate) text: String,
    /// Of a resource that exists in spite of it.
    pub(crate) partial_id: Option<String>,
}

impl Wire {
    pub(crate) fn send(&self, cx: &Context, method: &'static str, request: &Map) -> Result<Result<Map, Refusal>> {
        let shape = Shape::of(method).ok_or_else(Error::unimplemented)?;
        let bytes = || Marshaller::<Vec<u8>> { ser: write, de: read };
        let method = Method { ty: MethodType::Unary, name: method, req_mar: bytes(), resp_mar: bytes() };
        cx.secrets.learn(request);
        if method.name.contains("Config") {
            cx.secrets.config().learn_config(request);
        }
        match self.0.client.unary_of_any(&method, &shape.write_request(request)?, cx.limits)? {
            Ok(response) => shape.read_response(&response).inspect(|response| cx.secrets.learn(response)).map(Ok),
            Err(status) => {
                let error = to_error(&status, Some(&Urn::verbatim("")));
                Ok(Err(Refusal { text: status_text(&status), partial_id: error.partial().map(|made| made.id.clone()) }))
            }
        }
    }
}

impl Service for Wire {
    fn stop(&self, cx: &Context) -> Result<()> {
        client::optional(client::call(&self.0, cx, &CANCEL, &Empty::new())).map(drop)
    }
}

#[allow(clippy::ptr_arg, reason = "grpcio fixes the signature")]
fn write(bytes: &Vec<u8>, slice: &mut GrpcSlice) -> grpcio::Result<()> {
    *slice = bytes.as_slice().into();
    Ok(())
}

fn read(mut reader: MessageReader) -> grpcio::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut reader, &mut bytes).map_err(|error| grpcio::Error::Codec(error.into()))?;
    Ok(bytes)
}

/// As Go's gRPC client words a status.
pub(super) fn status_text(status: &Status) -> String {
    const CODES: &str = "OK Canceled Unknown InvalidArgument DeadlineExceeded NotFound AlreadyExists PermissionDenied \
        ResourceExhausted FailedPrecondition Aborted OutOfRange Unimplemented Internal Unavailable DataLoss Unauthenticated";
    let code = usize::try_from(i32::from(status.code())).ok().and_then(|number| CODES.split(' ').nth(number));
    format!("rpc error: code = {} desc = {}", code.unwrap_or("Unknown"), status.message())
}
