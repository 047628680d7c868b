//! Work that takes more than one call.

pub mod testing;
