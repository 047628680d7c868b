//! Sends the assets of an existing resource as their hashes alone, as Pulumi's engine does.
//!
//! An old asset's path may hold other contents by now, or nothing. A provider that was given the path would read it,
//! and take what it found for the contents that belong to the old hash.

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::pulumi::wire::convert::{pack, pack_state};
use crate::resource::Resource;
use crate::value::{ArchiveSource, Value};

/// An encoded Struct.
type Packed = Option<Vec<u8>>;

/// An existing resource's outputs and inputs, as they go into a request.
pub(crate) fn pack_old(old: &Resource) -> Result<(Packed, Packed)> {
    if !old.inputs.values().chain(old.outputs.values()).any(Value::contains_asset) {
        return Ok((pack_state(old)?, pack(&old.inputs)?));
    }
    let mut old = old.clone();
    for value in old.inputs.values_mut().chain(old.outputs.values_mut()) {
        drop_sources(value);
    }
    Ok((pack_state(&old)?, pack(&old.inputs)?))
}

fn drop_sources(value: &mut Value) {
    match value {
        Value::Asset(asset) if asset.hash.is_some() => asset.source = None,
        Value::Archive(archive) if archive.hash.is_some() => archive.source = None,
        _ => {}
    }
    for child in value.children_mut() {
        drop_sources(child);
    }
}

/// Gives each asset that came back as a bare hash the source that it had in `old`.
pub(crate) fn restore_assets(old: &Resource, mut answer: Resource) -> Resource {
    let mut by_hash = HashMap::new();
    for value in old.outputs.values().chain(old.inputs.values()) {
        collect(value, &mut by_hash);
    }
    if !by_hash.is_empty() {
        for value in answer.inputs.values_mut().chain(answer.outputs.values_mut()) {
            restore(value, &by_hash);
        }
    }
    answer
}

pub(crate) fn restore_in_partial(old: &Resource, mut error: Error) -> Error {
    if let Error::Failed(failure) = &mut error {
        failure.partial = failure.partial.take().map(|partial| restore_assets(old, partial));
    }
    error
}

/// An asset and an archive of the same file have the same hash, so the key says which of the two it is.
type Key = (std::mem::Discriminant<Value>, String);

/// The key of an asset or archive that has a hash, and whether it also has a source.
fn identify(value: &Value) -> Option<(Key, bool)> {
    let (hash, has_source) = match value {
        Value::Asset(asset) => (asset.hash.clone()?, asset.source.is_some()),
        Value::Archive(archive) => {
            // Pulumi's Go SDK gives a bare hash back with an empty map of assets.
            let is_empty = matches!(&archive.source, Some(ArchiveSource::Assets(members)) if members.is_empty());
            (archive.hash.clone()?, archive.source.is_some() && !is_empty)
        }
        _ => return None,
    };
    Some(((std::mem::discriminant(value), hash), has_source))
}

fn collect<'a>(value: &'a Value, by_hash: &mut HashMap<Key, &'a Value>) {
    if let Some((key, true)) = identify(value) {
        by_hash.insert(key, value);
    }
    for child in value.children() {
        collect(child, by_hash);
    }
}

fn restore(value: &mut Value, by_hash: &HashMap<Key, &Value>) {
    if let Some((key, false)) = identify(value)
        && let Some(whole) = by_hash.get(&key)
    {
        value.clone_from(whole);
        return;
    }
    for child in value.children_mut() {
        restore(child, by_hash);
    }
}
