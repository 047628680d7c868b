//! Pulumi's passphrase encryption: PBKDF2-HMAC-SHA256 for the key, AES-256-GCM for each secret.
//!
//! A ciphertext is `v1:NONCE:DATA`. A salt string is `v1:SALT:` and then the ciphertext of `pulumi`, which
//! is how a wrong passphrase is told from a damaged secret.

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde_json::{Map as Object, Value as Json};
use sha2::Sha256;

use crate::error::{Error, Result};
use crate::process::random;
use crate::value::tagged::{OUTPUT, SECRET, SIGNATURE};

const ROUNDS: u32 = 1_000_000;
const PROBE: &[u8] = b"pulumi";

/// Making one takes about 0.3 seconds, on purpose.
pub(crate) struct Cipher {
    aes: Aes256Gcm,
    salt: String,
}

impl Cipher {
    pub(crate) fn generate(passphrase: &[u8]) -> Result<Cipher> {
        let salt = random::<8>()?;
        let cipher = Cipher::derive(passphrase, &salt);
        Ok(Cipher { salt: format!("v1:{}:{}", BASE64.encode(salt), cipher.encrypt(PROBE)?), ..cipher })
    }

    pub(crate) fn open(passphrase: &[u8], salt: &str) -> Result<Cipher> {
        Cipher::try_open(passphrase, salt)?.ok_or_else(|| Error::Invalid("the passphrase is wrong".into()))
    }

    /// `None` means that the passphrase is wrong.
    pub(crate) fn try_open(passphrase: &[u8], salt: &str) -> Result<Option<Cipher>> {
        let (bytes, probe) = split(salt).ok_or_else(|| Error::Invalid("the salt is damaged".into()))?;
        let cipher = Cipher { salt: salt.into(), ..Cipher::derive(passphrase, &bytes) };
        if cipher.decrypt(probe).is_ok_and(|probe| probe == PROBE) { Ok(Some(cipher)) } else { Ok(None) }
    }

    fn derive(passphrase: &[u8], salt: &[u8]) -> Cipher {
        let key = pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(passphrase, salt, ROUNDS);
        Cipher { aes: Aes256Gcm::new(&key.into()), salt: String::new() }
    }

    pub(crate) fn salt(&self) -> &str {
        &self.salt
    }

    pub(crate) fn encrypt(&self, plain: &[u8]) -> Result<String> {
        let nonce = random::<12>()?;
        let data = self
            .aes
            .encrypt(&nonce.into(), plain)
            .map_err(|_| Error::Invalid("a secret is too long to encrypt".into()))?;
        Ok(format!("v1:{}:{}", BASE64.encode(nonce), BASE64.encode(data)))
    }

    pub(crate) fn decrypt(&self, ciphertext: &str) -> Result<Vec<u8>> {
        let plain = split(ciphertext).and_then(|(nonce, data)| {
            self.aes.decrypt(&<[u8; 12]>::try_from(nonce).ok()?.into(), &*BASE64.decode(data).ok()?).ok()
        });
        plain.ok_or_else(|| Error::Invalid("an encrypted secret is damaged".into()))
    }
}

/// Visits the outermost secrets of a stored document. Those inside them are part of their text.
pub(crate) fn each_secret(
    json: &mut Json,
    visit: &mut impl FnMut(&mut Object<String, Json>) -> Result<()>,
) -> Result<()> {
    let secret = json[SIGNATURE] == SECRET || (json[SIGNATURE] == OUTPUT && json["secret"] == true);
    match json {
        Json::Object(fields) if secret => visit(fields),
        Json::Object(fields) => fields.values_mut().try_for_each(|field| each_secret(field, visit)),
        Json::Array(items) => items.iter_mut().try_for_each(|item| each_secret(item, visit)),
        _ => Ok(()),
    }
}

/// `v1:BASE64:REST`.
fn split(text: &str) -> Option<(Vec<u8>, &str)> {
    let (first, rest) = text.strip_prefix("v1:")?.split_once(':')?;
    Some((BASE64.decode(first).ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_opens_what_pulumi_encrypted() {
        let cipher = Cipher::derive(b"test", &BASE64.decode("FdhH6i/QQXw=").unwrap());
        assert_eq!(cipher.decrypt("v1:KTJuJu0/wOBnG+Wn:6WOL5WJ2r51GMFG4I59mxO4DH7kXo3o=").unwrap(), b"hunter2");
        for damaged in ["v1:KTJuJu0/wOBnG+Wn:7WOL5WJ2r51GMFG4I59mxO4DH7kXo3o=", "v1:AA==:AA==", "v2:a:b", ""] {
            assert!(cipher.decrypt(damaged).is_err(), "{damaged}");
        }
    }
}
