//! Blocking gRPC clients and servers, built on grpcio.
//!
//! grpcio has one poller thread for the whole process, so no code may block or panic on that thread. Callers wait on
//! their own threads, and handlers run on a thread pool. "The core" in this module is gRPC's C++ library.

mod client;
mod connection;
mod control;
mod pool;
mod runtime;
mod server;
pub(crate) mod struct_codec;
mod undecoded;

pub(crate) use client::Client;
pub(crate) use control::CallControl;
pub(crate) use grpcio::{Method, RpcStatus as Status, RpcStatusCode as Code};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub(crate) use pool::WIDE_LANE;
pub(crate) use server::{Routes, Server};
pub(crate) use undecoded::{undecoded, unencoded};

/// The peer's reply to a call: a message, or an error status. A failure on our side or of the connection is an `Error`
/// instead, so a call returns `Result<Answer<T>>`.
pub(crate) type Answer<T> = Result<T, Status>;

/// The size in bytes of the largest message in either direction. Pulumi has the same limit.
pub(crate) const MAX_MESSAGE: usize = 400 << 20;

/// Fails if a message of this size is too large, so that no time is spent on building or sending it.
pub(crate) fn check_size(bytes: u64) -> crate::Result<()> {
    if bytes <= MAX_MESSAGE as u64 {
        return Ok(());
    }
    Err(crate::Error::Invalid(format!("a message of {} MiB is past the limit of 400 MiB", bytes.div_ceil(1 << 20))))
}

/// Returns the gRPC address of a Unix socket. gRPC parses it as a URI, so the path is percent-encoded.
pub(crate) fn socket_address(path: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-');
    format!("unix:{}", utf8_percent_encode(path, ESCAPED))
}

/// The message types that are generated from `protos/`, with a module for each file.
#[allow(clippy::too_many_lines, reason = "it is generated")]
pub(crate) mod pb {
    include!(concat!(env!("OUT_DIR"), "/pb/mod.rs"));
}

/// The method descriptors that are generated from `protos/`, with a module for each service.
#[allow(dead_code, reason = "a replay calls some methods only by their names")]
pub(crate) mod methods {
    use grpcio::{Marshaller, Method, MethodType, pb_de, pb_ser};
    use protobuf::Message;

    use super::pb;

    const fn method<Request: Message, Response: Message>(
        ty: MethodType,
        name: &'static str,
    ) -> Method<Request, Response> {
        Method {
            ty,
            name,
            req_mar: Marshaller { ser: pb_ser, de: pb_de },
            resp_mar: Marshaller { ser: pb_ser, de: pb_de },
        }
    }

    include!(concat!(env!("OUT_DIR"), "/methods.rs"));
}
