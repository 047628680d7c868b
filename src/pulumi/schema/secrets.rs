//! Finds the properties that a schema calls secret.
//!
//! Pulumi leaves this to each package's generated SDK, so a provider need not mark them. For example, the Terraform
//! bridge returns a data source's sensitive attributes unmarked.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::{PackageSchema, Section, referenced_type};
use crate::error::Error;
use crate::resource::Resource;
use crate::value::{Map, Value};

/// A resource, function or type. A type's properties count as its outputs.
pub(super) struct Definition {
    inputs: TypeSpec,
    outputs: TypeSpec,
}

/// The parts of a type that can lead to a secret.
#[derive(Default)]
struct TypeSpec {
    is_secret: bool,
    /// The token in `$ref`.
    reference: Option<String>,
    properties: HashMap<String, TypeSpec>,
    /// The type of an array's items.
    items: Option<Box<TypeSpec>>,
    /// The type of a map's values.
    additional_properties: Option<Box<TypeSpec>>,
    one_of: Vec<TypeSpec>,
}

impl Definition {
    /// Parses an entry of the schema.
    ///
    /// A part that has an unexpected shape is skipped, so that it cannot hide the secrets beside it.
    pub(super) fn parse(section: Section, json: &Json) -> Definition {
        if section == Section::Functions {
            return Definition { inputs: TypeSpec::parse(&json["inputs"]), outputs: TypeSpec::parse(&json["outputs"]) };
        }
        let inputs = TypeSpec { properties: parse_properties(&json["inputProperties"]), ..TypeSpec::default() };
        Definition { inputs, outputs: TypeSpec::parse(json) }
    }
}

impl TypeSpec {
    fn parse(json: &Json) -> TypeSpec {
        let nested = |key: &str| json.get(key).map(|inner| Box::new(TypeSpec::parse(inner)));
        TypeSpec {
            is_secret: json["secret"] == true,
            reference: json["$ref"].as_str().and_then(referenced_type),
            properties: parse_properties(&json["properties"]),
            items: nested("items"),
            additional_properties: nested("additionalProperties"),
            one_of: json["oneOf"].as_array().into_iter().flatten().map(TypeSpec::parse).collect(),
        }
    }

    /// Returns the type of the value under `key`, if this is an object or a map.
    fn member(&self, key: &str) -> Option<&TypeSpec> {
        self.properties.get(key).or(self.additional_properties.as_deref())
    }
}

fn parse_properties(json: &Json) -> HashMap<String, TypeSpec> {
    json.as_object().into_iter().flatten().map(|(name, spec)| (name.clone(), TypeSpec::parse(spec))).collect()
}

/// Which properties of a resource or function a map holds.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    Inputs,
    Outputs,
}

/// The secret properties of one resource or function.
#[derive(Clone, Copy)]
pub(crate) struct SecretProperties<'a> {
    pub(crate) schema: &'a PackageSchema,
    definition: Option<&'a Definition>,
}

/// Called with each secret that is found.
type OnSecret<'a> = &'a mut dyn FnMut(&mut Value);

impl PackageSchema {
    /// Returns the secret properties of the resource or function with this token. An unlisted token has none.
    pub(crate) fn secrets(&self, section: Section, token: &str) -> SecretProperties<'_> {
        SecretProperties { schema: self, definition: self.definition(section, token) }
    }
}

impl<'a> SecretProperties<'a> {
    /// Returns the map with its secret properties marked.
    pub(crate) fn marked(self, side: Side, mut map: Map) -> Map {
        self.for_each_unmarked(side, &mut map, &mut Value::mark_secret);
        map
    }

    /// Returns the resource with its secret inputs and outputs marked.
    pub(crate) fn marked_resource(self, mut resource: Resource) -> Resource {
        resource.inputs = self.marked(Side::Inputs, resource.inputs);
        resource.outputs = self.marked(Side::Outputs, resource.outputs);
        resource
    }

    /// Marks the state that an error carries, if any.
    pub(crate) fn mark_partial(self, mut error: Error) -> Error {
        if let Error::Failed(failure) = &mut error {
            failure.partial = failure.partial.take().map(|partial| self.marked_resource(partial));
        }
        error
    }

    /// Calls `on_secret` with each value that the schema calls secret, unless it is already marked, null or unknown.
    pub(crate) fn for_each_unmarked(self, side: Side, map: &mut Map, on_secret: OnSecret<'_>) {
        let Some(definition) = self.definition else { return };
        let spec = match side {
            Side::Inputs => &definition.inputs,
            Side::Outputs => &definition.outputs,
        };
        self.visit_map(vec![spec], map, on_secret);
        // A function that returns an array or a map puts it under an arbitrary key.
        if spec.items.is_some() || spec.additional_properties.is_some() {
            for value in map.values_mut() {
                self.visit(&[spec], value, on_secret);
            }
        }
    }

    /// Calls `on_secret` with the value if it is secret, and otherwise looks for secrets inside it.
    ///
    /// `specs` are all the types that the value may have. It is secret if any of them says so.
    fn visit(self, specs: &[&'a TypeSpec], value: &mut Value, on_secret: OnSecret<'_>) {
        match value {
            Value::Secret(_) | Value::Null | Value::Unknown => {}
            Value::Output(output) => self.visit(specs, &mut output.value, on_secret),
            _ if specs.iter().any(|spec| spec.is_secret) => on_secret(value),
            Value::Map(map) => self.visit_map(specs.to_vec(), map, on_secret),
            Value::List(items) => {
                let specs = self.expand(specs.to_vec());
                let item_specs: Vec<_> = specs.iter().filter_map(|spec| spec.items.as_deref()).collect();
                if !item_specs.is_empty() {
                    for item in items {
                        self.visit(&item_specs, item, on_secret);
                    }
                }
            }
            _ => {}
        }
    }

    fn visit_map(self, specs: Vec<&'a TypeSpec>, map: &mut Map, on_secret: OnSecret<'_>) {
        let specs = self.expand(specs);
        let mut member_specs = Vec::new();
        for (key, value) in map {
            member_specs.clear();
            member_specs.extend(specs.iter().filter_map(|spec| spec.member(key)));
            if !member_specs.is_empty() {
                self.visit(&member_specs, value, on_secret);
            }
        }
    }

    /// Returns these types and all that they reach through `$ref` and `oneOf`. Each is visited once, so a cycle ends.
    fn expand(self, mut pending: Vec<&'a TypeSpec>) -> Vec<&'a TypeSpec> {
        let mut all: Vec<&TypeSpec> = Vec::new();
        while let Some(spec) = pending.pop() {
            if all.iter().any(|seen| std::ptr::eq(*seen, spec)) {
                continue;
            }
            all.push(spec);
            pending.extend(&spec.one_of);
            if let Some(token) = &spec.reference
                && let Some(definition) = self.schema.definition(Section::Types, token)
            {
                pending.push(&definition.outputs);
            }
        }
        all
    }
}
