//! A stack's name and configuration: its own file, laid over the project's defaults.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use super::Project;
use crate::discovery::{SETTINGS_EXTENSIONS, find_settings_file};
use crate::error::{Error, Result};
use crate::formats::{Document, Node};
use crate::provider::{Deployment, restore_marks};
use crate::pulumi::project::decrypt::Lock;
use crate::secrets::Keyring;
use crate::value::{Map, Path, RESPELLED, Step, Value};

/// What the file backend calls its only organization.
const ORGANIZATION: &str = "organization";

/// Who a program or a policy pack runs as, and with what configuration.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stack {
    /// The organization's name.
    pub organization: String,
    /// The project's name.
    pub project: String,
    /// The stack's own name.
    pub name: String,
    /// By `namespace:key`. What was encrypted is a [`Value::Secret`].
    pub config: Map,
}

/// The stack of resources that belong to none, with no configuration.
impl Default for Stack {
    fn default() -> Stack {
        let [organization, project, name] = [ORGANIZATION, "provhost", "default"].map(String::from);
        Stack { organization, project, name, config: Map::new() }
    }
}

impl Stack {
    /// A stack of this project in the file backend's one organization, with no configuration.
    pub fn new(project: impl Into<String>, name: impl Into<String>) -> Stack {
        Stack { project: project.into(), name: name.into(), ..Stack::default() }
    }

    /// The configuration of a package's default provider, with every value as text, as Pulumi gives it.
    ///
    /// That is the keys in the package's namespace. The generic dynamic providers `pulumi-python`, `pulumi-nodejs`
    /// and `pulumi-rust` get all keys, under their full names.
    pub fn provider_config(&self, package: &str) -> Map {
        let gets_all = matches!(package, "pulumi-python" | "pulumi-nodejs" | "pulumi-rust");
        let entry = |(key, value): (&String, &Value)| {
            let name = if gets_all { key } else { key.strip_prefix(package)?.strip_prefix(':')? };
            let text = Value::from(value.plain_text());
            Some((name.into(), if value.contains_secret() { Value::secret(text) } else { text }))
        };
        self.config.iter().filter_map(entry).collect()
    }

    /// As a program, and the providers that build its components, are told of it. Always a dry run.
    pub(crate) fn deployment(&self, monitor: &str) -> Deployment {
        let Stack { organization, project, name: stack, config } = self.clone();
        Deployment { organization, project, stack, config, dry_run: true, parallel: i32::MAX, monitor: monitor.into() }
    }
}

/// `STACK`, `ORGANIZATION/STACK` or `ORGANIZATION/PROJECT/STACK`.
pub(crate) struct StackName<'a> {
    organization: &'a str,
    pub(crate) project: Option<&'a str>,
    pub(crate) stack: &'a str,
}

impl<'a> StackName<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<StackName<'a>> {
        match text.split('/').map(|part| is_name(part).then_some(part)).collect::<Option<Vec<_>>>().as_deref() {
            Some(&[stack]) => Ok(StackName { organization: ORGANIZATION, project: None, stack }),
            Some(&[organization, stack]) => Ok(StackName { organization, project: None, stack }),
            Some(&[organization, project, stack]) => Ok(StackName { organization, project: Some(project), stack }),
            _ => Err(Error::Invalid(format!("{text:?} is no stack name like dev or organization/PROJECT/dev"))),
        }
    }

    pub(crate) fn is_in_file_backend(&self) -> bool {
        self.organization == ORGANIZATION
    }
}

/// Names become parts of paths, so they must not lead anywhere else.
pub(super) fn is_name(text: &str) -> bool {
    !matches!(text, "" | "." | "..")
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

/// What a project says of one key.
#[derive(Clone, Debug)]
pub(super) struct Declared {
    /// `namespace:key`, then the keys inside that value.
    path: Vec<String>,
    value: Value,
    secret: bool,
}

pub(super) fn defaults(config: &Node<'_>, project: &str) -> Result<Vec<Declared>> {
    const DECLARATION: [&str; 6] = ["type", "items", "description", "secret", "default", "value"];
    let default = |(key, field): (&str, Node<'_>)| {
        let (value, secret) = match field.value.as_map() {
            Some(map) if map.keys().any(|key| !DECLARATION.contains(&key.as_str())) => {
                return Err(field.error("is a map, which in a project file has to go under `value`"));
            }
            Some(map) => (map.get("default").unwrap_or(&field.value["value"]), field.value["secret"] == true.into()),
            None => (field.value, false),
        };
        let (namespace, name) = split_key(key, project, &field)?;
        if name.contains('[') {
            return Err(field.error("has brackets in its key, which are not supported; give the whole value"));
        }
        let mut path: Vec<String> = name.split('.').map(String::from).collect();
        path[0] = format!("{namespace}:{}", path[0]);
        let value = if secret && *value != Value::Null { Value::secret(value.clone()) } else { value.clone() };
        Ok(Declared { path, value, secret })
    };
    config.entries_or_empty()?.into_iter().map(default).collect()
}

impl Declared {
    fn apply(&self, path: &[String], config: &mut Map) {
        let [key, inner @ ..] = path else { return };
        if !config.contains_key(key) && self.value != Value::Null {
            config.insert(key.clone(), if inner.is_empty() { self.value.clone() } else { Map::new().into() });
        }
        match config.get_mut(key) {
            Some(value) if inner.is_empty() && self.secret => value.conceal(),
            Some(Value::Map(map)) => self.apply(inner, map),
            _ => {}
        }
    }
}

/// A bare key is the project's own, and `namespace:config:key` is an older spelling.
fn split_key<'a>(key: &'a str, project: &'a str, field: &Node<'_>) -> Result<(&'a str, &'a str)> {
    match key.split(':').collect::<Vec<_>>()[..] {
        [name] => Ok((project, name)),
        [namespace, name] | [namespace, "config", name] => Ok((namespace, name)),
        _ => Err(field.error("is no key like NAMESPACE:NAME")),
    }
}

