//! Converts between this crate's types and the parts of Pulumi's protobuf messages that several services share.

pub(super) mod convert;
mod package;
pub(super) mod status;

pub(crate) use package::{PackageSource, RequiredPlugin};
