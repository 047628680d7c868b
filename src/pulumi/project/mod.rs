//! A Pulumi project, as its files describe it.

pub(super) mod decrypt;
mod program;
mod stack;

use std::path::{Path, PathBuf};

pub(crate) use program::Program;
use semver::Version;
pub use stack::Stack;
pub(crate) use stack::StackName;

use crate::discovery::find_settings_file;
use crate::discovery::{Kind, LocalPlugin, PluginSpec, ToSpec, parse_version};
use crate::error::{Error, Result};
use crate::formats::{Document, Node};
use crate::value::token;

/// What a `Pulumi.yaml` says.
///
/// ```
/// use provhost::{Host, Project, props};
///
/// # let folder = tempfile::tempdir()?;
/// std::fs::write(folder.path().join("Pulumi.yaml"), "name: shop\nruntime: python")?;
/// std::fs::write(folder.path().join("Pulumi.dev.yaml"), "config:\n  size: small\n  cloud:region: north")?;
///
/// let stack = Host::from_env()?.stack(&Project::open(&folder)?, Some("dev"))?;
/// assert_eq!(stack.config["shop:size"].as_str(), Some("small"));
/// assert_eq!(stack.provider_config("cloud"), props! { "region": "north" });
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Project {
    name: String,
    file: PathBuf,
    /// A project with no usable program still has stacks to read.
    program: Result<Program>,
    analyzers: Vec<String>,
    local: Vec<LocalPlugin>,
    backend_url: Option<String>,
    stack_dir: PathBuf,
    defaults: Vec<stack::Declared>,
}

const KEYS: [&str; 9] =
    ["name", "runtime", "main", "config", "stackConfigDir", "plugins", "packages", "analyzers", "backend"];

impl Project {
    /// Reads the project that a folder is in, which may be that of a folder above it.
    pub fn open(folder: impl AsRef<Path>) -> Result<Project> {
        let folder = folder.as_ref();
        Project::find(folder)?.ok_or_else(|| Error::file(folder, "there is no Pulumi.yaml in this folder or above it"))
    }

    /// Like [`open`](Project::open), but a folder that is in no project is no error.
    pub fn find(folder: impl AsRef<Path>) -> Result<Option<Project>> {
        let folder = folder.as_ref();
        let start = folder.canonicalize().map_err(|error| Error::io(format!("open {}", folder.display()), &error))?;
        let file = start.ancestors().find_map(|folder| find_settings_file(folder, "Pulumi"));
        file.map(|file| Project::read(&Document::read_pulumi_settings(&file, &KEYS)?)).transpose()
    }

    fn read(document: &Document) -> Result<Project> {
        let (name, config, stack_dir) =
            (document.field("name"), document.field("config"), document.field("stackConfigDir"));
        if !stack::is_name(name.required_text()?) {
            return Err(name.error("may have only letters, digits, '-', '_' and '.'"));
        }
        let name = name.required_text()?;
        // Older projects name the folder of their stack files under `config`.
        let (stack_dir, defaults) = match config.value.as_str() {
            Some(_) if !stack_dir.is_absent() => return Err(config.error("names a folder, as `stackConfigDir` does")),
            Some(folder) => (Some(folder), Vec::new()),
            None => (stack_dir.optional_text()?, stack::defaults(&config, name)?),
        };
        let analyzers = document.field("analyzers").items_or_empty()?;
        Ok(Project {
            name: name.into(),
            file: document.path.clone(),
            program: Program::read(document),
            analyzers: analyzers.iter().map(|each| each.required_text().map(String::from)).collect::<Result<_>>()?,
            local: local_plugins(document)?,
            backend_url: document.field("backend").field("url").optional_text()?.map(String::from),
            stack_dir: document.folder().join(stack_dir.unwrap_or(".")).components().collect(),
            defaults,
        })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A key as a stack's configuration has it. One with no namespace is this project's.
    pub fn config_key(&self, key: &str) -> String {
        token::full_config_key(self.name(), key)
    }

    /// The folder that holds its `Pulumi.yaml`.
    pub fn root(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// A plugin as this project would start it: from the project's own folder for it if there is one, in the
    /// program's folder, and if it is a provider, with the runtime's options in its environment.
    pub fn plugin(&self, spec: impl ToSpec) -> Result<PluginSpec> {
        let (mut spec, program) = (spec.to_spec(Kind::Provider)?, self.program()?);
        spec.working_dir.get_or_insert_with(|| program.folder.clone());
        spec.local.clone_from(&self.local);
        if spec.kind == Kind::Provider {
            let options = program.options.iter().map(|(key, value)| (key.to_uppercase(), value.plain_text()));
            spec.env.extend(options.map(|(key, text)| (format!("PULUMI_RUNTIME_{key}"), text)));
            spec.env.extend(["PULUMI_PROJECT", "PULUMI_NODEJS_PROJECT"].map(|name| (name.into(), self.name.clone())));
            // It is relative to the root, and a launcher would look for it in its own folder.
            if let Some(folder) =
                spec.env.get_mut("PULUMI_RUNTIME_VIRTUALENV").filter(|_| program.folder != program.root)
            {
                *folder = program.root.join(&*folder).display().to_string();
            }
        }
        Ok(spec)
    }

    /// The language runtime of its program.
    pub fn language(&self) -> Result<PluginSpec> {
        self.plugin(PluginSpec::new(Kind::Language, &self.program()?.runtime))
    }

    pub(crate) fn analyzers(&self) -> impl Iterator<Item = Result<PluginSpec>> {
        self.analyzers.iter().map(|name| self.plugin(PluginSpec::new(Kind::Analyzer, name)))
    }

    pub(crate) fn program(&self) -> Result<&Program> {
        self.program.as_ref().map_err(Error::clone)
    }

    pub(super) fn backend_url(&self) -> Option<&str> {
        self.backend_url.as_deref()
    }
}

/// Those under `plugins`, then the `packages` whose source is a folder.
fn local_plugins(document: &Document) -> Result<Vec<LocalPlugin>> {
    let plugin = |kind, name: &str, version, path: &str| LocalPlugin {
        kind,
        name: name.into(),
        version,
        folder: document.folder().join(path).components().collect(),
    };
    let (mut local, lists) = (Vec::new(), document.field("plugins"));
    lists.map_or_empty()?;
    for (list, kind) in [("providers", Kind::Provider), ("languages", Kind::Language), ("analyzers", Kind::Analyzer)] {
        for entry in lists.field(list).items_or_empty()? {
            let (name, path) = (entry.field("name").required_text()?, entry.field("path").required_text()?);
            local.push(plugin(kind, name, version(&entry.field("version"))?, path));
        }
    }
    for (name, package) in document.field("packages").entries_or_empty()? {
        let source = if package.value.as_map().is_some() { package.field("source") } else { package };
        let source = source.required_text()?;
        if matches!(source.split('/').next(), Some("" | "." | "..")) {
            local.push(plugin(Kind::Provider, name, None, source));
        }
    }
    Ok(local)
}

fn version(field: &Node<'_>) -> Result<Option<Version>> {
    field
        .optional_text()?
        .map(|text| parse_version(text).ok_or_else(|| field.error("is no version like 1.2.3")))
        .transpose()
}
