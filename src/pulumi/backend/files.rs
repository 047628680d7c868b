//! Reads Pulumi's file backend: finds its directory, and the checkpoint of a stack in it. Nothing here writes.
//!
//! A checkpoint is `.pulumi/stacks/PROJECT/STACK.json`, or `.pulumi/stacks/STACK.json` in the legacy layout. It may be
//! compressed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use percent_encoding::percent_decode_str;
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

use super::checkpoint::{Checkpoint, Encrypted};
use super::{Backend, StackResource};
use crate::error::{Error, Result};
use crate::formats::Document;
use crate::process::Environment;
use crate::pulumi::project::{Project, StackName};
use crate::secrets::Keyring;
use crate::text::{read_text, read_text_from, require_regular_file, unreadable};
use crate::value::{Map, Value};

const EXTENSIONS: [&str; 3] = [".json", ".json.gz", ".json.zst"];
/// The largest checkpoint that is read, after decompression.
const MAX_CHECKPOINT_BYTES: u64 = 1 << 30;

/// Reads the stacks in a directory that `pulumi login file://…` uses. [`Host::backend`](crate::Host::backend) returns
/// one.
#[derive(Clone)]
pub struct FileBackend {
    /// The backend's `.pulumi` directory.
    directory: PathBuf,
    /// The project to look in when a stack name does not include one.
    project: Option<String>,
    keyring: Arc<Keyring>,
}

impl FileBackend {
    /// Opens the backend that `PULUMI_BACKEND_URL` names, or else the project's `backend.url`, or else the last
    /// `pulumi login`.
    pub(crate) fn current(
        environment: &Environment,
        working_dir: &Path,
        project: Option<&Project>,
        keyring: Arc<Keyring>,
    ) -> Result<FileBackend> {
        // A relative path in the URL is resolved against `base`.
        let (url, base) = if let Some(url) = environment.get("PULUMI_BACKEND_URL") {
            (url.to_string_lossy().into_owned(), working_dir)
        } else if let Some(project) = project
            && let Some(url) = project.backend_url()
        {
            (url.to_owned(), project.root())
        } else {
            (last_login(environment)?, working_dir)
        };
        let Some(path) = url.strip_prefix("file://") else {
            // The parts before an `@` and after a `?` are not shown, because they may hold a password.
            let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
            let name = rest.rsplit('@').next().and_then(|name| name.split('?').next()).unwrap_or_default();
            return Err(Error::Invalid(format!("the backend is {scheme}{name}, and only file:// is supported")));
        };
        let path: Vec<u8> = percent_decode_str(path.split('?').next().unwrap_or_default()).collect();
        let path = Path::new(OsStr::from_bytes(&path));
        let root = match (path.strip_prefix("~"), environment.get("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => base.join(path),
        };
        fs::read_dir(&root).map_err(|error| Error::io(format!("open the backend {}", root.display()), &error))?;
        let project = project.map(|project| project.name().into());
        Ok(FileBackend { directory: root.join(".pulumi").components().collect(), project, keyring })
    }

    /// Returns the names of its stacks, as `organization/PROJECT/STACK`, or just `STACK` in the legacy layout.
    ///
    /// # Errors
    ///
    /// Fails if `.pulumi/meta.yaml` cannot be read, or has a layout version other than 0 and 1.
    pub fn stacks(&self) -> Result<Vec<String>> {
        let stacks = self.directory.join("stacks");
        if !self.has_project_directories()? {
            return Ok(stacks_in(&stacks).into_iter().collect());
        }
        let mut names = Vec::new();
        for project in file_names_in(&stacks).collect::<BTreeSet<_>>() {
            for stack in stacks_in(&stacks.join(&project)) {
                names.push(format!("organization/{project}/{stack}"));
            }
        }
        Ok(names)
    }

    /// Returns whether the name matches exactly one stack. It is false for an invalid name or an unreadable backend.
    pub(crate) fn has(&self, stack: &str) -> bool {
        let Ok(name) = StackName::parse(stack) else { return false };
        matches!(self.locate(&name), Ok(Some(_)))
    }

    /// Returns whether the backend has a directory for each project. The legacy layout does not.
    fn has_project_directories(&self) -> Result<bool> {
        let path = self.directory.join("meta.yaml");
        if !path.exists() {
            return Ok(false);
        }
        let meta = Document::read_pulumi_settings(&path, &["version"])?;
        match meta.field("version").value {
            Value::Number(version) if matches!(version.as_i64(), Some(0 | 1)) => Ok(version.as_i64() == Some(1)),
            other => {
                Err(Error::file(&path, format_args!("it has layout version {other}, and only 0 and 1 are supported")))
            }
        }
    }

    /// Parses a stack's checkpoint, and passes it to `extract`.
    fn read<T>(&self, stack: &str, extract: impl FnOnce(&Checkpoint<'_>) -> Result<T>) -> Result<T> {
        let name = StackName::parse(stack)?;
        let path = self.locate(&name)?.ok_or_else(|| self.no_such_stack(stack))?;
        let json = read_checkpoint(&path)?;
        let checkpoint = Checkpoint::parse(&json).map_err(|error| Error::file(&path, error))?;
        // The legacy layout has the stacks of all projects in one directory, so this one may be of another project.
        if !self.has_project_directories()?
            && let (Some(wanted), Some(found)) = (name.project, checkpoint.project())
            && wanted != found
        {
            return Err(self.no_such_stack(stack));
        }
        extract(&checkpoint).map_err(|error| Error::file(&path, error))
    }

    /// Returns the path of a stack's checkpoint, or `None` if the name does not match exactly one stack.
    fn locate(&self, name: &StackName<'_>) -> Result<Option<PathBuf>> {
        if !name.is_in_file_backend() {
            return Ok(None);
        }
        let stacks = self.directory.join("stacks");
        if !self.has_project_directories()? {
            return Ok(newest_checkpoint(&stacks, name.stack));
        }
        if let Some(project) = name.project.or(self.project.as_deref()) {
            return Ok(newest_checkpoint(&stacks.join(project), name.stack));
        }
        // Outside a project, a short name is looked up in all of them.
        let mut found: Vec<_> =
            file_names_in(&stacks).filter_map(|project| newest_checkpoint(&stacks.join(project), name.stack)).collect();
        Ok(if found.len() == 1 { found.pop() } else { None })
    }

    fn no_such_stack(&self, name: &str) -> Error {
        const MAX_LISTED: usize = 20;
        let all = self.stacks().unwrap_or_default();
        let hint = match all.len() {
            0 => "it has none".into(),
            1..=MAX_LISTED => format!("it has {}", all.join(", ")),
            count => format!("it has {}, and {} more", all[..MAX_LISTED].join(", "), count - MAX_LISTED),
        };
        Error::file(&self.directory, format_args!("this backend has no single stack named {name}; {hint}"))
    }
}

impl Backend for FileBackend {
    fn resources(&self, stack: &str) -> Result<Vec<StackResource>> {
        self.read(stack, |checkpoint| checkpoint.resources(&self.keyring, Encrypted::Decrypt))
    }

    fn outputs(&self, stack: &str) -> Result<Map> {
        self.read(stack, |checkpoint| checkpoint.outputs(&self.keyring, Encrypted::Decrypt))
    }

    fn undecrypted_resources(&self, stack: &str) -> Result<Vec<StackResource>> {
        self.read(stack, |checkpoint| checkpoint.resources(&self.keyring, Encrypted::LeaveUnknown))
    }

    fn undecrypted_outputs(&self, stack: &str) -> Result<Map> {
        self.read(stack, |checkpoint| checkpoint.outputs(&self.keyring, Encrypted::LeaveUnknown))
    }
}

impl fmt::Debug for FileBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileBackend").field("directory", &self.directory).finish_non_exhaustive()
    }
}

