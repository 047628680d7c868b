//! Keeps track of write-only inputs, of which only the paths may be stored.

use crate::value::{Map, PathStep, PropertyPath, Value};

/// The paths at which `given` has a value and `storable`, which is the same without the write-only inputs, has no key.
pub(super) fn given_paths(given: &Map, storable: &Map) -> Vec<PropertyPath> {
    let mut found = Vec::new();
    if given != storable {
        find_in_map(&PropertyPath::default(), given, storable, &mut found);
    }
    found
}

fn find_in_map(path: &PropertyPath, given: &Map, storable: &Map, found: &mut Vec<PropertyPath>) {
    for (key, value) in given {
        let path = path.join(PathStep::Key(key.clone()));
        match storable.get(key) {
            Some(kept) => find(&path, value, kept, found),
            None if value.expose().is_null() => {}
            None => found.push(path),
        }
    }
}

fn find(path: &PropertyPath, given: &Value, storable: &Value, found: &mut Vec<PropertyPath>) {
    match (given.expose(), storable.expose()) {
        (Value::Map(given), Value::Map(storable)) => find_in_map(path, given, storable, found),
        (Value::List(given), Value::List(storable)) => {
            for (index, (given, storable)) in given.iter().zip(storable).enumerate() {
                find(&path.join(PathStep::Index(index)), given, storable, found);
            }
        }
        _ => {}
    }
}

/// Those of the `recorded` paths that `inputs` leave out. One that is given as null was dropped on purpose, and so was
/// one whose whole block is gone.
pub(super) fn missing_paths(recorded: &[PropertyPath], inputs: &Map) -> Vec<PropertyPath> {
    let mut missing = Vec::new();
    for path in recorded {
        let block = path.prefix(path.steps().len().saturating_sub(1));
        let has_block = block.steps().is_empty() || block.get(inputs).is_some_and(|block| is_given(block.expose()));
        if has_block && path.get(inputs).is_none() {
            missing.push(path.clone());
        }
    }
    missing
}

fn is_given(block: &Value) -> bool {
    !block.is_null() && block.as_list().is_none_or(|members| !members.is_empty())
}
