//! What a registry and the two kinds of mirror have in common.

use std::collections::BTreeSet;
use std::path::PathBuf;

use semver::Version;

use crate::error::Result;
use crate::install::http::Archive;

/// A place that may have versions of one provider. Its `Display` text names it in messages.
pub(super) trait Source: std::fmt::Display {
    /// Lists the versions that it has. There are none if it does not know the provider.
    fn versions(&self) -> Result<Vec<Version>>;

    /// Fetches one version for this platform. Returns `None` if it has no such package.
    fn fetch(&self, version: &Version) -> Result<Option<Package>>;
}

/// One version of a provider for this platform, not yet unpacked.
pub(super) struct Package {
    pub(super) contents: Contents,
    /// The hashes that a mirror gave. If there are any, one has to match.
    pub(super) claimed_hashes: BTreeSet<String>,
    /// The hashes for every platform, from a registry's list that this package has been checked against.
    pub(super) signed_hashes: BTreeSet<String>,
}

pub(super) enum Contents {
    Zip(Archive),
    Directory(PathBuf),
}

impl Package {
    pub(super) fn new(contents: Contents) -> Package {
        Package { contents, claimed_hashes: BTreeSet::new(), signed_hashes: BTreeSet::new() }
    }
}

/// Parses the versions that a source lists. One that is malformed cannot be asked for, and so is left out.
pub(super) fn parse_versions<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<Version> {
    texts.into_iter().filter_map(|text| text.parse().ok()).collect()
}
