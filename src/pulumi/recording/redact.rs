//! Removes the secrets from a message before it is logged.
//!
//! A marked secret keeps its wrapper and loses its content. An unmarked copy of one becomes plain [`REDACTED`].

use std::collections::HashSet;

use crate::pulumi::schema::{SecretProperties, Side};
use crate::secrets::{Crossing, SecretScope};
use crate::value::{Map, Value};

const REDACTED: &str = "REDACTED BY PROVHOST";
/// What Pulumi's `providertest` library writes in place of a secret.
const REDACTED_UPSTREAM: &str = "REDACTED BY PROVIDERTEST";

/// Returns whether a value is the placeholder for a secret that was removed.
pub(crate) fn is_redaction(value: &Value) -> bool {
    matches!(value.as_str(), Some(REDACTED | REDACTED_UPSTREAM))
}

/// Returns whether a value contains such a placeholder at any depth.
pub(crate) fn contains_redaction(value: &Value) -> bool {
    value.any(&is_redaction)
}

/// Redacts a message in place.
///
/// `secret_names` are the names of the properties that hold secrets, for a plugin whose messages do not mark them.
pub(super) fn redact(message: &mut Map, secrets: &SecretScope, secret_names: &HashSet<String>) {
    secrets.learn([Crossing::Properties(message)]);
    for field in message.values_mut() {
        redact_secrets(field, secret_names);
    }
    secrets.mark_fragments(message);
    for field in message.values_mut() {
        replace_copies(field);
    }
    redact_config_strings(message);
}

/// Redacts the entries of the fields `config` and `variables` whose keys are known to be secret.
///
/// Those fields repeat secrets as unmarked strings, and a secret may be too short to be found by its value.
fn redact_config_strings(message: &mut Map) {
    let listed = message.get("configSecretKeys").and_then(Value::as_list).unwrap_or_default();
    let mut secret_keys: HashSet<String> = listed.iter().map(Value::to_string).collect();
    let args = message.get("args").and_then(Value::as_map).into_iter().flatten();
    secret_keys.extend(args.filter(|(_, value)| contains_redaction(value)).map(|(key, _)| key.clone()));
    for field in ["config", "variables"] {
        let Some(Value::Map(texts)) = message.get_mut(field) else { continue };
        for (key, text) in texts {
            let bare_key = key.split_once(":config:").map_or(key.as_str(), |(_, bare)| bare);
            if secret_keys.contains(bare_key) {
                *text = REDACTED.into();
            }
        }
    }
}

/// Removes and returns the values that the schema calls secret but the message does not mark.
///
/// Each is replaced by an unmarked [`REDACTED`], since the provider will not mark it in a replay either.
pub(super) fn take_schema_secrets(message: &mut Map, method: &str, schema: SecretProperties<'_>) -> Vec<Value> {
    let mut taken = Vec::new();
    for (field, value) in message {
        let sides: &[Side] = match field.as_str() {
            "olds" if method.ends_with("/Check") => &[Side::Inputs],
            "args" | "inputs" | "news" | "oldInputs" => &[Side::Inputs],
            "olds" | "return" | "state" => &[Side::Outputs],
            // `properties` are inputs in a CreateRequest, and outputs everywhere else.
            "properties" => &[Side::Inputs, Side::Outputs],
            _ => continue,
        };
        let Value::Map(properties) = value else { continue };
        for side in sides {
            schema.for_each_unmarked(*side, properties, &mut |secret| {
                if !is_redaction(secret) {
                    taken.push(std::mem::replace(secret, REDACTED.into()));
                }
            });
        }
    }
    taken
}

/// Replaces the content of each marked secret, and each property that has one of `secret_names`.
fn redact_secrets(value: &mut Value, secret_names: &HashSet<String>) {
    match value {
        Value::Secret(inner) if **inner == Value::Unknown => {}
        Value::Secret(inner) => **inner = REDACTED.into(),
        Value::Map(map) => {
            for (key, property) in map {
                if secret_names.contains(key) && !matches!(property, Value::Secret(_) | Value::Unknown | Value::Null) {
                    *property = REDACTED.into();
                }
                redact_secrets(property, secret_names);
            }
        }
        _ => {
            for child in value.children_mut() {
                redact_secrets(child, secret_names);
            }
        }
    }
}

/// Replaces the copies of secrets that `mark_fragments` has marked. They are the only secrets that still have content.
fn replace_copies(value: &mut Value) {
    match value {
        Value::Secret(inner) if is_redaction(inner) || **inner == Value::Unknown => {}
        Value::Secret(_) => *value = REDACTED.into(),
        _ => {
            for child in value.children_mut() {
                replace_copies(child);
            }
        }
    }
}
