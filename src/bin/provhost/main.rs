//! The `provhost` command. It uses the library's public API only.
//!
//! | Module | Job |
//! |---|---|
//! | `arguments` | declares the command line and its `--help` |
//! | `inputs` | reads `key=value` items and JSON or YAML files into maps |
//! | `commands` | has a function for each subcommand |
//! | `database` | opens a deployment's `--state`, and creates it only for an apply |
//! | `question` | asks whether to go ahead with a plan |
//! | `exploring` | presents a provider's schema, for `types` and `describe` |
//! | `session` | holds the host and the run that a subcommand uses, and picks the exit status |
//! | `stopping`, `signals` | stop that run on a signal or on `--timeout` |
//! | `output` | writes results to stdout and messages to stderr |
#![cfg_attr(
    not(test),
    warn(clippy::disallowed_methods, clippy::manual_let_else, clippy::match_bool, clippy::too_many_lines)
)]

mod arguments;
mod commands;
mod database;
mod error;
mod exploring;
mod inputs;
mod output;
mod question;
mod session;
mod signals;
mod stopping;

use std::process::ExitCode;
use std::sync::Arc;

use arguments::Cli;
use session::Session;

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::new().default_filter_or("off"))
        // The HTTP client traces whole URLs and every byte that it sends, tokens included.
        .filter_module("ureq", log::LevelFilter::Off)
        .filter_module("ureq_proto::util", log::LevelFilter::Off)
        .init();
    // If our parent left SIGCHLD ignored, the system would discard the exit status of every child. Any handler
    // undoes that.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGCHLD, Arc::default());
    let cli = Cli::from_command_line();
    let session = Session::new(&cli.global);
    let result = commands::run(&session, &cli);
    session.finish(result)
}
