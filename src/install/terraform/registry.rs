//! Gets providers from the registry in their address: service discovery, the registry protocol, and the checks of a
//! download against its signed list of checksums.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fmt;

use semver::Version;
use serde::Deserialize;
use url::Url;

use super::address::{Address, DEFAULT_HOST, host_url};
use super::package::{Contents, Package, Source, parse_versions};
use super::settings::Settings;
use super::signature;
use crate::discovery::terraform_platform;
use crate::error::Result;
use crate::install::http::{Document, below};
use crate::install::job::{Job, refusal};

pub(super) struct Registry<'a> {
    job: &'a Job<'a>,
    address: &'a Address,
    settings: &'a Settings<'a>,
    /// The URL that service discovery gave.
    base: OnceCell<Url>,
}

/// A host's `/.well-known/terraform.json`.
#[derive(Deserialize)]
struct Services {
    #[serde(rename = "providers.v1")]
    providers: Option<String>,
}

// Servers written in Go send null for an empty list, so each optional list is an `Option`.
#[derive(Deserialize)]
struct Listing {
    versions: Option<Vec<ListedVersion>>,
    warnings: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct ListedVersion {
    version: String,
}

/// A registry's description of one version's package for one platform.
#[derive(Deserialize)]
struct Download {
    protocols: Option<Vec<String>>,
    os: String,
    arch: String,
    filename: String,
    download_url: String,
    shasums_url: String,
    shasums_signature_url: Option<String>,
    shasum: String,
    signing_keys: Option<SigningKeys>,
}

#[derive(Deserialize)]
struct SigningKeys {
    gpg_public_keys: Option<Vec<SigningKey>>,
}

#[derive(Deserialize)]
struct SigningKey {
    ascii_armor: String,
}

impl<'a> Registry<'a> {
    pub(super) fn new(job: &'a Job<'a>, address: &'a Address, settings: &'a Settings<'a>) -> Registry<'a> {
        Registry { job, address, settings, base: OnceCell::new() }
    }

    /// Returns the URL of the registry's provider API. The first call asks the host for it.
    fn base(&self) -> Result<&Url> {
        if let Some(base) = self.base.get() {
            return Ok(base);
        }
        let not_a_registry = || refusal(format_args!("{} is not a provider registry", self.address.host));
        let url = discovery_url(self.address).ok_or_else(not_a_registry)?;
        let document = self.get(&url)?.ok_or_else(not_a_registry)?;
        let base = document.resolve(&document.json::<Services>()?.providers.ok_or_else(not_a_registry)?)?;
        // The signing keys come from this URL too, so only TLS can vouch for its answers.
        if base.scheme() != "https" {
            return Err(refusal(format_args!("{self} does not use https")));
        }
        Ok(self.base.get_or_init(|| base))
    }

    fn get(&self, url: &Url) -> Result<Option<Document>> {
        self.job.fetch_if_exists(url, self.settings.token_for(url).as_ref())
    }

    /// Checks that the list of `checksums` is signed with one of the keys in `download`, which was parsed from
    /// `answer`.
    fn check_signature(&self, answer: &Document, download: &Download, checksums: &[u8]) -> Result<()> {
        let environment = self.job.environment();
        let keys = download.signing_keys.iter().flat_map(|keys| keys.gpg_public_keys.iter().flatten());
        let keys: Vec<&str> = keys.map(|key| key.ascii_armor.as_str()).collect();
        if keys.is_empty() {
            // OpenTofu's registry lacks the keys of many providers, and OpenTofu installs those all the same.
            if self.address.host != DEFAULT_HOST || environment.is_true("OPENTOFU_ENFORCE_GPG_VALIDATION") {
                return Err(refusal("its registry gave no signing key"));
            }
            self.job.warn(format!("the registry has no key for {}, so its signature was not checked", self.address));
            return Ok(());
        }
        let url = download.shasums_signature_url.as_ref().ok_or_else(|| refusal("its registry gave no signature"))?;
        let signer = signature::verify(checksums, &self.job.fetch(&answer.resolve(url)?, None)?.bytes, &keys)?;
        if signer.has_expired {
            let message = format!("the key {} of {}, or its signature, has expired", signer.key_id, self.address);
            if environment.is_true("OPENTOFU_ENFORCE_GPG_EXPIRATION") {
                return Err(refusal(message));
            }
            self.job.warn(message);
        }
        self.job.inform(format!("{} is signed with the key {}", self.address, signer.key_id));
        Ok(())
    }
}

impl Source for Registry<'_> {
    fn versions(&self) -> Result<Vec<Version>> {
        let Some(answer) = self.get(&versions_url(self.base()?, self.address))? else { return Ok(Vec::new()) };
        let listing: Listing = answer.json()?;
        for warning in listing.warnings.unwrap_or_default() {
            self.job.warn(format!("{}: {warning}", self.address));
        }
        Ok(parse_versions(listing.versions.iter().flatten().map(|listed| listed.version.as_str())))
    }

