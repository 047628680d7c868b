//! Fits a configuration to a schema, and finds everything that is wrong with it.

use super::{Attribute, Block, Nesting, Schema};
use crate::error::{Failure, Problem, Result};
use crate::formats::check_depth;
use crate::provider::unmarked;
use crate::value::{Map, Path, Step, Type, Value};

impl Schema {
    /// Converts each attribute to its type, fills in defaults and nulls, and marks what is sensitive.
    ///
    /// Unknowns are accepted. The error lists every [`Problem`], each with its path.
    pub fn conform(&self, config: &Map) -> Result<Map> {
        let (conformed, properties) = self.examine(config)?;
        if properties.is_empty() { Ok(conformed) } else { Err(Failure { properties, ..Failure::default() }.into()) }
    }

    /// The configuration as far as it fits, and what does not.
    pub(crate) fn examine(&self, config: &Map) -> Result<(Map, Vec<Problem>)> {
        check_depth(config)?;
        let mut problems = Vec::new();
        Ok((self.conform_at(config, &Path::ROOT, &mut problems), problems))
    }

    fn conform_at(&self, config: &Map, path: &Path<'_>, problems: &mut Vec<Problem>) -> Map {
        let known = || self.attributes.keys().chain(self.blocks.keys());
        let strangers =
            config.keys().filter(|key| !self.attributes.contains_key(*key) && !self.blocks.contains_key(*key));
        problems.extend(strangers.map(|key| path.stranger(key, known())));

        let given = |name: &String| config.get(name).filter(|value| *value.expose() != Value::Null);
        let mut conformed = Map::new();
        for (name, attribute) in &self.attributes {
            let path = path.join(Step::Name(name));
            problems.extend((attribute.required && given(name).is_none()).then(|| path.problem("is required")));
            let value = given(name).or(attribute.default.as_ref());
            conformed
                .insert(name.clone(), value.map_or(Value::Null, |value| attribute.conform(value, &path, problems)));
        }
        for (name, block) in &self.blocks {
            conformed.insert(name.clone(), block.conform(given(name), &path.join(Step::Name(name)), problems));
        }
        self.check_rivals(config, path, problems);
        if !self.checks.is_empty() {
            let plain = conformed.iter().map(|(name, value)| (name.clone(), unmarked(value))).collect();
            problems.extend(self.checks.iter().flat_map(|check| check(&plain)));
        }
        conformed
    }

    /// An unknown may turn out to be null or not, so it neither conflicts nor counts as missing.
    fn check_rivals(&self, config: &Map, path: &Path<'_>, problems: &mut Vec<Problem>) {
        let value = |name: &String| config.get(name).map_or(&Value::Null, Value::expose);
        let is_set = |name: &&String| !matches!(value(name), Value::Null | Value::Unknown);
        let mut clashes = Vec::new();
        for (name, attribute) in self.attributes.iter().filter(|(name, _)| is_set(name)) {
            clashes.extend(attribute.conflicts.iter().filter(is_set).map(|other| (name.max(other), name.min(other))));
        }
        for names in &self.alternatives {
            let mut set = names.iter().filter(is_set);
            if let Some(first) = set.next() {
                clashes.extend(set.map(|other| (first.max(other), first.min(other))));
            } else if names.iter().all(|name| *value(name) == Value::Null) {
                problems.push(path.problem(format!("one of {} is required", names.join(", "))));
            }
        }
        clashes.sort();
        clashes.dedup();
        problems.extend(
            clashes
                .into_iter()
                .map(|(name, other)| path.join(Step::Name(name)).problem(format!("conflicts with {other}"))),
        );
    }
}

impl Attribute {
    pub(super) fn conform(&self, value: &Value, path: &Path<'_>, problems: &mut Vec<Problem>) -> Value {
        let lone = self.promote && matches!(value.expose(), Value::String(_) | Value::Number(_) | Value::Bool(_));
        let mut value = if lone {
            self.kind.convert(&[value.clone()].into(), path, problems)
        } else {
            self.kind.convert(value, path, problems)
        };
        if !self.checks.is_empty() && !value.contains_unknown() {
            let plain = unmarked(&value);
            problems
                .extend(self.checks.iter().filter_map(|check| check(&plain).err()).map(|reason| path.problem(reason)));
        }
        if self.sensitive {
            value.conceal();
        }
        value
    }
}

impl Block {
    fn conform(&self, value: Option<&Value>, path: &Path<'_>, problems: &mut Vec<Problem>) -> Value {
        let mut one = |value: &Value, path: &Path<'_>| match value.expose() {
            Value::Map(map) => keep_mark(value, self.schema.conform_at(map, path, problems).into()),
            other => Type::Dynamic.map().convert(other, path, problems),
        };
        let (conformed, count) = match (self.nesting, value.map(Value::expose)) {
            (_, Some(Value::Unknown)) => return Value::Unknown,
            (Nesting::Single, None) => (Value::Null, 0),
            (Nesting::Single | Nesting::Group, given) => (one(given.unwrap_or(&Map::new().into()), path), 1),
            (Nesting::List | Nesting::Set, None) => (Value::List(Vec::new()), 0),
            // A block that is written once is a list of one.
            (Nesting::List | Nesting::Set, Some(lone @ Value::Map(_))) => {
                ([one(lone, &path.join(Step::Index(0)))].into(), 1)
            }
            (Nesting::List | Nesting::Set, Some(Value::List(items))) => {
                let each = items.iter().enumerate().map(|(index, item)| one(item, &path.join(Step::Index(index))));
                (Value::List(each.collect()), items.len())
            }
            (Nesting::Map, None) => (Map::new().into(), 0),
            (Nesting::Map, Some(Value::Map(map))) => {
                let each = map.iter().map(|(key, item)| (key.clone(), one(item, &path.join(Step::Name(key)))));
                (Value::Map(each.collect()), map.len())
            }
            (_, Some(other)) => return Type::Dynamic.map().convert(other, path, problems),
        };
        problems.extend(path.miscount(count, &self.count));
        keep_mark(value.unwrap_or(&Value::Null), conformed)
    }
}

fn keep_mark(original: &Value, conformed: Value) -> Value {
    if original.is_secret() { Value::secret(conformed) } else { conformed }
}
