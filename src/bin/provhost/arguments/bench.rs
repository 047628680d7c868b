//! The arguments of `provhost bench`.

use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use provhost::PluginSpec;
use provhost::testing::{Threshold, Workload};

use super::common::{InputArgs, ProviderArgs, parse_duration};

#[derive(Args)]
pub struct BenchArgs {
    /// The function or data source, such as fs:index:stat, or the type of resource. For --operation schema, a provider
    pub token: String,
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub provider: ProviderArgs,
    /// What one call does
    #[arg(long, value_name = "NAME", default_value = "invoke")]
    pub operation: OperationName,
    /// An input that each lifecycle changes in an update (repeatable)
    #[arg(long, value_name = "ITEM")]
    pub update: Vec<String>,
    /// Also measure this provider, in alternating rounds, and print the ratios to it
    #[arg(long, value_name = "PROVIDER")]
    pub against: Option<PluginSpec>,
    /// How many rounds the comparison has [default: 10]
    #[arg(long, value_name = "N", requires = "against")]
    pub rounds: Option<usize>,
    /// How many calls are in flight at once
    #[arg(short, long, value_name = "N", default_value = "1", value_parser = value_parser!(u16).range(1..=1024))]
    pub concurrency: u16,
    /// Send this many calls a second, and count each one's latency from when it was due
    #[arg(long, value_name = "N")]
    pub rate: Option<f64>,
    /// How long to keep calling [default: 3, unless --calls is given]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// How many calls to make
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000))]
    pub calls: Option<u32>,
    /// How long to call before the measuring begins
    #[arg(long, value_name = "TIME", default_value = "0", value_parser = parse_duration)]
    pub warm_up: Duration,
    /// How many times to start the provider
    #[arg(long, value_name = "N", default_value = "5", value_parser = value_parser!(u16).range(1..))]
    pub starts: u16,
    /// Count the calls that fail, instead of ending at the first
    #[arg(long)]
    pub keep_going: bool,
    /// Exit 1 unless this holds, such as 'p99<5ms', 'error_rate<1%', 'memory_growth<64kB' or 'ratio<1.1' (repeatable)
    #[arg(long = "threshold", value_name = "LIMIT")]
    pub thresholds: Vec<Threshold>,
    /// Print the result as CSV, with a row for each provider
    #[arg(long, conflicts_with_all = ["json", "text", "markdown"])]
    pub csv: bool,
    /// Print the result as Markdown
    #[arg(long, conflicts_with_all = ["json", "text"])]
    pub markdown: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum OperationName {
    /// Call a function, or read a data source
    Invoke,
    /// Plan the create of a resource, and create nothing
    Plan,
    /// Read a resource. This creates a real one, and deletes it at the end
    Read,
    /// Create, read, update and delete a real resource
    Lifecycle,
    /// Start a process, and ask it for its schema
    Schema,
}

impl From<OperationName> for Workload {
    fn from(name: OperationName) -> Workload {
        match name {
            OperationName::Invoke => Workload::Invoke,
            OperationName::Plan => Workload::Plan,
            OperationName::Read => Workload::Read,
            OperationName::Lifecycle => Workload::Lifecycle,
            OperationName::Schema => Workload::Schema,
        }
    }
}
