//! Pulumi's side of things: its files, how its plugins start, and their protocols in both directions.

mod attach;
mod client;
mod codec;
mod component;
mod convert;
mod engine;
mod guest;
mod handlers;
mod language;
mod launch;
mod lock;
mod monitor;
mod old_assets;
mod policy;
mod project;
mod serve;
mod spelling;
mod state;
mod status;
pub(crate) mod traffic;
mod transforms;
mod version;

pub(crate) use attach::Attachments;
pub(crate) use convert::{PRIVATE, provider_urn};
pub(crate) use engine::Engine;
pub(crate) use guest::Source;
pub(crate) use language::{Language, RunRequest};
pub(crate) use launch::{Briefing, Launcher, Means, greet};
pub(crate) use monitor::{Declaration, Monitor, PackageSource, Registered, Route, serve as serve_monitor};
pub(crate) use policy::Analyzer;
pub use policy::{Level, PackInfo, Policy, Remediation, Violation};
pub(crate) use project::Program;
pub use project::{Project, Stack};
pub use serve::{Server, serve};
pub(crate) use state::ROOT_TYPE;
pub use state::{Backend, FileBackend, StackResource};
