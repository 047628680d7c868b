//! The types of one resource's inputs and outputs, and ways to walk values along them.

use std::collections::HashMap;
use std::sync::Arc;

use crate::provider::Conventions;
use crate::provider::schema::{Definition, Property, PropertyType};
use crate::value::{PathStep, PropertyPath};
use crate::{Map, Result, Schema, Value};

/// What a provider's schema says about one type of resource.
pub(in crate::testing) struct Shape {
    /// An object, or `Any` if the provider has no schema.
    pub(in crate::testing) inputs: PropertyType,
    pub(in crate::testing) outputs: PropertyType,
    pub(in crate::testing) conventions: Conventions,
    /// The named types that the inputs and outputs refer to, by token.
    named: HashMap<String, Arc<PropertyType>>,
}

/// What the schema says about one place in a value.
#[derive(Clone, Copy)]
pub(in crate::testing) struct Place<'a> {
    /// Its type, which is never `Named`.
    pub(in crate::testing) kind: &'a PropertyType,
    /// The innermost property that it is, or that it is an item of.
    pub(in crate::testing) property: Option<&'a Property>,
    /// Whether it is an item of a list or map, and not the property itself.
    pub(in crate::testing) is_item: bool,
    /// Whether it, or anything that holds it, is secret or write-only.
    pub(in crate::testing) is_secret: bool,
    /// Whether the provider is at fault if it shows this. Unlike `is_secret`, that is not so for the members of a
    /// write-only object, which have to be write-only even if they are only names.
    pub(in crate::testing) is_sensitive: bool,
}

impl Shape {
    pub(in crate::testing) fn new(schema: &Schema, token: &str) -> Result<Shape> {
        let Definition { inputs, outputs, .. } = Definition::clone(&*schema.resource(token)?);
        let inputs = PropertyType::Object(inputs);
        let outputs = PropertyType::Object(outputs);
        let mut tokens = Vec::new();
        collect_named(&inputs, &mut tokens);
        collect_named(&outputs, &mut tokens);
        let mut named = HashMap::new();
        while let Some(token) = tokens.pop() {
            // A type that the schema refers to and lacks counts as `Any`.
            if !named.contains_key(&token)
                && let Ok(kind) = schema.named_type(&token)
            {
                collect_named(&kind, &mut tokens);
                named.insert(token, kind);
            }
        }
        Ok(Shape { inputs, outputs, conventions: schema.conventions(), named })
    }

    /// Returns the shape for a Pulumi provider that does not describe the type.
    pub(in crate::testing) fn without_schema() -> Shape {
        let conventions = Conventions::Pulumi;
        Shape { inputs: PropertyType::Any, outputs: PropertyType::Any, conventions, named: HashMap::new() }
    }

    pub(in crate::testing) fn is_terraform(&self) -> bool {
        self.conventions == Conventions::Terraform
    }

    /// Returns what the schema says about a path into a value of the type `root`.
    pub(in crate::testing) fn place<'a>(&'a self, root: &'a PropertyType, path: &PropertyPath) -> Place<'a> {
        path.steps().iter().fold(Place::root(root), |place, step| self.step(place, step))
    }

    /// Returns the place that is one step inside another. Its type is `Any` if the schema does not say.
    pub(in crate::testing) fn step<'a>(&'a self, place: Place<'a>, step: &PathStep) -> Place<'a> {
        let item = |kind| Place { kind: self.resolve(kind), is_item: true, ..place };
        match (place.kind, step) {
            (PropertyType::Object(properties), PathStep::Key(name)) => match properties.get(name) {
                Some(property) => Place {
                    kind: self.resolve(&property.kind),
                    property: Some(property),
                    is_item: false,
                    is_secret: place.is_secret || property.secret || property.write_only,
                    is_sensitive: place.is_sensitive
                        || property.secret
                        || (property.write_only && !place.is_secret && property.kind == PropertyType::String),
                },
                None => Place { kind: &PropertyType::Any, property: None, is_item: false, ..place },
            },
            (PropertyType::List(kind) | PropertyType::Set(kind), PathStep::Index(_)) => item(kind),
            // A block that is written once is a list of one.
            (PropertyType::List(kind) | PropertyType::Set(kind), PathStep::Key(_)) => self.step(item(kind), step),
            (PropertyType::Map(kind), PathStep::Key(_)) => item(kind),
            (PropertyType::Tuple(kinds), PathStep::Index(index)) if *index < kinds.len() => item(&kinds[*index]),
            _ => item(&PropertyType::Any),
        }
    }

