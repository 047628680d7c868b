//! Keeps track of write-only inputs, such as passwords. Their paths may be stored, but never their values.
//!
//! `storable` always means the `given` inputs with the write-only ones removed.

use crate::value::{Map, PathStep, PropertyPath, Value};

/// Returns the paths of the write-only inputs that were given a value.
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
            Some(kept) => find_in_value(&path, value, kept, found),
            None if value.expose().is_null() => {}
            None => found.push(path),
        }
    }
}

fn find_in_value(path: &PropertyPath, given: &Value, storable: &Value, found: &mut Vec<PropertyPath>) {
    match (given.expose(), storable.expose()) {
        (Value::Map(given), Value::Map(storable)) => find_in_map(path, given, storable, found),
        (Value::List(given), Value::List(storable)) => {
            for (index, (given, storable)) in given.iter().zip(storable).enumerate() {
                find_in_value(&path.join(PathStep::Index(index)), given, storable, found);
            }
        }
        _ => {}
    }
}

/// Returns the write-only inputs that were given before and are not now. `recorded` has their paths in the `old`
/// inputs.
pub(super) fn missing_paths(recorded: &[PropertyPath], old: &Map, storable: &Map, given: &Map) -> Vec<PropertyPath> {
    let is_missing =
        |path: &&PropertyPath| path_in_new_inputs(path, old, storable).is_some_and(|path| lacks(given, &path));
    recorded.iter().filter(is_missing).cloned().collect()
}

/// Whether the inputs leave out the value at this path by omission. A value that is given as null was dropped on
/// purpose, and so was one whose whole block has been removed.
pub(super) fn lacks(inputs: &Map, path: &PropertyPath) -> bool {
    let block = path.prefix(path.steps().len().saturating_sub(1));
    let has_block = block.steps().is_empty() || !blocks_at(&block, inputs).is_empty();
    has_block && path.get(inputs).is_none()
}

/// Translates a path in the old inputs to the new ones, in which blocks may have moved. Returns `None` if its block has
/// been removed.
fn path_in_new_inputs(path: &PropertyPath, old: &Map, new: &Map) -> Option<PropertyPath> {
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

/// Returns the index in `new` of the block `old[index]`.
///
/// Blocks have no identity, so this looks for an equal block. Failing that, it assumes that the block was edited, and
/// takes a new block that equals no old one.
fn new_index(index: usize, old: &[Value], new: &[Value]) -> Option<usize> {
    let Some(block) = old.get(index) else { return Some(index) };
    let candidates = || (index..new.len()).chain(0..index.min(new.len()));
    let is_edited = |candidate: &Value| !old.iter().any(|block| block.same_content(candidate));
    candidates()
        .find(|index| new[*index].same_content(block))
        .or_else(|| candidates().find(|index| is_edited(&new[*index])))
}

/// Returns the blocks at a path. A single block may be given without a list around it.
fn blocks_at(path: &PropertyPath, inputs: &Map) -> Vec<Value> {
    match path.get(inputs).unwrap_or_default().expose() {
        Value::Null => Vec::new(),
        Value::List(blocks) => blocks.clone(),
        block => vec![block.clone()],
    }
}
