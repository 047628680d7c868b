//! `local-exec`: a command on this machine.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{LastOutput, Surroundings, usable_text};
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

pub(super) fn new(surroundings: Surroundings) -> Result<Box<dyn Provisioner>> {
    let interpreter = Attribute::new(Type::String.list()).default(["/bin/sh", "-c"]).validate(usable_text);
    let schema = Schema::new()
        .attribute("command", Attribute::string().required().validate(usable_text).describe("The command line."))
        .attribute("interpreter", interpreter.describe("The program and arguments that the command is appended to."))
        .attribute("working_dir", Attribute::string().describe("Where it runs."))
        .attribute("environment", Attribute::new(Type::String.map()).validate(variables).describe("Variables to add."))
        .attribute("quiet", Attribute::bool().default(false).describe("Leaves out the line that shows the command."));
    define(schema, Schema::new(), move |job| apply(&surroundings, job))
}

fn variables(value: &Value) -> Result<(), String> {
    let unusable = |(name, text): &(&String, &Value)| {
        name.is_empty() || name.contains(['=', '\0']) || text.to_string().contains('\0')
    };
    value
        .as_map()
        .into_iter()
        .flatten()
        .find(unusable)
        .map_or(Ok(()), |(name, _)| Err(format!("{name:?} cannot be a variable")))
}

fn apply(surroundings: &Surroundings, job: &Job<Config>) -> Result<()> {
    let (Job { config, cx, .. }, enough) = (job, &Signal::default());
    let (program, folder) = (&config.interpreter[0], surroundings.path(&config.working_dir));
    if !folder.is_dir() {
        return Err(Error::property("working_dir", format!("{} is not a folder", folder.display())));
    }
    let mut command = surroundings.environment.command(program, &folder);
    command.args(config.interpreter[1..].iter().chain([&config.command]));
    command.envs(config.environment.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
    if !config.quiet {
        let words = config.interpreter.iter().chain([&config.command]);
        let quoted: Vec<_> = words.map(|word| Value::from(&*cx.secrets.mask(word)).json().to_string()).collect();
        job.say(format!("Executing: [{}]", quoted.join(" ")))?;
    }

    // Saying that may have taken long.
    cx.check()?;
    let (mut last, mut heard) = (LastOutput::default(), Ok(()));
    let running = process::Job {
        command,
        stdin: None,
        stop: cx.stop,
        enough,
        deadline: cx.deadline(),
        background: process::Background::KeepOnSuccess,
        secrets: cx.secrets.clone(),
    };
    let ending = running.run(|line| {
        last.push(cx, line);
        if heard.is_ok() {
            heard = job.say(line).inspect_err(|_| enough.fire());
        }
    });
    match ending.map_err(|error| Error::failed(format_args!("cannot run {program}: {error}")))? {
        Ending::Stopped => Err(Error::Stopped),
        Ending::TimedOut => Err(Error::Timeout { origin: Origin::default() }),
        Ending::Enough => heard,
        Ending::Unkillable(pid) => {
            Err(Error::uncertain(format_args!("process {pid} could not be killed, and is still running")))
        }
        Ending::Exited(Some(status)) if status.success() => heard,
        Ending::Exited(status) => Err(last.explain(format_args!("the command {}", Exit(status)))),
    }
}
