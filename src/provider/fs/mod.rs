//! The built-in provider: files on this machine.

mod file;

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use semver::Version;

use super::{
    Capabilities, CheckRequest, CreateRequest, DeleteRequest, Diff, DiffRequest, InvokeRequest, ListEnd, ListRequest,
    Listed, Package, Provider, Sink, UpdateRequest,
};
use crate::error::{Error, Failure, Problem, Result};
use crate::props;
use crate::resource::Resource;
use crate::run::Context;
use crate::value::{Map, Value};

const FILE: &str = "fs:index:File";
const STAT: &str = "fs:index:stat";
const LIST: &str = "fs:index:list";

/// The built-in `fs` provider.
///
/// | Token | Takes | Returns |
/// |---|---|---|
/// | `fs:index:File`, a resource | `path`, `content` | `path`, `content`, `size`, `sha256` |
/// | `fs:index:stat`, a function | `path` | `path`, `name`, `exists`, and if so `kind`, `size`, `mode`, `modified` |
/// | `fs:index:list`, a stream | `path` | what `stat` returns, for each entry of the directory |
///
/// It never overwrites or deletes a file that it neither made nor read.
#[derive(Clone, Debug, Default)]
pub struct Fs {
    base: PathBuf,
}

impl Fs {
    /// A provider whose relative paths start at `directory`, not at the process's working directory.
    pub fn in_folder(directory: impl Into<PathBuf>) -> Fs {
        Fs { base: directory.into() }
    }

    fn resolve(&self, path: &str) -> Result<PathBuf> {
        std::path::absolute(self.base.join(path)).map_err(|error| io_failure("resolve", Path::new(path), &error))
    }

    /// Returns `path`, the only argument of a function or list query, as an absolute path.
    fn path_argument(&self, args: &Map) -> Result<PathBuf> {
        validate(args, &["path"])?;
        self.resolve(string_property(args, "path")?)
    }
}

impl Provider for Fs {
    fn capabilities(&self) -> Capabilities {
        Capabilities { secrets: true, preview: true, ..Capabilities::default() }
    }

    fn version(&self, _: &Context) -> Result<Option<Version>> {
        Ok(env!("CARGO_PKG_VERSION").parse().ok())
    }

    fn schema(&self, _: &Context, _: Option<&Package>) -> Result<String> {
        Ok(include_str!("schema.json").replace("$VERSION", env!("CARGO_PKG_VERSION")))
    }

    fn check(&self, _: &Context, request: &CheckRequest) -> Result<Map> {
        require_token(request.urn.type_token(), FILE)?;
        validate(&request.news, &["path", "content"])?;
        Ok(request.news.clone())
    }

    fn diff(&self, _: &Context, request: &DiffRequest) -> Result<Diff> {
        require_token(request.resource.urn.type_token(), FILE)?;
        Ok(self.diff_file(request))
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        require_token(request.urn.type_token(), FILE)?;
        cx.check()?;
        self.create_file(request)
    }

    fn read(&self, _: &Context, resource: &Resource) -> Result<Option<Resource>> {
        require_token(resource.urn.type_token(), FILE)?;
        self.read_file(resource)
    }

    fn update(&self, cx: &Context, request: &UpdateRequest) -> Result<Resource> {
        require_token(request.resource.urn.type_token(), FILE)?;
        cx.check()?;
        validate(&request.news, &["path", "content"])?;
        self.update_file(request)
    }

    fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        require_token(request.resource.urn.type_token(), FILE)?;
        cx.check()?;
        self.delete_file(&request.resource)
    }

    fn list(&self, cx: &Context, request: &ListRequest, sink: Sink<Listed>) -> Result<ListEnd> {
        require_token(&request.token, FILE)?;
        if request.query.values().any(Value::contains_unknown) {
            return Ok(ListEnd::Unknown);
        }
        let mut files = entries(&self.path_argument(&request.query)?)?;
        files.retain(|path| path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()));
        let zero_as_unlimited = |limit: u32| if limit == 0 { usize::MAX } else { limit as usize };
        // The continuation is the name of the last file on the previous page.
        let previous_name = request.continuation.as_deref().unwrap_or_default();
        let mut rest =
            files.iter().take(zero_as_unlimited(request.limit)).filter(|path| name_of(path).as_str() > previous_name);
        let mut last = String::new();
        for path in rest.by_ref().take(zero_as_unlimited(request.page_size)) {
            last = name_of(path);
            cx.check()?;
            sink(Listed::new(path.display().to_string(), last.clone()))?;
        }
        Ok(if rest.next().is_some() { ListEnd::More(last) } else { ListEnd::Complete })
    }

    fn invoke(&self, _: &Context, request: &InvokeRequest) -> Result<Map> {
        require_token(&request.token, STAT)?;
        stat(&self.path_argument(&request.args)?)
    }

    fn stream_invoke(&self, cx: &Context, request: &InvokeRequest, sink: Sink<Map>) -> Result<()> {
        require_token(&request.token, LIST)?;
        let directory = self.path_argument(&request.args)?;
        for path in entries(&directory)? {
            cx.check()?;
            sink(stat(&path)?)?;
        }
        Ok(())
    }
}

fn require_token(token: &str, wanted: &str) -> Result<()> {
    if token == wanted {
        return Ok(());
    }
    Err(Error::failed(format_args!(
        "\"{token}\" cannot be used here; there are the resource {FILE}, the function {STAT} and {LIST}, which has to be streamed (--stream)"
    )))
}

/// Checks that `given` has exactly the properties in `names`. Every property of this provider is a required string.
fn validate(given: &Map, names: &[&str]) -> Result<()> {
    let problem = |path: &str, reason: &str| Problem { path: path.into(), reason: reason.into() };
    let unexpected = given.keys().filter(|key| !names.contains(&key.as_str()));
    let mut properties: Vec<_> =
        unexpected.map(|key| problem(key, &format!("is not one of: {}", names.join(", ")))).collect();
    for name in names {
        match given.get(name).map(Value::expose) {
            Some(Value::String(text)) if text.is_empty() && *name == "path" => {
                properties.push(problem(name, "is empty"))
            }
            Some(Value::String(_) | Value::Unknown) => {}
            None | Some(Value::Null) => properties.push(problem(name, "is required")),
            Some(_) => properties.push(problem(name, "must be a string")),
        }
    }
    if properties.is_empty() { Ok(()) } else { Err(Failure { properties, ..Failure::default() }.into()) }
}

fn string_property<'a>(map: &'a Map, key: &str) -> Result<&'a str> {
    map.get(key).and_then(|value| value.expose().as_str()).ok_or_else(|| Error::property(key, "must be a string"))
}

fn io_failure(action: &str, path: &Path, error: &io::Error) -> Error {
    Error::failed(format_args!("cannot {action} {}: {error}", path.display()))
}

/// Returns the metadata of the path itself, never of what a link points to, or `None` if nothing is there.
fn metadata(path: &Path) -> Result<Option<Metadata>> {
    match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        found => found.map(Some).map_err(|error| io_failure("look at", path, &error)),
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn entries(directory: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.map_err(|error| io_failure("list", directory, &error))?;
    paths.sort();
    Ok(paths)
}

fn stat(path: &Path) -> Result<Map> {
    let found = metadata(path)?;
    let mut result = props! { "path": path.display().to_string(), "name": name_of(path), "exists": found.is_some() };
    if let Some(metadata) = found {
        let kind = if metadata.is_file() {
            "file"
        } else if metadata.is_dir() {
            "directory"
        } else if metadata.is_symlink() {
            "symlink"
        } else {
            "other"
        };
        result.extend(props! {
            "kind": kind,
            "size": metadata.len(),
            "mode": format!("{:04o}", metadata.mode() & 0o7777),
            "modified": metadata.mtime(),
        });
    }
    Ok(result)
}
