//! Checks a mock's inputs against the schema.
//!
//! Terraform's are conformed by the same code as a real provider's, so the messages are the same. A real Pulumi provider
//! does its own checking, so there the wording differs.

use crate::error::{Commas, Failure, Problem, Result};
use crate::formats::check_depth;
use crate::provider::schema::{Properties, Property, PropertyType, Schema};
use crate::schema::{Attribute, Nesting, Schema as BlockSchema};
use crate::value::{BorrowedPath, BorrowedStep, Map, Type, Value};

/// Converts the properties of a Terraform resource back to the block schema that they describe.
pub(super) fn block_schema(properties: &Properties) -> BlockSchema {
    let mut schema = BlockSchema::new();
    for (name, property) in properties {
        let field = field(property);
        schema = if field.block_count().is_some() { schema.block(name, field) } else { schema.attribute(name, field) };
    }
    schema
}

/// Converts one property back to an attribute or a nested block.
fn field(property: &Property) -> Attribute {
    let (nesting, member) = match &property.kind {
        PropertyType::List(member) => (Nesting::List, &**member),
        PropertyType::Set(member) => (Nesting::Set, &**member),
        PropertyType::Map(member) => (Nesting::Map, &**member),
        other => (Nesting::Single, other),
    };
    let mut field = match (member, property.block) {
        (PropertyType::Object(members), Some(block)) => {
            let count = block.min_items..=block.max_items.unwrap_or(usize::MAX);
            return Attribute::nested_block(nesting, block_schema(members), count);
        }
        (PropertyType::Object(members), None) => Attribute::nested_attribute(nesting, block_schema(members)),
        _ => Attribute::new(terraform_type(&property.kind)),
    };
    field.required = property.required;
    field.optional = !property.required && !property.read_only;
    field.computed = property.computed;
    field.sensitive = property.secret;
    field.write_only = property.write_only;
    field
}

fn terraform_type(kind: &PropertyType) -> Type {
    match kind {
        PropertyType::Bool => Type::Bool,
        PropertyType::Integer | PropertyType::Number => Type::Number,
        PropertyType::String => Type::String,
        PropertyType::List(item) => terraform_type(item).list(),
        PropertyType::Set(item) => terraform_type(item).set(),
        PropertyType::Map(item) => terraform_type(item).map(),
        PropertyType::Tuple(items) => Type::Tuple(items.iter().map(terraform_type).collect()),
        PropertyType::Object(members) => {
            Type::Object(members.iter().map(|(name, member)| (name.clone(), terraform_type(&member.kind))).collect())
        }
        _ => Type::Dynamic,
    }
}

/// Returns Pulumi inputs with their defaults, and with each number, string and boolean converted to its type.
pub(super) fn conform_pulumi(schema: &Schema, properties: &Properties, given: &Map) -> Result<Map> {
    check_depth(given)?;
    let mut checker = PulumiChecker { schema, problems: Vec::new() };
    let conformed = checker.object(properties, given, &BorrowedPath::ROOT);
    if !checker.problems.is_empty() {
        return Err(Failure { properties: checker.problems, ..Failure::default() }.into());
    }
    Ok(conformed)
}

struct PulumiChecker<'a> {
    schema: &'a Schema,
    problems: Vec<Problem>,
}

impl PulumiChecker<'_> {
    fn object(&mut self, properties: &Properties, given: &Map, path: &BorrowedPath<'_>) -> Map {
        // Pulumi keeps notes of its own under keys such as `__defaults`.
        for key in given.keys().filter(|key| !properties.contains_key(*key) && !key.starts_with("__")) {
            self.problems.push(path.unknown_key(key, properties.keys()));
        }
        let mut conformed = Map::new();
        for (name, property) in properties {
            let path = path.join(BorrowedStep::Name(name));
            let value = if given[name].expose().is_null() { property.default.as_ref() } else { given.get(name) };
            match value {
                Some(value) => conformed.set(name, self.value(&property.kind, value, &path)),
                None if property.required => self.problems.push(path.problem("is required")),
                None => {}
            }
        }
        conformed
    }

    fn value(&mut self, kind: &PropertyType, value: &Value, path: &BorrowedPath<'_>) -> Value {
        match (kind, value) {
            (_, Value::Secret(content)) => match self.attempt(kind, content) {
                Some(content) => Value::secret(content),
                // The keys inside a secret are secret too, so the problem is reported at the secret itself.
                None => self.refuse(path, "is a secret that does not fit its type"),
            },
            (_, Value::Null | Value::Unknown) | (PropertyType::Any | PropertyType::Resource(_), _) => value.clone(),
            (PropertyType::Named(token), _) => match self.schema.named_type(token) {
                Ok(named) => self.value(&named, value, path),
                Err(error) => self.refuse(path, format!("cannot be checked: {error}")),
            },
            (PropertyType::Object(properties), Value::Map(map)) => self.object(properties, map, path).into(),
            (PropertyType::List(item), Value::List(items)) => {
                let conform = |(index, value)| self.value(item, value, &path.join(BorrowedStep::Index(index)));
                Value::List(items.iter().enumerate().map(conform).collect())
            }
            (PropertyType::Map(item), Value::Map(map)) => {
                let conform = |(key, value): (&String, _)| {
                    (key.clone(), self.value(item, value, &path.join(BorrowedStep::Name(key))))
                };
                Value::Map(map.iter().map(conform).collect())
            }
            (PropertyType::Enum(allowed), _) if allowed.contains(value) => value.clone(),
            (PropertyType::Enum(allowed), _) => self.refuse(path, format!("must be one of {}", Commas(allowed))),
            (PropertyType::OneOf(kinds), _) => self.one_of(kinds, value, path),
            (PropertyType::Asset, Value::Asset(_))
            | (PropertyType::Asset | PropertyType::Archive, Value::Archive(_)) => value.clone(),
            (PropertyType::Asset, _) => self.refuse(path, "must be an asset or an archive"),
            (PropertyType::Archive, _) => self.refuse(path, "must be an archive"),
            // What is left is a primitive, or a collection that was given something else.
            _ => {
                let converted = terraform_type(kind).convert(value, path, &mut self.problems);
                if *kind == PropertyType::Integer && converted.as_f64().is_some_and(|number| number.fract() != 0.0) {
                    return self.refuse(path, "must be an integer");
                }
                converted
            }
        }
    }

    /// Conforms a value to one of several types. A type that takes it as it is wins over one that would convert it.
    fn one_of(&mut self, kinds: &[PropertyType], value: &Value, path: &BorrowedPath<'_>) -> Value {
        let fitting: Vec<Value> = kinds.iter().filter_map(|kind| self.attempt(kind, value)).collect();
        match fitting.iter().find(|conformed| *conformed == value).or(fitting.first()) {
            Some(conformed) => conformed.clone(),
            None => self.refuse(path, "has none of the types that it may have"),
        }
    }

    /// Conforms a value if it fits, and reports nothing.
    fn attempt(&self, kind: &PropertyType, value: &Value) -> Option<Value> {
        let mut checker = PulumiChecker { schema: self.schema, problems: Vec::new() };
        let conformed = checker.value(kind, value, &BorrowedPath::ROOT);
        if checker.problems.is_empty() { Some(conformed) } else { None }
    }

    fn refuse(&mut self, path: &BorrowedPath<'_>, reason: impl Into<String>) -> Value {
        self.problems.push(path.problem(reason));
        Value::Unknown
    }
}
