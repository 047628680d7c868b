//! Converts a configuration to its schema, and reports everything in it that does not fit.
//!
//! Secret marks stay where they were given. A value of the wrong type becomes unknown, so that later checks skip it
//! and one mistake is reported once.

use std::collections::BTreeSet;

use super::{Attribute, Nested, Nesting, Schema};
use crate::error::{Failure, Problem, Result};
use crate::formats::check_depth;
use crate::value::{BorrowedPath, BorrowedStep, Map, Type, Value, unmarked};

impl Schema {
    /// Returns the configuration with every attribute present and converted to its type.
    ///
    /// An attribute that is not given gets its default, or null. A sensitive one is marked as a secret. Unknowns are
    /// accepted anywhere.
    ///
    /// # Errors
    ///
    /// [`Error::Failed`](crate::Error::Failed) if the configuration does not fit the schema. It lists every
    /// [`Problem`], each with its path. [`Error::Invalid`](crate::Error::Invalid) if a value is nested too deeply.
    pub fn conform(&self, config: &Map) -> Result<Map> {
        let mut problems = Vec::new();
        let conformed = self.conform_collecting(config, &mut problems)?;
        if !problems.is_empty() {
            return Err(Failure { properties: problems, ..Failure::default() }.into());
        }
        Ok(conformed)
    }

    /// Like [`Schema::conform`], but adds what does not fit to `problems`, and still returns the rest.
    pub(crate) fn conform_collecting(&self, config: &Map, problems: &mut Vec<Problem>) -> Result<Map> {
        check_depth(config)?;
        Ok(self.conform_object(config, &BorrowedPath::ROOT, problems))
    }

    /// Conforms a whole configuration, or one member of a nested field.
    fn conform_object(&self, given: &Map, path: &BorrowedPath<'_>, problems: &mut Vec<Problem>) -> Map {
        for key in given.keys() {
            if self.field(key).is_none() {
                problems.push(path.unknown_key(key, self.fields().map(|(name, _)| name)));
            }
        }
        let conform_field = |(name, field): (&String, &Attribute)| {
            let value = given.get(name).unwrap_or(&Value::Null);
            (name.clone(), field.conform(value, &path.join(BorrowedStep::Name(name)), problems))
        };
        let conformed: Map = self.fields().map(conform_field).collect();

        self.check_conflicts_and_choices(given, path, problems);
        if !self.checks.is_empty() {
            let plain = conformed.iter().map(|(name, value)| (name.clone(), unmarked(value))).collect();
            for check in &self.checks {
                problems.extend(check(&plain));
            }
        }
        conformed
    }

    /// Conforms one member of a nested field, which may be a secret, null, unknown or of the wrong type.
    fn conform_member(&self, member: &Value, path: &BorrowedPath<'_>, problems: &mut Vec<Problem>) -> Value {
        match member {
            Value::Secret(inner) => Value::secret(self.conform_member(inner, path, problems)),
            Value::Map(object) => self.conform_object(object, path, problems).into(),
            // This lets null and unknown through, and reports a value that is not a map.
            other => Type::Dynamic.map().convert(other, path, problems),
        }
    }

    /// Checks the rules that [`Attribute::conflicts_with`] and [`Schema::exactly_one_of`] added.
    ///
    /// An unknown may or may not turn out to be null, so it neither conflicts nor counts as missing.
    fn check_conflicts_and_choices(&self, given: &Map, path: &BorrowedPath<'_>, problems: &mut Vec<Problem>) {
        let value_of = |name: &String| given.get(name).map_or(&Value::Null, Value::expose);
        let is_set = |name: &&String| !matches!(value_of(name), Value::Null | Value::Unknown);

        // Each pair has its later name first, so that it is reported once, whichever side declares it.
        let mut conflicts = BTreeSet::new();
        for (name, attribute) in &self.attributes {
            for other in &attribute.conflicts {
                if is_set(&name) && is_set(&other) {
                    conflicts.insert((name.max(other), name.min(other)));
                }
            }
        }
        for choice in &self.choices {
            let mut chosen = choice.iter().filter(is_set);
            if let Some(first) = chosen.next() {
                for other in chosen {
                    conflicts.insert((first.max(other), first.min(other)));
                }
            } else if choice.iter().all(|name| value_of(name).is_null()) {
                problems.push(path.problem(format!("one of {} is required", choice.join(", "))));
            }
        }
        for (name, other) in conflicts {
            problems.push(path.join(BorrowedStep::Name(name)).problem(format!("conflicts with {other}")));
        }
    }
}

