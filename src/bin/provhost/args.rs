//! The command line. Scripts depend on these names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{
    Arg, ArgAction, ArgGroup, Args, ColorChoice, CommandFactory, FromArgMatches, Parser, Subcommand, value_parser,
};
use provhost::{Kind, PluginSpec};

pub use crate::resource_args::{Change, Create, Existing, Import, New, Update};
use crate::testing::{BenchArgs, ReplayArgs, Reporting, VerifyArgs};

const CONVENTIONS: &str = "\
ITEM is key=text (always a string) or key:=json. The key may be a path: spec.ports[0].port, labels[\"a.b/c\"].
PROVIDER is NAME (Pulumi's) or tf:NAME (Terraform's), with perhaps @VERSION, or the path of one.
A result is text on a terminal, and otherwise JSON.
Exit status: 0 success, 1 failure, 2 bad usage, 3 changes (with --exit-code), 130 SIGINT, 143 SIGTERM.
The first signal stops the run, and the second kills its plugins.";

/// Runs real Pulumi and Terraform plugins, and Pulumi programs read-only
#[derive(Parser)]
#[command(name = "provhost", version, after_help = CONVENTIONS, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

const EVERYWHERE: &str = "Options everywhere";

impl Cli {
    /// `--plugin-dir` is added to each level by hand: of a global option, clap keeps only one level's values.
    pub fn grammar() -> clap::Command {
        fn with_folders(command: clap::Command) -> clap::Command {
            let option =
                Arg::new("plugin_dir").long("plugin-dir").value_name("DIR").value_parser(value_parser!(PathBuf));
            let option = option.help("Search this folder for plugins first (repeatable)").help_heading(EVERYWHERE);
            command.arg(option.action(ArgAction::Append)).mut_subcommands(with_folders)
        }
        with_folders(Cli::command())
    }

    /// Exits on bad usage.
    pub fn read(words: impl IntoIterator<Item = OsString>) -> Cli {
        let matches = Cli::grammar().get_matches_from(words);
        let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let levels = std::iter::successors(Some(&matches), |level| Some(level.subcommand()?.1));
        cli.global.plugin_dir = levels.filter_map(|level| level.get_many("plugin_dir")).flatten().cloned().collect();
        cli
    }
}

