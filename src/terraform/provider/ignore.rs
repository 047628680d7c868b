//! Terraform's `ignore_changes`, which puts prior values in place of configured ones before a plan.
//!
//! This is the host's work alone, and the provider never hears of it. Every value here is
//! [canonical](Schema::canonical).

use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::value::{Map, PathStep, PropertyPath, Type, Value, suggestion};

/// The paths whose changes are ignored in one resource. The path `*` is Terraform's `all`.
#[derive(Default)]
pub(crate) struct IgnoredPaths(Vec<PropertyPath>);

impl IgnoredPaths {
    /// Parses the paths. Fails if one of them could match nothing in a resource of this schema.
    pub(crate) fn parse(schema: &Schema, texts: &[String]) -> Result<IgnoredPaths> {
        let mut paths = Vec::new();
        for text in texts {
            let path: PropertyPath = text.parse()?;
            check_steps(&schema.implied_type(), path.steps())
                .map_err(|reason| Error::Invalid(format!("cannot ignore changes to {path}: {reason}")))?;
            paths.push(path);
        }
        Ok(IgnoredPaths(paths))
    }

    /// Returns the configuration with the prior value at each path, or `None` if that changes nothing.
    pub(crate) fn apply_to_config(&self, schema: &Schema, prior: &Value, config: &Value) -> Option<Value> {
        let Value::Map(mut kept) = self.apply_to_state(schema, prior, config)? else { return None };
        // A configuration may not hold what only the provider sets.
        schema.clear_fields(&mut kept, |field| !field.is_configurable());
        Some(schema.canonical(&kept).into())
    }

    /// Returns a planned state with the prior value at each path, or `None` if that changes nothing.
    pub(super) fn apply_to_state(&self, schema: &Schema, prior: &Value, state: &Value) -> Option<Value> {
        if self.0.is_empty() || prior.as_map().is_none() {
            return None;
        }
        let kind = schema.implied_type();
        let mut kept = state.clone();
        for path in &self.0 {
            keep_prior(&kind, path.steps(), prior, &mut kept);
        }
        if kept == *state { None } else { Some(kept) }
    }
}

/// Checks that these steps can be taken in a value of this type.
fn check_steps(kind: &Type, steps: &[PathStep]) -> Result<(), String> {
    let Some((step, rest)) = steps.split_first() else { return Ok(()) };
    match (kind, step) {
        (Type::Dynamic | Type::Tuple(_), _) => Ok(()),
        (Type::Object(_), _) if step.is_wildcard() => Ok(()),
        (Type::Object(fields), PathStep::Key(name)) => match fields.get(name) {
            Some(field) => check_steps(field, rest),
            None => Err(format!("there is no attribute \"{name}\"{}", suggestion(name, fields.keys()))),
        },
        (Type::Map(item), PathStep::Key(_)) => check_steps(item, rest),
        (Type::List(item), _) if step.is_wildcard() || step.as_index().is_some() => check_steps(item, rest),
        // A name applies to each item of a list, so the same step is checked against the item's type.
        (Type::List(item), _) => check_steps(item, steps),
        (Type::Set(_), _) => Err("the items of a set have no index or key, so ignore the whole set".into()),
        (Type::Object(_) | Type::Map(_), PathStep::Index(_)) => Err("only a list has numbered items".into()),
        (Type::String | Type::Number | Type::Bool, _) => Err("a string, number or boolean has no parts".into()),
    }
}

/// Copies the value that `steps` lead to from `prior` into `value`, if they can be followed in both.
fn keep_prior(kind: &Type, steps: &[PathStep], prior: &Value, value: &mut Value) {
    let Some((step, rest)) = steps.split_first() else {
        value.clone_from(prior);
        return;
    };
    let is_map = match kind {
        Type::Dynamic => prior.as_map().is_some() || value.as_map().is_some(),
        _ => matches!(kind, Type::Map(_)),
    };
    if is_map && rest.is_empty() {
        keep_prior_key(step, prior, value);
        return;
    }
    match (kind, prior, value) {
        (Type::Set(_), ..) => {}
        (_, Value::Map(prior), Value::Map(entries)) => {
            for (key, entry) in entries.iter_mut() {
                if matches_key(step, key)
                    && let Some(prior) = prior.get(key)
                {
                    keep_prior(entry_type(kind, key), rest, prior, entry);
                }
            }
        }
        (_, Value::List(prior), Value::List(items)) => {
            for (index, (prior, item)) in prior.iter().zip(items).enumerate() {
                if step.is_wildcard() || step.as_index() == Some(index) {
                    keep_prior(item_type(kind, index), rest, prior, item);
                } else if step.as_index().is_none() {
                    // A name steps into each block of a list, as `metadata.labels` does.
                    keep_prior(item_type(kind, index), steps, prior, item);
                }
            }
        }
        _ => {}
    }
}

