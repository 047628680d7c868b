//! Turns an entry's properties into a tree of fields, with each Pulumi type looked up.
//!
//! The whole tree may be endless, since a type may contain itself. So required objects are opened, optional ones only
//! to a given depth, and no type is opened inside itself.

use std::collections::HashSet;
use std::sync::Arc;

use provhost::Schema;
use provhost::provider::schema::{Properties, Property, PropertyType};
use provhost::value::{MAX_DEPTH, PathStep, PropertyPath};

use crate::error::{CommandError, Result};

/// The most fields in one tree. Types that contain each other can give one that grows exponentially with its depth.
const MAX_FIELDS: usize = 100_000;

/// A property, ready to be shown.
pub struct Field {
    pub name: String,
    pub property: Property,
    /// Its type in words, such as `list of string`.
    pub type_name: String,
    /// The lists and maps that lie between the property and its objects, the outermost first.
    pub containers: Vec<Container>,
    pub members: Members,
}

/// Whether a field is shown as an input or as an output.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Input,
    Output,
}

#[derive(Clone, Copy)]
pub enum Container {
    List,
    Map,
}

/// The fields of the objects in a property.
pub enum Members {
    /// It has no objects.
    None,
    /// There are this many, which are not shown.
    Closed(usize),
    Open(Vec<Field>),
}

/// Builds the fields of one entry.
pub struct FieldBuilder<'a> {
    schema: &'a Schema,
    /// The tokens of the schema's named types. They are checked first, since asking the schema for a type that it lacks
    /// is slow: its error searches for the closest name.
    named_types: HashSet<&'a str>,
    /// For each object that is being opened, its token if it has one.
    ancestors: Vec<Option<String>>,
    /// The number of fields built so far.
    count: usize,
}

/// The objects that a property's type holds.
struct Objects {
    containers: Vec<Container>,
    token: Option<String>,
    properties: Properties,
}

impl<'a> FieldBuilder<'a> {
    pub fn new(schema: &'a Schema) -> FieldBuilder<'a> {
        FieldBuilder { schema, named_types: schema.named_types().collect(), ancestors: Vec::new(), count: 0 }
    }

    /// Returns the fields of these properties, with the required ones first. `depth` levels of optional objects are
    /// opened.
    pub fn fields(&mut self, properties: &Properties, depth: usize) -> Result<Vec<Field>> {
        let mut fields = Vec::new();
        for (name, property) in properties {
            let inner_depth = if property.required { Some(depth) } else { depth.checked_sub(1) };
            fields.push(self.field(name, property, inner_depth)?);
        }
        fields.sort_by_key(|field| !field.property.required);
        Ok(fields)
    }

    /// Returns the field at a path, opened, or `None` if there is none. Indexes in the path are skipped.
    pub fn field_at(&mut self, properties: &Properties, path: &PropertyPath, depth: usize) -> Result<Option<Field>> {
        let mut properties = properties.clone();
        let mut found = None;
        for step in path.steps() {
            let PathStep::Key(name) = step else { continue };
            let Some(property) = properties.remove(name) else { return Ok(None) };
            properties = self.objects_in(&property.kind).map(|objects| objects.properties).unwrap_or_default();
            found = Some(property);
        }
        found.map(|property| self.field(&path.to_string(), &property, Some(depth))).transpose()
    }

    /// Builds the field for one property. `inner_depth` is the depth for its members, or `None` to leave it closed.
    fn field(&mut self, name: &str, property: &Property, inner_depth: Option<usize>) -> Result<Field> {
        self.count += 1;
        if self.count > MAX_FIELDS {
            return Err(CommandError::failed(format!(
                "the description is past the limit of {MAX_FIELDS} properties; give a smaller --depth, or a path"
            )));
        }
        let mut field = Field {
            name: name.into(),
            property: property.clone(),
            type_name: self.schema.type_name(&property.kind),
            containers: Vec::new(),
            members: Members::None,
        };
        // The type may be large, so it is not kept. From here on, `type_name` and `members` describe it.
        field.property.kind = PropertyType::Any;
        let Some(Objects { containers, token, properties }) = self.objects_in(&property.kind) else { return Ok(field) };
        if property.block.is_some_and(|block| block.max_items == Some(1)) {
            // A list of one block may be given as just that block.
            field.type_name = "object".into();
        } else {
            field.containers = containers;
        }
        let is_endless = (token.is_some() && self.ancestors.contains(&token)) || self.ancestors.len() == MAX_DEPTH;
        field.members = match inner_depth {
            Some(depth) if !is_endless => {
                self.ancestors.push(token);
                let members = self.fields(&properties, depth)?;
                self.ancestors.pop();
                Members::Open(members)
            }
            _ => Members::Closed(properties.len()),
        };
        Ok(field)
    }

    /// Looks through lists, sets and maps for an object. Of several alternatives, the first that has one counts.
    fn objects_in(&self, kind: &PropertyType) -> Option<Objects> {
        let inside = |container, item: &PropertyType| {
            let mut objects = self.objects_in(item)?;
            objects.containers.insert(0, container);
            Some(objects)
        };
        match kind {
            PropertyType::Object(properties) => {
                Some(Objects { containers: Vec::new(), token: None, properties: properties.clone() })
            }
            PropertyType::Named(token) => {
                let named = self.named_type(token)?;
                Some(Objects { token: Some(token.clone()), ..self.objects_in(&named)? })
            }
            PropertyType::List(item) | PropertyType::Set(item) => inside(Container::List, item),
            PropertyType::Map(item) => inside(Container::Map, item),
            PropertyType::OneOf(alternatives) => alternatives.iter().find_map(|each| self.objects_in(each)),
            _ => None,
        }
    }

    fn named_type(&self, token: &str) -> Option<Arc<PropertyType>> {
        if self.named_types.contains(token) { self.schema.named_type(token).ok() } else { None }
    }
}

impl Field {
    /// Returns its type and what else there is to know, such as `string, required, secret`.
    pub fn summary(&self, side: Side) -> String {
        let property = &self.property;
        let mut parts = vec![self.type_name.clone()];
        // Whether it has to be given, or can be, says nothing about an output.
        let is_input = side == Side::Input;
        let flags = [
            (is_input && property.required, "required"),
            (is_input && property.read_only, "read-only"),
            (is_input && property.computed && !property.read_only, "computed if not given"),
            (property.secret, "secret"),
            (property.write_only, "write-only"),
            (is_input && property.forces_replacement, "a change replaces"),
            (property.deprecation.is_some(), "deprecated"),
        ];
        parts.extend(flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, word)| word.to_owned()));
        if let Some(default) = &property.default {
            parts.push(format!("default {}", default.json()));
        }
        if let Members::Closed(count @ 1..) = self.members {
            parts.push(format!("{count} not shown"));
        }
        parts.join(", ")
    }
}
