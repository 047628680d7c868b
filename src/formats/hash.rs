//! Hashes the contents of assets and archives.
//!
//! Providers compare only hashes, so without one an edit never shows in a diff, and Pulumi's Terraform bridge fails.
//! A file's hash is its SHA-256, as in Pulumi. That of a folder or a map of assets is the SHA-256 of its members' names
//! and hashes, where Pulumi hashes a tar file of them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::value::{ArchiveSource, AssetSource, Map, Value};

/// Fails when the work should be given up.
type GoOn<'a> = &'a dyn Fn() -> Result<()>;

impl Value {
    /// Whether this value, or any inside it, is an asset or an archive.
    pub(crate) fn contains_asset(&self) -> bool {
        self.any(&|value| matches!(value, Value::Asset(_) | Value::Archive(_)))
    }

    /// Hashes each asset and archive inside this value. One whose contents are on another machine must have a hash.
    pub(crate) fn hash_contents(&mut self, working_dir: &Path, go_on: GoOn<'_>) -> Result<()> {
        for child in self.children_mut() {
            child.hash_contents(working_dir, go_on)?;
        }
        match self {
            Value::Asset(asset) => match &asset.source {
                Some(AssetSource::Text(text)) => asset.hash = Some(sha256_of(text)),
                Some(AssetSource::Path(path)) => asset.hash = Some(hash_file(&working_dir.join(path), go_on)?),
                Some(AssetSource::Uri(uri)) => match local_path(uri) {
                    Some(path) => asset.hash = Some(hash_file(&path, go_on)?),
                    None => require_given(&asset.hash)?,
                },
                None => {}
            },
            Value::Archive(archive) => match &archive.source {
                Some(ArchiveSource::Assets(members)) => archive.hash = Some(hash_members(members)),
                Some(ArchiveSource::Path(path)) => archive.hash = Some(hash_path(&working_dir.join(path), go_on)?),
                Some(ArchiveSource::Uri(uri)) => match local_path(uri) {
                    Some(path) => archive.hash = Some(hash_path(&path, go_on)?),
                    None => require_given(&archive.hash)?,
                },
                None => {}
            },
            _ => {}
        }
        Ok(())
    }
}

/// The SHA-256 of some text, in hex.
pub(crate) fn sha256_of(text: &str) -> String {
    hex(&Sha256::digest(text))
}

/// The host downloads nothing, and a hash of anything but the contents would let a provider deploy stale ones.
fn require_given(hash: &Option<String>) -> Result<()> {
    match hash {
        Some(_) => Ok(()),
        None => Err(Error::Invalid(
            "an asset or archive at a remote URI needs the SHA-256 of its contents as its \"hash\"; give that, or \
             download it and give its path"
                .into(),
        )),
    }
}

fn local_path(uri: &str) -> Option<PathBuf> {
    let path = uri.strip_prefix("file://localhost").or_else(|| uri.strip_prefix("file://"))?;
    let bytes: Vec<u8> = percent_encoding::percent_decode_str(path).collect();
    Some(std::ffi::OsStr::from_bytes(&bytes).into())
}

/// The members have been hashed already.
fn hash_members(members: &Map) -> String {
    let mut digest = Sha256::new();
    for (name, member) in members {
        let (kind, hash) = match member {
            Value::Asset(asset) => ("asset", asset.hash.clone()),
            Value::Archive(archive) => ("archive", archive.hash.clone()),
            _ => ("other", None),
        };
        add_member(&mut digest, name.as_bytes(), kind, &hash.unwrap_or_default());
    }
    hex(&digest.finalize())
}

fn add_member(digest: &mut Sha256, name: &[u8], kind: &str, hash: &str) {
    digest.update(format!("{kind} {hash} {} ", name.len()));
    digest.update(name);
}

fn hash_path(path: &Path, go_on: GoOn<'_>) -> Result<String> {
    if !path.is_dir() {
        return hash_file(path, go_on);
    }
    let mut digest = Sha256::new();
    for file in files_in(path, go_on)? {
        let name = file.strip_prefix(path).unwrap_or(&file);
        add_member(&mut digest, name.as_os_str().as_bytes(), "asset", &hash_file(&file, go_on)?);
    }
    Ok(hex(&digest.finalize()))
}

/// The files that Pulumi packs, in order: it leaves out `.pulumi`, and follows links to files but not to folders.
fn files_in(root: &Path, go_on: GoOn<'_>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut folders = vec![root.to_path_buf()];
    while let Some(folder) = folders.pop() {
        go_on()?;
        for entry in fs::read_dir(&folder).map_err(|error| unreadable(&folder, &error))? {
            let entry = entry.map_err(|error| unreadable(&folder, &error))?;
            if entry.file_name() == ".pulumi" {
                continue;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            } else if !entry.path().is_dir() {
                files.push(entry.path());
            }
        }
    }
    files.sort();
    Ok(files)
}

fn hash_file(path: &Path, go_on: GoOn<'_>) -> Result<String> {
    if !path.metadata().map_err(|error| unreadable(path, &error))?.is_file() {
        // A pipe would block, and then have nothing left for the provider.
        return Err(unreadable(path, &io::Error::other("it is not a regular file")));
    }
    let mut file = File::open(path).map_err(|error| unreadable(path, &error))?;
    let mut digest = Sha256::new();
    let mut buffer = vec![0; 64 << 10];
    loop {
        go_on()?;
        match file.read(&mut buffer).map_err(|error| unreadable(path, &error))? {
            0 => return Ok(hex(&digest.finalize())),
            count => digest.update(&buffer[..count]),
        }
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::io(format!("read {}", path.display()), error)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
