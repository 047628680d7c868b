//! Reads a Pulumi project: its `Pulumi.yaml`, and the `Pulumi.STACK.yaml` of each stack.

pub(super) mod decrypt;
mod defaults;
mod program;
mod stack;

use std::path::{Path, PathBuf};

use defaults::ConfigDefault;
pub(crate) use program::Program;
use semver::Version;
pub use stack::Stack;
pub(crate) use stack::StackName;

use crate::discovery::find_settings_file;
use crate::discovery::{Kind, LocalPlugin, PluginSpec, ToSpec, parse_version};
use crate::error::{Error, Result};
use crate::formats::{Document, Node};
use crate::value::token;

/// A Pulumi project, as its `Pulumi.yaml` describes it.
///
/// ```
/// use provhost::{Host, Project, props};
///
/// # let directory = tempfile::tempdir()?;
/// std::fs::write(directory.path().join("Pulumi.yaml"), "name: shop\nruntime: python")?;
/// std::fs::write(directory.path().join("Pulumi.dev.yaml"), "config:\n  size: small\n  cloud:region: north")?;
///
/// let stack = Host::from_env()?.stack(&Project::open(&directory)?, Some("dev"))?;
/// assert_eq!(stack.config["shop:size"].as_str(), Some("small"));
/// assert_eq!(stack.provider_config("cloud"), props! { "region": "north" });
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Project {
    name: String,
    file: PathBuf,
    /// The project's program, or the reason why it is unusable. That error is reported only when the program is needed,
    /// since the project's stacks can be read without it.
    program: Result<Program>,
    analyzers: Vec<String>,
    /// The plugins that the project keeps in directories of its own.
    local_plugins: Vec<LocalPlugin>,
    backend_url: Option<String>,
    /// The directory of the stack files.
    stack_dir: PathBuf,
    defaults: Vec<ConfigDefault>,
}

/// The top-level keys of `Pulumi.yaml` that are read.
const KEYS: [&str; 9] =
    ["name", "runtime", "main", "config", "stackConfigDir", "plugins", "packages", "analyzers", "backend"];

impl Project {
    /// Reads the project whose `Pulumi.yaml` is in this directory, or in the nearest directory above it that has one.
    ///
    /// # Errors
    ///
    /// Fails if there is no such file, and in the same cases as [`find`](Project::find).
    pub fn open(directory: impl AsRef<Path>) -> Result<Project> {
        let directory = directory.as_ref();
        Project::find(directory)?
            .ok_or_else(|| Error::file(directory, "there is no Pulumi.yaml in this directory or above it"))
    }

    /// Like [`open`](Project::open), but returns `None` if the directory is not in a project.
    ///
    /// # Errors
    ///
    /// Fails if the directory does not exist, or the project's file cannot be read or has an invalid setting. A problem
    /// with `runtime` or `main` is reported only later, when the program is needed.
    pub fn find(directory: impl AsRef<Path>) -> Result<Option<Project>> {
        let directory = directory.as_ref();
        let start =
            directory.canonicalize().map_err(|error| Error::io(format!("open {}", directory.display()), &error))?;
        let file = start.ancestors().find_map(|directory| find_settings_file(directory, "Pulumi"));
        file.map(|file| Project::read(&Document::read_pulumi_settings(&file, &KEYS)?)).transpose()
    }

    fn read(document: &Document) -> Result<Project> {
        let name_field = document.field("name");
        let name = name_field.required_text()?;
        if !stack::is_name(name) {
            return Err(name_field.error("may have only letters, digits, '-', '_' and '.'"));
        }
        let config = document.field("config");
        let stack_dir = document.field("stackConfigDir");
        // Older projects name the directory of their stack files under `config`.
        let (stack_dir, defaults) = match config.value.as_str() {
            Some(_) if !stack_dir.is_absent() => {
                return Err(config.error("names a directory, as `stackConfigDir` does"));
            }
            Some(directory) => (Some(directory), Vec::new()),
            None => (stack_dir.optional_text()?, defaults::read(&config, name)?),
        };
        let analyzers = document.field("analyzers").items_or_empty()?;
        Ok(Project {
            name: name.into(),
            file: document.path.clone(),
            program: Program::read(document),
            analyzers: analyzers.iter().map(|each| each.required_text().map(String::from)).collect::<Result<_>>()?,
            local_plugins: local_plugins(document)?,
            backend_url: document.field("backend").field("url").optional_text()?.map(String::from),
            stack_dir: document.directory().join(stack_dir.unwrap_or(".")).components().collect(),
            defaults,
        })
    }

