//! A Terraform provider's whole address, and the patterns that match addresses.

use std::fmt;
use std::path::{Path, PathBuf};

use semver::Version;
use url::Url;

use crate::discovery::terraform_platform;
use crate::error::Result;
use crate::install::job::refusal;

pub(super) const DEFAULT_HOST: &str = "registry.opentofu.org";
const DEFAULT_NAMESPACE: &str = "hashicorp";

/// `HOST/NAMESPACE/NAME`, in lower case. Each part is safe to use in a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Address {
    /// With its port, unless that is 443.
    pub(super) host: String,
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Address {
    /// Parses an address, and fills in the parts that it lacks.
    pub(super) fn parse(text: &str) -> Result<Address> {
        let text = text.to_lowercase();
        let malformed = || refusal("it is not a provider's address like [[HOST/]NAMESPACE/]NAME");
        let (host, namespace, name) = match text.split('/').collect::<Vec<_>>()[..] {
            [name] => (DEFAULT_HOST, DEFAULT_NAMESPACE, name),
            [namespace, name] => (DEFAULT_HOST, namespace, name),
            [host, namespace, name] => (host.strip_suffix(":443").unwrap_or(host), namespace, name),
            _ => return Err(malformed()),
        };
        let address = Address { host: host.into(), namespace: namespace.into(), name: name.into() };
        if !crate::discovery::lock::is_whole_address(&address.to_string()) {
            return Err(malformed());
        }
        Ok(address)
    }

    pub(super) fn parts(&self) -> [&str; 3] {
        [&self.host, &self.namespace, &self.name]
    }

    /// Returns the directory below `root` that has this provider's versions.
    pub(super) fn directory_in(&self, root: &Path) -> PathBuf {
        root.join(self.to_string())
    }

    /// Returns the directory below `root` that has one version's unpacked package for this platform.
    pub(super) fn package_in(&self, root: &Path, version: &Version) -> PathBuf {
        self.directory_in(root).join(version.to_string()).join(terraform_platform())
    }

    /// Whether a pattern of `include` or `exclude` matches. One with two parts is for the default host.
    pub(super) fn matches(&self, pattern: &str) -> bool {
        let mut wanted: Vec<_> = pattern.split('/').collect();
        if wanted.len() == 2 {
            wanted.insert(0, DEFAULT_HOST);
        }
        wanted.iter().zip(self.parts()).all(|(wanted, part)| *wanted == "*" || wanted.eq_ignore_ascii_case(part))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.parts().join("/"))
    }
}

/// Returns `https://HOST/`, in which the host is normalized.
pub(super) fn host_url(host: &str) -> Option<Url> {
    Url::parse(&format!("https://{host}/")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_parts_are_filled_in() {
        let parse = |text| Address::parse(text).unwrap().to_string();
        assert_eq!(parse("random"), "registry.opentofu.org/hashicorp/random");
        assert_eq!(parse("Acme/Widget"), "registry.opentofu.org/acme/widget");
        assert_eq!(parse("example.com:443/a/b"), "example.com/a/b");
        for text in ["", "..", "../a/b", "a/../b", "a/b/c/d", "me@example.com/a/b"] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_pattern_of_two_parts_is_for_the_default_host() {
        let [public, private] = ["a/b", "example.com/a/b"].map(|text| Address::parse(text).unwrap());
        assert!(public.matches("*/*") && !private.matches("*/*"));
        assert!(private.matches("*/*/*") && private.matches("Example.com/a/*") && !private.matches("example.com/b/*"));
    }
}
