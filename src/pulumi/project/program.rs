//! Code for a language runtime to run: a project's program, a plugin that is given as source, or a policy pack.

use std::path::{Path, PathBuf};

use super::document::{self, Document};
use crate::error::Result;
use crate::plugin::Kind;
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

const PLUGIN: &str = "PulumiPlugin";
const POLICY: &str = "PulumiPolicy";

impl Program {
    /// The file that makes a folder a plugin of this kind, for a runtime to run.
    pub(crate) fn manifest_in(folder: &Path, kind: Kind) -> Option<PathBuf> {
        match kind {
            Kind::Provider => document::find(folder, PLUGIN),
            Kind::Analyzer => document::find(folder, POLICY).or_else(|| document::find(folder, PLUGIN)),
            Kind::Language | Kind::Provisioner | Kind::TerraformProvider => None,
        }
    }

    pub(crate) fn is_pack(manifest: &Path) -> bool {
        manifest.file_stem().is_some_and(|stem| stem == POLICY)
    }

    /// The plugin that a file describes, if it is such a file.
    pub(crate) fn of_manifest(path: &Path) -> Result<Option<Program>> {
        let is_manifest = path.file_stem().is_some_and(|stem| stem == PLUGIN || stem == POLICY);
        is_manifest.then(|| Program::read(&Document::read(path, &["runtime", "main"])?)).transpose()
    }

    pub(super) fn read(document: &Document) -> Result<Program> {
        let (runtime, main, root) = (document.get("runtime"), document.get("main"), document.folder());
        let (name, options) = match runtime.value.as_map() {
            Some(_) => (runtime.get("name").required_text()?, runtime.get("options").map()?.clone()),
            None => (runtime.required_text()?, Map::new()),
        };
        let target: PathBuf = root.join(main.text()?.unwrap_or(".")).components().collect();
        let (folder, entry) = match (target.parent(), target.file_name()) {
            _ if !target.exists() => {
                return Err(main.fault(format_args!("leads to {}, which does not exist", target.display())));
            }
            (Some(folder), Some(file)) if !target.is_dir() => (folder.into(), file.to_string_lossy().into()),
            _ => (target, ".".into()),
        };
        Ok(Program { runtime: name.into(), options, root: root.into(), folder, entry })
    }
}