/// Gives a map the prior value of a key, or removes the key if the prior map lacks it. Either map may be null.
fn keep_prior_key(step: &PathStep, prior: &Value, value: &mut Value) {
    let mut entries = match value {
        Value::Map(entries) => entries.clone(),
        Value::Null => Map::new(),
        _ => return,
    };
    entries.retain(|key, _| !matches_key(step, key));
    for (key, entry) in prior.as_map().into_iter().flatten() {
        if matches_key(step, key) {
            entries.insert(key.clone(), entry.clone());
        }
    }
    if !entries.is_empty() || !value.is_null() {
        *value = entries.into();
    }
}

fn matches_key(step: &PathStep, key: &str) -> bool {
    step.is_wildcard() || matches!(step, PathStep::Key(name) if name == key)
}

fn entry_type<'a>(kind: &'a Type, key: &str) -> &'a Type {
    match kind {
        Type::Map(entry) => entry,
        Type::Object(fields) => fields.get(key).unwrap_or(&Type::Dynamic),
        _ => &Type::Dynamic,
    }
}

fn item_type(kind: &Type, index: usize) -> &Type {
    match kind {
        Type::List(item) => item,
        Type::Tuple(items) => items.get(index).unwrap_or(&Type::Dynamic),
        _ => &Type::Dynamic,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::{Attribute, Nesting};

    fn schema() -> Schema {
        let computed = || {
            let mut attribute = Attribute::string();
            attribute.optional = false;
            attribute.computed = true;
            attribute
        };
        let rule = Schema::new().attribute("port", Attribute::number()).attribute("uid", computed());
        Schema::new()
            .attribute("arn", computed())
            .attribute("size", Attribute::number())
            .attribute("tags", Attribute::new(Type::String.map()))
            .attribute("zones", Attribute::new(Type::String.set()))
            .block("rule", Attribute::nested_block(Nesting::List, rule, 0..=9))
    }

    #[test]
    fn prior_values_take_the_place_of_configured_ones() {
        // Each case has a path, the prior state, the configuration and the result.
        let cases = [
            ("size", r#"{"size":1}"#, r#"{"size":2}"#, r#"{"size":1}"#),
            ("size", r#"{"size":null}"#, r#"{"size":2}"#, r#"{"size":null}"#),
            ("tags.a", r#"{"tags":{"a":"1","b":"1"}}"#, r#"{"tags":{"b":"2"}}"#, r#"{"tags":{"a":"1","b":"2"}}"#),
            ("tags.a", r#"{"tags":{"a":"1"}}"#, r#"{"tags":null}"#, r#"{"tags":{"a":"1"}}"#),
            ("tags.a", r#"{"tags":null}"#, r#"{"tags":{"a":"2"}}"#, r#"{"tags":{}}"#),
            ("tags.a", r#"{"tags":{"b":"1"}}"#, r#"{"tags":null}"#, r#"{"tags":null}"#),
            ("tags.*", r#"{"tags":{"a":"1"}}"#, r#"{"tags":{"b":"2"}}"#, r#"{"tags":{"a":"1"}}"#),
            ("rule.port", r#"{"rule":[{"port":1}]}"#, r#"{"rule":[{"port":2}]}"#, r#"{"rule":[{"port":1}]}"#),
            ("rule[0].port", r#"{"rule":[]}"#, r#"{"rule":[{"port":2}]}"#, r#"{"rule":[{"port":2}]}"#),
            (
                "*",
                r#"{"arn":"x","rule":[{"port":1,"uid":"y"}]}"#,
                r#"{"arn":null,"rule":[]}"#,
                r#"{"arn":null,"rule":[{"port":1,"uid":null}]}"#,
            ),
        ];
        for (path, prior, config, expected) in cases {
            let [prior, config, expected] = [prior, config, expected].map(|json| Value::from_json(json).unwrap());
            let ignored = IgnoredPaths::parse(&schema(), &[path.into()]).unwrap();
            assert_eq!(ignored.apply_to_config(&schema(), &prior, &config).unwrap_or(config), expected, "{path}");
        }
    }

    #[test]
    fn a_path_that_can_match_nothing_is_refused() {
        for (path, reason) in
            [("rule.prot", "no attribute"), ("zones[0]", "whole set"), ("size.a", "no parts"), ("tags[0]", "a list")]
        {
            let error = IgnoredPaths::parse(&schema(), &[path.into()]).err().unwrap().to_string();
            assert!(error.contains(path) && error.contains(reason), "{error}");
        }
    }
}
