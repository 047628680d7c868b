//! Reads a stack's name and configuration. A value in the stack's own file overrides the project's default.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use super::Project;
use super::decrypt::Decrypter;
use super::defaults::split_key;
use crate::discovery::{SETTINGS_EXTENSIONS, find_settings_file};
use crate::error::{Error, Result};
use crate::formats::Document;
use crate::provider::{Deployment, restore_marks};
use crate::secrets::Keyring;
use crate::value::{BorrowedPath, BorrowedStep, Map, RESPELLED_NUMBER_REASON, Value};

/// What the file backend calls its only organization.
const ORGANIZATION: &str = "organization";

/// The stack that a program or a policy pack runs against: its names and its configuration.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stack {
    /// The organization's name.
    pub organization: String,
    /// The project's name.
    pub project: String,
    /// The stack's own name.
    pub name: String,
    /// The configuration, by `namespace:key`. A value that was encrypted is a [`Value::Secret`].
    pub config: Map,
}

/// The stack `organization/provhost/default`, with no configuration. It is used for resources that are in no real
/// stack.
impl Default for Stack {
    fn default() -> Stack {
        Stack {
            organization: ORGANIZATION.into(),
            project: "provhost".into(),
            name: "default".into(),
            config: Map::new(),
        }
    }
}

impl Stack {
    /// Creates a stack with no configuration. Its organization is `organization`, as in Pulumi's file backend.
    pub fn new(project: impl Into<String>, name: impl Into<String>) -> Stack {
        Stack { project: project.into(), name: name.into(), ..Stack::default() }
    }

    /// Returns the configuration of a package's default provider. As in Pulumi, every value is a string.
    ///
    /// A provider gets the keys in its package's namespace, without the namespace. The generic dynamic providers
    /// `pulumi-python`, `pulumi-nodejs` and `pulumi-rust` get all keys, under their full names.
    pub fn provider_config(&self, package: &str) -> Map {
        let gets_all_keys = matches!(package, "pulumi-python" | "pulumi-nodejs" | "pulumi-rust");
        let entry_for_provider = |(key, value): (&String, &Value)| {
            let name = if gets_all_keys { key } else { key.strip_prefix(package)?.strip_prefix(':')? };
            let text = Value::from(value.plain_text());
            Some((name.into(), if value.contains_secret() { Value::secret(text) } else { text }))
        };
        self.config.iter().filter_map(entry_for_provider).collect()
    }

    /// Describes the stack to a program, and to the providers that build its components. It is always a dry run.
    pub(crate) fn deployment(&self, monitor: &str) -> Deployment {
        let Stack { organization, project, name: stack, config } = self.clone();
        Deployment { organization, project, stack, config, dry_run: true, parallel: i32::MAX, monitor: monitor.into() }
    }
}

/// A parsed stack name: `STACK`, `ORGANIZATION/STACK` or `ORGANIZATION/PROJECT/STACK`.
pub(crate) struct StackName<'a> {
    organization: &'a str,
    pub(crate) project: Option<&'a str>,
    pub(crate) stack: &'a str,
}

impl<'a> StackName<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<StackName<'a>> {
        let invalid = || Error::Invalid(format!("{text:?} is not a stack name like dev or organization/PROJECT/dev"));
        let parts: Vec<&str> = text.split('/').collect();
        if !parts.iter().all(|part| is_name(part)) {
            return Err(invalid());
        }
        match parts[..] {
            [stack] => Ok(StackName { organization: ORGANIZATION, project: None, stack }),
            [organization, stack] => Ok(StackName { organization, project: None, stack }),
            [organization, project, stack] => Ok(StackName { organization, project: Some(project), stack }),
            _ => Err(invalid()),
        }
    }

    /// Returns whether the file backend could have this stack, which it can only in its one organization.
    pub(crate) fn is_in_file_backend(&self) -> bool {
        self.organization == ORGANIZATION
    }
}

/// Returns whether text is a valid name for a project, stack or organization.
///
/// These names become components of paths, so none may lead to another directory.
pub(super) fn is_name(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && text.chars().all(|char| char.is_ascii_alphanumeric() || "-_.".contains(char))
}

impl Project {
    /// Returns the names of the stacks that have a `Pulumi.STACK.yaml`, in alphabetical order.
    pub fn stacks(&self) -> Vec<String> {
        let mut names = BTreeSet::new();
        for entry in fs::read_dir(&self.stack_dir).into_iter().flatten().flatten() {
            if let Some(file_name) = entry.file_name().to_str()
                && let Some((name, extension)) =
                    file_name.strip_prefix("Pulumi.").and_then(|rest| rest.rsplit_once('.'))
                && SETTINGS_EXTENSIONS.contains(&extension)
                && is_name(name)
            {
                names.insert(name.to_owned());
            }
        }
        names.into_iter().collect()
    }

