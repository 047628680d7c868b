//! From what a user gives to the configuration that a provider expects, and from a state back to what users see.

use std::cmp::Ordering;

use super::schema::{Field, Object, members_mut};
use crate::error::{Failure, Problem, Result};
use crate::provider::unmarked;
use crate::provisioner::Nesting;
use crate::value::{Map, Path, Step, Type, Value};

impl Object {
    /// Every field, converted to its type, with the user's marks and those of the schema. The error lists every problem.
    pub(super) fn conform(&self, given: &Map) -> Result<Map> {
        let mut properties = Vec::new();
        let mut config = self.conform_at(given, &Path::ROOT, &mut properties);
        self.mark(&mut config);
        if properties.is_empty() { Ok(config) } else { Err(Failure { properties, ..Failure::default() }.into()) }
    }

    fn conform_at(&self, given: &Map, path: &Path<'_>, problems: &mut Vec<Problem>) -> Map {
        problems
            .extend(given.keys().filter(|key| !self.0.contains_key(*key)).map(|key| path.stranger(key, self.0.keys())));
        let entry = |(name, field): (&String, &Field)| {
            let (value, path) = (given.get(name).unwrap_or(&Value::Null), path.join(Step::Name(name)));
            match (*value.expose() == Value::Null, field.required, field.optional) {
                (true, true, _) if field.write_only => {
                    problems.push(path.problem("is required, and is write-only, so give it each time"))
                }
                (true, true, _) => problems.push(path.problem("is required")),
                (false, false, false) => problems.push(path.problem("is set by the provider, and cannot be given")),
                _ => {}
            }
            (name.clone(), field.conform(value, &path, problems))
        };
        self.0.iter().map(entry).collect()
    }

    /// Marks what is sensitive or write-only. A null gives nothing away.
    pub(super) fn mark(&self, map: &mut Map) {
        self.each_field(map, &mut |field, value| {
            if (field.sensitive || field.write_only) && *value != Value::Null {
                value.conceal();
            }
        });
    }

    /// Makes each write-only field null, as it is in a state.
    pub(super) fn forget_write_only(&self, map: &mut Map) {
        self.each_field(map, &mut |field, value| {
            if field.write_only {
                *value = Value::Null;
            }
        });
    }

    /// Takes each write-only field out of a resource's inputs, key and all.
    pub(super) fn remove_write_only(&self, inputs: &mut Map) {
        inputs.retain(|name, value| {
            let Some(field) = self.0.get(name) else { return true };
            if let Some((nesting, inner)) = &field.nested {
                for member in members_mut(*nesting, value) {
                    inner.remove_write_only(member);
                }
            }
            !field.write_only
        });
    }

    /// A value with no marks, in the one spelling that lets `==` compare it: sets in order, and no null block.
    pub(super) fn canonical(&self, map: &Map) -> Map {
        let mut plain = map.iter().map(|(name, value)| (name.clone(), unmarked(value))).collect();
        self.each_field(&mut plain, &mut |field, value| match &field.nested {
            // SDKv2 makes no difference between the two.
            Some((Nesting::List | Nesting::Set | Nesting::Map, _))
                if field.block.is_some() && *value == Value::Null =>
            {
                *value = field.conform(&Value::Null, &Path::ROOT, &mut Vec::new());
            }
            Some((Nesting::Set, _)) => sort(value),
            Some(_) => {}
            None => sort_sets(&field.kind, value),
        });
        plain
    }
}

impl Field {
    fn conform(&self, value: &Value, path: &Path<'_>, problems: &mut Vec<Problem>) -> Value {
        let Some((nesting, inner)) = &self.nested else { return self.kind.convert(value, path, problems) };
        let mut member = |value: &Value, path: &Path<'_>| inner.conform_member(value, path, problems);
        let (conformed, count): (Value, _) = match (nesting, value, self.block.is_some()) {
            (_, Value::Secret(inner), _) => return Value::secret(self.conform(inner, path, problems)),
            (_, Value::Unknown, _) | (_, Value::Null, false) => return value.clone(),
            (Nesting::Single, Value::Null, _) => (Value::Null, 0),
            (Nesting::Group, Value::Null, _) => (member(&Map::new().into(), path), 1),
            (Nesting::Single | Nesting::Group, ..) => (member(value, path), 1),
            (Nesting::Map, Value::Null, _) => (Map::new().into(), 0),
            (_, Value::Null, _) => (Value::List(Vec::new()), 0),
            (Nesting::Map, Value::Map(map), _) => {
                let each = map.iter().map(|(key, item)| (key.clone(), member(item, &path.join(Step::Name(key)))));
                (Value::Map(each.collect()), map.len())
            }
            // A block that is written once is a list of one.
            (_, Value::Map(_), true) => ([member(value, &path.join(Step::Index(0)))].into(), 1),
            (Nesting::List | Nesting::Set, Value::List(items), _) => {
                let each = items.iter().enumerate().map(|(index, item)| member(item, &path.join(Step::Index(index))));
                (Value::List(each.collect()), items.len())
            }
            (Nesting::Map, ..) => return Type::Dynamic.map().convert(value, path, problems),
            _ => return Type::Dynamic.list().convert(value, path, problems),
        };
        problems.extend(self.block.as_ref().and_then(|allowed| path.miscount(count, allowed)));
        conformed
    }
}

impl Object {
    fn conform_member(&self, value: &Value, path: &Path<'_>, problems: &mut Vec<Problem>) -> Value {
        match value {
            Value::Secret(inner) => Value::secret(self.conform_member(inner, path, problems)),
            Value::Map(map) => self.conform_at(map, path, problems).into(),
            other => Type::Dynamic.map().convert(other, path, problems),
        }
    }
}

fn sort_sets(kind: &Type, value: &mut Value) {
    match (kind, &mut *value) {
        (Type::List(item) | Type::Set(item) | Type::Map(item), _) if !item.is_primitive() => {
            value.children_mut().for_each(|each| sort_sets(item, each));
        }
        (Type::Object(kinds), Value::Map(map)) => {
            kinds.values().zip(map.values_mut()).for_each(|(kind, each)| sort_sets(kind, each))
        }
        (Type::Tuple(kinds), Value::List(items)) => {
            kinds.iter().zip(items).for_each(|(kind, each)| sort_sets(kind, each))
        }
        _ => {}
    }
    if matches!(kind, Type::Set(_)) {
        sort(value);
    }
}

/// Numbers and text come in the order that Terraform shows them in. Two unknowns may turn out to differ, so both stay.
fn sort(set: &mut Value) {
    let Value::List(items) = set else { return };
    let mut keyed: Vec<_> = items.drain(..).map(|item| (item.as_f64(), item.to_string(), item)).collect();
    keyed.sort_by(|first, second| match (first.0, second.0) {
        (Some(first), Some(second)) => first.total_cmp(&second),
        (Some(_), None) => Ordering::Less,
        (None, Some(_)) => Ordering::Greater,
        (None, None) => first.1.cmp(&second.1),
    });
    items.extend(keyed.into_iter().map(|(.., item)| item));
    items.dedup_by(|second, first| first == second && !first.contains_unknown());
}
