//! The providers that `TF_REATTACH_PROVIDERS` says are already running.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::terraform_layout::is_named;
use crate::error::{Error, Result};
use crate::process::Environment;

const VARIABLE: &str = "TF_REATTACH_PROVIDERS";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Reattachment {
    pub(crate) protocol: String,
    /// Older SDKs leave it out.
    #[serde(default)]
    pub(crate) protocol_version: u8,
    pub(crate) addr: Address,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Address {
    pub(crate) network: String,
    pub(crate) string: String,
}

impl Reattachment {
    pub(crate) const VARIABLE: &str = VARIABLE;

    pub(crate) fn find(environment: &Environment, name: &str) -> Result<Option<Reattachment>> {
        let Some(text) = environment.get(VARIABLE) else { return Ok(None) };
        let all: BTreeMap<String, Reattachment> = serde_json::from_slice(text.as_encoded_bytes()).map_err(|error| {
            Error::Invalid(format!("{VARIABLE} is not what a provider prints with -debug: {error}"))
        })?;
        let mut found = all.into_iter().filter(|(address, _)| is_named(address, name));
        match (found.next(), found.next()) {
            (Some((first, _)), Some((second, _))) => Err(Error::Invalid(format!(
                "{VARIABLE} has both {first} and {second}; say which, as tf:NAMESPACE/NAME"
            ))),
            (only, _) => Ok(only.map(|(_, running)| running)),
        }
    }

    pub(crate) fn address(&self) -> &str {
        &self.addr.string
    }
}
