//! The decoded form of one entry in a schema, which is the same for both ecosystems.

use std::collections::BTreeMap;

use crate::value::Value;

/// Properties, by name.
pub type Properties = BTreeMap<String, Property>;

/// A type of resource, a data source, a function, or a provider's configuration.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Definition {
    /// Its full token. This is empty for a configuration.
    pub token: String,
    /// Its documentation, which may be Markdown or empty.
    pub description: String,
    /// Present if it is deprecated. The text says why, and may be empty.
    pub deprecation: Option<String>,
    /// The version of a Terraform resource's state. It is 0 for anything else.
    pub version: i64,
    /// What a caller may give.
    pub inputs: Properties,
    /// What the provider returns. A Terraform resource or data source returns all of its attributes and blocks, inputs
    /// included. A function that returns one value has it here as `result`.
    pub outputs: Properties,
    /// The names of a function's inputs in order, if they have one. A variadic parameter comes last, and is a list.
    pub parameters: Vec<String>,
    /// The attributes that identify a Terraform resource, if its type has an identity. An import needs those that are
    /// `required`.
    pub identity: Properties,
}

/// An input, an output, or a member of an object. Terraform calls it an attribute or a nested block.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Property {
    /// Its type.
    pub kind: PropertyType,
    /// It has to be given. For a Pulumi output, it is always returned.
    pub required: bool,
    /// The provider fills it in, if it is not given.
    pub computed: bool,
    /// Only the provider sets it, so it cannot be given.
    pub read_only: bool,
    /// Its value is a secret. Terraform calls that sensitive.
    pub secret: bool,
    /// It is sent to the provider, and never kept in a state.
    pub write_only: bool,
    /// The schema says that a change to it replaces the resource. `false` promises nothing: only some Pulumi schemas
    /// say this, and a Terraform provider says it only in a plan.
    pub forces_replacement: bool,
    /// The value that it has if it is not given. Only Pulumi's schemas state one.
    pub default: Option<Value>,
    /// Its documentation, which may be Markdown or empty.
    pub description: String,
    /// Present if it is deprecated. The text says why, and may be empty.
    pub deprecation: Option<String>,
    /// Present if it is one of Terraform's nested blocks. Its type is then an object, or a list, set or map of objects.
    pub block: Option<Block>,
}

/// How many members a nested block may have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// The fewest.
    pub min_items: usize,
    /// The most, or `None` for any number.
    pub max_items: Option<usize>,
}

/// The type of a [`Property`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum PropertyType {
    /// Any value. This also stands for a type that another package defines, or that provhost does not know.
    #[default]
    Any,
    /// True or false.
    Bool,
    /// A whole number. Only Pulumi has this type.
    Integer,
    /// Any number.
    Number,
    /// A string.
    String,
    /// A Pulumi asset or archive.
    Asset,
    /// A Pulumi archive.
    Archive,
    /// Items of one type, in order.
    List(Box<PropertyType>),
    /// Items of one type, with no order and no duplicates.
    Set(Box<PropertyType>),
    /// Values of one type, under any keys.
    Map(Box<PropertyType>),
    /// Exactly this many items, each with its own type.
    Tuple(Vec<PropertyType>),
    /// These properties.
    Object(Properties),
    /// One of these values.
    Enum(Vec<Value>),
    /// A value of any of these types.
    OneOf(Vec<PropertyType>),
    /// A reference to a Pulumi resource of the type with this token.
    Resource(String),
    /// The object or enum that [`Schema::named_type`](super::Schema::named_type) returns for this token. It is not
    /// written out here, because a Pulumi type may contain itself.
    Named(String),
}

/// Returns the name under which a Terraform function's argument is given. The protocol does not require a parameter to
/// have a name, so the first may be `param1`.
pub(crate) fn parameter_name(declared: &str, index: usize) -> String {
    if declared.is_empty() { format!("param{}", index + 1) } else { declared.into() }
}
