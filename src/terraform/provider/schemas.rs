//! A provider's responses to GetProviderSchema and GetResourceIdentitySchemas, from either protocol.
//!
//! They stay in their encoded form, one after the other, in a [`Document`]. A large provider has thousands of types,
//! of which a run uses a few, so each is decoded on first use.

use std::ops::Range;
use std::sync::Arc;

use protobuf::rt::WireType;
use protobuf::{CodedInputStream, Message};
use serde_json::Value as Json;

use super::describe;
use super::identity::IdentitySchema;
use super::resource_schema::ResourceSchema;
use crate::error::{Error, Result};
use crate::props;
use crate::provider::schema::{Document, Encoding, Entry, Schema, Section};
use crate::recording::MethodTypes;
use crate::rpc::methods::provider6::GET_PROVIDER_SCHEMA;
use crate::rpc::pb::{tfplugin5 as v5, tfplugin6 as v6};
use crate::sync::Memo;
use crate::terraform::wire::protocol5::Convert;
use crate::value::{Map, suggestion};

/// The numbers of the response's fields, which are the same in both protocols.
mod field {
    pub(super) const PROVIDER: u32 = 1;
    pub(super) const RESOURCE_SCHEMAS: u32 = 2;
    pub(super) const DATA_SOURCE_SCHEMAS: u32 = 3;
    pub(super) const DIAGNOSTICS: u32 = 4;
    pub(super) const SERVER_CAPABILITIES: u32 = 6;
    pub(super) const FUNCTIONS: u32 = 7;
    pub(super) const EPHEMERAL_RESOURCE_SCHEMAS: u32 = 8;
    pub(super) const LIST_RESOURCE_SCHEMAS: u32 = 9;
    pub(super) const ACTION_SCHEMAS: u32 = 11;
    /// The one field of an `ActionSchema`.
    pub(super) const SCHEMA_OF_ACTION: u32 = 1;
    /// These two are in the response to GetResourceIdentitySchemas.
    pub(super) const IDENTITY_SCHEMAS: u32 = 1;
    pub(super) const IDENTITY_DIAGNOSTICS: u32 = 2;
    /// Protobuf encodes each entry of a map as a message with these two fields.
    pub(super) const MAP_KEY: u32 = 1;
    pub(super) const MAP_VALUE: u32 = 2;
}

/// The schemas of one provider.
pub(super) struct ProviderSchemas {
    pub(super) document: Arc<Document>,
    /// The public view of the same document.
    pub(super) view: Schema,
    pub(super) capabilities: v6::ServerCapabilities,
    /// The error from GetResourceIdentitySchemas. If there is one, no type seems to have an identity.
    pub(super) identities_error: Option<Error>,
    decoded: Memo<(Section, String), Result<Arc<ResourceSchema>>>,
}

impl ProviderSchemas {
    /// `is_cached` says that the document is from another process than the one which it is used for.
    pub(super) fn new(document: Arc<Document>, is_cached: bool) -> Result<ProviderSchemas> {
        let capabilities = document.get(Section::Root, "server_capabilities").unwrap_or_default();
        Ok(ProviderSchemas {
            capabilities: decode::<v5::ServerCapabilities, _>(document.encoding(), capabilities)?,
            view: schema_view(document.clone(), is_cached),
            document,
            identities_error: None,
            decoded: Memo::default(),
        })
    }

    /// Returns the schema of the provider's own configuration.
    pub(super) fn config(&self) -> Result<Arc<ResourceSchema>> {
        self.block(Section::Root, "provider", "")
    }

    pub(super) fn resource(&self, type_name: &str) -> Result<Arc<ResourceSchema>> {
        if self.document.has(Section::Resources, type_name) {
            return self.block(Section::Resources, type_name, type_name);
        }
        let hint = if self.document.has(Section::DataSources, type_name) {
            "; that is a data source, to be invoked".into()
        } else {
            suggestion(type_name, self.document.names(Section::Resources))
        };
        Err(Error::Invalid(format!("the provider has no resource type {type_name}{hint}")))
    }

    pub(super) fn data_source(&self, name: &str) -> Result<Option<Arc<ResourceSchema>>> {
        if !self.document.has(Section::DataSources, name) {
            return Ok(None);
        }
        self.block(Section::DataSources, name, name).map(Some)
    }

    pub(super) fn ephemeral_resource(&self, name: &str) -> Result<Arc<ResourceSchema>> {
        self.required_block(Section::EphemeralResources, name, "ephemeral resource")
    }

    /// Returns the schema of a list's filter. Its identity is that of the listed type.
    pub(super) fn list(&self, type_name: &str) -> Result<Arc<ResourceSchema>> {
        self.required_block(Section::Lists, type_name, "list of")
    }

    pub(super) fn action(&self, name: &str) -> Result<Arc<ResourceSchema>> {
        self.required_block(Section::Actions, name, "action")
    }

