//! Keeps the values of ephemeral resources out of what is stored.
//!
//! An input that would be stored refuses them. A provider's configuration takes them, and is stored with a placeholder
//! for each. They are recognized by their content, among the values that are marked as secret.

use super::model::{Pending, State, changed_plain_values};
use crate::error::{Error, Result};
use crate::run::Run;
use crate::value::{Map, Value};

/// The secret that a record has in place of an ephemeral value. Records store it, so it must never change.
const PLACEHOLDER: &str = "[ephemeral]";

/// Fails if the inputs that are to be stored hold an ephemeral value.
///
/// An input that has the same content in `stored` is allowed. It came from somewhere else, even if an ephemeral
/// resource has since read the same secret.
pub(super) fn require_storable(run: &Run, inputs: &Map, stored: &Map) -> Result<()> {
    for (key, value) in inputs {
        if value.any(&|inner| run.is_ephemeral(inner)) && !value.same_content(&stored[key]) {
            return Err(Error::property(key, "holds an ephemeral value, which only a write-only input can take"));
        }
    }
    Ok(())
}

/// Fails if a configuration still has a placeholder.
pub(super) fn require_no_placeholder(config: &Map) -> Result<()> {
    match key_with_placeholder(config) {
        Some(key) => Err(Error::Invalid(format!(
            "the provider's configuration had an ephemeral value in \"{key}\", which was not stored; it has to be given again"
        ))),
        None => Ok(()),
    }
}

fn key_with_placeholder(config: &Map) -> Option<&String> {
    config.iter().find(|(_, value)| value.any(&is_placeholder)).map(|(key, _)| key)
}

fn is_placeholder(value: &Value) -> bool {
    value.is_secret() && value.expose().as_str() == Some(PLACEHOLDER)
}

/// The values in a record's configurations that must not be written. They are kept without their secret marks.
#[derive(Default)]
pub(super) struct UnstoredValues(Vec<Value>);

impl UnstoredValues {
    /// Adds the ephemeral values in a configuration.
    pub(super) fn note(&mut self, run: &Run, config: &Map) {
        let mut unvisited = Vec::from_iter(config.values());
        while let Some(value) = unvisited.pop() {
            if run.is_ephemeral(value) {
                self.add(value);
            } else {
                unvisited.extend(value.children());
            }
        }
    }

    /// Replaces each placeholder in a state's configurations with the value at the same path in `given`, so that the
    /// configuration does not look changed. That value is added to this set, so it is not stored either.
    ///
    /// A configuration that differs from `given` in more than its secrets keeps its placeholders. It may lead to another
    /// server, which must not get this one's credentials.
    pub(super) fn fill_in(&mut self, state: &mut State, given: &Map) {
        for config in configs_of(state) {
            self.fill_in_config(config, given);
        }
    }

    fn fill_in_config(&mut self, config: &mut Map, given: &Map) {
        let mut filled = config.clone();
        for (key, stored) in filled.iter_mut() {
            self.fill_in_value(stored, &given[key]);
        }
        if changed_plain_values(config, given).is_empty() {
            *config = filled;
        }
    }

    fn fill_in_value(&mut self, stored: &mut Value, given: &Value) {
        if is_placeholder(stored) && !given.expose().is_null() && !given.contains_unknown() {
            self.add(given);
            *stored = Value::secret(given.clone());
            return;
        }
        match (stored, given.expose()) {
            (Value::Map(stored), Value::Map(given)) => {
                for (key, stored) in stored.iter_mut() {
                    self.fill_in_value(stored, &given[key]);
                }
            }
            (Value::List(stored), Value::List(given)) => {
                for (stored, given) in stored.iter_mut().zip(given) {
                    self.fill_in_value(stored, given);
                }
            }
            _ => {}
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(&mut self, value: &Value) {
        if !self.0.contains(value.expose()) {
            self.0.push(value.expose().clone());
        }
    }

    /// Returns a state with placeholders for these values, or `None` if there are no such values.
    pub(super) fn hidden_in(&self, state: &State) -> Option<State> {
        if self.is_empty() {
            return None;
        }
        let mut state = state.clone();
        let mut unvisited = Vec::from_iter(configs_of(&mut state).into_iter().flat_map(Map::values_mut));
        while let Some(value) = unvisited.pop() {
            if value.is_secret() && value.any(&|inner| self.0.contains(inner)) {
                *value = Value::secret(PLACEHOLDER);
            } else {
                unvisited.extend(value.children_mut());
            }
        }
        Some(state)
    }
}

/// Whether any configuration in a state has a placeholder.
pub(super) fn has_placeholder(state: &State) -> bool {
    let mut configs = vec![&state.setup.config.values];
    configs.extend(state.replaced.iter().map(|replaced| &replaced.config));
    if let Some(Pending::Create { config, .. }) = &state.pending {
        configs.push(config);
    }
    configs.into_iter().any(|config| key_with_placeholder(config).is_some())
}

/// Returns each configuration of a provider that a state has.
fn configs_of(state: &mut State) -> Vec<&mut Map> {
    let mut configs = vec![&mut state.setup.config.values];
    configs.extend(state.replaced.iter_mut().map(|replaced| &mut replaced.config));
    if let Some(Pending::Create { config, .. }) = &mut state.pending {
        configs.push(config);
    }
    configs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::props;

    #[test]
    fn a_token_is_not_put_into_the_configuration_of_another_server() {
        let config = |address: &str, token: &str| props! { "address": address, "token": Value::secret(token) };
        let mut unstored = UnstoredValues::default();
        let mut stored = config("old.example", PLACEHOLDER);

        unstored.fill_in_config(&mut stored, &config("new.example", "for-new"));
        assert_eq!(stored, config("old.example", PLACEHOLDER));
        unstored.fill_in_config(&mut stored, &config("old.example", "for-old"));
        assert_eq!(stored, config("old.example", "for-old"));
        assert_eq!(unstored.0, ["for-new".into(), Value::from("for-old")]);
    }
}
