//! The `fs:index:File` resource.
//!
//! Its id is its absolute path. Its private bytes hold the file's [`identity`], so that another file which has since
//! taken the path is left alone. Writes are atomic: the content goes to a temporary file, which is then renamed.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use tempfile::NamedTempFile;

use super::{Fs, io_failure, metadata, string_property};
use crate::error::{Error, Result};
use crate::formats::sha256_of;
use crate::props;
use crate::provider::{CreateRequest, Diff, DiffRequest, UpdateRequest};
use crate::resource::{Resource, Urn};
use crate::value::{Map, Value};

impl Fs {
    /// Returns the absolute path with its directory's links resolved, so that one file has one id.
    fn id_of(&self, path: &str) -> Result<PathBuf> {
        let path = self.resolve(path)?;
        let directory = path.parent().and_then(|directory| directory.canonicalize().ok());
        match (directory, path.file_name()) {
            (Some(directory), Some(name)) => Ok(directory.join(name)),
            _ => Ok(path),
        }
    }

    /// Returns the path of the resource's file. A relative path is resolved again, since the working directory may have
    /// been moved or copied.
    fn locate(&self, resource: &Resource) -> Result<PathBuf> {
        match string_property(&resource.outputs, "path") {
            Ok(path) if Path::new(path).is_relative() => self.id_of(path),
            _ => self.id_of(&resource.id),
        }
    }

    pub(super) fn create_file(&self, request: &CreateRequest) -> Result<Resource> {
        if request.preview {
            return Ok(Resource::new(&request.urn, "", outputs_for(&request.inputs)));
        }
        let spelling = string_property(&request.inputs, "path")?;
        let path = self.id_of(spelling)?;
        let id = path.to_str().ok_or_else(|| Error::property("path", "lies in a directory whose name is not UTF-8"))?;
        // A secret path is quoted as it was spelled, because only that spelling is masked.
        let shown = if request.inputs["path"].is_secret() { Path::new(spelling) } else { &path };
        let temporary = write_beside(&path, shown, &request.inputs, None)?;
        let written = temporary.persist_noclobber(&path).map_err(|failed| failed.error);
        match written.and_then(|file| file.metadata()) {
            Ok(metadata) => Ok(file_resource(&request.urn, id, &request.inputs, &metadata)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Error::failed(format_args!(
                "{} already exists; import it, or choose another path",
                shown.display()
            ))),
            Err(error) => Err(io_failure("create", shown, &error)),
        }
    }

    pub(super) fn diff_file(&self, request: &DiffRequest) -> Diff {
        let DiffRequest { resource, news, ignore_changes } = request;
        // Another spelling of the same path is no change.
        let wanted = string_property(news, "path").and_then(|path| self.id_of(path));
        let is_same_file = wanted.is_ok_and(|wanted| self.locate(resource).is_ok_and(|present| present == wanted));
        let compared = |map: &Map| {
            let mut compared = Map::new();
            for key in ["path", "content"] {
                let is_ignored = ignore_changes.iter().any(|ignored| ignored == key) || (is_same_file && key == "path");
                if !is_ignored && let Some(value) = map.get(key) {
                    compared.insert(key.into(), value.clone());
                }
            }
            compared
        };
        let mut diff = Diff::of_inputs(&compared(&resource.outputs), &compared(news));
        if diff.changed.iter().any(|key| key == "path") {
            diff.replaces.push("path".into());
        }
        // Content that has become secret is written again, so that only the owner can read the file.
        if has_secret_content(news) && !has_secret_content(&resource.outputs) && diff.changed.is_empty() {
            return Diff::update(["content"]);
        }
        diff
    }

    pub(super) fn read_file(&self, old: &Resource) -> Result<Option<Resource>> {
        let path = self.locate(old)?;
        let Some(metadata) = metadata(&path)? else { return Ok(None) };
        if !metadata.is_file() {
            return Err(Error::failed(format_args!("{} is not a regular file", path.display())));
        }
        let mut content = Value::from(fs::read_to_string(&path).map_err(|error| io_failure("read", &path, &error))?);
        if has_secret_content(&old.outputs) {
            content.mark_secret();
        }
        let spelling = old.outputs.get("path").cloned().unwrap_or_else(|| Value::from(&old.id));
        let inputs = props! { "path": spelling, "content": content };
        Ok(Some(file_resource(&old.urn, &path.to_string_lossy(), &inputs, &metadata)))
    }

