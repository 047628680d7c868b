//! Sends the assets of an existing resource as their hashes alone, as Pulumi's engine does.
//!
//! An old asset's path may hold other contents by now, or nothing. A provider that was given the path would read it,
//! and take what it found for the contents that belong to the old hash.

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::pulumi::wire::convert::{StructField, encode_state, encode_struct};
use crate::resource::Resource;
use crate::value::{ArchiveSource, Value};

/// Encodes an existing resource's outputs and inputs for a request, with each asset reduced to its hash.
pub(super) fn encode_old(old: &Resource) -> Result<(StructField, StructField)> {
    if !old.inputs.values().chain(old.outputs.values()).any(Value::contains_asset) {
        return Ok((encode_state(old)?, encode_struct(&old.inputs)?));
    }
    let mut old = old.clone();
    for value in old.inputs.values_mut().chain(old.outputs.values_mut()) {
        drop_sources(value);
    }
    Ok((encode_state(&old)?, encode_struct(&old.inputs)?))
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

/// Puts back the source of each asset that the provider returned as a bare hash, taking it from `old`.
pub(super) fn restore_assets(old: &Resource, mut answer: Resource) -> Resource {
    let mut by_hash = HashMap::new();
    for value in old.outputs.values().chain(old.inputs.values()) {
        index_by_hash(value, &mut by_hash);
    }
    if !by_hash.is_empty() {
        for value in answer.inputs.values_mut().chain(answer.outputs.values_mut()) {
            restore_value(value, &by_hash);
        }
    }
    answer
}

/// Does the same as [`restore_assets`] to the partial state that an error carries, if any.
pub(super) fn restore_in_partial(old: &Resource, mut error: Error) -> Error {
    if let Error::Failed(failure) = &mut error {
        failure.partial = failure.partial.take().map(|partial| restore_assets(old, partial));
    }
    error
}

/// Identifies an asset or archive by its variant and hash. The hash alone is the same for both if they are of one file.
type AssetKey = (std::mem::Discriminant<Value>, String);

/// For an asset or archive that has a hash, returns its key and whether it also has a source.
fn identify(value: &Value) -> Option<(AssetKey, bool)> {
    let (hash, has_source) = match value {
        Value::Asset(asset) => (asset.hash.clone()?, asset.source.is_some()),
        Value::Archive(archive) => {
            // Pulumi's Go SDK returns a bare hash with an empty map of assets.
            let is_empty = matches!(&archive.source, Some(ArchiveSource::Assets(members)) if members.is_empty());
            (archive.hash.clone()?, archive.source.is_some() && !is_empty)
        }
        _ => return None,
    };
    Some(((std::mem::discriminant(value), hash), has_source))
}

fn index_by_hash<'a>(value: &'a Value, by_hash: &mut HashMap<AssetKey, &'a Value>) {
    if let Some((key, true)) = identify(value) {
        by_hash.insert(key, value);
    }
    for child in value.children() {
        index_by_hash(child, by_hash);
    }
}

fn restore_value(value: &mut Value, by_hash: &HashMap<AssetKey, &Value>) {
    if let Some((key, false)) = identify(value)
        && let Some(whole) = by_hash.get(&key)
    {
        value.clone_from(whole);
        return;
    }
    for child in value.children_mut() {
        restore_value(child, by_hash);
    }
}
