//! [`Schema`]: looks entries up in a [`Document`], and decodes each when it is first asked for.

use std::fmt;
use std::sync::Arc;

use serde_json::Value as Json;

use super::definition::{Definition, Properties, PropertyType};
use super::document::{Document, Encoding, Section};
use super::{from_pulumi, from_terraform};
use crate::error::{Error, Result};
use crate::provider::{Conventions, Package};
use crate::sync::Memo;
use crate::value::{Value, suggestion, token};

/// What a provider offers: its configuration, and its types of resource, data sources and functions.
///
/// An entry is decoded when it is first asked for. Clones share everything, and no method calls the provider.
///
/// ```
/// use provhost::provider::schema::PropertyType;
///
/// let host = provhost::Host::from_env()?;
/// let schema = host.schema(&host.begin()?, "fs")?;
/// assert!(schema.resource_types().any(|token| token == "fs:index:File"));
///
/// let file = schema.resource("fs:index:File")?;
/// assert_eq!(file.inputs["path"].kind, PropertyType::String);
/// assert!(file.inputs["path"].required && file.outputs["size"].read_only);
/// # Ok::<(), provhost::Error>(())
/// ```
///
/// # Errors
///
/// A method that takes a token accepts the same short forms as a call does. It returns [`Error::Invalid`] if there is
/// no such entry, with the closest name as a hint, or if the token is ambiguous or the entry is malformed.
#[derive(Clone)]
pub struct Schema {
    shared: Arc<Shared>,
    /// The provider's spec, for error messages.
    owner: Option<Arc<str>>,
}

struct Shared {
    document: Arc<Document>,
    entry_as_json: EntryAsJson,
    is_cached: bool,
    definitions: Memo<(Section, String), Result<Arc<Definition>>>,
    named_types: Memo<String, Result<Arc<PropertyType>>>,
}

/// Converts the bytes of one entry in a document to JSON.
type EntryAsJson = fn(&Document, Section, &[u8]) -> Result<Json>;

/// Which schema is wanted from a provider.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SchemaRequest {
    /// A package that the provider was parameterized with, or `None` for the provider itself.
    pub package: Option<Package>,
    /// Whether the provider's process has to be asked, even if the cache has an answer.
    pub fresh: bool,
}

#[allow(clippy::missing_errors_doc, reason = "the type's own doc has them, once for all methods")]
impl Schema {
    /// Reads a schema from what [`to_json`](Schema::to_json) returns, for either ecosystem. It fails with
    /// [`Error::Invalid`] if the text is not such JSON.
    pub fn from_json(text: impl Into<String>) -> Result<Schema> {
        Ok(Schema::of_json(Arc::new(Document::from_json(text.into())?), false))
    }

    /// Returns which ecosystem the schema is from.
    pub fn conventions(&self) -> Conventions {
        match self.document().encoding() {
            Encoding::PulumiJson => Conventions::Pulumi,
            Encoding::TerraformJson | Encoding::TerraformProtocol(_) => Conventions::Terraform,
        }
    }

    /// Returns whether this came from the cache, and so from an earlier process of the same executable.
    ///
    /// A few providers choose their types, and what is required, by environment variables. That process may have had
    /// other ones. [`Host::fetch_schema`](crate::Host::fetch_schema) asks the provider again.
    pub fn is_cached(&self) -> bool {
        self.shared.is_cached
    }

    /// Returns the provider's own configuration, which has only inputs.
    pub fn config(&self) -> Result<Arc<Definition>> {
        self.shared.definitions.get((Section::Root, String::new()), || {
            let provider = self.entry(Section::Root, "provider")?;
            let mut config = match self.conventions() {
                Conventions::Pulumi => from_pulumi::config(&provider, &self.entry(Section::Root, "config")?),
                Conventions::Terraform => from_terraform::resource(&provider),
            };
            config.outputs.clear();
            Ok(Arc::new(config))
        })
    }

    /// Returns the token of each type of resource, in order.
    pub fn resource_types(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names(Section::Resources)
    }

    /// Returns the name of each Terraform data source, in order. Pulumi has functions instead.
    pub fn data_sources(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names(Section::DataSources)
    }

