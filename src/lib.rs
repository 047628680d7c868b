//! Hosts real, unmodified Pulumi and Terraform plugins from plain blocking code.
//!
//! A [`Host`] starts plugins, or attaches to ones that are already running. Every call to a plugin belongs to a
//! [`Run`], which any thread can stop. When the host is dropped, or its process is killed, every plugin that it started
//! ends too.
//!
//! ```
//! use provhost::{Config, Host, Value, props};
//!
//! # let directory = tempfile::tempdir().unwrap();
//! # let path = directory.path().join("key.txt").display().to_string();
//! let host = Host::from_env()?;
//! let run = host.begin()?;
//! let fs = host.provider(&run, "fs", Config::default())?;
//!
//! let file = fs.create(&run, "fs:index:File", props! { "path": path, "content": Value::secret("hunter2") })?;
//! assert_eq!(file.outputs["size"].as_i64(), Some(7));
//! assert_eq!(file.outputs["content"].to_string(), "[secret]");
//!
//! fs.delete(&run, &file)?;
//! run.finish();
//! # Ok::<(), provhost::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | call a provider | [`ProviderHandle`], and [`Protocol`] for the protocol's individual calls |
//! | download a provider | `install`, with the cargo feature of that name |
//! | see what a provider offers | [`Schema`] |
//! | preview a change before making it | [`Plan`] |
//! | cancel a run | [`Stopper`] |
//! | store a resource's state in a file | [`record`] |
//! | store it in your own database | [`store`], or [`Host::seal`] |
//! | run a Pulumi program read-only, or read a stack | [`query`] |
//! | run a policy pack | [`policy`] |
//! | write a provider | [`typed`], or [`dynamic`] for one kind of resource, or [`provider::Provider`]; then [`serve`] |
//! | run commands, locally or over SSH | [`Host::provisioner`], [`steps`] |
//! | test, replay or measure a plugin | [`testing`] |
//! | write a provisioner | [`provisioner::define`], [`serve_provisioner`] |
//!
//! The library installs no signal handler or logger, and never changes the process's environment or working directory.
//! It prints nothing, except in [`serve`] and [`serve_provisioner`], which act as a plugin's `main`.
#![deny(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]
#![cfg_attr(
    not(test),
    warn(
        clippy::disallowed_methods,
        clippy::manual_let_else,
        clippy::match_bool,
        clippy::missing_errors_doc,
        clippy::too_many_lines
    )
)]

#[cfg(not(unix))]
compile_error!("provhost needs Unix process groups; Windows is not supported");

pub mod deployment;
mod discovery;
pub mod dynamic;
mod error;
mod event;
mod formats;
mod host;
#[cfg(feature = "install")]
pub mod install;
mod mock_clock;
mod plugin;
mod process;
pub mod provider;
pub mod provisioner;
mod pulumi;
pub mod query;
mod random;
mod recording;
mod resource;
mod rpc;
mod run;
mod schema;
mod secrets;
mod state;
mod sync;
mod terraform;
pub mod testing;
mod timings;
pub mod typed;
pub mod value;

/// Re-exported so that you can `select!` on [`Context::stopped`].
pub use crossbeam_channel;
pub use discovery::{Found, Kind, Location, PluginInfo, PluginSpec, ToSpec, Via, lock};
pub use error::{Cause, Error, Failure, Origin, Problem, ReplaceReason, Result};
pub use event::{Event, RunId, Severity, Source};
pub use formats::text;
pub use host::{
    Config, Ephemeral, Host, HostBuilder, PoolSnapshot, ProcessStats, Protocol, ProviderHandle, ProviderStats,
    ProvisionerHandle,
};
pub use provider::schema::Schema;
pub use pulumi::{Project, Server, Stack, serve};
pub use recording::TracedCall;
pub use resource::{Health, Resource, Urn};
pub use run::{Context, Outcome, Run, Stopper};
pub use semver::Version;
pub use state::{Action, PathChange, Plan, PlanDisplay, record, steps, store};
pub use terraform::serve_provisioner;
pub use value::{Map, MaybeUnknown, Secret, Value};

/// Checks resources against a Pulumi policy pack.
///
/// ```no_run
/// use provhost::Host;
/// use provhost::policy::Setup;
/// use provhost::query::Backend;
///
/// let host = Host::from_env()?;
/// let run = host.begin()?;
/// let pack = host.policy_pack(&run, "./policy", &Setup::default())?;
/// let resources = host.backend(None)?.resources("organization/shop/dev")?;
/// for violation in pack.check(&run, &resources)?.violations {
///     println!("{}: {}", violation.policy, violation.message);
/// }
/// # Ok::<(), provhost::Error>(())
/// ```
pub mod policy {
    pub use crate::host::{PolicyPack, Report, Setup};
    pub use crate::pulumi::{Level, PackInfo, Policy, Remediation, Violation};
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/tutorial.md")]
struct Tutorial;

#[cfg(doctest)]
#[doc = include_str!("../docs/deployments.md")]
struct DeploymentsGuide;