#[derive(Args, Clone)]
#[command(next_help_heading = EVERYWHERE)]
pub struct Global {
    #[arg(skip)]
    pub plugin_dir: Vec<PathBuf>,
    /// How long a plugin may take to start
    #[arg(long, global = true, value_name = "SECS", default_value = "60", value_parser = seconds)]
    pub start_timeout: Duration,
    /// Stop the run after this long
    #[arg(long, global = true, value_name = "SECS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// After a stop, kill a create, update or delete that takes this much longer (may lose the resource)
    #[arg(long, global = true, value_name = "SECS", value_parser = seconds)]
    pub kill_after: Option<Duration>,
    /// Append the calls to Pulumi plugins to this file, as PULUMI_DEBUG_GRPC does
    #[arg(long, global = true, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Print the plain value of secrets in results, and write them to --record
    #[arg(long, global = true)]
    pub show_secrets: bool,
    /// Store secrets in the plain in records and capture files
    #[arg(long, global = true)]
    pub no_encryption: bool,
    /// Print the result as JSON, even on a terminal
    #[arg(long, global = true, conflicts_with = "text")]
    pub json: bool,
    /// Print the result as text for a person, even off a terminal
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

#[derive(Subcommand)]
pub enum Command {
    /// Find installed plugins
    #[command(subcommand)]
    Plugins(Plugins),
    /// Start a provider, and print its name, version, path and capabilities
    Info {
        provider: PluginSpec,
        #[command(flatten)]
        setup: Setup,
    },
    /// Print a provider's schema, or one entry of it
    Schema {
        provider: PluginSpec,
        /// A resource, function or type
        token: Option<String>,
        /// An argument for a parameterized provider (repeatable)
        #[arg(long = "parameter", value_name = "ARG", allow_hyphen_values = true)]
        parameters: Vec<String>,
    },
    /// Call a function, and print its result
    #[command(after_help = CONVENTIONS)]
    Invoke {
        /// The function or data source, such as fs:index:stat or local_file
        token: String,
        #[command(flatten)]
        inputs: Inputs,
        #[command(flatten)]
        provider: Provider,
        /// Call a streaming function, and print one result a line
        #[arg(long)]
        stream: bool,
    },
    /// Create a resource, and keep its record in a file
    #[command(after_help = CONVENTIONS)]
    Create(Create),
    /// Refresh a resource, and print what an update would change
    #[command(after_help = CONVENTIONS)]
    Diff {
        #[command(flatten)]
        change: Change,
        /// Exit with status 3 if there are changes
        #[arg(long)]
        exit_code: bool,
    },
    /// Bring a resource to its inputs: correct drift, make changes, or make it again if it is gone
    #[command(after_help = CONVENTIONS)]
    Update(Update),
    /// Refresh a record from its resource, and print the drift
    Read {
        #[command(flatten)]
        existing: Existing,
    },
    /// Make a record for a resource that exists
    #[command(after_help = CONVENTIONS)]
    Import(Import),
    /// Delete a resource, and then its record
    Delete {
        #[command(flatten)]
        existing: Existing,
        /// Send the delete without first asking whether the resource is still there
        #[arg(long)]
        no_refresh: bool,
    },
    /// Print a record, without starting its provider
    Show {
        /// The resource's record
        #[arg(long, value_name = "FILE")]
        state: PathBuf,
    },
    /// Remove a record, and leave its resource as it is
    Forget {
        /// The resource's record
        #[arg(long, value_name = "FILE")]
        state: PathBuf,
        /// Keep the record, and forget only its pending create, which you know made nothing
        #[arg(long)]
        pending: bool,
    },
    /// Run a provisioner, and print its output lines
    #[command(after_help = CONVENTIONS)]
    Provision(Provision),
    /// Run a Pulumi program read-only, and print its exports
    #[command(after_help = CONVENTIONS)]
    Query {
        /// The project's folder, or one inside it
        #[arg(default_value = ".")]
        dir: PathBuf,
        #[command(flatten)]
        program: Program,
    },
    /// Run a Pulumi program as a dry run, and list the resources that it declares
    #[command(after_help = CONVENTIONS)]
    Capture {
        /// The project's folder, or one inside it
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// Also write them here, with what their providers need, for `create --from`
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        #[command(flatten)]
        program: Program,
    },
    /// Read the stacks in Pulumi's file backend
    #[command(subcommand)]
    Stack(StackCommand),
    /// Run a policy pack, and print what it objects to
    #[command(after_help = CONVENTIONS)]
    Analyze(Analyze),
    /// Run YAML scenarios, and delete what they create
    Test {
        /// A file, or a folder of them
        #[arg(value_name = "SCENARIO", required = true)]
        scenarios: Vec<PathBuf>,
        #[command(flatten)]
        reporting: Reporting,
    },
    /// Take a real resource through its life, and check that it keeps its contract
    #[command(after_help = CONVENTIONS)]
    Verify(VerifyArgs),
    /// Send the calls in a gRPC log to a provider, and compare the answers
    Replay(ReplayArgs),
    /// Measure a provider's start-up, one function's latency and throughput, and its memory
    #[command(after_help = CONVENTIONS)]
    Bench(BenchArgs),
    /// Serve a built-in as a plugin, as a link named pulumi-resource-NAME or terraform-provisioner-NAME also does
    Serve {
        #[arg(value_parser = ["fs", "local-exec", "remote-exec", "file"])]
        name: String,
        /// What a host passes to a provider. With none, it waits for a host to attach
        #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "ENGINE_ADDRESS")]
        host_arguments: Vec<String>,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    /// The record that it works on.
    pub fn state(&self) -> Option<&Path> {
        match self {
            Command::Create(Create { state, .. }) | Command::Analyze(Analyze { state, .. }) => state.as_deref(),
            Command::Import(Import { state, .. }) | Command::Show { state } | Command::Forget { state, .. } => {
                Some(state)
            }
            Command::Diff { change, .. } | Command::Update(Update { change, .. }) => Some(&change.existing.state),
            Command::Read { existing } | Command::Delete { existing, .. } => Some(&existing.state),
            _ => None,
        }
    }
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "a command has only one")]
pub enum Plugins {
    /// List what is installed, in the order of the search
    List,
    /// Say which plugin would be picked, and why
    Which { provider: PluginSpec },
    /// List what a project needs, and what of that is missing
    Required {
        /// The project's folder, or one inside it
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// Only this kind: provider, language or analyzer (repeatable)
        #[arg(long, value_parser = kind)]
        kind: Vec<Kind>,
    },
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
pub struct Program {
    /// The stack whose configuration it gets. Needed if the project has several
    #[arg(long, value_name = "NAME")]
    pub stack: Option<String>,
    /// Override a key of that configuration (repeatable)
    #[arg(long, value_name = "ITEM")]
    pub config: Vec<String>,
    /// Override one with a secret (repeatable)
    #[arg(long, value_name = "ITEM")]
    pub secret_config: Vec<String>,
    /// The program's arguments
    #[arg(last = true)]
    pub args: Vec<String>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("subject").required(true).multiple(true))]
pub struct Analyze {
    /// The pack's folder, or the name of an analyzer plugin
    pub pack: String,
    /// Judge this stack in the file backend. With --program, the stack whose configuration that gets
    #[arg(long, value_name = "NAME", group = "subject")]
    pub stack: Option<String>,
    /// Judge what the program in this folder declares, creating nothing
    #[arg(long, value_name = "DIR", group = "subject")]
    pub program: Option<PathBuf>,
    /// Judge this record's resource
    #[arg(long, value_name = "FILE", group = "subject", conflicts_with_all = ["stack", "program"])]
    pub state: Option<PathBuf>,
    /// Configure a policy: NAME=LEVEL, all=LEVEL, or NAME:=JSON for its settings (repeatable)
    #[arg(long, value_name = "ITEM")]
    pub config: Vec<String>,
    /// The pack's whole configuration, as JSON or YAML; - is stdin. Items override it
    #[arg(long, value_name = "FILE")]
    pub config_file: Option<PathBuf>,
    /// Pass even if a mandatory policy could not be judged, because a value is not known yet
    #[arg(long)]
    pub allow_unknown: bool,
}

#[derive(Args)]
pub struct Inputs {
    /// An input: key=text or key:=json
    #[arg(value_name = "ITEM")]
    pub items: Vec<String>,
    /// An input that is secret (repeatable)
    #[arg(long, value_name = "ITEM")]
    pub secret: Vec<String>,
    /// An input that is an output of another resource, or its id. Both are paths. A secret stays one (repeatable)
    #[arg(long, value_name = "KEY=RECORD:OUTPUT")]
    pub link: Vec<String>,
    /// All inputs, as JSON or YAML; - is stdin. Items override it
    #[arg(long, value_name = "FILE")]
    pub input: Option<PathBuf>,
}

#[derive(Args)]
pub struct Provision {
    /// local-exec, remote-exec, file, the name of an installed provisioner, or the path of one
    pub name: String,
    #[command(flatten)]
    pub inputs: Inputs,
    /// How to reach the machine, such as host=NAME (repeatable)
    #[arg(long, value_name = "ITEM")]
    pub connection: Vec<String>,
    /// The whole connection, as JSON or YAML; - is stdin. Items override it
    #[arg(long, value_name = "FILE")]
    pub connection_file: Option<PathBuf>,
    /// Start the provisioner with this command, split as a shell would split it
    #[arg(long, value_name = "'PROGRAM ARGS'")]
    pub plugin: Option<String>,
}

#[derive(Args)]
pub struct Setup {
    /// Configure the provider (repeatable)
    #[arg(long, value_name = "ITEM")]
    pub config: Vec<String>,
    /// Configure the provider with a secret (repeatable)
    #[arg(long, value_name = "ITEM")]
    pub secret_config: Vec<String>,
    /// The whole configuration, as JSON or YAML; - is stdin. Items override it
    #[arg(long, value_name = "FILE")]
    pub config_file: Option<PathBuf>,
    /// An argument for a parameterized provider (repeatable)
    #[arg(long = "parameter", value_name = "ARG", allow_hyphen_values = true)]
    pub parameters: Vec<String>,
}

#[derive(Args)]
pub struct Provider {
    /// Use this provider, not the one that the token or record names
    #[arg(long)]
    pub provider: Option<PluginSpec>,
    #[command(flatten)]
    pub setup: Setup,
}

fn kind(text: &str) -> Result<Kind, &'static str> {
    Kind::ALL.iter().copied().find(|kind| kind.to_string() == text).ok_or("not provider, language or analyzer")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or("not a number of seconds")
}
