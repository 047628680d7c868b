//! Hashes the contents of assets and archives.
//!
//! Providers compare only the hashes. Without one, an edited file never shows in a diff, and Pulumi's Terraform bridge
//! fails.
//!
//! A file's hash is its SHA-256, as in Pulumi. The hash of a directory or a map of assets is the SHA-256 of its
//! members' names and hashes. That differs from Pulumi, which hashes a tar file of them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::text::unreadable;
use crate::error::{Error, Result};
use crate::value::{ArchiveSource, AssetSource, Map, Value};

/// Called between reads. It returns an error to cancel the hashing.
type CheckCancelled<'a> = &'a dyn Fn() -> Result<()>;

impl Value {
    /// Whether this value, or any inside it, is an asset or an archive.
    pub(crate) fn contains_asset(&self) -> bool {
        self.any(&|value| matches!(value, Value::Asset(_) | Value::Archive(_)))
    }

    /// Sets the hash of each asset and archive inside this value. Fails if a file cannot be read, or if one at a remote
    /// URI has no hash already.
    pub(crate) fn hash_contents(&mut self, working_dir: &Path, check_cancelled: CheckCancelled<'_>) -> Result<()> {
        for child in self.children_mut() {
            child.hash_contents(working_dir, check_cancelled)?;
        }
        match self {
            Value::Asset(asset) => match &asset.source {
                Some(AssetSource::Text(text)) => asset.hash = Some(sha256_of(text)),
                Some(AssetSource::Path(path)) => {
                    asset.hash = Some(hash_file(&working_dir.join(path), check_cancelled)?)
                }
                Some(AssetSource::Uri(uri)) => match local_path(uri) {
                    Some(path) => asset.hash = Some(hash_file(&path, check_cancelled)?),
                    None => require_hash(&asset.hash)?,
                },
                None => {}
            },
            Value::Archive(archive) => match &archive.source {
                Some(ArchiveSource::Assets(members)) => archive.hash = Some(hash_members(members)),
                Some(ArchiveSource::Path(path)) => {
                    archive.hash = Some(hash_path(&working_dir.join(path), check_cancelled)?)
                }
                Some(ArchiveSource::Uri(uri)) => match local_path(uri) {
                    Some(path) => archive.hash = Some(hash_path(&path, check_cancelled)?),
                    None => require_hash(&archive.hash)?,
                },
                None => {}
            },
            _ => {}
        }
        Ok(())
    }
}

/// Returns the SHA-256 of a string, in hex.
pub(crate) fn sha256_of(text: &str) -> String {
    hex(&Sha256::digest(text))
}

/// Fails unless the caller gave a hash for remote contents. The host downloads nothing, and hashing anything else, such
/// as the URI, would let a provider deploy stale contents.
fn require_hash(hash: &Option<String>) -> Result<()> {
    match hash {
        Some(_) => Ok(()),
        None => Err(Error::Invalid(
            "an asset or archive at a remote URI needs the SHA-256 of its contents as its \"hash\"; give that, or \
             download it and give its path"
                .into(),
        )),
    }
}

/// Returns the path in a `file://` URI, or `None` for any other URI.
fn local_path(uri: &str) -> Option<PathBuf> {
    let path = uri.strip_prefix("file://localhost").or_else(|| uri.strip_prefix("file://"))?;
    let bytes: Vec<u8> = percent_encoding::percent_decode_str(path).collect();
    Some(std::ffi::OsStr::from_bytes(&bytes).into())
}

/// Hashes a map of assets and archives, each of which must have been hashed already.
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

/// Adds one member of an archive to its digest. The name's length comes first, so that no two lists of members give the
/// same bytes.
fn add_member(digest: &mut Sha256, name: &[u8], kind: &str, hash: &str) {
    digest.update(format!("{kind} {hash} {} ", name.len()));
    digest.update(name);
}

/// Hashes a file or a directory.
fn hash_path(path: &Path, check_cancelled: CheckCancelled<'_>) -> Result<String> {
    if !path.is_dir() {
        return hash_file(path, check_cancelled);
    }
    let mut digest = Sha256::new();
    for file in files_in(path, check_cancelled)? {
        let name = file.strip_prefix(path).unwrap_or(&file);
        add_member(&mut digest, name.as_os_str().as_bytes(), "asset", &hash_file(&file, check_cancelled)?);
    }
    Ok(hex(&digest.finalize()))
}

/// Returns the files under `root` that Pulumi would pack, sorted. Pulumi leaves out `.pulumi`, and follows symbolic
/// links to files but not to directories.
fn files_in(root: &Path, check_cancelled: CheckCancelled<'_>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut directories = vec![root.to_path_buf()];
    while let Some(directory) = directories.pop() {
        check_cancelled()?;
        for entry in fs::read_dir(&directory).map_err(|error| unreadable(&directory, &error))? {
            let entry = entry.map_err(|error| unreadable(&directory, &error))?;
            if entry.file_name() == ".pulumi" {
                continue;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                directories.push(entry.path());
            } else if !entry.path().is_dir() {
                files.push(entry.path());
            }
        }
    }
    files.sort();
    Ok(files)
}

/// Returns the SHA-256 of a regular file, in hex.
pub(crate) fn hash_file(path: &Path, check_cancelled: CheckCancelled<'_>) -> Result<String> {
    if !path.metadata().map_err(|error| unreadable(path, &error))?.is_file() {
        // A pipe would block, and then have nothing left for the provider.
        return Err(unreadable(path, &io::Error::other("it is not a regular file")));
    }
    let mut file = File::open(path).map_err(|error| unreadable(path, &error))?;
    let mut digest = Sha256::new();
    let mut buffer = vec![0; 64 << 10];
    loop {
        check_cancelled()?;
        match file.read(&mut buffer).map_err(|error| unreadable(path, &error))? {
            0 => return Ok(hex(&digest.finalize())),
            count => digest.update(&buffer[..count]),
        }
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
