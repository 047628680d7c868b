//! Encrypts the secrets in a stored JSON document, as Pulumi does in a checkpoint.
//!
//! A secret's `value` becomes a `ciphertext` of its JSON text, and the document gains a `salt` or a `key_id`. A document
//! with no secret needs no key, and none is made or derived for it.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Map as Object, Value as Json};

use super::Secrets;
use super::cipher::{Cipher, Label};
use super::key_file::KeyFile;
use super::keyring::{KeySource, Keyring};
use crate::error::{Error, Result};
use crate::formats::tagged::{OUTPUT, SECRET, SIGNATURE};
use crate::mock_clock::MockClock;

/// Encrypts (seals) and decrypts (unseals) the secrets of one document.
#[derive(Clone)]
pub(crate) struct Vault {
    keyring: Arc<Keyring>,
    default_key: DefaultKey,
    /// The salt or key id that the document had when it was last read or written.
    label: Option<Label>,
    /// Messages for the user, until [`take_notices`](Vault::take_notices) takes them.
    notices: Vec<String>,
    /// Set if the host's providers are mocked, so that the document is about no real resource.
    pub(crate) mock_clock: Option<Arc<MockClock>>,
}

/// The key that encrypts a document if the host has none.
#[derive(Clone)]
enum DefaultKey {
    /// The key file in the document's directory.
    File(KeyFile),
    /// The key of the document's store.
    Given(Arc<Cipher>),
    /// There is none. A key file is not made anywhere else instead, since it would not be kept with the document.
    Missing,
}

impl Vault {
    /// Returns the vault for a document in `directory`.
    pub(crate) fn new(keyring: Arc<Keyring>, directory: &Path) -> Vault {
        Vault { default_key: DefaultKey::File(KeyFile::beside(directory)), ..Vault::without_key_file(keyring) }
    }

    /// Returns the vault for a document that is in no directory.
    pub(crate) fn without_key_file(keyring: Arc<Keyring>) -> Vault {
        Vault { keyring, default_key: DefaultKey::Missing, label: None, notices: Vec::new(), mock_clock: None }
    }

    pub(crate) fn with_mock_clock(self, mock_clock: Option<Arc<MockClock>>) -> Vault {
        Vault { mock_clock, ..self }
    }

    /// Sets the key that is used if the host has none.
    pub(crate) fn with_default_key(self, key: &str) -> Result<Vault> {
        let cipher =
            Cipher::from_key(key.trim()).map_err(|reason| Error::Invalid(format!("the store's key {reason}")))?;
        Ok(Vault { default_key: DefaultKey::Given(Arc::new(cipher)), ..self })
    }

    /// Returns the vault for a copy of the document in another directory. The key file is copied there too, unless that
    /// directory has one, so that the document can also be moved back.
    pub(crate) fn for_copy_in(&self, directory: &Path) -> Result<Vault> {
        if let Some(key) = self.file_key()
            && Cipher::from_key(&key).is_ok()
        {
            KeyFile::beside(directory).create(&key)?;
        }
        Ok(Vault {
            label: self.label.clone(),
            mock_clock: self.mock_clock.clone(),
            ..Vault::new(self.keyring.clone(), directory)
        })
    }

    /// Fails unless a secret could be encrypted. Call it before a change, whose result may be the first to hold one.
    pub(crate) fn require_key(&self) -> Result<()> {
        match (self.source()?, &self.default_key) {
            (KeySource::Default, DefaultKey::File(key_file)) => key_file.require_usable(),
            (KeySource::Default, DefaultKey::Missing) => Err(Error::NoKey),
            _ => Ok(()),
        }
    }

    /// The key in the directory's key file, if there is one.
    fn file_key(&self) -> Option<String> {
        let DefaultKey::File(key_file) = &self.default_key else { return None };
        key_file.text().ok()?
    }

