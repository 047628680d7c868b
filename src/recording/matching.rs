//! Compares a request with a logged one that has placeholders, and fills in the placeholders of its response.

use std::collections::{HashMap, HashSet};

use super::placeholder::{is_made_up, is_numbered, is_redaction, make_up};
use crate::value::{Map, PathStep, PropertyPath, Value};

/// What the name of a test's temporary directory starts with.
pub(crate) const TEST_DIRECTORY_PREFIX: &str = "provhost-test-";

/// The result of comparing a request with a logged one.
#[derive(Default)]
pub(super) struct Comparison {
    /// The paths at which the two differ. They match if there are none.
    pub(super) differences: Vec<PropertyPath>,
    /// How many allowances were made. Of two logged requests that match, the one with fewer fits better.
    pub(super) allowances: usize,
    /// The value that the request has for each placeholder, and for each logged string where it has a made-up one.
    bindings: HashMap<String, Value>,
    /// The temporary directory of the test that was recorded, and that of the one which is running.
    test_directories: Option<[String; 2]>,
}

impl Comparison {
    pub(super) fn of(logged: &Map, request: &Map) -> Comparison {
        let mut comparison = Comparison::default();
        comparison.compare_maps(&PropertyPath::default(), logged, request);
        // A test may well give the same dummy for two secrets that differed.
        let values = comparison.bindings.values().map(|value| value.json().show_secrets(true).to_string());
        comparison.allowances += comparison.bindings.len() - values.collect::<HashSet<_>>().len();
        comparison
    }

    fn compare_maps(&mut self, path: &PropertyPath, logged: &Map, actual: &Map) {
        for key in logged.keys().chain(actual.keys().filter(|key| !logged.contains_key(key))) {
            // An unchanged placeholder is no reason to skip: it has to be bound.
            if logged[key] != actual[key] || logged[key].any(&is_redaction) {
                self.compare(path.join(PathStep::Key(key.clone())), key, &logged[key], &actual[key]);
            }
        }
    }

    /// Compares two values. `name` is the nearest key above them.
    fn compare(&mut self, path: PropertyPath, name: &str, logged: &Value, actual: &Value) {
        let actual = actual.expose();
        let matches = match (logged.expose(), actual) {
            (logged @ Value::String(placeholder), _) if is_redaction(logged) => self.bind(placeholder, name, actual),
            (Value::Map(logged), Value::Map(actual)) => return self.compare_maps(&path, logged, actual),
            (Value::Output(logged), Value::Output(actual)) => {
                return self.compare(path, name, &logged.value, &actual.value);
            }
            (Value::List(logged), Value::List(actual)) if logged.len() == actual.len() => {
                for (index, (logged, actual)) in logged.iter().zip(actual).enumerate() {
                    self.compare(path.join(PathStep::Index(index)), name, logged, actual);
                }
                return;
            }
            (logged, _) if logged == actual => true,
            // A value may be redacted in one line and plain in a later one, whose run had not seen the same secrets.
            (Value::String(text), Value::String(_)) if is_made_up(actual) => {
                self.allowances += 1;
                self.bindings.insert(text.clone(), actual.clone());
                true
            }
            (Value::String(logged), Value::String(actual)) => self.differ_only_in_test_directory(logged, actual),
            _ => false,
        };
        if !matches {
            self.differences.push(path);
        }
    }

    /// Each run of a scenario has another `${tmp}`. Returns whether that is all that differs, and if so notes both.
    fn differ_only_in_test_directory(&mut self, logged: &str, actual: &str) -> bool {
        let (Some(old), Some(new)) = (test_directory_in(logged), test_directory_in(actual)) else { return false };
        let is_same = logged.replace(old, new) == actual;
        if is_same {
            self.test_directories = Some([old.into(), new.into()]);
        }
        is_same
    }

