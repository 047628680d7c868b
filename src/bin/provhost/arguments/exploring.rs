//! The arguments of the commands that explore a provider's schema, or complete names from it.

use clap::Args;
use provhost::PluginSpec;
use provhost::value::PropertyPath;

#[derive(Args)]
pub struct TypesArgs {
    /// NAME[@VERSION] for Pulumi, tf:NAME[@VERSION] for Terraform, or the path of a plugin
    pub provider: PluginSpec,
    /// List only the tokens that contain this word, in any case and with or without its underscores
    pub word: Option<String>,
    /// An argument for a parameterized provider (repeatable)
    #[arg(long = "parameter", value_name = "ARG", allow_hyphen_values = true)]
    pub parameters: Vec<String>,
}

#[derive(Args)]
pub struct DescribeArgs {
    /// A token that `provhost types` lists, or a provider, whose configuration is then described
    #[arg(value_name = "TOKEN|PROVIDER", required_unless_present = "spec")]
    pub token: Option<String>,
    /// Describe only this input or output, such as spec.template
    #[arg(conflicts_with = "skeleton")]
    pub path: Option<PropertyPath>,
    /// Print YAML to fill in, for --input or --config-file
    #[arg(long)]
    pub skeleton: bool,
    /// How many levels of optional objects to open. Required ones are always open
    #[arg(long, value_name = "N", default_value = "1")]
    pub depth: usize,
    /// Use this provider instead of the one that the token names
    #[arg(long = "provider", value_name = "PROVIDER")]
    pub spec: Option<PluginSpec>,
    /// An argument for a parameterized provider (repeatable)
    #[arg(long = "parameter", value_name = "ARG", allow_hyphen_values = true)]
    pub parameters: Vec<String>,
}

#[derive(Args)]
pub struct CompletionsArgs {
    pub shell: clap_complete::Shell,
    /// Print the tokens that complete this command line, instead of the script. The script calls this
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub line: Option<String>,
}
