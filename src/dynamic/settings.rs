//! The configuration that a dynamic provider is given.

use serde::de::DeserializeOwned;

use crate::error::{Error, Failure, Problem, Result};
use crate::provider::ConfigureRequest;
use crate::value::{Map, Value, token};

/// A provider's configuration, which for `pulumi-rust` in a query or a capture is the whole stack's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    values: Map,
    project: String,
    package: String,
}

impl Settings {
    pub(super) fn new(ConfigureRequest { urn, config }: &ConfigureRequest) -> Settings {
        let package = token::last_part(urn.type_token()).into();
        Settings { values: config.clone(), project: urn.project().into(), package }
    }

    /// The value of `namespace:key`, or of a bare `key` that is the provider's own or else the project's.
    ///
    /// A secret is given in plain, unless `T` is a [`Value`]. A stack's values arrive as text, so text that does
    /// not fit `T` is read as JSON.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let other = match token::split_config_key(key) {
            Some((namespace, bare)) => (namespace == self.package).then(|| bare.to_owned()),
            None => Some(format!("{}:{key}", self.project)),
        };
        let convert = |value: &Value| {
            let parsed = || Value::from_json(value.expose().as_str()?).ok();
            let reread = || if value.is_secret() { Value::secret(parsed()?) } else { parsed()? }.to_serde().ok();
            value
                .to_serde()
                .or_else(|error| reread().ok_or_else(|| Error::failed(format_args!("the config key {key}: {error}"))))
        };
        self.values.get(key).or_else(|| self.values.get(&other?)).map(convert).transpose()
    }

    /// Like [`get`](Settings::get), but a missing key is an error that names it.
    pub fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        let missing_keys = vec![Problem { path: key.into(), reason: String::new() }];
        self.get(key)?.ok_or_else(|| Failure { missing_keys, ..Failure::default() }.into())
    }
}
