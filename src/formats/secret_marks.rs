//! `{"fn::secret": value}`, which is how people mark a secret in a file.
//!
//! A mistyped mark would leave its value as plain data, to be printed. So what is nearly a mark is refused, or failing
//! that, hidden. No message quotes the near miss, since the secret may have become part of its key.

use crate::error::{Error, Result};
use crate::value::{Map, Path, Step, Value};

const MARK: &str = "fn::secret";

impl Value {
    /// Turns each `{"fn::secret": value}` into a secret, and refuses what is nearly that: `Fn::Secret`, YAML's
    /// `{fn::secret:value}` with no space, a mark with other keys beside it, or a mark inside a string.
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

    /// Like [`try_with_secret_marks`](Value::try_with_secret_marks), but a near miss becomes a secret as it stands.
    #[must_use]
    pub fn with_secret_marks(mut self) -> Value {
        mark(&mut self);
        self
    }

    pub(crate) fn check_secret_marks(&self) -> Result<()> {
        check(self, &Path::ROOT)
    }
}

fn mark(value: &mut Value) {
    if is_near_miss(value) {
        return value.conceal();
    }
    if let Value::Map(map) = value
        && let Some(inner) = map.remove(MARK)
    {
        *value = Value::secret(inner.with_secret_marks());
    } else if let Value::Secret(inner) = value {
        *value = Value::secret(std::mem::take(&mut **inner).with_secret_marks());
    } else {
        value.children_mut().for_each(mark);
    }
}

/// What is already secret is not looked into, so a secret may hold anything.
fn check(value: &Value, path: &Path<'_>) -> Result<()> {
    match value {
        _ if is_near_miss(value) => {
            let reason = "it looks like a mistyped secret mark; write {fn::secret: VALUE} in YAML, with a space after \
                          the colon and no other key, or {\"fn::secret\": VALUE} in JSON";
            Err(Error::Invalid(path.problem(reason).to_string()))
        }
        Value::Map(map) if is_mark(map) => Ok(()),
        Value::Map(map) => map.iter().try_for_each(|(key, each)| check(each, &path.join(Step::Name(key)))),
        Value::List(items) => {
            items.iter().enumerate().try_for_each(|(index, item)| check(item, &path.join(Step::Index(index))))
        }
        _ => Ok(()),
    }
}

fn is_mark(map: &Map) -> bool {
    map.len() == 1 && map.contains_key(MARK)
}

fn is_near_miss(value: &Value) -> bool {
    match value {
        Value::Map(map) => !is_mark(map) && map.keys().any(|key| starts_like_mark(key)),
        Value::String(text) => starts_like_mark(text),
        _ => false,
    }
}

/// Whether text starts with `fn::secret`, give or take its case, its colons and two letters. `FN_SECRET` and
/// CloudFormation's `Fn::Select` do not.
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
