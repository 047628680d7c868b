//! Brings values into the form that their types declare, and reports those that do not fit.
//!
//! Serde could find most of these problems, but it stops at the first, ignores a misspelt key, and cannot look past an
//! unknown. No message here quotes a value, or a key inside a secret.

use super::convert::parse_as_json;
use super::types::{Object, Type, Types};
use crate::error::{Commas, Problem};
use crate::value::{BorrowedPath, BorrowedStep, Map, Value};

/// Who made the values.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    Caller,
    Provider,
}

impl Types {
    /// Conforms what a caller gave, and returns its problems.
    ///
    /// Defaults are filled in, optional nulls are dropped and declared secrets are marked. Text is parsed where the type
    /// is not a string, since Pulumi sends every configuration value as text, and so does the command line.
    pub(super) fn conform_given(&self, object: &Object, map: &mut Map) -> Vec<Problem> {
        let mut walk = Walk { types: self, author: Author::Caller, problems: Vec::new() };
        walk.object(object, map, &BorrowedPath::ROOT);
        walk.problems
    }

    /// Drops the optional nulls from what the provider returned, and marks its declared secrets.
    ///
    /// Nothing is refused, since the resource may exist by now.
    pub(super) fn conform_returned(&self, object: &Object, map: &mut Map) {
        Walk { types: self, author: Author::Provider, problems: Vec::new() }.object(object, map, &BorrowedPath::ROOT);
    }

    /// Whether a value is of the right kind for a type. What it contains is not looked at.
    fn is_of_kind(&self, value_type: &Type, value: &Value) -> bool {
        match (value_type, value.expose()) {
            // Serde decides whether a null fits.
            (Type::Any, _) | (_, Value::Unknown | Value::Null) => true,
            (Type::Union(alternatives), _) => alternatives.iter().any(|each| self.is_of_kind(each, value)),
            (Type::Boolean, Value::Bool(_))
            | (Type::Integer | Type::Number, Value::Number(_))
            | (Type::String | Type::Enum(_), Value::String(_))
            | (Type::List(_), Value::List(_))
            | (Type::Map(_) | Type::Object(_), Value::Map(_)) => true,
            _ => false,
        }
    }
}

/// One pass over a map and all that is in it.
struct Walk<'a> {
    types: &'a Types,
    author: Author,
    problems: Vec<Problem>,
}

impl Walk<'_> {
    fn object(&mut self, object: &Object, map: &mut Map, path: &BorrowedPath<'_>) {
        map.retain(|key, value| match object.properties.get(key) {
            Some(property) => property.is_required || !value.expose().is_null(),
            // Pulumi keeps notes of its own under keys such as `__defaults`.
            None => object.is_open || !key.starts_with("__"),
        });
        for key in map.keys() {
            if !object.is_open && !object.properties.contains_key(key) {
                self.problems.push(path.unknown_key(key, object.properties.keys()));
            }
        }
        for (key, property) in &object.properties {
            let path = path.join(BorrowedStep::Name(key));
            if let Some(default) = &property.default
                && self.author == Author::Caller
                && !map.contains_key(key)
            {
                map.set(key, default.clone());
            }
            match map.get_mut(key) {
                Some(value) => {
                    if property.is_secret && !matches!(value, Value::Null | Value::Unknown) {
                        value.mark_secret();
                    }
                    self.value(&property.value_type, value, &path);
                }
                None if property.is_required => self.problems.push(path.problem("is required")),
                None => {}
            }
        }
    }

    fn value(&mut self, value_type: &Type, value: &mut Value, path: &BorrowedPath<'_>) {
        if !self.types.is_of_kind(value_type, value) {
            match parse_as_json(value) {
                Some(parsed) if self.author == Author::Caller && self.types.is_of_kind(value_type, &parsed) => {
                    *value = parsed;
                }
                _ => return self.problems.push(path.problem(format!("must be {}", describe(value_type)))),
            }
        }
        match (value_type, value) {
            (_, Value::Secret(content)) => self.secret(value_type, content, path),
            (Type::List(item_type), Value::List(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(item_type, item, &path.join(BorrowedStep::Index(index)));
                }
            }
            (Type::Map(item_type), Value::Map(map)) => {
                for (key, item) in map {
                    self.value(item_type, item, &path.join(BorrowedStep::Name(key)));
                }
            }
            (Type::Object(name), Value::Map(map)) => self.object(&self.types.objects[name], map, path),
            (Type::Enum(name), Value::String(text)) => {
                let allowed: Vec<String> =
                    self.types.enums[name].variants.iter().map(|each| each.value.clone()).collect();
                if !allowed.contains(text) {
                    self.problems.push(path.problem(format!("must be one of {}", Commas(&allowed))));
                }
            }
            (Type::Union(alternatives), value) => {
                let candidates: Vec<_> =
                    alternatives.iter().filter(|each| self.types.is_of_kind(each, value)).collect();
                if let [only] = candidates[..] {
                    self.value(only, value, path);
                }
            }
            _ => {}
        }
    }

    /// Conforms the content of a secret. Its keys are secret too, so a problem is reported at the secret itself.
    fn secret(&mut self, value_type: &Type, content: &mut Value, path: &BorrowedPath<'_>) {
        let earlier_problems = self.problems.len();
        self.value(value_type, content, path);
        if self.problems.len() > earlier_problems {
            self.problems.truncate(earlier_problems);
            self.problems.push(path.problem("is a secret that does not fit its type"));
        }
    }
}

/// Returns the words for a type, such as "an integer", that follow "must be" in a message.
fn describe(value_type: &Type) -> String {
    match value_type {
        Type::Any => "anything".into(),
        Type::Boolean => "true or false".into(),
        Type::Integer => "an integer".into(),
        Type::Number => "a number".into(),
        Type::String | Type::Enum(_) => "a string".into(),
        Type::List(_) => "a list".into(),
        Type::Map(_) | Type::Object(_) => "a map".into(),
        Type::Union(alternatives) => alternatives.iter().map(describe).collect::<Vec<_>>().join(" or "),
    }
}
