//! Decrypts the secrets of a stack's file or checkpoint.

use crate::error::{Error, Result};
use crate::secrets::Keyring;

/// Decrypts secrets with the secrets provider and the salt that a stack's file or checkpoint names.
pub(crate) struct Decrypter<'a> {
    pub(crate) keyring: &'a Keyring,
    /// The name or URL of Pulumi's secrets provider. Only `passphrase` is supported.
    pub(crate) provider: Option<&'a str>,
    pub(crate) salt: Option<&'a str>,
}

impl Decrypter<'_> {
    pub(crate) fn decrypt(&self, ciphertext: &str) -> Result<String> {
        let plaintext = self.keyring.cipher(self.passphrase_salt()?)?.decrypt(ciphertext)?;
        String::from_utf8(plaintext).map_err(|_| Error::Invalid("a secret is not UTF-8 text".into()))
    }

    /// Returns the salt, or fails if the secrets were not encrypted with a passphrase.
    fn passphrase_salt(&self) -> Result<&str> {
        let unsupported =
            |name: &str| Error::Invalid(format!("the secrets provider is {name}, and only passphrase is supported"));
        match (self.provider, self.salt) {
            (None | Some("passphrase" | "default"), Some(salt)) => Ok(salt),
            (Some("passphrase"), None) => Err(Error::Invalid("the salt is missing".into())),
            // Only the scheme of a URL is shown, because the rest may be a key.
            (Some(url), _) => Err(unsupported(url.split(':').next().unwrap_or(url))),
            (None, None) => Err(unsupported("Pulumi Cloud's, since there is no salt")),
        }
    }
}
