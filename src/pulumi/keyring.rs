//! A host's passphrase, and the keys that it has derived from it. Each is derived at its first secret, and once.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::passphrase::Cipher;
use crate::error::{Error, Result};
use crate::process::Environment;
use crate::sync::Memo;
use crate::value::Secrets;

pub(crate) struct Keyring {
    given: Option<Vec<u8>>,
    file: Option<PathBuf>,
    /// By salt.
    ciphers: Memo<String, Result<Arc<Cipher>>>,
    pub(super) secrets: Arc<Secrets>,
}

impl Keyring {
    pub(crate) fn new(environment: &Environment, base: &Path, secrets: Arc<Secrets>) -> Keyring {
        Keyring {
            given: environment.raw("PULUMI_CONFIG_PASSPHRASE").map(|given| given.as_bytes().to_vec()),
            file: environment.get("PULUMI_CONFIG_PASSPHRASE_FILE").map(|file| base.join(file)),
            ciphers: Memo::default(),
            secrets,
        }
    }

    /// Pulumi's two ways to give one. An empty passphrase counts as given.
    pub(crate) fn passphrase(&self) -> Result<Option<Vec<u8>>> {
        let read = |path: &PathBuf| {
            let action = || format!("read {}, which PULUMI_CONFIG_PASSPHRASE_FILE names", path.display());
            std::fs::read(path).map(|bytes| bytes.trim_ascii().to_vec()).map_err(|error| Error::io(action(), &error))
        };
        let passphrase = self.given.clone().map(Ok).or_else(|| self.file.as_ref().map(read)).transpose()?;
        // Plugins inherit it, and may print their environment.
        Ok(passphrase.inspect(|passphrase| self.secrets.learn_text(&String::from_utf8_lossy(passphrase))))
    }

    fn cipher(&self, salt: &str) -> Result<Arc<Cipher>> {
        self.ciphers.get(salt.into(), || {
            let unset = || Error::Invalid("set PULUMI_CONFIG_PASSPHRASE or PULUMI_CONFIG_PASSPHRASE_FILE".into());
            Cipher::open(&self.passphrase()?.ok_or_else(unset)?, salt).map(Arc::new)
        })
    }
}

/// What a stack's file or checkpoint says of how its secrets were encrypted.
pub(super) struct Lock<'a> {
    pub(super) keyring: &'a Keyring,
    pub(super) provider: Option<&'a str>,
    pub(super) salt: Option<&'a str>,
}

impl Lock<'_> {
    pub(super) fn decrypt(&self, ciphertext: &str) -> Result<String> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_derived_once_however_many_threads_need_it() {
        let mut environment = Environment::default();
        environment.set("PULUMI_CONFIG_PASSPHRASE".into(), "".into());
        let keyring = Keyring::new(&environment, Path::new("/"), Arc::default());
        let salt = Cipher::generate(b"").unwrap().salt().to_owned();
        let ciphers = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(|| keyring.cipher(&salt).unwrap())).map(|thread| thread.join().unwrap())
        });
        assert!(ciphers.iter().all(|cipher| Arc::ptr_eq(cipher, &ciphers[0])));
    }
}
