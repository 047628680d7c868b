//! Code for a language runtime to run: a project's program, a plugin that is given as source, or a policy pack.

use std::path::{Path, PathBuf};

use crate::discovery::is_manifest;
use crate::error::Result;
use crate::formats::Document;
use crate::value::Map;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Program {
    /// The name of the language.
    pub(crate) runtime: String,
    pub(crate) options: Map,
    /// The folder of the file that describes it.
    pub(crate) root: PathBuf,
    pub(crate) folder: PathBuf,
    /// A file in `folder`, or `.`.
    pub(crate) entry: String,
}

impl Program {
    /// The plugin that a file describes, if it is such a file.
    pub(crate) fn of_manifest(path: &Path) -> Result<Option<Program>> {
        if !is_manifest(path) {
            return Ok(None);
        }
        Program::read(&Document::read_pulumi_settings(path, &["runtime", "main"])?).map(Some)
    }

    pub(super) fn read(document: &Document) -> Result<Program> {
        let (runtime, main, root) = (document.field("runtime"), document.field("main"), document.folder());
        let (name, options) = match runtime.value.as_map() {
            Some(_) => (runtime.field("name").required_text()?, runtime.field("options").map_or_empty()?.clone()),
            None => (runtime.required_text()?, Map::new()),
        };
        let target: PathBuf = root.join(main.optional_text()?.unwrap_or(".")).components().collect();
        let (folder, entry) = match (target.parent(), target.file_name()) {
            _ if !target.exists() => {
                return Err(main.error(format_args!("leads to {}, which does not exist", target.display())));
            }
            (Some(folder), Some(file)) if !target.is_dir() => (folder.into(), file.to_string_lossy().into()),
            _ => (target, ".".into()),
        };
        Ok(Program { runtime: name.into(), options, root: root.into(), folder, entry })
    }
}
