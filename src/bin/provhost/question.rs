//! Asks the user whether to go ahead with a plan.

use std::io::{self, IsTerminal};
use std::thread;

use crossbeam_channel::select;
use provhost::Error;

use crate::error::{CommandError, Result};
use crate::session::Session;

/// Fails unless someone could see a question and answer it.
pub fn require_terminal(command: &str) -> Result<()> {
    if io::stdin().is_terminal() && io::stderr().is_terminal() {
        return Ok(());
    }
    Err(CommandError::usage(format!("{command} asks before it changes anything, so off a terminal it needs --yes")))
}

/// Asks, and blocks until there is an answer or the run is stopped. Fails unless the answer is yes.
pub fn confirm(session: &Session, question: &str) -> Result<()> {
    session.terminal.prompt(&format!("\n{question} [y/N] "));
    let (sender, answers) = crossbeam_channel::bounded(1);
    // A read cannot be interrupted, so after a stop this thread is left waiting until the process exits.
    let read_answer = move || sender.send(io::stdin().lines().next().and_then(io::Result::ok));
    thread::Builder::new().name("question".into()).spawn(read_answer).map_err(|error| Error::io("ask", &error))?;
    let answer = select! {
        recv(answers) -> answer => answer.ok().flatten().unwrap_or_default(),
        recv(session.stop_watcher.stopped()) -> _ => return Err(Error::Stopped.into()),
    };
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(CommandError::failed("the answer was not yes, so nothing was changed")),
    }
}
