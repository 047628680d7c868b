//! Takes from values what a provider does not understand, and gives secret marks back to its results.

use std::mem::take;

use super::Capabilities;
use crate::secrets::Secrets;
use crate::value::{Map, ReferenceId, Value, unmarked};

pub(super) fn needs_lowering(value: &Value, accepted: Capabilities) -> bool {
    match value {
        Value::Secret(_) => !accepted.secrets,
        Value::Reference(_) => !accepted.references,
        Value::Output(_) => !accepted.outputs,
        _ => false,
    }
}

/// Replaces each value of a kind that is not accepted with the nearest that is.
pub(crate) fn lower(map: &mut Map, accepted: Capabilities) {
    map.values_mut().for_each(|value| lower_value(value, accepted));
}

fn lower_value(value: &mut Value, accepted: Capabilities) {
    while needs_lowering(value, accepted) {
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
    value.children_mut().for_each(|child| lower_value(child, accepted));
}

/// Marks what stands where `sent` had a secret, whatever the provider made of it.
pub(super) fn mark_by_key(sent: &Map, result: &mut Map) {
    sent.iter().for_each(|(key, sent)| result.get_mut(key).into_iter().for_each(|result| mark_like(sent, result)));
}

fn mark_like(sent: &Value, result: &mut Value) {
    let is_map = |value: &Value| matches!(value, Value::Map(_));
    match (sent, &mut *result) {
        (Value::Map(sent), Value::Map(result)) => mark_by_key(sent, result),
        (_, Value::Null) => {}
        _ if !sent.contains_secret() => {}
        (Value::List(items), Value::List(results)) => {
            if items.iter().map(unmarked).eq(results.iter().map(unmarked)) {
                // An exact echo gets the very marks that it had, or they would spread with every read.
                items.iter().zip(results).for_each(|(sent, result)| mark_like(sent, result));
            } else if items.iter().all(is_map) && results.iter().all(|each| is_map(each.expose())) {
                // Any may have moved, so a key that was secret in one is so in all.
                let mut patterns: Vec<Value> = Vec::new();
                for pattern in items.iter().map(pattern_of) {
                    patterns.extend((!patterns.contains(&pattern)).then_some(pattern));
                }
                results
                    .iter_mut()
                    .filter(|each| is_map(each))
                    .for_each(|result| patterns.iter().for_each(|pattern| mark_like(pattern, result)));
            } else {
                result.mark_secret();
            }
        }
        _ => result.mark_secret(),
    }
}

/// Where a value's secrets are, without them.
fn pattern_of(value: &Value) -> Value {
    match value {
        Value::Map(map) => Value::Map(
            map.iter()
                .filter(|(_, each)| each.contains_secret())
                .map(|(key, each)| (key.clone(), pattern_of(each)))
                .collect(),
        ),
        Value::List(items) if items.iter().all(|each| each.as_map().is_some()) => {
            Value::List(items.iter().map(pattern_of).collect())
        }
        _ => Value::secret(Value::Null),
    }
}

/// Marks `result` as secret wherever it has the key of a secret in `source`, or a copy of one. Use it on new inputs that
/// come from a user, so that what was secret stays so.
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
    mark_by_key(source, result);
    Secrets::of([source]).mark_copies(result);
}
