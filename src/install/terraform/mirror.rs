//! Gets providers from a network mirror or from a directory, in the layouts that `tofu providers mirror` writes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};

use semver::Version;
use serde::Deserialize;
use serde::de::IgnoredAny;
use url::Url;

use super::address::Address;
use super::package::{Contents, Package, Source, parse_versions};
use crate::discovery::terraform_platform;
use crate::error::Result;
use crate::formats::hash_file;
use crate::formats::text::unreadable;
use crate::install::http::{Archive, Document, Token, below, shown};
use crate::install::job::{Job, refusal};
use crate::process::sorted_paths_in;

pub(super) struct NetworkMirror<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) address: &'a Address,
    pub(super) base: Url,
    pub(super) token: Option<Token>,
}

/// A mirror's `index.json`, which lists a provider's versions.
#[derive(Deserialize)]
struct Index {
    versions: BTreeMap<String, IgnoredAny>,
}

/// A mirror's `VERSION.json`, which has an archive for each platform.
#[derive(Deserialize)]
struct Release {
    archives: BTreeMap<String, ArchiveLink>,
}

#[derive(Deserialize)]
struct ArchiveLink {
    url: String,
    hashes: Option<BTreeSet<String>>,
}

impl NetworkMirror<'_> {
    fn document(&self, file_name: &str) -> Result<Option<Document>> {
        let url = below(&self.base, self.address.parts().into_iter().chain([file_name]));
        self.job.fetch_if_exists(&url, self.token.as_ref())
    }
}

impl Source for NetworkMirror<'_> {
    fn versions(&self) -> Result<Vec<Version>> {
        let Some(document) = self.document("index.json")? else { return Ok(Vec::new()) };
        Ok(parse_versions(document.json::<Index>()?.versions.keys().map(String::as_str)))
    }

    fn fetch(&self, version: &Version) -> Result<Option<Package>> {
        let Some(document) = self.document(&format!("{version}.json"))? else { return Ok(None) };
        let Some(link) = document.json::<Release>()?.archives.remove(&terraform_platform()) else { return Ok(None) };
        let url = document.resolve(&link.url)?;
        if url.scheme() != "https" && link.hashes.as_ref().is_none_or(BTreeSet::is_empty) {
            return Err(refusal("its mirror gave neither a hash nor an https URL"));
        }
        let archive = self.job.download(&url, self.token.as_ref())?;
        Ok(Some(Package { claimed_hashes: link.hashes.unwrap_or_default(), ..Package::new(Contents::Zip(archive)) }))
    }
}

impl fmt::Display for NetworkMirror<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the mirror {}", shown(&self.base))
    }
}

pub(super) struct FilesystemMirror<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) address: &'a Address,
    pub(super) root: PathBuf,
}

impl Source for FilesystemMirror<'_> {
    fn versions(&self) -> Result<Vec<Version>> {
        Ok(versions_on_disk(&self.root, self.address))
    }

    fn fetch(&self, version: &Version) -> Result<Option<Package>> {
        let unpacked = self.address.package_in(&self.root, version);
        if unpacked.is_dir() {
            return Ok(Some(Package::new(Contents::Directory(unpacked))));
        }
        let packed = zip_path(&self.root, self.address, version);
        if !packed.is_file() {
            return Ok(None);
        }
        let file = File::open(&packed).map_err(|error| unreadable(&packed, &error))?;
        let sha256 = hash_file(&packed, &|| self.job.check_stop())?;
        Ok(Some(Package::new(Contents::Zip(Archive { file, sha256 }))))
    }
}

impl fmt::Display for FilesystemMirror<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let remark = if self.root.is_dir() { "" } else { " (which does not exist)" };
        write!(f, "the directory {}{remark}", self.root.display())
    }
}

/// Lists the versions that a directory has for this platform, packed or unpacked.
pub(super) fn versions_on_disk(root: &Path, address: &Address) -> Vec<Version> {
    let mut versions = Vec::new();
    for path in sorted_paths_in(&address.directory_in(root)) {
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        // The name is a version, or has one between underscores.
        for version in parse_versions(file_name.split('_')) {
            if address.package_in(root, &version).is_dir() || zip_path(root, address, &version).is_file() {
                versions.push(version);
            }
        }
    }
    versions
}

fn zip_path(root: &Path, address: &Address, version: &Version) -> PathBuf {
    let file_name = format!("terraform-provider-{}_{version}_{}.zip", address.name, terraform_platform());
    address.directory_in(root).join(file_name)
}
