//! The `local-exec` provisioner, which runs a command on this machine.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::last_output::LastOutput;
use super::{LocalContext, check_argument};
use crate::error::{Error, Exit, Origin, Result};
use crate::process::{self, Ending};
use crate::provisioner::{Attribute, Job, Provisioner, Schema, define};
use crate::sync::Signal;
use crate::value::{Type, Value};

#[derive(Deserialize)]
struct Config {
    command: String,
    interpreter: Vec<String>,
    #[serde(default)]
    working_dir: String,
    #[serde(default)]
    environment: BTreeMap<String, Option<String>>,
    quiet: bool,
}

pub(super) fn new(local: LocalContext) -> Result<Box<dyn Provisioner>> {
    let interpreter = Attribute::new(Type::String.list()).default(["/bin/sh", "-c"]).validate(check_argument);
    let schema = Schema::new()
        .attribute("command", Attribute::string().required().validate(check_argument).describe("The command line."))
        .attribute("interpreter", interpreter.describe("The program and arguments that the command is appended to."))
        .attribute("working_dir", Attribute::string().describe("Where it runs."))
        .attribute(
            "environment",
            Attribute::new(Type::String.map()).validate(check_variables).describe("Variables to add."),
        )
        .attribute("quiet", Attribute::bool().default(false).describe("Leaves out the line that shows the command."));
    define(schema, Schema::new(), move |job| apply(&local, job))
}

/// Accepts only names and values that an environment variable can have.
fn check_variables(variables: &Value) -> Result<(), String> {
    for (name, value) in variables.as_map().into_iter().flatten() {
        if name.is_empty() || name.contains(['=', '\0']) || value.to_string().contains('\0') {
            return Err(format!("{name:?} cannot be a variable"));
        }
    }
    Ok(())
}

fn apply(local: &LocalContext, job: &Job<Config>) -> Result<()> {
    let Job { config, cx, .. } = job;
    let directory = local.resolve(&config.working_dir);
    if !directory.is_dir() {
        return Err(Error::property("working_dir", format!("{} is not a directory", directory.display())));
    }
    let program = &config.interpreter[0];
    let mut command = local.environment.command(program, &directory);
    command.args(config.interpreter[1..].iter().chain([&config.command]));
    for (name, value) in &config.environment {
        if let Some(value) = value {
            command.env(name, value);
        }
    }
    if !config.quiet {
        let words = config.interpreter.iter().chain([&config.command]);
        let quoted: Vec<_> = words.map(|word| Value::from(&*cx.secrets.mask(word)).json().to_string()).collect();
        job.say(format!("Executing: [{}]", quoted.join(" ")))?;
    }

    // `say` blocks while the reader is behind, so the run may have been stopped meanwhile.
    cx.check()?;
    let output_failed = Signal::default();
    let mut output_result = Ok(());
    let mut last_output = LastOutput::default();
    let process = process::Job {
        command,
        stdin: None,
        stop: cx.stop,
        cancel: &output_failed,
        deadline: cx.deadline(),
        background: process::Background::KeepOnSuccess,
        secrets: cx.secrets.clone(),
    };
    let ending = process.run(|line| {
        last_output.push(cx, line);
        if output_result.is_ok() {
            output_result = job.say(line);
            if output_result.is_err() {
                output_failed.fire();
            }
        }
    });
    match ending.map_err(|error| Error::failed(format_args!("cannot run {program}: {error}")))? {
        Ending::Stopped => Err(Error::Stopped),
        Ending::TimedOut => Err(Error::Timeout { origin: Origin::default() }),
        Ending::Cancelled => output_result,
        Ending::Unkillable(pid) => {
            Err(Error::uncertain(format_args!("process {pid} could not be killed, and is still running")))
        }
        Ending::Exited(Some(status)) if status.success() => output_result,
        Ending::Exited(status) => Err(last_output.to_error(format_args!("the command {}", Exit(status)))),
    }
}
