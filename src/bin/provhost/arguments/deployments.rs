//! The arguments of `plan`, `apply` and `destroy`.

use std::path::PathBuf;

use clap::{Args, value_parser};

#[derive(Args)]
pub struct PlanArgs {
    /// The deployment's YAML file
    pub file: PathBuf,
    #[command(flatten)]
    pub planning: PlanningArgs,
    /// Replace this resource even if its inputs do not require it (repeatable)
    #[arg(long, value_name = "NAME")]
    pub force_replace: Vec<String>,
    /// Exit with status 3 if there are changes
    #[arg(long)]
    pub exit_code: bool,
}

#[derive(Args)]
pub struct ApplyArgs {
    /// The deployment's YAML file
    pub file: PathBuf,
    #[command(flatten)]
    pub planning: PlanningArgs,
    /// Replace this resource even if its inputs do not require it (repeatable)
    #[arg(long, value_name = "NAME")]
    pub force_replace: Vec<String>,
    /// Go ahead without asking. Off a terminal, this is required
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Args)]
pub struct DestroyArgs {
    /// The deployment's YAML file, for its provisioners that run on destroy and for fresh credentials
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub planning: PlanningArgs,
    /// Go ahead without asking. Off a terminal, this is required
    #[arg(short, long)]
    pub yes: bool,
}

/// Where a deployment's state is, and how its plan is made.
#[derive(Args)]
pub struct PlanningArgs {
    /// The SQLite database that holds the deployment's state
    #[arg(long, value_name = "DB")]
    pub state: PathBuf,
    /// How many resources are planned or changed at once
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u16).range(1..=1024))]
    pub parallel: u16,
    /// Only this resource and what it depends on, or for a deletion, what depends on it (repeatable)
    #[arg(long, value_name = "NAME")]
    pub only: Vec<String>,
    /// Trust the state, and do not look for drift, unless a change is pending
    #[arg(long)]
    pub no_refresh: bool,
    /// Accept a provider configuration that differs from the stored one. Secret values may change without this
    #[arg(long)]
    pub reconfigure: bool,
    /// Use the newest installed version of each provider instead of the stored version
    #[arg(long)]
    pub upgrade: bool,
}
