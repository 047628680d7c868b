//! Spells a value out as Pulumi does.

use super::urn::Urn;
use super::{ArchiveSource, AssetSource, Map, Number, Output, ReferenceId, Value};

pub(crate) const SIGNATURE: &str = "4dabf18193072939515e22adb298388d";
pub(crate) const SECRET: &str = "1b47061264138c4ac30d75fd1eb44270";
pub(crate) const OUTPUT: &str = "d0e6a833031e9bbcd3f4e8bde6ca49a4";
pub(crate) const ASSET: &str = "c44067f5952c0a294b673a41bacd8c17";
pub(crate) const ARCHIVE: &str = "0def7320c3a5731c473e5ecbe6d01bc7";
pub(crate) const REFERENCE: &str = "5cf8f73096256a8f31e491e813e4eb8e";
/// An infinity or NaN in a format that has none. `value` holds the float's bits in hex.
pub(crate) const FLOAT: &str = "8ad145fe-0d11-4827-bfd7-1abcbf086f5c";
/// Ours: a number that serde has no type for. `value` holds it as decimal text.
pub(crate) const DECIMAL: &str = "provhost:decimal";
/// Ours: an unknown on its way into a serde type, which could take the reserved string for text.
pub(crate) const UNKNOWN: &str = "provhost:unknown";

/// One for each type that the value will have. We send the first, which stands for a string.
pub(crate) const UNKNOWNS: [&str; 7] = [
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

    pub(crate) fn secret(value: &'a Value) -> View<'a> {
        View::special(SECRET, [Some(("value", View::of(value.expose())))])
    }

    pub(crate) fn special<const N: usize>(kind: &'static str, fields: [Option<(&'static str, View<'a>)>; N]) -> Self {
        View::Special([(SIGNATURE, View::String(kind))].into_iter().chain(fields.into_iter().flatten()).collect())
    }
}
