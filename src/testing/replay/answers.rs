//! Compares an answer with a log's, in which `providertest`'s patterns may stand.

use super::log::Expected;
use crate::props;
use crate::pulumi::PRIVATE_BYTES_KEY;
use crate::pulumi::recording::is_redaction;
use crate::testing::pattern::{Pattern, Rest};
use crate::value::{Map, Value};

/// The fields of a response whose order means nothing.
const UNORDERED: [&str; 4] = ["failures", "diffs", "replaces", "stables"];

pub(super) fn faults(expected: &Expected, answer: &Result<Map, String>, mask: &dyn Fn(&str) -> String) -> Vec<String> {
    match (expected, answer) {
        (Expected::Response(expected), Ok(response)) => {
            let (expected, response) = (unfold(expected.clone()), unfold(response.clone().into()));
            let mut pattern = pattern(&expected, &response);
            if let Pattern::Map(fields, _) = &mut pattern {
                for (_, field) in fields.iter_mut().filter(|(name, _)| UNORDERED.contains(&name.as_str())) {
                    if let Pattern::List(items) = field {
                        *field = Pattern::Set(std::mem::take(items));
                    }
                }
            }
            pattern.mismatches(&response, mask)
        }
        (Expected::Response(_), Err(error)) => vec![format!("expected an answer, got the error: {error}")],
        (Expected::Error(errors), Err(error)) if errors.iter().any(|expected| is_error(expected, error)) => Vec::new(),
        (Expected::Error(errors), answer) => {
            let got = answer.as_ref().map_or_else(|error| format!("the error: {error}"), |_| "an answer".into());
            vec![format!("expected the error: {}\ngot {got}", errors.join("\nor: "))]
        }
    }
}

/// A schema is JSON inside a string. Unfolded, its differences have paths.
fn unfold(response: Value) -> Value {
    let schema = response["schema"].as_str().and_then(|text| Value::from_json(text).ok());
    schema.map_or(response, |schema| props! { "schema": schema }.into())
}

/// `actual` tells whether a key that starts with a backslash is just that.
fn pattern(expected: &Value, actual: &Value) -> Pattern {
    match expected {
        _ if is_redaction(expected) || expected.as_str() == Some("*") => Pattern::Any,
        Value::Secret(inner) => Pattern::All(vec![Pattern::Secret(true), pattern(inner, actual.expose())]),
        Value::List(items) => Pattern::List(
            items.iter().enumerate().map(|(index, item)| pattern(item, &actual.expose()[index])).collect(),
        ),
        Value::Map(map) if map.len() == 1 && map.contains_key("\\") => Pattern::Equal(map["\\"].clone()),
        Value::Map(map) => {
            let has = |key: &str| actual.expose().as_map().is_some_and(|map| map.contains_key(key));
            let named = map.iter().filter(|(key, _)| *key != "*").map(|(key, each)| {
                let key = key.strip_prefix('\\').filter(|_| !has(key)).unwrap_or(key);
                (
                    key.to_owned(),
                    if key == PRIVATE_BYTES_KEY { Pattern::Any } else { pattern(each, &actual.expose()[key]) },
                )
            });
            let rest = map.get("*").map_or(Rest::Refused, |each| Rest::Each(pattern(each, &Value::Null).into()));
            Pattern::Map(named.collect(), rest)
        }
        other => Pattern::Equal(other.clone()),
    }
}

/// The expected text may lack gRPC's prefix, and have a mask where a secret was.
fn is_error(expected: &str, actual: &str) -> bool {
    let bare = actual.split_once(" desc = ").map_or(actual, |(_, message)| message);
    let parts: Vec<String> = expected.split("[secret]").map(regex::escape).collect();
    let masked = || regex::Regex::new(&format!("(?s)^{}$", parts.join(".*"))).is_ok_and(|regex| regex.is_match(actual));
    ["*", actual, bare].contains(&expected) || (parts.len() > 1 && masked())
}
