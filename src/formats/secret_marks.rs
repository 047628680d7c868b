//! `{"fn::secret": value}`, which is how people mark a secret in a file.
//!
//! A mistyped mark would leave its value as plain data, which gets printed. So a mistyped mark is an error.
//! [`Value::with_secret_marks`] cannot return one, and makes the value secret instead. No message quotes the mark,
//! since the secret may have become part of its key.

use crate::error::{Error, Result};
use crate::value::{BorrowedPath, BorrowedStep, Map, Value};

const MARK: &str = "fn::secret";

impl Value {
    /// Turns each `{"fn::secret": value}` into a secret.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] for what looks like a mistyped mark: `Fn::Secret`, YAML's `{fn::secret:value}` with
    /// no space, a mark with other keys beside it, or a mark inside a string.
    ///
    /// ```
    /// use provhost::Value;
    ///
    /// assert!(Value::from_yaml("key: {fn::secret: hunter2}")?.try_with_secret_marks()?["key"].is_secret());
    /// assert!(Value::from_yaml("key: {fn::secret:hunter2}")?.try_with_secret_marks().is_err());
    /// # Ok::<(), provhost::Error>(())
    /// ```
    pub fn try_with_secret_marks(self) -> Result<Value> {
        self.check_secret_marks()?;
        Ok(self.with_secret_marks())
    }

    /// Like [`try_with_secret_marks`](Value::try_with_secret_marks), but never fails: the map or string that has a
    /// mistyped mark becomes a secret as a whole.
    #[must_use]
    pub fn with_secret_marks(mut self) -> Value {
        apply_marks(&mut self);
        self
    }

    /// Fails if this value contains a mistyped mark.
    pub(crate) fn check_secret_marks(&self) -> Result<()> {
        check_marks(self, &BorrowedPath::ROOT)
    }
}

fn apply_marks(value: &mut Value) {
    if is_mistyped_mark(value) {
        value.mark_secret();
        return;
    }
    if let Value::Map(map) = value
        && let Some(inner) = map.remove(MARK)
    {
        *value = Value::secret(inner.with_secret_marks());
    } else if let Value::Secret(inner) = value {
        *value = Value::secret(std::mem::take(&mut **inner).with_secret_marks());
    } else {
        for child in value.children_mut() {
            apply_marks(child);
        }
    }
}

/// Fails on the first mistyped mark. It does not look inside secrets or correct marks, so those may hold anything.
fn check_marks(value: &Value, path: &BorrowedPath<'_>) -> Result<()> {
    if is_mistyped_mark(value) {
        let reason = "it looks like a mistyped secret mark; write {fn::secret: VALUE} in YAML, with a space after the \
                      colon and no other key, or {\"fn::secret\": VALUE} in JSON";
        return Err(Error::Invalid(path.problem(reason).to_string()));
    }
    match value {
        Value::Map(map) if !is_mark(map) => {
            for (key, child) in map {
                check_marks(child, &path.join(BorrowedStep::Name(key)))?;
            }
        }
        Value::List(items) => {
            for (index, item) in items.iter().enumerate() {
                check_marks(item, &path.join(BorrowedStep::Index(index)))?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn is_mark(map: &Map) -> bool {
    map.len() == 1 && map.contains_key(MARK)
}

fn is_mistyped_mark(value: &Value) -> bool {
    match value {
        Value::Map(map) => !is_mark(map) && map.keys().any(|key| starts_like_mark(key)),
        Value::String(text) => starts_like_mark(text),
        _ => false,
    }
}

/// Whether text starts with something like `fn::secret`: in any case, with other colons, or with up to two letters
/// wrong. `FN_SECRET` and CloudFormation's `Fn::Select` do not count.
fn starts_like_mark(text: &str) -> bool {
    let text = text.trim_start_matches(|char: char| char.is_whitespace() || "{\"'".contains(char));
    if !text.get(..2).is_some_and(|start| start.eq_ignore_ascii_case("fn")) {
        return false;
    }
    let rest = text[2..].trim_start();
    if !rest.starts_with([':', ';']) {
        return false;
    }
    let letters = rest.trim_start_matches([':', ';', ' ']).chars().take_while(char::is_ascii_alphabetic);
    let word = letters.take(20).collect::<String>().to_ascii_lowercase();
    word.starts_with("secret") || strsim::damerau_levenshtein(&word, "secret") <= 2
}