    /// Returns an entry that has to exist. `noun` is what the error calls it.
    fn required_block(&self, section: Section, name: &str, noun: &str) -> Result<Arc<ResourceSchema>> {
        if self.document.has(section, name) {
            return self.block(section, name, name);
        }
        let hint = suggestion(name, self.document.names(section));
        Err(Error::Invalid(format!("the provider has no {noun} {name}{hint}")))
    }

    pub(super) fn function(&self, name: &str) -> Result<Option<v6::Function>> {
        let bytes = self.document.get(Section::Functions, name);
        bytes.map(|bytes| decode::<v5::Function, _>(self.document.encoding(), bytes)).transpose()
    }

    /// Returns what a recording keeps of one entry: the JSON form of a response to GetProviderSchema that has only
    /// that entry, with its identity added under `identitySchemas`.
    pub(super) fn excerpt(&self, section: Section, name: &str) -> Option<Map> {
        let types = MethodTypes::of(GET_PROVIDER_SCHEMA.name)?;
        let encoding = self.document.encoding();
        let schema = |name| {
            types.read_part(
                "Schema",
                &decode::<v5::Schema, v6::Schema>(encoding, self.document.get(section, name)?).ok()?,
            )
        };
        let mut excerpt = match section {
            Section::Root => props! {
                "provider": schema("provider")?,
                "serverCapabilities": types.read_part("ServerCapabilities", &self.capabilities)?,
            },
            Section::Functions => {
                props! { "functions": props! { name: types.read_part("Function", &self.function(name).ok()??)? } }
            }
            Section::Actions => props! { "actionSchemas": props! { name: props! { "schema": schema(name)? } } },
            Section::DataSources => props! { "dataSourceSchemas": props! { name: schema(name)? } },
            Section::EphemeralResources => props! { "ephemeralResourceSchemas": props! { name: schema(name)? } },
            Section::Lists => props! { "listResourceSchemas": props! { name: schema(name)? } },
            _ => props! { "resourceSchemas": props! { name: schema(name)? } },
        };
        if let Some(bytes) = self.document.get(Section::Identities, name) {
            let identity = decode::<v5::ResourceIdentitySchema, v6::ResourceIdentitySchema>(encoding, bytes).ok()?;
            excerpt.set("identitySchemas", props! { name: types.read_part("ResourceIdentitySchema", &identity)? });
        }
        Some(excerpt)
    }

    /// Returns the decoded schema of the entry `name`. `type_name` is the same name, or empty for the configuration.
    fn block(&self, section: Section, name: &str, type_name: &str) -> Result<Arc<ResourceSchema>> {
        self.decoded.get((section, name.into()), || {
            let bytes = self.document.get(section, name).unwrap_or_default();
            let encoding = self.document.encoding();
            let mut schema = ResourceSchema::new(type_name, &decode::<v5::Schema, _>(encoding, bytes)?)?;
            if matches!(section, Section::Resources | Section::Lists)
                && let Some(bytes) = self.document.get(Section::Identities, name)
            {
                schema.identity =
                    Some(IdentitySchema::new(&decode::<v5::ResourceIdentitySchema, _>(encoding, bytes)?)?);
            }
            Ok(Arc::new(schema))
        })
    }
}

/// Returns the public view of a response that has been [indexed](index).
pub(crate) fn schema_view(document: Arc<Document>, is_cached: bool) -> Schema {
    Schema::new(document, entry_as_json, is_cached)
}

fn entry_as_json(document: &Document, section: Section, bytes: &[u8]) -> Result<Json> {
    let encoding = document.encoding();
    Ok(match section {
        Section::Functions => describe::function(&decode::<v5::Function, _>(encoding, bytes)?),
        Section::Identities => describe::identity(&decode::<v5::ResourceIdentitySchema, _>(encoding, bytes)?),
        _ => describe::schema(&decode::<v5::Schema, _>(encoding, bytes)?),
    })
}

