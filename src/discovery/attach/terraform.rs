//! The Terraform providers that `TF_REATTACH_PROVIDERS` says are already running.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::discovery::layout::terraform::address_matches;
use crate::error::{Error, Result};
use crate::process::Environment;

const VARIABLE: &str = "TF_REATTACH_PROVIDERS";

/// One entry of `TF_REATTACH_PROVIDERS`: how to reach a running provider.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Reattachment {
    /// The transport: `grpc` or `netrpc`.
    pub(crate) protocol: String,
    /// The version of the plugin protocol. Older SDKs leave it out, and it is then 0.
    #[serde(default)]
    pub(crate) protocol_version: u8,
    pub(crate) addr: Address,
}

/// Go's `net.Addr`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Address {
    /// `unix` or `tcp`.
    pub(crate) network: String,
    /// The socket's path, or `HOST:PORT`.
    pub(crate) string: String,
}

impl Reattachment {
    pub(crate) const VARIABLE: &str = VARIABLE;

    /// Returns the entry for the provider of this name. Fails if the variable is malformed, or if several entries
    /// match.
    pub(crate) fn find(environment: &Environment, name: &str) -> Result<Option<Reattachment>> {
        let Some(text) = environment.get(VARIABLE) else { return Ok(None) };
        let all: BTreeMap<String, Reattachment> = serde_json::from_slice(text.as_encoded_bytes()).map_err(|error| {
            Error::Invalid(format!("{VARIABLE} is not what a provider prints with -debug: {error}"))
        })?;
        let mut found = all.into_iter().filter(|(address, _)| address_matches(address, name));
        let Some((first, running)) = found.next() else { return Ok(None) };
        if let Some((second, _)) = found.next() {
            return Err(Error::Invalid(format!(
                "{VARIABLE} has both {first} and {second}; say which, as tf:NAMESPACE/NAME"
            )));
        }
        Ok(Some(running))
    }

    pub(crate) fn address(&self) -> &str {
        &self.addr.string
    }
}
