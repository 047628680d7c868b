//! Terraform's dependency lock file, `.terraform.lock.hcl`, which holds each provider's version and hashes.
//!
//! ```
//! use provhost::Version;
//! use provhost::lock::{LockFile, LockedProvider};
//!
//! let project = tempfile::tempdir()?;
//! let mut lock_file = LockFile::default();
//! lock_file.insert("example.com/acme/widget", LockedProvider::new(Version::new(1, 4, 0)))?;
//! lock_file.write(project.path())?;
//!
//! assert_eq!(LockFile::read(project.path())?, Some(lock_file));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod hash;
mod parse;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub use hash::hash_directory;
pub(crate) use hash::{files_in, hash_files};
pub(super) use parse::skip_blanks;
use semver::Version;

pub use super::constraints::VersionConstraints;
use crate::error::{Error, Result};
use crate::formats::text::read_text;

/// The largest lock file that is read, in bytes.
const MAX_SIZE: u64 = 4 << 20;

/// The contents of a lock file. It prints as the text that `tofu init` would write.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LockFile {
    providers: BTreeMap<String, LockedProvider>,
}

/// What a lock file says about one provider.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LockedProvider {
    /// The version that is in use.
    pub version: Version,
    /// The constraints that it was chosen by. Loading a provider does not check them.
    pub constraints: VersionConstraints,
    /// The hashes of its packages, for any platform: `h1:…` for a directory's files, and `zh:…` for a zip file.
    pub hashes: BTreeSet<String>,
}

impl LockedProvider {
    /// Returns an entry with no constraints and no hashes.
    pub fn new(version: Version) -> LockedProvider {
        LockedProvider { version, constraints: VersionConstraints::default(), hashes: BTreeSet::new() }
    }
}

impl LockFile {
    /// The name of the file in a project's directory.
    pub const FILE_NAME: &str = ".terraform.lock.hcl";

    /// Reads the lock file in a directory. Returns `None` if there is none.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Io`] if it cannot be read, and [`Error::File`] if it is malformed or larger than 4 MiB.
    pub fn read(directory: &Path) -> Result<Option<LockFile>> {
        let path = directory.join(LockFile::FILE_NAME);
        // A link that leads nowhere is an error, since ignoring it would turn the checks off.
        if let Err(error) = path.symlink_metadata()
            && matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
        {
            return Ok(None);
        }
        LockFile::parse(&read_text(&path, MAX_SIZE)?, &path).map(Some)
    }

    /// Parses the text of a lock file. `path` is what error messages call it.
    ///
    /// # Errors
    ///
    /// Returns [`Error::File`], with the line, if the text is malformed.
    pub fn parse(text: &str, path: &Path) -> Result<LockFile> {
        parse::parse(text, path)
    }

    /// Replaces the lock file in a directory, atomically.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Io`] if it cannot be written. The old file is then unchanged.
    pub fn write(&self, directory: &Path) -> Result<()> {
        let path = directory.join(LockFile::FILE_NAME);
        let replace = || -> io::Result<()> {
            let mut file = tempfile::Builder::new().prefix(LockFile::FILE_NAME).tempfile_in(directory)?;
            file.write_all(self.to_string().as_bytes())?;
            file.as_file().set_permissions(Permissions::from_mode(0o644))?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            Ok(())
        };
        replace().map_err(|error| Error::io(format!("write {}", path.display()), &error))
    }

    /// Returns the entry for a whole address, `HOST/NAMESPACE/NAME`, in any case.
    pub fn get(&self, address: &str) -> Option<&LockedProvider> {
        self.providers.get(&address.to_lowercase())
    }

    /// Returns each address with its entry.
    pub fn providers(&self) -> impl Iterator<Item = (&str, &LockedProvider)> {
        self.providers.iter().map(|(address, provider)| (address.as_str(), provider))
    }

    /// Adds or replaces the entry for a whole address, `HOST/NAMESPACE/NAME`.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if the address or a hash is malformed.
    pub fn insert(&mut self, address: &str, provider: LockedProvider) -> Result<()> {
        let address = address.to_lowercase();
        if !is_whole_address(&address) {
            return Err(Error::Invalid(format!("{address:?} is not a provider's address like HOST/NAMESPACE/NAME")));
        }
        if let Some(hash) = provider.hashes.iter().find(|hash| !is_hash(hash)) {
            return Err(Error::Invalid(format!("{hash:?} is not a hash like h1:… or zh:…")));
        }
        self.providers.insert(address, provider);
        Ok(())
    }
}

/// Whether this is a valid `HOST/NAMESPACE/NAME`. An address becomes a path, so none of its parts may lead to another
/// directory.
pub(crate) fn is_whole_address(address: &str) -> bool {
    let is_plain = |part: &str, punctuation: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|char| char.is_alphanumeric() || punctuation.contains(char))
    };
    match address.split('/').collect::<Vec<_>>()[..] {
        [host, namespace, name] => is_plain(host, "-.:") && is_plain(namespace, "-_") && is_plain(name, "-_"),
        _ => false,
    }
}

/// Whether this has the form `SCHEME:VALUE`, with no character that needs an escape in HCL. Any scheme is accepted,
/// since a later Terraform may add one.
fn is_hash(hash: &str) -> bool {
    hash.find(':').is_some_and(|colon| colon > 0)
        && hash.chars().all(|char| char.is_ascii_graphic() && !"\"\\{".contains(char))
}

impl fmt::Display for LockFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# This file is maintained automatically by \"tofu init\".")?;
        writeln!(f, "# Manual edits may be lost in future updates.")?;
        // Terraform sorts part by part, which puts `acme/…` before `acme-labs/…`.
        let mut providers: Vec<_> = self.providers().collect();
        providers.sort_by(|(left, _), (right, _)| left.split('/').cmp(right.split('/')));
        for (address, provider) in providers {
            writeln!(f, "\nprovider \"{address}\" {{")?;
            if provider.constraints.is_empty() {
                writeln!(f, "  version = \"{}\"", provider.version)?;
            } else {
                writeln!(f, "  version     = \"{}\"", provider.version)?;
                writeln!(f, "  constraints = \"{}\"", provider.constraints)?;
            }
            if !provider.hashes.is_empty() {
                writeln!(f, "  hashes = [")?;
                for hash in &provider.hashes {
                    writeln!(f, "    \"{hash}\",")?;
                }
                writeln!(f, "  ]")?;
            }
            writeln!(f, "}}")?;
        }
        Ok(())
    }
}
