//! A host's keys and passphrases, and which of them encrypts.
//!
//! The first of these that is present encrypts: what was given through the API, `PROVHOST_KEY`, Pulumi's passphrase, and
//! the [key file](super::key_file) beside the document. Any of them decrypts.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::cipher::{Cipher, Label};
use super::key_file::KeyFile;
use super::{LiveSecrets, Secrets};
use crate::error::{Error, Result};
use crate::sync::Memo;

const KEY: &str = "PROVHOST_KEY";
const PASSPHRASE: &str = "PULUMI_CONFIG_PASSPHRASE";
const PASSPHRASE_FILE: &str = "PULUMI_CONFIG_PASSPHRASE_FILE";
/// The variables that hold or name a key or passphrase.
pub(crate) const KEY_VARIABLES: [&str; 3] = [KEY, PASSPHRASE, PASSPHRASE_FILE];

const MAX_PASSPHRASE_BYTES: u64 = 1 << 20;

/// The encryption settings of a host's builder.
#[derive(Default)]
pub(crate) struct KeySettings {
    pub(crate) key: Option<String>,
    pub(crate) passphrase: Option<String>,
    pub(crate) stores_plain: bool,
}

/// The keys and passphrases that a host got from its builder (`given_`) and from its environment (`env_`).
pub(crate) struct Keyring {
    stores_plain: bool,
    given_key: Option<Arc<Cipher>>,
    given_passphrase: Option<Arc<Passphrase>>,
    env_key: Option<Arc<Cipher>>,
    /// Pulumi's passphrase, from its variable or its file. It is kept because the file may be a pipe, which can be read
    /// only once.
    env_passphrase: Mutex<Option<Arc<Passphrase>>>,
    passphrase_file: Option<PathBuf>,
    /// Returns whether the run has been stopped, which ends a wait for the passphrase file.
    stopped: Box<dyn Fn() -> bool + Send + Sync>,
    /// The set that each key and passphrase is added to, so that it is masked in text.
    secrets_to_mask: Arc<Secrets>,
}

/// The source of the key that encrypts a document.
pub(super) enum KeySource {
    NoEncryption,
    Key(Arc<Cipher>),
    Passphrase(Arc<Passphrase>),
    /// The host has none, so it is the document's key file, or its store's key.
    Default,
}

/// A passphrase, and the ciphers that have been derived from it. Deriving is slow, so it is done once for each salt.
pub(super) struct Passphrase {
    text: Vec<u8>,
    /// The cipher for each salt, or `None` if the salt belongs to another passphrase.
    ciphers: Memo<String, Result<Option<Arc<Cipher>>>>,
    /// The cipher that new documents share.
    shared: Mutex<Option<Arc<Cipher>>>,
}

impl Keyring {
    /// `variable` looks up the host's environment, and `base` is its working directory.
    pub(crate) fn new<'a>(
        settings: KeySettings,
        variable: impl Fn(&str) -> Option<&'a OsStr>,
        base: &Path,
        secrets: &LiveSecrets,
        stopped: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Result<Keyring> {
        let secrets_to_mask = secrets.keys.clone();
        let non_empty_variable = |name: &str| match variable(name) {
            Some(value) if !value.is_empty() => Some(value),
            _ => None,
        };
        let parse_key = |name: &str, text: &str| {
            if Path::new(text).is_file() {
                return Err(Error::Invalid(format!("{name} is the path of a file; it has to be the key itself")));
            }
            secrets_to_mask.add_text(text);
            Cipher::from_key(text.trim()).map(Arc::new).map_err(|reason| Error::Invalid(format!("{name} {reason}")))
        };
        if settings.passphrase.as_deref() == Some("") {
            return Err(Error::Invalid("the passphrase is empty".into()));
        }
        let keyring = Keyring {
            stores_plain: settings.stores_plain,
            given_key: settings.key.map(|text| parse_key("the encryption key", &text)).transpose()?,
            given_passphrase: settings.passphrase.map(|text| Passphrase::new(text.as_bytes(), &secrets_to_mask)),
            env_key: non_empty_variable(KEY).map(|text| parse_key(KEY, &text.to_string_lossy())).transpose()?,
            env_passphrase: variable(PASSPHRASE).map(|text| Passphrase::new(text.as_bytes(), &secrets_to_mask)).into(),
            passphrase_file: non_empty_variable(PASSPHRASE_FILE).map(|file| base.join(file)),
            stopped: Box::new(stopped),
            secrets_to_mask,
        };
        if let Ok(Some(key)) = KeyFile::beside(base).text() {
            // A provisioner's command may print any file here.
            keyring.secrets_to_mask.add_text(&key);
        }
        if keyring.passphrase_file.as_ref().is_some_and(|path| path.is_file()) {
            // Read it now, so that it is masked even if nothing needs it. A failure is reported when it is needed.
            let _ = keyring.env_passphrase();
        }
        Ok(keyring)
    }

    /// Returns the key source with the highest precedence.
    pub(super) fn source(&self) -> Result<KeySource> {
        if self.stores_plain {
            return Ok(KeySource::NoEncryption);
        }
        if let Some(key) = &self.given_key {
            return Ok(KeySource::Key(key.clone()));
        }
        if let Some(passphrase) = &self.given_passphrase {
            return Ok(KeySource::Passphrase(passphrase.clone()));
        }
        if let Some(key) = &self.env_key {
            return Ok(KeySource::Key(key.clone()));
        }
        Ok(self.env_passphrase()?.map_or(KeySource::Default, KeySource::Passphrase))
    }

