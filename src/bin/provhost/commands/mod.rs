//! A function for each subcommand, and the dispatch to them.

mod analyze;
mod bench;
mod calls;
mod compat;
mod completions;
mod deployments;
mod ephemeral;
mod exploring;
mod fuzz;
mod install;
mod plugins;
mod projects;
mod provision;
mod resources;
mod serve;
mod testing;

use std::path::{Path, PathBuf};

use crate::arguments::plugins::PluginsCommand;
use crate::arguments::{Cli, Command};
use crate::database::is_database;
use crate::error::{CommandError, Result};
use crate::output::junit_file;
use crate::session::Session;

/// Runs the subcommand that the command line names.
pub fn run(session: &Session, cli: &Cli) -> Result<()> {
    require_log_is_not_the_record(cli)?;
    require_record_is_not_a_database(&cli.command)?;
    if let Some(path) = cli.command.junit_path() {
        junit_file::begin(path, &cli.global.command_name)?;
    }
    match &cli.command {
        Command::Plugins(PluginsCommand::List) => plugins::list(session),
        Command::Plugins(PluginsCommand::Which { provider }) => plugins::which(session, provider),
        Command::Plugins(PluginsCommand::Required { dir, kind }) => plugins::required(session, dir, kind),
        Command::Install(arguments) => install::install(session, arguments),
        Command::Info(arguments) => plugins::info(session, arguments),
        Command::Schema(arguments) => exploring::schema(session, arguments),
        Command::Types(arguments) => exploring::types(session, arguments),
        Command::Describe(arguments) => exploring::describe(session, arguments),
        Command::Invoke(arguments) if arguments.token.starts_with("ephemeral.") => ephemeral::open(session, arguments),
        Command::Invoke(arguments) => plugins::invoke(session, arguments),
        Command::List(arguments) => calls::list(session, arguments),
        Command::Action(arguments) => calls::action(session, arguments),
        Command::Create(arguments) => resources::create(session, arguments),
        Command::Import(arguments) => resources::import(session, arguments),
        Command::Move(arguments) => resources::move_to(session, arguments),
        Command::Diff(arguments) => resources::diff(session, arguments),
        Command::Update(arguments) => resources::update(session, arguments),
        Command::Read(arguments) => resources::read(session, arguments),
        Command::Delete(arguments) => resources::delete(session, arguments),
        Command::Plan(arguments) => deployments::plan(session, arguments),
        Command::Apply(arguments) => deployments::apply(session, arguments),
        Command::Destroy(arguments) => deployments::destroy(session, arguments),
        Command::Show(arguments) if arguments.name.is_some() || is_database(&arguments.state) => {
            deployments::show(session, arguments)
        }
        Command::Forget(arguments) if arguments.name.is_some() || is_database(&arguments.state) => {
            deployments::forget(session, arguments)
        }
        Command::Show(arguments) => resources::show(session, arguments),
        Command::Forget(arguments) => resources::forget(session, arguments),
        Command::Provision(arguments) => provision::provision(session, arguments),
        Command::Query(arguments) => projects::query(session, arguments),
        Command::Capture(arguments) => projects::capture(session, arguments),
        Command::Stack(command) => projects::stack(session, command),
        Command::Analyze(arguments) => analyze::analyze(session, arguments),
        Command::Test(arguments) => testing::test(session, arguments),
        Command::Verify(arguments) => testing::verify(session, arguments),
        Command::Fuzz(arguments) => fuzz::fuzz(session, arguments),
        Command::Replay(arguments) => testing::replay(session, arguments),
        Command::Compat(arguments) => compat::compat(session, arguments),
        Command::Bench(arguments) => bench::bench(session, arguments),
        Command::Serve(arguments) => serve::serve(arguments),
        Command::Completions(arguments) => completions::completions(session, &cli.global, arguments),
    }
}

/// Refuses a deployment's database as the `--state` of a command for one resource.
fn require_record_is_not_a_database(command: &Command) -> Result<()> {
    match command.record_path() {
        Some(path) if is_database(path) => Err(CommandError::failed(format!(
            "{}: it is a database, such as a deployment's state, and not the record of one resource. The commands for a \
             deployment are plan, apply, destroy, show and forget",
            path.display()
        ))),
        _ => Ok(()),
    }
}

/// Refuses `--record` and `--state` that name the same file.
///
/// The library refuses to append a log to an existing record, but it cannot know of one that is yet to be written.
fn require_log_is_not_the_record(cli: &Cli) -> Result<()> {
    let Some(log) = cli.global.record.as_deref().and_then(real_path) else { return Ok(()) };
    let record = cli.command.state_path().and_then(real_path);
    if record == Some(log) {
        return Err(CommandError::usage("--record names the --state file, but a recording needs a file of its own"));
    }
    Ok(())
}

/// Returns the canonical path of a file. The file need not exist, but its directory must.
fn real_path(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    if let Ok(existing) = path.canonicalize() {
        return Some(existing);
    }
    let directory = path.parent()?.canonicalize().ok()?;
    Some(directory.join(path.file_name()?))
}
