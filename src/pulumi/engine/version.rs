//! Which Pulumi we pass for when a program asks for a range of versions.

use semver::{Version, VersionReq};

use crate::error::{Error, Result};

/// The version whose protocol `protos/` follows.
const CLAIMED: Version = Version::new(3, 272, 0);

/// A range is comparisons that must all hold, with `||` between alternatives.
pub(super) fn require(range: &str) -> Result<()> {
    let alternatives: Option<Vec<bool>> = range.split("||").map(all_hold).collect();
    match alternatives.map(|each| each.contains(&true)) {
        Some(true) => Ok(()),
        Some(false) => {
            Err(Error::Invalid(format!("provhost stands in for Pulumi {CLAIMED}, which is not in {range:?}")))
        }
        None => Err(Error::Invalid(format!("{range:?} is no range of versions like \">=3.100.0 <4.0.0\""))),
    }
}

fn all_hold(comparisons: &str) -> Option<bool> {
    let (mut words, mut verdict) = (comparisons.split_whitespace(), None);
    while let Some(word) = words.next() {
        let (operator, version) = word.split_at(word.find(|letter| !"<>=!".contains(letter)).unwrap_or(word.len()));
        let version = if version.is_empty() { words.next()? } else { version };
        let (operator, wanted) = match operator {
            "" | "==" => ("=", true),
            "!" | "!=" => ("=", false),
            other => (other, true),
        };
        let holds = VersionReq::parse(&format!("{operator}{version}")).ok()?.matches(&CLAIMED) == wanted;
        verdict = Some(verdict.unwrap_or(true) && holds);
    }
    verdict
}

#[cfg(test)]
mod tests {
    use super::require;

    #[test]
    fn ranges_are_read_as_pulumi_reads_them() {
        for range in [">=3.100.0", ">= 3.0.0 <4.0.0", "3.x", "3.272.0", "!3.1.0", "<3.0.0 || >3.200.0"] {
            assert!(require(range).is_ok(), "{range}");
        }
        for range in [">=4.0.0", "3.1.0", ">3.0.0 !=3.272.0", "<3.0.0 || >=3.273.0"] {
            assert!(require(range).unwrap_err().to_string().contains("which is not in"), "{range}");
        }
        for range in ["", "new", ">=", "3.x ||"] {
            assert!(require(range).unwrap_err().to_string().contains("is no range"), "{range}");
        }
    }
}
