//! A provider's whole schema as the provider sent it, with an index of its entries.
//!
//! A schema can be 40 MB and have thousands of entries, of which a run uses a few. So nothing is decoded here. The
//! index only says which bytes belong to which entry, and the cache stores it together with the bytes.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::error::{Error, Result};

/// An undecoded schema. The default is an empty one.
#[derive(Default)]
pub(crate) struct Document {
    encoding: Encoding,
    bytes: Vec<u8>,
    /// Sorted by section, and then by name.
    entries: Vec<Entry>,
}

/// What a document's bytes are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Encoding {
    /// A Pulumi package's schema.
    #[default]
    PulumiJson,
    /// What `terraform providers schema -json` prints for one provider.
    TerraformJson,
    /// The response to GetProviderSchema, in this version of Terraform's protocol.
    TerraformProtocol(u8),
}

/// The part of a schema in which a name is looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Section {
    /// The top-level entries that a schema has only one of, such as `provider`.
    Root,
    Resources,
    DataSources,
    Functions,
    Types,
    EphemeralResources,
    /// The filter of each type of resource that can be listed.
    Lists,
    Actions,
    /// The identity of each type of resource that has one.
    Identities,
}

/// Where one resource, data source, function or type is in a document's bytes.
#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    section: Section,
    name: String,
    start: usize,
    end: usize,
}

/// The top level of a schema in JSON, of either ecosystem.
#[derive(Deserialize)]
struct JsonParts<'a> {
    #[serde(borrow)]
    meta: Option<&'a RawValue>,
    config: Option<&'a RawValue>,
    provider: Option<&'a RawValue>,
    resources: JsonSection<'a>,
    resource_schemas: JsonSection<'a>,
    data_source_schemas: JsonSection<'a>,
    functions: JsonSection<'a>,
    types: JsonSection<'a>,
    ephemeral_resource_schemas: JsonSection<'a>,
    list_resource_schemas: JsonSection<'a>,
    action_schemas: JsonSection<'a>,
    resource_identity_schemas: JsonSection<'a>,
}

type JsonSection<'a> = Option<HashMap<String, &'a RawValue>>;

impl Document {
    /// Returns `None` if an entry lies outside the bytes.
    pub(crate) fn new(encoding: Encoding, bytes: Vec<u8>, mut entries: Vec<Entry>) -> Option<Document> {
        if entries.iter().any(|entry| bytes.get(entry.range()).is_none()) {
            return None;
        }
        entries.sort_unstable_by(|left, right| left.key().cmp(&right.key()));
        Some(Document { encoding, bytes, entries })
    }

    /// Indexes a schema in JSON, in one pass.
    pub(crate) fn from_json(text: String) -> Result<Document> {
        let parts: JsonParts<'_> = serde_json::from_str(&text)
            .map_err(|error| Error::Invalid(format!("the schema is not JSON of the expected shape: {error}")))?;
        let is_terraform = parts.resource_schemas.is_some()
            || parts.data_source_schemas.is_some()
            || parts.ephemeral_resource_schemas.is_some()
            || parts.action_schemas.is_some()
            || parse_json(parts.provider.map(|part| part.get().as_bytes())).get("block").is_some();
        let mut entries = Vec::new();
        let mut add = |section, name: String, part: &RawValue| {
            // Each part is a slice of the text, so their addresses give its position.
            let start = part.get().as_ptr().addr() - text.as_ptr().addr();
            entries.push(Entry::new(section, name, start..start + part.get().len()));
        };
        for (name, part) in [("meta", parts.meta), ("config", parts.config), ("provider", parts.provider)] {
            if let Some(part) = part {
                add(Section::Root, name.into(), part);
            }
        }
        let sections = [
            (Section::Resources, parts.resources.or(parts.resource_schemas)),
            (Section::DataSources, parts.data_source_schemas),
            (Section::Functions, parts.functions),
            (Section::Types, parts.types),
            (Section::EphemeralResources, parts.ephemeral_resource_schemas),
            (Section::Lists, parts.list_resource_schemas),
            (Section::Actions, parts.action_schemas),
            (Section::Identities, parts.resource_identity_schemas),
        ];
        for (section, parts) in sections {
            for (name, part) in parts.unwrap_or_default() {
                add(section, name, part);
            }
        }
        let encoding = if is_terraform { Encoding::TerraformJson } else { Encoding::PulumiJson };
        Ok(Document::new(encoding, text.into_bytes(), entries).unwrap_or_default())
    }

    pub(crate) fn encoding(&self) -> Encoding {
        self.encoding
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Returns the position of an entry among the [`entries`](Self::entries).
    pub(crate) fn position(&self, section: Section, name: &str) -> Option<usize> {
        self.entries.binary_search_by(|entry| entry.key().cmp(&(section, name))).ok()
    }

    pub(crate) fn has(&self, section: Section, name: &str) -> bool {
        self.position(section, name).is_some()
    }

    /// Returns the bytes of one entry.
    pub(crate) fn get(&self, section: Section, name: &str) -> Option<&[u8]> {
        Some(&self.bytes[self.entries[self.position(section, name)?].range()])
    }

    /// Parses one entry of a document in JSON. Returns null if it is absent or cannot be parsed.
    pub(crate) fn json(&self, section: Section, name: &str) -> Json {
        parse_json(self.get(section, name))
    }

    /// Returns the names in a section, in order.
    pub(crate) fn names(&self, section: Section) -> impl ExactSizeIterator<Item = &String> {
        let start = self.entries.partition_point(|entry| entry.section < section);
        let end = self.entries.partition_point(|entry| entry.section <= section);
        self.entries[start..end].iter().map(|entry| &entry.name)
    }

    /// Whether two documents say the same. Their bytes may still differ, since Go sends a map in a random order.
    pub(super) fn is_equivalent(&self, other: &Document) -> bool {
        let is_same = |(ours, theirs): (&Entry, &Entry)| {
            ours.key() == theirs.key() && self.bytes[ours.range()] == other.bytes[theirs.range()]
        };
        match self.encoding {
            encoding if encoding != other.encoding => false,
            Encoding::PulumiJson | Encoding::TerraformJson => self.bytes == other.bytes,
            Encoding::TerraformProtocol(_) => {
                self.entries.len() == other.entries.len() && self.entries.iter().zip(&other.entries).all(is_same)
            }
        }
    }
}

impl Entry {
    pub(crate) fn new(section: Section, name: String, range: Range<usize>) -> Entry {
        Entry { section, name, start: range.start, end: range.end }
    }

    fn key(&self) -> (Section, &str) {
        (self.section, &self.name)
    }

    fn range(&self) -> Range<usize> {
        self.start..self.end
    }
}

fn parse_json(bytes: Option<&[u8]>) -> Json {
    bytes.and_then(|bytes| serde_json::from_slice(bytes).ok()).unwrap_or_default()
}

/// Returns the members of a JSON object. Anything else has none.
pub(super) fn members(json: &Json) -> impl Iterator<Item = (&String, &Json)> {
    json.as_object().into_iter().flatten()
}

/// Returns a JSON string. Anything else counts as an empty one.
pub(super) fn text(json: &Json) -> String {
    json.as_str().unwrap_or_default().into()
}
