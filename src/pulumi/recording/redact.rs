//! Takes secrets out of a message that is to be logged.
//!
//! A marked secret keeps its wrapper and loses its content. An unmarked copy of one becomes plain [`REDACTED`].

use std::collections::HashSet;

use crate::pulumi::schema::{SecretProperties, Side};
use crate::secrets::SecretScope;
use crate::value::{Map, Value};

const REDACTED: &str = "REDACTED BY PROVHOST";
const REDACTED_UPSTREAM: &str = "REDACTED BY PROVIDERTEST";

pub(crate) fn is_redaction(value: &Value) -> bool {
    matches!(value.as_str(), Some(REDACTED | REDACTED_UPSTREAM))
}

pub(crate) fn is_redacted(value: &Value) -> bool {
    value.any(&is_redaction)
}

/// `unmarked` are the property names that hold secrets where the plugin does not mark them.
pub(super) fn redact(message: &mut Map, secrets: &SecretScope, unmarked: &HashSet<String>) {
    secrets.learn(message);
    message.values_mut().for_each(|field| empty_secrets(field, unmarked));
    secrets.mark_fragments(message);
    message.values_mut().for_each(replace_copies);

    // These repeat secrets as text, even those that are too short to search for.
    let listed = message.get("configSecretKeys").and_then(Value::as_list).unwrap_or_default();
    let mut secret_keys: HashSet<String> = listed.iter().map(Value::to_string).collect();
    let args = message.get("args").and_then(Value::as_map).into_iter().flatten();
    secret_keys.extend(args.filter(|(_, value)| is_redacted(value)).map(|(key, _)| key.clone()));
    for field in ["config", "variables"] {
        let Some(Value::Map(texts)) = message.get_mut(field) else { continue };
        for (key, text) in texts {
            if secret_keys.contains(key.split_once(":config:").map_or(key.as_str(), |(_, bare)| bare)) {
                *text = REDACTED.into();
            }
        }
    }
}

/// Takes out what only the schema calls secret. Plain [`REDACTED`] is left, since the provider will not mark it in a
/// replay either.
pub(super) fn take_unmarked(message: &mut Map, method: &str, schema: SecretProperties<'_>) -> Vec<Value> {
    let mut taken = Vec::new();
    for (field, value) in message {
        let sides: &[Side] = match field.as_str() {
            "olds" if method.ends_with("/Check") => &[Side::Inputs],
            "args" | "inputs" | "news" | "oldInputs" => &[Side::Inputs],
            "olds" | "return" | "state" => &[Side::Outputs],
            // They are inputs in a request to create, and outputs everywhere else.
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

fn empty_secrets(value: &mut Value, unmarked: &HashSet<String>) {
    match value {
        Value::Secret(inner) if **inner == Value::Unknown => {}
        Value::Secret(inner) => **inner = REDACTED.into(),
        Value::Map(map) => {
            for (key, each) in map {
                if unmarked.contains(key) && !matches!(each, Value::Secret(_) | Value::Unknown | Value::Null) {
                    *each = REDACTED.into();
                }
                empty_secrets(each, unmarked);
            }
        }
        _ => value.children_mut().for_each(|child| empty_secrets(child, unmarked)),
    }
}

fn replace_copies(value: &mut Value) {
    match value {
        Value::Secret(inner) if is_redaction(inner) || **inner == Value::Unknown => {}
        Value::Secret(_) => *value = REDACTED.into(),
        _ => value.children_mut().for_each(replace_copies),
    }
}
