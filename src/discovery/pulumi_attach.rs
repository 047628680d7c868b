//! The providers that the environment says are already running.

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::process::Environment;

const LIST: &str = "PULUMI_DEBUG_PROVIDERS";

pub(crate) struct Attachments {
    listed: HashMap<String, u16>,
    environment: Environment,
}

impl Attachments {
    pub(crate) fn new(environment: &Environment) -> Result<Attachments> {
        let (text, mut listed) = (environment.get(LIST).unwrap_or_default().to_string_lossy(), HashMap::new());
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let refuse = |reason| Error::Invalid(format!("{LIST} has the entry {entry:?}, which {reason}"));
            let parts = entry.split_once(':').map(|(name, number)| (name.trim(), parse_port(number)));
            let Some((name, Some(port))) = parts.filter(|(name, _)| !name.is_empty()) else {
                return Err(refuse("is not NAME:PORT with a port from 1 to 65535"));
            };
            if listed.insert(name.into(), port).is_some_and(|earlier| earlier != port) {
                return Err(refuse("gives its provider a second port"));
            }
        }
        Ok(Attachments { listed, environment: environment.clone() })
    }

    /// The provider's port, and the setting that gives it.
    pub(crate) fn find(&self, name: &str) -> Result<Option<(u16, String)>> {
        if let Some(port) = self.listed.get(name) {
            return Ok(Some((*port, format!("the entry {name}:{port} of {LIST}"))));
        }
        let variable = format!("PULUMI_PROVIDER_{}", name.to_uppercase().replace('-', "_"));
        let Some(text) = self.environment.get(&variable).map(|text| text.to_string_lossy()) else { return Ok(None) };
        let unusable = || Error::Invalid(format!("{variable} is {text:?}, which is not a port from 1 to 65535"));
        Ok(Some((parse_port(&text).ok_or_else(unusable)?, format!("{variable}={text}"))))
    }
}

pub(crate) fn parse_port(text: &str) -> Option<u16> {
    text.trim().parse().ok().filter(|port| *port != 0)
}
