//! Seals any serde type for storage: a versioned JSON text in which the secrets are encrypted.

use std::any::type_name;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value as Json;

use super::storage::announce_keys;
use super::versioned::VersionedFile;
use crate::error::{Error, Result};
use crate::host::{Config, Host};
use crate::provider::Parameters;
use crate::secrets::{Vault, wholly_secret};
use crate::value::Map;

const SEALED: VersionedFile = VersionedFile {
    name: "a sealed text",
    version: 1,
    unrecognized: "it is not what `seal` returns",
    has_state: true,
    check_kind: require_sealed_field,
};

/// What errors have in place of a file's path.
const LABEL: &str = "the sealed text";

/// The fields of a sealed text, other than `version`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope<T> {
    sealed: T,
}

impl Host {
    /// Returns a value as JSON text in which every secret is encrypted with the host's key. Later versions of provhost
    /// can [`unseal`](Host::unseal) it.
    ///
    /// The value may be a [`Resource`](crate::Resource), [`Plan`](crate::Plan), [`Diff`](crate::provider::Diff),
    /// [`Config`] or [`Value`](crate::Value), or a serde type of your own that holds some. A plan and a configuration
    /// are encrypted whole. A resource keeps its type, its id and its other plain values readable.
    ///
    /// ```
    /// use provhost::{Config, Host, Resource, Value, props};
    ///
    /// # let directory = tempfile::tempdir().unwrap();
    /// # let key = "0123456789abcdef".repeat(4);
    /// let host = Host::builder().encryption_key(key).working_dir(directory.path()).build()?;
    /// host.require_key()?;
    /// let run = host.begin()?;
    /// let fs = host.provider(&run, "fs", Config::default())?;
    /// let note = fs.create(&run, "fs:index:File", props! { "path": "note", "content": Value::secret("hunter2") })?;
    ///
    /// let text = host.seal(&note)?;
    /// assert!(!text.contains("hunter2"));
    /// assert_eq!(host.unseal::<Resource>(&text)?, note);
    /// # Ok::<(), provhost::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - Fails as [`require_key`](Host::require_key) does, even if the value has no secret.
    /// - [`Error::Invalid`] if the value cannot be serialized as JSON. For a type that has [`Secret`](crate::Secret)
    ///   fields, seal its [`Value::from_serde`](crate::Value::from_serde).
    pub fn seal<T: Serialize + ?Sized>(&self, value: &T) -> Result<String> {
        seal(self, value, self.keyed_vault())
    }

    /// Opens a text that [`seal`](Host::seal) returned, in this process or another.
    ///
    /// # Errors
    ///
    /// - [`Error::WrongKey`] if the host does not have the key.
    /// - [`Error::File`] if the text is damaged, holds another type, or needs a newer provhost.
    pub fn unseal<T: DeserializeOwned>(&self, text: &str) -> Result<T> {
        unseal(text, self.keyed_vault())
    }

    /// Checks that [`seal`](Host::seal) has a key. Call it before you create a resource that you will have to seal.
    ///
    /// # Errors
    ///
    /// Returns [`Error::NoKey`] unless the host has a key or a passphrase, or was built with
    /// [`no_encryption`](crate::HostBuilder::no_encryption). It also fails if the passphrase's file cannot be read.
    pub fn require_key(&self) -> Result<()> {
        self.keyed_vault().require_key()
    }
}

pub(super) fn seal<T: Serialize + ?Sized>(host: &Host, value: &T, mut vault: Vault) -> Result<String> {
    vault.require_key()?;
    let text = SEALED.encode(Envelope { sealed: value }, &mut vault);
    announce_keys(host, LABEL.as_ref(), &mut vault);
    text
}

pub(super) fn unseal<T: DeserializeOwned>(text: &str, mut vault: Vault) -> Result<T> {
    let Envelope::<Json> { sealed } = SEALED.decode(text, LABEL.as_ref(), &mut vault)?;
    // Serde's own message may quote the value, which has been decrypted by now.
    let wrong_type = |_| Error::file(LABEL.as_ref(), format_args!("it does not hold a {}", type_name::<T>()));
    serde_json::from_value(sealed).map_err(wrong_type)
}

fn require_sealed_field(json: &Json, path: &Path) -> Result<()> {
    if json.get("sealed").is_some() { Ok(()) } else { Err(Error::file(path, SEALED.unrecognized)) }
}

/// A [`Config`] as it is serialized.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredConfig {
    #[serde(with = "wholly_secret")]
    values: Map,
    #[serde(default, skip_serializing_if = "Option::is_none", with = "wholly_secret")]
    parameters: Option<Parameters>,
}

/// All of the configuration is written as one secret, **in plain text**. Use [`Host::seal`] to encrypt it.
impl Serialize for Config {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        StoredConfig { values: self.values.clone(), parameters: self.parameters.clone() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Config, D::Error> {
        let StoredConfig { values, parameters } = StoredConfig::deserialize(deserializer)?;
        Ok(Config { values, parameters })
    }
}
