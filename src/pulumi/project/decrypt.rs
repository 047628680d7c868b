//! Decrypts the secrets of a stack's file or checkpoint.

use crate::error::{Error, Result};
use crate::secrets::Keyring;

/// What a stack's file or checkpoint says of how its secrets were encrypted.
pub(crate) struct Lock<'a> {
    pub(crate) keyring: &'a Keyring,
    pub(crate) provider: Option<&'a str>,
    pub(crate) salt: Option<&'a str>,
}

impl Lock<'_> {
    pub(crate) fn decrypt(&self, ciphertext: &str) -> Result<String> {
        let unsupported = |name: &str| format!("the secrets provider is {name}, and only passphrase is supported");
        let salt = match (self.provider, self.salt) {
            (None | Some("passphrase" | "default"), Some(salt)) => Ok(salt),
            // What follows the scheme may be a key.
            (Some(other), _) if other != "passphrase" => Err(unsupported(other.split(':').next().unwrap_or(other))),
            (None, _) => Err(unsupported("Pulumi Cloud's, since there is no salt")),
            _ => Err("the salt is missing".into()),
        };
        let plain = self.keyring.cipher(salt.map_err(Error::Invalid)?)?.decrypt(ciphertext)?;
        String::from_utf8(plain).map_err(|_| Error::Invalid("a secret is not UTF-8 text".into()))
    }
}
