//! Converts values, types, schemas and diagnostics to and from the messages of Terraform's protocols.
//!
//! Whatever reads a message is written once, for protocol 6. [`protocol5`] converts between the two versions.

pub(super) mod diagnostics;
pub(crate) mod dynamic_value;
pub(super) mod msgpack;
pub(super) mod protocol5;
pub(super) mod schema;
pub(super) mod types;
