//! Reads Pulumi's tagged maps and reserved strings back into special values. [`View`] writes them.
//!
//! The wire codec and serde both read through this module. No error quotes what it read, which may be secret.

use crate::error::{Error, Result};
use crate::resource::Urn;
use crate::value::view::{ARCHIVE, ASSET, REFERENCE, UNKNOWN_STRINGS};
pub(crate) use crate::value::view::{DECIMAL, FLOAT, OUTPUT, SECRET, SIGNATURE, UNKNOWN, View};
use crate::value::{Archive, ArchiveSource, Asset, AssetSource, Map, Output, Reference, ReferenceId, Value};

/// Returns an unknown for one of Pulumi's reserved strings, and otherwise the string itself.
pub(crate) fn string(text: String) -> Value {
    if UNKNOWN_STRINGS.contains(&text.as_str()) { Value::Unknown } else { Value::String(text) }
}

/// Returns the special value that a tagged map stands for, or the map itself if it has no [`SIGNATURE`] key.
pub(crate) fn map(mut map: Map) -> Result<Value> {
    let Some(signature) = map.remove(SIGNATURE) else { return Ok(Value::Map(map)) };
    let mut fields = TaggedFields(map);
    match signature.as_str() {
        Some(SECRET) if fields.0.contains_key("ciphertext") && !fields.0.contains_key("value") => {
            Err(Error::Invalid("a secret is encrypted, and can be read only as part of its own file".into()))
        }
        Some(SECRET) => fields.0.remove("value").map(Value::secret).ok_or_else(|| malformed("value")),
        Some(ASSET) => fields.asset().map(Value::from),
        Some(ARCHIVE) => fields.archive().map(Value::from),
        Some(REFERENCE) => fields.reference().map(Value::from),
        Some(OUTPUT) => fields.output().map(Value::from),
        Some(FLOAT) => {
            let bits = fields.take_string("value")?.and_then(|bits| u64::from_str_radix(&bits, 16).ok());
            bits.map(|bits| f64::from_bits(bits).into()).ok_or_else(|| malformed("value"))
        }
        Some(DECIMAL) => fields.take_string("value")?.ok_or_else(|| malformed("value"))?.parse().map(Value::Number),
        Some(UNKNOWN) => Ok(Value::Unknown),
        _ => Err(Error::Invalid(format!("a map's {SIGNATURE} key names no known kind of value"))),
    }
}

fn malformed(key: &str) -> Error {
    Error::Invalid(format!("a special value's \"{key}\" is missing or of the wrong type"))
}

/// The fields of a tagged map, other than its signature.
struct TaggedFields(Map);

impl TaggedFields {
    fn take_string(&mut self, key: &str) -> Result<Option<String>> {
        match self.0.remove(key) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(malformed(key)),
        }
    }

    /// Treats an empty string as absent, because some SDKs write the fields that they do not use that way.
    fn take_nonempty_string(&mut self, key: &str) -> Result<Option<String>> {
        match self.take_string(key)? {
            Some(text) if !text.is_empty() => Ok(Some(text)),
            _ => Ok(None),
        }
    }

    fn asset(mut self) -> Result<Asset> {
        let path = self.take_nonempty_string("path")?.map(AssetSource::Path);
        let uri = self.take_nonempty_string("uri")?.map(AssetSource::Uri);
        let text = self.take_string("text")?.map(AssetSource::Text);
        Ok(Asset { source: path.or(uri).or(text), hash: self.take_nonempty_string("hash")? })
    }

    fn archive(mut self) -> Result<Archive> {
        let assets = match self.0.remove("assets") {
            None | Some(Value::Null) => None,
            Some(Value::Map(assets)) => Some(ArchiveSource::Assets(assets)),
            Some(_) => return Err(malformed("assets")),
        };
        let path = self.take_nonempty_string("path")?.map(ArchiveSource::Path);
        let uri = self.take_nonempty_string("uri")?.map(ArchiveSource::Uri);
        Ok(Archive { source: path.or(uri).or(assets), hash: self.take_nonempty_string("hash")? })
    }

    fn reference(mut self) -> Result<Reference> {
        let id = match self.0.remove("id") {
            None | Some(Value::Null) => ReferenceId::Component,
            Some(Value::String(id)) if !id.is_empty() => ReferenceId::Known(id),
            Some(Value::String(_) | Value::Unknown) => ReferenceId::Unknown,
            Some(_) => return Err(malformed("id")),
        };
        let urn = Urn::verbatim(self.take_string("urn")?.ok_or_else(|| malformed("urn"))?);
        Ok(Reference { urn, id, package_version: self.take_nonempty_string("packageVersion")? })
    }

    fn output(mut self) -> Result<Output> {
        let mut value = self.0.remove("value").unwrap_or(Value::Unknown);
        match self.0.remove("secret") {
            None | Some(Value::Null | Value::Bool(false)) => {}
            Some(Value::Bool(true)) => value.mark_secret(),
            Some(_) => return Err(malformed("secret")),
        }
        let dependencies = match self.0.remove("dependencies") {
            None | Some(Value::Null) => Some(Vec::new()),
            Some(Value::List(urns)) => urns.iter().map(|urn| urn.as_str().map(Urn::verbatim)).collect(),
            Some(_) => None,
        };
        Ok(Output { value, dependencies: dependencies.ok_or_else(|| malformed("dependencies"))? })
    }
}
