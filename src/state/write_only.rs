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

/// Adds to `found` the path of each value that `given` has and `storable` does not. `path` is that of the two maps.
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
    let mut missing = Vec::new();
    for old_path in recorded {
        if let Some(new_path) = path_in_new_inputs(old_path, old, storable)
            && lacks(given, &new_path)
        {
            missing.push(old_path.clone());
        }
    }
    missing
}

/// Returns a copy of the inputs with null at `path`, which drops a write-only input on purpose. Returns `None` if
/// `path` holds none of the `recorded` write-only inputs that are missing.
pub(super) fn set_to_null(inputs: &Map, path: &PropertyPath, recorded: &[PropertyPath]) -> Option<Map> {
    if !matches!(path.steps().last(), Some(PathStep::Key(_))) {
        return None;
    }
    let mut with_null = inputs.clone();
    path.set(&mut with_null, Value::Null).ok()?;
    // The path holds a write-only input if setting it to null leaves fewer of those missing.
    let count_missing = |inputs: &Map| recorded.iter().filter(|path| lacks(inputs, path)).count();
    if count_missing(&with_null) < count_missing(inputs) { Some(with_null) } else { None }
}

/// Whether the value at this path is missing from the inputs, and was not dropped on purpose. Giving it as null drops
/// it on purpose, and so does removing its whole block.
pub(super) fn lacks(inputs: &Map, path: &PropertyPath) -> bool {
    let block = path.prefix(path.steps().len().saturating_sub(1));
    let has_block = block.steps().is_empty() || !blocks_at(&block, inputs).is_empty();
    has_block && path.get(inputs).is_none()
}

/// Translates a path in the old inputs to the new ones, in which blocks may have moved. Returns `None` if its block has
/// been removed.
fn path_in_new_inputs(path: &PropertyPath, old: &Map, new: &Map) -> Option<PropertyPath> {
    let mut new_path = PropertyPath::default();
    for (depth, step) in path.steps().iter().enumerate() {
        let new_step = match step {
            PathStep::Index(index) => {
                let old_blocks = blocks_at(&path.prefix(depth), old);
                let new_blocks = blocks_at(&new_path, new);
                PathStep::Index(new_index(*index, &old_blocks, &new_blocks)?)
            }
            key => key.clone(),
        };
        new_path = new_path.join(new_step);
    }
    Some(new_path)
}

/// Returns the index in `new` of the block `old[index]`.
///
/// Blocks have no identity, so this looks for an equal block. Failing that, it assumes that the block was edited, and
/// takes a new block that equals no old one.
fn new_index(index: usize, old: &[Value], new: &[Value]) -> Option<usize> {
    let Some(block) = old.get(index) else { return Some(index) };
    // Search from the old index to the end, and then from the start.
    let candidates = || (index..new.len()).chain(0..index.min(new.len()));
    if let Some(equal) = candidates().find(|candidate| new[*candidate].same_content(block)) {
        return Some(equal);
    }
    let is_edited = |new_block: &Value| !old.iter().any(|old_block| old_block.same_content(new_block));
    candidates().find(|candidate| is_edited(&new[*candidate]))
}

/// Returns the blocks at a path. A single block may be given without a list around it.
fn blocks_at(path: &PropertyPath, inputs: &Map) -> Vec<Value> {
    match path.get(inputs).unwrap_or_default().expose() {
        Value::Null => Vec::new(),
        Value::List(blocks) => blocks.clone(),
        block => vec![block.clone()],
    }
}
