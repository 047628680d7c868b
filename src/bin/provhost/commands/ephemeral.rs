//! `provhost invoke ephemeral.TYPE`: opens an ephemeral resource, prints it or runs a command with it, and closes it.

use std::ffi::OsString;
use std::io;
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use provhost::{Error, Map, Run, Value};
use rustix::process::{Pid, Signal, kill_process};

use super::plugins::provider_for_token;
use crate::arguments::plugins::InvokeArgs;
use crate::error::{CommandError, Result};
use crate::inputs::{ConfigOverrides, Overrides};
use crate::session::Session;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long the command has to exit after a stop, before it is killed.
const EXIT_GRACE: Duration = Duration::from_secs(5);

pub fn open(session: &Session, arguments: &InvokeArgs) -> Result<()> {
    if arguments.stream {
        return Err(CommandError::usage("an ephemeral resource has one result, so --stream does not apply"));
    }
    let token = arguments.token.as_str();
    let spec = provider_for_token(token, &arguments.provider)?;
    let config = ConfigOverrides::read(&arguments.provider.config)?.into_config()?;
    let inputs = Overrides::read_inputs(session, &arguments.inputs)?.into_map()?;
    session.with_run(&format!("invoke {token}"), |host, run| {
        let ephemeral = host.provider(run, spec, config)?.open_ephemeral(run, token, inputs)?;
        if let Some((program, words)) = arguments.command.split_first() {
            session.terminal.clear_spinner();
            session.terminal.flush()?;
            ephemeral.while_open(|outputs| run_command(run, program, words, outputs))??;
        } else {
            session.terminal.print_result(ephemeral.outputs().clone())?;
        }
        Ok(ephemeral.close()?)
    })
}

/// Runs the user's command on our own terminal, and blocks until it has exited.
fn run_command(run: &Run, program: &OsString, words: &[OsString], outputs: &Map) -> Result<()> {
    let result = Value::from(outputs.clone()).json().show_secrets(true).to_string();
    let status =
        Command::new(program).args(words).env("PROVHOST_RESULT", result).spawn().and_then(|child| wait(run, child));
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(_) if run.is_stopped() => Err(Error::Stopped.into()),
        Ok(status) => Err(CommandError::failed(format!("{} ended with {status}", program.display()))),
        Err(error) => Err(CommandError::failed(format!("cannot run {}: {error}", program.display()))),
    }
}

/// Waits for the command, and ends it if the run is stopped. This polls, so that no other thread can reap the command
/// just before it is sent a signal.
fn wait(run: &Run, mut child: Child) -> io::Result<ExitStatus> {
    let mut kill_at = None;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        match kill_at {
            None if run.is_stopped() => {
                kill_process(Pid::from_child(&child), Signal::TERM)?;
                kill_at = Some(Instant::now() + EXIT_GRACE);
            }
            Some(time) if time <= Instant::now() => child.kill()?,
            _ => {}
        }
        thread::sleep(POLL_INTERVAL);
    }
}
