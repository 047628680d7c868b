//! One field of a schema: a plain attribute, a nested attribute or a nested block.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::Schema;
use crate::value::{Map, Type, Value};

/// A check that was added with [`Attribute::validate`].
type AttributeCheck = Arc<dyn Fn(&Value) -> Result<(), String> + Send + Sync>;

/// One attribute of a [`Schema`]. It is optional unless it is made [`required`](Attribute::required).
#[derive(Clone)]
#[must_use]
pub struct Attribute {
    pub(crate) kind: Type,
    /// Present for a nested attribute or a nested block.
    pub(crate) nested: Option<Box<Nested>>,
    pub(crate) description: String,
    pub(crate) required: bool,
    /// A field that is neither required nor optional cannot be given: only the provider sets it.
    pub(crate) optional: bool,
    /// The provider fills it in when the configuration leaves it null.
    pub(crate) computed: bool,
    pub(crate) sensitive: bool,
    /// It is sent in a configuration, and never kept in a state.
    pub(crate) write_only: bool,
    pub(crate) deprecated: bool,
    /// A single item is accepted in place of a list.
    pub(super) promote: bool,
    pub(super) default: Option<Value>,
    /// The names of the attributes that may not be given together with this one.
    pub(super) conflicts: Vec<String>,
    pub(super) checks: Vec<AttributeCheck>,
}

/// What a nested attribute or a nested block holds.
#[derive(Clone, Debug)]
pub(crate) struct Nested {
    pub(crate) nesting: Nesting,
    /// The schema of each member.
    pub(crate) schema: Schema,
    /// How many members a block may have. `None` for a nested attribute.
    pub(crate) block_count: Option<RangeInclusive<usize>>,
}

/// How a nested field holds its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Nesting {
    /// One member, or null.
    Single,
    /// One member. If it is not given, it is a member with nothing set.
    Group,
    List,
    Set,
    Map,
}

impl Attribute {
    /// Returns an optional attribute of this type.
    pub fn new(kind: Type) -> Attribute {
        Attribute {
            kind,
            nested: None,
            description: String::new(),
            required: false,
            optional: true,
            computed: false,
            sensitive: false,
            write_only: false,
            deprecated: false,
            promote: false,
            default: None,
            conflicts: Vec::new(),
            checks: Vec::new(),
        }
    }

    /// Returns an optional string.
    pub fn string() -> Attribute {
        Attribute::new(Type::String)
    }

    /// Returns an optional number.
    pub fn number() -> Attribute {
        Attribute::new(Type::Number)
    }

    /// Returns an optional boolean.
    pub fn bool() -> Attribute {
        Attribute::new(Type::Bool)
    }

    /// Requires that the attribute is given, and is not null.
    pub fn required(self) -> Attribute {
        Attribute { required: true, optional: false, ..self }
    }

    /// Sets the value that the attribute has when it is not given.
    pub fn default(self, value: impl Into<Value>) -> Attribute {
        Attribute { default: Some(value.into()), ..self }
    }

    /// Makes the value a secret, which is masked in output and errors.
    pub fn sensitive(self) -> Attribute {
        Attribute { sensitive: true, ..self }
    }

    /// Accepts a single item in place of a list, so that `"a"` means `["a"]`.
    ///
    /// The attribute must be a list or set of strings, numbers or booleans.
    pub fn promote(self) -> Attribute {
        Attribute { promote: true, ..self }
    }

    /// Refuses a configuration that gives both this attribute and the other one.
    pub fn conflicts_with(mut self, other: &str) -> Attribute {
        self.conflicts.push(other.into());
        self
    }

    /// Adds a check of the value, which returns the reason if it refuses one.
    ///
    /// The check sees the value converted to its type and without secret marks. It is skipped for a value that is
    /// null or that contains an unknown.
    pub fn validate(mut self, check: impl Fn(&Value) -> Result<(), String> + Send + Sync + 'static) -> Attribute {
        self.checks.push(Arc::new(check));
        self
    }

