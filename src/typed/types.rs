//! What is known of a typed provider's types, in the terms of Pulumi's type system.
//!
//! `json_schema` derives this from the Rust types. `conform` checks values against it, and `pulumi_schema` writes it out.

use std::collections::BTreeMap;

use crate::value::{Map, Value};

/// The types of a whole provider.
#[derive(Default)]
pub(super) struct Schema {
    pub(super) config: Object,
    /// The configuration keys whose change replaces every resource.
    pub(super) config_replaces: Vec<String>,
    /// The resource types, by token.
    pub(super) resources: BTreeMap<String, ResourceSchema>,
    /// The functions, by token.
    pub(super) functions: BTreeMap<String, Signature>,
    pub(super) types: Types,
}

/// What a resource or function takes and returns.
pub(super) struct Signature {
    pub(super) inputs: Object,
    pub(super) outputs: Object,
}

/// A resource's signature, and the constants of its [`ResourceType`](super::ResourceType).
pub(super) struct ResourceSchema {
    pub(super) signature: Signature,
    pub(super) replaces: &'static [&'static str],
    pub(super) stable: &'static [&'static str],
    pub(super) delete_before_replace: bool,
}

/// The nested structs and enums, by name.
#[derive(Default)]
pub(super) struct Types {
    pub(super) objects: BTreeMap<String, Object>,
    pub(super) enums: BTreeMap<String, Enum>,
}

/// The type of one value.
#[derive(Clone, PartialEq)]
pub(super) enum Type {
    Any,
    Boolean,
    Integer,
    Number,
    String,
    List(Box<Type>),
    Map(Box<Type>),
    /// The object of this name in [`Types`].
    Object(String),
    /// The enum of this name in [`Types`].
    Enum(String),
    Union(Vec<Type>),
}

/// A struct.
#[derive(Default)]
pub(super) struct Object {
    pub(super) description: Option<String>,
    pub(super) properties: BTreeMap<String, Property>,
    /// Whether it takes other keys too, as a struct with a flattened map does.
    pub(super) is_open: bool,
}

/// A field of a struct.
#[derive(Clone)]
pub(super) struct Property {
    pub(super) value_type: Type,
    pub(super) description: Option<String>,
    pub(super) default: Option<Value>,
    pub(super) is_required: bool,
    pub(super) is_secret: bool,
    pub(super) is_deprecated: bool,
}

/// An enum whose variants have no fields.
pub(super) struct Enum {
    pub(super) description: Option<String>,
    pub(super) variants: Vec<Variant>,
}

pub(super) struct Variant {
    pub(super) value: String,
    pub(super) description: Option<String>,
}

impl Object {
    /// Returns the entries of a map that this object has a place for.
    pub(super) fn select(&self, map: &Map) -> Map {
        let mut selected = map.clone();
        selected.retain(|key, _| self.is_open || self.properties.contains_key(key));
        selected
    }
}
