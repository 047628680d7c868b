//! Reads what a host needs from a Pulumi package's schema: the full form of its tokens, which properties are secret,
//! and which inputs are strings.
//!
//! A schema can be 40 MB, so it is parsed lazily. One pass splits it into the JSON text of each resource, function and
//! type. Such an entry is parsed only when a call needs it.

mod cache;
mod secrets;
mod spelling;
#[cfg(test)]
mod tests;
mod tokens;

use std::collections::HashMap;
use std::sync::OnceLock;

pub(super) use cache::SchemaCache;
use percent_encoding::percent_decode_str;
use secrets::Definition;
pub(super) use secrets::{SecretProperties, Side};
use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;
pub(super) use spelling::has_respelled_number;

/// The schema of one package. The default is empty, and is used for a provider that has no schema.
#[derive(Default, Deserialize)]
pub(crate) struct PackageSchema {
    meta: Option<Meta>,
    config: Option<Box<RawValue>>,
    provider: Option<Box<RawValue>>,
    resources: Option<Table>,
    functions: Option<Table>,
    types: Option<Table>,
}

/// The schema's `meta` field.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Meta {
    module_format: Option<String>,
}

/// Entries by their tokens.
type Table = HashMap<String, Entry>;

/// One resource, function or type.
#[derive(Deserialize)]
#[serde(transparent)]
struct Entry {
    text: Box<RawValue>,
    #[serde(skip)]
    parsed: OnceLock<Box<Definition>>,
}

/// The part of a schema in which a token is looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Section {
    Resources,
    Functions,
    Types,
}

impl PackageSchema {
    pub(crate) fn parse(text: &str) -> serde_json::Result<PackageSchema> {
        serde_json::from_str(text)
    }

    fn table(&self, section: Section) -> Option<&Table> {
        match section {
            Section::Resources => self.resources.as_ref(),
            Section::Functions => self.functions.as_ref(),
            Section::Types => self.types.as_ref(),
        }
    }

    /// Returns the parts of an entry that can lead to a secret, which are parsed once.
    fn definition(&self, section: Section, token: &str) -> Option<&Definition> {
        let entry = self.table(section)?.get(token)?;
        Some(entry.parsed.get_or_init(|| Box::new(Definition::parse(section, &parse_entry(Some(&entry.text))))))
    }

    /// Parses one entry in full. Returns null if there is none.
    fn json(&self, section: Section, token: &str) -> Json {
        let entry = self.table(section).and_then(|table| table.get(token));
        parse_entry(entry.map(|entry| &*entry.text))
    }
}

/// Parses a part of the schema. Returns null if it is absent or cannot be parsed.
fn parse_entry(text: Option<&RawValue>) -> Json {
    text.and_then(|text| serde_json::from_str(text.get()).ok()).unwrap_or_default()
}

/// Returns the token in a `$ref`: `aws:s3/Rule:Rule` for `#/types/aws:s3%2FRule:Rule`.
fn referenced_type(reference: &str) -> Option<String> {
    let (_, token) = reference.split_once("#/types/")?;
    Some(percent_decode_str(token).decode_utf8_lossy().into_owned())
}
