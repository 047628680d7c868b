//! Unpacks a zip or a gzipped tar, or copies a directory, without ever writing outside the target.
//!
//! No entry's path may be absolute or contain `..`. Links are made last, so nothing is written through one. A link's
//! target may have `..` only at its start, and no more often than the link is deep. Since the directories above a link
//! are real ones, no chain of such links can lead outside.

use std::cell::Cell;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::thread;

use crossbeam_channel::{Receiver, Sender};
use flate2::read::MultiGzDecoder;
use tar::EntryType;

use super::destination::unwritable;
use super::job::{Job, refusal};
use crate::error::{Error, Result};
use crate::formats::text::unreadable;
use crate::sync;

const MAX_UNPACKED_BYTES: u64 = 4 << 30;
const MAX_ENTRIES: usize = 100_000;
const MAX_DEPTH: usize = 64;
/// The most bytes of headers between two files of a tar, which its reader holds in memory. It also limits the target of
/// a link in a zip.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const CHUNK_BYTES: u64 = 1 << 20;
const QUEUED_CHUNKS: usize = 4;

/// Writes the entries of one package into an empty directory.
pub(super) struct Unpacker<'a> {
    job: &'a Job<'a>,
    root: &'a Path,
    bytes: u64,
    entries: usize,
}

impl<'a> Unpacker<'a> {
    pub(super) fn new(job: &'a Job<'a>, root: &'a Path) -> Unpacker<'a> {
        Unpacker { job, root, bytes: 0, entries: 0 }
    }

    pub(super) fn zip(mut self, file: &File) -> Result<()> {
        let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index).map_err(damaged)?;
            let name = PathBuf::from(&*entry.name().map_err(damaged)?);
            if entry.is_dir() {
                self.directory(&name)?;
            } else if entry.is_symlink() {
                // The package's hash counts a link as a file that holds its target, so that is what it becomes.
                let target = io::read_to_string(entry.take(MAX_HEADER_BYTES)).map_err(damaged)?;
                check_link(&name, Path::new(&target))?;
                self.file(&name, 0o644, target.len() as u64, &mut target.as_bytes())?;
            } else {
                self.file(&name, entry.unix_mode().unwrap_or(0o644), entry.size(), &mut entry)?;
            }
        }
        Ok(())
    }

    pub(super) fn tar_gz(mut self, file: &File) -> Result<()> {
        let allowance = Cell::new(MAX_HEADER_BYTES);
        let mut archive = tar::Archive::new(Rationed { source: MultiGzDecoder::new(file), allowance: &allowance });
        let mut links = Vec::new();
        for entry in archive.entries().map_err(damaged)? {
            let mut entry = entry.map_err(damaged)?;
            let name = entry.path().map_err(damaged)?.into_owned();
            match entry.header().entry_type() {
                EntryType::Directory => self.directory(&name)?,
                EntryType::Regular => {
                    // The allowance is only for headers. A file's contents count against `MAX_UNPACKED_BYTES`.
                    allowance.set(u64::MAX);
                    self.file(&name, entry.header().mode().map_err(damaged)?, entry.size(), &mut entry)?;
                    allowance.set(MAX_HEADER_BYTES);
                }
                EntryType::Symlink => {
                    let target = entry.link_name().map_err(damaged)?.unwrap_or_default().into_owned();
                    check_link(&name, &target)?;
                    links.push((self.prepare(&name)?, target));
                    // Links stay in memory until the end, so the header bytes just read count towards the total size.
                    self.count_bytes(MAX_HEADER_BYTES - allowance.replace(MAX_HEADER_BYTES))?;
                }
                EntryType::XGlobalHeader => {}
                _ => {
                    return Err(refusal(format_args!(
                        "{name:?} in its archive is no file, directory or symbolic link"
                    )));
                }
            }
        }
        // Gzip's own checksum comes after the tar's end.
        io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;
        for (path, target) in links {
            std::os::unix::fs::symlink(target, &path).map_err(|error| unwritable(&path, &error))?;
        }
        Ok(())
    }

    /// Copies a directory. A link to a file becomes a copy of that file.
    pub(super) fn copy(mut self, source: &Path) -> Result<()> {
        let mut directories = vec![PathBuf::new()];
        while let Some(directory) = directories.pop() {
            for entry in fs::read_dir(source.join(&directory)).map_err(|error| unreadable(source, &error))? {
                let entry = entry.map_err(|error| unreadable(source, &error))?;
                let name = directory.join(entry.file_name());
                let path = entry.path();
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    self.directory(&name)?;
                    directories.push(name);
                    continue;
                }
                crate::formats::text::require_regular_file(&path)?;
                let mut file = File::open(&path).map_err(|error| unreadable(&path, &error))?;
                let metadata = file.metadata().map_err(|error| unreadable(&path, &error))?;
                self.file(&name, metadata.permissions().mode(), metadata.len(), &mut file)?;
            }
        }
        Ok(())
    }

    fn directory(&mut self, name: &Path) -> Result<()> {
        let path = self.prepare(name)?;
        fs::create_dir_all(&path).map_err(|error| unwritable(&path, &error))
    }

    fn file(&mut self, name: &Path, mode: u32, size: u64, contents: &mut dyn Read) -> Result<()> {
        let path = self.prepare(name)?;
        self.count_bytes(size)?;
        let failed = |error| unwritable(&path, &error);
        // Nobody else may write the file, and it gets no set-user-id bit.
        let mode = (mode & 0o755) | 0o600;
        let file = File::options().write(true).create(true).truncate(true).mode(mode).open(&path).map_err(failed)?;
        // Writing takes about half as long as inflating, so another thread does it meanwhile.
        thread::scope(|scope| {
            let (sender, chunks) = crossbeam_channel::bounded(QUEUED_CHUNKS);
            let writer =
                sync::thread_builder("unpack").spawn_scoped(scope, || write_chunks(file, chunks)).map_err(failed)?;
            let read = self.read_chunks(name, size, contents, sender);
            let written = writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            read.and(written.map_err(failed))
        })
    }

    /// Sends an entry's contents to the writer. It ends early if the writer has failed.
    fn read_chunks(&self, name: &Path, size: u64, contents: &mut dyn Read, writer: Sender<Vec<u8>>) -> Result<()> {
        let mut total = 0;
        loop {
            self.job.check_stop()?;
            let mut chunk = Vec::with_capacity(CHUNK_BYTES.min(size) as usize);
            let length = contents.take(CHUNK_BYTES).read_to_end(&mut chunk).map_err(damaged)?;
            total += length as u64;
            if total > size || (length == 0 && total < size) {
                return Err(damaged(format_args!("{name:?} does not have the size that it states")));
            }
            if length == 0 || writer.send(chunk).is_err() {
                return Ok(());
            }
        }
    }

    /// Checks and counts an entry, and creates the directories above it. Returns its path.
    fn prepare(&mut self, name: &Path) -> Result<PathBuf> {
        self.job.check_stop()?;
        if name.components().count() > MAX_DEPTH {
            return Err(refusal(format_args!("a path in its archive is past the limit of {MAX_DEPTH} levels")));
        }
        // The directories that the entry implies count too.
        self.entries += 1 + name.ancestors().skip(1).take_while(|above| !self.root.join(above).exists()).count();
        if self.entries > MAX_ENTRIES {
            return Err(refusal(format_args!("its archive is past the limit of {MAX_ENTRIES} entries")));
        }
        if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(refusal(format_args!("the path {name:?} in its archive leaves the plugin's directory")));
        }
        let parent = self.root.join(name.parent().unwrap_or(name));
        fs::create_dir_all(&parent).map_err(|error| unwritable(&parent, &error))?;
        Ok(self.root.join(name).components().collect())
    }

    fn count_bytes(&mut self, bytes: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MAX_UNPACKED_BYTES {
            return Err(refusal(format_args!("unpacked, it is past the limit of {} GiB", MAX_UNPACKED_BYTES >> 30)));
        }
        Ok(())
    }
}