    pub(super) fn update_file(&self, request: &UpdateRequest) -> Result<Resource> {
        let old = &request.resource;
        let path = &*self.locate(old)?;
        if request.preview {
            return Ok(Resource::new(&old.urn, &old.id, outputs_for(&request.news)));
        }
        let found = require_same_file(old, path)?;
        let temporary = write_beside(path, path, &request.news, found.as_ref())?;
        let written = if found.is_some() { temporary.persist(path) } else { temporary.persist_noclobber(path) };
        let metadata = written.map_err(io::Error::from).and_then(|file| file.metadata());
        let metadata = metadata.map_err(|error| io_failure("write", path, &error))?;
        Ok(file_resource(&old.urn, &old.id, &request.news, &metadata))
    }

    pub(super) fn delete_file(&self, resource: &Resource) -> Result<()> {
        let path = &*self.locate(resource)?;
        if require_same_file(resource, path)?.is_some() {
            fs::remove_file(path).map_err(|error| io_failure("delete", path, &error))?;
        }
        Ok(())
    }
}

/// Returns the metadata of the file at `path`, or `None` if there is none. Fails unless it is the file that the
/// resource last wrote or read, or has the same content, as it does after a checkout or a restore.
fn require_same_file(resource: &Resource, path: &Path) -> Result<Option<Metadata>> {
    let Some(metadata) = metadata(path)? else { return Ok(None) };
    let same_content = || {
        let known = string_property(&resource.outputs, "content").map(str::as_bytes);
        known.is_ok_and(|known| known.len() as u64 == metadata.len() && fs::read(path).is_ok_and(|read| read == known))
    };
    if metadata.is_file() && (identity(&metadata) == resource.private || same_content()) {
        return Ok(Some(metadata));
    }
    Err(Error::failed(format_args!(
        "{} is no longer the file that this resource made; read (refresh) the resource to adopt it, or move the file away",
        path.display()
    )))
}

/// A file's inode number and creation time. The number is not enough, since file systems reuse it at once.
fn identity(metadata: &Metadata) -> Vec<u8> {
    let created = metadata.created().or_else(|_| metadata.modified());
    let since_epoch = created.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    format!("{}:{}", metadata.ino(), since_epoch.unwrap_or_default().as_nanos()).into_bytes()
}

fn has_secret_content(properties: &Map) -> bool {
    properties.get("content").is_some_and(Value::is_secret)
}

/// Writes the content to a temporary file next to `path`. An error calls it `shown`.
///
/// Only the owner may read secret content. Otherwise a file keeps its mode, and a new one follows the umask.
fn write_beside(path: &Path, shown: &Path, inputs: &Map, old: Option<&Metadata>) -> Result<NamedTempFile> {
    let content = string_property(inputs, "content")?;
    let allowed_bits = if has_secret_content(inputs) { 0o700 } else { 0o777 };
    let mode = Permissions::from_mode(old.map_or(0o666, Metadata::mode) & allowed_bits);
    let write = || {
        let directory = path.parent().unwrap_or(path);
        // Check the directory first, or the error for a missing one would name the temporary file.
        directory.metadata()?;
        let mut file =
            tempfile::Builder::new().prefix(".provhost-").permissions(mode.clone()).tempfile_in(directory)?;
        if let Some(old) = old {
            let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
            file.as_file().set_permissions(mode)?;
        }
        file.write_all(content.as_bytes())?;
        file.as_file().sync_all()?;
        io::Result::Ok(file)
    };
    write().map_err(|error| io_failure("write", shown, &error))
}

fn file_resource(urn: &Urn, id: &str, inputs: &Map, metadata: &Metadata) -> Resource {
    let mut outputs = outputs_for(inputs);
    if inputs["path"].is_secret() {
        // The id need not contain the path as it was spelled, so this is how a host learns to hide it.
        outputs.insert("absolutePath".into(), Value::secret(id));
    }
    Resource { inputs: inputs.clone(), private: identity(metadata), ..Resource::new(urn, id, outputs) }
}

/// Returns the inputs together with `size` and `sha256`, which are unknown if the content is.
fn outputs_for(inputs: &Map) -> Map {
    let (size, mut sha256) = match string_property(inputs, "content") {
        Ok(content) => (Value::from(content.len()), Value::from(sha256_of(content))),
        Err(_) => (Value::Unknown, Value::Unknown),
    };
    if has_secret_content(inputs) {
        // A short secret can be found from its hash.
        sha256.mark_secret();
    }
    inputs.clone().into_iter().chain(props! { "size": size, "sha256": sha256 }).collect()
}