/// Returns the URL of the backend that `pulumi login` last chose.
fn last_login(environment: &Environment) -> Result<String> {
    if let Some(path) = environment.pulumi_home().map(|home| home.join("credentials.json"))
        && path.exists()
    {
        let credentials = Document::read_pulumi_settings(&path, &[])?;
        if let Ok(Some(url)) = credentials.field("current").optional_text() {
            return Ok(url.into());
        }
    }
    Err(Error::Invalid("there is no backend to read stacks from; set PULUMI_BACKEND_URL=file://DIRECTORY".into()))
}

/// Returns the most recently modified of a stack's checkpoints, which differ in their compression.
fn newest_checkpoint(directory: &Path, stack: &str) -> Option<PathBuf> {
    // `max_by_key` takes the last of equals, so reversing the list prefers the uncompressed file.
    let paths = EXTENSIONS.iter().rev().map(|extension| directory.join(format!("{stack}{extension}")));
    let dated = paths.filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path)));
    dated.max_by_key(|(time, _)| *time).map(|(_, path)| path)
}

/// Returns the UTF-8 names in a directory. A directory that cannot be read counts as empty.
fn file_names_in(directory: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok())
}

/// Returns the names of the stacks that have a checkpoint in this directory.
fn stacks_in(directory: &Path) -> BTreeSet<String> {
    let stack = |file: String| EXTENSIONS.iter().find_map(|extension| file.strip_suffix(extension)).map(String::from);
    file_names_in(directory).filter_map(stack).collect()
}

fn read_checkpoint(path: &Path) -> Result<String> {
    let decompress = match path.extension().and_then(|extension| extension.to_str()) {
        Some("gz") => decompress_gzip,
        Some("zst") => decompress_zstd,
        _ => return read_text(path, MAX_CHECKPOINT_BYTES),
    };
    require_regular_file(path)?;
    let decompressed = File::open(path).and_then(decompress).map_err(|error| unreadable(path, &error))?;
    read_text_from(decompressed, path, MAX_CHECKPOINT_BYTES)
}

fn decompress_gzip(file: File) -> io::Result<Box<dyn Read>> {
    Ok(Box::new(flate2::read::MultiGzDecoder::new(file)))
}

fn decompress_zstd(file: File) -> io::Result<Box<dyn Read>> {
    // A decoder enforces its limit on the window size only from its second frame on. So it is given the first frame's
    // header twice, which keeps a file with a huge window from filling the memory.
    let mut decoder = FrameDecoder::new();
    decoder.init(&file).map_err(io::Error::other)?;
    (&file).rewind()?;
    match StreamingDecoder::new_with_decoder(file, decoder) {
        Ok(decoder) => Ok(Box::new(SmallReads(decoder))),
        Err(_) => Err(io::Error::other("its zstd window is past the limit of 100 MiB")),
    }
}

/// Asks a reader for at most 1 MiB at a time, since zstd keeps its own copy of as much as it is asked for.
struct SmallReads<R>(R);

impl<R: Read> Read for SmallReads<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(1 << 20);
        self.0.read(&mut buffer[..length])
    }
}
