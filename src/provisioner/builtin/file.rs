//! The `file` provisioner, which copies text, a file or a directory to another machine.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::connection::Connection;
use super::quote::{quote_remote, quote_remote_path};
use super::remote::Remote;
use super::remote_command::{Input, RemoteCommand, receive_input_code};
use super::{LocalContext, check_argument};
use crate::error::{Error, Result};
use crate::provisioner::{Attribute, Job, Provisioner, Schema, define};

#[derive(Deserialize)]
struct Config {
    source: Option<String>,
    content: Option<String>,
    destination: String,
}

pub(super) fn new(local: LocalContext) -> Result<Box<dyn Provisioner>> {
    let path = || Attribute::string().validate(check_argument);
    let schema = Schema::new()
        .attribute(
            "source",
            path().describe("A local file or directory. With a trailing slash, the directory's contents."),
        )
        .attribute("content", Attribute::string().describe("The text of a file."))
        .attribute("destination", path().required().describe("Where it goes. Its parent has to exist."))
        .exactly_one_of(&["source", "content"]);
    define(schema, Connection::schema(), move |job| apply(&local, job))
}

fn apply(local: &LocalContext, job: &Job<Config, Connection>) -> Result<()> {
    let Config { source, content, destination } = &job.config;
    let mut upload = Upload { commands: Vec::new(), open_directories: Vec::new() };
    if let Some(content) = content {
        let mode = if job.cx.secrets.is_in(content) { 0o600 } else { 0o644 };
        upload.commands.push(RemoteCommand {
            description: format!("writing {destination}"),
            code: write_file_code(&set_path_code(destination), mode),
            input: Input::Bytes(content.as_bytes()),
        });
    }
    if let Some(source) = source {
        // The whole tree is listed first, so that a problem in it is found before anything is sent.
        upload.add_source(&local.resolve(source), source, destination).map_err(Error::failed)?;
    }
    Remote::new(job.cx, local, &job.connection)?.run(&upload.commands, &mut |_| Ok(()))
}

/// Collects the commands that copy a file or a tree. Symbolic links are followed.
struct Upload<'a> {
    commands: Vec<RemoteCommand<'a>>,
    /// The device and inode of each directory that is being listed, to notice a link that leads back to one.
    open_directories: Vec<(u64, u64)>,
}

impl Upload<'_> {
    /// Adds the file or directory at `path`. `as_written` is that path as the user gave it, with any trailing slash.
    fn add_source(&mut self, path: &Path, as_written: &str, destination: &str) -> io::Result<()> {
        let name = name_of(path)?;
        if !path.is_dir() {
            // As with `cp`, a file that is sent to a directory goes into it.
            let set_path =
                format!(r#"{}; if [ -d "$f" ]; then f=$f/{}; fi"#, set_path_code(destination), quote_remote(name));
            return self.add_file(path, destination, &set_path);
        }
        let is_contents_only = as_written.ends_with('/') || as_written.ends_with("/.") || as_written == ".";
        if is_contents_only {
            return self.add_directory(path, destination);
        }
        self.commands.push(make_directory(destination, 0o755));
        self.add_directory(path, &format!("{destination}/{name}"))
    }

    /// Adds the commands that make the directory `destination`, and copy everything in `path` into it.
    fn add_directory(&mut self, path: &Path, destination: &str) -> io::Result<()> {
        let metadata = path.metadata().map_err(|error| cannot_send(path, error))?;
        let identity = (metadata.dev(), metadata.ino());
        if self.open_directories.contains(&identity) {
            return Err(cannot_send(path, "it links to a directory that it is in"));
        }
        self.open_directories.push(identity);
        // The owner always gets full access, or the directory could not be filled.
        self.commands.push(make_directory(destination, (metadata.mode() & 0o777) | 0o700));
        for entry in sorted_entries(path).map_err(|error| cannot_send(path, error))? {
            let entry_destination = format!("{destination}/{}", name_of(&entry)?);
            if entry.is_dir() {
                self.add_directory(&entry, &entry_destination)?;
            } else {
                self.add_file(&entry, &entry_destination, &set_path_code(&entry_destination))?;
            }
        }
        self.open_directories.pop();
        Ok(())
    }

    /// Adds the command that copies one file. `set_path` is shell code that sets `$f` to its remote path.
    fn add_file(&mut self, path: &Path, destination: &str, set_path: &str) -> io::Result<()> {
        let metadata = path.metadata().map_err(|error| cannot_send(path, error))?;
        if !metadata.is_file() {
            return Err(cannot_send(path, "it is neither a file nor a directory"));
        }
        // This only checks that the file can be read. It is opened again when it is sent.
        File::open(path).map_err(|error| cannot_send(path, error))?;
        self.commands.push(RemoteCommand {
            description: format!("writing {destination}"),
            code: write_file_code(set_path, metadata.mode() & 0o777),
            input: Input::File(path.into()),
        });
        Ok(())
    }
}

