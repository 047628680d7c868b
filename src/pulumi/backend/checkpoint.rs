//! Parses a checkpoint: the JSON file in which Pulumi keeps the state of a stack.
//!
//! Properties stay as unparsed JSON until they are needed. So reading a stack's outputs takes little memory for its
//! other resources, and does not need the key to their secrets.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::{ROOT_TYPE, StackResource};
use crate::error::{Commas, Error, Result};
use crate::formats::tagged::SIGNATURE;
use crate::formats::too_deep;
use crate::provider::{CustomTimeouts, ResourceOptions};
use crate::pulumi::project::decrypt::Decrypter;
use crate::pulumi::wire::convert::provider_urn;
use crate::resource::Urn;
use crate::secrets::{Keyring, each_secret};
use crate::value::{MAX_DEPTH, Map, Value};

/// The features that a checkpoint may require of its reader and that we accept.
///
/// Only `byteString` needs any work. The others add fields that tell a deployment what to do, and we do not read those.
const KNOWN_FEATURES: [&str; 8] = [
    "byteString",
    "extensionParameterization",
    "hooks",
    "refreshBeforeUpdate",
    "replaceWith",
    "snippets-prototype",
    "taint",
    "views",
];
/// The signature of a string that is not UTF-8. Its `value` is base64.
const BYTE_STRING_SIGNATURE: &str = "803fd3297a5875dc03ca845dda5d2a98";

/// What to do with an encrypted secret.
#[derive(Clone, Copy)]
pub(super) enum Encrypted {
    Decrypt,
    /// Read it as a secret that holds [`Value::Unknown`], which needs no key.
    LeaveUnknown,
}

/// The top level of the file.
#[derive(Deserialize)]
struct Envelope<'a> {
    version: Option<u64>,
    features: Option<Vec<String>>,
    #[serde(borrow)]
    checkpoint: Option<&'a RawValue>,
    /// `pulumi stack export` writes this instead of `checkpoint`.
    #[serde(borrow)]
    deployment: Option<&'a RawValue>,
}

/// The field `checkpoint`. It has no `latest` if the stack was never deployed.
#[derive(Deserialize)]
struct History<'a> {
    #[serde(borrow)]
    latest: Option<Checkpoint<'a>>,
}

/// The state of a stack after its latest deployment.
#[derive(Default, Deserialize)]
pub(super) struct Checkpoint<'a> {
    secrets_providers: Option<SecretsProvider>,
    #[serde(borrow)]
    resources: Option<Vec<StoredResource<'a>>>,
}

/// How a checkpoint's secrets are encrypted. For a passphrase, `state` has the salt.
#[derive(Deserialize)]
struct SecretsProvider {
    #[serde(rename = "type")]
    name: String,
    #[serde(default)]
    state: Json,
}

/// One resource in a checkpoint. Lists and maps are optional, because Go writes an empty one as null or omits it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredResource<'a> {
    urn: Urn,
    id: Option<String>,
    #[serde(default)]
    custom: bool,
    #[serde(default)]
    external: bool,
    /// Whether the resource is pending deletion.
    #[serde(default)]
    delete: bool,
    #[serde(borrow)]
    inputs: Option<&'a RawValue>,
    #[serde(borrow)]
    outputs: Option<&'a RawValue>,
    parent: Option<Urn>,
    provider: Option<String>,
    dependencies: Option<Vec<Urn>>,
    property_dependencies: Option<BTreeMap<String, Option<Vec<Urn>>>>,
    protect: Option<bool>,
    retain_on_delete: Option<bool>,
    deleted_with: Option<Urn>,
    ignore_changes: Option<Vec<String>>,
    replace_on_changes: Option<Vec<String>>,
    additional_secret_outputs: Option<Vec<String>>,
    /// In seconds.
    custom_timeouts: Option<BTreeMap<String, f64>>,
}

