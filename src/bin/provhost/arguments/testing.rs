//! The arguments of the commands that test and measure a plugin.

use std::path::PathBuf;

use clap::Args;
use provhost::PluginSpec;
use provhost::value::PropertyPath;

use super::common::{ConfigArgs, InputArgs};
use super::resources::TargetArgs;

#[derive(Args)]
pub struct ReportArgs {
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
}

#[derive(Args)]
pub struct TestArgs {
    /// A scenario file, or a directory, for the YAML files directly in it
    #[arg(value_name = "SCENARIO", required = true)]
    pub scenarios: Vec<PathBuf>,
    /// How many scenarios run at once
    #[arg(short, long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub jobs: u16,
    /// Run only the scenarios whose name or path contains this text (repeatable)
    #[arg(long, value_name = "TEXT")]
    pub filter: Vec<String>,
    /// Do not delete what the scenarios created, and print the commands that do
    #[arg(long)]
    pub keep: bool,
    /// Start the providers anew for each scenario
    #[arg(long)]
    pub isolate: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct VerifyArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    #[command(flatten)]
    pub inputs: InputArgs,
    /// An input to change when the update is checked (repeatable)
    #[arg(long, value_name = "ITEM")]
    pub update: Vec<String>,
    /// The id to import the resource by. ${id} and ${outputs.NAME} are replaced with its id and outputs [default: its id]
    #[arg(long, value_name = "TEXT")]
    pub import_id: Option<String>,
    /// Leave the value at this path out of every comparison (repeatable)
    #[arg(long, value_name = "PATH")]
    pub ignore: Vec<PropertyPath>,
    /// Skip the check with this name (repeatable)
    #[arg(long, value_name = "CHECK")]
    pub skip: Vec<String>,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct ReplayArgs {
    /// A recording that --record or Pulumi's PULUMI_DEBUG_GRPC wrote
    #[arg(value_name = "FILE")]
    pub log: PathBuf,
    /// Use this provider instead of the one that the recording names
    #[arg(long)]
    pub provider: Option<PluginSpec>,
    #[command(flatten)]
    pub config: ConfigArgs,
    /// Also send the calls that change real resources
    #[arg(long)]
    pub allow_mutations: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}
