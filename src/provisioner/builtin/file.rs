//! `file`: files and folders to another machine.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::connection::Connection;
use super::session::{Input, Order, Remote, quote, quote_path, receive};
use super::{Surroundings, usable_text};
use crate::error::{Error, Result};
use crate::provisioner::{Attribute, Job, Provisioner, Schema, define};

#[derive(Deserialize)]
struct Config {
    source: Option<String>,
    content: Option<String>,
    destination: String,
}

pub(super) fn new(surroundings: Surroundings) -> Result<Box<dyn Provisioner>> {
    let path = || Attribute::string().validate(usable_text);
    let schema = Schema::new()
        .attribute("source", path().describe("A local file or folder. With a trailing slash, the folder's contents."))
        .attribute("content", Attribute::string().describe("The text of a file."))
        .attribute("destination", path().required().describe("Where it goes. Its parent has to exist."))
        .exactly_one_of(&["source", "content"]);
    define(schema, Connection::schema(), move |job| apply(&surroundings, job))
}

fn apply(surroundings: &Surroundings, job: &Job<Config, Connection>) -> Result<()> {
    let (Config { source, content, destination }, mut orders) = (&job.config, Vec::new());
    if let Some(content) = content {
        let secret = job.cx.secrets.is_in(content);
        let code = put(&format!("f={}", quote_path(destination)), if secret { 0o600 } else { 0o644 });
        orders.push(Order { what: format!("writing {destination}"), code, input: Input::Bytes(content.as_bytes()) });
    }
    if let Some(source) = source {
        // The whole tree is looked at first, so that a problem in it is found before anything is sent.
        plan(&surroundings.path(source), source, destination, &mut orders).map_err(Error::failed)?;
    }
    Remote::new(job.cx, surroundings, &job.connection)?.carry_out(&orders, &mut |_| Ok(()))
}

fn plan(path: &Path, spelling: &str, destination: &str, orders: &mut Vec<Order<'_>>) -> io::Result<()> {
    let name = name_of(path)?;
    if !path.is_dir() {
        // As with `cp`, a file that is sent to a folder goes into it.
        let place = format!(r#"f={}; if [ -d "$f" ]; then f=$f/{}; fi"#, quote_path(destination), quote(name));
        return send_file(path, destination, &place, orders);
    }
    if spelling.ends_with('/') || spelling.ends_with("/.") || spelling == "." {
        return send_folder(path, destination, &mut Vec::new(), orders);
    }
    orders.push(make_folder(destination, 0o755));
    send_folder(path, &format!("{destination}/{name}"), &mut Vec::new(), orders)
}

/// Links are followed. `above` has the folders that this one is in, to tell when one leads back.
fn send_folder(
    path: &Path,
    destination: &str,
    above: &mut Vec<(u64, u64)>,
    orders: &mut Vec<Order<'_>>,
) -> io::Result<()> {
    let metadata = path.metadata().map_err(|error| about(path, error))?;
    if above.contains(&(metadata.dev(), metadata.ino())) {
        return Err(about(path, "it links to a folder that it is in"));
    }
    above.push((metadata.dev(), metadata.ino()));
    orders.push(make_folder(destination, metadata.mode() & 0o777 | 0o700));
    let listed = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = listed.map_err(|error| about(path, error))?;
    entries.sort();
    for entry in entries {
        let there = format!("{destination}/{}", name_of(&entry)?);
        if entry.is_dir() {
            send_folder(&entry, &there, above, orders)?;
        } else {
            send_file(&entry, &there, &format!("f={}", quote_path(&there)), orders)?;
        }
    }
    above.pop();
    Ok(())
}

fn send_file(path: &Path, destination: &str, place: &str, orders: &mut Vec<Order<'_>>) -> io::Result<()> {
    let metadata = path.metadata().map_err(|error| about(path, error))?;
    if !metadata.is_file() {
        return Err(about(path, "it is neither a file nor a folder"));
    }
    File::open(path).map_err(|error| about(path, error))?;
    let (code, input) = (put(place, metadata.mode() & 0o777), Input::File(path.into()));
    orders.push(Order { what: format!("writing {destination}"), code, input });
    Ok(())
}

fn make_folder(destination: &str, mode: u32) -> Order<'static> {
    let code = format!(r#"f={}; [ -d "$f" ] || mkdir -m {mode:o} "$f""#, quote_path(destination));
    Order { what: format!("making the folder {destination}"), code, input: Input::Bytes(&[]) }
}

/// Shell code that writes an order's input to the file that `place` names `$f`.
///
/// All of it is received into a temporary file first, so a stop or a lost connection leaves the old file
/// whole. That is renamed into place, with the old file's owner and mode, except that whoever may not read the
/// new file loses access. Where a rename cannot do that, as through a link, the old file is overwritten.
fn put(place: &str, mode: u32) -> String {
    let refuse = |test: &str, what: &str| format!(r#"if {test}; then printf '%s %s\n' {what}; exit 1; fi"#);
    let shut_out: String =
        [(0o040, 'g'), (0o004, 'o')].iter().filter(|(read, _)| mode & read == 0).map(|(_, who)| who).collect();
    let narrow = if shut_out.is_empty() { ":".into() } else { format!(r#"chmod {shut_out}-rwx "$f""#) };
    let rename = r#"[ ! -h "$f" ] && set -- $(stat -c '%u:%g %a' "$f") && chown "$1" "$t" && chmod "$2" "$t" && mv -f "$t" "$f""#;
    let replace = format!(r#"{narrow} && {{ {{ [ -w "${{f%/*}}/" ] && {rename}; }} 2>/dev/null || cat "$t" >"$f"; }}"#);
    let steps = [
        refuse(r#"[ -d "$f" ]"#, r#""$f" 'is a folder'"#),
        refuse(r#"[ -e "$f" ] && [ ! -f "$f" ]"#, r#""$f" 'is not a regular file'"#),
        refuse(r#"[ ! -d "${f%/*}/" ]"#, r#""${f%/*}" 'does not exist'"#),
        r#"t=$(mktemp "${f%/*}/.provhost-XXXXXX" 2>/dev/null || mktemp)"#.into(),
        r#"trap 'rm -f "$t"' EXIT && trap 'exit 1' PIPE HUP"#.into(),
        receive(r#""$t""#),
        format!(r#"if [ -e "$f" ]; then {replace}; else chmod {mode:o} "$t" && mv -f "$t" "$f"; fi"#),
    ];
    format!("{place}; ({})", steps.join(" && "))
}

fn name_of(path: &Path) -> io::Result<&str> {
    path.file_name().unwrap_or(".".as_ref()).to_str().ok_or_else(|| about(path, "its name is not UTF-8"))
}

fn about(path: &Path, reason: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot send {}: {reason}", path.display()))
}
