//! Pulumi's file backend: which folder it is, and which file holds a stack. Nothing here writes.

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
/// Once unpacked.
const LARGEST: u64 = 1 << 30;

/// The stacks in a folder that `pulumi login file://…` uses. [`Host::backend`](crate::Host::backend) gives one.
#[derive(Clone)]
pub struct FileBackend {
    /// The backend's `.pulumi`.
    folder: PathBuf,
    /// Whose stacks a short name means.
    project: Option<String>,
    keyring: Arc<Keyring>,
}

impl FileBackend {
    /// The one that the environment names, or else the project, or else the last `pulumi login`.
    pub(crate) fn current(
        environment: &Environment,
        working_dir: &Path,
        project: Option<&Project>,
        keyring: Arc<Keyring>,
    ) -> Result<FileBackend> {
        let from_project = project.and_then(|project| Some((project.backend_url()?.to_owned(), project.root())));
        let named = environment.get("PULUMI_BACKEND_URL").map(|url| (url.to_string_lossy().into(), working_dir));
        let (url, base) = match named.or(from_project) {
            Some(found) => found,
            None => (last_login(environment)?, working_dir),
        };
        let Some(path) = url.strip_prefix("file://") else {
            // What comes before an `@` or after a `?` may be a password.
            let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
            let name = rest.rsplit('@').next().and_then(|name| name.split('?').next()).unwrap_or_default();
            return Err(Error::Invalid(format!("the backend is {scheme}{name}, and only file:// is supported")));
        };
        let path: Vec<u8> = percent_decode_str(path.split('?').next().unwrap_or_default()).collect();
        let path = Path::new(OsStr::from_bytes(&path));
        let home = path.strip_prefix("~").ok().zip(environment.get("HOME"));
        let root = home.map_or_else(|| base.join(path), |(rest, home)| Path::new(home).join(rest));
        fs::read_dir(&root).map_err(|error| Error::io(format!("open the backend {}", root.display()), &error))?;
        let project = project.map(|project| project.name().into());
        Ok(FileBackend { folder: root.join(".pulumi").components().collect(), project, keyring })
    }

    /// The full names of its stacks.
    pub fn stacks(&self) -> Result<Vec<String>> {
        let stacks = self.folder.join("stacks");
        if !self.has_projects()? {
            return Ok(stacks_in(&stacks).into_iter().collect());
        }
        let of = |project: String| {
            stacks_in(&stacks.join(&project)).into_iter().map(move |stack| format!("organization/{project}/{stack}"))
        };
        Ok(names_in(&stacks).collect::<BTreeSet<_>>().into_iter().flat_map(of).collect())
    }

    pub(crate) fn has(&self, stack: &str) -> bool {
        StackName::parse(stack).and_then(|name| self.locate(&name)).is_ok_and(|path| path.is_some())
    }

    /// Whether it has the layout with a folder for each project.
    fn has_projects(&self) -> Result<bool> {
        let path = self.folder.join("meta.yaml");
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

    fn read<T>(&self, text: &str, take: impl FnOnce(&Checkpoint<'_>) -> Result<T>) -> Result<T> {
        let name = StackName::parse(text)?;
        let path = self.locate(&name)?.ok_or_else(|| self.unknown(text))?;
        let json = read_checkpoint(&path)?;
        let checkpoint = Checkpoint::parse(&json).map_err(|error| Error::file(&path, error))?;
        // The older layout has the stacks of all projects in one folder.
        if !self.has_projects()?
            && name.project.zip(checkpoint.project()).is_some_and(|(wanted, found)| wanted != found)
        {
            return Err(self.unknown(text));
        }
        take(&checkpoint).map_err(|error| Error::file(&path, error))
    }

    fn locate(&self, name: &StackName<'_>) -> Result<Option<PathBuf>> {
        let stacks = self.folder.join("stacks");
        let folders = match name.project.or(self.project.as_deref()) {
            _ if !name.is_in_file_backend() => Vec::new(),
            _ if !self.has_projects()? => vec![stacks],
            Some(project) => vec![stacks.join(project)],
            None => names_in(&stacks).map(|project| stacks.join(project)).collect(),
        };
        let newest = |folder: &PathBuf| {
            let spellings = EXTENSIONS.iter().rev().map(|extension| folder.join(format!("{}{extension}", name.stack)));
            let dated = spellings.filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path)));
            dated.max_by_key(|(time, _)| *time).map(|(_, path)| path)
        };
        let mut found: Vec<_> = folders.iter().filter_map(newest).collect();
        // Outside a project, a short name that several have names none of them.
        Ok(found.pop().filter(|_| found.is_empty()))
    }

    fn unknown(&self, name: &str) -> Error {
        const MOST: usize = 20;
        let all = self.stacks().unwrap_or_default();
        let hint = match all.len() {
            0 => "it has none".into(),
            1..=MOST => format!("it has {}", all.join(", ")),
            count => format!("it has {}, and {} more", all[..MOST].join(", "), count - MOST),
        };
        Error::file(&self.folder, format_args!("this backend has no one stack named {name}; {hint}"))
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
        f.debug_struct("FileBackend").field("folder", &self.folder).finish_non_exhaustive()
    }
}

fn last_login(environment: &Environment) -> Result<String> {
    let path = environment.pulumi_home().map(|home| home.join("credentials.json")).filter(|path| path.exists());
    let credentials = path.map(|path| Document::read_pulumi_settings(&path, &[])).transpose()?;
    let url = credentials.and_then(|credentials| credentials.field("current").optional_text().ok()?.map(String::from));
    url.ok_or_else(|| {
        Error::Invalid("there is no backend to read stacks from; set PULUMI_BACKEND_URL=file://FOLDER".into())
    })
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok())
}

fn stacks_in(folder: &Path) -> BTreeSet<String> {
    let stack = |file: String| EXTENSIONS.iter().find_map(|extension| file.strip_suffix(extension)).map(String::from);
    names_in(folder).filter_map(stack).collect()
}

fn read_checkpoint(path: &Path) -> Result<String> {
    let unpack = match path.extension().and_then(|extension| extension.to_str()) {
        Some("gz") => unpack_gzip,
        Some("zst") => unpack_zstd,
        _ => return read_text(path, LARGEST),
    };
    require_regular_file(path)?;
    let unpacked = File::open(path).and_then(unpack).map_err(|error| unreadable(path, &error))?;
    read_text_from(unpacked, path, LARGEST)
}

fn unpack_gzip(file: File) -> io::Result<Box<dyn Read>> {
    Ok(Box::new(flate2::read::MultiGzDecoder::new(file)))
}

fn unpack_zstd(file: File) -> io::Result<Box<dyn Read>> {
    // Only from its second frame on does a decoder refuse a window that would fill the memory.
    let mut decoder = FrameDecoder::new();
    decoder.init(&file).map_err(io::Error::other)?;
    (&file).rewind()?;
    match StreamingDecoder::new_with_decoder(file, decoder) {
        Ok(unpacker) => Ok(Box::new(SmallReads(unpacker))),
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
