//! Runs Pulumi programs: the client of a language runtime, and the resource monitor that a running program calls.

mod language;
mod monitor;
mod source_plugin;

pub(crate) use language::{LanguageRuntime, RunRequest};
pub(crate) use monitor::{Declaration, Monitor, Registered, Route, serve as serve_monitor};
pub(crate) use source_plugin::{PluginSource, SourcePlugin};
