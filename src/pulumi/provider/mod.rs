//! Pulumi's `ResourceProvider` service, in both directions: the client that calls a plugin, and the server that makes a
//! Rust [`Provider`](crate::provider::Provider) into one.

mod client;
mod component;
mod messages;
mod old_assets;
mod raw;
mod server;
mod service;

pub(super) use client::{RemoteProvider, attach};
pub(crate) use raw::{RAW_METHODS, RawPulumiProvider};
pub use server::{Server, serve};
