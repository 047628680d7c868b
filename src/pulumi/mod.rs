//! Pulumi's side of things: how its plugins start, and their protocol in both directions.

mod attach;
mod client;
mod codec;
mod component;
mod convert;

mod engine;
mod handlers;
mod launch;
mod passphrase;
mod serve;
mod status;

pub(crate) use attach::Attachments;

pub(crate) use engine::Engine;
pub(crate) use launch::{Launcher, greet};
pub(crate) use passphrase::Cipher;
pub use serve::{Server, serve};
