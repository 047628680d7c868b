//! Pulumi's side of things: its files, how its plugins start, and their protocols in both directions.

mod client;
mod codec;
mod component;
mod convert;
mod engine;
mod handlers;
mod language;
mod launch;
mod lock;
mod messages;
mod monitor;
mod old_assets;
mod policy;
mod project;
mod schema;
mod serve;
mod source_plugin;
mod state;
mod status;
pub(crate) mod traffic;
mod transforms;
mod version;

pub(crate) use convert::{PRIVATE, provider_urn};
pub(crate) use engine::Engine;
pub(crate) use language::{Language, RunRequest};
pub(crate) use launch::{LaunchMethod, LaunchOptions, Launcher, greet};
pub(crate) use monitor::{Declaration, Monitor, PackageSource, Registered, Route, serve as serve_monitor};
pub(crate) use policy::Analyzer;
pub use policy::{Level, PackInfo, Policy, Remediation, Violation};
pub(crate) use project::Program;
pub use project::{Project, Stack};
pub(crate) use schema::PackageSchema;
pub use serve::{Server, serve};
pub(crate) use source_plugin::Source;
pub(crate) use state::ROOT_TYPE;
pub use state::{Backend, FileBackend, StackResource};
