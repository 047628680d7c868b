//! Work that takes more than one call.

pub mod record;
pub mod steps;
pub mod testing;
