//! Reads what a host needs from a Pulumi package's schema: which properties are secret, and which inputs are strings.
//!
//! A schema can be 40 MB, so an entry of its [`Document`] is parsed only when a call needs it.

mod excerpt;
mod secrets;
mod source;
mod spelling;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use secrets::Definition;
pub(super) use secrets::{SecretProperties, Side};
pub(super) use source::SchemaSource;
pub(super) use spelling::has_respelled_number;

use crate::provider::schema::{Document, Section, referenced_type};

/// The schema of one package. It is empty for a provider that has none.
pub(crate) struct PackageSchema {
    pub(super) document: Arc<Document>,
    /// Whether it is from another process than the one which it is used for.
    is_cached: bool,
    /// Has a place for each of the document's entries.
    parsed: Vec<OnceLock<Box<Definition>>>,
}

impl PackageSchema {
    fn new(document: Arc<Document>) -> PackageSchema {
        let parsed = document.entries().iter().map(|_| OnceLock::new()).collect();
        PackageSchema { document, is_cached: false, parsed }
    }

    /// Returns the parts of an entry that can lead to a secret, which are parsed once.
    fn definition(&self, section: Section, token: &str) -> Option<&Definition> {
        let parsed = &self.parsed[self.document.position(section, token)?];
        Some(parsed.get_or_init(|| Box::new(Definition::parse(section, &self.document.json(section, token)))))
    }
}
