//! What a lock file decides for one spec: which provider it means, and in which version.

use std::path::{Path, PathBuf};

use super::layout::terraform::{address_matches, platform};
use super::lock::{LockFile, LockedProvider};
use super::{Found, Kind, PluginSpec, Via};
use crate::error::{Commas, Error, Result};

/// The entries of a lock file that one name matches. There is at least one.
pub(crate) struct Selection {
    /// The lock file.
    pub(crate) path: PathBuf,
    /// Each whole address, with its entry. There are several if the name leaves out the part in which they differ.
    pub(super) entries: Vec<(String, LockedProvider)>,
}

impl Selection {
    /// Reads the lock file in a directory. Returns `None` if there is none, or it does not list this provider.
    pub(crate) fn read(directory: &Path, name: &str) -> Result<Option<Selection>> {
        let Some(lock_file) = LockFile::read(directory)? else { return Ok(None) };
        let matching = lock_file.providers().filter(|(address, _)| address_matches(address, name));
        let entries: Vec<_> = matching.map(|(address, entry)| (address.to_owned(), entry.clone())).collect();
        let path = directory.join(LockFile::FILE_NAME);
        Ok(if entries.is_empty() { None } else { Some(Selection { path, entries }) })
    }

    /// Like [`read`](Self::read), for a plugin that has been found. A lock file applies only to what the search finds.
    pub(crate) fn governing(spec: &PluginSpec, found: &Found, directory: &Path) -> Result<Option<Selection>> {
        let was_searched_for = matches!(found.via, Via::PluginDir(_) | Via::TerraformDir | Via::SearchPath);
        if found.kind == Kind::TerraformProvider && was_searched_for {
            Selection::read(directory, &spec.name)
        } else {
            Ok(None)
        }
    }

    /// Returns the entry that has exactly this provider's address and version.
    pub(super) fn entry_for(&self, found: &Found) -> Option<&LockedProvider> {
        let is_match = |(address, entry): &&(String, LockedProvider)| {
            *address == found.name.to_lowercase() && found.version.as_ref() == Some(&entry.version)
        };
        self.entries.iter().find(is_match).map(|(_, entry)| entry)
    }

    /// Says what is selected, such as `.terraform.lock.hcl selects example.com/acme/widget 1.4.0`.
    pub(super) fn describe(&self) -> String {
        let entries: Vec<_> =
            self.entries.iter().map(|(address, entry)| format!("{address} {}", entry.version)).collect();
        format!("{} selects {}", self.path.display(), Commas(&entries))
    }

    /// Fails unless a provider has the locked version, and one of the locked hashes if there are any.
    ///
    /// `hash` returns the `h1:` hash of a directory. It also gets the hashes that would be accepted.
    pub(crate) fn check(&self, found: &Found, hash: impl FnOnce(&Path, &[&str]) -> Result<String>) -> Result<()> {
        let refuse = |reason| Err(Error::Refused { plugin: found.name.clone(), reason });
        let (Some(entry), Some(directory)) = (self.entry_for(found), found.path.as_deref().and_then(Path::parent))
        else {
            // A shared provider may start a process long after it was found.
            return refuse(format!("{} now", self.describe()));
        };
        if entry.hashes.is_empty() {
            return Ok(());
        }
        let accepted: Vec<&str> =
            entry.hashes.iter().map(String::as_str).filter(|hash| hash.starts_with("h1:")).collect();
        let actual = hash(directory, &accepted)?;
        if accepted.contains(&actual.as_str()) {
            return Ok(());
        }
        refuse(format!(
            "{} has the hash {actual}, which is not in {}. Either its files have changed, or the lock file has no h1: \
             hash for {} yet. Installing the provider again restores its files, or says what to add",
            directory.display(),
            self.path.display(),
            platform()
        ))
    }
}