fn sorted_entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(directory)? {
        entries.push(entry?.path());
    }
    entries.sort();
    Ok(entries)
}

/// Returns shell code that sets `$f` to a remote path.
fn set_path_code(path: &str) -> String {
    format!("f={}", quote_remote_path(path))
}

/// Returns the command that makes a remote directory, unless it exists.
fn make_directory(destination: &str, mode: u32) -> RemoteCommand<'static> {
    RemoteCommand {
        description: format!("making the directory {destination}"),
        code: format!(r#"{}; [ -d "$f" ] || mkdir -m {mode:o} "$f""#, set_path_code(destination)),
        input: Input::Bytes(&[]),
    }
}

/// Returns shell code that writes a command's input to the file `$f`, after running `set_path` to set `$f`.
///
/// All of the input is received into a temporary file, `$t`, first. So a stop or a lost connection leaves the old file
/// whole.
fn write_file_code(set_path: &str, mode: u32) -> String {
    let fail_if = |test: &str, message: &str| format!(r#"if {test}; then printf '%s %s\n' {message}; exit 1; fi"#);
    let replace = replace_file_code(mode);
    let create = format!(r#"chmod {mode:o} "$t" && mv -f "$t" "$f""#);
    let steps = [
        fail_if(r#"[ -d "$f" ]"#, r#""$f" 'is a directory'"#),
        fail_if(r#"[ -e "$f" ] && [ ! -f "$f" ]"#, r#""$f" 'is not a regular file'"#),
        // `${f%/*}` is the directory that `$f` is in.
        fail_if(r#"[ ! -d "${f%/*}/" ]"#, r#""${f%/*}" 'does not exist'"#),
        // Make the temporary file next to `$f`, or else in the system's temporary directory.
        r#"t=$(mktemp "${f%/*}/.provhost-XXXXXX" 2>/dev/null || mktemp)"#.into(),
        // Remove it on exit, and turn the signals of a lost connection into an exit.
        r#"trap 'rm -f "$t"' EXIT && trap 'exit 1' PIPE HUP"#.into(),
        receive_input_code(r#""$t""#),
        format!(r#"if [ -e "$f" ]; then {replace}; else {create}; fi"#),
    ];
    // The steps run in a subshell, so that `exit` and the traps apply to this command alone.
    format!("{set_path}; ({})", steps.join(" && "))
}

/// Returns shell code that replaces the existing file `$f` with `$t`.
///
/// The new file keeps the old one's owner and mode, with one exception: if `mode` does not let the group or others
/// read, they lose all access. The new file is renamed into place. Where a rename cannot do all that, as when `$f` is a
/// link, the old file is overwritten instead.
fn replace_file_code(mode: u32) -> String {
    let mut non_readers = String::new();
    if mode & 0o040 == 0 {
        non_readers.push('g');
    }
    if mode & 0o004 == 0 {
        non_readers.push('o');
    }
    // `:` is the shell's command that does nothing.
    let restrict = if non_readers.is_empty() { ":".into() } else { format!(r#"chmod {non_readers}-rwx "$f""#) };
    let rename = concat!(
        // The directory has to be writable, and `$f` must not be a symbolic link.
        r#"{ [ -w "${f%/*}/" ] && [ ! -h "$f" ] && "#,
        // Put the old file's owner and group in `$1`, and its mode in `$2`.
        r#"set -- $(stat -c '%u:%g %a' "$f") && "#,
        // Give those to the new file, and move it into place.
        r#"chown "$1" "$t" && chmod "$2" "$t" && mv -f "$t" "$f"; "#,
        "} 2>/dev/null",
    );
    let overwrite = r#"cat "$t" >"$f""#;
    format!("{restrict} && {{ {rename} || {overwrite}; }}")
}

fn name_of(path: &Path) -> io::Result<&str> {
    path.file_name().unwrap_or(".".as_ref()).to_str().ok_or_else(|| cannot_send(path, "its name is not UTF-8"))
}

fn cannot_send(path: &Path, reason: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot send {}: {reason}", path.display()))
}
