//! Sends and receives messages as plain bytes, for a caller that encodes or decodes them itself.

use grpcio::{GrpcSlice, Marshaller, MessageReader, Method, MethodType};

/// Passes a message's bytes on as they are.
const BYTES_MARSHALLER: Marshaller<Vec<u8>> = Marshaller { ser: write_bytes, de: read_bytes };

/// Returns the same method, with its response left as the bytes that were received.
pub(crate) fn undecoded<Request, Response>(method: Method<Request, Response>) -> Method<Request, Vec<u8>> {
    Method { ty: method.ty, name: method.name, req_mar: method.req_mar, resp_mar: BYTES_MARSHALLER }
}

/// Returns the unary method that has this path, with both of its messages as bytes.
pub(crate) fn unencoded(name: &'static str) -> Method<Vec<u8>, Vec<u8>> {
    Method { ty: MethodType::Unary, name, req_mar: BYTES_MARSHALLER, resp_mar: BYTES_MARSHALLER }
}

#[allow(clippy::ptr_arg, reason = "grpcio fixes the signature")]
fn write_bytes(bytes: &Vec<u8>, slice: &mut GrpcSlice) -> grpcio::Result<()> {
    *slice = bytes.as_slice().into();
    Ok(())
}

fn read_bytes(mut reader: MessageReader) -> grpcio::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut reader, &mut bytes).map_err(|error| grpcio::Error::Codec(error.into()))?;
    Ok(bytes)
}
