//! Puts placeholders where the messages of one call have secrets.
//!
//! The secrets are marked in a copy of each message, and then replaced in the original. So a secret that had a wrapper
//! on the wire keeps that wrapper, and any other becomes a bare placeholder.

use std::collections::HashSet;

use super::call::{Call, Dialect, PRIVATE_BYTES_KEY, TYPES_FIELD, is_configuration, is_private_field};
use super::placeholder::Placeholders;
use crate::secrets::{Crossing, SecretScope, Secrets, is_ordinary_name};
use crate::value::{Map, Value};

/// The fields that name a type or a function. A schema has those names, so they are never secret.
const NAME_FIELDS: [&str; 7] = ["typeName", "sourceTypeName", "targetTypeName", "actionType", "tok", "type", "@type"];

/// The fields that hold messages for people. Only the secrets in them are masked, so that the rest stays useful.
const TEXT_FIELDS: [&str; 8] =
    ["diagnostics", "diagnostic", "error", "failures", "reasons", "progress", "completed", "message"];

/// The fields whose keys are the names of properties, and whose values only describe those properties.
const DESCRIBING_FIELDS: [&str; 6] =
    ["detailedDiff", "argDependencies", "returnDependencies", "inputDependencies", "stateDependencies", TYPES_FIELD];

/// The fields that hold a provider's configuration, in a call that configures it.
pub(super) const CONFIG_FIELDS: [&str; 7] = ["config", "args", "variables", "news", "olds", "oldInputs", "inputs"];

/// Redacts a request and its responses in place.
pub(super) fn redact(call: &Call<'_>, dialect: &dyn Dialect, subject: &str, request: &mut Map, responses: &mut [Map]) {
    let secrets = call.cx.secrets;
    let mut marked = vec![request.clone()];
    marked.extend_from_slice(responses);
    let names = secrets.names();
    for message in &mut marked {
        mark_named_properties(message, &names);
    }
    let (marked_request, marked_responses) = marked.split_at_mut(1);
    dialect.mark_secrets(subject, &mut marked_request[0], marked_responses);

    // As in the adapter, the request's secrets are looked for by themselves, and then together with the response's.
    let own_secrets = [Secrets::of(&marked[..1]), secrets.learn(marked.iter().map(Crossing::Properties))];
    for message in &mut marked {
        mark_copies(message, &own_secrets, secrets);
    }

    let mut redaction = Redaction {
        placeholders: Placeholders::default(),
        secrets,
        keeps_shapes: has_new_collection(&marked[0], &marked[1..]),
        is_configuration: is_configuration(call.method),
    };
    for (message, marked) in [request].into_iter().chain(responses).zip(&marked) {
        redaction.redact_message(message, marked);
    }
}

/// Marks each property that has the name of one which the caller marked. Many plugins are not sent those marks.
fn mark_named_properties(message: &mut Map, names: &HashSet<String>) {
    fn mark_within(value: &mut Value, names: &HashSet<String>) {
        if let Value::Map(map) = value {
            for (key, property) in map {
                if names.contains(key) && !property.is_null() {
                    property.mark_secret();
                }
            }
        }
        if !value.is_secret() {
            for child in value.children_mut() {
                mark_within(child, names);
            }
        }
    }
    for (name, field) in message {
        if !TEXT_FIELDS.contains(&name.as_str()) && !DESCRIBING_FIELDS.contains(&name.as_str()) {
            mark_within(field, names);
        }
    }
}

/// Marks the copies of the call's own secrets, and whatever shows a secret of its run or its provider.
fn mark_copies(message: &mut Map, own_secrets: &[Secrets], scope: &SecretScope) {
    let mark = |properties: &mut Map| {
        for secrets in own_secrets {
            secrets.mark_copies(properties);
        }
        scope.mark_fragments(properties);
    };
    let is_secret_key = |key: &String| !is_ordinary_name(key) && scope.is_shown_by(key);
    for (name, field) in message {
        match field {
            _ if NAME_FIELDS.contains(&name.as_str()) || TEXT_FIELDS.contains(&name.as_str()) => {}
            // A secret such as `password` must not hide a whole state because one of its attributes has that name.
            Value::Map(properties) if !properties.keys().any(is_secret_key) => mark(properties),
            _ => {
                let mut alone = crate::props! { "": std::mem::take(field) };
                mark(&mut alone);
                *field = alone.remove("").unwrap_or_default();
            }
        }
    }
}

