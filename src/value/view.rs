//! [`View`]: a value as Pulumi writes it, using only JSON's six types.
//!
//! A secret, asset, archive, reference or output becomes a *tagged map*, whose [`SIGNATURE`] key says which of those it
//! is. An unknown becomes a reserved string. The wire codec, serde and JSON display all write values through this
//! module, and `formats::tagged` reads them back.

use super::urn::Urn;
use super::{Archive, ArchiveSource, Asset, AssetSource, Map, Number, Output, Reference, ReferenceId, Value};

/// The key that makes a map a tagged one. The constants below are its possible values.
pub(crate) const SIGNATURE: &str = "4dabf18193072939515e22adb298388d";
pub(crate) const SECRET: &str = "1b47061264138c4ac30d75fd1eb44270";
pub(crate) const OUTPUT: &str = "d0e6a833031e9bbcd3f4e8bde6ca49a4";
pub(crate) const ASSET: &str = "c44067f5952c0a294b673a41bacd8c17";
pub(crate) const ARCHIVE: &str = "0def7320c3a5731c473e5ecbe6d01bc7";
pub(crate) const REFERENCE: &str = "5cf8f73096256a8f31e491e813e4eb8e";
/// An infinity or NaN, in a format that has neither. The `value` key holds the float's bits in hex.
pub(crate) const FLOAT: &str = "8ad145fe-0d11-4827-bfd7-1abcbf086f5c";
/// A number that serde has no type for. The `value` key holds it as decimal text. This tag is provhost's own.
pub(crate) const DECIMAL: &str = "provhost:decimal";
/// An unknown that is being deserialized into a serde type, which could mistake a reserved string for a real one. This
/// tag is provhost's own.
pub(crate) const UNKNOWN: &str = "provhost:unknown";

/// Pulumi's reserved strings for an unknown, one for each type that it may turn out to have. We always send the first,
/// which stands for an unknown string.
pub(crate) const UNKNOWN_STRINGS: [&str; 7] = [
    "04da6b54-80e4-46f7-96ec-b56ff0331ba9",
    "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
    "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
    "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
    "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
    "030794c1-ac77-496b-92df-f27374a8bd58",
    "e48ece36-62e2-4504-bad9-02848725956a",
];

/// The top level of a value, as Pulumi writes it. It borrows the values inside.
pub(crate) enum View<'a> {
    Null,
    Bool(bool),
    Number(&'a Number),
    String(&'a str),
    List(&'a [Value]),
    /// The dependencies of an output, as a list of strings.
    Urns(&'a [Urn]),
    Map(&'a Map),
    /// A tagged map. The first field is the signature.
    Special(Vec<Field<'a>>),
}

/// One key and value of a [`View::Special`].
type Field<'a> = (&'static str, View<'a>);

impl<'a> View<'a> {
    /// Returns the top level of a value, as Pulumi writes it.
    pub(crate) fn of(value: &'a Value) -> View<'a> {
        match value {
            Value::Null => View::Null,
            Value::Bool(flag) => View::Bool(*flag),
            Value::Number(number) => View::Number(number),
            Value::String(text) => View::String(text),
            Value::List(items) => View::List(items),
            Value::Map(map) => View::Map(map),
            Value::Unknown => View::String(UNKNOWN_STRINGS[0]),
            Value::Secret(_) => View::secret(value),
            Value::Asset(asset) => View::asset(asset),
            Value::Archive(archive) => View::archive(archive),
            Value::Reference(reference) => View::reference(reference),
            Value::Output(output) => View::output(output),
        }
    }

    /// Returns a secret's tagged map around `value`, whether or not that is marked itself.
    pub(crate) fn secret(value: &'a Value) -> View<'a> {
        View::special(SECRET, [Some(("value", View::of(value.expose())))])
    }

    /// Returns a tagged map with the signature `kind`, and those of the `fields` that are present.
    pub(crate) fn special<const N: usize>(kind: &'static str, fields: [Option<Field<'a>>; N]) -> View<'a> {
        let signature = (SIGNATURE, View::String(kind));
        View::Special([signature].into_iter().chain(fields.into_iter().flatten()).collect())
    }

    fn asset(asset: &'a Asset) -> View<'a> {
        let source = asset.source.as_ref().map(|source| match source {
            AssetSource::Text(text) => ("text", View::String(text)),
            AssetSource::Path(path) => ("path", View::String(path)),
            AssetSource::Uri(uri) => ("uri", View::String(uri)),
        });
        View::special(ASSET, [source, optional_string("hash", asset.hash.as_deref())])
    }

    fn archive(archive: &'a Archive) -> View<'a> {
        let source = archive.source.as_ref().map(|source| match source {
            ArchiveSource::Assets(assets) => ("assets", View::Map(assets)),
            ArchiveSource::Path(path) => ("path", View::String(path)),
            ArchiveSource::Uri(uri) => ("uri", View::String(uri)),
        });
        View::special(ARCHIVE, [source, optional_string("hash", archive.hash.as_deref())])
    }

    fn reference(reference: &'a Reference) -> View<'a> {
        let urn = Some(("urn", View::String(reference.urn.as_str())));
        let id = match &reference.id {
            ReferenceId::Component => None,
            ReferenceId::Unknown => Some(("id", View::String(""))),
            ReferenceId::Known(id) => Some(("id", View::String(id))),
        };
        let version = optional_string("packageVersion", reference.package_version.as_deref());
        View::special(REFERENCE, [urn, id, version])
    }

    fn output(Output { value, dependencies }: &'a Output) -> View<'a> {
        let known_value = match value.expose() {
            Value::Unknown => None,
            known => Some(("value", View::of(known))),
        };
        let secret = if value.is_secret() { Some(("secret", View::Bool(true))) } else { None };
        let urns = if dependencies.is_empty() { None } else { Some(("dependencies", View::Urns(dependencies))) };
        View::special(OUTPUT, [known_value, secret, urns])
    }
}

fn optional_string<'a>(key: &'static str, text: Option<&'a str>) -> Option<Field<'a>> {
    text.map(|text| (key, View::String(text)))
}