    /// Returns the project's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns a configuration key with its namespace. In the project `shop`, `size` becomes `shop:size`, and
    /// `aws:region` is unchanged.
    pub fn config_key(&self, key: &str) -> String {
        token::full_config_key(self.name(), key)
    }

    /// Returns the directory that holds its `Pulumi.yaml`.
    pub fn root(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// Returns the spec with which this project would start a plugin.
    ///
    /// - The plugin is taken from the directory that the project names for it, if any.
    /// - It runs in the program's directory, unless `spec` has a working directory.
    /// - A provider gets the project's name and the runtime's options in its environment.
    ///
    /// # Errors
    ///
    /// Fails if `spec` is not a valid plugin spec, the project has no valid `runtime`, or its `main` does not exist.
    pub fn plugin(&self, spec: impl ToSpec) -> Result<PluginSpec> {
        let mut spec = spec.to_spec(Kind::Provider)?;
        let program = self.program()?;
        spec.working_dir.get_or_insert_with(|| program.directory.clone());
        spec.local.clone_from(&self.local_plugins);
        if spec.kind != Kind::Provider {
            return Ok(spec);
        }
        for (key, value) in &program.options {
            spec.env.insert(format!("PULUMI_RUNTIME_{}", key.to_uppercase()), value.plain_text());
        }
        for variable in ["PULUMI_PROJECT", "PULUMI_NODEJS_PROJECT"] {
            spec.env.insert(variable.into(), self.name.clone());
        }
        // The virtualenv is relative to the project's root, but a launcher would look for it in its working directory.
        if program.directory != program.root
            && let Some(virtualenv) = spec.env.get_mut("PULUMI_RUNTIME_VIRTUALENV")
        {
            *virtualenv = program.root.join(&*virtualenv).display().to_string();
        }
        Ok(spec)
    }

    /// Returns the spec of the language runtime that runs the project's program.
    ///
    /// # Errors
    ///
    /// Fails if the project has no valid `runtime`, or its `main` does not exist.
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

/// Returns the plugins listed under `plugins`, and then the `packages` whose source is a directory.
fn local_plugins(document: &Document) -> Result<Vec<LocalPlugin>> {
    let plugin = |kind, name: &str, version, path: &str| LocalPlugin {
        kind,
        name: name.into(),
        version,
        directory: document.directory().join(path).components().collect(),
    };
    let mut local = Vec::new();
    let lists = document.field("plugins");
    // This only checks that it is a map.
    lists.map_or_empty()?;
    for (list, kind) in [("providers", Kind::Provider), ("languages", Kind::Language), ("analyzers", Kind::Analyzer)] {
        for entry in lists.field(list).items_or_empty()? {
            let name = entry.field("name").required_text()?;
            let path = entry.field("path").required_text()?;
            local.push(plugin(kind, name, read_version(&entry.field("version"))?, path));
        }
    }
    for (name, package) in document.field("packages").entries_or_empty()? {
        let source = if package.value.as_map().is_some() { package.field("source") } else { package };
        let source = source.required_text()?;
        // A path starts with `/`, `.` or `..`. Any other source names a package to download.
        if matches!(source.split('/').next(), Some("" | "." | "..")) {
            local.push(plugin(Kind::Provider, name, None, source));
        }
    }
    Ok(local)
}

fn read_version(field: &Node<'_>) -> Result<Option<Version>> {
    let Some(text) = field.optional_text()? else { return Ok(None) };
    parse_version(text).map(Some).ok_or_else(|| field.error("is not a version like 1.2.3"))
}
