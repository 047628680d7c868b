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

/// Those of the paths that were `recorded` with the `old` inputs that the `given` ones leave out. `storable` is the given
/// ones without their write-only inputs.
pub(super) fn missing_paths(recorded: &[PropertyPath], old: &Map, storable: &Map, given: &Map) -> Vec<PropertyPath> {
    let is_missing = |path: &&PropertyPath| follow(path, old, storable).is_some_and(|path| lacks(given, &path));
    recorded.iter().filter(is_missing).cloned().collect()
}

/// Whether inputs leave out what belongs at this path. One that is given as null was dropped on purpose, and so was one
/// whose whole block is gone.
pub(super) fn lacks(inputs: &Map, path: &PropertyPath) -> bool {
    let block = path.prefix(path.steps().len().saturating_sub(1));
    let has_block = block.steps().is_empty() || !blocks_at(&block, inputs).is_empty();
    has_block && path.get(inputs).is_none()
}

/// Where a path into the old inputs leads in the new ones, whose blocks may have moved. `None` if its block is gone.
fn follow(path: &PropertyPath, old: &Map, new: &Map) -> Option<PropertyPath> {
    let mut followed = PropertyPath::default();
    for (depth, step) in path.steps().iter().enumerate() {
        followed = followed.join(match step {
            PathStep::Index(index) => {
                PathStep::Index(new_index(*index, &blocks_at(&path.prefix(depth), old), &blocks_at(&followed, new))?)
            }
            key => key.clone(),
        });
    }
    Some(followed)
}

/// Blocks have no identity. One that has no twin in the new list is taken to have been edited, if any may have been.
fn new_index(index: usize, old: &[Value], new: &[Value]) -> Option<usize> {
    let Some(block) = old.get(index) else { return Some(index) };
    let candidates = || (index..new.len()).chain(0..index.min(new.len()));
    let is_edited = |candidate: &Value| !old.iter().any(|block| block.same_content(candidate));
    candidates().find(|at| new[*at].same_content(block)).or_else(|| candidates().find(|at| is_edited(&new[*at])))
}

/// A single block may be given without a list around it.
fn blocks_at(path: &PropertyPath, inputs: &Map) -> Vec<Value> {
    match path.get(inputs).unwrap_or_default().expose() {
        Value::Null => Vec::new(),
        Value::List(blocks) => blocks.clone(),
        block => vec![block.clone()],
    }
}
