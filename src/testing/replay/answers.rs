//! Compares a provider's answer with the logged one.
//!
//! A logged answer may use the patterns of Pulumi's `providertest`:
//!
//! | Pattern | Meaning |
//! |---|---|
//! | `"*"` as a value | any value |
//! | `"*"` as a key | the pattern for all keys that the map does not name |
//! | `{"\\": VALUE}` | exactly this value, even `"*"` |
//! | `"\\KEY"` as a key | exactly this key, even `*` |

use std::collections::BTreeMap;

use regex::Regex;

use crate::recording::{LoggedAnswer, PRIVATE_BYTES_KEY, is_redaction};
use crate::testing::pattern::{Mask, OtherKeys, Pattern};
use crate::{Map, Value, props};

/// The lists in a response whose order has no meaning.
const UNORDERED_FIELDS: [&str; 6] = ["failures", "diagnostics", "requiresReplace", "diffs", "replaces", "stables"];

/// Returns a message for each way in which the actual response or error differs from the logged one.
pub(super) fn mismatches(logged: &LoggedAnswer, actual: &Result<Map, String>, mask: Mask<'_>) -> Vec<String> {
    match (logged, actual) {
        (LoggedAnswer::Response(logged), Ok(actual)) => response_mismatches(logged, actual, mask),
        (LoggedAnswer::Response(_), Err(error)) => vec![format!("expected an answer, got the error: {error}")],
        (LoggedAnswer::Error(logged), Err(error)) if logged.iter().any(|logged| error_matches(logged, error)) => {
            Vec::new()
        }
        (LoggedAnswer::Error(logged), actual) => {
            let got = match actual {
                Ok(_) => "an answer".into(),
                Err(error) => format!("the error: {error}"),
            };
            vec![format!("expected the error: {}\ngot {got}", logged.join("\nor: "))]
        }
    }
}

fn response_mismatches(logged: &Value, actual: &Map, mask: Mask<'_>) -> Vec<String> {
    let logged = parse_embedded_schema(logged.clone());
    let actual = parse_embedded_schema(actual.clone().into());
    let mut pattern = to_pattern(&logged, &actual);
    if let Pattern::Map(fields, _) = &mut pattern {
        for name in UNORDERED_FIELDS {
            if let Some(field) = fields.get_mut(name)
                && let Pattern::List(items) = field
            {
                *field = Pattern::Unordered(std::mem::take(items));
            }
        }
    }
    pattern.mismatches(&actual, mask)
}

/// Parses the JSON string in GetSchema's response, so that a difference in it can be reported with its path.
fn parse_embedded_schema(response: Value) -> Value {
    match response["schema"].as_str().map(Value::from_json) {
        Some(Ok(schema)) => props! { "schema": schema }.into(),
        _ => response,
    }
}

/// Turns a logged value into a pattern. `actual` is needed only to tell an escaped key from one with a real backslash.
fn to_pattern(logged: &Value, actual: &Value) -> Pattern {
    if is_redaction(logged) || logged.as_str() == Some("*") {
        return Pattern::Any;
    }
    let actual = actual.expose();
    match logged {
        Value::Secret(inner) => Pattern::All(vec![Pattern::Secret, to_pattern(inner, actual)]),
        Value::List(items) => {
            Pattern::List(items.iter().enumerate().map(|(index, item)| to_pattern(item, &actual[index])).collect())
        }
        Value::Map(map) if map.len() == 1 && map.contains_key("\\") => Pattern::Equal(map["\\"].clone()),
        Value::Map(map) => to_map_pattern(map, actual),
        other => other.as_str().and_then(masked_text).map_or_else(|| Pattern::Equal(other.clone()), Pattern::Regex),
    }
}

/// Turns a logged map into a pattern. Keys that it does not name are refused, unless it has the key `*`.
fn to_map_pattern(logged: &Map, actual: &Value) -> Pattern {
    let mut patterns = BTreeMap::new();
    let mut other_keys = OtherKeys::Refused;
    for (key, value) in logged.iter() {
        if key == "*" {
            other_keys = OtherKeys::MustMatch(to_pattern(value, &Value::Null).into());
            continue;
        }
        let is_actual_key = actual.as_map().is_some_and(|map| map.contains_key(key));
        let key = match key.strip_prefix('\\') {
            Some(unescaped) if !is_actual_key => unescaped,
            _ => key,
        };
        let pattern = if key == PRIVATE_BYTES_KEY { Pattern::Any } else { to_pattern(value, &actual[key]) };
        patterns.insert(key.to_owned(), pattern);
    }
    Pattern::Map(patterns, other_keys)
}

/// Returns whether an error's message matches the logged one.
///
/// The logged message may lack gRPC's prefix, which ends in `desc = `. It may also be `*`, which matches any message,
/// or contain `[secret]`, which matches any text.
fn error_matches(logged: &str, actual: &str) -> bool {
    let without_prefix = actual.split_once(" desc = ").map_or(actual, |(_, message)| message);
    let is_masked_form = || masked_text(logged).is_some_and(|regex| regex.is_match(actual));
    logged == "*" || logged == actual || logged == without_prefix || is_masked_form()
}

/// If a logged text contains `[secret]`, returns a pattern in which that matches any text.
fn masked_text(logged: &str) -> Option<Regex> {
    if !logged.contains("[secret]") {
        return None;
    }
    let parts: Vec<String> = logged.split("[secret]").map(regex::escape).collect();
    Regex::new(&format!("(?s)^{}$", parts.join(".*"))).ok()
}
