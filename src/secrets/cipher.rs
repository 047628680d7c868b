//! AES-256-GCM, with a random key or one that is derived from a passphrase. The formats are Pulumi's.
//!
//! A ciphertext is `v1:NONCE:DATA`. A salt is `v1:SALT:` followed by the ciphertext of the word `pulumi`. If that
//! word does not decrypt, the passphrase is wrong. If it does and a secret does not, the secret is damaged. A random
//! key has an id instead, which shows whether it is the right one.

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::formats::sha256_of;
use crate::random::random;

/// The iteration count of PBKDF2-HMAC-SHA256. It takes about 0.3 seconds, on purpose.
const PBKDF2_ROUNDS: u32 = 1_000_000;
/// The text whose ciphertext is part of a salt.
const PROBE: &[u8] = b"pulumi";
/// The length of the shortest key. A key does not go through PBKDF2, so a text that a person could remember has to be
/// given as a passphrase.
const MIN_KEY_LEN: usize = 32;

/// An encryption key that is ready for use, and the label that identifies it.
pub(crate) struct Cipher {
    aes: Aes256Gcm,
    label: Label,
}

/// The value that a document stores to identify the key which decrypts it.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Label {
    Salt(String),
    KeyId(String),
}

impl Cipher {
    /// Makes a cipher from a random key. The error is the end of a sentence that starts with the key's name.
    pub(super) fn from_key(key: &str) -> Result<Cipher, String> {
        if key.len() < MIN_KEY_LEN {
            return Err(format!("has to be at least {MIN_KEY_LEN} random characters, as `openssl rand -hex 32` gives"));
        }
        let id = sha256_of(&format!("provhost key id:{key}"))[..16].into();
        Ok(Cipher { aes: Aes256Gcm::new(&Sha256::digest(key)), label: Label::KeyId(id) })
    }

    pub(super) fn with_new_salt(passphrase: &[u8]) -> Result<Cipher> {
        let salt = random::<8>()?;
        let aes = derive_key(passphrase, &salt);
        let label = Label::Salt(format!("v1:{}:{}", BASE64.encode(salt), encrypt(&aes, PROBE)?));
        Ok(Cipher { aes, label })
    }

    /// Derives the cipher for an existing salt. Returns `None` if the passphrase is wrong.
    pub(super) fn with_salt(passphrase: &[u8], salt: &str) -> Result<Option<Cipher>> {
        let (bytes, probe) = split_v1(salt).ok_or_else(|| Error::Invalid("the salt is damaged".into()))?;
        let cipher = Cipher { aes: derive_key(passphrase, &bytes), label: Label::Salt(salt.into()) };
        if cipher.decrypt(probe).is_ok_and(|probe| probe == PROBE) { Ok(Some(cipher)) } else { Ok(None) }
    }

    pub(super) fn label(&self) -> &Label {
        &self.label
    }

    pub(super) fn encrypt(&self, plain: &[u8]) -> Result<String> {
        encrypt(&self.aes, plain)
    }

    pub(crate) fn decrypt(&self, ciphertext: &str) -> Result<Vec<u8>> {
        let damaged = || Error::Invalid("an encrypted secret is damaged".into());
        let (nonce, data) = split_v1(ciphertext).ok_or_else(damaged)?;
        let nonce = <[u8; 12]>::try_from(nonce).map_err(|_| damaged())?;
        let data = BASE64.decode(data).map_err(|_| damaged())?;
        self.aes.decrypt(&nonce.into(), &*data).map_err(|_| damaged())
    }
}

fn derive_key(passphrase: &[u8], salt: &[u8]) -> Aes256Gcm {
    Aes256Gcm::new(&pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(passphrase, salt, PBKDF2_ROUNDS).into())
}

fn encrypt(aes: &Aes256Gcm, plain: &[u8]) -> Result<String> {
    let nonce = random::<12>()?;
    let data =
        aes.encrypt(&nonce.into(), plain).map_err(|_| Error::Invalid("a secret is too long to encrypt".into()))?;
    Ok(format!("v1:{}:{}", BASE64.encode(nonce), BASE64.encode(data)))
}

/// Splits `v1:BASE64:REST` into the decoded bytes and the rest.
fn split_v1(text: &str) -> Option<(Vec<u8>, &str)> {
    let (first, rest) = text.strip_prefix("v1:")?.split_once(':')?;
    Some((BASE64.decode(first).ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_opens_what_pulumi_encrypted() {
        let aes = derive_key(b"test", &BASE64.decode("FdhH6i/QQXw=").unwrap());
        let cipher = Cipher { aes, label: Label::Salt(String::new()) };
        assert_eq!(cipher.decrypt("v1:KTJuJu0/wOBnG+Wn:6WOL5WJ2r51GMFG4I59mxO4DH7kXo3o=").unwrap(), b"hunter2");
        for damaged in ["v1:KTJuJu0/wOBnG+Wn:7WOL5WJ2r51GMFG4I59mxO4DH7kXo3o=", "v1:AA==:AA==", "v2:a:b", ""] {
            assert!(cipher.decrypt(damaged).is_err(), "{damaged}");
        }
    }
}
