//! A host's passphrase, and the keys that it has derived from it. Each is derived at its first secret, and once.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{Cipher, Secrets};
use crate::error::{Error, Result};
use crate::process::Environment;
use crate::sync::Memo;

const LONGEST: u64 = 1 << 20;

pub(crate) struct Keyring {
    /// Given, or read from the file, which may be a pipe that has it only once.
    passphrase: Mutex<Option<Vec<u8>>>,
    file: Option<PathBuf>,
    /// Whether to give up waiting for that file.
    stopped: Box<dyn Fn() -> bool + Send + Sync>,
    /// By salt.
    ciphers: Memo<String, Result<Arc<Cipher>>>,
    pub(crate) secrets: Arc<Secrets>,
}

impl Keyring {
    pub(crate) fn new(
        environment: &Environment,
        base: &Path,
        secrets: Arc<Secrets>,
        stopped: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Keyring {
        Keyring {
            passphrase: Mutex::new(environment.raw("PULUMI_CONFIG_PASSPHRASE").map(|given| given.as_bytes().to_vec())),
            file: environment.get("PULUMI_CONFIG_PASSPHRASE_FILE").map(|file| base.join(file)),
            stopped: Box::new(stopped),
            ciphers: Memo::default(),
            secrets,
        }
    }

    /// Pulumi's two ways to give one. An empty passphrase counts as given.
    pub(crate) fn passphrase(&self) -> Result<Option<Vec<u8>>> {
        let mut passphrase = self.passphrase.lock();
        if let (None, Some(path)) = (&*passphrase, &self.file) {
            let action = || format!("read {}, which PULUMI_CONFIG_PASSPHRASE_FILE names", path.display());
            let bytes = read_unless(path, &self.stopped).map_err(|error| Error::io(action(), &error))?;
            *passphrase = Some(bytes.ok_or(Error::Stopped)?.trim_ascii().to_vec());
        }
        // Plugins inherit it, and may print their environment.
        Ok(passphrase.clone().inspect(|passphrase| self.secrets.learn_text(&String::from_utf8_lossy(passphrase))))
    }

    pub(crate) fn cipher(&self, salt: &str) -> Result<Arc<Cipher>> {
        let unset = || Error::Invalid("set PULUMI_CONFIG_PASSPHRASE or PULUMI_CONFIG_PASSPHRASE_FILE".into());
        let passphrase = self.passphrase()?.ok_or_else(unset)?;
        self.ciphers.get(salt.into(), || Cipher::open(&passphrase, salt).map(Arc::new))
    }
}

/// A short file. A pipe is waited for until `stopped`.
fn read_unless(path: &Path, stopped: impl Fn() -> bool) -> io::Result<Option<Vec<u8>>> {
    let (file, mut bytes) = (File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?, Vec::new());
    let pause = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
    loop {
        // Until a pipe has had a writer, reading it gives an end of file.
        if poll(&mut [PollFd::new(&file, PollFlags::IN)], Some(&pause)).is_ok_and(|ready| ready > 0) {
            match (&file).take(LONGEST + 1 - bytes.len() as u64).read_to_end(&mut bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Ok(_) if bytes.len() as u64 > LONGEST => return Err(io::Error::other("it is past the limit of 1 MiB")),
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
        let mut environment = Environment::default();
        environment.set("PULUMI_CONFIG_PASSPHRASE".into(), "".into());
        let keyring = Keyring::new(&environment, Path::new("/"), Arc::default(), || false);
        let salt = Cipher::generate(b"").unwrap().salt().to_owned();
        let ciphers = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(|| keyring.cipher(&salt).unwrap())).map(|thread| thread.join().unwrap())
        });
        assert!(ciphers.iter().all(|cipher| Arc::ptr_eq(cipher, &ciphers[0])));
    }
}