    /// Sets the description that a served provisioner's schema shows.
    pub fn describe(self, description: &str) -> Attribute {
        Attribute { description: description.into(), ..self }
    }

    /// Returns the attribute's type.
    pub fn kind(&self) -> &Type {
        &self.kind
    }

    /// Returns whether the attribute must be given.
    pub fn is_required(&self) -> bool {
        self.required
    }

    /// Returns whether the value is a secret.
    pub fn is_sensitive(&self) -> bool {
        self.sensitive
    }

    /// Returns an optional attribute whose members have a schema of their own. Only protocol 6 has these.
    pub(crate) fn nested_attribute(nesting: Nesting, schema: Schema) -> Attribute {
        let kind = nesting.collection_of(schema.implied_type());
        Attribute { nested: Some(Box::new(Nested { nesting, schema, block_count: None })), ..Attribute::new(kind) }
    }

    /// Returns a nested block. Unlike an attribute, a list, set or map of blocks that is not given is empty, not null.
    pub(crate) fn nested_block(nesting: Nesting, schema: Schema, count: RangeInclusive<usize>) -> Attribute {
        let kind = match nesting.collection_of(schema.implied_type()) {
            // The members may differ in type, which a list type or a map type cannot express.
            kind @ (Type::List(_) | Type::Map(_)) if kind.has_dynamic() => Type::Dynamic,
            kind => kind,
        };
        let nested = Nested { nesting, schema, block_count: Some(count) };
        Attribute { nested: Some(Box::new(nested)), ..Attribute::new(kind) }
    }

    /// Returns how many members this may have, or `None` if it is not a block.
    pub(crate) fn block_count(&self) -> Option<&RangeInclusive<usize>> {
        self.nested.as_ref()?.block_count.as_ref()
    }

    /// Returns whether a configuration may give this field.
    pub(crate) fn is_configurable(&self) -> bool {
        self.required || self.optional
    }

    /// Returns the type that this field has on Terraform's wire.
    ///
    /// A promoted attribute is dynamic there, or Terraform would refuse a single item before we could make it a list.
    pub(crate) fn wire_type(&self) -> Type {
        if self.promote { Type::Dynamic } else { self.kind.clone() }
    }
}

impl fmt::Debug for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut debug = f.debug_struct("Attribute");
        debug.field("kind", &self.kind).field("required", &self.required).field("sensitive", &self.sensitive);
        if let Some(nested) = &self.nested {
            debug.field("nested", nested);
        }
        debug.finish_non_exhaustive()
    }
}

impl Nesting {
    /// Returns the type of a field that holds members of this type.
    fn collection_of(self, member: Type) -> Type {
        match self {
            Nesting::Single | Nesting::Group => member,
            Nesting::List => member.list(),
            Nesting::Set => member.set(),
            Nesting::Map => member.map(),
        }
    }

    /// Returns the members in a nested field's value, looking inside secrets. One object counts as a list of one.
    pub(crate) fn members_mut(self, value: &mut Value) -> Vec<&mut Map> {
        match (self, value) {
            (_, Value::Secret(inner)) => self.members_mut(inner),
            (Nesting::Map, Value::Map(map)) => {
                map.values_mut().flat_map(|member| Nesting::Single.members_mut(member)).collect()
            }
            (_, Value::List(items)) => {
                items.iter_mut().flat_map(|member| Nesting::Single.members_mut(member)).collect()
            }
            (_, Value::Map(member)) => vec![member],
            _ => Vec::new(),
        }
    }

    /// Returns whether any of the members that [`members_mut`](Self::members_mut) finds passes `test`.
    pub(super) fn any_member(self, value: &Value, test: &dyn Fn(&Map) -> bool) -> bool {
        match (self, value.expose()) {
            (Nesting::Map, Value::Map(map)) => map.values().any(|member| Nesting::Single.any_member(member, test)),
            (_, Value::List(items)) => items.iter().any(|member| Nesting::Single.any_member(member, test)),
            (_, Value::Map(member)) => test(member),
            _ => false,
        }
    }
}
