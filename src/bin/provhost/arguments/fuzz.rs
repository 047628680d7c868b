//! The arguments of `provhost fuzz`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};
use provhost::value::PropertyPath;

use super::common::{InputArgs, parse_duration};
use super::resources::TargetArgs;
use super::testing::ReportArgs;

#[derive(Args)]
pub struct FuzzArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    #[command(flatten)]
    pub example: InputArgs,
    /// How many cases to try [default: 1000, or 20 with --allow-mutations]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub cases: Option<u32>,
    /// Generate the cases of an earlier run again [default: a random one]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Write a finding to this file, as a scenario that fails
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Keep this input as the example has it, as is done for those that may name a host, a file or a command
    /// (repeatable)
    #[arg(long, value_name = "PATH")]
    pub hold: Vec<PropertyPath>,
    /// Vary this input, although it would be held. The provider may act on what is made up for it (repeatable)
    #[arg(long, value_name = "PATH")]
    pub vary: Vec<PropertyPath>,
    /// Skip the check with this name (repeatable)
    #[arg(long, value_name = "CHECK")]
    pub skip: Vec<String>,
    /// How many cases to plan at once
    #[arg(short, long, value_name = "N", default_value = "4", value_parser = value_parser!(u8).range(1..=64))]
    pub jobs: u8,
    /// How long a call to validate or plan may take before it counts as a hang
    #[arg(long, value_name = "TIME", default_value = "10", value_parser = parse_call_timeout)]
    pub call_timeout: Duration,
    /// Also take each case through verify, which creates a real resource and deletes it
    #[arg(long)]
    pub allow_mutations: bool,
    /// As for verify: leave this path out when states are compared (repeatable)
    #[arg(long, value_name = "PATH", requires = "allow_mutations")]
    pub ignore: Vec<PropertyPath>,
    /// As for verify: the id to import the resource by
    #[arg(long, value_name = "TEXT", requires = "allow_mutations")]
    pub import_id: Option<String>,
    #[command(flatten)]
    pub report: ReportArgs,
}

fn parse_call_timeout(text: &str) -> Result<Duration, &'static str> {
    match parse_duration(text)? {
        Duration::ZERO => Err("it has to be more than zero"),
        timeout => Ok(timeout),
    }
}
