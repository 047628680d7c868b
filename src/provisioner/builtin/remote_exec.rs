//! `remote-exec`: scripts on another machine.

use std::fs::{self, Metadata};
use std::io;

use serde::Deserialize;

use super::connection::Connection;
use super::session::{Input, Order, Remote, quote_path, receive};
use super::{Surroundings, usable_text};
use crate::error::{Error, Result};
use crate::process::random;
use crate::provisioner::{Attribute, Job, Provisioner, Schema, define};
use crate::value::Type;

/// Runs the file `$f` and prints the mark itself, because it does not end until the script's background
/// children do.
///
/// Meanwhile a watcher waits for stdin to close, which means a stop or a lost connection, and then removes
/// the file and ends the session. The second `cat` takes over the output when the connection has gone, or a
/// background child would die of SIGPIPE. All of ours outlast SIGTERM, because scripts do use `kill 0`.
///
/// Status 126 may mean that the file could not be executed, or come from the script itself. Executing the file again,
/// now empty, tells which.
const RUN: &str = concat!(
    r#"exec 3<&0; trap : TERM; "#,
    r#"{ trap '' TERM; read _ <&3; rm -f "$f"; pkill -TERM -s 0; kill -TERM 0; sleep 1; pkill -KILL -s 0; kill -KILL 0; } "#,
    r#">/dev/null 2>&1 & w=$!; "#,
    r#"{ trap : TERM; "$f" </dev/null 3<&-; s=$?; kill -KILL $w; "#,
    r#"if [ $s = 126 ] && [ -f "$f" ] && true >"$f" && ! "$f" 2>/dev/null; then "#,
    r#"echo 'nothing can be executed at script_path, whose folder may be mounted noexec; set script_path to another'; fi; "#,
    r#"rm -f "$f"; echo "$m $s"; } 2>&1 | "#,
    r#"{ trap '' TERM; cat; cat >/dev/null; } 2>/dev/null; exit"#,
);

#[derive(Deserialize)]
struct Config {
    inline: Option<Vec<Option<String>>>,
    script: Option<String>,
    #[serde(default)]
    scripts: Vec<String>,
}

pub(super) fn new(surroundings: Surroundings) -> Result<Box<dyn Provisioner>> {
    let list = || Attribute::new(Type::String.list());
    let schema = Schema::new()
        .attribute("inline", list().promote().describe("Commands, which become the lines of one script."))
        .attribute("script", Attribute::string().validate(usable_text).describe("A local script to upload and run."))
        .attribute("scripts", list().validate(usable_text).describe("Local scripts to upload and run, in order."))
        .exactly_one_of(&["inline", "script", "scripts"]);
    define(schema, Connection::schema(), move |job| apply(&surroundings, job))
}

fn apply(surroundings: &Surroundings, job: &Job<Config, Connection>) -> Result<()> {
    // All are read first, so that a missing one is found before any has run.
    let mut scripts =
        Vec::from_iter(job.config.inline.as_deref().map(|lines| ("the script".to_owned(), inline(lines))));
    for path in job.config.script.iter().chain(&job.config.scripts) {
        let file = surroundings.path(path);
        // Reading a pipe could block where no stop reaches.
        let regular = |metadata: Metadata| {
            if metadata.is_file() { fs::read(&file) } else { Err(io::Error::other("it is not a regular file")) }
        };
        let bytes = file.metadata().and_then(regular);
        scripts.push((
            format!("the script {path}"),
            bytes.map_err(|error| Error::failed(format_args!("cannot read {path}: {error}")))?,
        ));
    }
    let remote = Remote::new(job.cx, surroundings, &job.connection)?;
    for (name, script) in scripts {
        let path = job.connection.script_path.replace("%RAND%", &u64::from_le_bytes(random()?).to_string());
        let script = with_unix_line_ends(script);
        // `set -C` refuses a link that someone else has put in a shared folder since the `rm`.
        let upload = format!(r#"rm -f "$f" && set -C && {} && set +C && chmod u+x "$f""#, receive(r#""$f""#));
        let code = format!(
            r#"f={}; if {upload}; then {RUN}; else rm -f "$f" 2>/dev/null; echo 'it could not be uploaded to script_path'; false; fi"#,
            quote_path(&path)
        );
        remote.carry_out(&[Order { what: name, code, input: Input::Bytes(&script) }], &mut |line| job.say(line))?;
    }
    Ok(())
}

/// As in Terraform there is no `set -e`: the last command decides.
fn inline(lines: &[Option<String>]) -> Vec<u8> {
    let text: String = lines.iter().flatten().flat_map(|line| [line, "\n"]).collect();
    if text.starts_with("#!") { text.into() } else { format!("#!/bin/sh\n{}", text.replace("\r\n", "\n")).into() }
}

/// A script that was saved on Windows would fail in baffling ways. One with a binary part is left alone.
fn with_unix_line_ends(script: Vec<u8>) -> Vec<u8> {
    let Some(text) = crate::text::decode(&script) else { return script };
    let has_windows_line_ends = text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    if has_windows_line_ends { text.replace("\r\n", "\n").into() } else { text.into_owned().into() }
}
