//! Works out each policy's level and settings. A pack leaves that to its host, defaults included.
//!
//! The schema's defaults come first, then the pack's own configuration, then the user's. In each of those two,
//! `all` gives every policy a level before any has one of its own.

use std::collections::BTreeMap;

use super::{Level, Policy};
use crate::error::{Error, Failure, Problem, Result};
use crate::provider::unmarked;
use crate::value::{Map, Value};

const ALL: &str = "all";
const LEVEL: &str = "enforcementLevel";

/// By policy, a level and settings.
pub(super) type Layer = BTreeMap<String, (Option<Level>, Map)>;

pub(super) fn settle(policies: &mut [Policy], initial: &Layer, given: &Map) -> Result<()> {
    let mut problems = Vec::new();
    let given = read(given, policies, &mut problems);
    for policy in policies {
        let defaults = policy.schema.iter().filter(|(_, schema)| schema["default"] != Value::Null);
        policy.config = defaults.map(|(key, schema)| (key.clone(), schema["default"].clone())).collect();
        for layer in [initial, &given] {
            let (all, own) = (layer.get(ALL), layer.get(&policy.name));
            policy.level = own.and_then(|own| own.0).or(all.and_then(|all| all.0)).unwrap_or(policy.level);
            policy.config.extend(own.into_iter().flat_map(|own| own.1.clone()));
        }
        if policy.level != Level::Disabled {
            problems.extend(check(policy));
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(Error::from(Failure { properties: problems, ..Failure::default() })) }
}

/// Each entry is a level, or settings with perhaps a level among them.
fn read(given: &Map, policies: &[Policy], problems: &mut Vec<Problem>) -> Layer {
    let mut layer = Layer::new();
    for (name, entry) in given {
        let mut refuse = |reason: String| problems.push(Problem { path: name.clone(), reason });
        if name != ALL && !policies.iter().any(|policy| policy.name == *name) {
            let names: Vec<_> = policies.iter().map(|policy| policy.name.as_str()).collect();
            refuse(format!("there is no such policy; the pack has {}", names.join(", ")));
        }
        let mut settings = entry.expose().as_map().cloned().unwrap_or_else(|| crate::props! { LEVEL: entry.clone() });
        settings.values_mut().filter(|_| entry.is_secret()).for_each(Value::conceal);
        let level = settings.remove(LEVEL).and_then(|text| {
            let levels = [Level::Advisory, Level::Mandatory, Level::Remediate, Level::Disabled];
            let level = levels.into_iter().find(|level| text.expose().as_str() == Some(&level.to_string()));
            if level.is_none() {
                refuse("its level is none of advisory, mandatory, remediate and disabled".into());
            }
            level
        });
        if name == ALL && !settings.is_empty() {
            refuse("takes only a level".into());
        }
        layer.insert(name.clone(), (level, settings));
    }
    layer
}

/// Of JSON schema, `required`, and each setting's own `type` and `enum`.
fn check(policy: &Policy) -> Vec<Problem> {
    let problem = |key: &String, reason: String| Problem { path: format!("{}.{key}", policy.name), reason };
    let missing = policy.required.iter().filter(|key| !policy.config.contains_key(key));
    let wrong = policy.config.iter().filter_map(|(key, value)| {
        let (schema, value) = (policy.schema.get(key)?, unmarked(value));
        let types = schema["type"].as_list().unwrap_or(std::slice::from_ref(&schema["type"]));
        if !types.iter().any(|name| name.as_str().is_none_or(|name| is_of_type(&value, name))) {
            return Some(problem(key, format!("has to be of type {}", schema["type"])));
        }
        let allowed = schema["enum"].as_list()?;
        (!allowed.contains(&value)).then(|| problem(key, format!("has to be one of {}", schema["enum"])))
    });
    missing.map(|key| problem(key, "is required".into())).chain(wrong).collect()
}

fn is_of_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => name == "number" || (name == "integer" && number.as_i64().is_some()),
        Value::String(_) => name == "string",
        Value::List(_) => name == "array",
        _ => name == "object",
    }
}
