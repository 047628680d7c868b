//! The `config` section of `Pulumi.yaml`, which gives defaults for every stack of the project.

use crate::error::Result;
use crate::formats::Node;
use crate::value::{Map, Value};

/// The keys of a map that declares a setting, such as `{type: string, default: small}`.
const DECLARATION_KEYS: [&str; 6] = ["type", "items", "description", "secret", "default", "value"];

/// What a project declares about one configuration key.
#[derive(Clone, Debug)]
pub(super) struct ConfigDefault {
    /// `namespace:key`, followed by any keys inside that value: `db.port` is `["shop:db", "port"]`.
    path: Vec<String>,
    /// Null if the key has no default.
    value: Value,
    /// Whether the value is secret, even if it comes from a stack's file.
    is_secret: bool,
}

/// Reads the `config` section of the project with this name.
pub(super) fn read(config: &Node<'_>, project: &str) -> Result<Vec<ConfigDefault>> {
    config.entries_or_empty()?.into_iter().map(|(key, field)| ConfigDefault::read(key, &field, project)).collect()
}

impl ConfigDefault {
    fn read(key: &str, field: &Node<'_>, project: &str) -> Result<ConfigDefault> {
        let mut value = field.value;
        let mut is_secret = false;
        if let Some(declaration) = field.value.as_map() {
            if declaration.keys().any(|key| !DECLARATION_KEYS.contains(&key.as_str())) {
                return Err(field.error("is a map, which in a project file has to go under `value`"));
            }
            value = declaration.get("default").unwrap_or(&field.value["value"]);
            is_secret = field.value["secret"] == Value::Bool(true);
        }
        let (namespace, name) = split_key(key, project, field)?;
        if name.contains('[') {
            return Err(field.error("has brackets in its key, which are not supported; give the whole value"));
        }
        let mut path: Vec<String> = name.split('.').map(String::from).collect();
        path[0] = format!("{namespace}:{}", path[0]);
        let value = if is_secret && *value != Value::Null { Value::secret(value.clone()) } else { value.clone() };
        Ok(ConfigDefault { path, value, is_secret })
    }

    /// Adds the default to a stack's configuration if the key is missing there, and marks the value if it is secret.
    pub(super) fn apply(&self, config: &mut Map) {
        self.apply_at(&self.path, config);
    }

    /// Does the work of [`apply`](Self::apply) inside one map. `path` is what is left of the key's path.
    fn apply_at(&self, path: &[String], config: &mut Map) {
        let [key, rest @ ..] = path else { return };
        if !config.contains_key(key) && self.value != Value::Null {
            config.insert(key.clone(), if rest.is_empty() { self.value.clone() } else { Map::new().into() });
        }
        match config.get_mut(key) {
            Some(value) if rest.is_empty() && self.is_secret => value.mark_secret(),
            Some(Value::Map(map)) => self.apply_at(rest, map),
            _ => {}
        }
    }
}

/// Splits a configuration key into its namespace and name. `field` is where the key was found, for the error.
///
/// A key with no namespace belongs to the project. `namespace:config:name` is an older spelling of `namespace:name`.
pub(super) fn split_key<'a>(key: &'a str, project: &'a str, field: &Node<'_>) -> Result<(&'a str, &'a str)> {
    match key.split(':').collect::<Vec<_>>()[..] {
        [name] => Ok((project, name)),
        [namespace, name] | [namespace, "config", name] => Ok((namespace, name)),
        _ => Err(field.error("is not a key like NAMESPACE:NAME")),
    }
}
