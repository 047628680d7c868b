//! Works out each policy's level and settings. A pack leaves that to its host, even for the defaults.
//!
//! There are three layers, and a later one overrides an earlier one: the defaults in the policy's schema, the pack's
//! initial configuration, and the user's. In the last two, the entry `all` sets the level of every policy that has no
//! level of its own in that layer.

use std::collections::BTreeMap;

use super::{Level, Policy};
use crate::error::{Error, Failure, Problem, Result};
use crate::value::{Map, Value, unmarked};

const ALL_POLICIES: &str = "all";
const LEVEL_KEY: &str = "enforcementLevel";

/// One layer of configuration, by the name of the policy.
pub(super) type Layer = BTreeMap<String, PolicyConfig>;

/// What one layer says about one policy.
pub(super) struct PolicyConfig {
    pub(super) level: Option<Level>,
    pub(super) settings: Map,
}

/// Sets the level and settings of each policy. The error lists every problem in the configuration.
pub(super) fn resolve(policies: &mut [Policy], initial: &Layer, user_config: &Map) -> Result<()> {
    let mut problems = Vec::new();
    let user_layer = parse_user_config(user_config, policies, &mut problems);
    for policy in policies {
        let defaults = policy.schema.iter().filter(|(_, schema)| schema["default"] != Value::Null);
        policy.config = defaults.map(|(key, schema)| (key.clone(), schema["default"].clone())).collect();
        apply_layer(policy, initial);
        apply_layer(policy, &user_layer);
        if policy.level != Level::Disabled {
            problems.extend(validate(policy));
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(Error::from(Failure { properties: problems, ..Failure::default() })) }
}

fn apply_layer(policy: &mut Policy, layer: &Layer) {
    if let Some(all) = layer.get(ALL_POLICIES) {
        policy.level = all.level.unwrap_or(policy.level);
    }
    if let Some(own) = layer.get(&policy.name) {
        policy.level = own.level.unwrap_or(policy.level);
        policy.config.extend(own.settings.clone());
    }
}

/// Parses the user's configuration, and adds its mistakes to `problems`.
///
/// Each entry is either a level, or a map of settings that may include `enforcementLevel`.
fn parse_user_config(config: &Map, policies: &[Policy], problems: &mut Vec<Problem>) -> Layer {
    let mut layer = Layer::new();
    for (name, entry) in config {
        let mut report = |reason: String| problems.push(Problem { path: name.clone(), reason });
        if name != ALL_POLICIES && !policies.iter().any(|policy| policy.name == *name) {
            let names: Vec<_> = policies.iter().map(|policy| policy.name.as_str()).collect();
            report(format!("there is no such policy; the pack has {}", names.join(", ")));
        }
        let mut settings = match entry.expose().as_map() {
            Some(settings) => settings.clone(),
            None => crate::props! { LEVEL_KEY: entry.clone() },
        };
        if entry.is_secret() {
            for value in settings.values_mut() {
                value.mark_secret();
            }
        }
        let mut level = None;
        if let Some(value) = settings.remove(LEVEL_KEY) {
            level = parse_level(&value);
            if level.is_none() {
                report("its level is none of advisory, mandatory, remediate and disabled".into());
            }
        }
        if name == ALL_POLICIES && !settings.is_empty() {
            report("takes only a level".into());
        }
        layer.insert(name.clone(), PolicyConfig { level, settings });
    }
    layer
}

fn parse_level(value: &Value) -> Option<Level> {
    let text = value.expose().as_str()?;
    let levels = [Level::Advisory, Level::Mandatory, Level::Remediate, Level::Disabled];
    levels.into_iter().find(|level| level.to_string() == text)
}

/// Checks a policy's settings against part of JSON Schema: `required`, and the `type` and `enum` of each setting.
fn validate(policy: &Policy) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut report =
        |key: &str, reason: String| problems.push(Problem { path: format!("{}.{key}", policy.name), reason });
    for key in &policy.required {
        if !policy.config.contains_key(key) {
            report(key, "is required".into());
        }
    }
    for (key, value) in &policy.config {
        let Some(schema) = policy.schema.get(key) else { continue };
        let value = unmarked(value);
        // `type` is one name or a list of them. If it is absent, any type is allowed.
        let types = schema["type"].as_list().unwrap_or(std::slice::from_ref(&schema["type"]));
        let has_allowed_type = types.iter().any(|type_name| match type_name.as_str() {
            Some(name) => is_of_type(&value, name),
            None => true,
        });
        if !has_allowed_type {
            report(key, format!("has to be of type {}", schema["type"]));
        } else if let Some(allowed) = schema["enum"].as_list()
            && !allowed.contains(&value)
        {
            report(key, format!("has to be one of {}", schema["enum"]));
        }
    }
    problems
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
