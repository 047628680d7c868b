//! Encrypts the secrets in a stored JSON document, as Pulumi does in a checkpoint.
//!
//! A secret's `value` becomes a `ciphertext` of its JSON text, and the document gains a `salt`. The key is
//! derived at the first secret, and once.

use std::path::Path;

use serde_json::Value as Json;

use crate::error::{Error, Result};
use crate::secrets::{Cipher, each_secret};

pub(super) struct Vault {
    passphrase: Option<Vec<u8>>,
    cipher: Option<Cipher>,
}

impl Vault {
    /// With no passphrase, secrets are stored marked but plain.
    pub(super) fn new(passphrase: Option<Vec<u8>>) -> Vault {
        Vault { passphrase, cipher: None }
    }

    pub(super) fn sealed_text(&mut self, document: impl serde::Serialize) -> Result<String> {
        let mut json = serde_json::to_value(document).map_err(|error| Error::Invalid(error.to_string()))?;
        self.seal(&mut json).map(|()| format!("{json:#}\n"))
    }

    fn seal(&mut self, document: &mut Json) -> Result<()> {
        let Some(passphrase) = &self.passphrase else { return Ok(()) };
        let mut salt = None;
        each_secret(document, &mut |secret| {
            let Some(value) = secret.remove("value") else { return Ok(()) };
            let cipher = match &mut self.cipher {
                Some(cipher) => cipher,
                unset => unset.insert(Cipher::generate(passphrase)?),
            };
            secret.insert("ciphertext".into(), cipher.encrypt(value.to_string().as_bytes())?.into());
            salt.get_or_insert_with(|| cipher.salt().to_owned());
            Ok(())
        })?;
        salt.into_iter().for_each(|salt| document["salt"] = salt.into());
        Ok(())
    }

    /// `path` is what errors call the document.
    pub(super) fn unseal(&mut self, document: &mut Json, path: &Path) -> Result<()> {
        let Some(salt) = document.as_object_mut().and_then(|fields| fields.remove("salt")) else { return Ok(()) };
        let wrong_key = |missing| Error::WrongKey { path: path.into(), missing };
        let passphrase = self.passphrase.as_ref().ok_or_else(|| wrong_key(true))?;
        let cipher = Cipher::try_open(passphrase, salt.as_str().unwrap_or_default());
        let cipher =
            self.cipher.insert(cipher.map_err(|error| Error::file(path, error))?.ok_or_else(|| wrong_key(false))?);
        each_secret(document, &mut |secret| {
            if let Some(ciphertext) = secret.remove("ciphertext") {
                let value = serde_json::from_slice(&cipher.decrypt(ciphertext.as_str().unwrap_or_default())?);
                secret.insert(
                    "value".into(),
                    value.map_err(|_| Error::Invalid("an encrypted secret is not JSON".into()))?,
                );
            }
            Ok(())
        })
        .map_err(|error| Error::file(path, error))
    }
}
