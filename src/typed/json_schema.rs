//! Derives Pulumi's types from Rust types, by way of the JSON Schema that `schemars` makes for them.
//!
//! Pulumi's type system is the smaller one, so some types are widened. An enum whose variants have fields becomes one
//! object with the fields of them all, and a tuple becomes a list of anything. Serde still has the last word on whether
//! a value fits.

use std::borrow::Cow;
use std::collections::BTreeMap;

use heck::ToUpperCamelCase;
use percent_encoding::percent_decode_str;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Value as Json;

use super::types::{Enum, Object, Property, Type, Types, Variant};
use crate::error::{Error, Result};
use crate::value::{Map, MaybeUnknown, Secret, Value};

/// The keyword with which a [`Secret`] marks its JSON Schema.
const SECRET: &str = "x-secret";

/// Implements `JsonSchema` for one of our types, whose schema is written out wherever it is used.
macro_rules! inline_json_schema {
    (impl$(<$parameter:ident>)? for $name:ident, $schema:expr) => {
        impl$(<$parameter: JsonSchema>)? JsonSchema for $name$(<$parameter>)? {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                (stringify!($name).to_owned() $(+ &*$parameter::schema_name())?).into()
            }

            fn schema_id() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                let schema: fn(&mut SchemaGenerator) -> Schema = $schema;
                schema(generator)
            }
        }
    };
}

inline_json_schema!(impl for Value, |_| true.into());
inline_json_schema!(impl for Map, |_| json_schema!({ "type": "object", "additionalProperties": true }));
inline_json_schema!(impl<T> for MaybeUnknown, SchemaGenerator::subschema_for::<T>);
inline_json_schema!(impl<T> for Secret, |generator| {
    let mut schema = generator.subschema_for::<T>();
    schema.insert(SECRET.into(), true.into());
    schema
});

/// Reads the Rust types of one provider, and collects the structs and enums that they refer to.
#[derive(Default)]
pub(super) struct TypeReader {
    generator: SchemaGenerator,
    types: Types,
    /// The name in `types` of each JSON Schema that has been given one, by its suggested name and its text.
    names: BTreeMap<(String, String), String>,
    /// The definitions that are being read. Meeting one of them again means that a type contains itself.
    in_progress: Vec<String>,
}

/// A type, and whether a value of it is secret. Pulumi can only call a whole property secret, so a list of secrets
/// counts as one secret.
struct Reading {
    value_type: Type,
    is_secret: bool,
}

impl TypeReader {
    /// Reads the type of a configuration, or of the inputs or outputs of a resource or function.
    pub(super) fn read<T: JsonSchema>(&mut self) -> Result<Object> {
        let schema = T::json_schema(&mut self.generator).to_value();
        let name = T::schema_name();
        let target = self.resolve(&schema);
        if target["type"] == "null" {
            return Ok(Object { description: description(&schema), ..Object::default() });
        }
        if !self.is_object(&target) {
            return Err(Error::Invalid(format!("{name} has to be a struct with named fields, or ()")));
        }
        let mut object = self.object(&schema, &name.to_upper_camel_case());
        if schema[SECRET] == true {
            for property in object.properties.values_mut() {
                property.is_secret = true;
            }
        }
        Ok(object)
    }

    pub(super) fn into_types(self) -> Types {
        self.types
    }

    /// Returns the name and the schema of the definition that a schema refers to.
    fn definition(&self, schema: &Json) -> Option<(String, Json)> {
        let (_, encoded) = schema["$ref"].as_str()?.rsplit_once('/')?;
        let name = percent_decode_str(encoded).decode_utf8_lossy().into_owned();
        let definition = self.generator.definitions().get(&name)?.clone();
        Some((name, definition))
    }

    /// Returns the definition that a schema refers to, or else that schema.
    fn resolve(&self, schema: &Json) -> Json {
        self.definition(schema).map_or_else(|| schema.clone(), |(_, definition)| definition)
    }

    /// Whether a schema is that of a struct or a map, or of an enum whose every variant is written as one.
    fn is_object(&self, schema: &Json) -> bool {
        let alternatives = alternatives(schema);
        let is_alternative_object = |each: &&Json| has_type(&self.resolve(each), "object");
        has_type(schema, "object") || (!alternatives.is_empty() && alternatives.iter().all(is_alternative_object))
    }

    /// Reads any schema. If it turns out to be an object or an enum, it is called `name`.
    fn value(&mut self, schema: &Json, name: &str) -> Reading {
        let mut reading = self.unmarked_value(schema, name);
        reading.is_secret |= schema[SECRET] == true;
        reading
    }

