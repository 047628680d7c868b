//! Handles the secrets of other stacks that cannot be decrypted.
//!
//! A program gets all of a stack's outputs at once, and never says which of them it reads. So each such secret is sent
//! as a placeholder, and the query fails only if the program sends a placeholder back.
//!
//! A placeholder is a list that holds one marker string. The program's string functions fail on a list, and formatting
//! the list keeps the marker visible.

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::value::{Map, Value};

const MARKER: &str = "provhost-undecrypted-secret";

/// The placeholders that a query has given to its program.
#[derive(Default)]
pub(super) struct UndecryptedSecrets(Mutex<Vec<Placeholder>>);

struct Placeholder {
    marker: String,
    /// Names the secret, and says why it cannot be decrypted.
    description: String,
}

impl UndecryptedSecrets {
    /// Replaces each undecrypted secret in a value with a placeholder. Returns whether there was any.
    pub(super) fn replace(&self, value: &mut Value, description: &str) -> bool {
        if !value.any(&is_undecrypted) {
            return false;
        }
        let mut placeholders = self.0.lock();
        // The final dot keeps the marker for 1 from matching inside the marker for 10.
        let marker = format!("{MARKER}-{}.", placeholders.len());
        replace_with(value, &Value::secret([marker.as_str()]));
        placeholders.push(Placeholder { marker, description: description.into() });
        true
    }

    /// Fails if values from the program contain a placeholder, or a string that was made from one.
    pub(super) fn check(&self, map: &Map) -> Result<()> {
        let placeholders = self.0.lock();
        if placeholders.is_empty() {
            return Ok(());
        }
        let text = Value::from(map.clone()).plain_text();
        match placeholders.iter().find(|placeholder| text.contains(&placeholder.marker)) {
            Some(placeholder) => Err(Error::Invalid(format!("the program uses {}", placeholder.description))),
            None => Ok(()),
        }
    }
}

/// Returns whether a value is a secret that holds an unknown, which is how a backend returns one that it did
/// not decrypt.
fn is_undecrypted(value: &Value) -> bool {
    value.is_secret() && *value.expose() == Value::Unknown
}

fn replace_with(value: &mut Value, placeholder: &Value) {
    if is_undecrypted(value) {
        *value = placeholder.clone();
        return;
    }
    for child in value.children_mut() {
        replace_with(child, placeholder);
    }
}
