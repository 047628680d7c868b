//! A provider that has not been greeted, and is sent nothing but what its caller spells out.

use grpcio::{GrpcSlice, Marshaller, MessageReader, MethodType};
use protobuf::well_known_types::empty::Empty;

use crate::error::{Error, Result};
use crate::plugin::Service;
use crate::pulumi::connection::{self, Connection};
use crate::pulumi::recording::MethodTypes;
use crate::pulumi::wire::status::{status_text, to_error};
use crate::resource::Urn;
use crate::rpc::Method;
use crate::rpc::methods::resource_provider::CANCEL;
use crate::run::Context;
use crate::value::Map;

pub(crate) struct RawProvider(pub(crate) Connection);

/// A provider's own error.
pub(crate) struct RawError {
    /// Worded as in Pulumi's log.
    pub(crate) text: String,
    /// Of a resource that exists in spite of it.
    pub(crate) partial_id: Option<String>,
}

impl RawProvider {
    pub(crate) fn send(&self, cx: &Context, method: &'static str, request: &Map) -> Result<Result<Map, RawError>> {
        let shape = MethodTypes::of(method).ok_or_else(Error::unimplemented)?;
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
                Ok(Err(RawError {
                    text: status_text(&status),
                    partial_id: error.partial().map(|made| made.id.clone()),
                }))
            }
        }
    }
}

impl Service for RawProvider {
    fn stop(&self, cx: &Context) -> Result<()> {
        connection::optional(connection::call(&self.0, cx, &CANCEL, &Empty::new())).map(drop)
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
