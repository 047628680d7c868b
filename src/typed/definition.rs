//! A [`Definition`] lists the parts of a typed provider. Its builder refuses those that Pulumi could not use.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use semver::Version;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::calls::{self, EVERY_INPUT, read_only_error};
use super::convert::{parse_inputs, parse_preview_inputs, to_map};
use super::dispatch::{Code, Dispatcher, PULUMI_CONFIG_KEYS, Parts};
use super::json_schema::TypeReader;
use super::pulumi_schema;
use super::resource_type::{ResourceType, bind};
use super::types::{Object, ResourceSchema, Schema, Signature};
use crate::error::{Error, Result};
use crate::provider::Provider;
use crate::run::Context;
use crate::value::{Map, Value, suggestion};

/// A typed provider: its name, configuration, resource types and functions. `P` is the configured provider that those
/// share, such as an API client.
///
/// Run it in the host's own process with [`HostBuilder::typed`](crate::HostBuilder::typed), or as a plugin with
/// [`serve`](crate::serve).
pub struct Definition<P>(Arc<Parts<P>>);

impl<P: Send + Sync + 'static> Definition<P> {
    /// Starts to define the provider of the package `name`.
    ///
    /// `configure` makes the configured provider from the configuration, which is a struct or `()`. It is not called
    /// while a preview does not know the configuration.
    pub fn builder<C: DeserializeOwned + JsonSchema>(
        name: impl Into<String>,
        version: impl Into<String>,
        configure: impl Fn(&Context, C) -> calls::Result<P> + Send + Sync + 'static,
    ) -> DefinitionBuilder<P> {
        let mut builder = DefinitionBuilder {
            name: name.into(),
            version: version.into(),
            metadata: Map::new(),
            reader: TypeReader::default(),
            schema: Schema::default(),
            code: Code {
                check_config: |config| parse_preview_inputs::<C>(config).map(drop),
                configure: Box::new(move |cx, config| configure(cx, parse_inputs(config)?).map_err(read_only_error)),
                resources: BTreeMap::new(),
                functions: BTreeMap::new(),
            },
            mistakes: Vec::new(),
        };
        builder.schema.config = builder.read::<C>("the configuration");
        builder
    }

    /// Returns the name of the package.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Returns the Pulumi schema of the package, as JSON text.
    pub fn schema(&self) -> &str {
        &self.0.schema_text
    }

    /// Returns a new provider, which is not configured yet.
    pub fn provider(&self) -> impl Provider + use<P> {
        Dispatcher::new(self.0.clone())
    }
}

/// Collects the parts of a [`Definition`]. Any mistake in them is reported by [`build`](DefinitionBuilder::build).
#[must_use]
pub struct DefinitionBuilder<P> {
    name: String,
    version: String,
    metadata: Map,
    reader: TypeReader,
    schema: Schema,
    code: Code<P>,
    mistakes: Vec<String>,
}

