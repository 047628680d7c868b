//! Everything that is specific to Pulumi: its files, how its plugins start, and its gRPC services.
//!
//! | Module | What it holds |
//! |---|---|
//! | `project` | `Pulumi.yaml` and the stack files beside it |
//! | `wire` | Conversions to and from the protobuf types that several services share |
//! | `backend` | A reader for the state that the Pulumi CLI keeps in files |
//! | `schema` | What a provider's package schema says about secrets and strings |
//! | `dialect` | What a recording needs to know about a call |
//! | `connection` | A connection to a plugin of any kind |
//! | `engine` | The `Engine` service, which plugins log to |
//! | `provider` | The `ResourceProvider` service: client and server |
//! | `runtime` | Language runtimes, and the `ResourceMonitor` service that their programs call |
//! | `policy` | Policy packs, which implement the `Analyzer` service |
//! | `launch` | Starting a plugin and making its first calls |
//!
//! Each module imports only those above it in the table.

mod backend;
mod connection;
mod dialect;
mod engine;
mod launch;
mod policy;
mod project;
mod provider;
mod runtime;
mod schema;
mod wire;

pub(crate) use backend::ROOT_TYPE;
pub use backend::{Backend, FileBackend, StackResource};
pub(crate) use engine::Engine;
pub(crate) use launch::{LaunchMethod, LaunchOptions, Launcher, PulumiService, ReadyPlugin, initialize_provider};
pub(crate) use policy::Analyzer;
pub use policy::{Level, PackInfo, Policy, Remediation, Violation};
pub(crate) use project::Program;
pub use project::{Project, Stack};
pub(crate) use provider::RAW_METHODS;
pub use provider::{Server, serve};
pub(crate) use runtime::{
    Declaration, LanguageRuntime, Monitor, PluginSource, Registered, Route, RunRequest, serve_monitor,
};
pub(crate) use wire::convert::provider_urn;
pub(crate) use wire::{PackageSource, RequiredPlugin};
