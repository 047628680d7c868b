//! Masks the secrets in an [`Error`] before it leaves the host.

use super::scope::SecretScope;
use crate::error::{Error, Origin};

impl Error {
    /// Masks the known secrets in this error's text, and removes terminal control sequences from it.
    pub(crate) fn scrubbed(self, secrets: &SecretScope) -> Error {
        self.scrubbed_by(&|text| secrets.scrub(text))
    }

    /// Prepares an error to leave the host: names its plugin and operation if it has none, and scrubs its text.
    pub(crate) fn scrubbed_with_origin(self, plugin: &str, operation: &'static str, secrets: &SecretScope) -> Error {
        self.with_origin(&Origin { plugin: plugin.into(), operation, ..Origin::default() }).scrubbed(secrets)
    }
}
