//! Marks or removes the fields of a value that its schema calls sensitive or write-only.

use super::{Attribute, Schema};
use crate::value::{Map, Value};

impl Schema {
    /// Marks each sensitive or write-only field as a secret, at any depth.
    pub(crate) fn mark_secret_fields(&self, object: &mut Map) {
        self.edit_fields(object, &Attribute::holds_secret, &Attribute::mark_if_secret);
    }

    /// Sets each write-only field to null, as it is in a state.
    pub(crate) fn clear_write_only(&self, object: &mut Map) {
        self.clear_fields(object, |field| field.write_only);
    }

    /// Returns whether a configuration has a secret in a field that is neither sensitive nor write-only.
    ///
    /// Where the schema does expect a secret, as in `tls_public_key`'s private key, the provider's author has decided
    /// which results are sensitive.
    pub(crate) fn has_unexpected_secret(&self, config: &Map) -> bool {
        let mut rest = config.clone();
        self.clear_fields(&mut rest, |field| field.sensitive || field.write_only);
        rest.values().any(Value::contains_secret)
    }

    /// Removes each write-only field from a resource's inputs, together with its key.
    pub(crate) fn remove_write_only(&self, inputs: &mut Map) {
        if !self.any_field(inputs, &|field, _| field.write_only) {
            return;
        }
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
    /// Whether this field is sensitive or write-only, and has a value. A null reveals nothing.
    fn holds_secret(&self, value: &Value) -> bool {
        (self.sensitive || self.write_only) && !value.is_null()
    }

    /// Marks the value if this field [holds a secret](Self::holds_secret).
    pub(super) fn mark_if_secret(&self, value: &mut Value) {
        if self.holds_secret(value) {
            value.mark_secret();
        }
    }
}
