//! The `provhost` command. It uses the library's public API only.
#![cfg_attr(
    not(test),
    warn(clippy::disallowed_methods, clippy::manual_let_else, clippy::match_bool, clippy::too_many_lines)
)]

mod analyze;
mod args;
mod hints;
mod items;
mod plugins;
mod projects;
mod provision;
mod pump;
mod resource_args;
mod resources;
mod results;
mod serve;
mod session;
mod signals;
mod terminal;
mod testing;
mod text;

use std::path::Path;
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
    /// There are changes, and `--exit-code` asks to be told so.
    HasChanges,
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
    let outcome = require_separate_log(&cli).and_then(|()| dispatch(&session, cli.command));
    session.conclude(outcome)
}

/// The library refuses to append a log to a record, but a new record has yet to be written.
fn require_separate_log(cli: &Cli) -> Result<()> {
    let real_path = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        path.canonicalize().ok().or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))
    };
    if let Some(log) = cli.global.record.as_deref().and_then(real_path)
        && cli.command.state().and_then(real_path) == Some(log)
    {
        return Err(Fault::usage("--record names the --state file; it takes the file for a log of calls"));
    }
    Ok(())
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
        Command::Create(arguments) => resources::create(session, &arguments),
        Command::Import(arguments) => resources::import(session, &arguments),
        Command::Diff { change, exit_code } => resources::diff(session, &change, exit_code),
        Command::Update(arguments) => resources::update(session, &arguments),
        Command::Read { existing } => resources::read(session, &existing),
        Command::Delete { existing, no_refresh } => resources::delete(session, &existing, no_refresh),
        Command::Show { state } => resources::show(session, &state),
        Command::Forget { state, pending } => resources::forget(session, &state, pending),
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
