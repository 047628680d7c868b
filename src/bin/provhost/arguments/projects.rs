//! The arguments of the commands for Pulumi's programs, stacks and policy packs.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};

/// A Pulumi program to run, and its configuration.
#[derive(Args)]
pub struct ProgramArgs {
    /// The project's directory, or one inside it
    #[arg(default_value = ".")]
    pub dir: PathBuf,
    /// Run the program with this stack's configuration. Required if the project has several stacks
    #[arg(long, value_name = "NAME")]
    pub stack: Option<String>,
    /// Override a key of the stack's configuration (repeatable)
    #[arg(long, value_name = "ITEM")]
    pub config: Vec<String>,
    /// Override a key of the stack's configuration with a secret (repeatable)
    #[arg(long, value_name = "ITEM")]
    pub secret_config: Vec<String>,
    /// The program's arguments
    #[arg(last = true)]
    pub args: Vec<String>,
}

#[derive(Args)]
pub struct CaptureArgs {
    /// Also write the resources and their providers' settings to this capture file, for `create --from`
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub program: ProgramArgs,
}

#[derive(Subcommand)]
pub enum StackCommand {
    /// Print the names of all stacks
    List,
    /// Print a stack's outputs
    Outputs {
        /// STACK, or organization/PROJECT/STACK
        name: String,
    },
    /// Print a stack's resources
    Resources {
        /// STACK, or organization/PROJECT/STACK
        name: String,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("subject").required(true).multiple(true))]
pub struct AnalyzeArgs {
    /// The policy pack's directory, or the name of an analyzer plugin
    pub pack: String,
    /// Check the resources of this stack in the file backend. With --program, use this stack's configuration
    #[arg(long, value_name = "NAME", group = "subject")]
    pub stack: Option<String>,
    /// Check the resources that the program in this directory declares, without creating them
    #[arg(long, value_name = "DIR", group = "subject")]
    pub program: Option<PathBuf>,
    /// Check the resource in this record
    #[arg(long, value_name = "FILE", group = "subject", conflicts_with_all = ["stack", "program"])]
    pub state: Option<PathBuf>,
    /// Configure a policy: NAME=LEVEL, all=LEVEL, or NAME:=JSON for its settings (repeatable)
    #[arg(long, value_name = "ITEM")]
    pub config: Vec<String>,
    /// Read the pack's whole configuration from a JSON or YAML file, or - for stdin. Items override it
    #[arg(long, value_name = "FILE")]
    pub config_file: Option<PathBuf>,
    /// Pass even if a mandatory policy could not be checked because a value is not known yet
    #[arg(long)]
    pub allow_unknown: bool,
}