/// Finds the entries in the two encoded responses, and decodes only their diagnostics.
pub(super) fn index(mut response: Vec<u8>, identities: &[u8], protocol: u8) -> Result<(Document, Vec<v6::Diagnostic>)> {
    let encoding = Encoding::TerraformProtocol(protocol);
    let mut entries = Vec::new();
    let mut diagnostics = Vec::new();
    // A provider may leave out the schema of its configuration, which then counts as empty.
    let mut provider = 0..0;
    for (number, range) in fields(&response, 0..response.len()).map_err(malformed)? {
        match number {
            field::PROVIDER => provider = range,
            field::RESOURCE_SCHEMAS => entries.push(map_entry(Section::Resources, &response, range)?),
            field::DATA_SOURCE_SCHEMAS => entries.push(map_entry(Section::DataSources, &response, range)?),
            field::FUNCTIONS => entries.push(map_entry(Section::Functions, &response, range)?),
            field::EPHEMERAL_RESOURCE_SCHEMAS => {
                entries.push(map_entry(Section::EphemeralResources, &response, range)?)
            }
            field::LIST_RESOURCE_SCHEMAS => entries.push(map_entry(Section::Lists, &response, range)?),
            field::ACTION_SCHEMAS => entries.push(map_entry(Section::Actions, &response, range)?),
            field::SERVER_CAPABILITIES => entries.push(Entry::new(Section::Root, "server_capabilities".into(), range)),
            field::DIAGNOSTICS => diagnostics.push(decode::<v5::Diagnostic, _>(encoding, &response[range])?),
            _ => {}
        }
    }
    entries.push(Entry::new(Section::Root, "provider".into(), provider));

    let identities_start = response.len();
    response.extend_from_slice(identities);
    for (number, range) in fields(&response, identities_start..response.len()).map_err(malformed)? {
        match number {
            field::IDENTITY_SCHEMAS => entries.push(map_entry(Section::Identities, &response, range)?),
            field::IDENTITY_DIAGNOSTICS => {
                // A provider is still of use without its identities.
                let mut diagnostic: v6::Diagnostic = decode::<v5::Diagnostic, _>(encoding, &response[range])?;
                diagnostic.severity = v6::diagnostic::Severity::WARNING.into();
                diagnostics.push(diagnostic);
            }
            _ => {}
        }
    }
    let document = Document::new(encoding, response, entries).ok_or_else(|| malformed("it is cut short"))?;
    Ok((document, diagnostics))
}

fn map_entry(section: Section, response: &[u8], range: Range<usize>) -> Result<Entry> {
    let mut name = String::new();
    let mut value = 0..0;
    for (number, range) in fields(response, range).map_err(malformed)? {
        match number {
            field::MAP_KEY => name = str::from_utf8(&response[range]).map_err(malformed)?.into(),
            field::MAP_VALUE => value = range,
            _ => {}
        }
    }
    if section == Section::Actions {
        let wrapper = fields(response, value).map_err(malformed)?;
        value =
            wrapper.into_iter().find(|(number, _)| *number == field::SCHEMA_OF_ACTION).map_or(0..0, |(_, range)| range);
    }
    Ok(Entry::new(section, name, value))
}

/// Returns the number and the position of each string or nested message in the message at `range`.
fn fields(response: &[u8], range: Range<usize>) -> protobuf::Result<Vec<(u32, Range<usize>)>> {
    let mut input = CodedInputStream::from_bytes(&response[range.clone()]);
    let mut fields = Vec::new();
    while let Some(tag) = input.read_raw_tag_or_eof()? {
        // The low three bits of a tag are the field's wire type, and the rest are its number.
        if WireType::new(tag & 0b111) == Some(WireType::LengthDelimited) {
            let length = input.read_raw_varint32()?;
            let start = range.start + input.pos() as usize;
            input.skip_raw_bytes(length)?;
            fields.push((tag >> 3, start..start + length as usize));
        } else {
            protobuf::rt::skip_field_for_tag(tag, &mut input)?;
        }
    }
    Ok(fields)
}

/// Decodes a part of the response, as protocol 6's message.
fn decode<V5: Message + Convert<V6>, V6: Message>(encoding: Encoding, bytes: &[u8]) -> Result<V6> {
    if encoding == Encoding::TerraformProtocol(5) {
        Ok(V5::parse_from_bytes(bytes).map_err(malformed)?.convert())
    } else {
        V6::parse_from_bytes(bytes).map_err(malformed)
    }
}

fn malformed(reason: impl std::fmt::Display) -> Error {
    Error::failed(format!("its schema cannot be decoded: {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn response() -> Vec<u8> {
        let schema = v6::Schema { version: 3, ..Default::default() };
        let resource_schemas = [("a_thing".into(), schema), ("a_bare_thing".into(), v6::Schema::new())].into();
        v6::get_provider_schema::Response { resource_schemas, ..Default::default() }.write_to_bytes().unwrap()
    }

    #[test]
    fn a_field_that_we_do_not_read_is_kept() {
        // Field 10 has the schemas of state stores, and field 99 is a number.
        let response = [&response()[..], b"\x52\x03\x0a\x01x\x98\x06\x01"].concat();
        let (document, _) = index(response.clone(), &[], 6).unwrap();
        assert_eq!(document.bytes(), response);
        let schema = schema_view(Arc::new(document), false);
        assert_eq!(Vec::from_iter(schema.resource_types()), ["a_bare_thing", "a_thing"]);
        assert_eq!(schema.resource("a_thing").unwrap().version, 3);
    }

    proptest::proptest! {
        #![proptest_config(crate::value::tests::seeded())]

        #[test]
        fn a_damaged_response_is_refused_or_read_within_its_bounds(damage in crate::value::tests::damage()) {
            if let Ok((document, _)) = index(damage.to(response()), &[], 6) {
                assert!(document.names(Section::Resources).all(|name| document.get(Section::Resources, name).is_some()));
            }
        }
    }
}
