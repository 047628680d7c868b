//! Remembers the `h1:` hash of each provider's directory, so that checking a lock file need not read a gigabyte.
//!
//! A hash is reused for as long as the directory has the same files, and `stat` says the same about each. The hashes
//! are kept beside the schemas, under the same rules, since another user must not be able to forge one either.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::directory::CacheDirectory;
use super::executable::describe;
use crate::discovery::lock::{files_in, hash_files};
use crate::error::{Error, Result};
use crate::formats::sha256_of;
use crate::formats::text::unreadable;
use crate::sync::Memo;

/// How often a thread that waits for another's hashing checks whether it has been cancelled.
const CANCEL_POLL: Duration = Duration::from_millis(50);

/// The hashes that one host knows.
pub(crate) struct HashCache {
    directory: Option<CacheDirectory>,
    /// For each provider's directory, its fingerprint and its hash with a space between them, or else an empty string.
    /// The lock is held while hashing, so that processes which start together wait for one result.
    known: Memo<PathBuf, Arc<Mutex<String>>>,
}

/// What `stat` says about the files in a provider's directory.
struct Listing {
    files: Vec<PathBuf>,
    fingerprint: String,
    /// Whether any later write is sure to change the fingerprint. It is not while the file system's clock may still
    /// show the time of the last write.
    is_settled: bool,
}

impl HashCache {
    pub(super) fn new(directory: Option<CacheDirectory>) -> HashCache {
        HashCache { directory, known: Memo::default() }
    }

    /// Returns the hash of a directory. A remembered one is used only if it is among the `accepted` ones, so that the
    /// cache never causes a refusal.
    pub(crate) fn hash(
        &self,
        root: &Path,
        accepted: &[&str],
        check_cancelled: &dyn Fn() -> Result<()>,
    ) -> Result<String> {
        let root = root.canonicalize().map_err(|error| unreadable(root, &error))?;
        let slot = self.known.get(root.clone(), Arc::default);
        let mut known = loop {
            match slot.try_lock_for(CANCEL_POLL) {
                Some(known) => break known,
                None => check_cancelled()?,
            }
        };
        let listing = Listing::of(&root)?;
        let accepted_in = |line: &str| accepted.iter().find(|hash| line == format!("{} {hash}", listing.fingerprint));
        let name = format!("h1-{}", sha256_of(&format!("{root:?}")));
        if let Some(hash) = accepted_in(&known).or_else(|| accepted_in(&self.read(&name)?)) {
            return Ok((*hash).into());
        }

        log::debug!("hashing {}", root.display());
        let hash = hash_files(&root, &listing.files, check_cancelled)?;
        if Listing::of(&root)?.fingerprint != listing.fingerprint {
            return Err(Error::file(&root, "it changed while it was being checked against the lock file"));
        }
        if listing.is_settled {
            *known = format!("{} {hash}", listing.fingerprint);
            if let Some(directory) = &self.directory
                && let Err(error) = directory.write_file(&name, |file| file.write_all(known.as_bytes()))
            {
                log::debug!("cannot cache the hash of {}: {error}", root.display());
            }
        }
        Ok(hash)
    }

    fn read(&self, name: &str) -> Option<String> {
        String::from_utf8(self.directory.as_ref()?.read_file(name).ok()?).ok()
    }
}

impl Listing {
    fn of(root: &Path) -> Result<Listing> {
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let files = files_in(root)?;
        let mut description = String::new();
        let mut is_settled = true;
        for file in &files {
            let path = root.join(file);
            let metadata = path.metadata().map_err(|error| unreadable(&path, &error))?;
            description += &format!("{file:?} {}\n", describe(&metadata));
            // Some file systems count in whole seconds, or in pairs of them. The others follow the kernel's ticks.
            let tick = if metadata.ctime_nsec() == 0 { Duration::from_secs(2) } else { Duration::from_millis(20) };
            let changed = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
            is_settled &= changed.abs_diff(now) > tick;
        }
        Ok(Listing { files, fingerprint: sha256_of(&description), is_settled })
    }
}
