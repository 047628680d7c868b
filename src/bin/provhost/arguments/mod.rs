//! The command line. Scripts depend on the names of these commands and options.
//!
//! In this module, the doc comment of a field or a variant is its `--help` text.

pub mod bench;
pub mod common;
pub mod compat;
pub mod deployments;
pub mod exploring;
pub mod fuzz;
pub mod options;
mod overview;
pub mod plugins;
pub mod projects;
pub mod resources;
pub mod testing;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind::{DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand};
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand, value_parser};

use bench::BenchArgs;
use common::{GLOBAL_HEADING, GlobalArgs};
use compat::CompatArgs;
use deployments::{ApplyArgs, DestroyArgs, PlanArgs};
use exploring::{CompletionsArgs, DescribeArgs, TypesArgs};
use fuzz::FuzzArgs;
use plugins::{
    ActionArgs, InfoArgs, InstallArgs, InvokeArgs, ListArgs, PluginsCommand, ProvisionArgs, SchemaArgs, ServeArgs,
};
use projects::{AnalyzeArgs, CaptureArgs, ProgramArgs, StackCommand};
use resources::{CreateArgs, DeleteArgs, DiffArgs, ForgetArgs, ImportArgs, MoveArgs, RecordArgs, ShowArgs, UpdateArgs};
use testing::{ReplayArgs, TestArgs, VerifyArgs};

const MAX_HELP_WIDTH: usize = 110;

const HELP_FOOTER: &str = "\
ITEM is key=text (always a string) or key:=json. The key may be a path: spec.ports[0].port, labels[\"a.b/c\"].
PROVIDER is NAME[@VERSION] for Pulumi, tf:NAME[@VERSION] for Terraform, or the path of a plugin.
A record is the JSON file, named by --state, that stores one resource. A deployment's --state is a database.
Results are printed as text on a terminal, and as JSON otherwise.
Exit status: 0 success, 1 failure, 2 bad usage, 3 changes (with --exit-code), 130 SIGINT, 143 SIGTERM.
The first signal stops the run, and the second kills its plugins.";

const DEPLOYMENT_FOOTER: &str = "\
FILE is YAML, with providers, resources, data and outputs. Plugins run in its directory.
Results are printed as text on a terminal, and as JSON otherwise.
Exit status: 0 success, 1 failure, 2 bad usage, 3 changes (with --exit-code), 130 SIGINT, 143 SIGTERM.
The first signal starts nothing new and waits for the changes in flight. The second kills the plugins.";

/// Manages resources with real Terraform and Pulumi providers, singly or as a deployment, and tests those providers
#[derive(Parser)]
#[command(name = "provhost", version, after_help = HELP_FOOTER, max_term_width = MAX_HELP_WIDTH)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: GlobalArgs,
}

impl Cli {
    /// Returns clap's definition of the whole command line.
    pub fn definition() -> clap::Command {
        add_plugin_dir_option(Cli::command())
    }

    /// Parses this process's arguments, and exits if they are invalid.
    ///
    /// Started through a link named `pulumi-resource-NAME` or `terraform-provisioner-NAME`, the command is
    /// `provhost serve NAME`.
    pub fn from_command_line() -> Cli {
        let mut words: Vec<OsString> = std::env::args_os().collect();
        if let Some(name) = words.first().and_then(|program| plugin_name(Path::new(program))) {
            // Replace the program's name. What follows it becomes the arguments of `serve`.
            let serve = ["provhost", "serve", name, "--"].map(OsString::from);
            words.splice(..1, serve);
        }

        // Laying out the list of commands takes time, so it is done only if help is to be printed.
        let matches = match Cli::definition().try_get_matches_from(&words) {
            Ok(matches) => matches,
            Err(error) if matches!(error.kind(), DisplayHelp | DisplayHelpOnMissingArgumentOrSubcommand) => {
                overview::group_commands_in_help(Cli::definition()).get_matches_from(words)
            }
            Err(error) => error.exit(),
        };
        let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        cli.global.command_name = matches.subcommand_name().unwrap_or_default().into();
        // Collect `--plugin-dir` from the command itself and from each nested subcommand, in that order.
        let mut next_level = Some(&matches);
        while let Some(level) = next_level {
            if let Some(directories) = level.get_many::<PathBuf>("plugin_dir") {
                cli.global.plugin_dir.extend(directories.cloned());
            }
            next_level = level.subcommand().map(|(_, subcommand)| subcommand);
        }
        cli
    }
}

/// Adds `--plugin-dir` to a command and to all its subcommands.
///
/// It cannot be one of clap's global options: given both before and after a subcommand, those keep only one side's
/// values.
fn add_plugin_dir_option(command: clap::Command) -> clap::Command {
    let option = Arg::new("plugin_dir")
        .long("plugin-dir")
        .value_name("DIR")
        .value_parser(value_parser!(PathBuf))
        .action(ArgAction::Append)
        .help("Search this directory for plugins first (repeatable)")
        .help_heading(GLOBAL_HEADING);
    command.arg(option).mut_subcommands(add_plugin_dir_option)
}

/// Returns the `NAME` of a program called `pulumi-resource-NAME` or `terraform-provisioner-NAME`.
fn plugin_name(program: &Path) -> Option<&str> {
    let file_name = program.file_name()?.to_str()?;
    file_name.strip_prefix("pulumi-resource-").or(file_name.strip_prefix("terraform-provisioner-"))
}

