//! Replaces the values that a provider does not accept with simpler ones, and restores secret marks in its results.

use std::mem::take;

use super::Capabilities;
use crate::secrets::Secrets;
use crate::value::{Map, Places, ReferenceId, Value, unmarked};

/// Whether this value itself is of a kind that the provider does not accept. Its children are not looked at.
pub(super) fn is_unaccepted(value: &Value, accepted: Capabilities) -> bool {
    match value {
        Value::Secret(_) => !accepted.secrets,
        Value::Reference(_) => !accepted.references,
        Value::Output(_) => !accepted.outputs,
        _ => false,
    }
}

/// Replaces each special value that is not accepted with a simpler one, at any depth.
///
/// A secret or an output value becomes its content. A resource reference becomes the resource's id, or its URN if it is
/// a component.
pub(crate) fn simplify_unaccepted(map: &mut Map, accepted: Capabilities) {
    for value in map.values_mut() {
        simplify_value(value, accepted);
    }
}

fn simplify_value(value: &mut Value, accepted: Capabilities) {
    if !value.any(&|part| is_unaccepted(part, accepted)) {
        return;
    }
    // The replacement may not be accepted either, as with a secret that holds a reference.
    while is_unaccepted(value, accepted) {
        *value = match take(value) {
            Value::Secret(inner) => *inner,
            Value::Output(output) => output.value,
            Value::Reference(reference) => match reference.id {
                ReferenceId::Known(id) => id.into(),
                ReferenceId::Unknown => Value::Unknown,
                ReferenceId::Component => reference.urn.as_str().into(),
            },
            other => other,
        };
    }
    for child in value.children_mut() {
        simplify_value(child, accepted);
    }
}

/// Marks each place in `result` at which `sent` has a secret, whatever value is there now.
pub(super) fn mark_by_key(sent: &Map, result: &mut Map) {
    for (key, sent) in sent {
        if sent.contains_secret()
            && let Some(result) = result.get_mut(key)
        {
            mark_like(sent, result);
        }
    }
}

/// Marks `result`, or the places inside it, where `sent` has a secret.
fn mark_like(sent: &Value, result: &mut Value) {
    let is_map = |value: &Value| matches!(value, Value::Map(_));
    match (sent, &mut *result) {
        (Value::Map(sent), Value::Map(result)) => mark_by_key(sent, result),
        (_, Value::Null) => {}
        _ if !sent.contains_secret() => {}
        (Value::List(items), Value::List(results)) => {
            if items.iter().map(unmarked).eq(results.iter().map(unmarked)) {
                // An exact echo gets only the marks that it had, or they would spread with every read.
                for (sent, result) in items.iter().zip(results) {
                    mark_like(sent, result);
                }
            } else if items.iter().all(is_map) && results.iter().all(|each| is_map(each.expose())) {
                mark_reordered_maps(items, results);
            } else {
                result.mark_secret();
            }
        }
        _ => result.mark_secret(),
    }
}

/// Marks a list of maps that the provider may have reordered. A key that was secret in one map is marked in all.
fn mark_reordered_maps(sent: &[Value], results: &mut [Value]) {
    let mut places = Places::default();
    for item in sent {
        add_secret_places(item, &mut places);
    }
    for result in results {
        mark_places(&places, result);
    }
}

/// Adds the places of a value's secrets. A list that holds anything but maps counts as one secret.
fn add_secret_places(value: &Value, places: &mut Places) {
    match value {
        Value::Map(map) => {
            for (key, entry) in map.iter().filter(|(_, entry)| entry.contains_secret()) {
                add_secret_places(entry, places.entry(key));
            }
        }
        Value::List(items) if items.iter().all(|item| item.as_map().is_some()) => {
            for item in items {
                add_secret_places(item, places.item());
            }
        }
        _ => places.is_whole = true,
    }
}

/// Marks these places in `result`. Where its shape differs from theirs, the whole of that part is marked.
fn mark_places(places: &Places, result: &mut Value) {
    match (&mut *result, &places.items) {
        (Value::Null, _) => {}
        _ if places.is_whole => result.mark_secret(),
        (Value::Map(map), None) => {
            for (key, entry) in map.iter_mut() {
                if let Some(inner) = places.entries.get(key) {
                    mark_places(inner, entry);
                }
            }
        }
        (Value::List(items), Some(inner))
            if places.entries.is_empty() && items.iter().all(|item| item.expose().as_map().is_some()) =>
        {
            for item in items {
                mark_places(inner, item);
            }
        }
        _ => result.mark_secret(),
    }
}

/// Marks as secret each value in `result` whose key holds a secret in `source`, and each copy of such a secret.
///
/// Use it on new inputs that come from a user, so that what was secret stays so.
///
/// ```
/// use provhost::{Value, props};
///
/// let stored = props! { "password": Value::secret("hunter2") };
/// let mut given = props! { "password": "swordfish", "hint": "no longer hunter2", "user": "ada" };
/// provhost::provider::restore_marks(&stored, &mut given);
/// assert_eq!(Value::from(given).to_string(), r#"{"hint":"[secret]","password":"[secret]","user":"ada"}"#);
/// ```
pub fn restore_marks(source: &Map, result: &mut Map) {
    if !source.values().any(Value::contains_secret) {
        Secrets::of([source]).mark_copies(result);
        return;
    }
    mark_by_key(source, result);
    // A new value under a secret's key is now a secret too, so its copies have to be marked as well.
    let mut new_secrets = Map::new();
    for (key, old) in source {
        if old.contains_secret() && result[key] != *old {
            new_secrets.insert(key.clone(), result[key].clone());
        }
    }
    Secrets::of([source, &new_secrets]).mark_copies(result);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::props;

    #[test]
    fn a_key_that_was_secret_in_one_map_of_a_changed_list_is_marked_in_all() {
        let secret = || Value::secret("x");
        let sent = props! { "rules": [
            props! { "a": secret(), "name": "first" },
            props! { "inner": [props! { "b": secret(), "c": 1 }], "words": [props! { "e": secret() }.into(), Value::Null], "login": props! { "d": secret() } },
        ] };
        let mut result = props! { "rules": [
            props! { "a": Value::Null, "inner": [props! { "b": 1, "c": 2 }], "login": "flat", "words": [props! { "encoded": "eA==" }] },
            props! { "a": 1, "inner": [3], "login": props! { "d": 4, "e": 5 }, "name": "first" },
        ] };
        mark_by_key(&sent, &mut result);
        assert_eq!(
            result["rules"][0].to_string(),
            r#"{"a":null,"inner":[{"b":"[secret]","c":2}],"login":"[secret]","words":"[secret]"}"#
        );
        assert_eq!(
            result["rules"][1].to_string(),
            r#"{"a":"[secret]","inner":"[secret]","login":{"d":"[secret]","e":5},"name":"first"}"#
        );
    }
}
