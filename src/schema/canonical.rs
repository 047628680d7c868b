//! Puts a value in the one form in which `==` can compare it with another of the same schema.

use std::cmp::Ordering;

use super::{Attribute, Nesting, Schema};
use crate::value::{BorrowedPath, Map, Type, Value, unmarked};

impl Schema {
    /// Returns the object without secret marks, with its sets sorted, and with empty collections for null blocks.
    pub(crate) fn canonical(&self, object: &Map) -> Map {
        let mut canonical = object.iter().map(|(name, value)| (name.clone(), unmarked(value))).collect();
        self.edit_fields(&mut canonical, &may_not_be_canonical, &make_canonical);
        canonical
    }
}

/// Whether [`make_canonical`] may have anything to change in a field's value.
fn may_not_be_canonical(field: &Attribute, value: &Value) -> bool {
    match &field.nested {
        Some(nested) => nested.nesting == Nesting::Set || (nested.block_count.is_some() && value.is_null()),
        None => value.children().next().is_some() && has_set(&field.kind),
    }
}

fn has_set(kind: &Type) -> bool {
    match kind {
        Type::Set(_) => true,
        Type::List(inner) | Type::Map(inner) => has_set(inner),
        Type::Object(attributes) => attributes.values().any(has_set),
        Type::Tuple(items) => items.iter().any(has_set),
        _ => false,
    }
}

/// Makes one field's value canonical. The fields nested in it are canonical already.
fn make_canonical(field: &Attribute, value: &mut Value) {
    let Some(nested) = &field.nested else {
        sort_sets_within(&field.kind, value);
        return;
    };
    let is_null_block = nested.block_count.is_some() && value.is_null();
    match nested.nesting {
        // SDKv2 does not tell a null collection of blocks from an empty one.
        Nesting::List | Nesting::Set | Nesting::Map if is_null_block => {
            *value = nested.conform(&Value::Null, &BorrowedPath::ROOT, &mut Vec::new());
        }
        Nesting::Set => sort_set(value),
        _ => {}
    }
}

/// Sorts every set in a plain attribute's value, innermost first.
fn sort_sets_within(kind: &Type, value: &mut Value) {
    match (kind, &mut *value) {
        (Type::List(item_type) | Type::Set(item_type) | Type::Map(item_type), _) if !item_type.is_primitive() => {
            for item in value.children_mut() {
                sort_sets_within(item_type, item);
            }
        }
        (Type::Object(types), Value::Map(object)) => {
            for (attribute_type, attribute) in types.values().zip(object.values_mut()) {
                sort_sets_within(attribute_type, attribute);
            }
        }
        (Type::Tuple(types), Value::List(items)) => {
            for (item_type, item) in types.iter().zip(items) {
                sort_sets_within(item_type, item);
            }
        }
        _ => {}
    }
    if matches!(kind, Type::Set(_)) {
        sort_set(value);
    }
}

/// Sorts a set in the order in which Terraform shows numbers and strings, and removes its duplicates.
fn sort_set(set: &mut Value) {
    /// An item with its sort keys, so that each key is computed only once.
    struct Keyed {
        number: Option<f64>,
        text: String,
        item: Value,
    }

    let Value::List(items) = set else { return };
    let mut sorted: Vec<Keyed> =
        items.drain(..).map(|item| Keyed { number: item.as_f64(), text: item.to_string(), item }).collect();
    sorted.sort_by(|first, second| match (first.number, second.number) {
        (Some(first), Some(second)) => first.total_cmp(&second),
        (Some(_), None) => Ordering::Less,
        (None, Some(_)) => Ordering::Greater,
        (None, None) => first.text.cmp(&second.text),
    });
    items.extend(sorted.into_iter().map(|keyed| keyed.item));
    // Two unknowns may turn out to differ, so both stay.
    items.dedup_by(|second, first| first == second && !first.contains_unknown());
}
