//! The `file` provisioner, which copies text, a file or a directory to another machine.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::connection::Connection;
use super::file_code::{CANNOT_UNPACK, make_directory_code, set_path_code, write_batch_code, write_file_code};
use super::quote::quote_remote;
use super::remote::Remote;
use super::remote_command::{Input, RemoteCommand, SMALL_FILE_BYTES};
use super::{LocalContext, check_argument};
use crate::error::{Error, Result};
use crate::provisioner::{Attribute, Job, Provisioner, Schema, define};

/// The most files in one batch. Their names have to fit on a command line.
const MAX_BATCH_FILES: usize = 256;
/// A batch is sent once it has this many bytes, since it is packed in memory.
const FULL_BATCH_BYTES: u64 = 8 << 20;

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
    let commands = list_commands(local, job, MAX_BATCH_FILES)?;
    let remote = Remote::new(job.cx, local, &job.connection)?;
    let mut cannot_unpack = false;
    let result = remote.run(&commands, &mut |line| {
        cannot_unpack |= line == CANNOT_UNPACK;
        Ok(())
    });
    if !cannot_unpack {
        return result;
    }
    // The machine has no `tar`, say, or no room for an archive. Writing a small file again does no harm.
    remote.run(&list_commands(local, job, 1)?, &mut |_| Ok(()))
}

/// Returns the commands for the whole job, so that a problem in a tree is found before anything is sent.
fn list_commands<'a>(
    local: &LocalContext,
    job: &'a Job<Config, Connection>,
    max_batch_files: usize,
) -> Result<Vec<RemoteCommand<'a>>> {
    let Config { source, content, destination } = &job.config;
    let mut upload =
        Upload { commands: Vec::new(), large_files: Vec::new(), open_directories: Vec::new(), max_batch_files };
    if let Some(content) = content {
        let mode = if job.cx.secrets.is_in(content) { 0o600 } else { 0o644 };
        upload.commands.push(RemoteCommand {
            description: format!("writing {destination}"),
            code: write_file_code(&set_path_code(destination), mode),
            input: Input::Bytes(content.as_bytes()),
        });
    }
    if let Some(source) = source {
        upload.add_source(&local.resolve(source), source, destination).map_err(Error::failed)?;
    }
    upload.commands.append(&mut upload.large_files);
    Ok(upload.commands)
}

/// Collects the commands that copy a file or a tree. Symbolic links are followed.
struct Upload<'a> {
    commands: Vec<RemoteCommand<'a>>,
    /// The commands for large files. They come last, so that a batch which cannot be unpacked does not repeat them.
    large_files: Vec<RemoteCommand<'a>>,
    /// The device and inode of each directory that is being listed, to notice a link that leads back to one.
    open_directories: Vec<(u64, u64)>,
    max_batch_files: usize,
}

/// Files of one directory and one mode, which are sent with one command.
#[derive(Default)]
struct Batch {
    paths: Vec<PathBuf>,
    bytes: u64,
}

impl Upload<'_> {
    /// Adds the file or directory at `path`. `as_written` is that path as the user gave it, with any trailing slash.
    fn add_source(&mut self, path: &Path, as_written: &str, destination: &str) -> io::Result<()> {
        let name = name_of(path)?;
        if !path.is_dir() {
            // As with `cp`, a file that is sent to a directory goes into it.
            let set_path =
                format!(r#"{}; if [ -d "$f" ]; then f=$f/{}; fi"#, set_path_code(destination), quote_remote(name));
            self.commands.push(copy_file(path, check_file(path)?.mode() & 0o777, destination, &set_path));
            return Ok(());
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
        let mut batches_by_mode: BTreeMap<u32, Batch> = BTreeMap::new();
        for entry in sorted_entries(path).map_err(|error| cannot_send(path, error))? {
            let entry_destination = format!("{destination}/{}", name_of(&entry)?);
            if entry.is_dir() {
                self.add_directory(&entry, &entry_destination)?;
                continue;
            }
            let metadata = check_file(&entry)?;
            let mode = metadata.mode() & 0o777;
            if metadata.len() >= SMALL_FILE_BYTES {
                self.large_files.push(copy_file(&entry, mode, &entry_destination, &set_path_code(&entry_destination)));
                continue;
            }
            let batch = batches_by_mode.entry(mode).or_default();
            batch.paths.push(entry);
            batch.bytes += metadata.len();
            let must_go_alone = mode & 0o400 == 0;
            if must_go_alone || batch.paths.len() == self.max_batch_files || batch.bytes >= FULL_BATCH_BYTES {
                self.add_batch(std::mem::take(batch), mode, destination)?;
            }
        }
        for (mode, batch) in batches_by_mode {
            self.add_batch(batch, mode, destination)?;
        }
        self.open_directories.pop();
        Ok(())
    }

    /// Adds the command that copies a batch of files into the directory `destination`.
    fn add_batch(&mut self, batch: Batch, mode: u32, destination: &str) -> io::Result<()> {
        let names: Vec<&str> = batch.paths.iter().map(|path| name_of(path)).collect::<io::Result<_>>()?;
        match names[..] {
            [] => {}
            [name] => {
                let destination = format!("{destination}/{name}");
                self.commands.push(copy_file(&batch.paths[0], mode, &destination, &set_path_code(&destination)));
            }
            _ => self.commands.push(RemoteCommand {
                description: format!("writing files in {destination}"),
                code: write_batch_code(destination, &names, mode),
                input: Input::Archive(batch.paths),
            }),
        }
        Ok(())
    }
}

/// Returns the command that copies one file. `set_path` is shell code that sets `$f` to its remote path.
fn copy_file(path: &Path, mode: u32, destination: &str, set_path: &str) -> RemoteCommand<'static> {
    RemoteCommand {
        description: format!("writing {destination}"),
        code: write_file_code(set_path, mode),
        input: Input::File(path.into()),
    }
}

/// Checks that a file is a regular one and can be read, and returns its metadata. It is opened again when it is sent.
fn check_file(path: &Path) -> io::Result<fs::Metadata> {
    let metadata = path.metadata().map_err(|error| cannot_send(path, error))?;
    if !metadata.is_file() {
        return Err(cannot_send(path, "it is neither a file nor a directory"));
    }
    File::open(path).map_err(|error| cannot_send(path, error))?;
    Ok(metadata)
}

fn sorted_entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(directory)? {
        entries.push(entry?.path());
    }
    entries.sort();
    Ok(entries)
}

/// Returns the command that makes a remote directory, unless it exists.
fn make_directory(destination: &str, mode: u32) -> RemoteCommand<'static> {
    RemoteCommand {
        description: format!("making the directory {destination}"),
        code: make_directory_code(destination, mode),
        input: Input::Bytes(&[]),
    }
}

fn name_of(path: &Path) -> io::Result<&str> {
    path.file_name().unwrap_or(".".as_ref()).to_str().ok_or_else(|| cannot_send(path, "its name is not UTF-8"))
}

fn cannot_send(path: &Path, reason: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot send {}: {reason}", path.display()))
}