// `overview.rs` puts headings between these, so their order matters.
#[derive(Subcommand)]
pub enum Command {
    /// Download providers, check them, and install them where they are found
    Install(InstallArgs),
    /// Find installed plugins
    #[command(subcommand)]
    Plugins(PluginsCommand),
    /// Start a provider, and print its name, version, path and capabilities
    Info(InfoArgs),
    /// Print a provider's schema, or one entry of it
    Schema(SchemaArgs),
    /// List a provider's types of resource, data sources, functions and actions
    Types(TypesArgs),
    /// Print the inputs and outputs of a type or function, or a provider's configuration
    Describe(DescribeArgs),
    /// Call a function, read a data source or open an ephemeral resource, and print the result
    #[command(after_help = HELP_FOOTER)]
    Invoke(InvokeArgs),
    /// List the existing resources of a type
    #[command(after_help = HELP_FOOTER)]
    List(ListArgs),
    /// Run a Terraform action
    #[command(after_help = HELP_FOOTER)]
    Action(ActionArgs),
    /// Run a provisioner, and print its output lines
    #[command(after_help = HELP_FOOTER)]
    Provision(ProvisionArgs),
    /// Create a resource, and store it in a record file
    #[command(after_help = HELP_FOOTER)]
    Create(CreateArgs),
    /// Refresh a resource, and print what an update would change
    #[command(after_help = HELP_FOOTER)]
    Diff(DiffArgs),
    /// Make a resource match its inputs: apply changes, correct drift, or create it again if it is gone
    #[command(after_help = HELP_FOOTER)]
    Update(UpdateArgs),
    /// Refresh a record from the real resource, and print the drift
    Read(RecordArgs),
    /// Write a record for a resource that already exists
    #[command(after_help = HELP_FOOTER)]
    Import(ImportArgs),
    /// Give a record's Terraform resource another type, without changing the resource
    #[command(after_help = HELP_FOOTER)]
    Move(MoveArgs),
    /// Delete a resource, and then its record
    Delete(DeleteArgs),
    /// Refresh a deployment's resources, and print what an apply would change
    #[command(after_help = DEPLOYMENT_FOOTER)]
    Plan(PlanArgs),
    /// Create, update and delete resources until they match a deployment's file
    #[command(after_help = DEPLOYMENT_FOOTER)]
    Apply(ApplyArgs),
    /// Delete every resource of a deployment
    #[command(after_help = DEPLOYMENT_FOOTER)]
    Destroy(DestroyArgs),
    /// Print a record or a deployment's state, without starting a provider
    Show(ShowArgs),
    /// Remove a record, or one resource from a deployment's state, without deleting the real resource
    Forget(ForgetArgs),
    /// Run a Pulumi program read-only, and print its exports
    #[command(after_help = HELP_FOOTER)]
    Query(ProgramArgs),
    /// Run a Pulumi program as a dry run, and list the resources that it declares
    #[command(after_help = HELP_FOOTER)]
    Capture(CaptureArgs),
    /// Read the stacks in Pulumi's file backend
    #[command(subcommand)]
    Stack(StackCommand),
    /// Run a Pulumi policy pack, and print the violations
    #[command(after_help = HELP_FOOTER)]
    Analyze(AnalyzeArgs),
    /// Run YAML test scenarios, and delete the resources that they create
    Test(TestArgs),
    /// Create, read, import, update and delete a real resource, and check the provider's answers
    #[command(after_help = HELP_FOOTER)]
    Verify(VerifyArgs),
    /// Validate and plan a resource with inputs that are made up, to find the provider's bugs. Items give an example
    #[command(after_help = HELP_FOOTER)]
    Fuzz(FuzzArgs),
    /// Send the calls in a recording to a provider again, and compare the answers
    Replay(ReplayArgs),
    /// Say what an upgrade from one version of a provider to another would break
    #[command(after_help = HELP_FOOTER)]
    Compat(CompatArgs),
    /// Measure a provider's start-up time, latency, throughput and memory, alone or against another version
    #[command(after_help = HELP_FOOTER)]
    Bench(BenchArgs),
    /// Serve a built-in provider or provisioner as a plugin. A link to provhost named pulumi-resource-NAME or
    /// terraform-provisioner-NAME does the same
    Serve(ServeArgs),
    /// Print a shell's completion script
    Completions(CompletionsArgs),
}

impl Command {
    /// Returns the path given with `--junit`, if this command has that option.
    pub fn junit_path(&self) -> Option<&Path> {
        match self {
            Command::Test(TestArgs { report, .. })
            | Command::Verify(VerifyArgs { report, .. })
            | Command::Fuzz(FuzzArgs { report, .. })
            | Command::Replay(ReplayArgs { report, .. })
            | Command::Compat(CompatArgs { report, .. }) => report.junit.as_deref(),
            _ => None,
        }
    }

    /// Returns the path given with `--state`, if this command has that option.
    pub fn state_path(&self) -> Option<&Path> {
        match self {
            Command::Plan(PlanArgs { planning, .. })
            | Command::Apply(ApplyArgs { planning, .. })
            | Command::Destroy(DestroyArgs { planning, .. }) => Some(&planning.state),
            Command::Show(arguments) => Some(&arguments.state),
            Command::Forget(arguments) => Some(&arguments.state),
            _ => self.record_path(),
        }
    }

    /// Returns the path given with `--state`, if for this command that can only be the record of one resource.
    pub fn record_path(&self) -> Option<&Path> {
        match self {
            Command::Create(arguments) => arguments.state.as_deref(),
            Command::Analyze(arguments) => arguments.state.as_deref(),
            Command::Import(arguments) => Some(&arguments.state),
            Command::Move(arguments) => Some(&arguments.record.state),
            Command::Read(arguments) => Some(&arguments.state),
            Command::Diff(arguments) => Some(&arguments.change.record.state),
            Command::Update(arguments) => Some(&arguments.change.record.state),
            Command::Delete(arguments) => Some(&arguments.record.state),
            _ => None,
        }
    }
}
