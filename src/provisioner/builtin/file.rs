//! The `file` provisioner, which copies text, a file or a directory to another machine.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::connection::Connection;
use super::file_code::{
    CANNOT_UNPACK, make_directories_code, make_directory_code, set_path_code, write_batch_code, write_file_code,
};
use super::quote::quote_remote;
use super::remote::Remote;
use super::remote_command::{Input, Member, RemoteCommand, SMALL_FILE_BYTES};
use super::tree::{LocalFile, Tree, name_of};
use super::{LocalContext, check_argument};
use crate::error::{Error, Result};
use crate::provisioner::{Attribute, Job, Provisioner, Schema, define};
use crate::random::random;

/// The most files or directories in one command. Their names have to fit on a command line.
const MAX_NAMES: usize = 500;
/// A batch of files ends once it has this many bytes, since it is packed in memory.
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
    let Config { source, content, destination } = &job.config;
    let run = |command| Remote::new(job.cx, local, &job.connection)?.run(&[command], &mut |_| Ok(()));
    let Some(source) = source else {
        let content = content.as_deref().unwrap_or_default();
        let mode = if job.cx.secrets.is_in(content) { 0o600 } else { 0o644 };
        return run(RemoteCommand {
            description: format!("writing {destination}"),
            code: write_file_code(&set_path_code(destination), mode),
            input: Input::Bytes(content.as_bytes()),
        });
    };
    let path = local.resolve(source);
    if !path.is_dir() {
        let file = LocalFile::check(path, "").map_err(Error::failed)?;
        // As with `cp`, a file that is sent to a directory goes into it.
        let name = quote_remote(&file.name);
        let set_path = format!(r#"{}; if [ -d "$f" ]; then f=$f/{name}; fi"#, set_path_code(destination));
        return run(copy_file(&file, destination, &set_path));
    }

    let tree = Tree::list(&path).map_err(Error::failed)?;
    let mut commands = Vec::new();
    let mut root = destination.clone();
    let is_contents_only = source.ends_with('/') || source.ends_with("/.") || source == ".";
    if !is_contents_only {
        commands.push(make_directory(destination, 0o755));
        root = format!("{destination}/{}", name_of(&path).map_err(Error::failed)?);
    }
    send_tree(&Remote::new(job.cx, local, &job.connection)?, commands, &tree, &root)
}

/// Runs `commands`, and then copies a tree to the directory `root`.
fn send_tree(remote: &Remote<'_>, mut commands: Vec<RemoteCommand<'_>>, tree: &Tree, root: &str) -> Result<()> {
    commands.extend(make_directories(tree, root));
    let (small, others): (Vec<_>, Vec<_>) = tree.files.iter().partition(|file| can_be_batched(file));
    let staging_name = format!(".provhost-{:016x}", u64::from_le_bytes(random()?));
    commands.extend(batches(&small).iter().map(|batch| copy_batch(batch, root, &staging_name)));
    let copy_alone = |file: &&LocalFile| {
        let destination = format!("{root}{}/{}", file.directory, file.name);
        copy_file(file, &destination, &set_path_code(&destination))
    };
    // Large files come last, so that none is sent twice if a batch cannot be unpacked.
    commands.extend(others.iter().map(copy_alone));

    let mut cannot_unpack = false;
    let result = remote.run(&commands, &mut |line| {
        cannot_unpack |= line == CANNOT_UNPACK;
        Ok(())
    });
    if !cannot_unpack {
        return result;
    }
    // The machine has no `tar`, say, or no room for an archive. Writing a small file again does no harm.
    remote.run(&Vec::from_iter(small.iter().chain(&others).map(copy_alone)), &mut |_| Ok(()))
}

fn can_be_batched(file: &LocalFile) -> bool {
    // A batch sets the mode first, and may then have to read the file to write it over an old one.
    let owner_can_read = file.mode & 0o400 != 0;
    // BSD's `tar` takes `c:` or a backslash at the start of a path for Windows', and removes it.
    let top_directory = file.directory.split('/').nth(1).unwrap_or_default();
    file.bytes < SMALL_FILE_BYTES && owner_can_read && !top_directory.contains([':', '\\'])
}

/// Returns the commands that make those of a tree's directories that do not exist.
fn make_directories(tree: &Tree, root: &str) -> Vec<RemoteCommand<'static>> {
    let Some((top, rest)) = tree.directories.split_first() else { return Vec::new() };
    let mut commands = vec![make_directory(root, top.mode)];
    for group in rest.chunk_by(|first, second| first.mode == second.mode).flat_map(|alike| alike.chunks(MAX_NAMES)) {
        let paths = Vec::from_iter(group.iter().map(|directory| format!("{root}{}", directory.place)));
        commands.push(RemoteCommand {
            description: format!("making directories in {root}"),
            code: make_directories_code(&paths, group[0].mode),
            input: Input::Bytes(&[]),
        });
    }
    commands
}

fn make_directory(path: &str, mode: u32) -> RemoteCommand<'static> {
    RemoteCommand {
        description: format!("making the directory {path}"),
        code: make_directory_code(path, mode),
        input: Input::Bytes(&[]),
    }
}

/// Files of one mode that are sent with one command.
#[derive(Default)]
struct Batch<'a> {
    files: Vec<&'a LocalFile>,
    bytes: u64,
}

/// Divides files into batches, of which none is empty.
fn batches<'a>(files: &[&'a LocalFile]) -> Vec<Batch<'a>> {
    let mut full = Vec::new();
    let mut open_by_mode: BTreeMap<u32, Batch<'a>> = BTreeMap::new();
    for file in files {
        let batch = open_by_mode.entry(file.mode).or_default();
        batch.files.push(file);
        batch.bytes += file.bytes;
        if batch.files.len() == MAX_NAMES || batch.bytes >= FULL_BATCH_BYTES {
            full.extend(open_by_mode.remove(&file.mode));
        }
    }
    full.extend(open_by_mode.into_values());
    full
}

/// Returns the command that copies a batch. `staging_name` names a temporary directory inside each of its destinations.
fn copy_batch(batch: &Batch<'_>, root: &str, staging_name: &str) -> RemoteCommand<'static> {
    let mut names_by_directory: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    let mut members = Vec::new();
    for LocalFile { path, directory, name, .. } in &batch.files {
        names_by_directory.entry(format!("{root}{directory}")).or_default().push(name);
        members.push(Member { source: path.clone(), name: format!(".{directory}/{staging_name}/{name}") });
    }
    RemoteCommand {
        description: format!("writing files in {root}"),
        code: write_batch_code(root, staging_name, &names_by_directory, batch.files[0].mode),
        input: Input::Archive(members),
    }
}

/// Returns the command that copies one file. `set_path` is shell code that sets `$f` to its remote path.
fn copy_file(file: &LocalFile, destination: &str, set_path: &str) -> RemoteCommand<'static> {
    RemoteCommand {
        description: format!("writing {destination}"),
        code: write_file_code(set_path, file.mode),
        input: Input::File(file.path.clone()),
    }
}