impl<P: Send + Sync + 'static> DefinitionBuilder<P> {
    /// Sets a top-level field of the schema that the types cannot supply, such as `description`, `license`,
    /// `pluginDownloadURL` or `language`.
    pub fn metadata(mut self, field: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.set(field, value);
        self
    }

    /// Names the configuration keys that say where the resources are, such as a region. If one of them changes, every
    /// resource is replaced.
    pub fn config_replaces(mut self, keys: impl IntoIterator<Item: Into<String>>) -> Self {
        self.schema.config_replaces.extend(keys.into_iter().map(Into::into));
        self
    }

    /// Adds a type of resource. The name `Bucket` gives it the token `PACKAGE:index:Bucket`, and `storage:Bucket` gives
    /// it `PACKAGE:storage:Bucket`.
    pub fn resource<R: ResourceType<Provider = P>>(mut self, name: &str) -> Self {
        let token = self.new_token(name);
        let signature = self.signature::<R::Inputs, R::Outputs>(&token);
        let replaces = R::REPLACES.iter().copied().filter(|key| *key != EVERY_INPUT);
        self.mistakes.extend(undeclared(&format!("REPLACES of {token}"), replaces, &signature.inputs));
        self.mistakes.extend(undeclared(&format!("STABLE of {token}"), R::STABLE.iter().copied(), &signature.outputs));
        for object in [&signature.inputs, &signature.outputs] {
            self.mistakes.extend(reserved(&token, &["id", "urn"], object));
        }
        let resource = ResourceSchema {
            signature,
            replaces: R::REPLACES,
            stable: R::STABLE,
            delete_before_replace: R::DELETE_BEFORE_REPLACE,
        };
        self.schema.resources.insert(token.clone(), resource);
        self.code.resources.insert(token, bind::<R>);
        self
    }

    /// Adds a function, whose name becomes a token as that of a [`resource`](Self::resource) does.
    ///
    /// Its arguments and its result are each a struct or `()`. The doc comment of the arguments describes the function.
    pub fn function<A: DeserializeOwned + JsonSchema, R: Serialize + JsonSchema>(
        mut self,
        name: &str,
        function: impl Fn(&P, &Context, A) -> calls::Result<R> + Send + Sync + 'static,
    ) -> Self {
        let token = self.new_token(name);
        let signature = self.signature::<A, R>(&token);
        let call = move |provider: &P, cx: &Context, args: &Map| {
            to_map(&function(provider, cx, parse_inputs(args)?).map_err(read_only_error)?)
        };
        self.schema.functions.insert(token.clone(), signature);
        self.code.functions.insert(token, Box::new(call));
        self
    }

    /// Checks the parts, and derives the schema.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`], which lists every mistake: a malformed version, a name that is malformed, used twice or
    /// reserved by Pulumi, a type that is not a struct, or a list of properties that names one which does not exist.
    pub fn build(mut self) -> Result<Definition<P>> {
        self.schema.types = std::mem::take(&mut self.reader).into_types();
        let mut fields = pulumi_schema::write(&self.name, &self.schema);
        fields.insert("name".into(), self.name.as_str().into());
        fields.insert("version".into(), self.version.as_str().into());
        for (field, value) in &self.metadata {
            if value.contains_secret() || value.contains_unknown() {
                self.mistakes.push(format!("the metadata {field} is public, so it cannot be secret or unknown"));
            } else if fields.insert(field.clone(), serde_json::json!(value)).is_some() {
                self.mistakes.push(format!("{field} is derived, so it cannot be set as metadata"));
            }
        }
        self.check_names();
        let version = self.version.parse::<Version>();
        if version.is_err() {
            self.mistakes.push(format!("{:?} is not a version like 1.2.3", self.version));
        }
        let DefinitionBuilder { name, schema, code, mistakes, .. } = self;
        match version {
            Ok(version) if mistakes.is_empty() => {
                let schema_text = serde_json::Value::from(fields).to_string();
                Ok(Definition(Arc::new(Parts { name, version, schema, schema_text, code })))
            }
            _ => Err(Error::Invalid(format!("the provider {name} cannot be built:\n  {}", mistakes.join("\n  ")))),
        }
    }

    /// Checks the names of the package, of its configuration keys and of its nested types.
    fn check_names(&mut self) {
        if !is_name(&self.name, "-_") || self.name == "pulumi" {
            self.mistakes.push(format!("{:?} cannot be the name of a package", self.name));
        }
        let Schema { config, config_replaces, types, .. } = &self.schema;
        self.mistakes.extend(reserved("the configuration", &PULUMI_CONFIG_KEYS, config));
        self.mistakes.extend(undeclared("config_replaces", config_replaces.iter().map(String::as_str), config));
        for name in types.objects.keys().chain(types.enums.keys()) {
            // The generated SDKs would have two classes of one name.
            if self.schema.resources.contains_key(&pulumi_schema::type_token(&self.name, name)) {
                let advice = "rename the type with #[schemars(rename = \"…\")]";
                self.mistakes.push(format!("{name} is both a resource and the type of a field; {advice}"));
            }
        }
    }

    /// Returns the token for the name of a resource or function.
    fn new_token(&mut self, name: &str) -> String {
        let (module, last_part) = name.split_once(':').unwrap_or(("index", name));
        let token = format!("{}:{module}:{last_part}", self.name);
        if !is_name(module, "-_/") || !is_name(last_part, "_") {
            self.mistakes.push(format!("{name:?} is not a name like Bucket or storage:Bucket"));
        }
        // Pulumi makes file names of tokens, so two may not differ only in case.
        let mut taken = self.schema.resources.keys().chain(self.schema.functions.keys());
        if taken.any(|other| other.eq_ignore_ascii_case(&token)) {
            self.mistakes.push(format!("{token} is defined twice"));
        }
        token
    }

    fn signature<I: JsonSchema, O: JsonSchema>(&mut self, token: &str) -> Signature {
        Signature { inputs: self.read::<I>(token), outputs: self.read::<O>(token) }
    }

    /// Reads one of the types of `owner`.
    fn read<T: JsonSchema>(&mut self, owner: &str) -> Object {
        self.reader.read::<T>().unwrap_or_else(|error| {
            self.mistakes.push(format!("{owner}: {error}"));
            Object::default()
        })
    }
}

/// Whether a text starts with a letter, and has only letters, digits and the `punctuation`.
fn is_name(text: &str, punctuation: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|char| char.is_ascii_alphanumeric() || punctuation.contains(char))
}

/// Returns a mistake for each key in a list that is not a property of the object.
fn undeclared<'a>(list: &str, keys: impl Iterator<Item = &'a str>, object: &Object) -> Vec<String> {
    let unknown = keys.filter(|key| !object.is_open && !object.properties.contains_key(*key));
    unknown
        .map(|key| format!("{list} has {key}, which is no property{}", suggestion(key, object.properties.keys())))
        .collect()
}

/// Returns a mistake for each property of the object that has one of these names.
fn reserved(owner: &str, names: &[&str], object: &Object) -> Vec<String> {
    let used = names.iter().filter(|name| object.properties.contains_key(**name));
    used.map(|name| format!("{owner} has the property {name}, whose name Pulumi reserves")).collect()
}

impl<P> Clone for Definition<P> {
    fn clone(&self) -> Self {
        Definition(self.0.clone())
    }
}

impl<P> fmt::Debug for Definition<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Definition").field("name", &self.0.name).finish_non_exhaustive()
    }
}

impl<P> fmt::Debug for DefinitionBuilder<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DefinitionBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}
