//! The arguments of `provhost compat`.

use std::path::PathBuf;

use clap::Args;

use super::common::ConfigArgs;
use super::testing::ReportArgs;

#[derive(Args)]
pub struct CompatArgs {
    /// The version that users have: a provider such as tf:random@3.1.0, or a .json file that `schema` wrote
    pub old: String,
    /// The version that they would upgrade to, in either form
    pub new: String,
    /// A scenario file, or a directory of them. It runs with OLD, which creates real resources and deletes them
    #[arg(value_name = "SCENARIO")]
    pub scenarios: Vec<PathBuf>,
    /// A record or a deployment's database, whose resources are read and planned. Nothing is changed (repeatable)
    #[arg(long = "state", value_name = "FILE")]
    pub states: Vec<PathBuf>,
    /// Accept the breaking changes of a type, or of one property: aws_eip#vpc, aws_opsworks_* (repeatable)
    #[arg(long, value_name = "TOKEN[#PATH]")]
    pub ignore: Vec<String>,
    #[command(flatten)]
    pub config: ConfigArgs,
    /// Print the result as Markdown
    #[arg(long, conflicts_with_all = ["json", "text"])]
    pub markdown: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}
