//! The arguments of the commands that work on one resource and its record.

use std::path::PathBuf;

use clap::Args;
use provhost::value::PropertyPath;

use super::common::{InputArgs, ProviderArgs};
use super::options::OptionArgs;

/// The name of a resource that is given none.
pub const DEFAULT_NAME: &str = "resource";

#[derive(Args)]
pub struct CreateArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    #[command(flatten)]
    pub inputs: InputArgs,
    /// Create a resource from this capture file. Give its name or URN in place of TYPE
    #[arg(long, value_name = "FILE", conflicts_with = "name")]
    pub from: Option<PathBuf>,
    /// The record to write; it must not exist
    #[arg(long, value_name = "FILE", required_unless_present = "preview")]
    pub state: Option<PathBuf>,
    /// Only print what would be created
    #[arg(long)]
    pub preview: bool,
    #[command(flatten)]
    pub options: OptionArgs,
}

#[derive(Args)]
pub struct ImportArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    /// The id by which the provider knows the resource
    #[arg(required_unless_present_any = ["from_tfstate", "identity"])]
    pub id: Option<String>,
    /// Adopt a resource from this terraform.tfstate, or - for stdin. Give its address in place of TYPE and ID
    #[arg(long, value_name = "FILE")]
    pub from_tfstate: Option<PathBuf>,
    /// Find a Terraform resource by the attributes of its identity, in place of an ID. Inputs go before this option
    #[arg(long, value_name = "ITEM", num_args = 1.., conflicts_with = "from_tfstate")]
    pub identity: Vec<String>,
    #[command(flatten)]
    pub inputs: InputArgs,
    /// The record to write. It may exist only if its create is pending or its resource is gone
    #[arg(long, value_name = "FILE")]
    pub state: PathBuf,
    #[command(flatten)]
    pub options: OptionArgs,
}

#[derive(Args)]
pub struct MoveArgs {
    /// The type that the resource is to have
    #[arg(value_name = "TYPE")]
    pub token: String,
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub record: RecordArgs,
}

#[derive(Args)]
pub struct DiffArgs {
    #[command(flatten)]
    pub change: ChangeArgs,
    /// Exit with status 3 if there are changes
    #[arg(long)]
    pub exit_code: bool,
    #[command(flatten)]
    pub options: OptionArgs,
}

#[derive(Args)]
pub struct UpdateArgs {
    #[command(flatten)]
    pub change: ChangeArgs,
    /// Allow a change that deletes the resource and creates another
    #[arg(long)]
    pub replace: bool,
    /// Replace the resource even if no change requires it
    #[arg(long)]
    pub force_replace: bool,
    /// Only print what the resource would become
    #[arg(long)]
    pub preview: bool,
    #[command(flatten)]
    pub options: OptionArgs,
}

#[derive(Args)]
pub struct DeleteArgs {
    #[command(flatten)]
    pub record: RecordArgs,
    /// Delete without first checking that the resource still exists
    #[arg(long)]
    pub no_refresh: bool,
    /// Delete the resource even if it is protected
    #[arg(long)]
    pub no_protect: bool,
}

#[derive(Args)]
pub struct ShowArgs {
    /// In a deployment, the resource to print [default: all of them, and the outputs]
    pub name: Option<String>,
    /// The resource's record, or a deployment's database
    #[arg(long, value_name = "FILE")]
    pub state: PathBuf,
}

#[derive(Args)]
pub struct ForgetArgs {
    /// In a deployment, the resource to forget
    pub name: Option<String>,
    /// The resource's record, or a deployment's database
    #[arg(long, value_name = "FILE")]
    pub state: PathBuf,
    /// Keep the record, and forget only its pending create. Use this when you know that nothing was created
    #[arg(long)]
    pub pending: bool,
}

/// A resource that has no record yet.
#[derive(Args)]
pub struct TargetArgs {
    /// The resource's type, such as fs:index:File or random_pet
    #[arg(value_name = "TYPE")]
    pub token: String,
    /// The resource's name, which providers use in the names that they generate
    #[arg(long, default_value = DEFAULT_NAME)]
    pub name: String,
    #[command(flatten)]
    pub provider: ProviderArgs,
    /// The provider's working directory, which relative paths start from [default: the current directory]
    #[arg(long, value_name = "DIR")]
    pub working_dir: Option<PathBuf>,
}

/// A resource that has a record.
#[derive(Args)]
pub struct RecordArgs {
    /// The resource's record
    #[arg(long, value_name = "FILE")]
    pub state: PathBuf,
    #[command(flatten)]
    pub provider: ProviderArgs,
    /// Accept a provider configuration that differs from the record's. Secret values may change without this
    #[arg(long)]
    pub reconfigure: bool,
    /// Use the newest installed version of the provider instead of the record's version
    #[arg(long)]
    pub upgrade: bool,
    /// The provider's working directory, if it has moved
    #[arg(long, value_name = "DIR")]
    pub working_dir: Option<PathBuf>,
}

/// New inputs for a resource that has a record.
#[derive(Args)]
pub struct ChangeArgs {
    #[command(flatten)]
    pub inputs: InputArgs,
    /// Start from the resource's inputs in this capture file instead of the stored inputs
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
    pub record: RecordArgs,
}
