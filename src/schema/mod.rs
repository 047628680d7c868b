//! Terraform's block schema: what a configuration or a state may hold. Providers and provisioners share it.
//!
//! A [`Schema`] has named *fields*. Each is an attribute or a nested block, and both are held as an [`Attribute`],
//! since nearly every rule treats them alike. A nested block or nested attribute has a schema of its own, and the
//! objects in its value are its *members*.
//!
//! | Module | Job |
//! |---|---|
//! | [`attribute`] | One field |
//! | [`conform`] | Converts a configuration to its schema, and reports what does not fit |
//! | [`canonical`] | Puts a value in the one form in which `==` can compare it |
//! | [`secret_fields`] | Marks or removes the sensitive and write-only fields of a value |
//! | [`self_check`] | Finds the mistakes in a schema that was written by hand |
//!
//! `terraform::wire::schema` reads a schema from a plugin's messages, and writes one to them.

mod attribute;
mod canonical;
mod conform;
mod secret_fields;
mod self_check;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use attribute::Attribute;
pub(crate) use attribute::{Nested, Nesting};

use crate::error::Problem;
use crate::value::{Map, Type, Value};

/// A check that was added with [`Schema::validate`].
type SchemaCheck = Arc<dyn Fn(&Map) -> Vec<Problem> + Send + Sync>;

/// The attributes of a configuration or connection, and the rules between them.
///
/// ```
/// use provhost::provisioner::{Attribute, Schema};
/// use provhost::value::Type;
///
/// let schema = Schema::new()
///     .attribute("urls", Attribute::new(Type::String.list()).required().promote())
///     .attribute("tries", Attribute::number().default(3));
/// let config = schema.conform(&provhost::props! { "urls": "http://localhost" })?;
/// assert_eq!(config, provhost::props! { "urls": ["http://localhost"], "tries": 3 });
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Schema {
    attributes: BTreeMap<String, Attribute>,
    /// The nested blocks. Only a schema that was read from a plugin has any. No attribute has the name of one.
    blocks: BTreeMap<String, Attribute>,
    /// The schema of a provisioner's connection, if it has one. A plugin does not tell us its own.
    pub(crate) connection: Option<Box<Schema>>,
    /// The names that were given to [`Schema::attribute`] twice, for [`Schema::self_check`] to report.
    duplicate_names: Vec<String>,
    /// The lists of attribute names that were given to [`Schema::exactly_one_of`].
    choices: Vec<Vec<String>>,
    checks: Vec<SchemaCheck>,
}

impl Schema {
    /// Returns a schema with no attributes.
    pub fn new() -> Schema {
        Schema::default()
    }

    /// Adds an attribute.
    pub fn attribute(mut self, name: &str, attribute: Attribute) -> Schema {
        if self.attributes.insert(name.into(), attribute).is_some() {
            self.duplicate_names.push(name.into());
        }
        self
    }

    /// Requires that exactly one of these attributes is given.
    pub fn exactly_one_of(mut self, names: &[&str]) -> Schema {
        self.choices.push(names.iter().map(|name| name.to_string()).collect());
        self
    }

    /// Adds a check of the whole configuration, which returns the problems that it finds.
    ///
    /// The check sees every attribute, converted to its type and without secret marks. An attribute that is unknown
    /// or of the wrong type is [`Value::Unknown`], and the check should let it pass.
    pub fn validate(mut self, check: impl Fn(&Map) -> Vec<Problem> + Send + Sync + 'static) -> Schema {
        self.checks.push(Arc::new(check));
        self
    }

    /// Returns the attributes, by name.
    pub fn attributes(&self) -> &BTreeMap<String, Attribute> {
        &self.attributes
    }

    /// Adds a field that was made with [`Attribute::nested_block`]. It replaces any attribute of that name.
    pub(crate) fn block(mut self, name: &str, block: Attribute) -> Schema {
        self.attributes.remove(name);
        self.blocks.insert(name.into(), block);
        self
    }

    /// Returns the attribute or nested block of this name.
    pub(crate) fn field(&self, name: &str) -> Option<&Attribute> {
        self.attributes.get(name).or_else(|| self.blocks.get(name))
    }

    /// Returns the attributes and nested blocks together, in the order of their names.
    pub(crate) fn fields(&self) -> impl Iterator<Item = (&String, &Attribute)> {
        // Both maps are sorted, so this merges them by always taking the name that comes first.
        let mut attributes = self.attributes.iter().peekable();
        let mut blocks = self.blocks.iter().peekable();
        std::iter::from_fn(move || match (attributes.peek(), blocks.peek()) {
            (Some((attribute, _)), Some((block, _))) if block < attribute => blocks.next(),
            (Some(_), _) => attributes.next(),
            (None, _) => blocks.next(),
        })
    }

    /// Returns the type that a whole configuration or state has on Terraform's wire.
    pub(crate) fn implied_type(&self) -> Type {
        Type::Object(self.fields().map(|(name, field)| (name.clone(), field.wire_type())).collect())
    }

    /// Returns whether any field of an object, at any depth, passes `test`. It looks inside secrets.
    pub(crate) fn any_field(&self, object: &Map, test: &impl Fn(&Attribute, &Value) -> bool) -> bool {
        object.iter().any(|(name, value)| {
            let Some(field) = self.field(name) else { return false };
            let is_inside =
                |nested: &Nested| nested.nesting.any_member(value, &|each| nested.schema.any_field(each, test));
            test(field, value) || field.nested.as_deref().is_some_and(is_inside)
        })
    }

    /// Calls `edit` for each field of an object that passes `test`, at any depth, innermost first and also inside
    /// secrets. A member that has no such field is not touched, so it stays shared with its clones.
    pub(crate) fn edit_fields(
        &self,
        object: &mut Map,
        test: &impl Fn(&Attribute, &Value) -> bool,
        edit: &impl Fn(&Attribute, &mut Value),
    ) {
        if !self.any_field(object, test) {
            return;
        }
        for (name, value) in object {
            let Some(field) = self.field(name) else { continue };
            if let Some(nested) = &field.nested {
                for member in nested.nesting.members_mut(value) {
                    nested.schema.edit_fields(member, test, edit);
                }
            }
            if test(field, value) {
                edit(field, value);
            }
        }
    }

    /// Sets each field that passes `test` to null, at any depth.
    pub(crate) fn clear_fields(&self, object: &mut Map, test: impl Fn(&Attribute) -> bool) {
        self.edit_fields(object, &|field, value| test(field) && !value.is_null(), &|_, value| *value = Value::Null);
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.fields()).finish()
    }
}

#[cfg(test)]
mod tests;
