//! Decides whether the values of one type are also values of another.

use crate::provider::schema::PropertyType;
use crate::{Schema, Value};

/// Whether a value may be converted to fit, as Terraform does with what a user writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Conversion {
    None,
    Terraform,
}

/// A type, with the schema in which its names are looked up.
#[derive(Clone, Copy)]
pub(super) struct SchemaType<'a> {
    pub(super) schema: &'a Schema,
    pub(super) kind: &'a PropertyType,
}

impl<'a> SchemaType<'a> {
    /// Returns whether each value of this type is one of `other` too.
    ///
    /// Any object fits any other, and a named type fits the one that has its name. Their properties are compared
    /// apart, one by one. So this never follows a type that contains itself.
    pub(super) fn fits(self, other: SchemaType<'a>, conversion: Conversion) -> bool {
        use PropertyType::*;
        let fits = |from, to| SchemaType { kind: from, ..self }.fits(SchemaType { kind: to, ..other }, conversion);
        let converts = conversion == Conversion::Terraform;
        match (self.kind, other.kind) {
            (_, Any) | (Integer, Number) | (Archive, Asset) | (Object(_), Object(_)) => true,
            (OneOf(alternatives), to) => alternatives.iter().all(|from| fits(from, to)),
            (from, OneOf(alternatives)) => alternatives.iter().any(|to| fits(from, to)),
            (List(from), List(to)) | (Set(from), Set(to)) | (Map(from), Map(to)) => fits(from, to),
            (List(from), Set(to)) | (Set(from), List(to)) => converts && fits(from, to),
            (Bool | Number, String) => converts,
            (Tuple(from), Tuple(to)) => from.len() == to.len() && from.iter().zip(to).all(|(from, to)| fits(from, to)),
            (Named(from), Named(to)) => from == to,
            (Enum(values), to) => values.iter().all(|value| is_value_of(value, to)),
            (Named(token), to) => match self.schema.named_type(token).as_deref() {
                Ok(Enum(values)) => values.iter().all(|value| is_value_of(value, to)),
                _ => false,
            },
            (from, to) => from == to,
        }
    }

    /// Returns its name. If that would only say `object`, the token of the Pulumi type says more.
    pub(super) fn name(self) -> String {
        let name = self.schema.type_name(self.kind);
        match innermost(self.kind) {
            PropertyType::Named(token) => format!("{name} ({token})"),
            _ => name,
        }
    }
}

fn is_value_of(value: &Value, kind: &PropertyType) -> bool {
    match kind {
        PropertyType::Enum(values) => values.contains(value),
        PropertyType::String => value.as_str().is_some(),
        PropertyType::Bool => value.as_bool().is_some(),
        PropertyType::Integer => value.as_i64().is_some(),
        PropertyType::Number => value.as_f64().is_some(),
        _ => false,
    }
}

/// Returns the type of the items in a list, set or map, however deeply those are nested. Any other type is its own.
pub(super) fn innermost(kind: &PropertyType) -> &PropertyType {
    match kind {
        PropertyType::List(item) | PropertyType::Set(item) | PropertyType::Map(item) => innermost(item),
        other => other,
    }
}

/// Returns the tokens of the Pulumi types that a type refers to directly.
pub(super) fn named_types(kind: &PropertyType) -> Vec<&str> {
    match innermost(kind) {
        PropertyType::Named(token) => vec![token],
        PropertyType::OneOf(alternatives) => alternatives.iter().flat_map(named_types).collect(),
        _ => Vec::new(),
    }
}
