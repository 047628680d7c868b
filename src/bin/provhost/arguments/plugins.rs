//! The arguments of the commands that find, describe, call or serve a plugin, and store nothing.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use provhost::install::Request;
use provhost::{Kind, PluginSpec};

use super::common::{ConfigArgs, InputArgs, ProviderArgs};

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "the process has only one value of this type")]
pub enum PluginsCommand {
    /// List the installed plugins, in search order
    List,
    /// Print which plugin would be used, and why
    Which {
        /// NAME[@VERSION] for Pulumi, tf:NAME[@VERSION] for Terraform, or the path of a plugin
        provider: PluginSpec,
    },
    /// List the plugins that a Pulumi project needs, and which of them are missing
    Required {
        /// The project's directory, or one inside it
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// List only this kind: provider, language or analyzer (repeatable)
        #[arg(long, value_parser = parse_kind)]
        kind: Vec<Kind>,
    },
}

#[derive(Args)]
pub struct InstallArgs {
    /// NAME[@VERSION] for Pulumi, or tf:[[HOST/]NAMESPACE/]NAME[@CONSTRAINTS] for Terraform. With none, what
    /// .terraform.lock.hcl and the Pulumi project need
    #[arg(value_name = "PROVIDER")]
    pub providers: Vec<Request>,
    /// Download only from this Terraform network mirror, or Pulumi plugin server
    #[arg(long, value_name = "URL")]
    pub server: Option<String>,
    /// Install into this directory, which --plugin-dir can then name
    #[arg(long, value_name = "DIR")]
    pub dir: Option<PathBuf>,
    /// Take the newest version that fits, even if another is locked or installed
    #[arg(long)]
    pub upgrade: bool,
    /// The SHA-256 that a Pulumi provider's archive must have
    #[arg(long, value_name = "HEX")]
    pub checksum: Option<String>,
}

#[derive(Args)]
pub struct InfoArgs {
    /// NAME[@VERSION] for Pulumi, tf:NAME[@VERSION] for Terraform, or the path of a plugin
    pub provider: PluginSpec,
    #[command(flatten)]
    pub config: ConfigArgs,
}

#[derive(Args)]
pub struct SchemaArgs {
    /// NAME[@VERSION] for Pulumi, tf:NAME[@VERSION] for Terraform, or the path of a plugin
    pub provider: PluginSpec,
    /// Print only this resource, function or type
    pub token: Option<String>,
    /// An argument for a parameterized provider (repeatable)
    #[arg(long = "parameter", value_name = "ARG", allow_hyphen_values = true)]
    pub parameters: Vec<String>,
}

#[derive(Args)]
pub struct InvokeArgs {
    /// The function, data source or ephemeral resource, such as fs:index:stat, local_file or ephemeral.random_password
    pub token: String,
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub provider: ProviderArgs,
    /// Call a streaming function, and print each result on its own line
    #[arg(long)]
    pub stream: bool,
    /// Run this command while an ephemeral resource is open, with its result as JSON in PROVHOST_RESULT
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct ListArgs {
    /// The type of resource, such as aws_vpc. The items are the provider's filter
    #[arg(value_name = "TYPE")]
    pub token: String,
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub provider: ProviderArgs,
    /// List at most this many [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
}

#[derive(Args)]
pub struct ActionArgs {
    /// The action, such as aws_lambda_invoke
    #[arg(value_name = "TYPE")]
    pub token: String,
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub provider: ProviderArgs,
    /// Only have the provider check that the action could run
    #[arg(long)]
    pub preview: bool,
}

#[derive(Args)]
pub struct ProvisionArgs {
    /// local-exec, remote-exec, file, or the name or path of an installed provisioner
    pub name: String,
    #[command(flatten)]
    pub inputs: InputArgs,
    /// A setting for connecting to the remote machine, such as host=NAME (repeatable)
    #[arg(long, value_name = "ITEM")]
    pub connection: Vec<String>,
    /// Read all connection settings from a JSON or YAML file, or - for stdin. Items override it
    #[arg(long, value_name = "FILE")]
    pub connection_file: Option<PathBuf>,
    /// Start the provisioner with this command, which is split into words as a shell would split it
    #[arg(long, value_name = "'PROGRAM ARGS'")]
    pub plugin: Option<String>,
}

#[derive(Args)]
pub struct ServeArgs {
    #[arg(value_parser = ["fs", "local-exec", "remote-exec", "file"])]
    pub name: String,
    /// The arguments that a host passes when it starts a provider. Without them, it waits for a host to attach
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "ENGINE_ADDRESS")]
    pub host_arguments: Vec<String>,
}

fn parse_kind(text: &str) -> Result<Kind, &'static str> {
    Kind::ALL.iter().copied().find(|kind| kind.to_string() == text).ok_or("not provider, language or analyzer")
}
