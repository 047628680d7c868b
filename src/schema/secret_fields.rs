//! Marks or removes the fields of a value that its schema calls sensitive or write-only.

use super::{Attribute, Schema};
use crate::value::{Map, Value};

impl Schema {
    /// Marks each sensitive or write-only field as a secret, at any depth.
    pub(crate) fn mark_secret_fields(&self, object: &mut Map) {
        self.visit_fields(object, &mut Attribute::mark_if_secret);
    }

    /// Sets each write-only field to null, as it is in a state.
    pub(crate) fn clear_write_only(&self, object: &mut Map) {
        self.visit_fields(object, &mut |field, value| {
            if field.write_only {
                *value = Value::Null;
            }
        });
    }

    /// Returns whether a configuration has a secret in a field that is neither sensitive nor write-only.
    ///
    /// Where the schema does expect a secret, as in `tls_public_key`'s private key, the provider's author has decided
    /// which results are sensitive.
    pub(crate) fn has_unexpected_secret(&self, config: &Map) -> bool {
        let mut rest = config.clone();
        self.visit_fields(&mut rest, &mut |field, value| {
            if field.sensitive || field.write_only {
                *value = Value::Null;
            }
        });
        rest.values().any(Value::contains_secret)
    }

    /// Removes each write-only field from a resource's inputs, together with its key.
    pub(crate) fn remove_write_only(&self, inputs: &mut Map) {
        inputs.retain(|name, value| {
            let Some(field) = self.field(name) else { return true };
            if let Some(nested) = &field.nested {
                for member in nested.nesting.members_mut(value) {
                    nested.schema.remove_write_only(member);
                }
            }
            !field.write_only
        });
    }
}

impl Attribute {
    /// Marks the value if this field is sensitive or write-only. A null reveals nothing, and is left as it is.
    pub(super) fn mark_if_secret(&self, value: &mut Value) {
        if (self.sensitive || self.write_only) && !value.is_null() {
            value.mark_secret();
        }
    }
}
