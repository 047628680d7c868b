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
    if !value.contains_asset() {
        return;
    }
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

/// Identifies an asset or archive by its variant of [`Value`] and its hash.
///
/// The hash alone is not enough, since an asset and an archive of the same file have the same hash.
type AssetKey = (std::mem::Discriminant<Value>, String);

/// An asset or archive that has a hash.
struct HashedAsset {
    key: AssetKey,
    /// Whether it also says where its contents are. Otherwise it is a bare hash.
    has_source: bool,
}

/// Returns `None` unless the value is an asset or archive that has a hash.
fn as_hashed_asset(value: &Value) -> Option<HashedAsset> {
    let (hash, has_source) = match value {
        Value::Asset(asset) => (asset.hash.clone()?, asset.source.is_some()),
        Value::Archive(archive) => {
            // Pulumi's Go SDK returns a bare hash with an empty map of assets.
            let is_empty = matches!(&archive.source, Some(ArchiveSource::Assets(members)) if members.is_empty());
            (archive.hash.clone()?, archive.source.is_some() && !is_empty)
        }
        _ => return None,
    };
    Some(HashedAsset { key: (std::mem::discriminant(value), hash), has_source })
}

/// Adds to `by_hash` each asset and archive in a value that has both a hash and a source.
fn index_by_hash<'a>(value: &'a Value, by_hash: &mut HashMap<AssetKey, &'a Value>) {
    if let Some(HashedAsset { key, has_source: true }) = as_hashed_asset(value) {
        by_hash.insert(key, value);
    }
    for child in value.children() {
        index_by_hash(child, by_hash);
    }
}

/// Replaces each bare hash in a value with the whole asset or archive, if `by_hash` has it.
fn restore_value(value: &mut Value, by_hash: &HashMap<AssetKey, &Value>) {
    if let Some(HashedAsset { key, has_source: false }) = as_hashed_asset(value)
        && let Some(whole) = by_hash.get(&key)
    {
        value.clone_from(whole);
        return;
    }
    for child in value.children_mut() {
        restore_value(child, by_hash);
    }
}