    /// Notes the value that the request has for a placeholder. Returns whether the placeholder can stand for it.
    fn bind(&mut self, placeholder: &str, name: &str, actual: &Value) -> bool {
        if matches!(actual, Value::Null | Value::Unknown) {
            return false;
        }
        let bound = self.bindings.entry(binding_key(placeholder, name)).or_insert_with(|| actual.clone());
        if bound.same_content(actual) || !is_numbered(placeholder) {
            return true;
        }
        // The mock has made up a value for what it could not know to be the caller's own secret.
        self.allowances += 1;
        is_made_up(bound) != is_made_up(actual)
    }

    /// Replaces each placeholder in a logged response with the request's value for it, or else with a made-up one.
    /// What is made up depends only on `seed`, and on its place in the response.
    pub(super) fn fill_in(&mut self, response: &mut Map, seed: &str) {
        for (key, value) in response {
            self.fill_in_value(value, key, &format!("{seed}.{key}"));
        }
    }

    fn fill_in_value(&mut self, value: &mut Value, name: &str, seed: &str) {
        let is_placeholder = is_redaction(value);
        match value {
            Value::String(text) if is_placeholder => {
                *value = self.bindings.entry(binding_key(text, name)).or_insert_with(|| make_up(text, seed)).clone();
            }
            Value::String(text) => {
                if let Some(made_up) = self.bindings.get(text) {
                    *value = made_up.clone();
                } else if let Some([old, new]) = &self.test_directories {
                    *text = text.replace(old, new);
                }
            }
            Value::Map(map) => self.fill_in(map, seed),
            _ => {
                for (index, child) in value.children_mut().enumerate() {
                    self.fill_in_value(child, name, &format!("{seed}[{index}]"));
                }
            }
        }
    }
}

/// Returns the first path in a text that is a test's temporary directory, without what is inside that.
fn test_directory_in(text: &str) -> Option<&str> {
    let name_start = text.find(TEST_DIRECTORY_PREFIX)?;
    let is_in_path = |char: char| char.is_alphanumeric() || "/._-".contains(char);
    let word_start = text[..name_start].trim_end_matches(is_in_path).len();
    let start = word_start + text[word_start..name_start].find('/')?;
    let end = name_start + text[name_start..].find('/')?;
    Some(&text[start..end])
}

/// Older logs do not number their placeholders. There, those of properties that have the same name count as one.
fn binding_key(placeholder: &str, name: &str) -> String {
    if is_numbered(placeholder) { placeholder.into() } else { format!("{placeholder} {name}") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::props;

    const FIRST: &str = "REDACTED BY PROVHOST #1";
    const SECOND: &str = "REDACTED BY PROVHOST #2";

    #[test]
    fn equal_placeholders_need_equal_values_and_different_ones_prefer_different_values() {
        let compare = |logged: [&str; 2], actual: [&str; 2]| {
            let comparison = Comparison::of(&props! { "pair": logged }, &props! { "pair": actual });
            (comparison.differences.is_empty(), comparison.allowances)
        };
        assert_eq!(compare([FIRST, FIRST], ["a", "a"]), (true, 0));
        assert_eq!(compare([FIRST, SECOND], ["a", "b"]), (true, 0));
        assert_eq!(compare([FIRST, SECOND], ["a", "a"]), (true, 1));
        assert!(!compare([FIRST, FIRST], ["a", "b"]).0);
        assert!(!compare([FIRST, FIRST], ["MockedSecret1", "MockedSecret2"]).0);
    }

    #[test]
    fn a_response_gets_the_secrets_of_its_request_and_keeps_a_made_up_value() {
        let request = props! { "password": "hunter2", "id": "MockedSecret1" };
        let mut comparison = Comparison::of(&props! { "password": FIRST, "id": "shop" }, &request);
        let mut response = props! { "copy": FIRST, "id": "shop", "new": [SECOND, SECOND] };
        comparison.fill_in(&mut response, "seed");
        assert_eq!((&response["copy"], &response["id"]), (&request["password"], &request["id"]));
        assert!(is_made_up(&response["new"][0]) && response["new"][0] == response["new"][1]);
    }
}