fn write_chunks(mut file: File, chunks: Receiver<Vec<u8>>) -> io::Result<()> {
    for chunk in chunks {
        file.write_all(&chunk)?;
    }
    // Otherwise a power cut could leave an empty file in a directory that looks complete.
    file.sync_data()
}

/// Fails unless the `target` of the link at `name` stays inside the plugin's directory, by the module's rule for `..`.
fn check_link(name: &Path, target: &Path) -> Result<()> {
    let depth = name.components().filter(|part| *part != Component::CurDir).count();
    let steps: Vec<_> = target.components().filter(|part| *part != Component::CurDir).collect();
    let steps_up = steps.iter().take_while(|part| **part == Component::ParentDir).count();
    if steps_up < depth && steps[steps_up..].iter().all(|part| matches!(part, Component::Normal(_))) {
        return Ok(());
    }
    Err(refusal(format_args!("the link {name:?} in its archive leaves the plugin's directory")))
}

fn damaged(reason: impl Display) -> Error {
    refusal(format_args!("its archive is damaged: {reason}"))
}

/// A reader that fails once its allowance is used up. Its owner can change the allowance while a tar reader holds it.
struct Rationed<'a, R> {
    source: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        let Some(left) = self.allowance.get().checked_sub(length as u64) else {
            return Err(io::Error::other(format!("its headers are past the limit of {} MiB", MAX_HEADER_BYTES >> 20)));
        };
        self.allowance.set(left);
        Ok(length)
    }
}
