//! The arguments of the commands that work on one resource. Scripts depend on these names.

use std::path::PathBuf;

use clap::Args;
use provhost::value::PropertyPath;

use crate::args::{Inputs, Provider};

#[derive(Args)]
pub struct Create {
    #[command(flatten)]
    pub new: New,
    #[command(flatten)]
    pub inputs: Inputs,
    /// Create a resource of this capture. Its name or URN then takes the place of TYPE
    #[arg(long, value_name = "FILE", conflicts_with = "name")]
    pub from: Option<PathBuf>,
    /// The record to write; it must not exist
    #[arg(long, value_name = "FILE", required_unless_present = "preview")]
    pub state: Option<PathBuf>,
    /// Only print what would be created
    #[arg(long)]
    pub preview: bool,
}

#[derive(Args)]
pub struct Import {
    #[command(flatten)]
    pub new: New,
    /// The provider's id for it
    pub id: String,
    #[command(flatten)]
    pub inputs: Inputs,
    /// The record to write, or one whose create is pending or whose resource is gone
    #[arg(long, value_name = "FILE")]
    pub state: PathBuf,
}

#[derive(Args)]
pub struct Update {
    #[command(flatten)]
    pub change: Change,
    /// Allow a change that deletes the resource and makes another
    #[arg(long)]
    pub replace: bool,
    /// Replace the resource even if nothing calls for that
    #[arg(long)]
    pub force_replace: bool,
    /// Only print what the resource would become
    #[arg(long)]
    pub preview: bool,
}

/// A resource that has no record yet.
#[derive(Args)]
pub struct New {
    /// The resource's type, such as fs:index:File or random_pet
    #[arg(value_name = "TYPE")]
    pub token: String,
    /// Its name, which providers use in the names that they generate
    #[arg(long, default_value = "resource")]
    pub name: String,
    #[command(flatten)]
    pub provider: Provider,
    /// The folder that the provider runs in, where relative paths start [default: the current one]
    #[arg(long, value_name = "DIR")]
    pub working_dir: Option<PathBuf>,
}

/// A resource that has a record.
#[derive(Args)]
pub struct Existing {
    /// The resource's record
    #[arg(long, value_name = "FILE")]
    pub state: PathBuf,
    #[command(flatten)]
    pub provider: Provider,
    /// Accept a configuration that differs from the record's in more than secrets
    #[arg(long)]
    pub reconfigure: bool,
    /// Use the newest version of the provider that is installed, not the record's
    #[arg(long)]
    pub upgrade: bool,
    /// Where the folder that the provider runs in is now
    #[arg(long, value_name = "DIR")]
    pub working_dir: Option<PathBuf>,
}

/// New inputs for a resource that has a record.
#[derive(Args)]
pub struct Change {
    #[command(flatten)]
    pub inputs: Inputs,
    /// Start from what this capture has for the resource, not from the stored inputs
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
    /// Remove a stored input, or drop a write-only one (repeatable)
    #[arg(long, value_name = "PATH")]
    pub unset: Vec<PropertyPath>,
    /// Trust the record, and do not look for drift, unless a change is pending
    #[arg(long)]
    pub no_refresh: bool,
    /// Go ahead with inputs that an import inferred and could not verify
    #[arg(long)]
    pub accept_inputs: bool,
    #[command(flatten)]
    pub existing: Existing,
}
