//! What a recording needs to know about a Terraform call: the types of its values, and which of them are secret.
//!
//! On the wire a value is MessagePack, which cannot be read without its type. A log has the value itself.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;

use super::invoke::mark_computed_outputs;
use super::resource_schema::{ResourceSchema, unwrap_dynamic_values, wrap_dynamic_values};
use super::schemas::ProviderSchemas;
use crate::error::{Error, Failure, Result};
use crate::props;
use crate::provider::schema::Section;
use crate::recording::{Dialect, TYPES_FIELD};
use crate::rpc::pb::tfplugin6 as pb;
use crate::terraform::wire::dynamic_value::decode_value;
use crate::terraform::wire::msgpack::{self, DynamicTypes};
use crate::terraform::wire::types;
use crate::value::{BorrowedPath, Map, PropertyPath, Type, Value, unmarked};

/// The [`Dialect`] of one call.
pub(super) struct TerraformDialect {
    schemas: Arc<ProviderSchemas>,
    /// Where the schema of the call's subject is.
    section: Section,
    /// Whether the caller has given any secret.
    has_secrets: bool,
}

/// What a field of a message holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    /// A configuration, state, plan or result, in the type of the subject's schema.
    Object,
    /// A stored state, as JSON. Its schema may be an older one, or that of another type.
    RawState,
    RawIdentity,
    Identity,
    /// A list of messages.
    Imported,
    Arguments,
    FunctionResult,
    /// A value of a list's validation.
    Flag,
    Limit,
}

impl TerraformDialect {
    /// `method` is the call's path in protocol 6.
    pub(super) fn new(schemas: Arc<ProviderSchemas>, method: &str, has_secrets: bool) -> TerraformDialect {
        let name = method.rsplit('/').next().unwrap_or_default();
        let sections = [
            ("Provider", Section::Root),
            ("Data", Section::DataSources),
            ("Function", Section::Functions),
            ("Ephemeral", Section::EphemeralResources),
            ("List", Section::Lists),
            ("Action", Section::Actions),
        ];
        let section = sections.into_iter().find(|(word, _)| name.contains(word));
        TerraformDialect { schemas, section: section.map_or(Section::Resources, |(_, section)| section), has_secrets }
    }

    fn content_of(&self, field: &str) -> Option<Content> {
        Some(match field {
            "rawState" | "sourceState" => Content::RawState,
            "rawIdentity" | "sourceIdentity" => Content::RawIdentity,
            "importedResources" => Content::Imported,
            "arguments" => Content::Arguments,
            "result" if self.section == Section::Functions => Content::FunctionResult,
            "includeResourceObject" => Content::Flag,
            "limit" => Content::Limit,
            "config" | "state" | "result" => Content::Object,
            _ if field.ends_with("State") => Content::Object,
            _ if field == "identity" || field.ends_with("Identity") => Content::Identity,
            _ => return None,
        })
    }

    pub(super) fn schema(&self, subject: &str) -> Result<Arc<ResourceSchema>> {
        match self.section {
            Section::Root => self.schemas.config(),
            Section::DataSources => self.schemas.data_source(subject)?.ok_or_else(|| missing("data source", subject)),
            Section::EphemeralResources => self.schemas.ephemeral_resource(subject),
            Section::Lists => self.schemas.list(subject),
            Section::Actions => self.schemas.action(subject),
            _ => self.schemas.resource(subject),
        }
    }

    fn function(&self, subject: &str) -> Result<pb::Function> {
        self.schemas.function(subject)?.ok_or_else(|| missing("function", subject))
    }

    /// Returns the type of a field's value, or of the argument at `index`.
    fn type_of(&self, subject: &str, content: Content, index: usize) -> Result<Type> {
        match content {
            Content::Identity => match &self.schema(subject)?.identity {
                Some(identity) => Ok(identity.implied_type.clone()),
                None => Err(missing("identity for", subject)),
            },
            Content::Arguments => {
                let function = self.function(subject)?;
                types::decode(&function.parameters.get(index).unwrap_or(&function.variadic_parameter).type_)
            }
            Content::FunctionResult => types::decode(&self.function(subject)?.return_.type_),
            Content::Flag => Ok(Type::Bool),
            Content::Limit => Ok(Type::Number),
            _ => Ok(self.schema(subject)?.implied_type.clone()),
        }
    }