    /// Reads a stack. Without a name, that is the only stack that has a file, or `dev` if none has.
    ///
    /// A stack without a file is accepted only if no stack has one, or if `is_deployed` says that it exists.
    pub(crate) fn stack(
        &self,
        name: Option<&str>,
        overrides: Map,
        keyring: &Keyring,
        is_deployed: impl Fn(&str) -> bool,
    ) -> Result<Stack> {
        let mut overrides = self.qualify_overrides(overrides)?;
        let known = self.stacks();
        let error = |reason: &str| Error::file(&self.file, format_args!("{reason}; it has {}", known.join(", ")));
        let name = match (name, &known[..]) {
            (Some(name), _) => name,
            (None, [only]) => only,
            (None, []) => "dev",
            (None, _) => return Err(error("say which stack of this project is meant")),
        };
        let name = StackName::parse(name)?;
        if let Some(project) = name.project
            && project != self.name
        {
            return Err(Error::file(&self.file, format_args!("this project is {}, not {project}", self.name)));
        }
        let mut config = match self.stack_file(name.stack) {
            Some(path) => self.read_stack_config(&path, &overrides, keyring)?,
            None if known.is_empty() || is_deployed(name.stack) => Map::new(),
            // This is usually a typo, and accepting it would run the program with no configuration.
            None => return Err(error(&format!("this project has no Pulumi.{}.yaml, which may be empty", name.stack))),
        };
        for default in &self.defaults {
            default.apply(&mut config);
        }
        // The override of a secret is secret too.
        restore_marks(&config, &mut overrides);
        config.extend(overrides);
        Ok(Stack {
            organization: name.organization.into(),
            project: self.name.clone(),
            name: name.stack.into(),
            config,
        })
    }

    /// Returns the overrides with a namespace on every key: `size` becomes `shop:size` in the project `shop`.
    ///
    /// Refuses a number such as `1.10`, which would reach the program as the string `1.1`.
    fn qualify_overrides(&self, overrides: Map) -> Result<Map> {
        if let Some((key, _)) = overrides.iter().find(|(_, value)| value.expose().is_respelled_number()) {
            return Err(Error::Invalid(
                BorrowedPath::ROOT.join(BorrowedStep::Name(key)).problem(RESPELLED_NUMBER_REASON).to_string(),
            ));
        }
        Ok(overrides.into_iter().map(|(key, value)| (self.config_key(&key), value)).collect())
    }

    /// Finds a stack's file. One with the same extension as the project's file is preferred.
    fn stack_file(&self, name: &str) -> Option<PathBuf> {
        let preferred = self.stack_dir.join(format!("Pulumi.{name}.{}", self.file.extension()?.display()));
        if preferred.exists() {
            Some(preferred)
        } else {
            find_settings_file(&self.stack_dir, &format!("Pulumi.{name}"))
        }
    }

    /// Reads the configuration in a stack's file, and decrypts its secrets.
    ///
    /// A secret whose key is in `overrides` is not decrypted. It becomes a secret unknown, since only its mark is
    /// needed.
    fn read_stack_config(&self, path: &std::path::Path, overrides: &Map, keyring: &Keyring) -> Result<Map> {
        let document = Document::read_pulumi_settings(path, &["config"])?;
        let environment = document.field("environment");
        let is_scalar = |value: &Value| !matches!(value, Value::Null | Value::List(_) | Value::Map(_));
        // An `environment` that holds only empty lists and maps adds no configuration, so it is accepted.
        if environment.value.any(&is_scalar) {
            return Err(environment.error("takes configuration from Pulumi ESC, which is not supported"));
        }
        let decrypter = Decrypter {
            keyring,
            provider: document.field("secretsprovider").optional_text()?,
            salt: document.field("encryptionsalt").optional_text()?,
        };
        let mut config = Map::new();
        for (key, field) in document.field("config").entries_or_empty()? {
            let (namespace, name) = split_key(key, &self.name, &field)?;
            let key = format!("{namespace}:{name}");
            let mut value = if field.is_absent() { "".into() } else { field.value.clone() };
            let decrypt = |ciphertext: &str| {
                if overrides.contains_key(&key) {
                    Ok(Value::Unknown)
                } else {
                    decrypter.decrypt(ciphertext).map(Value::from)
                }
            };
            decrypt_secure_values(&mut value, &decrypt)
                .map_err(|error| field.error(format_args!("cannot be decrypted: {error}")))?;
            if config.insert(key, value).is_some() {
                return Err(field.error("is also given under another spelling"));
            }
        }
        Ok(config)
    }
}

/// Turns each `{secure: CIPHERTEXT}` in a value into a secret.
fn decrypt_secure_values(value: &mut Value, decrypt: &impl Fn(&str) -> Result<Value>) -> Result<()> {
    if value.as_map().is_some_and(|map| map.len() == 1)
        && let Some(ciphertext) = value["secure"].as_str()
    {
        *value = Value::secret(decrypt(ciphertext)?);
        return Ok(());
    }
    for child in value.children_mut() {
        decrypt_secure_values(child, decrypt)?;
    }
    Ok(())
}