    /// Returns the token of each function, in order.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names(Section::Functions)
    }

    /// Returns the name of each type of Terraform's ephemeral resources, in order.
    pub fn ephemeral_resources(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names(Section::EphemeralResources)
    }

    /// Returns the name of each type of Terraform resource that can be listed, in order.
    pub fn lists(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names(Section::Lists)
    }

    /// Returns the name of each Terraform action, in order.
    pub fn actions(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names(Section::Actions)
    }

    /// Returns the token of each of a Pulumi package's object types and enums, in order.
    pub fn named_types(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names(Section::Types)
    }

    /// Returns one type of resource.
    pub fn resource(&self, token: &str) -> Result<Arc<Definition>> {
        self.definition(Section::Resources, self.find(Section::Resources, token, "resource type")?)
    }

    /// Returns one Terraform data source, which is named `NAME` or `data.NAME`.
    pub fn data_source(&self, token: &str) -> Result<Arc<Definition>> {
        let name = token::terraform_data_source(token).unwrap_or(token);
        self.definition(Section::DataSources, self.find(Section::DataSources, name, "data source")?)
    }

    /// Returns one function. Terraform's are named `NAME` or `provider::PROVIDER::NAME`.
    pub fn function(&self, token: &str) -> Result<Arc<Definition>> {
        self.definition(Section::Functions, self.find(Section::Functions, function_name(token), "function")?)
    }

    /// Returns one type of ephemeral resource, which is named `NAME` or `ephemeral.NAME`.
    pub fn ephemeral_resource(&self, token: &str) -> Result<Arc<Definition>> {
        let name = token::terraform_ephemeral(token).unwrap_or(token);
        self.definition(
            Section::EphemeralResources,
            self.find(Section::EphemeralResources, name, "ephemeral resource")?,
        )
    }

    /// Returns the list of one type of resource, which is named `NAME` or `list.NAME`. Its inputs are the filter, and
    /// its outputs are the identity of each resource that is found.
    pub fn list(&self, token: &str) -> Result<Arc<Definition>> {
        let name = token::terraform_list(token).unwrap_or(token);
        self.definition(Section::Lists, self.find(Section::Lists, name, "list of")?)
    }

    /// Returns one action, which is named `NAME` or `action.NAME`. It has only inputs.
    pub fn action(&self, token: &str) -> Result<Arc<Definition>> {
        let name = token::terraform_action(token).unwrap_or(token);
        self.definition(Section::Actions, self.find(Section::Actions, name, "action")?)
    }

    /// Returns the object or enum that a [`PropertyType::Named`] stands for.
    pub fn named_type(&self, token: &str) -> Result<Arc<PropertyType>> {
        let token = self.find(Section::Types, token, "type")?;
        let decode = || Ok(Arc::new(from_pulumi::named_type(&self.entry(Section::Types, token)?)));
        self.shared.named_types.get(token.into(), decode)
    }

    /// Returns the whole schema as JSON text. A Pulumi schema is as its provider sent it. A Terraform schema has the
    /// shape that `terraform providers schema -json` has for each provider.
    pub fn to_json(&self) -> Result<String> {
        let document = self.document();
        if !matches!(document.encoding(), Encoding::TerraformProtocol(_)) {
            return Ok(String::from_utf8_lossy(document.bytes()).into_owned());
        }
        let mut json = Json::from_iter([("provider", self.entry(Section::Root, "provider")?)]);
        let sections = [
            (Section::Resources, "resource_schemas"),
            (Section::DataSources, "data_source_schemas"),
            (Section::Functions, "functions"),
            (Section::EphemeralResources, "ephemeral_resource_schemas"),
            (Section::Lists, "list_resource_schemas"),
            (Section::Actions, "action_schemas"),
            (Section::Identities, "resource_identity_schemas"),
        ];
        for (section, key) in sections {
            for name in document.names(section) {
                json[key][name] = self.entry(section, name)?;
            }
        }
        Ok(json.to_string())
    }

    /// Returns the part of [`to_json`](Schema::to_json) that is about one resource, data source, function or type.
    /// Terraform's other kinds are named `data.NAME`, `ephemeral.NAME`, `list.NAME` and `action.NAME`.
    pub fn json_of(&self, token: &str) -> Result<Value> {
        let document = self.document();
        let token = document.resolve_in_any_section(token)?;
        let (sections, name): (&[Section], _) = if let Some(name) = token::terraform_data_source(token) {
            (&[Section::DataSources], name)
        } else if let Some(name) = token::terraform_ephemeral(token) {
            (&[Section::EphemeralResources], name)
        } else if let Some(name) = token::terraform_list(token) {
            (&[Section::Lists], name)
        } else if let Some(name) = token::terraform_action(token) {
            (&[Section::Actions], name)
        } else if token::is_terraform_function(token) {
            (&[Section::Functions], function_name(token))
        } else {
            (&[Section::Resources, Section::DataSources, Section::Functions, Section::Types], token)
        };
        match sections.iter().find(|section| document.has(**section, name)) {
            Some(section) => Value::from_json(&self.entry(*section, name)?.to_string()),
            None => {
                let hint = suggestion(name, sections.iter().flat_map(|section| document.names(*section)));
                Err(self.error(format_args!("has no resource, function or type {token}{hint}")))
            }
        }
    }
}

