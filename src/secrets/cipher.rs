//! AES-256-GCM, under a random key or one that is stretched from a passphrase. The formats are Pulumi's.
//!
//! A ciphertext is `v1:NONCE:DATA`. A salt is `v1:SALT:` and then the ciphertext of `pulumi`, which is how a wrong
//! passphrase is told from a damaged secret. A key has an id for the same purpose.

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::formats::sha256_of;
use crate::random::random;

/// Of PBKDF2-HMAC-SHA256. They take about 0.3 seconds, on purpose.
const ROUNDS: u32 = 1_000_000;
const PROBE: &[u8] = b"pulumi";
/// A key is not stretched, so one that a person could remember has to be given as a passphrase.
const SHORTEST_KEY: usize = 32;

pub(crate) struct Cipher {
    aes: Aes256Gcm,
    label: Label,
}

/// What a document keeps in order to tell which key opens it.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Label {
    Salt(String),
    KeyId(String),
}

impl Cipher {
    /// The error says what is wrong with the key, and follows its name.
    pub(super) fn from_key(key: &str) -> Result<Cipher, String> {
        if key.len() < SHORTEST_KEY {
            return Err(format!(
                "has to be at least {SHORTEST_KEY} random characters, as `openssl rand -hex 32` gives"
            ));
        }
        let id = sha256_of(&format!("provhost key id:{key}"))[..16].into();
        Ok(Cipher { aes: Aes256Gcm::new(&Sha256::digest(key)), label: Label::KeyId(id) })
    }

    pub(super) fn with_new_salt(passphrase: &[u8]) -> Result<Cipher> {
        let salt = random::<8>()?;
        let aes = stretch(passphrase, &salt);
        let label = Label::Salt(format!("v1:{}:{}", BASE64.encode(salt), encrypt(&aes, PROBE)?));
        Ok(Cipher { aes, label })
    }

    /// `None` means that the passphrase is wrong.
    pub(super) fn with_salt(passphrase: &[u8], salt: &str) -> Result<Option<Cipher>> {
        let (bytes, probe) = split(salt).ok_or_else(|| Error::Invalid("the salt is damaged".into()))?;
        let cipher = Cipher { aes: stretch(passphrase, &bytes), label: Label::Salt(salt.into()) };
        if cipher.decrypt(probe).is_ok_and(|probe| probe == PROBE) { Ok(Some(cipher)) } else { Ok(None) }
    }

    pub(super) fn label(&self) -> &Label {
        &self.label
    }

    pub(super) fn encrypt(&self, plain: &[u8]) -> Result<String> {
        encrypt(&self.aes, plain)
    }

    pub(crate) fn decrypt(&self, ciphertext: &str) -> Result<Vec<u8>> {
        let plain = split(ciphertext).and_then(|(nonce, data)| {
            self.aes.decrypt(&<[u8; 12]>::try_from(nonce).ok()?.into(), &*BASE64.decode(data).ok()?).ok()
        });
        plain.ok_or_else(|| Error::Invalid("an encrypted secret is damaged".into()))
    }
}

fn stretch(passphrase: &[u8], salt: &[u8]) -> Aes256Gcm {
    Aes256Gcm::new(&pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(passphrase, salt, ROUNDS).into())
}

fn encrypt(aes: &Aes256Gcm, plain: &[u8]) -> Result<String> {
    let nonce = random::<12>()?;
    let data =
        aes.encrypt(&nonce.into(), plain).map_err(|_| Error::Invalid("a secret is too long to encrypt".into()))?;
    Ok(format!("v1:{}:{}", BASE64.encode(nonce), BASE64.encode(data)))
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
        let aes = stretch(b"test", &BASE64.decode("FdhH6i/QQXw=").unwrap());
        let cipher = Cipher { aes, label: Label::Salt(String::new()) };
        assert_eq!(cipher.decrypt("v1:KTJuJu0/wOBnG+Wn:6WOL5WJ2r51GMFG4I59mxO4DH7kXo3o=").unwrap(), b"hunter2");
        for damaged in ["v1:KTJuJu0/wOBnG+Wn:7WOL5WJ2r51GMFG4I59mxO4DH7kXo3o=", "v1:AA==:AA==", "v2:a:b", ""] {
            assert!(cipher.decrypt(damaged).is_err(), "{damaged}");
        }
    }
}
