//! The `fs:index:File` resource.
//!
//! Its id is its absolute path. Its private bytes say which file that was, so that another file which has
//! since taken the path is left alone. Contents appear whole or not at all.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use tempfile::NamedTempFile;

use super::{Fs, io_failure, metadata, text};
use crate::error::{Error, Result};
use crate::formats::sha256_of;
use crate::props;
use crate::provider::{CreateRequest, Diff, DiffRequest, UpdateRequest};
use crate::resource::{Resource, Urn};
use crate::run::Context;
use crate::value::{Map, Value};

impl Fs {
    /// Returns the absolute path with its directory's links resolved, so that one file has one id.
    fn id_of(&self, path: &str) -> Result<PathBuf> {
        let path = self.resolve(path)?;
        let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
        Ok(folder.zip(path.file_name()).map_or_else(|| path.clone(), |(folder, name)| folder.join(name)))
    }

    /// Where the resource's file is. A relative path follows the folder, which may have been moved or copied.
    fn locate(&self, resource: &Resource) -> Result<PathBuf> {
        match text(&resource.outputs, "path") {
            Ok(path) if Path::new(path).is_relative() => self.id_of(path),
            _ => self.id_of(&resource.id),
        }
    }

    pub(super) fn create_file(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        if request.preview {
            return Ok(Resource::new(&request.urn, "", outputs(&request.inputs)));
        }
        let path = self.id_of(text(&request.inputs, "path")?)?;
        let id = path.to_str().ok_or_else(|| Error::property("path", "lies in a folder whose name is not UTF-8"))?;
        if request.inputs["path"].is_secret() {
            cx.secrets.learn_text(id);
        }
        let written =
            write_beside(&path, &request.inputs, None)?.persist_noclobber(&path).map_err(|failed| failed.error);
        match written.and_then(|file| file.metadata()) {
            Ok(metadata) => Ok(describe(&request.urn, id, &request.inputs, &metadata)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(Error::failed(format_args!("{id} already exists; import it, or choose another path")))
            }
            Err(error) => Err(io_failure("create", &path, &error)),
        }
    }

    pub(super) fn diff_file(&self, request: &DiffRequest) -> Diff {
        let DiffRequest { resource, news, ignore_changes } = request;
        // Another spelling of the same path is no change.
        let wanted = text(news, "path").and_then(|path| self.id_of(path));
        let stays = wanted.is_ok_and(|wanted| self.locate(resource).is_ok_and(|present| present == wanted));
        let counts = |key: &&str| !(ignore_changes.iter().any(|ignored| ignored == key) || (stays && *key == "path"));
        let compared = |map: &Map| {
            ["path", "content"]
                .into_iter()
                .filter(counts)
                .filter_map(|key| Some((key.into(), map.get(key)?.clone())))
                .collect()
        };
        let mut diff = Diff::of_inputs(&compared(&resource.outputs), &compared(news));
        diff.replaces.extend(diff.changed.iter().filter(|key| *key == "path").cloned());
        // Content that has become secret is written again, for the owner alone.
        if is_secret(news) && !is_secret(&resource.outputs) && diff.changed.is_empty() {
            return Diff::of_inputs(&Map::new(), &props! { "content": true });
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
        if is_secret(&old.outputs) {
            content.mark_secret();
        }
        let spelling = old.outputs.get("path").cloned().unwrap_or_else(|| Value::from(&old.id));
        let inputs = props! { "path": spelling, "content": content };
        Ok(Some(describe(&old.urn, &path.to_string_lossy(), &inputs, &metadata)))
    }

    pub(super) fn update_file(&self, request: &UpdateRequest) -> Result<Resource> {
        let old = &request.resource;
        let path = &*self.locate(old)?;
        if request.preview {
            return Ok(Resource::new(&old.urn, &old.id, outputs(&request.news)));
        }
        let found = require_ours(old, path)?;
        let temporary = write_beside(path, &request.news, found.as_ref())?;
        let written = if found.is_some() { temporary.persist(path) } else { temporary.persist_noclobber(path) };
        let metadata = written.map_err(io::Error::from).and_then(|file| file.metadata());
        Ok(describe(&old.urn, &old.id, &request.news, &metadata.map_err(|error| io_failure("write", path, &error))?))
    }

    pub(super) fn delete_file(&self, resource: &Resource) -> Result<()> {
        let path = &*self.locate(resource)?;
        if require_ours(resource, path)?.is_some() {
            fs::remove_file(path).map_err(|error| io_failure("delete", path, &error))?;
        }
        Ok(())
    }
}

/// The file at the resource's path, if there is one. It has to be the one that we last wrote or read, or
/// have the same content, as it does after a checkout or a restore.
fn require_ours(resource: &Resource, path: &Path) -> Result<Option<Metadata>> {
    let Some(metadata) = metadata(path)? else { return Ok(None) };
    let same_content = || {
        let known = text(&resource.outputs, "content").map(str::as_bytes);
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
    let born =
        metadata.created().or_else(|_| metadata.modified()).ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    format!("{}:{}", metadata.ino(), born.unwrap_or_default().as_nanos()).into_bytes()
}

fn is_secret(properties: &Map) -> bool {
    properties.get("content").is_some_and(Value::is_secret)
}

/// Writes the content to a temporary file next to `path`. Only the owner may read a secret. Otherwise a file keeps its mode, and a new one follows the umask.
fn write_beside(path: &Path, inputs: &Map, old: Option<&Metadata>) -> Result<NamedTempFile> {
    let content = text(inputs, "content")?;
    let allowed = if is_secret(inputs) { 0o700 } else { 0o777 };
    let mode = Permissions::from_mode(old.map_or(0o666, Metadata::mode) & allowed);
    let write = || {
        let folder = path.parent().unwrap_or(path);
        // Else the error for a missing folder would name the temporary file.
        folder.metadata()?;
        let mut file = tempfile::Builder::new().prefix(".provhost-").permissions(mode.clone()).tempfile_in(folder)?;
        if let Some(old) = old {
            let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
            file.as_file().set_permissions(mode)?;
        }
        file.write_all(content.as_bytes())?;
        file.as_file().sync_all().map(|()| file)
    };
    write().map_err(|error| io_failure("write", path, &error))
}

fn describe(urn: &Urn, id: &str, inputs: &Map, metadata: &Metadata) -> Resource {
    let mut outputs = outputs(inputs);
    if inputs["path"].is_secret() {
        // The id need not contain the path as it was spelled, so this is how a host learns to hide it.
        outputs.insert("absolutePath".into(), Value::secret(id));
    }
    Resource { inputs: inputs.clone(), private: identity(metadata), ..Resource::new(urn, id, outputs) }
}

fn outputs(inputs: &Map) -> Map {
    let (size, mut sha256) = match text(inputs, "content") {
        Ok(content) => (Value::from(content.len()), Value::from(sha256_of(content))),
        Err(_) => (Value::Unknown, Value::Unknown),
    };
    if is_secret(inputs) {
        // A short secret can be found from its hash.
        sha256.mark_secret();
    }
    inputs.clone().into_iter().chain(props! { "size": size, "sha256": sha256 }).collect()
}