impl Project {
    /// The stacks that have a settings file.
    pub fn stacks(&self) -> Vec<String> {
        let name = |file: String| {
            let (name, extension) = file.strip_prefix("Pulumi.")?.rsplit_once('.')?;
            (SETTINGS_EXTENSIONS.contains(&extension) && is_name(name)).then(|| name.to_owned())
        };
        let files = fs::read_dir(&self.stack_dir).into_iter().flatten().flatten();
        Vec::from_iter(files.filter_map(|file| name(file.file_name().into_string().ok()?)).collect::<BTreeSet<_>>())
    }

    /// With no name, the only stack that has a file. One with no file is taken on trust if it is `deployed`.
    pub(crate) fn stack(
        &self,
        name: Option<&str>,
        overrides: Map,
        keyring: &Keyring,
        deployed: impl Fn(&str) -> bool,
    ) -> Result<Stack> {
        let mut overrides = self.qualify(overrides)?;
        let known = self.stacks();
        let fault = |reason: &str| Error::file(&self.file, format_args!("{reason}; it has {}", known.join(", ")));
        let name = StackName::parse(match (name, &known[..]) {
            (Some(name), _) => name,
            (None, [only]) => only,
            (None, []) => "dev",
            (None, _) => return Err(fault("say which stack of this project is meant")),
        })?;
        if let Some(other) = name.project.filter(|project| *project != self.name) {
            return Err(Error::file(&self.file, format_args!("this project is {}, not {other}", self.name)));
        }
        let mut config = match self.stack_file(name.stack) {
            Some(path) => self.own_config(&Document::read_pulumi_settings(&path, &["config"])?, &overrides, keyring)?,
            None if known.is_empty() || deployed(name.stack) => Map::new(),
            // Most often a slip, which would run the program with no configuration.
            None => return Err(fault(&format!("this project has no Pulumi.{}.yaml, which may be empty", name.stack))),
        };
        self.defaults.iter().for_each(|default| default.apply(&default.path, &mut config));
        restore_marks(&config, &mut overrides);
        config.extend(overrides);
        Ok(Stack {
            organization: name.organization.into(),
            project: self.name.clone(),
            name: name.stack.into(),
            config,
        })
    }

    /// Gives each key its namespace. A program gets each value as text, so a number has to print as it was typed.
    fn qualify(&self, overrides: Map) -> Result<Map> {
        if let Some((key, _)) = overrides.iter().find(|(_, value)| value.expose().is_respelled_number()) {
            return Err(Error::Invalid(Path::ROOT.join(Step::Name(key)).problem(RESPELLED).to_string()));
        }
        Ok(overrides.into_iter().map(|(key, value)| (self.config_key(&key), value)).collect())
    }

    fn stack_file(&self, name: &str) -> Option<PathBuf> {
        let like_project = self.stack_dir.join(format!("Pulumi.{name}.{}", self.file.extension()?.display()));
        like_project
            .exists()
            .then_some(like_project)
            .or_else(|| find_settings_file(&self.stack_dir, &format!("Pulumi.{name}")))
    }

    /// The secrets under the keys of `overrides` are not decrypted, and keep only their marks.
    fn own_config(&self, document: &Document, overrides: &Map, keyring: &Keyring) -> Result<Map> {
        let environment = document.field("environment");
        if environment.value.any(&|value| !matches!(value, Value::Null | Value::List(_) | Value::Map(_))) {
            return Err(environment.error("takes configuration from Pulumi ESC, which is not supported"));
        }
        let (provider, salt) =
            (document.field("secretsprovider").optional_text()?, document.field("encryptionsalt").optional_text()?);
        let (lock, mut config) = (Lock { keyring, provider, salt }, Map::new());
        for (key, field) in document.field("config").entries_or_empty()? {
            let (namespace, name) = split_key(key, &self.name, &field)?;
            let mut value = if field.is_absent() { "".into() } else { field.value.clone() };
            let key = format!("{namespace}:{name}");
            let open = |ciphertext: &str| {
                if overrides.contains_key(&key) {
                    Ok(Value::Unknown)
                } else {
                    lock.decrypt(ciphertext).map(Value::from)
                }
            };
            decrypt(&mut value, &open).map_err(|error| field.error(format_args!("cannot be decrypted: {error}")))?;
            if config.insert(key, value).is_some() {
                return Err(field.error("is also given under another spelling"));
            }
        }
        Ok(config)
    }
}

/// Turns each `{secure: CIPHERTEXT}` into a secret.
fn decrypt(value: &mut Value, open: &impl Fn(&str) -> Result<Value>) -> Result<()> {
    match value["secure"].as_str().filter(|_| value.as_map().is_some_and(|map| map.len() == 1)) {
        Some(ciphertext) => *value = Value::secret(open(ciphertext)?),
        None => value.children_mut().try_for_each(|child| decrypt(child, open))?,
    }
    Ok(())
}
