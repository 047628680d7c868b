//! The providers that the environment says are already running, for example under a debugger.
//!
//! The host connects to such a provider instead of starting one, and never ends its process. Pulumi calls this
//! attaching, and Terraform reattaching.

mod pulumi;
mod terraform;

pub(crate) use pulumi::{Attachments, parse_port};
pub(crate) use terraform::Reattachment;
