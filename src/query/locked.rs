//! The secrets of other stacks that cannot be decrypted.
//!
//! A program gets all of a stack's outputs at once, and never tells us which it reads. So each such secret is sent as
//! a stand-in, and the query fails if one comes back. A stand-in is a list around a marker: the program's own string
//! functions fail on a list, and formatting it keeps the marker.

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::value::{Map, Value};

const MARKER: &str = "provhost-undecrypted-secret";

/// For each stand-in that has been handed out, its marker and why there is no value.
#[derive(Default)]
pub(super) struct LockedSecrets(Mutex<Vec<(String, String)>>);

impl LockedSecrets {
    /// Puts a stand-in in the place of each unknown secret in a value, and returns whether there was any.
    pub(super) fn replace(&self, value: &mut Value, reason: &str) -> bool {
        if !value.any(&is_locked) {
            return false;
        }
        let mut all = self.0.lock();
        let marker = format!("{MARKER}-{}.", all.len());
        replace_with(value, &Value::secret([marker.as_str()]));
        all.push((marker, reason.into()));
        true
    }

    /// Refuses values from the program that hold a stand-in, or text that was made from one.
    pub(super) fn check(&self, map: &Map) -> Result<()> {
        let all = self.0.lock();
        if all.is_empty() {
            return Ok(());
        }
        let text = Value::from(map.clone()).plain_text();
        match all.iter().find(|(marker, _)| text.contains(marker)) {
            Some((_, reason)) => Err(Error::Invalid(format!("the program uses {reason}"))),
            None => Ok(()),
        }
    }
}

fn is_locked(value: &Value) -> bool {
    value.is_secret() && *value.expose() == Value::Unknown
}

fn replace_with(value: &mut Value, stand_in: &Value) {
    if is_locked(value) {
        *value = stand_in.clone();
    } else {
        value.children_mut().for_each(|child| replace_with(child, stand_in));
    }
}
