//! The `remote-exec` provisioner, which uploads scripts to another machine and runs them.

use std::path::Path;
use std::{fs, io};

use serde::Deserialize;

use super::connection::Connection;
use super::quote::quote_remote_path;
use super::remote::Remote;
use super::remote_command::{Input, RemoteCommand, receive_input_code};
use super::{LocalContext, check_argument};
use crate::error::{Error, Result};
use crate::provisioner::{Attribute, Job, Provisioner, Schema, define};
use crate::random::random;
use crate::value::Type;

/// Shell code that starts the *watcher*, a background process that ends the script on a stop or a lost connection.
///
/// Both of those close the session's stdin, so the watcher waits for that. It survives SIGTERM, as do the shell and the
/// processes of [`RUN_SCRIPT`] and [`RELAY_OUTPUT`], because scripts do use `kill 0`.
const START_WATCHER: &str = concat!(
    // A background process gets /dev/null as its stdin, so keep the session's stdin as descriptor 3.
    "exec 3<&0; ",
    // Let the shell survive SIGTERM. `:` is the command that does nothing.
    "trap : TERM; ",
    "{ trap '' TERM; ",
    // Wait for stdin to close, and then remove the script.
    r#"read _ <&3; rm -f "$f"; "#,
    // Send SIGTERM to our Unix session (`pkill -s 0`) and to our process group (`kill 0`).
    "pkill -TERM -s 0; kill -TERM 0; ",
    // A second later, kill whatever is left.
    "sleep 1; pkill -KILL -s 0; kill -KILL 0; ",
    "} >/dev/null 2>&1 & w=$!",
);

/// Shell code that runs the script `$f`, removes it, and prints the marker `$m` with the script's status.
///
/// The marker cannot be left to the remote shell's loop, because [`RELAY_OUTPUT`] does not end until the script's
/// background children do.
const RUN_SCRIPT: &str = concat!(
    // Survive SIGTERM. With `trap ''`, the script would inherit that and ignore the signal too.
    "{ trap : TERM; ",
    // Run the script with no access to the session's stdin, and keep its status.
    r#""$f" </dev/null 3<&-; s=$?; "#,
    // End the watcher.
    "kill -KILL $w; ",
    // Status 126 may mean that the file could not be executed, or it may come from the script itself. To tell which,
    // empty the file and execute it again.
    r#"if [ $s = 126 ] && [ -f "$f" ] && true >"$f" && ! "$f" 2>/dev/null; then "#,
    "echo 'nothing can be executed at script_path, whose directory may be mounted noexec; ",
    "set script_path to another'; fi; ",
    r#"rm -f "$f"; "#,
    r#"echo "$m $s"; "#,
    "} 2>&1",
);

/// Shell code that passes the script's output on to the connection.
///
/// The first `cat` ends when the connection has gone. The second then discards the output, or a background child of the
/// script would die of SIGPIPE.
const RELAY_OUTPUT: &str = "{ trap '' TERM; cat; cat >/dev/null; } 2>/dev/null";

#[derive(Deserialize)]
struct Config {
    inline: Option<Vec<Option<String>>>,
    script: Option<String>,
    #[serde(default)]
    scripts: Vec<String>,
}

pub(super) fn new(local: LocalContext) -> Result<Box<dyn Provisioner>> {
    let list = || Attribute::new(Type::String.list());
    let schema = Schema::new()
        .attribute("inline", list().promote().describe("Commands, which become the lines of one script."))
        .attribute("script", Attribute::string().validate(check_argument).describe("A local script to upload and run."))
        .attribute("scripts", list().validate(check_argument).describe("Local scripts to upload and run, in order."))
        .exactly_one_of(&["inline", "script", "scripts"]);
    define(schema, Connection::schema(), move |job| apply(&local, job))
}

struct Script {
    /// What an error calls it.
    description: String,
    contents: Vec<u8>,
}

fn apply(local: &LocalContext, job: &Job<Config, Connection>) -> Result<()> {
    // Every script is read first, so that a missing one is found before any has run.
    let mut scripts = Vec::new();
    if let Some(lines) = &job.config.inline {
        scripts.push(Script { description: "the script".into(), contents: inline_script(lines).into() });
    }
    for path in job.config.script.iter().chain(&job.config.scripts) {
        let contents = read_regular_file(&local.resolve(path))
            .map_err(|error| Error::failed(format_args!("cannot read {path}: {error}")))?;
        scripts.push(Script { description: format!("the script {path}"), contents });
    }

    let remote = Remote::new(job.cx, local, &job.connection)?;
    for Script { description, contents } in scripts {
        let remote_path = job.connection.script_path.replace("%RAND%", &u64::from_le_bytes(random()?).to_string());
        let contents = with_unix_line_ends(contents);
        let command =
            RemoteCommand { description, code: upload_and_run_code(&remote_path), input: Input::Bytes(&contents) };
        remote.run(&[command], &mut |line| job.say(line))?;
    }
    Ok(())
}

/// Reads a file, and refuses anything but a regular one. Reading a pipe could block, and a stop could not end that.
fn read_regular_file(path: &Path) -> io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    fs::read(path)
}

/// Returns shell code that saves its input as a script at this path, and runs it.
fn upload_and_run_code(remote_path: &str) -> String {
    let path = quote_remote_path(remote_path);
    let receive = receive_input_code(r#""$f""#);
    // With `set -C`, the shell refuses to write to an existing file. That stops a link which someone else has put in a
    // shared directory since the `rm`.
    let upload = format!(r#"rm -f "$f" && set -C && {receive} && set +C && chmod u+x "$f""#);
    let run = format!("{START_WATCHER}; {RUN_SCRIPT} | {RELAY_OUTPUT}; exit");
    let fail = r#"rm -f "$f" 2>/dev/null; echo 'it could not be uploaded to script_path'; false"#;
    format!("f={path}; if {upload}; then {run}; else {fail}; fi")
}

/// Joins inline commands into a script. As in Terraform it has no `set -e`, so the last command decides its status.
fn inline_script(lines: &[Option<String>]) -> String {
    let text: String = lines.iter().flatten().flat_map(|line| [line, "\n"]).collect();
    if text.starts_with("#!") { text } else { format!("#!/bin/sh\n{}", text.replace("\r\n", "\n")) }
}

/// Converts the encoding and line ends of a script that was saved on Windows, which would otherwise fail confusingly.
///
/// A script with a binary part is returned as it is.
fn with_unix_line_ends(script: Vec<u8>) -> Vec<u8> {
    let Some(text) = crate::text::decode(&script) else { return script };
    let has_windows_line_ends = text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    if has_windows_line_ends { text.replace("\r\n", "\n").into() } else { text.into_owned().into() }
}