    /// Does the work of [`value`](Self::value), but ignores the schema's own [`SECRET`] keyword.
    fn unmarked_value(&mut self, schema: &Json, name: &str) -> Reading {
        let plain = |value_type| Reading { value_type, is_secret: false };
        let alternatives = alternatives(schema);
        if schema["properties"].is_null() {
            if let Some((name, definition)) = self.definition(schema) {
                return self.referenced(name, &definition);
            }
            // An `Option` is its content or null.
            if let [only] = alternatives[..]
                && schema["oneOf"].is_null()
            {
                return self.value(only, name);
            }
        }
        if let Some(variants) = variants(schema) {
            let (name, _) = self.unique_name(name, schema);
            self.types.enums.insert(name.clone(), Enum { description: description(schema), variants });
            return plain(Type::Enum(name));
        }
        if let Some(values) = map_values(schema) {
            let values = self.value(values, &format!("{name}Value"));
            return Reading { value_type: Type::Map(values.value_type.into()), ..values };
        }
        if self.is_struct(schema) {
            return plain(self.named_object(schema, name));
        }
        if has_type(schema, "array") {
            let items = self.value(&schema["items"], &format!("{name}Item"));
            return Reading {
                value_type: Type::List(items.value_type.into()),
                is_secret: tuple_has_secret(schema) || items.is_secret,
            };
        }
        if alternatives.is_empty() { plain(scalar(schema)) } else { self.union(&alternatives, name) }
    }

    /// Whether a schema is to be read as one object with named properties.
    fn is_struct(&self, schema: &Json) -> bool {
        self.is_object(schema) && alternatives(schema).iter().all(|each| map_values(&self.resolve(each)).is_none())
    }

    /// Reads the definition that a `$ref` points to.
    fn referenced(&mut self, name: String, definition: &Json) -> Reading {
        // An object can refer to itself by its name. Any other type that contains itself would have no end.
        if self.in_progress.contains(&name) && !self.is_struct(definition) {
            return Reading { value_type: Type::Any, is_secret: false };
        }
        let type_name = name.to_upper_camel_case();
        self.in_progress.push(name);
        let reading = self.value(definition, &type_name);
        self.in_progress.pop();
        reading
    }

    /// Reads a schema that has several alternatives, such as that of an untagged enum.
    fn union(&mut self, alternatives: &[&Json], name: &str) -> Reading {
        let mut types = Vec::new();
        let mut is_secret = false;
        // The variants that have fields make one object, as they would if there were no others.
        let (structs, others): (Vec<&Json>, Vec<&Json>) = alternatives.iter().partition(|each| self.is_struct(each));
        if !structs.is_empty() {
            types.push(self.named_object(&serde_json::json!({ "oneOf": structs }), name));
        }
        for alternative in others {
            // The variants that have no fields are plain strings here, since the object has the enum's name.
            let reading = match variants(alternative) {
                Some(_) => Reading { value_type: Type::String, is_secret: false },
                None => self.value(alternative, name),
            };
            is_secret |= reading.is_secret;
            let value_type = reading.value_type;
            if !types.contains(&value_type) {
                types.push(value_type);
            }
        }
        let value_type = if types.len() == 1 { types.remove(0) } else { Type::Union(types) };
        Reading { value_type, is_secret }
    }

    /// Adds an object to the provider's types, unless it is there already, and returns the type that refers to it.
    fn named_object(&mut self, schema: &Json, name: &str) -> Type {
        let (name, is_new) = self.unique_name(name, schema);
        if is_new {
            let object = self.object(schema, &name);
            self.types.objects.insert(name.clone(), object);
        }
        Type::Object(name)
    }

    /// Returns the name of the type with this schema, and whether it is new. It is `wanted`, unless another type has that.
    fn unique_name(&mut self, wanted: &str, schema: &Json) -> (String, bool) {
        let key = (wanted.to_owned(), schema.to_string());
        if let Some(name) = self.names.get(&key) {
            return (name.clone(), false);
        }
        let mut name = wanted.to_owned();
        let mut number = 1;
        while self.names.values().any(|taken| *taken == name) {
            number += 1;
            name = format!("{wanted}{number}");
        }
        self.names.insert(key, name.clone());
        (name, true)
    }

