//! Lists a local directory that is to be sent, so that a problem in it is found before anything is.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Everything in a directory, at any depth. Symbolic links are followed.
#[derive(Default)]
pub(super) struct Tree {
    /// The first is the root, and each directory comes before its subdirectories.
    pub(super) directories: Vec<Directory>,
    /// The files of one directory are next to each other.
    pub(super) files: Vec<LocalFile>,
}

pub(super) struct Directory {
    /// Its path within the tree, such as `/a/b`. That of the root is empty.
    pub(super) place: String,
    pub(super) mode: u32,
}

/// A regular file that can be read.
pub(super) struct LocalFile {
    pub(super) path: PathBuf,
    /// The [place](Directory::place) of its directory.
    pub(super) directory: String,
    pub(super) name: String,
    pub(super) mode: u32,
    pub(super) bytes: u64,
}

impl Tree {
    pub(super) fn list(root: &Path) -> io::Result<Tree> {
        let mut tree = Tree::default();
        tree.add_directory(root, "", &mut Vec::new())?;
        Ok(tree)
    }

    /// `ancestors` has the device and inode of each directory that this one is in, to notice a link back to one.
    fn add_directory(&mut self, path: &Path, place: &str, ancestors: &mut Vec<(u64, u64)>) -> io::Result<()> {
        let metadata = path.metadata().map_err(|error| cannot_send(path, error))?;
        let identity = (metadata.dev(), metadata.ino());
        if ancestors.contains(&identity) {
            return Err(cannot_send(path, "it links to a directory that it is in"));
        }
        // The owner always gets full access, or the directory could not be filled.
        self.directories.push(Directory { place: place.into(), mode: (metadata.mode() & 0o777) | 0o700 });
        let mut subdirectories = Vec::new();
        for entry in sorted_entries(path).map_err(|error| cannot_send(path, error))? {
            if entry.is_dir() {
                subdirectories.push(entry);
            } else {
                self.files.push(LocalFile::check(entry, place)?);
            }
        }
        ancestors.push(identity);
        for entry in subdirectories {
            self.add_directory(&entry, &format!("{place}/{}", name_of(&entry)?), ancestors)?;
        }
        ancestors.pop();
        Ok(())
    }
}

impl LocalFile {
    /// Checks that a file is a regular one and can be read. It is opened again when it is sent.
    pub(super) fn check(path: PathBuf, directory: &str) -> io::Result<LocalFile> {
        let name = name_of(&path)?.into();
        let metadata = path.metadata().map_err(|error| cannot_send(&path, error))?;
        if !metadata.is_file() {
            return Err(cannot_send(&path, "it is neither a file nor a directory"));
        }
        File::open(&path).map_err(|error| cannot_send(&path, error))?;
        Ok(LocalFile { path, directory: directory.into(), name, mode: metadata.mode() & 0o777, bytes: metadata.len() })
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

pub(super) fn name_of(path: &Path) -> io::Result<&str> {
    path.file_name().unwrap_or(".".as_ref()).to_str().ok_or_else(|| cannot_send(path, "its name is not UTF-8"))
}

fn cannot_send(path: &Path, reason: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot send {}: {reason}", path.display()))
}
