//! The Pulumi providers that `PULUMI_DEBUG_PROVIDERS` or `PULUMI_PROVIDER_<NAME>` says are already running.

use std::collections::HashMap;
use std::num::NonZeroU16;

use crate::error::{Error, Result};
use crate::process::Environment;

const DEBUG_PROVIDERS: &str = "PULUMI_DEBUG_PROVIDERS";

/// The ports of the Pulumi providers that are already running.
pub(crate) struct Attachments {
    /// The entries of `PULUMI_DEBUG_PROVIDERS`, by provider name.
    ports: HashMap<String, u16>,
    environment: Environment,
}

impl Attachments {
    /// Reads `PULUMI_DEBUG_PROVIDERS`, and fails if it is malformed.
    pub(crate) fn new(environment: &Environment) -> Result<Attachments> {
        let text = environment.get(DEBUG_PROVIDERS).unwrap_or_default().to_string_lossy();
        let mut ports = HashMap::new();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let refuse = |reason| Error::Invalid(format!("{DEBUG_PROVIDERS} has the entry {entry:?}, which {reason}"));
            let Some((name, port)) = parse_entry(entry) else {
                return Err(refuse("is not NAME:PORT with a port from 1 to 65535"));
            };
            let earlier_port = ports.insert(name.into(), port);
            if earlier_port.is_some_and(|earlier| earlier != port) {
                return Err(refuse("gives its provider a second port"));
            }
        }
        Ok(Attachments { ports, environment: environment.clone() })
    }

    /// Returns the provider's port, and a description of the setting that gives it, for use in messages.
    pub(crate) fn find(&self, name: &str) -> Result<Option<(u16, String)>> {
        if let Some(port) = self.ports.get(name) {
            return Ok(Some((*port, format!("the entry {name}:{port} of {DEBUG_PROVIDERS}"))));
        }
        let variable = format!("PULUMI_PROVIDER_{}", name.to_uppercase().replace('-', "_"));
        let Some(text) = self.environment.get(&variable).map(|text| text.to_string_lossy()) else { return Ok(None) };
        match parse_port(&text) {
            Some(port) => Ok(Some((port, format!("{variable}={text}")))),
            None => Err(Error::Invalid(format!("{variable} is {text:?}, which is not a port from 1 to 65535"))),
        }
    }
}

/// Parses `NAME:PORT`.
fn parse_entry(entry: &str) -> Option<(&str, u16)> {
    let (name, port) = entry.split_once(':')?;
    let name = name.trim();
    if name.is_empty() { None } else { Some((name, parse_port(port)?)) }
}

/// Parses a port from 1 to 65535.
pub(crate) fn parse_port(text: &str) -> Option<u16> {
    text.trim().parse().ok().map(NonZeroU16::get)
}
