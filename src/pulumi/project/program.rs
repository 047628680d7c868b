//! Code for a language runtime to run: a project's program, a plugin that is given as source, or a policy pack.

use std::path::{Path, PathBuf};

use crate::discovery::is_manifest;
use crate::error::Result;
use crate::formats::Document;
use crate::value::Map;

/// Where some code is, and which language runtime runs it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Program {
    /// The name of the language.
    pub(crate) runtime: String,
    /// The runtime's options, such as `virtualenv`.
    pub(crate) options: Map,
    /// The directory of the file that describes it, such as `Pulumi.yaml`.
    pub(crate) root: PathBuf,
    /// The directory that it runs in. It differs from `root` if `main` leads elsewhere.
    pub(crate) directory: PathBuf,
    /// The entry point: the name of a file in `directory`, or `.` for the directory itself.
    pub(crate) entry: String,
}

impl Program {
    /// Reads a plugin's manifest, such as `PulumiPlugin.yaml`. Returns `None` if the path is not that of a manifest.
    pub(crate) fn of_manifest(path: &Path) -> Result<Option<Program>> {
        if !is_manifest(path) {
            return Ok(None);
        }
        Program::read(&Document::read_pulumi_settings(path, &["runtime", "main"])?).map(Some)
    }

    pub(super) fn read(document: &Document) -> Result<Program> {
        let runtime = document.field("runtime");
        let main = document.field("main");
        let root = document.directory();
        let (name, options) = match runtime.value.as_map() {
            Some(_) => (runtime.field("name").required_text()?, runtime.field("options").map_or_empty()?.clone()),
            None => (runtime.required_text()?, Map::new()),
        };
        let target: PathBuf = root.join(main.optional_text()?.unwrap_or(".")).components().collect();
        if !target.exists() {
            return Err(main.error(format_args!("leads to {}, which does not exist", target.display())));
        }
        let (directory, entry) = match (target.parent(), target.file_name()) {
            (Some(directory), Some(file)) if !target.is_dir() => (directory.into(), file.to_string_lossy().into()),
            _ => (target, ".".into()),
        };
        Ok(Program { runtime: name.into(), options, root: root.into(), directory, entry })
    }
}
