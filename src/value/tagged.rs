//! Pulumi's spelling of every value in the six kinds that JSON has: a special value is a map whose
//! signature key names its kind, and an unknown is a reserved string.
//!
//! [`View`] spells a value out; [`string`] and [`map`] read one back. The wire codec and serde both go
//! through here. No error quotes what it read, which may be secret.

use super::{Archive, ArchiveSource, Asset, AssetSource, Map, Number, Output, Reference, ReferenceId, Value};
use crate::error::{Error, Result};
use crate::resource::Urn;

pub(crate) const SIGNATURE: &str = "4dabf18193072939515e22adb298388d";
pub(crate) const SECRET: &str = "1b47061264138c4ac30d75fd1eb44270";
pub(crate) const OUTPUT: &str = "d0e6a833031e9bbcd3f4e8bde6ca49a4";
const ASSET: &str = "c44067f5952c0a294b673a41bacd8c17";
const ARCHIVE: &str = "0def7320c3a5731c473e5ecbe6d01bc7";
const REFERENCE: &str = "5cf8f73096256a8f31e491e813e4eb8e";
/// An infinity or NaN in a format that has none. `value` holds the float's bits in hex.
pub(super) const FLOAT: &str = "8ad145fe-0d11-4827-bfd7-1abcbf086f5c";
/// Ours: a number that serde has no type for. `value` holds it as decimal text.
pub(super) const DECIMAL: &str = "provhost:decimal";
/// Ours: an unknown on its way into a serde type, which could take the reserved string for text.
pub(super) const UNKNOWN: &str = "provhost:unknown";

/// One for each type that the value will have. We send the first, which stands for a string.
const UNKNOWNS: [&str; 7] = [
    "04da6b54-80e4-46f7-96ec-b56ff0331ba9",
    "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
    "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
    "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
    "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
    "030794c1-ac77-496b-92df-f27374a8bd58",
    "e48ece36-62e2-4504-bad9-02848725956a",
];