    /// Decodes a field in place, and returns the types of the dynamic values in it.
    fn decode_field(&self, subject: &str, content: Content, field: &mut Value) -> Result<DynamicTypes> {
        let mut dynamic_types = DynamicTypes::new();
        match (content, &mut *field) {
            (Content::Imported, Value::List(resources)) => {
                // The host ignores a resource of another type.
                resources.retain(|resource| resource["typeName"].as_str() == Some(subject));
                for resource in resources {
                    if let Value::Map(resource) = resource {
                        self.decode(subject, resource)?;
                    }
                }
            }
            (Content::Arguments, Value::List(arguments)) => {
                for (index, argument) in arguments.iter_mut().enumerate() {
                    *argument = decode_value(&wire_value(argument)?, &self.type_of(subject, content, index)?)?.0;
                }
            }
            (Content::RawState | Content::RawIdentity, _) => {
                *field = Value::from_json(&String::from_utf8_lossy(&wire_value(field)?.json))?;
                if content == Content::RawState {
                    let kind = &self.schema(subject)?.implied_type;
                    unwrap_dynamic_values(field, kind, &BorrowedPath::ROOT, &mut dynamic_types);
                }
            }
            (Content::Object, _) => {
                let decoded = self.schema(subject)?.decode(Some(wire_value(field)?).into(), Vec::new())?;
                (*field, dynamic_types) = (decoded.value, decoded.dynamic_types);
            }
            // A provider may send an identity for a type that declares none. The host ignores it.
            (Content::Identity, _) => {
                let decode = |kind| decode_value(&wire_value(&field["identityData"])?, &kind);
                *field = self.type_of(subject, content, 0).and_then(decode).unwrap_or_default().0;
            }
            // The `limit` of ListResource itself is a plain integer.
            (Content::Limit, Value::String(_)) => {}
            _ => (*field, dynamic_types) = decode_value(&wire_value(field)?, &self.type_of(subject, content, 0)?)?,
        }
        Ok(dynamic_types)
    }

    fn encode_field(&self, subject: &str, content: Content, field: &mut Value, dynamic: &DynamicTypes) -> Result<()> {
        let encode = |value: &Value, index: usize| -> Result<Value> {
            // The conversion adds the attributes that a newer version of the provider has, as null.
            let kind = self.type_of(subject, content, index)?;
            let mut problems = Vec::new();
            let mut value = kind.convert(&unmarked(value), &BorrowedPath::ROOT, &mut problems);
            if !problems.is_empty() {
                let message = "a recorded value does not fit the provider's schema".into();
                return Err(Failure { message, properties: problems, ..Failure::default() }.into());
            }
            if let (Content::Object, Value::Map(object)) = (content, &value) {
                value = self.schema(subject)?.block.canonical(object).into();
            }
            Ok(props! { "msgpack": BASE64.encode(msgpack::encode_with_types(&value, &kind, dynamic)?) }.into())
        };
        match (content, &mut *field) {
            (Content::Imported, Value::List(resources)) => {
                for resource in resources {
                    if let Value::Map(resource) = resource {
                        self.encode(subject, resource)?;
                    }
                }
            }
            (Content::Arguments, Value::List(arguments)) => {
                for (index, argument) in arguments.iter_mut().enumerate() {
                    *argument = encode(argument, index)?;
                }
            }
            (Content::RawState | Content::RawIdentity, _) => {
                let mut state = unmarked(field);
                let dynamic = dynamic.iter().map(|(path, kind)| (path.clone(), types::to_json(kind))).collect();
                wrap_dynamic_values(&mut state, &dynamic, &BorrowedPath::ROOT)?;
                *field = props! { "json": BASE64.encode(state.json().to_string()) }.into();
            }
            (Content::Identity, Value::Null) | (Content::Limit, Value::String(_)) => {}
            (Content::Identity, _) => *field = props! { "identityData": encode(field, 0)? }.into(),
            _ => *field = encode(field, 0)?,
        }
        Ok(())
    }

    /// Marks what the schema calls sensitive or write-only.
    fn mark_by_schema(&self, schema: &ResourceSchema, message: &mut Map) {
        for (name, field) in message.iter_mut() {
            match (self.content_of(name), field) {
                (Some(Content::Object | Content::RawState), Value::Map(object)) => {
                    schema.block.mark_secret_fields(object)
                }
                (Some(Content::Imported), Value::List(resources)) => {
                    for resource in resources {
                        if let Value::Map(resource) = resource {
                            self.mark_by_schema(schema, resource);
                        }
                    }
                }
                _ => {}
            }
        }
    }
}