impl<'a> Checkpoint<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Checkpoint<'a>> {
        let damaged = |error| Error::Invalid(format!("it is damaged, or not a checkpoint: {error}"));
        let envelope: Envelope<'_> = serde_json::from_str(text).map_err(damaged)?;
        let features = envelope.features.iter().flatten();
        let unknown: Vec<_> = features.filter(|feature| !KNOWN_FEATURES.contains(&feature.as_str())).collect();
        if !unknown.is_empty() {
            return Err(Error::Invalid(format!("it needs features that are not supported: {}", Commas(&unknown))));
        }
        match envelope {
            Envelope { version: Some(3 | 4), checkpoint: Some(history), .. } => {
                Ok(serde_json::from_str::<History>(history.get()).map_err(damaged)?.latest.unwrap_or_default())
            }
            Envelope { version: Some(3 | 4), deployment: Some(latest), .. } => {
                serde_json::from_str(latest.get()).map_err(damaged)
            }
            Envelope { version: Some(other @ (..3 | 5..)), .. } => {
                Err(Error::Invalid(format!("it has checkpoint version {other}, and only 3 and 4 are supported")))
            }
            _ => Err(Error::Invalid("it is not a checkpoint of version 3 or 4".into())),
        }
    }

    /// Returns the project's name, taken from the URN of the first resource.
    pub(super) fn project(&self) -> Option<&str> {
        Some(self.resources.as_ref()?.first()?.urn.project())
    }

    /// Returns the stack's outputs, which are those of its root resource.
    pub(super) fn outputs(&self, keyring: &Keyring, encrypted: Encrypted) -> Result<Map> {
        let root = self.live_resources().find(|stored| stored.parent.is_none() && stored.urn.type_token() == ROOT_TYPE);
        match root {
            Some(root) => self.properties(&root.urn, root.outputs, keyring, encrypted),
            None => Ok(Map::new()),
        }
    }

    pub(super) fn resources(&self, keyring: &Keyring, encrypted: Encrypted) -> Result<Vec<StackResource>> {
        let resource = |stored: &StoredResource<'_>| {
            let dependencies = stored.property_dependencies.clone().into_iter().flatten();
            Ok(StackResource {
                urn: stored.urn.clone(),
                id: stored.id.clone(),
                custom: stored.custom,
                external: stored.external,
                inputs: self.properties(&stored.urn, stored.inputs, keyring, encrypted)?,
                outputs: self.properties(&stored.urn, stored.outputs, keyring, encrypted)?,
                provider: stored.provider.as_deref().and_then(provider_urn),
                dependencies: dependencies.map(|(key, urns)| (key, urns.unwrap_or_default())).collect(),
                options: stored.options(),
            })
        };
        self.live_resources().map(resource).collect()
    }

    /// Returns the resources that are not pending deletion.
    fn live_resources(&self) -> impl Iterator<Item = &StoredResource<'a>> {
        self.resources.iter().flatten().filter(|stored| !stored.delete)
    }

    /// Parses the inputs or outputs of the resource `urn`. If they are absent, the map is empty.
    fn properties(&self, urn: &Urn, text: Option<&RawValue>, keyring: &Keyring, encrypted: Encrypted) -> Result<Map> {
        let Some(text) = text else { return Ok(Map::new()) };
        let provider = self.secrets_providers.as_ref();
        let salt = provider.and_then(|provider| provider.state["salt"].as_str());
        let decrypter = Decrypter { keyring, provider: provider.map(|provider| provider.name.as_str()), salt };
        let decrypt = |ciphertext: &str| match encrypted {
            Encrypted::Decrypt => decrypter.decrypt(ciphertext),
            Encrypted::LeaveUnknown => serde_json::to_string(&Value::Unknown).map_err(Error::failed),
        };
        let read = || match Value::deserialize(parse_with_secrets(text.get(), &decrypt, 0)?) {
            Ok(Value::Map(map)) => Ok(map),
            Ok(_) => Err(Error::Invalid("they are not a map".into())),
            Err(error) => Err(Error::Invalid(error.to_string())),
        };
        read().map_err(|error| Error::Invalid(format!("the properties of {urn} cannot be read: {error}")))
    }
}

impl StoredResource<'_> {
    fn options(&self) -> ResourceOptions {
        let timeouts = |seconds: &BTreeMap<String, f64>| {
            let text = |key: &str| seconds.get(key).map(|count| format!("{count}s")).unwrap_or_default();
            CustomTimeouts { create: text("create"), update: text("update"), delete: text("delete") }
        };
        ResourceOptions {
            parent: self.parent.clone(),
            depends_on: self.dependencies.clone().unwrap_or_default(),
            protect: self.protect,
            retain_on_delete: self.retain_on_delete,
            deleted_with: self.deleted_with.clone(),
            ignore_changes: self.ignore_changes.clone().unwrap_or_default(),
            replace_on_changes: self.replace_on_changes.clone().unwrap_or_default(),
            additional_secret_outputs: self.additional_secret_outputs.clone().unwrap_or_default(),
            timeouts: self.custom_timeouts.as_ref().map(timeouts),
            ..ResourceOptions::default()
        }
    }
}

/// Parses JSON, and replaces the `ciphertext` or `plaintext` of each secret in it with a parsed `value`.
///
/// `decrypt` turns a ciphertext into JSON text. `depth` is the number of secrets around `text`.
fn parse_with_secrets(text: &str, decrypt: &dyn Fn(&str) -> Result<String>, depth: usize) -> Result<Json> {
    if depth > MAX_DEPTH {
        return Err(too_deep());
    }
    let what = if depth == 0 { "they are" } else { "a secret's text is" };
    let mut json = serde_json::from_str(text).map_err(|error| Error::Invalid(format!("{what} not JSON: {error}")))?;
    convert_byte_strings(&mut json);
    each_secret(&mut json, &mut |secret| {
        let plain = match (secret.remove("ciphertext"), secret.remove("plaintext")) {
            // A secret inside another is not encrypted again, although its field is still called `ciphertext`.
            (Some(Json::String(ciphertext)), _) if depth == 0 => decrypt(&ciphertext)?,
            (Some(Json::String(plain)), _) | (_, Some(Json::String(plain))) => plain,
            _ => return Ok(()),
        };
        secret.insert("value".into(), parse_with_secrets(&plain, decrypt, depth + 1)?);
        Ok(())
    })?;
    Ok(json)
}

/// Turns each byte string into `{"base64": …}`. A Rust string could not hold its bytes unchanged.
fn convert_byte_strings(json: &mut Json) {
    if json[SIGNATURE] == BYTE_STRING_SIGNATURE {
        *json = serde_json::json!({ "base64": json["value"] });
        return;
    }
    match json {
        Json::Object(fields) => {
            for field in fields.values_mut() {
                convert_byte_strings(field);
            }
        }
        Json::Array(items) => {
            for item in items {
                convert_byte_strings(item);
            }
        }
        _ => {}
    }
}
