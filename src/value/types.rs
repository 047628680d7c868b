//! Terraform's types, and the conversions that it makes between them.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::ops::RangeInclusive;

use super::problem::Problem;
use super::{Map, Number, RESPELLED, Value};

/// The type of an attribute. Null and unknown are of every type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// Text.
    String,
    /// A number of any width.
    Number,
    /// True or false.
    Bool,
    /// Whatever the value is.
    Dynamic,
    /// Items of one type, in order.
    List(Box<Type>),
    /// Items of one type, each once. It is held as a list.
    Set(Box<Type>),
    /// Values of one type, under any keys.
    Map(Box<Type>),
    /// Exactly these attributes. It is held as a map.
    Object(BTreeMap<String, Type>),
    /// Exactly these items. It is held as a list.
    Tuple(Vec<Type>),
}

/// Where a value lies, and where to report what is wrong with it. It costs nothing unless something is.
#[derive(Clone, Copy)]
pub(crate) struct Path<'a>(Option<(&'a Path<'a>, Step<'a>)>);

#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    Name(&'a str),
    Index(usize),
}

impl<'a> Path<'a> {
    pub(crate) const ROOT: Path<'static> = Path(None);

    pub(crate) fn join(&'a self, step: Step<'a>) -> Path<'a> {
        Path(Some((self, step)))
    }

    pub(crate) fn problem(&self, reason: impl Into<String>) -> Problem {
        Problem { path: self.to_string(), reason: reason.into() }
    }

    pub(crate) fn last(&self) -> Option<Step<'a>> {
        self.0.map(|(_, step)| step)
    }

    /// The problem with a key that is none of the known ones.
    pub(crate) fn stranger<'k>(&self, key: &str, known: impl Iterator<Item = &'k String>) -> Problem {
        self.join(Step::Name(key)).problem(format!("is not expected here{}", suggestion(key, known)))
    }

    /// The problem with a block that is given too seldom or too often.
    pub(crate) fn miscount(&self, count: usize, allowed: &RangeInclusive<usize>) -> Option<Problem> {
        match (allowed.start(), allowed.end()) {
            (least, _) if count < *least => Some(self.problem(format!("must be given at least {least} times"))),
            (_, most) if count > *most => Some(self.problem(format!("may be given at most {most} times"))),
            _ => None,
        }
    }
}

/// What to add to a message about a misspelt name: `; did you mean "NAME"?`, or nothing if no known one is near.
pub(crate) fn suggestion<'k>(name: &str, known: impl IntoIterator<Item = &'k String>) -> String {
    let start = &name[..name.floor_char_boundary(100)];
    let near = known.into_iter().map(|each| (strsim::damerau_levenshtein(start, each), each)).min();
    let near = near.filter(|(distance, each)| *distance <= each.len().div_ceil(3));
    near.map(|(_, each)| format!("; did you mean \"{each}\"?")).unwrap_or_default()
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            None => Ok(()),
            Some((Path(None), Step::Name(name))) => f.write_str(name),
            Some((parent, Step::Name(name))) => write!(f, "{parent}.{name}"),
            Some((parent, Step::Index(index))) => write!(f, "{parent}[{index}]"),
        }
    }
}

impl Type {
    /// A list of this type.
    pub fn list(self) -> Type {
        Type::List(Box::new(self))
    }

    /// A set of this type.
    pub fn set(self) -> Type {
        Type::Set(Box::new(self))
    }

    /// A map of this type.
    pub fn map(self) -> Type {
        Type::Map(Box::new(self))
    }

    pub(crate) fn is_primitive(&self) -> bool {
        matches!(self, Type::String | Type::Number | Type::Bool)
    }

    pub(crate) fn has_dynamic(&self) -> bool {
        match self {
            Type::List(inner) | Type::Set(inner) | Type::Map(inner) => inner.has_dynamic(),
            Type::Object(attributes) => attributes.values().any(Type::has_dynamic),
            Type::Tuple(items) => items.iter().any(Type::has_dynamic),
            other => *other == Type::Dynamic,
        }
    }

    /// Converts a value to this type, keeping its secret marks. Numbers and booleans become text and back,
    /// an object's absent attributes become null, and a set loses its repeats. No problem quotes a value.
    pub(crate) fn convert(&self, value: &Value, path: &Path<'_>, problems: &mut Vec<Problem>) -> Value {
        let converted = match (self, value) {
            (_, Value::Secret(inner)) => Some(Value::secret(self.convert(inner, path, problems))),
            (_, Value::Output(output)) => Some(self.convert(&output.value, path, problems)),
            (_, Value::Null | Value::Unknown) => Some(value.clone()),
            (Type::Dynamic, _) => Some(value.clone()).filter(|value| !value.any(&is_pulumis_alone)),
            (Type::String, Value::String(_)) | (Type::Number, Value::Number(_)) | (Type::Bool, Value::Bool(_)) => {
                Some(value.clone())
            }
            (Type::String, Value::Number(_)) if value.is_respelled_number() => {
                problems.push(path.problem(RESPELLED));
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
                Some(distinct(convert_items(std::iter::repeat(&**item), items, path, problems)).into())
            }
            (Type::Tuple(types), Value::List(items)) if types.len() == items.len() => {
                Some(convert_items(types.iter(), items, path, problems).into())
            }
            (Type::Map(item), Value::Map(map)) => {
                Some(convert_entries(map.keys().map(|key| (key, &**item)), map, path, problems).into())
            }
            (Type::Object(types), Value::Map(map)) => {
                problems.extend(
                    map.keys().filter(|key| !types.contains_key(*key)).map(|key| path.stranger(key, types.keys())),
                );
                Some(convert_entries(types.iter(), map, path, problems).into())
            }
            _ => None,
        };
        // Unknown, so that one mistake is reported once.
        converted.unwrap_or_else(|| {
            problems.push(path.problem(format!("must be {self}")));
            Value::Unknown
        })
    }
}

fn is_pulumis_alone(value: &Value) -> bool {
    matches!(value, Value::Asset(_) | Value::Archive(_) | Value::Reference(_))
}

fn convert_items<'t>(
    types: impl Iterator<Item = &'t Type>,
    items: &[Value],
    path: &Path<'_>,
    problems: &mut Vec<Problem>,
) -> Vec<Value> {
    types
        .zip(items)
        .enumerate()
        .map(|(index, (kind, item))| kind.convert(item, &path.join(Step::Index(index)), problems))
        .collect()
}

fn convert_entries<'t>(
    types: impl Iterator<Item = (&'t String, &'t Type)>,
    map: &Map,
    path: &Path<'_>,
    problems: &mut Vec<Problem>,
) -> Map {
    let entry = |(key, kind): (&String, &Type)| {
        (key.clone(), kind.convert(map.get(key).unwrap_or(&Value::Null), &path.join(Step::Name(key)), problems))
    };
    types.map(entry).collect()
}

/// Two unknowns may turn out to differ, so both stay.
fn distinct(mut items: Vec<Value>) -> Vec<Value> {
    let mut seen = HashSet::new();
    items.retain(|item| item.contains_unknown() || seen.insert(item.json().show_secrets(true).to_string()));
    items
}

/// Reads after "must be".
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