    /// The keys that were given, as opposed to those in files.
    pub(super) fn keys(&self) -> impl Iterator<Item = &Arc<Cipher>> {
        self.given_key.iter().chain(&self.env_key)
    }

    pub(super) fn passphrases(&self) -> Result<Vec<Arc<Passphrase>>> {
        Ok(self.given_passphrase.clone().into_iter().chain(self.env_passphrase()?).collect())
    }

    /// Tries each of the host's passphrases with a salt, and returns the cipher of the one that it belongs to, if any.
    pub(super) fn cipher_with_salt(&self, salt: &str) -> Result<Option<Arc<Cipher>>> {
        for passphrase in self.passphrases()? {
            if let Some(cipher) = passphrase.open(salt)? {
                return Ok(Some(cipher));
            }
        }
        Ok(None)
    }

    /// The cipher of a Pulumi stack that has this salt.
    pub(crate) fn cipher(&self, salt: &str) -> Result<Arc<Cipher>> {
        if self.passphrases()?.is_empty() {
            return Err(Error::Invalid(format!("set {PASSPHRASE} or {PASSPHRASE_FILE}")));
        }
        self.cipher_with_salt(salt)?.ok_or_else(|| Error::Invalid("the passphrase is wrong".into()))
    }

    /// The passphrase in Pulumi's variable, or in the file that its other variable names. An empty passphrase counts as given.
    fn env_passphrase(&self) -> Result<Option<Arc<Passphrase>>> {
        let mut passphrase = self.env_passphrase.lock();
        if passphrase.is_none()
            && let Some(path) = &self.passphrase_file
        {
            let action = || format!("read {}, which {PASSPHRASE_FILE} names", path.display());
            let bytes = read_unless_stopped(path, &self.stopped).map_err(|error| Error::io(action(), &error))?;
            *passphrase = Some(Passphrase::new(bytes.ok_or(Error::Stopped)?.trim_ascii(), &self.secrets_to_mask));
        }
        Ok(passphrase.clone())
    }
}

impl Passphrase {
    fn new(text: &[u8], secrets_to_mask: &Secrets) -> Arc<Passphrase> {
        secrets_to_mask.add_text(&String::from_utf8_lossy(text));
        Arc::new(Passphrase { text: text.into(), ciphers: Memo::default(), shared: Mutex::default() })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Returns the cipher for a salt, or `None` if the salt belongs to another passphrase.
    pub(super) fn open(&self, salt: &str) -> Result<Option<Arc<Cipher>>> {
        let cipher = self.ciphers.get(salt.into(), || Ok(Cipher::with_salt(&self.text, salt)?.map(Arc::new)))?;
        let mut shared = self.shared.lock();
        if shared.is_none() {
            shared.clone_from(&cipher);
        }
        Ok(cipher)
    }

    /// Returns the cipher for a new document. Deriving is slow, so this reuses the first cipher that was derived from
    /// the passphrase, and makes a new salt only if there is none.
    pub(super) fn shared_cipher(&self) -> Result<Arc<Cipher>> {
        let mut shared = self.shared.lock();
        if let Some(cipher) = &*shared {
            return Ok(cipher.clone());
        }
        let cipher = Arc::new(Cipher::with_new_salt(&self.text)?);
        if let Label::Salt(salt) = cipher.label() {
            // Put it in the cache, so that reading the document back does not derive it again.
            self.ciphers.get(salt.clone(), || Ok(Some(cipher.clone())))?;
        }
        Ok(shared.insert(cipher).clone())
    }
}

/// Reads a short file or a pipe to its end. Returns `None` if `stopped` returns true while it waits for a pipe's
/// writer.
fn read_unless_stopped(path: &Path, stopped: impl Fn() -> bool) -> io::Result<Option<Vec<u8>>> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let mut bytes = Vec::new();
    let pause = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
    loop {
        // Until a pipe has had a writer, reading it gives an end of file.
        if poll(&mut [PollFd::new(&file, PollFlags::IN)], Some(&pause)).is_ok_and(|ready| ready > 0) {
            match (&file).take(MAX_PASSPHRASE_BYTES + 1 - bytes.len() as u64).read_to_end(&mut bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Ok(_) if bytes.len() as u64 > MAX_PASSPHRASE_BYTES => {
                    return Err(io::Error::other("it is past the limit of 1 MiB"));
                }
                read => return read.map(|_| Some(bytes)),
            }
        }
        if stopped() {
            return Ok(None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_derived_once_however_many_threads_need_it() {
        let passphrase = Passphrase::new(b"", &Secrets::default());
        let Label::Salt(salt) = Cipher::with_new_salt(b"").unwrap().label().clone() else { panic!("it has no salt") };
        let open = || passphrase.open(&salt).unwrap().unwrap();
        let ciphers =
            std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(open)).map(|thread| thread.join().unwrap()));
        assert!(ciphers.iter().all(|cipher| Arc::ptr_eq(cipher, &ciphers[0])));
        assert!(Arc::ptr_eq(&passphrase.shared_cipher().unwrap(), &ciphers[0]));
    }

    #[test]
    fn what_was_just_encrypted_opens_with_no_second_derivation() {
        let passphrase = Passphrase::new(b"open sesame", &Secrets::default());
        let made = passphrase.shared_cipher().unwrap();
        let Label::Salt(salt) = made.label() else { panic!("it has no salt") };
        assert!(Arc::ptr_eq(&passphrase.open(salt).unwrap().unwrap(), &made));
    }
}