    pub(in crate::testing) fn resolve<'a>(&'a self, kind: &'a PropertyType) -> &'a PropertyType {
        match kind {
            PropertyType::Named(token) => self.named.get(token).map_or(&PropertyType::Any, |kind| kind),
            _ => kind,
        }
    }
}

impl<'a> Place<'a> {
    pub(in crate::testing) fn root(kind: &'a PropertyType) -> Place<'a> {
        Place { kind, property: None, is_item: false, is_secret: false, is_sensitive: false }
    }

    /// Whether it is one of Terraform's nested blocks, or a member of one. Neither can be null.
    pub(in crate::testing) fn is_block(&self) -> bool {
        self.property.is_some_and(|property| property.block.is_some())
    }

    pub(in crate::testing) fn is_required(&self) -> bool {
        !self.is_item && self.property.is_some_and(|property| property.required)
    }
}

fn collect_named(kind: &PropertyType, tokens: &mut Vec<String>) {
    match kind {
        PropertyType::Named(token) => tokens.push(token.clone()),
        PropertyType::List(item) | PropertyType::Set(item) | PropertyType::Map(item) => collect_named(item, tokens),
        PropertyType::Tuple(kinds) | PropertyType::OneOf(kinds) => {
            for kind in kinds {
                collect_named(kind, tokens);
            }
        }
        PropertyType::Object(properties) => {
            for property in properties.values() {
                collect_named(&property.kind, tokens);
            }
        }
        _ => {}
    }
}

/// One of the values inside a map, at any depth.
pub(in crate::testing) struct Node<'a> {
    pub(in crate::testing) path: PropertyPath,
    /// The value, without its own secret mark.
    pub(in crate::testing) value: &'a Value,
    /// Whether it, or anything that holds it, is marked as secret.
    pub(in crate::testing) is_marked: bool,
}

/// Returns every value inside a map. Each comes before those that it holds.
pub(in crate::testing) fn nodes(map: &Map) -> Vec<Node<'_>> {
    let mut nodes = Vec::new();
    for (key, value) in map {
        add_nodes(PropertyPath::key(key), value, false, &mut nodes);
    }
    nodes
}

fn add_nodes<'a>(path: PropertyPath, value: &'a Value, is_in_secret: bool, nodes: &mut Vec<Node<'a>>) {
    let is_marked = is_in_secret || value.is_secret();
    nodes.push(Node { path: path.clone(), value: value.expose(), is_marked });
    match value.expose() {
        Value::Map(map) => {
            for (key, entry) in map {
                add_nodes(child(&path, PathStep::Key(key.clone())), entry, is_marked, nodes);
            }
        }
        Value::List(items) => {
            for (index, item) in items.iter().enumerate() {
                add_nodes(child(&path, PathStep::Index(index)), item, is_marked, nodes);
            }
        }
        _ => {}
    }
}

pub(in crate::testing) fn child(path: &PropertyPath, step: PathStep) -> PropertyPath {
    path.steps().iter().cloned().chain([step]).collect()
}

/// Returns the keys in a path, without its indexes.
pub(in crate::testing) fn keys(path: &PropertyPath) -> impl DoubleEndedIterator<Item = &str> {
    path.steps().iter().filter_map(|step| match step {
        PathStep::Key(key) => Some(key.as_str()),
        PathStep::Index(_) => None,
    })
}