    /// Has the key in the directory's key file masked wherever these secrets are.
    pub(crate) fn mask_key_with(&self, secrets: &Secrets) {
        if let Some(key) = self.file_key() {
            secrets.add_text(&key);
        }
    }

    /// Takes the messages that the user has yet to see: that a key was made, or that the document now needs another
    /// key.
    pub(crate) fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Returns a document as JSON text, with its secrets encrypted.
    pub(crate) fn sealed_text(&mut self, document: impl serde::Serialize) -> Result<String> {
        let mut json = serde_json::to_value(document).map_err(|error| Error::Invalid(error.to_string()))?;
        let mut has_secret = false;
        each_secret(&mut json, &mut |_| {
            has_secret = true;
            Ok(())
        })?;
        if has_secret && let Some(cipher) = self.sealing_cipher()? {
            each_secret(&mut json, &mut |secret| {
                if let Some(value) = secret.remove("value") {
                    secret.insert("ciphertext".into(), cipher.encrypt(value.to_string().as_bytes())?.into());
                }
                Ok(())
            })?;
            match cipher.label() {
                Label::Salt(salt) => json["salt"] = salt.as_str().into(),
                Label::KeyId(id) => json["key_id"] = id.as_str().into(),
            }
        }
        Ok(format!("{json:#}\n"))
    }

    /// Decrypts the secrets of a document in place. `path` names the document in errors.
    pub(crate) fn unseal(&mut self, document: &mut Json, path: &Path) -> Result<()> {
        let mut take_field = |name| {
            let value = document.as_object_mut()?.remove(name)?;
            Some(value.as_str().unwrap_or_default().to_owned())
        };
        let cipher = if let Some(salt) = take_field("salt") {
            self.cipher_with_salt(&salt, path)?
        } else if let Some(id) = take_field("key_id") {
            self.cipher_with_id(&Label::KeyId(id), path)?
        } else {
            return Ok(());
        };
        self.label = Some(cipher.label().clone());
        let unsealed = each_secret(document, &mut |secret| {
            if let Some(ciphertext) = secret.remove("ciphertext") {
                let plain = cipher.decrypt(ciphertext.as_str().unwrap_or_default())?;
                let value = serde_json::from_slice(&plain)
                    .map_err(|_| Error::Invalid("an encrypted secret is not JSON".into()))?;
                secret.insert("value".into(), value);
            }
            Ok(())
        });
        unsealed.map_err(|error| Error::file(path, error))
    }

    fn cipher_with_salt(&self, salt: &str, path: &Path) -> Result<Arc<Cipher>> {
        let missing = self.keyring.passphrases()?.is_empty();
        let cipher = self.keyring.cipher_with_salt(salt).map_err(|error| Error::file(path, error))?;
        cipher.ok_or_else(|| Error::WrongKey { path: path.into(), missing, key_file: None, needs_passphrase: true })
    }

    fn cipher_with_id(&self, id: &Label, path: &Path) -> Result<Arc<Cipher>> {
        if let Some(cipher) = self.keyring.keys().find(|cipher| cipher.label() == id) {
            return Ok(cipher.clone());
        }
        let (default, key_file) = match &self.default_key {
            DefaultKey::File(key_file) => (key_file.cached_cipher(id)?, Some(key_file.path())),
            DefaultKey::Given(cipher) => (Some(cipher.clone()), None),
            DefaultKey::Missing => (None, None),
        };
        match default {
            Some(cipher) if cipher.label() == id => Ok(cipher),
            other => Err(Error::WrongKey {
                path: path.into(),
                missing: other.is_none() && self.keyring.keys().next().is_none(),
                key_file,
                needs_passphrase: false,
            }),
        }
    }

    /// Returns the source of the key for this document. It is the keyring's choice, except that an empty passphrase
    /// counts only for a document that already has a salt.
    fn source(&self) -> Result<KeySource> {
        let has_salt = matches!(self.label, Some(Label::Salt(_)));
        match self.keyring.source()? {
            // People set an empty passphrase to keep Pulumi from asking for one. It would protect nothing.
            KeySource::Passphrase(passphrase) if passphrase.is_empty() && !has_salt => Ok(KeySource::Default),
            source => Ok(source),
        }
    }