impl Attribute {
    /// Conforms one field. `given` is null if the configuration leaves the field out.
    fn conform(&self, given: &Value, path: &BorrowedPath<'_>, problems: &mut Vec<Problem>) -> Value {
        if !given.expose().is_null() {
            if !self.is_configurable() {
                problems.push(path.problem("is set by the provider, and cannot be given"));
            }
            return self.conform_value(given, path, problems);
        }
        if self.required && self.write_only {
            problems.push(path.problem("is required, and is write-only, so give it each time"));
        } else if self.required {
            problems.push(path.problem("is required"));
        }
        let mut value = match &self.default {
            Some(default) => self.conform_value(default, path, problems),
            None => self.convert(given, path, problems),
        };
        self.mark_if_secret(&mut value);
        value
    }

    /// Converts, checks and marks a value that was given, or a default.
    pub(super) fn conform_value(&self, value: &Value, path: &BorrowedPath<'_>, problems: &mut Vec<Problem>) -> Value {
        let mut converted = self.convert(value, path, problems);
        if !self.checks.is_empty() && !converted.contains_unknown() {
            let plain = unmarked(&converted);
            for check in &self.checks {
                if let Err(reason) = check(&plain) {
                    problems.push(path.problem(reason));
                }
            }
        }
        self.mark_if_secret(&mut converted);
        converted
    }

    /// Converts a value to this field's type, without its checks.
    fn convert(&self, value: &Value, path: &BorrowedPath<'_>, problems: &mut Vec<Problem>) -> Value {
        if let Some(nested) = &self.nested {
            nested.conform(value, path, problems)
        } else if self.promote && matches!(value.expose(), Value::String(_) | Value::Number(_) | Value::Bool(_)) {
            self.kind.convert(&[value.clone()].into(), path, problems)
        } else {
            self.kind.convert(value, path, problems)
        }
    }
}

impl Nested {
    /// Conforms each member of a nested field's value, and checks that a block has an allowed number of them.
    pub(super) fn conform(&self, value: &Value, path: &BorrowedPath<'_>, problems: &mut Vec<Problem>) -> Value {
        let is_block = self.block_count.is_some();
        let mut conform_member =
            |value: &Value, path: &BorrowedPath<'_>| self.schema.conform_member(value, path, problems);
        let (conformed, member_count) = match (self.nesting, value) {
            (_, Value::Secret(inner)) => return Value::secret(self.conform(inner, path, problems)),
            (_, Value::Unknown) => return Value::Unknown,
            (_, Value::Null) if !is_block => return Value::Null,

            // A block that is not given.
            (Nesting::Single, Value::Null) => (Value::Null, 0),
            (Nesting::Group, Value::Null) => (conform_member(&Map::new().into(), path), 1),
            (Nesting::List | Nesting::Set, Value::Null) => (Value::List(Vec::new()), 0),
            (Nesting::Map, Value::Null) => (Map::new().into(), 0),

            (Nesting::Single | Nesting::Group, _) => (conform_member(value, path), 1),
            // A block that is written once is a list of one.
            (Nesting::List | Nesting::Set, Value::Map(_)) if is_block => {
                ([conform_member(value, &path.join(BorrowedStep::Index(0)))].into(), 1)
            }
            (Nesting::List | Nesting::Set, Value::List(items)) => {
                let members = items
                    .iter()
                    .enumerate()
                    .map(|(index, item)| conform_member(item, &path.join(BorrowedStep::Index(index))));
                (Value::List(members.collect()), items.len())
            }
            (Nesting::Map, Value::Map(map)) => {
                let members = map
                    .iter()
                    .map(|(key, item)| (key.clone(), conform_member(item, &path.join(BorrowedStep::Name(key)))));
                (Value::Map(members.collect()), map.len())
            }

            // The value has the wrong shape. Converting it adds that to `problems`.
            (Nesting::List | Nesting::Set, _) => return Type::Dynamic.list().convert(value, path, problems),
            (Nesting::Map, _) => return Type::Dynamic.map().convert(value, path, problems),
        };
        if let Some(allowed) = &self.block_count {
            problems.extend(path.wrong_count(member_count, allowed));
        }
        conformed
    }
}
