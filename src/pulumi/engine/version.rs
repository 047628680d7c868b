//! Answers RequirePulumiVersion, with which a program checks that the version of Pulumi is in a range.

use semver::{Version, VersionReq};

use crate::error::{Error, Result};

/// The version of Pulumi that we claim to be. `protos/` follows its protocol.
const CLAIMED_VERSION: Version = Version::new(3, 272, 0);

/// Fails unless [`CLAIMED_VERSION`] is in the range.
///
/// A range is alternatives separated by `||`, each of which is comparisons separated by spaces:
/// `>=3.0.0 <4.0.0 || 5.x`.
pub(super) fn require(range: &str) -> Result<()> {
    let Some(alternatives) = range.split("||").map(all_comparisons_hold).collect::<Option<Vec<bool>>>() else {
        return Err(Error::Invalid(format!("{range:?} is not a range of versions like \">=3.100.0 <4.0.0\"")));
    };
    if !alternatives.contains(&true) {
        return Err(Error::Invalid(format!(
            "provhost stands in for Pulumi {CLAIMED_VERSION}, which is not in {range:?}"
        )));
    }
    Ok(())
}

/// Returns whether [`CLAIMED_VERSION`] satisfies every comparison in a text such as `>=3.0.0 <4.0.0`.
///
/// Returns `None` if there is no comparison, or one is malformed.
fn all_comparisons_hold(comparisons: &str) -> Option<bool> {
    let mut words = comparisons.split_whitespace().peekable();
    words.peek()?;
    let mut all_hold = true;
    while let Some(word) = words.next() {
        let operator_length = word.find(|char| !"<>=!".contains(char)).unwrap_or(word.len());
        let (operator, version) = word.split_at(operator_length);
        // A space may follow the operator.
        let version = if version.is_empty() { words.next()? } else { version };
        let (operator, should_match) = match operator {
            "" | "==" => ("=", true),
            "!" | "!=" => ("=", false),
            other => (other, true),
        };
        let requirement = VersionReq::parse(&format!("{operator}{version}")).ok()?;
        if requirement.matches(&CLAIMED_VERSION) != should_match {
            all_hold = false;
        }
    }
    Some(all_hold)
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
            assert!(require(range).unwrap_err().to_string().contains("is not a range"), "{range}");
        }
    }
}