/// Whether a response has a secret list or map that the request does not have. A mock could not make that up from one
/// placeholder.
fn has_new_collection(request: &Map, responses: &[Map]) -> bool {
    let sent = secret_collections(request);
    responses.iter().any(|response| !secret_collections(response).is_subset(&sent))
}

/// Returns the text of each secret list or map in a message.
fn secret_collections(message: &Map) -> HashSet<String> {
    let mut found = HashSet::new();
    let mut unvisited = Vec::from_iter(message.values());
    while let Some(value) = unvisited.pop() {
        if !value.is_secret() {
            unvisited.extend(value.children());
        } else if value.expose().children().next().is_some() {
            found.insert(value.json().show_secrets(true).to_string());
        }
    }
    found
}

/// Replaces the secrets of one call.
struct Redaction<'a> {
    placeholders: Placeholders,
    secrets: &'a SecretScope,
    /// Whether a secret list or map gets a placeholder for each of its leaves, and not one for the whole.
    keeps_shapes: bool,
    is_configuration: bool,
}

impl Redaction<'_> {
    fn redact_message(&mut self, message: &mut Map, marked: &Map) {
        for (name, field) in message {
            match field {
                // Schemas do not mark credentials, so all of a configuration is hidden.
                Value::Map(config) if self.is_configuration && CONFIG_FIELDS.contains(&name.as_str()) => {
                    if marked[name].is_secret() {
                        self.hide_whole("", field);
                        continue;
                    }
                    for (key, value) in config.iter_mut().filter(|(key, _)| *key != "version") {
                        self.hide_whole(key, value);
                    }
                }
                Value::List(imported) if name == "importedResources" && !marked[name].is_secret() => {
                    for (resource, marked) in imported.iter_mut().zip(marked[name].children()) {
                        match (resource, marked) {
                            (Value::Map(resource), Value::Map(marked)) => self.redact_message(resource, marked),
                            (resource, _) => self.hide_whole("", resource),
                        }
                    }
                }
                _ if is_private_field(name) => self.hide_whole("", field),
                _ if NAME_FIELDS.contains(&name.as_str()) => {}
                _ if TEXT_FIELDS.contains(&name.as_str()) => self.mask_texts(field),
                _ => {
                    self.hide_marked(field, &marked[name]);
                    if let Value::Map(state) = field
                        && let Some(private) = state.get_mut(PRIVATE_BYTES_KEY)
                        && !marked[name][PRIVATE_BYTES_KEY].is_secret()
                    {
                        self.hide_whole("", private);
                    }
                }
            }
        }
    }

    fn mask_texts(&self, value: &mut Value) {
        if let Value::String(text) = value {
            *text = self.secrets.mask(text).into_owned();
        }
        for child in value.children_mut() {
            self.mask_texts(child);
        }
    }

    /// Hides each part of a value that is secret in `marked`, which is the same value with more marks.
    fn hide_marked(&mut self, value: &mut Value, marked: &Value) {
        if marked.is_secret() {
            return self.hide(value);
        }
        for (child, marked) in value.children_mut().zip(marked.children()) {
            self.hide_marked(child, marked);
        }
    }

    fn hide(&mut self, value: &mut Value) {
        let keeps_shape = match &*value {
            Value::Secret(_) => true,
            Value::List(_) => self.keeps_shapes,
            Value::Map(map) => {
                self.keeps_shapes && map.keys().all(|key| is_ordinary_name(key) && !self.secrets.is_shown_by(key))
            }
            _ => false,
        };
        if !keeps_shape {
            return self.hide_whole("", value);
        }
        for child in value.children_mut() {
            self.hide(child);
        }
    }

    /// Replaces a value with one placeholder, unless it has no content.
    fn hide_whole(&mut self, group: &str, value: &mut Value) {
        match value {
            Value::Secret(inner) => self.hide_whole(group, inner),
            Value::Null | Value::Unknown => {}
            Value::String(_) | Value::List(_) | Value::Map(_) if value.is_zero() => {}
            _ => *value = self.placeholders.of(group, value),
        }
    }
}