    /// Reads a struct's fields, those of the struct that it wraps, and those of the variants of an enum.
    fn object(&mut self, schema: &Json, name: &str) -> Object {
        let mut object = Object::default();
        if let Some((referenced, definition)) = self.definition(schema) {
            // A variant may wrap the very enum that it belongs to, whose fields are being read already.
            let marker = format!("fields of {referenced}");
            if !self.in_progress.contains(&marker) {
                self.in_progress.push(marker);
                object = self.object(&definition, &referenced.to_upper_camel_case());
                self.in_progress.pop();
            }
        }
        object.description = description(schema).or(object.description);
        object.is_open |= ["additionalProperties", "unevaluatedProperties"].iter().any(|key| is_set(&schema[key]));
        for (key, field) in schema["properties"].as_object().into_iter().flatten() {
            let is_required = schema["required"].as_array().is_some_and(|keys| keys.iter().any(|each| each == key));
            let property = self.property(field, &format!("{name}{}", key.to_upper_camel_case()), is_required);
            object.properties.insert(key.clone(), property);
        }
        for part in schema["allOf"].as_array().into_iter().flatten() {
            let part = self.object(part, name);
            object.is_open |= part.is_open;
            object.properties.extend(part.properties);
        }
        let variants: Vec<Object> = alternatives(schema).iter().map(|variant| self.object(variant, name)).collect();
        add_variants(&mut object, &variants);
        object
    }

    fn property(&mut self, field: &Json, name: &str, is_required: bool) -> Property {
        // A constant is the tag of an enum's variant, and each variant has another.
        let Reading { value_type, is_secret } = match field["const"] {
            Json::String(_) => Reading { value_type: Type::String, is_secret: false },
            _ => self.value(field, name),
        };
        let default = if field["default"].is_null() { None } else { Value::from_serde(&field["default"]).ok() };
        let is_deprecated = field["deprecated"] == true;
        Property { value_type, description: description(field), default, is_required, is_secret, is_deprecated }
    }
}

/// Adds the fields of an enum's variants to an object. A field is required only if every variant requires it.
fn add_variants(object: &mut Object, variants: &[Object]) {
    for variant in variants {
        object.is_open |= variant.is_open;
        for (key, property) in &variant.properties {
            let requires = |each: &Object| each.properties.get(key).is_some_and(|property| property.is_required);
            // One variant's default would be wrong for the others.
            let first = Property { is_required: variants.iter().all(requires), default: None, ..property.clone() };
            let merged = object.properties.entry(key.clone()).or_insert(first);
            merged.is_secret |= property.is_secret;
            if merged.value_type != property.value_type {
                merged.value_type = Type::Any;
            }
        }
    }
}

/// Returns the schemas of which a value has to match one, without that of null.
fn alternatives(schema: &Json) -> Vec<&Json> {
    let listed = ["oneOf", "anyOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    listed.filter(|alternative| alternative["type"] != "null").collect()
}

/// Returns the variants of an enum whose variants have no fields, and `None` for any other schema.
fn variants(schema: &Json) -> Option<Vec<Variant>> {
    if let Some(value) = schema["const"].as_str() {
        return Some(vec![Variant { value: value.into(), description: description(schema) }]);
    }
    if let Some(values) = schema["enum"].as_array() {
        let values = values.iter().filter(|value| !value.is_null());
        return values.map(|value| Some(Variant { value: value.as_str()?.into(), description: None })).collect();
    }
    // Variants that have doc comments are listed one by one.
    let mut all = Vec::new();
    for alternative in alternatives(schema) {
        all.extend(variants(alternative)?);
    }
    if all.is_empty() { None } else { Some(all) }
}

/// Returns the schema of a map's values, and `None` if this is no map.
fn map_values(schema: &Json) -> Option<&Json> {
    if !schema["properties"].is_null() {
        return None;
    }
    match schema["patternProperties"].as_object() {
        Some(patterns) => patterns.values().next(),
        None if is_set(&schema["additionalProperties"]) => Some(&schema["additionalProperties"]),
        None => None,
    }
}

/// Returns the one scalar type that a schema allows, or [`Type::Any`] if it allows none or several.
fn scalar(schema: &Json) -> Type {
    let scalars =
        [("boolean", Type::Boolean), ("integer", Type::Integer), ("number", Type::Number), ("string", Type::String)];
    let mut matching = scalars.into_iter().filter(|(name, _)| has_type(schema, name));
    match (matching.next(), matching.next()) {
        (Some((_, only)), None) => only,
        _ => Type::Any,
    }
}

/// Whether a schema allows this JSON type. That of an `Option` allows null as well.
fn has_type(schema: &Json, name: &str) -> bool {
    schema["type"] == name || schema["type"].as_array().is_some_and(|names| names.iter().any(|each| each == name))
}

/// Whether an item of a tuple is a secret.
fn tuple_has_secret(schema: &Json) -> bool {
    schema["prefixItems"].as_array().is_some_and(|items| items.iter().any(|item| item[SECRET] == true))
}

fn is_set(keyword: &Json) -> bool {
    !matches!(keyword, Json::Null | Json::Bool(false))
}

fn description(schema: &Json) -> Option<String> {
    schema["description"].as_str().or(schema["title"].as_str()).map(String::from)
}