/// One level of a value, spelled out.
pub(crate) enum View<'a> {
    Null,
    Bool(bool),
    Number(&'a Number),
    String(&'a str),
    List(&'a [Value]),
    Urns(&'a [Urn]),
    Map(&'a Map),
    Special(Vec<(&'static str, View<'a>)>),
}

impl<'a> View<'a> {
    pub(crate) fn of(value: &'a Value) -> View<'a> {
        let text = |key, text: &'a Option<String>| text.as_deref().map(|text| (key, View::String(text)));
        match value {
            Value::Null => View::Null,
            Value::Bool(flag) => View::Bool(*flag),
            Value::Number(number) => View::Number(number),
            Value::String(text) => View::String(text),
            Value::List(items) => View::List(items),
            Value::Map(map) => View::Map(map),
            Value::Unknown => View::String(UNKNOWNS[0]),
            Value::Secret(_) => View::secret(value),
            Value::Asset(asset) => {
                let source = asset.source.as_ref().map(|source| match source {
                    AssetSource::Text(text) => ("text", View::String(text)),
                    AssetSource::Path(path) => ("path", View::String(path)),
                    AssetSource::Uri(uri) => ("uri", View::String(uri)),
                });
                View::special(ASSET, [source, text("hash", &asset.hash)])
            }
            Value::Archive(archive) => {
                let source = archive.source.as_ref().map(|source| match source {
                    ArchiveSource::Assets(assets) => ("assets", View::Map(assets)),
                    ArchiveSource::Path(path) => ("path", View::String(path)),
                    ArchiveSource::Uri(uri) => ("uri", View::String(uri)),
                });
                View::special(ARCHIVE, [source, text("hash", &archive.hash)])
            }
            Value::Reference(reference) => {
                let id = match &reference.id {
                    ReferenceId::Component => None,
                    ReferenceId::Unknown => Some(("id", View::String(""))),
                    ReferenceId::Known(id) => Some(("id", View::String(id))),
                };
                let urn = Some(("urn", View::String(reference.urn.as_str())));
                View::special(REFERENCE, [urn, id, text("packageVersion", &reference.package_version)])
            }
            Value::Output(output) => {
                let Output { value, dependencies } = &**output;
                let known = (*value.expose() != Value::Unknown).then(|| ("value", View::of(value.expose())));
                let secret = value.is_secret().then_some(("secret", View::Bool(true)));
                let urns = (!dependencies.is_empty()).then_some(("dependencies", View::Urns(dependencies)));
                View::special(OUTPUT, [known, secret, urns])
            }
        }
    }

    pub(super) fn secret(value: &'a Value) -> View<'a> {
        View::special(SECRET, [Some(("value", View::of(value.expose())))])
    }

    pub(super) fn special<const N: usize>(kind: &'static str, fields: [Option<(&'static str, View<'a>)>; N]) -> Self {
        View::Special([(SIGNATURE, View::String(kind))].into_iter().chain(fields.into_iter().flatten()).collect())
    }
}

pub(crate) fn string(text: String) -> Value {
    if UNKNOWNS.contains(&text.as_str()) { Value::Unknown } else { Value::String(text) }
}

pub(crate) fn map(mut map: Map) -> Result<Value> {
    let Some(signature) = map.remove(SIGNATURE) else { return Ok(Value::Map(map)) };
    let mut fields = Fields(map);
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
            let bits = fields.text("value")?.and_then(|bits| u64::from_str_radix(&bits, 16).ok());
            bits.map(|bits| f64::from_bits(bits).into()).ok_or_else(|| malformed("value"))
        }
        Some(DECIMAL) => fields.text("value")?.ok_or_else(|| malformed("value"))?.parse().map(Value::Number),
        Some(UNKNOWN) => Ok(Value::Unknown),
        _ => Err(Error::Invalid(format!("a map's {SIGNATURE} key names no known kind of value"))),
    }
}

fn malformed(key: &str) -> Error {
    Error::Invalid(format!("a special value's \"{key}\" is missing or of the wrong type"))
}

struct Fields(Map);

impl Fields {
    fn text(&mut self, key: &str) -> Result<Option<String>> {
        match self.0.remove(key) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(malformed(key)),
        }
    }

    /// Some SDKs write the fields that they do not use as empty strings.
    fn filled(&mut self, key: &str) -> Result<Option<String>> {
        Ok(self.text(key)?.filter(|text| !text.is_empty()))
    }

    fn asset(mut self) -> Result<Asset> {
        let elsewhere = self.filled("path")?.map(AssetSource::Path).or(self.filled("uri")?.map(AssetSource::Uri));
        Ok(Asset { source: elsewhere.or(self.text("text")?.map(AssetSource::Text)), hash: self.filled("hash")? })
    }

    fn archive(mut self) -> Result<Archive> {
        let assets = match self.0.remove("assets") {
            None | Some(Value::Null) => None,
            Some(Value::Map(assets)) => Some(ArchiveSource::Assets(assets)),
            Some(_) => return Err(malformed("assets")),
        };
        let elsewhere = self.filled("path")?.map(ArchiveSource::Path).or(self.filled("uri")?.map(ArchiveSource::Uri));
        Ok(Archive { source: elsewhere.or(assets), hash: self.filled("hash")? })
    }

    fn reference(mut self) -> Result<Reference> {
        let id = match self.0.remove("id") {
            None | Some(Value::Null) => ReferenceId::Component,
            Some(Value::String(id)) if !id.is_empty() => ReferenceId::Known(id),
            Some(Value::String(_) | Value::Unknown) => ReferenceId::Unknown,
            Some(_) => return Err(malformed("id")),
        };
        let urn = Urn::verbatim(self.text("urn")?.ok_or_else(|| malformed("urn"))?);
        Ok(Reference { urn, id, package_version: self.filled("packageVersion")? })
    }

    fn output(mut self) -> Result<Output> {
        let mut value = self.0.remove("value").unwrap_or(Value::Unknown);
        match self.0.remove("secret") {
            None | Some(Value::Null | Value::Bool(false)) => {}
            Some(Value::Bool(true)) => value.conceal(),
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
