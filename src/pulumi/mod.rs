//! Pulumi's side of things: where its plugins are, how they start, and their protocol in both directions.

mod attach;
mod client;
mod codec;
mod component;
mod convert;
mod discovery;
mod engine;
mod handlers;
mod launch;
mod passphrase;
mod serve;
mod status;

pub(crate) use attach::Attachments;
pub(crate) use discovery::Discovery;
pub(crate) use engine::Engine;
pub(crate) use launch::{Launcher, greet};
pub(crate) use passphrase::Cipher;
pub use serve::{Server, serve};