impl Schema {
    pub(crate) fn new(document: Arc<Document>, entry_as_json: EntryAsJson, is_cached: bool) -> Schema {
        let shared =
            Shared { document, entry_as_json, is_cached, definitions: Memo::default(), named_types: Memo::default() };
        Schema { shared: Arc::new(shared), owner: None }
    }

    /// Returns the view of a document whose entries are JSON already.
    pub(crate) fn of_json(document: Arc<Document>, is_cached: bool) -> Schema {
        let parse: EntryAsJson = |_, _, bytes| serde_json::from_slice(bytes).map_err(Error::failed);
        Schema::new(document, parse, is_cached)
    }

    /// Returns the same schema, whose errors name this provider.
    pub(crate) fn owned_by(self, provider: &impl fmt::Display) -> Schema {
        Schema { owner: Some(provider.to_string().into()), ..self }
    }

    pub(super) fn has_named_type(&self, token: &str) -> bool {
        self.document().has(Section::Types, token)
    }

    fn document(&self) -> &Document {
        &self.shared.document
    }

    fn names(&self, section: Section) -> impl ExactSizeIterator<Item = &str> {
        self.document().names(section).map(String::as_str)
    }

    /// Returns the full token of an entry that exists. `noun` is what the error calls it.
    fn find<'a>(&'a self, section: Section, token: &'a str, noun: &str) -> Result<&'a str> {
        let token = self.document().resolve(section, token)?;
        if self.document().has(section, token) {
            return Ok(token);
        }
        let hint = suggestion(token, self.document().names(section));
        Err(self.error(format_args!("has no {noun} {token}{hint}")))
    }

    fn definition(&self, section: Section, token: &str) -> Result<Arc<Definition>> {
        self.shared.definitions.get((section, token.into()), || {
            let json = self.entry(section, token)?;
            let definition = match (self.conventions(), section) {
                (Conventions::Pulumi, Section::Functions) => from_pulumi::function(&json),
                (Conventions::Pulumi, _) => from_pulumi::resource(&json),
                (Conventions::Terraform, Section::Functions) => from_terraform::function(&json),
                (Conventions::Terraform, Section::Resources) => {
                    Definition { identity: self.identity(token)?, ..from_terraform::resource(&json) }
                }
                (Conventions::Terraform, Section::Lists) => {
                    Definition { outputs: self.identity(token)?, ..from_terraform::resource(&json) }
                }
                (Conventions::Terraform, Section::Actions) => {
                    Definition { outputs: Properties::new(), ..from_terraform::resource(&json) }
                }
                (Conventions::Terraform, _) => from_terraform::resource(&json),
            };
            Ok(Arc::new(Definition { token: token.into(), ..definition }))
        })
    }

    fn identity(&self, type_name: &str) -> Result<Properties> {
        Ok(from_terraform::identity(&self.entry(Section::Identities, type_name)?))
    }

    /// Returns an entry as JSON, or null if there is none.
    fn entry(&self, section: Section, name: &str) -> Result<Json> {
        let Some(bytes) = self.document().get(section, name) else { return Ok(Json::Null) };
        let json = (self.shared.entry_as_json)(self.document(), section, bytes);
        json.map_err(|error| self.error(format_args!("has a malformed entry for {name}: {error}")))
    }

    fn error(&self, reason: fmt::Arguments<'_>) -> Error {
        match &self.owner {
            Some(provider) => Error::Invalid(format!("the schema of {provider} {reason}")),
            None => Error::Invalid(format!("the schema {reason}")),
        }
    }
}

/// Returns `arn_parse` for `provider::aws::arn_parse`, and any other token as it is.
fn function_name(token: &str) -> &str {
    match token::terraform_function(token) {
        Some(name) if token::is_terraform_function(token) => name,
        _ => token,
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schema")
            .field("conventions", &self.conventions())
            .field("resource_types", &self.resource_types().len())
            .field("is_cached", &self.is_cached())
            .finish_non_exhaustive()
    }
}
