//! Converts values, types, schemas and diagnostics to and from the messages of Terraform's protocols.

pub(super) mod diagnostics;
pub(super) mod msgpack;
pub(super) mod schema;
pub(super) mod types;
