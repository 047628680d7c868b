//! Blocking gRPC clients and servers over grpcio.
//!
//! grpcio's one poller thread serves the whole process, so nothing here blocks or panics on it: callers
//! wait on their own threads, and handlers run on a pool.

mod client;
mod connection;
mod pool;
mod runtime;
mod server;

pub(crate) use client::{Answer, CallControl, Client};
pub(crate) use grpcio::{Method, RpcStatus as Status, RpcStatusCode as Code};
pub(crate) use pool::WIDE_LANE;
pub(crate) use server::{Routes, Server};

/// The largest message in either direction, which is also Pulumi's limit.
pub(crate) const MAX_MESSAGE: usize = 400 << 20;

/// Refuses a message before the time is spent to build or send it.
pub(crate) fn check_size(bytes: u64) -> crate::Result<()> {
    if bytes <= MAX_MESSAGE as u64 {
        return Ok(());
    }
    Err(crate::Error::Invalid(format!("a message of {} MiB is past the limit of 400 MiB", bytes.div_ceil(1 << 20))))
}

/// The address of a Unix socket. gRPC reads it as a URI.
pub(crate) fn socket_address(path: &str) -> String {
    let escape = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
            char::from(byte).into()
        } else {
            format!("%{byte:02X}")
        }
    };
    format!("unix:{}", path.bytes().map(escape).collect::<String>())
}

/// The messages of `protos/`, a module for each file.
#[allow(clippy::too_many_lines, reason = "it is generated")]
pub(crate) mod pb {
    include!(concat!(env!("OUT_DIR"), "/pb/mod.rs"));
}

/// The methods of `protos/`, a module for each service.
#[allow(dead_code, reason = "a replay calls some by name alone")]
pub(crate) mod methods {
    use grpcio::{Marshaller, Method, MethodType, pb_de, pb_ser};
    use protobuf::Message;

    use super::pb;

    const fn method<Q: Message, R: Message>(ty: MethodType, name: &'static str) -> Method<Q, R> {
        Method {
            ty,
            name,
            req_mar: Marshaller { ser: pb_ser, de: pb_de },
            resp_mar: Marshaller { ser: pb_ser, de: pb_de },
        }
    }

    include!(concat!(env!("OUT_DIR"), "/methods.rs"));
}
