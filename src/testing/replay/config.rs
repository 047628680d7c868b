//! Puts the configuration that the user gives a replay in the place of the logged one, which is usually redacted.

use crate::recording::{LoggedCall, contains_redaction};
use crate::value::{token, unmarked};
use crate::{Kind, Map, Value};

/// Updates the request of a call that configures a provider. A key that is given as null is left out.
///
/// `checked` is what the provider's CheckConfig has returned in this replay. It has the defaults that Pulumi's providers
/// add. The error has the keys that are still redacted: without one, the provider might talk to another server.
pub(super) fn update(call: &LoggedCall, request: &mut Map, given: &Map, checked: &Map) -> Result<(), Vec<String>> {
    let mut missing = Vec::new();
    for (field, value) in request.iter_mut() {
        let Value::Map(config) = value else { continue };
        let is_first_configuration = matches!(field.as_str(), "olds" | "oldInputs") && config.is_empty();
        if !call.has_configuration_in(field) || field == "variables" || is_first_configuration {
            continue;
        }
        for (key, value) in given {
            // The logged value shows whether the provider takes secret marks.
            let value = if config[key].is_secret() { Value::secret(unmarked(value)) } else { unmarked(value) };
            config.set(key, value);
        }
        config.retain(|key, _| !given.get(key).is_some_and(Value::is_null));
        for (key, value) in config.iter_mut().filter(|(_, value)| contains_redaction(value)) {
            match checked.get(key) {
                Some(default) => *value = default.clone(),
                None if !missing.contains(key) => missing.push(key.clone()),
                None => {}
            }
        }
    }
    if !missing.is_empty() {
        return Err(missing);
    }
    if call.kind == Kind::Provider
        && call.name() == "Configure"
        && (!given.is_empty() || contains_redaction(&request["variables"]))
    {
        update_variables(call, request);
    }
    Ok(())
}

/// Writes Configure's `variables` anew. They repeat its `args` as strings, for older providers.
fn update_variables(call: &LoggedCall, request: &mut Map) {
    let Some(args) = request["args"].as_map() else { return };
    let package = if call.field("type").is_empty() { &call.provider } else { token::last_part(call.field("type")) };
    let variables = args.iter().filter(|(key, _)| *key != "version");
    let variables: Map =
        variables.map(|(key, value)| (format!("{package}:config:{key}"), value.plain_text().into())).collect();
    request.set("variables", variables);
}
