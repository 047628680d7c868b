//! The text that a log has in place of a secret, and the value that a mock makes up for it.
//!
//! A placeholder is `REDACTED BY PROVHOST #N`, followed by its kind, such as ` (number)`, unless it stands for a string.
//! Within one line of the log, equal values have the same N. That tells a mock which secrets of a request come back in
//! the response, and whether a secret has changed. N is only a count, so it says nothing about the content.

use std::collections::HashMap;

use crate::formats::sha256_of;
use crate::value::{Map, Value};

/// Version 1 of the format has only this, with no number.
const REDACTED: &str = "REDACTED BY PROVHOST";
/// What Pulumi's `providertest` library writes in place of a secret.
const REDACTED_UPSTREAM: &str = "REDACTED BY PROVIDERTEST";
/// The start of each string that a mock makes up.
const MADE_UP: &str = "MockedSecret";

/// Returns whether a value is a placeholder.
pub(crate) fn is_redaction(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text == REDACTED || text == REDACTED_UPSTREAM || is_numbered(text))
}

/// Returns whether a value contains a placeholder at any depth.
pub(crate) fn contains_redaction(value: &Value) -> bool {
    value.any(&is_redaction)
}

pub(super) fn is_numbered(text: &str) -> bool {
    text.strip_prefix(REDACTED).is_some_and(|rest| rest.starts_with(" #"))
}

/// Hands out the placeholders of one line.
#[derive(Default)]
pub(super) struct Placeholders(HashMap<String, usize>);

impl Placeholders {
    /// Returns the placeholder for a value. Equal values get the same one if they are in the same `group`.
    pub(super) fn of(&mut self, group: &str, value: &Value) -> Value {
        let next = self.0.len() + 1;
        let number = self.0.entry(format!("{group}={}", value.json().show_secrets(true))).or_insert(next);
        let kind = match value {
            Value::Number(_) => " (number)",
            Value::Bool(_) => " (boolean)",
            Value::List(_) => " (list)",
            Value::Map(_) => " (map)",
            _ => "",
        };
        format!("{REDACTED} #{number}{kind}").into()
    }
}

/// Returns a value of a placeholder's kind. A string depends only on `seed`, and is valid base64.
pub(super) fn make_up(placeholder: &str, seed: &str) -> Value {
    match placeholder.rsplit(' ').next() {
        Some("(number)") => 0.into(),
        Some("(boolean)") => false.into(),
        Some("(list)") => Value::List(Vec::new()),
        Some("(map)") => Map::new().into(),
        _ => format!("{MADE_UP}{:.12}", sha256_of(seed)).into(),
    }
}

/// Returns whether a value holds a string that a mock has made up.
pub(super) fn is_made_up(value: &Value) -> bool {
    value.any(&|inner| inner.as_str().is_some_and(|text| text.contains(MADE_UP)))
}