impl Dialect for TerraformDialect {
    fn schema_excerpt(&self, subject: &str) -> Option<Map> {
        self.schemas.excerpt(self.section, subject)
    }

    fn decode(&self, subject: &str, message: &mut Map) -> Result<()> {
        let mut types_by_field = Map::new();
        for (name, field) in message.iter_mut() {
            let Some(content) = self.content_of(name) else { continue };
            let dynamic_types = self.decode_field(subject, content, field)?;
            if !dynamic_types.is_empty() {
                let text = |(path, kind)| (path, types::to_json(&kind).to_string().into());
                types_by_field.set(name, Map::from_iter(dynamic_types.into_iter().map(text)));
            }
        }
        if !types_by_field.is_empty() {
            message.set(TYPES_FIELD, types_by_field);
        }
        Ok(())
    }

    fn encode(&self, subject: &str, message: &mut Map) -> Result<()> {
        let types_by_field = message.remove(TYPES_FIELD).unwrap_or_default();
        for (name, field) in message {
            let Some(content) = self.content_of(name) else { continue };
            // A value whose type has been redacted gets the type that it has as a literal.
            let parse =
                |(path, text): (&String, &Value)| Some((path.clone(), types::decode(text.as_str()?.as_bytes()).ok()?));
            let dynamic_types = types_by_field[name].as_map().into_iter().flatten().filter_map(parse).collect();
            self.encode_field(subject, content, field, &dynamic_types)?;
        }
        Ok(())
    }

    fn mark_secrets(&self, subject: &str, request: &mut Map, responses: &mut [Map]) {
        if let Ok(schema) = self.schema(subject)
            && self.section != Section::Functions
        {
            for message in [&mut *request].into_iter().chain(&mut *responses) {
                self.mark_by_schema(&schema, message);
            }
            // A data source may compute anything from a secret that it did not expect. Of an ephemeral resource, nothing
            // but its arguments may be stored.
            let config = request["config"].as_map().cloned().unwrap_or_default();
            for (name, field) in responses.iter_mut().flatten() {
                match (self.section, name.as_str(), field) {
                    (Section::DataSources, "state", Value::Map(state))
                        if schema.block.has_unexpected_secret(&config) =>
                    {
                        mark_computed_outputs(state, &config);
                    }
                    (Section::EphemeralResources, "result", Value::Map(result)) => {
                        for (_, value) in result.iter_mut().filter(|(key, value)| !value.same_content(&config[*key])) {
                            value.mark_secret();
                        }
                    }
                    _ => {}
                }
            }
        }
        for message in [request].into_iter().chain(responses) {
            if self.section == Section::Functions && self.has_secrets {
                mark_function_values(message);
            }
            mark_types_of_secrets(message);
        }
    }
}

/// Marks every argument and the result. Arguments have no names on the wire, so the secret ones cannot be told apart.
fn mark_function_values(message: &mut Map) {
    for argument in message.get_mut("arguments").into_iter().flat_map(Value::children_mut) {
        argument.mark_secret();
    }
    if let Some(result) = message.get_mut("result") {
        result.mark_secret();
    }
}

/// Marks the type of each dynamic value that is secret, since the type of an object has its keys.
fn mark_types_of_secrets(message: &mut Map) {
    let Some(Value::Map(mut types_by_field)) = message.remove(TYPES_FIELD) else { return };
    for (name, types) in &mut types_by_field {
        let is_secret = |path: &String| match (path.parse::<PropertyPath>(), &message[name]) {
            (Ok(path), Value::Map(object)) => {
                path.steps_to_secret(object).is_some() || path.get(object).is_some_and(|value| value.is_secret())
            }
            (_, other) => other.is_secret(),
        };
        for (path, kind) in types.as_map().cloned().unwrap_or_default() {
            if is_secret(&path)
                && let Value::Map(types) = types
            {
                types.set(path, Value::secret(kind));
            }
        }
    }
    message.set(TYPES_FIELD, types_by_field);
}

/// Converts the JSON form of a `DynamicValue` or a `RawState` back to its bytes.
fn wire_value(message: &Value) -> Result<pb::DynamicValue> {
    let bytes = |name: &str| BASE64.decode(message[name].as_str().unwrap_or_default()).map_err(Error::failed);
    Ok(pb::DynamicValue { msgpack: bytes("msgpack")?, json: bytes("json")?, ..Default::default() })
}

fn missing(noun: &str, name: &str) -> Error {
    Error::Invalid(format!("the provider has no {noun} {name}"))
}