    fn fetch(&self, version: &Version) -> Result<Option<Package>> {
        let platform = terraform_platform();
        let url = download_url(self.base()?, self.address, version, &platform);
        let Some(answer) = self.get(&url)? else { return Ok(None) };
        let download: Download = answer.json()?;
        if format!("{}_{}", download.os, download.arch) != platform {
            return Err(refusal(format_args!("its registry answered with another platform than {platform}")));
        }
        let protocols = download.protocols.as_deref().unwrap_or_default();
        if !protocols.is_empty() && !protocols.iter().any(|each| matches!(each.split('.').next(), Some("5" | "6"))) {
            return Err(refusal(format_args!("version {version} speaks neither protocol 5 nor protocol 6")));
        }
        let checksums = self.job.fetch(&answer.resolve(&download.shasums_url)?, None)?.bytes;
        self.check_signature(&answer, &download, &checksums)?;
        let checksums = parse_checksums(&checksums);
        let expected = download.shasum.to_lowercase();
        let listed = checksums.iter().find(|(_, file_name)| *file_name == download.filename);
        if listed.is_none_or(|(sha256, _)| *sha256 != expected) {
            return Err(refusal("the checksum that its registry gave is not the one in the signed list"));
        }
        let archive = self.job.download(&answer.resolve(&download.download_url)?, None)?;
        archive.require_sha256(&expected)?;
        let signed_hashes: BTreeSet<_> = checksums.iter().map(|(sha256, _)| format!("zh:{sha256}")).collect();
        Ok(Some(Package { signed_hashes, ..Package::new(Contents::Zip(archive)) }))
    }
}

impl fmt::Display for Registry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the registry {}", self.address.host)
    }
}

fn discovery_url(address: &Address) -> Option<Url> {
    Some(below(&host_url(&address.host)?, [".well-known", "terraform.json"]))
}

fn versions_url(base: &Url, address: &Address) -> Url {
    below(base, [&address.namespace, &address.name, "versions"])
}

fn download_url(base: &Url, address: &Address, version: &Version, platform: &str) -> Url {
    let version = version.to_string();
    below(base, [&address.namespace, &address.name, &version, "download"].into_iter().chain(platform.split('_')))
}

/// Parses the output of `sha256sum` into pairs of a checksum and a file name.
fn parse_checksums(list: &[u8]) -> Vec<(String, String)> {
    let mut checksums = Vec::new();
    for line in String::from_utf8_lossy(list).lines() {
        if let [sha256, file_name] = line.split_whitespace().collect::<Vec<_>>()[..]
            && crate::install::http::is_sha256(sha256)
        {
            checksums.push((sha256.to_lowercase(), file_name.to_owned()));
        }
    }
    checksums
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_urls_of_a_provider_with_no_host() {
        let address = Address::parse("random").unwrap();
        let discovery = discovery_url(&address).unwrap();
        assert_eq!(discovery.as_str(), "https://registry.opentofu.org/.well-known/terraform.json");
        for path in ["/v1/providers/", "/v1/providers"] {
            let base = discovery.join(path).unwrap();
            assert_eq!(versions_url(&base, &address).path(), "/v1/providers/hashicorp/random/versions");
            assert_eq!(
                download_url(&base, &address, &Version::new(3, 6, 0), "linux_arm64").as_str(),
                "https://registry.opentofu.org/v1/providers/hashicorp/random/3.6.0/download/linux/arm64"
            );
        }
    }
}
