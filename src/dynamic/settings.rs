//! The configuration that a dynamic provider is given.

use serde::de::DeserializeOwned;

use crate::error::{Error, Failure, Problem, Result};
use crate::provider::ConfigureRequest;
use crate::typed::convert::parse_as_json;
use crate::value::{Map, Value, token};

/// A dynamic provider's configuration. For `pulumi-rust` in a query or a capture, it is that of the whole stack.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    values: Map,
    /// The project's name, which is the namespace of the project's keys.
    project: String,
    /// The provider's package, such as `pulumi-rust`, which is the namespace of its own keys.
    package: String,
}

impl Settings {
    pub(super) fn new(ConfigureRequest { urn, config }: &ConfigureRequest) -> Settings {
        let package = token::last_part(urn.type_token()).into();
        Settings { values: config.clone(), project: urn.project().into(), package }
    }

    /// Returns the value of a key, or `None` if it is not set.
    ///
    /// The key is `namespace:key`, or a bare `key` that is looked up as the provider's own and then as the project's.
    ///
    /// A secret is returned without its mark, unless `T` is a [`Value`]. A stack's values arrive as strings, so a
    /// string that does not fit `T` is parsed as JSON.
    ///
    /// # Errors
    ///
    /// Fails if the value does not fit `T`.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Some(value) = self.lookup(key) else { return Ok(None) };
        let error = match value.to_serde() {
            Ok(converted) => return Ok(Some(converted)),
            Err(error) => error,
        };
        match parse_as_json(value).map(|parsed| parsed.to_serde()) {
            Some(Ok(converted)) => Ok(Some(converted)),
            _ => Err(Error::failed(format_args!("the config key {key}: {error}"))),
        }
    }

    fn lookup(&self, key: &str) -> Option<&Value> {
        if let Some(value) = self.values.get(key) {
            return Some(value);
        }
        match token::split_config_key(key) {
            // The provider's own keys are stored without their namespace.
            Some((namespace, bare)) if namespace == self.package => self.values.get(bare),
            Some(_) => None,
            None => self.values.get(&format!("{}:{key}", self.project)),
        }
    }

    /// Like [`get`](Settings::get), but the key must be set.
    ///
    /// # Errors
    ///
    /// Fails, naming the key, if it is not set or its value does not fit `T`.
    pub fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        let missing_keys = vec![Problem { path: key.into(), reason: String::new() }];
        self.get(key)?.ok_or_else(|| Failure { missing_keys, ..Failure::default() }.into())
    }
}