    /// Chooses the cipher for a write. Returns `None` if secrets are to be stored in plain text.
    fn sealing_cipher(&mut self) -> Result<Option<Arc<Cipher>>> {
        let (cipher, name) = match self.source()? {
            KeySource::NoEncryption => return Ok(None),
            KeySource::Key(cipher) => (cipher, "the key that was given"),
            KeySource::Passphrase(passphrase) => {
                // The document keeps its salt, if that belongs to this passphrase.
                if let Some(Label::Salt(salt)) = &self.label
                    && let Some(cipher) = passphrase.open(salt)?
                {
                    (cipher, "the passphrase")
                } else {
                    (passphrase.shared_cipher()?, "the passphrase")
                }
            }
            KeySource::Default => match self.default_key.clone() {
                DefaultKey::File(key_file) => (Arc::new(self.file_cipher(&key_file)?), "the key in .provhost/key"),
                DefaultKey::Given(cipher) => (cipher, "the store's key"),
                DefaultKey::Missing => return Err(Error::NoKey),
            },
        };
        let earlier_label = self.label.replace(cipher.label().clone());
        if earlier_label.is_some_and(|earlier| earlier != *cipher.label()) {
            self.notices.push(format!("its secrets are now encrypted with {name}, and need that from now on"));
        }
        Ok(Some(cipher))
    }

    /// Returns the cipher of the key file, and generates that file if there is none. It is read for each write, so that
    /// nothing is ever encrypted with a key that has since been deleted.
    fn file_cipher(&mut self, key_file: &KeyFile) -> Result<Cipher> {
        if let Some(cipher) = key_file.cipher()? {
            return Ok(cipher);
        }
        let path = key_file.path();
        if key_file.generate()? {
            self.notices.push(format!(
                "made the key {} to encrypt its secrets. Git ignores the key, and they cannot be read without it, so \
                 back it up",
                path.display()
            ));
        }
        key_file.cipher()?.ok_or_else(|| Error::file(&path, "it was removed as soon as it was made"))
    }
}

/// Calls `visit` with the fields of each secret's wrapper in a stored document. A secret inside another is skipped,
/// since it is encrypted as part of the outer one.
pub(crate) fn each_secret(
    json: &mut Json,
    visit: &mut impl FnMut(&mut Object<String, Json>) -> Result<()>,
) -> Result<()> {
    let is_secret = json[SIGNATURE] == SECRET || (json[SIGNATURE] == OUTPUT && json["secret"] == true);
    match json {
        Json::Object(fields) if is_secret => visit(fields)?,
        Json::Object(fields) => {
            for field in fields.values_mut() {
                each_secret(field, visit)?;
            }
        }
        Json::Array(items) => {
            for item in items {
                each_secret(item, visit)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// For `#[serde(with)]`: stores all of a field as one secret, unless it is empty.
///
/// This is for a provider's configuration, since schemas do not mark every credential. A field that was stored
/// without the secret's wrapper can be read too.
pub(crate) mod wholly_secret {
    use serde::de::DeserializeOwned;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    use super::{Json, Object, SECRET, SIGNATURE};

    pub(crate) fn serialize<T: Serialize, S: Serializer>(field: &T, serializer: S) -> Result<S::Ok, S::Error> {
        let json = serde_json::to_value(field).map_err(ser::Error::custom)?;
        if json.as_object().is_some_and(Object::is_empty) {
            return json.serialize(serializer);
        }
        serde_json::json!({ SIGNATURE: SECRET, "value": json }).serialize(serializer)
    }

    pub(crate) fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        let mut json = Json::deserialize(deserializer)?;
        if json[SIGNATURE] == SECRET {
            json = json["value"].take();
        }
        serde_json::from_value(json).map_err(de::Error::custom)
    }
}
