//! The `provhost` command. It uses the library's public API only.

mod analyze;
mod args;
mod items;
mod plugins;
mod projects;
mod provision;
mod pump;
mod resources;
mod serve;
mod session;
mod signals;
mod terminal;
mod testing;

use std::process::ExitCode;

use args::{Cli, Command, Plugins};
use session::Session;
use terminal::Terminal;

/// Why a command did not succeed.
#[derive(Debug)]
enum Fault {
    /// The command line, or a file that it names, makes no sense. Nothing was started.
    Usage(String),
    Failed(provhost::Error),
}

type Result<T, E = Fault> = std::result::Result<T, E>;

impl From<provhost::Error> for Fault {
    fn from(error: provhost::Error) -> Fault {
        Fault::Failed(error)
    }
}

impl Fault {
    fn usage(reason: impl ToString) -> Fault {
        Fault::Usage(reason.to_string())
    }

    fn failed(reason: impl Into<String>) -> Fault {
        Fault::Failed(provhost::Error::Invalid(reason.into()))
    }
}

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::new().default_filter_or("off")).init();
    // Had we inherited SIGCHLD as ignored, no child's exit status could be had.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGCHLD, std::sync::Arc::default());
    let cli = serve::as_linked().unwrap_or_else(|| Cli::read(std::env::args_os()));
    let session = Session::new(&cli.global, Terminal::new(&cli.global));
    let outcome = dispatch(&session, cli.command);
    session.conclude(outcome)
}

fn dispatch(session: &Session, command: Command) -> Result<()> {
    match command {
        Command::Plugins(Plugins::List) => plugins::list(session),
        Command::Plugins(Plugins::Which { provider }) => plugins::which(session, &provider),
        Command::Plugins(Plugins::Required { dir, kind }) => projects::required(session, &dir, &kind),
        Command::Info { provider, setup } => plugins::info(session, &provider, &setup),
        Command::Schema { provider, token, parameters } => {
            plugins::schema(session, &provider, token.as_deref(), parameters)
        }
        Command::Invoke { token, inputs, provider, stream } => {
            plugins::invoke(session, &token, &inputs, &provider, stream)
        }
        Command::Create { new, inputs, from, state, preview } => {
            resources::create(session, &new, &inputs, from.as_deref(), state.filter(|_| !preview))
        }
        Command::Import { new, id, state } => resources::import(session, &new, &id, &state),
        Command::Diff { change } => resources::diff(session, &change),
        Command::Update { change, replace, preview } => resources::update(session, &change, replace, preview),
        Command::Read { existing } => resources::read(session, &existing),
        Command::Delete { existing } => resources::delete(session, &existing),
        Command::Provision(arguments) => provision::provision(session, &arguments),
        Command::Query { dir, program } => projects::query(session, &dir, &program),
        Command::Capture { dir, out, program } => projects::capture(session, &dir, &program, out.as_deref()),
        Command::Stack(command) => projects::stack(session, &command),
        Command::Analyze(arguments) => analyze::analyze(session, &arguments),
        Command::Test { scenarios, reporting } => testing::test(session, &scenarios, &reporting),
        Command::Verify(arguments) => testing::verify(session, &arguments),
        Command::Replay(arguments) => testing::replay(session, &arguments),
        Command::Bench(arguments) => testing::bench(session, &arguments),
        Command::Serve { name, host_arguments } => serve::serve(&name, &host_arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::grammar(), "provhost", &mut script);
            Ok(session.terminal.write_result(String::from_utf8_lossy(&script))?)
        }
    }
}
