//! The options that many commands share.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ColorChoice};
use provhost::PluginSpec;

pub const GLOBAL_HEADING: &str = "Global options";

#[derive(Args, Clone)]
#[command(next_help_heading = GLOBAL_HEADING)]
pub struct GlobalArgs {
    // `Cli::from_command_line` fills this in.
    #[arg(skip)]
    pub plugin_dir: Vec<PathBuf>,
    // So does this, with the name of the subcommand.
    #[arg(skip)]
    pub command_name: String,
    /// How long a plugin may take to start
    #[arg(long, global = true, value_name = "TIME", default_value = "60", value_parser = parse_duration)]
    pub start_timeout: Duration,
    /// Stop the run after this long
    #[arg(long, global = true, value_name = "TIME", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// Kill a create, update or delete that is still running this long after a stop (may lose the resource)
    #[arg(long, global = true, value_name = "TIME", value_parser = parse_duration)]
    pub kill_after: Option<Duration>,
    /// Append the calls to plugins to this recording, for replay and --mock
    #[arg(long, global = true, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Answer from a recording that --record wrote, and start no provider
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "record")]
    pub mock: Option<PathBuf>,
    /// Print a line on stderr for each call to a plugin: its method, type, time and outcome
    #[arg(long, global = true)]
    pub trace: bool,
    /// Show secrets as plain text in results, and in a recording
    #[arg(long, global = true)]
    pub show_secrets: bool,
    /// Store secrets unencrypted in records and capture files
    #[arg(long, global = true)]
    pub no_encryption: bool,
    /// Print the result as JSON, even on a terminal
    #[arg(long, global = true, conflicts_with = "text")]
    pub json: bool,
    /// Print the result as text, even if stdout is not a terminal
    #[arg(long, global = true)]
    pub text: bool,
    /// Also show debug messages
    #[arg(short, long, global = true, overrides_with = "verbose")]
    pub verbose: bool,
    /// Show only warnings and errors
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    pub color: ColorChoice,
}

/// The inputs of a resource, function or provisioner.
#[derive(Args, Clone)]
pub struct InputArgs {
    /// An input: key=text or key:=json
    #[arg(value_name = "ITEM")]
    pub items: Vec<String>,
    /// An input that is secret (repeatable)
    #[arg(long, value_name = "ITEM")]
    pub secret: Vec<String>,
    /// Set an input to an output or the id of another record's resource. KEY and OUTPUT may be paths, and a secret
    /// stays secret (repeatable)
    #[arg(long, value_name = "KEY=RECORD:OUTPUT")]
    pub link: Vec<String>,
    /// Read all inputs from a JSON or YAML file, or - for stdin. Items override it
    #[arg(long, value_name = "FILE")]
    pub input: Option<PathBuf>,
}

/// A provider's configuration.
#[derive(Args)]
pub struct ConfigArgs {
    /// Configure the provider (repeatable)
    #[arg(long, value_name = "ITEM")]
    pub config: Vec<String>,
    /// Configure the provider with a secret (repeatable)
    #[arg(long, value_name = "ITEM")]
    pub secret_config: Vec<String>,
    /// Read the provider's whole configuration from a JSON or YAML file, or - for stdin. Items override it
    #[arg(long, value_name = "FILE")]
    pub config_file: Option<PathBuf>,
    /// An argument for a parameterized provider (repeatable)
    #[arg(long = "parameter", value_name = "ARG", allow_hyphen_values = true)]
    pub parameters: Vec<String>,
}

/// Which provider to use, and its configuration.
#[derive(Args)]
pub struct ProviderArgs {
    /// Use this provider instead of the one that the type, function or record names
    #[arg(long = "provider", value_name = "PROVIDER")]
    pub spec: Option<PluginSpec>,
    #[command(flatten)]
    pub config: ConfigArgs,
}

/// Parses a number of seconds, or a time with units.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| humantime::parse_duration(text).ok()).ok_or("not a time such as 90, 5m or 1h30m")
}
