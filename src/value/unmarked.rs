//! Takes the secret marks off a value.

use std::mem::take;

use super::Value;

/// Returns a copy in which each secret and each output, at any depth, is replaced with the value that it holds.
pub(crate) fn unmarked(value: &Value) -> Value {
    let mut plain = value.clone();
    remove_marks(&mut plain);
    plain
}

fn remove_marks(value: &mut Value) {
    if !value.any(&|part| matches!(part, Value::Secret(_) | Value::Output(_))) {
        return;
    }
    loop {
        *value = match value {
            Value::Secret(inner) => take(&mut **inner),
            Value::Output(output) => take(&mut output.value),
            _ => break,
        };
    }
    for child in value.children_mut() {
        remove_marks(child);
    }
}
