//! [`Type`]: Terraform's types, and the conversions that Terraform makes between them.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use super::problem::{BorrowedPath, BorrowedStep, Problem};
use super::{Map, Number, RESPELLED_NUMBER_REASON, Value};

/// The type of a Terraform attribute. Null and unknown are valid for every type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// A string.
    String,
    /// A number of any width.
    Number,
    /// True or false.
    Bool,
    /// Any type: the value decides.
    Dynamic,
    /// Items of one type, in order.
    List(Box<Type>),
    /// Items of one type, with no duplicates. The value is a [`Value::List`].
    Set(Box<Type>),
    /// Values of one type, under any keys.
    Map(Box<Type>),
    /// Exactly these attributes, each with its own type. The value is a [`Value::Map`].
    Object(BTreeMap<String, Type>),
    /// Exactly this many items, each with its own type. The value is a [`Value::List`].
    Tuple(Vec<Type>),
}

impl Type {
    /// Returns the type of a list of this type.
    pub fn list(self) -> Type {
        Type::List(Box::new(self))
    }

    /// Returns the type of a set of this type.
    pub fn set(self) -> Type {
        Type::Set(Box::new(self))
    }

    /// Returns the type of a map whose values have this type.
    pub fn map(self) -> Type {
        Type::Map(Box::new(self))
    }

    pub(crate) fn is_primitive(&self) -> bool {
        matches!(self, Type::String | Type::Number | Type::Bool)
    }

    /// Whether this type, or any type nested in it, is [`Type::Dynamic`].
    pub(crate) fn has_dynamic(&self) -> bool {
        match self {
            Type::List(inner) | Type::Set(inner) | Type::Map(inner) => inner.has_dynamic(),
            Type::Object(attributes) => attributes.values().any(Type::has_dynamic),
            Type::Tuple(items) => items.iter().any(Type::has_dynamic),
            other => *other == Type::Dynamic,
        }
    }

    /// Converts a value to this type, keeping its secret marks, and adds whatever does not fit to `problems`.
    ///
    /// Numbers and booleans convert to and from strings, an object's missing attributes become null, and a set loses
    /// its duplicates. No problem quotes a value.
    pub(crate) fn convert(&self, value: &Value, path: &BorrowedPath<'_>, problems: &mut Vec<Problem>) -> Value {
        let converted = match (self, value) {
            (_, Value::Secret(inner)) => Some(Value::secret(self.convert(inner, path, problems))),
            (_, Value::Output(output)) => Some(self.convert(&output.value, path, problems)),
            (_, Value::Null | Value::Unknown) => Some(value.clone()),
            (Type::Dynamic, _) if !value.any(&is_pulumi_only) => Some(value.clone()),
            (Type::String, Value::String(_)) | (Type::Number, Value::Number(_)) | (Type::Bool, Value::Bool(_)) => {
                Some(value.clone())
            }
            (Type::String, Value::Number(_)) if value.is_respelled_number() => {
                problems.push(path.problem(RESPELLED_NUMBER_REASON));
                Some(Value::Unknown)
            }
            (Type::String, Value::Number(_) | Value::Bool(_)) => Some(value.to_string().into()),
            (Type::Number, Value::String(text)) => Number::parse(text).map(Value::Number),
            (Type::Bool, Value::String(text)) => match text.as_str() {
                "true" | "1" => Some(true.into()),
                "false" | "0" => Some(false.into()),
                _ => None,
            },
            (Type::List(item), Value::List(items)) => {
                Some(convert_items(std::iter::repeat(&**item), items, path, problems).into())
            }
            (Type::Set(item), Value::List(items)) => {
                Some(without_duplicates(convert_items(std::iter::repeat(&**item), items, path, problems)).into())
            }
            (Type::Tuple(types), Value::List(items)) if types.len() == items.len() => {
                Some(convert_items(types.iter(), items, path, problems).into())
            }
            (Type::Map(item), Value::Map(map)) => {
                Some(convert_entries(map.keys().map(|key| (key, &**item)), map, path, problems).into())
            }
            (Type::Object(types), Value::Map(map)) => {
                for key in map.keys() {
                    if !types.contains_key(key) {
                        problems.push(path.unknown_key(key, types.keys()));
                    }
                }
                Some(convert_entries(types.iter(), map, path, problems).into())
            }
            _ => None,
        };
        if let Some(converted) = converted {
            return converted;
        }
        problems.push(path.problem(format!("must be {self}")));
        // An unknown passes every later check, so that one mistake is reported only once.
        Value::Unknown
    }
}

/// Whether this is a kind of value that Terraform has no type for.
fn is_pulumi_only(value: &Value) -> bool {
    matches!(value, Value::Asset(_) | Value::Archive(_) | Value::Reference(_))
}

/// Converts each item of a list to the type at the same position in `types`.
fn convert_items<'t>(
    types: impl Iterator<Item = &'t Type>,
    items: &[Value],
    path: &BorrowedPath<'_>,
    problems: &mut Vec<Problem>,
) -> Vec<Value> {
    types
        .zip(items)
        .enumerate()
        .map(|(index, (item_type, item))| item_type.convert(item, &path.join(BorrowedStep::Index(index)), problems))
        .collect()
}

/// Builds a map with the keys in `types`, converting the value that `map` has for each. A missing value is null.
fn convert_entries<'t>(
    types: impl Iterator<Item = (&'t String, &'t Type)>,
    map: &Map,
    path: &BorrowedPath<'_>,
    problems: &mut Vec<Problem>,
) -> Map {
    types
        .map(|(key, value_type)| {
            (key.clone(), value_type.convert(&map[key], &path.join(BorrowedStep::Name(key)), problems))
        })
        .collect()
}

/// Removes repeated items. Items that contain an unknown are all kept, since they may turn out to differ.
fn without_duplicates(mut items: Vec<Value>) -> Vec<Value> {
    let mut seen = HashSet::new();
    items.retain(|item| item.contains_unknown() || seen.insert(item.json().show_secrets(true).to_string()));
    items
}

/// Describes the type so as to follow "must be" in a message, as in "must be a list".
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::String => f.write_str("a string"),
            Type::Number => f.write_str("a number"),
            Type::Bool => f.write_str("true or false"),
            Type::Dynamic => f.write_str("plain data"),
            Type::List(_) | Type::Set(_) => f.write_str("a list"),
            Type::Map(_) | Type::Object(_) => f.write_str("a map"),
            Type::Tuple(items) => write!(f, "a list of {} items", items.len()),
        }
    }
}
